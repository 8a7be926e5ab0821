#!/usr/bin/env bash
# Runs the payments example: demo.sh BUILD_DIRECTORY [START] [PAYMENTS_A_MINUTE].
set -euo pipefail

example=$(dirname "$0")
start=${2:-$(date -u -d '4 days ago' +%F)}
per_minute=${3:-5}
# shellcheck source=examples/common.sh
source "$example/../common.sh"

# A file's first line says what it is for.
present() {
    step "$(sed -n '1s/^-- //p' "$example/$1.sql")"
    sed -e 1d -e 's/^./    &/' "$example/$1.sql"
    echo
    "$weir" sql -f "$example/$1.sql"
    "$weir" sql -c FLUSH 2>/dev/null
}

start_weir
present payments

step "Loading $per_minute payments a minute from $start, and going on live"
mkfifo "$work/events"
"$weir" pub payments --format csv <"$work/events" &
publisher=$!
"$example/generate.py" "$start" "$per_minute" >"$work/events" &
generator=$!
recent="SELECT count(*) FROM payments WHERE sent > now() - INTERVAL '5 minutes' / $per_minute"
until (($(answer "$recent") > 0)); do
    kill -0 "$generator" 2>/dev/null || exit 1
    sleep 0.2
done
echo "$(answer "SELECT count(*) FROM payments FOR VALID_TIME ALL") payments so far," \
    "and $(answer "SELECT count(*) FROM payments") in process"

for file in in_process analyses five_days beside_yesterday forecast correction what_if; do
    present "$file"
done

if [[ -t 0 && -t 1 ]]; then
    step "Payments are still coming. In another terminal, watch this hour's figures follow them:"
    echo "$weir sub since_midnight --url $WEIR_URL"
    read -r -p $'\nPress Enter to stop. '
fi

# The publisher then ends with its input, and not with an error.
kill "$generator"
wait "$publisher"

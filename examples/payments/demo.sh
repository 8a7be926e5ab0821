#!/usr/bin/env bash
# Runs the payments example: demo.sh BUILD_DIRECTORY [START] [PAYMENTS_A_MINUTE].
set -euo pipefail

example=$(dirname "$0")
weir=$1/weir
start=${2:-$(date -u -d '4 days ago' +%F)}
per_minute=${3:-5}
work=$(mktemp -d)
server=

clean_up() {
    jobs -p | xargs -r kill 2>/dev/null || true
    if [[ -n $server ]] && kill "$server" 2>/dev/null; then
        cat <&3 >/dev/null
    fi
    rm -rf "$work"
}
trap clean_up EXIT

step() {
    printf '\n== %s\n' "$*"
}

# Tries the usual port first, and others if that is taken.
start_weir() {
    local port line
    for port in ${WEIR_PORT:-7400 17400 18400 19400}; do
        exec 3< <(exec "$weir" up --dir "$work/weir" --port "$port" 2>"$work/log")
        if read -r line <&3 && [[ $line == ready* ]]; then
            server=$!
            export WEIR_URL=tcp://127.0.0.1:$port
            return
        fi
        rm -rf "$work/weir"
    done
    cat "$work/log" >&2
    exit 1
}

answer() {
    "$weir" sql --format csv -c "$1" | tail -n 1
}

# A file's first line says what it is for.
show() {
    step "$(sed -n '1s/^-- //p' "$example/$1.sql")"
    sed -e 1d -e 's/^./    &/' "$example/$1.sql"
    echo
    "$weir" sql -f "$example/$1.sql"
    "$weir" sql -c FLUSH 2>/dev/null
}

start_weir
show payments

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
    show "$file"
done

if [[ -t 0 && -t 1 ]]; then
    step "Payments are still coming. In another terminal, watch this hour's figures follow them:"
    echo "$weir sub since_midnight --url $WEIR_URL"
    read -r -p $'\nPress Enter to stop. '
fi

# The publisher then ends with its input, and not with an error.
kill "$generator"
wait "$publisher"

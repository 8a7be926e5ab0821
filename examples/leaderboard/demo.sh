#!/usr/bin/env bash
# Runs the leaderboard example: demo.sh BUILD_DIRECTORY.
set -euo pipefail

example=$(dirname "$0")
# shellcheck source=examples/common.sh
source "$example/../common.sh"

publish() {
    "$weir" pub ballots "$1" --producer phone-lines
}

standings() {
    show "SELECT season, accepted FROM contest"
    show "SELECT id AS contestant, votes FROM contestants ORDER BY votes DESC, id"
    show "SELECT * FROM boards ORDER BY board DESC"
}

start_weir
"$weir" sql -q -f "$example/leaderboard.sql"
"$example/viewers.py" 8000 >"$work/evening.csv"
head -n 2501 "$work/evening.csv" >"$work/so_far.csv"

step "After 2,500 ballots, two contestants are out"
publish "$work/so_far.csv"
standings

step "Weir is killed, and comes back with the same standings"
crash_weir
standings

step "All 8,000 ballots are sent, from the first, and none counts twice"
publish "$work/evening.csv"
standings

step "What each trigger has done"
show "SELECT name, committed FROM weir.triggers WHERE dataflow = 'contest' ORDER BY name"

if [[ -t 0 && -t 1 ]]; then
    step "Weir is still running. In other terminals, try:"
    cat <<END
$weir sub boards --url $WEIR_URL
$example/viewers.py 100000 | $weir pub ballots --url $WEIR_URL
END
    read -r -p $'\nPress Enter to stop. '
fi

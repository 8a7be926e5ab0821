#!/usr/bin/env bash
# Runs the geofence example with two PostgreSQL servers of its own: demo.sh BUILD_DIRECTORY.
# WEIR_POSTGRES may name the directory of PostgreSQL's programs.
set -euo pipefail

example=$(dirname "$0")
programs=${WEIR_POSTGRES:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
if [[ ! -x $programs/initdb ]]; then
    echo "PostgreSQL's server is missing; install it, or set WEIR_POSTGRES to where initdb is" >&2
    exit 1
fi
# shellcheck source=examples/common.sh
source "$example/../common.sh"

# PostgreSQL refuses to run as root.
as_owner() {
    if ((EUID == 0)); then
        (cd "$work" && setpriv --reuid=nobody --regid=nogroup --clear-groups "$@")
    else
        "$@"
    fi
}

clean_up() {
    stop_weir
    for data in "$work/supervision" "$work/offices"; do
        as_owner "$programs/pg_ctl" stop -D "$data" -m immediate &>/dev/null || true
    done
    rm -rf "$work"
}
trap clean_up EXIT

# A server has no port, only a socket in its own directory.
address() {
    echo "host=$work/$1 port=5432 user=postgres dbname=postgres"
}

in_database() {
    "$programs/psql" -X -q -v ON_ERROR_STOP=1 "$(address "$1")" "${@:2}"
}

start_database() {
    local data=$work/$1
    as_owner "$programs/initdb" -D "$data" -U postgres -A trust -E UTF8 --locale=C -N >/dev/null
    as_owner "$programs/pg_ctl" start -s -D "$data" -l "$data/log" \
        -o "-c wal_level=logical -c listen_addresses= -p 5432 -k '$data'"
    in_database "$1" -f "$example/$1.sql"
}

report() {
    /usr/bin/python3 "$example/monitors.py" "$1" "$2" | "$weir" pub locations
}

show() {
    "$weir" sql -c FLUSH 2>/dev/null
    "$weir" sql -c "$1"
}

alerts="SELECT ts, kind, wearer, district, office FROM retained(alerts) ORDER BY ts"
open_alerts="SELECT * FROM open_alerts ORDER BY monitor"

step "Starting two databases and Weir, and mirroring their tables"
((EUID != 0)) || chown nobody "$work"
start_database supervision
start_database offices
start_weir
for source in supervision offices; do
    "$weir" sql -c "CREATE SOURCE $source FROM POSTGRES '$(address "$source")'"
done
"$weir" sql -f "$example/geofence.sql"
show "SELECT name, state, lag_bytes FROM weir.sources ORDER BY name"

step "Half an hour of reports raises one alert for each departure, and one for a silence"
report 0 30
show "$alerts"

step "Those that are still open"
show "$open_alerts"

step "The first database shrinks Hillcrest; no monitor has reported since"
in_database supervision -f "$example/redraw.sql"
show "$open_alerts"

step "The second database hands Hillcrest to another office, and the monitors report again"
in_database offices -c "UPDATE duties SET office = 'Night desk', phone = '555-0199'
                        WHERE district = 'Hillcrest'"
"$weir" sql -c FLUSH 2>/dev/null
report 30 35
show "$alerts"

if [[ -t 0 && -t 1 ]]; then
    step "All three are still running. In other terminals, try:"
    cat <<END
$weir sub open_alerts --url $WEIR_URL
$programs/psql '$(address supervision)' -c "UPDATE wearers SET district = 'Hillcrest' WHERE wearer = 'Alex'"
END
    read -r -p $'\nPress Enter to stop. '
fi

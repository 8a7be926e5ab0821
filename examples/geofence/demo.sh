#!/usr/bin/env bash
# Runs the geofence example with two PostgreSQL servers of its own: demo.sh BUILD_DIRECTORY.
set -euo pipefail

example=$(dirname "$0")
# shellcheck source=examples/databases.sh
source "$example/../databases.sh"

report() {
    /usr/bin/python3 "$example/monitors.py" "$1" "$2" | "$weir" pub locations
}

alerts="SELECT ts, kind, wearer, district, office FROM retained(alerts) ORDER BY ts"
open_alerts="SELECT * FROM open_alerts ORDER BY monitor"

step "Starting two databases and Weir, and mirroring their tables"
for database in supervision offices; do
    start_database "$database"
    in_database "$database" -f "$example/$database.sql"
done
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

#!/usr/bin/env bash
# Runs the bus example on a broker and two agents: demo.sh BUILD_DIRECTORY [DATA_DIRECTORY].
# The data directory has stops*.csv, schedule*.csv and, in its other CSV files, the positions.
set -euo pipefail
shopt -s nullglob

example=$(dirname "$0")
build=$1
data=${2:-}
# shellcheck source=examples/common.sh
source "$example/../common.sh"

if [[ -n $data ]]; then
    speed=8000
else
    speed=900
    data=$work
    /usr/bin/python3 "$example/fleet.py" "$data"
fi
stops=("$data"/stops*.csv*)
schedule=("$data"/schedule*.csv*)
positions=()
for file in "$data"/*.csv "$data"/*.csv.gz; do
    [[ ${file##*/} == @(stops|schedule)* ]] || positions+=("$file")
done
if ((!${#stops[@]} || !${#schedule[@]} || !${#positions[@]})); then
    echo "$data must have stops*.csv, schedule*.csv and CSV files of positions" >&2
    exit 1
fi

step "Starting a broker and two agents with $example/bus.sql"
start_weir --agents 2 -f "$example/bus.sql"
echo "Weir is at $WEIR_URL"

step "Loading the stops and the timetable"
"$weir" pub stops "${stops[@]}"
"$weir" pub schedule "${schedule[@]}"
"$weir" sql -c FLUSH 2>/dev/null
stop=$(answer "SELECT stop_id FROM schedule GROUP BY stop_id ORDER BY count(*) DESC, 1 LIMIT 1")

step "Replaying the positions at $speed times their speed; the busiest stop's display pulls its board"
"$build/examples/late_buses" >"$work/late" &
"$weir" pub positions "${positions[@]}" --order-by timestamp --speed "$speed" 2>"$work/summary" &
replay=$!
while sleep 2 && kill -0 "$replay" 2>/dev/null; do
    /usr/bin/python3 "$example/stop_display.py" "$stop"
    echo
done
wait "$replay" || { cat "$work/summary" >&2; exit 1; }
tail -n 1 "$work/summary"
"$weir" sql -c FLUSH 2>/dev/null

step "The last late buses that the C subscriber heard of"
tail -n 5 "$work/late"

step "The cluster"
"$weir" status

step "The board now, through PostgreSQL's ODBC driver"
export PGPORT=$((${WEIR_URL##*:} + 1))
/usr/bin/python3 "$example/stop_display_odbc.py" "$stop"

if [[ -t 0 && -t 1 ]]; then
    step "Weir is still running. In another terminal, try:"
    cat <<EOF
export WEIR_URL=$WEIR_URL PGPORT=$PGPORT
$weir sql -c 'SELECT * FROM latest_positions ORDER BY vehicle_id LIMIT 10'
$weir sub route_speeds --from start --count 5
$example/stop_display.py $stop
java -cp /usr/share/java/postgresql.jar $example/StopDisplay.java $stop
psql -h 127.0.0.1 -c '\\dt'
EOF
    read -r -p $'\nPress Enter to stop. '
fi

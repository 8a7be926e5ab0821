#!/usr/bin/env bash
# Runs the ingest example with two PostgreSQL servers of its own: demo.sh BUILD_DIRECTORY [TRADES].
set -euo pipefail

example=$(dirname "$0")
trades_a_file=${2:-10000}
# shellcheck source=examples/databases.sh
source "$example/../databases.sh"

totals="SELECT symbol, name, count(*) AS trades, sum(shares) AS net_shares
          FROM trades JOIN securities ON id = security_id GROUP BY 1, 2 ORDER BY 1"

step "Starting the back office's database, an empty warehouse, and Weir between them"
start_database back_office
in_database back_office -f "$example/back_office.sql"
start_database warehouse
start_weir
"$weir" sql -q -c "CREATE SOURCE back_office FROM POSTGRES '$(address back_office)'"
"$weir" sql -q -f "$example/ingest.sql"
for table in securities trades; do
    "$weir" sql -q -c "CREATE SINK ${table}_out FROM $table
                       INTO POSTGRES '$(address warehouse)' TABLE $table"
done

step "Loading fixed-width, CSV and JSON files"
"$example/files.py" "$work/files" "$trades_a_file"
"$example/load.sh" "$weir" "$work/files"

step "The warehouse has the clean trades"
in_database warehouse -c "$totals"

step "The bad rows are kept, each with its reason"
show "SELECT topic, reason FROM retained(weir.rejected)"

step "Loading the same files again changes nothing"
"$example/load.sh" "$weir" "$work/files" 2>/dev/null
in_database warehouse -c "$totals"

if [[ -t 0 && -t 1 ]]; then
    step "All three are still running. In other terminals, try:"
    cat <<END
$weir sql --url $WEIR_URL -c "INSERT INTO reports (reference, status) VALUES ('WEB-1', 'cancelled')"
$programs/psql '$(address warehouse)' -c "SELECT count(*) FROM trades"
END
    read -r -p $'\nPress Enter to stop. '
fi

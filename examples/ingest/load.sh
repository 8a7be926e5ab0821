#!/usr/bin/env bash
# Publishes a day's files: load.sh WEIR DIRECTORY. It is safe to run again, as after a crash.
set -euo pipefail

weir=$1
directory=$(realpath "$2")

# Status 3 says that some rows went to weir.rejected, and the rest are stored.
publish() {
    "$weir" pub "$1" "$2" --producer "$2" "${@:3}" || (($? == 3))
}

for file in "$directory"/master*.txt; do
    publish master_lines "$file" --atomic --format csv --no-header --delimiter '|'
done
# The day's trades may be in securities that these files have just listed.
"$weir" sql -q -c FLUSH

for file in "$directory"/*.csv; do
    publish reports "$file"
done
publish web_events "$directory/web.jsonl"
"$weir" sql -q -c FLUSH

#!/usr/bin/env bash
# Runs the order-routing example: demo.sh BUILD_DIRECTORY.
set -euo pipefail

example=$(dirname "$0")
# shellcheck source=examples/common.sh
source "$example/../common.sh"

quote() {
    "$example/market.py" quotes "$1" "$2" | "$weir" pub quotes
    show "SELECT * FROM offers ORDER BY symbol"
}

accounts="SELECT * FROM accounts ORDER BY client"
routed="SELECT * FROM retained(routed) ORDER BY order_id"

start_weir
"$weir" sql -q -f "$example/order_routing.sql"

step "Two clients pay in, and three venues quote"
"$weir" sql -q -c "CALL deposit('wire-1', 'Ada', 10000); CALL deposit('wire-2', 'Ben', 1000)"
quote 0 10

step "Of three orders one is routed. The others are rejected, and hold no money"
"$weir" sql -q -c "INSERT INTO orders VALUES
    (1, 'Ada', 'ACME', 100, 51), (2, 'Ben', 'BOLT', 100, 21), (3, 'Ada', 'BOLT', 100, 15)"
show "$routed"
show "SELECT reason FROM retained(weir.rejected)"
show "$accounts"

step "Quay falls silent. Ben pays in more and orders again, which goes to the next best venue"
quote 10 20
"$weir" sql -q -c "CALL deposit('wire-3', 'Ben', 2000);
                   INSERT INTO orders VALUES (4, 'Ben', 'BOLT', 100, 21)"
show "$routed"

step "The venues fill both orders, and every cent is accounted for"
"$weir" sub routed --from start --count 2 | "$example/market.py" fills | "$weir" pub fills
show "SELECT * FROM positions ORDER BY client"
show "$accounts"
show "SELECT * FROM audit"

if [[ -t 0 && -t 1 ]]; then
    step "Weir is still running. In other terminals, try:"
    cat <<END
export WEIR_URL=$WEIR_URL
$weir sub routed | $example/market.py fills | $weir pub fills
$weir sql -c "INSERT INTO orders VALUES (5, 'Ada', 'BOLT', 10, 21)"
END
    read -r -p $'\nPress Enter to stop. '
fi

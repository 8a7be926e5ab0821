#!/usr/bin/python3
"""A simulated market, which prints CSV.

market.py quotes FIRST_SECOND END_SECOND   what three venues ask; Quay falls silent at second 10
market.py fills                            how they fill the orders that `weir sub routed` pipes in
"""

import json
import random
import sys
from datetime import datetime, timedelta, timezone

OPENING = datetime(2025, 3, 3, 14, 30, tzinfo=timezone.utc)
PRICES = {"ACME": 50.0, "BOLT": 20.0}
MARKUPS = {"Quay": 0.0, "Mill": 0.2, "Tower": 0.4}
SILENT_FROM = {"Quay": 10}
NOISE = 0.05


def quote(first: int, end: int) -> None:
    print("venue,symbol,ask,ts")
    for second in range(first, end):
        for venue, markup in MARKUPS.items():
            if second < SILENT_FROM.get(venue, end):
                for symbol, price in PRICES.items():
                    ask = price + markup + random.uniform(-NOISE, NOISE)
                    print(f"{venue},{symbol},{ask:.2f},{OPENING + timedelta(seconds=second)}")


def fill() -> None:
    """Each order in two parts, at the price that was quoted."""
    print("order_id,shares,price", flush=True)
    for order in map(json.loads, sys.stdin):
        part = random.randint(1, order["shares"])
        for shares in part, order["shares"] - part:
            if shares > 0:
                print(f"{order['order_id']},{shares},{order['price']}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["quotes", first, end] if first.isdecimal() and end.isdecimal():
            quote(int(first), int(end))
        case ["fills"]:
            fill()
        case _:
            sys.exit(__doc__)

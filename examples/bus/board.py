"""A stop's board, from any function that runs a query with one parameter."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

ARRIVALS = Path(__file__).with_name("arrivals.sql").read_text()
STOP = """SELECT stop_name, watermark('positions') AT TIME ZONE 'America/Chicago'
          FROM stops WHERE stop_id = $1"""


def show_board(query: Callable[[str, str], list[Any]], stop_id: str) -> None:
    found = query(STOP, stop_id)
    if not found:
        sys.exit(f"there is no stop {stop_id}")
    name, now = found[0]
    print(f"{name:<38}{now:%a %H:%M}" if now else name)
    arrivals = query(ARRIVALS, stop_id)
    for route, headsign, expected, minutes, late in arrivals:
        note = f"  {late} min late" if late else ""
        print(f"  {route:>4}  {headsign:<20}  {expected:%H:%M}  {minutes:>6} min{note}")
    if not arrivals:
        print("  no bus is on its way")

#!/usr/bin/python3
"""Prints what five simulated ankle monitors report, as CSV: monitors.py FIRST_MINUTE END_MINUTE.

Alex and Ellis stay at home. Blake is out of town from minute 10 to 19, Casey is on the school's
grounds from minute 25 to 27, and Drew's battery is flat from minute 15 on.
"""

import random
import sys
from datetime import datetime, timedelta, timezone

START = datetime(2025, 3, 3, 9, 0, tzinfo=timezone.utc)
HOMES = {1: (30.25, -97.75), 2: (30.26, -97.72), 3: (30.265, -97.745), 4: (30.31, -97.74),
         5: (30.33, -97.73)}
TRIPS = {2: (range(10, 20), (30.26, -97.70)), 3: (range(25, 28), (30.2725, -97.745))}
FLAT_FROM = {4: 15}
NOISE_DEGREES = 0.0005


def place(monitor: int, minute: int) -> tuple[float, float]:
    minutes, away = TRIPS.get(monitor, (range(0), HOMES[monitor]))
    lat, lon = away if minute in minutes else HOMES[monitor]
    return (lat + random.uniform(-NOISE_DEGREES, NOISE_DEGREES),
            lon + random.uniform(-NOISE_DEGREES, NOISE_DEGREES))


def main(first: int, end: int) -> None:
    print("monitor,ts,lat,lon")
    for minute in range(first, end):
        for monitor in HOMES:
            if minute < FLAT_FROM.get(monitor, end):
                lat, lon = place(monitor, minute)
                print(f"{monitor},{START + timedelta(minutes=minute)},{lat:.5f},{lon:.5f}")


if __name__ == "__main__":
    if len(sys.argv) != 3 or not all(word.isdecimal() for word in sys.argv[1:]):
        sys.exit(__doc__)
    main(int(sys.argv[1]), int(sys.argv[2]))

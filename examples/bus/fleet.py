#!/usr/bin/python3
"""Writes a made-up town's stops, timetable and bus positions as CSV: fleet.py DIRECTORY.

Four straight routes cross at one stop. The positions cover three hours of yesterday morning.
"""

import csv
import math
import random
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("America/Chicago")
DAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"]
CENTRE = (30.27, -97.74)
METRES_PER_DEGREE = 111_195
STOP_SPACING_M = 450
STOPS_EACH_SIDE = 12
SECONDS_BETWEEN_STOPS = 90
REPORT_SECONDS = 20
START_S, END_S = 6 * 3600, 9 * 3600

# Number, street, the two ends, bearing in degrees, minutes between buses.
ROUTES = [
    (1, "Main Street", ("University", "Riverside"), 0, 12),
    (4, "Market Street", ("Airport", "Lakeshore"), 90, 15),
    (7, "Mill Road", ("Fairground", "Old Town"), 45, 20),
    (20, "Park Avenue", ("Stadium", "Hospital"), 135, 20),
]


@dataclass
class Stop:
    id: int
    name: str
    lat: float
    lon: float


@dataclass
class Trip:
    id: int
    route: int
    headsign: str
    departure_s: int
    stops: list[Stop]


def route_stops(route: int, street: str, bearing: float) -> list[Stop]:
    stops = []
    for step in range(-STOPS_EACH_SIDE, STOPS_EACH_SIDE + 1):
        degrees = step * STOP_SPACING_M / METRES_PER_DEGREE
        lat = CENTRE[0] + degrees * math.cos(math.radians(bearing))
        lon = CENTRE[1] + degrees * math.sin(math.radians(bearing)) / math.cos(math.radians(lat))
        number = step + STOPS_EACH_SIDE + 1
        stops.append(Stop(route * 100 + number, f"{street} {number}", lat, lon) if step
                     else Stop(1, "Central Station", *CENTRE))
    return stops


def make_trips() -> list[Trip]:
    trips: list[Trip] = []
    for route, street, ends, bearing, minutes in ROUTES:
        stops = route_stops(route, street, bearing)
        for offset_s, headsign, calls in (0, ends[0], stops), (300, ends[1], stops[::-1]):
            for departure_s in range(START_S + offset_s + route * 20, END_S, minutes * 60):
                trips.append(Trip(len(trips) + 1, route, headsign, departure_s, calls))
    return trips


def drive(trip: Trip, midnight: datetime, chance: random.Random) -> Iterator[Sequence[object]]:
    """Most buses keep near the timetable, and one in five meets heavy traffic."""
    pace = chance.uniform(0.6, 0.8) if chance.random() < 0.2 else chance.uniform(0.92, 1.02)
    progress, time_s = 0.0, trip.departure_s + chance.randrange(90)
    while progress < len(trip.stops) - 1 and time_s < END_S:
        last, share = trip.stops[int(progress)], progress % 1
        following = trip.stops[int(progress) + 1]
        step = pace * chance.uniform(0.5, 1.5) * REPORT_SECONDS / SECONDS_BETWEEN_STOPS
        miles_per_hour = step * STOP_SPACING_M / REPORT_SECONDS * 2.237
        yield (trip.route * 100 + trip.id % 50, (midnight + timedelta(seconds=time_s)).isoformat(),
               round(miles_per_hour, 1), trip.route, trip.id,
               round(last.lat + (following.lat - last.lat) * share, 6),
               round(last.lon + (following.lon - last.lon) * share, 6), trip.headsign)
        progress, time_s = progress + step, time_s + REPORT_SECONDS


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def main(directory: Path) -> None:
    trips = make_trips()
    stops = {stop.id: stop for trip in trips for stop in trip.stops}
    today = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0)
    chance = random.Random(1)
    write(directory / "stops.csv", ["stop_id", "stop_name", "stop_lat", "stop_lon"],
          ((stop.id, stop.name, stop.lat, stop.lon) for stop in stops.values()))
    write(directory / "schedule.csv", ["trip_id", "arrival_time", "stop_id", *DAYS],
          ((trip.id, timedelta(seconds=trip.departure_s + call * SECONDS_BETWEEN_STOPS), stop.id,
            *[1] * len(DAYS)) for trip in trips for call, stop in enumerate(trip.stops)))
    write(directory / "positions.csv",
          ["vehicle_id", "timestamp", "speed", "route_id", "trip_id", "latitude", "longitude",
           "trip_headsign"],
          (row for trip in trips for row in drive(trip, today - timedelta(days=1), chance)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))

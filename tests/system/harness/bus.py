"""The bus example's real data, and the results by which runs of it are compared."""

from dataclasses import dataclass
from pathlib import Path

from .process import ROOT

EXAMPLE = ROOT / "examples" / "bus"

RESULTS = {
    "latest_positions": "SELECT * FROM {}",
    "route_speeds": """SELECT route_id, window_start, window_end, reports,
                              round(mean_speed::numeric, 6), top_speed FROM {}""",
    "sightings": "SELECT * FROM {}",
    "stop_passages": "SELECT * FROM {}",
    "trip_delays": "SELECT * FROM {}",
    "late_buses": "SELECT * FROM {}",
}
STREAMS = ["route_speeds", "sightings", "late_buses"]


@dataclass
class Data:
    stops: Path
    schedule: Path
    days: list


def find_data(shared):
    folder = shared / "data" / "bus"
    return Data(next(folder.glob("stops*")), next(folder.glob("schedule*")),
                sorted(folder.glob("2015*.csv")))


def load_tables(weir, data):
    weir.pub("stops", data.stops)
    weir.pub("schedule", data.schedule)
    weir.sql("FLUSH")


def result(weir, name):
    return weir.rows(RESULTS[name].format(f"retained({name})" if name in STREAMS else name))

"""Measures how long writes pause when a host is lost, and what replicas cost meanwhile.

The hosts are namespaces of this machine, so it needs root. See docs/benchmarks.md.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

TARGET_S = 5
ROUND_TRIPS = 2000
# The lost host, and whether the brokers stand by on all hosts with etcd.
ROLES = {"owner": ("one", False), "replica": ("two", False),
         "owner and leading broker": ("one", True)}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--part", action="append", choices=["pause", "cost"])
    given, _ = parser.parse_known_args()  # `make bench` gives every benchmark the same options
    return given


GIVEN = arguments()
os.environ["WEIR"] = str(GIVEN.build / "weir")  # which the harness reads as it is imported

from harness.fleet import FAULTS, Feed, Fleet  # type: ignore[import] # noqa: E402
from harness.hosts import Network, why_no_hosts  # type: ignore[import] # noqa: E402


@contextmanager
def three_hosts(with_etcd: bool = False) -> Iterator[Any]:
    with tempfile.TemporaryDirectory(dir=GIVEN.build) as directory:
        network = Network(Path(directory))
        try:
            yield Fleet(network, etcd=shutil.which("etcd") if with_etcd else None)
        finally:
            with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
                network.close()


def pause_s(fault: str, victim: str, with_etcd: bool) -> float:
    """The longest time between two commits of a `weir pub` that is given an event every 5 ms."""
    with three_hosts(with_etcd) as fleet:
        fleet.sql("CREATE STREAM events (n int) WITH (replicas = 3)")
        subscriber = fleet.sub("events", "--format", "json")
        with closing(Feed(fleet, "events", lambda n: json.dumps({"n": n}))) as feed:
            subscriber.wait_for_lines(600)
            fleet.strike(fault, victim)
            subscriber.wait_for_lines(feed.next + 100)
        rows = fleet.at("three").rows(
            "SELECT n, extract(epoch FROM _arrived) FROM retained(events)")
    if [int(n) for n, _ in rows] != list(range(feed.next)):
        sys.exit(f"events were lost or repeated after {fault}")
    times = [float(arrived) for _, arrived in rows]
    return max(later - earlier for earlier, later in zip(times, times[1:]))


def print_pauses() -> None:
    lines = [f"| Lost host | {' | '.join(FAULTS)} | Target |", "|---|" + "--:|" * 5]
    for role, (victim, with_etcd) in ROLES.items():
        if with_etcd and not shutil.which("etcd"):
            print(f"{role}: skipped, since etcd is not installed", file=sys.stderr)
            continue
        worst = [max(pause_s(fault, victim, with_etcd) for _ in range(GIVEN.repetitions))
                 for fault in FAULTS]
        lines.append(f"| {role} | {' | '.join(f'{each:.2f} s' for each in worst)} | "
                     f"{TARGET_S} s, {'met' if max(worst) <= TARGET_S else 'missed'} |")
        print(lines[-1], file=sys.stderr)
    print(f"\nThe longest pause in writes, of {GIVEN.repetitions} runs. Each event arrived once.\n",
          *lines, sep="\n")


def cost(replicas: int) -> tuple[float, float]:
    """Events a second from a file, and the median round trip of one event in microseconds."""
    with three_hosts() as fleet:
        fleet.sql(f"CREATE STREAM events (n bigint, note text) WITH (replicas = {replicas})")
        source = fleet.host.disk / "events.csv"
        source.write_text("n,note\n" + "".join(
            f"{n},{n * 2654435761 % 2**32:x}\n" for n in range(GIVEN.events)))
        start = time.perf_counter()
        fleet.pub("events", source)
        rate = GIVEN.events / (time.perf_counter() - start)
        requests, trips = fleet.at("one").requests(), []
        for n in range(ROUND_TRIPS):
            start = time.perf_counter()
            requests.call("publish", topic="events", events=[[n, ""]])
            trips.append(time.perf_counter() - start)
    return rate, statistics.median(trips) * 1e6


def print_costs() -> None:
    print("\nAll copies share this machine's processors and disk.\n")
    print("| Replicas | Events a second | Round trip of one event |\n|--:|--:|--:|")
    for replicas in (1, 2, 3):
        rates, trips = zip(*(cost(replicas) for _ in range(GIVEN.repetitions)))
        print(f"| {replicas} | {statistics.median(rates):,.0f} | "
              f"{statistics.median(trips):.0f} µs |")


def main() -> None:
    if reason := why_no_hosts():
        print(f"The failover benchmark is skipped: {reason}.")
        return
    for part, measure in (("pause", print_pauses), ("cost", print_costs)):
        if not GIVEN.part or part in GIVEN.part:
            measure()


if __name__ == "__main__":
    main()

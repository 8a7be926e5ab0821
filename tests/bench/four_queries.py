"""Measures Weir beside Flink and DuckDB, and compares their answers. See docs/benchmarks.md."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import engines
from engines import Bench, Outcome
from workload import QUERIES, Query, write_input

ENGINES: dict[str, Callable[[Bench, Query], Outcome]] = {
    "Weir operators": engines.weir_operators,
    "Flink, no parsing": partial(engines.flink, mode="memory"),
    "Weir from CSV": engines.weir_from_csv,
    "Flink from CSV": partial(engines.flink, mode="csv"),
    "DuckDB from CSV": engines.duckdb_from_csv,
}

# Ours, theirs, and the least ratio for each query that has a target.
RATIOS = [
    ("Weir operators", "Flink, no parsing", {query.name: 15.0 for query in QUERIES}),
    ("Weir from CSV", "Flink from CSV", {query.name: 8.0 for query in QUERIES}),
    ("Weir from CSV", "DuckDB from CSV", {"tumble": 1.5}),
]

Results = dict[str, dict[str, Outcome]]


def measure(bench: Bench, queries: list[Query], names: list[str]) -> Results:
    results: Results = {name: {} for name in names}
    for query in queries:
        for name in names:
            print(f"{query.name}: {name}", file=sys.stderr, flush=True)
            outcome = results[name][query.name] = ENGINES[name](bench, query)
            is_reference = name.startswith("DuckDB")
            if not is_reference and (wrong := engines.count_differences(bench, query, outcome)):
                sys.exit(f"{name} and DuckDB differ in {wrong} rows of {query.name}")
    return results


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label:<42} | " + " | ".join(f"{cell:>14}" for cell in cells) + " |")


def judged(figure: str, is_met: bool) -> str:
    return figure if is_met else f"{figure} MISSED"


def print_rates(results: Results, names: list[str], rows: int) -> None:
    print_row("Million events per CPU-second", names)
    print_row("-" * 42, ["-" * 13 + ":"] * len(names))
    for engine, outcomes in results.items():
        print_row(engine, [f"{rows / outcomes[name].cpu_seconds / 1e6:.2f}" for name in names])
    for ours, theirs, targets in RATIOS:
        if ours in results and theirs in results:
            ratios = {name: results[theirs][name].cpu_seconds / results[ours][name].cpu_seconds
                      for name in names}
            print_row(f"{ours} / {theirs}", [judged(f"{ratio:.1f}x", ratio >= targets.get(name, 0))
                                             for name, ratio in ratios.items()])
    if "Weir from CSV" in results:
        peaks = [results["Weir from CSV"][name].peak_mb for name in names]
        print_row("Weir from CSV: peak memory", [judged(f"{mb:.0f} MB", mb < 300) for mb in peaks])


def print_footprint(bench: Bench) -> None:
    ready, idle = [], []
    for _ in range(5):
        with engines.weir_up(bench) as server:
            time.sleep(1.5)
            ready.append(server.ready_seconds)
            idle.append(server.megabytes("VmRSS"))
    seconds, megabytes = statistics.median(ready), statistics.median(idle)
    print(f"\n`weir up` is ready in {judged(f'{seconds:.3f} s', seconds < 0.3)}, "
          f"and idles in {judged(f'{megabytes:.0f} MB', megabytes < 30)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--query", action="append", choices=[query.name for query in QUERIES])
    parser.add_argument("--engine", action="append", choices=["Weir", "Flink", "DuckDB"])
    given = parser.parse_args()

    build = given.build.resolve()
    bench = Bench(build, given.peers.resolve(), build / f"bench/data-{given.rows}",
                  build / "bench/work", given.repetitions)
    bench.work.mkdir(parents=True, exist_ok=True)
    write_input(bench.data, given.rows)
    queries = [query for query in QUERIES if not given.query or query.name in given.query]
    names = [name for name in ENGINES if name.startswith(tuple(given.engine or [""]))]
    results = measure(bench, queries, names)

    model = next((line.split(":")[1].strip() for line in Path("/proc/cpuinfo").open()
                  if line.startswith("model name")), "unknown CPU")
    print(f"\n{given.rows:,} events on {os.cpu_count()} cores of {model}. All answers agree.\n")
    print_rates(results, [query.name for query in queries], given.rows)
    print_footprint(bench)


if __name__ == "__main__":
    main()

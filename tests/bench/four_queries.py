"""Measures Weir beside Flink and DuckDB, and compares their answers. See docs/benchmarks.md."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import engines
from engines import Bench, Outcome, judged
from four_queries_workload import QUERIES, TABLES, write_input
from workload import Query


def flink(mode: str, bench: Bench, query: Query) -> Outcome:
    return engines.flink(bench, [query], mode, {})[0]


ENGINES: dict[str, Callable[[Bench, Query], Outcome]] = {
    "Weir operators": engines.weir_operators,
    "Flink, no parsing": partial(flink, "memory"),
    "Weir from CSV": engines.weir_from_csv,
    "Flink from CSV": partial(flink, "csv"),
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
            if outcome.answer != query.duckdb:
                engines.check_agreement(bench, f"{query.name}, {name} against DuckDB", query.duckdb,
                                        outcome.answer)
    return results


def print_row(label: str, cells: list[str]) -> None:
    print(f"| {label:<42} | " + " | ".join(f"{cell:>14}" for cell in cells) + " |")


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
    given = engines.command_line(__doc__, QUERIES, ["Weir", "Flink", "DuckDB"],
                                 5_000_000).parse_args()
    bench = engines.prepare(given, "bids", TABLES)
    write_input(bench.data, given.events)
    queries = [query for query in QUERIES if not given.query or query.name in given.query]
    names = [name for name in ENGINES if name.startswith(tuple(given.engine or [""]))]
    results = measure(bench, queries, names)
    print(f"\n{engines.describe_run(given.events)} All answers agree.\n")
    print_rates(results, [query.name for query in queries], given.events)
    print_footprint(bench)


if __name__ == "__main__":
    main()

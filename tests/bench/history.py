"""Measures history beside PostgreSQL and MariaDB, and compares answers. See docs/benchmarks.md."""

import json
import random
import subprocess
import sys
from dataclasses import dataclass, replace

import engines
import history_stores as stores
from engines import Bench, judged
from history_stores import KEYS, ROUNDS, START, STEP, Store

TOTALS_CALLS, KEY_CALLS, MANY_CLIENTS = 15, 40_000, 8
FLAT_GROWTH = 1.1
PEERS = ["PostgreSQL", "MariaDB"]


@dataclass
class Figures:
    totals_ms: float
    key_ms: float
    keys_a_second: float
    disk_mb: float
    answers: list[list[str]]


def ask(bench: Bench, store: Store, sql: str, calls: list[str], clients: int,
        answers: list[list[str]]) -> dict[str, float]:
    path = bench.work / "answers"
    done = subprocess.run([bench.build / "bench/ask", store.driver, store.address, sql,
                           str(clients), path], input="\n".join(calls), text=True,
                          stdout=subprocess.PIPE, check=True)
    answers.append(sorted(path.read_text().split()))
    if len(answers[-1]) < len(calls):
        raise SystemExit(f"{store.driver} gave too few rows for {sql}")
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def measure(bench: Bench, store: Store) -> Figures:
    """Each kind of query is first warmed up with other times and keys."""
    chance = random.Random(1)

    def times(count: int) -> list[str]:
        return [str(START + chance.uniform(0, ROUNDS) * STEP) for _ in range(count)]

    def keys() -> list[str]:
        return [f"{time}\t{chance.randrange(KEYS)}" for time in times(KEY_CALLS)]

    answers: list[list[str]] = []
    ask(bench, store, store.totals, times(TOTALS_CALLS), 1, answers)
    totals = ask(bench, store, store.totals, times(TOTALS_CALLS), 1, answers)
    ask(bench, store, store.one_key, keys(), 1, answers)
    alone = ask(bench, store, store.one_key, keys(), 1, answers)
    together = ask(bench, store, store.one_key, keys(), MANY_CLIENTS, answers)
    return Figures(totals["median_ms"], alone["median_ms"], together["calls_a_second"],
                   store.disk_bytes / 2**20, answers)


def report(results: dict[str, Figures]) -> None:
    rows = [("Totals as of a time, ms", "totals_ms", 1, 10), ("One key, ms", "key_ms", 1, 1),
            (f"Keys a second, {MANY_CLIENTS} clients", "keys_a_second", -1, 1),
            ("Disk, MB", "disk_mb", 1, 3)]
    print(f"| | {' | '.join(results)} | Times better than the better peer |")
    print("|---|" + "--:|" * (len(results) + 1))
    for title, name, power, target in rows:
        figures = {system: getattr(result, name) for system, result in results.items()}
        ratios = [(figure / figures["Weir"]) ** power for system, figure in figures.items()
                  if system in PEERS and "Weir" in figures]
        verdict = judged(f"{min(ratios):.2f}x", min(ratios) >= target) if ratios else ""
        print(f"| {title} | {' | '.join(f'{each:,.5g}' for each in figures.values())} "
              f"| {verdict} |", flush=True)


def measure_growth(bench: Bench, server: engines.Server, store: Store, times: int) -> None:
    early = server.megabytes("VmHWM")
    stores.load_weir(bench, server, range(ROUNDS, times * ROUNDS))
    stores.await_idle(server)
    measure(bench, store)
    late = server.megabytes("VmHWM")
    print(f"\n`weir up` peaks at {early:.0f} MB, and with {times} times the history at "
          f"{judged(f'{late:.0f} MB', late <= FLAT_GROWTH * early)}.")


def main() -> None:
    systems = ["Weir", *PEERS]
    parser = engines.command_line(__doc__, [], systems, 10_000_000)
    parser.add_argument("--growth", type=int, default=10)
    given = parser.parse_args()
    bench = engines.prepare(given, "history", [])
    stores.write_input(bench, given.events)
    results: dict[str, Figures] = {}
    for name, peer in [("PostgreSQL", stores.postgres), ("MariaDB", stores.mariadb)]:
        if name in (given.engine or systems):
            print(name, file=sys.stderr)
            with peer(bench) as store:
                results[name] = measure(bench, store)
    with engines.weir_up(bench) as server:
        if "Weir" in (given.engine or systems):
            print("Weir", file=sys.stderr)
            store = stores.weir(bench, server)
            by_zeromq = replace(store, driver="weir", address=server.url)
            results = {"Weir": measure(bench, store), "Weir by ZeroMQ": measure(bench, by_zeromq),
                       **results}
        first, *others = results.values()
        if any(other.answers != first.answers for other in others):
            raise SystemExit("the answers differ")
        print(f"\n{engines.describe_run(given.events)} All answers agree.\n")
        report(results)
        if "Weir" in results and given.growth > 1:
            measure_growth(bench, server, store, given.growth)


if __name__ == "__main__":
    main()

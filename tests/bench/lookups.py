"""Measures look-ups by key through pgbench, beside PostgreSQL. See docs/benchmarks.md."""

import json
import os
import random
import re
import resource
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

import engines
import psycopg2
from engines import Bench, judged, run
from harness.postgres import Server, find_programs  # type: ignore[import]

COLUMNS = "id int, region int, balance bigint, status varchar(10)"
LOOKUP = "SELECT region, balance, status FROM accounts WHERE id = {}"
CLIENTS = [1, 8]
UPDATES_A_SECOND = 100_000
IDLE_CONNECTIONS = 1000
RATE_TARGET, P99_TARGET, IDLE_TARGET_MB = 1.5, 2, 50


@dataclass
class Load:
    bursts_a_second: int
    policy: str  # of the updater. An idle one gives way to pgbench, as if it had a core of its own.

    def __str__(self) -> str:
        return f"{self.bursts_a_second:,} bursts" + (", idle priority" * (self.policy == "idle"))


LOADS = [Load(bursts, policy) for policy in ("other", "idle") for bursts in (100, 1000)]


@dataclass
class Store:
    dsn: str
    cpu_seconds: Callable[[], float]


@dataclass
class Figures:
    rate: float
    p50_us: float
    p99_us: float
    p999_us: float
    cpu_us: float  # of the server, for each look-up
    updates_a_second: float = 0


def median_of(runs: list[Figures]) -> Figures:
    return Figures(*(statistics.median(figures) for figures in zip(*map(astuple, runs))))


@dataclass
class Lookups:
    bench: Bench
    keys: int
    seconds: int

    def rows(self) -> Path:
        path = self.bench.work / "accounts.csv"
        with path.open("w") as file:
            file.write("id,region,balance,status\n")
            file.writelines(f"{key},{key % 50},0,open\n" for key in range(1, self.keys + 1))
        return path

    def pgbench(self, store: Store, clients: int, threads: int = 1) -> Figures:
        """Latencies come from pgbench's log, which has a line for every look-up."""
        script, log = self.bench.work / "lookup.sql", self.bench.work / "pgbench-log"
        script.write_text(f"\\set id random(1, {self.keys})\n{LOOKUP.format(':id')};\n")
        before = store.cpu_seconds()
        printed = run(find_programs() / "pgbench", "--no-vacuum", "--protocol=prepared",
                      f"--client={clients}", f"--jobs={threads}",
                      f"--time={self.seconds}", f"--file={script}", "--log",
                      f"--log-prefix={log}", store.dsn)
        cpu_seconds = store.cpu_seconds() - before
        times: list[int] = []
        for path in log.parent.glob(f"{log.name}.*"):
            times += (int(line.split()[2]) for line in path.read_text().splitlines())
            path.unlink()
        times.sort()
        p50, p99, p999 = (times[int(len(times) * share)] for share in (0.5, 0.99, 0.999))
        return Figures(float(re.findall(r"tps = ([\d.]+)", printed)[0]), p50, p99, p999,
                       cpu_seconds / len(times) * 1e6)

    def at_its_best(self, store: Store, clients: int) -> Figures:
        """With the number of pgbench's threads that suits the server."""
        choices = sorted({1, min(clients, os.cpu_count() or 1)})
        return max((self.pgbench(store, clients, each) for each in choices), key=lambda it: it.rate)

    def under_updates(self, store: Store, url: str, clients: int, load: Load) -> Figures:
        command = ["chrt", f"--{load.policy}", 0, self.bench.build / "bench/update", url, self.keys,
                   UPDATES_A_SECOND, load.bursts_a_second]
        with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True) as updater:
            if not updater.stdout or updater.stdout.readline() != "ready\n":
                raise SystemExit("the updates did not start")
            figures = self.pgbench(store, clients)
            done = json.loads(updater.communicate()[0])
        if ask(store, "SELECT sum(balance) FROM accounts") != [(done["total"],)]:
            raise SystemExit("the table does not hold the updates that were acknowledged")
        figures.updates_a_second = done["updates_a_second"]
        return figures

    def answers(self, store: Store) -> list[object]:
        """To a prepared statement, for keys that are there and for some that are not."""
        keys = random.Random(1).sample(range(-self.keys // 10, self.keys), 1000)
        with closing(connect(store)) as connection, connection.cursor() as cursor:
            cursor.execute(f"PREPARE lookup (int) AS {LOOKUP.format('$1')}")
            return [cursor.execute(f"EXECUTE lookup ({key})") or cursor.fetchall() for key in keys]


def connect(store: Store) -> "psycopg2.connection":
    connection = psycopg2.connect(store.dsn)
    connection.autocommit = True
    return connection


def ask(store: Store, sql: str) -> object:
    with closing(connect(store)) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def family_cpu_seconds(pid: int) -> float:
    """Of a process and the children that it has reaped, once its clients' have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def postgres(rows: Path) -> Iterator[Store]:
    """All in shared buffers and frozen, with an index that spares it the table."""
    settings = ["shared_buffers=1GB", "autovacuum=off", "track_activities=off", "track_counts=off",
                "update_process_title=off", "plan_cache_mode=force_generic_plan"]
    with closing(Server(find_programs(), settings)) as server, \
         closing(server.database()) as database, rows.open() as file:
        database.sql(f"CREATE TABLE accounts ({COLUMNS})")
        database.load("accounts", file)
        database.sql("ALTER TABLE accounts ADD PRIMARY KEY (id) INCLUDE (region, balance, status)")
        database.sql("VACUUM FREEZE ANALYZE accounts")
        database.sql("CHECKPOINT")
        pid = int((server.data / "postmaster.pid").read_text().split()[0])

        def cpu_seconds() -> float:
            others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
            while database.value(others):
                pass
            database.sql("SELECT pg_sleep(0.05)")
            return family_cpu_seconds(pid)
        yield Store(f"{database.dsn} sslmode=disable", cpu_seconds)


@contextmanager
def weir(bench: Bench, rows: Path, *options: str) -> Iterator[tuple[Store, engines.Server]]:
    with engines.weir_up(bench, *options, name="".join(["weir", *options])) as server:
        run(bench.build / "weir", "sql", "--url", server.url, "-c",
            f"CREATE CTABLE accounts ({COLUMNS}, PRIMARY KEY (id))")
        run(bench.build / "weir", "pub", "accounts", rows, "--url", server.url)
        yield Store(server.dsn, server.cpu_seconds), server


def idle_megabytes(store: Store, server: engines.Server) -> float:
    """Each connection has a prepared statement, and has run it."""
    before = server.megabytes("VmRSS")
    with ExitStack() as connections:
        for key in range(IDLE_CONNECTIONS):
            with connections.enter_context(closing(connect(store))).cursor() as cursor:
                cursor.execute(f"PREPARE lookup (int) AS {LOOKUP.format('$1')}")
                cursor.execute(f"EXECUTE lookup ({key})")
        after = server.megabytes("VmRSS")
    return after - before


def compare_rates(lookups: Lookups, stores: dict[str, Store]) -> None:
    """The systems take turns, so that a change in the machine's speed falls on all."""
    print("| Clients | System | Look-ups a second | Median, µs | p99, µs | Server's CPU, µs each "
          "| Times PostgreSQL's rate |\n|--:|---|--:|--:|--:|--:|--:|")
    for clients in CLIENTS:
        turns = [[lookups.at_its_best(store, clients) for store in stores.values()]
                 for _ in range(lookups.bench.repetitions)]
        results = dict(zip(stores, (median_of(list(runs)) for runs in zip(*turns))))
        for name, it in results.items():
            ratio = it.rate / results["PostgreSQL"].rate
            verdict = judged(f"{ratio:.2f}x", ratio >= RATE_TARGET or name != "Weir")
            print(f"| {clients} | {name} | {it.rate:,.0f} | {it.p50_us:.0f} | {it.p99_us:.0f} "
                  f"| {it.cpu_us:.1f} | {verdict} |", flush=True)


def compare_under_updates(lookups: Lookups, store: Store, url: str) -> None:
    print("\n| Clients | Updater | Updates a second | Look-ups a second | p99, µs "
          "| p99.9, µs | Times the quiet p99 |\n|--:|---|--:|--:|--:|--:|--:|")
    for clients in CLIENTS:
        turns = [[lookups.pgbench(store, clients),
                  *(lookups.under_updates(store, url, clients, load) for load in LOADS)]
                 for _ in range(lookups.bench.repetitions)]
        results = [median_of(list(runs)) for runs in zip(*turns)]
        for load, it in zip([None, *LOADS], results):
            ratio = it.p99_us / results[0].p99_us
            kept_up = not load or it.updates_a_second >= 0.99 * UPDATES_A_SECOND
            print(f"| {clients} | {load or 'none'} "
                  f"| {judged(f'{it.updates_a_second:,.0f}', kept_up)} "
                  f"| {it.rate:,.0f} | {it.p99_us:.0f} | {it.p999_us:.0f} "
                  f"| {judged(f'{ratio:.2f}x', ratio <= P99_TARGET)} |", flush=True)


def main() -> None:
    parts = ["rate", "updates", "idle"]
    parser = engines.command_line(__doc__, [], [], 1_000_000)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--part", action="append", choices=parts)
    given = parser.parse_args()
    parts = given.part or parts
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    bench = engines.prepare(given, "lookups", [])
    lookups = Lookups(bench, given.events, given.seconds)
    rows = lookups.rows()
    print(f"\n{engines.describe_run(given.events, 'rows')}\n")
    with weir(bench, rows) as (store, server):
        if "rate" in parts:
            with postgres(rows) as peer, weir(bench, rows, "--spin-us=0") as (unspun, _):
                if not lookups.answers(store) == lookups.answers(unspun) == lookups.answers(peer):
                    raise SystemExit("the answers differ")
                compare_rates(lookups, {"Weir": store, "Weir, --spin-us 0": unspun,
                                        "PostgreSQL": peer})
        if "updates" in parts:
            compare_under_updates(lookups, store, server.url)
    if "idle" in parts:
        # A new server, and few rows, so that no memory that a load has freed is used again.
        with weir(bench, Lookups(bench, IDLE_CONNECTIONS, 0).rows()) as (store, server):
            cost = idle_megabytes(store, server)
        print(f"\n{IDLE_CONNECTIONS:,} idle connections cost "
              f"{judged(f'{cost:.1f} MB', cost < IDLE_TARGET_MB)}.")


if __name__ == "__main__":
    main()

"""Measures mirrors beside PostgreSQL's own clients, and checks them. See docs/benchmarks.md."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import engines
from engines import judged, run
from harness.postgres import LOGICAL, Server, find_programs  # type: ignore[import]

# Durable, as in production, but with no background work that would fall on one side only.
SETTINGS = [*LOGICAL, "fsync=on", "full_page_writes=on", "shared_buffers=1GB", "autovacuum=off",
            "max_wal_size=16GB", "checkpoint_timeout=1h"]
BANK = ["pgbench_accounts", "pgbench_tellers", "pgbench_branches", "pgbench_history"]
ORDERS = """CREATE TABLE orders (id bigint PRIMARY KEY, customer int, total numeric(12,2),
                                 placed timestamptz, status text, token uuid, note text)"""
FILL_ORDERS = """
    INSERT INTO orders
    SELECT n, hashint4(n) & 65535, (hashint4(n) & 1048575) / 100.0,
           timestamptz '2025-01-01' + n * interval '1.2345 s',
           (ARRAY['new', 'paid', 'sent'])[n % 3 + 1], md5(n::text)::uuid,
           CASE WHEN n % 4 > 0 THEN 'leave it at door ' || n END
    FROM generate_series(1, {rows}) n"""
RATE = 1000


@dataclass
class Rig:
    """A database of its own, and Weir as separate processes, so that one of them can be stopped."""

    programs: Path
    dsn: str
    weir: Path
    work: Path
    port: int
    rows: int

    def psql(self, sql: str) -> str:
        return run(self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.dsn, "-c", sql)

    def sql(self, sql: str) -> str:
        return run(self.weir, "sql", self.url, "--format=csv", "-c", sql)

    @property
    def url(self) -> str:
        return f"--url=tcp://127.0.0.1:{self.port}"

    @property
    def broker(self) -> str:
        return f"--broker=tcp://127.0.0.1:{self.port + 9}"

    @contextmanager
    def role(self, *args: object) -> Iterator[None]:
        with background(self.weir, *args) as output:
            if not output.readline().startswith(b"ready"):
                raise SystemExit(f"weir {args[0]} did not start")
            yield

    @contextmanager
    def agent(self) -> Iterator[None]:
        data = self.work / "weir"
        shutil.rmtree(data, ignore_errors=True)
        with self.role("broker", "--dir", data / "broker", "--port", self.port + 9), \
             self.role("agent", "--name=a1", "--dir", data / "a1", "--port", self.port,
                       self.broker):
            yield
        shutil.rmtree(data)

    @contextmanager
    def replicator(self) -> Iterator[None]:
        with self.role("replicate", "--name=r1", self.broker):
            yield

    def mirror(self, tables: list[str]) -> None:
        self.sql(f"CREATE SOURCE db FROM POSTGRES '{self.dsn}';" + "".join(
            f"CREATE CTABLE {table} FROM SOURCE db TABLE {table};" for table in tables) + "FLUSH")

    def check_and_drop(self, tables: list[str]) -> None:
        for table in tables:
            ours = self.sql(f"SELECT * FROM {table}").splitlines()
            theirs = self.psql(f"COPY {table} TO STDOUT CSV HEADER").splitlines()
            if len(theirs) < 2 or sorted(ours) != sorted(theirs):
                raise SystemExit(f"the mirror of {table} differs from the table")
        self.sql("DROP SOURCE db CASCADE")

    def add_slot(self, plugin: str) -> None:
        self.psql(f"SELECT pg_create_logical_replication_slot('peer', '{plugin}')")

    def drop_slot(self) -> None:
        while self.psql("SELECT 1 FROM pg_replication_slots WHERE slot_name = 'peer' AND active"):
            time.sleep(0.01)
        self.psql("SELECT pg_drop_replication_slot('peer')")

    def receiver(self, *args: object) -> list[object]:
        return [self.programs / "pg_recvlogical", "-d", self.dsn, "--slot=peer", "--start",
                "--no-loop", *args]


@contextmanager
def background(*command: object) -> Iterator[IO[bytes]]:
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.terminate()


@contextmanager
def stopwatch(times: list[float]) -> Iterator[None]:
    os.sync()
    started = time.monotonic()
    yield
    times.append(time.monotonic() - started)


def make_bank(rig: Rig) -> None:
    run(rig.programs / "pgbench", "-i", "-q", "-s", max(1, rig.rows // 100_000), rig.dsn)
    rig.psql("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")


def make_orders(rig: Rig) -> None:
    rig.psql(f"DROP TABLE IF EXISTS orders; {ORDERS}")


def fill_orders(rig: Rig) -> None:
    rig.psql(FILL_ORDERS.format(rows=rig.rows))


def run_pgbench(rig: Rig) -> None:
    run(rig.programs / "pgbench", "-n", "-M", "prepared", "-c", 2, "-t", rig.rows // 20,
        f"{rig.dsn} options='-c synchronous_commit=off'")


# Each of these gives Weir's figure, and then its peer's.

def first_copy(rig: Rig, table: str) -> list[float]:
    times: list[float] = []
    rig.psql(f"VACUUM FREEZE {table}")
    with rig.agent(), rig.replicator():
        with stopwatch(times):
            rig.mirror([table])
        with stopwatch(times):
            run(rig.programs / "psql", "-X", rig.dsn, "-c", f"COPY {table} TO STDOUT",
                "-o", rig.work / "copy")
        rig.check_and_drop([table])
    (rig.work / "copy").unlink()
    return times


def copy_accounts(rig: Rig) -> list[float]:
    make_bank(rig)
    return first_copy(rig, "pgbench_accounts")


def copy_orders(rig: Rig) -> list[float]:
    make_orders(rig)
    fill_orders(rig)
    return first_copy(rig, "orders")


def catch_up(rig: Rig, tables: list[str], write: Callable[[Rig], None]) -> list[float]:
    """Both read the same stretch of the log, through the same publication, up to a last row."""
    times: list[float] = []
    rig.psql("DROP TABLE IF EXISTS marks; CREATE TABLE marks (mark text PRIMARY KEY)")
    tables, file = [*tables, "marks"], rig.work / "changes"
    with rig.agent():
        with rig.replicator():
            rig.mirror(tables)
        publication = rig.psql("SELECT pubname FROM pg_publication").strip()
        rig.add_slot("pgoutput")
        write(rig)
        rig.psql("INSERT INTO marks VALUES ('the end')")
        end = rig.psql("SELECT pg_current_wal_lsn()").strip()
        # Read once beforehand, so that whoever comes first does not find the log cold.
        rig.psql(f"""SELECT count(*) FROM pg_logical_slot_peek_binary_changes(
                       'peer', NULL, NULL, 'proto_version', '1',
                       'publication_names', '{publication}')""")
        with stopwatch(times):
            run(*rig.receiver("-E", end, "-f", file, "-o", "proto_version=1",
                              "-o", f"publication_names={publication}"))
        with background(rig.weir, "sub", "marks", rig.url, "--format=json") as marks, \
             ExitStack() as running:
            with stopwatch(times):
                running.enter_context(rig.replicator())
                if b"the end" not in marks.readline():
                    raise SystemExit("the subscriber did not get the last row")
            rig.check_and_drop(tables)
    if b"the end" not in file.read_bytes()[-200:]:
        raise SystemExit("pg_recvlogical did not get the last row")
    file.unlink()
    rig.drop_slot()
    return times[::-1]


def catch_up_pgbench(rig: Rig) -> list[float]:
    make_bank(rig)
    return catch_up(rig, BANK, run_pgbench)


def catch_up_bulk(rig: Rig) -> list[float]:
    make_orders(rig)
    return catch_up(rig, ["orders"], fill_orders)


def delay_p99_ms(rig: Rig, reader: list[object], quote: bytes) -> float:
    """From the clock that a transaction reads before it commits, to its line from the reader."""
    count = rig.rows // 100
    script = rig.work / "ping.sql"
    script.write_text("INSERT INTO pings (sent) VALUES (clock_timestamp())")
    heard: list[tuple[float, bytes]] = []
    os.sync()
    with background(*reader) as output:
        lines = (line for line in output if b"sent" in line)
        rig.psql(script.read_text())
        next(lines)  # so the reader is listening
        with background(rig.programs / "pgbench", "-n", "-f", script, "-c", 4, "-R", RATE,
                        "-t", count // 4, rig.dsn):
            for _ in range(count // 4 * 4):
                line = next(lines)
                heard.append((time.time(), line))
    rate = len(heard) / (heard[-1][0] - heard[0][0])
    if len({line for _, line in heard}) < len(heard) or rate < 0.9 * RATE:
        raise SystemExit(f"{reader[0]} repeated a row, or got only {rate:.0f} a second")
    delays = [at - datetime.fromisoformat(line.split(quote)[-2].decode()).timestamp()
              for at, line in heard]
    return 1000 * statistics.quantiles(delays, n=100)[-1]


def latency(rig: Rig) -> list[float]:
    rig.psql("DROP TABLE IF EXISTS pings;"
             "CREATE TABLE pings (id bigserial PRIMARY KEY, sent timestamptz)")
    with rig.agent(), rig.replicator():
        rig.mirror(["pings"])
        ours = delay_p99_ms(rig, [rig.weir, "sub", "pings", rig.url, "--format=json"], b'"')
        rig.check_and_drop(["pings"])
    rig.add_slot("test_decoding")
    theirs = delay_p99_ms(rig, rig.receiver("-f", "-"), b"'")
    rig.drop_slot()
    return [ours, theirs]


@dataclass
class Case:
    measure: Callable[[Rig], list[float]]
    peer: str
    most_ratio: float = float("inf")
    under: float = float("inf")
    unit: str = "s"


CASES = {
    "copy-accounts": Case(copy_accounts, "COPY TO through psql", most_ratio=2),
    "copy-orders": Case(copy_orders, "COPY TO through psql", most_ratio=2),
    "catch-up-pgbench": Case(catch_up_pgbench, "pg_recvlogical", most_ratio=1),
    "catch-up-bulk": Case(catch_up_bulk, "pg_recvlogical", most_ratio=1),
    "latency-p99": Case(latency, "pg_recvlogical", under=10, unit="ms"),
}


def table_row(name: str, case: Case, runs: list[list[float]]) -> str:
    ours, theirs = (statistics.median(side) for side in zip(*runs))
    return (f"| {name} | {judged(f'{ours:.2f} {case.unit}', ours < case.under)} | {case.peer} | "
            f"{theirs:.2f} {case.unit} | "
            f"{judged(f'{ours / theirs:.2f}', ours / theirs <= case.most_ratio)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--case", action="append", choices=CASES)
    given, _ = parser.parse_known_args()  # `make bench` gives every benchmark the same options
    work = given.build / "bench/work"
    work.mkdir(parents=True, exist_ok=True)
    rows = ["| Case | Weir | Peer | Its figure | Weir / peer |", "|---|--:|---|--:|--:|"]
    with closing(Server(find_programs(), SETTINGS)) as server:
        rig = Rig(server.programs, server.database().dsn, given.build / "weir", work,
                  engines.free_ports(), given.events)
        for name in given.case or CASES:
            runs = []
            for _ in range(given.repetitions):
                runs.append(CASES[name].measure(rig))
                print(f"{name}: {runs[-1][0]:.2f} against {runs[-1][1]:.2f}", file=sys.stderr)
            rows.append(table_row(name, CASES[name], runs))
    print(f"\n{engines.describe_run(given.events)} PostgreSQL {server.version}. "
          "Every mirror equals its table.\n", *rows, sep="\n")


if __name__ == "__main__":
    main()

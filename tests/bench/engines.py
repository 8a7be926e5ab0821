"""Runs a query in each engine, and measures its CPU time."""

import json
import os
import random
import resource
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workload import BID_COLUMNS, DIM_COLUMNS, WEIR_SCHEMA, Query


@dataclass(frozen=True)
class Bench:
    build: Path
    peers: Path
    data: Path
    work: Path
    repetitions: int


@dataclass
class Outcome:
    cpu_seconds: float
    answer: str  # a DuckDB table expression
    peak_mb: float = 0


def run(*command: object, stdout: int | None = subprocess.PIPE) -> str:
    done = subprocess.run([str(word) for word in command], stdout=stdout, stderr=subprocess.PIPE,
                          text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def run_measured(bench: Bench, *command: object) -> tuple[float, float]:
    """CPU seconds, and peak megabytes. A direct child would inherit this process's peak."""
    report = bench.work / "usage"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run("/usr/bin/time", "--format=%M", f"--output={report}", *command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, int(report.read_text()) / 1024


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def csv_table(path: Path, columns: dict[str, str], header: bool = True) -> str:
    return f"read_csv({quoted(path)}, columns = {columns}, header = {header}, auto_detect = false)"


def duckdb_command(bench: Bench, sql: str) -> list[object]:
    return [bench.peers / "duckdb/bin/duckdb", "-init", os.devnull, "-csv", "-noheader", "-c",
            f"SET threads = 1; {sql}"]


def duckdb_inputs(bench: Bench) -> str:
    return (f"CREATE VIEW bid AS FROM {csv_table(bench.data / 'bid.csv', BID_COLUMNS)};"
            f"CREATE VIEW dim AS FROM {csv_table(bench.data / 'dim.csv', DIM_COLUMNS)};")


def duckdb_from_csv(bench: Bench, query: Query) -> Outcome:
    inputs = duckdb_inputs(bench)
    whole = duckdb_command(bench, f"{inputs} CREATE TEMP TABLE answer AS {query.duckdb}")
    start_up = duckdb_command(bench, inputs)
    seconds = [run_measured(bench, *whole)[0] - run_measured(bench, *start_up)[0]
               for _ in range(bench.repetitions)]
    return Outcome(statistics.median(seconds), f"({query.duckdb})")


def count_differences(bench: Bench, query: Query, outcome: Outcome) -> int:
    """Rows that are in only one of an engine's answer and DuckDB's, with repeats counted."""
    rows, differences = run(*duckdb_command(bench, f"""
        {duckdb_inputs(bench)}
        CREATE TEMP TABLE a AS {query.duckdb};
        CREATE TEMP TABLE b AS FROM {outcome.answer};
        SELECT (SELECT count(*) FROM a), count(*)
        FROM ((FROM a EXCEPT ALL FROM b) UNION ALL (FROM b EXCEPT ALL FROM a))""")).split(",")
    if int(rows) == 0:
        raise SystemExit(f"{query.name} has an empty answer")
    return int(differences)


def flink(bench: Bench, query: Query, mode: str) -> Outcome:
    result = bench.work / f"flink-{mode}"
    shutil.rmtree(result, ignore_errors=True)
    printed = run("java", "-Xmx4g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true",
                  "--add-opens=java.base/java.util=ALL-UNNAMED",
                  "--add-opens=java.base/java.lang=ALL-UNNAMED",
                  "-cp", f"{bench.build}/bench/classes:{bench.peers}/flink/pyflink/lib/*",
                  "FlinkPeer", mode, bench.data, query.flink, bench.repetitions, result)
    seconds = json.loads(printed.splitlines()[-1])["cpu_seconds"]
    return Outcome(statistics.median(seconds), csv_table(result / "part-*", query.columns, False))


def weir_operators(bench: Bench, query: Query) -> Outcome:
    view, schema, result = (bench.work / name for name in ("view.sql", "schema.sql", "memory.csv"))
    view.write_text(f"CREATE STREAM answer AS {query.weir}")
    schema.write_text(WEIR_SCHEMA)
    printed = run(bench.build / "bench/operators", view, schema, bench.data / "bid.csv",
                  bench.data / "dim.csv", result)
    return Outcome(statistics.median(json.loads(printed)["cpu_seconds"]),
                   csv_table(result, query.columns))


def free_ports() -> int:
    while True:
        first = random.randrange(20_000, 30_000, 10)
        with socket.socket() as probe:
            if all(probe.connect_ex(("127.0.0.1", first + step)) != 0 for step in (0, 3, 4, 9)):
                return first


@dataclass
class Server:
    pid: int
    url: str
    ready_seconds: float

    def cpu_seconds(self) -> float:
        """From the kernel's clock for the whole process, as clock_getcpuclockid() names it."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def megabytes(self, field: str) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


@contextmanager
def weir_up(bench: Bench) -> Iterator[Server]:
    directory, port = bench.work / "weir", free_ports()
    shutil.rmtree(directory, ignore_errors=True)
    started = time.monotonic()
    with subprocess.Popen([bench.build / "weir", "up", "--dir", directory, "--port", str(port)],
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            if not process.stdout or not process.stdout.readline().startswith("ready"):
                raise SystemExit("weir up did not start")
            yield Server(process.pid, f"tcp://127.0.0.1:{port}", time.monotonic() - started)
        finally:
            process.terminate()
    shutil.rmtree(directory)


def weir_once(bench: Bench, query: Query, result: Path | None) -> tuple[float, float]:
    weir = bench.build / "weir"
    with weir_up(bench) as server:
        url = f"--url={server.url}"
        run(weir, "sql", url, "-c", f"{WEIR_SCHEMA} CREATE STREAM answer AS {query.weir}")
        steps: list[list[object]] = [["pub", "bid", bench.data / "bid.csv", "--close-windows"],
                                     ["sql", "-c", "FLUSH"]]
        if "dim" in query.weir:
            steps.insert(0, ["pub", "dim", bench.data / "dim.csv"])
        before = server.cpu_seconds()
        clients = [run_measured(bench, weir, *step, url) for step in steps]
        cpu_seconds = server.cpu_seconds() - before + sum(cpu for cpu, _ in clients)
        peak_mb = server.megabytes("VmHWM") + max(peak for _, peak in clients)
        if result:
            with result.open("w") as file:
                run(weir, "sql", url, "--format=csv", "-c", "SELECT * FROM retained(answer)",
                    stdout=file.fileno())
    return cpu_seconds, peak_mb


def weir_from_csv(bench: Bench, query: Query) -> Outcome:
    result = bench.work / "durable.csv"
    runs = [weir_once(bench, query, None if turn else result) for turn in range(bench.repetitions)]
    return Outcome(statistics.median(cpu for cpu, _ in runs), csv_table(result, query.columns),
                   max(peak for _, peak in runs))

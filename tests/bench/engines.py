"""Runs a query in each engine, and measures its CPU time."""

import argparse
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

from workload import Query, Table


@dataclass(frozen=True)
class Bench:
    build: Path
    peers: Path
    data: Path
    work: Path
    repetitions: int
    tables: list[Table]

    @property
    def schema(self) -> str:
        return "".join(table.ddl() for table in self.tables)


@dataclass
class Outcome:
    cpu_seconds: float
    answer: str  # a DuckDB query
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


def csv_answer(path: Path) -> str:
    return f"FROM read_csv({quoted(path)}, header = true, delim = ',', sample_size = 100000)"


def files_answer(directory: Path, query: Query, has_header: bool) -> str:
    """The first run's files, with the columns that their folders' names hold."""
    files = directory.joinpath("0", *("*" for _ in query.partition_by.split(",")), "part-*")
    return (f"FROM read_csv({quoted(files)}, header = {has_header}, delim = ',', quote = '\"', "
            "hive_partitioning = true, hive_types_autocast = false)")


def duckdb_command(bench: Bench, sql: str) -> list[object]:
    return [bench.peers / "duckdb/bin/duckdb", "-init", os.devnull, "-csv", "-noheader", "-c",
            f"SET threads = 1; {sql}"]


def duckdb_inputs(bench: Bench) -> str:
    return "".join(
        f"CREATE VIEW {table.name} AS FROM read_csv({quoted(bench.data / f'{table.name}.csv')}, "
        f"columns = {table.columns}, header = true, auto_detect = false);"
        for table in bench.tables)


def duckdb_from_csv(bench: Bench, query: Query) -> Outcome:
    inputs = duckdb_inputs(bench)
    whole = duckdb_command(bench, f"{inputs} CREATE TEMP TABLE answer AS {query.duckdb}")
    start_up = duckdb_command(bench, inputs)
    seconds = [run_measured(bench, *whole)[0] - run_measured(bench, *start_up)[0]
               for _ in range(bench.repetitions)]
    return Outcome(statistics.median(seconds), query.duckdb)


def check_agreement(bench: Bench, what: str, expected: str, found: str) -> None:
    """Two answers must have the same rows, as often. The second is cast to the first's types."""
    rows, differences = map(int, run(*duckdb_command(bench, f"""
        {duckdb_inputs(bench)}
        CREATE TEMP TABLE a AS {expected};
        CREATE TEMP TABLE b AS FROM a LIMIT 0;
        INSERT INTO b {found};
        SELECT (SELECT count(*) FROM a), count(*)
        FROM ((FROM a EXCEPT ALL FROM b) UNION ALL (FROM b EXCEPT ALL FROM a))""")).split(","))
    if rows == 0 or differences > 0:
        raise SystemExit(f"{what}: {differences} rows differ, of {rows} expected")


def flink_answer(path: Path) -> str:
    """What is left of a log of changes, whose first column is 1 or -1."""
    return f"""SELECT * EXCLUDE (copies, range)
               FROM (SELECT * EXCLUDE (weight), sum(weight::INT)::INT AS copies
                     FROM (FROM read_csv({quoted(path)}, header = true, delim = ',',
                                         all_varchar = true))
                     GROUP BY ALL), range(abs(copies))"""


def flink(bench: Bench, queries: list[Query], mode: str, settings: dict[str, str]) -> list[Outcome]:
    """All queries in one JVM."""
    job = bench.work / "flink.job"
    results = [bench.work / f"flink-{mode}-{query.name}" for query in queries]
    for result in results:
        shutil.rmtree(result, ignore_errors=True)
    lines = [*(("table", table.name, table.definition) for table in bench.tables),
             *(("set", *setting) for setting in settings.items()),
             *(("query", result.name, " ".join(query.flink.split()), query.partition_by)
               for query, result in zip(queries, results))]
    job.write_text("".join("\t".join(line) + "\n" for line in lines))
    printed = run("java", "-Xms6g", "-Xmx6g", "-XX:+UseParallelGC", "-Duser.timezone=UTC",
                  "-XX:-UseDynamicNumberOfCompilerThreads", "-Djava.net.preferIPv4Stack=true",
                  "--add-opens=java.base/java.util=ALL-UNNAMED",
                  "--add-opens=java.base/java.lang=ALL-UNNAMED",
                  "-cp", f"{bench.build}/bench/classes:{bench.peers}/flink/pyflink/lib/*",
                  "FlinkPeer", mode, job, bench.data, bench.repetitions, bench.work)
    times = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    return [Outcome(statistics.median(measured["cpu_seconds"]),
                    files_answer(result, query, False) if query.partition_by
                    else flink_answer(result.with_suffix(".csv")))
            for query, result, measured in zip(queries, results, times, strict=True)]


def weir_operators(bench: Bench, query: Query) -> Outcome:
    script, result = bench.work / "view.sql", bench.work / "memory.csv"
    script.write_text(bench.schema + query.ddl("answer"))
    answer, partitions = csv_answer(result), []
    if query.partition_by:
        result, partitions = bench.work / "files", [query.partition_by]
        answer = files_answer(result, query, True)
        shutil.rmtree(result, ignore_errors=True)
    printed = run(bench.build / "bench/operators", script, bench.data, bench.repetitions, result,
                  *partitions)
    return Outcome(statistics.median(json.loads(printed)["cpu_seconds"]), answer)


def free_ports() -> int:
    """Enough for four agents."""
    while True:
        first = random.randrange(20_000, 30_000, 10)
        with socket.socket() as probe:
            if all(probe.connect_ex(("127.0.0.1", first + step)) != 0 for step in range(40)):
                return first


def cpu_seconds_of(pid: int) -> float:
    """From the kernel's clock for the whole process, as clock_getcpuclockid() names it."""
    return time.clock_gettime(~pid << 3 | 2)


@dataclass
class Server:
    pid: int
    port: int
    ready_seconds: float

    @property
    def url(self) -> str:
        return f"tcp://127.0.0.1:{self.port}"

    @property
    def dsn(self) -> str:
        return f"host=127.0.0.1 port={self.port + 1} user=weir dbname=weir sslmode=disable"

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.pid)

    def megabytes(self, field: str) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


@contextmanager
def new_directory(bench: Bench, name: str) -> Iterator[Path]:
    directory = bench.work / name
    shutil.rmtree(directory, ignore_errors=True)
    yield directory
    shutil.rmtree(directory)


@contextmanager
def weir_in(bench: Bench, directory: Path, *options: str) -> Iterator[Server]:
    port = free_ports()
    started = time.monotonic()
    with subprocess.Popen([bench.build / "weir", "up", "--dir", directory, "--port", str(port),
                           *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            if not process.stdout or not process.stdout.readline().startswith("ready"):
                raise SystemExit("weir up did not start")
            yield Server(process.pid, port, time.monotonic() - started)
        finally:
            process.terminate()


@contextmanager
def weir_up(bench: Bench, *options: str, name: str = "weir") -> Iterator[Server]:
    with new_directory(bench, name) as directory, weir_in(bench, directory, *options) as server:
        yield server


def weir_once(bench: Bench, query: Query, result: Path | None) -> tuple[float, float]:
    """For the four queries."""
    weir = bench.build / "weir"
    with weir_up(bench) as server:
        url = f"--url={server.url}"
        run(weir, "sql", url, "-c", bench.schema + query.ddl("answer"))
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
    return Outcome(statistics.median(cpu for cpu, _ in runs), csv_answer(result),
                   max(peak for _, peak in runs))


def command_line(description: str | None, queries: list[Query], engines: list[str],
                 events: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--peers", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--events", type=int, default=events)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--query", action="append", choices=[query.name for query in queries])
    parser.add_argument("--engine", action="append", choices=engines)
    return parser


def prepare(given: argparse.Namespace, name: str, tables: list[Table]) -> Bench:
    work = given.build / "bench/work"
    work.mkdir(parents=True, exist_ok=True)
    return Bench(given.build, given.peers, given.build / f"bench/{name}-{given.events}", work,
                 given.repetitions, tables)


def describe_run(events: int, unit: str = "events") -> str:
    with open("/proc/cpuinfo") as lines:
        models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    model = models[0] if models else "an unknown CPU"
    return f"{events:,} {unit} on {os.cpu_count()} cores of {model}."


def judged(figure: str, is_met: bool) -> str:
    return figure if is_met else f"{figure} MISSED"

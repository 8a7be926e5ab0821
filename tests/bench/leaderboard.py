"""Measures examples/leaderboard beside the same logic in PL/pgSQL. See docs/benchmarks.md."""

import os
import signal
import statistics
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import engines
from engines import Bench, judged, run
from harness import contest, parse_csv, wire  # type: ignore[import]
from harness.postgres import Server, find_programs  # type: ignore[import]

PHONES = 1_000_000
MODES = ["strong", "weak"]
TARGET = 10
ROUND_TRIP_SHARE = 20  # a client that waits for each sync gets one ballot in this many
POSTGRES_SCRIPT = Path(__file__).with_name("leaderboard_postgres.sql")
POSTGRES_SETTINGS = ["shared_buffers=1GB", "max_wal_size=16GB", "wal_level=minimal",
                     "max_wal_senders=0", "autovacuum=off", "track_activities=off",
                     "track_counts=off", "update_process_title=off",
                     "plan_cache_mode=force_generic_plan", "wal_init_zero=off"]

Ballot = tuple[int, int]
Result = TypeVar("Result")


@dataclass
class Rate:
    """Of accepted votes."""

    a_cpu_second: float
    a_second: float


@dataclass
class Recovery:
    log_bytes_a_vote: float
    seconds: float


class Election:
    """Some ballots, and what the model makes of them."""

    def __init__(self, count: int) -> None:
        self.ballots: list[Ballot] = contest.ballots(1, count, PHONES)
        model = contest.Contest()
        self.is_accepted: list[bool] = [model.cast(*ballot) for ballot in self.ballots]
        self.accepted: int = model.accepted
        self.tables = model.tables()

    def check(self, who: str, rows_of: Callable[[str], object]) -> None:
        for name, rows in contest.stored_tables(rows_of).items():
            if rows != self.tables[name]:
                raise SystemExit(f"{who}: the table {name} differs from the model's")

    def rate(self, cpu_seconds: Callable[[], float], cast_all: Callable[[], object]) -> Rate:
        cpu_before, started = cpu_seconds(), time.monotonic()
        cast_all()
        seconds = time.monotonic() - started
        return Rate(self.accepted / (cpu_seconds() - cpu_before), self.accepted / seconds)


def prepare(connection: wire.Wire, **statements: str) -> None:
    parses = [wire.parse(sql, name) for name, sql in statements.items()]
    require_success(connection.ask(*parses, wire.SYNC))


def require_success(replies: list[tuple[str, object]]) -> None:
    if "E" in wire.kinds(replies):
        raise SystemExit(wire.failure(replies)["M"])


def call(statement: str, *values: int) -> bytes:
    texts = [b"%d" % value for value in values]
    return bytes(wire.bind(*texts, statement=statement) + wire.execute())


def fast_path_call(oid: int, ballot: Ballot) -> bytes:
    """The protocol's FunctionCall, with binary arguments."""
    body = struct.pack("!Ihhhiqiih", oid, 1, 1, 2, 8, ballot[0], 4, ballot[1], 1)
    return bytes(wire.message("F", body))


# Each makes one transaction of a ballot, given the function's oid. A Sync or a FunctionCall costs
# the server a packet; BEGIN and COMMIT cost it two more statements.
POSTGRES_WAYS: dict[str, Callable[[int, Ballot], bytes]] = {
    "a Sync for each vote": lambda _, ballot: call("cast", *ballot) + bytes(wire.SYNC),
    "BEGIN and COMMIT": lambda _, ballot: call("begin") + call("cast", *ballot) + call("commit"),
    "fast-path calls": fast_path_call,
}


def pipeline(connection: wire.Wire, messages: bytes) -> None:
    """Sends them without waiting. The replies are not parsed, so the server sets the pace."""
    marker = b"that was all"
    connection.socket.settimeout(None)
    sender = threading.Thread(target=connection.send,
                              args=[messages, wire.SYNC, wire.query(b"SELECT '%s'" % marker)])
    sender.start()
    tail = b""
    while marker not in tail:
        if not (received := connection.input.read1(1 << 20)):
            raise SystemExit("PostgreSQL closed the connection")
        tail = tail[-len(marker):] + received
    sender.join()


def family_cpu_seconds(pid: int) -> float:
    """Of a process and its living children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return sum(map(engines.cpu_seconds_of, [pid, *map(int, children)]))


def in_postgres(election: Election, way: str) -> Rate:
    with closing(Server(find_programs(), POSTGRES_SETTINGS)) as server, \
         closing(server.database()) as database, closing(wire.Wire(server.port)) as connection:
        database.sql(POSTGRES_SCRIPT.read_text())
        oid = database.value("SELECT 'cast_ballot'::regproc::oid")
        connection.start(user="postgres", database=database.name)
        prepare(connection, cast="SELECT cast_ballot($1, $2)", begin="BEGIN", commit="COMMIT")
        messages = b"".join(POSTGRES_WAYS[way](oid, ballot) for ballot in election.ballots)
        pid = int((server.data / "postmaster.pid").read_text().split()[0])
        rate = election.rate(lambda: family_cpu_seconds(pid),
                             lambda: pipeline(connection, messages))
        election.check("PostgreSQL", database.rows)
    return rate


@dataclass
class Weir:
    bench: Bench
    server: engines.Server

    def command(self, *words: object) -> str:
        return run(self.bench.build / "weir", *words, f"--url={self.server.url}")

    def rows(self, query: str) -> object:
        return parse_csv(self.command("sql", "--format=csv", "-c", query))[1:]

    def set_up(self, mode: str) -> None:
        self.command("sql", "-f", contest.SCRIPT)
        self.command("sql", "-c", "CREATE OR REPLACE DATAFLOW contest (vote, rank, eliminate) "
                     f"WITH (recovery = '{mode}')")

    def publish(self, election: Election) -> Rate:
        """Each event of `weir pub` is an atomic batch of its own."""
        path = self.bench.work / "ballots.csv"
        path.write_text("phone,contestant\n" + "".join("%d,%d\n" % it for it in election.ballots))
        return election.rate(self.server.cpu_seconds, lambda: (
            self.command("pub", "ballots", path), self.command("sql", "-c", "FLUSH")))

    def ask_in_turn(self, election: Election, requests: list[bytes], **statements: str) -> Rate:
        with closing(wire.Wire(self.server.port + 1).start()) as connection:
            prepare(connection, **statements)

            def ask_all() -> None:
                for request in requests:
                    require_success(connection.ask(request, wire.SYNC))
                connection.sql("FLUSH")
            return election.rate(self.server.cpu_seconds, ask_all)


@contextmanager
def checked_weir(bench: Bench, election: Election, mode: str, *options: str) -> Iterator[Weir]:
    with engines.weir_up(bench, *options) as server:
        weir = Weir(bench, server)
        weir.set_up(mode)
        yield weir
        election.check(f"Weir, {mode}", weir.rows)


def pipelined(bench: Bench, election: Election, mode: str) -> Rate:
    with checked_weir(bench, election, mode) as weir:
        return weir.publish(election)


def by_inserts(bench: Bench, election: Election) -> Rate:
    with checked_weir(bench, election, "strong", "--spin-us=0") as weir:
        return weir.ask_in_turn(election, [call("cast", *ballot) for ballot in election.ballots],
                                cast="INSERT INTO ballots VALUES ($1, $2)")


def by_calls(bench: Bench, election: Election) -> Rate:
    """The model tells the client which votes are accepted, which spares it a question."""
    requests = []
    for (phone, choice), is_accepted in zip(election.ballots, election.is_accepted):
        requests.append(call("vote", phone, choice))
        if is_accepted:
            requests += call("rank", choice), call("eliminate")
    with checked_weir(bench, election, "strong", "--spin-us=0") as weir:
        weir.command("sql", "-c", "DROP DATAFLOW contest; DROP TRIGGER vote; DROP TRIGGER rank; "
                     "DROP TRIGGER eliminate")
        return weir.ask_in_turn(election, requests, vote="CALL vote($1, $2)", rank="CALL rank($1)",
                                eliminate="CALL eliminate()")


def file_bytes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.iterdir())


def recovery(bench: Bench, election: Election, mode: str) -> Recovery:
    with engines.new_directory(bench, "weir") as directory:
        files = directory / "a1/partitions/a1"
        log, checkpoint = files / "log", files / "checkpoint"
        with engines.weir_in(bench, directory, "--checkpoint-bytes=1024G") as server:
            weir = Weir(bench, server)
            weir.set_up(mode)
            before = file_bytes(log)
            weir.publish(election)
            log_bytes = file_bytes(log) - before
            os.kill(server.pid, signal.SIGKILL)
        if checkpoint.exists():
            raise SystemExit("a checkpoint has shortened the recovery")
        started = time.monotonic()
        with engines.weir_in(bench, directory) as server:
            weir = Weir(bench, server)
            weir.command("sql", "-c", "FLUSH")
            seconds = time.monotonic() - started
            election.check(f"Weir, after {mode} recovery", weir.rows)
    return Recovery(log_bytes / election.accepted, seconds)


def in_turns(bench: Bench, cases: dict[str, Callable[[], Result]]) -> dict[str, Result]:
    """The median of each figure. In turns, a change in the machine's speed falls on all."""
    turns = [[measure() for measure in cases.values()] for _ in range(bench.repetitions)]
    return {name: type(runs[0])(*map(statistics.median, zip(*(vars(it).values() for it in runs))))
            for name, runs in zip(cases, zip(*turns))}


def compare_rates(bench: Bench, election: Election) -> None:
    ours = {f"Weir, {mode}": partial(pipelined, bench, election, mode) for mode in MODES}
    theirs = {f"PostgreSQL, {way}": partial(in_postgres, election, way) for way in POSTGRES_WAYS}
    rates: dict[str, Rate] = in_turns(bench, {**ours, **theirs})
    best = max(rates[name].a_cpu_second for name in theirs)
    print("\n| System | Accepted votes per CPU-second | A second | Times PostgreSQL's best |\n"
          "|---|--:|--:|--:|")
    for name, it in rates.items():
        ratio = it.a_cpu_second / best
        print(f"| {name} | {it.a_cpu_second:,.0f} | {it.a_second:,.0f} "
              f"| {judged(f'{ratio:.1f}x', ratio >= TARGET or name in theirs)} |", flush=True)


def compare_recoveries(bench: Bench, election: Election) -> None:
    results: dict[str, Recovery] = in_turns(
        bench, {mode: partial(recovery, bench, election, mode) for mode in MODES})
    print("\n| Recovery | Log bytes for each accepted vote | Seconds after SIGKILL |\n"
          "|---|--:|--:|")
    for mode, it in results.items():
        print(f"| {mode} | {it.log_bytes_a_vote:,.1f} | {it.seconds:.2f} |", flush=True)


def compare_round_trips(bench: Bench, election: Election) -> None:
    few = Election(max(len(election.ballots) // ROUND_TRIP_SHARE, 1))
    rates: dict[str, Rate] = in_turns(bench, {
        "a client's calls, a round trip for each step": partial(by_calls, bench, few),
        "triggers, a round trip for each ballot": partial(by_inserts, bench, few),
        "triggers, pipelined": partial(pipelined, bench, election, "strong")})
    calls, *_ = rates.values()
    print("\n| Driven by | Accepted votes per CPU-second | A second | Times the calls' a second |\n"
          "|---|--:|--:|--:|")
    for name, it in rates.items():
        print(f"| {name} | {it.a_cpu_second:,.0f} | {it.a_second:,.0f} "
              f"| {it.a_second / calls.a_second:.1f}x |", flush=True)


def main() -> None:
    parts = {"rate": compare_rates, "recovery": compare_recoveries, "trips": compare_round_trips}
    parser = engines.command_line(__doc__, [], [], 200_000)
    parser.add_argument("--part", action="append", choices=list(parts))
    given = parser.parse_args()
    bench = engines.prepare(given, "leaderboard", [])
    election = Election(given.events)
    print(f"\n{engines.describe_run(given.events, 'ballots')} {election.accepted:,} are accepted.")
    for part in given.part or parts:
        parts[part](bench, election)


if __name__ == "__main__":
    main()

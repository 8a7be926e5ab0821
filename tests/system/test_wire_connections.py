"""Connections to the PostgreSQL port: streams, cancels, limits, and clients that lag or vanish."""

import contextlib
import os
import resource
import socket

import pytest

from harness import Up, wait_until
from harness.memory import measures_memory, memory_of
from harness.wire import (COPY_DONE, SYNC, TERMINATE, Wire, bind, copy_data, execute, failure,
                          kinds, parse, query, rows, startup)

FOLLOW = "SELECT n FROM s SINCE START"
# 4 GB of rows.
FLOOD = "SELECT repeat('x', 1000) FROM generate_series(1, 4000000)"


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda weir, **options: stack.enter_context(
            contextlib.closing(Wire(weir.postgres_port, **options)))


@pytest.fixture
def writer(weir, connect):
    """A session that has made the stream s, with one event."""
    wire = connect(weir).start()
    wire.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1)")
    return wire


def descriptors_of(weir):
    return {int(name) for name in os.listdir(f"/proc/{weir.server.pid}/fd")}


def is_admitted(weir):
    with contextlib.closing(Wire(weir.postgres_port)) as wire:
        return kinds(wire.ask(startup())).endswith("Z")


@pytest.mark.parametrize("sent, kind, second", [
    (query(FOLLOW), "D", [b"2"]),
    (parse(FOLLOW) + bind() + execute() + SYNC, "D", [b"2"]),
    (query(f"COPY ({FOLLOW}) TO STDOUT"), "d", b"2\n"),
    (query(f"BEGIN; DECLARE c CURSOR FOR {FOLLOW}; FETCH 9 FROM c"), "D", [b"2"]),
], ids=["simple", "extended", "copy", "fetch"])
def test_events_leave_as_they_come_until_a_cancel(weir, connect, writer, sent, kind, second):
    reader = connect(weir).start()
    reader.ask(sent, until=kind)
    reader.cancel(reader.key[:4] + writer.key[4:])
    writer.sql("INSERT INTO s VALUES (2)")
    assert reader.receive() == (kind, second)
    reader.cancel()
    assert failure(reader.until())["C"] == "57014"
    assert reader.sql("ROLLBACK; SELECT 1") == [[b"1"]]


def test_a_portal_that_is_executed_as_it_is_bound_suspends_when_the_stream_is_idle(
        weir, connect, writer):
    reader = connect(weir).start()
    reader.sql("BEGIN")
    assert kinds(reader.ask(parse(FOLLOW), bind(portal="p"), execute("p", 50), SYNC)) == "12DsZ"
    reader.send(execute("p", 50), SYNC)
    writer.sql("INSERT INTO s VALUES (2)")
    assert reader.until() == [("D", [b"2"]), ("s", b""), ("Z", "T")]


@pytest.mark.parametrize("before, sent", [
    ([query("BEGIN"), parse(FOLLOW) + bind(portal="p") + SYNC], execute("p", 2)),
    ([query("BEGIN")], parse(FOLLOW) + bind() + execute(limit=2)),
], ids=["bound apart", "unnamed"])
def test_other_portals_wait_for_all_the_rows_asked_for(weir, connect, writer, before, sent):
    reader = connect(weir).start()
    for each in before:
        reader.ask(each)
    reader.ask(sent, SYNC, until="D")
    writer.sql("INSERT INTO s VALUES (2)")
    assert reader.until() == [("D", [b"2"]), ("s", b""), ("Z", "T")]


def test_a_cancel_with_nothing_running_spares_the_next_statement(writer):
    writer.cancel()
    assert writer.sql(f"{FOLLOW} LIMIT 1") == [[b"1"]]


def test_a_canceled_copy_writes_nothing(writer):
    writer.ask(query("COPY s FROM STDIN"), copy_data(b"2\n"), until="G")
    writer.cancel()
    assert failure(writer.until())["C"] == "57014"
    writer.send(copy_data(b"3\n"), COPY_DONE)
    assert writer.sql("SELECT n FROM retained(s)") == [[b"1"]]


@measures_memory
def test_a_reader_that_lags_costs_little_and_misses_nothing(weir, connect, writer):
    reader = connect(weir, receive_bytes=4096).start()
    reader.ask(query("SELECT n, repeat('x', 5000) FROM s SINCE START LIMIT 20001"), until="D")
    before = memory_of(weir.server.pid, "VmHWM")
    for first in range(2, 20002, 200):
        writer.sql(f"INSERT INTO s SELECT * FROM generate_series({first}, {first + 199})")
    assert memory_of(weir.server.pid, "VmHWM") - before < 40 << 20  # of 100 MB that are due
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    assert [int(reader.receive()[1][0]) for _ in range(20000)] == list(range(2, 20002))
    assert kinds(reader.until()) == "CZ"


@measures_memory
def test_rows_that_share_a_long_value_are_sent_a_few_at_a_time(weir, connect):
    reader = connect(weir).start()
    before = memory_of(weir.server.pid, "VmHWM")
    reader.ask(parse("SELECT $1::text FROM generate_series(1, 1000)"), bind(b"x" * 500000),
               execute(), SYNC, until="D")
    assert memory_of(weir.server.pid, "VmHWM") - before < 40 << 20


def test_a_statement_that_waits_for_its_reader_can_be_canceled(weir, connect, writer):
    reader = connect(weir).start()
    reader.ask(query(FLOOD), until="D")
    assert writer.sql("SELECT 1") == [[b"1"]]
    reader.cancel()
    assert failure(reader.until())["C"] == "57014"


def test_a_client_that_only_writes_is_made_to_wait(weir, connect, writer):
    eager = connect(weir).start()
    eager.ask(query(FOLLOW), until="D")
    eager.socket.setblocking(False)
    queries, sent = query("SELECT 1") * 10000, 0
    with pytest.raises(BlockingIOError):
        while sent < 100 << 20:
            writer.sql("SELECT 1")  # so the agent has had its chance to read
            sent += eager.socket.send(queries[sent % len(queries):])


@pytest.mark.parametrize("leave", [Wire.close, Wire.reset])
@pytest.mark.parametrize("sent, kind", [
    ("", "Z"), (FOLLOW, "D"), (FLOOD, "D"), ("COPY s FROM STDIN", "G")],
    ids=["idle", "waiting", "sending", "copying"])
def test_a_client_that_vanishes_frees_its_place_and_is_rolled_back(up, connect, leave, sent, kind):
    weir = up("--max-connections", 1)
    weir.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1)")
    wire = connect(weir).start()
    wire.ask(query(f"BEGIN; INSERT INTO s VALUES (2); {sent}"), until=kind)
    assert not is_admitted(weir)
    leave(wire)
    wait_until(lambda: is_admitted(weir), "the place to be free")
    assert weir.rows("SELECT n FROM retained(s)") == [("1",)]


def test_a_client_that_has_finished_sending_is_still_answered(weir, connect):
    wire = connect(weir)
    wire.send(startup(), query("SELECT 1") * 1000)
    wire.socket.shutdown(socket.SHUT_WR)
    assert rows(wire.until(last="")) == [[b"1"]] * 1000


def test_a_full_agent_names_the_limit_and_still_takes_cancels(up, connect):
    weir = up("--max-connections", 2)
    weir.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1)")
    first, second = connect(weir).start(), connect(weir).start()
    report = failure(connect(weir).ask(startup()))
    assert report["C"] == "53300" and "max_connections" in report["M"]
    first.ask(query(FOLLOW), until="D")
    first.cancel()
    assert failure(first.until())["C"] == "57014"
    assert second.ask(TERMINATE) == []
    assert is_admitted(weir)


def test_connections_leave_descriptors_for_the_log(weir, connect, writer):
    limit = max(descriptors_of(weir)) + 80
    resource.prlimit(weir.server.pid, resource.RLIMIT_NOFILE, (limit, limit))
    wires = [connect(weir) for _ in range(100)]
    refusals = [replies for wire in wires if "E" in kinds(replies := wire.ask(startup()))]
    assert 0 < len(refusals) < len(wires)
    assert all("ulimit -n" in failure(replies)["M"] for replies in refusals)
    writer.sql("CREATE STREAM more (n int); INSERT INTO more VALUES (1)")


def test_a_connection_that_cannot_be_accepted_waits(weir, connect, writer):
    limits = resource.prlimit(weir.server.pid, resource.RLIMIT_NOFILE)
    used = descriptors_of(weir)
    lowest_free = min(set(range(len(used) + 1)) - used)
    resource.prlimit(weir.server.pid, resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    waiting = connect(weir)
    weir.server.wait_for_stderr("cannot accept a PostgreSQL connection")
    assert writer.sql("SELECT 1") == [[b"1"]]
    resource.prlimit(weir.server.pid, resource.RLIMIT_NOFILE, limits)
    assert waiting.start().sql("SELECT 1") == [[b"1"]]


def test_a_client_that_never_starts_is_dropped(up, connect):
    weir = up("--startup-seconds", 1)
    started, silent = connect(weir).start(), connect(weir)
    assert "startup_seconds" in failure(silent.ask(startup()[:-1]))["M"]
    assert started.sql("SELECT 1") == [[b"1"]]


def test_what_is_too_large_names_its_limit_and_the_session_goes_on(up, connect):
    weir = up("--max-frame-bytes", 200000, "--max-statement-bytes", 50000)
    wire = connect(weir).start()
    wire.sql("CREATE STREAM s (t text)")
    large = "x" * 300000
    for sent, setting in [
            (query(f"SELECT '{large[:60000]}'"), "max_statement_bytes"),
            (parse(f"SELECT '{large[:60000]}'") + SYNC, "max_statement_bytes"),
            (query(f"SELECT '{large}'"), "max_frame_bytes"),
            (parse("SELECT $1::text") + bind(large.encode()) + execute() + SYNC, "max_frame_bytes"),
            (query("COPY s FROM STDIN") + copy_data(large.encode()) + COPY_DONE,
             "max_frame_bytes")]:
        report = failure(wire.ask(sent))
        assert report["C"] == "54000" and setting in report["M"]
        assert wire.sql("SELECT 1") == [[b"1"]]


@measures_memory
def test_a_thousand_idle_connections_cost_under_50_mb(weir, connect, writer):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    before = memory_of(weir.server.pid, "VmRSS")
    for _ in range(1000):
        # The data is ignored, but makes the connection's buffer grow.
        assert rows(connect(weir).start().ask(copy_data(bytes(100000)), query("SELECT 1")))
    wait_until(lambda: memory_of(weir.server.pid, "VmRSS") - before < 50_000_000, "memory to fall")


def test_a_shutdown_tells_clients_why(weir, connect, writer):
    reader = connect(weir).start()
    reader.ask(query(FOLLOW), until="D")
    weir.server.stop()
    for wire in reader, writer:
        report = failure(wire.until())
        assert (report["S"], report["C"]) == ("FATAL", "57P01")


def test_a_write_that_does_not_reach_the_disk_is_not_acknowledged(weir, connect, writer):
    idle = connect(weir).start()
    # Far below the end of the log, and above that of the agent's standard error.
    writer.sql("CREATE STREAM large (t text)")
    writer.sql("INSERT INTO large SELECT md5(n::text) FROM generate_series(1, 2000) n")
    resource.prlimit(weir.server.pid, resource.RLIMIT_FSIZE, (10000, 10000))
    replies = writer.ask(query("INSERT INTO s VALUES (2)"))
    assert kinds(replies) == "E" and "File too large" in failure(replies)["M"]
    assert failure(idle.until()) == failure(connect(weir).ask(startup())) == failure(replies)


def test_a_port_that_is_in_use_is_named(deploy):
    weir = deploy(Up)
    with socket.create_server(("127.0.0.1", weir.postgres_port)):
        weir.start(wait=False).server.wait(1)
    assert f":{weir.postgres_port}: the address is already in use" in weir.server.stderr


def test_the_ready_line_names_the_port(weir):
    assert f"PostgreSQL on port {weir.postgres_port}," in weir.server.stdout

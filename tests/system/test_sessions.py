"""What sessions do that PostgreSQL cannot judge: push queries, Weir's own clauses, and limits."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from harness import Up, wait_until
from harness.wire import (COPY_DONE, SYNC, Wire, bind, copy_data, describe, execute, failure, kinds,
                          parse, query, rows)

INT8, INT4, TEXT, TIMESTAMPTZ, INTERVAL = 20, 23, 25, 1184, 1186
ENDLESS_WORK = "SELECT count(*) FROM generate_series(1, 1000000000000), rates FOR VALID_TIME ALL"
LONG_WORK = [ENDLESS_WORK, f"EXPLAIN ANALYZE {ENDLESS_WORK}", f"INSERT INTO s (n) {ENDLESS_WORK}"]


@pytest.fixture(scope="module")
def deployment(module_deploy):
    weir = module_deploy(Up).start(agents=2)
    with contextlib.closing(Wire(weir.postgres_port).start()) as wire:
        wire.sql("""
            CREATE STREAM s (n int, ts timestamptz, WATERMARK FOR ts AS ts) WITH (agent = 'a1');
            CREATE CTABLE rates (id int PRIMARY KEY, rate int) WITH (history = true, agent = 'a1');
            INSERT INTO rates VALUES (1, 5)""")
    return weir


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda weir: stack.enter_context(contextlib.closing(Wire(weir.postgres_port).start()))


@pytest.fixture(params=["a1", "a2"])
def wire(request, deployment, connect):
    """Connected to the agent that has the relations, or to the other."""
    return connect(deployment.at(request.param))


@pytest.fixture
def publish(deployment, connect):
    writer = connect(deployment)
    return lambda n: writer.sql(f"INSERT INTO s VALUES ({n}, now())")


def code(wire, sql):
    return failure(wire.ask(query(sql)))["C"]


def test_a_fetch_from_a_stream_waits_for_all_its_rows(wire, publish):
    wire.sql("BEGIN; DECLARE c CURSOR FOR SELECT n FROM s")
    publish(1)
    assert kinds(wire.ask(query("FETCH 2 c"), until="D")) == "TD"
    publish(2)
    assert wire.until() == [("D", [b"2"]), ("C", "FETCH 2"), ("Z", "T")]


def test_a_held_cursor_follows_its_stream_after_the_commit(wire, publish):
    wire.sql("BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT n FROM s LIMIT 3; COMMIT")
    for n in range(4):
        publish(n)
    assert wire.ask(query("MOVE 1 c"))[0] == ("C", "MOVE 1")
    assert wire.sql("FETCH ALL c") == [[b"1"], [b"2"]]


def test_a_cursor_whose_fetch_was_cancelled_does_not_skip_rows_in_silence(wire, publish):
    wire.sql("DECLARE c CURSOR WITH HOLD FOR SELECT n FROM s")
    publish(1)
    wire.ask(query("FETCH 2 c"), until="D")
    wire.cancel()
    assert failure(wire.until())["C"] == "57014"
    assert code(wire, "FETCH c") == "55000"
    wire.sql("CLOSE c")


def start_long_work(deployment, wire, sql):
    """Returns once a1 has it, since the other agent passes requests on in order."""
    wire.ask(query(f"SHOW timezone; {sql}"), until="C")
    assert deployment.at("a2").value("SELECT rate FROM rates") == 5


def wait_for_rest(deployment):
    status = Path(f"/proc/{deployment.agent_pid('a1')}/status")
    wait_until(lambda: "(sleeping)" in status.read_text(), "a1 to stop working")


@pytest.mark.parametrize("begin", ["", "BEGIN"])
@pytest.mark.parametrize("sql", LONG_WORK)
def test_a_cancel_stops_long_work(deployment, wire, begin, sql):
    wire.sql(begin)
    start_long_work(deployment, wire, sql)
    wire.cancel()
    assert failure(wire.until())["C"] == "57014"
    wait_for_rest(deployment)
    assert wire.sql("ROLLBACK; SELECT rate FROM rates") == [[b"5"]]


@pytest.mark.parametrize("sql", LONG_WORK)
def test_long_work_stops_when_its_client_goes(deployment, wire, sql):
    start_long_work(deployment, wire, sql)
    wire.reset()
    wait_for_rest(deployment)


def test_a_write_that_is_stopped_late_has_failed_only_if_it_wrote_nothing(wire):
    wire.sql("CREATE STREAM raced (n int) WITH (agent = 'a1')")
    wire.sql("SET statement_timeout = 1")
    written = 0
    for count in 1, 30, 1000, 3000:
        sql = f"INSERT INTO raced SELECT length(md5(n::text)) FROM generate_series(1, {count}) n"
        written += len(rows(wire.ask(query(f"{sql} RETURNING n"))))
    assert wire.sql("RESET ALL; SELECT count(*) FROM retained(raced)") == [[b"%d" % written]]
    wire.sql("DROP STREAM raced")


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_copy_that_is_canceled_as_it_commits_has_failed_only_if_it_wrote_nothing(
        deployment, connect):
    """The agents take turns: a2 sends the rows, a1 takes them, and a2 sends the commit."""
    a1, a2 = deployment, deployment.at("a2")
    pids = {a1: deployment.agent_pid("a1"), a2: deployment.agent_pid("a2")}
    idle = {a1: connect(a1), a2: connect(a2)}

    def let_work(agent):
        for _ in range(20):
            idle[agent].sql("SELECT 1")
    wire = connect(a2)
    wire.sql("CREATE STREAM copied (n int) WITH (agent = 'a1'); SELECT rate FROM rates")
    with paused(pids[a1]):
        wire.ask(query("COPY copied FROM STDIN"), copy_data(b"1\n"), COPY_DONE, until="G")
        let_work(a2)
    with paused(pids[a2]):
        let_work(a1)
    with paused(pids[a1]):
        let_work(a2)
        wire.cancel()
        let_work(a2)
    has_failed = "E" in kinds(wire.until())
    assert wire.sql("SELECT n FROM retained(copied)") == ([] if has_failed else [[b"1"]])


def test_a_cancel_between_statements_does_nothing(wire):
    wire.sql("BEGIN; DECLARE c CURSOR FOR SELECT rate FROM rates")
    wire.cancel()
    assert wire.sql("FETCH c") == [[b"5"]]


@pytest.mark.parametrize("sql", ["SELECT n FROM s", *LONG_WORK,
                                 "DECLARE c CURSOR FOR SELECT n FROM s; MOVE 1 c"])
def test_statement_timeout_stops_waiting_and_working(wire, sql):
    report = failure(wire.ask(query(f"SET statement_timeout = 20; {sql}")))
    assert (report["C"], report["M"]) == ("57014", "canceling statement due to statement timeout")
    assert wire.sql("SHOW statement_timeout") == [[b"0"]]


def test_statement_timeout_stops_a_copy_when_more_data_comes(wire, connect, deployment):
    wire.ask(query("SET statement_timeout = 1; COPY s (n) FROM STDIN"), until="G")
    assert code(connect(deployment), "SET statement_timeout = 2; SELECT n FROM s") == "57014"
    assert "timeout" in failure(wire.ask(copy_data(b"1\n"), COPY_DONE))["M"]


@pytest.mark.parametrize("sql, types", [
    ("SELECT rate FROM rates FOR SYSTEM_TIME AS OF $1 FOR VALID_TIME AS OF $2", [TIMESTAMPTZ] * 2),
    ("SELECT rate FROM rates FOR VALID_TIME FROM $1 TO $2", [TIMESTAMPTZ] * 2),
    ("UPDATE rates FOR PORTION OF VALID_TIME FROM $1 TO $2 SET rate = $3",
     [TIMESTAMPTZ] * 2 + [INT4]),
    ("UPSERT INTO rates (id, _valid_from) VALUES ($1, $2)", [INT4, TIMESTAMPTZ]),
    ("SELECT n FROM s SINCE $1 LIMIT $2", [TIMESTAMPTZ, INT8]),
    ("SELECT count(*) FROM TUMBLE(s, ts, $1, zone => $2) GROUP BY window_start", [INTERVAL, TEXT]),
    ("SELECT a.n FROM s a JOIN s b ON a.n = b.n AND b.ts BETWEEN a.ts AND a.ts + $1", [INTERVAL]),
    ("SUPPOSE (UPDATE rates SET rate = $1) SELECT rate FROM rates WHERE id = $2", [INT4] * 2),
    ("ALTER STREAM s ADVANCE WATERMARK TO $1", [TIMESTAMPTZ]),
    ("SELECT watermark($1)", [TEXT]),
    ("SELECT rate FROM rates WHERE $1 IS NULL OR id = $1", [INT4]),
])
def test_weirs_own_clauses_give_their_parameters_types(deployment, connect, sql, types):
    replies = connect(deployment).ask(parse(sql), describe("S"), SYNC)
    assert dict(replies).get("t") == types, replies


def test_changes_are_described_with_their_op(wire):
    replies = wire.ask(parse("SELECT rate FROM rates EMIT CHANGES LIMIT $1"), describe("S"),
                       bind(b"1"), execute(), SYNC)
    assert [column[0] for column in dict(replies)["T"]] == ["_op", "rate"]
    assert rows(replies) == [[b"insert", b"5"]]


def test_an_error_has_its_place_in_the_text_that_was_sent(wire):
    sql = "DECLARE c CURSOR WITH HOLD FOR SELECT nope FROM rates"
    assert failure(wire.ask(query(sql)))["P"] == str(sql.index("nope") + 1)


def test_the_session_is_known_on_the_agent_that_runs_the_query(wire):
    (version, number, process), = wire.sql(
        "SELECT version(), current_setting('server_version_num'), pg_backend_pid() FROM rates")
    assert re.fullmatch(rb"PostgreSQL 15\.\d+ \(Weir .*\)", version) and number.startswith(b"15")
    assert int(process) == int.from_bytes(wire.key[:4], "big")


def test_every_setting_takes_its_own_value_or_says_why_not(deployment, connect):
    wire = connect(deployment)
    listed = wire.sql("SHOW ALL")
    assert len(listed) > 40
    for name, text, _ in listed:
        replies = wire.ask(parse("SELECT set_config($1, $2, false)"), bind(name, text), execute(),
                           SYNC)
        assert rows(replies) == [[text]] or failure(replies)["C"] in ("55P02", "0A000"), name
    assert wire.sql("SHOW ALL") == listed


@pytest.mark.parametrize("sql, words", [
    ("SET DateStyle = German", "only ISO, MDY"), ("SET client_encoding = LATIN1", "UTF8"),
    ("SET search_path = mine", "public"), ("SET bytea_output = escape", "takes hex"),
    ("SET standard_conforming_strings = off", "always on"), ("SET timezon = 1", '"TimeZone"?'),
    ("SET idle_session_timeout = 5", "always 0"),
    ("DECLARE c SCROLL CURSOR FOR SELECT 1", "forward"),
    ("SELECT 1 WHERE set_config('a.b', '1', false) = '1'", "by itself"),
    ("CREATE STREAM mine AS SELECT n, current_user FROM s", "depends on the session"),
])
def test_what_cannot_be_honoured_is_refused(deployment, connect, sql, words):
    assert words in failure(connect(deployment).ask(query(sql)))["M"]


def test_a_column_may_be_called_user(deployment, connect):
    assert connect(deployment).sql('SELECT user FROM (SELECT 1 AS "user") a') == [[b"1"]]


def test_a_view_computes_in_utc_whatever_its_makers_zone(deployment, connect):
    wire = connect(deployment)
    wire.sql("SET timezone = 'Asia/Tokyo'; CREATE STREAM times (ts timestamptz)")
    replies = wire.ask(query("CREATE STREAM hours AS SELECT extract(hour FROM ts) FROM times"))
    assert "UTC" in dict(replies)["N"]["M"]
    wire.sql("INSERT INTO times VALUES ('2024-01-01 12:00'); FLUSH")
    assert wire.sql("SELECT * FROM retained(hours)") == [[b"3"]]


def test_limits_name_their_settings(up, connect):
    wire = connect(up("--max-cursors", "2", "--max-prepared-bytes", "8k"))
    declare = "DECLARE {} CURSOR WITH HOLD FOR SELECT generate_series(1, 9)".format
    wire.sql(f"{declare('a')}; {declare('b')}")
    assert "max_cursors (2)" in failure(wire.ask(query(declare("c"))))["M"]
    assert wire.sql(f"CLOSE b; {declare('c')}; SELECT 1") == [[b"1"]]

    replies = wire.ask(*(parse("SELECT 1", f"p{n}") for n in range(100)), SYNC)
    assert kinds(replies).startswith("11") and "max_prepared_bytes" in failure(replies)["M"]
    wire.sql("DEALLOCATE ALL; PREPARE p AS SELECT 1")


def test_an_idle_cursor_is_closed_but_one_that_waits_is_not(up, connect):
    weir = up("--cursor-idle-seconds", "1")
    wire = connect(weir)
    wire.sql("CREATE STREAM s (n int)")
    wire.sql("DECLARE idle CURSOR WITH HOLD FOR SELECT n FROM s; INSERT INTO s VALUES (1)")
    suspended = connect(weir)
    suspended.sql("BEGIN")
    suspended.ask(parse("SELECT n FROM s SINCE START"), bind(portal="p"), execute("p", 9), SYNC)
    assert code(wire, "SET statement_timeout = '1.6s'; SELECT n FROM s") == "57014"
    assert "cursor_idle_seconds" in failure(wire.ask(query("FETCH idle")))["M"]
    assert "cursor_idle_seconds" in failure(suspended.ask(execute("p", 9), SYNC))["M"]

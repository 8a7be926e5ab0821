"""The agent's core under awkward use: DDL beneath open cursors, and tangled graphs of views."""

import os
from pathlib import Path

import pytest

from harness import RequestError, wait_until

JOIN = "SELECT n, label FROM s JOIN t ON code = n"


def execute(door, *statements):
    for sql in statements:
        door.call("exec", sql=sql)


def fetch(door, cursor, rows=1):
    return door.call("fetch", cursor=cursor, rows=rows, timeout_ms=30_000)["rows"]


@pytest.fixture
def door(weir):
    door = weir.requests()
    execute(door, "CREATE STREAM s (n int)",
            "CREATE CTABLE t (id int PRIMARY KEY, code int, label text)",
            "CREATE INDEX by_code ON t (code)",
            "INSERT INTO t VALUES (1, 10, 'tea'), (2, 20, 'jam')")
    return door


@pytest.mark.parametrize("has_fetched", [False, True])
@pytest.mark.parametrize("ddl, code", [("DROP CTABLE t", "42P01"),
                                       ("ALTER CTABLE t DROP COLUMN label", "42703"),
                                       ("ALTER CTABLE t DROP COLUMN code", "42703")])
def test_a_push_query_fails_when_what_it_looks_up_is_dropped(door, ddl, code, has_fetched):
    cursor = door.call("open", sql=JOIN)["cursor"]
    if has_fetched:
        execute(door, "INSERT INTO s VALUES (10)")
        assert fetch(door, cursor) == [[10, "tea"]]
    execute(door, "DROP INDEX by_code", ddl, "INSERT INTO s VALUES (20)")
    with pytest.raises(RequestError, match=f"{code}.*dropped"):
        fetch(door, cursor)


def test_a_push_query_outlasts_changes_that_do_not_touch_it(door):
    cursor = door.call("open", sql=JOIN)["cursor"]
    execute(door, "DROP INDEX by_code", "ALTER CTABLE t ADD COLUMN extra int",
            "INSERT INTO t VALUES (3, 30, 'ham', 1)", "INSERT INTO s VALUES (30)")
    assert fetch(door, cursor) == [[30, "ham"]]


@pytest.mark.parametrize("change", ["DROP CTABLE t", "ALTER CTABLE t DROP COLUMN label",
                                    "ALTER CTABLE t DROP COLUMN code", "DELETE FROM t"])
@pytest.mark.parametrize("sql", ["SELECT label FROM t WHERE code = 10",
                                 "SELECT label FROM (VALUES (10)) v (n) JOIN t ON code = n"])
def test_a_pull_query_keeps_its_snapshot_whatever_happens_to_the_table(door, sql, change):
    cursor = door.call("open", sql=sql)["cursor"]
    execute(door, "DROP INDEX by_code", change)
    assert fetch(door, cursor, 5) == [["tea"]]


def test_work_does_not_double_with_each_diamond_of_views(weir):
    """Each level reads the one before it by two paths, so there are 2^40 paths in all."""
    door = weir.requests()
    execute(door, "CREATE STREAM s (k int, at timestamptz, WATERMARK FOR at AS at)",
            "CREATE CTABLE v0 AS SELECT k, count(*) AS n FROM s GROUP BY k")
    for level in range(40):
        execute(door, f"CREATE CTABLE side{level} AS SELECT k, n FROM v{level}",
                f"""CREATE CTABLE v{level + 1} WITH (retention_bytes = 1000000)
                    AS SELECT a.k, b.n FROM v{level} a JOIN side{level} b ON a.k = b.k""")
    execute(door, "INSERT INTO s VALUES (7, '2024-01-01')", "ALTER STREAM s CLOSE WINDOWS")
    assert door.query("SELECT k, n FROM v40") == [(7, 1)]


def test_a_transaction_that_starts_again_takes_the_place_of_the_abandoned_one(up):
    weir = up("--max-transaction-bytes", 3_000_000)
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY, body text)")
    events = [[key, "x" * 1000] for key in range(1000)]
    for _ in range(5):
        door = weir.requests()
        assert door.call("publish", topic="t", producer="p", seq=1, events=events, more=True)
    last = door.call("publish", topic="t", producer="p", seq=1001, events=[[-1, ""]])
    assert last["accepted"] == 1001


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_an_agent_sleeps_while_a_cursor_on_another_agents_stream_is_not_fetched(cluster):
    weir = cluster("a1", "a2")
    door = weir.requests()
    execute(door, "CREATE CTABLE t (code int PRIMARY KEY, label text)",
            "CREATE STREAM s (n int) WITH (agent = 'a2')", "CREATE STREAM quiet (n int)")
    neglected = door.call("open", sql=JOIN)["cursor"]
    door.call("fetch", cursor=neglected, rows=1, timeout_ms=100)
    idle = door.call("open", sql="SELECT n FROM quiet")["cursor"]
    before = cpu_seconds(weir.agents["a1"])
    door.call("fetch", cursor=idle, rows=1, timeout_ms=2000)
    assert cpu_seconds(weir.agents["a1"]) - before < 0.2
    execute(door, "INSERT INTO t VALUES (1, 'tea')", "INSERT INTO s VALUES (1)")
    assert fetch(door, neglected) == [[1, "tea"]]


def test_retention_never_stops_inside_a_batch(cluster):
    """A view may send such a hold after a stream that is not durable has reused its numbers."""
    weir = cluster("a1", "a2")
    door = weir.requests()
    execute(door, "CREATE STREAM s (n int) WITH (retention = '1 second')",
            "CREATE STREAM v WITH (agent = 'a2') AS SELECT n FROM s", "FLUSH")
    stream, view = (door.call("describe", topic=name)["relation"]["id"] for name in "sv")
    weir.agents["a2"].kill()
    execute(door, "INSERT INTO s VALUES (1)", "INSERT INTO s VALUES (2), (3), (4)")

    def has_expired():
        door.call("hold", holds=[{"topic_id": stream, "view": view, "seq": 3}])
        return door.call("read", topic_id=stream, bytes=0, **{"from": "start"})["seq"] > 1
    wait_until(has_expired, "the first event to expire")
    weir.agents["a2"].restart()
    execute(door, "FLUSH")
    assert door.query("SELECT n FROM retained(v)") == [(2,), (3,), (4,)]


@pytest.mark.parametrize("cleanly", [False, True])
def test_a_stream_that_is_not_durable_forgives_one_gap_for_each_crash(cluster, cleanly):
    weir = cluster("a1")

    def publish(seq):
        return weir.requests().call("publish", topic="s", producer="p", seq=seq, events=[[seq]])
    weir.sql("CREATE STREAM s (n int) WITH (durability = 'none')")
    publish(1)
    weir.agents["a1"].restart()
    publish(5)
    if cleanly:
        weir.agents["a1"].restart(cleanly=True)
    with pytest.raises(RequestError, match="WE002"):
        publish(7)
    assert publish(6)["duplicates"] == 0

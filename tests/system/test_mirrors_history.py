"""Mirrors with history, and joins to them at an event's own time."""

import json

import pytest

from harness import wait_until
from harness.mirroring import Relay, Source, stop_weir

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)"
BEGINNING = "-infinity"
JOIN = "SELECT e.id, n FROM e LEFT JOIN t FOR VALID_TIME AS OF e.ts r ON r.id = e.id"


@pytest.fixture(scope="module", autouse=True)
def commit_times(logical_server):
    logical_server.restart("track_commit_timestamp=on", cleanly=True)
    yield
    logical_server.restart(cleanly=True)


def mirrored(weir, upstream, **options):
    source = Source(weir, upstream, **options)
    weir.sql(f"{source.statement('t')} WITH (history = true)")
    source.check("t")
    return source


def commit(upstream, script):
    """Runs one transaction, and returns the time that the server has for its commit."""
    ((xid,),) = upstream.sql(f"{script}; SELECT pg_current_xact_id()::text")
    return upstream.value(f"SELECT pg_xact_commit_timestamp('{xid}')::text")


def versions(weir, columns="id, n"):
    weir.sql("FLUSH")
    return weir.rows(f"SELECT {columns}, _valid_from, _valid_to FROM t FOR VALID_TIME ALL "
                     "ORDER BY id, _valid_from")


@pytest.mark.parametrize("gathered", [False, True])
def test_each_change_is_valid_from_its_commit(upstream, weir, gathered):
    upstream.sql(TABLE)
    source = mirrored(weir, upstream)
    if gathered:
        stop_weir(weir, upstream)
    a, b, c, d, e, f = [commit(upstream, script) for script in [
        "UPDATE t SET n = 9 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 1",
        "UPDATE t SET id = 3 WHERE id = 2",
        "UPDATE t SET n = n; INSERT INTO t VALUES (4, 4)",
        "INSERT INTO t VALUES (5, 5); TRUNCATE t; INSERT INTO t VALUES (4, 4)",
        "INSERT INTO t VALUES (1, 1)",
        "DELETE FROM t WHERE id = 4"]]
    if gathered:
        weir.server.start().wait_ready()
    expected = [("1", "0", BEGINNING, a), ("1", "1", a, d), ("1", "1", e, None),
                ("2", "0", BEGINNING, b), ("3", "0", b, d), ("4", "4", c, f)]
    assert versions(weir) == expected
    weir.server.restart()
    assert versions(weir) == expected
    source.check("t")


def test_values_that_are_not_sent_again_are_kept_also_under_a_new_key(upstream, weir):
    upstream.sql("""CREATE TABLE t (id int PRIMARY KEY, n int, body text);
                    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
                    INSERT INTO t VALUES (1, 0, repeat('x', 9000))""")
    source = mirrored(weir, upstream)
    stop_weir(weir, upstream)
    a, b, c = [commit(upstream, f"UPDATE t SET {change}")
               for change in ["n = 1", "id = 2", "n = 2"]]
    weir.server.start().wait_ready()
    assert versions(weir, "id, n, length(body)") == [
        ("1", "0", "9000", BEGINNING, a), ("1", "1", "9000", a, b),
        ("2", "1", "9000", b, c), ("2", "2", "9000", c, None)]
    source.check("t")


def test_transaction_that_is_spooled_has_one_time(upstream, up):
    weir = up("--segment-bytes", "256K", "--recent-bytes", "256K")
    upstream.sql(f"{TABLE}; INSERT INTO t SELECT generate_series(3, 30000), 0")
    source = mirrored(weir, upstream)
    time = commit(upstream, "UPDATE t SET n = id")
    source.check("t")
    weir.server.restart()
    assert weir.rows("""SELECT _valid_from, _valid_to, count(*) FROM t FOR VALID_TIME ALL
                        GROUP BY 1, 2 ORDER BY 1""") == [
        (BEGINNING, time, "30000"), (time, None, "30000")]


def test_first_copy_that_is_redone_is_valid_from_the_beginning(upstream, weir):
    upstream.sql(f"{TABLE}; INSERT INTO t SELECT generate_series(3, 150000), 0")
    relay = weir.closing(Relay(upstream, 1_200_000))
    source = Source(weir, upstream, dsn=relay.dsn)
    weir.sql(f"{source.statement('t')} WITH (history = true)")
    wait_until(lambda: weir.value("SELECT rows FROM weir.shards WHERE topic = 't'"), "some rows")
    weir.server.kill()
    upstream.sql("DELETE FROM t WHERE id > 1; UPDATE t SET n = 1")
    relay.release()
    weir.server.start().wait_ready()
    assert versions(weir) == [("1", "1", BEGINNING, None)]


def test_later_copy_records_only_differences_from_its_own_time(upstream, weir):
    upstream.sql(f"{TABLE}, (3, 0)")
    source = mirrored(weir, upstream)
    stop_weir(weir, upstream)
    upstream.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                 "WHERE database = current_database()")
    lost = commit(upstream, "UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2")
    weir.server.start().wait_ready()
    found = versions(weir)
    copied = found[0][3]
    assert found == [("1", "0", BEGINNING, copied), ("1", "1", copied, None),
                     ("2", "0", BEGINNING, copied), ("3", "0", BEGINNING, None),
                     ("4", "0", copied, None)]
    assert upstream.value(f"SELECT '{copied}' BETWEEN '{lost}' AND now()")
    source.check("t")


@pytest.mark.parametrize("shift", ["-1 hour", "500 milliseconds", "1 hour"])
def test_rows_follow_a_database_whose_clock_jumps(upstream, weir, shift):
    upstream.sql(TABLE)
    source = mirrored(weir, upstream)
    first = commit(upstream, "UPDATE t SET n = 1")
    upstream.sql("SELECT pg_replication_origin_create(current_database())")
    upstream.sql("SELECT pg_replication_origin_session_setup(current_database())")
    odd = commit(upstream, f"""SELECT pg_replication_origin_xact_setup('0/1', now() + '{shift}');
                               UPDATE t SET n = 2""")
    upstream.sql("SELECT pg_replication_origin_session_reset()")
    upstream.sql("SELECT pg_replication_origin_drop(current_database())")
    source.check("t")
    commit(upstream, "UPDATE t SET n = 3")
    source.check("t")
    found = [row for row in versions(weir) if row[0] == "1"]
    assert [row[1] for row in found] == list("0123")
    assert found[1][2] == first and (found[2][2] == odd) == (shift == "500 milliseconds")
    assert weir.value(f"SELECT now() < '{first}'::timestamptz + '30 minutes'")


def standing(weir):
    (row,) = weir.objects("SELECT state, waits_for FROM weir.views WHERE name = 'v'")
    return row


@pytest.mark.parametrize("stream_agent", ["a1", "a2"])
def test_join_waits_until_the_mirror_has_reached_the_event(upstream, cluster, stream_agent):
    weir = cluster("a1", "a2")
    replicator = weir.process("r1", "replicate", "--name", "r1", "--broker", weir.broker_url)
    replicator.start().wait_ready()
    upstream.sql(TABLE)
    mirrored(weir, upstream)
    weir.sql(f"""CREATE STREAM e (id int, ts timestamptz) WITH (agent = '{stream_agent}');
                 CREATE STREAM v AS {JOIN}; CREATE STREAM plain AS SELECT id FROM e; FLUSH""")
    replicator.kill()
    first = commit(upstream, "UPDATE t SET n = 1")
    second = commit(upstream, "UPDATE t SET n = 2")
    weir.sql(f"""INSERT INTO e VALUES (1, '2020-01-01'); INSERT INTO e VALUES (1, '{first}');
                 INSERT INTO e VALUES (2, '{second}'), (2, NULL)""")
    for restarts in [False, True]:
        if restarts:
            weir.agents["a1"].restart()
        wait_until(lambda: standing(weir) == {"state": "waiting",
                                              "waits_for": f"mirror t to reach {first}"},
                   lambda: f"the wait: {standing(weir)}")
        assert weir.rows("SELECT * FROM retained(v)") == [("1", "0")]
        wait_until(lambda: weir.value("SELECT count(*) FROM retained(plain)") == 4)
    query = weir.spawn("sql", "--format", "json", "-c", f"{JOIN} SINCE START")
    query.wait_for_lines(1)

    replicator.start().wait_ready()
    expected = [("1", "0"), ("1", "1"), ("2", "2"), ("2", None)]
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0, "the source")
    assert [json.loads(line)["n"] for line in query.wait_for_lines(4)] == [0, 1, 2, None]
    assert weir.rows("SELECT * FROM retained(v)") == expected
    weir.agents["a1"].restart()
    weir.sql("FLUSH")
    assert weir.rows("SELECT * FROM retained(v)") == expected
    assert standing(weir) == {"state": "running", "waits_for": None}


def test_joins_go_on_while_the_database_is_idle_and_flush_waits_only_for_what_is_near(
        upstream, weir):
    upstream.sql(TABLE)
    mirrored(weir, upstream)
    weir.sql(f"""CREATE STREAM e (id int, ts timestamptz); CREATE STREAM v AS {JOIN};
                 INSERT INTO e VALUES (1, now())""")
    query = weir.spawn("sql", "--format", "json", "-c", f"{JOIN} SINCE START")
    wait_until(lambda: weir.rows("SELECT * FROM retained(v)"), "the first event")
    assert len(query.wait_for_lines(1)) == 1
    weir.sql("INSERT INTO e VALUES (2, now() + '300 milliseconds'), (2, '2999-01-01'); FLUSH")
    assert weir.value("SELECT count(*) FROM retained(v)") == 3
    assert "view v waits for mirror t to reach" in weir.error(
        "INSERT INTO e VALUES (1, now() + '5 minutes'); FLUSH")


def test_events_that_go_one_at_a_time_are_neither_lost_nor_repeated(upstream, weir):
    upstream.sql(TABLE)
    mirrored(weir, upstream)
    weir.sql(f"""CREATE STREAM e (id int, ts timestamptz);
                 CREATE STREAM v AS {JOIN} UNION ALL SELECT id, -1 FROM e""")
    for first in range(0, 30, 10):
        weir.sql(f"""INSERT INTO e SELECT i, now() + (i % 10 - 5) * INTERVAL '60 milliseconds'
                     FROM generate_series({first}, {first + 9}) i""")
    weir.server.restart()
    weir.sql("FLUSH")
    assert weir.rows("SELECT id, count(*) FROM retained(v) GROUP BY id ORDER BY id") == [
        (str(number), "2") for number in range(30)]


def test_windows_wait_for_the_mirror_to_reach_their_ends(upstream, weir):
    upstream.sql(TABLE)
    mirrored(weir, upstream)
    weir.sql("""CREATE STREAM e (id int, ts timestamptz, WATERMARK FOR ts AS ts);
        CREATE STREAM v AS SELECT n FROM
            (SELECT id, window_end FROM TUMBLE(e, ts, INTERVAL '1 minute')
             GROUP BY id, window_end) w
            JOIN t FOR VALID_TIME AS OF w.window_end r ON r.id = w.id;
        INSERT INTO e VALUES (1, '2020-01-01'), (1, now()); FLUSH;
        ALTER STREAM e ADVANCE WATERMARK TO now() + '2 minutes'""")
    wait_until(lambda: standing(weir)["state"] == "waiting")
    assert weir.rows("SELECT * FROM retained(v)") == [("0",)]

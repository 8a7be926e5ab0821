"""What an agent does as time passes or memory runs out: ttl, idle_timeout, pauses, and indexes."""

import json
import re

import pytest

from harness import wait_until


def test_rows_expire_and_subscribers_and_views_see_the_deletes(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE CTABLE t (v text, id int PRIMARY KEY) WITH (ttl = '1 hour');
                CREATE CTABLE n WITH (agent = 'a2') AS SELECT count(*) AS n FROM t;
                INSERT INTO t VALUES ('a', 1), ('b', 2)""")
    weir.agents["a1"].restart(cleanly=True)
    weir.sql("INSERT INTO t VALUES ('c', 3); FLUSH")
    weir.agents["a1"].restart()
    assert weir.value("SELECT n FROM n") == 3

    subscriber = weir.sub("t")
    subscriber.wait_for_lines(3)
    weir.sql("ALTER TABLE t SET (ttl = '100 milliseconds')")
    heard = [json.loads(line) for line in subscriber.wait_for_lines(6)[3:]]
    assert heard == [{"_op": "delete", "v": v, "id": key} for key, v in enumerate("abc", 1)]
    weir.sql("FLUSH")
    assert weir.value("SELECT n FROM n") == 0


def test_writing_the_same_values_renews_a_row(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY) WITH (ttl = '3 seconds');"
             "INSERT INTO t VALUES (1), (2)")
    door = weir.requests()

    def renew():
        door.call("exec", sql="UPDATE t SET id = id WHERE id = 1")
        return (2,) not in door.query("SELECT id FROM t")

    wait_until(renew)
    assert door.query("SELECT id FROM t") == [(1,)]


def test_a_ttl_that_is_set_later_counts_from_then_and_also_serves_a_view(weir):
    weir.sql("""CREATE STREAM s (k int, v int);
                CREATE CTABLE seen PRIMARY KEY (k) AS SELECT k, v FROM s;
                INSERT INTO s VALUES (1, 1); ALTER TABLE seen SET (ttl = '100 milliseconds')""")
    wait_until(lambda: weir.rows("SELECT * FROM seen") == [])
    weir.sql("ALTER TABLE seen RESET (ttl); INSERT INTO s VALUES (1, 2)")
    assert weir.rows("SELECT * FROM seen") == [("1", "2")]
    assert "ttl needs a key" in weir.error(
        "CREATE CTABLE bag WITH (ttl = '1 hour') AS SELECT v FROM seen")


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_the_last_window_of_a_quiet_stream_closes(cluster, agent):
    weir = cluster("a1", "a2")
    weir.sql(f"""CREATE STREAM s (at timestamptz, WATERMARK FOR at AS at)
                   WITH (idle_timeout = '200 milliseconds');
                 CREATE STREAM counts WITH (agent = '{agent}') AS
                   SELECT window_end, count(*) FROM TUMBLE(s, at, INTERVAL '1 second')
                   GROUP BY window_start, window_end;
                 INSERT INTO s VALUES ('2024-01-01 00:00:00.1'), ('2024-01-01 00:00:00.2')""")
    assert weir.rows("SELECT * FROM counts SINCE START LIMIT 1") == [
        ("2024-01-01 00:00:01+00", "2")]
    assert weir.value("SELECT watermark('s') < '2024-01-01 00:05'")


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_an_idle_stream_does_not_hold_the_windows_of_a_union_open(cluster, agent):
    weir = cluster("a1", "a2")
    weir.sql(f"""CREATE STREAM busy (at timestamptz, WATERMARK FOR at AS at);
                 CREATE STREAM quiet (at timestamptz, WATERMARK FOR at AS at)
                   WITH (idle_timeout = '200 milliseconds');
                 CREATE STREAM counts WITH (agent = '{agent}') AS
                   SELECT window_end, count(*)
                   FROM TUMBLE((SELECT at FROM busy UNION ALL SELECT at FROM quiet), at,
                               INTERVAL '1 hour')
                   GROUP BY window_start, window_end;
                 INSERT INTO busy VALUES ('2024-01-01 00:10'), ('2024-01-01 01:10')""")
    assert weir.rows("SELECT * FROM counts SINCE START LIMIT 1") == [
        ("2024-01-01 01:00:00+00", "1")]

    weir.agents[agent].restart()
    weir.sql("""INSERT INTO quiet VALUES ('2024-01-01 00:20'), ('2024-01-01 01:20'); FLUSH;
                INSERT INTO busy VALUES ('2024-01-01 02:10')""")
    assert weir.rows("SELECT count FROM counts SINCE START LIMIT 2") == [("1",), ("2",)]
    weir.sql("FLUSH")
    (raw,), = weir.rows("SELECT raw FROM retained(weir.rejected)")
    assert "00:20" in raw


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_windows_of_arrival_time_close_by_the_clock_in_views_and_push_queries(cluster, agent):
    weir = cluster("a1", "a2")
    query = """SELECT count(*) FROM TUMBLE(s, _arrived, INTERVAL '200 milliseconds')
               GROUP BY window_start, window_end"""
    weir.sql(f"""CREATE STREAM s (n int); INSERT INTO s VALUES (1), (2);
                 CREATE STREAM counts WITH (agent = '{agent}') AS {query}""")
    assert weir.rows(f"{query} SINCE START LIMIT 1") == [("2",)]
    assert weir.rows("SELECT * FROM counts SINCE START LIMIT 1") == [("2",)]
    weir.agents[agent].restart()
    weir.sql("INSERT INTO s VALUES (3)")
    assert weir.rows("SELECT * FROM counts SINCE START LIMIT 2") == [("2",), ("1",)]


def keys(count):
    return "k\n" + "".join(f"{key}\n" for key in range(count))


def test_the_view_that_outgrows_memory_is_paused_and_loses_nothing(up):
    weir = up("--max-memory-bytes", "8M")
    weir.sql("""CREATE STREAM s (k int);
                CREATE CTABLE greedy AS SELECT k, count(*) FROM s GROUP BY k;
                CREATE CTABLE modest AS SELECT count(*) AS n FROM s""")
    weir.pub("s", text=keys(400_000))
    views = {row["name"]: row for row in weir.objects("SELECT * FROM weir.views")}
    assert (views["greedy"]["state"], views["modest"]["state"]) == ("paused", "running")
    assert views["greedy"]["lag_events"] > 0 and 6e6 < views["greedy"]["state_bytes"] < 16e6
    assert weir.value("SELECT n FROM modest") == 400_000
    assert re.search("greedy is paused.*max_memory_bytes", weir.error("FLUSH"))

    weir.server.kill()
    weir.start("--max-memory-bytes", "1G")
    wait_until(lambda: weir.value("SELECT count(*) FROM greedy") == 400_000)
    assert weir.value("SELECT max(count) FROM greedy") == 1


def test_a_table_or_a_query_that_outgrows_memory_is_refused(up):
    weir = up("--max-memory-bytes", "4M")
    weir.sql("CREATE CTABLE t (k int PRIMARY KEY); CREATE STREAM s (k int)")
    weir.pub("s", text=keys(1_000_000))
    assert "max_memory_bytes" in weir.error("SELECT k FROM retained(s) ORDER BY k DESC")
    assert "max_memory_bytes" in weir.error(
        "WITH RECURSIVE r (n) AS (SELECT generate_series(1, 1000) UNION SELECT n + 1000 FROM r) "
        "SELECT count(*) FROM r")
    assert "max_memory_bytes" in weir.pub("t", text=keys(1_000_000), status=1).stderr
    assert 0 < weir.value("SELECT count(*) FROM t") < 1_000_000
    weir.sql("DELETE FROM t WHERE k = 0; DROP CTABLE t; CREATE CTABLE t (k int PRIMARY KEY);"
             "INSERT INTO t VALUES (1)")


def scanned(weir, query):
    return int(re.search(r"rows=(\d+)", weir.rows(f"EXPLAIN ANALYZE {query}")[-1][0])[1])


def test_retained_events_are_found_by_time_and_by_an_indexed_column(cluster):
    weir = cluster("a1")
    weir.sql("CREATE STREAM s (k int, at timestamp, WATERMARK FOR at AS at)")
    weir.pub("s", text="k,at\n" + "".join(
        f"{n * 7919 % 400_009},2024-01-01 00:{n // 8000:02}:00\n" for n in range(400_000)))
    by_time = "SELECT k FROM retained(s) WHERE at BETWEEN '2024-01-01 00:20' AND '2024-01-01 00:21'"
    by_key = f"SELECT at FROM retained(s) WHERE k = {240_000 * 7919 % 400_009}"
    assert scanned(weir, by_key) == 400_000

    weir.sql("CREATE INDEX ON s (k)")
    for restart in None, True, False:
        if restart is not None:
            weir.agents["a1"].restart(cleanly=restart)
        wait_until(lambda: scanned(weir, by_key) < 100_000)
        assert weir.rows(by_key) == [("2024-01-01 00:30:00",)]
        assert scanned(weir, by_time) < 100_000 and len(weir.rows(by_time)) == 16_000

    weir.sql("INSERT INTO s VALUES (-1, '2024-01-01 00:20')")
    assert weir.rows("SELECT k FROM s WHERE k = -1 SINCE '2024-01-01 00:20' LIMIT 1") == [("-1",)]

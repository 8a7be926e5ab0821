"""Watermarks, lateness and push queries across shards."""

import pytest

from harness import wait_until
from harness.twins import keys_by_shard

STREAM = """CREATE STREAM @s (k int, n int, ts timestamp, WATERMARK FOR ts AS ts)
            WITH (shards = 3, shard_by = 'k'{})"""
MINUTES = """SELECT extract(minute FROM window_start)::int AS minute, sum(n)
             FROM TUMBLE(@s, ts, INTERVAL '1 minute') GROUP BY window_start"""


@pytest.fixture(scope="module")
def key_of(pair):
    return [keys[0] for keys in keys_by_shard(pair, 3)]


@pytest.fixture
def send(pair, scene, key_of):
    """Takes (shard, n, minute) for each event."""
    requests = pair.requests()

    def publish(*events):
        requests.call("publish", topic=scene.name("@s"), events=[
            [key_of[shard], n, f"2025-01-01 00:{minute:02}:30"] for shard, n, minute in events])
        scene.sql("FLUSH")
    return publish


@pytest.fixture
def query(pair, scene):
    requests = pair.requests()
    return lambda sql: requests.query(scene.name(sql))


class Push:
    def __init__(self, weir, sql):
        self.requests = weir.requests()
        self.cursor = self.requests.call("open", sql=sql)["cursor"]

    def take(self, count):
        rows = []

        def has_all():
            rows.extend(self.requests.call("fetch", cursor=self.cursor, rows=count - len(rows),
                                           timeout_ms=200)["rows"])
            return len(rows) == count
        wait_until(has_all, lambda: f"{count} rows, after {rows}")
        return [tuple(row) for row in rows]


def test_a_window_closes_at_the_least_watermark_and_lateness_is_each_shards_own(
        pair, scene, send, query):
    scene.sql(f"{STREAM.format('')}; CREATE STREAM @minutes AS {MINUTES}")
    push = Push(pair, scene.name(MINUTES))
    send((0, 1, 0), (0, 2, 5), (1, 4, 0), (1, 8, 2))
    assert query("SELECT watermark('@s')") == [(None,)]
    send((2, 16, 0))
    assert query("SELECT * FROM retained(@minutes)") == []

    send((0, 100, 1), (0, 200, 1), (2, 32, 1), (2, 64, 3))
    assert query("SELECT watermark('@s')::text") == [("2025-01-01 00:02:30+00",)]
    assert query("SELECT * FROM retained(@minutes)") == push.take(2) == [(0, 21), (1, 32)]
    assert query("SELECT late_events FROM weir.views WHERE name = '@minutes'") == [(2,)]
    assert query("SELECT count(*) FROM retained(weir.rejected) WHERE topic = '@minutes'") == [(2,)]


def test_a_shard_without_events_stops_holding_windows_after_idle_timeout(pair, scene, send, query):
    scene.sql(f"""{STREAM.format(", idle_timeout = '300 ms'")};
        CREATE STREAM @copy AS SELECT * FROM @s;
        CREATE STREAM @minutes AS {MINUTES.replace('@s', '@copy')}""")
    push = Push(pair, scene.name(MINUTES))
    send((0, 1, 0), (0, 2, 0), (0, 4, 9))
    assert push.take(1) == [(0, 3)]
    wait_until(lambda: query("SELECT * FROM retained(@minutes)") == [(0, 3)], lambda: "the window")


def test_windows_by_arrival_count_every_shard(pair, scene, send, query):
    arrivals = "SELECT window_end, count(*) FROM TUMBLE(@s, _arrived, INTERVAL '50 ms') GROUP BY 1"
    scene.sql(f"{STREAM.format('')}; CREATE CTABLE @rates AS {arrivals}")
    for turn in range(30):
        send(*[(shard, 1, 0) for shard in range(3) if (turn + shard) % 4])
    expected = query(arrivals.replace("(@s", "(retained(@s)") + " ORDER BY 1")
    assert query("TABLE @rates ORDER BY 1") == expected
    assert Push(pair, scene.name(arrivals + " SINCE START")).take(len(expected)) == expected


def test_a_push_query_follows_all_shards_of_a_table_and_joins_one(pair, scene, send, key_of):
    scene.sql(f"""{STREAM.format('')};
        CREATE CTABLE @names (k int PRIMARY KEY, name text) WITH (shards = 2);
        INSERT INTO @names SELECT k, 'old' FROM generate_series(0, 31) k""")
    counts = Push(pair, scene.name("SELECT name, count(*) FROM @names GROUP BY 1 EMIT CHANGES"))
    joined = Push(pair, scene.name("SELECT n, name FROM @s LEFT JOIN @names USING (k)"))
    assert counts.take(1) == [("insert", "old", 32)]
    send((0, 1, 0), (1, 2, 0), (2, 3, 0))
    assert sorted(joined.take(3)) == [(1, "old"), (2, "old"), (3, "old")]
    scene.sql(f"UPDATE @names SET name = 'new' WHERE k = {key_of[1]}")
    assert sorted(counts.take(2)) == [("insert", "new", 1), ("update", "old", 31)]

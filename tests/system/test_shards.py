"""Views and queries over shards give what they give on one partition, and go the short way."""

import datetime
import random
import re
from collections import Counter

import pytest

from harness import Cluster, RequestError, Up, wait_until

START = datetime.datetime(2025, 1, 1, tzinfo=datetime.timezone.utc)
SYMBOLS = [f"symbol number {number}" for number in range(11)]

TABLES = """
CREATE STREAM trades (symbol text, venue int, size int, price numeric(8,2), ts timestamptz,
                      WATERMARK FOR ts AS ts - INTERVAL '2 s')
  WITH (shards = 4, shard_by = 'symbol');
CREATE STREAM quotes (symbol text, venue int, bid int, ts timestamptz,
                      WATERMARK FOR ts AS ts - INTERVAL '2 s')
  WITH (shards = 3, shard_by = 'venue');
CREATE STREAM notes (symbol text, note text, ts timestamptz, WATERMARK FOR ts AS ts);
CREATE CTABLE symbols (symbol text PRIMARY KEY, sector int) WITH (shards = 4);
CREATE CTABLE venues (venue bigint PRIMARY KEY, city text) WITH (shards = 3);
CREATE CTABLE sectors (sector int PRIMARY KEY, title text);
CREATE CTABLE fees (venue int PRIMARY KEY, fee int) WITH (shards = 3, history = true);
"""

TUMBLE = "TUMBLE(trades, ts, INTERVAL '10 s')"
NEAR = "q.ts BETWEEN t.ts AND t.ts + INTERVAL '1 s'"

# Name, kind, query, and how often its rows move.
VIEWS = [
    ("large", "STREAM", "SELECT symbol, size FROM trades WHERE size > 50", 0),
    ("keyless", "STREAM", "SELECT size + 1 AS more FROM trades", 0),
    ("volume", "CTABLE", "SELECT symbol, sum(size), count(*) FROM trades GROUP BY 1", 0),
    ("by_venue", "CTABLE", "SELECT venue, count(*), sum(price), avg(size), min(symbol), "
     "avg(size::float8) FILTER (WHERE size > 9) AS mean, first(price, ts), last(symbol, ts), "
     "bool_or(size = 7) FROM trades GROUP BY 1", 1),
    ("spread", "CTABLE",
     "SELECT venue, count(DISTINCT size), median(size) FROM trades GROUP BY 1", 1),
    ("by_remainder", "CTABLE", "SELECT size % 7 AS r, count(*) FROM trades GROUP BY 1", 1),
    ("total", "CTABLE", "SELECT count(*), max(size) FROM trades", 1),
    ("total_of_totals", "CTABLE", "SELECT sum(sum), min(count) FROM volume", 1),
    ("bars", "STREAM", f"SELECT symbol, window_start, max(price) FROM {TUMBLE} GROUP BY 1, 2", 0),
    ("venue_bars", "STREAM",
     f"SELECT venue, window_start, window_end, avg(price) FROM {TUMBLE} GROUP BY 1, 2, 3", 1),
    ("bars_together", "STREAM", "SELECT window_start, sum(max) FROM bars GROUP BY 1", 1),
    ("hops", "STREAM", "SELECT window_end, count(*) FROM "
     "HOP(trades, ts, INTERVAL '4 s', INTERVAL '10 s') GROUP BY 1", 1),
    ("growing", "CTABLE", "SELECT venue, window_end, sum(size) FROM "
     "CUMULATE(trades, ts, INTERVAL '5 s', INTERVAL '30 s') GROUP BY 1, 2", 1),
    ("local_days", "STREAM", "SELECT window_start, count(*) FROM "
     "TUMBLE(trades, ts, INTERVAL '1 day', zone => 'Asia/Kolkata') GROUP BY 1", 1),
    ("sessions", "STREAM", "SELECT venue, window_start, window_end, count(*) FROM "
     "SESSION(trades, ts, INTERVAL '1 s') GROUP BY 1, 2, 3", 1),
    ("newest", "CTABLE", "SELECT DISTINCT ON (venue) venue, size FROM trades "
     "ORDER BY venue, ts DESC", 1),
    ("best", "CTABLE", "SELECT symbol, sum FROM volume ORDER BY sum DESC, symbol LIMIT 3", 1),
    ("running", "STREAM",
     "SELECT ts, sum(size) OVER (PARTITION BY symbol ORDER BY ts) FROM trades", 0),
    ("running_by_venue", "STREAM",
     "SELECT ts, lag(size) OVER (PARTITION BY venue ORDER BY ts) FROM trades", 1),
    ("rises", "STREAM", "SELECT * FROM trades MATCH_RECOGNIZE (PARTITION BY venue ORDER BY ts "
     "MEASURES a.ts AS began, last(b.size) AS top PATTERN (a b{2,}) "
     "DEFINE b AS size > prev(size))", 1),
    ("silences", "STREAM", "SELECT venue, ts FROM "
     "ON_SILENCE(trades PARTITION BY venue, ts, INTERVAL '1 s')", 1),
    ("titled", "STREAM", "SELECT size, title FROM trades JOIN symbols USING (symbol) "
     "LEFT JOIN sectors USING (sector)", 0),
    ("placed", "STREAM", "SELECT venue, size, city FROM trades LEFT JOIN venues USING (venue)", 1),
    ("by_other_column", "STREAM",
     "SELECT q.bid, s.symbol FROM quotes q JOIN symbols s ON s.sector = q.venue", 1),
    ("noted", "STREAM", "SELECT note, sector FROM notes JOIN symbols USING (symbol)", 1),
    ("charged", "STREAM", "SELECT size, fee FROM trades t "
     "JOIN fees FOR VALID_TIME AS OF t.ts USING (venue)", 1),
    ("quoted", "STREAM",
     f"SELECT size, bid FROM trades t FULL JOIN quotes q ON q.symbol = t.symbol AND {NEAR}", 1),
    ("alike", "STREAM",
     f"SELECT size, t.venue FROM trades t JOIN quotes q ON q.bid = t.size AND {NEAR}", 2),
    ("latest_note", "STREAM", "SELECT size, note FROM trades ASOF LEFT JOIN notes "
     "USING (symbol, ts)", 1),
    ("both_streams", "STREAM", "SELECT symbol FROM trades UNION ALL SELECT symbol FROM quotes", 1),
    ("sector_volume", "CTABLE", "SELECT title, sum(sum) FROM volume JOIN symbols USING (symbol) "
     "JOIN sectors USING (sector) GROUP BY 1", 1),
    ("homes", "CTABLE", "SELECT symbol, city FROM symbols JOIN venues ON venue = sector", 2),
]

QUERIES = [
    "SELECT * FROM symbols",
    "SELECT count(*) FROM symbols",
    "SELECT 1 FROM symbols",
    "SELECT * FROM symbols WHERE symbol = 'symbol number 3'",
    "SELECT * FROM venues WHERE venue IN (1, 2, 3, 99)",
    "SELECT * FROM symbols LEFT JOIN venues ON venue = sector",
    "SELECT * FROM sectors LEFT JOIN venues ON venue = sector",
    "SELECT symbol, sum, title FROM volume JOIN symbols USING (symbol) JOIN sectors USING (sector)",
    "SELECT size, ts FROM retained(trades) ORDER BY size DESC, ts LIMIT 5 OFFSET 2",
    "SELECT venue, avg(price), last(size, ts), count(*) FROM retained(trades) GROUP BY 1",
    "SELECT count(*), sum(size) FROM retained(trades) WHERE size < 0",
    "SELECT window_end, count(*) FROM HOP(retained(trades), ts, INTERVAL '4 s', INTERVAL '10 s') "
    "GROUP BY 1",
    "SELECT DISTINCT ON (venue) venue, ts FROM retained(trades) ORDER BY venue, ts",
    "SELECT symbol FROM volume WHERE sum > (SELECT avg(sum) FROM volume)",
    "SELECT count(*) FROM retained(trades) WHERE ts < watermark('trades')",
    "SELECT venue, fee, _valid_from, _valid_to FROM fees FOR VALID_TIME ALL",
    "SELECT fee FROM fees FOR VALID_TIME AS OF '2025-01-01 00:00:40+00' WHERE venue = 2",
    "SELECT size, fee FROM retained(trades) t "
    "LEFT JOIN fees FOR VALID_TIME AS OF t.ts USING (venue)",
    "WITH RECURSIVE up(n) AS (SELECT min(venue) FROM venues UNION ALL "
    "SELECT venue FROM up JOIN venues ON venue = n + 1) SELECT * FROM up",
]


def at(seconds):
    return START + datetime.timedelta(seconds=seconds)


def define(weir, has_shards):
    weir.sql(TABLES if has_shards else re.sub(r"shards = \d", "shards = 1", TABLES))
    publish = publisher(weir)
    publish("symbols", [[symbol, number % 4] for number, symbol in enumerate(SYMBOLS[1:])])
    publish("venues", [[venue, f"city {venue}"] for venue in range(5)])
    publish("sectors", [[sector, f"sector {sector}"] for sector in range(3)])
    publish("fees", [[venue, venue + step, at(30 * step), None]
                     for step in range(3) for venue in range(5)])
    weir.sql("".join(f"CREATE {kind} {name} AS {query};" for name, kind, query, _ in VIEWS))
    weir.sql("FLUSH")


def publisher(weir):
    requests = weir.requests()

    def publish(topic, events):
        reply = requests.call("publish", topic=topic, events=events)
        assert reply["accepted"] == len(events), reply
    return publish


def load(weir, between=lambda: None):
    dice = random.Random(8)
    for first in range(0, 900, 150):
        publish = publisher(weir)
        ticks = range(first, first + 150)
        publish("trades", [[dice.choice(SYMBOLS), dice.choice([*range(6), None]),
                            dice.randrange(100), str(dice.randrange(10000) / 100), at(tick / 10)]
                           for tick in ticks])
        publish("quotes", [[dice.choice(SYMBOLS), dice.randrange(6), dice.randrange(100),
                            at(tick / 10)] for tick in ticks])
        publish("notes", [[dice.choice(SYMBOLS), f"note {tick}", at(tick / 10)]
                          for tick in ticks[::10]])
        between()
    weir.sql("".join(f"ALTER STREAM {name} ADVANCE WATERMARK TO '2025-01-03';"
                     for name in ["trades", "quotes", "notes"]) + "FLUSH")


def contents(weir, name, kind):
    return Counter(weir.requests().query(
        f"SELECT * FROM retained({name})" if kind == "STREAM" else f"TABLE {name}"))


@pytest.fixture(scope="module")
def plain(module_deploy):
    weir = module_deploy(Up).start()
    define(weir, has_shards=False)
    load(weir)
    return weir


@pytest.fixture(scope="module")
def sharded(module_deploy):
    """Loaded while its agents are killed in turn."""
    weir = module_deploy(Cluster)
    weir.broker.start().wait_ready()
    for name in ["a1", "a2"]:
        weir.add_agent(name)
    define(weir, has_shards=True)
    restarts = iter([("a2", False), ("a1", True), ("a1", False), None, ("a2", True), ("a2", False)])

    def restart():
        if turn := next(restarts):
            weir.agents[turn[0]].restart(cleanly=turn[1])
            wait_until(lambda: weir.sql("SELECT count(*) FROM symbols, venues", status=None)
                       .returncode == 0, lambda: "the shards to be back")
    load(weir, restart)
    return weir


def plan_of(weir, subject):
    return [line for line, in weir.rows(f"EXPLAIN {subject}")]


def moves_in(lines):
    return [line.strip() for line in lines
            if line.strip().startswith(("Gather", "Reshuffle", "Broadcast"))]


@pytest.mark.parametrize("view", VIEWS, ids=lambda view: view[0])
def test_a_view_of_shards_has_the_same_rows_through_crashes(plain, sharded, view):
    name, kind, _, moves = view
    expected = contents(plain, name, kind)
    assert expected and contents(sharded, name, kind) == expected
    assert len(moves_in(plan_of(sharded, name))) == moves, "\n".join(plan_of(sharded, name))


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_of_shards_has_the_same_rows(plain, sharded, query):
    expected = plain.requests().query(query)
    arranged = list if "ORDER BY" in query else Counter
    for name in sharded.names:
        assert expected and arranged(sharded.at(name).requests().query(query)) == arranged(expected)


def test_filters_and_partial_aggregates_run_in_the_shards(sharded):
    lines = plan_of(sharded, "ANALYZE SELECT count(*) FROM retained(trades) WHERE size > 10")
    gather = next(at for at, line in enumerate(lines) if "Gather" in line)
    assert lines[gather].strip() == "Gather from 4 shards (rows=4)"
    assert [line.split()[0] for line in lines[gather + 1:]] == ["Aggregate:", "Filter:", "Scan"]


def test_a_view_sums_up_in_each_shard_before_it_reshuffles(sharded):
    counts = {line.split()[0] + " each" * ("each batch" in line): int(line.split("=")[-1][:-1])
              for line in plan_of(sharded, "ANALYZE by_venue")}
    assert counts["Scan"] == 900
    assert counts["Reshuffle"] == counts["Aggregate each"] <= 6 * 4 * 7


def test_a_look_up_by_key_needs_only_its_shard(cluster):
    weir = cluster("a1", "a2")
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY, n int) WITH (shards = 2)")
    publisher(weir)("t", [[key, key * 2] for key in range(20)])
    weir.agents["a2"].kill()
    requests = weir.requests()
    near = [key for key in range(20)
            if "(shard 0)" in "".join(plan_of(weir, f"SELECT n FROM t WHERE id = {key}"))]
    assert 0 < len(near) < 20
    for key in near:
        assert requests.query("SELECT n FROM t WHERE id = $1", key) == [(key * 2,)]
    with pytest.raises(RequestError, match="57P03: shard 1 of t cannot be read"):
        requests.query("SELECT count(*) FROM t")


def test_all_shards_see_an_unsharded_table_as_of_one_commit(pair, scene):
    scene.sql("""CREATE CTABLE @accounts (id int PRIMARY KEY, balance int);
        CREATE CTABLE @owners (id int PRIMARY KEY) WITH (shards = 4);
        INSERT INTO @accounts SELECT id, 0 FROM generate_series(1, 40) id;
        INSERT INTO @owners SELECT id FROM generate_series(1, 40) id""")
    (pair.directory / "updates.sql").write_text(
        scene.name("UPDATE @accounts SET balance = balance + 1;\n") * 200000)
    writer = pair.spawn("sql", "-q", "-f", pair.directory / "updates.sql")
    query = scene.name("""SELECT min(balance), max(balance), (SELECT max(balance) FROM @accounts)
                          FROM @owners LEFT JOIN @accounts USING (id)""")
    readers, seen = [pair.at(name).requests() for name in pair.names], set()

    def has_seen_many():
        for requests in readers:
            (row,) = requests.query(query)
            assert len(set(row)) == 1, row
            seen.add(row)
        return len(seen) > 40
    wait_until(has_seen_many, lambda: f"more than {len(seen)} states")
    writer.kill()

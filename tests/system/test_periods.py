"""Period predicates, range joins and aggregation over periods, against PostgreSQL's tstzrange.

WEIR_TEST_SEEDS runs more seeds.
"""

import datetime
import itertools
import os
import random
import re
from collections import Counter

import pytest

SEEDS = range(int(os.environ.get("WEIR_TEST_SEEDS", 1)))
COLUMNS = "id int PRIMARY KEY, k int, n int, s timestamptz, e timestamptz"
START = datetime.datetime(2024, 10, 20)

# Each predicate in PostgreSQL's own operators on ranges p and q.
PREDICATES = {
    "OVERLAPS": "{p} && {q}",
    "INTERSECTS": "NOT isempty({p} * {q})",
    "CONTAINS": "{p} @> {q}",
    "DURING": "{p} <@ {q}",
    "EQUALS": "{p} = {q}",
    "PRECEDES": "{p} << {q}",
    "SUCCEEDS": "{p} >> {q}",
    "IMMEDIATELY PRECEDES": "{p} << {q} AND {p} -|- {q}",
    "IMMEDIATELY SUCCEEDS": "{p} >> {q} AND {p} -|- {q}",
    "BEGINS DURING": "{p} &> {q} AND {p} && {q}",
    "ENDS DURING": "{p} &< {q} AND {p} && {q}",
    "CURRENT AT BEGIN OF": "{q} &> {p} AND {p} && {q}",
    "CURRENT AT END OF": "{q} &< {p} AND {p} && {q}",
}
# These mean the same in both systems.
WRITTEN_OUT = [
    "a.s < b.e AND b.s < a.e",
    "b.s BETWEEN a.s AND a.s + INTERVAL '2 days'",
    "a.id < b.id AND a.s <= b.e AND a.e >= b.s",
    "b.s - a.s < INTERVAL '3 days' AND b.s - a.s >= INTERVAL '1 day'",
    "abs(extract(epoch FROM a.s - b.e)) <= 86400",
    "a.n * 0.5 > b.n - 2 AND a.n::text <= b.id::text",
    "a.n::float8 >= b.n",
    "(a.e IS NULL OR b.s < a.e) AND (a.s < b.e OR b.e IS NULL OR a.s IS NULL)",
    "(a.n IS NULL OR b.s < a.e) AND (a.s < b.e OR a.n < b.n)",
    "CASE WHEN a.n = 0 THEN false ELSE 6 / a.n < b.n END AND a.s > b.s",
    "(a.s, a.e) OVERLAPS (b.s, b.e)",
    "(b.s, INTERVAL '2 days') OVERLAPS (a.e, a.s)",
]
JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
CALLS = ("count(*) AS c, sum(n) AS total, min(n) AS least, max(n::text) AS most, "
         "count(DISTINCT n) AS kinds, count(*) FILTER (WHERE n > 1) AS large, "
         "sum(n::float8) AS floats, string_agg(n::text, ',' ORDER BY n) AS listed")


def range_of(alias):
    """An empty or backwards period is in no relation, like a NULL range."""
    s, e = f"{alias}.s", f"{alias}.e"
    return f"(CASE WHEN ({s} >= {e}) IS NOT TRUE THEN tstzrange({s}, {e}) END)"


def conditions(period_of):
    """Pairs of a condition on a and b in Weir, and the same in PostgreSQL."""
    for phrase, meaning in PREDICATES.items():
        yield (f"{period_of('a')} {phrase} {period_of('b')}",
               meaning.format(p=range_of("a"), q=range_of("b")))
    yield (f"{period_of('a')} CONTAINS '2024-10-20'::date + b.n * 3",
           f"{range_of('a')} @> ('2024-10-20'::date + b.n * 3)::timestamptz")


def written_period(alias):
    return f"PERIOD({alias}.s, {alias}.e)"


def day(number):
    return f"'{START + datetime.timedelta(days=number)}+00'"


def random_rows(dice, ids, open_ends=True):
    def row(key):
        start = dice.randrange(30) / 2
        ends = [day(start), day(start + dice.choice([-1, 0, 0.5, 1, 1, 2, 3, 9]))]
        ends = ["NULL" if open_ends and dice.random() < 0.1 else end for end in ends]
        k, n = dice.choice(["NULL", 1, 1, 1, 2]), dice.choice(["NULL", 0, 1, 2, 3])
        return f"({key}, {k}, {n}, {ends[0]}, {ends[1]})"

    return ", ".join(row(key) for key in ids)


def bag(rows):
    return Counter(tuple(None if cell is None else str(cell) for cell in row) for row in rows)


def run_on_both(weir, postgres, script):
    postgres.sql(script)
    weir.sql(script)


def join_queries(pairs, sides="a {} b"):
    """PostgreSQL has no FULL JOIN without an equality, so it is given one that always holds."""
    for (ours, theirs), join, key in itertools.product(pairs, JOINS, ["", "a.k = b.k AND "]):
        select = "SELECT a.id AS a, b.id AS b FROM"
        yield (f"{select} {sides.format(join)} ON {key}{ours}",
               f"{select} a {join} b ON a.id * 0 = b.id * 0 AND {key}{theirs}")


def all_conditions():
    return [*conditions(written_period), *((text, text) for text in WRITTEN_OUT)]


def fill(weir, postgres, dice, rows):
    run_on_both(weir, postgres, "".join(
        f"CREATE TABLE {name} ({COLUMNS}); INSERT INTO {name} VALUES "
        f"{random_rows(dice, range(rows))};" for name in "ab"))


@pytest.mark.parametrize("seed", SEEDS)
def test_predicates_and_finite_joins_agree_with_postgres(weir, postgres, seed):
    fill(weir, postgres, random.Random(seed), 50)
    requests = weir.requests()
    for ours, theirs in conditions(written_period):
        query = "SELECT a.id, b.id, (({}) IS TRUE)::int FROM a, b"
        assert bag(requests.query(query.format(ours))) == bag(postgres.rows(query.format(theirs)))
    for text in WRITTEN_OUT[-2:]:
        query = f"SELECT a.id, b.id, ({text})::int FROM a, b"
        assert bag(requests.query(query)) == bag(postgres.rows(query)), text
    for ours, theirs in join_queries(all_conditions()):
        assert bag(requests.query(ours)) == bag(postgres.rows(theirs)), ours
    for ours, theirs in all_conditions():
        query = "SELECT id FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE a.k = b.k AND {})"
        assert bag(requests.query(query.format(ours))) == bag(postgres.rows(query.format(theirs)))


def assert_views_follow(requests, postgres, views, cause):
    requests.call("exec", sql="FLUSH")
    for i, (ours, theirs) in enumerate(views):
        kept = requests.query(f"SELECT * FROM v{i}")
        assert bag(kept) == bag(postgres.rows(theirs)), f"{ours} after {cause}"


def create_views(weir, views):
    weir.sql("".join(f"CREATE CTABLE v{i} AS {ours};" for i, (ours, _) in enumerate(views)))


@pytest.mark.parametrize("seed", SEEDS)
def test_views_of_range_joins_follow_random_writes(weir, postgres, seed):
    dice = random.Random(seed)
    fill(weir, postgres, dice, 20)
    views = [dice.choice(list(join_queries([pair]))) for pair in all_conditions()]
    create_views(weir, views)
    requests = weir.requests()
    for _ in range(12):
        table = dice.choice("ab")
        write = dice.choice([
            f"INSERT INTO {table} VALUES {random_rows(dice, dice.sample(range(30), 8))} ON "
            "CONFLICT (id) DO UPDATE SET k = excluded.k, s = excluded.s, e = excluded.e",
            f"UPDATE {table} SET e = e + INTERVAL '1 day', n = 3 - n WHERE id % 3 = 0",
            f"DELETE FROM {table} WHERE id % 5 = {dice.randrange(5)}"])
        postgres.sql(write)
        requests.call("exec", sql=write)
        assert_views_follow(requests, postgres, views, write)
    assert requests.query("SELECT * FROM retained(weir.rejected)") == []


def join_counts(weir, subject):
    plan = [row[0] for row in weir.rows(f"EXPLAIN ANALYZE {subject}")]
    line, = (line for line in plan if "pairs tried" in line)
    assert "by range index" in line
    return tuple(map(int, re.search(r"rows=(\d+), pairs tried=(\d+)", line).groups()))


def test_a_join_on_one_hot_key_tries_only_the_pairs_that_it_gives(weir):
    """Most periods last three minutes. A few last for ever, which defeats a plain sorted index."""
    count = 5000
    weir.sql("".join(
        f"""CREATE CTABLE {name} ({COLUMNS}); CREATE INDEX ON {name} (k);
            INSERT INTO {name} SELECT i, 1, i, to_timestamp(60 * i),
                CASE WHEN i > 3 THEN to_timestamp(60 * i + 180) END
            FROM generate_series(1, {count}) i;""" for name in "ab"))
    narrow = [f"PERIOD(a.s, a.e) {phrase} PERIOD(b.s, b.e)" for phrase in PREDICATES
              if not re.search("EQUALS|PRECEDES|SUCCEEDS", phrase)]
    narrow += ["PERIOD(a.s, a.e + INTERVAL '4990 min') PRECEDES PERIOD(b.s, b.e)",
               "(b.e IS NULL OR a.s < b.e) AND (a.e IS NULL OR b.s < a.e)",
               "a.id < b.id + 9999 AND a.s < b.e AND b.s < a.e", "b.n BETWEEN a.n - 2 AND a.n + 2",
               "b.s - a.s < INTERVAL '3 min' AND b.s - a.s >= INTERVAL '1 min'"]
    for condition, key in itertools.product(narrow, ["", "a.k = b.k AND "]):
        query = f"SELECT count(*) FROM a JOIN b ON {key}{condition}"
        given, tried = join_counts(weir, query)
        assert tried == given < 20 * count, query
    query = f"SELECT id FROM a WHERE EXISTS (SELECT * FROM b WHERE a.k = b.k AND {narrow[0]})"
    given, tried = join_counts(weir, query)
    assert tried == given < 20 * count

    weir.sql(f"""CREATE CTABLE v AS SELECT count(*) FROM a FULL JOIN b ON a.k = b.k AND {narrow[0]};
                 FLUSH""")
    _, before = join_counts(weir, "v")
    assert before == int(weir.value("SELECT * FROM v"))
    weir.sql("DELETE FROM b WHERE id = 1000; FLUSH")
    assert join_counts(weir, "v")[1] - before == 5 + 3


def steps_in_postgres(keys, calls, span="tstzrange(NULL, NULL)"):
    """Aggregates each stretch between two edges, and merges the ranges of equal results."""
    names = ", ".join(keys + re.findall(r"AS (\w+)", calls))
    return f"""
        WITH t AS (SELECT k, n, {range_of('a')} * {span} AS p FROM a),
        edges AS (SELECT lower(p) AS at FROM t UNION SELECT upper(p) FROM t UNION SELECT NULL),
        pieces AS (SELECT tstzrange(at, lead(at) OVER (ORDER BY at NULLS FIRST)) AS piece
                   FROM edges),
        results AS (SELECT {', '.join(keys + ['piece', calls])} FROM pieces JOIN t ON p && piece
                    GROUP BY {', '.join(keys + ['piece'])}),
        steps AS (SELECT unnest(range_agg(piece)) AS step, {names} FROM results GROUP BY {names})
        SELECT lower(step), upper(step), {names} FROM steps"""


STEP_CASES = list(itertools.product([[], ["k"]], [CALLS, "max(n) AS most", "count(*) AS c"]))


@pytest.mark.parametrize("seed", SEEDS)
def test_step_functions_agree_with_postgres(weir, postgres, seed):
    fill(weir, postgres, random.Random(seed), 25)
    for keys, calls in STEP_CASES:
        query = (f"SELECT s, e, {', '.join(keys + [calls])} FROM a "
                 f"GROUP BY {', '.join(['PERIOD(s, e)'] + keys)}")
        assert bag(weir.rows(query)) == bag(postgres.rows(steps_in_postgres(keys, calls))), query


def test_steps_and_moments_may_be_longer_than_a_batch(weir):
    rows = weir.rows("""
        SELECT k, extract(epoch FROM s)::int, extract(epoch FROM e)::int, count(*), max(i)
        FROM (SELECT i % 2 AS k, 7 AS i, to_timestamp(i / 2 * (i % 2)) AS s,
                     to_timestamp(i / 2 * (i % 2) + 1) AS e FROM generate_series(0, 19999) i) t
        GROUP BY k, PERIOD(s, e) ORDER BY k""")
    assert rows == [("0", "0", "1", "10000", "7"), ("1", "0", "10000", "1", "7")]


# A window's arguments after the period, and its edges on the zone's clock, for each start `w`.
WINDOWS = [
    ("TUMBLE", "INTERVAL '1 day'", "UTC", "1 day", "w", "w + INTERVAL '1 day'"),
    ("TUMBLE", "INTERVAL '1 day'", "Europe/Berlin", "1 day", "w", "w + INTERVAL '1 day'"),
    ("TUMBLE", "INTERVAL '1 month'", "America/New_York", "1 month", "w", "w + INTERVAL '1 month'"),
    ("HOP", "INTERVAL '1 day', INTERVAL '3 days'", "Asia/Kolkata", "1 day", "w",
     "w + INTERVAL '3 days'"),
    ("HOP", "INTERVAL '1 month', INTERVAL '2 months'", "UTC", "1 month", "w",
     "w + INTERVAL '2 months'"),
    ("CUMULATE", "INTERVAL '6 hours', INTERVAL '1 day'", "Europe/Berlin", "6 hours",
     "date_trunc('day', w)", "w + INTERVAL '6 hours'"),
    ("CUMULATE", "INTERVAL '1 day', INTERVAL '1 month'", "Europe/Berlin", "1 day",
     "date_trunc('month', w)", "w + INTERVAL '1 day'"),
]


def window_queries(source, period, span="tstzrange(NULL, NULL)"):
    select = ("SELECT k, extract(epoch FROM window_start)::bigint AS since, "
              "extract(epoch FROM window_end)::bigint AS until, count(*), sum(n), min(n) FROM {} "
              "GROUP BY k, window_start, window_end")
    for name, lengths, zone, slide, start, end in WINDOWS:
        yield (select.format(f"{name}({source}, {period}, {lengths}, zone => '{zone}')"),
               select.format(f"""(
                   SELECT ({start}) AT TIME ZONE '{zone}' AS window_start,
                          ({end}) AT TIME ZONE '{zone}' AS window_end
                   FROM generate_series('2024-08-01'::timestamp, '2025-01-01', '{slide}') w) windows
                   JOIN a ON {range_of('a')} * {span} && tstzrange(window_start, window_end)"""))


@pytest.mark.parametrize("seed", SEEDS)
def test_windows_over_periods_agree_with_postgres_and_follow_writes(weir, postgres, seed):
    dice = random.Random(seed)
    run_on_both(weir, postgres, f"""CREATE TABLE a ({COLUMNS});
        INSERT INTO a VALUES {random_rows(dice, range(40), open_ends=False)}""")
    queries = list(window_queries("a", "PERIOD(s, e)"))
    for ours, theirs in queries:
        assert bag(weir.rows(ours)) == bag(postgres.rows(theirs)), ours
    create_views(weir, queries)
    run_on_both(weir, postgres, """UPDATE a SET e = e + INTERVAL '30 hours' WHERE id % 3 = 0;
                                   DELETE FROM a WHERE id % 4 = 0""")
    assert_views_follow(weir.requests(), postgres, queries, "the writes")


def write_history(requests, dice, table):
    """One write at a random place in valid time."""
    start = dice.randrange(30) / 2
    s, e = day(start), day(start + dice.choice([0.5, 1, 2, 5]))
    s, e = dice.choice(["'-infinity'"] + [s] * 8), dice.choice(["NULL"] + [e] * 4)
    key, portion = dice.randrange(8), f"FOR PORTION OF VALID_TIME FROM {s} TO {e}"
    upsert = (f"UPSERT INTO {table} (id, k, n, _valid_from, _valid_to) "
              f"VALUES ({key}, {dice.randrange(2)}, {dice.randrange(4)}, {s}, {e})")
    write = dice.choice([upsert] * 4 + [f"UPDATE {table} {portion} SET n = 3 - n WHERE id = {key}",
                                        f"DELETE FROM {table} {portion} WHERE id = {key}"])
    requests.call("exec", sql=write)
    return write


def copy_versions(requests, postgres):
    for table in "ab":
        rows = requests.query(f"""SELECT id, k, n, nullif(_valid_from, '-infinity')::text,
                                         _valid_to::text FROM {table} FOR VALID_TIME ALL""")
        postgres.sql(f"DELETE FROM {table}; INSERT INTO {table} VALUES "
                     + ", ".join(["%s"] * len(rows)), list(map(tuple, rows)))


@pytest.mark.parametrize("seed", SEEDS)
def test_valid_time_is_joined_and_aggregated_as_postgres_does_its_ranges(weir, postgres, seed):
    dice, requests = random.Random(seed), weir.requests()
    for table in "ab":
        postgres.sql(f"CREATE TABLE {table} (id int, k int, n int, s timestamptz, e timestamptz)")
        weir.sql(f"CREATE CTABLE {table} (id int PRIMARY KEY, k int, n int) WITH (history = true)")
        for _ in range(30):
            write_history(requests, dice, table)
    copy_versions(requests, postgres)

    joins = list(join_queries(conditions(lambda alias: f"{alias}.VALID_TIME"),
                              "a FOR VALID_TIME ALL {} b FOR VALID_TIME ALL"))
    since, until = day(2.25), day(12.25)
    source, span = f"a FOR VALID_TIME FROM {since} TO {until}", f"tstzrange({since}, {until})"
    windows = list(window_queries(source, "VALID_TIME", span))
    for ours, theirs in joins + windows:
        assert bag(requests.query(ours)) == bag(postgres.rows(theirs)), ours
    for (keys, calls), (read, *within) in itertools.product(
            STEP_CASES, [["a FOR VALID_TIME ALL"], [source, span]]):
        query = (f"SELECT nullif(_valid_from, '-infinity'), _valid_to, {', '.join(keys + [calls])} "
                 f"FROM {read} GROUP BY {', '.join(keys + ['VALID_TIME'])}")
        expected = postgres.rows(steps_in_postgres(keys, calls, *within))
        assert bag(weir.rows(query)) == bag(expected), query

    views = dice.sample(joins, 15) + windows
    create_views(weir, views)
    for _ in range(10):
        write = write_history(requests, dice, dice.choice("ab"))
        copy_versions(requests, postgres)
        assert_views_follow(requests, postgres, views, write)
    assert requests.query("SELECT * FROM retained(weir.rejected)") == []

"""SUPPOSE gives the answers that the same writes give once they are really made."""

import os
import random

import pytest

from harness import RequestError, Up
from harness.mirroring import Source

ROUNDS = int(os.environ.get("WEIR_ROUNDS", "25"))

SCHEMA = """
CREATE CTABLE owners (id int PRIMARY KEY, team text NOT NULL, weight int) WITH (agent = 'AGENT');
CREATE CTABLE rents (id int PRIMARY KEY, rent int, note text) WITH (history = true, agent = 'a1');
CREATE CTABLE marks (id int PRIMARY KEY, day date, mark int)
  WITH (history = true, valid_from = 'day', agent = 'AGENT');
CREATE VIEW owned AS SELECT team, rent FROM rents JOIN owners USING (id);
CREATE CTABLE teams AS SELECT team, sum(weight) AS weight FROM owners GROUP BY team;
CREATE CTABLE heavy AS SELECT weight FROM teams WHERE weight > 3;
CREATE CTABLE versions AS SELECT id, count(*) AS n FROM rents FOR VALID_TIME ALL GROUP BY id;
CREATE CTABLE daily RHYTHM INTERVAL '1 day' AS
  SELECT id % 2 AS side, sum(rent) AS rent
  FROM rents FOR VALID_TIME FROM rhythm_start TO rhythm_end GROUP BY 1;
CREATE CTABLE weekly RHYTHM INTERVAL '7 days' AS
  SELECT count(*) AS n, sum(rent) AS rent
  FROM daily FOR VALID_TIME FROM rhythm_start - INTERVAL '2 days' TO rhythm_end;
CREATE CTABLE by_team RHYTHM INTERVAL '3 days' AS
  SELECT team, max(rent) AS rent
  FROM rents FOR VALID_TIME AS OF rhythm_start JOIN owners USING (id) GROUP BY team;
"""

# These read only histories, and take a FOR SYSTEM_TIME clause.
TIMED_QUERIES = [
    "SELECT *, _valid_from, _valid_to FROM rents {} FOR VALID_TIME ALL",
    "SELECT *, _valid_from, _valid_to FROM marks {} FOR VALID_TIME ALL",
    "SELECT count(*) FROM rents {} FOR VALID_TIME FROM '2020-01-10' TO '2020-01-15'",
    "SELECT rent FROM rents {} FOR VALID_TIME AS OF '2020-01-12' WHERE id = 2",
    "SELECT * FROM marks {}",
    "SELECT m.id, day, rent FROM marks {0} FOR VALID_TIME ALL m"
    " LEFT JOIN rents {0} FOR VALID_TIME AS OF m._valid_from r ON r.id = m.id",
    "SELECT *, _valid_from, _valid_to FROM daily {} FOR VALID_TIME ALL",
    "SELECT *, _valid_from FROM weekly {} FOR VALID_TIME ALL WHERE n > 0",
]
QUERIES = [each.format("") for each in TIMED_QUERIES] + [
    "SELECT * FROM owners",
    "SELECT * FROM owners WHERE id IN (1, 3)",
    "SELECT id, (SELECT mark FROM marks m WHERE m.id = o.id) FROM owners o",
    "SELECT * FROM heavy",
    "SELECT * FROM versions",
    "SELECT *, _valid_from FROM by_team FOR VALID_TIME ALL",
]


class Session:
    def __init__(self, client):
        self.requests = client.requests()

    def run(self, sql):
        return self.requests.call("exec", sql=sql)

    def rows(self, sql, *params):
        return sorted(self.requests.query(sql, *params), key=repr)


def supposing(writes, query):
    return f"SUPPOSE ({'; '.join(writes)}) {query}"


def random_write(dice, only_histories):
    def day(number):
        return f"'2020-01-{number:02}'"

    key, number, start = dice.randrange(5), dice.randrange(9), dice.randrange(1, 25)
    begin, end = day(start), day(start + dice.randrange(1, 7))
    portion = f"FOR PORTION OF VALID_TIME FROM {begin} TO {end}"
    into = "INTO rents (id, rent, _valid_from, _valid_to)"
    writes = [
        f"UPSERT {into} VALUES ({key}, {number}, {begin}, {end}), (2, 1, {begin}, {end})",
        f"UPSERT INTO rents (id, note, _valid_from, _valid_to)"
        f" VALUES ({key}, 'note {number} that is not short', {begin}, {end})",
        f"INSERT {into} VALUES ({key}, {number}, {begin}, {end}) ON CONFLICT DO NOTHING",
        f"INSERT {into} VALUES ({key}, {number}, {begin}, {end})"
        f" ON CONFLICT (id) DO UPDATE SET rent = rents.rent + excluded.rent",
        f"UPSERT {into} SELECT side + 5, rent % 9, {begin}, {end}"
        f" FROM daily FOR VALID_TIME AS OF {day(dice.randrange(1, 25))}",
        f"UPDATE rents {portion} SET rent = rent + 1 WHERE rent < {number}",
        f"UPDATE rents {portion} SET id = 4 - id WHERE id <= 4",
        f"DELETE FROM rents {portion} WHERE id >= {key}",
        f"UPSERT INTO marks VALUES ({key}, {begin}, {number})",
        f"DELETE FROM marks {portion} WHERE mark = {number}",
    ]
    if not only_histories:
        writes += [
            f"UPSERT INTO owners VALUES ({key}, '{dice.choice('xyz')}', {number})",
            f"INSERT INTO owners VALUES ({key}, 'x', 1)"
            f" ON CONFLICT (id) DO UPDATE SET weight = owners.weight + 1",
            f"UPDATE owners SET weight = (SELECT count(*) FROM heavy) WHERE id = {key}",
            f"DELETE FROM owners WHERE weight = {number}",
        ]
    return dice.choice(writes)


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_supposed_writes_give_the_answers_of_real_ones_and_leave_no_trace(cluster, agent):
    weir = cluster("a1", "a2", args=["--recent-bytes", "2048"]).at("a1")
    weir.sql(SCHEMA.replace("AGENT", agent))
    session, dice = Session(weir), random.Random(agent)
    before = [session.rows(query) for query in QUERIES]
    situations, changed = [], set()
    for turn in range(ROUNDS):
        writes = [random_write(dice, turn % 2) for _ in range(dice.randint(1, 4))]
        supposed = [session.rows(supposing(writes, query)) for query in QUERIES]
        assert [session.rows(query) for query in QUERIES] == before, writes
        ((then,),) = session.rows("SELECT now()::text")
        for write in writes:
            session.run(write)
            session.run("FLUSH")
        real = [session.rows(query) for query in QUERIES]
        for query, got, expected, old in zip(QUERIES, supposed, real, before):
            assert got == expected, supposing(writes, query)
            changed |= {query} if expected != old else set()
        before = real
        if turn % 2:
            situations.append((then, writes, real))
    assert changed == set(QUERIES)

    for then, writes, real in situations:
        for query, expected in zip(TIMED_QUERIES, real):
            past = supposing(writes, query.format(f"FOR SYSTEM_TIME AS OF '{then}'"))
            assert session.rows(past) == expected, past


@pytest.fixture(scope="module")
def weir(module_deploy):
    made = module_deploy(Up).start()
    made.sql("""
        CREATE CTABLE rates (id int PRIMARY KEY, rate int NOT NULL) WITH (history = true);
        CREATE CTABLE names (id int PRIMARY KEY, name text NOT NULL);
        CREATE STREAM orders (id int);
        CREATE VIEW named AS SELECT name, rate FROM rates JOIN names USING (id);
        CREATE CTABLE ordered AS
          SELECT name, count(*) AS n FROM orders JOIN names USING (id) GROUP BY name;
        CREATE CTABLE stacked AS SELECT sum(n) AS n FROM ordered;
        CREATE CTABLE total WITH (history = true) AS SELECT sum(rate) AS rate FROM rates;
        CREATE CTABLE yearly RHYTHM INTERVAL '1 year' AS
          SELECT sum(100 / rate) AS x FROM rates FOR VALID_TIME AS OF rhythm_start;
        INSERT INTO names VALUES (1, 'one'), (2, 'two');
        INSERT INTO orders VALUES (1);
    """)
    made.pub("rates", "--system-time", "2021-01-01", text="id,rate\n1,10\n2,20\n")
    made.pub("rates", "--system-time", "2022-06-01", text="id,rate\n1,50\n")
    made.sql("FLUSH")
    return made


def test_a_script_keeps_the_writes_together_and_a_plain_view_follows_them(weir):
    assert weir.rows("""
        suppose (UPDATE rates SET rate = rate + 1;  -- ); not the end
                 UPDATE names SET name = ');' WHERE id = 1;)
        SELECT * FROM named ORDER BY rate;
    """) == [("two", "21"), (");", "51")]
    assert "Scan" in weir.sql("EXPLAIN ANALYZE SUPPOSE (TRUNCATE names; TRUNCATE rates) "
                              "SELECT * FROM named;").stdout


def test_each_system_time_has_the_writes_as_if_they_were_made_then(weir):
    assert weir.rows("""
        SUPPOSE (UPDATE rates SET rate = rate * 2 WHERE id = 1)
        SELECT a.rate, a._valid_from, a._system_from, b.rate, (SELECT rate FROM total)
        FROM rates FOR SYSTEM_TIME AS OF '2022-01-01' a JOIN rates b USING (id) WHERE id = 1
    """) == [("20", "2022-01-01 00:00:00+00", "2022-01-01 00:00:00+00", "100", "120")]


def test_a_write_takes_parameters_and_reads_the_stored_past(weir):
    assert Session(weir).rows("""
        SUPPOSE (TRUNCATE rates;
                 INSERT INTO rates SELECT id, rate + $1 FROM rates FOR SYSTEM_TIME AS OF $2)
        SELECT sum(rate) FROM rates""", 1, "2022-01-01") == Session(weir).rows("SELECT 32::bigint")


def test_a_write_to_many_keys_keeps_the_rest_of_their_history(weir):
    weir.sql("""CREATE CTABLE many (id int PRIMARY KEY, n int) WITH (history = true);
                INSERT INTO many (id, n, _valid_from)
                  SELECT id, 1, '2020-01-01' FROM generate_series(1, 10000) id""")
    assert weir.rows("""
        SUPPOSE (UPDATE many FOR PORTION OF VALID_TIME FROM '2021-01-01' TO NULL SET n = 2
                   WHERE id <= 6000;
                 DELETE FROM many FOR PORTION OF VALID_TIME FROM NULL TO NULL WHERE id > 5000
                   AND id <= 9000)
        SELECT n, count(*) FROM many FOR VALID_TIME ALL GROUP BY n ORDER BY n
    """) == [("1", "6000"), ("2", "5000")]


def test_a_rhythm_is_computed_whole_for_a_time_before_it_was_made(weir):
    weir.sql("""CREATE CTABLE later RHYTHM INTERVAL '1 year' AS
                  SELECT sum(rate) FROM rates FOR VALID_TIME AS OF rhythm_start; FLUSH""")
    assert weir.rows("""
        SUPPOSE (DELETE FROM rates FOR PORTION OF VALID_TIME FROM '2023-01-01' TO NULL WHERE id = 9)
        SELECT sum FROM later FOR SYSTEM_TIME AS OF '2023-02-01' FOR VALID_TIME ALL
        ORDER BY _valid_from""") == [("30",), ("30",), ("70",)]


def test_a_view_follows_a_table_that_was_altered_after_it_was_made(weir):
    assert weir.rows("""
        CREATE CTABLE old (junk int, id int PRIMARY KEY, n int) WITH (history = true);
        INSERT INTO old (id, n, _valid_from) VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-01');
        CREATE CTABLE summed AS SELECT sum(n) FROM old;
        CREATE CTABLE beats RHYTHM INTERVAL '1 year' AS
          SELECT sum(n) FROM old FOR VALID_TIME AS OF rhythm_end;
        ALTER CTABLE old DROP COLUMN junk;
        ALTER CTABLE old ADD COLUMN step int DEFAULT 10;
        ALTER CTABLE old RENAME COLUMN n TO m;
        ALTER CTABLE old RENAME TO renamed;
        FLUSH;
        SUPPOSE (UPDATE renamed SET m = m + step WHERE id = 1) SELECT * FROM summed, beats
    """) == [("13", "13")]


def test_a_mirror_takes_supposed_writes_and_the_database_keeps_its_rows(up, upstream):
    weir = up()
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
    source = Source(weir, upstream)
    weir.sql(source.statement("t"))
    assert weir.value("SUPPOSE (UPDATE t SET n = 10 WHERE id = 1) SELECT sum(n) FROM t") == 12
    source.check("t")


@pytest.mark.parametrize("statement, message", [
    ("(TRUNCATE names) SELECT * FROM stacked", '"ordered" would hold, as it met a stream'),
    ("(TRUNCATE rates) SELECT * FROM total FOR VALID_TIME ALL", "when each change arrived"),
    ("(TRUNCATE rates) SELECT * FROM rates FOR SYSTEM_TIME ALL", "not over a range"),
    ("(TRUNCATE names) SELECT * FROM orders", "needs a query that ends"),
    ("(TRUNCATE names) SELECT * FROM names EMIT CHANGES", "needs a query that ends"),
    ("(INSERT INTO orders VALUES (1)) SELECT 1", "is a stream"),
    ("(TRUNCATE total) SELECT 1", "is a view"),
    ("(INSERT INTO names VALUES (1, 'again')) SELECT 1", "supposed write to names: duplicate"),
    ("(INSERT INTO rates VALUES (1, 1)) SELECT * FROM rates", "supposed write to rates"),
    ("(UPDATE rates SET rate = NULL) SELECT * FROM rates", "null"),
    ("(UPSERT INTO rates (id, rate, _valid_to) VALUES (1, 1, '2000-01-01')) SELECT 1", "must end"),
    ("(UPSERT INTO rates (id, rate, _valid_from) VALUES (1, 0, '2021-01-01')) TABLE yearly",
     "in the view yearly: division by zero"),
    ("(SELECT 1) SELECT 1", "SUPPOSE takes INSERT"),
    ("TRUNCATE names SELECT 1", r'expected "\("'),
    ("() SELECT 1", "SUPPOSE takes INSERT"),
    ("(TRUNCATE names) TRUNCATE rates", "a query must follow"),
])
def test_what_cannot_be_supposed_is_refused_with_the_reason(weir, statement, message):
    with pytest.raises(RequestError, match=message):
        Session(weir).rows(f"SUPPOSE {statement}")


def test_a_view_over_a_stream_is_read_as_it_is_if_no_write_reaches_it(weir):
    assert weir.rows("SUPPOSE (TRUNCATE rates) SELECT * FROM ordered") == [("one", "1")]

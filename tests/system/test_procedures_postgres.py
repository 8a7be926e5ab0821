"""Procedures, with a real PostgreSQL as the judge.

The scripts in sql/procedures/ run on both systems, which must agree after each statement in its
rows, notices and SQLSTATE, and in the tables. `--! CODE` follows a statement that is meant to fail.
"""

import contextlib
import random
import re
from collections import Counter
from pathlib import Path

import psycopg2
import pytest
from generator.queries import Queries
from generator.tables import Table
from harness import Up

SCRIPTS = sorted((Path(__file__).parent / "sql" / "procedures").glob("*.sql"))

SETUP = """
    CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, tag text DEFAULT 'new');
    CREATE TABLE u (id int PRIMARY KEY, t_id int, price numeric(6,2), code varchar(4));
    CREATE INDEX ON u (t_id);
    INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'a tag too long to lie inline'), (3, 20, NULL);
    INSERT INTO u VALUES (1, 1, 1.5, 'x'), (2, 1, 2.25, 'y'), (3, 2, NULL, 'x'), (4, NULL, 9, '')"""

IN_EITHER_WAY = pytest.mark.parametrize("begins", [False, True], ids=["alone", "after BEGIN"])


def statements(script):
    """Each statement, with the SQLSTATE that it should fail with, or ''."""
    text = re.sub(r"^-- .*\n", "", script.read_text(), flags=re.M)
    return re.findall(r"(\w(?:\$\$.*?\$\$|[^;])*);\n(?:--! (\w+)\n)?", text, flags=re.S)


def connect(dsn):
    connection = psycopg2.connect(dsn)
    connection.autocommit = True
    return contextlib.closing(connection)


def rows_of(cursor, sql):
    cursor.execute(sql)
    return cursor.fetchall()


def answer(connection, sql, begins):
    cursor, seen = connection.cursor(), {"code": ""}
    if begins:
        cursor.execute("BEGIN")
    connection.notices = []
    try:
        cursor.execute(sql)
        seen["notices"] = [notice.split("\n")[0] for notice in connection.notices]
        if cursor.description:
            seen["result"] = [column[:2] for column in cursor.description], cursor.fetchall()
    except psycopg2.Error as failure:
        seen["code"] = failure.pgcode
        if failure.pgcode == "P0001":
            seen["message"] = failure.diag.message_primary
        print(failure)
    if begins:
        cursor.execute("COMMIT")
    return seen | {table: rows_of(cursor, f"SELECT * FROM {table} ORDER BY id") for table in "tu"}


@IN_EITHER_WAY
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_does_what_it_does_in_postgresql(weir, postgres, script, begins):
    with connect(weir.dsn) as ours, connect(postgres.dsn) as theirs:
        for connection in ours, theirs:
            connection.cursor().execute(SETUP)
        for sql, code in statements(script):
            is_wrapped = begins and sql.startswith(("CALL", "DO"))
            expected = answer(theirs, sql, is_wrapped)
            assert expected["code"] == code, sql
            assert answer(ours, sql, is_wrapped) == expected, sql


@pytest.fixture(scope="module")
def shared_weir(module_deploy):
    return module_deploy(Up).start()


LITERAL = re.compile(r"'[^']*'::(text|float8|timestamptz)\b|NULL::(int|text|float8|boolean)\b"
                     r"|(?<=LIMIT )\d+")


def as_procedure(sql, columns):
    """One that gives the query's rows, with variables in the place of its constants."""
    variables = {}
    body = LITERAL.sub(lambda found: variables.setdefault(found[0], f"v{len(variables)}"), sql)
    declared = "".join(f"{name} {text.partition('::')[2] or 'int'} := {text}; "
                       for text, name in variables.items())
    results = ", ".join(f"r{at} {column['type']}" for at, column in enumerate(columns))
    return (f"CREATE OR REPLACE PROCEDURE generated() RETURNS TABLE ({results}) "
            f"WITH (time_limit = '1 min') AS $$ DECLARE {declared} "
            f"BEGIN RETURN QUERY {body}; END $$")


@pytest.mark.parametrize("seed", range(2))
def test_a_generated_query_gives_the_same_rows_in_a_procedure(weir, seed):
    dice, requests, compared = random.Random(seed), weir.requests(), 0
    tables = [Table(dice, "a", 20), Table(dice, "b", 12), Table(dice, "c", 6),
              Table(dice, "big", 5000)]
    for table in tables:
        requests.call("exec", sql=table.definition(" WITH (agent = 'a1')"))
        requests.call("exec", sql=table.write(table.size * 7 // 8).weir_sql)
        requests.call("exec", sql=f"CREATE INDEX ON {table.name} ({table.columns[1].sql})")
    for _ in range(40):
        query = Queries(dice, tables, is_pull=True).whole()
        arranged = list if query.is_ordered else Counter
        opened = requests.call("open", sql=query.sql)
        requests.call("close", cursor=opened["cursor"])
        requests.call("exec", sql=as_procedure(query.sql, opened["columns"]))
        for before, after in ("FLUSH", "FLUSH"), ("BEGIN", "COMMIT"):
            requests.call("exec", sql=before)
            requests.call("exec", sql=dice.choice(tables[:3]).write(3).weir_sql)
            expected = requests.query(query.sql)
            assert arranged(requests.query("CALL generated()")) == arranged(expected), query.sql
            requests.call("exec", sql=after)
            compared += bool(expected)
    assert compared > 40


MERGES = [
    """WHEN MATCHED AND s.n + m.n = 0 THEN DELETE
       WHEN MATCHED THEN UPDATE SET n = s.n + m.n, tag = coalesce(m.tag, s.tag)
       WHEN NOT MATCHED THEN INSERT VALUES (m.item, m.n, m.tag)""",
    """WHEN NOT MATCHED AND m.n < 0 THEN DO NOTHING
       WHEN MATCHED AND m.tag IS NULL THEN DO NOTHING
       WHEN NOT MATCHED THEN INSERT (n, id) VALUES (n * 2, item)
       WHEN MATCHED AND s.tag < m.tag THEN UPDATE SET tag = DEFAULT, n = 6 / (s.n + m.n)
       WHEN MATCHED AND s.n > (SELECT min(k.n) FROM stock k) THEN DELETE""",
    """WHEN MATCHED THEN UPDATE SET id = s.id + m.n
       WHEN NOT MATCHED THEN INSERT VALUES (m.item, m.n, DEFAULT)""",
]


@pytest.mark.parametrize("number, on", [
    (0, "s.id = m.item"), (1, "s.id = m.item"), (2, "s.id = m.item"),
    (0, "s.id % 3 = m.item"), (0, "s.tag = m.tag AND s.id <= item")])
def test_a_continuous_merge_is_a_merge_of_each_event_in_turn(shared_weir, postgres, number, on):
    table = "CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL, tag text DEFAULT 'none')"
    merge = f"MERGE INTO stock s USING moves m ON {on} {MERGES[number]}"
    dice, requests = random.Random(merge), shared_weir.requests()
    shared_weir.sql(f"""DROP TABLE IF EXISTS stock CASCADE; DROP STREAM IF EXISTS moves; {table};
        CREATE STREAM moves (item int, n int, tag text); CREATE TRIGGER keep AS {merge}""")
    postgres.sql(table)
    count_rejected = "SELECT count(*) FROM retained(weir.rejected)"
    ((failures,),) = requests.query(count_rejected)
    for _ in range(8):
        events = [f"({dice.choice([*range(6), 'NULL::int'])}, {dice.randint(-2, 2)}, "
                  + dice.choice(["NULL::text)", "'a')", "'a tag too long to lie inline')"])
                  for _ in range(dice.choice([1, 5, 20]))]
        for event in events:
            try:
                postgres.sql(merge.replace("moves m", f"(VALUES {event}) m (item, n, tag)"))
            except psycopg2.Error as failure:
                assert failure.pgcode[:2] in ("22", "23")
                failures += 1
        requests.call("exec", sql=f"INSERT INTO moves VALUES {', '.join(events)}")
        requests.call("exec", sql="FLUSH")
        stock = "SELECT * FROM stock ORDER BY id"
        assert requests.query(stock) == postgres.sql(stock)
        assert requests.query(count_rejected) == [(failures,)]

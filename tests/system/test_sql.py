"""SQL through a running Weir, against expected rows and against PostgreSQL.

A statement in a script ends with a semicolon at the end of a line. In sql/, the lines after it say
what it gives: `--= a,b` is a row as CSV, and `--! CODE words` is an error. The scripts in
sql/postgres/ run on both systems, which must agree in names, rows, counts and SQLSTATEs. Rows are
compared in order if the statement has ORDER BY, and else as a bag.
"""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

from harness.client import RequestError, parse_csv

SCRIPTS = Path(__file__).parent / "sql"


def scripts(folder):
    return pytest.mark.parametrize("script", sorted(folder.glob("*.sql")), ids=lambda p: p.stem)


def statements(script):
    """Each statement, with the lines of expectation after it."""
    text = re.sub(r"^-- .*\n", "", script.read_text(), flags=re.M)
    for found in re.finditer(r"(\S.*?);\n((?:--[=!][^\n]*\n)*)", text, flags=re.S):
        yield found[1], found[2].splitlines()


def is_query(sql):
    return sql.startswith(("SELECT", "VALUES", "WITH RECURSIVE"))


def arranged(sql, rows):
    """An ORDER BY in parentheses, as of a window, does not order the result."""
    while (outer := re.sub(r"\([^()]*\)", "", sql)) != sql:
        sql = outer
    return rows if "ORDER BY" in sql else Counter(rows)


def failure(requests, sql):
    try:
        requests.query(sql) if is_query(sql) else requests.call("exec", sql=sql)
    except RequestError as error:
        return error
    pytest.fail(f"accepted: {sql}")


@scripts(SCRIPTS)
def test_script_gives_its_expected_rows(weir, script):
    requests = weir.requests()
    for sql, expected in statements(script):
        if expected and expected[0].startswith("--!"):
            _, code, words = expected[0].split(" ", 2)
            error = failure(requests, sql)
            assert error.code == code and words in error.message, f"{sql}: {error}"
        elif is_query(sql):
            rows = parse_csv("".join(line[4:] + "\n" for line in expected))
            assert arranged(sql, weir.rows(sql)) == arranged(sql, rows), sql
        else:
            requests.call("exec", sql=sql)


def answer_of_postgres(postgres, sql):
    if is_query(sql):
        return parse_csv(postgres.csv(sql))
    with postgres.connection.cursor() as cursor:
        cursor.execute(sql)
        return max(cursor.rowcount, 0)


@scripts(SCRIPTS / "postgres")
def test_script_agrees_with_postgres(weir, postgres, script):
    requests = weir.requests()
    for sql, _ in statements(script):
        try:
            expected = answer_of_postgres(postgres, sql)
        except postgres.connection.Error as refusal:
            error = failure(requests, sql)
            assert error.code == refusal.pgcode, f"{sql}: {error}"
            continue
        if is_query(sql):
            names, *rows = parse_csv(weir.sql(sql, "--format", "csv").stdout)
            assert (names, arranged(sql, rows)) == (expected[0], arranged(sql, expected[1:])), sql
        else:
            assert requests.call("exec", sql=sql)["count"] == expected, sql


def fetch(requests, cursor, count):
    rows = []
    while len(rows) < count:
        reply = requests.call("fetch", cursor=cursor, rows=count - len(rows), timeout_ms=10000)
        assert reply["rows"], f"only {rows} came"
        rows += reply["rows"]
    return rows


def test_push_queries_start_now_and_emit_changes_starts_with_the_rows(weir):
    weir.sql("""CREATE STREAM trades (symbol text, size int);
                CREATE CTABLE volume AS SELECT symbol, sum(size) FROM trades GROUP BY symbol;
                INSERT INTO trades VALUES ('A', 1);
                FLUSH;""")
    requests = weir.requests()
    live, changes, totals = (requests.call("open", sql=sql)["cursor"] for sql in [
        "SELECT * FROM trades",
        "SELECT * FROM volume WHERE sum < 10 EMIT CHANGES",
        "SELECT symbol, sum(size) FROM trades GROUP BY symbol EMIT CHANGES"])
    assert fetch(requests, changes, 1) == [["insert", "A", 1]]

    weir.sql("INSERT INTO trades VALUES ('A', 2)")
    assert fetch(requests, changes, 1) == [["update", "A", 3]]
    assert fetch(requests, totals, 1) == [["insert", "A", 2]]

    weir.sql("INSERT INTO trades VALUES ('A', 20)")
    assert fetch(requests, changes, 1) == [["delete", "A", 3]]
    assert fetch(requests, totals, 1) == [["update", "A", 22]]
    assert fetch(requests, live, 2) == [["A", 2], ["A", 20]]


TABLES = """CREATE TABLE a (id int PRIMARY KEY, b_id int, n int);
            CREATE TABLE b (id int PRIMARY KEY, kind int, n int);"""

VIEWS = [
    "SELECT id, n * 2 AS twice FROM a WHERE n > 1",
    "SELECT b_id FROM a",
    "SELECT DISTINCT b_id, n FROM a",
    "SELECT DISTINCT ON (b_id) b_id, id, n FROM a ORDER BY b_id, n DESC, id",
    "SELECT count(*), sum(n), min(n), max(n), count(DISTINCT n) AS kinds FROM a",
    "SELECT b_id, avg(n), count(*) FILTER (WHERE n > 2) FROM a GROUP BY 1 HAVING count(*) > 1",
    "SELECT sum(n) FROM a GROUP BY b_id",
    "SELECT a.id, kind, a.n + b.n AS n FROM a JOIN b ON b.id = a.b_id",
    "SELECT a.id, kind FROM a LEFT JOIN b ON b.id = a.b_id AND b.n > a.n",
    "SELECT a.id, b.id AS b_id FROM a RIGHT JOIN b USING (n)",
    "SELECT n, a.id, kind FROM a FULL JOIN b USING (n)",
    "SELECT a.n, kind FROM a FULL JOIN b ON b.id = a.b_id AND b.n > a.n",
    "SELECT x.id, y.id AS other FROM a x FULL JOIN a y ON x.b_id = y.id",
    "SELECT b.id, a.n FROM a JOIN b USING (id)",
    "SELECT x.id, y.id AS other FROM a x JOIN a y ON x.b_id = y.id",
    "SELECT x.id, y.n FROM a x LEFT JOIN a y ON x.b_id = y.id",
    "SELECT a.id, b.id AS b_id FROM a, b WHERE a.n < b.n",
    "SELECT b.id, kind, count(a.id) FROM b LEFT JOIN a ON b.id = a.b_id GROUP BY b.id",
    "SELECT id, total FROM b LEFT JOIN (SELECT b_id, sum(n) AS total FROM a GROUP BY 1) t "
    "ON b_id = id",
    "SELECT c, count(*) FROM (SELECT count(*) AS c FROM a GROUP BY b_id) t GROUP BY c",
]


def random_write(dice):
    table, other = dice.choice([("a", "b_id"), ("b", "kind")])

    def cell():
        return dice.choice(["NULL", 0, 1, 2, 3, 4])

    rows = ", ".join(f"({key}, {cell()}, {cell()})" for key in dice.sample(range(8), 4))
    return dice.choice([
        f"INSERT INTO {table} VALUES {rows} ON CONFLICT DO NOTHING",
        f"INSERT INTO {table} VALUES {rows} ON CONFLICT (id) DO UPDATE SET n = excluded.n",
        f"UPDATE {table} SET {other} = n, n = {other} WHERE id % 3 = {cell()}",
        f"UPDATE {table} SET n = {cell()} WHERE id = {cell()}",
        f"DELETE FROM {table} WHERE n = {cell()} OR id = {cell()}",
    ])


@pytest.mark.parametrize("seed", range(3))
def test_views_over_ctables_follow_random_writes(weir, postgres, seed):
    dice, requests = random.Random(seed), weir.requests()
    postgres.sql(TABLES)
    weir.sql(TABLES)
    for step in range(40):
        sql = random_write(dice)
        assert requests.call("exec", sql=sql)["count"] == answer_of_postgres(postgres, sql), sql
        if step == seed * 3:
            weir.sql("".join(f"CREATE CTABLE v{i} AS {view};" for i, view in enumerate(VIEWS)))
        if step < seed * 3:
            continue
        requests.call("exec", sql="FLUSH")
        for i, view in enumerate(VIEWS):
            kept = [tuple(cell if cell is None else str(cell) for cell in row)
                    for row in requests.query(f"SELECT * FROM v{i}")]
            assert Counter(kept) == Counter(postgres.rows(view)), f"{view} after {sql}"

"""Plain views and the router, where more than rows is at stake: agents, restarts and limits."""

import pytest

from harness import RequestError


def test_plain_view_has_no_topic_and_outlives_restarts(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE STREAM s (n int) WITH (agent = 'a2');
                CREATE VIEW positive AS SELECT * FROM s WHERE n > 0;
                CREATE VIEW doubled AS SELECT n * 2 AS n FROM positive;
                CREATE CTABLE total WITH (agent = 'a1') AS SELECT sum(n) FROM doubled;
                ALTER STREAM s RENAME COLUMN n TO m;
                ALTER VIEW positive RENAME TO above_zero;
                INSERT INTO s VALUES (1), (-5);""")
    for process in weir.broker, *weir.agents.values():
        process.restart()
    weir.sql("INSERT INTO s VALUES (2); FLUSH")
    assert weir.rows("TABLE total") == [("6",)]
    assert weir.at("a2").rows("SELECT * FROM retained(doubled)") == [("2",), ("4",)]

    assert weir.rows("SELECT name FROM weir.views") == [("total",)]
    assert weir.rows("SELECT topic FROM weir.shards ORDER BY 1") == [("s",), ("total",)]
    assert ("doubled", "plain view", None) in [row[:3] for row in weir.rows("SHOW VIEWS")]
    assert [row[:2] for row in weir.rows("DESCRIBE doubled")] == [("n", "integer")]
    assert "CREATE VIEW doubled (n) AS\nSELECT n * 2" in weir.value("SHOW CREATE doubled")
    assert "plain view" in weir.error("EXPLAIN doubled")
    assert "has no topic" in weir.pub("doubled", text="n\n1\n", status=1).stderr
    assert "has no topic" in weir.run("sub", "doubled", status=1).stderr


@pytest.mark.parametrize("steps, step, words", [
    (40, "SELECT * FROM q{0} UNION ALL SELECT * FROM q{0}", "1000 uses"),
    (100, "SELECT * FROM q{0}", "64 deep"),
    (60, "SELECT * FROM (" * 50 + "TABLE q{0}" + ") t" * 50, "400 deep"),
], ids=["doubling", "stacked", "nested"])
def test_expansion_is_bounded(weir, steps, step, words):
    named = "".join(f", q{at + 1} AS ({step.format(at)})" for at in range(steps))
    with pytest.raises(RequestError, match=f"54000.*{words}"):
        weir.requests().query(f"WITH q0 AS (SELECT 1){named} TABLE q{steps}")


@pytest.mark.parametrize("sql, place", [
    ("CREATE STREAMS FROM s WHEN n > 0 THEN x WHEN n > wrong THEN y", "wrong"),
    ("CREATE STREAMS FROM wrong WHEN n > 0 THEN x", "wrong"),
    ("SELECT n FROM sorted", "sorted"),
])
def test_errors_point_into_the_statement_that_was_typed(weir, sql, place):
    weir.sql("CREATE STREAM s (n int); CREATE VIEW sorted AS SELECT n FROM s ORDER BY n")
    reply = weir.requests().ask({"op": "exec" if sql.startswith("CREATE") else "open", "sql": sql})
    assert reply["error"]["position"] == sql.index(place) + 1


def test_command_runs_and_names_statements_that_do_not_start_with_their_verb(weir):
    said = weir.sql("""CREATE CTABLE t (n int PRIMARY KEY);
                       CREATE OR REPLACE VIEW v AS TABLE t;
                       WITH a (n) AS (SELECT ')'), b AS (SELECT 1) INSERT INTO t ((TABLE b));""")
    assert said.stderr.splitlines()[1:] == ["CREATE VIEW", "INSERT 1"]
    assert weir.rows("WITH a AS (TABLE v) (TABLE a)") == [("1",)]

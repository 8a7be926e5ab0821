"""What is Weir's own in procedures. test_procedures_postgres.py has what it shares."""

import uuid

import psycopg
import pytest
from harness import RequestError, Up

RELATIONS = """
    CREATE CTABLE t (id int PRIMARY KEY, n int) WITH (agent = 'a1');
    CREATE CTABLE far (id int PRIMARY KEY, n int) WITH (agent = 'a2');
    CREATE CTABLE past (id int PRIMARY KEY, n int) WITH (agent = 'a1', history = true);
    CREATE CTABLE total WITH (agent = 'a1') AS SELECT sum(n) AS n FROM t;
    CREATE STREAM s (n int) WITH (agent = 'a1');
    CREATE STREAM z (n int) WITH (agent = 'a1');
    CREATE WINDOW w (n int) ROWS 2 WITH (agent = 'a1');
    CREATE PROCEDURE slide(k int) AS $$ BEGIN INSERT INTO w VALUES (k); END $$;
    CREATE PROCEDURE bump(k t.id%TYPE, OUT now int) AS $$ BEGIN
      INSERT INTO t VALUES (k, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING n INTO now;
    END $$;
    CREATE PROCEDURE twice(k int) AS $$ BEGIN CALL bump(k); CALL bump(k); END $$;
    CREATE PROCEDURE listing(most int DEFAULT NULL) RETURNS TABLE (key bigint, what text) AS $$
    BEGIN
      RETURN NEXT;
      what := 'a heading too long to lie inline'; RETURN NEXT; what := upper(what);
      RETURN QUERY SELECT id, n FROM t ORDER BY id LIMIT most;
      IF NOT found THEN RETURN; END IF;
      RETURN QUERY SELECT -1, what;
    END $$"""


@pytest.fixture(scope="module")
def pair(module_deploy):
    made = module_deploy(Up).start("--max-transaction-bytes", "4M", agents=2)
    made.sql(RELATIONS)
    return made


class Session:
    def __init__(self, client):
        self.requests = client.requests()
        self.rows = self.requests.query

    def run(self, *statements):
        for sql in statements:
            self.requests.call("exec", sql=sql)

    def fails(self, sql, code, words=""):
        error = self.requests.ask({"op": "exec", "sql": sql}).get("error")
        assert error and error["code"] == code and words in error["message"], error
        return error


@pytest.fixture(params=["a1", "a2"])
def session(pair, request):
    """With the agent that has the relations, and with the other."""
    made = Session(pair.at(request.param))
    made.run("DELETE FROM t", "FLUSH")
    return made


def procedure(body, heading="()"):
    return f"CREATE PROCEDURE p{heading} AS $$ {body} $$"


# A ^ stands before the place of the error.
REFUSALS = [
    (procedure("BEGIN DELETE FROM t; ^DELETE FROM far; END"), "0A000", "WITH (agent = 'a1')"),
    (procedure("BEGIN DELETE FROM far; CALL ^bump(1); END"), "0A000", "stays on one agent"),
    ("DO $$ BEGIN ^INSERT INTO t SELECT * FROM far; END $$", "0A000", "stays on one agent"),
    (procedure("BEGIN ^PERFORM 1 FROM weir.agents; END"), "0A000", "system table"),
    (procedure("BEGIN CALL ^p(); END"), "42P13", "would call itself"),
    ("CREATE OR REPLACE PROCEDURE bump(k int) AS $$ BEGIN CALL ^twice(k); END $$", "42P13",
     "cycle"),
    (procedure("BEGIN IF false THEN DELETE FROM ^nowhere; END IF; END"), "42P01", "nowhere"),
    (procedure("BEGIN UPDATE t SET n = ^n + 1; END", "(n int)"), "42702", "ambiguous"),
    (procedure("BEGIN DELETE FROM ^total; END"), "42809", "view"),
    (procedure("BEGIN PERFORM 1 FROM s; ^PERFORM 1 FROM z; END"), "0A000", "retained()"),
    ("DO $$ ^BEGIN PERFORM 1 FROM s; END $$", "0A000", "retained(s)"),
    (procedure("BEGIN ^PERFORM 1 FROM t EMIT CHANGES; END"), "0A000", "queries that end"),
    (procedure("BEGIN CALL ^listing(); END"), "42809", "only a client"),
    (procedure("BEGIN ^RETURN NEXT; END"), "42804", "RETURNS TABLE"),
    (procedure("BEGIN ^RETURN QUERY SELECT 1, 2; END", "() RETURNS TABLE (a int)"), "42804",
     "2 columns"),
    (procedure("BEGIN RETURN ^1; END"), "42601", "OUT parameter"),
    (procedure("BEGIN ^RAISE; END"), "42601", "handler"),
    (procedure("BEGIN RAISE ^mishap; END"), "42704", "mishap"),
    (procedure("BEGIN ^EXECUTE 'SELECT 1'; END"), "0A000", "planned when it is created"),
    (procedure("BEGIN ^COMMIT; END"), "0A000", "one transaction"),
    (procedure("BEGIN ^DROP TABLE t; END"), "0A000", "DDL"),
    (procedure("DECLARE c ^CURSOR FOR SELECT 1; BEGIN END"), "0A000", "FOR ... IN"),
    (procedure("DECLARE a int[]; BEGIN a^[1] := 1; END"), "0A000", "assign the whole"),
    (procedure("DECLARE r t%ROWTYPE; BEGIN r := ^1; END"), "0A000", "SELECT ... INTO"),
    (procedure("DECLARE r t%ROWTYPE; BEGIN PERFORM ^r + 1; END"), "0A000", "no single value"),
    (procedure("DECLARE r record; BEGIN IF true THEN SELECT 1 AS a INTO r; "
               "ELSE SELECT 2.5 AS a INTO r; END IF; PERFORM ^r.a; END"), "42804", "one type"),
    (procedure("BEGIN PERFORM 1 FROM t OFFSET ^-1; END"), "2201X", "negative"),
    (procedure("DECLARE x ^y%TYPE; BEGIN END"), "42601", "%TYPE"),
    (procedure("DECLARE x int; BEGIN x := ^'one'; END"), "22P02", "one"),
    (procedure("BEGIN FOREACH ^x IN ARRAY ARRAY[1] LOOP END LOOP; END"), "42601", "DECLARE it"),
    (procedure("DECLARE x int; BEGIN FOREACH x IN ARRAY ^1 LOOP END LOOP; END"), "42883", "unnest"),
    (procedure("BEGIN ^$2 := 1; END", "(int)"), "42601", "$2"),
    (procedure("BEGIN LOOP EXIT ^outside; END LOOP; END"), "42601", "outside"),
    (procedure("BEGIN IF true THEN NULL; ^END; END"), "42601", "END IF"),
    (procedure("BEGIN END", "(a int, ^a text)"), "42601", "twice"),
    (procedure("BEGIN END", "(^r record)"), "0A000", "record"),
    (procedure("BEGIN END", "(a int DEFAULT ^'x')"), "22P02", "x"),
    (procedure("BEGIN END", "(OUT ^a int) RETURNS TABLE (b int)"), "42P13", "not both"),
    (procedure("BEGIN END", "() ^RETURNS int"), "0A000", "OUT parameter"),
    (procedure("BEGIN END", "() LANGUAGE ^sql"), "0A000", "plpgsql"),
    (procedure("BEGIN END", "() WITH (^agent = 'a1')"), "22023", "time_limit"),
    (procedure("BEGIN END", "() WITH (time_limit = ^'soon')"), "22023", "time_limit"),
    ("CREATE PROCEDURE p() AS ^'BEGIN END'", "42601", "dollar quotes"),
    ("CALL ^bump()", "42883", "bump(k integer, OUT now integer) needs more"),
    ("CALL bump(^key => 1)", "42883", "no parameter of that name"),
    ("CALL bump(1, ^k => 1)", "42883", "twice"),
    ("CALL ^bumb(1)", "42883", 'did you mean "bump"'),
    ("CREATE WINDOW v (n int) ROWS ^0", "22023", "above zero"),
    ("CREATE WINDOW v (n int) ROWS 2 SLIDE ^3", "22023", "more than its size"),
    ("CREATE WINDOW v (n int) RANGE ^'1 month' SLIDE '1 day'", "22023", "days or smaller"),
    ("CREATE WINDOW v (n int) RANGE '2 s' SLIDE '1 s' ON ^n", "42804", "timestamp"),
    ("CREATE WINDOW ^v (n int PRIMARY KEY) ROWS 1", "42P16", "PRIMARY KEY"),
    ("CREATE WINDOW ^v (_number int) ROWS 1", "42701", "_number"),
    ("CREATE TRIGGER g ON w FOR EACH SLIDE ^INSERT INTO w VALUES (1)", "42P13", "fire itself"),
    ("CREATE TRIGGER g ON ^s FOR EACH SLIDE CALL bump(1)", "42809", "only a window"),
    ("CREATE TRIGGER g ON ^t FOR EACH BATCH CALL bump(1)", "42809", "only a stream"),
    ("CREATE TRIGGER g AS MERGE INTO ^total USING s ON true WHEN MATCHED THEN DELETE", "42809",
     "no view"),
]


def test_a_refusal_names_its_cause_and_its_place(pair):
    requests, wrong = pair.requests(), []
    for marked, code, words in REFUSALS:
        error = requests.ask({"op": "exec", "sql": marked.replace("^", "")}).get("error", {})
        if (error.get("code"), error.get("position")) != (code, marked.index("^") + 1) or \
                words not in error["message"]:
            wrong.append(f"{marked} [{marked.index('^') + 1}]: {error}")
    assert not wrong, "\n".join(wrong)


def test_a_window_is_private_to_its_procedure(pair, session):
    for sql in ["SELECT * FROM w", "INSERT INTO w VALUES (1)", "DELETE FROM w", "TRUNCATE w",
                "SELECT * FROM t WHERE id IN (SELECT n FROM w)", "SELECT * FROM w EMIT CHANGES",
                "SUPPOSE (INSERT INTO w VALUES (1)) SELECT 1", "CREATE VIEW v AS SELECT * FROM w",
                "CREATE CTABLE v AS SELECT count(*) FROM w", "CREATE INDEX ON w (n)",
                f"CREATE SINK k FROM w INTO FILES '{pair.directory / 'sunk'}'",
                "ALTER TABLE w ADD COLUMN m int", "DO $$ BEGIN PERFORM 1 FROM w; END $$",
                procedure("BEGIN PERFORM 1 FROM w; END"),
                "CREATE TRIGGER g ON s FOR EACH ROW INSERT INTO w VALUES (1)"]:
        error = session.requests.ask({"op": "open" if sql.startswith(("SELECT", "SUPPOSE"))
                                      else "exec", "sql": sql}).get("error")
        assert error and "window" in error["message"], (sql, error)
    for body in "DELETE FROM w", "UPDATE w SET n = 1", "PERFORM _number FROM w":
        assert "error" in session.requests.ask({"op": "exec", "sql": f"""
            CREATE OR REPLACE PROCEDURE slide(k int) AS $$ BEGIN {body}; END $$"""})
    assert "private" in pair.pub("w", text="n\n1\n", status=1).stderr
    assert "private" in pair.run("sub", "w", status=1).stderr
    with psycopg.connect(pair.dsn, autocommit=True) as connection:
        for sql in "COPY w FROM STDIN", "COPY w TO STDOUT":
            with pytest.raises(psycopg.Error, match="private"), connection.cursor().copy(sql):
                pass


def test_a_procedure_gives_the_rows_of_returns_table(session):
    heading = [(None, None), (None, "a heading too long to lie inline")]
    assert session.rows("CALL listing()") == heading
    session.run("INSERT INTO t SELECT g, -g FROM generate_series(1, 5000) g")
    footing = [(-1, heading[1][1].upper())]
    assert session.rows("CALL listing($1)", 2) == heading + [(1, "-1"), (2, "-2")] + footing
    assert session.rows("CALL listing()")[-2:] == [(5000, "-5000")] + footing


def test_a_prepared_call_takes_parameters_and_follows_a_replaced_procedure(pair):
    with psycopg.connect(pair.at("a2").dsn, autocommit=True) as connection:
        for factor in 2, 3:
            connection.execute(f"""CREATE OR REPLACE PROCEDURE times(INOUT x bigint, word text)
                AS $$ BEGIN x := x * {factor} + length(word) + (SELECT 0 * count(*) FROM t); END $$
                """)
            assert [connection.execute("CALL times(%s, %s)", (x, "abc"), prepare=True).fetchone()
                    for x in (1, None)] == [(factor + 3,), (None,)]
        connection.execute("DROP PROCEDURE times")


def test_what_would_break_a_procedure_is_refused_unless_it_cascades(session):
    session.run("CREATE CTABLE d (id int PRIMARY KEY, n int, spare int)",
                "CREATE VIEW dv AS SELECT id, n FROM d",
                "CREATE PROCEDURE reads(OUT c int) AS $$ BEGIN "
                "c := (SELECT sum(n) FROM dv); END $$",
                "CREATE PROCEDURE adds(k int) AS $$ BEGIN INSERT INTO d VALUES (k, k); END $$",
                "CREATE PROCEDURE both_(k int, OUT c int) AS $$ BEGIN "
                "CALL adds(k); CALL reads(c); END $$")
    for sql in ["DROP VIEW dv", "DROP PROCEDURE adds", "ALTER VIEW dv RENAME TO e",
                "CREATE OR REPLACE PROCEDURE adds() AS $$ BEGIN END $$"]:
        session.fails(sql, "2BP01", "would no longer work")
    assert session.rows("CALL both_(1)") == [(1,)]
    session.run("ALTER TABLE d ADD COLUMN more int DEFAULT 7", "ALTER TABLE d DROP COLUMN spare",
                "CREATE INDEX by_n ON d (n)")
    assert session.rows("CALL both_(2)") == [(3,)]
    session.run("DROP INDEX by_n", "CREATE OR REPLACE PROCEDURE adds(k int, m int = 10) AS $$ "
                "BEGIN INSERT INTO d VALUES (k, m); END $$")
    assert session.rows("CALL both_(3)") == [(13,)]
    assert session.rows("SELECT * FROM d ORDER BY id") == [(1, 1, 7), (2, 2, 7), (3, 10, 7)]
    session.run("DROP PROCEDURE reads CASCADE", "CALL adds(4)", "DROP TABLE d CASCADE",
                "DROP PROCEDURE IF EXISTS adds")
    session.fails("CALL both_(1)", "42883")
    session.fails("CALL adds(1)", "42883")


def test_calls_go_at_most_32_deep(pair):
    session = Session(pair)
    session.run("CREATE PROCEDURE d0(INOUT x int) AS $$ BEGIN END $$")
    deeper = "CREATE PROCEDURE d{}(INOUT x int) AS $$ BEGIN x := x + 1; CALL d{}(x); END $$"
    session.run(*(deeper.format(depth + 1, depth) for depth in range(31)))
    session.fails(deeper.format(32, 31), "54000", "32 deep")
    assert session.rows("CALL d31(0)") == [(31,)]
    session.run("DROP PROCEDURE d0 CASCADE")


def test_a_call_after_begin_is_a_statement_of_that_transaction(pair, session):
    session.run("BEGIN", "INSERT INTO t VALUES (1, 10)", "CALL twice(1)", "SAVEPOINT s",
                "CALL twice(1)", "CALL twice(2)")
    session.fails("CALL twice(NULL)", "23502", "in procedure bump, line 2")
    session.run("ROLLBACK TO s")
    assert session.rows("CALL bump(1)") == [(13,)] and pair.rows("TABLE t") == []
    session.run("COMMIT", "BEGIN READ ONLY")
    assert (1, "13") in session.rows("CALL listing()")
    session.fails("CALL twice(1)", "25006")
    session.run("ROLLBACK", "BEGIN", "INSERT INTO far VALUES (1, 1)")
    session.fails("CALL twice(1)", "0A000", "agent")
    session.run("ROLLBACK", "FLUSH")
    assert session.rows("TABLE t") == [(1, 13)] and session.rows("TABLE total") == [(13,)]


@pytest.mark.parametrize("around", [("FLUSH", "FLUSH"), ("BEGIN", "COMMIT")], ids=["alone", "in"])
def test_a_procedure_reads_and_writes_histories_and_retained_events(session, around):
    session.run("CREATE STREAM e (n int) WITH (agent = 'a1')", "INSERT INTO e VALUES (1)",
                "ERASE FROM past WHERE true", """
        CREATE PROCEDURE recall(at timestamptz, OUT was int, OUT now int, OUT events bigint) AS $$
        BEGIN
          INSERT INTO past (id, n, _valid_from) VALUES (1, 1, '2020-01-01') ON CONFLICT DO NOTHING;
          UPDATE past FOR PORTION OF VALID_TIME FROM at TO at + interval '99 years'
            SET n = n + 1 WHERE id = 1;
          BEGIN DELETE FROM past; INSERT INTO e VALUES (100); RAISE 'undo';
          EXCEPTION WHEN others THEN INSERT INTO e VALUES (2); END;
          SELECT n INTO was FROM past FOR VALID_TIME AS OF at - interval '1 day' WHERE id = 1;
          SELECT n INTO now FROM past WHERE id = 1;
          SELECT sum(n) INTO events FROM retained(e);
        END $$""", around[0])
    assert session.rows("CALL recall('2021-01-01')") == [(1, 2, 3)]
    session.run(around[1], around[0])
    assert session.rows("CALL recall('2022-01-01')") == [(2, 3, 5)]
    session.run(around[1], "DROP STREAM e CASCADE")


@pytest.mark.parametrize("is_late", [False, True], ids=["alone", "late in READ COMMITTED"])
def test_a_procedure_changes_a_history_from_the_time_of_the_call(pair, session, is_late):
    session.run("ERASE FROM past WHERE true",
                "INSERT INTO past (id, n, _valid_from) VALUES (1, 1, '2020-01-01')")
    for write in ["UPDATE past SET n = n + 1",
                  "INSERT INTO past VALUES (1, 0) ON CONFLICT (id) DO UPDATE SET n = past.n + 1",
                  "DELETE FROM past"]:
        if is_late:
            session.run("BEGIN ISOLATION LEVEL READ COMMITTED", "CALL bump(1)")
        Session(pair).run("UPDATE past SET n = n * 10")
        session.run(f"DO $$ BEGIN {write}; END $$", "COMMIT")
    assert session.rows("SELECT n FROM past FOR VALID_TIME ALL ORDER BY _valid_from") == [
        (1,), (10,), (11,), (110,), (111,), (1110,)]
    assert session.rows("TABLE past") == []


def test_a_portion_and_a_system_time_may_be_variables(session):
    session.run("ERASE FROM past WHERE true",
                "INSERT INTO past (id, n, _valid_from) VALUES (1, 1, '2020-01-01')", """
        DO $$ DECLARE a timestamptz := '2021-01-01'; b timestamptz := '2022-01-01'; BEGIN
          ASSERT (SELECT n FROM past FOR SYSTEM_TIME AS OF now() WHERE id = 1) = 1;
          ASSERT NOT EXISTS (SELECT 1 FROM past FOR SYSTEM_TIME AS OF a WHERE id = 1);
          UPDATE past FOR PORTION OF VALID_TIME FROM a TO b SET n = 2;
          UPDATE past FOR PORTION OF VALID_TIME FROM '2023-01-01' TO now() SET n = 3;
        END $$""")
    assert session.rows("SELECT n FROM past FOR VALID_TIME ALL ORDER BY _valid_from") == [
        (1,), (2,), (1,), (3,), (1,)]


RUNAWAYS = [
    ("57014", "LOOP END LOOP"),
    ("57014", "LOOP BEGIN PERFORM 1 / 0; EXCEPTION WHEN others THEN NULL; END; END LOOP"),
    ("57014", "PERFORM count(*) FROM generate_series(1, 1000000000000)"),
    ("57014", "PERFORM count(*) FROM generate_series(1, 99999) a, generate_series(1, 99999) b "
              "WHERE a + b < 0"),
    ("57014", "PERFORM (WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) "
              "SELECT count(*) FROM r)"),
    ("54000", "LOOP INSERT INTO s SELECT generate_series(1, 10000); END LOOP"),
    ("54000", "LOOP RETURN QUERY SELECT generate_series(1, 10000); END LOOP"),
    ("54000", "FOR x IN SELECT generate_series(1, 1000000000) LOOP END LOOP"),
]


@pytest.mark.parametrize("code, body", RUNAWAYS)
def test_no_handler_catches_a_limit(pair, code, body):
    session = Session(pair)
    session.run("DELETE FROM t", f"""CREATE OR REPLACE PROCEDURE runaway() RETURNS TABLE (x int)
        WITH (time_limit = '{"50 ms" if code == "57014" else "1 min"}') AS $$ BEGIN
          CALL bump(1);
          BEGIN {body}; EXCEPTION WHEN others OR SQLSTATE '{code}' THEN NULL; END;
        END $$""")
    session.fails("CALL runaway()", code)
    session.run("BEGIN")
    session.fails("CALL runaway()", code)
    session.run("COMMIT", "DROP PROCEDURE runaway")
    assert session.rows("CALL bump(1)") == [(1,)]
    assert session.rows("SELECT * FROM retained(s)") == []


def test_a_call_gives_at_most_a_thousand_notices(pair):
    heard = []
    with psycopg.connect(pair.at("a2").dsn, autocommit=True) as connection:
        connection.add_notice_handler(lambda notice: heard.append(notice.message_primary))
        connection.execute("DO $$ BEGIN PERFORM 1 FROM t; "
                           "FOR i IN 1..2000 LOOP RAISE NOTICE '%', i; END LOOP; END $$")
    assert heard == [*map(str, range(1, 1001)), "further notices are left out"]


DRAWS = [
    "SELECT @ FROM t",
    "SELECT @ FROM generate_series(1, 20)",
    "SELECT x FROM (SELECT @ AS x FROM t) q",
    "SELECT @ FROM t a JOIN t b ON b.id = a.n",
    "SELECT @ FROM t a LEFT JOIN (SELECT 1 AS one) b ON true",
    "SELECT (SELECT @ FROM t b WHERE b.id = a.id) FROM t a",
    "SELECT min(@) FROM t GROUP BY id",
    "SELECT @ FROM t GROUP BY id",
    "SELECT @ FROM t WHERE id <= 10 UNION SELECT @ FROM t WHERE id <= 10",
    "SELECT x FROM (SELECT @ AS x FROM t) q WHERE x = x",
    "SELECT x FROM (SELECT @ AS x FROM t) q JOIN t ON t.id = 1 WHERE x = x",
]


@pytest.mark.parametrize("function", ["random()", "gen_random_uuid()"])
def test_each_row_and_each_call_draws_anew(pair, function):
    session, drawn = Session(pair), []
    session.run("DELETE FROM t", "INSERT INTO t SELECT g, 1 FROM generate_series(1, 20) g")
    for form in DRAWS:
        query = form.replace("@", f"{function}::text")
        session.run(f"CREATE OR REPLACE PROCEDURE draw() RETURNS TABLE (drawn text) AS $$ "
                    f"BEGIN RETURN QUERY {query}; END $$")
        for sql in query, query, "CALL draw()", "CALL draw()":
            rows = session.rows(sql)
            assert len(set(rows) - set(drawn)) == len(rows) == 20, form
            drawn += rows
    session.run(f"""CREATE OR REPLACE PROCEDURE draw() RETURNS TABLE (drawn text) AS $$ BEGIN
        FOR i IN 1..20 LOOP drawn := {function}; RETURN NEXT; END LOOP; END $$""")
    drawn += session.rows("CALL draw()")
    assert len(set(drawn)) == len(drawn)
    assert all(0 <= float(text) < 1 if function == "random()" else uuid.UUID(text).version == 4
               for text, in drawn)
    session.run("DROP PROCEDURE draw")


def test_a_drawn_value_is_one_value_wherever_it_is_used(pair):
    session = Session(pair)
    session.run("DELETE FROM t", "INSERT INTO t SELECT g, 0 FROM generate_series(1, 400) g")
    for query in ["SELECT count(*) FROM t WHERE random() < 0.5",
                  "SELECT count(*) FROM t a JOIN t b ON b.id = 1 WHERE random() < 0.5",
                  "SELECT count(*) FROM t WHERE id = id * floor(random() * 2)",
                  "SELECT count(*) FROM (SELECT random() AS x FROM t) q WHERE x < 0.5 AND x < 0.5"]:
        assert 130 < session.rows(query)[0][0] < 270, query
    assert session.rows("SELECT count(*) FROM t WHERE random() = random()") == [(0,)]
    with pytest.raises(RequestError, match="draw anew for each WHEN"):
        session.rows("SELECT CASE floor(random() * 2) WHEN 0 THEN 'a' WHEN 1 THEN 'b' END")
    returned = session.rows("UPDATE t SET n = random() * 1e9 RETURNING id, n")
    assert sorted(returned) == session.rows("SELECT * FROM t ORDER BY id")
    assert len({n for _, n in returned}) > 390
    with pytest.raises(RequestError, match="random"):
        session.run("CREATE CTABLE v AS SELECT id, random() FROM t")

"""CREATE SINK ... INTO POSTGRES, against a real server."""

import contextlib
import itertools

import pytest

from harness import Up, wait_until
from harness.postgres import PASSWORD

NUMBERS = itertools.count()


class Scene:
    """Tests share one Weir, so each @ in their SQL stands for a number of their own."""

    def __init__(self, weir, db):
        self.weir, self.db, self.number = weir, db, str(next(NUMBERS))

    def own(self, sql):
        return sql.replace("@", self.number).replace("DB", f"POSTGRES '{self.db.dsn}'")

    def sql(self, script):
        return self.weir.sql(self.own(script))

    def error(self, script):
        return self.weir.error(self.own(script))

    def trouble(self):
        return self.weir.value(self.own("SELECT error FROM weir.sinks WHERE name = 'k@'")) or ""

    def recover(self):
        wait_until(lambda: self.weir.sql("FLUSH", status=None).returncode == 0, self.trouble)

    def assert_equal(self, relation, table="t"):
        self.sql("FLUSH")
        ours = self.weir.rows(self.own(f"SELECT * FROM {relation}"))
        assert sorted(self.db.rows(f"SELECT * FROM {table}"), key=repr) == sorted(ours, key=repr)
        return ours


@pytest.fixture(scope="module")
def shared_weir(module_deploy):
    return module_deploy(Up).start()


@pytest.fixture(scope="module")
def shared_database(postgres_server):
    with contextlib.closing(postgres_server.database()) as database:
        yield database


@pytest.fixture
def it(shared_weir, shared_database):
    scene = Scene(shared_weir, shared_database)
    yield scene
    scene.sql("DROP SINK IF EXISTS k@")
    scene.db.sql(f"""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
                     GRANT USAGE ON SCHEMA public TO PUBLIC;
                     ALTER DATABASE {scene.db.name} RESET ALL""")


def test_a_stream_of_every_type_arrives_unchanged_in_a_table_that_is_made_for_it(it):
    it.sql(r"""
        CREATE STREAM s@ (a boolean, b smallint, c int, d bigint, e real, f double precision,
            g numeric(8,2), h numeric, i text, j varchar(3), k bytea, l uuid, m date, n time,
            o timestamp, p timestamptz, q interval, "Odd ""name""; --" jsonb);
        INSERT INTO s@ VALUES (true, -32768, 1, 9223372036854775807, 0.1, 1e-300, 1.5, 1.500,
            'a,"b"
\.
é', '', '\x00ff', '00000000-0000-0000-0000-00000000000a', '0044-03-15 BC', '24:00', 'infinity',
            '2026-01-01 00:00:00.000001+02', '-1 year 2 days -00:00:01', '{"a": [1, "x,y"]}');
        CREATE SINK k@ FROM s@ INTO DB TABLE "Mixed ""Case"" %s'";
        INSERT INTO s@ (e, f, h, i) VALUES ('NaN', '-Infinity', 'NaN', 'NULL'),
                                           (NULL, NULL, NULL, NULL)""")
    assert len(it.assert_equal("retained(s@)", '"Mixed ""Case"" %s\'"')) == 3


def test_a_lone_column_keeps_nulls_and_the_text_that_ends_a_copy(it):
    it.sql(r"""CREATE STREAM s@ (v text); CREATE SINK k@ FROM s@ INTO DB TABLE t;
               INSERT INTO s@ VALUES ('\.'), (NULL), (''), ('last')""")
    assert len(it.assert_equal("retained(s@)")) == 4


def test_since_now_starts_at_the_statement_even_if_the_sink_starts_later(it):
    it.db.sql("CREATE TABLE t (n int CHECK (n <> 2))")
    it.sql("""CREATE STREAM s@ (n int); INSERT INTO s@ VALUES (1);
              CREATE SINK k@ FROM s@ INTO DB TABLE t SINCE NOW; INSERT INTO s@ VALUES (2)""")
    wait_until(it.trouble, "the sink to fail")
    it.db.sql("ALTER TABLE t DROP CONSTRAINT t_n_check")
    it.recover()
    assert it.db.sql("SELECT n FROM t") == [(2,)]


def test_a_ctable_is_merged_by_key_and_the_tables_own_columns_stay(it):
    it.db.sql("CREATE TABLE t (note text DEFAULT 'new', n bigint, weight text, id int, "
              "PRIMARY KEY (id, n))")
    it.sql("""CREATE CTABLE c@ (n int, id int, weight int, PRIMARY KEY (n, id));
              INSERT INTO c@ VALUES (1, 1, 1), (1, 2, 2), (1, 3, 3);
              CREATE SINK k@ FROM c@ INTO DB TABLE public.t; FLUSH""")
    it.db.sql("UPDATE t SET note = 'seen'")
    it.sql("""UPDATE c@ SET weight = 10 WHERE id = 1; UPDATE c@ SET id = 4 WHERE id = 2;
              DELETE FROM c@ WHERE id = 3; INSERT INTO c@ VALUES (1, 5, 5);
              DELETE FROM c@ WHERE id = 5; INSERT INTO c@ VALUES (1, 5, NULL); FLUSH""")
    assert it.db.sql("SELECT id, weight, note FROM t ORDER BY id") == [
        (1, "10", "seen"), (4, "2", "new"), (5, None, "new")]


@pytest.mark.parametrize("query", [
    "SELECT a, b, count(*) AS n FROM c@ GROUP BY a, b",
    "SELECT DISTINCT a, b FROM c@",
    "SELECT a, b FROM c@",
    "SELECT count(*) AS n, max(a) AS a FROM c@",
], ids=["null keys", "only keys", "no key", "one row"])
def test_a_views_table_stays_equal_to_it(it, query):
    it.sql(f"""CREATE CTABLE c@ (id int PRIMARY KEY, a int, b text); CREATE CTABLE v@ AS {query};
               INSERT INTO c@ VALUES (1, NULL, NULL), (2, NULL, NULL), (3, 1, NULL), (4, 1, 'x'),
                                     (5, 1, 'x'), (6, 1, 'x');
               CREATE SINK k@ FROM v@ INTO DB TABLE t""")
    assert it.assert_equal("v@")
    for change in ["INSERT INTO c@ VALUES (7, NULL, NULL), (8, NULL, ''), (9, NULL, '')",
                   "DELETE FROM c@ WHERE id IN (1, 4, 5)", "UPDATE c@ SET a = NULL, b = 'x'",
                   "UPDATE c@ SET a = id % 2; UPDATE c@ SET b = NULL WHERE id > 6",
                   "DELETE FROM c@"]:
        it.sql(change)
        it.assert_equal("v@")


def test_a_refused_row_stops_the_sink_until_the_table_takes_it_and_retention_waits(it):
    it.db.sql("CREATE TABLE t (n int CONSTRAINT small CHECK (n < 3), pad text)")
    it.sql("""CREATE STREAM s@ (n int, pad text) WITH (retention_bytes = '1kB');
              CREATE SINK k@ FROM s@ INTO DB TABLE t; INSERT INTO s@ VALUES (1), (2); FLUSH;
              INSERT INTO s@ VALUES (3)""")
    said = wait_until(it.trouble, "the sink to fail")
    assert "refuses a row" in said and '"small"' in said and "(3, null)" in said
    assert it.own("k@") in it.error("FLUSH")

    requests, publish = it.weir.requests(), {"op": "publish", "topic": it.own("s@")}
    for accepted in range(3, 1000):
        reply = requests.ask(publish | {"events": [[accepted + 1, ""]]})
        if "error" in reply:
            break
    assert it.own("sink k@ has not written") in reply["error"]["message"]
    it.db.sql("ALTER TABLE t DROP CONSTRAINT small")
    it.recover()
    assert it.db.sql("SELECT n FROM t ORDER BY n") == [(n + 1,) for n in range(accepted)]
    wait_until(lambda: "error" not in requests.ask(publish | {"events": [[0, ""]]}), "room")


@pytest.mark.parametrize("table, rest, fragment", [
    ("TABLE t (id int PRIMARY KEY)", "", 'ALTER TABLE public.t ADD "at" timestamp'),
    ("TABLE t (id int PRIMARY KEY, at date)", "", "but date in table public.t"),
    ("TABLE t (id int, at timestamp)", "", 'CREATE UNIQUE INDEX ON public.t ("id")'),
    ("TABLE t (id int PRIMARY KEY, at timestamp, more int NOT NULL)", "", "give it a default"),
    ("UNLOGGED TABLE t (id int PRIMARY KEY, at timestamp)", "", "not an ordinary, logged table"),
    ("VIEW t AS SELECT 1 AS id", "", "not an ordinary, logged table"),
    ("TABLE other ()", "WITH (replase = true)", "it takes: replace"),
    ("TABLE other ()", "SINCE NOW", "leave SINCE NOW out"),
])
def test_what_cannot_work_is_refused_with_the_remedy_and_leaves_nothing(it, table, rest, fragment):
    it.db.sql(f"CREATE {table}")
    assert fragment in it.error(f"""CREATE CTABLE c@ (id int PRIMARY KEY, at timestamp);
                                    CREATE SINK k@ FROM c@ INTO DB TABLE t {rest}""")
    assert it.db.sql("SELECT to_regclass('weir_sink_positions')") == [(None,)]


def test_rows_that_a_table_already_has_are_replaced_only_on_request(it):
    it.db.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    it.sql("CREATE CTABLE c@ (id int PRIMARY KEY, v int); INSERT INTO c@ VALUES (2, 20), (3, 30)")
    assert "replace = true" in it.error("CREATE SINK k@ FROM c@ INTO DB TABLE t")
    it.sql("CREATE SINK k@ FROM c@ INTO DB TABLE t WITH (replace = true)")
    it.assert_equal("c@")


def test_a_role_needs_only_the_rights_that_the_error_lists(it):
    it.sql("""CREATE CTABLE c@ (id int PRIMARY KEY); INSERT INTO c@ VALUES (1);
              CREATE SINK k@ FROM c@ INTO DB TABLE t; FLUSH""")
    role = it.db.role("")
    switch = f"ALTER SINK k@ CONNECTION '{it.db.dsn_for(role, PASSWORD)}'"
    assert "the role needs TEMPORARY on the database, SELECT, INSERT" in it.error(switch)
    it.db.sql(f"""GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {role};
                  GRANT SELECT, INSERT, UPDATE ON weir_sink_positions TO {role}""")
    it.sql(f"{switch}; INSERT INTO c@ VALUES (2)")
    it.assert_equal("c@")
    assert PASSWORD not in it.sql("SHOW CREATE k@; SELECT * FROM weir.sinks").stdout


def test_triggers_and_the_tables_name_follow_the_users_search_path(it):
    it.db.sql(f"""
        CREATE SCHEMA app; ALTER DATABASE {it.db.name} SET search_path = app;
        CREATE TYPE app.mood AS ENUM ('calm'); CREATE TABLE app.audit (m app.mood);
        CREATE TABLE app.t (id int GENERATED ALWAYS AS IDENTITY, m app.mood);
        CREATE FUNCTION app.note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO audit VALUES (NEW.m); RETURN NEW; END';
        CREATE TRIGGER note AFTER INSERT ON app.t FOR EACH ROW EXECUTE FUNCTION app.note()""")
    it.sql("""CREATE STREAM s@ (m text); CREATE SINK k@ FROM s@ INTO DB TABLE t;
              INSERT INTO s@ VALUES ('calm'); FLUSH""")
    assert it.db.rows("SELECT m FROM app.audit") == [("calm",)]


def test_the_columns_are_those_at_creation_whatever_is_altered_later(it):
    it.sql("""CREATE STREAM s@ (a int, gone int, b int); INSERT INTO s@ VALUES (1, 0, 1);
              ALTER STREAM s@ DROP gone; ALTER STREAM s@ ADD c int DEFAULT 7;
              CREATE SINK k@ FROM s@ INTO DB TABLE t;
              ALTER STREAM s@ RENAME a TO z; ALTER STREAM s@ ADD a int;
              INSERT INTO s@ (z, b, c, a) VALUES (2, 2, 2, 99); ALTER STREAM s@ DROP a; FLUSH""")
    assert it.db.sql("SELECT a, b, c FROM t ORDER BY a") == [(1, 1, 7), (2, 2, 2)]
    assert it.own('sink "k@" writes it') in it.error("ALTER STREAM s@ DROP b")


def test_a_ctables_table_that_is_dropped_is_made_and_filled_again(it):
    it.sql("""CREATE CTABLE c@ (id int PRIMARY KEY); INSERT INTO c@ VALUES (1);
              CREATE SINK k@ FROM c@ INTO DB TABLE t; FLUSH""")
    it.db.sql("DROP TABLE t")
    it.sql("INSERT INTO c@ VALUES (2)")
    it.recover()
    assert len(it.assert_equal("c@")) == 2


def test_a_writer_that_has_lost_the_position_to_another_commits_nothing(it):
    it.sql("CREATE STREAM s@ (n int); CREATE SINK k@ FROM s@ INTO DB TABLE t; FLUSH")
    with contextlib.closing(it.db.session()) as rival:
        rival.sql("""BEGIN; INSERT INTO t VALUES (1);
                     UPDATE weir_sink_positions SET writer = writer + 1, next = '1-2'""")
        it.sql("INSERT INTO s@ VALUES (1), (2)")
        wait_until(lambda: it.db.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "a lock wait")
        rival.sql("COMMIT")
    it.recover()
    assert it.db.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,)]


def test_a_mirror_is_written_on_to_another_database(it, upstream):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, a text[]); INSERT INTO t VALUES (1, '{a}')")
    it.sql(f"""CREATE SOURCE s@ FROM POSTGRES '{upstream.dsn}';
               CREATE CTABLE m@ FROM SOURCE s@ TABLE t; CREATE SINK k@ FROM m@ INTO DB TABLE t""")
    for change in ["INSERT INTO t VALUES (2, NULL)", "TRUNCATE t; INSERT INTO t VALUES (3)"]:
        upstream.sql(change)
        it.sql("FLUSH")
        assert sorted(it.db.rows("SELECT * FROM t")) == sorted(upstream.rows("SELECT * FROM t"))
    it.sql("DROP SOURCE s@ CASCADE")

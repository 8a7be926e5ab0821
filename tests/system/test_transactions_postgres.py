"""One session's transactions through the PostgreSQL port, with a real PostgreSQL as the judge."""

import contextlib
import random

import psycopg2
import pytest
from harness import Up
from harness.drivers import odbc, psql

SETUP = """DROP TABLE IF EXISTS t;
    CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, tag text DEFAULT 'new');
    INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b')"""

# Each line is sent as one message.
SCRIPTS = {
    "spellings": """
        START TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE
        BEGIN
        END WORK
        COMMIT
        BEGIN TRANSACTION NOT DEFERRABLE
        ABORT
        ROLLBACK
        BEGIN ISOLATION LEVEL
        BEGIN READ ONLY,""",
    "a failed block": """
        BEGIN
        DELETE FROM t WHERE id = 1
        INSERT INTO t VALUES (3, NULL)
        SELECT 1
        SAVEPOINT a
        BEGIN
        COMMIT""",
    "savepoints": """
        SAVEPOINT a
        RELEASE a
        ROLLBACK TO a
        BEGIN
        SAVEPOINT a
        UPDATE t SET n = 1
        SAVEPOINT a
        UPDATE t SET n = 2
        SAVEPOINT "savepoint"
        RELEASE savepoint
        ROLLBACK TRANSACTION TO SAVEPOINT a
        SELECT * FROM t
        RELEASE SAVEPOINT a
        ROLLBACK TO b
        ROLLBACK TO a
        INSERT INTO t VALUES (3, 30)
        COMMIT""",
    "modes": """
        BEGIN READ ONLY
        SELECT * FROM t
        ROLLBACK AND CHAIN
        SHOW transaction_read_only
        SAVEPOINT a
        SET TRANSACTION READ WRITE
        ROLLBACK TO a
        DELETE FROM t
        ROLLBACK TO a
        CREATE TABLE u (id int PRIMARY KEY)
        ROLLBACK AND NO CHAIN
        COMMIT AND CHAIN
        BEGIN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ
        SHOW transaction_isolation
        SAVEPOINT a
        SET TRANSACTION READ ONLY
        ROLLBACK TO a
        DELETE FROM t WHERE id = 1
        COMMIT AND CHAIN
        SELECT * FROM t FOR UPDATE OF t NOWAIT
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED
        ROLLBACK""",
    "statements sent together": """
        DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (2, 0)
        SELECT * FROM t
        DELETE FROM t WHERE id = 1; BEGIN; DELETE FROM t
        ROLLBACK
        BEGIN; INSERT INTO t VALUES (3, 30); COMMIT; INSERT INTO t VALUES (4, 40); SELECT 1 / 0
        INSERT INTO t VALUES (5, 50); CREATE INDEX ON t (n); INSERT INTO t VALUES (6, 60)""",
    "returning": """
        INSERT INTO t (id, n) VALUES (3, 30), (4, 40) RETURNING *, n * 2 AS twice, 'text'
        INSERT INTO t VALUES (4, 0), (5, 50) ON CONFLICT DO NOTHING RETURNING t.id
        INSERT INTO t VALUES (5, 1), (6, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *
        UPDATE t AS u SET n = n WHERE id < 3 RETURNING u.*
        UPDATE t SET id = id + 10 WHERE id = 1 RETURNING id
        DELETE FROM t WHERE id = 99 RETURNING id
        DELETE FROM t WHERE id > 4 RETURNING upper(tag)
        DELETE FROM t RETURNING missing
        DELETE FROM t RETURNING sum(n)
        DELETE FROM t RETURNING 1 / (id - 2)""",
}


def seeded_script(seed):
    rng = random.Random(seed)
    for _ in range(150):
        key, value, name = rng.randrange(6), rng.choice([0, 1, 2, 3, "NULL"]), rng.choice("ab")
        yield rng.choice([
            "BEGIN", "BEGIN", "COMMIT", "ROLLBACK", f"SAVEPOINT {name}", f"SAVEPOINT {name}",
            f"RELEASE {name}", f"ROLLBACK TO {name}", f"ROLLBACK TO {name}", "SELECT * FROM t",
            f"SELECT * FROM t WHERE id = {key}", f"INSERT INTO t VALUES ({key}, {value})",
            f"INSERT INTO t VALUES ({key}, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1",
            f"UPDATE t SET n = {value} WHERE id >= {key} RETURNING *",
            f"UPDATE t SET id = {rng.randrange(6)} WHERE id = {key}",
            f"DELETE FROM t WHERE n = {value}"])


def transcript(dsn, script):
    """For each line its tag, columns and rows, or its SQLSTATE; its warnings; and the phase."""
    with contextlib.closing(psycopg2.connect(dsn)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        cursor.execute(SETUP)
        for line in [*script, "ROLLBACK", "SELECT * FROM t"]:
            connection.notices.clear()
            try:
                cursor.execute(line)
                columns = [column[:2] for column in cursor.description or ()]
                result = cursor.statusmessage, columns, columns and sorted(cursor.fetchall())
            except psycopg2.Error as failure:
                result = failure.pgcode
            yield line, result, len(connection.notices), connection.info.transaction_status


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start(agents=2)


@pytest.mark.parametrize("agent", ["a1", "a2"])
@pytest.mark.parametrize("name", [*SCRIPTS, 1, 2])
def test_a_session_gives_what_postgresql_gives(weir, postgres, agent, name):
    script = SCRIPTS[name].strip().split("\n") if name in SCRIPTS else list(seeded_script(name))
    assert list(transcript(weir.at(agent).dsn, script)) == list(transcript(postgres.dsn, script))


def test_a_connection_that_goes_takes_its_writes_with_it(weir):
    weir.sql("CREATE CTABLE gone (id int PRIMARY KEY) WITH (agent = 'a2')")
    with contextlib.closing(psycopg2.connect(weir.dsn)) as connection:
        connection.cursor().execute("INSERT INTO gone VALUES (1)")
        connection.commit()
        connection.cursor().execute("INSERT INTO gone VALUES (2)")
    assert weir.rows("SELECT id FROM gone") == [("1",)]


def poll(weir, connection, table):
    """What a program that never commits reads after each of three writes."""
    weir.sql(f"CREATE CTABLE {table} (id int PRIMARY KEY, n int)")
    with contextlib.closing(connection):
        cursor, seen = connection.cursor(), []
        for n in range(3):
            weir.sql(f"UPSERT INTO {table} VALUES (1, {n})")
            cursor.execute(f"SELECT n FROM {table}")
            seen += [row[0] for row in cursor.fetchall()]
        return seen


def test_a_program_that_polls_sees_one_snapshot_unless_its_options_say_otherwise(weir, monkeypatch):
    assert poll(weir, psycopg2.connect(weir.dsn), "polled") == [0, 0, 0]
    monkeypatch.setenv("PGOPTIONS", r"-c default_transaction_isolation=read\ committed")
    assert poll(weir, psycopg2.connect(weir.dsn), "polled_with_options") == [0, 1, 2]


@pytest.mark.parametrize("agents", [None, 1])
def test_an_agent_can_start_its_clients_at_read_committed(up, agents):
    weir = up("--default-isolation", "read-committed", agents=agents)
    assert poll(weir, psycopg2.connect(weir.dsn), "by_psycopg") == [0, 1, 2]
    assert poll(weir, odbc(weir.postgres_port, autocommit=False), "by_odbc") == [0, 1, 2]
    strict = psycopg2.connect(weir.dsn, options="-c default_transaction_isolation=serializable")
    assert poll(weir, strict, "by_choice") == [0, 0, 0]
    assert psql(weir.postgres_port, "SET default_transaction_isolation = serializable", "RESET ALL",
                "BEGIN", "SHOW transaction_isolation",
                options=["-qAt"]).stdout == "read committed\n"

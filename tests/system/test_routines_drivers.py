"""Stock clients list and call procedures, and get from Weir what they get from PostgreSQL."""

import asyncio
import contextlib

import asyncpg
import psycopg
import psycopg2
import pytest

from harness import Up
from harness.drivers import HOST, PROGRAMS, dsn, java, odbc, psql

PROCEDURES = """
CREATE TABLE prices (id int PRIMARY KEY, price numeric(8,2));
CREATE PROCEDURE scale(factor int, INOUT amount bigint, OUT label text) LANGUAGE plpgsql AS $$
BEGIN amount := amount * factor; label := 'times ' || factor; END $$;
CREATE PROCEDURE answer(OUT n int) LANGUAGE plpgsql AS $$ BEGIN n := 42; END $$;
CREATE PROCEDURE say(text) LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', $1; END $$;
CREATE PROCEDURE "Set price"(k int, "New" prices.price%TYPE DEFAULT 1) LANGUAGE plpgsql AS $$
BEGIN INSERT INTO prices VALUES (k, "New") ON CONFLICT (id) DO UPDATE SET price = "New"; END $$;
CREATE PROCEDURE rest() LANGUAGE plpgsql AS $$ BEGIN END $$;
"""


@pytest.fixture(scope="module")
def weir(module_deploy):
    started = module_deploy(Up).start()
    started.sql(PROCEDURES)
    return started


@pytest.fixture(scope="module")
def agreed(weir, postgres_server):
    """Gives what `ask(port, **login)` gives on both."""
    with contextlib.closing(postgres_server.database()) as postgres:
        postgres.sql(PROCEDURES)

        def on_both(ask):
            ours, theirs = (ask(port, user="postgres", database=postgres.name)
                            for port in (weir.postgres_port, postgres_server.port))
            assert ours == theirs
            return ours
        yield on_both


@pytest.mark.parametrize("command, shown", [
    (r"\df", 'IN k integer, IN "New" numeric DEFAULT 1'), (r"\dfp s*", "INOUT amount bigint"),
    (r"\dfn", "(0 rows)"), (r"\df+ say", "plpgsql"),
    ("CALL scale(2, 21, NULL)", "times 2"), ("CALL say('hello')", "NOTICE:  hello"),
    ("""SELECT proname, prokind, pronargs, pronargdefaults, prorettype, proargtypes, proallargtypes,
          proargmodes, proargnames, prosrc, pg_get_function_identity_arguments(oid)
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY oid""", "{i,b,o}"),
    ("""SELECT routine_name, routine_type, r.data_type, external_language, routine_definition,
          ordinal_position, parameter_mode, parameter_name, p.data_type, p.udt_name,
          parameter_default
        FROM information_schema.routines r
          LEFT JOIN information_schema.parameters p USING (specific_schema, specific_name)
        WHERE routine_schema = 'public' ORDER BY lower(routine_name), 6""", "INOUT"),
], ids=range(8))
def test_psql_lists_and_calls(agreed, command, shown):
    def ask(port, **login):
        done = psql(port, command, **login)
        return done.stdout + done.stderr
    assert shown in agreed(ask)


def test_psql_shows_definitions_and_the_triggers_of_a_table(weir):
    trigger = "CREATE TRIGGER told AFTER UPDATE ON prices FOR EACH ROW CALL say('changed')"
    weir.sql(trigger)
    try:
        described = psql(weir.postgres_port, r"\d prices").stdout
        assert f"Triggers:\n    {trigger.removeprefix('CREATE TRIGGER ')}\n" in described
        assert weir.rows("SELECT tgrelid::regclass, tgtype FROM pg_trigger") == [("prices", "17")]
    finally:
        weir.sql("DROP TRIGGER told")
    source = psql(weir.postgres_port, r"\sf say").stdout
    assert source.startswith("CREATE OR REPLACE PROCEDURE say(text)")
    assert psql(weir.postgres_port, input=source).stdout == "CREATE PROCEDURE\n"


@pytest.mark.parametrize("driver", [psycopg2, psycopg])
def test_psycopg_calls_with_parameters(agreed, driver):
    def ask(port, **login):
        with contextlib.closing(driver.connect(dsn(port, **login))) as connection:
            cursor, seen = connection.cursor(), []
            for n in range(7):  # psycopg 3 prepares the sixth
                cursor.execute("CALL scale(%s, %s, NULL)", (n, 6))
                seen += [[column[0] for column in cursor.description], cursor.fetchall()]
                cursor.execute('CALL "Set price"(k => %s)', (n,))
                seen += [cursor.description, cursor.statusmessage]
            cursor.execute("SELECT count(*) FROM prices")
            return seen + cursor.fetchall()
    assert agreed(ask)[-5:] == [["amount", "label"], [(36, "times 6")], None, "CALL", (7,)]


def test_asyncpg_learns_the_types_of_the_arguments(agreed):
    async def ask(port, **login):
        connection = await asyncpg.connect(host=HOST, port=port, **login)
        try:
            call = await connection.prepare("CALL scale($1, $2, $3)")
            return ([each.name for each in call.get_parameters()],
                    tuple(await call.fetchrow(3, 2 ** 40, None)),
                    await connection.execute("CALL say($1)", "hello"))
        finally:
            await connection.close()
    assert agreed(lambda port, **login: asyncio.run(ask(port, **login))) == (
        ["int4", "int8", "text"], (3 * 2 ** 40, "times 3"), "CALL")


def test_jdbc_lists_and_calls(agreed):
    printed = agreed(lambda port, **login: java(PROGRAMS / "Calls.java", port, **login).stdout)
    assert "scale\tamount\t2\t-5\tint8\t2" in printed
    assert printed.endswith("70\ttimes 7\t\n700\ttimes 7\nfalse\tword 7\n42\n")


def test_odbc_lists_and_calls(agreed):
    def ask(port, **login):
        with contextlib.closing(odbc(port, **login)) as connection:
            cursor = connection.cursor()
            return [[tuple(row) for row in run().fetchall()] for run in [
                lambda: cursor.procedures(schema="public"),
                lambda: cursor.procedureColumns(procedure="scale", schema="public"),
                lambda: cursor.execute("CALL scale(?, ?, NULL)", 4, 5)]]
    procedures, columns, called = agreed(ask)
    assert {row[2] for row in procedures} == {"scale", "say", "Set price", "rest", "answer"}
    assert {"factor", "amount", "label"} <= {row[3] for row in columns}
    assert called == [(20, "times 4")]

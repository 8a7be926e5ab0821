"""Sessions against a real PostgreSQL: the same messages get the same replies, whether Weir's tables
are on the client's agent or on another."""

import contextlib

import pytest

from harness import Up
from harness.wire import SYNC, Wire, bind, close, describe, execute, parse, query

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, name text, code varchar(5), price numeric(8,2), big bigint,
                ts timestamptz, day date, ok boolean, doc jsonb, ratio float8, wall timestamp) {0};
CREATE TABLE scratch (id int PRIMARY KEY, name text) {0};
"""
ROWS = """
INSERT INTO t (id, name, ts, wall, day)
SELECT n, 'n' || n, '2024-03-09 12:00+00'::timestamptz + n * interval '7 hours',
       '2024-11-02 20:00'::timestamp + n * interval '2 hours', '2024-03-08'::date + n
FROM generate_series(1, 7) n
"""


@pytest.fixture(scope="module")
def servers(module_deploy, postgres_server):
    weir = module_deploy(Up).start("--default-isolation", "read-committed", agents=2)
    with contextlib.closing(postgres_server.database()) as database:
        database.sql(TABLES.format("") + ROWS)
        with contextlib.closing(Wire(weir.postgres_port).start()) as wire:
            wire.sql(TABLES.format("WITH (agent = 'a1')") + ROWS)
        yield [(port, database.name)
               for port in (postgres_server.port, weir.postgres_port, weir.at("a2").postgres_port)]


def essentials(reply):
    """The words of a message are each server's own."""
    kind, content = reply
    return (kind, content["S"], content["C"]) if kind in "EN" else reply


def compare(servers, steps):
    """A step is the text of a simple query, or a list of messages to which a Sync is added."""
    transcripts = []
    for port, database in servers:
        with contextlib.closing(Wire(port).start(
                user="postgres", database=database, TimeZone="UTC", application_name="first"
                )) as wire:
            wire.sql("DELETE FROM scratch")
            transcripts.append([
                wire.ask(query(step)) if isinstance(step, str) else wire.ask(*step, SYNC)
                for step in steps])
    for step, expected, *given in zip(steps, *transcripts):
        for replies in given:
            assert [*map(essentials, replies)] == [*map(essentials, expected)], (step, replies)


def run(sql, *values):
    return [parse(sql), bind(*values), describe("P"), execute()]


@pytest.mark.parametrize("sql", [
    "SELECT $1", "SELECT $2::int", "SELECT $1::int, $1", "SELECT $1 + 1, $2 || 'a', $3 = $4",
    "SELECT $1 + $2", "SELECT -$1::int8, NOT $2, $3::varchar(3)",
    "SELECT * FROM t WHERE id = $1 AND name = $2 AND code = $3 AND price > $4 AND $5 < big",
    "SELECT id FROM t WHERE ts >= $1 AND day = $2 AND ok = $3 AND doc = $4 AND ratio < $5 AND $6",
    "SELECT id FROM t WHERE id BETWEEN $1 AND $2 AND $3 BETWEEN ts AND ts",
    "SELECT id FROM t WHERE id IN ($1, $2) AND name NOT IN ('a', $3)",
    "SELECT id FROM t WHERE id = ANY($1) AND name <> ALL($2)",
    "SELECT id FROM t WHERE $1 IN (SELECT big FROM t) AND EXISTS (SELECT 1 WHERE day = $2)",
    "SELECT id FROM t WHERE name LIKE $1 AND name ~ $2 ORDER BY id LIMIT $3 OFFSET $4",
    "SELECT id FROM t WHERE ts > now() - $1::interval AND ts + $2 < now()",
    "SELECT CASE WHEN $1 THEN $2 ELSE price END, CASE id WHEN $3 THEN $4 END FROM t",
    "SELECT coalesce($1, big), nullif(id, $2), greatest(ratio, $3) FROM t",
    "SELECT substr(name, $1, $2), date_trunc($3, ts), round(price, $4), length($5) FROM t",
    "SELECT doc ->> $1, to_char(ts, $2), ts AT TIME ZONE $3 FROM t",
    "SELECT name, sum(id + $1) FROM t GROUP BY name HAVING count(*) > $2",
    "SELECT sum(id) OVER (ORDER BY id ROWS $1 PRECEDING) FROM t",
    "SELECT a.id FROM t a JOIN t b ON a.id = b.id + $1",
    "SELECT * FROM generate_series(1, $1)", "SELECT id FROM t UNION SELECT $1",
    "VALUES ($1, 1), (2.5, $2)", "WITH w AS (SELECT $1::date AS d) SELECT d + $2::int FROM w",
    "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    "INSERT INTO t (id, ts) VALUES ($1, $2), ($3, $4)", "INSERT INTO t (id, day) SELECT $1, $2",
    "INSERT INTO t (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET price = $2",
    "UPDATE t SET price = $1, big = big + $2 WHERE id = $3 RETURNING id, price",
    "DELETE FROM t WHERE day < $1", "EXPLAIN SELECT id FROM t WHERE big = $1",
    "DECLARE c CURSOR FOR SELECT id FROM t WHERE id > $1",
    "SELECT current_setting($1), set_config($2, $3, $4)",
    "SELECT id FROM t WHERE id = $1 AND name = $1", "SELECT nope FROM t WHERE id = $1",
    "SHOW timezone", "PREPARE p AS SELECT $1::int", "FETCH 1 FROM missing", "",
])
def test_parameters_and_columns_are_described(servers, sql):
    compare(servers, [[parse(sql), describe("S")]])


CURSOR = "CURSOR FOR SELECT id FROM t ORDER BY id"
HELD = "CURSOR WITH HOLD FOR SELECT id FROM t ORDER BY id"

SCRIPTS = {
    "fetch and move": [
        "BEGIN", f"DECLARE c NO SCROLL {CURSOR}", "FETCH 0 c", "FETCH c", "FETCH NEXT FROM c",
        "MOVE 2 IN c", "FETCH FORWARD 2 FROM c", "FETCH ALL c", "FETCH 3 c", "MOVE ALL c",
        "CLOSE c", "FETCH c", "COMMIT"],
    "cursors only go forward": [
        "BEGIN", f"DECLARE c NO SCROLL {CURSOR}", "FETCH 2 c", "FETCH PRIOR c", "ROLLBACK"],
    "a cursor needs a block or a hold": [
        f"DECLARE c {CURSOR}", f"DECLARE c {CURSOR}; FETCH 2 c", "FETCH c", f"DECLARE h {HELD}",
        "FETCH 2 h", f"DECLARE h {HELD}", "FETCH h", "CLOSE ALL", "FETCH h", "CLOSE h"],
    "a hold survives only a commit": [
        f"BEGIN; DECLARE kept {HELD}; DECLARE plain {CURSOR}; FETCH 2 kept; COMMIT", "FETCH plain",
        f"BEGIN; DECLARE lost {HELD}; FETCH kept; ROLLBACK", "FETCH lost", "FETCH kept",
        f"DECLARE lost {HELD}; SELECT id / 0 FROM t", "FETCH lost"],
    "savepoints close later cursors": [
        f"BEGIN; DECLARE a {CURSOR}; SAVEPOINT s; DECLARE b {CURSOR}; FETCH 2 a", "ROLLBACK TO s",
        "FETCH a", "FETCH b", "FETCH a", "ROLLBACK TO s", "FETCH a", "COMMIT"],
    "a portal outlives a failure that is rolled back": [
        "BEGIN", [parse("SELECT id FROM t ORDER BY id"), bind(portal="p"), execute("p", 2)],
        "SAVEPOINT s", [execute("p", 1), describe("P", "missing")], [execute("p", 1)],
        "ROLLBACK TO s", [execute("p", 2)], "COMMIT"],
    "a cursor keeps its snapshot": [
        "INSERT INTO scratch VALUES (1, 'a')", "BEGIN; DECLARE c CURSOR FOR SELECT * FROM scratch",
        "INSERT INTO scratch VALUES (2, 'b')", "FETCH ALL c", "ROLLBACK"],
    "binary cursors": [
        f"BEGIN; DECLARE c BINARY {CURSOR}", "FETCH c", run("FETCH c"), "COMMIT"],
    "cursors and portals share their names": [
        "BEGIN", run("DECLARE c CURSOR FOR SELECT id FROM t WHERE id > $1 ORDER BY id", b"2"),
        [describe("P", "c"), execute("c", 2)], run("FETCH 1 FROM c"), [close("P", "c")],
        [parse("SELECT id FROM t ORDER BY id"), bind(portal="c"), execute("c", 2)], "FETCH 2 c",
        [execute("c", 9), execute("c")], f"DECLARE c {CURSOR}", "ROLLBACK", [execute("c")]],
    "a write runs once": [
        [parse("INSERT INTO scratch VALUES (1, 'a')"), bind(), execute(), execute()],
        "SELECT * FROM scratch"],
    "prepare and execute": [
        "PREPARE p (int) AS SELECT id, $2 || name FROM t WHERE id = $1", "EXECUTE p (1 + 1, 'x')",
        "EXECUTE p ('3', NULL)", "EXECUTE p (1)", "EXECUTE p (true, 'x')", "PREPARE p AS SELECT 1",
        [describe("S", "p"), bind(b"4", b"y", statement="p"), execute()], run("EXECUTE p (5, 'z')"),
        [parse("SELECT 7", "q")], "EXECUTE q", "DEALLOCATE q", "EXECUTE q", "DEALLOCATE q",
        "PREPARE w AS INSERT INTO scratch VALUES ($1, $2)", "EXECUTE w (1, 'a')",
        "BEGIN; PREPARE r AS SELECT 1; ROLLBACK", "EXECUTE r", "DEALLOCATE PREPARE ALL",
        "EXECUTE r"],
    "a statement's columns cannot change": [
        [parse("SELECT * FROM scratch", "whole"), parse("SELECT id FROM scratch", "part")],
        "ALTER TABLE scratch ADD COLUMN more int", [bind(statement="whole"), execute()],
        [bind(statement="part"), execute()], "EXECUTE whole",
        "ALTER TABLE scratch DROP COLUMN more", [bind(statement="whole"), execute()]],
    "statements sent together are one transaction": [
        "INSERT INTO scratch VALUES (1, 'a'); SELECT id / 0 FROM t", "SELECT * FROM scratch",
        run("INSERT INTO scratch VALUES (1, 'a')") + run("INSERT INTO scratch VALUES (1, 'b')"),
        run("INSERT INTO scratch VALUES (2, 'a')") + run("SELECT * FROM scratch"),
        "DELETE FROM scratch; BEGIN; SELECT * FROM scratch", "ROLLBACK", "SELECT * FROM scratch"],
    "a failed block refuses all but its end": [
        "BEGIN", "SELECT id / 0 FROM t", "SHOW timezone", "SET a.b = 1", [parse("SELECT 1")],
        "COMMIT", "COMMIT", "SELECT 1"],
    "tags": [
        "INSERT INTO scratch VALUES (1, 'a'), (2, 'b')", "UPDATE scratch SET name = 'c'",
        "DELETE FROM scratch WHERE id = 1 RETURNING name", "TRUNCATE scratch",
        "CREATE TABLE u (id int PRIMARY KEY, n int)", "CREATE INDEX by_n ON u (n)",
        "CREATE VIEW v AS SELECT id FROM u", "DROP VIEW v", "DROP INDEX by_n", "DROP TABLE u",
        "DROP TABLE IF EXISTS u", "UNLISTEN *", "DISCARD PLANS", "DISCARD TEMP", "VALUES (1)"],
    "set, show and reset": [
        "SET application_name TO 'it''s é'", "SHOW APPLICATION_NAME", "RESET application_name",
        "SET SESSION statement_timeout = 120000", "SHOW statement_timeout",
        "SET statement_timeout = '90.5s'", "SHOW statement_timeout", "SET statement_timeout = 'x'",
        "SET statement_timeout = -1", "SET statement_timeout TO DEFAULT", "SHOW statement_timeout",
        "SET client_encoding = '''utf-8'''", "SET NAMES 'UTF8'", "SET DateStyle = 'ISO'",
        "SHOW datestyle", "SET search_path = \"My Schema\", public", "SHOW search_path",
        "SET SCHEMA 'public'", "SET nope = 1", "SHOW nope", "RESET nope", "SET server_version = 1",
        "SHOW app.who", "SET app.who = me", "SHOW app.who", "RESET ALL", "SHOW app.who",
        "SHOW search_path", "SHOW SESSION AUTHORIZATION", "SET standard_conforming_strings = true"],
    "settings end with their transaction": [
        "BEGIN; SET app.n = 1; SAVEPOINT a; SET app.n = 2; SAVEPOINT b; SET LOCAL app.n = 3",
        "SHOW app.n", "RELEASE b; SET app.n = 4; ROLLBACK TO a; SHOW app.n", "SET LOCAL app.n = 5",
        "COMMIT; SHOW app.n", "BEGIN; SET application_name = second", "ROLLBACK",
        "SET LOCAL app.n = 6", "SHOW app.n", "SET app.n = 7; SELECT id / 0 FROM t", "SHOW app.n",
        "SET LOCAL app.n = 8; SHOW app.n", "BEGIN; RESET ALL; ROLLBACK; SHOW app.n"],
    "transaction defaults": [
        "SHOW TRANSACTION ISOLATION LEVEL",
        "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SHOW transaction_isolation", "INSERT INTO scratch VALUES (1, 'a')", "DROP TABLE scratch",
        "BEGIN; SHOW transaction_read_only; DELETE FROM scratch", "ROLLBACK",
        "BEGIN ISOLATION LEVEL SERIALIZABLE READ WRITE", "SHOW transaction_isolation",
        "DELETE FROM scratch", "COMMIT"],
    "discard": [
        f"SET application_name = second; DECLARE h {HELD}; PREPARE p AS SELECT 1",
        "BEGIN; DISCARD ALL", "ROLLBACK", "DISCARD ALL", "FETCH h", "EXECUTE p"],
    "messages can be silenced": [
        "SET client_min_messages = warning", "DROP TABLE IF EXISTS u", "COMMIT",
        "SET client_min_messages = error", "COMMIT"],
    "functions of the session": [
        "SELECT current_user, session_user, user, current_database(), current_catalog",
        "SELECT current_setting('application_name'), current_setting('app.x', true), id FROM t "
        "WHERE id = 1", "SELECT current_setting('nope')", "SELECT set_config('app.x', '1', false)",
        run("SELECT set_config($1, $2, true), 2", b"app.x", b"2"), "SHOW app.x",
        "SELECT set_config('app.x', '3', false) FROM scratch", "SHOW app.x",
        "SELECT set_config('timezone', 'asia/tokyo', false)",
        "SELECT set_config('statement_timeout', 'x', false)",
        "INSERT INTO scratch VALUES (1, current_user || current_setting('app.x')) RETURNING name"],
    "float digits": [
        f"SET extra_float_digits = {digits}; SELECT 0.1::float8 + 0.2, 1 / 3::real, 1e300::float8"
        for digits in (3, 0, -3, -15, 4)],
    "names of zones": [
        f"SET TIME ZONE {zone}; SELECT ts FROM t WHERE id = 1"
        for zone in ("'europe/paris'", "-7", "5.5", "INTERVAL '-03:30' HOUR TO MINUTE",
                     "'GMT+03:00'", "'<+02>-02'", "CET", "'Mars/Olympus'", "LOCAL")],
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(servers, name):
    compare(servers, SCRIPTS[name])


IN_A_ZONE = [
    "ts, wall, ts::timestamp, ts::date, ts::time, wall::timestamptz, day::timestamptz, ts::text",
    "'2024-03-10 02:30'::timestamptz, '1850-01-01'::timestamptz, wall::text::timestamptz",
    "'2024-01-01 00:00+03'::timestamptz, 'infinity'::timestamptz, ts > day",
    "ts < '2024-03-10 09:00'",
    "extract(hour FROM ts), extract(epoch FROM ts), date_part('dow', ts)",
    "extract(timezone FROM ts), extract(timezone_hour FROM ts), extract(timezone_minute FROM ts)",
    "date_trunc('day', ts), date_trunc('hour', ts), date_trunc('month', day)",
    "date_trunc('day', wall), extract(hour FROM wall), make_timestamptz(2024, id, 1, 0, 0, 0)",
    "ts + interval '1 day', ts + interval '24 hours', ts - interval '5 months 2 days 1 hour'",
    "age(ts, '2023-12-31'), ts - wall, ts AT TIME ZONE 'UTC'",
    "to_char(ts, 'YYYY-MM-DD HH24:MI TZ OF TZH:TZM'), to_char(wall, 'HH24 TZ')",
    "to_timestamp('2024-07-01 10', 'YYYY-MM-DD HH24'), to_timestamp('2024 +02', 'YYYY TZH')",
    "to_jsonb(ts), concat(ts, '!'), 'at ' || ts, ARRAY[ts], nullif(wall, ts)",
    "current_date = now()::date, localtimestamp::timestamptz = now()",
    "(SELECT max(n) FROM generate_series('2024-03-01'::timestamptz, '2024-04-09', '1 day') n)",
]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kathmandu"])
def test_queries_compute_in_the_sessions_zone(servers, zone):
    """The last steps repeat a statement in two zones, so that it is planned and kept in each."""
    repeated = run("SELECT id, ts::date FROM t WHERE ts > $1 ORDER BY id", b"2024-03-10 09:00")
    compare(servers, [
        f"SET timezone = '{zone}'", *(f"SELECT {each} FROM t ORDER BY id" for each in IN_A_ZONE),
        "COPY (SELECT ts FROM t ORDER BY id) TO STDOUT",
        "INSERT INTO scratch VALUES (1, '2024-06-01'::timestamptz) RETURNING name",
        *[repeated] * 3, "RESET timezone", *[repeated] * 3])

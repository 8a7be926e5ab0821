"""Grants hold at every door: users by doors by the places where a relation may live."""

import itertools
import json
import re

import psycopg
import pytest

from harness import ROOT, RequestError
from harness.secured import Secured

DENIED = "42501"
PLACES = {"near": "agent = 'a1'", "far": "agent = 'a2'", "sharded": "shards = 2",
          "past": "agent = 'a2', history = true"}
TABLES = ", ".join(PLACES)
HOLDS = {"nobody": "", "reader": "read", "writer": "write", "editor": "read write",
         "owner": "read write admin", "auditor": "read", "root": "read write admin cluster"}
fresh = itertools.count(1000)


@pytest.fixture(scope="module")
def weir(module_deploy):
    made = module_deploy(Secured).start(agents=2)
    for name, options in PLACES.items():
        made.sql(f"CREATE CTABLE {name} (id int PRIMARY KEY, note text) WITH ({options});"
                 f"INSERT INTO {name} VALUES (1, 'classified')")
    return made


@pytest.fixture(scope="module")
def users(weir):
    grants = {"nobody": [], "reader": [f"READ ON {TABLES}"], "writer": [f"INSERT ON {TABLES}"],
              "editor": [f"ALL ON TABLE {TABLES}"], "owner": [f"ADMIN ON {TABLES}"],
              "auditor": ["SELECT ON CLUSTER"], "root": ["ADMIN ON CLUSTER"]}
    return {name: weir.add_user(name, *each) for name, each in grants.items()}


class Refused(Exception):
    """With the SQLSTATE."""


def outcome(action, *args):
    """None if it was allowed; else its SQLSTATE."""
    try:
        action(*args)
    except RequestError as error:
        return error.code
    except psycopg.Error as error:
        return error.sqlstate
    except Refused as error:
        return error.args[0]
    return None


def by_http(user, path, body):
    status, text = user.post(path, body)
    if status != 200:
        assert status == 403, text
        raise Refused(json.loads(text)["error"]["code"])
    return text


def by_command(user, *args, text=""):
    done = user.run(*args, input=text, status=None)
    if done.returncode != 0:
        raise Refused(re.search(r"SQLSTATE (\w+)", done.stderr)[1])
    return done.stdout


def by_postgres(user, sql):
    with user.postgres() as connection:
        return connection.execute(sql).fetchall()


def by_look_up(user, table):
    """Often enough for the plan to be cached, and for the short cut to be taken."""
    with user.postgres() as connection:
        return [connection.execute(f"SELECT note FROM {table} WHERE id = %s", [1],
                                   prepare=True).fetchall() for _ in range(4)]


def by_copy_out(user, table):
    with user.postgres() as connection, connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
        return b"".join(copy)


def by_copy_in(user, table, key):
    with user.postgres() as connection:
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write_row((key, "new"))


READS = {
    "zeromq": lambda user, table: user.requests().query(f"SELECT note FROM {table}"),
    "postgres": lambda user, table: by_postgres(user, f"SELECT note FROM {table}"),
    "look-up": by_look_up,
    "copy": by_copy_out,
    "http": lambda user, table: by_http(user, "/sql", f"SELECT note FROM {table}"),
}
WRITES = {
    "publish": lambda user, table, key: user.requests().call(
        "publish", topic=table, events=[{"id": key}]),
    "postgres": lambda user, table, key: by_postgres_write(user, table, key),
    "copy": by_copy_in,
    "http": lambda user, table, key: by_http(user, f"/topics/{table}", f'{{"id": {key}}}'),
}


def by_postgres_write(user, table, key):
    with user.postgres() as connection, connection.transaction():
        connection.execute(f"INSERT INTO {table} VALUES (%s)", [key])


def expected(right):
    return {name: None if right in held.split() else DENIED for name, held in HOLDS.items()}


@pytest.mark.parametrize("table", PLACES)
@pytest.mark.parametrize("door", READS)
def test_only_those_who_may_read_get_rows(users, door, table):
    def read(user):
        assert "classified" in str(READS[door](user, table))
    # The most trusted come first, so that whatever is cached is there for the others.
    assert {name: outcome(read, users[name]) for name in reversed(HOLDS)} == expected("read")


@pytest.mark.parametrize("table", PLACES)
@pytest.mark.parametrize("door", WRITES)
def test_only_those_who_may_write_leave_rows(weir, users, door, table):
    keys = {name: next(fresh) for name in reversed(HOLDS)}
    found = {name: outcome(WRITES[door], users[name], table, key) for name, key in keys.items()}
    assert found == expected("write")
    stored = {key for key, in weir.requests().query(f"SELECT id FROM {table}")}
    assert {name for name, key in keys.items() if key in stored} == \
        {name for name, code in found.items() if code is None}


@pytest.mark.parametrize("table", PLACES)
def test_libweir_needs_read_to_subscribe_and_write_to_publish(users, table):
    def subscribe(user):
        assert "id" in by_command(user, "sub", table, "--count", 1)

    def publish(user):
        by_command(user, "pub", table, "--format", "csv", text=f"id\n{next(fresh)}\n")
    assert [outcome(subscribe, users[name]) for name in ("reader", "writer")] == [None, DENIED]
    assert [outcome(publish, users[name]) for name in ("reader", "writer")] == [DENIED, None]


STATEMENTS = [
    ("read", "SELECT (SELECT count(*) FROM far)"),
    ("read", "WITH x AS (SELECT * FROM far) SELECT * FROM x"),
    ("read", "SELECT 1 WHERE EXISTS (SELECT FROM sharded)"),
    ("read", "SELECT * FROM past FOR SYSTEM_TIME ALL"),
    ("read", "EXPLAIN ANALYZE SELECT * FROM near"),
    ("read", "DO $$ BEGIN PERFORM count(*) FROM far; END $$"),
    ("write", "DO $$ BEGIN UPSERT INTO far VALUES (2); END $$"),
    ("write", "UPSERT INTO sharded VALUES (2)"),
    ("read write", "UPDATE far SET note = note WHERE id = 2"),
    ("read write", "DELETE FROM near WHERE note = 'guess'"),
    ("read write", "UPSERT INTO far VALUES (2) RETURNING note"),
    ("read write", "INSERT INTO near VALUES (2) ON CONFLICT (id) DO UPDATE SET note = near.note"),
    ("read write", "UPSERT INTO near SELECT 2, note FROM far WHERE id = 2"),
    ("read write", "SUPPOSE (UPSERT INTO near VALUES (3)) SELECT * FROM near"),
    ("admin", "ERASE FROM past WHERE id = 2"),
    ("admin", "ALTER CTABLE near ADD COLUMN IF NOT EXISTS note text"),
    ("admin", "CREATE INDEX IF NOT EXISTS by_note ON near (note)"),
    ("admin", "GRANT READ ON near TO reader"),
    ("admin", "REVOKE WRITE ON near FROM reader"),
    ("cluster", "GRANT READ ON CLUSTER TO auditor"),
    ("cluster", "GRANT READ ON weir.rejected TO auditor"),
    ("cluster", "CREATE STREAM IF NOT EXISTS made (n int)"),
    ("cluster", "CREATE OR REPLACE VIEW seen AS SELECT * FROM near"),
    ("cluster", "CREATE OR REPLACE PROCEDURE nothing() AS $$ BEGIN END $$"),
    ("cluster", "CREATE USER IF NOT EXISTS reader"),
    ("cluster", "ALTER USER CURRENT_USER SUPERUSER"),
    ("cluster", "DROP USER IF EXISTS absent"),
    ("cluster", "DROP SOURCE IF EXISTS absent"),
    ("cluster", "ALTER AGENT a2 RESUME"),
    ("", "FLUSH"),
    ("", "SHOW CTABLES"),
    ("", "SELECT relname FROM pg_class"),
]


@pytest.mark.parametrize("needs, sql", STATEMENTS)
def test_a_statement_needs_its_rights(users, needs, sql):
    found = {name: outcome(lambda: user.requests().call("exec", sql=sql))
             for name, user in users.items()}
    assert found == {name: None if set(needs.split()) <= set(held.split()) else DENIED
                     for name, held in HOLDS.items()}


def test_system_tables_are_closed_until_they_are_granted(weir, users):
    def may_read(name, table):
        return outcome(users[name].requests().query, f"SELECT * FROM {table}") is None

    for table in ("weir.agents", "weir.shards", "retained(weir.rejected)"):
        assert [may_read(name, table) for name in ("owner", "auditor")] == [False, True]
    weir.sql("GRANT READ ON weir.agents TO owner")
    assert may_read("owner", "weir.agents") and not may_read("owner", "weir.shards")
    users["auditor"].run("status")


def test_pg_catalog_tells_the_truth_about_rights(users):
    asked = ("SELECT has_table_privilege({0}'far', 'select'),"
             "has_table_privilege({0}'far', 'insert')")
    assert by_postgres(users["reader"], asked.format("")) == [(True, False)]
    assert by_postgres(users["root"], asked.format("'writer', ")) == [(False, True)]
    roles = "SELECT rolname, rolsuper FROM pg_roles"
    assert by_postgres(users["reader"], roles) == [("reader", False)]
    assert {("root", True), ("reader", False)} <= set(by_postgres(users["root"], roles))


def ops_of_the_gateway():
    table = (ROOT / "agent/gateway/gateway.c").read_text()
    return re.findall(r'\{"(\w+)", handle_', table)


def test_no_op_serves_a_user_who_has_no_rights(weir, users):
    topic_id = weir.requests().call("describe", topic="near")["relation"]["id"]
    connection = users["nobody"].requests()
    fields = {"open": {"sql": "SELECT * FROM near"}, "exec": {"sql": "TRUNCATE near"},
              "fetch": {"cursor": 1, "rows": 1}, "close": {"cursor": 1}}
    replies = {op: connection.ask({"op": op, **fields.get(op, {"topic_id": topic_id})})
               for op in ops_of_the_gateway()}
    codes = {op: reply["error"]["code"] for op, reply in replies.items()}
    assert len(codes) > 20
    assert {op: code for op, code in codes.items() if code != DENIED} == \
        {"fetch": "34000", "close": "34000"}


@pytest.mark.parametrize("op", ["mirror_open", "hold", "purge", "report", "withdraw"])
def test_the_ops_between_roles_are_closed_even_to_an_admin(users, op):
    assert "is not for users" in users["root"].requests().ask({"op": op})["error"]["message"]


@pytest.mark.parametrize("claim", [{"user": 0}, {"forwarded": True}, {"branch": {"id": 1}},
                                   {"stage": 1, "shard": 0}, {"share": {}}])
def test_a_user_cannot_speak_as_an_agent(users, claim):
    reply = users["reader"].requests().ask({"op": "exec", "sql": "SELECT 1", **claim})
    assert reply["error"]["code"] == DENIED


def test_a_snapshot_brings_no_other_table_along(weir, users):
    weir.sql("CREATE CTABLE beside (id int PRIMARY KEY) WITH (agent = 'a1')")
    ids = [weir.requests().call("describe", topic=name)["relation"]["id"]
           for name in ("near", "beside")]
    reply = users["reader"].requests().ask(
        {"op": "snapshot", "topic_id": ids[0], "set": {"id": 1, "place": 0, "topic_ids": ids}})
    assert reply["error"]["code"] == DENIED


def test_a_user_is_known_behind_a_switchboard(weir, users):
    def ask(name, sql):
        replies = [users[name].requests(port + 5, "shard-0-of-2").ask(
            {"op": "open", "sql": sql, "rows": 9}) for port in (weir.port, weir.at("a2").port)]
        (served,) = [each for each in replies if each.get("error", {}).get("code") != "08006"]
        return served

    assert ask("nobody", "SELECT current_user")["rows"] == [["nobody"]]
    assert ask("nobody", "SELECT * FROM sharded")["error"]["code"] == DENIED
    assert "columns" in ask("reader", "SELECT * FROM sharded")


@pytest.mark.parametrize("table", ["near", "far"])
def test_current_user_is_who_logged_in_whatever_the_request_says(users, table):
    reader, sql = users["reader"], f"SELECT current_user FROM {table} WHERE id = 1"
    reply = reader.requests().call("open", sql=sql, rows=9,
                                   session={"user": "root", "database": "weir", "pid": 1})
    assert reply["rows"] == [["reader"]]
    assert by_postgres(reader, sql) == [("reader",)]
    assert json.loads(by_http(reader, "/sql", sql)) == {"current_user": "reader"}


@pytest.mark.parametrize("sql", ["SET ROLE root", "SET SESSION AUTHORIZATION root"])
def test_a_session_cannot_become_another_user(users, sql):
    with users["nobody"].postgres() as connection:
        assert outcome(connection.execute, sql) is not None
        assert outcome(connection.execute, "SELECT * FROM near") == DENIED


@pytest.mark.parametrize("table", ["near", "far"])
def test_a_cursor_is_its_users_alone(users, table):
    mine, other = users["reader"].requests(), users["editor"].requests()
    cursor = mine.call("open", sql=f"SELECT * FROM {table}")["cursor"]
    for request in ({"op": "fetch", "rows": 1}, {"op": "close"}):
        assert other.ask({**request, "cursor": cursor})["error"]["code"] == "34000"
    assert mine.call("fetch", cursor=cursor, rows=1)["rows"]


def test_a_bookmark_is_its_users_alone(weir, users):
    place = weir.requests().call("read", topic="near", bytes=0, **{"from": "now"})
    users["reader"].requests().call("bookmark", topic="near", name="job", epoch=place["epoch"],
                                    seq=place["seq"])
    found = [bool(who.requests().call("bookmark", topic="near", name="job"))
             for who in (users["reader"], users["editor"], weir)]
    assert found == [True, False, False]


def test_only_an_admin_of_a_history_sets_its_system_time(users):
    request = {"op": "publish", "topic": "past", "events": [], "system_time": "2000-01-01"}
    assert users["editor"].requests().ask(request)["error"]["code"] == DENIED


def test_views_procedures_and_triggers_have_the_rights_of_the_admin_who_made_them(weir):
    weir.sql("""
        CREATE CTABLE vault (id int PRIMARY KEY, pin text); INSERT INTO vault VALUES (1, '1234');
        CREATE VIEW ids AS SELECT id FROM vault;
        CREATE CTABLE total AS SELECT count(*) AS n FROM vault;
        CREATE STREAM forms (id int);
        CREATE PROCEDURE enrol(who int) AS $$ BEGIN INSERT INTO vault VALUES (who); END $$;
        CREATE TRIGGER take ON forms FOR EACH ROW CALL enrol(NEW.id)""")
    clerk = weir.add_user("clerk", "READ ON ids, total", "WRITE ON forms").requests()

    def run(sql):
        return outcome(lambda: clerk.call("exec", sql=sql))

    assert run("CALL enrol(2)") == run("DO $$ BEGIN CALL enrol(2); END $$") == DENIED
    weir.sql("GRANT EXECUTE ON PROCEDURE enrol TO clerk")
    assert run("CALL enrol(2)") is run("INSERT INTO forms VALUES (3)") is run("FLUSH") is None
    assert clerk.query("SELECT id FROM ids ORDER BY id") == [(1,), (2,), (3,)]
    assert clerk.query("SELECT n FROM total") == [(3,)]
    for sql in ("SELECT * FROM vault", "SELECT * FROM ids, vault",
                "CALL enrol((SELECT max(pin)::int FROM vault))", "SELECT watermark('forms')"):
        assert run(sql) == DENIED, sql


def test_shards_run_a_query_as_the_user_who_asked(users):
    assert users["reader"].requests().query(
        "SELECT DISTINCT has_table_privilege('near', 'INSERT'), rolname "
        "FROM (SELECT note FROM sharded) s, pg_roles") == [(False, "reader")]


def test_dropping_needs_admin_on_all_that_would_go(weir):
    weir.sql("CREATE STREAM base (n int); CREATE STREAM derived AS SELECT * FROM base")
    keeper = weir.add_user("keeper", "ADMIN ON base")
    assert '"derived"' in keeper.error("DROP STREAM base CASCADE")
    weir.sql("GRANT ADMIN ON derived TO keeper")
    keeper.sql("ALTER STREAM base RENAME TO renamed; DROP STREAM renamed CASCADE")
    weir.sql("CREATE STREAM renamed (n int)")
    assert keeper.rows("SHOW GRANTS") == []
    assert DENIED in keeper.error("INSERT INTO renamed VALUES (1)")


def test_suppose_needs_read_on_what_it_changes_and_on_what_it_works_out_again(weir):
    weir.sql("""
        CREATE CTABLE codes (id int PRIMARY KEY, code text); INSERT INTO codes VALUES (1, 'x17');
        CREATE CTABLE picks (id int PRIMARY KEY);
        CREATE CTABLE picked AS SELECT id FROM picks JOIN codes USING (id) WHERE code::int > 0""")
    guest = weir.add_user("guest", "READ ON picked", "ALL ON picks", "WRITE ON codes").requests()
    quotes_the_code = "SUPPOSE (INSERT INTO picks VALUES (1)) SELECT * FROM picked"
    for sql in (quotes_the_code, "SUPPOSE (INSERT INTO codes VALUES (1)) SELECT 1"):
        assert outcome(guest.query, sql) == DENIED

    weir.sql("GRANT READ ON codes TO guest")
    cursor = guest.call("open", sql="SUPPOSE (INSERT INTO picks SELECT id FROM codes)"
                                    " SELECT * FROM picks")["cursor"]
    with pytest.raises(RequestError, match="x17"):
        guest.query(quotes_the_code)
    weir.sql("REVOKE READ ON codes FROM guest")
    assert guest.ask({"op": "fetch", "cursor": cursor, "rows": 1})["error"]["code"] == DENIED


def test_flush_tells_why_a_sink_fails_only_to_those_who_may_read_everything(weir, users, tmp_path):
    weir.sql(f"CREATE STREAM sunk (n int); CREATE SINK out FROM sunk INTO FILES '{tmp_path}/out'")
    weir.sql("FLUSH")
    (tmp_path / "out").rename(tmp_path / "away")
    (tmp_path / "out").touch()
    weir.sql("INSERT INTO sunk VALUES (1)")
    connections = [users[name].requests() for name in ("auditor", "nobody")]
    for each in connections:
        each.send({"op": "exec", "sql": "FLUSH"})
    told, untold = (each.receive()["error"]["message"] for each in connections)
    weir.sql("DROP SINK out FORCE")
    assert str(tmp_path) in told and str(tmp_path) not in untold and "READ ON CLUSTER" in untold

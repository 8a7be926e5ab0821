"""Transactions, with nothing but ZeroMQ and msgpack.

Most tests run twice: with the tables on the client's agent, and on another.
"""

import itertools

import pytest
from harness import RequestError, wait_until

NUMBERS = itertools.count()


class Connection:
    """Runs SQL in which {t}, {h} and {s} are a table, a history and a stream of the test's own."""

    def __init__(self, client, names):
        self.requests = client.requests()
        self.names = names

    def run(self, *statements, **fields):
        for sql in statements:
            reply = self.requests.call("exec", sql=sql.format(**self.names), **fields)
        return reply

    def rows(self, sql, *params):
        return self.requests.query(sql.format(**self.names), *params)

    def table(self, name="{t}"):
        return dict(self.rows(f"SELECT id, n FROM {name}"))

    def refusal(self, sql, **fields):
        with pytest.raises(RequestError) as raised:
            self.run(sql, **fields)
        return raised.value


def make_relations(client, agent="a1"):
    """Gives a function that makes Connections."""
    number = next(NUMBERS)
    names = {"t": f"t{number}", "h": f"h{number}", "s": f"s{number}", "agent": f"'{agent}'"}
    Connection(client, names).run(
        "CREATE CTABLE {t} (id int PRIMARY KEY, n int NOT NULL, tag text) WITH (agent = {agent})",
        "CREATE CTABLE {h} (id int PRIMARY KEY, n int) WITH (history = true, agent = {agent})",
        "CREATE STREAM {s} (id int, n int) WITH (agent = {agent})",
        "INSERT INTO {t} VALUES (1, 10, 'a'), (2, 20, 'a'), (3, 30, 'b')",
        "INSERT INTO {h} VALUES (1, 10), (2, 20)")
    return lambda: Connection(client, names)


@pytest.fixture(params=["a1", "a2"], ids=["here", "elsewhere"])
def connect(request, pair):
    return make_relations(pair, request.param)


def test_writes_are_seen_by_their_transaction_and_by_others_only_once_committed(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "UPDATE {t} SET n = n + 1 WHERE id = 1", "DELETE FROM {t} WHERE id = 2",
             "INSERT INTO {t} VALUES (4, 40, 'b')", "UPDATE {h} SET n = 11 WHERE id = 1",
             "INSERT INTO {s} VALUES (1, 1)")
    assert mine.table() == {1: 11, 3: 30, 4: 40}
    assert [mine.rows("SELECT n FROM {t} WHERE id = $1", key) for key in (1, 2, 3, 4)] == [
        [(11,)], [], [(30,)], [(40,)]]
    assert mine.table("{h}") == {1: 11, 2: 20}
    assert mine.table("retained({s})") == {1: 1}
    assert (other.table(), other.table("{h}"), other.table("retained({s})")) == (
        {1: 10, 2: 20, 3: 30}, {1: 10, 2: 20}, {})
    assert "system_time" in mine.run("COMMIT")
    assert (other.table(), other.table("{h}"), other.table("retained({s})")) == (
        {1: 11, 3: 30, 4: 40}, {1: 11, 2: 20}, {1: 1})


def test_look_ups_by_an_index_and_subqueries_see_the_transactions_writes(connect):
    mine = connect()
    mine.run("CREATE INDEX ON {t} (tag)", "BEGIN", "UPDATE {t} SET tag = 'b' WHERE id = 1",
             "INSERT INTO {t} VALUES (4, 40, 'a')")
    assert mine.rows("SELECT id FROM {t} WHERE tag = 'a' ORDER BY id") == [(2,), (4,)]
    assert mine.rows("SELECT v.tag, t.id FROM (VALUES ('b'), ('c'), ('a')) v (tag) "
                     "LEFT JOIN {t} t ON t.tag = v.tag ORDER BY 1, 2") == [
        ("a", 2), ("a", 4), ("b", 1), ("b", 3), ("c", None)]
    assert mine.rows("SELECT (SELECT sum(n) FROM {t} WHERE tag = o.tag) FROM {t} o "
                     "WHERE id = 4") == [(60,)]


def test_all_tables_are_read_as_of_the_first_statement(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "SELECT * FROM {t} WHERE id = 3")
    other.run("DELETE FROM {t} WHERE id = 1", "UPDATE {h} SET n = 0",
              "INSERT INTO {s} VALUES (1, 1)")
    assert (mine.table(), mine.table("{h}"), mine.table("retained({s})")) == (
        {1: 10, 2: 20, 3: 30}, {1: 10, 2: 20}, {})
    mine.run("COMMIT")


def test_now_stays_the_same_on_every_agent(connect):
    mine = connect()
    mine.run("BEGIN ISOLATION LEVEL READ COMMITTED")
    first = mine.rows("SELECT now()")
    assert mine.rows("SELECT now() FROM {t} WHERE id = 1") == first
    assert mine.rows("UPDATE {t} SET n = 0 WHERE id = 1 RETURNING now()") == first
    mine.run("COMMIT")
    assert mine.rows("SELECT now()") > first


@pytest.mark.parametrize("read, change, conflicts", [
    ("SELECT n FROM {t} WHERE id = 1", "UPDATE {t} SET n = 0 WHERE id = 1", True),
    ("SELECT n FROM {t} WHERE id = 1", "UPDATE {t} SET n = 0 WHERE id = 2", False),
    ("SELECT n FROM {t} WHERE id IN (1, 2, 3)", "UPDATE {t} SET n = 0 WHERE id = 3", True),
    ("SELECT n FROM {t} WHERE id = 9", "INSERT INTO {t} VALUES (9, 0)", True),
    ("SELECT n FROM {t} WHERE id = 9", "INSERT INTO {t} VALUES (8, 0)", False),
    ("SELECT count(*) FROM {t} WHERE n > 25", "INSERT INTO {t} VALUES (8, 26)", True),
    ("SELECT count(*) FROM {t} WHERE n > 25", "UPDATE {t} SET n = 0 WHERE id = 3", True),
    ("SELECT count(*) FROM {t} WHERE n > 25", "UPDATE {t} SET n = 25 WHERE id = 1", False),
    ("SELECT count(*) FROM {t} WHERE tag ~ '^b+$'", "INSERT INTO {t} VALUES (8, 0, 'bb')", True),
    ("SELECT count(*) FROM {t} WHERE tag ~ '^b+$'", "INSERT INTO {t} VALUES (8, 0, 'ab')", False),
    ("SELECT sum(n) FROM {t}", "DELETE FROM {t} WHERE id = 2", True),
    ("INSERT INTO {t} VALUES (9, 1)", "INSERT INTO {t} VALUES (9, 2)", True),
    ("UPSERT INTO {t} VALUES (1, 1, 'x')", "UPDATE {t} SET n = 0 WHERE id = 1", False),
    ("UPDATE {h} SET n = n + 1 WHERE id = 1", "UPDATE {h} SET n = 0 WHERE id = 1", True),
    ("UPDATE {h} SET n = n + 1 WHERE id = 1", "UPDATE {h} SET n = 0 WHERE id = 2", False),
    ("UPDATE {h} SET n = n + 1 WHERE id = 1", "ERASE FROM {h} WHERE id = 1", True),
    ("SELECT count(*) FROM retained({s})", "INSERT INTO {s} VALUES (1, 1)", True),
    ("SELECT 1", "INSERT INTO {s} VALUES (1, 1)", False),
])
def test_a_commit_fails_only_if_what_it_read_has_changed(pair, read, change, conflicts):
    connect = make_relations(pair)
    mine, other = connect(), connect()
    mine.run("BEGIN", read, "INSERT INTO {s} VALUES (7, 7)")
    other.run(change)
    if conflicts:
        assert mine.refusal("COMMIT").code == "40001"
    else:
        mine.run("COMMIT")
    assert (7 in other.table("retained({s})")) != conflicts


def test_a_condition_keeps_the_parameters_that_it_was_read_with(connect):
    mine, other = connect(), connect()
    count = "SELECT count(*) FROM {t} WHERE n > $1"
    for _ in range(3):
        other.rows(count, 1000)
    mine.run("BEGIN")
    assert mine.rows(count, 25) == [(1,)]
    mine.run("INSERT INTO {s} VALUES (1, 1)")
    other.rows(count, 1000)
    other.run("INSERT INTO {t} VALUES (8, 26)")
    assert mine.refusal("COMMIT").code == "40001"


def test_a_long_log_is_checked_to_its_end(pair):
    connect = make_relations(pair)
    mine, other = connect(), connect()
    mine.run("BEGIN", "UPDATE {t} SET n = 0 WHERE id = 1")
    other.run("INSERT INTO {t} SELECT k, k, md5(k::text) || md5((-k)::text) "
              "FROM generate_series(10, 60000) k", "UPDATE {t} SET n = 5 WHERE id = 1")
    assert mine.refusal("COMMIT").code == "40001"


def test_read_committed_sees_each_commit_and_loses_no_update(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT * FROM {t}")
    other.run("UPDATE {t} SET n = 11 WHERE id = 1")
    mine.run("UPDATE {t} SET n = n + 1 WHERE id = 1")
    other.run("UPDATE {t} SET n = 21 WHERE id = 2")
    assert mine.table() == {1: 12, 2: 21, 3: 30}
    mine.run("COMMIT")

    for first in ("UPDATE {t} SET n = n + 1 WHERE id = 1",
                  "SELECT n FROM {t} WHERE id = 1 FOR UPDATE"):
        mine.run("BEGIN ISOLATION LEVEL READ COMMITTED", first)
        other.run("UPDATE {t} SET n = n + 100 WHERE id = 1")
        mine.run("UPDATE {t} SET n = 0 WHERE id = 1")
        assert mine.refusal("COMMIT").code == "40001"
    assert other.table()[1] == 212


def test_an_error_fails_the_transaction_until_a_savepoint_is_returned_to(connect):
    mine = connect()
    mine.run("BEGIN", "UPDATE {t} SET n = 11 WHERE id = 1", "UPDATE {h} SET n = 11 WHERE id = 1",
             "SAVEPOINT a", "DELETE FROM {t}", "UPDATE {h} SET n = n + 1",
             "INSERT INTO {s} VALUES (1, 1)")
    assert mine.refusal("INSERT INTO {t} VALUES (5, 5), (5, 6)").code == "23505"
    assert mine.refusal("SELECT 1").code == "25P02"
    mine.run("ROLLBACK TO a")
    for _ in "before the commit", "after it":
        assert (mine.table(), mine.table("{h}"), mine.table("retained({s})")) == (
            {1: 11, 2: 20, 3: 30}, {1: 11, 2: 20}, {})
        mine.run("COMMIT")


def test_a_commit_right_after_a_return_to_a_savepoint_leaves_out_what_was_undone(connect):
    mine = connect()
    mine.run("BEGIN", "DELETE FROM {t} WHERE id = 1", "SAVEPOINT a", "DELETE FROM {t}",
             "ROLLBACK TO a", "COMMIT")
    assert mine.table() == {2: 20, 3: 30}


def test_a_history_is_edited_and_joined_as_it_would_be_outside(connect):
    mine = connect()
    script = [
        "INSERT INTO {h} (id, n, _valid_from, _valid_to) VALUES (5, 1, '2020-01-01', '2024-01-01')",
        "UPDATE {h} FOR PORTION OF VALID_TIME FROM '2021-01-01' TO '2022-01-01' SET n = 2",
        "DELETE FROM {h} FOR PORTION OF VALID_TIME FROM '2023-01-01' TO 'infinity' WHERE id = 5",
        "UPDATE {h} SET id = 6 WHERE id = 2",
    ]

    def observe():
        return (mine.table("{h}"),
                mine.rows("SELECT n, _valid_from, _valid_to FROM {h} FOR VALID_TIME ALL "
                          "WHERE id = 5 ORDER BY 2"),
                mine.rows("SELECT h.n FROM (VALUES (5, '2021-06-01'::timestamptz), "
                          "(5, '2023-06-01'), (1, now())) v (id, ts) LEFT JOIN {h} "
                          "FOR VALID_TIME AS OF v.ts h ON h.id = v.id ORDER BY 1"))

    mine.run("BEGIN", *script)
    inside = observe()
    mine.run("COMMIT")
    assert inside == observe()
    assert inside[0] == {1: 10, 6: 20}
    assert [row[0] for row in inside[1]] == [1, 2, 1]
    assert inside[2] == [(2,), (10,), (None,)]


def test_a_commit_fails_if_a_period_that_was_to_start_with_it_has_ended(pair):
    connect = make_relations(pair)
    mine, other = connect(), connect()
    # now() is the time of the snapshot, so this is valid when written and over by the commit.
    mine.run("BEGIN", "DELETE FROM {t}",
             "INSERT INTO {h} (id, n, _valid_to) VALUES (3, 30, now() + INTERVAL '1 microsecond')")
    refusal = mine.refusal("COMMIT")
    assert refusal.code == "40001" and "ended before the commit" in refusal.message
    assert len(other.table()) == 3


def test_published_events_belong_to_the_transaction(connect):
    mine, other = connect(), connect()
    table = mine.names["t"]
    mine.run("BEGIN")
    reply = mine.requests.call("publish", topic=table,
                               events=[{"id": 4, "n": 40}, {"id": 1, "_op": "delete"}])
    assert reply["accepted"] == 2
    mine.run("SAVEPOINT a")
    for fields, code in [({"events": [{"id": 5, "n": "five"}]}, "22000"),
                         ({"events": [{"id": 4, "n": 1}], "insert": True}, "23505"),
                         ({"events": [], "producer": "p", "seq": 1}, "0A000")]:
        reply = mine.requests.ask({"op": "publish", "topic": table, **fields})
        assert reply["error"]["code"] == code
        mine.run("ROLLBACK TO a")
    assert other.table() == {1: 10, 2: 20, 3: 30}
    mine.run("COMMIT")
    assert other.table() == {2: 20, 3: 30, 4: 40}


def test_a_cursor_keeps_its_rows_through_later_writes_and_the_end(connect):
    mine = connect()
    mine.run("BEGIN", "UPDATE {t} SET n = 11 WHERE id = 1")
    cursor = mine.requests.call("open", sql="SELECT id, n FROM {t}".format(**mine.names))["cursor"]
    mine.run("UPDATE {t} SET n = 0", "COMMIT")
    rows = mine.requests.call("fetch", cursor=cursor, rows=10)["rows"]
    assert dict(rows) == {1: 11, 2: 20, 3: 30}


def test_a_push_query_in_a_transaction_follows_what_others_commit(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "INSERT INTO {s} VALUES (1, 1)")
    cursor = mine.requests.call("open", sql="SELECT id FROM {s}".format(**mine.names))["cursor"]
    other.run("INSERT INTO {s} VALUES (2, 2)")
    assert mine.requests.call("fetch", cursor=cursor, rows=1, timeout_ms=60000)["rows"] == [[2]]
    mine.run("COMMIT")
    assert mine.requests.call("fetch", cursor=cursor, rows=1, timeout_ms=60000)["rows"] == [[1]]


def test_requests_that_are_sent_together_run_in_order(connect):
    mine = connect()
    script = ["BEGIN", "INSERT INTO {t} SELECT k, 1 FROM generate_series(10, 50009) k",
              "DELETE FROM {t} WHERE id > 10", "COMMIT", "BEGIN", "DELETE FROM {t}", "ROLLBACK"]
    for sql in script:
        mine.requests.send({"op": "exec", "sql": sql.format(**mine.names)})
    assert [mine.requests.receive()["count"] for _ in script] == [0, 50000, 49999, 0, 0, 4, 0]
    assert mine.table() == {1: 10, 2: 20, 3: 30, 10: 1}


def test_returning_gives_the_rows_as_they_were_written(connect):
    mine = connect()
    assert mine.rows("UPSERT INTO {t} (id, n) VALUES (1, 10), (7, 70) RETURNING *") == [
        (1, 10, "a"), (7, 70, None)]
    assert mine.rows("INSERT INTO {s} VALUES (1, 2) RETURNING id + n") == [(3,)]
    assert mine.rows("INSERT INTO {s} VALUES (23, 0) RETURNING id::regtype") == [("integer",)]
    assert mine.rows("UPDATE {h} SET n = n + 1 WHERE id = 1 RETURNING *") == [(1, 11)]
    assert mine.rows("DELETE FROM {h} WHERE id = 2 RETURNING n") == [(20,)]
    assert mine.run("DELETE FROM {t} WHERE id = 7 RETURNING id")["count"] == 1
    assert mine.refusal("DELETE FROM {t} RETURNING 1 / (id - 2)").code == "22012"
    assert mine.refusal("DELETE FROM {t} RETURNING id", again=True).code == "08007"
    assert (mine.table(), mine.table("{h}")) == ({1: 10, 2: 20, 3: 30}, {1: 11})


def test_a_write_on_a_second_agent_is_refused_with_the_remedy(pair):
    mine, far = make_relations(pair, "a1")(), make_relations(pair, "a2")().names["t"]
    mine.run("BEGIN", "SAVEPOINT a", f"DELETE FROM {far} WHERE id = 1")
    assert mine.rows(f"SELECT id FROM {far} f JOIN {{t}} USING (id) ORDER BY id") == [(2,), (3,)]
    refusal = mine.refusal("DELETE FROM {t}")
    assert refusal.code == "0A000" and "WITH (agent = 'a2')" in refusal.message
    mine.run("ROLLBACK TO a", "DELETE FROM {t}")
    assert len(mine.table(far)) == 3
    mine.run("COMMIT")
    assert (len(mine.table()), len(mine.table(far))) == (0, 3)


def test_ddl_takes_effect_at_once_and_leaves_the_writes_waiting(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "DELETE FROM {t} WHERE id = 1", "SELECT * FROM {h}",
             "CREATE CTABLE {t}_new (id int PRIMARY KEY, n int) WITH (agent = {agent})",
             "INSERT INTO {t}_new SELECT id, n FROM {t}", "CREATE INDEX ON {t} (n)",
             "ALTER TABLE {h} ADD COLUMN more int DEFAULT 5", "SAVEPOINT a")
    assert mine.rows("SELECT more FROM {h} WHERE id = 1") == [(5,)]
    for sql, code in [("ALTER TABLE {t} ADD COLUMN more int", "55006"),
                      ("DROP TABLE {t}_new", "55006"), ("FLUSH", "25001"),
                      ("SUPPOSE (DELETE FROM {t}) SELECT * FROM {t}", "25001")]:
        refusal = mine.refusal(sql)
        assert refusal.code == code and "COMMIT first" in refusal.message
        mine.run("ROLLBACK TO a")
    assert other.table("{t}_new") == {}
    mine.run("COMMIT")
    assert other.table("{t}_new") == other.table() == {2: 20, 3: 30}
    assert "did not undo DDL" in mine.run("BEGIN", "DROP TABLE {t}_new", "ROLLBACK")["notice"]
    mine.run("BEGIN")
    mine.refusal("DROP TABLE {t}_new")
    assert "notice" not in mine.run("ROLLBACK")


def test_a_snapshot_outlasts_added_and_dropped_columns(pair):
    connect = make_relations(pair)
    mine, other = connect(), connect()
    mine.run("BEGIN", "SELECT 1")
    for name in "{t}", "{h}":
        other.run(f"UPDATE {name} SET n = 0 WHERE id = 1",
                  f"ALTER TABLE {name} ADD COLUMN more text DEFAULT 'a default that is long'",
                  f"ALTER TABLE {name} DROP COLUMN n",
                  f"UPDATE {name} SET more = 'other' WHERE id = 1")
        mine.run(f"UPDATE {name} SET more = 'mine' WHERE id = 2")
    for source in "{t}", "{h}", "{h} FOR VALID_TIME AS OF now()":
        assert mine.rows(f"SELECT id, more FROM {source} WHERE id < 3 ORDER BY id") == [
            (1, "a default that is long"), (2, "mine")]


def test_system_tables_show_what_is_so_now(pair):
    mine = make_relations(pair)()
    listing = "SELECT count(*) FROM pg_class WHERE relname = '{t}_new'"
    mine.run("BEGIN", "SELECT * FROM weir.shards")
    assert mine.rows(listing) == [(0,)]
    mine.run("CREATE STREAM {t}_new (id int)", "INSERT INTO {t}_new VALUES (1)")
    assert mine.rows(listing) == [(1,)]
    assert mine.rows("SELECT count(*) FROM weir.shards WHERE topic = '{t}_new'") == [(1,)]
    mine.run("COMMIT")


def test_flush_gives_a_transaction_a_new_snapshot(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "SELECT * FROM {t}")
    other.run("DELETE FROM {t}")
    mine.run("FLUSH")
    assert mine.table() == {}


def test_nothing_is_committed_if_another_has_altered_a_table_that_was_written(connect):
    mine, other = connect(), connect()
    mine.run("BEGIN", "INSERT INTO {s} VALUES (1, 1)", "DELETE FROM {t}")
    other.run("ALTER TABLE {t} DROP COLUMN tag")
    assert mine.refusal("COMMIT").code == "40001"
    assert (len(other.table()), other.table("retained({s})")) == (3, {})


def test_a_client_that_names_its_transaction_is_never_committed_by_itself(pair):
    connect = make_relations(pair)
    first, second = connect(), connect()
    name = first.run("BEGIN")["transaction"]
    second.run("DELETE FROM {t}", transaction=name)
    assert len(connect().table()) == 3
    assert second.run("ROLLBACK", transaction=name)["transaction"] == 0
    assert first.refusal("DELETE FROM {t}", transaction=name).code == "25P03"
    assert first.refusal("COMMIT", transaction=name).code == "25P03"
    assert len(connect().table()) == 3


def test_the_shell_runs_a_transaction_and_rolls_back_one_that_is_left_open(pair):
    table = make_relations(pair)().names["t"]
    pair.sql(f"BEGIN; DELETE FROM {table} WHERE id = 1; COMMIT; BEGIN; DELETE FROM {table};")
    assert pair.rows(f"DELETE FROM {table} WHERE id = 2 RETURNING id, n") == [("2", "20")]
    assert pair.rows(f"SELECT id FROM {table}") == [("3",)]


def test_an_abandoned_transaction_expires_and_one_in_use_keeps_its_branch(up):
    connect = make_relations(up("--transaction-idle-seconds", 2, agents=2), "a2")
    busy, idle = connect(), connect()
    busy.run("BEGIN", "DELETE FROM {t} WHERE id = 1")
    idle.run("BEGIN", "DELETE FROM {t} WHERE id = 2")
    # To ask whether it has expired would keep it alive, so the agent's own clock does the waiting.
    cursor = busy.requests.call("open", sql="SELECT * FROM {s}".format(**busy.names))["cursor"]
    busy.requests.call("fetch", cursor=cursor, rows=1, timeout_ms=3000)
    busy.run("COMMIT")
    refusal = idle.refusal("DELETE FROM {t}")
    assert refusal.code == "25P03" and "transaction_idle_seconds" in refusal.message
    assert idle.refusal("COMMIT").code == "25P03"
    assert idle.table() == {2: 20, 3: 30}


def test_a_transaction_is_bounded_in_what_it_writes_and_in_what_it_keeps_alive(up):
    connect = make_relations(up("--max-transaction-bytes", "1M", "--max-snapshot-bytes", "64K"))
    mine, other = connect(), connect()
    fill = "INSERT INTO {t} SELECT k, 0 FROM generate_series($1::int, $1::int + 999) k"
    mine.run("BEGIN")
    with pytest.raises(RequestError, match="max_transaction_bytes"):
        for start in range(10, 100_000, 1000):
            mine.run(fill, params=[start])
    mine.run("ROLLBACK")

    for start in range(10, 3000, 1000):
        other.run(fill, params=[start])
    mine.run("BEGIN", "SELECT 1", "SAVEPOINT a")
    other.run("UPDATE {t} SET n = 1", "DELETE FROM {h}")
    read = {"op": "exec", "sql": "SELECT * FROM {t}".format(**mine.names)}
    refusal = wait_until(lambda: mine.requests.ask(read).get("error"))
    assert refusal["code"] == "72000" and "max_snapshot_bytes" in refusal["message"]
    mine.run("ROLLBACK TO a")
    assert mine.table("{h}") == {1: 10, 2: 20}


def test_open_transactions_share_the_agents_memory(up):
    connect = make_relations(up("--max-memory-bytes", "8M"))
    fill = "INSERT INTO {s} SELECT k, k FROM generate_series(1, 100000) k"
    clients = [connect() for _ in range(8)]
    with pytest.raises(RequestError, match="open transactions hold .* max_memory_bytes"):
        for each in clients:
            each.run("BEGIN", "SAVEPOINT a", fill)
    clients[0].run("ROLLBACK TO a")
    for each in clients[1:]:
        each.run("ROLLBACK")
    clients[0].run(fill, fill, "COMMIT")
    assert clients[0].rows("SELECT count(*) FROM retained({s})") == [(200_000,)]


def test_a_transaction_fails_whole_when_the_agent_with_its_writes_restarts(cluster):
    weir = cluster("a1", "a2")
    connect = make_relations(weir, "a2")
    mine = connect()
    mine.run("BEGIN", "DELETE FROM {t} WHERE id = 1", "SAVEPOINT a")
    weir.agents["a2"].restart()

    def write_again():
        mine.run("ROLLBACK TO a")
        return mine.refusal("DELETE FROM {t} WHERE id = 2").code == "40001"
    wait_until(write_again)
    mine.run("ROLLBACK TO a")
    assert mine.refusal("COMMIT").code == "40001"
    assert len(mine.table()) == 3

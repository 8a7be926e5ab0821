"""Prepared statements: their cached plans, and look-ups by key that go ahead of other work."""

import contextlib
import os
import secrets
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import psycopg
import pytest
from harness import ROOT, Up
from harness.process import TIMEOUT_S

ACCOUNTS = "(id int PRIMARY KEY, owner text, balance bigint)"
ROWS = "INSERT INTO accounts VALUES (1, 'Ann', 10), (2, 'Bob', 0), (3, NULL, -5), (4, 'Di', 7)"
# A statement is kept from its second run, and looked up directly from its third.
RUNS = 4


def connect(dsn):
    return psycopg.connect(dsn, autocommit=True, prepare_threshold=0)


def outcome(connection, sql, values, binary=False):
    try:
        cursor = connection.execute(sql, values, binary=binary)
    except psycopg.Error as error:
        return error.sqlstate
    columns = [(column.name, column.type_code) for column in cursor.description or []]
    return cursor.statusmessage, columns, columns and cursor.fetchall()


def settled(connection, sql, *values):
    """The rows or the SQLSTATE, which must be the same whether or not the plan is cached."""
    first, *later = (outcome(connection, sql, values) for _ in range(RUNS))
    assert later == [first] * (RUNS - 1)
    return first if isinstance(first, str) else first[-1]


@pytest.fixture
def here(pair):
    """A connection to the agent that has `accounts`."""
    with connect(pair.dsn) as connection:
        pair.sql(f"CREATE CTABLE accounts {ACCOUNTS}; {ROWS}")
        yield connection
    pair.sql("DROP TABLE accounts")


KEYS = [(1,), (2,), (3,), (4,), (5,), (None,), (1,)]
PAIRS = [(1, 5), (1, 50), (2, 0), (3, -9), (4, None), (9, 1), (4, 2)]
STATEMENTS = [
    ("SELECT * FROM accounts WHERE id = %s::int", KEYS),
    ("SELECT upper(owner), balance + id AS sum, 'x' AS x FROM accounts WHERE %s::int = id", KEYS),
    ("SELECT 100 / balance AS share FROM accounts WHERE id = %s::int", KEYS),
    ("SELECT owner FROM accounts WHERE id = 4 / (%s::int - 1)", KEYS),
    ("SELECT owner FROM accounts WHERE id = %s::int AND balance > %s::int LIMIT 1", PAIRS),
    ("SELECT id FROM accounts WHERE id IN (%s::int, %s::int) ORDER BY id", PAIRS),
    ("SELECT id FROM accounts WHERE id >= %s::int ORDER BY id LIMIT %s::int", PAIRS),
    ("SELECT count(*), sum(balance + %s::int) FROM accounts WHERE balance < %s::int", PAIRS),
    ("SELECT a.id, b.owner FROM accounts a LEFT JOIN accounts b ON b.id = a.id + %s::int "
     "WHERE a.balance <= (SELECT max(balance) - %s::int FROM accounts) ORDER BY 1", PAIRS),
    ("SELECT id FROM accounts WHERE owner LIKE %s::text", [("A%",), ("B%",), ("%i",), (None,)]),
    ("UPDATE accounts SET balance = balance + %s::int WHERE id = %s::int", PAIRS),
    ("INSERT INTO accounts VALUES (%s::int + 3, 'new', %s::int)", PAIRS),
    ("DELETE FROM accounts WHERE id = %s::int * 2", KEYS),
    ("SELECT * FROM accounts WHERE id = %s::int", KEYS),
    ("SELECT * FROM accounts ORDER BY id", [()]),
]


@pytest.mark.parametrize("agent", ["a1", "a2"])
def test_each_run_answers_for_its_own_values_as_postgres_does(pair, here, postgres, agent):
    postgres.sql(f"CREATE TABLE accounts {ACCOUNTS}; {ROWS}")
    with connect(pair.at(agent).dsn) as ours, connect(postgres.dsn) as theirs:
        for sql, calls in STATEMENTS:
            for binary in [False, True]:
                for values in calls:
                    assert outcome(ours, sql, values, binary) == \
                        outcome(theirs, sql, values, binary), (sql, values)


def test_a_plan_follows_the_catalog(pair, here):
    sql = "SELECT balance FROM accounts WHERE id = %s"
    assert settled(here, sql, 1) == [(10,)]
    pair.sql("ALTER TABLE accounts DROP COLUMN owner")
    assert settled(here, sql, 1) == [(10,)]
    pair.sql("DROP TABLE accounts")
    assert settled(here, sql, 1) == "42P01"
    pair.sql("CREATE CTABLE accounts (balance bigint, id int PRIMARY KEY); "
             "INSERT INTO accounts VALUES (99, 1)")
    assert settled(here, sql, 1) == [(99,)]
    pair.sql("DROP TABLE accounts; CREATE CTABLE accounts (id int PRIMARY KEY, balance text); "
             "INSERT INTO accounts VALUES (1, 'much')")
    with connect(pair.dsn) as newcomer:
        assert settled(newcomer, sql, 1) == [("much",)]
    assert outcome(here, sql, [1]) == "0A000"


def test_a_transaction_looks_up_its_own_writes_and_nobody_else_does(pair, here):
    sql = "SELECT balance FROM accounts WHERE id = %s"
    with connect(pair.dsn) as other:
        assert settled(here, sql, 1) == [(10,)]
        with here.transaction():
            here.execute("UPDATE accounts SET balance = 11 WHERE id = 1")
            assert settled(here, sql, 1) == [(11,)]
            assert settled(other, sql, 1) == [(10,)]
        assert settled(other, sql, 1) == [(11,)]


def test_sessions_share_no_plan_that_depends_on_their_settings(pair, here):
    sql = ("SELECT (timestamptz '2024-01-01 00:00Z')::text, current_setting('application_name') "
           "FROM accounts WHERE id = %s")
    hour = "SELECT extract(hour FROM to_timestamp(balance))::int FROM accounts WHERE id = %s"
    with connect(f"{pair.dsn} application_name=other") as other:
        other.execute("SET TIME ZONE 'Asia/Tokyo'")
        for _ in range(2):
            assert settled(here, sql, 1) == [("2024-01-01 00:00:00+00", "")]
            assert settled(other, sql, 1) == [("2024-01-01 09:00:00+09", "other")]
            assert (settled(here, hour, 1), settled(other, hour, 1)) == ([(0,)], [(9,)])


def test_now_moves_on_in_a_cached_plan(here):
    sql = "SELECT now() FROM accounts WHERE id = %s"
    times = [here.execute(sql, [1]).fetchone()[0] for _ in range(RUNS + 1)]
    assert times == sorted(set(times))


def test_one_key_of_a_history_is_found_as_of_each_time(pair, here):
    pair.sql("CREATE CTABLE rates (id int PRIMARY KEY, rate int) WITH (history = true)")
    days = [datetime(2024, 1, day, tzinfo=timezone.utc) for day in (1, 2, 3)]
    for rate, day in enumerate(days):
        pair.pub("rates", "--system-time", day.isoformat(), text=f"id,rate\n1,{rate}\n")
    tick = timedelta(microseconds=1)
    for axis in ["SYSTEM_TIME", "VALID_TIME"]:
        sql = f"SELECT rate FROM rates FOR {axis} AS OF %s::timestamptz WHERE id = %s"
        for rate, day in enumerate(days):
            assert settled(here, sql, day, 1) == [(rate,)]
            assert settled(here, sql, day - tick, 1) == ([(rate - 1,)] if rate else [])
            assert settled(here, sql, day, 2) == []
        assert settled(here, sql, None, 1) == "22023"
    future = datetime(2999, 1, 1, tzinfo=timezone.utc)
    assert settled(here, sql, future, 1) == [(2,)]
    assert settled(here, sql.replace("VALID", "SYSTEM"), future, 1) == "22008"


class Looker:
    """Looks balances up as pgbench does, and need not wait for the answer."""

    def __init__(self, dsn):
        self.link = psycopg.pq.PGconn.connect(dsn.encode())
        self.link.prepare(b"balance", b"SELECT balance FROM accounts WHERE id = $1")
        for _ in range(RUNS):
            assert self.send(4).answer() == [7]

    def close(self):
        self.link.finish()

    def send(self, key):
        self.link.send_query_prepared(b"balance", [str(key).encode()])
        return self

    def has_answer(self, timeout=0):
        return bool(select.select([self.link.socket], [], [], timeout)[0])

    def answer(self):
        """The balances, or None for an error."""
        assert self.has_answer(TIMEOUT_S), "the look-up was not answered"
        result, *_ = iter(self.link.get_result, None)
        if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            return None
        return [int(result.get_value(row, 0)) for row in range(result.ntuples)]


@pytest.fixture(scope="module")
def held_sync_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("held") / "held_sync.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library,
                    ROOT / "tests/system/harness/held_sync.c"], check=True)
    return library


@pytest.fixture
def held(deploy, held_sync_library, monkeypatch):
    """`weir up` with `accounts`, whose syncs wait while its `gate` exists."""
    weir = deploy(Up)
    weir.gate = weir.directory / "gate"
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(held_sync_library))
        patch.setenv("HELD_SYNC", str(weir.gate))
        patch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
        weir.start()
    weir.sql(f"CREATE CTABLE accounts {ACCOUNTS}; {ROWS}")
    return weir


@contextlib.contextmanager
def unsynced_change(weir):
    """Updates 1, deletes 2 and inserts 5, and holds the sync of that. Writing b"x" fails it."""
    mark = secrets.token_hex(8)
    os.mkfifo(weir.gate)
    weir.requests().send({"op": "publish", "topic": "accounts", "events": [
        {"id": 1, "owner": mark, "balance": 11}, {"id": 2, "_op": "delete"},
        {"id": 5, "balance": 55}]})
    while True:
        with open(weir.gate, "wb", buffering=0) as verdict:
            if any(mark.encode() in path.read_bytes() for path in weir.files("a1").glob("log/*")):
                weir.gate.unlink()
                yield verdict
                return
            # That sync is of something else. A new FIFO keeps it apart from the next.
            weir.gate.unlink()
            os.mkfifo(weir.gate)


@pytest.mark.parametrize("verdict, answers", [(b"y", [[11], [], [55]]), (b"x", [None] * 3)])
def test_lookups_go_on_during_a_sync_and_show_nothing_of_it(held, verdict, answers):
    untouched, *touched = (held.closing(Looker(held.dsn)) for _ in range(4))
    with ThreadPoolExecutor() as pool, unsynced_change(held) as sync:
        for looker, key in zip(touched, [1, 2, 5]):
            looker.send(key)
        newcomer = pool.submit(Looker, held.dsn)
        for _ in range(100):
            assert untouched.send(3).answer() == [-5]
        assert not any(looker.has_answer() for looker in touched)
        sync.write(verdict)
    assert [looker.answer() for looker in touched] == answers
    if verdict == b"y":
        assert held.closing(newcomer.result()).send(1).answer() == [11]


def test_lookups_under_writes_and_checkpoints_see_what_was_acknowledged_and_never_go_back(up):
    weir = up("--checkpoint-bytes", "1K", "--segment-bytes", "4K")
    weir.sql(f"CREATE CTABLE accounts {ACCOUNTS}; {ROWS}")
    first, last, acknowledged = 10, 200, [10]

    def write():
        with connect(weir.dsn) as writer:
            for balance in range(first + 1, last + 1):
                writer.execute("UPDATE accounts SET balance = %s WHERE id <> 4", [balance])
                acknowledged[0] = balance

    # So many rows that look-ups come between those of one statement.
    weir.sql(f"INSERT INTO accounts (id, balance) SELECT n, {first} "
             "FROM generate_series(5, 2000) AS n")
    looker, seen, key = weir.closing(Looker(weir.dsn)), first, 1
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            least, key = max(seen, acknowledged[0]), 2001 - key
            (seen,) = looker.send(key).answer()
            assert seen >= least
            assert looker.send(4).answer() == [7]
        writing.result()
    assert looker.send(2).answer() == [last]

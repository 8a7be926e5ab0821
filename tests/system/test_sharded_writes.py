"""Statements and transactions that write sharded relations."""

import collections
import random
import re
import secrets
import threading

import psycopg
import pytest
from harness import Cluster, RequestError, wait_until
from harness.dataflows import Scene
from harness.sharded import recover, start_three
from harness.twins import Twins, keys_by_shard
from test_erase import files_with

TABLES = """
    CREATE CTABLE @t (id int, part text, n int NOT NULL DEFAULT 0, tag text, PRIMARY KEY (id, part))
        «WITH (shards = 4, shard_by = 'id')»;
    CREATE INDEX ON @t (tag);
    CREATE STREAM @s (id int, n int) «WITH (shards = 4, shard_by = 'id')»;
    CREATE CTABLE @other (id int PRIMARY KEY, n int) «WITH (shards = 3)»;
    CREATE CTABLE @plain (id int PRIMARY KEY, n int) WITH (agent = 'a2');
    INSERT INTO @plain SELECT i, i * 7 % 11 FROM generate_series(0, 20) i"""
ACCOUNTS = """CREATE CTABLE @t (id int PRIMARY KEY, n int NOT NULL, tag text) WITH (shards = 4);
              INSERT INTO @t SELECT i, 0, 'tag' || i FROM generate_series(0, 63) i"""


@pytest.fixture
def twins(pair):
    return Twins(pair)


@pytest.fixture(scope="module")
def keys(pair):
    return keys_by_shard(pair, 4)


class Connection:
    def __init__(self, scene):
        self.scene = scene
        self.requests = scene.weir.requests()

    def run(self, *statements):
        return [self.requests.call("exec", sql=self.scene.name(sql)) for sql in statements][-1]

    def rows(self, sql):
        return self.requests.query(self.scene.name(sql))

    def refusal(self, sql):
        with pytest.raises(RequestError) as raised:
            self.run(sql)
        return raised.value


def random_writes(chance):
    def key():
        return chance.randrange(24)

    def rows():
        return ", ".join(f"({key()}, '{chance.choice('ab')}', {chance.randrange(9)})"
                         for _ in range(chance.choice([1, 2, 6])))

    return [
        (f"INSERT INTO @t (id, part, n) VALUES {rows()}",),
        (f"INSERT INTO @t (id, part, n) VALUES {rows()} ON CONFLICT DO NOTHING RETURNING *",),
        (f"UPSERT INTO @t (id, part, n) VALUES {rows()} RETURNING id, tag",),
        ("UPSERT INTO @t (id, part, tag) VALUES ($1, 'a', $2)", key(), f"t{key() % 3}"),
        (f"INSERT INTO @t AS t (id, part, n) VALUES {rows()} ON CONFLICT (id, part) DO UPDATE "
         "SET n = t.n + excluded.n, id = excluded.id WHERE t.n < 20 RETURNING id, n",),
        ("INSERT INTO @t AS t (id, part, n) VALUES ($1, 'a', 1), ($2, 'b', 2) "
         "ON CONFLICT (id, part) DO UPDATE SET n = t.n + $3", key(), key(), key()),
        ("INSERT INTO @t AS t (id, part, n) SELECT id, 'b', n FROM @plain WHERE n < $1 "
         "ON CONFLICT (id, part) DO UPDATE SET n = (SELECT max(n) % 9 FROM @t)", key() % 5),
        ("INSERT INTO @t (id, part, n) VALUES ($1, 'c', 1), ($2, 'c', NULL)", key(), key()),
        ("UPDATE @t SET n = n + $2 WHERE id = $1 AND part = 'a' RETURNING n", key(), key()),
        ("UPDATE @t SET tag = 't' || n % 3 WHERE id = $1", key()),
        ("UPDATE @t SET n = n + 1 WHERE tag = $1 RETURNING id, part, n", f"t{key() % 3}"),
        ("UPDATE @t SET n = 100 / (n - $1)", key() % 9),
        ("UPDATE @t SET part = 'b' WHERE id IN ($1, $2)", key(), key()),
        ("UPDATE @t t SET n = coalesce((SELECT p.n FROM @plain p WHERE p.id = t.id), 0) "
         "WHERE n > 12",),
        ("UPDATE @t SET n = (SELECT count(*) FROM @t u WHERE u.n < @t.n) WHERE part = 'a'",),
        ("DELETE FROM @t WHERE id = $1 RETURNING *", key()),
        ("DELETE FROM @t WHERE n > (SELECT avg(n) + 3 FROM @t)",),
        ("DELETE FROM @t WHERE id IN (SELECT n FROM @other WHERE id = $1)", key()),
        ("INSERT INTO @s SELECT n, id FROM @t WHERE id < $1", key()),
        ("INSERT INTO @s VALUES ($1, 1), (NULL, 2) RETURNING id", key()),
        ("UPSERT INTO @other SELECT id, sum(n) % 24 FROM @t GROUP BY id",),
        ("UPSERT INTO @plain SELECT id, n FROM @other WHERE id = $1", key()),
        ("INSERT INTO @s SELECT id, n FROM @t WHERE false",),
    ]


def test_statements_do_to_shards_what_they_do_to_one_table(twins):
    twins.create(TABLES)
    chance = random.Random(7)
    outcomes = collections.Counter()
    for _ in range(8):
        writes = random_writes(chance)
        for write in chance.sample(writes, len(writes)):
            outcome = twins.agree(*write)
            outcomes[outcome if isinstance(outcome, str) else bool(outcome)] += 1
            twins.agree("SELECT * FROM @t")
    for name in ("retained(@s)", "@other", "@plain"):
        assert twins.agree(f"SELECT * FROM {name}")
    assert set(outcomes) >= {True, False, "23505", "23502", "22012"}


def test_histories_in_shards_have_the_versions_of_one_history(twins):
    twins.create("CREATE CTABLE @h (id int PRIMARY KEY, n int) WITH (history = true«, shards = 4»)")
    chance = random.Random(3)
    for _ in range(8):
        key = chance.randrange(12)
        start, end = (f"'20{year:02}-01-01'" for year in sorted(chance.sample(range(20), 2)))
        portion = f"FOR PORTION OF VALID_TIME FROM {start} TO {end}"
        for write in [
                f"UPSERT INTO @h (id, n, _valid_from, _valid_to) "
                f"SELECT i, {key}, {start}, {end} FROM generate_series({key}, {key + 6}) i",
                f"INSERT INTO @h (id, n, _valid_from) VALUES ({key}, 1, {end}), (40, 1, {start})",
                f"INSERT INTO @h AS h (id, n, _valid_from) VALUES ({key + 1}, 1, {start}), "
                f"(50, 1, {start}) ON CONFLICT (id) DO UPDATE SET n = h.n + excluded.n",
                f"UPDATE @h {portion} SET n = n + 1 WHERE id = {key + 2}",
                f"UPDATE @h {portion} SET n = n * 2 WHERE n % 2 = 1",
                f"DELETE FROM @h {portion} WHERE id % 5 = {key % 5}"]:
            twins.agree(write)
            assert twins.agree("SELECT id, n, _valid_from, _valid_to FROM @h FOR VALID_TIME ALL")
    assert twins.agree("UPDATE @h SET n = 0 RETURNING id")
    assert twins.agree("DELETE FROM @h WHERE id = 50") == 1
    assert twins.agree("SELECT * FROM @h")
    assert "system_time" in Connection(twins.sharded).run("UPDATE @h SET n = 1")


def test_random_rows_are_drawn_once_and_returned_in_the_order_given(scene):
    scene.sql("CREATE CTABLE @t (id uuid PRIMARY KEY, n int) WITH (shards = 4)")
    session = Connection(scene)
    returned = session.rows("INSERT INTO @t SELECT gen_random_uuid(), i "
                            "FROM generate_series(1, 200) i RETURNING id::text, n")
    assert [n for _, n in returned] == list(range(1, 201))
    for key, n in returned[:20]:
        assert session.rows(f"SELECT n FROM @t WHERE id = '{key}'") == [(n,)]


def test_the_shard_key_cannot_be_changed(scene):
    scene.sql(ACCOUNTS)
    for change in ("UPDATE @t SET id = id + 1",
                   "INSERT INTO @t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET id = 7"):
        assert "SET cannot change id, which chooses the row's shard" in scene.error(change)


def test_suppose_refuses_to_change_shards_and_reads_them(scene):
    scene.sql(ACCOUNTS + """; CREATE CTABLE @u (id int PRIMARY KEY) WITH (agent = 'a2');
        CREATE CTABLE @v WITH (shards = 2) AS SELECT id FROM @u""")
    assert "is sharded" in scene.error("SUPPOSE (DELETE FROM @t) SELECT * FROM @t")
    assert "in shards" in scene.error("SUPPOSE (INSERT INTO @u VALUES (1)) SELECT * FROM @v")
    assert scene.rows("SUPPOSE (INSERT INTO @u SELECT id FROM @t WHERE id < 3) "
                      "SELECT tag FROM @u JOIN @t USING (id) ORDER BY 1") == [
        ("tag0",), ("tag1",), ("tag2",)]


def test_statements_over_all_shards_at_once_lose_no_update_and_meet_no_conflict(scene):
    scene.sql(ACCOUNTS)
    sessions = [Connection(scene) for _ in range(4)]
    for session in sessions:
        for _ in range(10):
            session.requests.send({"op": "exec", "sql": scene.name("UPDATE @t SET n = n + 1")})
    assert [each.requests.receive() for each in sessions for _ in range(10)] == [{"count": 64}] * 40
    assert scene.column("SELECT DISTINCT n FROM @t") == [40]


def test_a_transaction_in_one_shard_is_isolated_and_reads_all_shards_with_its_writes(scene, keys):
    scene.sql(ACCOUNTS + "; CREATE STREAM @s (id int, n int) WITH (shards = 4, shard_by = 'id')")
    mine, other = Connection(scene), Connection(scene)
    first, second = keys[2][:2]
    mine.run("BEGIN", f"UPDATE @t SET n = 5 WHERE id = {first}", "SAVEPOINT kept",
             f"DELETE FROM @t WHERE id = {first}", "ROLLBACK TO kept",
             f"UPDATE @t SET n = 6 WHERE tag = 'tag{second}'",
             f"INSERT INTO @s SELECT id, n FROM @t WHERE id = {first}")
    totals = "SELECT count(*), sum(n)::int FROM @t"
    assert (mine.rows(totals), other.rows(totals)) == ([(64, 11)], [(64, 0)])
    other.run(f"UPDATE @t SET n = 100 WHERE id = {keys[0][0]}")
    assert mine.rows(totals) == [(64, 11)]
    mine.run("COMMIT")
    assert other.rows(totals) == [(64, 111)]
    assert other.rows("SELECT * FROM retained(@s)") == [(first, 5)]


def test_a_look_up_from_outside_the_shards_never_misses_a_transactions_writes(scene, keys):
    scene.sql(ACCOUNTS + """;
        CREATE CTABLE @past (id int PRIMARY KEY, n int) WITH (shards = 4, history = true)""")
    mine, key, far = Connection(scene), keys[2][0], keys[0][0]
    joined = f"SELECT n FROM (VALUES ({key}), ({far}), (99)) v (id) LEFT JOIN @t USING (id)"
    mine.run("BEGIN", f"UPDATE @t SET n = 5 WHERE id = {key}", "SELECT count(*) FROM @t")
    scene.sql(f"UPDATE @t SET n = 100 WHERE id = {far}")
    assert mine.rows(f"{joined} ORDER BY n") == [(0,), (5,), (None,)]
    mine.run(f"INSERT INTO @past VALUES ({key}, 1)")
    assert mine.refusal("""SELECT p.n FROM @t t LEFT JOIN @past FOR VALID_TIME
        AS OF now() + t.n * INTERVAL '1 day' p ON p.id = t.id + 0""").code == "25001"


@pytest.mark.parametrize("begin, read", [
    ("BEGIN", "SELECT n FROM @t WHERE id = {0}"),
    ("BEGIN", "SELECT sum(n) FROM @t"),
    ("BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT n FROM @t WHERE tag = 'tag{0}' FOR UPDATE")])
def test_a_commit_fails_if_what_was_read_in_its_shard_has_changed(scene, keys, begin, read):
    scene.sql(ACCOUNTS)
    mine, other = Connection(scene), Connection(scene)
    seen, written = keys[1][:2]
    mine.run(begin, read.format(seen))
    other.run(f"UPDATE @t SET n = 1 WHERE id = {seen}")
    mine.run(f"UPDATE @t SET n = 2 WHERE id = {written}")
    assert mine.refusal("COMMIT").code == "40001"
    assert scene.column("SELECT sum(n)::int FROM @t") == [1]


def test_a_transaction_that_would_write_a_second_shard_is_refused(scene, keys):
    scene.sql(ACCOUNTS + "; CREATE CTABLE @u (id int PRIMARY KEY)")
    session = Connection(scene)
    for second in (f"UPDATE @t SET n = 1 WHERE id = {keys[3][0]}", "DELETE FROM @t",
                   "UPSERT INTO @t SELECT i, 1 FROM generate_series(0, 9) i",
                   "INSERT INTO @u VALUES (1)"):
        session.run("BEGIN", f"UPDATE @t SET n = 1 WHERE id = {keys[1][0]}")
        refusal = session.refusal(second)
        assert refusal.code == "0A000"
        assert "stays in one shard, or on one agent: it writes in shard 1 of 4" in refusal.message
        session.run("COMMIT")
    session.run("BEGIN", f"UPDATE @t SET n = 1 WHERE id = {keys[1][0]}")
    assert "cannot see the transaction's writes" in session.refusal(
        f"UPDATE @t SET n = (SELECT sum(n) FROM @t) WHERE id = {keys[1][0]}").message
    session.run("ROLLBACK", "BEGIN READ ONLY")
    assert session.refusal("DELETE FROM @t WHERE false").code == "25006"
    assert scene.rows("SELECT count(*), sum(n)::int FROM @t") == [(64, 0)]


def test_statements_sent_together_write_any_shards_and_fail_together(scene):
    scene.sql(ACCOUNTS + "; CREATE CTABLE @u (id int PRIMARY KEY, n bigint)")
    insert = scene.name("INSERT INTO @t VALUES (%s, 1)")
    with psycopg.connect(scene.weir.dsn, autocommit=True) as connection:
        cursor = connection.cursor()
        with pytest.raises(psycopg.errors.UniqueViolation):
            cursor.executemany(insert, [(key,) for key in [*range(100, 120), 0]])
        cursor.executemany(insert, [(key,) for key in range(200, 220)])
        with pytest.raises(psycopg.errors.DivisionByZero):
            cursor.execute(scene.name("INSERT INTO @u VALUES (0); DELETE FROM @t; SELECT 1 / 0"))
        cursor.execute(scene.name("""INSERT INTO @u VALUES (1, 0); UPDATE @t SET n = n + 1;
            INSERT INTO @u SELECT 2, sum(n) FROM @t; DELETE FROM @t WHERE n = 1"""))
    assert scene.rows("SELECT * FROM @u ORDER BY id") == [(1, 0), (2, 104)]
    assert scene.column("SELECT id FROM @t ORDER BY id") == list(range(200, 220))


def test_every_shard_gets_the_same_watermark(twins):
    twins.create("""
        CREATE STREAM @s (id int, ts timestamptz, WATERMARK FOR ts AS ts)
            «WITH (shards = 4, shard_by = 'id')»;
        CREATE STREAM @counts AS SELECT window_start, count(*) AS n
            FROM TUMBLE(@s, ts, INTERVAL '1 hour') GROUP BY window_start""")
    closed = "SELECT * FROM retained(@counts)"
    for statement, windows in [
            ("INSERT INTO @s VALUES (1, '2020-01-01 00:10'), (2, '2020-01-01 00:20')", 0),
            ("ALTER STREAM @s ADVANCE WATERMARK TO '2020-01-01 01:00'", 1),
            ("INSERT INTO @s VALUES (1, '2020-01-01 05:10')", 1),
            ("ALTER STREAM @s CLOSE WINDOWS", 2)]:
        twins.agree(statement)
        twins.agree("FLUSH")
        assert len(twins.agree(closed)) == windows
    twins.agree("SELECT watermark('@s')")


def test_erase_takes_values_from_the_files_of_shards_and_of_exchanges(cluster):
    weir = cluster("a1", "a2")
    names = [secrets.token_urlsafe(48) for _ in range(3)]
    weir.sql(f"""
        CREATE CTABLE people (id int PRIMARY KEY, name text) WITH (history = true, shards = 2);
        CREATE CTABLE by_name AS SELECT name, count(*) AS n FROM people GROUP BY name;
        CREATE CTABLE gathered WITH (agent = 'a2') AS SELECT name FROM by_name;
        CREATE STREAM visits (id int);
        CREATE STREAM seen AS SELECT v.id FROM visits v JOIN people p USING (id); FLUSH;
        INSERT INTO people VALUES (1, '{names[0]}'), (2, '{names[1]}'), (3, '{names[2]}');
        UPDATE people SET name = 'renamed' WHERE id = 2; FLUSH""")
    assert all(files_with(weir, name) for name in names)
    reply = weir.requests().call("exec", sql="ERASE FROM people WHERE id < 3")
    assert reply == {"count": 2, "notice": "ERASE does not reach stream seen"}
    assert [files_with(weir, name) for name in names[:2]] == [set(), set()]
    for agent in weir.agents.values():
        agent.kill()
        agent.start()
    for agent in weir.agents.values():
        agent.wait_ready()
    weir.sql("INSERT INTO people VALUES (4, 'new'); FLUSH")
    assert set(weir.rows("SELECT * FROM gathered")) == {(names[2],), ("new",)}
    assert weir.rows("SELECT DISTINCT id FROM people FOR SYSTEM_TIME ALL FOR VALID_TIME ALL "
                     "ORDER BY id") == [("3",), ("4",)]


@pytest.fixture(scope="module")
def three(module_deploy):
    return start_three(module_deploy(Cluster))


class Interrupted:
    """Inserts a row into each shard, and holds that up where all but a3's have buffered theirs."""

    def __init__(self, weir):
        self.scene = Scene(weir)
        self.scene.sql("CREATE CTABLE @t (id int PRIMARY KEY, n int) WITH (shards = 4)")
        ((self.shard,),) = self.scene.rows(
            "SELECT min(shard) FROM weir.shards WHERE topic = '@t' AND agent = 'a2'")
        self.key, self.other = weir.key_of[self.shard], Connection(self.scene)
        self._requests = weir.requests()
        rows = ", ".join(f"({key}, 1)" for key in weir.key_of.values())
        weir.agents["a3"].pause()
        # Requests reach a shard in their order, so the answer to the second follows the first.
        for sql in f"INSERT INTO @t VALUES {rows}", f"DELETE FROM @t WHERE id = {self.key}":
            self._requests.send({"op": "exec", "sql": self.scene.name(sql)})
        assert self._requests.receive() == {"count": 0}

    def resume(self):
        self.scene.weir.agents["a3"].resume()

    def answer(self):
        return self._requests.receive()


def test_a_shard_that_fails_after_others_have_committed_is_named(three):
    insert = Interrupted(three)
    insert.other.run(f"INSERT INTO @t VALUES ({insert.key}, 2)")
    insert.resume()
    error = insert.answer()["error"]
    assert error["code"] == "WE005" and "duplicate key" in error["message"]
    assert numbers_in(error["message"], "written") == {0, 1, 2, 3} - {insert.shard}
    assert numbers_in(error["message"], "not written") == {insert.shard}
    assert insert.scene.column("SELECT n FROM @t ORDER BY n") == [1, 1, 1, 2]


def test_a_shard_that_restarts_before_the_commit_runs_its_share_again(three):
    insert = Interrupted(three)
    three.agents["a2"].kill()
    insert.resume()
    wait_until(lambda: insert.other.rows(
        "SELECT 1 FROM weir.shards WHERE topic = '@t' AND agent = 'a3' AND events = 1"))
    three.agents["a2"].start().wait_ready()
    assert insert.answer() == {"count": 4}
    recover(three)
    assert insert.scene.column("SELECT n FROM @t") == [1] * 4


def test_nothing_is_written_while_a_shard_is_down(three):
    scene = Scene(three)
    scene.sql(ACCOUNTS)
    three.far_agent.kill()
    refusal = Connection(scene).refusal("UPDATE @t SET n = 1")
    three.far_agent.start().wait_ready()
    recover(three)
    assert refusal.code == "57P03" and "nothing was written" in refusal.message
    assert scene.column("SELECT DISTINCT n FROM @t") == [0]


def numbers_in(account, verdict):
    found = re.search(rf"(?:\(|; ){verdict} in shards? ([-\d, ]+) of 4", account)
    spans = [span.split("-") for span in found[1].split(", ")] if found else []
    return {shard for span in spans for shard in range(int(span[0]), int(span[-1]) + 1)}


def test_rows_too_many_for_one_request_are_written_all_or_none(up):
    session = Connection(Scene(up("--max-frame-bytes", "256K", "--max-event-bytes", "16K")))
    session.run("CREATE CTABLE @t (id int PRIMARY KEY, pad text) WITH (shards = 2)")
    large = "INSERT INTO @t SELECT i, md5(i::text) FROM generate_series(1, 30000) i"
    assert session.refusal(large + " UNION ALL SELECT 1, ''").code == "23505"
    assert session.refusal(large + " ON CONFLICT (id) DO UPDATE SET pad = ''").code == "54000"
    assert session.run(large)["count"] == 30000
    assert session.run("DELETE FROM @t")["count"] == 30000


def restart(weir, _):
    weir.agents["a2"].restart()


def move(weir, turn):
    weir.sql(f"ALTER PARTITION 'shard-{weir.far_shard}-of-4' MOVE TO a{(turn + 2) % 3 + 1}")
    wait_until(lambda: not weir.rows("SELECT 1 FROM weir.partitions WHERE moving_to IS NOT NULL"))


@pytest.mark.parametrize("disturb", [restart, move])
def test_statements_are_whole_or_absent_while_a_shard_comes_and_goes(three, disturb):
    scene = Scene(three)
    scene.sql("CREATE STREAM @s (id int, number int) WITH (shards = 4, shard_by = 'id')")
    answers, is_over = {}, threading.Event()

    def load(first):
        requests = three.requests()
        for number in range(first, 1 << 30, 3):
            rows = ", ".join(f"({key}, {number})" for key in three.key_of.values())
            answers[number] = requests.ask(
                {"op": "exec", "sql": scene.name(f"INSERT INTO @s VALUES {rows}")}).get("error")
            if is_over.is_set():
                return

    def await_successes():
        """Of every loader, so that none is still busy with the last disturbance."""
        def counts():
            good = [number % 3 for number, error in list(answers.items()) if not error]
            return [good.count(first) for first in range(3)]
        before = counts()
        wait_until(lambda: all(now >= then + 5 for now, then in zip(counts(), before)))

    loaders = [threading.Thread(target=load, args=(first,)) for first in range(3)]
    try:
        for loader in loaders:
            loader.start()
        for turn in range(3):
            await_successes()
            disturb(three, turn)
        await_successes()
    finally:
        is_over.set()
        for loader in loaders:
            loader.join()

    recover(three)
    events = scene.rows("SELECT id, number FROM retained(@s)")
    assert len(set(events)) == len(events)
    shard_of = {key: shard for shard, key in three.key_of.items()}
    stored = collections.defaultdict(set)
    for key, number in events:
        stored[number].add(shard_of[key])
    for number, error in answers.items():
        assert not error or error["code"] == "57P03", error
        assert stored[number] == (set() if error else {0, 1, 2, 3})

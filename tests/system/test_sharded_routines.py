"""Procedures and triggers on sharded relations."""

import collections
import random
import threading

import pytest
from harness import wait_until
from harness.twins import Twins, keys_by_shard, outcome_of

BY_OWNER = "«WITH (shards = 4, shard_by = 'owner')»"
BANK = f"""
    CREATE CTABLE @accounts (owner int, name text, balance int NOT NULL, PRIMARY KEY (owner, name))
        {BY_OWNER};
    CREATE CTABLE @limits (owner int PRIMARY KEY, most int) WITH (history = true«, shards = 4»);
    CREATE STREAM @moved (owner int, amount int) {BY_OWNER};
    INSERT INTO @accounts SELECT i, name, 50 FROM generate_series(0, 63) i,
        (VALUES ('cash'), ('savings')) AS names (name);
    CREATE PROCEDURE @save(amount int, who int, OUT rest int) AS $$
    BEGIN
      UPDATE @accounts SET balance = balance - amount WHERE owner = who AND name = 'cash'
        RETURNING balance INTO rest;
      IF NOT FOUND OR rest < 0 THEN RAISE EXCEPTION 'cannot pay'; END IF;
      INSERT INTO @accounts AS a VALUES (who, 'savings', amount)
        ON CONFLICT (owner, name) DO UPDATE SET balance = a.balance + amount;
      INSERT INTO @moved VALUES (who, amount);
    END $$"""


@pytest.fixture
def twins(pair):
    made = Twins(pair)
    made.create(BANK)
    return made


@pytest.fixture(scope="module")
def keys(pair):
    return keys_by_shard(pair, 4)


def test_a_call_goes_to_the_shard_of_its_argument(twins):
    twins.create("""
        CREATE PROCEDURE @save_twice(who text) AS $$
        BEGIN CALL @save(1, who::int); CALL @save(2, who::int); END $$;
        CREATE PROCEDURE @note(who bigint) AS $$ BEGIN INSERT INTO @moved VALUES (who, 0); END $$;
        CREATE PROCEDURE @cap(who int, amount int) RETURNS TABLE (total bigint, moves bigint) AS $$
        BEGIN
          UPDATE @limits SET most = amount WHERE owner = who;
          IF NOT FOUND AND who IS NOT NULL THEN INSERT INTO @limits VALUES (who, amount); END IF;
          RETURN QUERY SELECT sum(least(a.balance, l.most)),
                              (SELECT count(*) FROM retained(@moved) WHERE owner = who)
            FROM @accounts a JOIN @limits l ON l.owner = a.owner WHERE a.owner = who;
        END $$""")
    chance = random.Random(1)
    outcomes = set()
    for _ in range(25):
        who, amount = chance.randrange(8), chance.randrange(40)
        outcomes.add(type(twins.agree("CALL @save($1, $2)", amount, who)))
        twins.agree(f"CALL @save_twice('{who + 8}')")
        twins.agree("CALL @note(who => $1)", who)
        assert isinstance(twins.agree("CALL @cap($1, $2)", who, amount), collections.Counter)
    assert outcomes == {str, collections.Counter}
    assert isinstance(twins.agree("CALL @cap(NULL, 1)"), collections.Counter)
    twins.agree("DO $$ BEGIN DELETE FROM @accounts WHERE owner = 9; END $$")
    for statement in ("BEGIN", "CALL @save(1, 20)", "CALL @save(2, 20)",
                      "SELECT * FROM @accounts", "ROLLBACK"):
        twins.agree(statement)
    for name in ("@accounts", "@limits", "retained(@moved)"):
        assert twins.agree(f"SELECT * FROM {name}")


def test_joins_and_subqueries_on_the_shard_key_stay_in_the_shard(twins):
    twins.create(f"""
        CREATE CTABLE @items (owner int, name text, k int, price int, PRIMARY KEY (owner, name, k))
            {BY_OWNER};
        INSERT INTO @items SELECT owner, name, k, k * owner FROM @accounts, generate_series(1, 3) k;
        CREATE PROCEDURE @review(who int, most int) RETURNS TABLE (n bigint) AS $$
        BEGIN
          UPDATE @accounts a SET balance = (SELECT sum(price) FROM @items i
            WHERE i.owner = a.owner AND i.name = a.name) WHERE owner = who;
          RETURN QUERY SELECT sum(price) FROM @accounts a JOIN @items USING (owner, name)
            WHERE a.owner = who;
          RETURN QUERY SELECT count(*) FROM @accounts a LEFT JOIN @items i ON i.owner = a.owner
            WHERE a.owner = who;
          RETURN QUERY SELECT balance::bigint FROM @accounts a WHERE owner = who AND EXISTS (
            SELECT FROM @items i WHERE i.owner = a.owner AND price > a.balance / 3) LIMIT most;
        END $$""")
    for who in (1, 2, 3, 4, 5, None):
        assert isinstance(twins.agree("CALL @review($1, 2)", who), collections.Counter)
    twins.agree("SELECT * FROM @accounts")


@pytest.mark.parametrize("step", [
    "UPDATE @accounts SET balance = 0 WHERE owner = other AND name = 'cash'",
    "PERFORM 1 FROM @accounts WHERE owner = other",
    "PERFORM 1 FROM @limits WHERE owner = other",
    "PERFORM 1 FROM retained(@moved) WHERE owner = other",
    "PERFORM 1 FROM @accounts WHERE owner IN ({near}, {far}) AND name = 'none' AND other = {far}",
    "PERFORM 1 FROM unnest(ARRAY[who, other]) k JOIN @empty e ON e.id = k",
    "INSERT INTO @moved VALUES (other, 1)",
    "INSERT INTO @limits VALUES (other, 1)"])
def test_a_call_that_reaches_for_another_shard_fails_and_leaves_nothing(twins, keys, step):
    scene, (who, near), far = twins.sharded, keys[1][:2], keys[2][0]
    scene.sql(f"""CREATE CTABLE @empty (id int PRIMARY KEY) WITH (shards = 4);
        CREATE PROCEDURE @reach(who int, other int) AS $$
        BEGIN CALL @save(1, who);
          IF other = {far} OR {"IN (" not in step} THEN {step.format(near=near, far=far)}; END IF;
        END $$""")
    assert "shard 2 of" in scene.error(f"CALL @reach({who}, {far})")
    scene.sql(f"CALL @reach({who}, {near})")
    assert scene.column(f"SELECT amount FROM retained(@moved) WHERE owner = {who}") == [1]


def test_what_could_need_another_shard_is_refused_with_the_reason(twins):
    scene = twins.sharded
    scene.sql("""CREATE CTABLE @plain (id int PRIMARY KEY);
        CREATE CTABLE @thirds (id int PRIMARY KEY) WITH (shards = 3);
        CREATE WINDOW @recent (id int) ROWS 3; CREATE STREAM @unsharded (owner int);
        CREATE PROCEDURE @drawn() AS $$ DECLARE who int := 1; BEGIN CALL @save(1, who); END $$""")
    for body, reason in [
            ("DELETE FROM @accounts WHERE name = 'cash'", "gives one value for owner"),
            ("PERFORM count(*) FROM @accounts JOIN @limits USING (owner)", "could need any"),
            ("PERFORM 1 FROM @limits a LEFT JOIN @limits b ON b.owner = a.owner AND b.owner = 1",
             "could need any"),
            ("PERFORM 1 FROM (SELECT * FROM @accounts LIMIT 1) a WHERE owner = 1", "could need"),
            ("CALL @save(1, 1); DELETE FROM @plain", '"plain" has no shards'),
            ("CALL @save(1, 1); DELETE FROM @thirds WHERE id = 1", '"thirds" has 3 shards'),
            ("CALL @save(1, 1); INSERT INTO @recent VALUES (1)", "a window, which has no shards")]:
        assert reason in scene.error(f"CREATE PROCEDURE @p() AS $$ BEGIN {body}; END $$")
    for statement, reason in [
            ("CALL @drawn()", "nothing tells which"),
            ("CALL @save(1, (random() * 9)::int)", "nothing tells which"),
            ("CREATE TRIGGER @g ON @unsharded FOR EACH ROW CALL @save(1, NEW.owner)",
             '"unsharded" is not sharded as "accounts" is'),
            ("CREATE TRIGGER @g ON @moved FOR EACH ROW UPSERT INTO @limits VALUES (NEW.amount, 1)",
             "by other than that shard's key"),
            ("CREATE TRIGGER @g ON @moved FOR EACH ROW CALL @save(1, NEW.owner)", "cycle")]:
        assert reason in scene.error(statement)


FLOW = f"""
    CREATE STREAM @orders (owner int, amount int, payee int) {BY_OWNER};
    CREATE STREAM @by_payee {BY_OWNER} AS SELECT payee AS owner, amount FROM @orders;
    CREATE CTABLE @counts (owner int PRIMARY KEY, moves int, last int) «WITH (shards = 4)»;
    CREATE CTABLE @received (owner int PRIMARY KEY, amount int) «WITH (shards = 4)»;
    CREATE STREAM @changes (owner int, change int) {BY_OWNER};
    CREATE CTABLE @total (id int PRIMARY KEY, amount bigint) WITH (agent = 'a2');
    INSERT INTO @total VALUES (0, 0);
    CREATE TRIGGER @pay ON @orders FOR EACH ROW CALL @save(NEW.amount, NEW.owner);
    CREATE TRIGGER @count AS MERGE INTO @counts c USING @moved m ON c.owner = m.owner
        WHEN MATCHED THEN UPDATE SET moves = c.moves + 1, last = m.amount
        WHEN NOT MATCHED THEN INSERT VALUES (m.owner, 1, m.amount);
    CREATE TRIGGER @audit AFTER UPDATE ON @counts FOR EACH ROW
        INSERT INTO @changes VALUES (OLD.owner, NEW.last - OLD.last);
    CREATE TRIGGER @receive ON @by_payee FOR EACH BATCH
        INSERT INTO @received AS r SELECT owner, sum(amount) FROM @by_payee GROUP BY owner
        ON CONFLICT (owner) DO UPDATE SET amount = r.amount + excluded.amount;
    CREATE TRIGGER @add ON @moved FOR EACH ROW
        UPDATE @total SET amount = amount + NEW.amount WHERE id = 0"""
RESULTS = ("@accounts", "@counts", "@received", "@total", "retained(@changes)")


def orders(chance, count):
    return [[chance.randrange(70), chance.randrange(-8, 12), chance.randrange(9)]
            for _ in range(count)]


def test_triggers_run_in_each_shard_and_can_be_replaced_and_dropped(twins):
    twins.create(FLOW + "; CREATE DATAFLOW @flow (TRANSACTION (@pay, @count))")
    chance = random.Random(2)

    def publish():
        events = orders(chance, 500)
        for scene in (twins.sharded, twins.plain):
            scene.publish("@orders", events)
        twins.agree("FLUSH")
        for name in RESULTS:
            assert twins.agree(f"SELECT * FROM {name}")

    publish()
    assert twins.agree("SELECT state, committed, aborted FROM weir.triggers "
                       "WHERE name = '@pay' AND aborted > 0")
    assert twins.agree("SELECT count(*) FROM pg_trigger WHERE tgname = '@pay'") == {(1,): 1}
    twins.create("""CREATE OR REPLACE TRIGGER @add ON @moved FOR EACH ROW
        UPDATE @total SET amount = amount - 1 WHERE id = 0; DROP TRIGGER @audit""")
    publish()
    twins.create("DROP CTABLE @accounts CASCADE; DROP STREAM @moved, @orders CASCADE")
    assert twins.sharded.rows("SELECT name FROM weir.triggers "
                              "WHERE name IN ('@pay', '@count', '@add', '@receive')") == []


@pytest.mark.parametrize("recovery", ["strong", "weak"])
def test_triggers_in_shards_run_exactly_once_across_kills(cluster, pair, recovery):
    weir = cluster("a1", "a2", args=["--checkpoint-bytes", "64K"])
    twins = Twins(pair)
    sharded, plain = twins.texts(
        f"{BANK}; {FLOW}; CREATE DATAFLOW @flow (@pay, @count, @audit, @receive, @add) "
        f"WITH (recovery = '{recovery}'); FLUSH")
    weir.sql(sharded)
    pair.sql(plain)
    chance, sent, is_over = random.Random(4), [], threading.Event()
    requests = weir.requests()

    def load():
        while not is_over.is_set():
            request = {"op": "publish", "topic": twins.sharded.name("@orders"), "producer": "p",
                       "seq": len(sent) + 1, "events": orders(chance, 20)}
            wait_until(lambda: "error" not in requests.ask(request), "a publish to succeed")
            sent.extend(request["events"])

    loader = threading.Thread(target=load)
    loader.start()
    try:
        for _ in range(3):
            goal = len(sent) + 400
            wait_until(lambda: len(sent) >= goal, "more events")
            weir.agents["a2"].restart()
    finally:
        is_over.set()
        loader.join()
    weir.agents["a1"].restart()
    requests = weir.requests()
    wait_until(lambda: outcome_of(requests, "FLUSH") == 0, "FLUSH to succeed")
    twins.plain.publish("@orders", sent)
    for name in RESULTS:
        query = f"SELECT * FROM {name}"
        assert outcome_of(requests, twins.sharded.name(query)) == collections.Counter(
            twins.plain.rows(query)), name

"""Seeded transactions: concurrent ones against a serial model, and commits against SIGKILL."""

import copy
import random

import pytest
from harness import RequestError

KEYS = 8
TABLES = "plain", "indexed", "past"


def choose_step(rng):
    """A statement, and a function that applies it to a model's table and gives its result."""
    key, other, value = rng.randrange(KEYS), rng.randrange(KEYS), rng.randrange(10)

    def keep(rows, wanted):
        return sorted((k, n) for k, n in rows.items() if wanted(k, n))

    def change(rows, wanted, new):
        changed = [(k, new(n)) for k, n in keep(rows, wanted)]
        rows.update(changed)
        return changed

    def delete(rows, wanted):
        return [(k, rows.pop(k)) for k, _ in keep(rows, wanted)]

    def insert(rows):
        return [] if key in rows else [(key, rows.setdefault(key, value))]

    def upsert(rows):
        rows[key] = value
        return [(key, value)]

    def copy_row(rows):
        source = rows.get(other, 0)
        return change(rows, lambda k, n: k == key, lambda n: source)

    return rng.choice([
        (f"SELECT id, n FROM @ WHERE id = {key}", lambda rows: keep(rows, lambda k, n: k == key)),
        (f"SELECT id, n FROM @ WHERE id IN ({key}, {other})",
         lambda rows: keep(rows, lambda k, n: k in (key, other))),
        (f"SELECT id, n FROM @ WHERE n = {value}",
         lambda rows: keep(rows, lambda k, n: n == value)),
        (f"SELECT id, n FROM @ WHERE n > {value}", lambda rows: keep(rows, lambda k, n: n > value)),
        ("SELECT count(*) FROM @", lambda rows: [(len(rows),)]),
        (f"UPDATE @ SET n = (n + 1) % 10 WHERE id = {key} RETURNING *",
         lambda rows: change(rows, lambda k, n: k == key, lambda n: (n + 1) % 10)),
        (f"UPDATE @ SET n = {key} WHERE n = {value} RETURNING *",
         lambda rows: change(rows, lambda k, n: n == value, lambda n: key)),
        (f"UPDATE @ SET n = coalesce((SELECT n FROM @ WHERE id = {other}), 0) WHERE id = {key} "
         "RETURNING *", copy_row),
        (f"DELETE FROM @ WHERE id = {key} RETURNING *",
         lambda rows: delete(rows, lambda k, n: k == key)),
        (f"INSERT INTO @ VALUES ({key}, {value}) ON CONFLICT DO NOTHING RETURNING *", insert),
        (f"UPSERT INTO @ VALUES ({key}, {value}) RETURNING *", upsert),
    ])


def replay(steps, model):
    """Whether each step gives what it gave, when all run at one go. Changes the model."""
    return all([apply(model[table]) == result for table, apply, result in steps])


def run_client(connection, rng, model, outcomes):
    """Yields after each statement. `model` has what is committed, in the order of the commits."""
    while True:
        connection.call("exec", sql="BEGIN")
        snapshot, steps, saved = copy.deepcopy(model), [], None
        for _ in range(rng.randrange(1, 5)):
            table, (sql, apply) = rng.choice(TABLES), choose_step(rng)
            steps.append((table, apply, sorted(connection.query(sql.replace("@", table)))))
            assert replay(steps, copy.deepcopy(snapshot)), sql
            yield
            if rng.random() < 0.2:
                connection.call("exec", sql="SAVEPOINT s" if saved is None else "ROLLBACK TO s")
                saved = len(steps) if saved is None else saved
                del steps[saved:]
        try:
            connection.call("exec", sql="COMMIT")
        except RequestError as refusal:
            assert refusal.code == "40001"
            outcomes.append("conflict")
            continue
        # It ran at its commit; or, if it changed nothing, perhaps at its snapshot.
        after, alone = copy.deepcopy(model), copy.deepcopy(snapshot)
        if replay(steps, after):
            model.update(after)
        else:
            assert replay(steps, alone) and alone == snapshot
        outcomes.append("commit")


@pytest.mark.parametrize("seed", range(2))
def test_concurrent_transactions_have_only_serializable_histories(pair, seed):
    pair.sql("""DROP TABLE IF EXISTS plain, indexed, past;
        CREATE CTABLE plain (id int PRIMARY KEY, n int);
        CREATE CTABLE indexed (id int PRIMARY KEY, n int);
        CREATE INDEX ON indexed (n);
        CREATE CTABLE past (id int PRIMARY KEY, n int) WITH (history = true);
        FLUSH""")
    rng, model, outcomes = random.Random(seed), {table: {} for table in TABLES}, []
    clients = [run_client(pair.at(agent).requests(), rng, model, outcomes)
               for agent in ("a1", "a1", "a1", "a2")]
    for _ in range(500):
        next(rng.choice(clients))
    reader = pair.requests()
    assert {table: dict(reader.query(f"SELECT id, n FROM {table}")) for table in TABLES} == model
    assert outcomes.count("commit") > outcomes.count("conflict") > 0


def transfer(number):
    source, target = number % 5, (number * 3 + 1) % 5
    return ["BEGIN",
            f"UPDATE accounts SET balance = balance - {number} WHERE id = {source}",
            f"INSERT INTO ledger VALUES ({number})",
            f"UPSERT INTO latest VALUES (1, {number})",
            f"UPDATE accounts SET balance = balance + {number} WHERE id = {target}",
            "COMMIT"]


def test_a_commit_to_several_relations_is_whole_or_absent_after_sigkill(weir):
    weir.sql("""CREATE CTABLE accounts (id int PRIMARY KEY, balance bigint);
        CREATE STREAM ledger (number int);
        CREATE CTABLE latest (id int PRIMARY KEY, number int) WITH (history = true);
        CREATE CTABLE total AS SELECT sum(balance)::bigint AS balance FROM accounts;
        INSERT INTO accounts SELECT k, 0 FROM generate_series(0, 4) k""")
    rng, committed = random.Random(1), 0
    for _ in range(4):
        connection = weir.requests()
        for number in range(committed + 1, committed + 61):
            for sql in transfer(number):
                connection.send({"op": "exec", "sql": sql})
        heard = rng.randrange(1, 6 * 30)
        assert not any("error" in connection.receive() for _ in range(heard))
        weir.server.kill()
        connection.close()
        weir.start()

        reader = weir.requests()
        ledger = [number for number, in reader.query("SELECT number FROM retained(ledger)")]
        assert ledger == list(range(1, len(ledger) + 1)) and len(ledger) >= committed + heard // 6
        committed = len(ledger)
        balances = dict.fromkeys(range(5), 0)
        for number in ledger:
            balances[number % 5] -= number
            balances[(number * 3 + 1) % 5] += number
        assert dict(reader.query("SELECT id, balance FROM accounts")) == balances
        assert reader.query("SELECT balance FROM total") == [(0,)]
        assert reader.query("SELECT number FROM latest FOR VALID_TIME ALL ORDER BY 1") == [
            (number,) for number in ledger]

"""Clients' transactions, calls and triggers on the same tables have only serializable histories.

Each row holds a list. A transaction reads some lists and appends its own number to others. So the
final lists give the order of the writes, and what was read gives each reader's place among them.
The history is serializable if those orders have no cycle.
"""

import contextlib
import graphlib
import itertools
import random
from collections import Counter

import psycopg2
import pytest
from harness import RequestError

TABLES = {"plain": "", "other": "", "past": ", history = true"}
PAIRS = [("plain", "plain"), ("plain", "other"), ("other", "plain"), ("past", "other"),
         ("plain", "past")]
KEYS = 4

READS = ["SELECT max(items) FROM {table} WHERE id = {key}",
         "SELECT max(items) FROM {table} WHERE id + 0 = {key}"]
APPEND = ("INSERT INTO {table} VALUES ({key}, ' ' || {who}) "
          "ON CONFLICT (id) DO UPDATE SET items = {table}.items || excluded.items")


def definitions():
    yield "CREATE STREAM witnessed (who int, seen text) WITH (agent = 'a1')"
    for table, options in TABLES.items():
        yield f"CREATE CTABLE {table} (id int PRIMARY KEY, items text) WITH (agent = 'a1'{options})"
    for number, (source, target) in enumerate(PAIRS):
        yield f"""CREATE PROCEDURE work{number}(who int, a int, b int, fails bool, OUT seen text)
            AS $$ BEGIN
              {READS[number % 2].format(table=source, key="a")} INTO seen;
              {APPEND.format(table=target, key="b", who="who")};
              IF fails THEN RAISE 'as asked'; END IF;
            END $$"""
        yield f"""CREATE STREAM jobs{number} (who int, a int, b int, fails bool)
            WITH (agent = 'a{1 + number % 2}')"""
        yield f"""CREATE TRIGGER take{number} ON jobs{number} FOR EACH ROW DO $$
            DECLARE seen text; BEGIN
              CALL work{number}(NEW.who, NEW.a, NEW.b, NEW.fails, seen);
              INSERT INTO witnessed VALUES (NEW.who, seen);
            END $$"""


def as_list(items):
    return [int(who) for who in (items or "").split()]


class History:
    """Of the transactions that committed. A row is (table, key)."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.reads, self.appends = [], []  # (who, row, list) and (who, row)
        self.jobs = {}                     # the rows that a trigger is to read and to write
        self.outcomes = Counter()

    def add(self, kind, who, reads, appends):
        self.reads += [(who, row, as_list(items)) for row, items in reads]
        self.appends += [(who, row) for row in appends]
        self.outcomes[kind, "commit"] += 1

    def check(self, weir):
        reader = weir.requests()
        reader.call("exec", sql="FLUSH")
        for who, seen in reader.query("SELECT who, seen FROM retained(witnessed)"):
            source, target = self.jobs.pop(who)
            self.add("trigger", who, [(source, seen)], [target])
        assert not self.jobs
        final = {(table, key): as_list(items) for table in TABLES
                 for key, items in reader.query(f"SELECT id, items FROM {table}")}
        assert Counter(self.appends) == Counter((who, row) for row in final for who in final[row])
        order = [pair for writers in final.values() for pair in itertools.pairwise(writers)]
        for who, row, seen in self.reads:
            writers = final.get(row, [])
            assert writers[:len(seen)] == seen
            order += [(before, who) for before in seen[-1:]]
            order += [(who, after) for after in writers[len(seen):][:1]]
        graph = graphlib.TopologicalSorter()
        for before, after in order:
            if before != after:
                graph.add(after, before)
        graph.prepare()


def through_zeromq(client):
    requests = client.requests()

    def run(sql):
        if sql.startswith(("SELECT", "CALL")):
            return requests.query(sql)[0][0]
        return requests.call("exec", sql=sql)
    return run


def through_postgres_port(weir, agent):
    connection = weir.closing(psycopg2.connect(weir.at(agent).dsn))
    connection.autocommit = True
    connection.cursor().execute("SET default_transaction_isolation = serializable")

    def run(sql):
        with connection.cursor() as cursor:
            try:
                cursor.execute(sql)
            except psycopg2.Error as failure:
                raise RequestError({"code": failure.pgcode, "message": str(failure)}) from None
            return cursor.description and cursor.fetchone()[0]
    return run


def choose_work(dice, who):
    """Its number and arguments, the rows that it reads and writes, and whether it fails."""
    number, fails = dice.randrange(len(PAIRS)), dice.random() < 0.15
    a, b = dice.randrange(KEYS), dice.randrange(KEYS)
    return number, f"({who}, {a}, {b}, {fails})", *zip(PAIRS[number], (a, b)), fails


def call(run, dice, who, reads, appends):
    """False if it failed, as it was asked to."""
    number, arguments, source, target, fails = choose_work(dice, who)
    with pytest.raises(RequestError, match="as asked") if fails else contextlib.nullcontext():
        reads.append((source, run(f"CALL work{number}{arguments}")))
        appends.append(target)
    return not fails


def transactions(run, dice, history, kind, begin="BEGIN", only_calls=False):
    """Yields after each statement, as do the others."""
    for who in history.numbers:
        reads, appends = [], []
        run(begin)
        for _ in range(dice.randint(1, 3)):
            table, key = row = dice.choice(list(TABLES)), dice.randrange(KEYS)
            choice = 0 if only_calls else dice.randrange(3)
            if choice == 0:
                run("SAVEPOINT s")
                if not call(run, dice, who, reads, appends):
                    run("ROLLBACK TO s")
            elif choice == 1:
                reads.append((row, run(dice.choice(READS).format(table=table, key=key))))
            else:
                run(APPEND.format(table=table, key=key, who=who))
                appends.append(row)
            yield True
        try:
            run("COMMIT")
            history.add(kind, who, reads, appends)
        except RequestError as refusal:
            assert refusal.code == "40001"
            history.outcomes[kind, "conflict"] += 1
        yield False


def lone_calls(run, dice, history):
    for who in history.numbers:
        reads, appends = [], []
        if call(run, dice, who, reads, appends):
            history.add("call", who, reads, appends)
        yield False


def events(run, dice, history):
    """Nothing waits for the triggers, which run among the statements that follow."""
    for who in history.numbers:
        number, arguments, source, target, fails = choose_work(dice, who)
        run(f"INSERT INTO jobs{number} VALUES {arguments}")
        if not fails:
            history.jobs[who] = source, target
        yield False


def interleave(dice, clients, steps):
    is_open = {}
    for client in dice.choices(clients, k=steps):
        is_open[client] = next(client)
    for client in is_open:
        while is_open[client]:
            is_open[client] = next(client)


@pytest.fixture
def weir(pair):
    streams = ", ".join(f"jobs{number}" for number in range(len(PAIRS)))
    pair.sql(f"""DROP TABLE IF EXISTS {", ".join(TABLES)} CASCADE;
        DROP STREAM IF EXISTS witnessed, {streams}; {"; ".join(definitions())}; FLUSH""")
    return pair


@pytest.mark.parametrize("seed", range(2))
def test_transactions_calls_and_triggers_have_only_serializable_histories(weir, seed):
    dice, history = random.Random(seed), History()
    interleave(dice, [
        *(transactions(through_zeromq(weir.at(agent)), dice, history, "zeromq")
          for agent in weir.names),
        *(transactions(through_postgres_port(weir, agent), dice, history, "postgres")
          for agent in weir.names),
        transactions(through_postgres_port(weir, "a1"), dice, history, "weaker",
                     "BEGIN ISOLATION LEVEL READ COMMITTED", only_calls=True),
        lone_calls(through_zeromq(weir.at(dice.choice(weir.names))), dice, history),
        events(through_zeromq(weir), dice, history)], 900)
    history.check(weir)
    assert set(history.outcomes) == {
        ("call", "commit"), ("trigger", "commit"),
        *itertools.product(["zeromq", "postgres", "weaker"], ["commit", "conflict"])}


def test_the_check_finds_the_write_skew_that_read_committed_allows(weir):
    history, clients = History(), list(enumerate([through_zeromq(weir), through_zeromq(weir)]))
    for who, run in clients:
        run("BEGIN ISOLATION LEVEL READ COMMITTED")
        seen = run(READS[0].format(table="plain", key=1 - who))
        run(APPEND.format(table="plain", key=who, who=who))
        history.add("weaker", who, [(("plain", 1 - who), seen)], [("plain", who)])
    for _, run in clients:
        run("COMMIT")
    with pytest.raises(graphlib.CycleError):
        history.check(weir)


@pytest.mark.parametrize("statement", [APPEND.format(table="plain", key=0, who=1),
                                       "CALL work1(1, 0, 0, false)"], ids=["write", "call"])
def test_an_open_transaction_holds_up_no_trigger_and_then_fails(weir, statement):
    client, other = through_postgres_port(weir, "a1"), through_zeromq(weir)
    client("BEGIN")
    client(statement)
    other("INSERT INTO jobs0 VALUES (2, 0, 0, false), (3, 0, 0, false)")
    other("FLUSH")
    assert other("SELECT items FROM plain") == " 2 3"
    with pytest.raises(RequestError, match="40001"):
        client("COMMIT")
    assert weir.rows("TABLE plain UNION ALL TABLE other") == [("0", " 2 3")]

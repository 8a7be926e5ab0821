"""The order-routing example never creates or loses money."""

import collections
import contextlib
import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import psycopg2
import pytest

from harness import ROOT, wait_until
from harness.demos import demo_steps, table_rows

SCRIPT = ROOT / "examples" / "order_routing" / "order_routing.sql"
SEED = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))
ROUNDS = int(os.environ.get("WEIR_ROUNDS", 4))
CLIENTS = ["Ada", "Ben", "Cy"]
OPENING = datetime(2025, 3, 3, tzinfo=timezone.utc)
STEPS_A_ROUND = 25
LEAD = 8  # of steps over the slowest client, which conflicts would otherwise starve


def cents(chance, low, high):
    return Decimal(chance.randint(100 * low, 100 * high)).scaleb(-2)


def ask(cursor, sql, *params):
    cursor.execute(sql, params or None)
    return cursor.fetchall()


def check_books(cursor):
    cursor.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    deposited = dict(ask(cursor, "SELECT client, sum(amount) FROM deposits GROUP BY client"))
    accounts = ask(cursor, "SELECT client, cash, reserved FROM accounts")
    held = dict(ask(cursor, "SELECT client, sum(unfilled * max_price) FROM book GROUP BY client"))
    paid = sum(amount for amount, in ask(cursor, "SELECT paid FROM payouts"))
    unrouted = ask(cursor, "SELECT id FROM book WHERE venue IS NULL")
    cursor.execute("COMMIT")
    assert sum(cash + reserved for _, cash, reserved in accounts) + paid == sum(deposited.values())
    for client, cash, reserved in accounts:
        assert cash >= 0 and reserved == held.get(client, 0)
    assert unrouted == []
    assert ask(cursor, "SELECT missing FROM audit") == [(0,)]


class Market:
    """Each method is one step of a client. A step that loses its connection is taken again, with
    the same number and the same chances."""

    def __init__(self, weir):
        self.weir = weir
        self.deposits = {}
        self.clients = [self.deposit_by_call, self.deposit_by_hand, self.order, self.fill,
                        self.audit]
        self.steps = {step.__name__: 0 for step in self.clients}
        self.closed = threading.Event()

    def deposit_by_call(self, cursor, name, chance):
        self.deposits[name] = deposit = chance.choice(CLIENTS), cents(chance, 1, 300)
        cursor.execute("CALL deposit(%s, %s, %s)", [name, *deposit])

    def deposit_by_hand(self, cursor, name, chance):
        """It writes the balance that it read, so a missed conflict would lose money."""
        self.deposits[name] = client, amount = chance.choice(CLIENTS), cents(chance, 1, 300)
        cursor.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        if not ask(cursor, "SELECT 1 FROM deposits WHERE reference = %s", name):
            ((cash,),) = ask(cursor, "SELECT coalesce(max(cash), 0) FROM accounts "
                             "WHERE client = %s", client)
            cursor.execute("INSERT INTO deposits VALUES (%s, %s, %s)", [name, client, amount])
            cursor.execute("UPSERT INTO accounts (client, cash) VALUES (%s, %s)",
                           [client, cash + amount])
        cursor.execute("COMMIT")

    def order(self, cursor, _, chance):
        """Some are too dear for the client, or below every offer. One sent twice is rejected."""
        second = self.steps["order"]
        for venue in "Mill", "Quay":
            cursor.execute("INSERT INTO quotes VALUES (%s, 'ACME', %s, %s)",
                           [venue, cents(chance, 9, 11), OPENING + timedelta(seconds=second)])
        for number in range(3 * second, 3 * second + 3):
            cursor.execute("INSERT INTO orders VALUES (%s, %s, 'ACME', %s, %s)",
                           [number, chance.choice(CLIENTS), chance.choice([1, 5, 20, 10 ** 6]),
                            cents(chance, 8, 13)])

    def fill(self, cursor, _, chance):
        """Some are for more shares than are left, or above the order's price."""
        for number, unfilled in ask(cursor, "SELECT id, unfilled FROM book WHERE unfilled > 0 "
                                    "ORDER BY id DESC LIMIT 3"):
            cursor.execute("INSERT INTO fills VALUES (%s, %s, %s)",
                           [number, chance.randint(1, unfilled + 1), cents(chance, 8, 11)])

    def audit(self, cursor, *_):
        check_books(cursor)

    def progress(self):
        return min(self.steps.values())

    def take_step(self, step, cursor):
        wait_until(lambda: self.steps[step.__name__] < self.progress() + LEAD
                   or self.closed.is_set(), "the slowest client")
        name = f"{step.__name__} {self.steps[step.__name__]}"
        while True:
            try:
                step(cursor, name, random.Random(f"{SEED} {name}"))
                break
            except psycopg2.errors.SerializationFailure:
                cursor.execute("ROLLBACK")
        self.steps[step.__name__] += 1

    def attend(self, step):
        """Until the market closes, and never ending on a step whose outcome is unknown."""
        def stay_connected():
            try:
                with connected(self.weir) as cursor:
                    while True:
                        self.take_step(step, cursor)
                        if self.closed.is_set():
                            return True
            except psycopg2.OperationalError as error:
                if error.pgcode not in (None, "57P03"):
                    raise
            return False
        wait_until(stay_connected, "the market to close")


@contextlib.contextmanager
def connected(weir):
    with contextlib.closing(psycopg2.connect(weir.dsn)) as connection:
        connection.autocommit = True
        yield connection.cursor()


def trade_through_kills(market):
    with ThreadPoolExecutor(len(market.clients)) as pool:
        clients = [pool.submit(market.attend, step) for step in market.clients]
        try:
            for is_last in [False] * ROUNDS + [True]:
                goal = market.progress() + STEPS_A_ROUND
                wait_until(lambda: market.progress() >= goal or any(it.done() for it in clients),
                           lambda: f"step {goal}, at {market.steps}")
                if not is_last:
                    market.weir.server.restart()
        finally:
            market.closed.set()
    for client in clients:
        client.result()


@pytest.mark.parametrize("recovery", ["strong", "weak"])
def test_money_is_conserved_under_concurrent_clients_and_kills(up, recovery):
    print(f"WEIR_SEED={SEED}")
    weir = up("-f", SCRIPT, "--checkpoint-bytes", "16k")
    weir.sql(f"""CREATE OR REPLACE DATAFLOW trading (take_quote, TRANSACTION (reserve, route),
                                                     settle) WITH (recovery = '{recovery}')""")
    market = Market(weir)
    trade_through_kills(market)

    with connected(weir) as cursor:
        cursor.execute("FLUSH")
        check_books(cursor)
        assert {name: (client, amount) for name, client, amount in ask(
            cursor, "SELECT * FROM deposits")} == market.deposits
        # Each order and each fill has taken effect once, or been rejected once.
        rejected = collections.Counter(dict(ask(
            cursor, "SELECT topic, count(*) FROM retained(weir.rejected) GROUP BY topic")))
        routed = dict(ask(cursor, "SELECT order_id, shares FROM retained(routed)"))
        assert ask(cursor, "SELECT count(*) FROM retained(routed)") == [(len(routed),)]
        assert ask(cursor, "SELECT count(*) FROM retained(orders)") == [
            (len(routed) + rejected["orders"],)]
        book = {number: rest for number, *rest in ask(
            cursor, "SELECT id, client, unfilled, max_price FROM book")}
        assert book.keys() == routed.keys()
        cash, shares, refused = collections.Counter(), collections.Counter(), 0
        for client, amount in market.deposits.values():
            cash[client] += amount
        for number, filled, price in ask(cursor, "SELECT * FROM retained(fills)"):
            client, _, max_price = book[number]
            if filled > routed[number] or price > max_price:
                refused += 1
                continue
            routed[number] -= filled
            cash[client] -= filled * price
            shares[client] += filled
        assert routed == {number: unfilled for number, (_, unfilled, _) in book.items()}
        assert dict(ask(cursor, "SELECT client, cash + reserved FROM accounts")) == cash
        assert dict(ask(cursor, "SELECT client, shares FROM positions")) == shares
        assert rejected["fills"] == refused and rejected["orders"] > 0 and shares


def test_an_order_goes_to_the_lowest_latest_ask_of_the_venues_that_still_quote(up):
    weir = up("-f", SCRIPT)
    weir.sql("CALL deposit('wire', 'Ada', 1000)")
    numbers = itertools.count()

    def venue_after(*quotes):
        for second, venue, symbol, price in quotes:
            weir.sql(f"INSERT INTO quotes VALUES ('{venue}', '{symbol}', {price}, "
                     f"'{OPENING + timedelta(seconds=second)}')")
        number = next(numbers)
        weir.sql(f"FLUSH; INSERT INTO orders VALUES ({number}, 'Ada', 'ACME', 1, 100); FLUSH")
        return weir.value(f"SELECT max(venue) FROM retained(routed) WHERE order_id = {number}")

    assert venue_after((0, "Quay", "ACME", 10), (0, "Mill", "ACME", 11)) is None
    assert venue_after((1, "Quay", "ACME", 12)) == "Quay"
    assert venue_after((2, "Quay", "ACME", 12)) == "Mill"
    assert venue_after((6, "Mill", "BOLT", 5)) == "Quay"
    assert venue_after((9, "Mill", "BOLT", 5)) is None
    assert weir.rows("SELECT cash, reserved FROM accounts") == [("700.00", "300.00")]


def test_the_demo_routes_two_orders_and_accounts_for_the_money():
    _, rejected, rerouted, settled = demo_steps("order_routing")
    assert "Ben lacks the 2100.00" in rejected and "no venue offers BOLT" in rejected
    assert [row[:2] for row in table_rows(rerouted)[-2:]] == [["1", "Quay"], ["4", "Mill"]]
    deposited, _, reserved, _, missing = table_rows(settled)[-1]
    assert (deposited, reserved, missing) == ("13000.00", "0.00", "0.00")

"""Hosts are killed, wiped, paused and cut off under a load, and nothing is lost or repeated."""

import contextlib
import json
import shutil

import psycopg2
import pytest

from harness import wait_until
from harness.fleet import FAULTS, Feed, Fleet, Repeater
from harness.postgres import LOGICAL, Server, find_programs

KEYS = 7
MODULUS = 1000003

JOB = f"""
CREATE STREAM events (n int, k int) WITH (replicas = 3);
CREATE CTABLE prices (k int PRIMARY KEY, n int, since timestamptz)
  WITH (history = true, valid_from = 'since');
CREATE CTABLE totals WITH (agent = 'two', replicas = 3) AS
  SELECT k, count(*) AS events, sum(n) AS total FROM events GROUP BY k;
CREATE CTABLE trail (id int PRIMARY KEY, mark bigint);
INSERT INTO trail VALUES (0, 0);
CREATE TRIGGER walk ON events FOR EACH ROW DO $$ BEGIN
  UPDATE trail SET mark = (mark * 31 + NEW.n) % {MODULUS} WHERE id = 0;
END $$;
CREATE SOURCE shop FROM POSTGRES '{{dsn}}';
CREATE CTABLE orders FROM SOURCE shop TABLE orders;
CREATE SINK archive FROM events INTO POSTGRES '{{dsn}}' TABLE archive;
FLUSH
"""


def event(n):
    return json.dumps({"n": n, "k": n % KEYS})


def price(n):
    return json.dumps({"k": n % KEYS, "n": n, "since": f"{1000 + n // 12}-{1 + n % 12:02}-01"})


@pytest.fixture(scope="module")
def shop(module_network):
    """The job on three hosts. PostgreSQL and the replication agent are on the operator's."""
    fleet = Fleet(module_network)
    programs = find_programs() or pytest.skip("PostgreSQL's server is not installed")
    operator = module_network.operator
    operator.process("replicate", "replicate", "--name", "r1", "--broker", fleet.broker_url
                     ).start().wait_ready()
    with operator.inside():
        server = operator.closing(Server(programs, LOGICAL))
        fleet.db = operator.closing(server.database())
        fleet.db.sql("CREATE TABLE orders (id int PRIMARY KEY, updates int)")
    fleet.sql(JOB.format(dsn=fleet.db.dsn))
    fleet.subscriber = fleet.sub("events", "--format", "json", "--from", "start")
    fleet.sent = [0, 0, 0]
    return fleet


@contextlib.contextmanager
def loading(shop):
    def order(n):
        shop.db.sql("""INSERT INTO orders VALUES (%s, 0);
                       UPDATE orders SET updates = updates + 1 WHERE id = %s""", [n, n // 2])
    loads = [Feed(shop, "events", event, shop.sent[0]), Feed(shop, "prices", price, shop.sent[1]),
             Repeater(order, shop.sent[2], 0.02)]
    with contextlib.ExitStack() as stack:
        for each in loads:
            stack.callback(each.close)
        yield loads[0]
    shop.sent = [each.next for each in loads]


def wait_for_more(subscriber, feed):
    """Until it has heard an event that was made from now on."""
    subscriber.wait_for_lines(feed.next + 20)


def check(shop):
    events, prices, _ = shop.sent
    wait_until(lambda: shop.sql("FLUSH", status=None).returncode == 0, "FLUSH")
    wanted = [json.loads(event(n)) for n in range(events)]
    assert shop.objects("SELECT n, k FROM retained(events)") == wanted
    assert list(map(json.loads, shop.subscriber.wait_for_lines(events))) == wanted
    assert shop.db.sql("SELECT n FROM archive ORDER BY n") == [(n,) for n in range(events)]
    assert shop.objects("SELECT * FROM totals ORDER BY k") == [
        {"k": k, "events": len(range(k, events, KEYS)), "total": sum(range(k, events, KEYS))}
        for k in range(KEYS)]
    mark = 0
    for n in range(events):
        mark = (mark * 31 + n) % MODULUS
    assert shop.value("SELECT mark FROM trail") == mark
    assert shop.rows("SELECT n FROM prices FOR VALID_TIME ALL ORDER BY n") == [
        (str(n),) for n in range(prices)]
    # A price that was written twice would have been believed twice.
    assert shop.value("""SELECT count(*) FROM prices FOR SYSTEM_TIME ALL FOR VALID_TIME ALL
                         WHERE _valid_to IS NULL GROUP BY n ORDER BY 1 DESC LIMIT 1""") == 1
    orders = "SELECT * FROM orders ORDER BY id"
    assert shop.rows(orders) == shop.db.rows(orders)


@pytest.mark.parametrize("fault", FAULTS)
def test_losing_the_owners_host_under_load_loses_and_repeats_nothing(shop, fault):
    """That host also owns the view's partition, or keeps a replica of it."""
    shop.wait_until_whole()
    before = shop.partition("one")
    with loading(shop) as feed:
        wait_for_more(shop.subscriber, feed)
        shop.strike(fault, before["agent"])
        wait_for_more(shop.subscriber, feed)
        shop.mend(fault, before["agent"])
        shop.wait_until_whole()
        wait_for_more(shop.subscriber, feed)
    assert shop.partition("one")["epoch"] > before["epoch"]
    check(shop)


def test_with_the_broker_down_events_flow_and_queries_are_answered(shop):
    shop.wait_until_whole()
    broker = shop.brokers["operator"]
    broker.kill()
    with loading(shop) as feed:
        for name in shop.hosts:
            shop.agents[name].wait_for_stderr("waiting for the broker")
        wait_for_more(shop.subscriber, feed)
        owner = shop.partition("one")["agent"]
        shop.strike("kill", owner)
        shop.mend("kill", owner)
        wait_for_more(shop.subscriber, feed)
        # Reading again after each silence would also bring the events, but late.
        listeners = f"( sport = 7404 or sport = 7406 ) and dst {shop.host.address}"
        wait_until(lambda: shop.hosts[owner].execute("ss", "-tnH", listeners).stdout, "a listener")
    wait_until(lambda: shop.value("SELECT sum(events) FROM totals") == shop.sent[0], "the view")
    broker.start().wait_ready()
    check(shop)


def retry(client, statement):
    wait_until(lambda: client.sql(statement, status=None).returncode == 0, statement)


@pytest.mark.parametrize("fault", ["pause", "cut_off"])
def test_an_owner_that_was_replaced_gives_no_stale_answer(network, fault):
    fleet = Fleet(network)
    fleet.sql("""CREATE CTABLE t (k int PRIMARY KEY, v text) WITH (replicas = 3);
                 INSERT INTO t VALUES (1, 'old')""")
    with network.operator.inside():
        connection = network.closing(psycopg2.connect(fleet.dsn))
    connection.autocommit = True
    look_up = connection.cursor()
    for _ in range(3):  # so that the door takes its short cut
        look_up.execute("SELECT v FROM t WHERE k = 1")
    requests = fleet.at("one").requests()
    assert requests.query("SELECT v FROM t") == [("old",)]

    fleet.strike(fault, "one")
    retry(fleet.at("two"), "UPSERT INTO t VALUES (1, 'new')")
    requests.send({"op": "open", "sql": "SELECT v FROM t", "rows": 1})
    if fault == "pause":
        fleet.mend(fault, "one")
    with contextlib.suppress(psycopg2.OperationalError):
        look_up.execute("SELECT v FROM t WHERE k = 1")
        assert look_up.fetchall() == [("new",)]
    if fault == "cut_off":
        assert requests.receive()["error"]["code"] in ("08007", "57P03")
        assert "waits for its replica" in fleet.at("one").error("SELECT v FROM t")
        fleet.mend(fault, "one")
    fleet.wait_until_whole()
    assert fleet.at("one").rows("SELECT v FROM t") == [("new",)]
    # What waited out the pause may have been dropped with its connection.
    if requests.socket.poll(0):
        reply = requests.receive()
        assert "error" in reply or reply["rows"] == [["new"]]


def test_a_host_can_be_lost_that_has_both_the_owner_and_the_leading_broker(network):
    fleet = Fleet(network, etcd=shutil.which("etcd") or pytest.skip("etcd is not installed"))
    assert "leading" in fleet.brokers["one"].stdout
    fleet.sql("CREATE STREAM events (n int, k int) WITH (replicas = 3, shards = 3, shard_by = 'k')")
    subscriber = fleet.sub("events", "--format", "json")
    with contextlib.closing(Feed(fleet, "events", event)) as feed:
        wait_for_more(subscriber, feed)
        fleet.strike("wipe", "one")
        wait_for_more(subscriber, feed)
    heard = sorted(json.loads(line)["n"] for line in subscriber.wait_for_lines(feed.next))
    assert heard == list(range(feed.next))
    assert fleet.rows("SELECT count(*), count(DISTINCT n) FROM retained(events)") == [
        (str(feed.next),) * 2]

"""What users hear on the publishing ports, and how a change of rights reaches what is open."""

import itertools
import struct

import msgpack
import psycopg
import pytest
import zmq

from harness import TIMEOUT_S, RequestError, wait_until
from harness.secured import Secured

PLAIN, LIVE, GUESTS_LIVE = 3, 4, 6
SHARDED = "shards = 2, shard_by = 'n'"
WAIT_MS = int(TIMEOUT_S * 1000)
numbers = itertools.count()


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Secured).start(agents=2)


class Pair:
    """Two streams in one partition, and a user who may read `open` and not `shut`. Events go to
    `shut` first, so whoever has heard the one in `open` has had all chance to hear the other."""

    def __init__(self, weir, options="agent = 'a1'"):
        self.weir, self.operator = weir, weir.requests()
        self.prefix = f"p{next(numbers)}_"
        self.open, self.shut, self.name = (self.prefix + each for each in ("open", "shut", "user"))
        self.sql(f"CREATE STREAM {self.open} (n int) WITH ({options})",
                 f"CREATE STREAM {self.shut} (n int) WITH ({options})")
        self.user = weir.add_user(self.name, f"READ ON {self.open}")

    def sql(self, *statements):
        for each in statements:
            self.operator.call("exec", sql=each)

    def ids(self):
        return [self.operator.call("describe", topic=name)["relation"]["id"]
                for name in (self.open, self.shut)]

    def publish(self, *topics):
        number = next(numbers)
        for topic in topics:
            self.operator.call("publish", topic=topic, events=[[number]])
        return number

    def subscriber(self, *prefixes, user=None, port=None):
        made = (user or self.user).socket(zmq.SUB, port or self.weir.port + PLAIN)
        for prefix in prefixes:
            made.subscribe(prefix)
        return made

    def heard(self, subscriber, *topics):
        """Publishes to the topics in turn until the last is heard. Gives all that were.

        It does so twice, since the subscription may have begun between two events of a turn.
        """
        return self._listen(subscriber, topics) | self._listen(subscriber, topics)

    def _listen(self, subscriber, topics):
        topics, sent, names = topics or (self.shut, self.open), set(), set()

        def has_come():
            sent.add(self.publish(*topics))
            while subscriber.poll(5):
                label, body = subscriber.recv_multipart()
                if msgpack.unpackb(body)["events"][0]["n"] in sent:
                    names.add(label[:-1].decode())
            return topics[-1] in names
        wait_until(has_come, f"an event of {topics[-1]}")
        return names


@pytest.fixture
def pair(weir):
    return Pair(weir)


def test_a_prefix_gives_only_the_topics_that_may_be_read(weir, pair):
    for prefixes in ([""], [pair.prefix], [pair.shut + "\0", pair.open + "\0"]):
        assert pair.heard(pair.subscriber(*prefixes)) == {pair.open}
    everything = pair.subscriber(pair.prefix, user=weir.operator)
    assert pair.heard(everything) == {pair.open, pair.shut}


def test_a_plain_subscription_to_a_view_gets_no_rows_on_their_way_between_its_shards(weir, pair):
    pins, view = pair.prefix + "pins", pair.prefix + "view"
    pair.sql(f"CREATE STREAM {pins} (n int, pin int) WITH ({SHARDED})",
             f"CREATE CTABLE {view} AS SELECT n % 2 AS odd, count(DISTINCT pin) AS pins"
             f" FROM {pins} GROUP BY 1", f"GRANT READ ON {view} TO {pair.name}")
    subscriber = pair.subscriber(view)
    subscriber.connect(f"tcp://127.0.0.1:{weir.at('a2').port + PLAIN}")
    heard = []

    def has_heard_enough():
        pair.sql(f"INSERT INTO {pins} VALUES (1, {next(numbers)}), (2, {next(numbers)})")
        while subscriber.poll(5):
            heard.extend(msgpack.unpackb(subscriber.recv_multipart()[1])["events"])
        return sum("pins" in each for each in heard) >= 10
    wait_until(has_heard_enough)
    assert {tuple(sorted(each)) for each in heard} == {("_op", "odd", "pins")}


def test_a_grant_and_a_revoke_reach_a_plain_subscription(pair):
    subscriber = pair.subscriber(pair.prefix)
    assert pair.heard(subscriber) == {pair.open}
    pair.sql(f"GRANT READ ON {pair.shut} TO {pair.name}")
    pair.heard(subscriber, pair.shut)
    pair.sql(f"REVOKE READ ON {pair.shut} FROM {pair.name}")
    assert pair.heard(subscriber) == {pair.open}


def test_a_new_topic_under_an_old_name_is_not_heard(pair):
    pair.sql(f"GRANT READ ON {pair.shut} TO {pair.name}")
    subscriber = pair.subscriber(pair.prefix)
    pair.heard(subscriber, pair.shut)
    pair.sql(f"DROP STREAM {pair.shut}", f"CREATE STREAM {pair.shut} (n int) WITH (agent = 'a1')")
    assert pair.heard(subscriber) == {pair.open}


def test_cancelling_one_prefix_leaves_what_another_covers(pair):
    subscriber = pair.subscriber(pair.prefix, pair.open)
    pair.heard(subscriber)
    subscriber.unsubscribe(pair.prefix)
    pair.sql("FLUSH")
    assert pair.heard(subscriber) == {pair.open}


def test_another_users_revoke_costs_a_subscriber_no_event(weir, pair):
    other = weir.add_user(pair.prefix + "other", f"READ ON {pair.open}")
    staying, leaving = pair.subscriber(pair.open), pair.subscriber(pair.open, user=other)
    pair.heard(leaving)
    pair.heard(staying)
    pair.sql(f"DROP USER {other.name}")
    sent = [pair.publish(pair.open) for _ in range(20)]
    got = []
    while sent[-1] not in got:
        assert staying.poll(WAIT_MS)
        got.append(msgpack.unpackb(staying.recv_multipart()[1])["events"][0]["n"])
    assert got[-20:] == sent
    while leaving.poll(0):
        assert msgpack.unpackb(leaving.recv_multipart()[1])["events"][0]["n"] not in sent


def topic_ids(subscriber, enough):
    """Of the live frames that come, heartbeats too, until their list is enough."""
    seen = []

    def has_enough():
        while not enough(seen) and subscriber.poll(0):
            seen.append(struct.unpack(">QI", subscriber.recv_multipart()[0])[0])
        return enough(seen)
    wait_until(has_enough, lambda: f"more frames than {seen}")
    return set(seen)


@pytest.mark.parametrize("options, offset", [("agent = 'a1'", LIVE), (SHARDED, GUESTS_LIVE)])
def test_the_live_ports_give_only_the_topics_that_may_be_read(weir, options, offset):
    pair = Pair(weir, options)
    first, last = pair.ids()
    everything = pair.subscriber("", user=weir.operator, port=weir.port + offset)
    topic_ids(everything, lambda seen: any(each >= last for each in seen))
    subscriber = pair.subscriber("", port=weir.port + offset)
    heard = topic_ids(subscriber, lambda seen: seen and seen.count(seen[0]) == 3)
    assert all(first <= each < last for each in heard)


def test_a_message_that_is_no_subscription_brings_nobody_anothers_topics(weir, pair):
    """ZeroMQ pairs each subscription that waits behind it with the next one's connection."""
    readable, secret = (struct.pack(">Q", each) for each in pair.ids())
    faulty, trusted, next_one = sockets = [
        who.socket(zmq.XSUB, weir.port + LIVE) for who in (pair.user, weir.operator, pair.user)]
    for each in sockets:
        each.send(b"\1" + readable)
        topic_ids(each, len)
    # The agent is kept busy, so that all three wait together.
    pair.operator.send({"op": "exec",
                        "sql": "DO $$ BEGIN FOR i IN 1..3000000 LOOP END LOOP; END $$"})
    for each, sent in zip(sockets, (b"no subscription", b"\1" + secret, b"\1" + readable + b"\0")):
        # A handshake with ZeroMQ's own thread gives what went before the time to arrive.
        probe = weir.operator.socket(zmq.DEALER, weir.port, immediate=True)
        assert probe.poll(WAIT_MS, zmq.POLLOUT)
        each.send(sent)
    pair.operator.receive()
    assert len(topic_ids(trusted, lambda seen: len(set(seen)) == 2)) == 2
    for each in (faulty, next_one):
        while each.poll(0):
            assert each.recv_multipart()[0].startswith(readable)
        assert len(topic_ids(each, lambda seen: len(seen) == 2)) == 1


CHANGES = {"revoke": ("REVOKE READ ON {open} FROM {name}", "42501"),
           "drop": ("DROP USER {name}", "28000")}


@pytest.mark.parametrize("options", ["agent = 'a1'", "agent = 'a2'", SHARDED])
@pytest.mark.parametrize("change", CHANGES)
def test_push_queries_and_libweirs_subscribers_end_with_the_right(weir, change, options):
    pair = Pair(weir, options)
    sql, code = CHANGES[change]
    follower = pair.user.sub(pair.open, "--format", "csv")
    requests, web = pair.user.requests(), weir.closing(pair.user.https())
    cursor = requests.call("open", sql=f"SELECT n FROM {pair.open}")["cursor"]
    web.request("POST", "/sql", f"SELECT n FROM {pair.open} SINCE START", pair.user.authorization)
    with pair.user.postgres() as connection:
        before = pair.publish(pair.open)
        rows = connection.cursor().stream(f"SELECT n FROM {pair.open} SINCE START")
        lines = web.getresponse()
        assert next(rows) == (before,)
        assert str(before) in lines.readline().decode()
        assert requests.call("fetch", cursor=cursor, rows=1, timeout_ms=WAIT_MS)["rows"]
        follower.wait_for_lines(2)

        pair.sql(sql.format(**vars(pair)))
        pair.publish(pair.open)
        with pytest.raises(psycopg.Error) as ended:
            next(rows)
    assert ended.value.sqlstate == code
    assert code in lines.readline().decode()
    with pytest.raises(RequestError, match=code):
        requests.call("fetch", cursor=cursor, rows=1)
    follower.wait(status=1)
    assert code in follower.stderr and follower.lines == ["n", str(before)]


def test_a_revoke_ends_only_the_cursors_that_needed_the_right(pair):
    pair.sql(f"CREATE VIEW {pair.prefix}view AS SELECT * FROM {pair.shut}",
             f"GRANT READ ON {pair.prefix}view TO {pair.name}")
    requests = pair.user.requests()
    cursors = [requests.call("open", sql=f"SELECT n FROM {name}")["cursor"]
               for name in (pair.open, f"{pair.prefix}view")]
    pair.sql(f"REVOKE READ ON {pair.prefix}view FROM {pair.name}")
    number = pair.publish(pair.shut, pair.open)
    replies = [requests.ask({"op": "fetch", "cursor": each, "rows": 1, "timeout_ms": WAIT_MS})
               for each in cursors]
    assert replies[0]["rows"] == [[number]] and replies[1]["error"]["code"] == "42501"


def test_a_revoke_reaches_a_prepared_look_up_and_a_snapshot(pair):
    table = pair.prefix + "table"
    pair.sql(f"CREATE CTABLE {table} (id int PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)",
             f"GRANT READ ON {table} TO PUBLIC")
    requests = pair.user.requests()
    snapshot = requests.call("snapshot", topic=table)["cursor"]
    with pair.user.postgres() as connection:
        def look_up():
            return connection.execute(f"SELECT * FROM {table} WHERE id = %s", [1],
                                      prepare=True).fetchall()
        assert [look_up() for _ in range(5)] == [[(1,)]] * 5
        pair.sql(f"REVOKE READ ON {table} FROM PUBLIC")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            look_up()
    with pytest.raises(RequestError, match="42501"):
        requests.call("fetch", cursor=snapshot, rows=1)

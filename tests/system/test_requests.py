"""The ZeroMQ requests, from a client with nothing but pyzmq and msgpack."""

import random
from datetime import datetime, timedelta, timezone

import msgpack
import pytest
import zmq

from harness import RequestError, Up, wait_until

NOON = datetime(2024, 3, 1, 12, tzinfo=timezone.utc)


@pytest.fixture(params=["owner", "other"])
def door(request, up):
    """A connection to the agent that owns the relations, or to one that must forward."""
    return up(agents=2).at("a1" if request.param == "owner" else "a2").requests()


def execute(door, *statements):
    return [door.call("exec", sql=sql)["count"] for sql in statements]


def fetch(door, cursor, rows, **options):
    return door.call("fetch", cursor=cursor, rows=rows, **options)


def test_a_cursor_gives_typed_rows_in_parts_and_says_when_it_is_done(door):
    execute(door, "CREATE CTABLE t (id int PRIMARY KEY, price numeric(6,2), at timestamptz)")
    assert door.call("exec", sql="INSERT INTO t VALUES ($1, $2, $3), (2, NULL, NULL), (3, 1, $3)",
                     params=[1, "2.5", NOON]) == {"count": 3}
    opened = door.call("open", sql="SELECT * FROM t WHERE id < $1 ORDER BY id", params=[10])
    assert opened["columns"] == [{"name": "id", "type": "integer"},
                                 {"name": "price", "type": "numeric(6,2)"},
                                 {"name": "at", "type": "timestamp with time zone"}]
    cursor = opened["cursor"]
    assert fetch(door, cursor, 2) == {"rows": [[1, "2.50", NOON], [2, None, None]], "done": False}
    assert fetch(door, cursor, 1) == {"rows": [[3, "1.00", NOON]], "done": True}
    assert fetch(door, cursor, 1) == {"rows": [], "done": True}
    assert door.call("close", cursor=cursor) == {}
    with pytest.raises(RequestError, match="34000"):
        fetch(door, cursor, 1)


def test_open_gives_the_first_rows_and_a_cursor_only_if_more_may_follow(door):
    execute(door, "CREATE CTABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (0), (1), (2)",
            "CREATE STREAM s (n int)")
    for _ in range(300):  # more than max_cursors
        whole = door.call("open", sql="SELECT id FROM t WHERE id = 1", rows=1)
        assert (whole["rows"], whole["done"], "cursor" in whole) == ([[1]], True, False)
    part = door.call("open", sql="SELECT id FROM t ORDER BY id", rows=2)
    assert (part["rows"], part["done"]) == ([[0], [1]], False)
    assert fetch(door, part["cursor"], 2) == {"rows": [[2]], "done": True}
    failing = door.call("open", sql="SELECT 1 / id FROM t", rows=5)
    with pytest.raises(RequestError, match="22012"):
        fetch(door, failing["cursor"], 5)
    assert "rows" not in door.call("open", sql="SELECT n FROM s", rows=5)
    with pytest.raises(RequestError, match="22023"):
        door.call("open", sql="SELECT 1", rows=-1)


def test_a_cursor_reads_the_snapshot_of_its_open_while_writers_go_on(door):
    execute(door, "CREATE CTABLE t (id int PRIMARY KEY, v int)")
    door.call("publish", topic="t", events=[[key, 1] for key in range(20_000)])
    cursor = door.call("open", sql="SELECT v FROM t")["cursor"]
    rows = fetch(door, cursor, 5)["rows"]
    assert execute(door, "UPDATE t SET v = 2", "DELETE FROM t WHERE id % 2 = 0") == [20_000, 10_000]
    assert door.query("SELECT sum(v) FROM t") == [(20_000,)]
    execute(door, "DROP CTABLE t")
    assert rows + fetch(door, cursor, 10**6)["rows"] == [[1]] * 20_000


def test_a_push_query_starts_at_its_open_and_returns_what_it_has_at_the_time_out(door):
    execute(door, "CREATE STREAM s (n int)", "INSERT INTO s VALUES (0)")
    cursor = door.call("open", sql="SELECT n * 2 FROM s LIMIT 3")["cursor"]
    assert fetch(door, cursor, 5, timeout_ms=0) == {"rows": [], "done": False}
    execute(door, "INSERT INTO s VALUES (1), (2)")
    assert fetch(door, cursor, 5, timeout_ms=50) == {"rows": [[2], [4]], "done": False}
    execute(door, "INSERT INTO s VALUES (3), (4)")
    assert fetch(door, cursor, 5, timeout_ms=60_000) == {"rows": [[6]], "done": True}


def test_emit_changes_starts_with_the_present_rows(door):
    execute(door, "CREATE CTABLE t (id int PRIMARY KEY, v int)")
    door.call("publish", topic="t", events=[[key, 1] for key in range(10_000)])
    cursor = door.call("open", sql="SELECT sum(v) FROM t EMIT CHANGES")["cursor"]
    execute(door, "DELETE FROM t WHERE id < 10")
    assert fetch(door, cursor, 2, timeout_ms=60_000)["rows"] == [["insert", 10_000],
                                                                 ["update", 9990]]


def test_bad_events_are_rejected_one_by_one_and_kept(door):
    execute(door, "CREATE STREAM s (n int NOT NULL, at timestamptz, WATERMARK FOR at AS at)")
    future = datetime.now(timezone.utc) + timedelta(hours=1)
    reply = door.call("publish", topic="s", events=[
        {"n": 1, "at": NOON}, {"n": "two"}, [None, NOON], ["4", "2024-03-01 11:00"], [5, future],
        6])
    assert (reply["accepted"], reply["behind"]) == (2, 1)
    assert [bad["index"] for bad in reply["rejected"]] == [1, 2, 4, 5]
    for bad, cause in zip(reply["rejected"], ["two", "not-null", "max_future", "map"]):
        assert cause in bad["reason"]
    assert door.query("SELECT n FROM retained(s)") == [(1,), (4,)]
    assert door.query("SELECT topic, reason FROM retained(weir.rejected)") == [
        ("s", bad["reason"]) for bad in reply["rejected"]]
    assert door.query("SELECT events, rejected_events FROM weir.shards") == [(2, 4)]


def test_a_producers_repeats_are_dropped_and_its_gaps_refused(cluster):
    weir = cluster("a1")
    weir.sql("CREATE STREAM s (n int)")

    def publish(seq, *values, producer="p"):
        return weir.requests().call("publish", topic="s", producer=producer, seq=seq,
                                    events=[[each] for each in values])

    assert publish(1, 1, "bad", 3)["accepted"] == 2
    weir.agents["a1"].restart()
    again = publish(2, "bad", 3, 4)
    assert (again["accepted"], again["duplicates"], len(again["rejected"])) == (2, 1, 1)
    with pytest.raises(RequestError, match="WE002.*the next is 5"):
        publish(6, 6)
    publish(1, 7, producer="q")
    assert weir.rows("SELECT n, _producer FROM retained(s)") == [
        ("1", "p"), ("3", "p"), ("4", "p"), ("7", "q")]
    assert weir.value("SELECT count(*) FROM retained(weir.rejected)") == 1


def test_a_req_socket_is_a_client(weir):
    socket = weir.closing(zmq.Context.instance().socket(zmq.REQ))
    socket.linger, socket.rcvtimeo = 0, 60_000
    socket.connect(weir.url)
    socket.send(msgpack.packb({"op": "exec", "sql": "SELECT 1"}))
    assert msgpack.unpackb(socket.recv()) == {"count": 1}


@pytest.mark.parametrize("message, code, cause", [
    (b"", "08P01", ""),
    (b"\xc1", "08P01", "msgpack"),
    (b"\xdd\x10\x00\x00\x00", "08P01", ""),
    (b"\x91" * 5000 + b"\x01", "", "nest"),
    (msgpack.packb([1]), "08P01", "map"),
    ({"sql": "SELECT 1"}, "08P01", '"op"'),
    ({"op": "fetsh"}, "08P01", 'did you mean "fetch"'),
    ({"op": "open", "sql": 7}, "08P01", '"sql"'),
    ({"op": "open", "sql": "SELECT 1 FROM WHERE"}, "42601", "WHERE"),
    ({"op": "open", "sql": "FLUSH"}, "42809", "exec"),
    ({"op": "exec", "sql": "SELECT * FROM s"}, "42809", "cursor"),
    ({"op": "exec", "sql": "SELECT $1"}, "", "$1"),
    ({"op": "exec", "sql": "SELECT 1 / 0"}, "22012", "division by zero"),
    ({"op": "fetch", "cursor": 1, "rows": 0}, "22023", '"rows"'),
    ({"op": "publish", "topic": "z", "events": []}, "42P01", '"z"'),
    ({"op": "publish", "topic": "v", "events": [[1]]}, "42809", "view"),
    ({"op": "publish", "topic": "weir.rejected", "events": []}, "42501", "read-only"),
    ({"op": "publish", "topic": "s", "events": {}}, "08P01", '"events"'),
    ({"op": "publish", "topic": "s", "events": [[1]], "seq": 1}, "22023", '"producer"'),
    ({"op": "publish", "topic": "s", "batch": b"junk"}, "", "frame"),
    ({"op": "read", "topic": "s", "from": {"epoch": 1, "seq": 99}, "bytes": 1}, "22023", "99"),
], ids=lambda value: repr(value)[:40])
def test_a_malformed_request_gets_an_error_that_names_the_cause(shared_weir, message, code, cause):
    door = shared_weir.requests()
    failure = door.ask(message)["error"]
    assert failure["code"].startswith(code) and cause in failure["message"]
    assert door.query("SELECT n FROM retained(s)") == [(1,)]


@pytest.fixture(scope="module")
def shared_weir(module_deploy):
    weir = module_deploy(Up).start()
    weir.sql("""CREATE STREAM s (n int); CREATE STREAM v AS SELECT n FROM s;
                INSERT INTO s VALUES (1)""")
    return weir


def test_mangled_requests_never_stop_the_agent(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    door, chance = weir.requests(), random.Random(7)
    table = door.call("describe", topic="t")["relation"]["id"]
    frame = door.call("read", topic_id=table, bytes=1, **{"from": "start"})["batches"][0]
    good = [
        {"op": "publish", "topic": "t", "events": [{"id": 2, "v": "b"}], "producer": "p", "seq": 1},
        {"op": "publish", "topic_id": table, "batch": frame, "more": True, "digest": 1,
         "rejected": [{"index": 0, "reason": "r", "raw": "x"}]},
        {"op": "exec", "sql": "SELECT v || $1 FROM t WHERE id IN (1, 2)", "params": ["x"]},
        {"op": "read", "topic_id": table, "from": {"epoch": 1, "seq": 1}, "bytes": 100},
        {"op": "bookmark", "topic_id": table, "name": "b", "epoch": 1, "seq": 1},
        {"op": "hold", "holds": [{"topic_id": table, "view": 1, "seq": 1}]},
        {"op": "await", "version": 0, "heads": [{"topic_id": table, "seq": 1, "watermark": 0}]},
        {"op": "snapshot", "topic_id": table},
    ]
    oddities = [None, -1, 0, 2**64 - 1, -2**63, 1.5, "", "\0", b"\xff", [], [[]], {}, {1: 2}, True]
    errors = 0
    for _ in range(3000):
        message = dict(chance.choice(good))
        message[chance.choice(list(message))] = chance.choice(oddities)
        packed = bytearray(msgpack.packb(chance.choice([message, chance.choice(good)])))
        for _ in range(chance.choice([0, 0, 1, 3])):
            packed[chance.randrange(len(packed))] = chance.randrange(256)
        errors += "error" in door.ask(bytes(packed))
    assert 1000 < errors < 3000
    assert weir.rows("SELECT id FROM t WHERE id = 1") == [("1",)]


def test_limits_name_their_setting(up):
    weir = up("--max-cursors", 2, "--cursor-idle-seconds", 2, "--max-event-bytes", 100,
              "--max-statement-bytes", 200, "--max-frame-bytes", 5000)
    door = weir.requests()
    execute(door, "CREATE STREAM s (v text)")
    rejected = door.call("publish", topic="s", events=[["x" * 101], ["y"]])["rejected"]
    assert len(rejected) == 1 and "max_event_bytes" in rejected[0]["reason"]
    with pytest.raises(RequestError, match="54000.*max_statement_bytes"):
        execute(door, "SELECT " + "1 + " * 50 + "1")
    with pytest.raises(RequestError, match="54000.*max_frame_bytes"):
        door.call("publish", topic="s", events=[["y"]] * 2000)

    with pytest.raises(RequestError, match="54000.*max_cursors"):
        for _ in range(100):
            door.call("open", sql="SELECT 1")
    wait_until(lambda: "cursor" in door.ask({"op": "open", "sql": "SELECT 1"}), "cursors to expire")


def test_subqueries_that_would_take_too_long_to_plan_are_refused(weir):
    def nested(depth):
        return "SELECT " + "(SELECT " * depth + "1" + ")" * depth

    assert weir.rows(nested(12)) == [("1",)]
    assert "nested at most 12 deep" in weir.error(nested(13))

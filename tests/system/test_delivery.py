"""Every subscriber gets every event, once and in order, or is told what it missed."""

import json
import random

import msgpack
import pytest
import zmq

from harness import RequestError, wait_until

PAD = "x" * 200


def numbered(first, count):
    return "n,pad\n" + "".join(f"{n},{PAD}{n}\n" for n in range(first, first + count))


def numbers(subscriber, count):
    return [json.loads(line)["n"] for line in subscriber.wait_for_lines(count)]


def shard(weir, name, column):
    return weir.value(f"SELECT {column} FROM weir.shards WHERE topic = '{name}'")


def test_a_late_subscriber_gets_the_past_and_then_the_present(weir):
    weir.sql("CREATE STREAM s (n int, pad text)")
    weir.pub("s", text=numbered(0, 30_000))
    late = weir.spawn("sub", "s", "--from", "start")
    for first in range(30_000, 40_000, 1000):
        weir.pub("s", text=numbered(first, 1000))
    assert numbers(late, 40_000) == list(range(40_000))


def test_a_stopped_subscriber_holds_nobody_up_and_misses_nothing(weir):
    weir.sql("CREATE STREAM s (n int, pad text)")
    stopped, running = weir.sub("s"), weir.sub("s")
    publisher = weir.requests()
    publisher.call("publish", topic="s", events=[[0, PAD]])
    stopped.wait_for_lines(1)
    stopped.pause()

    # Far more batches and bytes than ZeroMQ and the kernel queue for one peer.
    total, chance = 1 + 3000 * 25, random.Random(1)
    for first in range(1, total, 25):
        events = [[n, chance.randbytes(150).hex()] for n in range(first, first + 25)]
        assert publisher.call("publish", topic="s", events=events)["accepted"] == 25
    assert numbers(running, total) == list(range(total))
    assert len(stopped.lines) == 1

    stopped.resume()
    publisher.call("publish", topic="s", events=[[total, PAD]])
    assert numbers(stopped, total + 1) == list(range(total + 1))


def test_a_subscriber_is_told_how_many_events_expired_unread(weir):
    weir.sql("CREATE STREAM s (n int, pad text) WITH (retention = '100 milliseconds')")
    first = weir.spawn("sub", "s", "--name", "slow", "--count", 1).wait_for_stderr("subscribed")
    weir.pub("s", text=numbered(0, 500))
    first.wait()
    wait_until(lambda: shard(weir, "s", "expired_events") == 500)
    weir.sql("ALTER STREAM s SET (retention = '1 hour'); INSERT INTO s VALUES (500, '')")

    again = weir.run("sub", "s", "--name", "slow", "--count", 1, status=None)
    assert "499 events" in again.stderr and "expired" in again.stderr
    assert json.loads(again.stdout)["n"] == 500


def test_retention_waits_for_a_view_on_an_agent_that_is_down(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE STREAM s (n int, pad text) WITH (retention = '100 milliseconds');
                CREATE STREAM beside (n int, pad text) WITH (retention = '100 milliseconds');
                CREATE CTABLE total WITH (agent = 'a2') AS SELECT count(*) AS events FROM s""")
    weir.agents["a2"].kill()
    weir.pub("s", text=numbered(0, 1000))
    weir.pub("beside", text=numbered(0, 1000))
    wait_until(lambda: shard(weir, "beside", "retained_events") == 0)
    assert shard(weir, "s", "retained_events") == 1000

    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert weir.value("SELECT events FROM total") == 1000
    wait_until(lambda: shard(weir, "s", "retained_events") == 0)


def test_writers_are_held_back_when_a_lagging_view_would_pass_retention_bytes(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE STREAM s (n int, pad text) WITH (retention_bytes = 20000);
                CREATE CTABLE total WITH (agent = 'a2') AS SELECT count(*) AS events FROM s""")
    weir.agents["a2"].kill()
    publisher, accepted = weir.requests(), 0
    with pytest.raises(RequestError, match="57P03.*retention_bytes.*total on agent a2"):
        while accepted < 10_000:
            accepted += publisher.call("publish", topic="s", events=[[accepted, PAD]])["accepted"]

    patient = weir.spawn("pub", "s", write_file(weir, numbered(0, 20_000)))
    weir.agents["a2"].restart()
    patient.wait()
    weir.sql("FLUSH")
    assert weir.value("SELECT events FROM total") == accepted + 20_000


def write_file(weir, text):
    path = weir.directory / "events.csv"
    path.write_text(text)
    return path


def test_expired_events_leave_the_disk_beside_a_topic_that_keeps_its_own(cluster):
    weir = cluster("a1", args=["--segment-bytes", 100_000])
    weir.sql("""CREATE STREAM brief (n int, pad text) WITH (retention = '100 milliseconds');
                CREATE STREAM lasting (n int)""")
    publisher = weir.requests()
    for n in range(200):
        noise = [[n, random.randbytes(256).hex()] for _ in range(20)]
        publisher.call("publish", topic="brief", events=noise)
        publisher.call("publish", topic="lasting", events=[[n]])
    written = shard(weir, "brief", "bytes")

    def log_bytes():
        try:
            return sum(path.stat().st_size for path in weir.files("a1").glob("log/*"))
        except FileNotFoundError:  # collected meanwhile
            return written

    wait_until(lambda: log_bytes() < written / 4, lambda: f"{log_bytes()} bytes to shrink")
    weir.agents["a1"].restart()
    assert weir.rows("SELECT n FROM retained(lasting)") == [(str(n),) for n in range(200)]


def test_a_stream_that_is_not_durable_reports_a_gap_after_a_crash_but_not_after_a_stop(cluster):
    weir = cluster("a1")
    weir.sql("CREATE STREAM s (n int) WITH (durability = 'none')")
    subscriber = weir.sub("s")
    weir.sql("INSERT INTO s VALUES (1)")
    weir.agents["a1"].restart(cleanly=True)
    weir.sql("INSERT INTO s VALUES (2)")
    assert numbers(subscriber, 2) == [1, 2]
    assert "may be lost" not in subscriber.stderr

    weir.agents["a1"].restart()
    weir.sql("INSERT INTO s VALUES (3)")
    assert numbers(subscriber, 3) == [1, 2, 3]
    assert "may be lost" in subscriber.stderr


def test_a_plain_sub_socket_gets_maps_with_numbers_that_show_a_gap(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY, v text); CREATE STREAM t2 (n int)")
    socket = weir.closing(zmq.Context.instance().socket(zmq.SUB))
    socket.linger = 0
    socket.connect(f"tcp://127.0.0.1:{weir.port + 3}")
    socket.subscribe(b"t\0")

    probes = iter(range(1, 10**6))
    wait_until(lambda: weir.sql(f"UPSERT INTO t VALUES (0, '{next(probes)}')") and socket.poll(50))
    weir.sql("""INSERT INTO t2 VALUES (1); INSERT INTO t VALUES (1, 'a'), (2, 'b');
                UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2""")

    events, next_seq = [], None
    while len(events) < 4:
        assert socket.poll(60_000)
        name, body = socket.recv_multipart()
        message = msgpack.unpackb(body)
        assert (name, message["shard"], message["epoch"]) == (b"t\0", 0, 1)
        assert next_seq in (None, message["seq"])
        next_seq = message["seq"] + len(message["events"])
        events += [event for event in message["events"] if event["id"]]
    assert events == [
        {"_op": "insert", "id": 1, "v": "a"}, {"_op": "insert", "id": 2, "v": "b"},
        {"_op": "update", "id": 1, "v": "c"}, {"_op": "delete", "id": 2, "v": "b"}]

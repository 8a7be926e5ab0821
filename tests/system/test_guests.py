"""Several partitions in one agent: they start, share ports and stop as the catalog says."""

import msgpack
import pytest
import zmq

from harness import Cluster, Requests, wait_until

GUESTS_OFFSET = 5
PLAIN_OFFSET = 3
MAX_CURSORS = 256
STREAM = "CREATE STREAM {} (k int, note text) WITH (shards = {}, shard_by = 'k')"


def numbers(count, note=""):
    return "k,note\n" + "".join(f"{number},{note}\n" for number in range(count))


def events_in(weir, topic):
    return weir.value(f"SELECT count(*) FROM retained({topic})")


class Guest(Requests):
    """A connection to the port that an agent's guests share."""

    def __init__(self, agent, name):
        super().__init__(f"tcp://127.0.0.1:{agent.port + GUESTS_OFFSET}")
        self.name = name

    def send(self, request):
        self.socket.send_multipart([self.name.encode(), msgpack.packb(request)])


@pytest.fixture(scope="module")
def pair(module_deploy):
    made = module_deploy(Cluster)
    made.broker.start().wait_ready()
    made.add_agent("a1")
    made.add_agent("a2")
    return made


def test_shards_run_on_all_agents_as_soon_as_ddl_returns_and_go_with_their_files(pair):
    pair.sql(STREAM.format("s", 4))
    assert pair.rows("SELECT name, agent, state FROM weir.partitions ORDER BY name") == [
        ("a1", "a1", "up"), ("a2", "a2", "up"),
        *((f"shard-{k}-of-4", f"a{k % 2 + 1}", "up") for k in range(4))]
    assert "shard-3-of-4" in pair.run("status", "--interval", "0.01").stdout
    pair.pub("s", text=numbers(1000))
    pair.sql("FLUSH")
    assert events_in(pair, "s") == 1000
    listener = pair.sub("s")
    files = pair.files("a2", "shard-1-of-4")
    assert (files / "log").is_dir()

    pair.sql("DROP STREAM s")
    assert pair.rows("SELECT name FROM weir.partitions ORDER BY name") == [("a1",), ("a2",)]
    pair.sql(STREAM.format("s", 4))
    assert events_in(pair, "s") == 0
    listener.wait(status=1)
    assert "dropped" in listener.stderr
    listener = pair.sub("s")
    pair.sql("DROP STREAM s")
    wait_until(lambda: not files.exists(), "the partition's files to go")
    listener.wait(status=1)
    assert "dropped" in listener.stderr


def test_request_for_a_guest_that_stops_or_is_not_there_gets_an_error(pair):
    pair.sql(STREAM.format("brief", 2) + "; CREATE STREAM quiet (k int)")
    (owner,), = pair.rows("SELECT agent FROM weir.partitions WHERE name = 'shard-0-of-2'")
    guest = pair.closing(Guest(pair.at(owner), "shard-0-of-2"))
    cursor = guest.call("open", sql="SELECT * FROM quiet")["cursor"]
    guest.send({"op": "fetch", "cursor": cursor, "rows": 1, "timeout_ms": 600_000})
    assert "relation" in guest.call("describe", topic="quiet")
    pair.sql("DROP STREAM brief")
    assert "left agent" in guest.receive()["error"]["message"]
    for guest.name in ("shard-0-of-2", owner, "@" + owner, "../house"):
        assert "does not run partition" in guest.ask({"op": "report"})["error"]["message"]
    nameless = pair.closing(Requests(f"tcp://127.0.0.1:{pair.port + GUESTS_OFFSET}"))
    assert "names a partition" in nameless.ask({"op": "report"})["error"]["message"]


def test_guest_tells_apart_the_connections_that_share_its_port(pair):
    pair.sql(STREAM.format("held", 3))
    (owner,), = pair.rows("SELECT agent FROM weir.partitions WHERE name = 'shard-0-of-3'")
    one, other = (pair.closing(Guest(pair.at(owner), "shard-0-of-3")) for _ in range(2))
    for _ in range(MAX_CURSORS):
        one.call("open", sql="SELECT 1")
    assert "max_cursors" in one.ask({"op": "open", "sql": "SELECT 1"})["error"]["message"]
    assert other.query("SELECT 1") == [(1,)]


def test_plain_subscriber_gets_the_events_of_all_the_agents_partitions(pair):
    pair.sql("CREATE STREAM near (k int, note text) "
             "WITH (agent = 'a2', shards = 3, shard_by = 'k')")
    socket = pair.closing(zmq.Context.instance().socket(zmq.SUB))
    socket.subscribe(b"near\0")
    socket.connect(f"tcp://127.0.0.1:{pair.at('a2').port + PLAIN_OFFSET}")
    shards = set()

    def hears_all():
        pair.pub("near", text=numbers(100))
        while socket.poll(20):
            shards.add(msgpack.unpackb(socket.recv_multipart()[1])["shard"])
        return shards == {0, 1, 2}
    wait_until(hears_all, "events from each shard")


def test_guests_come_back_from_their_own_disk_and_damage_stops_only_one(cluster):
    weir = cluster("a1")
    weir.sql(STREAM.format("s", 3) + "; CREATE CTABLE t (k int PRIMARY KEY)")
    weir.pub("s", text=numbers(1, "a-mark-to-find"))
    weir.pub("s", text=numbers(300))
    weir.pub("s", text=numbers(300))
    weir.broker.kill()
    weir.agents["a1"].restart()
    assert events_in(weir, "s") == 601

    weir.agents["a1"].kill()
    (path,) = (each for each in weir.data.glob("a1/partitions/*/log/*")
               if b"a-mark-to-find" in each.read_bytes())
    path.write_bytes(path.read_bytes().replace(b"a-mark-to-find", b"a-mark-to-lose"))
    weir.agents["a1"].start().wait_ready()
    (broken,) = weir.objects("SELECT * FROM weir.partitions WHERE state <> 'up'")
    assert (broken["name"], broken["state"]) == (path.parent.parent.name, "stopped")
    assert path.name in broken["error"]
    weir.sql("INSERT INTO t VALUES (1)")
    assert b"a-mark-to-lose" in path.read_bytes()


def test_agent_that_has_lost_its_own_file_keeps_its_partitions_and_does_not_start(cluster):
    weir = cluster("a1")
    weir.agents["a1"].stop()
    (weir.data / "a1/agent").unlink()
    assert "agent is missing" in weir.run(*weir.agents["a1"].args[1:], status=1).stderr
    assert (weir.files("a1") / "checkpoint").exists()


def test_memory_limit_counts_all_the_agents_partitions(up):
    weir = up("--max-memory-bytes", "8MB")
    weir.sql("""CREATE CTABLE spread (k int PRIMARY KEY, note text) WITH (shards = 4);
        CREATE CTABLE own (k int PRIMARY KEY)""")
    door = weir.requests()
    for start in range(0, 20_000, 500):
        rows = [[number, "x" * 1000] for number in range(start, start + 500)]
        reply = door.ask({"op": "publish", "topic": "spread", "events": rows})
        if "error" in reply:
            break
    assert "over max_memory_bytes" in reply["error"]["message"]
    wait_until(lambda: "error" in door.ask({"op": "exec", "sql": "UPSERT INTO own VALUES (1)"}),
               "the agent's own partition to refuse rows too")
    weir.sql("DROP CTABLE spread; UPSERT INTO own VALUES (1)")


@pytest.mark.parametrize("name", ["shard-0-of-2", "a1-shard-3-of-4", "..", "a/b"])
def test_agent_cannot_take_a_name_that_is_no_partitions_to_have(pair, name):
    refused = pair.run("agent", "--name", name, "--dir", pair.directory / "unused", "--broker",
                       pair.broker_url, "--port", pair.port + 20, status=1)
    assert "cannot name an agent" in refused.stderr

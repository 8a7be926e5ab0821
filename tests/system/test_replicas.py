"""The option `replicas`, and what becomes of partitions when an agent's disk is damaged or new."""

import contextlib
import shutil

import pytest

from harness import wait_until
from harness.client import Requests
from harness.fleet import Feed

ROWS = "SELECT count(*), sum(n) FROM t"


def partition(client, name="a1"):
    return client.objects(f"SELECT * FROM weir.partitions WHERE name = '{name}'")[0]


def answer(client, query):
    """Once there is one."""
    wait_until(lambda: client.sql(query, status=None).returncode == 0, query)
    return client.rows(query)


def data_of(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*")
            if path.is_file() and "replica" not in path.parts and path.name != "spool"}


def has_same_files(weir, *agents):
    try:
        return all(data_of(weir.files(each, "a1")) == data_of(weir.files("a1")) for each in agents)
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("setting, complaint", [
    ("0", "replicas is a number from 1 to 8, not '0'"),
    ("'many'", "replicas is a number from 1 to 8, not 'many'"),
    ("3", "replicas = 3 needs as many agents, and the cluster has 2")])
def test_a_number_of_replicas_that_cannot_be_kept_is_refused(pair, setting, complaint):
    assert complaint in pair.error(f"CREATE STREAM s (n int) WITH (replicas = {setting})")


def test_a_partition_has_as_many_copies_as_the_most_that_a_relation_asks_for(cluster):
    weir = cluster("a1", "a2", "a3")
    weir.sql("""CREATE CTABLE t (n int PRIMARY KEY) WITH (history = true);
                INSERT INTO t SELECT * FROM generate_series(1, 1000);
                ALTER CTABLE t SET (replicas = 2)""")
    assert partition(weir)["in_sync_agents"] == "a1, a2"
    assert "replicas = 2" in weir.sql("SHOW CREATE CTABLE t").stdout
    weir.sql("CREATE STREAM s (n int) WITH (replicas = 3); ERASE FROM t WHERE n = 7")
    assert partition(weir)["in_sync"] == 3
    wait_until(lambda: has_same_files(weir, "a2", "a3"), "the same files")

    weir.sql("DROP STREAM s")
    assert partition(weir)["replica_agents"] == "a1, a2"
    weir.sql("ALTER CTABLE t RESET (replicas)")
    wait_until(lambda: not any(weir.files(name, "a1").exists() for name in ("a2", "a3")),
               "the copies to go")
    for name in ("a2", "a3"):
        weir.agents[name].kill()
    weir.sql("INSERT INTO t VALUES (7); FLUSH")


@pytest.mark.parametrize("pattern", ["checkpoint", "log/*.log"])
def test_a_damaged_owner_is_replaced_and_then_mended_from_its_successor(cluster, pattern):
    """Recovery meets the damage to a checkpoint, but not that to an old segment of the log."""
    weir = cluster("a1", "a2", "a3", args=["--segment-bytes", "64kB"])
    weir.sql("CREATE STREAM t (n int, x text) WITH (replicas = 3);" + 3 * """
             INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 2000) AS s (n);""")
    weir.broker.kill()
    weir.agents["a1"].stop()
    (weir.files("a1") / "replica" / "digests").unlink()  # as after a crash
    damaged = min(weir.files("a1").glob(pattern))
    contents = bytearray(damaged.read_bytes())
    contents[len(contents) // 2] ^= 1
    damaged.write_bytes(contents)
    weir.agents["a1"].start().wait_for_stderr(f"{damaged.name} is damaged")
    weir.broker.start()
    wait_until(lambda: partition(weir.at("a2"))["in_sync_agents"] == "a2, a3, a1", "a takeover")
    wait_until(lambda: has_same_files(weir, "a2", "a3"), "the same files")
    assert answer(weir, "SELECT count(DISTINCT x), count(*) FROM retained(t)") == [("2000", "6000")]


def test_an_owner_whose_files_went_back_in_time_does_not_take_its_replicas_with_it(cluster):
    weir = cluster("a1", "a2", "a3")
    weir.sql("CREATE STREAM t (n int) WITH (replicas = 3); INSERT INTO t VALUES (1)")
    weir.broker.kill()
    owner, snapshot = weir.agents["a1"], weir.directory / "snapshot"
    owner.stop()
    shutil.copytree(weir.files("a1"), snapshot)
    owner.start().wait_ready()
    weir.sql("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
    owner.kill()
    shutil.rmtree(weir.files("a1"))
    snapshot.rename(weir.files("a1"))
    owner.start().wait_for_stderr("gone back in time")
    weir.broker.start()
    wait_until(lambda: partition(weir.at("a2"))["in_sync_agents"] == "a2, a3, a1", "a takeover")
    assert answer(weir, "SELECT n FROM retained(t)") == [("1",), ("2",), ("3",)]


def test_directories_that_are_removed_under_running_agents_are_filled_again(cluster):
    weir = cluster("a1", "a2", "a3", args=["--segment-bytes", "64kB"])
    weir.sql("CREATE STREAM t (n int) WITH (replicas = 3)")
    weir.url = ",".join(weir.at(name).url for name in weir.names)
    with contextlib.closing(Feed(weir, "t", lambda n: f'{{"n": {n}}}')) as feed:
        for name, complaint in (("a3", "cannot keep the replica"), ("a1", "has stopped")):
            weir.files(name, "a1").rename(weir.directory / name)
            weir.agents[name].wait_for_stderr(complaint)
            wait_until(lambda: any(weir.files(name, "a1").glob("log/*.log")), "new files")
    totals = "SELECT count(*), sum(n) FROM retained(t)"
    assert answer(weir, totals) == [(str(feed.next), str(sum(range(feed.next))))]

    # Nor does an owner start empty whose partition went while it was stopped.
    wait_until(lambda: partition(weir)["in_sync"] == 3, "a1 to be in sync")
    owner = partition(weir)["agent"]
    weir.agents[owner].kill()
    shutil.rmtree(weir.files(owner, "a1"))
    weir.agents[owner].start()
    assert answer(weir, totals) == [(str(feed.next), str(sum(range(feed.next))))]


def test_a_replica_whose_agent_is_up_but_cannot_write_is_replaced(cluster):
    weir = cluster("a1", "a2", "a3")
    weir.sql("CREATE CTABLE t (n int PRIMARY KEY) WITH (replicas = 2); INSERT INTO t VALUES (1)")
    assert partition(weir)["in_sync_agents"] == "a1, a2"
    weir.agents["a2"].kill()
    shutil.rmtree(weir.files("a2", "a1"))
    weir.files("a2", "a1").touch()
    weir.agents["a2"].start()
    weir.broker.wait_for_stderr("partition a1: the replica on agent a3 is in sync")
    assert answer(weir, ROWS) == [("1", "1")]


def test_what_only_a_lost_disk_held_is_reported_as_lost_until_it_is_back_or_dropped(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE CTABLE t (n int PRIMARY KEY) WITH (agent = 'a2');
                INSERT INTO t VALUES (1), (2)""")
    a2, disk, shelf = weir.agents["a2"], weir.data / "a2", weir.data / "shelf"
    a2.stop()
    disk.rename(shelf)
    a2.start().wait_ready()
    for client in (weir, weir.at("a2")):
        for said in (client.error(ROWS), client.error("INSERT INTO t VALUES (3)"),
                     client.pub("t", text="n\n3\n", status=1).stderr):
            assert "partition a2 is lost" in said and "drop what that held: t" in said
    assert partition(weir, "a2")["state"] == "lost"
    weir.broker.wait_for_stderr("partition a2 is lost")

    a2.stop()
    disk.rename(weir.data / "new")
    shelf.rename(disk)
    a2.start().wait_ready()
    assert answer(weir, ROWS) == [("2", "3")]

    a2.stop()
    shutil.rmtree(disk)
    a2.start().wait_ready()
    weir.sql("""DROP CTABLE t; CREATE CTABLE t (n int PRIMARY KEY) WITH (agent = 'a2');
                INSERT INTO t VALUES (5); FLUSH""")
    assert weir.rows(ROWS) == [("1", "5")]


def test_a_commit_that_is_larger_than_what_may_be_in_flight_reaches_the_replicas(cluster):
    weir = cluster("a1", "a2", args=["--segment-bytes", "64kB"])
    weir.sql("""CREATE CTABLE t (n int PRIMARY KEY, x text) WITH (replicas = 2);
                INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 30000) AS s (n)""")
    weir.agents["a1"].kill()
    shutil.rmtree(weir.data / "a1")
    weir.agents["a1"].start()
    assert answer(weir.at("a2"), ROWS) == [("30000", str(30000 * 30001 // 2))]


def test_a_transaction_that_met_a_refusal_cannot_commit(cluster):
    weir = cluster("a1", "a2")
    weir.sql("CREATE CTABLE t (n int PRIMARY KEY) WITH (replicas = 2)")
    requests = weir.requests()
    within = {"op": "exec", "transaction": requests.call("exec", sql="BEGIN")["transaction"]}
    requests.call(**within, sql="INSERT INTO t VALUES (1)")
    weir.agents["a2"].kill()
    weir.agents["a1"].wait_for_stderr("refuses requests: partition a1 waits for its replica")
    assert requests.ask(within | {"sql": "INSERT INTO t VALUES (2)"})["error"]["code"] == "57P03"
    weir.agents["a2"].start()
    weir.agents["a1"].wait_for_stderr("serves requests again")
    assert requests.ask(within | {"sql": "COMMIT"})["error"]["code"] == "25P03"
    assert weir.rows("SELECT * FROM t") == []


def test_the_port_for_replicas_takes_nothing_else(pair):
    pair.sql("CREATE STREAM kept (n int) WITH (replicas = 2)")
    port = pair.closing(Requests(f"tcp://127.0.0.1:{pair.at('a2').port + 7}"))
    opening = {"op": "copy_open", "partition": "a1", "id": 5, "epoch": 1, "disk_id": 1,
               "session": 1, "block_bytes": 1024}
    for request, complaint in [
            (b"\xc1", "msgpack"), ({"op": "exec"}, "takes only the replicas"),
            (opening | {"partition": "../a2"}, "knows of no partition"),
            (opening | {"epoch": 0}, "has had another owner"), (opening, "its disk is to keep"),
            (opening | {"op": "copy_leave"}, "time")]:
        assert complaint in port.ask(request)["error"]["message"]
    pair.sql("INSERT INTO kept VALUES (1)")
    assert partition(pair)["in_sync"] == 2

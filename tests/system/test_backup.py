"""`weir backup` of a cluster that is being written, and what `weir restore` makes of it."""

import contextlib
import shutil
import stat
import threading

import msgpack
import pytest
import zmq

from harness import Cluster, RequestError, Up, run, wait_until
from harness.etcd import Etcd
from harness.secured import Secured

# Events go from a1 to a2, back to a1, and through a reshuffle, so no order of copies would do.
CIRCLE = """
    CREATE STREAM events (n bigint, k int) WITH (agent = 'a1');
    CREATE STREAM there WITH (agent = 'a2') AS SELECT n, k FROM events;
    CREATE STREAM back WITH (agent = 'a1') AS SELECT n, k FROM there;
    CREATE CTABLE latest PRIMARY KEY (k) WITH (agent = 'a1', history = true) AS
        SELECT k, n FROM back;
    CREATE CTABLE copied WITH (agent = 'a2') AS SELECT max(n) AS n FROM latest;
    CREATE STREAM spread (n bigint, k int) WITH (shards = 2, shard_by = 'n');
    CREATE CTABLE counts AS SELECT k, count(*) AS events FROM spread GROUP BY k;
"""
SMALL_FILES = ["--segment-bytes", "16k", "--checkpoint-bytes", "32k", "--recent-bytes", "8k"]


class Writer(threading.Thread):
    """Publishes numbered events as fast as they are acknowledged."""

    def __init__(self, weir):
        super().__init__(daemon=True)
        self.requests = weir.requests()
        self.acknowledged = 0
        self.stops = False

    def run(self):
        while not self.stops:
            first = self.acknowledged + 1
            events = [[n, n % 7] for n in range(first, first + 20)]
            for topic in ("events", "spread"):
                self.requests.call("publish", topic=topic, events=events, producer="w", seq=first)
            self.acknowledged += len(events)

    def wait_for_more(self):
        goal = self.acknowledged + 200
        wait_until(lambda: self.acknowledged >= goal, "more writes")


def restore(deploy, backup, *args, agents=None):
    copy = deploy(Up)
    run("restore", backup, "--dir", copy.data, *args)
    return copy.start(agents=agents)


def assert_whole(weir, at_least):
    """Returns how many events there are."""
    weir.sql("FLUSH")
    count = weir.value("SELECT count(*) FROM retained(events)")
    assert count >= at_least
    for stream in ("events", "there", "back"):
        assert weir.rows(f"SELECT count(*), count(DISTINCT n), max(n) FROM retained({stream})") \
            == [(str(count),) * 3]
    assert weir.value("SELECT n FROM copied") == count
    assert weir.value("SELECT sum(events)::bigint FROM counts") \
        == weir.value("SELECT count(DISTINCT n) FROM retained(spread)") >= at_least
    assert weir.value("SELECT sum(missed_events)::bigint FROM weir.views") == 0
    return count


@pytest.fixture(scope="module")
def busy(module_deploy):
    """A cluster, with `backups` taken under load, and what was acknowledged before each."""
    weir = module_deploy(Up).start(*SMALL_FILES, agents=2)
    weir.sql(CIRCLE)
    writer = Writer(weir)
    writer.start()
    weir.backups = []
    for number in range(4):
        writer.wait_for_more()
        weir.backups.append((weir.directory / f"backup{number}", writer.acknowledged))
        weir.at(f"a{number % 2 + 1}").run("backup", weir.backups[-1][0])
    writer.wait_for_more()
    writer.stops = True
    writer.join()
    weir.written = writer.acknowledged
    return weir


def test_backups_under_load_agree_across_partitions_and_leave_the_original_whole(busy):
    for backup, _ in busy.backups:
        assert run("check", backup).stdout.startswith("sound")
    assert assert_whole(busy, busy.written) == busy.written


def test_restored_views_miss_and_repeat_nothing_and_never_hear_of_the_original(busy, deploy):
    backup, acknowledged = busy.backups[-1]
    copy = restore(deploy, backup, agents=2)
    count = assert_whole(copy, acknowledged)
    assert count < busy.written
    copy.sql(f"INSERT INTO events VALUES ({count + 1}, 0)")
    assert assert_whole(copy, acknowledged) == count + 1
    assert "missed" not in copy.server.stderr
    copy.server.stop()
    assert run("check", copy.data).stdout.startswith("sound")


def test_a_backup_of_several_agents_is_restored_onto_one(busy, deploy):
    backup, acknowledged = busy.backups[0]
    copy = restore(deploy, backup, "--agents", 1)
    assert_whole(copy, acknowledged)
    assert copy.rows("SELECT name FROM weir.agents") == [("a1",)]


def test_hosts_restore_their_own_parts_and_other_clusters_are_kept_out(busy, deploy):
    backup, acknowledged = busy.backups[1]
    copy = deploy(Cluster)
    for roles in ("broker,a1", "a2"):
        run("restore", backup, "--dir", copy.data, "--only", roles, "--as", "drill")
    copy.broker.start().wait_ready()
    copy.add_agent("a1")
    # a2 has not started, and the original's a2 must not answer in its place.
    assert "not-started-since-the-restore" in copy.error("SELECT n FROM copied")

    other = copy.directory / "other"
    run("restore", backup, "--dir", other, "--only", "a2", "--as", "another")
    for broker_url in (copy.broker_url, busy.broker_url):
        assert "another cluster" in run("agent", "--name", "a2", "--dir", other / "a2", "--port",
                                        copy.port + 50, "--broker", broker_url, status=1).stderr
    copy.add_agent("a2")
    assert_whole(copy, acknowledged)


def test_subscribers_and_producers_go_on_or_are_told_what_the_backup_lacks(weir, deploy):
    weir.sql("CREATE STREAM s (n int)")
    lines = [f"{n}\n" for n in range(1, 7)]

    def publish(target, count):
        target.pub("s", "--producer", "p", "--no-header", text="".join(lines[:count]))

    def follow(target, *args):
        return target.run("sub", "s", "--format", "csv", *args, status=None)
    publish(weir, 3)
    follow(weir, "--from", "start", "--name", "kept", "--count", 2)
    weir.run("backup", weir.directory / "backup")
    publish(weir, 5)
    described = weir.requests().call("read", topic="s", bytes=0, **{"from": "now"})
    ahead = {"epoch": described["epoch"], "seq": described["seq"]}

    copy = restore(deploy, weir.directory / "backup")
    with pytest.raises(RequestError, match="WE002"):
        copy.requests().call("publish", topic="s", events=[[6]], producer="p", seq=6)
    publish(copy, 6)
    resumed = follow(copy, "--name", "kept", "--count", 4)
    assert resumed.returncode == 0 and resumed.stdout.split() == ["n", "3", "4", "5", "6"]
    copy.server.restart()
    told = copy.requests().call("read", topic="s", bytes=0, **{"from": ahead})
    assert told["seq"] == 4 and "lacks the last 2 events" in told["gap"]["message"]


def test_a_copy_leaves_sources_and_sinks_alone_and_a_replacement_takes_them_over(
        weir, deploy, upstream):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"
                 "CREATE TABLE archive (n int)")
    weir.sql(f"""
        CREATE SOURCE db FROM POSTGRES '{upstream.dsn}';
        CREATE CTABLE t FROM SOURCE db TABLE t;
        CREATE STREAM s (n int);
        CREATE SINK out FROM s INTO POSTGRES '{upstream.dsn}' TABLE archive;
        CREATE CTABLE kept (n int PRIMARY KEY);
        CREATE SINK equal FROM kept INTO POSTGRES '{upstream.dsn}' TABLE kept;
        INSERT INTO s VALUES (1), (2); INSERT INTO kept VALUES (1); FLUSH""")
    backup = weir.directory / "backup"
    weir.run("backup", backup)
    upstream.sql("INSERT INTO t VALUES (2)")
    weir.sql("INSERT INTO s VALUES (7); INSERT INTO kept VALUES (7); FLUSH")

    def slots():
        return len(upstream.rows("SELECT 1 FROM pg_replication_slots WHERE NOT temporary "
                                 "AND database = current_database()"))

    def sink_error(target):
        return target.value("SELECT error FROM weir.sinks WHERE name = 'out'") or ""
    copy = restore(deploy, backup)
    copy.sql("INSERT INTO s VALUES (99)")
    assert "ALTER SOURCE db CONNECTION" in copy.error("FLUSH")
    wait_until(lambda: "ALTER SINK out" in sink_error(copy))
    assert copy.rows("SELECT id FROM t") == [("1",)] and slots() == 1
    copy.sql(f"DROP SINK out; DROP SINK equal; ALTER SOURCE db CONNECTION '{upstream.dsn}'; FLUSH")
    assert copy.value("SELECT count(*) FROM t") == 2 and slots() == 2
    copy.sql("DROP SOURCE db CASCADE")

    weir.server.kill()
    upstream.sql("INSERT INTO t VALUES (3)")
    heir = restore(deploy, backup, "--replace")
    heir.sql("INSERT INTO s VALUES (3); FLUSH")
    assert heir.value("SELECT count(*) FROM t") == 3 and slots() == 1
    assert upstream.rows("SELECT n FROM archive ORDER BY n") == [("1",), ("2",), ("3",), ("7",)]
    wait_until(lambda: "lacks the last 1 event" in sink_error(heir))
    assert upstream.rows("SELECT n FROM kept") == [("1",)]


def test_a_paused_partition_takes_writes_but_no_input_and_resumes_if_the_client_goes(pair):
    pair.sql("CREATE STREAM s (n int) WITH (agent = 'a1');"
             "CREATE STREAM v WITH (agent = 'a2') AS SELECT n FROM s;"
             "CREATE STREAM own (n int) WITH (agent = 'a2'); FLUSH")
    first, second = pair.requests(), pair.at("a2").requests()
    cluster_id = first.call("backup_catalog")["catalog"]["cluster_id"]
    second.call("backup_pause", backup=7, cluster_id=cluster_id, partition="a2")
    first.call("publish", topic="s", events=[[1]])
    second.call("publish", topic="own", events=[[1]])
    seen = second.query("SELECT n FROM retained(v)")
    # The pause has a time limit, and it held until now if the pin is still granted.
    assert seen == [] or "error" in second.ask({"op": "backup_pin", "backup": 7})
    pair.sql("FLUSH")
    assert "waited too long" in second.ask({"op": "backup_resume", "backup": 7})["error"]["message"]


class Impostors:
    """Stand for a cluster's two agents, and note which steps of a backup each is asked for. One of
    them refuses a step, once both have been asked for it."""

    def __init__(self, weir, refuser, refused):
        self.refuser, self.refused = refuser, refused
        self.sockets = {name: zmq.Context.instance().socket(zmq.ROUTER) for name in weir.names}
        self.steps = {name: [] for name in weir.names}
        self.urls = {name: f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
                     for name, socket in self.sockets.items()}
        self.catalog = weir.requests().call("backup_catalog")["catalog"]
        for member in self.catalog["members"]:
            member["requests"] = self.urls[member["name"]]
        self.held = None

    def close(self):
        for socket in self.sockets.values():
            socket.close(linger=0)

    def reply(self, name, label, answer):
        self.sockets[name].send_multipart([*label, msgpack.packb(answer, datetime=True)])

    def serve(self):
        for name, socket in self.sockets.items():
            while socket.poll(0):
                *label, body = socket.recv_multipart()
                step = msgpack.unpackb(body)["op"].removeprefix("backup_")
                if step != "catalog":
                    self.steps[name].append(step)
                if (name, step) == (self.refuser, self.refused):
                    self.held = label
                else:
                    self.reply(name, label, {"catalog": self.catalog, "files": []})
        if self.held and all(self.refused in each for each in self.steps.values()):
            self.reply(self.refuser, self.held, {"error": {"code": "54000", "message": "not now"}})
            self.held = None


@pytest.mark.parametrize("refuser", ["a1", "a2"])
@pytest.mark.parametrize("steps", [["pause"], ["pause", "pin"]], ids="-".join)
def test_no_partition_is_pinned_until_all_are_paused_nor_resumed_until_all_are_pinned(
        busy, tmp_path, refuser, steps):
    with contextlib.closing(Impostors(busy, refuser, steps[-1])) as agents:
        backup = busy.spawn("backup", tmp_path / "backup", "--url", agents.urls["a1"])
        wait_until(lambda: agents.serve() or not backup.is_running, lambda: agents.steps)
    backup.wait(status=1)
    assert f"partition {refuser}: not now" in backup.stderr
    assert agents.steps == {name: ["end", *steps, "end"] for name in busy.names}


def test_pinned_files_outlast_checkpoints_and_nothing_else_can_be_read(up):
    weir = up(*SMALL_FILES)
    weir.sql("CREATE STREAM s (n int, t text) WITH (retention_bytes = '8kB')")
    asks = weir.requests()

    def pin():
        asks.call("backup_end", backup=1)
        cluster_id = asks.call("backup_catalog")["catalog"]["cluster_id"]
        asks.call("backup_pause", backup=1, cluster_id=cluster_id, partition="a1")
        files = asks.ask({"op": "backup_pin", "backup": 1}).get("files")
        return "error" not in asks.ask({"op": "backup_resume", "backup": 1}) and files
    (pinned,) = wait_until(pin)
    path = weir.data / "a1" / "partitions" / "a1" / pinned["path"]
    before = path.read_bytes()[:pinned["bytes"]]

    def is_gone():
        asks.call("publish", topic="s", events=[[n, str(hash(str(n)))] for n in range(200)])
        return not path.exists()
    wait_until(is_gone, "the segment to be collected")
    assert asks.call("backup_read", backup=1, file=0, offset=0, bytes=len(before))["data"] == before
    for wrong in ({"file": 1, "offset": 0}, {"file": 0, "offset": 1}, {"file": 0, "offset": 2**63}):
        with pytest.raises(RequestError, match="08P01"):
            asks.call("backup_read", backup=1, bytes=len(before), **wrong)


def test_a_backup_that_cannot_reach_a_partition_or_the_broker_says_so(cluster, tmp_path):
    weir = cluster("a1", "a2")
    for process, message in ((weir.agents["a2"], "partition a2"),
                             (weir.broker, "needs the broker")):
        process.kill()
        failed = weir.run("backup", tmp_path / "backup", "--wait-seconds", 0, status=1)
        assert message in failed.stderr and not (tmp_path / "backup").exists()


def test_damage_at_the_source_leaves_the_backup_unfinished_and_useless(up, tmp_path):
    weir = up(*SMALL_FILES)
    weir.sql("CREATE STREAM s (n int)")
    segment = min((weir.data / "a1" / "partitions" / "a1" / "log").iterdir())
    with segment.open("r+b") as file:
        file.seek(40)
        file.write(b"\xff")
    backup = tmp_path / "backup"
    failed = weir.run("backup", backup, status=1)
    assert f"{segment.name} is damaged at offset 32" in failed.stderr
    for args in (["check", backup], ["restore", backup, "--dir", tmp_path / "new"]):
        assert "never finished" in run(*args, status=1).stderr


def test_a_backup_is_private_and_nothing_is_overwritten(busy, tmp_path):
    backup, _ = busy.backups[0]
    assert not any(stat.S_IMODE(each.stat().st_mode) & 0o077
                   for each in [backup, *backup.rglob("*")])
    (tmp_path / "a1").mkdir()
    (tmp_path / "a1" / "mine").write_text("mine")
    assert "not empty" in busy.run("backup", tmp_path, status=1).stderr
    for args in ([], ["--only", "broker,a1", "--as", "x"]):
        assert "not empty" in run("restore", backup, "--dir", tmp_path, *args, status=1).stderr
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["a1", "mine"]
    assert "the backup has broker, a1, a2" in run(
        "restore", backup, "--dir", tmp_path, "--only", "a3", "--as", "x", status=1).stderr
    assert "needs --as" in run("restore", backup, "--dir", tmp_path, "--only", "a2",
                               status=2).stderr
    assert "is no backup" in run("restore", tmp_path, "--dir", tmp_path / "d", status=1).stderr


def test_a_restore_that_meets_damage_leaves_directories_that_do_not_start(busy, deploy):
    copy = deploy(Up)
    backup = shutil.copytree(busy.backups[0][0], copy.directory / "backup")
    last = max((backup / "partitions" / "a2" / "log").iterdir())
    last.write_bytes(last.read_bytes()[:-1])
    assert str(last) in run("restore", backup, "--dir", copy.data, status=1).stderr
    for args in (["up", "--dir", copy.data], ["broker", "--dir", copy.data / "broker"]):
        assert "never finished" in run(*args, "--port", copy.port, status=1).stderr


def test_only_a_clusters_admin_may_back_it_up_and_users_are_restored(deploy):
    weir = deploy(Secured).start()
    weir.sql("CREATE STREAM s (n int) WITH (shards = 2, shard_by = 'n'); INSERT INTO s VALUES (1)")
    reader = weir.add_user("reader", "READ ON CLUSTER")
    admin = weir.add_user("keeper", "ADMIN ON CLUSTER")
    backup = weir.directory / "backup"
    assert "permission denied" in reader.run("backup", backup, status=1).stderr
    for op in ("pause", "pin", "resume", "read", "end"):
        with pytest.raises(RequestError, match="42501"):
            reader.requests().call(f"backup_{op}", backup=1)
    admin.run("backup", backup)
    weir.server.stop()
    shutil.rmtree(weir.data)
    run("restore", backup, "--dir", weir.data)
    weir.start()
    assert reader.rows("SELECT n FROM retained(s)") == [("1",)]


def test_a_cluster_in_etcd_is_restored_under_another_prefix_and_gets_its_replicas_back(deploy):
    etcd = deploy(Etcd).start()
    weir, copy = deploy(Up).start("--etcd", etcd.url, agents=2), deploy(Up)
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY) WITH (replicas = 2); INSERT INTO t VALUES (1)")
    weir.run("backup", weir.directory / "backup")
    run("restore", weir.directory / "backup", "--dir", copy.data)
    assert "of another cluster" in run("up", "--dir", copy.data, "--port", copy.port, "--etcd",
                                       etcd.url, status=1).stderr
    copy.start("--etcd", etcd.url, "--etcd-prefix", "/copy", agents=2)
    copy.sql("INSERT INTO t VALUES (2)")
    wait_until(lambda: copy.value("SELECT in_sync FROM weir.partitions WHERE name = 'a1'") == 2)
    assert [each.value("SELECT count(*) FROM t") for each in (weir, copy)] == [1, 2]

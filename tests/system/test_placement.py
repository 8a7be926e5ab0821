"""Moving partitions, and adding, draining and dropping agents, while events flow."""

import contextlib
import csv
import shutil
import subprocess
import threading

import psycopg
import pytest

from harness import Cluster, wait_until
from harness.mirroring import Source

JOB = """
CREATE CTABLE names (k int PRIMARY KEY, name text) WITH (agent = 'a1');
INSERT INTO names VALUES (0, 'even'), (1, 'odd');
CREATE STREAM events (n int, k int) WITH (agent = 'a2');
CREATE STREAM named WITH (agent = 'a2') AS SELECT n, name FROM events JOIN names USING (k);
CREATE STREAM spread WITH (shards = 3, shard_by = 'n') AS SELECT n FROM named;
CREATE CTABLE totals WITH (agent = 'a1') AS SELECT name, count(*), sum(n) FROM named GROUP BY 1;
CREATE CTABLE tally (id int PRIMARY KEY, seen bigint) WITH (agent = 'a2');
INSERT INTO tally VALUES (1, 0);
CREATE PROCEDURE note() AS $$ BEGIN UPDATE tally SET seen = seen + 1 WHERE id = 1; END $$;
CREATE TRIGGER noting ON events FOR EACH ROW CALL note();
FLUSH
"""
EVENTS_AT_ONCE = 20
PACE_S = 0.01


def attempt(weir, query):
    """Its rows, or None while something that it needs is away."""
    done = weir.sql(query, "--format", "csv", status=None)
    return None if done.returncode else list(map(tuple, csv.reader(done.stdout.splitlines())))[1:]


def settle(weir):
    """Waits until nothing moves and no copy is left over, and returns each partition's agent."""
    query = "SELECT name, agent, state, replica_agents, replicas FROM weir.partitions"

    def placed():
        rows = attempt(weir, query)
        return rows and all(state == "up" and len(copies.split(", ")) == int(wanted)
                            for _, _, state, copies, wanted in rows) and rows
    return {row[0]: row[1] for row in wait_until(placed, lambda: attempt(weir, query))}


class Load:
    """Publishes numbered events through `weir pub`, and follows a view with `weir sub`."""

    def __init__(self, weir):
        self.weir = weir
        self.sent = 0
        self.listener = weir.sub("named", "--from", "start", "--format", "csv")
        self.publisher = weir.spawn("pub", "events", "--format", "json", stdin=subprocess.PIPE)
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        with contextlib.suppress(BrokenPipeError), self.publisher.popen.stdin as pipe:
            while not self._ending.wait(PACE_S):
                numbers = range(self.sent, self.sent + EVENTS_AT_ONCE)
                pipe.write("".join(f'{{"n": {n}, "k": {n % 2}}}\n' for n in numbers).encode())
                pipe.flush()
                self.sent += EVENTS_AT_ONCE

    def close(self):
        self._ending.set()
        self._thread.join()

    def flows(self):
        """Waits until events that are sent from now on have come through."""
        self.listener.wait_for_lines(1 + self.sent + EVENTS_AT_ONCE)

    def check(self):
        self.flows()
        self.close()
        self.publisher.wait()
        weir, numbers = self.weir, range(self.sent)
        wait_until(lambda: attempt(weir, "FLUSH") is not None, "FLUSH")
        assert self.listener.wait_for_lines(1 + self.sent)[1:] == [
            f"{n},{'odd' if n % 2 else 'even'}" for n in numbers]
        assert sorted(weir.rows("SELECT * FROM totals")) == [
            (name, str(self.sent // 2), str(sum(numbers[k::2])))
            for k, name in enumerate(["even", "odd"])]
        assert weir.value("SELECT seen FROM tally") == self.sent
        assert weir.rows("SELECT count(*), sum(n) FROM retained(spread)") == [
            (str(self.sent), str(sum(numbers)))]


@pytest.fixture
def loaded(cluster):
    weir = cluster("a1", "a2", args=["--checkpoint-bytes", "64kB"])
    weir.sql(JOB)
    load = weir.closing(Load(weir))
    load.flows()
    return weir, load


def test_agent_is_added_and_another_drained_and_dropped_under_load(loaded):
    weir, load = loaded
    weir.add_agent("a3")
    weir.sql("ALTER PARTITION 'shard-0-of-3' MOVE TO a2")
    assert settle(weir)["shard-0-of-3"] == "a2"
    assert "1 partition is moving" in weir.sql("REBALANCE").stderr
    assert sorted(settle(weir).values()) == ["a1", "a1", "a2", "a2", "a3", "a3"]
    assert "no partition needs to move" in weir.sql("REBALANCE").stderr
    load.flows()

    assert "DRAIN first" in weir.error("DROP AGENT a2")
    weir.sql("ALTER AGENT a2 DRAIN")
    wait_until(lambda: attempt(weir, "SELECT partitions + copies FROM weir.agents "
                                     "WHERE name = 'a2'") == [("0",)], "a2 to be empty")
    assert "a2" not in settle(weir).values()
    wait_until(lambda: not any((weir.data / "a2/partitions").iterdir()), "its files to go")
    load.flows()
    weir.sql("DROP AGENT a2")
    weir.agents["a2"].wait(status=1)
    assert "was dropped" in weir.agents["a2"].stderr
    assert weir.rows("SELECT name FROM weir.agents ORDER BY 1") == [("a1",), ("a3",)]
    load.check()


def test_move_goes_on_whoever_is_killed_in_the_middle_of_it(loaded):
    weir, load = loaded
    weir.add_agent("a3")
    owner, other = "a2", "a3"
    for stage, victim in [("takes a copy", "old"), ("hands over", "new"), ("hands over", "broker")]:
        before = weir.broker.stderr.count(stage)
        weir.sql(f"ALTER PARTITION a2 MOVE TO {other}")
        weir.broker.wait_for(lambda: weir.broker.stderr.count(stage) > before, stage)
        {"old": weir.agents[owner], "new": weir.agents[other], "broker": weir.broker}[
            victim].restart()
        assert settle(weir)["a2"] == other
        load.flows()
        owner, other = other, owner
    load.check()


def test_agent_whose_own_partition_is_elsewhere_answers_for_the_whole_cluster(cluster):
    weir = cluster("a1", "a2")
    weir.sql("""CREATE CTABLE t (k int PRIMARY KEY, v text) WITH (history = true);
        CREATE STREAM fleeting (n int) WITH (durability = 'none');
        INSERT INTO t VALUES (1, 'one'); INSERT INTO fleeting VALUES (1), (2)""")
    listener = weir.at("a2").sub("fleeting", "--from", "start", "--format", "csv")
    weir.sql("ALTER PARTITION a1 MOVE TO a2")
    assert settle(weir) == {"a1": "a2", "a2": "a2"}
    weir.broker.kill()
    weir.agents["a1"].restart()

    assert weir.rows("SHOW CTABLES")[0][:2] == ("t", "a2")
    assert weir.rows("SELECT name, state FROM weir.agents ORDER BY 1") == [("a1", "up"),
                                                                           ("a2", "up")]
    weir.pub("t", text="k,v\n2,two\nbad,row\n", status=3)
    with psycopg.connect(weir.dsn) as connection:
        connection.execute("UPDATE t SET v = upper(v)")
        with connection.cursor().copy("COPY fleeting FROM STDIN") as copy:
            copy.write("3\n")
    weir.sql("ERASE FROM t WHERE k = 1; FLUSH")
    assert weir.rows("SELECT * FROM t") == [("2", "TWO")]
    assert weir.value("SELECT count(*) FROM retained(weir.rejected)") == 1
    assert listener.wait_for_lines(4)[1:] == ["1", "2", "3"]

    weir.broker.start().wait_ready()
    wait_until(lambda: "1 partition is moving" in weir.sql("REBALANCE", status=None).stderr)
    assert settle(weir.at("a2")) == {"a1": "a1", "a2": "a2"}
    assert weir.rows("SELECT * FROM t") == [("2", "TWO")]


def test_mirror_and_sink_follow_their_partition(cluster, upstream, tmp_path):
    weir = cluster("a1", "a2")
    weir.process("replicate", "replicate", "--name", "r1", "--broker",
                 weir.broker_url).start().wait_ready()
    upstream.sql("CREATE TABLE items (id int PRIMARY KEY)")
    source = Source(weir, upstream)
    source.mirror("items")
    weir.sql(f"CREATE SINK kept FROM items INTO FILES '{tmp_path}/items'; FLUSH")
    count, door = 0, weir.at("a2")

    def insert_until_moved():
        nonlocal count
        count += 1
        upstream.sql(f"INSERT INTO items VALUES ({count})")
        return attempt(door, "SELECT agent, state FROM weir.partitions WHERE name = 'a1'") == [
            ("a2", "up")]
    door.sql("ALTER PARTITION a1 MOVE TO a2")
    wait_until(insert_until_moved, "the move")
    insert_until_moved()
    wait_until(lambda: attempt(door, "FLUSH") is not None, "FLUSH")
    source.assert_equal("items")
    written = [row for path in sorted((tmp_path / "items").rglob("part-*.csv"))
               for row in csv.DictReader(path.read_text().splitlines()) if row["_op"] == "insert"]
    assert [int(row["id"]) for row in written] == list(range(1, count + 1))


def test_dead_agent_is_dropped_once_its_relations_are_and_its_name_is_free_again(cluster):
    weir = cluster("a1", "a2")
    door = weir.at("a2")
    door.sql("CREATE STREAM lost (n int); CREATE STREAM kept (n int) WITH (agent = 'a2')")
    weir.agents["a1"].kill()
    assert 'still has partition a1, with "lost"' in door.error("DROP AGENT a1")
    assert "weir.rejected starts empty" in door.sql("DROP STREAM lost; DROP AGENT a1").stderr
    door.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1); FLUSH")
    assert "was dropped" in weir.run(*weir.agents["a1"].args[1:], status=1).stderr

    shutil.rmtree(weir.data / "a1")
    weir.agents["a1"].start().wait_ready()
    door.sql("REBALANCE")
    assert settle(door) == {"a1": "a1", "a2": "a2"}
    assert weir.rows("SELECT * FROM retained(s)") == [("1",)]


def test_up_leaves_a_dropped_agent_down_and_starts_without_it(up, tmp_path):
    weir = up(agents=2)
    door = weir.at("a2")
    door.sql("DROP AGENT a1")
    weir.server.wait_for_stderr("agent a1 stays down, because it was dropped")
    assert "starting it again" not in weir.server.stderr
    weir.server.stop()

    script = tmp_path / "job.sql"
    script.write_text("CREATE CTABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
    weir.start("-f", script, agents=2)
    assert door.url in weir.server.stdout
    assert door.rows("SELECT n, name FROM t, weir.agents") == [("1", "a2")]
    weir.server.stop()


@pytest.fixture(scope="module")
def idle(module_deploy):
    weir = module_deploy(Cluster)
    weir.broker.start().wait_ready()
    weir.add_agent("a1")
    weir.add_agent("a2")
    weir.sql("ALTER AGENT 'a2' DRAIN")
    return weir


@pytest.mark.parametrize("statement, message", [
    ("ALTER PARTITION a3 MOVE TO a1", 'partition "a3" does not exist'),
    ("ALTER PARTITION a1 MOVE TO nobody", 'agent "nobody" does not exist; see weir.agents'),
    ("ALTER PARTITION shard-0-of-2 MOVE TO a1", "needs quotes"),
    ("ALTER PARTITION a1 MOVE TO a2", "a2 is draining"),
    ("ALTER AGENT a1 DRAIN", "no other agent could take over"),
    ("DROP AGENT a1", "no other agent could take over"),
    ("ALTER AGENT a1 STOP", "DRAIN or RESUME"),
])
def test_placement_that_cannot_be_is_refused_with_its_cause(idle, statement, message):
    assert message in idle.error(statement)


def test_draining_agent_gets_no_shards_until_it_resumes(idle):
    owners = "SELECT DISTINCT agent FROM weir.partitions WHERE name LIKE '%-of-{}' ORDER BY 1"
    idle.sql("CREATE CTABLE two (k int PRIMARY KEY) WITH (shards = 2); DROP AGENT IF EXISTS a9")
    assert idle.rows(owners.format(2)) == [("a1",)]
    idle.sql("ALTER AGENT a2 RESUME; CREATE CTABLE three (k int PRIMARY KEY) WITH (shards = 3)")
    assert idle.rows(owners.format(3)) == [("a1",), ("a2",)]
    idle.sql("ALTER AGENT a2 DRAIN")

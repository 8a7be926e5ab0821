"""Subscribers, sinks and the system tables cover all shards of a relation."""

import csv
import json
import os
import random
import re
import subprocess

import msgpack
import pytest
import zmq
from harness import TIMEOUT_S, Cluster, RequestError, Requests, wait_until
from harness.dataflows import Scene, lines
from harness.sharded import (BY_K, SHARDS, assert_once_and_in_order, recover, shard_counts,
                             start_three)

SEED = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))


@pytest.fixture(scope="module")
def three(module_deploy):
    weir = start_three(module_deploy(Cluster))
    weir.replicator = weir.process("replicate", "replicate", "--name", "r1", "--broker",
                                   weir.broker_url).start().wait_ready()
    return weir


@pytest.fixture
def it(three):
    """A Scene with the stream @s."""
    for agent in three.agents.values():
        if not agent.is_running:
            agent.restart()
    recover(three)
    scene = Scene(three)
    scene.sql(f"CREATE STREAM @s (k int, n int) WITH ({BY_K})")
    scene.s = scene.name("@s")
    return scene


def publish(it, first, end):
    it.publish("@s", [[n % 37, n] for n in range(first, end)])


def pairs(text):
    return [(event["k"], event["n"]) for event in map(json.loads, text.splitlines())]


def position(said):
    return re.search(r"stopped at position (\S+)", said)[1]


@pytest.mark.parametrize("by", ["position", "name"])
def test_runs_that_stop_anywhere_go_on_at_the_next_event_of_every_shard(it, by):
    for first in range(0, 300, 50):
        publish(it, first, first + 50)
    seen, place = [], "start"
    for count in 0, 1, 17, 100, 182:
        args = ["--from", place] if by == "position" else ["--from", "start", "--name", "me"]
        done = it.weir.run("sub", it.s, "--count", count, *args)
        seen += pairs(done.stdout)
        place = position(done.stderr)
    assert_once_and_in_order(seen, 300)
    cut_short = it.weir.run("sub", it.s, "--from", place.rsplit("-", 2)[0], status=1)
    assert "cannot start from" in cut_short.stderr


def test_a_shard_with_a_long_backlog_does_not_starve_the_others(it):
    for n in range(50):
        it.publish("@s", [[it.weir.key_of[0], n]] * 100)
    it.publish("@s", [[it.weir.key_of[shard], -1] for shard in range(1, SHARDS)])
    first = pairs(it.weir.run("sub", it.s, "--from", "start", "--count", 500).stdout)
    assert {k for k, _ in first} == set(it.weir.key_of.values())


def test_the_other_shards_flow_and_are_saved_while_one_is_away(it):
    weir = it.weir
    follower = weir.sub(it.s, "--name", "me")
    far = weir.key_of[weir.far_shard]
    it.publish("@s", [[far, 0]])
    follower.wait_for_lines(1)
    weir.far_agent.kill()
    near = next(shard for shard, count in enumerate(shard_counts(weir, it.s)) if count == 0)
    place = weir.requests().call("describe", topic=it.s)["shards"][near]
    url, guest = place["owner"]["requests"].split("#")
    owner = weir.closing(Requests(url))

    def saved():
        owner.socket.send(guest.encode(), zmq.SNDMORE)
        return owner.call("bookmark", topic_id=place["topic_id"], name="me")["seq"]

    for n in 1, 2:
        it.publish("@s", [[weir.key_of[near], n]])
        follower.wait_for_lines(n + 1)
        wait_until(lambda: saved() == n + 1, "the place to be saved")
    weir.far_agent.restart()
    recover(weir)
    it.publish("@s", [[far, 3]])
    follower.wait_for_lines(4)
    follower.stop()
    assert [n for _, n in pairs(follower.stdout)] == [0, 1, 2, 3]


def test_a_gap_names_its_shard_and_the_others_lose_nothing(it):
    weir = it.weir
    it.sql(f"CREATE STREAM @loose (k int, n int) WITH ({BY_K}, durability = 'none')")
    follower = weir.sub(it.name("@loose"))
    weir.far_agent.restart()
    recover(weir)
    follower.wait_for_stderr(f"gap: shard {weir.far_shard}: ")
    it.publish("@loose", [[n, n] for n in range(40)])
    follower.wait_for_lines(40)
    assert_once_and_in_order(pairs(follower.stdout), 40)


def test_a_ctable_gives_the_rows_of_all_shards_and_again_when_one_has_a_gap(it):
    weir = it.weir
    it.sql(f"""CREATE STREAM @loose (k int) WITH ({BY_K}, durability = 'none');
               CREATE CTABLE @counts AS SELECT k, count(*) AS n FROM @loose GROUP BY k""")
    it.publish("@loose", [[k] for k in range(40)])
    it.sql("FLUSH")
    follower = weir.sub(it.name("@counts"), "--format", "csv")
    it.publish("@loose", [[k] for k in range(40)])
    ops = [line.split(",")[0] for line in follower.wait_for_lines(41)[1:41]]
    assert ops == ["insert"] * 40
    follower.wait_for(lambda: sum(line.endswith(",2") for line in follower.lines) == 40, "changes")
    seen = len(follower.lines)

    weir.far_agent.restart()
    recover(weir)
    follower.wait_for_stderr("replace whatever came before")
    rows = {f"insert,{k},{n}" for k, n in it.rows("SELECT * FROM @counts")}
    assert rows
    follower.wait_for(lambda: set(follower.lines[seen:]) == rows, "the rows of all shards")


def test_a_plain_socket_that_connects_to_every_agent_gets_every_shard(it):
    weir = it.weir
    plain = weir.closing(zmq.Context.instance().socket(zmq.SUB))
    plain.linger = 0
    plain.subscribe(it.s.encode() + b"\0")
    for name in weir.names:
        plain.connect(f"tcp://127.0.0.1:{weir.at(name).port + 3}")
    heard = {}

    def hears_all():
        it.publish("@s", [[key, 0] for key in weir.key_of.values()])
        while plain.poll(20):
            message = msgpack.unpackb(plain.recv_multipart()[1])
            heard[message["shard"]] = message["events"][0]["k"]
        return len(heard) == SHARDS
    wait_until(hears_all, lambda: f"more shards than {heard}", TIMEOUT_S)
    assert heard == weir.key_of


def test_a_view_in_parts_has_one_row_and_its_exchanges_are_no_topics(it):
    weir = it.weir
    it.sql("""CREATE CTABLE @by_n AS SELECT n % 10 AS d, sum(10 / k) FROM @s GROUP BY 1;
              CREATE CTABLE @h (k int PRIMARY KEY) WITH (shards = 4, history = true)""")
    publish(it, 0, 370)
    it.publish("@h", [[k] for k in range(25)])
    view = "SELECT state, agent, lag_events, failed_events FROM weir.views WHERE name = '@by_n'"
    assert it.rows(view) == [("running", "a1, a2, a3", 0, 10)]
    assert it.rows("SELECT versions FROM weir.histories WHERE name = '@h'") == [(25,)]
    assert it.rows("""SELECT count(*), sum("rows")::int, min(kind), max(kind) FROM weir.shards
                      WHERE topic = '@by_n'""")[0][1:] == (10, "ctable", "ctable")
    shown = [[cell.strip() for cell in line.split("|")]
             for line in weir.run("status", "--interval", 0.01).stdout.splitlines()]
    assert [row[1:3] for row in shown if row[0] == it.s] == [["4", "370"]] + [
        [str(shard), str(count)] for shard, count in enumerate(shard_counts(weir, it.s))]

    weir.far_agent.kill()
    assert weir.rows(it.name(view)) == [("down", "a1, a2, a3", None, None)]


def written(directory):
    paths = sorted(directory.rglob("part-*.csv"), key=lambda path: path.name)
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def test_sinks_write_every_shard_once_whatever_is_killed(it, postgres, tmp_path):
    print(f"WEIR_SEED={SEED}")
    chance, weir, rows, step = random.Random(SEED), it.weir, 20000, 500
    it.sql(f"""ALTER STREAM @s SET (retention = '1 millisecond');
               CREATE CTABLE @t (k int PRIMARY KEY, n int) WITH ({BY_K})""")
    it.pub("@t", lines("k,n", (f"{k},0" for k in range(rows))))
    files = "WITH (roll_interval = '20 milliseconds')"
    it.sql(f"""CREATE SINK @a FROM @s INTO POSTGRES '{postgres.dsn}' TABLE s;
               CREATE SINK @b FROM @t INTO POSTGRES '{postgres.dsn}' TABLE t;
               CREATE SINK @c FROM @s INTO FILES '{tmp_path}/s' {files};
               CREATE SINK @d FROM @t INTO FILES '{tmp_path}/t' {files}; FLUSH""")
    victims = [weir.replicator, weir.far_agent, chance.choice(list(weir.agents.values()))]
    for number, victim in enumerate(chance.sample(victims, 3)):
        first = number * step
        it.pub("@t", lines("k,n", (f"{k},{number + 1}" for k in range(0, rows, 7))))
        it.pub("@s", lines("k,n", (f"{n % 37},{n}" for n in range(first, first + step))))
        victim.restart()
    recover(weir)

    assert sorted(postgres.sql("SELECT n FROM s")) == [(n,) for n in range(3 * step)]
    assert_once_and_in_order([(row["k"], int(row["n"])) for row in written(tmp_path / "s")],
                             3 * step)
    assert sorted(postgres.sql("SELECT * FROM t")) == sorted(it.rows("SELECT * FROM @t"))
    changes = {}
    for row in written(tmp_path / "t"):
        changes.setdefault(int(row["k"]), []).append(int(row["n"]))
    assert changes == {k: [0] if k % 7 else [0, 1, 2, 3] for k in range(rows)}
    wait_until(lambda: it.rows("SELECT state, lag_events FROM weir.sinks") == [("running", 0)] * 4)
    wait_until(lambda: it.rows("""SELECT min(expired_events) > 0 FROM weir.shards
                                  WHERE topic = '@s'""") == [(True,)])
    it.sql("DROP SINK @a; DROP SINK @b; DROP SINK @c; DROP SINK @d")


def test_events_without_numbers_wait_for_a_shard_that_has_no_room_yet(it, tmp_path):
    weir, requests = it.weir, it.weir.requests()
    it.sql(f"""ALTER STREAM @s SET (retention_bytes = 1000);
               CREATE SINK @out FROM @s INTO FILES '{tmp_path}'; FLUSH""")
    full, other = weir.key_of[0], weir.key_of[1]
    weir.replicator.pause()
    try:
        sent = 0
        with pytest.raises(RequestError, match="57P03.*retention_bytes"):
            for sent in range(1000):
                it.publish("@s", [[full, sent]])
        requests.send({"op": "publish", "topic": it.s, "events": [[full, sent], [other, sent + 1]]})
        wait_until(lambda: shard_counts(weir, it.s)[1] == 1)
    finally:
        weir.replicator.resume()
    assert requests.receive()["accepted"] == 2
    it.sql("FLUSH; DROP SINK @out")
    assert_once_and_in_order([(row["k"], int(row["n"])) for row in written(tmp_path)], sent + 2)


def test_erase_hurries_a_sink_of_shards_and_the_sink_can_be_made_again(it, tmp_path):
    it.sql(f"""CREATE CTABLE @h (k int PRIMARY KEY) WITH ({BY_K}, history = true);
               CREATE SINK @out FROM @h INTO FILES '{tmp_path}' WITH (roll_interval = '1 hour')
                 SINCE NOW; FLUSH""")
    key = it.weir.key_of[it.weir.far_shard]
    it.sql(f"INSERT INTO @h VALUES ({key}); ERASE FROM @h WHERE k = {key}")
    assert [row["_op"] for row in written(tmp_path)] == ["insert", "delete"]
    (statement,), = it.weir.rows(it.name("SHOW CREATE SINK @out"))
    it.sql(f"DROP SINK @out; {statement} DROP SINK @out")


def test_all_the_shards_there_can_be_fit_one_process_and_their_clients_hear_of_a_drop(weir,
                                                                                      tmp_path):
    weir.sql("CREATE CTABLE t (k int PRIMARY KEY) WITH (shards = 64)")
    load = weir.spawn("pub", "t", "--producer", "p", stdin=subprocess.PIPE)
    with load.popen.stdin as pipe:
        pipe.write(lines("k", range(1000)).encode())
        pipe.flush()
        follower = weir.sub("t")
        follower.wait_for_lines(1000)
        weir.sql(f"CREATE SINK out FROM t INTO FILES '{tmp_path}'; FLUSH; DROP CTABLE t CASCADE")
        pipe.write(b"1\n")
    assert len(written(tmp_path)) == 1000
    for client in follower, load:
        client.wait(1)
        assert "dropped" in client.stderr


@pytest.mark.parametrize("how", ["moves", "fails_over"])
def test_a_load_a_subscriber_and_a_sink_follow_a_shard_to_another_agent(it, tmp_path, how):
    weir, step = it.weir, 20000
    it.sql(f"""CREATE STREAM @r (k int, n int) WITH (shards = 3, shard_by = 'k', replicas = 3);
               CREATE SINK @out FROM @r INTO FILES '{tmp_path}'
                 WITH (roll_interval = '20 milliseconds')""")
    wait_until(lambda: it.rows("SELECT min(in_sync) FROM weir.partitions "
                               "WHERE name LIKE '%-of-3'") == [(3,)], "the replicas")
    place = "SELECT agent, shard FROM weir.shards WHERE topic = '@r' ORDER BY agent DESC"
    victim, shard = it.rows(place)[0]
    follower = weir.sub(it.name("@r"), "--name", "me", "--count", 2 * step)
    load = weir.spawn("pub", it.name("@r"), "--producer", "p", stdin=subprocess.PIPE)
    with load.popen.stdin as pipe:
        pipe.write(lines("k,n", (f"{n % 37},{n}" for n in range(step))).encode())
        pipe.flush()
        if how == "moves":
            it.sql(f'ALTER PARTITION "shard-{shard}-of-3" MOVE TO a1')
            wait_until(lambda: ("a1", shard) in weir.requests().query(it.name(place)), "the move")
        else:
            weir.agents[victim].kill()
        pipe.write("".join(f"{n % 37},{n}\n" for n in range(step, 2 * step)).encode())
    load.wait()
    follower.wait()
    assert_once_and_in_order(pairs(follower.stdout), 2 * step)
    wait_until(lambda: len(written(tmp_path)) >= 2 * step, "the sink")
    assert_once_and_in_order([(row["k"], int(row["n"])) for row in written(tmp_path)], 2 * step)
    it.sql("DROP STREAM @r CASCADE")

"""Events enter a sharded relation once each, through any door, whichever shards are up."""

import json
import os
import random
import re
import subprocess
import urllib.error
import urllib.request

import pytest
from harness import Cluster, RequestError, wait_until
from harness.dataflows import Scene, lines
from harness.drivers import psql
from harness.sharded import (BY_K, SHARDS, assert_once_and_in_order, recover, shard_counts,
                             start_three)

SEED = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))


@pytest.fixture(scope="module")
def three(module_deploy):
    return start_three(module_deploy(Cluster))


@pytest.fixture
def it(three):
    """A Scene with the stream @s."""
    for agent in three.agents.values():
        if not agent.is_running:
            agent.restart()
    recover(three)
    scene = Scene(three)
    scene.sql(f"CREATE STREAM @s (k int, n int NOT NULL) WITH ({BY_K})")
    scene.s = scene.name("@s")
    return scene


def stored(it):
    recover(it.weir)
    return it.rows("SELECT k, n FROM retained(@s)")


def events(first, end):
    return [[n % 37, n] for n in range(first, end)]


def text(first, end):
    return lines("k,n", (f"{k},{n}" for k, n in events(first, end)))


def post(weir, path, body):
    asked = urllib.request.Request(f"http://127.0.0.1:{weir.port + 2}/topics/{path}", body.encode())
    try:
        with urllib.request.urlopen(asked) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as failure:
        return json.load(failure)


def test_one_reply_gives_the_places_of_bad_events_whichever_shard_refused_them(it):
    sent = events(0, 200)
    sent[3], sent[70], sent[71], sent[199] = ["x", 3], {"k": 5}, 7, {"k": 6}
    for repeats in 0, 196:
        reply = it.weir.at("a2").requests().call("publish", topic=it.s, events=sent, producer="p",
                                                 seq=1)
        assert [each["index"] for each in reply["rejected"]] == [3, 70, 71, 199]
        assert (reply["accepted"], reply["duplicates"]) == (196, repeats)
    assert sorted(n for _, n in stored(it)) == sorted(set(range(200)) - {3, 70, 71, 199})
    assert min(shard_counts(it.weir, it.s)) > 0
    wait_until(lambda: len(it.rows(
        "SELECT raw FROM retained(weir.rejected) WHERE topic = '@s'")) == 4)


def test_requests_that_overlap_in_any_way_store_each_event_once_and_a_gap_is_refused(it):
    print(f"WEIR_SEED={SEED}")
    chance, requests, end = random.Random(SEED), it.weir.requests(), 0
    for _ in range(40):
        first = chance.randint(max(0, end - 30), end)
        last = first + chance.choice([0, 1, 2, 9, 40])
        reply = requests.call("publish", topic=it.s, events=events(first, last), producer="p",
                              seq=first + 1)
        assert (reply["accepted"], reply["duplicates"]) == (last - first, min(last, end) - first)
        end = max(end, last)
    for key in it.weir.key_of.values():
        with pytest.raises(RequestError, match=f"WE002.*the next is {end + 1}"):
            requests.call("publish", topic=it.s, events=[[key, 0]], producer="p", seq=end + 2)
    assert_once_and_in_order(stored(it), end)


def test_a_request_that_only_some_shards_took_is_completed_by_sending_it_again(it):
    weir, requests = it.weir, it.weir.requests()
    weir.far_agent.kill()
    with pytest.raises(RequestError, match="57P03.*will not store them twice|08007"):
        requests.call("publish", topic=it.s, events=events(0, 100), producer="p", seq=1)
    taken = sum(count or 0 for count in shard_counts(weir, it.s))
    assert 0 < taken < 100
    weir.far_agent.restart()
    recover(weir)
    with pytest.raises(RequestError, match="WE002: shard"):
        requests.call("publish", topic=it.s, events=[], producer="p", seq=101)
    reply = requests.call("publish", topic=it.s, events=events(0, 150), producer="p", seq=1)
    assert (reply["accepted"], reply["duplicates"]) == (150, taken)
    assert_once_and_in_order(stored(it), 150)


def test_events_without_numbers_need_only_their_own_shards(it):
    weir, requests = it.weir, it.weir.requests()
    weir.far_agent.kill()
    near = [weir.key_of[shard] for shard, count in enumerate(shard_counts(weir, it.s))
            if count is not None]
    assert requests.call("publish", topic=it.s, events=[[near[0], 0]])["accepted"] == 1
    weir.pub(it.s, text=f"k,n\n{near[0]},1\n")
    far = weir.key_of[weir.far_shard]
    for keys in [near[0], far], [far]:
        requests.send({"op": "publish", "topic": it.s, "events": [[key, 2] for key in keys]})
    in_part, not_at_all = sorted((requests.receive()["error"] for _ in range(2)),
                                 key=lambda error: error["code"])
    assert (in_part["code"], not_at_all["code"]) == ("08007", "57P03")
    assert re.search(f"shard {weir.far_shard} of .*stored 1 of", in_part["message"])


def test_an_atomic_batch_goes_in_if_it_keeps_to_one_shard_and_else_leaves_no_trace(it):
    weir, requests = it.weir, it.weir.requests()
    one, other = weir.key_of[1], weir.key_of[2]
    numbered = {"op": "publish", "topic": it.s, "producer": "p"}
    for flags in {"insert": True}, {"atomic": True, "seq": 1}:
        refusal = requests.ask({**numbered, "events": [[one, 0], [other, 1]], **flags})["error"]
        assert refusal["code"] == "0A000" and "shard" in refusal["message"]
    assert requests.ask({**numbered, "events": [[other, 0]], "seq": 1, "more": True})["staged"]
    assert requests.ask({**numbered, "events": [[one, 1]], "seq": 2})["error"]["code"] == "0A000"
    assert "error" in requests.ask(
        {**numbered, "events": [[other, 0], [other, None]], "seq": 1, "atomic": True})
    assert "one shard" in weir.pub(it.s, "--atomic", text=text(0, 50000), status=1).stderr
    assert post(weir, f"{it.s}?atomic", text(0, 50))["error"]["code"] == "0A000"
    assert post(weir, f"{it.s}?atomic", f"k,n\n{one},0\n{one},x\n")["error"]["code"] == "22000"
    assert stored(it) == []

    requests.send({**numbered, "events": [[one, 0]], "seq": 1, "more": True})
    requests.send({**numbered, "events": [[one, 1]], "seq": 2})
    requests.send({**numbered, "events": events(2, 50), "seq": 3})
    assert sorted(requests.receive().get("accepted", 0) for _ in range(3)) == [0, 2, 48]
    requests.call("publish", topic=it.s, events=[[other, 50]], insert=True)
    weir.pub(it.s, "--atomic", text=lines("k,n", (f"{one},{n}" for n in range(51, 40000))))
    assert_once_and_in_order(stored(it), 40000)


def test_http_and_copy_load_all_shards(it):
    reply = post(it.weir, f"{it.s}?producer=web&seq=1", text(0, 30000) + "1,\n")
    assert (reply["accepted"], reply["rejected"]) == (30000, 1)
    assert post(it.weir, f"{it.s}?producer=web&seq=1", text(0, 30000))["duplicates"] == 30000
    copy = f"COPY {it.s} FROM STDIN (FORMAT csv, HEADER)"
    psql(it.weir.postgres_port, copy, input=text(30000, 40000) + "1,x\n", status=1)
    assert "COPY 10000" in psql(it.weir.postgres_port, copy, input=text(30000, 40000)).stdout
    assert_once_and_in_order(stored(it), 40000)


def test_the_summary_of_a_load_adds_up_the_shards(it):
    it.sql(f"CREATE CTABLE @t (k text PRIMARY KEY, v numeric, note text) WITH ({BY_K})")
    rows = [f"a key of some length {n % 100},{n}.5,{'' if n % 3 else n}," for n in range(250)]
    rows += ["a key of some length 7,,,delete", "bad,x,,", ",1,,delete"]
    said = it.weir.pub(it.name("@t"), text=lines("k,v,note,_op", rows), status=3).stderr
    for words in "published 251 rows", "150 rows overwrote", "rejected 2 rows", "row 253 of the":
        assert words in said
    assert sorted(it.rows("SELECT v::float8, note FROM @t")) == [
        (n + 0.5, None if n % 3 else str(n)) for n in range(150, 250) if n != 207]


def test_a_load_can_close_the_windows_of_all_shards(it):
    it.sql(f"""CREATE STREAM @e (k int, ts timestamptz, WATERMARK FOR ts AS ts) WITH ({BY_K});
               CREATE STREAM @w AS SELECT k, count(*) AS n FROM TUMBLE(@e, ts, INTERVAL '1 hour')
                 GROUP BY k, window_start, window_end""")
    rows = [f"{k},2024-01-01 10:{minute}" for minute in (30, 10) for k in range(20)]
    said = it.weir.pub(it.name("@e"), "--close-windows", text=lines("k,ts", rows)).stderr
    assert "20 rows came behind the watermark" in said
    assert sorted(it.rows("SELECT * FROM retained(@w)")) == [(k, 2) for k in range(20)]


@pytest.mark.parametrize("door", ["pub", "http"])
def test_an_import_into_a_history_is_written_on_no_shard_if_one_would_refuse_it(it, door):
    it.sql(f"CREATE CTABLE @h (k int PRIMARY KEY, v int) WITH ({BY_K}, history = true)")

    def load(time, rows):
        body = lines("k,v,_valid_from,_valid_to", rows)
        if door == "http":
            return post(it.weir, it.name(f"@h?system_time={time}"), body).get("error", "")
        done = it.weir.pub(it.name("@h"), "--system-time", time, text=body, status=None)
        return done.stderr if done.returncode else ""

    def as_of(time):
        return it.rows(f"SELECT count(*), sum(v) FROM @h FOR SYSTEM_TIME AS OF '{time}'")

    assert not load("2020-01-01", [f"{k},1,2000-01-01," for k in range(50)])
    assert not load("2022-01-01", ["7,3,2000-01-01,"])
    newer = [f"{k},2,2000-01-01," for k in range(50)]
    assert "must be after 2022" in str(load("2021-01-01", newer[8:9]))
    assert "nothing was written" in str(load("2023-01-01", newer + ["3,2,2001-01-01,2000-01-01"]))
    assert as_of("2021-06-01") == [(50, 50)] and as_of("2024-01-01") == [(50, 52)]
    assert not load("2023-01-01", newer)
    assert as_of("2024-01-01") == [(50, 100)]


def test_a_load_that_left_the_shards_at_different_places_is_resumed_only_by_the_same_input(it):
    weir = it.weir
    load = weir.spawn("pub", it.s, "--producer", "p", stdin=subprocess.PIPE)

    def feed(data):
        load.popen.stdin.write(data.encode())
        load.popen.stdin.flush()

    feed(text(0, 1000))
    wait_until(lambda: sum(shard_counts(weir, it.s)) == 1000)
    weir.far_agent.kill()
    live = [shard for shard, count in enumerate(shard_counts(weir, it.s)) if count is not None]
    before = shard_counts(weir, it.s)[live[0]]
    for n in range(1000, 1030):
        feed(f"{weir.key_of[live[0]]},{n}\n{weir.key_of[weir.far_shard]},{n + 1000}\n")
        if n % 10 == 9:
            wait_until(lambda: shard_counts(weir, it.s)[live[0]] == before + n - 999)
    load.kill()
    load.popen.stdin.close()
    weir.far_agent.restart()
    begun = stored(it)

    tail = "".join(f"{weir.key_of[live[0]]},{n}\n{weir.key_of[weir.far_shard]},{n + 1000}\n"
                   for n in range(1000, 1100))
    for other in text(0, 2000), text(0, 1000), text(0, 1000) + tail.replace(",1029", ",5"):
        refused = weir.pub(it.s, "--producer", "p", text=other, status=1)
        assert "does not start with them" in refused.stderr
    assert sorted(stored(it)) == sorted(begun)
    said = weir.pub(it.s, "--producer", "p", text=text(0, 1000) + tail).stderr
    assert "published 170 rows" in said and "skipped 1030 rows" in said
    assert sorted(n for _, n in stored(it)) == [*range(1100), *range(2000, 2100)]


@pytest.mark.parametrize("producer", [[], ["--producer", "p"]], ids=["unnamed", "named"])
def test_killing_agents_during_a_load_loses_and_repeats_nothing(it, producer):
    print(f"WEIR_SEED={SEED}")
    chance, weir, step = random.Random(SEED), it.weir, 20000
    follower = weir.sub(it.s, "--format", "csv", "--count", 3 * step)
    load = weir.spawn("pub", it.s, *producer, stdin=subprocess.PIPE)
    with load.popen.stdin as pipe:
        for first in range(0, 3 * step, step):
            pipe.write(text(first, first + step).encode()[4 if first else 0:])
            pipe.flush()
            chance.choice(list(weir.agents.values())).restart()
    load.wait()
    assert f"published {3 * step} rows" in load.stderr
    assert_once_and_in_order(stored(it), 3 * step)
    follower.wait()
    assert_once_and_in_order([tuple(map(int, line.split(","))) for line in follower.lines[1:]],
                             3 * step)


def test_each_shard_gets_full_batches_from_a_file(it, tmp_path):
    count = 200000
    (tmp_path / "events.json").write_text("".join(f'{{"k":{n},"n":{n}}}\n' for n in range(count)))
    it.weir.pub(it.s, tmp_path / "events.json")
    (commits,), = it.rows("SELECT count(DISTINCT _arrived) FROM retained(@s)")
    assert sum(shard_counts(it.weir, it.s)) == count and commits <= count / 8192 + SHARDS

"""What the tests of publishing to shards, following them and writing them out share."""

import itertools

from .process import wait_until

SHARDS = 4
BY_K = f"shards = {SHARDS}, shard_by = 'k'"


def recover(weir):
    """Waits until every agent is back, and all has passed through."""
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0,
               lambda: weir.sql("FLUSH", status=None).stderr)


def start_three(weir):
    """On a Cluster. Gives it `key_of[shard]`, an integer that goes to that shard of four, and
    `far_shard` and `far_agent`, a shard that is not on a1 and the Process that has it."""
    weir.broker.start().wait_ready()
    for name in "a1", "a2", "a3":
        weir.add_agent(name)
    weir.sql(f"CREATE STREAM probe (k int) WITH ({BY_K})")
    requests, weir.key_of, before = weir.requests(), {}, [0] * SHARDS
    for key in itertools.takewhile(lambda _: len(weir.key_of) < SHARDS, range(100)):
        requests.call("publish", topic="probe", events=[[key]])
        after = shard_counts(weir, "probe")
        (shard,) = (number for number in range(SHARDS) if after[number] != before[number])
        weir.key_of.setdefault(shard, key)
        before = after
    weir.far_shard, name = requests.query(
        "SELECT shard, agent FROM weir.shards WHERE agent <> 'a1' AND shard > 0 ORDER BY 1")[0]
    weir.far_agent = weir.agents[name]
    return weir


def shard_counts(weir, topic):
    """The events of each shard; None for one that is down."""
    return [row["events"] for row in weir.objects(
        f"SELECT events FROM weir.shards WHERE topic = '{topic}' ORDER BY shard")]


def assert_once_and_in_order(pairs, count):
    """For (k, n), where n counts from 0 in the order of publishing."""
    assert sorted(n for _, n in pairs) == list(range(count))
    last = {}
    for k, n in pairs:
        assert n > last.get(k, -1), f"event {n} of key {k} came after {last[k]}"
        last[k] = n

"""Random writes on both axes of time against a naive model, through crashes and merges.

    WEIR_SEED=500 WEIR_ROUNDS=20 python3 -m pytest tests/system/test_history_model.py
"""

import json
import os
import random
from datetime import datetime, timedelta, timezone

import pytest

from harness import wait_until

FIRST_SEED = int(os.environ.get("WEIR_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("WEIR_ROUNDS", 2)))
WRITES, IMPORTS, CRASHES = 150, 15, 5
KEYS = range(12)
TICK = timedelta(microseconds=1)
NEVER = datetime.max.replace(tzinfo=timezone.utc)
EDGES = [datetime(year, 1, 1, tzinfo=timezone.utc)
         for year in [*range(2000, 2012), *range(2300, 2304)]]


class Model:
    """Keeps every write, and answers by applying those that bear on one point."""

    def __init__(self):
        self.writes = []
        self.times = []

    def write(self, system_time, keys, start, end, change):
        self.writes.append((system_time, keys, start or system_time, end or NEVER, change))
        self.times.append(system_time)

    def rows(self, system_time, valid_time):
        rows = {}
        for written, keys, start, end, change in self.writes:
            if written <= system_time and start <= valid_time < end:
                rows |= {key: change(rows.get(key)) for key in keys}
        return {key: value for key, value in rows.items() if value is not None}


class Trial:
    def __init__(self, weir, seed):
        self.weir = weir
        self.chance = random.Random(seed)
        self.model = Model()
        self.owner = weir.at("a1").requests()
        self.next_seq = 1

    def period(self):
        """Either end may be left out: the start is then the system time, and the end open."""
        if self.chance.random() < 0.2:
            return None, self.chance.choice([None, *EDGES[-4:]])
        start, end = sorted(self.chance.sample(EDGES, 2))
        return start, None if self.chance.random() < 0.25 else end

    def publish(self, system_time=None, crash=False):
        events = []
        for _ in range(self.chance.randint(1, 12)):
            start, end = self.period()
            events.append({"_op": self.chance.choice(["upsert"] * 4 + ["delete"]),
                           "id": self.chance.choice(KEYS), "v": self.chance.randrange(4),
                           "_valid_from": start, "_valid_to": end})
        request = {"op": "publish", "topic": "t", "events": events, "producer": "p",
                   "seq": self.next_seq, "system_time": system_time}
        self.next_seq += len(events)
        if crash:
            self.owner.send(request)
            self.weir.agents["a1"].restart(cleanly=self.chance.random() < 0.2)
            self.owner = self.weir.at("a1").requests()
        reply = self.owner.ask(request)
        assert reply.get("accepted") == len(events), reply
        for event in events:
            value = event["v"] if event["_op"] == "upsert" else None
            self.model.write(system_time or reply["commit_time"], [event["id"]],
                             event["_valid_from"], event["_valid_to"], lambda _, new=value: new)

    def statement(self):
        start, end = self.period()
        key, value = self.chance.choice(KEYS), self.chance.randrange(4)
        kind = self.chance.choice(["upsert", "update", "delete"])
        keys = [key] if kind == "upsert" else [each for each in KEYS if each % 5 == key % 5]
        if kind != "upsert":
            end = (end or EDGES[-1] + TICK) if start else None
        portion = f"FOR PORTION OF VALID_TIME FROM '{start}' TO '{end}'" if start else ""
        sql, change = {
            "upsert": ("UPSERT INTO t (id, v, _valid_from, _valid_to) VALUES ($1, $2, $3, $4)",
                       lambda _: value),
            "update": (f"UPDATE t {portion} SET v = v + 1 WHERE id % 5 = {key % 5}",
                       lambda old: None if old is None else old + 1),
            "delete": (f"DELETE FROM t {portion} WHERE id % 5 = {key % 5} AND v <> {value}",
                       lambda old: old if old == value else None),
        }[kind]
        params = [key, value, start, end] if kind == "upsert" else []
        reply = self.owner.call("exec", sql=sql, params=params)
        self.model.write(reply["system_time"], keys, start, end, change)

    def instant(self, times):
        return self.chance.choice(times) - TICK * self.chance.randrange(2)

    def check_instant(self, door):
        system_time = self.instant(self.model.times)
        valid_time = self.instant(self.chance.choice([EDGES, self.model.times]))
        key = self.chance.choice(KEYS)
        expected = self.model.rows(system_time, valid_time)
        query = "SELECT id, v FROM t FOR SYSTEM_TIME AS OF $1 FOR VALID_TIME AS OF $2"
        assert sorted(door.query(query, system_time, valid_time)) == sorted(expected.items())
        assert door.query(query + " WHERE id = $3", system_time, valid_time, key) == \
            [row for row in expected.items() if row[0] == key]

    def check_versions(self, door):
        """Joined to a table of the other agent, so that they cross the network."""
        versions = door.query(
            "SELECT id, v, _valid_from, _valid_to, _system_from, _system_to "
            "FROM t FOR SYSTEM_TIME ALL FOR VALID_TIME ALL JOIN all_keys USING (id)")
        for _ in range(60):
            system_time = self.instant(self.model.times)
            valid_time = self.instant(self.chance.choice([EDGES, self.model.times]))
            found = [(key, value) for key, value, start, end, since, until in versions
                     if start <= valid_time < (end or NEVER)
                     and since <= system_time < (until or NEVER)]
            assert sorted(found) == sorted(self.model.rows(system_time, valid_time).items())

    def present(self):
        return self.model.rows(NEVER, datetime.now(timezone.utc))


def fold(changes):
    """A subscriber's table. Each change must fit what it has."""
    rows = {}
    for change in map(json.loads, changes):
        key, old = change["id"], rows.pop(change["id"], None)
        assert (old is None) == (change["_op"] == "insert"), change
        assert (old == change["v"]) == (change["_op"] == "delete"), change
        if change["_op"] != "delete":
            rows[key] = change["v"]
    return rows


@pytest.mark.parametrize("seed", SEEDS)
def test_random_writes_on_both_axes_read_back_as_a_naive_model_has_them(cluster, seed):
    weir = cluster("a1", "a2", args=["--recent-bytes", 2000, "--checkpoint-bytes", 30_000])
    weir.sql(f"""
        CREATE CTABLE t (id int PRIMARY KEY, v int) WITH (history = true, agent = 'a1');
        CREATE CTABLE all_keys (id int PRIMARY KEY) WITH (agent = 'a2');
        INSERT INTO all_keys VALUES {", ".join(f"({key})" for key in KEYS)};
        CREATE CTABLE sums AS SELECT id, count(*), sum(v) FROM t FOR VALID_TIME ALL GROUP BY id;
        CREATE CTABLE far WITH (agent = 'a2') AS SELECT id, v FROM t;""")
    subscriber = weir.sub("t")
    trial = Trial(weir, seed)
    for day in range(IMPORTS):
        trial.publish(system_time=datetime(2005, 6, 1 + day, tzinfo=timezone.utc), crash=day == 9)
    crashes = trial.chance.sample(range(WRITES), CRASHES)
    for number in range(WRITES):
        if number in crashes or trial.chance.random() < 0.4:
            trial.publish(crash=number in crashes)
        else:
            trial.statement()
        trial.check_instant(trial.owner)
        assert dict(trial.owner.query("SELECT * FROM t")) == trial.present()

    other = weir.at("a2").requests()
    weir.sql("FLUSH")
    trial.check_versions(other)
    for _ in range(20):
        trial.check_instant(other)
    assert dict(other.query("SELECT * FROM far")) == trial.present()
    assert sorted(other.query("SELECT * FROM sums")) == sorted(
        other.query("SELECT id, count(*), sum(v) FROM t FOR VALID_TIME ALL GROUP BY id"))
    wait_until(lambda: fold(subscriber.lines) == trial.present(), "the subscriber's table")
    assert weir.value("SELECT segments FROM weir.histories") > 0


KEY_SHAPES = {
    "a text, b int": lambda n: ("x" * 300 + "é" * (n % 7), -n),
    "a numeric, b boolean": lambda n: (f"{n % 5 - 2}.{'0' * (1 + n // 10)}", n % 2 == 0),
    "a float8, b interval": lambda n: (["NaN", "-Infinity", "0", "1e-9"][n % 4], f"{n // 4} days"),
}


@pytest.mark.parametrize("seed", SEEDS[::2])
@pytest.mark.parametrize("columns", KEY_SHAPES)
def test_segments_hold_what_memory_does_through_erasure_and_new_columns(cluster, columns, seed):
    """The same statements go to an agent that writes segments and crashes, and one that does
    neither."""
    chance = random.Random(seed)
    stored, held = (cluster("a1", args=["--recent-bytes", size, "--checkpoint-bytes", 40_000])
                    for size in (3000, "1G"))
    doors = [stored.requests(), held.requests()]

    def both(sql, *params):
        counts = [door.call("exec", sql=sql, params=list(params)).get("count") for door in doors]
        assert counts[0] == counts[1], sql

    def key():
        return KEY_SHAPES[columns](chance.randrange(20))
    both(f"CREATE CTABLE t ({columns}, c0 text, PRIMARY KEY (a, b)) WITH (history = true)")
    added = [0]
    for step in range(1, 200):
        start, end = sorted(chance.sample(EDGES, 2))
        portion, roll = f"FOR PORTION OF VALID_TIME FROM '{start}' TO '{end}'", chance.random()
        if roll < 0.8:
            both(f"UPSERT INTO t (a, b, c{chance.choice(added)}, _valid_from, _valid_to) "
                 "VALUES ($1, $2, $3, $4, $5)", *key(), str(step) * chance.choice([1, 400]),
                 start, end)
        elif roll < 0.87:
            both(f"DELETE FROM t {portion} WHERE a = $1", key()[0])
        elif roll < 0.91:
            both("ERASE FROM t WHERE a = $1 AND b = $2", *key())
        elif roll < 0.95:
            both(f"ALTER CTABLE t ADD COLUMN c{step} text DEFAULT 'as it was before {step}'")
            added.append(step)
        elif roll < 0.98 and len(added) > 1:
            both(f"ALTER CTABLE t DROP COLUMN c{added.pop(chance.randrange(len(added)))}")
        else:
            stored.agents["a1"].restart()
            doors[0] = stored.requests()
    values = ", ".join(f"c{number}" for number in added)
    query = (f"SELECT dense_rank() OVER (ORDER BY a, b), {values}, _valid_from, _valid_to, "
             "_system_to IS NULL FROM t FOR SYSTEM_TIME ALL FOR VALID_TIME ALL "
             "ORDER BY a, b, _system_from, _valid_from")
    assert stored.rows(query) == held.rows(query) != []
    assert stored.value("SELECT segments FROM weir.histories") > 0

"""RHYTHM views against their own queries, run by hand for each interval, through random
corrections, checkpoints and crashes.

    WEIR_SEED=500 WEIR_ROUNDS=20 python3 -m pytest tests/system/test_rhythms_seeded.py
"""

import datetime
import os
import random

import pytest

from harness import wait_until

FIRST_SEED = int(os.environ.get("WEIR_SEED", 1))
ROUNDS = int(os.environ.get("WEIR_ROUNDS", 1))
START = datetime.datetime(2024, 3, 1, tzinfo=datetime.timezone.utc)
DAYS = 36
DURING = "FOR VALID_TIME FROM rhythm_start TO rhythm_end"
SETTINGS = ("--checkpoint-bytes", "20000", "--recent-bytes", "8192")

# Each has its interval in days, and its query.
VIEWS = {
    "grouped": (1, f"SELECT kind, count(*) AS c, sum(n) AS s FROM facts {DURING} GROUP BY kind"),
    "sliding": (1, "SELECT count(*), max(n) FROM facts "
                   "FOR VALID_TIME FROM rhythm_end - INTERVAL '3 days' TO rhythm_end"),
    "landmark": (1, "SELECT count(*), sum(n) FROM facts "
                    "FOR VALID_TIME FROM date_trunc('week', rhythm_start) TO rhythm_end"),
    "instant": (1, "SELECT id, n FROM facts FOR VALID_TIME AS OF rhythm_start"),
    "lagged": (1, "SELECT id, a.n - b.n AS rise FROM facts FOR VALID_TIME AS OF rhythm_start a "
                  "JOIN facts FOR VALID_TIME AS OF rhythm_start - INTERVAL '2 days' b "
                  "USING (id)"),
    "jumping": (1, "SELECT count(*), sum(n) FROM facts FOR VALID_TIME AS OF rhythm_start + "
                   "INTERVAL '1 day' * (extract(day FROM rhythm_start)::int * 7 % 11 - 5)"),
    "lengths": (2, f"SELECT min(_valid_from), max(_valid_to) FROM facts {DURING} WHERE id > 0"),
    "started": (1, "SELECT count(*) FROM facts FOR VALID_TIME ALL "
                   "WHERE _valid_from >= rhythm_start AND _valid_from < rhythm_end"),
    "weighted": (3, f"SELECT sum(n * weight) FROM facts {DURING} JOIN weights USING (kind)"),
    "chained": (6, f"SELECT kind, sum(s) AS s FROM grouped {DURING} GROUP BY kind"),
    "diamond": (6, f"SELECT sum(s), (SELECT sum(n) FROM facts {DURING}) AS direct "
                   f"FROM chained {DURING}"),
}


def literal(time):
    return f"TIMESTAMPTZ '{time}'"


def random_write(dice):
    first = dice.randrange(DAYS * 2)
    last = min(first + dice.choice([1, 1, 2, 3, 8, 30]), DAYS * 2)
    start, end = (literal(START + datetime.timedelta(hours=12 * at)) for at in (first, last))
    portion = f"FOR PORTION OF VALID_TIME FROM {start} TO {end}"
    id, kind, n = dice.randint(1, 5), dice.choice(["'a'", "'b'", "NULL"]), dice.randrange(3)
    return dice.choices([
        f"UPSERT INTO facts (id, kind, n, _valid_from, _valid_to) "
        f"VALUES ({id}, {kind}, {n}, {start}, {end})",
        f"UPDATE facts {portion} SET n = {n} WHERE id >= {id}",
        f"DELETE FROM facts {portion} WHERE id = {id}",
        f"UPSERT INTO weights VALUES ('{dice.choice('ab')}', {n})",
    ], [10, 3, 3, 1])[0]


def assert_as_queried(requests, name):
    days, query = VIEWS[name]
    expected = []
    for day in range(0, DAYS, days):
        start, end = (START + datetime.timedelta(at) for at in (day, day + days))
        text = query.replace("rhythm_start", literal(start)).replace("rhythm_end", literal(end))
        expected += [(*row, start, end) for row in requests.query(text)]
    stored = requests.query(f"SELECT *, _valid_from, _valid_to FROM {name} FOR VALID_TIME ALL")
    assert sorted(stored, key=repr) == sorted(expected, key=repr), name


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_stored_results_are_those_of_the_query_through_corrections_and_crashes(cluster, seed):
    dice = random.Random(seed)
    weir = cluster("a1", args=SETTINGS)
    weir.sql(f"""CREATE CTABLE facts (id int PRIMARY KEY, kind text, n int) WITH (history = true);
        CREATE CTABLE weights (kind text PRIMARY KEY, weight int);
        INSERT INTO facts (id, kind, n, _valid_from, _valid_to)
        VALUES (0, 'a', 1, {literal(START)}, {literal(START + datetime.timedelta(DAYS))})""")
    waiting, created = list(VIEWS), []
    for _ in range(12):
        requests = weir.requests()
        for name in waiting[:4]:
            days, query = VIEWS[name]
            requests.call("exec", sql=f"CREATE CTABLE {name} RHYTHM INTERVAL '{days} days' "
                                      f"ORIGIN '{START}' AS {query}")
            created.append(waiting.pop(0))
        for _ in range(dice.choice([1, 2, 5, 25])):
            requests.call("exec", sql=random_write(dice))
        if dice.random() < 0.5:
            weir.agents["a1"].restart(cleanly=dice.random() < 0.3)
            requests = weir.requests()
        requests.call("exec", sql="FLUSH")
        for name in created:
            assert_as_queried(requests, name)


def test_a_crash_during_a_long_fill_loses_no_interval_and_writers_go_on_meanwhile(cluster):
    weir = cluster("a1", args=("--checkpoint-bytes", "100000"))
    weir.sql("""CREATE CTABLE facts (id int PRIMARY KEY, n int) WITH (history = true);
        INSERT INTO facts (id, n, _valid_from, _valid_to) VALUES (0, 1, '2023-01-01', '2024-01-01')
        """)
    requests = weir.requests()
    requests.call("exec", sql="CREATE CTABLE hourly RHYTHM INTERVAL '1 hour' AS "
                              f"SELECT sum(n) AS total FROM facts {DURING}")
    counts = "SELECT computed_intervals, pending_intervals FROM weir.views"
    while requests.query(counts)[0][0] == 0:
        pass
    requests.call("exec", sql="UPDATE facts FOR PORTION OF VALID_TIME FROM '2023-01-01' "
                              "TO '2023-01-02' SET n = 2")
    assert requests.query(counts)[0][1] > 0
    weir.agents["a1"].restart()
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0)
    assert weir.rows("SELECT total, count(*) FROM hourly FOR SYSTEM_TIME ALL FOR VALID_TIME ALL "
                     "GROUP BY 1 ORDER BY 1") == [("1", "8760"), ("2", "24")]
    assert weir.rows(counts) == [(str(8760 + 24), "0")]

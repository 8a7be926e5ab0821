"""RHYTHM views, one behaviour at a time. test_rhythms_seeded.py compares them with queries."""

import csv
import datetime
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest
import zmq

from harness import Up, parse_csv, wait_until

NUMBERS = itertools.count()
DURING = "FOR VALID_TIME FROM rhythm_start TO rhythm_end"
TOTAL = f"SELECT sum(n) AS total FROM t@ {DURING}"


class Scene:
    """A table t@ with history, in a shared Weir. Each @ stands for a number of the test's own."""

    def __init__(self, weir):
        self.weir, self.number = weir, str(next(NUMBERS))
        self.sql("CREATE CTABLE t@ (id int PRIMARY KEY, n int) WITH (history = true)")

    def own(self, sql):
        return sql.replace("@", self.number)

    def sql(self, script):
        self.weir.sql(self.own(script) + "; FLUSH")

    def error(self, script):
        return self.weir.error(self.own(script))

    def rows(self, query):
        return self.weir.rows(self.own(query))

    def put(self, id, n, start, end):
        """A number stands for that day of January 2024."""
        times = ["NULL" if t is None else f"'2024-01-{t:02}'" if isinstance(t, int) else f"'{t}'"
                 for t in (start, end)]
        self.sql("UPSERT INTO t@ (id, n, _valid_from, _valid_to) "
                 f"VALUES ({id}, {n}, {times[0]}, {times[1]})")

    def daily(self, query=TOTAL, name="v@", options=""):
        self.sql(f"CREATE CTABLE {name} {options} RHYTHM INTERVAL '1 day' AS {query}")

    def totals(self, name="v@", system=""):
        rows = self.rows(f"SELECT total FROM {name} {system} FOR VALID_TIME ALL "
                         "ORDER BY _valid_from")
        return [total and int(total) for total, in rows]

    def status(self, column, name="v@"):
        return self.weir.value(self.own(f"SELECT {column} FROM weir.views WHERE name = '{name}'"))

    def computed_by(self, action, name="v@"):
        before = self.status("computed_intervals", name)
        action()
        return self.status("computed_intervals", name) - before


@pytest.fixture(scope="module")
def weir(module_deploy):
    return module_deploy(Up).start(agents=2)


@pytest.fixture
def it(weir):
    return Scene(weir)


def test_a_new_view_fills_in_the_past_and_the_empty_intervals_between(it):
    it.put(1, 5, 1, 3)
    it.put(2, 7, 2, 3)
    it.put(1, 1, 5, 6)
    it.daily()
    assert it.totals() == [5, 12, None, None, 1]
    assert it.rows("SELECT total, _valid_from, _valid_to FROM v@ FOR VALID_TIME AS OF "
                   "'2024-01-02 12:00'") == [
        ("12", "2024-01-02 00:00:00+00", "2024-01-03 00:00:00+00")]
    assert it.status("computed_intervals") == 5
    assert it.status("lag_events") == it.status("pending_intervals") == 0


def test_a_correction_adds_versions_only_for_what_differs_and_the_old_answer_stays(it):
    it.put(1, 5, 1, 4)
    it.put(2, 7, 1, 4)
    it.daily(f"SELECT id, sum(n) AS total FROM t@ {DURING} GROUP BY id")
    (before,), = it.rows("SELECT now()")
    it.sql("DELETE FROM t@ FOR PORTION OF VALID_TIME FROM '2024-01-02' TO '2024-01-03' "
           "WHERE id = 1")
    it.put(2, 8, 3, 4)
    assert sorted(it.totals()) == [5, 5, 7, 7, 8]
    assert sorted(it.totals(system=f"FOR SYSTEM_TIME AS OF '{before}'")) == [5, 5, 5, 7, 7, 7]
    assert len(it.totals(system="FOR SYSTEM_TIME ALL")) == 7


@pytest.mark.parametrize("reads, touched", [
    (DURING, 1),
    ("FOR VALID_TIME FROM rhythm_end - INTERVAL '3 days' TO rhythm_end", 3),
    ("FOR VALID_TIME FROM '2024-01-01' TO rhythm_end", 21),
    ("FOR VALID_TIME FROM date_trunc('week', rhythm_start) TO rhythm_end", 5),
    ("FOR VALID_TIME AS OF rhythm_start", 0),
    ("FOR VALID_TIME AS OF rhythm_start + INTERVAL '7 hours'", 1),
    ("FOR VALID_TIME AS OF rhythm_start WHERE id IN (1, 2)", 0),
    ("FOR VALID_TIME FROM rhythm_start - INTERVAL '7 days' TO rhythm_end - INTERVAL '7 days'", 1),
    ("FOR VALID_TIME ALL", 30),
    (DURING + " WHERE _valid_to > '2000-01-01'", 30),
])
def test_only_the_intervals_that_a_correction_touches_are_computed(it, reads, touched):
    it.put(1, 5, 1, 31)
    it.daily(f"SELECT sum(n) AS total FROM t@ {reads}")
    assert it.computed_by(lambda: it.put(1, 6, "2024-01-10 06:00", "2024-01-10 08:00")) == touched


def test_two_versions_that_become_one_touch_the_interval_that_counted_both(it):
    it.put(1, 5, 1, "2024-01-02 12:00")
    it.put(1, 5, "2024-01-02 12:00", 4)
    it.daily(f"SELECT count(*) AS total FROM t@ {DURING}")
    assert it.totals() == [1, 2, 1]
    assert it.computed_by(lambda: it.put(1, 5, 1, 5)) == 2
    assert it.totals() == [1, 1, 1, 1]


def test_a_join_at_an_instant_is_touched_only_at_that_instant(it):
    it.sql("CREATE CTABLE w@ (id int PRIMARY KEY, weight int) WITH (history = true);"
           "INSERT INTO w@ (id, weight, _valid_from, _valid_to) "
           "VALUES (1, 2, '2024-01-01', '2024-01-04')")
    it.put(1, 5, 1, 4)
    it.daily(f"SELECT sum(n * weight) AS total FROM t@ {DURING} "
             "JOIN w@ FOR VALID_TIME AS OF rhythm_start USING (id)")
    change = "UPDATE w@ FOR PORTION OF VALID_TIME FROM '2024-01-02' TO '2024-01-03' SET weight = 3"
    assert it.computed_by(lambda: it.sql(change)) == 1
    assert it.totals() == [10, 15, 10]


def test_events_reach_a_rhythm_through_a_view_with_history_and_a_plain_view(it):
    it.sql("""CREATE STREAM s@ (id int, n int, at timestamptz);
        CREATE CTABLE kept@ PRIMARY KEY (id)
          WITH (history = true, valid_from = 'at', valid_for = '1 second') AS SELECT * FROM s@;
        CREATE VIEW large@ AS SELECT n, _valid_from AS at FROM kept@ FOR VALID_TIME ALL WHERE n > 1
        """)
    it.daily("SELECT sum(n) AS total FROM large@ WHERE at >= rhythm_start AND at < rhythm_end")
    it.sql("INSERT INTO s@ VALUES (1, 1, '2024-01-01'), (2, 2, '2024-01-01'), (3, 3, '2024-01-03')")
    assert it.computed_by(lambda: it.sql("INSERT INTO s@ VALUES (4, 4, '2024-01-01 10:00')")) == 1
    assert it.totals() == [6, None, 3]


def test_erased_facts_leave_the_results(it):
    it.put(1, 5, 1, 4)
    it.put(2, 7, 2, 3)
    it.daily()
    assert it.computed_by(lambda: it.sql("ERASE FROM t@ WHERE id = 2")) == 1
    assert it.totals() == [5, 5, 5]


def test_a_writer_that_never_rests_starves_no_interval_and_tears_no_snapshot(it):
    it.put(1, 0, 1, 31)
    it.daily()
    requests, seen = it.weir.requests(), []
    rise = it.own("UPDATE t@ FOR PORTION OF VALID_TIME FROM '2024-01-01' TO '2024-01-31' "
                  "SET n = n + 1")

    def watch():
        while len(seen) < 3 or seen[-1][0] == 0:
            it.weir.sql("FLUSH")
            seen.append(it.totals())

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        while not watcher.done():
            requests.call("exec", sql=rise)
        watcher.result()
    assert all(totals == totals[:1] * 30 for totals in seen)


def test_a_table_without_history_touches_every_interval_even_from_another_agent(it):
    it.sql("CREATE CTABLE w@ (id int PRIMARY KEY, weight int) WITH (agent = 'a2');"
           "INSERT INTO w@ VALUES (1, 2)")
    it.put(1, 5, 1, 4)
    it.daily(f"SELECT sum(n * weight) AS total FROM t@ {DURING} JOIN w@ USING (id)")
    assert it.totals() == [10, 10, 10]
    assert it.computed_by(lambda: it.sql("UPDATE w@ SET weight = 3")) == 3
    assert it.totals() == [15, 15, 15]


@pytest.mark.parametrize("rhythm, start, end, expected", [
    ("'1 day' ZONE 'Europe/Berlin'", "2024-03-30 12:00", "2024-04-01 12:00",
     [("2024-03-29 23:00", 24), ("2024-03-30 23:00", 23), ("2024-03-31 22:00", 24)]),
    ("'1 day' ORIGIN '2024-01-01 06:00' ZONE 'America/Chicago'", "2024-11-02 12:00", "2024-11-04",
     [("2024-11-02 11:00", 25), ("2024-11-03 12:00", 24)]),
    ("'1 day' ZONE 'America/Chicago' ORIGIN '2024-01-01 12:00+00'", "2024-11-03", "2024-11-03 1:00",
     [("2024-11-02 11:00", 25)]),
    ("'1 hour' ZONE 'Asia/Kolkata'", "2024-01-01", "2024-01-01 01:00",
     [("2023-12-31 23:30", 1), ("2024-01-01 00:30", 1)]),
    ("'1 month' ORIGIN '2023-01-31'", "2024-02-01", "2024-03-05",
     [("2024-01-31 00:00", 29 * 24), ("2024-02-29 00:00", 31 * 24)]),
    ("'3 months'", "1969-12-31", "1970-01-02",
     [("1969-10-01 00:00", 92 * 24), ("1970-01-01 00:00", 90 * 24)]),
])
def test_intervals_follow_the_calendar_and_the_zone(it, rhythm, start, end, expected):
    it.put(1, 1, start, end)
    it.sql(f"CREATE CTABLE v@ RHYTHM INTERVAL {rhythm} AS {TOTAL}")
    (created,), = it.rows("SHOW CREATE v@")
    it.sql("DROP CTABLE v@;" + created.rstrip(";"))
    rows = it.rows("SELECT _valid_from, extract(epoch FROM _valid_to - _valid_from)::int / 3600 "
                   "FROM v@ FOR VALID_TIME ALL ORDER BY 1")
    assert [(first[:16], int(hours)) for first, hours in rows] == expected


def test_the_clock_starts_intervals_while_a_fact_is_open_ended(it):
    it.sql(f"CREATE CTABLE v@ RHYTHM INTERVAL '1 second' AS {TOTAL}; INSERT INTO t@ VALUES (1, 4)")
    wait_until(lambda: len(it.totals()) >= 3)
    assert set(it.totals()) == {4}
    assert it.rows("SELECT count(*) FROM v@ FOR VALID_TIME ALL WHERE _valid_from > now()") == [
        ("0",)]


def test_an_absurd_date_costs_one_interval_and_max_gap_says_how_far_gaps_are_filled(it):
    it.put(1, 5, 1, 3)
    it.daily()
    it.daily(name="near@", options="WITH (max_gap = '2 days')")
    assert it.computed_by(lambda: it.put(2, 1, "0224-01-01", "0224-01-02")) == 1
    assert it.status("skipped_intervals") > 600_000
    it.put(1, 6, 5, 6)
    it.put(1, 7, 9, 10)
    assert it.totals() == [1, 5, 5, None, None, 6, None, None, None, 7]
    assert it.totals("near@") == [1, 5, 5, None, None, 6, 7]


def test_an_interval_that_fails_is_reported_and_emptied_while_the_others_go_on(it):
    it.put(1, 5, 1, 4)
    it.daily(f"SELECT 100 / sum(n) AS total FROM t@ {DURING}")
    it.put(1, 0, 2, 3)
    it.put(1, 4, 3, 4)
    assert it.totals() == [20, 25]
    assert (it.status("state"), it.status("failed_intervals")) == ("running", 1)
    assert "2024-01-02" in it.status("error") and "division by zero" in it.status("error")
    assert it.rows("SELECT reason FROM retained(weir.rejected) WHERE topic = 'v@'") == [
        (it.status("error"),)]
    it.put(1, 2, 2, 3)
    assert it.totals() == [20, 50, 25]
    assert (it.status("failed_intervals"), it.status("error")) == (0, None)


def test_keys_follow_from_the_query_or_are_declared_and_then_checked(it):
    it.put(1, 5, 1, 3)
    it.put(1, 6, "2024-01-02 12:00", 3)
    it.put(2, "NULL", 1, 2)
    it.daily("SELECT id, n AS total FROM t@ FOR VALID_TIME AS OF rhythm_start WHERE id = 1", "a@")
    it.daily(f"SELECT n AS total FROM t@ {DURING} ORDER BY n DESC NULLS LAST LIMIT 1", "b@")
    it.daily(f"SELECT id, n AS total FROM t@ {DURING} WHERE id = 1", "c@", "PRIMARY KEY (id)")
    it.daily(f"SELECT n, count(*) AS total FROM t@ {DURING} GROUP BY n", "d@")
    assert [it.totals(name) for name in ("a@", "b@", "c@", "d@")] == [[5, 5], [5, 6], [5], [1] * 4]
    assert "two rows for one PRIMARY KEY" in it.status("error", "c@")


@pytest.mark.parametrize("query, totals", [
    (f"SELECT rhythm_start AS day, id, sum(n) AS total FROM t@ {DURING} GROUP BY 1, 2", [5, 11]),
    (f"{TOTAL} GROUP BY rhythm_start", [5, 11]),
    ("SELECT id, n AS total FROM t@ FOR VALID_TIME AS OF rhythm_start WHERE id IN (1, 2)", [5, 5]),
])
def test_a_key_follows_through_constant_groups_and_lists(it, query, totals):
    it.put(1, 5, 1, 3)
    it.put(1, 6, "2024-01-02 12:00", 3)
    it.daily(query)
    assert it.totals() == totals


def test_an_analysis_of_an_analysis_never_stores_a_half_passed_correction(it):
    it.put(1, 5, 1, 20)
    it.daily()
    it.daily(f"SELECT sum(total) AS total FROM v@ {DURING}", "again@")
    it.daily(f"SELECT ({TOTAL}) - sum(total) AS total FROM again@ {DURING}", "drift@")
    assert it.computed_by(lambda: it.put(1, 9, 3, 5), "again@") == 2
    assert it.totals("again@")[:5] == [5, 5, 9, 9, 5]
    assert it.totals("drift@", "FOR SYSTEM_TIME ALL") == [0] * 19


@pytest.mark.parametrize("statement, message", [
    ("CTABLE x RHYTHM INTERVAL '1 day' AS SELECT count(*) FROM s@", "cannot read the stream"),
    ("CTABLE x RHYTHM INTERVAL '1 day' AS SELECT count(*) FROM t@", "FROM rhythm_start TO"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' AS SELECT n FROM t@ {DURING}", "needs a key"),
    ("CTABLE x RHYTHM INTERVAL '1 day' AS "
     "SELECT id, n FROM t@ FOR VALID_TIME FROM '2024-01-01' TO rhythm_end", "needs a key"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' AS {TOTAL} GROUP BY id", "all that the query groups by"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' AS {TOTAL} WHERE now() > rhythm_end", "such as now()"),
    ("CTABLE x RHYTHM INTERVAL '1 day' AS SELECT max(_valid_from) FROM t@", "valid now"),
    ("CTABLE x RHYTHM INTERVAL '1 day' AS SELECT count(*) FROM t@ FOR SYSTEM_TIME ALL",
     "no FOR SYSTEM_TIME"),
    (f"STREAM x RHYTHM INTERVAL '1 day' AS {TOTAL}", "only CREATE CTABLE"),
    ("CTABLE x (id int PRIMARY KEY) RHYTHM INTERVAL '1 day'", "AS and the query"),
    (f"CTABLE x RHYTHM INTERVAL '0 days' AS {TOTAL}", "from 1 second to 100 years"),
    (f"CTABLE x RHYTHM INTERVAL '1 month 1 day' AS {TOTAL}", "not in both"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' ZONE 'Mars/Olympus' AS {TOTAL}", "Mars/Olympus"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' ORIGIN 'infinity' AS {TOTAL}", "years 1 to 9998"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' WITH (history = false) AS {TOTAL}", "always has history"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' WITH (valid_for = '1 day') AS {TOTAL}", "no valid_for"),
    (f"CTABLE x RHYTHM INTERVAL '1 day' WITH (agent = 'a2') AS {TOTAL}", "one agent"),
    (f"CTABLE x AS {TOTAL}", "rhythm_start"),
])
def test_what_cannot_be_kept_on_a_rhythm_is_refused_with_the_reason(it, statement, message):
    assert message in it.error(f"CREATE STREAM s@ (n int); CREATE {statement}")


def test_a_rhythm_view_is_explained_renamed_and_dropped_like_any_view(it):
    it.put(1, 5, 1, 2)
    it.daily()
    lines = [line for line, in it.rows("EXPLAIN v@")]
    assert lines[0].startswith("RHYTHM INTERVAL '1 day'") and "1970-01-02" in lines[-1]
    assert "is a view" in it.weir.pub(it.own("v@"), text="total\n1\n", status=1).stderr
    assert "reads it" in it.error("ALTER CTABLE t@ DROP COLUMN n")
    it.sql("ALTER CTABLE t@ ADD COLUMN more int; ALTER CTABLE v@ RENAME TO u@")
    it.put(1, 6, 1, 2)
    assert it.totals("u@") == [6]
    assert "depend on it" in it.error("DROP CTABLE t@")
    it.sql("DROP CTABLE t@ CASCADE")
    assert it.rows("SELECT name FROM weir.views WHERE name = 'u@'") == []


def test_every_kind_of_subscriber_gets_a_revision_as_an_update_with_its_period(it, tmp_path):
    it.put(1, 5, 1, 3)
    it.daily()
    it.sql(f"CREATE SINK k@ FROM v@ INTO FILES '{tmp_path}' WITH (format = 'json')")
    far = it.weir.at("a2")
    changes = it.own("SELECT * FROM v@ EMIT CHANGES")
    followers = [far.sub(it.own("v@"), "--format", "json"),
                 far.spawn("sql", "--format", "json", "-c", changes)]
    for follower in followers:
        follower.wait_for_lines(2)
    with zmq.Context.instance().socket(zmq.SUB) as plain:
        plain.subscribe(it.own("v@").encode() + b"\0")
        plain.connect(f"tcp://127.0.0.1:{it.weir.port + 3}")
        values = itertools.count(6)
        wait_until(lambda: it.put(1, next(values), 2, 3) or plain.poll(100))
        (event,) = msgpack.unpackb(plain.recv_multipart()[1], timestamp=3)["events"]
    assert (event["_op"], event["_valid_from"].day, event["_valid_to"].day) == ("update", 2, 3)

    written = "".join(path.read_text() for path in sorted(tmp_path.glob("part-*"))).splitlines()
    for follower in followers:
        follower.wait_for_lines(3)
    for lines in [written, *(follower.stdout.splitlines() for follower in followers)]:
        change = json.loads(lines[2])
        assert (change["_op"], change["total"]) == ("update", 6)
        assert change["_valid_from"].startswith("2024-01-02")
        assert change["_valid_to"].startswith("2024-01-03")
    assert "depend on it" in it.error("DROP CTABLE v@")


def test_a_sink_keeps_a_row_for_each_interval_in_postgres(it, postgres):
    it.put(1, 5, 1, 3)
    it.daily()
    it.sql(f"CREATE SINK k@ FROM v@ INTO POSTGRES '{postgres.dsn}' TABLE totals")
    it.put(1, 6, 2, 3)
    assert postgres.sql("SELECT total FROM totals ORDER BY _valid_from") == [(5,), (6,)]
    it.sql("DROP SINK k@")


def test_imports_that_wait_behind_a_long_one_each_give_results_at_their_own_time(weir):
    it = Scene(weir)
    it.daily()
    it.daily(f"SELECT ({TOTAL}) + sum(total) AS total FROM v@ {DURING}", "twice@")
    for n in 1, 2, 3:
        weir.pub(it.own("t@"), "--system-time", f"2025-0{n}-01",
                 text=f"id,n,_valid_from,_valid_to\n1,{n},2020-01-01,2024-01-01\n")
    it.put(1, 4, "2020-01-01", "2024-01-01")
    for name, factor in ("v@", 1), ("twice@", 2):
        rows = it.rows(f"SELECT total, min(_system_from), max(_system_from), count(*) FROM {name} "
                       "FOR SYSTEM_TIME ALL FOR VALID_TIME ALL GROUP BY total ORDER BY total")
        assert rows[:3] == [(str(n * factor), *[f"2025-0{n}-01 00:00:00+00"] * 2, "1461")
                            for n in (1, 2, 3)]
        assert it.totals(name) == [4 * factor] * 1461


def test_the_flu_releases_give_a_weekly_total_that_shows_each_revision(weir, shared):
    weir.sql("""
        CREATE CTABLE admissions (location text PRIMARY KEY, date date, value int)
          WITH (history = true, valid_from = 'date', valid_for = '7 days');
        CREATE CTABLE weekly RHYTHM INTERVAL '7 days' ORIGIN '2023-11-25' AS
          SELECT sum(value) AS total FROM admissions FOR VALID_TIME FROM rhythm_start TO rhythm_end
          WHERE location <> 'US'; FLUSH""")
    follower = weir.sub("weekly", "--format", "csv")
    releases = sorted((shared / "data" / "flu").glob("*.csv"))
    assert len(releases) == 12
    known, answers, revisions, totals = {}, {}, [], {}
    for path in releases:
        weir.pub("admissions", path, "--system-time", path.stem[-10:])
        with path.open(newline="") as file:
            known.update({(row["date"], row["location"]): int(row["value"])
                          for row in csv.DictReader(file) if row["location"] != "US"})
        before, totals = totals, {}
        for (week, _), value in sorted(known.items()):
            totals[week] = totals.get(week, 0) + value
        answers[path.stem[-10:]] = totals
        revisions += [("update" if week in before else "insert", week, total)
                      for week, total in totals.items() if before.get(week) != total]
    weir.sql("FLUSH")

    for day, totals in answers.items():
        rows = weir.rows("SELECT _valid_from::date, total FROM weekly "
                         f"FOR SYSTEM_TIME AS OF '{day}' FOR VALID_TIME ALL")
        assert {week: int(total) for week, total in rows} == totals
    follower.wait_for_lines(1 + len(revisions))
    header, *rows = parse_csv(follower.stdout)
    heard = [dict(zip(header, row)) for row in rows]
    assert [(row["_op"], row["_valid_from"][:10], int(row["total"])) for row in heard] == revisions
    assert sum(row["_op"] == "update" for row in heard) > 12
    days = {datetime.date.fromisoformat(row["_valid_to"][:10]) -
            datetime.date.fromisoformat(row["_valid_from"][:10]) for row in heard}
    assert days == {datetime.timedelta(7)}

"""Tables with history in running agents: loading, the clock, other agents, and their files."""

import csv
import json
from datetime import datetime, timedelta, timezone

import pytest

from harness import RequestError, Up, wait_until

PERIODS = "_valid_from::date, _valid_to::date"


@pytest.fixture(scope="module")
def pair(module_deploy):
    return module_deploy(Up).start("--recent-bytes", 20_000, agents=2)


def create(weir, name, columns="id int PRIMARY KEY, v int", options=""):
    weir.sql(f"CREATE CTABLE {name} ({columns}) WITH (history = true{options})")


def versions(weir, name, columns="id, v"):
    return weir.rows(f"SELECT {columns}, {PERIODS} FROM {name} FOR VALID_TIME ALL "
                     "ORDER BY id, _valid_from")


def changes(lines):
    return [tuple(json.loads(line).values()) for line in lines]


def test_each_flu_release_reads_back_whole_as_of_its_system_time(pair, shared):
    create(pair, "admissions", "location text PRIMARY KEY, date date, value int",
           ", valid_from = 'date', valid_for = '7 days'")
    releases = {path.stem[-10:]: path for path in sorted((shared / "data/flu").glob("*.csv"))}
    assert len(releases) == 12
    for day, path in releases.items():
        said = pair.pub("admissions", path, "--system-time", day).stderr
        assert f"at system time {day} 00:00:00+00" in said and "overwrote" not in said
    for day, path in releases.items():
        with open(path, newline="", encoding="utf-8") as file:
            expected = [(row["location"], row["date"], row["value"])
                        for row in csv.DictReader(file)]
        assert sorted(pair.rows(f"SELECT * FROM admissions FOR SYSTEM_TIME AS OF '{day}' "
                                "FOR VALID_TIME ALL")) == sorted(expected)
    assert pair.rows("SELECT value FROM admissions FOR SYSTEM_TIME ALL "
                     "FOR VALID_TIME AS OF '2023-11-28' WHERE location = 'US' "
                     "ORDER BY _system_from") == \
        [(str(value),) for value in (4308, 4364, 4381, 4307, 4306, 4308, 4259, 4262, 4259)]


def test_the_period_columns_of_a_file_are_matched_like_the_others(pair):
    create(pair, "headers")
    pair.pub("headers", text="ID,V,_VALID_FROM, _valid_to \n1,1,2020-01-01,2021-01-01\n")
    pair.pub("headers", text="id,v,Valid From\n2,2,2020-01-01\n")
    assert versions(pair, "headers") == [("1", "1", "2020-01-01", "2021-01-01"),
                                         ("2", "2", "2020-01-01", None)]

    pair.sql("CREATE CTABLE namesake (id int PRIMARY KEY, valid_from text) WITH (history = true)")
    pair.pub("namesake", text="id,Valid From,_VALID_FROM\n1,spring,2020-01-01\n")
    assert pair.rows("SELECT valid_from, _valid_from::date FROM namesake") == \
        [("spring", "2020-01-01")]


def test_published_rows_may_give_their_periods_in_every_format(pair):
    create(pair, "formats")
    assert "lacks" not in pair.pub("formats", text="id,v,_valid_from\n1,1,2020-01-01\n").stderr
    pair.pub("formats", "--no-header", text="2,2,2020-01-01,2021-01-01\n")
    pair.pub("formats", text='{"id": 3, "v": 3, "_valid_from": "2020-01-01"}\n'
             '{"_op": "delete", "id": 3, "_valid_from": "2022-01-01", "_valid_to": "2023-01-01"}\n')
    pair.requests().call("publish", topic="formats", events=[[4, 4, "2020-01-01", None]])
    assert versions(pair, "formats") == [
        ("1", "1", "2020-01-01", None), ("2", "2", "2020-01-01", "2021-01-01"),
        ("3", "3", "2020-01-01", "2022-01-01"), ("3", "3", "2023-01-01", None),
        ("4", "4", "2020-01-01", None)]

    pair.pub("formats", "--no-header", text="5,5\n")
    reply = pair.requests().call("publish", topic="formats", events=[[6, 6]])
    assert pair.rows("SELECT id FROM formats WHERE _valid_from = _system_from ORDER BY id") == \
        [("5",), ("6",)]
    assert pair.requests().query("SELECT _system_from FROM formats WHERE id = 6") == \
        [(reply["commit_time"],)]


def test_a_period_that_is_empty_or_backwards_is_a_bad_row(pair):
    create(pair, "backwards")
    said = pair.pub("backwards", status=3, text="id,v,_valid_from,_valid_to\n"
                    "1,1,2021-01-01,2020-01-01\n2,2,,2020-01-01\n3,3,2020-01-01,\n").stderr
    assert said.count("a period must end after it starts") == 2
    assert "must end after it starts" in pair.error(
        "UPSERT INTO backwards (id, _valid_from, _valid_to) "
        "VALUES (4, '2020-01-01', NULL), (5, '2020-01-01', '2020-01-01')")
    assert versions(pair, "backwards") == [("3", "3", "2020-01-01", None)]


def test_columns_give_the_period_whatever_the_order_of_the_rows(pair):
    create(pair, "steps", "id int PRIMARY KEY, v int, day date", ", valid_from = 'day'")
    pair.pub("steps", text="id,v,day\n1,3,2020-03-01\n1,1,2020-01-01\n")
    pair.sql("UPSERT INTO steps VALUES (1, 2, '2020-02-01')")
    assert versions(pair, "steps") == [("1", "1", "2020-01-01", "2020-02-01"),
                                       ("1", "2", "2020-02-01", "2020-03-01"),
                                       ("1", "3", "2020-03-01", None)]
    create(pair, "spans", "id int PRIMARY KEY, v int, a timestamptz, b timestamp",
           ", valid_from = 'a', valid_to = 'b'")
    pair.sql("INSERT INTO spans "
             "VALUES (1, 1, '2020-01-01', '2020-06-01'), (2, 2, '2020-01-01', NULL)")
    assert versions(pair, "spans") == [("1", "1", "2020-01-01", "2020-06-01"),
                                       ("2", "2", "2020-01-01", None)]
    assert pair.rows("SELECT id FROM spans") == [("2",)]


def test_a_system_time_must_lie_between_the_last_write_and_now(pair):
    create(pair, "archive")
    pair.sql("CREATE CTABLE plain (id int PRIMARY KEY)")

    def load(time, text="id,v\n1,2\n", table="archive", status=1):
        return pair.pub(table, "--system-time", time, text=text, status=status).stderr
    load("2020-01-01", "id,v\n1,1\n", status=0)
    assert "must be after 2020-01-01" in load("2020-01-01")
    assert "in the future" in load("2999-01-01")
    assert "nothing was written" in load("2021-01-01", "id,v\n2,2\n3,x\n")
    assert "--system-time: " in load("soon", status=2)
    assert "has none" in load("2021-01-01", table="plain", status=2)
    assert pair.rows("SELECT id, v, _valid_from::date, _system_from::date FROM archive") == \
        [("1", "1", "2020-01-01", "2020-01-01")]


def test_a_statement_tells_its_system_time(pair):
    create(pair, "told")
    said = pair.sql("INSERT INTO told VALUES (1, 1)").stderr
    ((time,),) = pair.rows("SELECT _system_from FROM told")
    assert said == f"INSERT 1, at system time {time}\n"


def test_a_read_as_of_a_time_that_is_not_past_waits_for_it_or_is_refused(pair):
    create(pair, "soon", options=", agent = 'a2'")
    pair.sql("CREATE CTABLE near (id int PRIMARY KEY) WITH (agent = 'a1'); "
             "INSERT INTO near VALUES (1); INSERT INTO soon VALUES (1, 1)")
    door = pair.requests()
    for tail in "", "JOIN near USING (id)":
        time = datetime.now(timezone.utc) + timedelta(seconds=0.3)
        assert door.query(f"SELECT v FROM soon FOR SYSTEM_TIME AS OF $1 {tail}", time) == [(1,)]
        assert datetime.now(timezone.utc) >= time
    assert door.query("SELECT v FROM soon FOR SYSTEM_TIME AS OF now() + INTERVAL '0.1 s'") == [(1,)]
    assert "is in the future" in pair.error("SELECT * FROM soon FOR SYSTEM_TIME AS OF '2999-01-01'")


def test_a_read_from_before_the_retention_fails_and_says_so(weir):
    create(weir, "brief", options=", history_retention = '1 day'")
    for year in 2020, 2021:
        weir.pub("brief", "--system-time", f"{year}-01-01", text=f"id,v\n1,{year}\n")
    wait_until(lambda: weir.value("SELECT horizon FROM weir.histories"), "a horizon")
    assert "history_retention" in weir.error(
        "SELECT v FROM brief FOR SYSTEM_TIME AS OF '2020-06-01'")
    assert weir.rows("SELECT v FROM brief FOR SYSTEM_TIME AS OF now()") == [("2021",)]
    assert ("2021",) in weir.rows("SELECT v FROM brief FOR SYSTEM_TIME ALL")


def test_subscribers_hear_when_a_period_starts_and_ends(pair):
    create(pair, "timed")
    subscriber = pair.sub("timed")
    pair.sql("""UPSERT INTO timed (id, v, _valid_from, _valid_to) VALUES
        (1, 1, NULL, NULL),
        (1, 2, now() + INTERVAL '1 s', now() + INTERVAL '1.000001 s'),
        (2, 2, now() + INTERVAL '1.1 s', now() + INTERVAL '1.2 s')""")
    assert changes(subscriber.wait_for_lines(5)) == [
        ("insert", 1, 1), ("update", 1, 2), ("update", 1, 1), ("insert", 2, 2), ("delete", 2, 2)]


def test_periods_that_start_and_end_while_the_agent_is_down_are_heard_once(cluster):
    weir = cluster("a1")
    create(weir, "timed")
    subscriber = weir.sub("timed")
    start = weir.requests().call("exec", sql="""
        UPSERT INTO timed (id, v, _valid_from, _valid_to) VALUES
        (1, 1, now() + INTERVAL '0.5 s', now() + INTERVAL '0.6 s'),
        (2, 2, now() + INTERVAL '0.7 s', NULL)""")["system_time"]
    weir.agents["a1"].kill()
    wait_until(lambda: datetime.now(timezone.utc) > start + timedelta(seconds=0.7))
    for _ in range(2):
        weir.agents["a1"].restart()
        assert weir.rows("SELECT * FROM timed") == [("2", "2")]
    weir.sql("INSERT INTO timed VALUES (3, 3)")
    assert changes(subscriber.wait_for_lines(4)) == [
        ("insert", 1, 1), ("delete", 1, 1), ("insert", 2, 2), ("insert", 3, 3)]


def test_a_ttl_ends_the_present_version_and_leaves_past_and_future(pair):
    create(pair, "fleeting", options=", ttl = '0.3 seconds'")
    pair.sql("UPSERT INTO fleeting (id, v, _valid_from) "
             "VALUES (1, 1, '2020-01-01'), (1, 2, '2999-01-01')")
    wait_until(lambda: not pair.rows("SELECT * FROM fleeting"), "the row to expire")
    assert pair.rows("SELECT v, _valid_to = _system_from FROM fleeting FOR VALID_TIME ALL "
                     "ORDER BY v") == [("1", "t"), ("2", None)]


def test_a_view_with_history_keeps_each_of_its_results(pair):
    pair.sql("CREATE STREAM sales (id int, amount int); CREATE CTABLE totals "
             "WITH (history = true) AS SELECT id, sum(amount) AS v FROM sales GROUP BY id")
    subscriber = pair.sub("totals")
    door = pair.requests()
    times = [door.call("publish", topic="sales", events=[[1, 5]])["commit_time"] for _ in range(3)]
    assert door.query("SELECT v, _valid_from, _valid_to FROM totals FOR VALID_TIME ALL "
                      "ORDER BY v") == list(zip([5, 10, 15], times, times[1:] + [None]))
    assert changes(subscriber.wait_for_lines(3)) == [
        ("insert", 1, 5), ("update", 1, 10), ("update", 1, 15)]


def test_a_views_null_key_starts_and_expires_like_any_other(pair):
    pair.sql("""CREATE CTABLE grouped (id int PRIMARY KEY, g int, at timestamptz);
        CREATE CTABLE dated WITH (history = true, valid_from = 'at')
            AS SELECT g, max(at) AS at FROM grouped GROUP BY g;
        CREATE CTABLE passing WITH (history = true, ttl = '0.3 seconds')
            AS SELECT g, count(*) FROM grouped GROUP BY g;
        INSERT INTO grouped SELECT i, nullif(i, 1), now() + INTERVAL '0.3 s'
            FROM generate_series(1, 2) i; FLUSH""")
    wait_until(lambda: pair.rows("SELECT * FROM dated") and not pair.rows("SELECT * FROM passing"))
    assert pair.rows("SELECT g FROM dated ORDER BY g") == [("2",), (None,)]
    assert pair.value("SELECT count(_valid_to) FROM passing FOR VALID_TIME ALL") == 2


def test_a_statement_that_fails_leaves_no_version(pair):
    create(pair, "strict", "id int PRIMARY KEY, v int NOT NULL")
    pair.sql("INSERT INTO strict (id, v, _valid_from) "
             "VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-01')")
    door = pair.requests()
    for sql, code in [("INSERT INTO strict VALUES (3, 3), (1, 1)", "23505"),
                      ("UPDATE strict SET v = NULL", "23502"),
                      ("UPDATE strict SET id = 1", "23505")]:
        with pytest.raises(RequestError, match=code):
            door.call("exec", sql=sql)
    assert pair.value("SELECT versions FROM weir.histories WHERE name = 'strict'") == 2
    assert door.call("exec", sql="UPDATE strict SET id = id + 1")["count"] == 2
    assert pair.rows("SELECT * FROM strict ORDER BY id") == [("2", "1"), ("3", "2")]


def test_a_query_reads_and_probes_the_histories_of_two_agents(pair):
    for name, agent, factor in ("prices", "a1", 1), ("taxes", "a2", 10):
        create(pair, name, options=f", agent = '{agent}'")
        for known, values in ("2022-01-01", (1, 2)), ("2023-01-01", (3, 4)):
            pair.pub(name, "--system-time", known, text="id,v,_valid_from\n" + "".join(
                f"1,{factor * value},{2020 + at}-01-01\n" for at, value in enumerate(values)))
    pair.sql("CREATE STREAM orders (id int, at timestamptz); "
             "INSERT INTO orders VALUES (1, '2020-06-01'), (1, '2021-06-01')")
    joined = ("SELECT p.v, t.v FROM retained(orders) o "
              "JOIN prices FOR VALID_TIME AS OF o.at p USING (id) "
              "JOIN taxes {} FOR VALID_TIME AS OF o.at t USING (id) ORDER BY 1")
    for agent in "a1", "a2":
        door = pair.at(agent).requests()
        assert door.query(joined.format("")) == [(3, 30), (4, 40)]
        assert door.query(joined.format("FOR SYSTEM_TIME AS OF '2022-06-01'")) == [(3, 10), (4, 20)]
        assert door.query(
            "SELECT v FROM prices FOR SYSTEM_TIME ALL FOR VALID_TIME AS OF '2020-06-01' "
            "WHERE id = 1 UNION ALL "
            "SELECT v FROM taxes FOR SYSTEM_TIME AS OF '2022-06-01' FOR VALID_TIME ALL "
            "WHERE id = 1 ORDER BY v") == [(1,), (3,), (10,), (20,)]


def test_a_push_query_through_another_agent_hears_each_revision(pair):
    create(pair, "routes", options=", agent = 'a2'")
    pair.sql("UPSERT INTO routes (id, v, _valid_from) VALUES (1, 1, '2020-01-01')")
    door = pair.requests()
    cursor = door.call(
        "open", sql=f"SELECT v, {PERIODS} FROM routes FOR VALID_TIME ALL EMIT CHANGES")["cursor"]
    pair.sql("UPSERT INTO routes (id, v, _valid_from) VALUES (1, 2, '2021-01-01')")
    assert door.call("fetch", cursor=cursor, rows=3, timeout_ms=30_000)["rows"] == [
        ["insert", 1, "2020-01-01", None], ["update", 1, "2020-01-01", "2021-01-01"],
        ["insert", 2, "2021-01-01", None]]


def test_the_files_of_a_dropped_table_go_even_across_a_crash(cluster):
    weir = cluster("a1", args=["--recent-bytes", 1000])
    agent, files = weir.agents["a1"], weir.files("a1") / "history"
    for name in "kept", "dropped":
        create(weir, name)
        for round_number in range(2):
            weir.pub(name, text="id,v\n" + "".join(f"{key},{round_number}\n" for key in range(500)))
    wait_until(lambda: weir.value("SELECT min(segments) FROM weir.histories"), "segments")
    agent.restart(cleanly=True)
    assert len(list(files.iterdir())) == 2
    weir.sql("DROP CTABLE dropped")
    agent.restart()
    wait_until(lambda: len(list(files.iterdir())) == 1, "the files to go")
    agent.restart()
    assert weir.value("SELECT count(*) FROM kept FOR VALID_TIME ALL") == 1000

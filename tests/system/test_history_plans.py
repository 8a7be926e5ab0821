"""How statements about a history are planned, placed and shown."""

import random

import pytest

from harness.client import RequestError

RATES = """CREATE CTABLE rates (id int PRIMARY KEY, rate int) WITH (history = true{});
           UPSERT INTO rates (id, rate, _valid_from) VALUES (1, 10, '2024-01-01');"""


def explain(weir, sql):
    return "\n".join(row[0].strip() for row in weir.rows("EXPLAIN " + sql))


def test_clauses_and_filters_narrow_the_read_and_leave_no_work_behind(weir):
    weir.sql(RATES.format("") + "CREATE STREAM orders (id int, ts timestamptz);")
    assert explain(weir, "SELECT rate FROM rates") == "Scan rows of rates: rate"
    assert explain(weir, "SELECT rate FROM rates FOR VALID_TIME AS OF '2024-02-01'") == (
        "Scan versions of rates for valid time as of '2024-02-01 00:00:00+00': rate")
    assert ("for system time all for valid time from '-infinity' to '2024-02-01 00:00:00+00' by key"
            in explain(weir, """SELECT rate FROM rates FOR SYSTEM_TIME ALL FOR VALID_TIME ALL
                                WHERE id = 1 AND _valid_from < '2024-02-01'"""))
    assert "Lookup rates by key id = id valid at ts: rate" in explain(
        weir, "SELECT rate FROM orders JOIN rates FOR VALID_TIME AS OF ts USING (id)")


def test_times_may_be_parameters_and_a_write_leaves_the_earlier_answer(weir):
    weir.sql(RATES.format(""))
    requests = weir.requests()
    [[before]] = weir.rows("SELECT _system_from FROM rates")
    changed = requests.call(
        "exec", sql="UPDATE rates FOR PORTION OF VALID_TIME FROM $1 TO $2 SET rate = 11",
        params=["2024-02-01", None])
    assert changed["count"] == 1
    [[after]] = weir.rows("SELECT _system_from FROM rates")

    def rates(clause, *params):
        sql = f"SELECT rate FROM rates FOR VALID_TIME AS OF $1 FOR SYSTEM_TIME {clause} ORDER BY 1"
        cursor = requests.call("open", sql=sql, params=["2024-03-01", *params])["cursor"]
        return requests.call("fetch", cursor=cursor, rows=10)["rows"]

    assert rates("AS OF $2", before) == [[10]]
    assert rates("AS OF $2", after) == [[11]]
    assert rates("FROM $2 TO $3", before, after) == [[10]]
    assert rates("BETWEEN $2 AND $3", before, after) == [[10], [11]]
    assert rates("FROM $2 TO $3", after, before) == []


def test_show_gives_the_options_and_never_the_timeline(weir):
    weir.sql("""CREATE CTABLE weekly (place text PRIMARY KEY, day date)
                  WITH (history = true, valid_from = 'day', valid_for = '1 month 2 days');
                ALTER CTABLE weekly RENAME COLUMN day TO "First Day";
                ALTER CTABLE weekly SET (history_retention = '30 days');""")
    [[statement]] = weir.rows("SHOW CREATE weekly")
    assert ("history = true, valid_from = 'First Day', valid_for = '1 mon 2 days', "
            "history_retention = '30 days')") in statement
    weir.sql("DROP CTABLE weekly;" + statement)
    assert weir.rows("SHOW CREATE weekly") == [(statement,)]
    assert [row[0] for row in weir.rows("SHOW CTABLES")] == ["weekly"]


def test_a_push_query_follows_revisions_until_its_table_is_dropped(weir):
    weir.sql(RATES.format(""))
    requests = weir.requests()
    cursor = requests.call(
        "open", sql="SELECT rate FROM rates FOR VALID_TIME ALL EMIT CHANGES")["cursor"]

    def fetch():
        return requests.call("fetch", cursor=cursor, rows=1, timeout_ms=10000)["rows"]

    assert fetch() == [["insert", 10]]
    weir.sql("UPDATE rates FOR PORTION OF VALID_TIME FROM NULL TO NULL SET rate = 11")
    assert fetch() == [["update", 11]]
    weir.sql("DROP CTABLE rates")
    with pytest.raises(RequestError, match="rates was dropped"):
        fetch()


def test_a_view_goes_to_its_history_and_a_pull_query_reads_any(up):
    cluster = up(agents=2)
    cluster.sql(RATES.format(", agent = 'a2'") + """
        CREATE CTABLE fees (id int PRIMARY KEY, fee int) WITH (history = true, agent = 'a1');
        UPSERT INTO fees (id, fee, _valid_from) VALUES (1, 3, '2024-01-01');
        CREATE STREAM orders (id int, ts timestamptz) WITH (agent = 'a1');
        CREATE STREAM priced AS
          SELECT rate FROM orders JOIN rates FOR VALID_TIME AS OF ts USING (id);
        INSERT INTO orders VALUES (1, '2024-02-01'), (1, '2023-02-01');
        FLUSH;""")
    assert cluster.rows("SELECT agent FROM weir.views WHERE name = 'priced'") == [("a2",)]
    assert cluster.rows("SELECT * FROM retained(priced)") == [("10",)]
    both = """SELECT rate, fee FROM {} JOIN rates FOR VALID_TIME AS OF ts USING (id)
              JOIN fees FOR VALID_TIME AS OF ts USING (id)"""
    assert cluster.rows(both.format("retained(orders)")) == [("10", "3")]
    assert cluster.rows("""SELECT rate FROM orders JOIN fees USING (id)
        JOIN rates FOR VALID_TIME AS OF ts USING (id) SINCE START LIMIT 1""") == [("10",)]
    for sql, words in [
        (f"CREATE STREAM bad AS {both.format('orders')}", "give their tables one agent"),
        ("CREATE CTABLE bad WITH (agent = 'a1') AS SELECT * FROM rates FOR VALID_TIME ALL",
         'that of "rates" is on agent a2, not a1'),
    ]:
        with pytest.raises(RequestError, match=words):
            cluster.requests().call("exec", sql=sql)


def test_views_at_an_instant_have_a_key_and_follow_random_corrections(weir):
    weir.sql(RATES.format("") + "CREATE CTABLE orders (k int PRIMARY KEY, id int, day date)")
    joined = "JOIN rates FOR VALID_TIME AS OF day"
    views = {
        "fixed": ("id", "SELECT id, rate FROM rates FOR VALID_TIME AS OF '2024-01-04'"),
        "priced": ("k", f"SELECT k, rate FROM orders {joined} USING (id)"),
        "padded": ("k", f"SELECT k, rate FROM orders LEFT {joined} USING (id)"),
        "crossed": ("k, id", f"SELECT k, rates.id, rate FROM orders {joined} ON true"),
        "dearer": ("k, id", f"SELECT k, rates.id, rate FROM orders {joined} ON rate > k"),
        "matched": ("k, id", f"SELECT k, rates.id, rate FROM orders {joined} ON rate = k"),
    }
    for name, (_, query) in views.items():
        weir.sql(f"CREATE CTABLE {name} AS {query}")
    keys = {name: key for name, _, _, key in weir.rows("SHOW CTABLES")}
    assert [keys[name] for name in views] == [key for key, _ in views.values()]

    dice = random.Random(1)

    def write():
        id, n = dice.randrange(3), dice.randrange(4)
        start, end = (f"'2024-01-0{day}'" for day in sorted(dice.sample(range(1, 9), 2)))
        portion = f"rates FOR PORTION OF VALID_TIME FROM {start} TO {end}"
        return dice.choice([
            f"UPSERT INTO rates (id, rate, _valid_from, _valid_to) "
            f"VALUES ({id}, {n}, {start}, {end}), ({dice.randrange(3)}, 7, {end}, NULL)",
            f"UPDATE {portion} SET rate = rate + 1",
            f"DELETE FROM {portion} WHERE id = {id}",
            f"UPSERT INTO orders VALUES ({n}, {id}, {start}), ({n + 1}, {id}, {end})"])

    requests = weir.requests()
    for _ in range(200):
        requests.call("exec", sql=write())
        requests.call("exec", sql="FLUSH")
        for name, (_, query) in views.items():
            assert (requests.query(f"SELECT * FROM {name} ORDER BY 1, 2") ==
                    requests.query(f"{query} ORDER BY 1, 2")), name


def test_show_create_tells_once_that_a_history_was_renamed(weir):
    weir.sql(RATES.format("") + """CREATE CTABLE past AS SELECT * FROM rates FOR VALID_TIME ALL;
                                   ALTER CTABLE rates RENAME TO prices""")
    [[statement]] = weir.rows("SHOW CREATE past")
    assert statement.count("has since been renamed") == 1

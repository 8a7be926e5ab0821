"""A scattered query that outlasts its cursors' time, its shard or its table."""

import pytest

from harness import RequestError, wait_until

TABLE = """CREATE CTABLE t (id int PRIMARY KEY) WITH (shards = 2);
           INSERT INTO t SELECT generate_series(1, 20)"""
# Each shard has more of these than the gathering agent fetches ahead.
MANY = "SELECT true FROM t, generate_series(1, 20000)"


def count_rest(requests, cursor):
    count, reply = 0, {"done": False}
    while not reply["done"]:
        reply = requests.call("fetch", cursor=cursor, rows=100000)
        count += len(reply["rows"])
    return count


def test_a_slow_reader_keeps_the_shards_that_it_has_not_come_to(up):
    weir = up("--cursor-idle-seconds", 2, "--max-cursors", 1)
    weir.sql(TABLE)
    reader, idler, count = weir.requests(), weir.requests(), 0
    cursor = reader.call("open", sql=MANY)["cursor"]

    def has_room():
        nonlocal count
        count += len(reader.call("fetch", cursor=cursor, rows=1)["rows"])
        return "cursor" in idler.ask({"op": "open", "sql": "SELECT 1"})
    for _ in range(3):
        wait_until(has_room, "an idle cursor to expire")
    assert count + count_rest(reader, cursor) == 400000


def test_a_query_says_so_if_its_shard_moves_or_its_table_is_dropped(up):
    weir = up(agents=2)
    weir.sql(TABLE)
    requests = weir.requests()
    cursor = requests.call("open", sql=MANY)["cursor"]
    weir.sql('ALTER PARTITION "shard-1-of-2" MOVE TO a1')
    wait_until(lambda: requests.query("SELECT agent, moving_to FROM weir.partitions "
                                      "WHERE name = 'shard-1-of-2'") == [("a1", None)], "the move")
    with pytest.raises(RequestError, match="57P03: shard 1 of t cannot be read"):
        count_rest(requests, cursor)

    cursor = requests.call("open", sql=MANY)["cursor"]
    weir.sql("DROP CTABLE t")
    with pytest.raises(RequestError, match="42P01: t was dropped"):
        count_rest(requests, cursor)

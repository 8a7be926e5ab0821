"""The agent's side of mirrors: who may write them, who waits for them, and what large
transactions cost."""

import contextlib
import re
import threading

import pytest

from harness import wait_until
from harness.client import RequestError
from harness.memory import measures_memory, memory_of
from harness.mirroring import Source

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)"


@contextlib.contextmanager
def loading(weir, upstream):
    """A mirror of `t` whose copy waits for an open transaction until the block ends."""
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    with contextlib.closing(upstream.session()) as session:
        session.sql("BEGIN; SELECT txid_current()")
        weir.sql(source.statement("t"))
        yield source


def test_only_its_source_writes_a_mirror(upstream, weir):
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    for statement in ["INSERT INTO t VALUES (3, 0)", "UPSERT INTO t VALUES (1, 0)",
                      "UPDATE t SET n = 0", "DELETE FROM t", "ALTER CTABLE t ADD COLUMN m int",
                      "ALTER CTABLE t DROP COLUMN n", "ALTER CTABLE t SET (ttl = '1 s')"]:
        assert "mirror" in weir.error(statement)
    assert "read-only" in weir.pub("t", text="id,n\n3,0\n", status=1).stderr
    source.check("t")
    assert source.standing("t") == {"name": "t", "source": "db", "upstream": "public.t",
                                    "state": "live", "error": None}


def test_a_writer_that_sends_nonsense_changes_nothing_and_the_source_goes_on(upstream, weir):
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    requests = weir.requests()
    mirror = requests.call("describe", topic="t")["relation"]
    with pytest.raises(RequestError, match="t is no source"):
        requests.call("mirror_open", source_id=mirror["id"])
    for part, steps, complaint in [(2, b"", "next part is 1"), (1, b"\x09\0\0\0x", "cut short"),
                                   (1, b"\x01\0\0\0\x80", "step")]:
        writer = requests.call("mirror_open", source_id=mirror["source_id"])["writer"]
        with pytest.raises(RequestError, match=f"{complaint}|been replaced"):
            requests.call("mirror", source_id=mirror["source_id"], writer=writer, part=part,
                          steps=steps, position=b"wrong")
    upstream.sql("INSERT INTO t VALUES (3, 30)")
    wait_until(lambda: weir.value("SELECT count(*) FROM t") == 3)


def test_queries_subscribers_views_and_joins_wait_for_a_loading_mirror(upstream, up):
    weir = up(agents=2)
    with loading(weir, upstream):
        weir.sql("CREATE STREAM events (id int);"
                 "CREATE CTABLE total AS SELECT sum(n) FROM t;"
                 "CREATE STREAM near AS SELECT id, n FROM events JOIN t USING (id);"
                 "CREATE STREAM far WITH (agent = 'a2') AS SELECT n FROM events JOIN t USING (id);"
                 "CREATE CTABLE kept (n int PRIMARY KEY) WITH (agent = 'a2');"
                 "INSERT INTO events VALUES (2)")
        readers = [weir.spawn("sql", "--format", "csv", "-c", sql) for sql in [
            "SELECT sum(n) FROM t", "SELECT * FROM total",
            "INSERT INTO kept SELECT sum(n) FROM t; SELECT * FROM kept"]]
        subscriber = weir.spawn("sub", "t", "--count", 2, "--format", "json")
        requests = weir.requests()
        topic_id = requests.call("describe", topic="t")["relation"]["id"]
        # Each takes a second, so together they outlast the patience for an agent that is silent.
        for _ in range(4):
            with pytest.raises(RequestError, match="WE004"):
                requests.call("snapshot", topic_id=topic_id)
        assert weir.rows("SELECT DISTINCT state FROM weir.views") == [("waiting",)]
    for reader in readers:
        reader.wait()
        assert reader.lines[1:] == ["30"]
    subscriber.wait()
    assert len(subscriber.lines) == 2
    weir.sql("FLUSH")
    assert weir.rows("SELECT n FROM retained(near)") == [("20",)]
    assert weir.rows("SELECT n FROM retained(far)") == [("20",)]


def test_a_query_does_not_wait_for_a_mirror_whose_source_is_down(upstream, cluster):
    weir = cluster("a1")
    replicator = weir.process("r1", "replicate", "--name", "r1", "--broker", weir.broker_url)
    replicator.start().wait_ready()
    with loading(weir, upstream):
        replicator.kill()
        assert re.search("t is not loaded yet: source db is down", weir.error("SELECT * FROM t"))


def test_reading_a_stopped_mirror_fails_with_the_reason_and_joins_wait(upstream, up):
    weir = up(agents=2)
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    weir.sql("CREATE STREAM events (id int);"
             "CREATE STREAM joined AS SELECT id, n FROM events JOIN t USING (id);"
             "CREATE CTABLE kept (n int PRIMARY KEY) WITH (agent = 'a2'); FLUSH")
    upstream.sql("ALTER TABLE t RENAME TO away; UPDATE away SET n = 11 WHERE id = 1")
    reason = source.wait_for_state("t", "stopped")
    for statement in ["SELECT * FROM t", "INSERT INTO kept SELECT n FROM t", "FLUSH"]:
        assert reason in weir.error(statement)
    assert reason in weir.run("sub", "t", status=1).stderr
    weir.sql("INSERT INTO events VALUES (1)")
    upstream.sql("ALTER TABLE away RENAME TO t")
    source.wait_for_state("t", "live")
    assert weir.rows("FLUSH; SELECT n FROM retained(joined)") == [("11",)]


def test_another_agent_never_sees_half_a_transaction(upstream, up):
    weir = up(agents=2)
    upstream.sql("CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 0);"
                 "CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO b VALUES (1, 0)")
    Source(weir, upstream).mirror("a", "b")
    difference = "SELECT a.n - b.n AS n FROM a JOIN b USING (id)"
    weir.sql("CREATE STREAM asked (n int) WITH (agent = 'a2')")
    stop = threading.Event()

    def write():
        with contextlib.closing(upstream.session()) as session:
            while not stop.is_set():
                session.sql("UPDATE a SET n = n + 1; UPDATE b SET n = n + 1")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        weir.sql(f"CREATE CTABLE copied WITH (agent = 'a2') AS {difference}; FLUSH")
        requests = weir.at("a2").requests()
        for _ in range(100):
            requests.call("exec", sql=f"INSERT INTO asked {difference}")
            assert requests.query("SELECT n FROM copied") == [(0,)]
    finally:
        stop.set()
        writer.join()
    assert weir.rows("SELECT n, count(*) FROM retained(asked) GROUP BY n") == [("0", "100")]


def test_a_row_of_nearly_64_mib_is_mirrored_and_kept_through_an_update(upstream, weir):
    size = (64 << 20) - 100
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, n int, body text)")
    Source(weir, upstream).mirror("t")
    upstream.sql(f"INSERT INTO t VALUES (1, 0, repeat('x', {size}))")
    upstream.sql("UPDATE t SET id = 2, n = 1")
    assert weir.rows("FLUSH; SELECT id, n, octet_length(body) FROM t") == [("2", "1", str(size))]


def test_at_the_memory_limit_a_source_is_held_back_and_loses_nothing(upstream, up):
    weir = up("--max-memory-bytes", "4M")
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    weir.sql("CREATE CTABLE ballast (id int PRIMARY KEY, body text)")
    weir.pub("ballast", "--atomic",
             text="id,body\n" + "".join(f"{n},{'x' * 5000}\n" for n in range(1000)))
    upstream.sql("INSERT INTO t VALUES (3, 30)")
    source.wait_for_error("max_memory_bytes")
    assert weir.value("SELECT count(*) FROM t") == 2
    weir.sql("DROP CTABLE ballast")
    wait_until(lambda: weir.value("SELECT count(*) FROM t") == 3)


@measures_memory
def test_a_million_rows_in_one_transaction_are_not_held_twice(upstream, up):
    weir = up(agents=1)
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, n int, note text)")
    Source(weir, upstream).mirror("t")
    pid = weir.agent_pid("a1")
    idle = memory_of(pid, "VmRSS")
    peaks = []
    for change in ["INSERT INTO t SELECT n, 0, lpad(n::text, 64, '.') "
                   "FROM generate_series(1, 1000000) n",
                   "UPDATE t SET n = 1, note = reverse(note)"]:
        upstream.sql(change)
        weir.sql("FLUSH")
        peaks.append(memory_of(pid, "VmHWM") - idle)
    assert weir.rows("SELECT count(*), sum(n) FROM t") == [("1000000", "1000000")]

    # What the rows alone take is what the agent has after it has read them from a checkpoint.
    weir.server.stop()
    rows = memory_of(weir.start(agents=1).agent_pid("a1"), "VmRSS") - idle
    print(f"MiB: rows {rows >> 20}, peak of insert {peaks[0] >> 20}, of update {peaks[1] >> 20}")
    assert max(peaks) < 1.6 * rows

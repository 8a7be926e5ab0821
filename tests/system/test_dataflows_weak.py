"""Weak recovery: what is not logged is derived again, and its readers are not misled."""

import json
import random

import pytest

from harness import RequestError, wait_until
from harness.dataflows import lines

FLOW = """
    CREATE STREAM s (n int); CREATE STREAM middle (n int, pad text); CREATE STREAM done (n int);
    CREATE CTABLE latest (k int PRIMARY KEY, n int, pad text);
    CREATE TRIGGER first ON s FOR EACH ROW INSERT INTO middle VALUES (NEW.n, {pad});
    CREATE TRIGGER second ON middle FOR EACH ROW DO $$ BEGIN
      UPSERT INTO latest VALUES (NEW.n % 3, NEW.n, NEW.pad); INSERT INTO done VALUES (NEW.n);
    END $$;
    CREATE DATAFLOW flow (first, second) WITH (recovery = '{recovery}');"""
RANDOM = "gen_random_uuid()::text"
LARGE = " || ".join([RANDOM] * 60)  # 2 KB that do not compress


def flow(pad=RANDOM, recovery="weak"):
    return FLOW.format(pad=pad, recovery=recovery)


def publish(weir, first, end):
    weir.pub("s", text=lines("n", range(first, end)))
    wait_until(lambda: weir.value("SELECT max(n) FROM latest") == end - 1)


def numbers(weir, query):
    return [n for n, in weir.requests().query(query)]


def take_checkpoint(weir):
    """With a small --checkpoint-bytes and a stream `filler`."""
    weir.pub("filler", text=lines("pad", [random.randbytes(150_000).hex()]))
    wait_until((weir.files("a1") / "checkpoint").exists)


def log_bytes(weir):
    """Without the room that a segment has ahead of its records."""
    return sum(len(path.read_bytes().rstrip(b"\0")) for path in weir.files("a1").glob("log/*"))


def test_weak_recovery_logs_less_and_gives_the_same_values_again(cluster):
    sizes = {}
    for recovery in ["strong", "weak"]:
        weir = cluster("a1")
        weir.sql(flow(f"{RANDOM} || now() || random()", recovery))
        publish(weir, 0, 3000)
        sizes[recovery] = log_bytes(weir)
        queries = ["SELECT * FROM retained(middle)", "SELECT * FROM latest ORDER BY k"]
        before = [weir.rows(query) for query in queries]
        weir.agents["a1"].restart()
        assert [weir.rows(query) for query in queries] == before
    assert sizes["weak"] < sizes["strong"] / 4


def test_readers_of_what_is_not_logged_miss_nothing_across_a_crash(cluster):
    weir = cluster("a1", "a2")
    weir.sql(flow() + "CREATE CTABLE copy WITH (agent = 'a2') AS SELECT k, n FROM latest")
    subscriber, table = weir.sub("middle"), weir.sub("latest", "--format", "json")
    publish(weir, 0, 100)
    subscriber.wait_for_lines(100)
    subscriber.pause()
    publish(weir, 100, 200)
    weir.agents["a1"].restart()
    pushed = weir.at("a2").spawn("sql", "--format", "json", "-c",
                                 "SELECT n FROM middle SINCE START")
    publish(weir, 200, 300)
    subscriber.resume()
    stored = weir.objects("SELECT * FROM retained(middle)")
    assert [row["n"] for row in stored] == list(range(300))
    assert list(map(json.loads, subscriber.wait_for_lines(300))) == stored
    assert [json.loads(line)["n"] for line in pushed.wait_for_lines(300)] == list(range(300))
    assert [json.loads(line)["n"] for line in table.wait_for_lines(300)] == list(range(300))
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM copy ORDER BY n") == [297, 298, 299]


@pytest.mark.parametrize("cleanly", [False, True], ids=["crash", "stop"])
def test_readers_past_what_is_kept_hear_of_the_gap_or_get_the_rows_anew(cluster, cleanly):
    weir = cluster("a1", "a2")
    weir.sql(flow(LARGE) + "CREATE CTABLE copy WITH (agent = 'a2') AS SELECT k, n FROM latest")
    first = weir.spawn("sub", "middle", "--name", "slow", "--count", 1)
    first.wait_for_stderr("subscribed")
    publish(weir, 0, 1)
    first.wait()
    weir.sql("FLUSH")
    weir.agents["a2"].kill()
    end = 5000
    publish(weir, 1, end)
    weir.agents["a1"].restart(cleanly)
    publish(weir, end, end + 1)

    kept = numbers(weir, "SELECT n FROM retained(middle)")
    assert kept[0] > 1 and kept == list(range(kept[0], end + 1))
    again = weir.run("sub", "middle", "--name", "slow", "--count", 1, status=None)
    assert f"{kept[0] - 1} events" in again.stderr and json.loads(again.stdout)["n"] == kept[0]
    assert "keeps more with strong recovery" in again.stderr
    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM copy ORDER BY n") == [end - 2, end - 1, end]
    assert numbers(weir, "SELECT n FROM retained(done)") == list(range(end + 1))


def test_a_checkpoint_keeps_the_events_that_a_new_view_has_yet_to_read(cluster):
    weir = cluster("a1", "a2")
    weir.sql(flow())
    publish(weir, 0, 100)
    weir.agents["a2"].kill()
    weir.sql("CREATE STREAM late WITH (agent = 'a2') AS SELECT n FROM middle")
    publish(weir, 100, 200)
    for _ in range(2):
        weir.agents["a1"].restart(cleanly=True)
    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(late)") == list(range(200))


def test_a_trigger_made_after_a_checkpoint_has_the_same_start_in_recovery(cluster):
    weir = cluster("a1", args=["--checkpoint-bytes", "64K"])
    weir.sql(flow() + "CREATE STREAM filler (pad text); CREATE STREAM late (n int)")
    publish(weir, 0, 100)
    take_checkpoint(weir)
    weir.sql("""CREATE TRIGGER third ON middle FOR EACH ROW SINCE START
                  INSERT INTO late VALUES (NEW.n); FLUSH""")
    weir.agents["a1"].restart()
    publish(weir, 100, 200)
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(late)") == list(range(200))


def test_a_sink_gets_every_event_from_within_a_dataflow(up, tmp_path):
    weir = up()
    weir.sql(flow())
    publish(weir, 0, 100)
    weir.sql(f"CREATE SINK archive FROM middle INTO FILES '{tmp_path}' WITH (format = 'csv')")
    publish(weir, 100, 200)
    weir.server.kill()
    weir.start()
    publish(weir, 200, 300)
    weir.sql("FLUSH")
    written = [line.split(",")[0] for path in tmp_path.rglob("*.csv")
               for line in path.read_text().splitlines()[1:]]
    assert sorted(map(int, written)) == list(range(300))


def test_an_open_transaction_conflicts_with_unlogged_changes_to_what_it_read(weir):
    weir.sql(flow() + "CREATE CTABLE notes (n int PRIMARY KEY)")
    publish(weir, 0, 3)
    touched, untouched = weir.requests(), weir.requests()
    for k, client in enumerate([touched, untouched]):
        client.call("exec", sql="BEGIN ISOLATION LEVEL SERIALIZABLE")
        client.call("exec", sql=f"INSERT INTO notes SELECT n FROM latest WHERE k = {k}")
    publish(weir, 3, 4)
    with pytest.raises(RequestError, match="40001"):
        touched.call("exec", sql="COMMIT")
    untouched.call("exec", sql="COMMIT")
    assert numbers(weir, "SELECT n FROM notes") == [1]


def test_rows_that_expired_between_two_transactions_do_so_in_recovery_too(cluster):
    weir = cluster("a1")
    weir.sql("""CREATE STREAM s (n int); CREATE CTABLE found (n int PRIMARY KEY, others bigint);
                CREATE CTABLE brief (n int PRIMARY KEY) WITH (ttl = '100 ms');
                CREATE TRIGGER look ON s FOR EACH ROW DO $$ BEGIN
                  INSERT INTO found SELECT NEW.n, count(*) FROM brief;
                  INSERT INTO brief VALUES (NEW.n); END $$;
                CREATE DATAFLOW flow (look) WITH (recovery = 'weak');
                INSERT INTO s VALUES (1), (2); FLUSH""")
    wait_until(lambda: weir.value("SELECT count(*) FROM brief") == 0)
    weir.sql("INSERT INTO s VALUES (3); FLUSH")
    before = weir.rows("SELECT * FROM found ORDER BY n")
    weir.agents["a1"].restart()
    assert weir.rows("SELECT * FROM found ORDER BY n") == before and before[-1] == ("3", "0")
    wait_until(lambda: weir.value("SELECT count(*) FROM brief") == 0)


@pytest.mark.parametrize("rows", [50, 6000])
def test_rows_without_an_order_come_in_the_same_one_after_a_checkpoint(cluster, rows):
    weir = cluster("a1", args=["--checkpoint-bytes", "64K"])
    keys = random.Random(1).sample(range(rows), rows)
    picks = ["SELECT k FROM t LIMIT 3", "SELECT k FROM t WHERE kind = NEW.n LIMIT 3",
             "SELECT min(k) FROM t GROUP BY k % 11 LIMIT 3",
             "SELECT a.k FROM t a JOIN t b ON a.k = b.k + 1 LIMIT 3"]
    loops = "".join(f"""FOR one IN {query} LOOP
                          DELETE FROM t WHERE k = one; UPSERT INTO picked VALUES (one, NEW.n);
                        END LOOP;""" for query in picks)
    weir.sql(f"""
        CREATE STREAM s (n int); CREATE CTABLE t (k int PRIMARY KEY, kind int);
        CREATE INDEX ON t (kind); CREATE CTABLE picked (k int PRIMARY KEY, n int);
        CREATE STREAM filler (pad text);
        CREATE TRIGGER pick ON s FOR EACH ROW DO $$ DECLARE one int; BEGIN {loops}
          INSERT INTO t VALUES (-1 - NEW.n, 1); ASSERT NEW.n <> 1; END $$;
        CREATE DATAFLOW flow (pick) WITH (recovery = 'weak')""")
    weir.pub("t", text=lines("k,kind", [f"{k},{k % 3}" for k in keys]))
    weir.sql("DELETE FROM t WHERE k % 7 = 0")
    take_checkpoint(weir)
    weir.sql("INSERT INTO s VALUES (0), (1), (2); FLUSH")
    before = weir.rows("SELECT * FROM picked ORDER BY k")
    weir.agents["a1"].restart()
    assert len(before) > 12 and weir.rows("SELECT * FROM picked ORDER BY k") == before

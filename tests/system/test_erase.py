"""ERASE: what readers see, and that the values are in no file when it returns."""

import contextlib
import ctypes
import ctypes.util
import json
import re
import secrets
import string
from datetime import datetime, timedelta, timezone

import msgpack

from harness import wait_until
from harness.memory import measures_memory, memory_of
from harness.mirroring import Source, Watcher

LZ4 = ctypes.CDLL(ctypes.util.find_library("lz4"))
FRAME_START = re.compile(rb"\xdc\x00\x10\x01")  # an array of 16, and format version 1
SMALL = ["--segment-bytes", "64K", "--recent-bytes", "4K"]
PEOPLE = "CREATE CTABLE people (id text PRIMARY KEY, name text, n int) WITH (history = true)"
EVER = "people FOR SYSTEM_TIME ALL FOR VALID_TIME ALL"


def secret():
    """lz4 can only shorten what repeats, so even in a block that is not expanded here, such as a
    history's, the first copy of so random a text shows in long pieces."""
    return secrets.token_urlsafe(48)


def expanded_frames(data):
    for start in FRAME_START.finditer(data):
        unpacker = msgpack.Unpacker(raw=True, max_array_len=16, max_map_len=0)
        unpacker.feed(data[start.start():start.start() + (1 << 20)])
        with contextlib.suppress(ValueError, TypeError, msgpack.OutOfData):
            size, body = unpacker.unpack()[13:15]
            if isinstance(body, bytes) and 0 < size < 1 << 26:
                out = ctypes.create_string_buffer(size)
                if LZ4.LZ4_decompress_safe(body, out, len(body), size) == size:
                    yield out.raw


def files_with(weir, text):
    """The files that have any 12 bytes of it, as they are or in a frame once that is expanded."""
    whole = text.encode()
    pieces = re.compile(b"|".join(re.escape(whole[at:at + 12]) for at in range(len(whole) - 11)))
    found = set()
    for path in weir.data.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            data = path.read_bytes() if path.is_file() else b""
            if pieces.search(data) or any(map(pieces.search, expanded_frames(data))):
                found.add(str(path.relative_to(weir.data)))
    return found


def has(paths, pattern):
    return any(re.search(pattern, path) for path in paths)


def operations(directory):
    return [json.loads(line)["_op"] for path in sorted(directory.rglob("part-*"))
            for line in path.read_text().splitlines()]


def crowd(number):
    return f"""UPSERT INTO people (id, name, n, _valid_from)
        SELECT 'p' || i, 'somebody ' || i, {number}, '2020-01-01' FROM generate_series(1, 300) i"""


def populate(weir, key, old, new):
    """The key has a past on both axes, and a future, among others that have a past too."""
    weir.sql(f"""{crowd(1)};
        UPSERT INTO people (id, name, _valid_from) VALUES ('{key}', '{old}', '2020-01-01');
        {crowd(2)};
        UPSERT INTO people (id, name, _valid_from) VALUES ('{key}', '{new}', '2020-01-01');
        UPSERT INTO people (id, n, _valid_from) VALUES ('{key}', 7, '2999-01-01');
        {crowd(3)}; FLUSH""")


def test_values_leave_the_segments_checkpoints_and_logs_of_every_agent(cluster):
    weir = cluster("a1", "a2", "a3", args=SMALL)
    weir.sql(f"""{PEOPLE}; CREATE STREAM visits (id text); INSERT INTO visits VALUES ('kept');
        CREATE CTABLE names WITH (agent = 'a2') AS SELECT id, name FROM people;
        CREATE CTABLE sizes WITH (agent = 'a3') AS
            SELECT name, count(*) FROM names GROUP BY name""")
    key, old, new = secret(), secret(), secret()
    populate(weir, key, old, new)
    wait_until(lambda: has(files_with(weir, old), "a1/history/"), "a segment with the old value")
    for agent in weir.agents.values():
        agent.restart(cleanly=True)
    for name in weir.names:
        assert has(files_with(weir, new), f"{name}/log/")
        assert has(files_with(weir, new), f"{name}/checkpoint")
    others = f"SELECT *, _valid_from, _valid_to, _system_from, _system_to FROM {EVER}"
    before = sorted(weir.rows(f"{others} WHERE id <> '{key}'"), key=str)

    erased = weir.at("a3").sql(f"ERASE FROM people p WHERE p.name = '{old}'")
    assert erased.stderr == "ERASE 1\n"
    assert [files_with(weir, text) for text in (key, old, new)] == [set()] * 3
    for agent in weir.agents.values():
        agent.restart()
    assert sorted(weir.rows(others), key=str) == before
    assert weir.value("SELECT count(*) FROM sizes") == 300
    assert weir.rows("SELECT * FROM retained(visits)") == [("kept",)]
    weir.sql(f"INSERT INTO people VALUES ('{key}', 'again')")
    assert weir.rows(f"SELECT name FROM {EVER} WHERE id = '{key}'") == [("again",)]


def test_cursor_that_is_open_keeps_no_file_with_the_values(up):
    weir = up(*SMALL)
    weir.sql(PEOPLE)
    key, old, new = secret(), secret(), secret()
    populate(weir, key, old, new)
    wait_until(lambda: has(files_with(weir, old), "history/"), "a segment with the old value")
    requests = weir.requests()
    cursor = requests.call("open", sql=f"SELECT name FROM {EVER}")["cursor"]
    weir.sql(f"ERASE FROM people WHERE id = '{key}'")
    assert not files_with(weir, old)
    assert requests.call("fetch", cursor=cursor, rows=10)["rows"]


def test_values_that_retention_hides_but_has_not_dropped_yet_leave_the_files(up):
    weir = up(*SMALL)
    weir.sql(PEOPLE)
    name, now = secret(), datetime.now(timezone.utc)
    others = "".join(f"upsert,p{number},x,2000-01-01,2001-01-01\n" for number in range(300))
    for days, rows in [(12, f"upsert,a,{name},2000-01-01,2001-01-01\n{others}"),
                       (11, "delete,a,,2000-01-01,2001-01-01\n"),
                       (9, others.replace(",x,", ",y,"))]:
        weir.pub("people", "--system-time", (now - timedelta(days)).isoformat(),
                 text=f"_op,id,name,_valid_from,_valid_to\n{rows}")
    wait_until(lambda: has(files_with(weir, name), "history/"), "a segment with the value")
    weir.sql("ALTER CTABLE people SET (history_retention = '10 days')")
    wait_until(lambda: weir.value("SELECT horizon FROM weir.histories"), "a horizon")
    assert weir.sql("ERASE FROM people WHERE id = 'a'").stderr == "ERASE 0\n"
    assert not files_with(weir, name)

    weir.sql("CREATE CTABLE ever AS SELECT id, name, _valid_from FROM people FOR VALID_TIME ALL")
    assert "expired versions in view ever" in weir.sql("ERASE FROM people WHERE false").stderr


@measures_memory
def test_a_long_past_is_erased_without_holding_it_in_memory(up):
    weir = up("--recent-bytes", "1M", agents=1)
    weir.sql(f"{PEOPLE}; CREATE CTABLE spans AS SELECT count(*) FROM people FOR VALID_TIME ALL")
    door = weir.requests()
    for day in range(40):
        door.call("exec", params=[day], sql="""
            UPSERT INTO people (id, name, _valid_from) SELECT 'a', repeat(md5(i::text), 30),
                timestamptz '2020-01-01' + $1::int * INTERVAL '1 day' + i * INTERVAL '1 s'
            FROM generate_series(1, 2000) i""")
    pid = weir.agent_pid("a1")
    before = memory_of(pid, "VmHWM")
    weir.sql("ERASE FROM people WHERE id = 'a'")
    assert weir.value("SELECT * FROM spans") == 0
    assert memory_of(pid, "VmHWM") - before < 60e6  # the past is 77 MB


def test_rhythm_is_computed_again_and_its_own_past_can_be_erased(weir):
    name = secret()
    weir.sql(f"""{PEOPLE};
        UPSERT INTO people (id, name, _valid_from, _valid_to)
            VALUES ('a', '{name}', '2024-01-01', '2024-01-03');
        CREATE CTABLE daily RHYTHM INTERVAL '1 day' AS SELECT name, count(*)
            FROM people FOR VALID_TIME FROM rhythm_start TO rhythm_end GROUP BY name; FLUSH""")
    assert weir.value("SELECT count(*) FROM daily FOR VALID_TIME ALL") > 0
    assert "the history of view daily" in weir.sql("ERASE FROM people WHERE id = 'a'").stderr
    assert weir.value("SELECT count(*) FROM daily FOR VALID_TIME ALL") == 0
    assert files_with(weir, name)
    weir.sql(f"ERASE FROM daily WHERE name = '{name}'")
    assert not files_with(weir, name)


def test_the_search_sees_through_lz4(weir):
    first, second = string.ascii_lowercase * 100, string.ascii_uppercase * 100
    text, seam = first + second + first, "UVWXYZabcdef"
    weir.sql(f"CREATE STREAM s (t text); INSERT INTO s VALUES ('{text}')")
    (log,) = files_with(weir, seam)
    assert seam.encode() not in (weir.data / log).read_bytes()


def test_readers_see_deletes_and_one_that_was_behind_gets_a_snapshot(weir):
    weir.sql(f"""{PEOPLE}; INSERT INTO people VALUES ('a', 'Ann', 1), ('b', 'Bob', 2);
        UPSERT INTO people (id, name, _valid_from) VALUES ('a', 'Anne', '2999-01-01');
        CREATE CTABLE spans AS SELECT count(*) FROM people FOR VALID_TIME ALL""")
    requests = weir.requests()
    head = requests.call("read", topic="people", bytes=0, **{"from": "now"})
    place = {"epoch": head["epoch"], "seq": head["seq"]}
    watcher = Watcher(weir, "people")
    assert weir.value("SELECT * FROM spans") == 3
    weir.sql("ERASE FROM people WHERE _valid_from > now()")
    assert watcher.take(1) == [("delete", "a", "Ann", 1)]
    assert weir.value("SELECT * FROM spans") == 1
    late = requests.call("read", topic="people", bytes=1 << 20, **{"from": place})
    assert late["gap"]["missed"] == 1 and not late.get("batches")


def test_erase_names_an_agent_that_is_down_and_finishes_by_itself_after_kills(cluster):
    weir = cluster("a1", "a2", args=SMALL)
    weir.sql(f"{PEOPLE}; CREATE CTABLE names WITH (agent = 'a2') AS SELECT id, name FROM people")
    key, old, new = secret(), secret(), secret()
    populate(weir, key, old, new)
    weir.agents["a2"].kill()
    error = weir.error(f"ERASE FROM people WHERE id = '{key}'")
    assert "not yet from every file" in error and "a2" in error
    assert {path[:3] for path in files_with(weir, new)} == {"a2/"}
    weir.agents["a1"].restart()
    weir.agents["a2"].start().wait_ready()
    wait_until(lambda: not any(files_with(weir, text) for text in (key, old, new)), "the purge")
    assert weir.value("SELECT count(*) FROM names") == 300


def test_erase_that_is_killed_before_any_file_is_rewritten_finishes_after_the_restart(cluster):
    weir = cluster("a1", "a2", args=SMALL)
    weir.sql(PEOPLE)
    key, old, new = secret(), secret(), secret()
    populate(weir, key, old, new)
    weir.agents["a2"].pause()
    weir.requests().send({"op": "exec", "sql": f"ERASE FROM people WHERE id = '{key}'"})
    wait_until(lambda: weir.value("SELECT count(*) FROM people") == 300, "the delete")
    weir.agents["a1"].kill()
    assert files_with(weir, old)
    weir.agents["a2"].resume()
    weir.agents["a1"].start().wait_ready()
    assert weir.value(f"SELECT count(*) FROM {EVER} WHERE id = '{key}'") == 0
    wait_until(lambda: not any(files_with(weir, text) for text in (key, old, new)), "the purge")


def test_sink_writes_the_deletes_first_and_the_notice_names_what_is_out_of_reach(weir, tmp_path):
    weir.sql(f"""{PEOPLE}; CREATE STREAM visits (id text);
        CREATE STREAM named AS SELECT name FROM visits JOIN people USING (id);
        CREATE CTABLE past WITH (history = true) AS SELECT id, name FROM people;
        CREATE SINK out FROM people INTO FILES '{tmp_path}'
            WITH (format = 'json', roll_interval = '1 day'); FLUSH""")
    name = secret()
    weir.sql(f"INSERT INTO people VALUES ('a', '{name}', 1); UPDATE people SET n = 2")
    weir.pub("people", "--format", "json", text='{"id": null}\n', status=None)
    assert "first delete it from what the view reads" in weir.error("ERASE FROM past WHERE true")
    notice = weir.sql("ERASE FROM people WHERE n = 1").stderr
    assert notice == ("NOTICE: ERASE does not reach stream named, the history of view past, "
                      "the target of sink out, stream weir.rejected\nERASE 1\n")
    assert operations(tmp_path) == ["insert", "update", "delete"]
    assert files_with(weir, name)
    assert "its input people" in weir.sql("ERASE FROM past WHERE id = 'a'").stderr
    assert not files_with(weir, name)


def test_sink_that_is_down_is_named_and_misses_nothing(cluster, tmp_path):
    weir = cluster("a1")
    replicator = weir.process("r1", "replicate", "--name", "r1", "--broker", weir.broker_url)
    replicator.start().wait_ready()
    weir.sql(f"""{PEOPLE};
        CREATE SINK out FROM people INTO FILES '{tmp_path}' WITH (format = 'json'); FLUSH""")
    replicator.kill()
    name = secret()
    assert "sink out has yet to write" in weir.error(
        f"INSERT INTO people VALUES ('a', '{name}'); ERASE FROM people WHERE true")
    replicator.start().wait_ready()
    wait_until(lambda: not files_with(weir, name), "the purge")
    assert operations(tmp_path) == ["insert", "delete"]


def test_table_without_history_loses_its_rows_and_its_past_changes(weir):
    gone, deleted = secret(), secret()
    weir.sql(f"""CREATE CTABLE t (a int, b text, PRIMARY KEY (b, a)) WITH (ttl = '1 day');
        INSERT INTO t VALUES (1, '{gone}'), (2, '{deleted}'), (3, 'stays');
        DELETE FROM t WHERE a = 2""")
    assert files_with(weir, deleted)
    assert weir.sql("ERASE FROM t WHERE a = 2").stderr == "ERASE 0\n"
    assert not files_with(weir, deleted) and files_with(weir, gone)
    assert weir.requests().call("exec", sql="ERASE FROM t WHERE a = $1", params=[1])["count"] == 1
    assert not files_with(weir, gone)
    assert weir.rows("SELECT * FROM t") == [("3", "stays")]


def test_mirror_gives_up_the_past_of_a_key_that_the_database_has_deleted(upstream, weir):
    name = secret()
    upstream.sql(f"""CREATE TABLE t (id int PRIMARY KEY, name text);
                     INSERT INTO t VALUES (1, '{name}'), (2, 'stays')""")
    source = Source(weir, upstream)
    weir.sql(f"{source.statement('t')} WITH (history = true); FLUSH")
    assert "first delete it from the database" in weir.error("ERASE FROM t WHERE id = 1")
    source.check("t")
    upstream.sql("DELETE FROM t WHERE id = 1")
    weir.sql("FLUSH")
    assert files_with(weir, name)
    assert "the database of source db" in weir.sql("ERASE FROM t WHERE id = 1").stderr
    assert not files_with(weir, name)
    assert weir.rows("SELECT id FROM t FOR SYSTEM_TIME ALL FOR VALID_TIME ALL") == [("2",)]


def test_what_cannot_be_erased_is_refused_with_the_reason(weir):
    weir.sql(f"{PEOPLE}; CREATE STREAM s (n int); INSERT INTO people VALUES ('a')")
    for statement, reason in [
            ("ERASE FROM people", "WHERE true"),
            ("ERASE FROM people FOR PORTION OF VALID_TIME FROM now() TO NULL WHERE true", "DELETE"),
            ("ERASE FROM people WHERE nme = 'x'", "name"),
            ("SUPPOSE (ERASE FROM people WHERE true) SELECT * FROM people", "DELETE"),
            ("ERASE FROM s WHERE true", "retention"),
            ("ERASE FROM weir.views WHERE true", "read-only")]:
        assert reason in weir.error(statement)
    assert "people" in weir.sql("EXPLAIN ERASE FROM people WHERE true").stdout
    assert weir.value("SELECT count(*) FROM people") == 1


def test_erase_ends_while_others_keep_writing(cluster):
    weir = cluster("a1", "a2", args=SMALL)
    weir.sql(f"{PEOPLE}; CREATE CTABLE names WITH (agent = 'a2') AS SELECT id, name, n FROM people")
    key, old, new = secret(), secret(), secret()
    populate(weir, key, old, new)
    erasing = weir.spawn("sql", "-c", f"ERASE FROM people WHERE id = '{key}'")
    requests, number = weir.requests(), 3
    while erasing.is_running:
        number += 1
        requests.call("exec", sql=crowd(number))
    erasing.wait()
    weir.agents["a1"].kill()
    assert not any(files_with(weir, text) for text in (key, old, new))
    weir.agents["a1"].start().wait_ready()
    assert weir.value(f"SELECT count(*) FROM {EVER}") == 300 * number


def test_trigger_that_waits_is_named_and_misses_nothing(cluster, tmp_path):
    weir = cluster("a1")
    replicator = weir.process("r1", "replicate", "--name", "r1", "--broker", weir.broker_url)
    replicator.start().wait_ready()
    weir.sql(f"""
        CREATE CTABLE people (id int PRIMARY KEY, name text);
        CREATE STREAM seen (op text, pad text) WITH (retention_bytes = 1000);
        CREATE TRIGGER watch ON people FOR EACH ROW INSERT INTO seen VALUES (TG_OP);
        CREATE SINK out FROM seen INTO FILES '{tmp_path}' WITH (format = 'json'); FLUSH""")
    replicator.kill()
    assert "retention_bytes" in weir.error(f"INSERT INTO seen VALUES (NULL, '{secret()}');" * 50)
    name = secret()
    assert "trigger watch has yet to run" in weir.error(
        f"INSERT INTO people VALUES (1, '{name}'); ERASE FROM people WHERE true")
    replicator.start().wait_ready()
    wait_until(lambda: not files_with(weir, name), "the purge")
    weir.sql("FLUSH")
    assert weir.rows("SELECT op FROM retained(seen) WHERE op <> ''") == [("INSERT",), ("DELETE",)]


def test_erase_leaves_no_trace_of_what_a_weak_trigger_wrote(cluster):
    weir = cluster("a1")
    weir.sql("""CREATE STREAM s (id int);
                CREATE CTABLE people (id int PRIMARY KEY, name text, visits int);
                CREATE TRIGGER visit ON s FOR EACH ROW
                  UPDATE people SET visits = visits + 1 WHERE id = NEW.id;
                CREATE DATAFLOW flow (visit) WITH (recovery = 'weak')""")
    name = secret()
    weir.sql(f"""INSERT INTO people VALUES (1, '{name}', 0), (2, 'stays', 0);
                 INSERT INTO s VALUES (1), (2); FLUSH; ERASE FROM people WHERE id = 1;
                 INSERT INTO s VALUES (1), (2); FLUSH""")
    assert files_with(weir, name) == set()
    weir.agents["a1"].restart()
    assert weir.rows("SELECT * FROM people") == [("2", "stays", "2")]

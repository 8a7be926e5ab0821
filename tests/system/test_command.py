"""The `weir` command: usage, the roles, and the sql, sub and status clients."""

import io
import json
import os
import re
import signal
import socket
import stat
import subprocess
from pathlib import Path

import msgpack
import pytest

from harness import WEIR, Cluster, Up, run, wait_until

COMMANDS = ["up", "broker", "agent", "sql", "pub", "sub", "status", "cluster", "host"]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def children_of(pid):
    output = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout
    return set(map(int, output.split()))


def numbers(lines):
    return [json.loads(line)["n"] for line in lines]


@pytest.fixture
def stream(weir):
    weir.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1), (2), (3), (4), (5)")
    return weir


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_and_has_help(name):
    assert f"\n  {name} " in run("--help").stdout
    text = run(name, "--help").stdout
    assert text.startswith(f"Usage: weir {name} ")
    assert run("help", name).stdout == text


def test_the_version_goes_to_standard_output():
    assert re.fullmatch(r"weir \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize("args, message", [
    ([], "Usage"),
    (["stauts"], 'did you mean "status"'),
    (["sql", "--fromat", "csv"], "did you mean --format"),
    (["sql", "--format", "xml"], "table|csv|json"),
    (["sql", "-c"], "-c needs a value"),
    (["sql", "-c", "SELECT 1", "-f", "x"], "not both"),
    (["sql", "SELECT 1"], "-c"),
    (["sql", "-c", "SELECT 1", "-c", "SELECT 2"], "only once"),
    (["up", "-f", "a.sql", "-f", "b.sql"], "only once"),
    (["sub"], "TOPIC"),
    (["sub", "a", "b"], '"b"'),
    (["sub", "a", "--count", "many"], "whole number"),
    (["up", "--port", "70000"], "between 1 and 65535"),
    (["up", "--port", "65530"], "no room"),
    (["up", "--max-event-bytes", "1X"], "size"),
    (["broker"], "--dir"),
    (["agent", "--dir", "d", "--name", "a"], "--broker"),
])
def test_wrong_usage_is_named_and_makes_nothing(args, message, tmp_path):
    done = run(*args, status=2, cwd=tmp_path)
    assert message in done.stderr
    assert not done.stdout and not list(tmp_path.iterdir())


@pytest.mark.parametrize("args", [
    ["up"], ["broker"], ["agent", "--name", "a", "--broker", "ipc://absent"]])
def test_an_open_address_needs_insecure(args, tmp_path):
    # A directory that cannot be made, so that nothing is bound even if the check is broken.
    done = run(*args, "--dir", "/dev/null/data", "--listen", "0.0.0.0", status=1, cwd=tmp_path)
    assert "--insecure" in done.stderr


@pytest.mark.parametrize("agents", [None, 2])
def test_settings_come_from_a_file_and_flags_win(up, tmp_path, agents):
    config = tmp_path / "weir.cfg"
    config.write_text("# limits\nmax_statement_bytes = 1k\nmax-nesting = 5\nport = 1\n")
    weir = up("--config", config, "--max-nesting", 100, agents=agents)
    assert "max_statement_bytes" in weir.error(f"SELECT '{'x' * 2000}'")
    assert weir.value(f"SELECT {'(' * 20}1{')' * 20}") == 1


def test_a_misspelt_setting_is_refused(tmp_path):
    (tmp_path / "weir.cfg").write_text("max_cursor = 5\n")
    assert "max-cursors" in run("up", "--config", "weir.cfg", status=2, cwd=tmp_path).stderr


def test_one_private_directory_serves_with_and_without_agents(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert stat.S_IMODE(weir.data.stat().st_mode) == 0o700
    assert not children_of(weir.server.pid)
    weir.server.stop(how=signal.SIGINT)

    weir.start(agents=2)
    assert weir.at("a2").rows("SELECT id FROM t") == [("1",)]
    weir.server.stop()
    assert len(weir.server.lines) == 1

    weir.start()
    assert "--agents 2" in weir.server.stderr
    assert weir.rows("SELECT id FROM t") == [("1",)]


def test_children_are_restarted_and_die_with_their_parent(up):
    weir = up(agents=2)
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert weir.value("SELECT agent FROM weir.shards WHERE topic = 't'") == "a1"
    first = children_of(weir.server.pid)
    assert len(first) == 4
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(children_of(weir.server.pid) - first) == 4, "new children")
    wait_until(lambda: weir.sql("CREATE STREAM IF NOT EXISTS s (n int) WITH (agent = 'a2')",
                                status=None).returncode == 0, "DDL to work again")
    assert weir.rows("SELECT id FROM t") == [("1",)]

    second = children_of(weir.server.pid)
    weir.server.kill()
    wait_until(lambda: all(map(is_gone, second)), "the children to die")


@pytest.mark.parametrize("agents, offset", [(None, 0), (None, 9), (2, 10)])
def test_a_port_in_use_fails_the_start(deploy, agents, offset):
    weir = deploy(Up)
    with socket.create_server(("127.0.0.1", weir.port + offset)):
        weir.start(agents=agents, wait=False).server.wait(1)
    assert str(weir.port + offset) in weir.server.stderr
    assert not weir.server.stdout


def test_a_directory_in_use_fails_the_start(weir):
    assert str(weir.data) in run("up", "--dir", weir.data, "--port", weir.port + 20,
                                 status=1).stderr


def test_a_start_script_runs_once_and_may_grow(up, tmp_path):
    script = tmp_path / "start.sql"
    tables = "CREATE CTABLE t (id int PRIMARY KEY);\nINSERT INTO t VALUES (1);\n"
    script.write_text(tables)
    weir = up("-f", script)
    weir.server.stop()

    script.write_text(tables + "CREATE STREAM s (n int);\nINSERT INTO s VALUES (7)")
    for expected in ["SKIPPED", "has already run"]:
        weir.start("-f", script)
        assert expected in weir.server.stderr
        assert weir.rows("SELECT id, n FROM t, retained(s)") == [("1", "7")]
        weir.server.stop()


def test_a_start_script_that_fails_stops_everything(deploy, tmp_path):
    script = tmp_path / "start.sql"
    script.write_text("CREATE CTABLE t (id int PRIMARY KEY);\nINSERT INTO t VALUES (1), (1);\n")
    server = deploy(Up).start("-f", script, agents=1, wait=False).server
    server.wait(1)
    assert f"line 2 of {script}" in server.stderr
    assert not server.stdout


def test_an_agent_waits_for_its_first_broker_and_then_does_without(deploy):
    weir = deploy(Cluster)
    agent = weir.add_agent("a1", start=False).start().wait_for_stderr("waiting for the broker")
    assert not agent.stdout
    weir.broker.start()
    agent.wait_ready()
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    weir.broker.stop()
    agent.restart(cleanly=True)
    assert weir.rows("SELECT id FROM t") == [("1",)]


def test_an_agent_that_the_broker_refuses_exits(cluster, tmp_path):
    weir = cluster("a1")
    done = run("agent", "--name", "a1", "--dir", tmp_path / "other", "--broker", weir.broker_url,
               "--port", weir.port + 10, status=1)
    assert "directory" in done.stderr and not done.stdout


def test_a_client_without_an_agent_names_the_url(deploy):
    weir = deploy(Up)
    assert weir.url in weir.error("SELECT 1")


def test_only_rows_go_to_standard_output(weir):
    done = weir.sql("\ufeffCREATE CTABLE t (id int PRIMARY KEY, v text); -- a ; here\n"
                    "INSERT INTO t VALUES (1, E'a;\\n\\x1b'), (200, '日本'), (3, NULL);;\n"
                    "/* last */ (SELECT v, id FROM t ORDER BY id)")
    assert done.stderr == "CREATE CTABLE\nINSERT 3\n(3 rows)\n"
    assert done.stdout == (" v        |  id\n"
                           "----------+-----\n"
                           " a;\\n\\x1B |   1\n"
                           "          |   3\n"
                           " 日本     | 200\n")


@pytest.mark.parametrize("query", [
    """SELECT 'a,b' AS "x,y", 'say "hi"' AS b, '' AS c, NULL::text AS d, E'1\\r2' AS e, ' ' AS f,
              '\\.' AS g, true AS h, 2.50 AS i, '\\x00ff'::bytea AS j, '{"a": 1}'::jsonb AS k""",
    "SELECT '\\.' AS alone",
    "SELECT 1 AS none WHERE false",
])
def test_csv_is_what_copy_prints(weir, postgres, query):
    assert weir.sql(query, "--format", "csv").stdout == postgres.csv(query)


def test_a_script_stops_at_an_error_and_points_to_it(weir):
    said = weir.error("CREATE STREAM s (n int);\n\nSELECT 'é';\tSELECT nope;\nDROP STREAM s;")
    assert said.endswith("(SQLSTATE 42703)\n  at line 3, column 20\n"
                         "  SELECT 'é'; SELECT nope;\n"
                         "                     ^\n")
    assert weir.rows("SELECT * FROM retained(s)") == []


def test_a_zero_byte_does_not_cut_a_statement_short(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    weir.error("DELETE FROM t \0 WHERE id = 2")
    assert weir.value("SELECT count(*) FROM t") == 1


def test_a_push_query_prints_as_events_come_and_ends_on_a_signal(stream):
    query = stream.spawn("sql", "--format", "json", "-c", "SELECT n FROM s")
    query.wait_for_stderr("waiting for events")
    stream.sql("INSERT INTO s VALUES (6)")
    assert numbers(query.wait_for_lines(1)) == [6]
    query.stop(how=signal.SIGINT)


def test_a_subscriber_starts_now_and_reports_a_position_to_go_on_from(stream):
    follower = stream.sub("s")
    stream.sql("INSERT INTO s VALUES (6)")
    assert numbers(follower.wait_for_lines(1)) == [6]
    follower.stop()
    stream.sql("INSERT INTO s VALUES (7)")
    position = follower.stderr.split()[-1]
    assert stream.run("sub", "s", "--from", position, "--count", 1).stdout == '{"n":7}\n'


def test_a_named_place_is_exactly_after_the_last_event_printed(stream):
    runs = [stream.run("sub", "s", "--from", "start", "--name", "me", "--count", count).stdout
            for count in (2, 1, 2)]
    assert [numbers(text.splitlines()) for text in runs] == [[1, 2], [3], [4, 5]]


def test_a_place_does_not_pass_events_that_could_not_be_written(stream):
    args = ["sub", "s", "--from", "start", "--name", "me", "--count", "5"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        for output, status in [(closed, 0), (full, 1)]:
            assert subprocess.run([WEIR, *args, "--url", stream.url], stdout=output,
                                  check=False).returncode == status
    assert numbers(stream.run(*args).stdout.splitlines()) == [1, 2, 3, 4, 5]


def test_a_ctable_gives_its_rows_and_then_its_changes(weir):
    weir.sql("CREATE CTABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    args = ["sub", "t", "--name", "me", "--format", "csv", "--count"]
    assert weir.run(*args, 1).stdout == "_op,id,v\ninsert,1,a\n"
    weir.sql("UPDATE t SET v = 'b'; DELETE FROM t")
    assert weir.run(*args, 2).stdout == "_op,id,v\nupdate,1,b\ndelete,1,b\n"


def test_msgpack_output_is_a_map_for_each_event(stream):
    output = stream.run("sub", "s", "--from", "start", "--count", 2, "--format", "msgpack",
                        binary=True).stdout
    assert list(msgpack.Unpacker(io.BytesIO(output))) == [{"n": 1}, {"n": 2}]


def test_status_shows_agents_topics_and_views(stream):
    stream.sql("CREATE CTABLE total AS SELECT count(*) FROM s; FLUSH")
    text = stream.run("status", "--interval", 0.01).stdout
    rows = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    starts = [row[:4] for row in rows]
    assert ["a1", "up", socket.gethostname(), str(stream.server.pid)] in starts
    assert ["s", "1", "5", "0"] in starts
    assert ["total", "running", "a1", "0"] in starts


@pytest.mark.parametrize("args", [
    ["sub", "s", "--from", "start"],
    ["sql", "--format", "json", "-c", "SELECT * FROM s SINCE START"]])
def test_a_quiet_topic_does_not_outlast_the_reader_of_the_output(weir, args):
    weir.sql("CREATE STREAM s (n int); INSERT INTO s VALUES (1)")
    with subprocess.Popen([WEIR, *args, "--url", weir.url], stdout=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline()) == {"n": 1}
            follower.stdout.close()
            wait_until(lambda: follower.poll() is not None, "the end of the command")
            assert follower.returncode == 0
        finally:
            follower.kill()

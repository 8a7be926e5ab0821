"""`weir cluster`, with a local shell in the place of ssh. test_launch_hosts.py has the real one."""

import os
import shutil
import signal
import socket
import stat
import subprocess

import pytest

from harness import WEIR, run, wait_until
from harness.deployment import Deployment
from harness.launching import LocalCluster

FIRST = "roles = broker, agent"
SCRIPT = "CREATE STREAM s (n int); INSERT INTO s VALUES (1);"


@pytest.fixture
def local(deploy):
    deployment = deploy(Deployment)
    return deployment.closing(LocalCluster(deployment))


def states(local, status):
    return {f"{name} {role}": row["state"] for (name, role), row in local.status(status).items()}


def test_up_twice_starts_and_applies_once_and_down_keeps_the_data(local):
    (local.directory / "schema.sql").write_text(SCRIPT)
    local.write("sql = schema.sql", a1=FIRST, a2="roles = agent replicate")
    first = local.run("up")
    assert first.stdout == (f"ready: tcp://127.0.0.1:{local.port('a1')},"
                            f"tcp://127.0.0.1:{local.port('a2')}, with keys in {local.keys}\n")
    pids = local.pids()
    assert len(set(pids.values())) == 4
    again = local.run("up").stderr
    assert "has already run" in again and len(again.splitlines()) == 1
    assert local.pids() == pids

    local.run("down")
    assert set(states(local, 1).values()) == {"stopped"}
    wait_until(lambda: not local.processes())
    assert local.run("down").stderr == ""
    local.run("up")
    assert local.sql("SELECT n FROM retained(s)") == ["1"]


def test_keys_are_handed_out_privately_and_never_replaced(local):
    local.write(a1=FIRST).run("up")
    local.deployment.run("sql", "-c", "SELECT 1", status=1)
    there = local.home("a1")
    assert not (there / "keys" / "ca.key").exists() and (local.keys / "ca.key").exists()
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
               for path in [there, *there.rglob("*")])

    local.keys.rename(local.directory / "mislaid")
    assert "a1 has keys that are not in" in local.run("up", status=1).stderr
    assert not local.keys.exists()
    assert "down' first" in local.write("insecure", a1=FIRST).run("restart", status=1).stderr
    local.run("down")
    local.run("up")
    assert local.sql("SELECT 1") == ["1"]


def test_a_file_among_the_keys_goes_to_the_hosts_whose_settings_name_it(local):
    local.write("etcd_secret = keys/extra", a1="", a2="roles = broker")
    assert "test.cluster:2: cannot read" in local.run("up", "a1", status=1).stderr
    (local.keys / "extra").write_text("secret")
    local.run("up", status=None)
    assert (local.home("a2") / "keys" / "extra").read_text() == "secret"
    assert not (local.home("a1") / "keys" / "extra").exists()


def test_an_agent_that_hangs_is_shown_as_not_serving(local):
    local.write(a1=FIRST, a2="").run("up")
    pid = int(local.pids()["a1", "agent"])
    os.kill(pid, signal.SIGSTOP)
    assert states(local, 1) == {"a1 broker": "up", "a1 agent": "not serving", "a2 agent": "up"}
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: local.run("status", status=None).returncode == 0)


def test_a_role_that_dies_comes_back_and_up_replaces_a_dead_keeper(local):
    local.write(a1=FIRST).run("up")
    os.kill(int(local.pids()["a1", "agent"]), signal.SIGKILL)

    def is_back():
        agent = local.status(None)["a1", "agent"]
        return agent["state"] == "up" and agent["restarts"] == "1"
    wait_until(is_back)

    pid = local.pids()["a1", "agent"]
    os.kill(int(subprocess.check_output(["ps", "-o", "ppid=", pid])), signal.SIGKILL)
    wait_until(lambda: states(local, None) == {"a1 broker": "up", "a1 agent": "failed"})
    local.run("up")
    assert local.sql("SELECT 1") == ["1"]


def test_a_changed_setting_waits_for_restart_and_is_for_its_host_only(local):
    local.write(a1=FIRST, a2="").run("up")
    pids = local.pids()
    local.write(a1=FIRST, a2="max_nesting = 5")
    assert "a2: the agent runs with an earlier" in local.run("up").stderr
    assert local.pids() == pids
    assert [row["remark"] for row in local.status().values()] == ["", "", "needs a restart"]

    local.run("restart", "a2")
    assert [pid == pids[role] for role, pid in local.pids().items()] == [True, True, False]
    assert {row["remark"] for row in local.status().values()} == {""}
    deep = f"SELECT {'(' * 20}1{')' * 20}"
    assert local.sql(deep) == ["1"]
    with pytest.raises(AssertionError, match="max_nesting"):
        local.sql(deep, "a2")


def test_restart_stops_at_the_first_role_that_does_not_come_back(local):
    local.write(a1=FIRST, a2="", a3="").run("up")
    pids = local.pids()
    local.write(a1=FIRST, a2="listen = 127.0.0.1:1", a3="")
    said = local.run("restart", status=1).stderr
    assert "a2: the agent did not restart" in said and "without a port" in said
    now = local.status(1)
    assert now["a1", "agent"]["pid"] != pids["a1", "agent"]
    assert now["a3", "agent"]["pid"] == pids["a3", "agent"]
    assert "nothing is restarted" in local.run("restart", status=1).stderr


def test_the_first_agent_of_the_file_is_the_first_of_the_cluster(local):
    (local.directory / "schema.sql").write_text(SCRIPT)
    local.write("sql = schema.sql", z="", a1=FIRST)
    with socket.create_server(("127.0.0.1", local.port("z"))):
        said = local.run("up", status=1).stderr
    assert "z: the agent did not start" in said and "the end of agent.log" in said
    assert f":{local.port('z')}" in said and "z must be the first" in said
    assert states(local, 1) == {"z agent": "failed", "a1 broker": "up", "a1 agent": "stopped"}
    local.run("up")
    assert local.sql("SELECT agent FROM weir.shards WHERE topic = 's'") == ["z"]


def test_a_host_that_cannot_be_reached_is_named_and_the_others_are_served(local):
    local.write(a1="", a2=FIRST).run("up")
    local.run("down")
    (local.directory / "a1").rename(local.directory / "away")
    assert "a1: cannot reach a1: no route to a1" in local.run("up", status=1).stderr
    assert states(local, 1) == {"a1 agent": "unreachable", "a2 broker": "up", "a2 agent": "up"}
    assert "nothing is restarted" in local.run("restart", status=1).stderr
    local.run("down", status=1)
    wait_until(lambda: not local.processes())


def test_up_founds_no_second_cluster_and_is_not_ready_without_an_agent_of_the_file(local):
    local.write(a1=FIRST, a2="").run("up")
    awaited = run("host", "await", "a2", "absent", "--timeout", 1, "--keys", local.keys,
                  "--url", local.deployment.at("a1").url, cwd=local.home("a1"))
    assert "no agent has joined as absent" in awaited.stdout

    local.run("down", "a1")
    shutil.rmtree(local.home("a1"))
    assert "a1: the cluster's catalog is not in" in local.run("up", status=1).stderr
    assert not (local.home("a1") / "broker").exists()


def test_a_remote_command_that_hangs_is_given_up(local):
    local.write(a1=FIRST)
    said = local.run("status", "--ssh", "sh -c 'exec sleep 1000'", "--timeout", 1, status=1)
    assert "no answer in 1 s" in said.stderr and "unreachable" in said.stdout


def test_a_host_is_added_with_up_and_its_roles_run_until_down_even_out_of_the_file(local):
    local.write(a1=FIRST).run("up")
    assert "a1:" not in local.write(a1=FIRST, a2="roles = agent, replicate").run("up").stderr
    assert "is not in the file" in local.write(a1=FIRST, a2="").run("up").stderr
    assert local.status()["a2", "replicate"]["remark"] == "not in the file"

    local.sql("CREATE STREAM s (n int) WITH (agent = 'a2'); INSERT INTO s VALUES (1);"
              "ALTER AGENT a2 DRAIN")
    wait_until(lambda: local.sql("SELECT name FROM weir.partitions"
                                 " WHERE agent = 'a2' OR moving_to IS NOT NULL") == [])
    assert "a2: the replication agent is stopped" in local.run("down", "a2").stderr
    local.sql("DROP AGENT a2")
    assert states(local.write(a1=FIRST), 0) == {"a1 broker": "up", "a1 agent": "up"}
    assert local.sql("SELECT n FROM retained(s)") == ["1"]


def test_paths_and_values_stay_text_in_the_remote_shell(local):
    name = "-it's $(touch x) `touch y`; \\ \"*\" !é"
    (local.directory / f"{name}.sql").write_text(SCRIPT)
    local.write(f"dir = {name}\nsql = {name}.sql\nmax_event_bytes = '2 M' # two", a1=FIRST)
    local.run("up")
    assert os.listdir(local.directory / "a1") == [name]
    assert "max-event-bytes = '2 M'\n" in (local.directory / "a1" / name / "agent.cfg").read_text()
    assert local.sql("SELECT n FROM retained(s)") == ["1"]


def test_an_error_in_the_sql_names_its_line_and_a_mended_file_goes_on(local):
    script = local.directory / "schema.sql"
    script.write_text("CREATE STREAM s (n int);\nCREATE STREAM t (n nothing);\n")
    said = local.write("sql = schema.sql", a1=FIRST).run("up", status=1).stderr
    assert "line 2" in said and "(n nothing)" in said
    script.write_text(script.read_text().replace("nothing", "int"))
    local.run("up")
    assert local.sql("SELECT count(*) FROM retained(t)") == ["0"]

    local.run("down")
    for data in ("broker", "agent"):
        shutil.rmtree(local.home("a1") / data)
    assert "ran " in local.run("up").stderr


def test_a_program_that_lacks_a_library_there_is_named_and_replaces_nothing(local, tmp_path):
    local.write(a1=FIRST).run("up")
    subprocess.run("echo 'int f(void) { return 0; }' | cc -shared -xc - -o libweirless.so && "
                   "echo 'int f(void); int main(void) { return f(); }' "
                   "| cc -xc - -L. -lweirless -o needy", shell=True, cwd=tmp_path, check=True)
    (tmp_path / "foreign").write_bytes(b"\x7fELF" + bytes(100))
    for program, cause in ("needy", "without libweirless.so"), ("foreign", "built for that host"):
        said = local.write(f"binary = {tmp_path / program}", a1=FIRST).run("up", status=1).stderr
        assert "a1: weir cannot run there" in said and cause in said
    assert os.listdir(local.home("a1") / "bin") == ["weir"]
    assert (local.home("a1") / "bin" / "weir").read_bytes() == WEIR.read_bytes()


def test_a_program_that_differs_or_is_damaged_is_copied_again(local):
    local.write(a1=FIRST).run("up")
    local.run("down")
    there = local.home("a1") / "bin" / "weir"
    for contents in WEIR.read_bytes() + b"older", WEIR.read_bytes()[:100]:
        there.unlink()
        there.write_bytes(contents)
        there.chmod(0o700)
        assert "copied weir" in local.run("up").stderr
        assert there.read_bytes() == WEIR.read_bytes()


def test_up_finishes_whichever_call_was_cut_short_before(local):
    """Each run loses its connection one call later, with half of what it was sending."""
    (local.directory / "schema.sql").write_text(SCRIPT)
    local.write("sql = schema.sql", a1=FIRST)
    flaky, count = local.directory / "flaky", local.directory / "count"
    flaky.write_text(f"""n=$(cat {count}); echo $((n - 1)) >{count}
        [ "$n" -gt 0 ] && exec {local.shell} "$@"
        [ "$n" -eq 0 ] && head -c 20 | {local.shell} "$@" >/dev/null 2>&1
        exit 255""")
    for calls in range(20):
        count.write_text(str(calls))
        if local.run("up", "--ssh", f"sh {flaky}", status=None).returncode == 0:
            break
    assert 2 < calls < 19
    assert os.listdir(local.home("a1") / "bin") == ["weir"]
    assert local.sql("SELECT n FROM retained(s)") == ["1"]


def test_two_runs_at_once_make_one_cluster(local):
    (local.directory / "schema.sql").write_text(SCRIPT)
    local.write("sql = schema.sql", a1=FIRST, a2="")
    for each in [local.deployment.spawn("cluster", "up", local.file) for _ in range(2)]:
        each.wait()
    assert local.sql("SELECT n FROM retained(s)") == ["1"]
    wait_until(lambda: len(local.processes()) == 6)


BROKER = "[a]\nroles = broker, agent\n"


@pytest.mark.parametrize("text, message", [
    ("max_cursor = 5\n" + BROKER, ':1: there is no setting "max-cursor"; did you mean max-cursors'),
    (BROKER + "\nmax_event_bytes = lots", ':4: max-event-bytes: "lots" is not a size'),
    (BROKER + "port = 70000", ":3: port:"),
    (BROKER + "broker_port = 7403", ":3: the agent of [a] has the ports from 7400 to 7408"),
    (BROKER + "dir = x\ndir = y", ":4: dir is already set on line 3"),
    (BROKER + "dir: x", ":3: expected `name = value`"),
    (BROKER + "dir = 'x", ":3: the quote is not closed"),
    (BROKER + "dir =", ":3: dir needs a value"),
    (BROKER + "dir = ~other/x", ":3: dir cannot start from another user's home"),
    (BROKER + "listen", ":3: listen: a value is needed"),
    (BROKER + "sql = x.sql", ":3: sql is for the whole cluster"),
    (BROKER + "name = b", ":3: name cannot be set here"),
    (BROKER + "host = -oProxyCommand=x", ":3: a host cannot start with a dash"),
    (BROKER + "host = b:22", ":3: others cannot reach [a]"),
    (BROKER + "[b", ":3: a heading is [NAME]"),
    (BROKER + "[me@b]", ":3: a name has"),
    (BROKER + "[a]", ":3: [a] is already on line 1"),
    (BROKER + "[b]\nroles = agents", ':4: there is no role "agents"'),
    (BROKER + "[b]\nroles = replicate\nspin_us = 1", ":5: spin-us is for the role agent"),
    (BROKER + "[b]\nroles = broker", ":3: several brokers need `etcd = URL`"),
    (BROKER + "[b]\nhost = a", ":3: [b] is on the host of [a]"),
    (BROKER + "[b]\nhost = a\ndir = b\nport = 7405", ":3: [b] has the address of [a]"),
    (BROKER + "[localhost]", ":3: [localhost] at localhost and [a] at a cannot reach"),
    ("roles = agent\n" + BROKER, ":1: roles is for one host"),
    ("[a]\n[b]", ": no host has the role broker"),
    ("", ": no host has the role broker"),
])
def test_an_error_in_the_file_names_its_line(tmp_path, text, message):
    (tmp_path / "f").write_text(text)
    assert f"f{message}" in run("cluster", "up", "f", "--ssh", "false", cwd=tmp_path,
                                status=2).stderr
    assert os.listdir(tmp_path) == ["f"]


@pytest.mark.parametrize("encoding, end", [("utf-8-sig", "\r\n"), ("utf-16", "\r"),
                                           ("cp1252", " \n")])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, end):
    lines = ["; café", "  PORT\t=  '7500' # ours", "[ a ] # first", "\tRoles=Agent,broker"]
    (tmp_path / "f").write_bytes(end.join(lines).encode(encoding))
    shown = run("cluster", "status", "f", "--ssh", "false", cwd=tmp_path, status=1).stdout
    assert "tcp://a:7500" in shown and "tcp://a:7509" in shown

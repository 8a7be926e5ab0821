"""deploy/setup.sh, with a PATH on which the package tools only record their calls."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy" / "setup.sh"


class Machine:
    def __init__(self, directory):
        self.directory = directory
        self.log = directory / "calls"
        self.log.touch()
        for tool in ("dirname", "env", "sed", "sort", "tr", "xargs", "echo"):
            (directory / tool).symlink_to(shutil.which(tool))
        self.provide("id", "echo 0")
        self.provide("apt-get", f'echo "apt-get $*" >>{self.log}')
        self.provide("dpkg-query", "echo installed python3; echo config-files python3-zmq")

    def provide(self, tool, body):
        (self.directory / tool).write_text(f"#!/bin/sh\n{body}\n")
        (self.directory / tool).chmod(0o755)

    def setup(self, *arguments, stdin=subprocess.DEVNULL):
        return subprocess.run([SCRIPT, *arguments], env={"PATH": str(self.directory)}, stdin=stdin,
                              capture_output=True, text=True, timeout=60)

    def calls(self):
        return self.log.read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_only_missing_packages_are_named_and_installed(machine):
    result = machine.setup("demo")
    assert result.returncode == 0
    assert {"python3-msgpack", "python3-zmq"} <= set(result.stderr.split())
    words = machine.calls()[-1].split()
    assert "install" in words and "python3-zmq" in words and "python3" not in words


def test_nothing_happens_when_all_are_there(machine):
    machine.provide("dpkg-query", f"sed 's/^/installed /' {SCRIPT.parent}/packages/demo.txt")
    result = machine.setup("demo")
    assert (result.returncode, result.stderr, machine.calls()) == (0, "", [])


def test_check_fails_with_the_remedy_and_installs_nothing(machine):
    result = machine.setup("--check", "demo")
    assert (result.returncode, machine.calls()) == (1, [])
    assert "setup.sh demo" in result.stderr


@pytest.mark.parametrize("answer, installs", [(b"n\n", False), (b"\n", True)])
def test_a_terminal_is_asked_first(machine, answer, installs):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = machine.setup("demo", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert (result.returncode == 0, bool(machine.calls())) == (installs, installs)


def test_an_ordinary_user_needs_sudo(machine):
    machine.provide("id", "echo 1000")
    assert "no sudo" in machine.setup("demo").stderr
    machine.provide("sudo", f'echo sudo >>{machine.log}; exec "$@"')
    assert machine.setup("demo").returncode == 0
    assert [call.split()[0] for call in machine.calls()] == ["sudo", "apt-get"] * 2


@pytest.mark.parametrize("apt_status", [0, 100])
def test_servers_are_installed_without_leaving_a_service(machine, apt_status):
    machine.provide("apt-get", f"""case "$*" in *openssh-server*)
        echo "offline=$SYSTEMD_OFFLINE" >>{machine.log}; exit {apt_status} ;; esac""")
    machine.provide("update-rc.d", f'echo "$*" >>{machine.log}')
    machine.provide("service", f'[ $2 != status ] && echo "$*" >>{machine.log}')
    assert machine.setup("test").returncode == apt_status
    assert machine.calls() == ["offline=1", "etcd disable", "etcd stop", "ssh disable", "ssh stop"]


def test_a_service_that_ran_before_is_left_alone(machine):
    machine.provide("update-rc.d", f'echo "$*" >>{machine.log}')
    machine.provide("service", '[ "$*" != "ssh status" ]')
    assert machine.setup("test").returncode == 0
    assert [call for call in machine.calls() if "disable" in call] == ["ssh disable"]


def test_a_system_without_apt_is_told_what_it_needs(machine):
    (machine.directory / "apt-get").unlink()
    result = machine.setup("demo")
    assert "no apt" in result.stderr and "python3-zmq" in result.stderr


def test_an_unknown_list_is_wrong_usage(machine):
    assert machine.setup("everything").returncode == 2

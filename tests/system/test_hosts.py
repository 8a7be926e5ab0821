"""The test hosts do what the tests of clusters rely on."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import wait_until
from harness.hosts import MULTICAST

GROUP = "239.1.2.3"


@pytest.fixture(scope="module")
def lan(module_network):
    module_network.add("one", sshd=True)
    module_network.add("two", sshd=True)
    return module_network


def datagrams(host):
    with host.inside():
        made = host.closing(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    made.bind(("", 0))
    made.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP,
                    socket.inet_aton(GROUP) + socket.inet_aton(host.address))
    made.settimeout(60)
    return made


def arrivals(sender, receiver, address, count, heal):
    """How many of `count` datagrams arrive before one that is sent after `heal` is called."""
    out, into = datagrams(sender), datagrams(receiver)
    target = (address, into.getsockname()[1])
    for _ in range(count):
        out.sendto(b"counted", target)
    heal()
    out.sendto(b"last", target)
    return len(list(iter(lambda: into.recv(100), b"last")))


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_each_host_has_its_own_sshd_and_home(lan):
    for name in ("one", "two"):
        said = lan.operator.execute("ssh", "-F", lan.ssh_config, name, "uname -n; pwd").stdout
        assert said == f"{name}\n{lan.hosts[name].disk}\n"


def test_packets_are_lost_as_asked(lan):
    one, two = lan.hosts["one"], lan.hosts["two"]
    assert arrivals(one, two, two.address, 50, two.heal) == 50
    two.lose(50)
    assert 0 < arrivals(one, two, two.address, 100, two.heal) < 100
    for address, expected in ((GROUP, 0), (two.address, 50)):
        two.lose(100, MULTICAST)
        assert arrivals(one, two, address, 50, two.heal) == expected
    for sender, receiver, expected in ((one, two, 0), (two, one, 0), (lan.operator, two, 50)):
        two.cut_off(one)
        assert arrivals(sender, receiver, receiver.address, 50, two.heal) == expected
    two.cut_off()
    assert arrivals(lan.operator, two, two.address, 50, two.heal) == 0


def test_multicast_arrives_and_is_counted_on_the_wire(lan):
    one, two = lan.hosts["one"], lan.hosts["two"]
    before = one.bytes_sent
    assert arrivals(one, two, GROUP, 100, two.heal) == 100
    assert 4900 < one.bytes_sent - before < 6000


def test_a_host_is_paused_killed_and_wiped_with_all_its_processes(lan):
    host = lan.add("three", sshd=True)
    lan.operator.execute("ssh", "-F", lan.ssh_config, "three",
                         "touch file; setsid sleep 1000 >/dev/null 2>&1 &")
    (pid,) = wait_until(
        lambda: [pid for pid, words in host.commands().items() if words[:1] == ["sleep"]])
    host.pause()
    wait_until(lambda: state(pid) == "T")
    host.resume()
    wait_until(lambda: state(pid) == "S")
    host.kill()
    assert not Path(f"/proc/{pid}").exists() and (host.disk / "file").exists()
    host.wipe().boot()
    assert lan.operator.execute("ssh", "-F", lan.ssh_config, "three", "ls").stdout == ""


def test_clients_reach_an_agent_on_another_host(lan):
    one = lan.hosts["one"]
    one.process("up", "up", "--dir", "data", "--listen", one.address,
                "--insecure").start().wait_ready()
    weir = lan.operator.client(one)
    assert weir.rows("SELECT 1") == [("1",)]
    assert weir.requests().query("SELECT 2") == [(2,)]


def test_a_run_that_is_killed_leaves_no_process(lan, tmp_path):
    script = ("import sys, pathlib; from harness.hosts import Network\n"
              "host = Network(pathlib.Path(sys.argv[1])).add('one')\n"
              "host.execute('sh', '-c', 'setsid sleep 1000 >/dev/null 2>&1 &')\n"
              "host.pause(); print(*host.commands(), flush=True); input()")
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parent,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        pid = int(other.stdout.readline())
        other.kill()
    wait_until(lambda: not Path(f"/proc/{pid}").exists())

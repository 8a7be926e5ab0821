"""`weir cluster` over ssh, on three test hosts that each have an sshd."""

import re
import shutil
import subprocess
from collections import Counter
from datetime import datetime

import pytest

from harness import Up, wait_until
from harness.bus import EXAMPLE, RESULTS, find_data, load_tables, result
from harness.launching import parse_status

COPIES_PORT = 7407


class Site:
    """The hosts of the example's cluster files, and an operator who has a copy of those."""

    def __init__(self, network):
        self.ssh = ["--ssh", f"ssh -F {network.ssh_config}"]
        self.hosts = [network.add(f"bus{number}", sshd=True) for number in (1, 2, 3)]
        self.operator = network.operator
        shutil.copytree(EXAMPLE, self.operator.disk, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("*.keys"))

    def cluster(self, action, file, *args, **options):
        return self.operator.run("cluster", action, file, *args, *self.ssh, **options)

    def start_restart(self, *args):
        return self.operator.process("restart", "cluster", "restart", *args, *self.ssh).start()

    def column(self, column, file, status=0):
        rows = parse_status(self.cluster("status", file, status=status).stdout)
        return {f"{name} {role}": row[column] for (name, role), row in rows.items()}

    def client(self, host, keys):
        return self.operator.client(host, keys=self.operator.disk / keys)


@pytest.fixture
def site(network):
    yield Site(network)
    for log in sorted(network.directory.glob("*/weir-cluster/*.log")):
        print(f"--- {log}\n{log.read_text()[-3000:]}")


@pytest.fixture(scope="module")
def data(shared):
    return find_data(shared)


def all_results(weir):
    weir.sql("ALTER STREAM positions CLOSE WINDOWS; FLUSH")
    assert weir.rows("SELECT * FROM retained(weir.rejected)") == []
    return {name: Counter(result(weir, name)) for name in RESULTS}


@pytest.fixture(scope="module")
def one_agents_results(module_deploy, data):
    weir = module_deploy(Up).start()
    weir.sql((EXAMPLE / "bus.sql").read_text().replace("'a2'", "'a1'"))
    load_tables(weir, data)
    weir.pub("positions", *data.days, "--order-by", "timestamp")
    results = all_results(weir)
    weir.server.stop()
    assert all(len(rows) > 100 for rows in results.values())
    return results


def test_one_command_launches_the_bus_example_and_it_gives_one_agents_results(
        site, data, one_agents_results):
    said = site.cluster("up", "bus.cluster").stdout
    assert said == "ready: tcp://bus1:7400,tcp://bus2:7400,tcp://bus3:7400, with keys in bus.keys\n"
    site.operator.client(site.hosts[2]).run("sql", "-c", "SELECT 1", status=1)

    weir = site.client(site.hosts[2], "bus.keys")
    assert weir.rows("SELECT name, host FROM weir.agents ORDER BY 1") == [
        ("a1", "bus1"), ("a2", "bus2"), ("a3", "bus3")]
    load_tables(weir, data)
    weir.pub("positions", *data.days, "--order-by", "timestamp")
    assert all_results(weir) == one_agents_results

    site.cluster("down", "bus.cluster")
    for host in site.hosts:
        wait_until(lambda: len(host.commands()) == 1, "only sshd to be left")


def test_status_shows_a_host_that_is_gone_and_up_brings_it_back(site):
    site.cluster("up", "bus.cluster")
    lost = site.hosts[0]
    weir = site.client(lost, "bus.keys")
    weir.sql("INSERT INTO stops (stop_id) VALUES (7)")
    lost.kill()
    # Or ssh would wait for its own time-out.
    site.operator.execute("ip", "neighbour", "flush", "all")
    assert site.column("state", "bus.cluster", 1) == {
        "a1 agent": "unreachable", "a2 agent": "up", "a3 broker": "up", "a3 agent": "up",
        "a3 replicate": "up"}

    lost.boot()
    assert re.findall(r"(a\d): (.*)", site.cluster("up", "bus.cluster").stderr) == [
        ("a1", "the agent is up")]
    assert weir.rows("SELECT stop_id FROM stops") == [("7",)]


def test_restart_waits_for_the_copies_of_an_agent_that_is_back(site):
    site.cluster("up", "bus.cluster")
    weir = site.client(site.hosts[0], "bus.keys")
    in_sync = "SELECT in_sync FROM weir.partitions WHERE name = 'a1'"
    weir.sql("ALTER CTABLE stops SET (replicas = 3)")
    wait_until(lambda: weir.value(in_sync) == 3)
    site.hosts[1].lose(100, f"tcp dport {COPIES_PORT}")
    weir.sql("INSERT INTO stops (stop_id) VALUES (7)")

    restart = site.start_restart("bus.cluster", "a2").wait_for_stderr("a2: the agent is up")
    said = site.cluster("status", "bus.cluster", status=1).stderr
    assert "the copy of partition a1 on a2 is not in sync" in said
    assert restart.is_running
    site.hosts[1].heal()
    restart.wait()
    assert weir.value(in_sync) == 3


SPREAD_CLUSTER = """
sql = spread.sql
etcd = {etcd}
etcd_secret = keys/etcd.secret
multicast_interface = 10.77.0.0/24
multicast_group = 239.192.0.1
""" + "".join(f"[a{n}]\nhost = bus{n}\nroles = broker, agent\n" for n in (1, 2, 3))


def spread_out(script):
    """The example with every relation in three copies, and its positions and views in shards."""
    tables, views = script.split("CREATE STREAM positions")
    views = views.replace("agent = 'a1'", "shards = 3, shard_by = 'vehicle_id', replicas = 3", 1)
    return (tables.replace("agent = 'a1'", "replicas = 3, transport = 'multicast'")
            + "CREATE STREAM positions" + re.sub(r" WITH \(agent = 'a.'\)", "", views))


def start_etcd(host):
    url = f"http://{host.address}:2379"
    program = shutil.which("etcd") or pytest.skip("etcd is not installed")
    host.process("etcd", "--listen-client-urls", url, "--advertise-client-urls", url,
                 "--logger", "zap", "--log-level", "error", program=program).start()
    return url


def positions_in_order(data):
    header = data.days[0].read_bytes().splitlines(True)[0]
    rows = [row for day in data.days for row in day.read_bytes().splitlines(True)[1:]]
    return [header, *sorted(rows, key=lambda row: datetime.fromisoformat(
        row.split(b",")[1].decode()))]


def test_a_sharded_and_replicated_cluster_outlives_a_restart_under_load_and_a_wiped_host(
        site, data, one_agents_results):
    here = site.operator.disk
    (here / "spread.sql").write_text(spread_out((EXAMPLE / "bus.sql").read_text()))
    (here / "spread.cluster").write_text(SPREAD_CLUSTER.format(etcd=start_etcd(site.operator)))
    (here / "spread.keys").mkdir(0o700)
    (here / "spread.keys" / "etcd.secret").write_text("a secret that only the brokers have\n")
    site.cluster("up", "spread.cluster")
    before = site.column("pid", "spread.cluster")
    weir = site.client(site.hosts[0], "spread.keys")
    assert weir.value("SELECT count(DISTINCT agent) FROM weir.partitions"
                      " WHERE name LIKE 'shard%' AND in_sync = 3") == 3
    load_tables(weir, data)

    listener = weir.sub("late_buses")
    publisher = weir.spawn("pub", "positions", stdin=subprocess.PIPE)
    rows, feed = positions_in_order(data), publisher.popen.stdin

    def send(count):
        feed.write(b"".join(rows[:count]))
        feed.flush()
        del rows[:count]

    send(5000)
    wait_until(lambda: weir.value("SELECT count(*) FROM latest_positions"))
    restart = site.start_restart("spread.cluster")
    wait_until(lambda: send(len(rows) // 200) or not restart.is_running)
    restart.wait()
    send(len(rows))
    feed.close()
    publisher.wait()

    assert all_results(weir) == one_agents_results
    heard = listener.wait_for_lines(len(one_agents_results["late_buses"]))
    assert len(set(heard)) == len(heard) == len(one_agents_results["late_buses"])
    after = site.column("pid", "spread.cluster")
    assert len(after) == 6 and all(after[role] != pid for role, pid in before.items())

    site.hosts[0].wipe().boot()
    said = site.cluster("up", "spread.cluster").stderr
    assert "a1: copied weir" in said and "spread.sql has already run" in said
    assert all_results(weir) == one_agents_results

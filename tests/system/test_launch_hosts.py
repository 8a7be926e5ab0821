"""`weir cluster` over ssh, on three test hosts that each have an sshd."""

import re
import shutil
from collections import Counter

import pytest

from harness import Up, wait_until
from harness.bus import EXAMPLE, RESULTS, find_data, load_tables, result
from harness.launching import parse_status


class Site:
    """The hosts of the example's cluster files, and an operator who has a copy of those."""

    def __init__(self, network):
        self.network = network
        self.hosts = [network.add(f"bus{number}", sshd=True) for number in (1, 2, 3)]
        self.operator = network.operator
        shutil.copytree(EXAMPLE, self.operator.disk, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("*.keys"))

    def cluster(self, action, file, *args, **options):
        return self.operator.run("cluster", action, file, *args,
                                 "--ssh", f"ssh -F {self.network.ssh_config}", **options)

    def states(self, file, status=0):
        rows = parse_status(self.cluster("status", file, status=status).stdout)
        return {f"{name} {role}": row["state"] for (name, role), row in rows.items()}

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
    assert site.states("bus.cluster", 1) == {
        "a1 agent": "unreachable", "a2 agent": "up", "a3 broker": "up", "a3 agent": "up",
        "a3 replicate": "up"}

    lost.boot()
    assert re.findall(r"(a\d): (.*)", site.cluster("up", "bus.cluster").stderr) == [
        ("a1", "the agent is up")]
    assert weir.rows("SELECT stop_id FROM stops") == [("7",)]

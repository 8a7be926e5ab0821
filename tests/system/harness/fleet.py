"""Agents on test hosts, for what loses one of them, and a load that goes on meanwhile."""

import subprocess
import threading

from .hosts import HostClient
from .process import wait_until

AGENT_PORT, BROKER_PORT, ETCD_PORT = 7400, 7409, 2379
FAULTS = ["kill", "wipe", "pause", "cut_off"]


class Fleet(HostClient):
    """An agent on each of `hosts`, named as the host is, and a Client that knows all of them.

    The broker is on the operator's host. With `etcd`, the program, that is there instead, and each
    host has a broker.
    """

    def __init__(self, network, names=("one", "two", "three"), etcd=None):
        self.hosts = {name: network.add(name) for name in names}
        operator = network.operator
        super().__init__(operator, self.hosts[names[0]].address, AGENT_PORT, None)
        self.url = ",".join(f"tcp://{host.address}:{AGENT_PORT}" for host in self.hosts.values())
        homes = list(self.hosts.values()) if etcd else [operator]
        flags = ["--etcd", self._start_etcd(etcd)] if etcd else []
        self.brokers = {host.name: self._start(host, "broker", *flags) for host in homes}
        self.broker_url = ",".join(f"tcp://{host.address}:{BROKER_PORT}" for host in homes)
        self.agents = {name: self._start(host, "agent", "--name", name, "--broker", self.broker_url)
                       for name, host in self.hosts.items()}

    @staticmethod
    def _start(host, role, *flags):
        return host.process(role, role, "--dir", host.disk / role, "--listen", host.address,
                            "--insecure", *flags).start().wait_ready()

    def _start_etcd(self, program):
        url = f"http://{self.host.address}:{ETCD_PORT}"
        etcd = self.host.process(
            "etcd", "--data-dir", self.host.disk / "etcd", "--listen-client-urls", url,
            "--advertise-client-urls", url, program=program)
        etcd.start().wait_for_stderr("ready to serve client requests")
        return url

    def at(self, name):
        """A Client of that agent alone."""
        return self.host.client(self.hosts[name])

    def partition(self, name):
        """Its row of weir.partitions, or {} if there is no answer just now."""
        try:
            return self.objects(f"SELECT * FROM weir.partitions WHERE name = '{name}'")[0]
        except AssertionError:
            return {}

    def wait_until_whole(self):
        """Until every agent and partition is up, and every replica is in sync."""
        amiss = """SELECT name FROM weir.partitions WHERE state <> 'up' OR in_sync < replicas
                   UNION ALL SELECT name FROM weir.agents WHERE state <> 'up'"""
        for name in self.hosts:
            client = self.at(name)
            wait_until(lambda: client.sql(amiss, "--format", "csv", status=None).stdout == "name\n",
                       lambda: client.sql("SELECT * FROM weir.partitions", status=None))

    def strike(self, fault, name):
        """A host that is cut off can still be reached by clients."""
        host = self.hosts[name]
        if fault == "cut_off":
            host.cut_off(*(other for other in self.hosts.values() if other is not host))
            host.network.drop(host, f'iifname "{host.bridge_port}" ip daddr {self.host.address} '
                                    f"tcp dport {{ {BROKER_PORT}, {ETCD_PORT} }}")
        else:
            getattr(host, fault)()

    def mend(self, fault, name):
        host = self.hosts[name]
        if fault == "cut_off":
            host.heal()
        elif fault == "pause":
            host.resume()
        else:
            host.boot()
            if name in self.brokers:
                self.brokers[name].start()
            self.agents[name].start()


class Repeater:
    """Calls `step(n)` with `first`, `first` + 1 and so on, on a thread, until it is closed."""

    def __init__(self, step, first=0, pause_s=0.005):
        self.next = first
        self._failure = None
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[step, pause_s], daemon=True)
        self._thread.start()

    def _run(self, step, pause_s):
        try:
            while not self._is_over.wait(pause_s):
                step(self.next)
                self.next += 1
        except Exception as failure:
            self._failure = failure

    def close(self):
        self._is_over.set()
        self._thread.join()
        if self._failure:
            raise self._failure


class Feed(Repeater):
    """`weir pub` of the JSON lines that `line(n)` gives. close() waits for its end."""

    def __init__(self, client, topic, line, first=0):
        self.process = client.spawn("pub", topic, "--format", "json", stdin=subprocess.PIPE)
        super().__init__(lambda n: self._send(line(n)), first)

    def _send(self, text):
        self.process.popen.stdin.write(text.encode() + b"\n")
        self.process.popen.stdin.flush()

    def close(self):
        super().close()
        self.process.popen.stdin.close()
        self.process.wait()

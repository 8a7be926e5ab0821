"""A cluster with keys and multicast on test hosts, and events that can be told apart."""

import base64
import hashlib
import itertools
import json

from .client import parse_csv
from .process import run, wait_until

GROUP = "239.192.0.1"
AGENT_PORT, BROKER_PORT = 7400, 7409


def note(number, size):
    """Text that does not compress, so that it is in a frame as it is here."""
    noise = hashlib.shake_128(str(number).encode()).digest(size)
    return base64.b32encode(noise).decode()[:size]


class MulticastCluster:
    """The broker is on `first`, the host of the agent a1."""

    def __init__(self, network, name="first", flags=()):
        self.network = network
        self.first = network.add(name)
        self.keys = self.first.disk / "keys"
        run("keys", self.keys)
        self.env = {"WEIR_KEYS": str(self.keys),
                    "WEIR_URL": f"tcp://{self.first.address}:{AGENT_PORT}"}
        self.broker_url = f"tcp://{self.first.address}:{BROKER_PORT}"
        self.agents = {}
        self._names = itertools.count(1)
        self.start(self.first, "broker", "--dir", "broker", "--listen", self.first.address)
        self.add_agent("a1", self.first, *flags)

    def start(self, host, role, *args):
        return host.process(role, role, *args, env=self.env).start().wait_ready()

    def add_agent(self, name, host, *flags, port=AGENT_PORT, multicast=True):
        if multicast:
            flags = ("--multicast-interface", "10.77.0.0/24", "--multicast-group", GROUP, *flags)
        self.agents[name] = self.start(
            host, "agent", "--name", name, "--dir", name, "--port", port,
            "--listen", host.address, "--broker", self.broker_url, *flags)
        return self.agents[name]

    def run(self, *args, **options):
        """On the first host, so that no fault of the network touches it."""
        return self.first.run(*args, env=self.env, **options)

    def sql(self, script, **options):
        return self.run("sql", "--format", "csv", input=script, **options)

    def rows(self, query):
        return parse_csv(self.sql(query).stdout)[1:]

    def stream(self, options="transport = 'multicast'", name=None):
        name = name or f"notes{next(self._names)}"
        self.sql(f"CREATE STREAM {name} (n bigint, note text) WITH ({options})")
        return Notes(self, name)


class Notes:
    """A stream whose events are numbered from 0."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.sent = []

    def publish(self, count, size=100):
        fresh = [{"n": n, "note": note(n, size)}
                 for n in range(len(self.sent), len(self.sent) + count)]
        self.cluster.run("pub", self.name, "--format", "json",
                         input="".join(json.dumps(event) + "\n" for event in fresh))
        self.sent += fresh

    def subscribe(self, host, env=None):
        started = host.process("sub", "sub", self.name, "--from", "start",
                               env=env or self.cluster.env).start()
        return started.wait_for_stderr("subscribed")

    def check(self, *subscribers):
        """Each gets all that was published, once and in order."""
        for subscriber in subscribers:
            lines = subscriber.wait_for_lines(len(self.sent))
            assert [json.loads(line) for line in lines] == self.sent

    def figure(self, column):
        """Of weir.multicast."""
        ((text,),) = self.cluster.rows(
            f"SELECT {column} FROM weir.multicast WHERE topic = '{self.name}'")
        return text

    def listeners(self, columns):
        return self.cluster.rows(
            f"SELECT {columns} FROM weir.listeners WHERE topic = '{self.name}' ORDER BY 1")

    def await_states(self, *states):
        wanted = [(state,) for state in sorted(states)]
        wait_until(lambda: self.listeners("state") == wanted,
                   lambda: f"{states}, not {self.listeners('state, name, reason')}")

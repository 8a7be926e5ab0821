"""Weir on loopback, in a directory of its own. Both kinds are a Client of their first agent."""

import contextlib
import signal

from .client import Client
from .ports import Ports
from .process import Process

AGENT_PORTS = 10
BROKER_OFFSET = 9
CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL}


def report_on(processes):
    """Kills them, prints what each said, which pytest shows on failure, and fails on a crash."""
    crashed = []
    for each in reversed(processes):
        each.kill()
        said = each.all_stderr
        if said:
            print(f"--- {each.log.name}\n{said[-4000:]}")
        if each.popen and (each.popen.returncode in CRASHES or "Sanitizer" in said):
            crashed.append(each.log.name)
    assert not crashed, f"crashed: {', '.join(crashed)}"


class Deployment(Client):
    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data = directory / "data"
        self._processes = []
        self._resources = contextlib.ExitStack()
        super().__init__(self, self.closing(Ports()).first)
        self.broker_url = f"tcp://127.0.0.1:{self.port + BROKER_OFFSET}"
        self.names = []

    def closing(self, resource):
        return self._resources.enter_context(contextlib.closing(resource))

    def process(self, name, *args, **options):
        """A Process, not yet started, that is killed with the test."""
        made = Process(self.directory / f"{name}-{len(self._processes)}", *args, **options)
        self._processes.append(made)
        return made

    def at(self, name):
        """A Client of that agent."""
        return Client(self, self.port + AGENT_PORTS * self.names.index(name))

    def files(self, agent, partition=None):
        """The directory in which an agent keeps a partition: its own, unless another is named."""
        return self.data / agent / "partitions" / (partition or agent)

    def close(self):
        with self._resources:
            report_on(self._processes)


class Up(Deployment):
    """`weir up`, whose Process is `server`."""

    def start(self, *args, agents=None, wait=True):
        """Also starts it again on the same directory and port, with other arguments."""
        self.names = [f"a{number + 1}" for number in range(agents or 1)]
        children = ["--agents", agents] if agents else []
        self.server = self.process("up", "up", "--dir", self.data, "--port", self.port,
                                   *children, *args).start()
        if wait:
            self.server.wait_ready()
        return self

    def agent_pid(self, name):
        return self.value(f"SELECT pid FROM weir.agents WHERE name = '{name}'")


class Cluster(Deployment):
    """A broker and agents that the test runs itself: `broker` and `agents[name]` are Processes."""

    def __init__(self, directory):
        super().__init__(directory)
        self.agents = {}
        self.broker = self.process("broker", "broker", "--dir", self.data / "broker",
                                   "--port", self.port + BROKER_OFFSET)

    def add_agent(self, name, *args, start=True):
        """Its directory is `data / name`. There are ports for nine."""
        self.names.append(name)
        self.agents[name] = agent = self.process(
            name, "agent", "--name", name, "--dir", self.data / name, "--broker", self.broker_url,
            "--port", self.at(name).port, *args)
        return agent.start().wait_ready() if start else agent

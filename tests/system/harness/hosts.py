"""Test hosts, made of namespaces, on a private network that has no way out.

    def test_rows_survive_a_host(network):
        one, two = network.add("one"), network.add("two")
        broker = one.process("broker", "broker", "--dir", one.disk / "broker", ...).start()
        weir = network.operator.client(two, 7400)
        two.kill()

The namespaces have no names. Each set is held by a process that ends when its standard input does,
and takes the host's processes with it. So runs cannot collide, and one that is killed leaves
nothing. The bridge and its nftables rules are in such a set too.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
from pathlib import Path

import zmq

from .client import Client, Requests
from .deployment import report_on
from .drivers import dsn
from .process import TIMEOUT_S, WEIR, Process, environment

SUBNET = "10.77.0"
MULTICAST = "ip daddr 224.0.0.0/4"
SSHD = "/usr/sbin/sshd"
# Where an ordinary user's PATH, kept by su or sudo, would not find ip and nft.
ADMIN_PATH = {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}

_libc = ctypes.CDLL(None, use_errno=True)


def why_no_hosts():
    """Why this machine cannot make hosts, or None if it can."""
    if os.geteuid() != 0:
        return "test hosts need root"
    for program in ("ip", "nft", "ssh", SSHD):
        if not shutil.which(program, path=ADMIN_PATH["PATH"]):
            return f"test hosts need {program}"
    tried = subprocess.run(["unshare", "--net", "--pid", "--fork", "--mount-proc", "true"],
                           capture_output=True, text=True, check=False)
    return f"test hosts need namespaces: {tried.stderr.strip()}" if tried.returncode else None


def _enter(namespace):
    if _libc.setns(namespace.fileno(), 0) != 0:
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")


class _Namespaces:
    """Of the network, processes, mounts and host name. `pid` is that of their first process."""

    def __init__(self):
        # With SIGCHLD ignored, cat leaves no zombies of the orphans that it inherits.
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc",
             "env", "--ignore-signal=CHLD", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0)
        self._keeper.stdin.write(b"\n")
        assert self._keeper.stdout.read(1), "unshare failed"
        keeper = self._keeper.pid
        self.pid = int(Path(f"/proc/{keeper}/task/{keeper}/children").read_text())

    @contextlib.contextmanager
    def entered(self, *kinds):
        with contextlib.ExitStack() as stack:
            for kind in kinds:
                ours = stack.enter_context(open(f"/proc/thread-self/ns/{kind}"))
                _enter(stack.enter_context(open(f"/proc/{self.pid}/ns/{kind}")))
                stack.callback(_enter, ours)
            yield

    def prefix(self, directory):
        """For a command that is started within entered("pid"). It keeps its process id."""
        return ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount",
                "env", f"--chdir={directory}"]

    def execute(self, *command, directory="/", input="", status=0, env=None):
        with self.entered("pid"):
            done = subprocess.run(
                [*self.prefix(directory), *map(str, command)], input=input, capture_output=True,
                text=True, env=environment(ADMIN_PATH | (env or {})), timeout=TIMEOUT_S,
                check=False)
        assert status in (None, done.returncode), \
            f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def pids(self):
        """Of all processes but the first, as this process numbers them."""
        ours, found = os.readlink(f"/proc/{self.pid}/ns/pid"), set()
        for entry in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{entry}/ns/pid") == ours:
                    found.add(int(entry))
        return found - {self.pid}

    def signal_all(self, number):
        """Also those that are forked meanwhile."""
        signalled = set()
        while fresh := self.pids() - signalled:
            for pid in fresh:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
            signalled |= fresh

    def close(self):
        """The caller has waited for the processes that it started inside."""
        self._keeper.communicate(timeout=TIMEOUT_S)


class HostProcess(Process):
    """A Process on a host, in its `disk`. It can be started again after the host's boot()."""

    def __init__(self, host, *args, **options):
        super().__init__(*args, **options)
        self.host = host
        self.command = self.args

    def start(self):
        namespaces = self.host.namespaces
        self.args = [*namespaces.prefix(self.host.disk), *self.command]
        with namespaces.entered("pid"):
            return super().start()


class HostClient(Client):
    """A Client that runs on `host`, of the agent at an address and port."""

    def __init__(self, host, address, port, keys):
        super().__init__(host, port)
        self.host = host
        self._keys = ["--keys", keys] if keys else []
        self.url = f"tcp://{address}:{port}"
        self.dsn = dsn(self.postgres_port).replace("127.0.0.1", address)

    def run(self, *args, **options):
        namespaces = self.host.namespaces
        prefix = namespaces.prefix(options.pop("cwd", self.host.disk))
        with namespaces.entered("pid"):
            return super().run(*args, *self._keys, prefix=prefix, **options)

    def spawn(self, *args, **options):
        return super().spawn(*args, *self._keys, **options)

    def requests(self):
        return self.host.closing(Requests(self.url, self.host.zmq))


class Host:
    """It has `name`, `address` on its interface eth0, and `disk`, which is also its user's home.

    Its processes, ports, /run and host name are its own, and it knows the other hosts by name. It
    sees the machine's files. The process ids that its programs report mean nothing outside it.
    """

    def __init__(self, network, name, number):
        self.network = network
        self.name = name
        self.address = f"{SUBNET}.{number}"
        self.disk = network.directory / name
        self.disk.mkdir()
        self.closing = network.closing
        self.bridge_port = f"port{number}"
        self.namespaces = None
        self._mac = f"02:00:00:00:00:{number:02x}"
        self._processes = []
        self._sshd = None
        self._zmq = None

    # Running things

    def process(self, name, *args, **options):
        """`weir ARGS`, or `program=` another, as a Process that is not yet started."""
        log = self.network.directory / f"{self.name}-{name}-{len(self._processes)}"
        made = HostProcess(self, log, *args, **options)
        self._processes.append(made)
        self.network.processes.append(made)
        return made

    def execute(self, *command, **options):
        """Runs any program to its end. It takes `input`, `env`, `directory` and `status`."""
        return self.namespaces.execute(*command, **{"directory": self.disk} | options)

    def run(self, *args, **options):
        """Runs `weir ARGS` to its end."""
        return self.execute(WEIR, *args, **options)

    def inside(self):
        """A context in which this thread's new sockets and processes are on the host's network.

        Sockets stay there afterwards. Reach other hosts by address, and use `zmq` for ZeroMQ.
        """
        return self.namespaces.entered("net", "uts")

    @property
    def zmq(self):
        """A ZeroMQ context whose sockets are on this host."""
        if not self._zmq:
            self._zmq = zmq.Context()
            with self.inside():
                # The first socket starts the threads that make the connections.
                self._zmq.socket(zmq.PAIR).close()
        return self._zmq

    def client(self, server, port=7400, keys=None):
        """A Client that runs here, of the agent on the host `server`. Its commands get `keys`."""
        return HostClient(self, server.address, port, keys)

    def start_sshd(self):
        """Lets in `ssh -F network.ssh_config NAME`, from now on and after each boot()."""
        self._sshd = self._sshd or self.process(
            "sshd", "-D", "-e", "-f", self.network.sshd_config, program=SSHD)
        self._sshd.start().wait_for_stderr("Server listening")
        return self

    # Faults

    def boot(self):
        """Starts the host, with no process but its sshd. add() has done so once."""
        self.namespaces = _Namespaces()
        self.network.configure("ip", "-batch", "-", input=(
            f"link add {self.bridge_port} type veth"
            f" peer name eth0 address {self._mac} netns {self.namespaces.pid}\n"
            f"link set {self.bridge_port} addrgenmode none\n"
            f"link set {self.bridge_port} master bridge0 up\n"))
        # One segment a packet, so that loss and byte counts are those of a wire.
        self.execute("sh", "-ec", """
            echo "$1" >/proc/sys/kernel/hostname
            mount --no-mtab -t tmpfs tmpfs /run
            mkdir -m 755 /run/sshd
            mount --no-mtab --bind "$2" /etc/hosts
            mount --no-mtab --bind "$3" /etc/passwd
            ip -batch -""", "sh", self.name, self.network.hosts_file, self._passwd(), input=(
            "link set lo up\n"
            "link set eth0 addrgenmode none gso_max_segs 1\n"
            "link set eth0 up\n"
            f"address add {self.address}/24 dev eth0\n"
            "route add 224.0.0.0/4 dev eth0\n"))
        return self.start_sshd() if self._sshd else self

    def _passwd(self):
        path = self.network.directory / f"{self.name}.passwd"
        path.write_text(f"tester:*:0:0::{self.disk}:/bin/sh\n"
                        "sshd:*:100:65534::/run/sshd:/bin/false\n")
        return path

    def kill(self):
        """Ends it at once, as a cut of power looks to the others: no connection is closed."""
        if not self.namespaces:
            return
        self.network.configure("ip", "link", "delete", self.bridge_port)
        self.namespaces.signal_all(signal.SIGKILL)
        for each in self._processes:
            each.kill()
        if self._zmq:
            self._zmq.destroy(linger=0)
        self.namespaces.close()
        self.namespaces = self._zmq = None

    def wipe(self):
        """Kills it and empties its disk."""
        self.kill()
        shutil.rmtree(self.disk)
        self.disk.mkdir()
        return self

    def pause(self):
        """Stops all its processes. Its kernel still takes connections and acknowledges packets."""
        self.namespaces.signal_all(signal.SIGSTOP)

    def resume(self):
        self.namespaces.signal_all(signal.SIGCONT)

    def cut_off(self, *others):
        """Silently drops all between it and those hosts, or all hosts, until heal()."""
        here = f'"{self.bridge_port}"'
        for there in [f'"{other.bridge_port}"' for other in others] or ['"port*"']:
            self.network.drop(self, f"iifname {here} oifname {there}")
            self.network.drop(self, f"iifname {there} oifname {here}")

    def lose(self, percent, only=""):
        """Drops that share of the packets on their way to it, until heal().

        `only` is a match of nftables, such as MULTICAST or "tcp dport 7409".
        """
        chance = f"numgen random mod 10000 < {round(percent * 100)}" if percent < 100 else ""
        self.network.drop(self, f'oifname "{self.bridge_port}" {only} {chance}')

    def heal(self):
        """Undoes its cut_off() and lose()."""
        self.network.stop_dropping(self)

    # Measures

    @property
    def bytes_sent(self):
        """On the wire since boot(), with the headers of Ethernet."""
        lines = Path(f"/proc/{self.namespaces.pid}/net/dev").read_text().splitlines()
        (counters,) = [line.split(":")[1].split() for line in lines if "eth0:" in line]
        return int(counters[8])

    def commands(self):
        """The arguments of each of its processes, by the id that os.kill() takes here."""
        found = {}
        for pid in self.namespaces.pids():
            with contextlib.suppress(OSError):
                found[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
        return found


class Network:
    """`hosts` by name. `operator` is one more, for the test's clients."""

    def __init__(self, directory):
        self.directory = directory
        self.hosts = {}
        self.processes = []
        self.hosts_file = directory / "hosts"
        self.hosts_file.write_text("127.0.0.1 localhost\n")
        self.ssh_config, self.sshd_config = _configure_ssh(directory / "ssh")
        self._drops = []
        self._resources = contextlib.ExitStack()
        self._switch = _Namespaces()
        # Without snooping, the bridge floods multicast from the first packet on.
        self.configure("ip", "-batch", "-", input=(
            "link add bridge0 type bridge mcast_snooping 0\n"
            "link set bridge0 addrgenmode none\n"
            "link set bridge0 up\n"))
        self.operator = self.add("operator")

    def add(self, name, sshd=False):
        host = self.hosts[name] = Host(self, name, len(self.hosts) + 1)
        with self.hosts_file.open("a") as file:
            file.write(f"{host.address} {name}\n")
        host.boot()
        return host.start_sshd() if sshd else host

    def closing(self, resource):
        return self._resources.enter_context(contextlib.closing(resource))

    def configure(self, *command, input=""):
        """Runs ip or nft where the bridge is."""
        done = subprocess.run(["nsenter", f"--target={self._switch.pid}", "--net", *command],
                              input=input, capture_output=True, text=True, check=False,
                              env=environment(ADMIN_PATH), timeout=TIMEOUT_S)
        assert done.returncode == 0, f"{command} failed on\n{input}\n{done.stderr}"

    def drop(self, host, match):
        self._set_drops([*self._drops, (host, match)])

    def stop_dropping(self, host):
        self._set_drops([drop for drop in self._drops if drop[0] is not host])

    def _set_drops(self, drops):
        """ARP passes, so that a network that is healed works at once."""
        self._drops = drops
        rules = "".join(f"ether type ip {match} drop\n" for _, match in drops)
        self.configure("nft", "-f", "-", input=(
            "table bridge faults\ndelete table bridge faults\n"
            "table bridge faults {\nchain forward {\ntype filter hook forward priority 0\n"
            f"{rules}}}\n}}\n"))

    def close(self):
        """Prints what each process but sshd said, and fails on a crash."""
        self._resources.close()
        for host in self.hosts.values():
            host.kill()
        self._switch.close()
        report_on([each for each in self.processes if each.command[0] != SSHD])


def _configure_ssh(directory):
    """The files for ssh and sshd, with keys of their own. Neither reads the machine's."""
    directory.mkdir()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key],
                       check=True)
    (directory / "known_hosts").write_text("* " + (directory / "host.pub").read_text())
    (directory / "ssh_config").write_text(
        f'User tester\nIdentityFile "{directory}/user"\nIdentitiesOnly yes\nIdentityAgent none\n'
        f'UserKnownHostsFile "{directory}/known_hosts"\nGlobalKnownHostsFile /dev/null\n'
        "BatchMode yes\nKexAlgorithms curve25519-sha256\n")
    (directory / "sshd_config").write_text(
        f'HostKey "{directory}/host"\nAuthorizedKeysFile "{directory}/user.pub"\n'
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nAddressFamily inet\n")
    return directory / "ssh_config", directory / "sshd_config"

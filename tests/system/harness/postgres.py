"""A real PostgreSQL of the tests' own: the judge of answers, and the other end of connectors."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .client import parse_csv
from .ports import Ports
from .process import TIMEOUT_S, die_with_parent, wait_until

SETTINGS = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC", "fsync=off",
            "synchronous_commit=off", "full_page_writes=off", "jit=off", "work_mem=64MB",
            "password_encryption=scram-sha-256"]
# A commit is written before it is acknowledged, so it outlives a kill even without fsync.
LOGICAL = ["wal_level=logical", "synchronous_commit=on", "max_replication_slots=40",
           "max_wal_senders=40"]
ACCESS = """
host all postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""
PASSWORD = "hush-4-hush"


def find_programs():
    """The directory of the server's programs: $WEIR_POSTGRES, or the newest one's, or None."""
    if chosen := os.environ.get("WEIR_POSTGRES"):
        return Path(chosen).resolve()
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"),
                   key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


def _living():
    """The parent of each process that has not ended, by pid."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


class Server:
    """In UTC and with the C collation, which are Weir's. `settings` are like "fsync=on"."""

    def __init__(self, programs, settings=()):
        self.programs = programs
        self.settings = [*SETTINGS, *settings]
        self.starts = 0
        self._directory = Path(tempfile.mkdtemp(prefix="weir-postgres-"))
        self._ports = Ports()
        self._databases = 0
        self.port = self._ports.first
        self.data = self._directory / "data"
        self._account = {"cwd": self._directory}
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(self._directory, "nobody")
            self._account |= {"user": "nobody", "group": "nogroup", "extra_groups": []}
        subprocess.run([programs / "initdb", "-D", self.data, "-U", "postgres", "-A", "trust",
                        "-E", "UTF8", "--locale=C", "--no-sync"],
                       stdout=subprocess.DEVNULL, check=True, **self._account)
        (self.data / "pg_hba.conf").write_text(ACCESS)
        self.version = int((self.data / "PG_VERSION").read_text())
        self.start()

    @property
    def log(self):
        """Of the latest start."""
        return (self._directory / "log").read_text(errors="replace")

    @property
    def is_running(self):
        return self._process.poll() is None

    def start(self, *settings):
        """On the same port. `settings` hold until it stops."""
        self.starts += 1
        with open(self._directory / "log", "wb") as out:
            self._process = subprocess.Popen(
                [self.programs / "postgres", "-D", self.data, "-p", str(self.port),
                 *(f"--{setting}" for setting in [*self.settings, *settings])],
                stdout=out, stderr=out, preexec_fn=die_with_parent, **self._account)
        wait_until(lambda: "ready to accept connections" in self.log or not self.is_running,
                   lambda: f"PostgreSQL:\n{self.log}")
        assert self.is_running, f"PostgreSQL did not start:\n{self.log}"

    def stop(self):
        """A fast shutdown, which waits for subscribers to confirm what they were sent."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait(TIMEOUT_S)

    def kill(self):
        """SIGKILL for all of its processes."""
        if not self.is_running:
            return
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no more of them
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = {pid for pid, parent in _living().items() if parent == self._process.pid}
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait(TIMEOUT_S)
        wait_until(lambda: children.isdisjoint(_living()), "PostgreSQL's processes to end")

    def restart(self, *settings, cleanly=False):
        if cleanly:
            self.stop()
        self.kill()
        self.start(*settings)

    def database(self):
        """A new, empty one."""
        self._databases += 1
        name = f"test{self._databases}"
        with contextlib.closing(Postgres(self, "postgres")) as first:
            first.sql(f"CREATE DATABASE {name}")
        return Postgres(self, name)

    def drop(self, database):
        """With its slots, even if something is still connected."""
        database.close()
        if not self.is_running:
            self.start()
        with contextlib.closing(Postgres(self, "postgres")) as first:
            first.sql(f"ALTER DATABASE {database.name} ALLOW_CONNECTIONS false")
            wait_until(lambda: not first.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                [database.name]), "the database's sessions to end")
            first.sql(f"DROP DATABASE {database.name} WITH (FORCE)")

    def close(self):
        if self._process.poll() == -signal.SIGKILL:
            self.start()  # which frees the shared memory that was left
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(TIMEOUT_S)
        self._ports.close()
        shutil.rmtree(self._directory)


class Postgres:
    """One database. `dsn` is for its superuser, who needs no password."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.dsn = self.dsn_for("postgres")
        self._connection = None
        self._made_at_start = 0

    def dsn_for(self, user, password=None):
        dsn = f"host=127.0.0.1 port={self.server.port} user={user} dbname={self.name}"
        return f"{dsn} password={password}" if password else dsn

    def role(self, attributes="REPLICATION"):
        """The name of a new role that logs in with PASSWORD, and owns nothing."""
        name = f"{self.name}_role{self.sql('SELECT count(*) FROM pg_roles')[0][0]}"
        self.sql(f"CREATE ROLE {name} LOGIN {attributes} PASSWORD '{PASSWORD}'")
        return name

    def session(self):
        """Another connection, such as for a transaction that stays open. Close it."""
        return Postgres(self.server, self.name)

    @property
    def connection(self):
        """psycopg2's, with autocommit. It is made anew after a restart of the server."""
        import psycopg2  # only tests that use PostgreSQL need it
        if self._made_at_start != self.server.starts or self._connection.closed:
            self.close()
            self._connection = psycopg2.connect(self.dsn)
            self._connection.autocommit = True
            self._made_at_start = self.server.starts
        return self._connection

    def close(self):
        if self._connection:
            self._connection.close()

    def value(self, query, params=None):
        """The only value of the only row."""
        ((result,),) = self.sql(query, params)
        return result

    def slots(self):
        """The names of this database's replication slots."""
        return [name for name, in self.sql("SELECT slot_name FROM pg_replication_slots "
                                           "WHERE database = current_database() ORDER BY 1")]

    def sql(self, script, params=None):
        """Returns the last statement's rows as Python values, if it has any."""
        with self.connection.cursor() as cursor:
            cursor.execute(script, params)
            return None if cursor.description is None else cursor.fetchall()

    def csv(self, query):
        """What `weir sql --format csv` should print."""
        out = io.StringIO()
        with self.connection.cursor() as cursor:
            cursor.copy_expert(f"COPY ({query.strip().rstrip(';')}\n) TO STDOUT CSV HEADER", out)
        return out.getvalue()

    def rows(self, query):
        """As tuples of text forms, with None for NULL, like Client.rows()."""
        return parse_csv(self.csv(query))[1:]

    def load(self, table, file):
        """From an open CSV file with a header. `table` may list columns: "t (a, b)"."""
        with self.connection.cursor() as cursor:
            cursor.copy_expert(f"COPY {table} FROM STDIN CSV HEADER", file)

"""A real PostgreSQL of the tests' own, as the judge of answers."""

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
            "synchronous_commit=off", "full_page_writes=off", "jit=off", "work_mem=64MB"]


def find_programs():
    """The directory of the newest server's programs, or None."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"),
                   key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


class Server:
    """In UTC and with the C collation, which are Weir's."""

    def __init__(self, programs):
        self._directory = Path(tempfile.mkdtemp(prefix="weir-postgres-"))
        self._ports = Ports()
        self._databases = 0
        self.port = self._ports.first
        account = {"cwd": self._directory}
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(self._directory, "nobody")
            account |= {"user": "nobody", "group": "nogroup", "extra_groups": []}
        data, log = self._directory / "data", self._directory / "log"
        subprocess.run([programs / "initdb", "-D", data, "-U", "postgres", "-A", "trust",
                        "-E", "UTF8", "--locale=C", "--no-sync"],
                       stdout=subprocess.DEVNULL, check=True, **account)
        with open(log, "wb") as out:
            self._process = subprocess.Popen(
                [programs / "postgres", "-D", data, "-p", str(self.port),
                 *(f"--{setting}" for setting in SETTINGS)],
                stdout=out, stderr=out, preexec_fn=die_with_parent, **account)
        wait_until(lambda: "ready to accept connections" in log.read_text(),
                   lambda: f"PostgreSQL:\n{log.read_text()}")

    def database(self):
        """A new, empty one."""
        self._databases += 1
        name = f"test{self._databases}"
        first = Postgres(self.port, "postgres")
        first.sql(f"CREATE DATABASE {name}")
        first.close()
        return Postgres(self.port, name)

    def close(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(TIMEOUT_S)
        self._ports.close()
        shutil.rmtree(self._directory)


class Postgres:
    """One database. `connection` is psycopg2's, with autocommit."""

    def __init__(self, port, name):
        import psycopg2  # only tests that use PostgreSQL need it
        self.dsn = f"host=127.0.0.1 port={port} user=postgres dbname={name}"
        self.connection = psycopg2.connect(self.dsn)
        self.connection.autocommit = True

    def close(self):
        self.connection.close()

    def sql(self, script, params=None):
        """Returns the last statement's rows as Python values, if it has any."""
        with self.connection.cursor() as cursor:
            cursor.execute(script, params)
            return cursor.fetchall() if cursor.description else None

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

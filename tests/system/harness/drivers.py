"""The stock PostgreSQL clients, against a port on loopback: Weir's, or a real server's.

    assert "trades" in psql(port, r"\\dt").stdout
    with contextlib.closing(odbc(port, UseDeclareFetch=1, Fetch=10)) as connection: ...
    lines = java(PROGRAMS / "Metadata.java", port, "tables").stdout.splitlines()
"""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from .process import TIMEOUT_S, die_with_parent

HOST = "127.0.0.1"
USER = DATABASE = "weir"
PROGRAMS = Path(__file__).resolve().parents[1] / "programs"
JDBC_JAR = "/usr/share/java/postgresql.jar"
# These programs end before a second compiler or a parallel collector would pay.
JVM_OPTIONS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8",
               "-Duser.timezone=UTC"]


def environment():
    """Without the PGHOST, PGOPTIONS and so on of whoever runs the tests."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PG")}
    return inherited | {"LC_ALL": "C.UTF-8"}


def _run(command, input, status):
    done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8",
                          env=environment(), timeout=TIMEOUT_S, preexec_fn=die_with_parent,
                          check=False)
    assert status in (None, done.returncode), \
        f"{' '.join(command)[:500]} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def dsn(port, user=USER, database=DATABASE):
    """For psql and both psycopgs."""
    return f"host={HOST} port={port} user={user} dbname={database}"


def psql_command(port, *options, **login):
    """For subprocess.Popen, with environment(). `login` is dsn()'s `user` and `database`."""
    return ["psql", "--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=1", *options,
            dsn(port, **login)]


def psql(port, *commands, options=(), input="", status=0, **login):
    """Runs each command as with -c, or else `input` as a script. Checks the exit status unless
    `status` is None."""
    each = [f"--command={command}" for command in commands]
    return _run(psql_command(port, *options, *each, **login), input, status)


@functools.cache
def odbc_driver():
    """The driver manager takes a path for a name, so nothing has to be registered."""
    found = sorted(Path("/usr/lib").glob("*/odbc/psqlodbcw.so"))
    assert found, "psqlODBC is not installed; its package is odbc-postgresql"
    return found[0]


def odbc(port, user=USER, database=DATABASE, autocommit=True, **settings):
    """A pyodbc connection. `settings` are psqlODBC's, such as UseDeclareFetch=1."""
    import pyodbc  # only tests that use ODBC need it
    pyodbc.pooling = False  # so that close() closes
    settings = {"Driver": odbc_driver(), "Server": HOST, "Port": port, "Database": database,
                "Uid": user, "CommLog": 0, "Debug": 0, **settings}
    return pyodbc.connect(";".join(f"{name}={text}" for name, text in settings.items()),
                          autocommit=autocommit)


def jdbc_url(port, user=USER, database=DATABASE):
    return f"jdbc:postgresql://{HOST}:{port}/{database}?user={user}"


@functools.cache
def _compiled(source):
    """A directory with its classes, which goes when the tests end."""
    classes = tempfile.TemporaryDirectory(prefix="weir-java-")
    _run(["javac", *(f"-J{option}" for option in JVM_OPTIONS), "-cp", JDBC_JAR,
          "-d", classes.name, str(source)], "", 0)
    return classes


def java_command(source, port, *args, **login):
    """Compiles a program of one file, once. Its first argument is the JDBC URL."""
    return ["java", *JVM_OPTIONS, "-cp", f"{_compiled(source).name}:{JDBC_JAR}", Path(source).stem,
            jdbc_url(port, **login), *map(str, args)]


def java(source, port, *args, input="", status=0, **login):
    """Runs it to its end, and checks the exit status unless `status` is None."""
    return _run(java_command(source, port, *args, **login), input, status)

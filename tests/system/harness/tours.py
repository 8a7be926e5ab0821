"""What an application does, in each stock client's own way. Every class has these methods:

tables()                     the names in schema public
look_up(sql, ids)            a row for each id, as text joined by "|", from one statement
fetch(sql, size)             yields the first column, through a cursor with batches of that size
write(sql, ids, text, end)   runs it for each (id, text) in a transaction, and commits or rolls back
cancel(sql)                  cancels an endless query; gives its SQLSTATE, then SELECT 1's answer

A parameter is written as ? in `sql`.
"""

import asyncio
import contextlib
import itertools
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import psycopg
import psycopg2

from . import drivers
from .process import TIMEOUT_S, die_with_parent, wait_until

TABLES = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"


def joined(row):
    return "|".join(map(str, row))


def numbered(sql):
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


@contextlib.contextmanager
def running(command, **pipes):
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", **pipes,
                          env=drivers.environment(), preexec_fn=die_with_parent) as process:
        watchdog = threading.Timer(TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def numbers_printed(command):
    with running(command) as process:
        yield from map(int, process.stdout)
        assert process.wait(TIMEOUT_S) == 0


class Psql:
    BARE = ["--no-align", "--tuples-only", "--quiet"]

    def __init__(self, port):
        self.port = port

    def close(self):
        pass

    def _lines(self, script, *options):
        return drivers.psql(self.port, input=script,
                            options=[*self.BARE, *options]).stdout.splitlines()

    def _unbuffered(self, *options):
        return ["stdbuf", "-oL", *drivers.psql_command(self.port, *self.BARE, *options)]

    def tables(self):
        return [line.split("|")[1] for line in self._lines(r"\dt")]

    def look_up(self, sql, ids):
        calls = "".join(f"EXECUTE look_up({id});" for id in ids)
        return self._lines(f"PREPARE look_up AS {numbered(sql)}; {calls}")

    def fetch(self, sql, size):
        """Unaligned, psql would end a row's line only when the next row comes."""
        return numbers_printed(self._unbuffered("--csv", f"--set=FETCH_COUNT={size}",
                                                f"--command={sql}"))

    def write(self, sql, ids, text, end):
        calls = "".join(f"EXECUTE put({id}, :'text');" for id in ids)
        self._lines(f"PREPARE put AS {numbered(sql)}; BEGIN; {calls} {end};", f"--set=text={text}")

    def cancel(self, sql):
        """After a signal psql prints no more tables, but still copies."""
        command = self._unbuffered("--set=VERBOSITY=sqlstate", "--set=ON_ERROR_STOP=0",
                                   f"--command=COPY ({sql}) TO STDOUT",
                                   "--command=COPY (SELECT 1) TO STDOUT")
        with running(command, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=TIMEOUT_S)
        return errors.split()[-1], int(output)


class Jdbc:
    SOURCE = drivers.PROGRAMS / "Tour.java"

    def __init__(self, port):
        self.port = port

    def close(self):
        pass

    def _lines(self, *args):
        return drivers.java(self.SOURCE, self.port, *args).stdout.splitlines()

    def tables(self):
        return [name for name in self._lines("tables") if not name.endswith("_pkey")]

    def look_up(self, sql, ids):
        return self._lines("look_up", sql, ",".join(map(str, ids)))

    def fetch(self, sql, size):
        return numbers_printed(drivers.java_command(self.SOURCE, self.port, "fetch", sql, size))

    def write(self, sql, ids, text, end):
        self._lines("write", sql, text, ",".join(map(str, ids)), end)

    def cancel(self, sql):
        state, answer = self._lines("cancel", sql)
        return state, int(answer)


class DbApi:
    """What Python's database interface makes the same for three of them."""
    MARK = "%s"

    def close(self):
        self.connection.close()

    def _rows(self, sql, *parameters):
        cursor = self.connection.cursor()
        cursor.execute(sql.replace("?", self.MARK), parameters)
        return cursor.fetchall()

    def tables(self):
        return [name for (name,) in self._rows(TABLES)]

    def look_up(self, sql, ids):
        return [joined(row) for id in ids for row in self._rows(sql, id)]

    def fetch(self, sql, size):
        cursor = self.connection.cursor("batches")
        cursor.itersize = size
        cursor.execute(sql)
        return (row[0] for row in cursor)

    def write(self, sql, ids, text, end):
        self.connection.cursor().executemany(sql.replace("?", self.MARK),
                                             [(id, text) for id in ids])
        getattr(self.connection, end)()

    def _send_cancel(self, cursor):
        self.connection.cancel()

    def cancel(self, sql):
        cursor = self.connection.cursor()
        with ThreadPoolExecutor(1) as thread:
            query = thread.submit(cursor.execute, sql)
            # One that comes before the query does nothing.
            wait_until(lambda: query.done() or self._send_cancel(cursor))
        self.connection.rollback()
        return self._state_of(query.exception()), self._rows("SELECT 1")[0][0]


class Psycopg2(DbApi):
    def __init__(self, port):
        self.connection = psycopg2.connect(drivers.dsn(port))

    def _state_of(self, failure):
        return failure.pgcode


class Psycopg3(DbApi):
    def __init__(self, port):
        self.connection = psycopg.connect(drivers.dsn(port))

    def _state_of(self, failure):
        return failure.sqlstate


class Odbc(DbApi):
    MARK = "?"

    def __init__(self, port):
        self.port = port
        self.connection = drivers.odbc(port, autocommit=False)

    def tables(self):
        return [row.table_name for row in self.connection.cursor().tables(schema="public")]

    def fetch(self, sql, size):
        self.connection.close()
        self.connection = drivers.odbc(self.port, UseDeclareFetch=1, Fetch=size)
        return (row[0] for row in self.connection.execute(sql))

    def _send_cancel(self, cursor):
        cursor.cancel()

    def _state_of(self, failure):
        return failure.args[0]


class Asyncpg:
    def __init__(self, port):
        self.loop = asyncio.new_event_loop()
        self.connection = self._wait(asyncpg.connect(host=drivers.HOST, port=port,
                                                     user=drivers.USER))

    def close(self):
        self._wait(self.connection.close())
        self.loop.close()

    def _wait(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, TIMEOUT_S))

    def tables(self):
        return [name for (name,) in self._wait(self.connection.fetch(TABLES))]

    def look_up(self, sql, ids):
        return [joined(self._wait(self.connection.fetchrow(numbered(sql), id))) for id in ids]

    def fetch(self, sql, size):
        self._wait(self.connection.transaction().start())
        rows = aiter(self.connection.cursor(sql, prefetch=size))
        while row := self._wait(anext(rows, None)):
            yield row[0]

    def write(self, sql, ids, text, end):
        transaction = self.connection.transaction()
        self._wait(transaction.start())
        self._wait(self.connection.executemany(numbered(sql), [(id, text) for id in ids]))
        self._wait(getattr(transaction, end)())

    def cancel(self, sql):
        """The driver cancels at its time-out, and keeps the server's error to itself."""
        with contextlib.suppress(asyncio.TimeoutError):
            self._wait(self.connection.fetch(sql, timeout=0.2))
        return None, self._wait(self.connection.fetchval("SELECT 1"))


ALL = [Psql, Odbc, Jdbc, Psycopg2, Psycopg3, Asyncpg]

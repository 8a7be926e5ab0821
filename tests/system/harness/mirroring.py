"""A source over one database, for tests that compare its mirrors with their tables."""

import contextlib
import json
import socket
import threading

from .process import wait_until


def stop_weir(weir, upstream):
    """Waits for its senders to go: one that has yet to take the slot would still do so."""
    weir.server.kill()
    wait_until(lambda: not upstream.sql(
        "SELECT FROM pg_stat_activity WHERE backend_type = 'walsender' "
        "AND datname = current_database()"), "the slot to be free")


class Source:
    """Its mirrors have the names of their tables, unless mirror() is told otherwise."""

    def __init__(self, weir, database, name="db", dsn=None, options=""):
        self.weir = weir
        self.database = database
        self.name = name
        weir.sql(f"CREATE SOURCE {name} FROM POSTGRES '{dsn or database.dsn}' {options}")

    def statement(self, table, name=None):
        return f"CREATE CTABLE {name or table} FROM SOURCE {self.name} TABLE {table}"

    def mirror(self, *tables):
        self.weir.sql(";".join(map(self.statement, tables)))
        self.check(*tables)

    def check(self, *tables):
        """After FLUSH, each has the same column names and the same text forms on both sides."""
        self.weir.sql("FLUSH")
        for table in tables:
            self.assert_equal(table)

    def assert_equal(self, table, query=None):
        ours = self.weir.sql(f"SELECT * FROM {table}", "--format", "csv").stdout.split("\n")
        theirs = self.database.csv(query or f"SELECT * FROM {table}").split("\n")
        assert ours[0] == theirs[0]
        assert sorted(ours) == sorted(theirs)

    def standing(self, table):
        (row,) = self.weir.objects(f"SELECT * FROM weir.mirrors WHERE name = '{table}'")
        return row

    def wait_for_state(self, table, state):
        """Returns the mirror's error."""
        wait_until(lambda: self.standing(table)["state"] == state,
                   lambda: f"{table} to be {state}: {self.standing(table)}")
        return self.standing(table)["error"]

    def status(self):
        (row,) = self.weir.objects(f"SELECT * FROM weir.sources WHERE name = '{self.name}'")
        return row

    def wait_for_error(self, text):
        wait_until(lambda: text in (self.status()["error"] or ""),
                   lambda: f"{text!r} in {self.status()}")

    def watch(self, table):
        """A Watcher, which has had the rows that there are now."""
        return Watcher(self.weir, table)

    def published(self):
        return [name for name, in self.database.sql(
            "SELECT tablename FROM pg_publication_tables ORDER BY 1")]


class Watcher:
    def __init__(self, weir, table):
        self._seen = weir.value(f"SELECT count(*) FROM {table}")
        self._process = weir.sub(table, "--format", "json")
        self._process.wait_for_lines(self._seen)

    def take(self, count):
        """The next changes, as tuples that start with the operation."""
        self._seen += count
        lines = self._process.wait_for_lines(self._seen)[self._seen - count:self._seen]
        return [tuple(json.loads(line).values()) for line in lines]


class Relay:
    """Passes connections on to a database, whose `dsn` it has. Each gets only `allowance` bytes
    from the server until release()."""

    def __init__(self, database, allowance):
        self._server_port = database.server.port
        self._allowance = allowance
        self._released = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.dsn = f"{database.dsn} port={self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def release(self):
        self._released.set()

    def close(self):
        self.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, \
                socket.create_connection(("127.0.0.1", self._server_port)) as server:
            for end in [client, server]:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pass, args=[server, client], daemon=True)
            back.start()
            self._pass(client, server)
            back.join()

    def _pass(self, source, target):
        passed = 0
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                passed += len(data)
                if passed > self._allowance:
                    self._released.wait()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

"""Talking to an agent: through the `weir` command, or with nothing but ZeroMQ and msgpack."""

import json
import re

import msgpack
import zmq

from .drivers import dsn
from .process import TIMEOUT_S, run

_CELL = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')


def parse_csv(text):
    """COPY's CSV as tuples of texts. Unlike the csv module it tells NULL (None) from ''."""
    rows, row = [], []
    for cell in _CELL.finditer(text):
        quoted, plain, end = cell.groups()
        row.append(quoted.replace('""', '"') if quoted is not None else plain or None)
        if end == "\n":
            rows.append(tuple(row))
            row = []
    return rows


class RequestError(Exception):
    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code = error["code"]
        self.message = error["message"]


class Requests:
    """One connection to a request port. Timestamps come as datetimes."""

    def __init__(self, url, context=None):
        self.socket = (context or zmq.Context.instance()).socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.connect(url)

    def close(self):
        self.socket.close()

    def send(self, request):
        """A map, or bytes to send as they are."""
        is_raw = isinstance(request, bytes)
        self.socket.send(request if is_raw else msgpack.packb(request, datetime=True))

    def receive(self, timeout=TIMEOUT_S):
        if not self.socket.poll(int(timeout * 1000)):
            raise TimeoutError(f"no reply in {timeout:g} s")
        return msgpack.unpackb(self.socket.recv_multipart()[-1], timestamp=3)

    def ask(self, request, timeout=TIMEOUT_S):
        """The reply, whether or not it is an error."""
        self.send(request)
        return self.receive(timeout)

    def call(self, op, **fields):
        """The reply; raises RequestError for an error."""
        reply = self.ask({"op": op, **fields})
        if "error" in reply:
            raise RequestError(reply["error"])
        return reply

    def query(self, sql, *params):
        """All rows of a finite query, as tuples."""
        cursor = self.call("open", sql=sql, params=params)["cursor"]
        rows, done = [], False
        while not done:
            reply = self.call("fetch", cursor=cursor, rows=10000)
            rows += map(tuple, reply["rows"])
            done = reply["done"]
        self.call("close", cursor=cursor)
        return rows


class Client:
    """The client commands, against the agent on `port`. Keywords such as `status` go to run()."""

    def __init__(self, owner, port):
        self._owner = owner
        self.port = port
        self.url = f"tcp://127.0.0.1:{port}"
        self.postgres_port = port + 1
        self.dsn = dsn(self.postgres_port)

    def run(self, *args, **options):
        return run(*args, env={"WEIR_URL": self.url}, **options)

    def spawn(self, *args, **options):
        """A client command in the background, as a Process that ends with the test."""
        return self._owner.process(args[0], *args, env={"WEIR_URL": self.url}, **options).start()

    def sql(self, script, *args, **options):
        return self.run("sql", *args, input=script, **options)

    def error(self, script):
        """What a script that must fail prints on standard error."""
        return self.sql(script, status=1).stderr

    def rows(self, query):
        """As tuples of PostgreSQL's text forms, with None for NULL, like Postgres.rows()."""
        return parse_csv(self.sql(query, "--format", "csv").stdout)[1:]

    def objects(self, query):
        """As dictionaries, from the JSON format."""
        output = self.sql(query, "--format", "json").stdout
        return [json.loads(line) for line in output.split("\n")[:-1]]

    def value(self, query):
        """The only value of the only row, from the JSON format."""
        (row,) = self.objects(query)
        (result,) = row.values()
        return result

    def pub(self, topic, *args, text="", **options):
        """Publishes the files among `args`, or else `text`."""
        return self.run("pub", topic, *args, input=text, **options)

    def sub(self, topic, *args):
        """Starts `weir sub` and returns its Process once it has subscribed."""
        return self.spawn("sub", topic, *args).wait_for_stderr("subscribed")

    def requests(self):
        """A new connection, which is closed with the test."""
        return self._owner.closing(Requests(self.url))

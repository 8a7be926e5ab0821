"""PostgreSQL's protocol by hand, for what no driver would send or would show.

    with contextlib.closing(Wire(port).start()) as wire:
        replies = wire.ask(parse("SELECT $1::int"), bind(b"7"), execute(), SYNC)
        assert kinds(replies) == "12DCZ" and rows(replies) == [[b"7"]]
"""

import socket
import struct

from .drivers import DATABASE, HOST, USER
from .process import TIMEOUT_S

VERSION = 3 << 16
CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104


def _string(text):
    return (text if isinstance(text, bytes) else text.encode()) + b"\0"


def _list(code, items):
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def packet(code, body=b""):
    """One of those that come before the session."""
    return struct.pack("!II", len(body) + 8, code) + body


def startup(version=VERSION, **parameters):
    """A parameter that is None is left out."""
    parameters = {"user": USER, "database": DATABASE, **parameters}
    return packet(version, b"".join(_string(name) + _string(text)
                                    for name, text in parameters.items()
                                    if text is not None) + b"\0")


def message(kind, body=b""):
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


SYNC, FLUSH, COPY_DONE, TERMINATE = map(message, "SHcX")


def query(sql):
    return message("Q", _string(sql))


def parse(sql, name="", oids=()):
    return message("P", _string(name) + _string(sql) + _list("I", oids))


def bind(*values, statement="", portal="", formats=(), results=()):
    cells = b"".join(struct.pack("!i", -1) if each is None else struct.pack("!i", len(each)) + each
                     for each in values)
    return message("B", _string(portal) + _string(statement) + _list("h", formats)
                   + struct.pack("!H", len(values)) + cells + _list("h", results))


def describe(kind, name=""):
    return message("D", kind.encode() + _string(name))


def execute(portal="", limit=0):
    return message("E", _string(portal) + struct.pack("!i", limit))


def close(kind, name=""):
    return message("C", kind.encode() + _string(name))


def copy_data(data):
    return message("d", data)


def _cells(body):
    cells, at = [], 2
    while at < len(body):
        size, = struct.unpack_from("!i", body, at)
        cells.append(None if size < 0 else body[at + 4:at + 4 + size])
        at += 4 + max(size, 0)
    return cells


def _columns(body):
    """Name, type, length, modifier and format; without the table that each is from."""
    columns, rest = [], body[2:]
    while rest:
        name, rest = rest.split(b"\0", 1)
        columns.append((name.decode(), *struct.unpack_from("!Ihih", rest, 6)))
        rest = rest[18:]
    return columns


def _report(body):
    return {chr(each[0]): each[1:].decode() for each in body.split(b"\0") if each}


DECODERS = {
    "C": lambda body: body[:-1].decode(),
    "D": _cells,
    "E": _report,
    "N": _report,
    "S": lambda body: tuple(body[:-1].decode().split("\0")),
    "T": _columns,
    "Z": bytes.decode,
    "t": lambda body: [oid for oid, in struct.iter_unpack("!I", body[2:])],
}


def kinds(replies):
    return "".join(kind for kind, _ in replies)


def rows(replies):
    return [content for kind, content in replies if kind == "D"]


def failure(replies):
    """The fields of the only error."""
    report, = [content for kind, content in replies if kind == "E"]
    return report


class Wire:
    """A reply is a pair: its letter, and its content, decoded if DECODERS knows how."""

    def __init__(self, port, receive_bytes=None):
        self.port = port
        self.socket = socket.socket()
        if receive_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect((HOST, port))
        self.input = self.socket.makefile("rb")
        self.key = b""
        self.settings = {}

    def close(self):
        self.input.close()
        self.socket.close()

    def reset(self):
        """Closes as a process that is killed with unread input does."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def start(self, **parameters):
        replies = self.ask(startup(**parameters))
        assert replies[-1] == ("Z", "I"), replies
        self.key = dict(replies)["K"]
        self.settings = dict(content for kind, content in replies if kind == "S")
        return self

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def receive(self):
        """None once the server has closed."""
        try:
            header = self.input.read(5)
        except ConnectionResetError:
            return None
        if not header:
            return None
        kind, size = chr(header[0]), int.from_bytes(header[1:], "big")
        return kind, DECODERS.get(kind, bytes)(self.input.read(size - 4))

    def until(self, last="Z"):
        """The replies up to one of these kinds, or to the end of the connection."""
        replies = []
        while reply := self.receive():
            replies.append(reply)
            if reply[0] in last:
                break
        return replies

    def ask(self, *messages, until="Z"):
        self.send(*messages)
        return self.until(until)

    def sql(self, script):
        """Its rows. It must not fail."""
        replies = self.ask(query(script))
        assert "E" not in kinds(replies) and kinds(replies).endswith("Z"), replies
        return rows(replies)

    def cancel(self, key=None):
        """Returns once the server has taken the request."""
        other = Wire(self.port)
        assert other.ask(packet(CANCEL_REQUEST, key or self.key)) == []
        other.close()

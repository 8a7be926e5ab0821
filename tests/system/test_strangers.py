"""A client without the key or a password gets nothing, at any port that the processes have open."""

import contextlib
import http.client
import os
import socket
import ssl
from pathlib import Path

import psycopg
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from harness import TIMEOUT_S
from harness.secured import Secured, curve_socket
from harness.wire import query, startup

TCP_LISTEN, UNIX_LISTEN = "0A", "00010000"
VERDICTS = (zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
            | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            | zmq.EVENT_DISCONNECTED)


@pytest.fixture(scope="module")
def weir(module_deploy):
    made = module_deploy(Secured).start(agents=2)
    made.sql("CREATE CTABLE t (note text PRIMARY KEY) WITH (shards = 2, replicas = 2);"
             "INSERT INTO t VALUES ('classified')")
    return made


@pytest.fixture(scope="module")
def ann(weir):
    return weir.add_user("ann", "READ ON t")


def sockets_of(pid):
    """The inodes of the sockets that a process and its descendants have open."""
    found = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.add(os.readlink(descriptor).removeprefix("socket:[").removesuffix("]"))
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            found |= sockets_of(child)
    return found


def table(name):
    return [line.split() for line in Path("/proc/net", name).read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def listeners(weir, ann):
    """Their ZeroMQ addresses."""
    own = sockets_of(weir.server.pid)
    assert not [row for name in ("udp", "udp6", "tcp6") for row in table(name) if row[9] in own]
    ports = [int(row[1].split(":")[1], 16) for row in table("tcp")
             if row[3] == TCP_LISTEN and row[9] in own]
    files = [row[7] for row in table("unix") if row[3] == UNIX_LISTEN and row[6] in own]
    assert len(ports) >= 15 and files
    return [f"tcp://127.0.0.1:{port}" for port in ports] + [f"ipc://{path}" for path in files]


def port_of(address):
    return int(address.rsplit(":", 1)[1]) if address.startswith("tcp:") else None


def shakes_hands(address, server_key=None, secret=None):
    """Whether ZeroMQ's handshake succeeds for either kind of socket. No message passes before."""
    for kind in (zmq.DEALER, zmq.SUB):
        made = (curve_socket(kind, server_key, secret) if secret
                else zmq.Context.instance().socket(kind))
        with made, made.get_monitor_socket(VERDICTS) as monitor:
            made.linger = 0
            made.connect(address)
            assert monitor.poll(TIMEOUT_S * 1000), f"{address} neither admits nor refuses"
            event = recv_monitor_message(monitor)["event"]
            made.disable_monitor()
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            return True
    return False


def answers_postgres(port, user, **changes):
    try:
        with user.postgres(port=port, gssencmode="disable", **changes) as connection:
            return connection.execute("SELECT * FROM t").fetchall() == [("classified",)]
    except psycopg.OperationalError:
        return False


def answers_https(port, user, headers):
    with contextlib.closing(user.https()) as connection:
        connection.port = port
        try:
            connection.request("POST", "/sql", "SELECT * FROM t", headers)
            return b"classified" in connection.getresponse().read()
        except (ssl.SSLError, http.client.HTTPException, ConnectionError):
            return False


def reply_to(port, request):
    """All that comes before the server hangs up."""
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_S) as plain:
        plain.sendall(request)
        reply = b""
        with contextlib.suppress(ConnectionResetError):
            while piece := plain.recv(65536):
                reply += piece
        return reply


@pytest.fixture(scope="module")
def front_doors(weir):
    return {weir.at(name).port + offset for name in weir.names for offset in (1, 2)}


def test_every_listener_serves_whoever_has_the_right_key_or_password(weir, ann, listeners,
                                                                     front_doors):
    for address in listeners:
        port = port_of(address)
        if port in front_doors:
            assert answers_postgres(port, ann) if port % 10 == weir.postgres_port % 10 \
                else answers_https(port, ann, ann.authorization), address
        else:
            assert shakes_hands(address, weir.public_key, weir.operator.secret), address


def test_no_listener_shakes_hands_with_a_stranger(weir, listeners):
    other_public, other_secret = zmq.curve_keypair()
    attempts = {"no key": (), "an unknown key": (weir.public_key, other_secret),
                "a wrong password": (weir.public_key, weir.visitor("ann", "guess").secret),
                "another cluster's keys": (other_public, other_secret)}
    assert [(address, name) for address in listeners for name, keys in attempts.items()
            if shakes_hands(address, *keys)] == []


def test_the_ports_between_roles_do_not_shake_hands_with_a_user(weir, ann, listeners):
    for_users = {weir.at(name).port + offset for name in weir.names for offset in (0, 3, 4, 5, 6)}
    assert {port_of(address) for address in listeners
            if port_of(address) and shakes_hands(address, weir.public_key, ann.secret)} == for_users


def test_no_port_answers_sql_without_the_password(weir, ann, listeners, front_doors):
    guesser = weir.visitor("ann", "guess")
    # Enough that ZeroMQ has a whole greeting to refuse.
    padding = bytes(64)
    for port in filter(None, map(port_of, listeners)):
        for request in (startup(user="ann") + query("SELECT * FROM t"),
                        b"POST /sql HTTP/1.0\r\nContent-Length: 15\r\n\r\nSELECT * FROM t"):
            reply = reply_to(port, request + padding)
            assert b"classified" not in reply and b"note" not in reply and len(reply) < 300, port
    for port in front_doors:
        if port % 10 == weir.postgres_port % 10:
            assert not answers_postgres(port, guesser)
            assert not answers_postgres(port, ann, sslmode="disable", channel_binding="disable")
        else:
            assert not answers_https(port, ann, {})
            assert not answers_https(port, ann, guesser.authorization)

"""A cluster with keys, and its doors as one user meets them.

    weir = deploy(Secured).start(agents=2)
    weir.sql("CREATE STREAM s (n int)")  # with the cluster's own key
    ann = weir.add_user("ann", "READ ON s")
    assert ann.requests().query("SELECT current_user") == [("ann",)]
"""

import base64
import contextlib
import functools
import hashlib
import http.client
import shutil
import ssl

import msgpack
import psycopg
import zmq
from zmq.utils import z85

from .client import Client, Requests
from .deployment import Up
from .process import TIMEOUT_S, run


@functools.cache
def secret_of(name, password):
    """The CURVE key that a password stands for, by the recipe in docs/security.md."""
    return z85.encode(
        hashlib.pbkdf2_hmac("sha256", password.encode(), f"weir:{name}".encode(), 100_000))


def curve_socket(kind, server_key, secret):
    made = zmq.Context.instance().socket(kind)
    made.linger = 0
    made.curve_serverkey = server_key
    made.curve_secretkey = secret
    made.curve_publickey = zmq.curve_public(secret)
    return made


class KeyedRequests(Requests):
    """`guest` names a partition behind a switchboard."""

    def __init__(self, socket, guest=None):
        self.socket = socket
        self.envelope = [guest.encode()] if guest else []

    def send(self, request):
        self.socket.send_multipart([*self.envelope, msgpack.packb(request, datetime=True)])


class Visitor(Client):
    """Whoever has that secret key, and perhaps a name and a password."""

    def __init__(self, owner, secret, variables, name=None, password=None):
        super().__init__(owner, owner.port)
        self.secret, self.name, self.password = secret, name, password
        self.variables = {"WEIR_URL": self.url, **variables}
        self.ca = str(owner.keys / "ca.crt")
        self.login = {"host": "127.0.0.1", "port": self.postgres_port, "user": name,
                      "password": password, "dbname": "weir", "sslmode": "verify-full",
                      "sslrootcert": self.ca, "channel_binding": "require"}

    def run(self, *args, **options):
        return run(*args, env=self.variables, **options)

    def spawn(self, *args, **options):
        return self._owner.process(args[0], *args, env=self.variables, **options).start()

    def socket(self, kind, port, **options):
        made = self._owner.closing(curve_socket(kind, self._owner.public_key, self.secret))
        for name, setting in options.items():
            setattr(made, name, setting)
        made.connect(f"tcp://127.0.0.1:{port}")
        return made

    def requests(self, port=None, guest=None, **options):
        return KeyedRequests(self.socket(zmq.DEALER, port or self.port, **options), guest)

    def postgres(self, **changes):
        return psycopg.connect(autocommit=True, **self.login | changes)

    def https(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port + 2, timeout=TIMEOUT_S,
                                           context=ssl.create_default_context(cafile=self.ca))

    @property
    def authorization(self):
        pair = f"{self.name}:{self.password}".encode()
        return {"Authorization": "Basic " + base64.b64encode(pair).decode()}

    def post(self, path, body, headers=None):
        """The status and the text of the reply."""
        with contextlib.closing(self.https()) as connection:
            connection.request("POST", path, body.encode(),
                               self.authorization if headers is None else headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()


class Secured(Up):
    """`weir up --keys`. Its own commands, and `operator`, have the cluster's key."""

    def __init__(self, directory):
        super().__init__(directory)
        self.keys, self.public = directory / "keys", directory / "public"
        run("keys", self.keys)
        self.public.mkdir()
        shutil.copy(self.keys / "cluster.pub", self.public)
        self.public_key = (self.keys / "cluster.pub").read_bytes().strip()
        self.operator = Visitor(self, (self.keys / "cluster.key").read_bytes().strip(),
                                {"WEIR_KEYS": str(self.keys)})
        self.run, self.spawn = self.operator.run, self.operator.spawn
        self.requests = self.operator.requests

    def start(self, *args, **options):
        return super().start("--keys", self.keys, *args, **options)

    def visitor(self, name, password):
        variables = {"WEIR_KEYS": str(self.public), "WEIR_USER": name, "WEIR_PASSWORD": password}
        return Visitor(self, secret_of(name, password), variables, name, password)

    def add_user(self, name, *grants):
        """Each grant is what stands between GRANT and TO."""
        password = f"{name}-sésame:1"
        self.sql(f"CREATE USER {name} PASSWORD '{password}';"
                 + "".join(f"GRANT {each} TO {name};" for each in grants))
        return self.visitor(name, password)

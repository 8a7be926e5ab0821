"""An etcd of the tests' own, a relay that misbehaves in front of it, and brokers that use them."""

import base64
import http.server
import json
import shutil
import threading
import urllib.error
import urllib.request

import pytest

from .client import Requests
from .deployment import Deployment, Cluster
from .process import TIMEOUT_S, wait_until

FIRST_BROKER_PORT = 90


def post(url, body, timeout=TIMEOUT_S, tls=None):
    """The status and the body of the answer."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=tls))
    try:
        with opener.open(url, body, timeout) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def encode(text):
    return base64.b64encode(text.encode() if isinstance(text, str) else text).decode()


class Etcd(Deployment):
    """`members` are Processes, `urls` their addresses, and `url` all of those with commas."""

    def start(self, *args, members=1, tls=None):
        """`tls` is the ssl.SSLContext of a client, if `args` ask for https."""
        program = shutil.which("etcd") or pytest.skip("etcd is not installed")
        self.tls = tls
        self.urls = [f"{'https' if tls else 'http'}://127.0.0.1:{self.port + 2 * number}"
                     for number in range(members)]
        self.url = ",".join(self.urls)
        peers = [f"http://127.0.0.1:{self.port + 2 * number + 1}" for number in range(members)]
        everyone = ",".join(f"m{number}={peer}" for number, peer in enumerate(peers))
        self.members = [
            self.process("etcd", "--name", f"m{number}", "--data-dir", self.data / f"m{number}",
                         "--listen-client-urls", url, "--advertise-client-urls", url,
                         "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                         "--initial-cluster", everyone, "--logger", "zap", "--log-level", "error",
                         *args, program=program).start()
            for number, (url, peer) in enumerate(zip(self.urls, peers))]
        for number, member in enumerate(self.members):
            member.wait_for(lambda: self._answers(number), "an answer")
        return self

    def _answers(self, member):
        try:
            return "header" in self.call("kv/range", member, timeout=1, key=encode("any"))
        except OSError:
            return False

    def call(self, method, member=0, timeout=TIMEOUT_S, **fields):
        url = f"{self.urls[member]}/v3/{method}"
        return json.loads(post(url, json.dumps(fields).encode(), timeout, self.tls)[1])

    def pairs(self, prefix):
        """The values of all keys in that folder."""
        found = self.call("kv/range", key=encode(prefix + "/"), range_end=encode(prefix + "0"))
        return {base64.b64decode(pair["key"]).decode(): base64.b64decode(pair["value"])
                for pair in found.get("kvs", [])}

    def put(self, key, value):
        self.call("kv/put", key=encode(key), value=encode(value))

    def delete(self, key):
        self.call("kv/deleterange", key=encode(key))

    def leading_member(self):
        statuses = [self.call("maintenance/status", number) for number in range(len(self.urls))]
        return [each["header"]["member_id"] for each in statuses].index(statuses[0]["leader"])


class Relay:
    """Passes calls on to etcd. `rule(body, forward)` returns what forward() does, or None to hang
    up without an answer."""

    def __init__(self, target):
        relay = self
        self.target = target
        self.mend()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                answer = relay.rule(body, lambda: post(target + self.path, body))
                if answer:
                    self.send_response(answer[0])
                    self.end_headers()
                    self.wfile.write(answer[1])

            def log_message(self, *args):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *args: None  # brokers hang up on calls that they repeat
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def mend(self):
        self.rule = lambda body, forward: forward()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Brokers(Cluster):
    """A Cluster whose agents know of three brokers. Those that were added are in `brokers`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.prefix = f"/{directory.name}"
        self.brokers = []
        self.broker_urls = [f"tcp://127.0.0.1:{self.port + FIRST_BROKER_PORT + number}"
                            for number in range(3)]
        self.broker_url = ",".join(self.broker_urls)

    def add_broker(self, etcd_url, *args, directory=None, wait=True):
        number = len(self.brokers)
        made = self.process(
            f"b{number}", "broker", "--dir", directory or self.data / f"b{number}", "--port",
            self.port + FIRST_BROKER_PORT + number, "--etcd", etcd_url, "--etcd-prefix",
            self.prefix, *args).start()
        self.brokers.append(made)
        return made.wait_ready() if wait else made

    def ask(self, broker, **request):
        return self.closing(Requests(self.broker_urls[self.brokers.index(broker)])).ask(request)

    def leads(self, broker):
        asked = Requests(self.broker_urls[self.brokers.index(broker)])
        try:
            return asked.call("leader")["leads"]
        finally:
            asked.close()

    def wait_to_lead(self, broker):
        broker.wait_for(lambda: self.leads(broker), "the lead")

    def define(self, statement):
        """Runs DDL that is safe to repeat, until a leader has taken it."""
        outcomes = []

        def attempt():
            outcomes.append(self.sql(statement, status=None))
            return outcomes[-1].returncode == 0
        wait_until(attempt, lambda: f"{statement}: {outcomes[-1].stderr}")

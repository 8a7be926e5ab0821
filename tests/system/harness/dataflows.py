"""What the tests of triggers and dataflows share."""

import itertools
import json
import re

import pytest

from .client import RequestError

_NUMBERS = itertools.count()


class Scene:
    """Runs SQL in which each `@name` is the test's own, so that tests can share a server."""

    def __init__(self, weir):
        self.weir = weir
        self._suffix = f"_{next(_NUMBERS)}"
        self._requests = weir.requests()

    def name(self, text):
        return re.sub(r"@(\w+)", rf"\1{self._suffix}", text)

    def sql(self, script):
        self.weir.sql(self.name(script))

    def error(self, script):
        """With the names as the test wrote them, but for the `@`."""
        return self.weir.error(self.name(script)).replace(self._suffix, "")

    def publish(self, topic, events):
        self._requests.call("publish", topic=self.name(topic), events=events)

    def pub(self, topic, text, *args):
        self.weir.pub(self.name(topic), *args, text=text)

    def rows(self, query):
        """After FLUSH."""
        self._requests.call("exec", sql="FLUSH")
        return self._requests.query(self.name(query))

    def column(self, query):
        return [value for value, in self.rows(query)]

    def rejected(self, topic):
        """Each row as a dictionary, with its reason."""
        found = self.rows(
            f"SELECT raw, reason FROM retained(weir.rejected) WHERE topic = '{topic}'")
        return [(json.loads(raw), reason.replace(self._suffix, "")) for raw, reason in found]


class Gate:
    """On a Cluster of a1 and a2: while it is shut, a trigger on a1 with STEP in its block waits.

    That step could write a stream which has no room, because its view is on a2 and a2 is down."""

    STEP = "IF false THEN INSERT INTO gate VALUES (''); END IF;"

    def __init__(self, weir):
        self._weir = weir
        weir.sql("""CREATE STREAM gate (pad text) WITH (retention_bytes = 1000);
                    CREATE CTABLE beyond WITH (agent = 'a2') AS SELECT count(*) FROM gate; FLUSH""")

    def shut(self):
        self._weir.agents["a2"].kill()
        requests = self._weir.requests()
        with pytest.raises(RequestError, match="retention_bytes"):
            for _ in range(100):
                requests.call("publish", topic="gate", events=[["x" * 100]])

    def open(self):
        self._weir.agents["a2"].restart()
        self._weir.sql("FLUSH")


def lines(header, rows):
    """As CSV."""
    return "".join(f"{row}\n" for row in [header, *rows])

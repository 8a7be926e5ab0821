"""Runs the same SQL on sharded relations and on unsharded ones, which are its oracle."""

import collections
import re

from .client import RequestError
from .dataflows import Scene


def outcome_of(requests, sql, *params):
    """What a client sees of a statement: its rows in any order, its count, or its error's code."""
    try:
        if not re.search(r"^\s*(SELECT|WITH|CALL)\b|\bRETURNING\b", sql):
            return requests.call("exec", sql=sql, params=params)["count"]
        reply = requests.call("open", sql=sql, params=params, rows=1000000)
        rows = list(reply.get("rows", []))
        while not reply.get("done"):
            reply = {"cursor": reply["cursor"],
                     **requests.call("fetch", cursor=reply["cursor"], rows=1000000)}
            rows += reply["rows"]
        if "cursor" in reply:
            requests.call("close", cursor=reply["cursor"])
        return collections.Counter(map(tuple, rows))
    except RequestError as error:
        return error.code


class Twins:
    """In its SQL, `@name` is a relation or a routine of each twin's own. Options between « and »
    are for the sharded twin alone."""

    def __init__(self, weir):
        self.sharded, self.plain = Scene(weir), Scene(weir)
        self._requests = weir.requests(), weir.requests()

    def texts(self, sql):
        return (self.sharded.name(re.sub("[«»]", "", sql)),
                self.plain.name(re.sub("«[^»]*»", "", sql)))

    def create(self, script):
        for scene, text in zip((self.sharded, self.plain), self.texts(script)):
            scene.sql(text)

    def agree(self, sql, *params):
        """The outcome, which must be the same for both."""
        got, expected = (outcome_of(requests, text, *params)
                         for requests, text in zip(self._requests, self.texts(sql)))
        assert got == expected, (sql, params)
        return got


def keys_by_shard(weir, shards, count=32):
    """The integers below `count`, in a list for each shard. A procedure that runs in the shard of
    0 names the shard of any other."""
    scene, requests = Scene(weir), weir.requests()
    scene.sql(f"""CREATE CTABLE @probe (id int PRIMARY KEY) WITH (shards = {shards});
        CREATE PROCEDURE @find(key int) AS $$
        BEGIN DELETE FROM @probe WHERE id = 0; DELETE FROM @probe WHERE id = key; END $$""")
    errors = [requests.ask({"op": "exec", "sql": scene.name(f"CALL @find({key})")}).get("error")
              for key in range(count)]
    named = [error and re.findall(r"in shard (\d+)", error["message"]) for error in errors]
    home = next(filter(None, named))[0]
    return [[key for key, pair in enumerate(named) if int(pair[1] if pair else home) == shard]
            for shard in range(shards)]

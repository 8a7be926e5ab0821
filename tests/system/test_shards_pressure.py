"""A view that stands still behind a reshuffle holds back the writers of its stream."""

import secrets

import pytest

from harness import RequestError
from harness.sharded import recover
from harness.twins import keys_by_shard


@pytest.mark.parametrize("source", ["shards = 2, shard_by = 'k'", "agent = 'a1'"])
def test_retention_bytes_holds_through_exchanges_and_nothing_is_lost(cluster, source):
    weir = cluster("a1", "a2")
    near, far = (keys[0] for keys in keys_by_shard(weir, 2, count=8))
    weir.sql(f"""CREATE STREAM s (k int, target int, pad text) WITH ({source});
        CREATE STREAM v WITH (shards = 2, shard_by = 'target') AS SELECT * FROM s;
        ALTER STREAM s SET (retention_bytes = 5000); FLUSH""")
    weir.agents["a2"].kill()
    requests, taken = weir.requests(), 0
    with pytest.raises(RequestError, match="retention_bytes.*view v on agent a2"):
        while taken < 100:
            requests.call("publish", topic="s", events=[[near, far, secrets.token_hex(250)]])
            taken += 1
    weir.agents["a2"].restart()
    recover(weir)
    assert requests.query("SELECT count(*) FROM retained(v)") == [(taken,)]

"""The replication agent as a process: what it runs, where it reports, and what it keeps secret."""

import stat
import time

import pytest

from harness import run, wait_until
from harness.postgres import PASSWORD


def replicator(weir, name):
    return weir.process(name, "replicate", "--name", name,
                        "--broker", weir.broker_url).start().wait_ready()


def add_sink(weir, folder):
    weir.sql(f"CREATE STREAM s (n int); CREATE SINK k FROM s INTO FILES '{folder}'")


def written(folder):
    return sorted(int(line) for path in folder.glob("*.csv")
                  for line in path.read_text().split()[1:])


def sink_row(weir):
    (row,) = weir.rows("SELECT state, replicator FROM weir.sinks")
    return row


@pytest.mark.parametrize("args, message", [
    ([], "--name is needed"), (["--name", "r"], "--broker needs")])
def test_replicate_says_what_it_lacks(args, message):
    assert message in run("replicate", *args, status=2).stderr


def test_without_a_replication_agent_all_that_needs_one_says_so(cluster, tmp_path):
    weir = cluster("a1")
    runner = replicator(weir, "r1")
    add_sink(weir, tmp_path)
    weir.sql("INSERT INTO s VALUES (1); FLUSH")
    assert sink_row(weir) == ("running", "r1")
    assert "Sinks" in weir.run("status", "--interval", 0.01).stdout

    runner.kill()
    assert "sink k is down" in weir.error("INSERT INTO s VALUES (2); FLUSH")
    assert sink_row(weir) == ("down", None)
    assert "weir replicate" in weir.error(f"CREATE SINK j FROM s INTO FILES '{tmp_path}'")
    assert "FORCE" in weir.error("DROP SINK k")

    runner.start().wait_ready()
    weir.sql("FLUSH")
    assert written(tmp_path) == [1, 2]
    runner.stop()


def test_connectors_go_on_without_the_broker_and_across_an_agents_restart(cluster, tmp_path):
    weir = cluster("a1", "a2")
    runner = replicator(weir, "r1")
    add_sink(weir, tmp_path)
    weir.sql("FLUSH")
    weir.broker.kill()
    weir.at("a2").sql("INSERT INTO s VALUES (1); FLUSH")
    assert written(tmp_path) == [1]
    weir.agents["a1"].restart()
    weir.sql("INSERT INTO s VALUES (2); FLUSH")
    assert written(tmp_path) == [1, 2]

    weir.broker.start().wait_ready()
    weir.sql("DROP SINK k")
    assert weir.rows("SELECT name FROM weir.sinks") == []
    runner.stop()


def test_a_broker_that_stalls_does_not_take_the_replication_agent_for_dead(cluster, tmp_path):
    weir = cluster("a1")
    replicator(weir, "r1")
    weir.sql("CREATE STREAM s (n int)")
    weir.broker.pause()
    statement = weir.spawn("sql", "-c", f"CREATE SINK k FROM s INTO FILES '{tmp_path}'")
    time.sleep(3.5)  # longer than a replication agent may be silent
    weir.broker.resume()
    statement.wait()


def test_one_of_two_replication_agents_runs_and_the_other_takes_over(cluster, tmp_path):
    weir = cluster("a1")
    first, second = replicator(weir, "r1"), replicator(weir, "r2")
    assert "stands by" in second.stderr
    add_sink(weir, tmp_path)
    weir.sql("INSERT INTO s VALUES (1); FLUSH")
    assert sink_row(weir) == ("running", "r1")

    first.kill()
    wait_until(lambda: sink_row(weir) == ("running", "r2"), "r2 to take over")
    first.start().wait_ready()
    weir.sql("INSERT INTO s VALUES (2); FLUSH")
    assert sink_row(weir) == ("running", "r2")
    assert written(tmp_path) == [1, 2]

    replicator(weir, "r2")
    second.wait(1)
    assert "its own --name" in second.stderr


def test_an_agent_admits_one_runner_for_a_connector(weir, tmp_path):
    add_sink(weir, tmp_path)
    weir.sql("FLUSH")
    link = weir.requests()
    sink_id = link.call("describe", topic="s")["relation"]["id"] + 1
    refusal = link.ask({"op": "attend", "connector_id": sink_id, "replicator": "other",
                        "ticket": 0})["error"]
    assert refusal == {"code": "55000", "message": "replication agent r1 still runs it"}


def test_a_connector_is_no_topic_and_has_a_known_kind(weir, tmp_path):
    add_sink(weir, tmp_path)
    assert "k is a sink" in weir.pub("k", text="n\n1\n", status=1).stderr
    assert "k is a sink" in weir.run("sub", "k", status=1).stderr
    assert "is a sink" in weir.error("INSERT INTO k VALUES (1)")
    assert "kinds are: POSTGRES, FILES" in weir.error("CREATE SINK j FROM s INTO KAFKA 'k'")
    assert weir.rows("SELECT topic FROM weir.shards") == [("s",)]


def test_flush_passes_from_sources_through_views_to_sinks(up, upstream):
    weir = up(agents=2)
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY)")
    weir.sql(f"""
        CREATE SOURCE db FROM POSTGRES '{upstream.dsn}';
        CREATE CTABLE t FROM SOURCE db TABLE t;
        CREATE CTABLE twice WITH (agent = 'a2') AS SELECT id, 2 * id AS n FROM t;
        CREATE SINK k FROM twice INTO POSTGRES '{upstream.dsn}' TABLE twice""")
    for count in range(1, 6):
        upstream.sql("INSERT INTO t VALUES (%s)", [count])
        weir.at("a2").sql("FLUSH")
        assert upstream.value("SELECT sum(n) FROM twice") == count * (count + 1)
    weir.sql("DROP SOURCE db CASCADE")
    assert upstream.slots() == []


def test_a_password_can_be_changed_and_is_only_in_the_brokers_file(up, upstream, tmp_path):
    user, changed = upstream.role("SUPERUSER"), "another-secret"
    dsn = upstream.dsn_for(user, PASSWORD)
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    script = tmp_path / "schema.sql"
    script.write_text(f"""
        CREATE SOURCE db FROM POSTGRES '{dsn}';
        CREATE CTABLE t FROM SOURCE db TABLE t;
        CREATE SINK k FROM t INTO POSTGRES '{dsn}' TABLE copied;
        FLUSH""")
    weir = up("-f", script, agents=2)
    said = [weir.error(mistake) for mistake in [
        f"CREATE SOURCE x FROM '{dsn}'", f"CREATE SOURCE db FROM POSTGRES '{dsn}'",
        f"CREATE SOURCE x FROM POSTGRES '{dsn} colour=red'",
        f"CREATE SOURCE x FROM POSTGRES 'postgres://u:{PASSWORD}@[127.0.0.1/d'",
        f"ALTER SOURCE db CONNECTION '{dsn}x'"]]

    upstream.sql(f"ALTER ROLE {user} PASSWORD '{changed}'")
    upstream.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s",
                 [user])
    said.append(weir.error("FLUSH"))
    assert "source db is retrying" in said[-1] and "password" in said[-1]
    assert weir.rows("SELECT state FROM weir.sources") == [("retrying",)]
    said.append(weir.sql("""SHOW SOURCES; SHOW SINKS; SHOW CREATE db; SHOW CREATE k;
        SELECT * FROM weir.sources; SELECT * FROM weir.sinks; SELECT * FROM weir.mirrors""").stdout)
    said.append(str(weir.requests().call("describe", topic="t")))

    dsn = upstream.dsn_for(user, changed)
    upstream.sql("INSERT INTO t VALUES (2)")
    weir.sql(f"ALTER SOURCE db CONNECTION '{dsn}'; ALTER SINK k CONNECTION '{dsn}'; FLUSH")
    assert upstream.value("SELECT count(*) FROM copied") == 2
    weir.server.stop()

    said += [weir.server.stdout, weir.server.stderr]
    assert [text for text in said if PASSWORD in text or changed in text] == []
    holders = [path for path in weir.data.rglob("*") if path.is_file()
               and any(secret.encode() in path.read_bytes() for secret in (PASSWORD, changed))]
    assert holders == [weir.data / "broker" / "catalog"]
    assert stat.S_IMODE(holders[0].stat().st_mode) == 0o600

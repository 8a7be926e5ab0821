"""Mirrors of whole databases: a real one at rest, and pgbench's while both sides are killed."""

import os
import random
import subprocess
import threading
import time

import pytest

from harness import TIMEOUT_S, Cluster, Process, Requests, Up, wait_until
from harness.mirroring import Source


def test_chinook_mirrors_equal_table_by_table(shared, upstream, weir):
    script = (shared / "data" / "chinook" / "Chinook_PostgreSql.sql").read_text()
    upstream.sql(script.split("\\c chinook;")[1])
    tables = [name for name, in upstream.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    assert len(tables) == 11
    source = Source(weir, upstream)
    source.mirror(*tables)
    assert sum(weir.value(f"SELECT count(*) FROM {table}") for table in tables) == 15607

    # Every row again, this time through the log.
    upstream.sql("SET session_replication_role = replica;" + "".join(
        f"CREATE TEMP TABLE kept AS TABLE {table}; DELETE FROM {table};"
        f"INSERT INTO {table} TABLE kept; DROP TABLE kept;" for table in tables) +
        "UPDATE track SET unit_price = unit_price * 1.1, composer = upper(composer)")
    source.check(*tables)
    sales = """SELECT g.name, sum(l.quantity * t.unit_price) FROM invoice_line l
               JOIN track t USING (track_id) JOIN genre g USING (genre_id) GROUP BY 1 ORDER BY 1"""
    assert weir.rows(sales) == upstream.rows(sales)


TABLES = ["pgbench_accounts", "pgbench_tellers", "pgbench_branches", "pgbench_history"]
TOTALS = """
    SELECT (SELECT sum(abalance) FROM pgbench_accounts),
           (SELECT sum(tbalance) FROM pgbench_tellers),
           (SELECT sum(bbalance) FROM pgbench_branches),
           (SELECT coalesce(sum(delta), 0) FROM pgbench_history),
           (SELECT count(*) FROM pgbench_accounts), (SELECT count(*) FROM pgbench_history)"""


class Auditor(threading.Thread):
    """Reads the totals over and over, through every outage."""

    def __init__(self, url):
        super().__init__()
        self.url = url
        self.snapshots = []
        self.is_wanted = True

    def read(self, requests):
        reply = requests.ask({"op": "open", "sql": TOTALS}, timeout=1)
        if cursor := reply.get("cursor"):
            reply = requests.ask({"op": "fetch", "cursor": cursor, "rows": 2}, timeout=1)
            self.snapshots += reply.get("rows", [])
            requests.ask({"op": "close", "cursor": cursor}, timeout=1)

    def run(self):
        while self.is_wanted:
            requests = Requests(self.url)
            try:
                while self.is_wanted:
                    self.read(requests)
            except TimeoutError:
                pass  # the agent was killed, or the mirrors are loading
            finally:
                requests.close()

    @property
    def transactions(self):
        return self.snapshots[-1][-1] if self.snapshots else 0


def one_process(deploy):
    weir = deploy(Up).start()
    return weir, weir, [weir.server]


def separate_processes(deploy):
    """The totals are read through an agent that does not hold the mirrors."""
    weir = deploy(Cluster)
    weir.broker.start().wait_ready()
    agents = [weir.add_agent(name) for name in ("a1", "a2")]
    replicator = weir.process("replicate", "replicate", "--name", "r1", "--broker", weir.broker_url)
    return weir, weir.at("a2"), [weir.broker, *agents, replicator.start().wait_ready()]


@pytest.mark.parametrize("start", [one_process, separate_processes])
def test_pgbench_totals_agree_in_every_snapshot_while_both_sides_are_killed(
        start, upstream, deploy, tmp_path):
    seed = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))
    print(f"WEIR_SEED={seed}")
    chance = random.Random(seed)
    program = upstream.server.programs / "pgbench"
    subprocess.run([program, "-i", "-q", upstream.dsn], check=True, timeout=TIMEOUT_S)
    upstream.sql("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")
    weir, reader, processes = start(deploy)
    pgbench = Process(tmp_path / "pgbench", "-n", "-c", 3, "-R", 500, "-T", 86400, upstream.dsn,
                      program=program).start()

    def kill(victims):
        for victim in victims:
            victim.kill()
        time.sleep(chance.uniform(0, 0.2))
        for victim in victims:
            victim.start()
        for victim in victims:
            if victim is upstream.server:
                pgbench.kill()
                pgbench.start()
            else:
                victim.wait_ready()

    def wait_for_progress():
        written = upstream.value("SELECT count(*) FROM pgbench_history")
        wait_until(lambda: auditor.transactions > written,
                   lambda: f"the mirrors to move on: {source.status()}")

    auditor = Auditor(reader.url)
    try:
        source = Source(weir, upstream)
        weir.sql(";".join(map(source.statement, TABLES)))
        auditor.start()
        everyone = [upstream.server, *processes]
        for _ in range(int(os.environ.get("WEIR_ROUNDS", 1))):
            # Each alone, and some together. The first is likely to fall in a copy.
            turns = [[each] for each in everyone] + [chance.sample(everyone, 2), everyone]
            chance.shuffle(turns)
            for victims in turns:
                kill(victims)
                if chance.random() < 0.7:
                    wait_for_progress()
                time.sleep(chance.uniform(0, 0.3))
        wait_for_progress()
    finally:
        pgbench.kill()
        auditor.is_wanted = False
        if auditor.is_alive():
            auditor.join()

    for *totals, accounts, _ in auditor.snapshots:
        assert len({int(total) for total in totals}) == 1 and accounts == 100000, (totals, accounts)
    counts = [snapshot[-1] for snapshot in auditor.snapshots]
    assert counts == sorted(counts), "a snapshot went back in time"
    assert len(set(counts)) > 1

    wait_until(lambda: not upstream.sql(
        "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'"), "pgbench to end")
    source.check(*TABLES)

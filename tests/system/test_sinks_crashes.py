"""Sinks are exactly once, whichever side is killed when."""

import csv
import os
import random
import signal

from harness import wait_until

SEED = int(os.environ.get("WEIR_SEED", random.randrange(1 << 32)))
ROUNDS = int(os.environ.get("WEIR_ROUNDS", 8))
ACCOUNTS = 6000  # more than a batch, so that a commit has several
EVENTS_A_REQUEST = 500


def lines(directory):
    """In the order in which they were written."""
    paths = sorted(directory.rglob("part-*.csv"), key=lambda path: path.name)
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def replayed(directory, key):
    """The rows that a CTable's changes lead to. A change that is repeated or missing fails."""
    rows = {}
    for line in lines(directory):
        op = line.pop("_op")
        if op == "truncate":
            rows.clear()
            continue
        assert (line[key] in rows) == (op != "insert"), f"{op} of {line}"
        rows[line[key]] = tuple(line.values())
        if op == "delete":
            del rows[line[key]]
    return sorted(rows.values())


def recover(weir):
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0,
               lambda: weir.sql("FLUSH", status=None).stderr)


def test_killing_weir_and_postgres_at_random_loses_and_repeats_nothing(weir, upstream, tmp_path):
    print(f"WEIR_SEED={SEED}")
    chance, db = random.Random(SEED), upstream
    db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
    files = "WITH (roll_interval = '20 milliseconds'"
    weir.sql("CREATE CTABLE accounts (id int PRIMARY KEY, balance bigint)")
    weir.pub("accounts", text="id,balance\n" + "".join(f"{n},0\n" for n in range(ACCOUNTS)))
    weir.sql(f"""CREATE STREAM events (n int, p int) WITH (retention = '1 millisecond');
        CREATE SINK a FROM events INTO POSTGRES '{db.dsn}' TABLE events;
        CREATE SINK b FROM accounts INTO POSTGRES '{db.dsn}' TABLE accounts;
        CREATE SINK c FROM events INTO FILES '{tmp_path}/events' {files}, partition_by = 'p');
        CREATE SINK d FROM accounts INTO FILES '{tmp_path}/accounts' {files}); FLUSH""")
    sent = 0
    for _ in range(ROUNDS):
        requests = weir.requests()
        if chance.random() < 0.7:
            recover(weir)
        for _ in range(chance.randint(1, 6)):
            requests.call("exec", sql=f"""UPDATE accounts SET balance = balance + {sent + 1} *
                                          CASE WHEN id < {ACCOUNTS // 2} THEN 1 ELSE -1 END""")
            requests.call("publish", topic="events",
                          events=[[n, n % 3] for n in range(sent, sent + EVENTS_A_REQUEST)])
            sent += EVENTS_A_REQUEST
            assert db.sql("SELECT count(*), sum(balance) FROM accounts") == [(ACCOUNTS, 0)]
        for victim in chance.choice([[weir.server], [db.server], [db.server, weir.server]]):
            victim.restart()
    recover(weir)

    assert db.sql("SELECT n FROM events ORDER BY n") == [(n,) for n in range(sent)]
    assert sorted(int(line["n"]) for line in lines(tmp_path / "events")) == list(range(sent))
    accounts = sorted(weir.rows("SELECT * FROM accounts"))
    assert sorted(db.rows("SELECT * FROM accounts")) == accounts
    assert replayed(tmp_path / "accounts", "id") == accounts
    assert len(lines(tmp_path / "accounts")) == ACCOUNTS * (1 + sent // EVENTS_A_REQUEST)


def test_after_a_gap_a_ctable_is_copied_again_and_a_stream_reports_it(weir, postgres, tmp_path):
    weir.sql(f"""CREATE STREAM s (k int) WITH (durability = 'none');
        CREATE CTABLE counts AS SELECT k, count(*) AS n FROM s GROUP BY k;
        CREATE SINK a FROM counts INTO POSTGRES '{postgres.dsn}' TABLE counts;
        CREATE SINK b FROM counts INTO FILES '{tmp_path}/counts';
        CREATE SINK c FROM s INTO FILES '{tmp_path}/s';
        INSERT INTO s VALUES (1), (2), (NULL); FLUSH""")
    postgres.sql("INSERT INTO counts VALUES (99, 99)")
    weir.server.restart()
    weir.sql("INSERT INTO s VALUES (2), (3), (NULL)")
    recover(weir)

    counts = weir.rows("SELECT * FROM counts ORDER BY k")
    assert postgres.rows("SELECT * FROM counts ORDER BY k") == counts
    assert "truncate" in [line["_op"] for line in lines(tmp_path / "counts")]
    assert replayed(tmp_path / "counts", "k") == sorted((k or "", n) for k, n in counts)
    wait_until(lambda: "may be lost" in (
        weir.value("SELECT error FROM weir.sinks WHERE name = 'c'") or ""), "word of the gap")


def test_a_sink_follows_its_input_on_another_agent_through_a_crash(up, postgres):
    weir = up(agents=2)
    weir.sql(f"""CREATE STREAM s (n int) WITH (agent = 'a2');
                 CREATE SINK k FROM s INTO POSTGRES '{postgres.dsn}' TABLE s;
                 INSERT INTO s VALUES (1); FLUSH; INSERT INTO s VALUES (2)""")
    os.kill(weir.agent_pid("a2"), signal.SIGKILL)
    recover(weir)
    weir.sql("INSERT INTO s VALUES (3)")
    recover(weir)
    assert postgres.sql("SELECT n FROM s ORDER BY n") == [(1,), (2,), (3,)]

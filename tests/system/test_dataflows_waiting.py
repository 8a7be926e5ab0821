"""Triggers that wait or fall behind: nothing is lost, order holds, and memory has a bound."""

import contextlib

import pytest

from harness import RequestError, wait_until
from harness.dataflows import Gate, lines
from harness.mirroring import Source

PAD = "x" * 100_000
PAST_INBOX = 400  # so many events with that are more than an inbox takes


@pytest.fixture
def weir(cluster):
    return cluster("a1", "a2")


@pytest.fixture
def gate(weir):
    return Gate(weir)


def numbers(weir, query):
    return [n for n, in weir.requests().query(query)]


def publish_large(weir, topic, count=PAST_INBOX):
    requests = weir.requests()
    for first in range(0, count, 10):
        requests.call("publish", topic=topic, events=[[n, PAD] for n in range(first, first + 10)])


def test_a_backlog_outlasts_a_crash_and_changes_to_its_trigger_and_stream(weir, gate):
    def trigger(value):
        return f"""CREATE OR REPLACE TRIGGER pass ON s FOR EACH ROW DO $$ BEGIN {Gate.STEP}
                   INSERT INTO done VALUES ({value}); END $$;"""
    weir.sql(f"CREATE STREAM s (old text, n int); CREATE STREAM done (n int); {trigger('NEW.n')}")
    gate.shut()
    weir.sql(f"""INSERT INTO s VALUES ('a', 1), ('b', 2);
                 ALTER STREAM s ADD COLUMN extra int DEFAULT 10; ALTER STREAM s DROP COLUMN old;
                 INSERT INTO s VALUES (3, 20); {trigger('NEW.n + NEW.extra')}
                 CREATE DATAFLOW flow (pass) WITH (recovery = 'weak')""")
    weir.agents["a1"].restart()
    weir.agents["a1"].restart(cleanly=True)
    assert numbers(weir, "SELECT n FROM retained(done)") == []
    gate.open()
    weir.agents["a1"].restart()
    assert numbers(weir, "SELECT n FROM retained(done)") == [11, 12, 23]


def test_a_trigger_waits_for_one_that_it_leads_to_through_a_view(weir, gate):
    weir.sql(f"""
        CREATE STREAM s (n int); CREATE STREAM middle (n int); CREATE STREAM trace (n int);
        CREATE STREAM viewed AS SELECT n FROM middle;
        CREATE TRIGGER first ON s FOR EACH ROW DO $$ BEGIN
          INSERT INTO trace VALUES (NEW.n); INSERT INTO middle VALUES (NEW.n); END $$;
        CREATE TRIGGER second ON viewed FOR EACH ROW DO $$ BEGIN {Gate.STEP}
          INSERT INTO trace VALUES (-NEW.n); END $$""")
    gate.shut()
    weir.sql("INSERT INTO s VALUES (1), (2)")
    gate.open()
    assert numbers(weir, "SELECT n FROM retained(trace)") == [1, -1, 2, -2]


def test_triggers_read_a_backlog_past_their_inboxes_from_the_log_and_in_step(weir, gate):
    weir.sql("CREATE STREAM s (n int, pad text); CREATE STREAM trace (n int)")
    for name, sign in [("plus", ""), ("minus", "-")]:
        weir.sql(f"""CREATE TRIGGER {name} ON s FOR EACH ROW DO $$ BEGIN {Gate.STEP}
                       INSERT INTO trace VALUES ({sign}NEW.n); END $$""")
    gate.shut()
    publish_large(weir, "s", 2 * PAST_INBOX)
    states = weir.objects("SELECT * FROM weir.triggers")
    assert len(states) == 2
    for state in states:
        assert (state["state"], state["lag_events"]) == ("waiting", 2 * PAST_INBOX)
        assert state["state_bytes"] < 40e6 and "retention_bytes" in state["error"]
    weir.agents["a1"].restart()
    gate.open()
    assert numbers(weir, "SELECT n FROM retained(trace)") == [
        sign * n for n in range(2 * PAST_INBOX) for sign in [1, -1]]


def test_a_nested_transaction_works_off_what_clients_wrote_into_its_middle(weir, gate):
    weir.sql(f"""
        CREATE STREAM s (n int); CREATE STREAM middle (n int, pad text); CREATE STREAM done (n int);
        CREATE TRIGGER first ON s FOR EACH ROW INSERT INTO middle VALUES (NEW.n, '');
        CREATE TRIGGER second ON middle FOR EACH ROW DO $$ BEGIN {Gate.STEP}
          INSERT INTO done VALUES (NEW.n); END $$;
        CREATE DATAFLOW flow (TRANSACTION (first, second))""")
    gate.shut()
    weir.sql("INSERT INTO s VALUES (-1)")
    publish_large(weir, "middle")
    gate.open()
    assert numbers(weir, "SELECT n FROM retained(done)") == [*range(PAST_INBOX), -1]


@pytest.mark.parametrize("written, relations", [
    ("t", "CREATE CTABLE t (n int PRIMARY KEY, pad text)"),
    ("s", "CREATE STREAM s (n int, pad text);"
          "CREATE CTABLE t AS SELECT n, max(pad) FROM s GROUP BY n"),
], ids=["table", "view"])
def test_writers_are_held_back_while_a_trigger_on_a_table_is_far_behind(weir, gate, written,
                                                                        relations):
    weir.sql(f"""{relations}; CREATE STREAM done (n int);
                 CREATE TRIGGER slow ON t FOR EACH ROW DO $$ BEGIN {Gate.STEP}
                   INSERT INTO done VALUES (NEW.n); END $$""")
    gate.shut()
    with pytest.raises(RequestError, match="57P03.*trigger slow"):
        publish_large(weir, written)
    gate.open()
    weir.sql(f"INSERT INTO {written} VALUES (-1, ''); FLUSH")
    done = numbers(weir, "SELECT n FROM retained(done)")
    assert len(done) > 300 and sorted(done) == numbers(weir, "SELECT n FROM t ORDER BY n")


def test_retention_keeps_a_waiting_triggers_events_and_then_holds_writers_back(weir):
    weir.sql("""
        CREATE STREAM s (n int, pad text) WITH (retention_bytes = 1000);
        CREATE STREAM done (n int) WITH (agent = 'a2');
        CREATE TRIGGER far ON s FOR EACH ROW INSERT INTO done VALUES (NEW.n); FLUSH""")
    weir.agents["a2"].kill()
    requests, sent = weir.requests(), 0
    with pytest.raises(RequestError, match="57P03.*trigger far on agent a2"):
        while sent < 100:
            sent += requests.call("publish", topic="s", events=[[sent, "pad"]])["accepted"]
    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(done)") == list(range(sent))


def test_a_trigger_whose_table_outgrows_memory_waits_and_loses_nothing(up):
    weir = up("--max-memory-bytes", "4M")
    weir.sql("""CREATE STREAM s (n int); CREATE CTABLE t (n int PRIMARY KEY, pad text);
                CREATE TRIGGER keep ON s FOR EACH ROW
                  INSERT INTO t VALUES (NEW.n, repeat('x', 9000))""")
    for first in range(0, 1000, 200):
        weir.pub("s", text=lines("n", range(first, first + 200)))
    assert "trigger keep cannot run" in (refusal := weir.error("FLUSH"))
    assert "max_memory_bytes" in refusal
    weir.server.kill()
    weir.start("--max-memory-bytes", "1G")
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM t ORDER BY n") == list(range(1000))


def test_triggers_wait_for_a_mirror_and_follow_its_changes_and_its_columns(upstream, up):
    weir = up()
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, n int, spare int);"
                 "INSERT INTO t VALUES (1, 10, 0)")
    source = Source(weir, upstream)
    with contextlib.closing(upstream.session()) as session:
        session.sql("BEGIN; SELECT txid_current()")
        weir.sql(source.statement("t") + """;
            CREATE STREAM asked (id int); CREATE STREAM answered (n int);
            CREATE STREAM heard (n int);
            CREATE TRIGGER answer ON asked FOR EACH ROW
              INSERT INTO answered SELECT n FROM t WHERE id = NEW.id;
            CREATE TRIGGER hear ON t FOR EACH ROW SINCE START INSERT INTO heard VALUES (NEW.n);
            INSERT INTO asked VALUES (1)""")
        assert numbers(weir, "SELECT n FROM retained(answered)") == []
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(answered)") == [10]

    upstream.sql("ALTER TABLE t DROP COLUMN spare; UPDATE t SET n = 11")
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(heard)") == [10, 11]

    upstream.sql("ALTER TABLE t DROP COLUMN n; INSERT INTO t VALUES (2)")
    assert "trigger" in wait_until(lambda: weir.sql("FLUSH", status=None).stderr)


def test_a_trigger_that_waits_for_a_mirror_does_not_hold_up_its_load(upstream, up):
    weir = up()
    upstream.sql(f"""CREATE TABLE t (n int PRIMARY KEY, pad text);
                     INSERT INTO t SELECT generate_series(1, 600), repeat('x', {len(PAD)})""")
    source = Source(weir, upstream)
    with contextlib.closing(upstream.session()) as session:
        session.sql("BEGIN; SELECT txid_current()")
        weir.sql(source.statement("t") + """; CREATE STREAM heard (n int);
            CREATE TRIGGER hear ON t FOR EACH ROW
              INSERT INTO heard SELECT n FROM t WHERE n = NEW.n""")
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM retained(heard) ORDER BY n") == list(range(1, 601))


@pytest.mark.parametrize(("change", "expected"), [
    ("DROP TRIGGER copy", []),
    ("CREATE OR REPLACE TRIGGER copy ON s FOR EACH ROW INSERT INTO t VALUES (-NEW.n)", [-2, -1])])
def test_an_agent_that_was_down_hears_of_a_change_to_its_trigger_first(weir, change, expected):
    weir.sql("""CREATE STREAM s (n int); CREATE CTABLE t (n int PRIMARY KEY) WITH (agent = 'a2');
                CREATE TRIGGER copy ON s FOR EACH ROW INSERT INTO t VALUES (NEW.n); FLUSH""")
    weir.agents["a2"].kill()
    weir.sql(f"{change}; INSERT INTO s VALUES (1), (2)")
    weir.agents["a2"].restart()
    weir.sql("FLUSH")
    assert numbers(weir, "SELECT n FROM t ORDER BY n") == expected


def test_without_the_broker_triggers_go_on_and_flush_names_a_catalog_that_is_behind(weir):
    weir.sql("""CREATE STREAM s (n int); CREATE CTABLE t (n int PRIMARY KEY) WITH (agent = 'a2');
                CREATE TRIGGER copy ON s FOR EACH ROW INSERT INTO t VALUES (NEW.n); FLUSH""")
    weir.agents["a2"].kill()
    weir.sql("CREATE STREAM other (n int); INSERT INTO s VALUES (1)")
    weir.broker.kill()
    weir.agents["a2"].restart()
    wait_until(lambda: numbers(weir, "SELECT n FROM t") == [1])
    assert "agent a2 cannot reach the broker" in weir.error("FLUSH")

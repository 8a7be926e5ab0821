"""Triggers and dataflows: order, refusals, aborts, nested transactions and sources."""

import json
import threading

import pytest

from harness.dataflows import Scene, lines


@pytest.fixture(params=["strong", "weak"])
def recovery(request):
    return f"WITH (recovery = '{request.param}')"


def test_each_event_passes_the_whole_graph_upstream_first_before_the_next(scene, recovery):
    def step(name, source, target=None):
        onward = f"INSERT INTO {target} VALUES (NEW.n);" if target else ""
        return f"""CREATE TRIGGER @{name} ON {source} FOR EACH ROW DO $$ BEGIN
                   INSERT INTO @trace VALUES ('{name}', NEW.n); {onward} END $$;"""
    scene.sql(f"""
        CREATE STREAM @s (n int); CREATE STREAM @long (n int); CREATE STREAM @meeting (n int);
        CREATE STREAM @trace (step text, n int); CREATE STREAM @viewed AS SELECT n FROM @long;
        {step("last", "@meeting")} {step("middle", "@viewed", "@meeting")}
        {step("first", "@s", "@long")} {step("short", "@s", "@meeting")}
        CREATE DATAFLOW @flow (@last, @middle, @first, @short) {recovery}""")
    scene.pub("@s", lines("n", range(500)))
    assert scene.rows("SELECT * FROM retained(@trace)") == [
        (name, n) for n in range(500) for name in ["first", "short", "middle", "last", "last"]]


def test_a_trigger_starts_with_the_next_event_or_with_what_there_is(scene):
    scene.sql("""
        CREATE STREAM @s (n int); CREATE CTABLE @t (n int PRIMARY KEY);
        CREATE STREAM @got (who text, n int);
        INSERT INTO @s VALUES (1), (2); INSERT INTO @t VALUES (2), (1);
        CREATE TRIGGER @a ON @s FOR EACH ROW INSERT INTO @got VALUES ('next', NEW.n);
        CREATE TRIGGER @b ON @s FOR EACH ROW SINCE START INSERT INTO @got VALUES ('past', NEW.n);
        CREATE TRIGGER @c ON @t FOR EACH ROW INSERT INTO @got VALUES ('changes', NEW.n);
        CREATE TRIGGER @d ON @t FOR EACH ROW SINCE START INSERT INTO @got VALUES ('rows', NEW.n);
        INSERT INTO @s VALUES (3); INSERT INTO @t VALUES (3)""")
    for who, numbers in {"next": [3], "past": [1, 2, 3], "changes": [3], "rows": [1, 2, 3]}.items():
        assert scene.column(f"SELECT n FROM retained(@got) WHERE who = '{who}'") == numbers


def test_a_cycle_is_refused_whatever_it_goes_through(scene):
    scene.sql("""
        CREATE STREAM @a (n int); CREATE STREAM @b (n int); CREATE STREAM @c (n int);
        CREATE CTABLE @t (n int PRIMARY KEY); CREATE CTABLE @total AS SELECT count(*) AS n FROM @b;
        CREATE WINDOW @w (n int) ROWS 2;
        CREATE PROCEDURE @onward(x int) AS $$ BEGIN INSERT INTO @c VALUES (x); END $$;
        CREATE TRIGGER @ab ON @a FOR EACH ROW INSERT INTO @b VALUES (NEW.n);
        CREATE TRIGGER @bc ON @b FOR EACH ROW CALL @onward(NEW.n);
        CREATE TRIGGER @cw ON @c FOR EACH ROW INSERT INTO @w VALUES (NEW.n)""")
    back = "INSERT INTO @a VALUES (1)"
    assert "ab -> b -> ba -> a -> ab" in scene.error(
        f"CREATE TRIGGER @ba ON @b FOR EACH ROW {back}")
    for statement in [
            f"CREATE TRIGGER @x ON @a FOR EACH BATCH {back}",
            "CREATE TRIGGER @x ON @t FOR EACH ROW DELETE FROM @t",
            f"CREATE TRIGGER @x ON @total FOR EACH ROW {back}",
            f"CREATE TRIGGER @x ON @w FOR EACH SLIDE {back}",
            f"CREATE OR REPLACE TRIGGER @bc ON @b FOR EACH ROW {back}",
            f"CREATE OR REPLACE PROCEDURE @onward(x int) AS $$ BEGIN {back}; END $$"]:
        assert "cycle" in scene.error(statement), statement
    scene.sql("INSERT INTO @a VALUES (7)")
    assert scene.column("SELECT n FROM retained(@c)") == [7]


def test_a_table_that_a_view_only_looks_up_closes_no_cycle(scene):
    scene.sql("""
        CREATE STREAM @s (k int); CREATE CTABLE @known (k int PRIMARY KEY);
        CREATE STREAM @fresh AS
          SELECT s.k FROM @s s LEFT JOIN @known t ON s.k = t.k WHERE t.k IS NULL;
        CREATE TRIGGER @learn ON @fresh FOR EACH ROW INSERT INTO @known VALUES (NEW.k)""")
    scene.pub("@s", lines("k", [n % 5 for n in range(100)]))
    assert scene.column("SELECT k FROM retained(@fresh)") == [0, 1, 2, 3, 4]


def test_a_dataflow_that_cannot_run_as_it_says_is_refused_with_the_cause(scene):
    scene.sql("""
        CREATE STREAM @a (n int); CREATE STREAM @b (n int); CREATE STREAM @c (n int);
        CREATE STREAM @lots (n int) WITH (batch_column = 'n'); CREATE WINDOW @w (n int) ROWS 2;
        CREATE CTABLE @h (n int PRIMARY KEY) WITH (history = true);
        CREATE CTABLE @far (n int PRIMARY KEY) WITH (agent = 'a2');
        CREATE STREAM @v AS SELECT n FROM @b;
        CREATE TRIGGER @first ON @a FOR EACH ROW DO $$ BEGIN
          INSERT INTO @b VALUES (1); INSERT INTO @lots VALUES (1); UPSERT INTO @h VALUES (1);
          INSERT INTO @w VALUES (1); END $$;
        CREATE TRIGGER @second ON @b FOR EACH ROW INSERT INTO @c VALUES (1);
        CREATE TRIGGER @away ON @b FOR EACH ROW UPSERT INTO @far VALUES (1);""" + "".join(
            f"CREATE TRIGGER @on_{source} ON @{source} FOR EACH ROW DO $$ BEGIN NULL; END $$;"
            for source in ["c", "v", "lots", "h", "w"]))
    for members, cause in {
            "(@first, @nobody)": "nobody",
            "(@first, @first)": "already",
            "(@first, @on_w)": "is on a window",
            "(@first) WITH (recovery = 'some')": "'strong' or 'weak'",
            "(@first) WITH (speed = 'weak')": "one option",
            "(TRANSACTION (@first, @away))": "stays on one agent",
            "(TRANSACTION (@first, @on_v))": "is a view",
            "(TRANSACTION (@first, @on_h))": "has history",
            "(TRANSACTION (@first, @on_lots))": "has a batch_column",
            "(TRANSACTION (@first, @on_c))": "trigger second would have to run in the middle",
    }.items():
        assert cause in scene.error(f"CREATE DATAFLOW @flow {members}"), members
    scene.sql("CREATE DATAFLOW @flow (TRANSACTION (@first, @second))")
    assert "in dataflow flow already" in scene.error("CREATE DATAFLOW @other (@second)")
    assert "flow" in scene.error("DROP TRIGGER @second")
    assert "must stay" in scene.error(
        "CREATE OR REPLACE TRIGGER @second ON @b FOR EACH BATCH INSERT INTO @c VALUES (1)")


def test_an_abort_undoes_tables_windows_and_events_and_the_stream_goes_on(scene, recovery):
    scene.sql(f"""
        CREATE STREAM @s (n int); CREATE STREAM @sums (total bigint);
        CREATE CTABLE @t (n int PRIMARY KEY, was_last bool); CREATE WINDOW @w (n int) ROWS 2;
        CREATE TRIGGER @slid ON @w FOR EACH SLIDE INSERT INTO @sums SELECT sum(n) FROM @w;
        CREATE TRIGGER @take ON @s FOR EACH ROW DO $$ BEGIN
          DELETE FROM @t WHERE NOT was_last; UPDATE @t SET was_last = false;
          INSERT INTO @t VALUES (NEW.n, true); INSERT INTO @w VALUES (NEW.n);
          IF NEW.n = 30 THEN RAISE 'not thirty'; END IF;
          PERFORM 1 / (NEW.n - 50);
        END $$;
        CREATE DATAFLOW @flow (@take) {recovery};
        INSERT INTO @s VALUES (10), (20), (30), (40), (50)""")
    assert scene.rows("SELECT * FROM @t ORDER BY n") == [(20, False), (40, True)]
    assert scene.column("SELECT total FROM retained(@sums)") == [10, 30, 60]
    (first, raised), (second, failed) = scene.rejected("@s")
    assert (first, second) == ({"n": 30}, {"n": 50})
    assert "trigger take: not thirty" in raised and "division by zero" in failed


def test_a_runaway_is_stopped_and_the_stream_goes_on(scene):
    scene.sql("""
        CREATE STREAM @s (n int); CREATE STREAM @done (n int);
        CREATE TRIGGER @spin ON @s FOR EACH ROW WITH (time_limit = '50 ms') DO $$ BEGIN
          INSERT INTO @done VALUES (NEW.n); WHILE NEW.n = 2 LOOP NULL; END LOOP; END $$;
        INSERT INTO @s VALUES (1), (2), (3)""")
    assert scene.column("SELECT n FROM retained(@done)") == [1, 3]
    ((row, reason),) = scene.rejected("@s")
    assert row == {"n": 2} and "57014" in reason


@pytest.mark.parametrize("history", ["false", "true"])
def test_a_nested_transaction_is_never_seen_half_done_and_aborts_whole(scene, recovery, history):
    scene.sql(f"""
        CREATE STREAM @s (n int); CREATE STREAM @between (n int);
        CREATE CTABLE @books (side text PRIMARY KEY, n int);
        CREATE CTABLE @last (id int PRIMARY KEY, n int) WITH (history = {history});
        INSERT INTO @books VALUES ('debit', 0), ('credit', 0);
        CREATE TRIGGER @debit ON @s FOR EACH ROW DO $$ BEGIN
          UPDATE @books SET n = n - NEW.n WHERE side = 'debit'; UPSERT INTO @last VALUES (0, NEW.n);
          INSERT INTO @between VALUES (NEW.n); END $$;
        CREATE TRIGGER @credit ON @between FOR EACH ROW DO $$ BEGIN
          UPDATE @books SET n = n + NEW.n WHERE side = 'credit';
          ASSERT NEW.n % 100 <> 99; END $$;
        CREATE DATAFLOW @flow (TRANSACTION (@debit, @credit)) {recovery}""")
    count = 2000 if history == "false" else 300
    publisher = threading.Thread(target=scene.pub, args=["@s", lines("n", range(count))])
    publisher.start()
    reader, sums = scene.weir.requests(), set()
    while not sums or publisher.is_alive():
        sums.update(reader.query(scene.name("SELECT sum(n) FROM @books")))
    assert sums == {(0,)}
    kept = [n for n in range(count) if n % 100 != 99]
    assert scene.column("SELECT n FROM @books ORDER BY n") == [-sum(kept), sum(kept)]
    assert scene.column("SELECT n FROM retained(@between)") == kept
    assert scene.column("SELECT n FROM @last") == kept[-1:]
    assert [row["n"] for row, _ in scene.rejected("@s")] == list(range(99, count, 100))
    assert scene.rejected("@between") == []


@pytest.mark.parametrize("source", ["@t", "@h", "@v", "@far"])
def test_a_trigger_on_a_table_a_history_or_a_view_hears_each_change(scene, source):
    agent = "a2" if source == "@far" else "a1"
    written = "@h" if source == "@h" else "@t"
    scene.sql(f"""
        CREATE CTABLE @t (k int PRIMARY KEY, n int);
        CREATE CTABLE @h (k int PRIMARY KEY, n int) WITH (history = true);
        CREATE CTABLE @v AS SELECT k, sum(n)::int AS n FROM @t GROUP BY k;
        CREATE CTABLE @far WITH (agent = 'a2') AS SELECT * FROM @t;
        CREATE STREAM @heard (op text, was int, is_now int) WITH (agent = '{agent}'); FLUSH;
        CREATE TRIGGER @hear ON {source} FOR EACH ROW
          INSERT INTO @heard VALUES (TG_OP, OLD.n, NEW.n);
        INSERT INTO {written} VALUES (1, 10); FLUSH; UPDATE {written} SET n = 11; FLUSH;
        DELETE FROM {written}""")
    assert scene.rows("SELECT * FROM retained(@heard)") == [
        ("INSERT", None, 10), ("UPDATE", 10, 11), ("DELETE", 11, None)]


def test_triggers_that_follow_from_weir_rejected_do_not_loop(up):
    scene = Scene(up(agents=2))
    scene.sql("""
        CREATE STREAM @s (n int) WITH (agent = 'a2'); CREATE STREAM @faults (topic text);
        CREATE WINDOW @w (at timestamptz) RANGE INTERVAL '1 s' SLIDE INTERVAL '1 s' ON at;
        CREATE TRIGGER @fail ON @s FOR EACH ROW DO $$ BEGIN RAISE 'first'; END $$;
        CREATE TRIGGER @note ON weir.rejected FOR EACH ROW DO $$ BEGIN
          INSERT INTO @faults VALUES (NEW.topic);
          INSERT INTO @w VALUES ('2020-01-01'); INSERT INTO @w VALUES ('2010-01-01'); END $$;
        CREATE TRIGGER @fail_again ON @faults FOR EACH ROW DO $$ BEGIN RAISE 'second'; END $$;
        INSERT INTO @s VALUES (1)""")
    assert scene.column("SELECT count(*) FROM retained(weir.rejected)") == [1]
    assert scene.column("SELECT count(*) FROM retained(@faults)") == [1]
    scene.weir.server.wait_for_stderr("second").wait_for_stderr("the row is late")


def test_flush_waits_for_a_chain_that_goes_back_and_forth_between_agents(scene):
    hops = 6
    for hop in reversed(range(hops + 1)):
        scene.sql(f"""
            CREATE STREAM @s{hop} (n int) WITH (agent = 'a{hop % 2 + 1}');
            CREATE STREAM @v{hop} WITH (agent = 'a{2 - hop % 2}') AS SELECT n FROM @s{hop}""")
    scene.sql("".join(
        f"CREATE TRIGGER @t{hop} ON @v{hop} FOR EACH ROW INSERT INTO @s{hop + 1} VALUES (NEW.n);"
        for hop in range(hops)))
    for total in range(200, 1000, 200):
        scene.publish("@s0", [[n] for n in range(total - 200, total)])
        assert scene.column(f"SELECT n FROM retained(@v{hops})") == list(range(total))


FEEDBACK = {
    "a trigger reads a view of its events": ("""
        CREATE CTABLE @count AS SELECT count(*) AS events FROM @s;
        CREATE TRIGGER @t ON @s FOR EACH ROW
          INSERT INTO @out SELECT events - 1 FROM @count""", "@out"),
    "a trigger reads a view of what it writes": ("""
        CREATE CTABLE @count AS SELECT count(*) AS events FROM @out;
        CREATE TRIGGER @t ON @s FOR EACH ROW INSERT INTO @out SELECT events FROM @count""", "@out"),
    "a view looks up what a trigger writes": ("""
        CREATE STREAM @joined AS SELECT t.n FROM @s s JOIN @tally t ON t.k = s.k;
        CREATE TRIGGER @t ON @s FOR EACH ROW UPDATE @tally SET n = n + 1""", "@joined"),
    "a view joins what one trigger writes": ("""
        CREATE STREAM @joined AS SELECT t.n FROM @out o JOIN @tally t ON t.k = o.n;
        CREATE TRIGGER @t ON @s FOR EACH ROW DO $$ BEGIN
          INSERT INTO @out VALUES (0); UPDATE @tally SET n = NEW.n; END $$""", "@joined"),
    "triggers on a stream and on its view take turns": ("""
        CREATE STREAM @copy AS SELECT * FROM @s;
        CREATE TRIGGER @t ON @s FOR EACH ROW INSERT INTO @out SELECT n FROM @tally;
        CREATE TRIGGER @u ON @copy FOR EACH ROW UPDATE @tally SET n = n + 1""", "@out"),
}


@pytest.mark.parametrize("agent", ["a1", "a2"])
@pytest.mark.parametrize("case", FEEDBACK)
def test_batching_changes_no_answer_where_views_and_triggers_meet(scene, case, agent):
    script, result = FEEDBACK[case]
    here = script.replace(" AS SELECT", " WITH (agent = 'a1') AS SELECT")
    scene.sql(f"""CREATE STREAM @s (k int, n int) WITH (agent = '{agent}');
                  CREATE STREAM @out (n bigint); CREATE CTABLE @tally (k int PRIMARY KEY, n int);
                  INSERT INTO @tally VALUES (0, 0); {here}; FLUSH""")
    for n in range(3):
        scene.publish("@s", [[0, n]])
    scene.pub("@s", lines("k,n", [f"0,{n}" for n in range(3, 100)]))
    assert scene.column(f"SELECT n FROM retained({result})") == list(range(100))


def test_replacing_and_altering_under_load_misses_and_repeats_no_event(scene):
    def trigger(version):
        return f"""CREATE OR REPLACE TRIGGER @pass ON @s FOR EACH ROW
                   INSERT INTO @middle (n, version) VALUES (NEW.n, {version});"""
    scene.sql(f"""
        CREATE STREAM @s (n int); CREATE STREAM @middle (n int, version int);
        CREATE STREAM @out (n int, version int); {trigger(0)}
        CREATE TRIGGER @on ON @middle FOR EACH ROW INSERT INTO @out VALUES (NEW.n, NEW.version)""")
    subscriber = scene.weir.sub(scene.name("@out"))
    changes = threading.Thread(target=scene.sql, args=["".join(f"""
        {trigger(step)} ALTER STREAM @s ADD COLUMN c{step} int DEFAULT {step};
        ALTER STREAM @middle ADD COLUMN c{step} text;
        CREATE OR REPLACE DATAFLOW @flow (@pass, @on)
          WITH (recovery = '{["weak", "strong"][step % 2]}');""" for step in range(1, 7))])
    changes.start()
    sent, is_last = 0, False
    while not is_last:
        is_last = not changes.is_alive()
        scene.publish("@s", [{"n": n} for n in range(sent, sent + 200)])
        sent += 200
    heard = [json.loads(line) for line in subscriber.wait_for_lines(sent)]
    assert [event["n"] for event in heard] == list(range(sent))
    versions = [event["version"] for event in heard]
    assert versions == sorted(versions) and versions[-1] == 6

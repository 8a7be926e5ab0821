"""Procedures and triggers as `weir sql`, `weir status`, requests and HTTP show them."""

import json
import urllib.request

import pytest
from harness import Up, wait_until

SCHEMA = """
CREATE CTABLE totals (id int PRIMARY KEY, total bigint NOT NULL);
CREATE STREAM amounts (id int, amount bigint);
CREATE WINDOW recent (amount bigint NOT NULL DEFAULT 7) ROWS 4 SLIDE 2;
CREATE PROCEDURE add(k int, n bigint, OUT now_at bigint) AS $$
BEGIN
  IF n < 0 THEN RAISE EXCEPTION 'negative'; END IF;
  INSERT INTO totals VALUES (k, n) ON CONFLICT (id) DO UPDATE SET total = totals.total + n
    RETURNING total INTO now_at;
  INSERT INTO recent VALUES (n);
  RAISE NOTICE 'added %', n;
END $$;
CREATE PROCEDURE warn(what text DEFAULT 'careful') AS $$ BEGIN RAISE WARNING '%', what; END $$;
CREATE PROCEDURE count_to(n int) RETURNS TABLE (i int) AS $$
BEGIN FOR j IN 1..n LOOP i := j; RETURN NEXT; END LOOP; END $$;
CREATE TRIGGER adder ON amounts FOR EACH ROW CALL add(NEW.id, NEW.amount);
CREATE TRIGGER slid ON recent FOR EACH SLIDE DO $$ BEGIN PERFORM 1; END $$;
CREATE DATAFLOW adding (adder) WITH (recovery = 'weak');
"""


@pytest.fixture(scope="module")
def weir(module_deploy):
    started = module_deploy(Up).start()
    started.sql(SCHEMA)
    return started


def post(weir, path, body):
    url = f"http://127.0.0.1:{weir.port + 2}{path}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, body.encode()) as response:
        return [json.loads(line) for line in response]


def test_weir_triggers_and_status_count_commits_and_aborts(weir):
    weir.sql("INSERT INTO amounts VALUES (1, 5), (1, -1), (1, 6); FLUSH")
    assert weir.rows("SELECT name, source, dataflow, agent, state, lag_events, committed, aborted,"
                     " error FROM weir.triggers ORDER BY name") == [
        ("adder", "amounts", "adding", "a1", "running", "0", "2", "1", None),
        ("slid", "recent", None, "a1", "running", "0", None, None, None)]
    shown = weir.run("status", "--interval", "0.01").stdout.partition("\nTriggers\n")[2]
    assert "adder running amounts adding a1 0 2 1" in " ".join(shown.replace("|", " ").split())


def test_a_trigger_of_an_agent_that_is_down_is_listed_as_down(cluster):
    pair = cluster("a1", "a2")
    pair.sql("""CREATE STREAM s (n int) WITH (agent = 'a1');
                CREATE CTABLE t (n int PRIMARY KEY) WITH (agent = 'a2');
                CREATE TRIGGER keep ON s FOR EACH ROW UPSERT INTO t VALUES (NEW.n);
                CREATE DATAFLOW keeping (keep); INSERT INTO s VALUES (1); FLUSH""")
    query = "SELECT name, source, dataflow, agent, state, committed FROM weir.triggers"
    assert pair.rows(query) == [("keep", "s", "keeping", "a2", "running", "1")]
    pair.agents["a2"].kill()
    wait_until(lambda: pair.rows(query) == [("keep", "s", "keeping", "a2", "down", None)])


def test_a_trigger_that_cannot_run_says_why_and_how_far_it_lags(up):
    weir = up("--max-transaction-bytes", "64k")
    weir.sql("""CREATE STREAM s (run int, n int) WITH (batch_column = 'run');
                CREATE STREAM sizes (size bigint);
                CREATE TRIGGER measure ON s FOR EACH BATCH
                  INSERT INTO sizes SELECT count(*) FROM s""")
    weir.pub("s", text="run,n\n" + "1,1\n" * 10000)
    wait_until(lambda: weir.value("SELECT state FROM weir.triggers") == "failed")
    ((lag, reason),) = weir.rows("SELECT lag_events, error FROM weir.triggers")
    assert lag == "10000" and "max_transaction_bytes" in reason


def test_a_trigger_is_paused_while_its_table_has_no_memory(up):
    weir = up("--max-memory-bytes", "2M")
    weir.sql("""CREATE CTABLE t (n int PRIMARY KEY, filler text); CREATE STREAM s (n int);
                CREATE TRIGGER keep ON s FOR EACH ROW INSERT INTO t VALUES (NEW.n);
                CREATE CTABLE big (n int PRIMARY KEY, filler text)""")
    weir.pub("big", "--atomic",
             text="n,filler\n" + "".join(f"{n},{'x' * 1000}\n" for n in range(3000)))
    weir.sql("INSERT INTO s VALUES (1)")
    query = "SELECT state, lag_events, committed FROM weir.triggers"
    wait_until(lambda: weir.rows(query) == [("paused", "1", "0")])
    weir.sql("DROP CTABLE big")
    wait_until(lambda: weir.rows(query) == [("running", "0", "1")])


def test_a_changed_script_of_weir_up_skips_the_routines_that_exist(up, tmp_path):
    script = tmp_path / "schema.sql"
    script.write_text(SCHEMA)
    weir = up("-f", script)
    weir.server.kill()
    script.write_text(SCHEMA + "CALL add(1, 2);")
    weir.start("-f", script)
    assert weir.rows("TABLE totals") == [("1", "2")]


def test_weir_sql_prints_the_rows_and_the_notices_of_a_call(weir):
    done = weir.sql("CALL add(2, 3); CALL warn(); DO $$ BEGIN RAISE INFO 'a; b'; END $$",
                    "--format", "csv")
    assert done.stdout == "now_at\n3\n"
    assert done.stderr.splitlines() == [
        "NOTICE: added 3", "WARNING: careful", "CALL", "INFO: a; b", "DO"]
    assert weir.rows("CALL count_to(1000)") == [(str(i),) for i in range(1, 1001)]
    assert weir.rows("BEGIN; CALL warn(); CALL add(2, 1); ROLLBACK") == [("4",)]


def test_rows_and_notices_come_from_the_agent_that_runs_the_call(cluster):
    pair = cluster("a1", "a2")
    pair.sql(SCHEMA)
    done = pair.at("a2").sql("""
        CALL add(1, 2);
        CREATE PROCEDURE wipe() AS $$ BEGIN DELETE FROM totals; RAISE INFO 'wiped'; END $$;
        BEGIN; CALL wipe(); CALL add(1, 5); COMMIT; CALL wipe()""", "--format", "csv", "-q")
    assert done.stdout == "now_at\n2\nnow_at\n5\n"
    assert done.stderr == "NOTICE: added 2\nINFO: wiped\nNOTICE: added 5\nINFO: wiped\n"


def test_any_call_can_be_opened_and_its_reply_has_the_notices(weir):
    requests = weir.requests()
    warning = [{"level": "WARNING", "code": "01000", "message": "x"}]
    assert requests.call("open", sql="CALL warn($1)", params=["x"]) == {
        "notices": warning, "columns": [], "endless": False, "count": 0, "done": True}
    assert requests.call("exec", sql="CALL warn('x')") == {"notices": warning, "count": 0}
    reply = requests.call("open", sql="CALL add(3, 9)", rows=10)
    assert (reply["rows"], reply["notices"][0]["message"]) == ([[9]], "added 9")


def test_http_gives_the_rows_of_a_call_and_then_its_notices(weir):
    assert post(weir, "/sql?param=8", "CALL add(4, $1); CALL warn(); CALL count_to(1)") == [
        {"now_at": 8}, {"command": "CALL", "notices": ["added 8"]},
        {"command": "CALL", "notices": ["careful"]}, {"i": 1}]


def test_show_lists_each_kind_and_a_window_has_only_its_own_columns(weir):
    assert weir.rows("SHOW PROCEDURES") == [
        ("add", "IN k integer, IN n bigint, OUT now_at bigint", None),
        ("count_to", "IN n integer", "TABLE(i integer)"),
        ("warn", "IN what text DEFAULT 'careful'", None)]
    assert weir.rows("SHOW TRIGGERS") == [("adder", "a1", "amounts", "row", "adding"),
                                          ("slid", "a1", "recent", "slide", None)]
    assert weir.rows("SHOW DATAFLOWS") == [("adding", "weak", "adder")]
    assert weir.rows("SHOW WINDOWS") == [("recent", "a1", "ROWS 4 SLIDE 2")]
    assert weir.rows("DESCRIBE recent") == [("amount", "bigint", "f", "'7'", None)]
    assert [row[0] for row in weir.rows("SHOW CTABLES")] == ["totals"]
    assert weir.rows("SELECT table_name FROM information_schema.tables"
                     " WHERE table_schema = 'public' ORDER BY 1") == [("amounts",), ("totals",)]


def test_show_create_gives_statements_that_make_the_same_again(up):
    weir = up()
    weir.sql("""
        CREATE STREAM same (n int); CREATE STREAM next (n int);
        CREATE WINDOW "By time" (n int, "At" timestamptz)
          RANGE INTERVAL '36 hours' SLIDE INTERVAL '1.5 seconds' ON "At";
        CREATE WINDOW lately (n int) RANGE INTERVAL '1 minute' SLIDE INTERVAL '1 minute';
        CREATE WINDOW last3 (n numeric(5,2) DEFAULT 1) ROWS 3;
        CREATE OR REPLACE PROCEDURE same(n int) WITH (time_limit = '1 second') AS $body$
        BEGIN INSERT INTO next VALUES (n); INSERT INTO last3 VALUES (n); END $body$ -- remark
        ;
        CREATE TRIGGER same ON same FOR EACH ROW WHEN (NEW.n > 0) CALL same(NEW.n);
        CREATE TRIGGER "Last" ON next FOR EACH BATCH INSERT INTO lately SELECT n FROM next;
        CREATE DATAFLOW same (TRANSACTION (same, "Last"))""")
    things = ['WINDOW "By time"', "WINDOW lately", "WINDOW last3", "PROCEDURE same",
              "TRIGGER same", 'TRIGGER "Last"', "DATAFLOW same"]

    def shown():
        return [weir.value(f"SHOW CREATE {thing}") for thing in things]
    before = shown()
    assert all(text.startswith(f"CREATE {thing}") for thing, text in zip(things, before))
    assert weir.value("SHOW CREATE same").startswith("CREATE STREAM same")
    assert weir.value('SHOW CREATE "Last"') == before[5]
    assert weir.rows("SHOW DATAFLOWS") == [("same", "strong", 'TRANSACTION (same, "Last")')]
    weir.sql("".join(f"DROP {thing};" for thing in reversed(things)))
    assert 'procedure "same" does not exist' in weir.error("SHOW CREATE PROCEDURE same")
    weir.sql("\n".join(before))
    assert shown() == before
    assert weir.rows("SHOW WINDOWS")[0] == (
        "By time", "a1", """RANGE INTERVAL '1 day 12:00:00' SLIDE INTERVAL '00:00:01.5' ON "At\"""")


def test_explain_shows_the_statements_of_a_call_and_runs_none(weir):
    lines = [line for line, in weir.rows("EXPLAIN CALL add(99, 1)")]
    assert [line for line in lines if not line.startswith("    ")] == [
        "Procedure add", "  Line 4: write to totals", "  Line 6: write to recent", "Trigger slid"]
    plan = weir.rows("""EXPLAIN DO $$ DECLARE k int := 1;
                        BEGIN IF EXISTS (SELECT 1 FROM totals WHERE id = k) THEN RETURN; END IF;
                        END $$""")
    assert plan[0] == ("  Line 2: query",) and "totals" in str(plan[1:])
    assert weir.rows("SELECT * FROM totals WHERE id = 99") == []
    assert "write EXPLAIN CALL" in weir.error("EXPLAIN PROCEDURE add")
    assert "does not run writes or procedures" in weir.error("EXPLAIN ANALYZE CALL add(99, 1)")


def test_erase_names_the_triggers_that_saw_the_rows(weir):
    done = weir.sql("""CREATE CTABLE people (id int PRIMARY KEY); CREATE STREAM audit (id int);
                       CREATE TRIGGER note ON people FOR EACH ROW INSERT INTO audit VALUES (NEW.id);
                       INSERT INTO people VALUES (1); ERASE FROM people WHERE id = 1;
                       DROP CTABLE people CASCADE; DROP STREAM audit""")
    assert "ERASE does not reach what was written by trigger note" in done.stderr

"""Sources: their slots, publications and rights, and copies beside writes and crashes."""

import contextlib
import threading

import pytest

from harness import wait_until
from harness.mirroring import Relay, Source, stop_weir
from harness.postgres import LOGICAL, PASSWORD, Server

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"


def flush_once_connected(weir):
    wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0,
               lambda: f"FLUSH: {weir.objects('SELECT * FROM weir.sources')}")


@contextlib.contextmanager
def writing(upstream, statement):
    """Runs it over and over, from before the block until after it."""
    done, started = threading.Event(), threading.Event()

    def work():
        with contextlib.closing(upstream.session()) as session:
            while not done.is_set():
                session.sql(statement)
                started.set()
    thread = threading.Thread(target=work)
    thread.start()
    try:
        wait_until(started.is_set, "the first write")
        yield
        assert thread.is_alive()
    finally:
        done.set()
        thread.join()


# Keeps the sums of a and b equal.
PAIRS = """CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (LIKE a INCLUDING ALL);
           INSERT INTO a VALUES (0, 0); INSERT INTO b SELECT generate_series(0, 49999), 0;
           CREATE SEQUENCE s"""
MOVE = """UPDATE a SET n = n + 1; UPDATE b SET n = n + 1 WHERE id = (SELECT nextval('s') % 50000)"""
BALANCE = "SELECT (SELECT sum(n) FROM a), (SELECT sum(n) FROM b)"


def assert_balanced(weir, times):
    requests = weir.requests()
    for _ in range(times):
        ((left, right),) = requests.query(BALANCE)
        assert left == right


def test_table_added_under_load_has_no_gap_and_goes_live_in_step(upstream, weir):
    upstream.sql(PAIRS)
    source = Source(weir, upstream)
    source.mirror("a")
    with writing(upstream, MOVE):
        weir.sql(source.statement("b"))
        assert_balanced(weir, 20)
    source.check("a", "b")
    assert len(upstream.slots()) == 1


def test_readers_see_whole_transactions_while_one_mirror_is_copied_again(upstream, weir):
    upstream.sql(PAIRS)
    source = Source(weir, upstream)
    source.mirror("a", "b")
    with writing(upstream, MOVE):
        for table in "bab":
            weir.sql(f"ALTER CTABLE {table} RESYNC")
            flush = weir.spawn("sql", "-c", "FLUSH")
            while flush.is_running:
                assert_balanced(weir, 1)
            flush.wait()
    source.check("a", "b")
    assert weir.server.stderr.count("RESYNC was asked for") == 3


def test_others_flow_while_a_copy_waits_for_an_open_transaction(upstream, weir):
    upstream.sql(f"{TABLE}; CREATE TABLE added (id int PRIMARY KEY)")
    source = Source(weir, upstream)
    source.mirror("t")
    watcher = source.watch("t")
    with contextlib.closing(upstream.session()) as session:
        session.sql("BEGIN; INSERT INTO added VALUES (1)")
        weir.sql(source.statement("added"))
        wait_until(lambda: len(upstream.slots()) == 2, "the copy's slot")
        upstream.sql("INSERT INTO t VALUES (4, 4)")
        assert watcher.take(1) == [("insert", 4, 4)]
        assert source.standing("added")["state"] == "loading"
        session.sql("INSERT INTO added VALUES (2); COMMIT")
    source.check("t", "added")
    upstream.sql("INSERT INTO added VALUES (3); DELETE FROM t WHERE id = 1")
    source.check("t", "added")
    assert watcher.take(1) == [("delete", 1, 1)]


@pytest.fixture
def halfway(upstream, weir):
    """A source that follows t, and a relay that holds up the rest of its copy of big."""
    upstream.sql(f"{TABLE}; CREATE TABLE big (id int PRIMARY KEY, note text);"
                 "INSERT INTO big SELECT n, repeat('x', 100) FROM generate_series(1, 30000) n")
    relay = weir.closing(Relay(upstream, allowance=2 << 20))
    source = Source(weir, upstream, dsn=relay.dsn)
    source.mirror("t")
    weir.sql(source.statement("big"))
    wait_until(lambda: weir.value("SELECT rows FROM weir.shards WHERE topic = 'big'"), "some rows")
    assert source.standing("big")["state"] == "loading"
    return source, relay


def test_changes_during_a_copy_follow_it_and_others_do_not_wait(halfway, upstream, weir):
    source, relay = halfway
    watcher = source.watch("t")
    reader = weir.spawn("sql", "-c", "SELECT count(*) FROM big", "--format", "csv")
    upstream.sql("DELETE FROM big WHERE id IN (1, 30000); UPDATE big SET note = '' WHERE id % 1000"
                 " = 2; UPDATE t SET n = 10 WHERE id = 1")
    upstream.sql("UPDATE t SET n = 11 WHERE id = 1")
    wait_until(lambda: weir.value("SELECT n FROM t WHERE id = 1") == 11, "the other mirror")
    upstream.sql("INSERT INTO t VALUES (4, 4)")
    while watcher.take(1) != [("insert", 4, 4)]:
        pass
    assert reader.is_running
    relay.release()
    assert reader.wait_for_lines(2)[1] == "29998"
    source.check("t", "big")
    upstream.sql("INSERT INTO t VALUES (5, 5)")
    assert watcher.take(1) == [("insert", 5, 5)]


@pytest.mark.parametrize("victim", ["weir", "postgres"])
def test_copy_that_is_cut_short_is_redone(halfway, upstream, weir, victim):
    source, relay = halfway
    upstream.sql("DELETE FROM big WHERE id < 100; UPDATE t SET n = 0")
    if victim == "weir":
        weir.server.restart()
    else:
        upstream.server.restart()
    relay.release()
    flush_once_connected(weir)
    source.check("t", "big")
    assert len(upstream.slots()) == 1


def test_copy_without_a_free_slot_says_so_and_holds_nothing_up(upstream, weir):
    upstream.sql(f"{TABLE}; CREATE TABLE added (id int PRIMARY KEY); INSERT INTO added VALUES (1)")
    source = Source(weir, upstream)
    source.mirror("t")
    with contextlib.closing(upstream.session()) as hog:
        hog.sql("SELECT pg_create_physical_replication_slot('hog' || n, false, true) FROM "
                "generate_series(1, current_setting('max_replication_slots')::int - "
                "(SELECT count(*) FROM pg_replication_slots)) n")
        assert "max_replication_slots" in weir.error(
            f"CREATE SOURCE second FROM POSTGRES '{upstream.dsn}'")
        weir.sql(source.statement("added"))
        source.wait_for_error("max_replication_slots")
        upstream.sql("DELETE FROM t")
        wait_until(lambda: not weir.rows("SELECT * FROM t"), "the other mirror")
    flush_once_connected(weir)
    source.check("t", "added")


@pytest.mark.parametrize("cleanly", [False, True])
def test_source_goes_on_after_a_restart_of_either_side_without_a_copy(upstream, weir, cleanly):
    upstream.sql(f"{TABLE}; CREATE TABLE busy (n int)")
    source = Source(weir, upstream)
    source.mirror("t")
    for restart in [upstream.server.restart, weir.server.restart]:
        upstream.sql("UPDATE t SET n = n + 1; INSERT INTO busy VALUES (1)")
        restart(cleanly=cleanly)
        upstream.sql("INSERT INTO t SELECT max(id) + 1 FROM t")
        flush_once_connected(weir)
        source.check("t")
    assert "copying" not in weir.server.all_stderr


def test_slot_advances_while_mirrored_tables_are_idle(upstreams, weir):
    upstream, neighbour = upstreams(), upstreams()
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    for database in [upstream, neighbour]:
        database.sql("CREATE TABLE busy AS SELECT generate_series(1, 20000)")
        end = upstream.value("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: upstream.value("SELECT confirmed_flush_lsn >= %s FROM "
                                          "pg_replication_slots", [end]), "the slot to advance")
    upstream.sql("CHECKPOINT")
    wait_until(lambda: upstream.value("SELECT restart_lsn >= %s FROM pg_replication_slots", [end])
               or upstream.sql("CHECKPOINT"), "the slot to let go of the log")
    wait_until(lambda: source.status()["lag_bytes"] == 0, source.status)


def invalidate(upstream, slot):
    upstream.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
    try:
        upstream.sql("SELECT pg_reload_conf()")
        wait_until(lambda: upstream.sql("SELECT pg_current_xact_id(), pg_switch_wal()")
                   and not upstream.sql("CHECKPOINT")
                   and upstream.value("SELECT wal_status = 'lost' FROM pg_replication_slots "
                                      "WHERE slot_name = %s", [slot]), "the slot to be lost")
    finally:
        upstream.sql("ALTER SYSTEM RESET max_slot_wal_keep_size")
        upstream.sql("SELECT pg_reload_conf()")


def drop(upstream, slot):
    upstream.sql("SELECT pg_drop_replication_slot(%s)", [slot])


def create(upstream, slot):
    upstream.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [slot])


def advance(upstream, slot):
    upstream.sql("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", [slot])


@pytest.mark.parametrize("harms", [[drop], [invalidate], [advance], [drop, create]],
                         ids=lambda harms: "-".join(harm.__name__ for harm in harms))
def test_lost_slot_is_noticed_and_subscribers_see_only_the_differences(upstream, weir, harms):
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    watcher = source.watch("t")
    (slot,) = upstream.slots()
    stop_weir(weir, upstream)
    upstream.sql("DELETE FROM t WHERE id = 1; UPDATE t SET n = 3; INSERT INTO t VALUES (4, 4)")
    for harm in harms:
        harm(upstream, slot)
    weir.server.restart()
    source.check("t")
    assert sorted(watcher.take(3)) == [("delete", 1, 1), ("insert", 4, 4), ("update", 2, 3)]
    upstream.sql("INSERT INTO t VALUES (5, 5)")
    assert watcher.take(1) == [("insert", 5, 5)]
    assert "lost its place" in weir.server.stderr
    assert upstream.slots() == [slot]


def test_source_that_is_pointed_at_another_database_copies_it(upstreams, weir):
    first, second = upstreams(), upstreams()
    first.sql(TABLE)
    second.sql(f"{TABLE}; DELETE FROM t WHERE id = 2")
    source = Source(weir, first)
    source.mirror("t")
    weir.sql(f"ALTER SOURCE db CONNECTION '{second.dsn}'")
    source.database = second
    wait_until(lambda: "another database" in weir.server.stderr, "the report")
    source.check("t")


def test_source_that_moves_to_another_server_names_the_slot_it_leaves(upstream, weir):
    upstream.sql(TABLE)
    source = Source(weir, upstream)
    source.mirror("t")
    said = weir.sql(f"ALTER SOURCE db CONNECTION '{upstream.dsn} sslmode=disable'").stderr
    assert "slot" not in said
    with contextlib.closing(Server(upstream.server.programs, LOGICAL)) as other:
        source.database = other.database()
        source.database.sql(f"{TABLE}; DELETE FROM t WHERE id = 2")
        said = weir.sql(f"ALTER SOURCE db CONNECTION '{source.database.dsn}'").stderr
        (left,) = upstream.slots()
        assert left in said
        source.check("t")


def test_given_slot_and_publication_are_used_and_left(upstream, weir):
    upstream.sql(f"{TABLE}; CREATE TABLE outside (id int PRIMARY KEY)")
    role = upstream.role()
    upstream.sql(f"GRANT SELECT ON t, outside TO {role}")
    dsn = upstream.dsn_for(role, PASSWORD)
    options = "WITH (slot = 'given', publication = 'Their \"Own\"')"
    statement = f"CREATE SOURCE db FROM POSTGRES '{dsn}' {options}"
    assert "CREATE PUBLICATION" in weir.error(statement)
    upstream.sql('CREATE PUBLICATION "Their ""Own""" FOR TABLE t WITH (publish = \'insert\')')
    assert "SET (publish = " in weir.error(statement)
    upstream.sql('ALTER PUBLICATION "Their ""Own""" '
                 "SET (publish = 'insert, update, delete, truncate')")
    assert "pg_create_logical_replication_slot" in weir.error(statement)
    create(upstream, "given")
    upstream.sql("UPDATE t SET n = 5")

    source = Source(weir, upstream, dsn=dsn, options=options)
    assert "has one reader" in weir.error(statement.replace("SOURCE db", "SOURCE twin"))
    assert "ADD TABLE" in weir.error(source.statement("outside"))
    source.mirror("t")
    upstream.sql("DELETE FROM t WHERE id = 1")
    source.check("t")
    assert upstream.slots() == ["given"]

    stop_weir(weir, upstream)
    drop(upstream, "given")
    upstream.sql("DELETE FROM t WHERE id = 2")
    weir.server.restart()
    source.wait_for_error("pg_create_logical_replication_slot")
    create(upstream, "given")
    flush_once_connected(weir)
    source.check("t")
    assert '"given" stays' in weir.sql("DROP SOURCE db CASCADE").stderr
    assert upstream.slots() == ["given"] and source.published() == ["t"]


def test_publication_of_some_rows_or_of_a_schema(upstream, weir):
    if upstream.server.version < 15:
        pytest.skip("publications have no filters or schemas before PostgreSQL 15")
    upstream.sql(f"{TABLE}; CREATE SCHEMA s; CREATE TABLE s.u (id int PRIMARY KEY);"
                 "CREATE PUBLICATION p FOR TABLE t WHERE (id > 1), TABLES IN SCHEMA s")
    source = Source(weir, upstream, options="WITH (publication = 'p')")
    assert "only some rows" in weir.error(source.statement("t"))
    weir.sql(source.statement("s.u", "u") + "; FLUSH")
    upstream.sql("INSERT INTO s.u VALUES (1)")
    assert weir.rows("FLUSH; SELECT * FROM u") == [("1",)]


def test_several_sources_run_at_once_and_each_drops_what_it_made(upstreams, weir):
    first, second = upstreams(), upstreams()
    first.sql(f"{TABLE}; CREATE TABLE v (id int PRIMARY KEY)")
    second.sql("CREATE TABLE u (id int PRIMARY KEY, name text); INSERT INTO u VALUES (1, 'one')")
    one, two, three = Source(weir, first, "one"), Source(weir, second, "two"), Source(
        weir, first, "three")
    one.mirror("t", "v")
    two.mirror("u")
    weir.sql(f"{one.statement('t', 'twin')}; {three.statement('t', 'triplet')};"
             "CREATE CTABLE joined AS SELECT t.id, n, name FROM t JOIN u USING (id); FLUSH")
    first.sql("UPDATE t SET n = -n")
    second.sql("INSERT INTO u VALUES (2, 'two')")
    assert weir.rows("FLUSH; SELECT * FROM joined ORDER BY id") == [("1", "-1", "one"),
                                                                    ("2", "-2", "two")]
    for name in ["t", "twin", "triplet"]:
        one.assert_equal(name, "SELECT * FROM t")

    weir.sql("DROP SOURCE three CASCADE; DROP CTABLE v; DROP CTABLE twin")
    wait_until(lambda: one.published() == ["t"], one.published)
    first.sql("DELETE FROM t WHERE id = 3")
    one.check("t")
    assert "CASCADE" in weir.error("DROP SOURCE one")
    weir.sql("DROP SOURCE one CASCADE")
    assert first.slots() == [] and not first.sql("SELECT FROM pg_publication")
    second.sql("DELETE FROM u")
    two.check("u")


def test_drop_source_does_not_wait_for_a_slot_that_is_being_made(upstream, weir):
    upstream.sql(TABLE)
    with contextlib.closing(upstream.session()) as session:
        session.sql("BEGIN; DELETE FROM t")
        Source(weir, upstream)
        wait_until(upstream.slots, "the slot")
        weir.sql("DROP SOURCE db")
        assert upstream.slots() == [] and not upstream.sql("SELECT FROM pg_publication")


def test_drop_source_names_what_is_left_when_the_database_is_down(upstream, weir):
    Source(weir, upstream).check()
    (slot,) = upstream.slots()
    upstream.server.kill()
    assert slot in weir.error("DROP SOURCE db")
    assert slot in weir.sql("DROP SOURCE db FORCE").stderr
    assert weir.rows("SELECT name FROM weir.sources") == []


def test_wrong_settings_and_missing_rights_say_what_to_change(upstream, postgres, weir):
    upstream.sql(TABLE)
    role = upstream.role("NOREPLICATION")
    dsn = upstream.dsn_for(role, PASSWORD)
    said = []

    def refused(statement, remedy):
        said.append(weir.error(statement))
        assert remedy in said[-1]

    def source_from(address, options=""):
        return f"CREATE SOURCE db FROM POSTGRES '{address}' {options}"

    refused(source_from(postgres.dsn), "wal_level = logical")
    refused(source_from(dsn, "WITH (slots = 'a')"), 'no option "slots"')
    refused(source_from(upstream.dsn_for(role, f"not-{PASSWORD}")), "correct the user or password")
    refused(source_from(dsn), "GRANT CREATE ON DATABASE")
    upstream.sql(f"GRANT CREATE ON DATABASE {upstream.name} TO {role}")
    refused(source_from(dsn), "ALTER ROLE ... REPLICATION")
    upstream.sql(f"ALTER ROLE {role} REPLICATION")
    source = Source(weir, upstream, dsn=dsn)
    refused(source.statement("t"), "GRANT SELECT")
    upstream.sql(f"GRANT SELECT ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    refused(source.statement("t"), "BYPASSRLS")
    upstream.sql(f"ALTER ROLE {role} BYPASSRLS")
    refused(source.statement("t"), "only its owner")
    upstream.sql(f"ALTER TABLE t OWNER TO {role}")
    source.mirror("t")

    upstream.sql(f"ALTER ROLE {role} PASSWORD 'new-{PASSWORD}'")
    upstream.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s",
                 [role])
    source.wait_for_error("ALTER SOURCE")
    said.append(str(source.status()))
    upstream.sql("DELETE FROM t WHERE id = 1")
    weir.sql(f"ALTER SOURCE db CONNECTION '{upstream.dsn_for(role, f'new-{PASSWORD}')}'")
    flush_once_connected(weir)
    source.check("t")
    said += [weir.sql("SHOW SOURCES; SHOW CREATE db; SELECT * FROM weir.sources").stdout,
             weir.server.all_stderr]
    assert role in said[-2] and PASSWORD not in "".join(said)

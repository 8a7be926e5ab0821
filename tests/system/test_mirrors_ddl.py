"""Mirrors of tables that are altered: each follows or stops, and shows no wrong value."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.mirroring import Source


@pytest.fixture
def source(upstream, weir):
    upstream.sql("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE t (id int PRIMARY KEY, n int, name varchar(5), moods mood[], last int);
        INSERT INTO t SELECT i, i * 10, 'n' || i, '{sad}', i FROM generate_series(1, 5) i;
        CREATE TABLE other (id int PRIMARY KEY)""")
    made = Source(weir, upstream)
    made.mirror("t", "other")
    return made


def write(upstream):
    upstream.sql("INSERT INTO t (id) SELECT max(id) + 1 FROM t;"
                 "UPDATE t SET id = id - 100 WHERE id = (SELECT min(id) FROM t)")


LIGHT = [
    "ALTER TABLE t ADD plain text",
    "ALTER TABLE t ADD quoted text DEFAULT 'it''s \"{a, b}\"', ADD price numeric DEFAULT 1.50",
    "ALTER TABLE t ADD at timestamptz NOT NULL DEFAULT now(); ALTER TABLE t ALTER at SET DEFAULT "
    "'2001-01-01'",
    "ALTER TABLE t RENAME n TO swap; ALTER TABLE t RENAME last TO n; ALTER TABLE t RENAME swap TO "
    "last",
    "ALTER TABLE t ALTER name TYPE varchar(50); UPDATE t SET name = repeat('x', 50)",
    "ALTER TABLE t DROP plain",
    "ALTER TABLE t REPLICA IDENTITY FULL",
]
HEAVY = [
    "ALTER TABLE t DROP last, ADD last int",
    "ALTER TABLE t ADD chance float8 DEFAULT random()",
    "ALTER TABLE t ALTER n TYPE int USING n + 1",
    "ALTER TABLE t ALTER n TYPE text USING 'was ' || n",
    "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    "ALTER TABLE t ALTER id TYPE bigint",
    "ALTER TABLE t ADD part int NOT NULL DEFAULT 1, DROP CONSTRAINT t_pkey,"
    " ADD PRIMARY KEY (part, id)",
    "ALTER TABLE t RENAME TO old; CREATE TABLE t (id int PRIMARY KEY, n text);"
    "INSERT INTO t VALUES (7, 'new')",
]


def test_added_dropped_and_renamed_columns_are_followed_without_a_copy(source, upstream, weir):
    for change in LIGHT:
        write(upstream)
        upstream.sql(change)
        write(upstream)
        source.check("t")
    assert "again" not in weir.server.stderr


def test_changes_that_the_log_does_not_show_are_followed(source, upstream):
    for change in HEAVY:
        upstream.sql(change)
        source.check("t")
        write(upstream)
        source.check("t")


def test_changes_while_weir_is_down_are_followed(source, upstream, weir):
    for changes in [LIGHT[:1], LIGHT[1:3], LIGHT[3:], HEAVY[:1], HEAVY[1:5]]:
        weir.server.kill()
        for change in changes:
            write(upstream)
            upstream.sql(change)
        write(upstream)
        weir.server.restart()
        source.check("t")


def test_columns_that_change_inside_a_transaction_are_followed(source, upstream):
    for change in LIGHT[:2] + HEAVY[:3]:
        upstream.sql(f"UPDATE t SET n = n + 1 WHERE id = 1; {change};"
                     "UPDATE t SET n = n + 1, last = 77 WHERE id = 2")
        source.check("t")


def test_rewrite_is_noticed_without_any_write_and_gives_only_differences(source, upstream):
    watcher = source.watch("t")
    upstream.sql("ALTER TABLE t ALTER n TYPE int USING greatest(n, 20)")
    assert watcher.take(1) == [("update", 1, 20, "n1", "{sad}", 1)]
    upstream.sql("DELETE FROM t WHERE id = 5")
    assert watcher.take(1) == [("delete", 5, 50, "n5", "{sad}", 5)]


def test_view_goes_on_through_changes_of_other_columns_and_renames(source, upstream, weir):
    weir.sql("CREATE CTABLE total AS SELECT sum(n) AS total FROM t")
    upstream.sql("ALTER TABLE t DROP name, ALTER last TYPE text; ALTER TABLE t RENAME n TO m;"
                 "UPDATE t SET m = m + 1")
    source.check("t")
    assert weir.value("SELECT total FROM total") == 155


@pytest.mark.parametrize("change", ["ALTER TABLE t DROP n", "ALTER TABLE t ALTER n TYPE text"])
def test_mirror_stops_alone_when_a_view_needs_the_column(source, upstream, weir, change):
    weir.sql("CREATE CTABLE total AS SELECT sum(n) AS total FROM t")
    upstream.sql(f"{change}; INSERT INTO t (id) VALUES (6); INSERT INTO other VALUES (1)")
    reason = source.wait_for_state("t", "stopped")
    assert '"n"' in reason and "total" in reason and "RESYNC" in reason
    assert reason in weir.error("SELECT * FROM t")
    assert "stopped" in weir.error("FLUSH")
    wait_until(lambda: weir.rows("SELECT * FROM other") == [("1",)], "the other mirror")

    weir.server.restart()
    assert source.standing("t")["error"] == reason
    weir.sql("DROP CTABLE total; ALTER CTABLE t RESYNC")
    source.check("t", "other")


@pytest.mark.parametrize("change, reason, remedy", [
    ("ALTER TABLE t DROP CONSTRAINT t_pkey", "has no key", "ALTER TABLE t ADD PRIMARY KEY (id)"),
    ("ALTER TABLE t RENAME TO away", "does not exist", "ALTER TABLE away RENAME TO t"),
    ("DROP TABLE t", "does not exist", "CREATE TABLE t (id int PRIMARY KEY, n int)"),
])
def test_stopped_mirror_starts_again_once_its_table_is_mended(source, upstream, change, reason,
                                                              remedy):
    upstream.sql(change)
    assert reason in source.wait_for_state("t", "stopped")
    source.wait_for_error(reason)
    wait_until(lambda: source.published() == ["other"], "the table to leave the publication")
    upstream.sql(f"{remedy}; UPDATE t SET n = 0; INSERT INTO t VALUES (9, 9)")
    source.check("t")
    assert source.status()["error"] is None


def test_changes_are_not_missed_while_the_publication_is_tampered_with(source, upstream):
    name = upstream.value("SELECT pubname FROM pg_publication")
    for harm, repair in [(f"ALTER PUBLICATION {name} DROP TABLE t", "SELECT 1"),
                         (f"ALTER PUBLICATION {name} SET (publish = 'insert')", "SELECT 1"),
                         (f"ALTER PUBLICATION {name} DROP TABLE t",
                          f"ALTER PUBLICATION {name} ADD TABLE t"),
                         (f"DROP PUBLICATION {name}", "SELECT 1")]:
        upstream.sql(f"{harm}; UPDATE t SET n = n + 1; {repair}")
        wait_until(lambda: source.weir.sql("FLUSH", status=None).returncode == 0, "FLUSH")
        write(upstream)
        source.check("t")


@pytest.mark.parametrize("listed, table, away, back", [
    ("ALL TABLES", "t", "t SET UNLOGGED", "t SET LOGGED"),
    ("TABLES IN SCHEMA public", "away.t", "t SET SCHEMA away", "away.t SET SCHEMA public"),
    ("TABLE root", "t", "root DETACH PARTITION t", "root ATTACH PARTITION t DEFAULT"),
], ids=["unlogged", "moved", "detached"])
def test_changes_are_not_missed_while_a_table_slips_out_of_a_given_publication(
        upstream, weir, listed, table, away, back):
    if "SCHEMA" in listed and upstream.server.version < 15:
        pytest.skip("publications have no schemas before PostgreSQL 15")
    upstream.sql(f"""
        CREATE SCHEMA away;
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE root (id int) PARTITION BY LIST (id);
        {"ALTER TABLE root ATTACH PARTITION t DEFAULT" if "root" in listed else ""};
        CREATE PUBLICATION p FOR {listed}""")
    source = Source(weir, upstream, options="WITH (publication = 'p')")
    source.mirror("t")
    upstream.sql(f"ALTER TABLE {away}; INSERT INTO {table} VALUES (1); ALTER TABLE {back}")
    source.check("t")


def test_no_row_is_lost_while_the_key_is_briefly_not_unique(source, upstream):
    upstream.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL;"
                 "UPDATE t SET id = id + 1; ALTER TABLE t ADD PRIMARY KEY (id)")
    source.check("t")


def test_rebuilding_the_keys_index_needs_no_copy(source, upstream, weir):
    upstream.sql("REINDEX TABLE CONCURRENTLY t")
    write(upstream)
    source.check("t")
    assert "again" not in weir.server.stderr


def test_columns_are_not_confused_while_their_change_is_logged_and_not_yet_visible(upstream, weir):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    source = Source(weir, upstream)
    source.mirror("t")
    # A commit is logged first, and shows in the catalogs only once its standby has it.
    upstream.server.restart("synchronous_standby_names=absent", "synchronous_commit=local")
    try:
        wait_until(lambda: weir.sql("FLUSH", status=None).returncode == 0, "FLUSH")
        with contextlib.closing(upstream.session()) as slow, ThreadPoolExecutor() as pool:
            pid = slow.value("SET synchronous_commit = on; SELECT pg_backend_pid()")
            pool.submit(slow.sql, "ALTER TABLE t DROP a, ADD c int; INSERT INTO t VALUES (1, 2, 3)")
            try:
                wait_until(lambda: "again" in weir.server.stderr or weir.rows("SELECT * FROM t"),
                           "the source to read the transaction")
                assert weir.rows("SELECT * FROM t") == []
            finally:
                upstream.sql("SELECT pg_cancel_backend(%s)", [pid])
        source.check("t")
    finally:
        upstream.server.restart()

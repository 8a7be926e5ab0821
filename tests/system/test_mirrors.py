"""Mirrors of a real PostgreSQL: rows, keys and types."""

import pytest

from harness.mirroring import Source

# Too long and too random to stay in its row.
LARGE = "(SELECT string_agg(md5(n::text || {}), '') FROM generate_series(1, 400) n)"


@pytest.fixture
def source(upstream, weir):
    return Source(weir, upstream)


def test_rows_are_copied_and_then_followed(source, upstream, weir):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, note text);"
                 "INSERT INTO t SELECT n, 'row ' || n FROM generate_series(1, 10000) n")
    source.mirror("t")
    weir.sql("CREATE CTABLE total AS SELECT count(*) AS n, sum(id) AS ids FROM t")
    upstream.sql("UPDATE t SET note = NULL WHERE id % 3 = 0; DELETE FROM t WHERE id % 5 = 0;"
                 "INSERT INTO t VALUES (0, ''), (5, 'back'); UPDATE t SET note = 'x' WHERE id = 5")
    upstream.sql("BEGIN; DELETE FROM t; ROLLBACK")
    upstream.sql("BEGIN; INSERT INTO t VALUES (-1); SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; END")
    source.check("t")
    source.assert_equal("total", "SELECT count(*) AS n, sum(id) AS ids FROM t")
    assert source.status()["state"] == "running"
    assert "mirror" in weir.error("DELETE FROM t")


def test_flush_waits_for_asynchronous_commits(source, upstream, weir):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY); SET synchronous_commit = off")
    source.mirror("t")
    for number in range(1, 11):
        upstream.sql(f"INSERT INTO t VALUES ({number})")
        assert weir.value("FLUSH; SELECT count(*) FROM t") == number


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_large_value_that_an_update_leaves_alone_is_kept(source, upstream, identity):
    upstream.sql(f"CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text);"
                 f"ALTER TABLE t REPLICA IDENTITY {identity};"
                 f"INSERT INTO t VALUES (1, 0, {LARGE.format(1)}, {LARGE.format(2)})")
    source.mirror("t")
    for change in [
        "UPDATE t SET n = 1",
        f"INSERT INTO t VALUES (2, 0, {LARGE.format(3)}, 'b'); UPDATE t SET n = 2 WHERE id = 2",
        f"UPDATE t SET a = {LARGE.format(4)} WHERE id = 1; UPDATE t SET b = NULL WHERE id = 2",
        "UPDATE t SET id = id + 10",
        f"INSERT INTO t VALUES (3, 0, 'a', {LARGE.format(5)}); UPDATE t SET id = 4 WHERE id = 3;"
        "UPDATE t SET n = 9; DELETE FROM t WHERE id = 11; UPDATE t SET id = 11 WHERE id = 4",
    ]:
        upstream.sql(change)
        source.check("t")


def test_key_that_is_stored_out_of_line_is_kept(source, upstream):
    upstream.sql("CREATE TABLE t (id text PRIMARY KEY, n int);"
                 "ALTER TABLE t ALTER id SET STORAGE EXTERNAL;"
                 f"INSERT INTO t VALUES (left({LARGE.format(1)}, 2400), 0)")
    source.mirror("t")
    upstream.sql("UPDATE t SET n = 1")
    source.check("t")


@pytest.mark.parametrize("definition", [
    "ADD PRIMARY KEY (b, a)",
    "ADD PRIMARY KEY (a, b) INCLUDE (n)",
    "ADD PRIMARY KEY (a, b), REPLICA IDENTITY FULL",
    "REPLICA IDENTITY USING INDEX t_key",
    "ADD PRIMARY KEY (n), REPLICA IDENTITY USING INDEX t_key",
])
def test_update_of_the_key_removes_the_old_row(source, upstream, definition):
    upstream.sql("CREATE TABLE t (n int, a int NOT NULL, b text NOT NULL);"
                 f"CREATE UNIQUE INDEX t_key ON t (a, b); ALTER TABLE t {definition};"
                 "INSERT INTO t VALUES (1, 1, 'x'), (2, 1, 'y'), (3, 2, 'x')")
    source.mirror("t")
    upstream.sql("UPDATE t SET b = 'z' WHERE n = 1; UPDATE t SET n = 20 WHERE n = 2;"
                 "UPDATE t SET a = 1 WHERE n = 3")
    source.check("t")
    upstream.sql("DELETE FROM t WHERE b = 'y'")
    source.check("t")


def test_table_that_cannot_be_mirrored_is_refused_before_anything_changes(source, upstream, weir):
    upstream.sql("""
        CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1);
        CREATE TABLE whole (n int); ALTER TABLE whole REPLICA IDENTITY FULL;
        CREATE TABLE silent (n int PRIMARY KEY); ALTER TABLE silent REPLICA IDENTITY NOTHING;
        CREATE TABLE deferred (n int PRIMARY KEY DEFERRABLE);
        CREATE UNLOGGED TABLE fleeting (n int PRIMARY KEY);
        CREATE VIEW seen AS SELECT 1 AS n;
        CREATE TABLE split (n int PRIMARY KEY) PARTITION BY LIST (n);
        CREATE TABLE part PARTITION OF split DEFAULT; ALTER TABLE part REPLICA IDENTITY NOTHING""")
    for table, remedy in [("keyless", "add a primary key"), ("whole", "add a primary key"),
                          ("silent", "REPLICA IDENTITY DEFAULT"), ("deferred", "deferrable"),
                          ("fleeting", "SET LOGGED"), ("seen", "is not a table"),
                          ("split", "partition public.part"), ("absent", "does not exist")]:
        assert remedy in weir.error(source.statement(table))
    weir.sql("FLUSH")
    assert source.published() == []
    upstream.sql("UPDATE keyless SET n = 2")


def test_truncate_empties_the_mirror_and_it_goes_on(source, upstream, weir):
    upstream.sql("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2);"
                 "CREATE TABLE b (id int PRIMARY KEY REFERENCES a); INSERT INTO b VALUES (1)")
    source.mirror("a", "b")
    for change in ["TRUNCATE a CASCADE", "INSERT INTO a VALUES (3), (4)",
                   "INSERT INTO a VALUES (5); TRUNCATE a, b; INSERT INTO a VALUES (4), (6)",
                   "VACUUM FULL a", "INSERT INTO b VALUES (6)"]:
        upstream.sql(change)
        source.check("a", "b")
    assert "again" not in weir.server.stderr


def test_partitioned_table_is_mirrored_through_its_root(source, upstream, weir):
    upstream.sql(f"""
        CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (note text, id int NOT NULL) PARTITION BY HASH (id);
        CREATE TABLE high0 PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
        INSERT INTO t VALUES (1, {LARGE.format(1)}), (2, 'two'), (11, 'eleven');
        CREATE TABLE later (id int PRIMARY KEY, note text); INSERT INTO later VALUES (21, 'old')""")
    source.mirror("t")
    upstream.sql("UPDATE t SET id = 12 WHERE id = 1; INSERT INTO high0 VALUES ('direct', 13);"
                 "DELETE FROM high WHERE id = 11")
    source.check("t")
    assert "again" not in weir.server.stderr
    assert "mirror the root" in weir.error(source.statement("low"))
    for change in ["ALTER TABLE t ATTACH PARTITION later FOR VALUES FROM (20) TO (30)",
                   "UPDATE later SET note = 'new'", "TRUNCATE low",
                   "ALTER TABLE t DETACH PARTITION high", "TRUNCATE t; INSERT INTO t VALUES (3)"]:
        upstream.sql(change)
        source.check("t")


def test_children_by_inheritance_are_not_part_of_a_table(source, upstream):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child () INHERITS (t);"
                 "INSERT INTO t VALUES (1); INSERT INTO child VALUES (2)")
    source.weir.sql(source.statement("t") + "; FLUSH")
    upstream.sql("UPDATE t SET id = id + 10")
    assert source.weir.rows("FLUSH; SELECT * FROM t") == [("11",)]


VALUES = {
    "boolean": ("boolean", ["t", "f"]),
    "smallint": ("smallint", ["-32768", "32767"]),
    "bigint": ("bigint", ["-9223372036854775808", "9223372036854775807", "0"]),
    "real": ("real", ["NaN", "-Infinity", "0.1", "1e-45"]),
    "float8": ("double precision", ["NaN", "Infinity", "-0", "0.30000000000000004"]),
    "numeric": ("numeric", ["NaN", "-0.50", "9" * 38, "1e-60"]),
    "numeric(12,4)": ("numeric", ["1.5", "NaN"]),
    "numeric(60,10)": ("text", ["9" * 50, "1"]),
    "text": ("text", ["", "\\N", "tab\there \\ 'é' \"\b\f\v\x01😀", "two\nlines\r"]),
    "varchar(5)": ("character varying", ["ab  "]),
    "char(4)": ("text", ["ab"]),
    "bytea": ("bytea", ["\\x", "\\x005c0aff"]),
    "uuid": ("uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    "date": ("date", ["infinity", "-infinity", "0044-03-15 BC", "12024-02-29", "2024-02-29"]),
    "time": ("time without time zone", ["24:00", "00:00:00.000001"]),
    "timestamp": ("timestamp without time zone", ["infinity", "1969-12-31 23:59:59.5",
                                                  "0001-01-01 00:00:00.25 BC"]),
    "timestamptz": ("timestamp with time zone", ["-infinity", "2024-03-01 09:30:00.123456+05:30"]),
    "interval": ("interval", ["-1 year 2 days -03:04:05.6", "0"]),
    "jsonb": ("jsonb", ['{"b": [1.50, null], "a": "\\n"}', "1e40"]),
    "json": ("text", ['{"b":  1, "b": 2}']),
    "int[]": ("text", ["{{1,NULL},{3,4}}", "{}"]),
    "text[]": ("text", ['{"a,b","\\\\"}']),
    "mood": ("text", ["so so"]),
    "tiny": ("integer", ["7"]),
    "pair": ("text", ['(1,"a b")']),
    "inet": ("text", ["127.0.0.1/8"]),
    "tstzrange": ("text", ["[2024-01-01 00:00+02,)"]),
    "timetz": ("text", ["09:30+02"]),
}


def test_values_of_every_type_arrive_exactly_by_copy_and_by_log(upstream, weir):
    columns = ", ".join(f"c{at} {name}" for at, name in enumerate(VALUES))
    upstream.sql(f"""
        CREATE TYPE mood AS ENUM ('so so'); CREATE TYPE pair AS (n int, note text);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE DOMAIN tiny AS positive;
        CREATE TABLE t (id int PRIMARY KEY, {columns})""")
    for setting in ["DateStyle = 'German'", "TimeZone = 'Asia/Tokyo'", "bytea_output = escape",
                    "IntervalStyle = sql_standard", "extra_float_digits = -5"]:
        upstream.sql(f"ALTER DATABASE {upstream.name} SET {setting}")
    for at in range(6):
        row = [at, *(texts[at] if at < len(texts) else None for _, texts in VALUES.values())]
        upstream.sql(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(row))})", row)
    source = Source(weir, upstream)
    source.mirror("t")
    upstream.sql("UPDATE t SET id = id + 10")
    source.check("t")
    described = weir.requests().call("open", sql="SELECT * FROM t")["columns"]
    assert [each["type"] for each in described[1:]] == [ours for ours, _ in VALUES.values()]


def test_column_becomes_text_when_a_value_is_too_wide(source, upstream, weir):
    upstream.sql("CREATE TABLE early (id int PRIMARY KEY, n numeric, at timestamp);"
                 "CREATE TABLE late (LIKE early INCLUDING ALL); INSERT INTO late VALUES (1, 2.50);"
                 "INSERT INTO early VALUES (1, 1e40 + 1, '294276-01-01')")
    source.mirror("early", "late")
    assert weir.rows("SELECT n * 2 FROM late") == [("5.00",)]
    upstream.sql(f"INSERT INTO late VALUES (2, 0.{'123456789' * 5})")
    source.check("late")
    weir.server.restart()
    upstream.sql("INSERT INTO late VALUES (3, 3)")
    source.check("early", "late")


def test_generated_columns_come_if_the_server_sends_them(source, upstream, weir):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * n) STORED,"
                 " n int, serial int GENERATED ALWAYS AS IDENTITY); INSERT INTO t (id, n) VALUES"
                 " (1, 5)")
    is_sent = upstream.server.version >= 18
    assert ('"twice"' in weir.sql(source.statement("t") + "; FLUSH").stderr) != is_sent
    upstream.sql("INSERT INTO t (id, n) VALUES (2, 6)")
    weir.sql("FLUSH")
    source.assert_equal("t", None if is_sent else "SELECT id, n, serial FROM t")


def test_quoted_names_stay_as_they_are(source, upstream, weir):
    table = '"My Schema"."It\'s ""Odd""; \\ %s"'
    upstream.sql(f'CREATE SCHEMA "My Schema"; CREATE TABLE {table} ("Id" int PRIMARY KEY, id text,'
                 f' "select, ""é""" int); INSERT INTO {table} VALUES (1, \'a\', 2)')
    weir.sql(source.statement(table, '"Mixed"') + "; FLUSH")
    upstream.sql(f"INSERT INTO {table} VALUES (2, 'b', 3)")
    weir.sql("FLUSH")
    source.assert_equal('"Mixed"', f"SELECT * FROM {table}")


def test_row_over_the_limit_stops_only_its_mirror(source, upstream, weir):
    upstream.sql("CREATE TABLE t (id int PRIMARY KEY, note text); CREATE TABLE other (LIKE t "
                 "INCLUDING ALL); INSERT INTO t VALUES (1, repeat('a', 3 << 20))")
    source.mirror("t", "other")
    upstream.sql("INSERT INTO t VALUES (2, repeat('a', 65 << 20)); INSERT INTO other VALUES (1)")
    assert "ALTER CTABLE t RESYNC" in source.wait_for_state("t", "stopped")
    upstream.sql("DELETE FROM t WHERE id = 2")
    weir.sql("ALTER CTABLE t RESYNC")
    source.check("t", "other")

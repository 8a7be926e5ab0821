"""Sharded relations and views in stages are one relation each to DDL and to the catalogs."""

import pytest

BASE = """
CREATE STREAM @s (k int, other text, n int, ts timestamp, WATERMARK FOR ts AS ts)
  WITH (shards = 2, shard_by = 'K, other');
CREATE CTABLE @t (k int PRIMARY KEY, n int) WITH (shards = 2, history = true);
"""


@pytest.fixture
def query(pair, scene):
    scene.sql(BASE)
    requests = pair.requests()
    return lambda sql: requests.query(scene.name(sql))


def test_show_create_makes_the_same_again_and_nothing_hidden_is_listed(scene, query):
    scene.sql("CREATE CTABLE @v AS SELECT n, count(*) FROM @s GROUP BY n; CREATE INDEX ON @t (n)")
    made = [query(f"SHOW CREATE @{name}")[0][0] for name in "stv"]
    assert "shards = 2, shard_by = 'k, other'" in made[0] and "shard_by = 'n'" in made[2]
    scene.sql("DROP STREAM @s CASCADE; DROP CTABLE @t;" + "".join(made))
    assert [query(f"SHOW CREATE @{name}")[0][0] for name in "stv"] == made
    assert [row[1] for row in query("SHOW CTABLES") if row[0] == scene.name("@v")] == ["a1, a2"]
    assert query("SELECT count(*) FROM pg_class WHERE relname IN ('@s', '@t', '@v')") == [(3,)]


def test_alter_reaches_every_shard_and_views_go_on(pair, scene, query):
    scene.sql("""CREATE CTABLE @v AS SELECT n, count(*) FROM @s GROUP BY n;
        INSERT INTO @s SELECT k, 'a', k % 2, '2025-01-01' FROM generate_series(1, 10) k;
        ALTER STREAM @s ADD COLUMN extra int DEFAULT 7; ALTER STREAM @s RENAME COLUMN k TO key;
        ALTER STREAM @s RENAME TO @events; ALTER CTABLE @v RENAME TO @counts;
        INSERT INTO @events SELECT k, 'b', 1, '2025-01-01', 8 FROM generate_series(1, 10) k;
        FLUSH""")
    assert query("SELECT extra, sum(key) FROM retained(@events) GROUP BY 1 ORDER BY 1") == \
        [(7, 55), (8, 55)]
    assert query("TABLE @counts ORDER BY n") == [(0, 5), (1, 15)]
    assert "option shard_by" in pair.error(scene.name("ALTER STREAM @events DROP COLUMN other"))
    assert "reads it" in pair.error(scene.name("ALTER STREAM @events DROP COLUMN n"))
    assert "cannot be changed" in pair.error(scene.name("ALTER STREAM @events SET (shards = 3)"))


def test_a_view_starts_from_what_the_shards_retain_unless_it_is_since_now(scene, query):
    scene.sql("""INSERT INTO @s SELECT k, 'a', 1, '2025-01-01' FROM generate_series(1, 10) k;
        CREATE CTABLE @all AS SELECT n, count(*) FROM @s GROUP BY n;
        CREATE CTABLE @new AS SELECT n, count(*) FROM @s GROUP BY n SINCE NOW;
        INSERT INTO @s SELECT k, 'a', 1, '2025-01-01' FROM generate_series(1, 5) k; FLUSH""")
    assert (query("TABLE @all"), query("TABLE @new")) == ([(1, 15)], [(1, 5)])


def test_a_row_that_changes_shards_on_its_way_is_never_lost(scene, query):
    scene.sql("""CREATE CTABLE @u (id int PRIMARY KEY, k int) WITH (shards = 3);
        CREATE CTABLE @w (k int PRIMARY KEY, n int) WITH (shards = 2);
        INSERT INTO @w SELECT k, k FROM generate_series(0, 99) k;
        INSERT INTO @u SELECT k, k FROM generate_series(0, 49) k;
        CREATE CTABLE @v AS SELECT id, n FROM @u JOIN @w USING (k);
        CREATE CTABLE @one WITH (shards = 1) AS SELECT id, n FROM @u JOIN @w USING (k);
        """ + "UPDATE @u SET k = k + 1;" * 20 + "FLUSH")
    for name in "@v", "@one":
        assert query(f"TABLE {name} ORDER BY id") == [(key, key + 20) for key in range(50)]


def test_a_view_can_shard_a_stream_and_keep_a_history(scene, query):
    scene.sql("""CREATE STREAM @plain (k int, n int);
        CREATE CTABLE @v WITH (shards = 3, history = true) AS
          SELECT k, sum(n) FROM @plain GROUP BY k;
        INSERT INTO @plain SELECT k, 1 FROM generate_series(1, 20) k; FLUSH;
        INSERT INTO @plain SELECT k, 1 FROM generate_series(1, 20) k; FLUSH""")
    assert query("SELECT sum, count(*) FROM @v FOR VALID_TIME ALL GROUP BY 1 ORDER BY 1") == \
        [(1, 20), (2, 20)]
    assert query("SELECT count(*) FROM weir.shards WHERE topic = '@v' AND rows > 0") == [(3,)]


def test_constant_rows_can_be_a_stage_of_their_own(scene, query):
    scene.sql("""INSERT INTO @t VALUES (1, 10), (2, 20), (3, 30);
        CREATE CTABLE @listed AS SELECT k, n FROM generate_series(3, 4) k LEFT JOIN @t USING (k);
        CREATE CTABLE @others AS SELECT k FROM @t EXCEPT VALUES (1), (2);
        FLUSH""")
    assert query("TABLE @listed ORDER BY k") == [(3, 30), (4, None)]
    assert query("TABLE @others") == [(3,)]
    assert "Values (2 rows): column1 (rows=2)" in str(query("EXPLAIN ANALYZE @others"))


def test_the_order_of_arrival_can_be_followed_where_shards_have_not_met(scene, query):
    scene.sql("""CREATE STREAM @one (k int, n int); INSERT INTO @t VALUES (1, 0), (2, 0);
        INSERT INTO @one SELECT n % 2 + 1, n FROM generate_series(1, 6) n;
        CREATE STREAM @v AS SELECT o.n - lag(o.n) OVER (PARTITION BY k ORDER BY _arrived) AS rise
          FROM @one o JOIN @t USING (k);
        FLUSH""")
    assert query("SELECT count(*) FROM retained(@v) WHERE rise = 2") == [(4,)]


@pytest.mark.parametrize("statement, words", [
    ("CREATE STREAM @v AS SELECT s.k FROM @s s LEFT JOIN @t t ON t.n = s.n", "all of its shard_by"),
    ("CREATE STREAM @v AS SELECT count(*) FROM TUMBLE(@s, _arrived, INTERVAL '1 s') "
     "GROUP BY window_end", "windows close by arrival"),
    ("CREATE STREAM @v AS SELECT lag(k) OVER (PARTITION BY n ORDER BY _arrived) FROM @s",
     "OVER goes by arrival"),
    ("CREATE STREAM @v AS SELECT * FROM @s MATCH_RECOGNIZE (PARTITION BY k ORDER BY _arrived "
     "MEASURES b.n AS top PATTERN (a b) DEFINE b AS b.n > a.n)", "RECOGNIZE goes by arrival"),
    ("CREATE CTABLE @v WITH (shards = 2) AS SELECT count(*) FROM @s", "only one row"),
    ("CREATE CTABLE @v WITH (shard_by = 'count') AS SELECT n, count(*) FROM @s GROUP BY 1",
     "only columns of the primary key"),
    ("CREATE CTABLE @v RHYTHM INTERVAL '1 day' AS SELECT sum(n) FROM @t "
     "FOR VALID_TIME AS OF rhythm_start", "runs in one place"),
    ("CREATE STREAM @v (at timestamptz DEFAULT now()) WITH (shards = 2, shard_by = 'at')",
     "DEFAULT now()"),
    ("CREATE STREAM @wide (k int, n int) WITH (shards = 33, shard_by = 'k', agent = 'a2');"
     "CREATE CTABLE @v AS SELECT n, count(*) FROM @wide GROUP BY n", "at most 1024 such pairs"),
    ("CREATE STREAM @v (k int) WITH (shards = 2, shard_by = 'kk')", 'did you mean "k"'),
])
def test_what_shards_cannot_do_is_refused_with_the_reason(pair, scene, query, statement, words):
    assert words in pair.error(scene.name(statement))

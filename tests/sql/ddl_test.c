#include "sql/parse/parser.h"
#include "tests/support/base/rows.h"
#include "tests/support/sql/defining.h"

static int set_up(void **state)
{
    defining_begin();
    run("CREATE STREAM trades (symbol text, size int DEFAULT 1 + 1, note text, ts timestamptz "
        "DEFAULT "
        "now(), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) WITH (agent = a2, retention = '2 "
        "hours', "
        "retention_bytes = '64MB', shards = 1)");
    run("CREATE TABLE symbols (symbol text PRIMARY KEY, sector text, \"Lot\" int)");
    return 0;
}

static void definitions_hold_what_was_written(void **state)
{
    const relation *trades = find("trades"), *symbols = find("symbols");
    assert_string_equal(trades->partition, "a2");
    assert_int_equal(trades->watermark_delay_us, 5 * SECOND_US);
    assert_int_equal(trades->options.retention_us, 2 * HOUR_US);
    assert_int_equal(trades->options.retention_bytes, 64 << 20);
    assert_string_equal(trades->schema.fields[1].default_text, "2");
    assert_true(trades->schema.fields[3].is_event_time && trades->schema.fields[3].default_now);
    assert_string_equal(symbols->partition, "a1");
    assert_true(symbols->schema.fields[0].not_null);
    assert_int_equal(symbols->version, cluster->version);
}

static void faults_are_named_and_located(void **state)
{
    /* The fault is where `at` first occurs. */
    static const struct {
        const char *sql, *at, *code, *message;
    } cases[] = {
        {"CREATE TABLE t (a int)", "t (", SQLSTATE_BAD_DEFINITION, "add PRIMARY KEY"},
        {"CREATE STREAM trades (a int)", "trades", SQLSTATE_DUPLICATE_RELATION, "exists"},
        {"CREATE STREAM weir.s (a int)", "weir", SQLSTATE_READ_ONLY, "system"},
        {"CREATE STREAM s (a int, a text)", "a text", SQLSTATE_DUPLICATE_COLUMN, "already"},
        {"CREATE STREAM s (_op int)", "_op", SQLSTATE_DUPLICATE_COLUMN, "reserved"},
        {"CREATE STREAM s (a int, WATERMARK FOR a AS a)", "a AS", SQLSTATE_TYPE_MISMATCH,
         "timestamp"},
        {"CREATE STREAM s (a timestamp, WATERMARK FOR a AS a + '1s')", "+", SQLSTATE_BAD_DEFINITION,
         "delay"},
        {"CREATE STREAM s (a int) WITH (agent = 'a3')", "'a3", SQLSTATE_NO_OBJECT, "a1, a2"},
        {"CREATE STREAM s (a int) WITH (retension = '1h')", "ret", SQLSTATE_BAD_PARAMETER,
         "mean retention"},
        {"CREATE STREAM s (a int) WITH (retention = 5)", "5", SQLSTATE_BAD_PARAMETER, "'2 hours'"},
        {"CREATE STREAM s (a int) WITH (shards = 65)", "65", SQLSTATE_BAD_PARAMETER, "1 to 64"},
        {"CREATE STREAM s (a int) WITH (shards = 4)", "shards", SQLSTATE_BAD_DEFINITION,
         "needs shard_by"},
        {"CREATE STREAM s (a int) WITH (shard_by = 'a')", "shard_by", SQLSTATE_BAD_DEFINITION,
         "needs shards"},
        {"CREATE CTABLE s (a int PRIMARY KEY, b int) WITH (shards = 2, shard_by = 'b')", "'b'",
         SQLSTATE_BAD_DEFINITION, "primary key"},
        {"CREATE STREAM s (a int) WITH (ttl = '1h')", "ttl", SQLSTATE_BAD_PARAMETER,
         "only to CTables"},
        {"CREATE STREAM v AS SELECT nope FROM trades", "nope", SQLSTATE_NO_COLUMN, "nope"},
        {"CREATE CTABLE v PRIMARY KEY (nope) AS SELECT size FROM trades", "v P", SQLSTATE_NO_COLUMN,
         "nope"},
        {"CREATE CTABLE v WITH (allowed_lateness = '1s') AS TABLE symbols", "v W",
         SQLSTATE_BAD_DEFINITION, "allowed_lateness"},
        {"CREATE INDEX ON symbols (sectr)", "sectr", SQLSTATE_NO_COLUMN, "\"sector\""},
        {"DROP TABLE trades", "trades", SQLSTATE_WRONG_KIND, "is a stream"},
        {"DROP TABLE weir.agents", "weir", SQLSTATE_READ_ONLY, "system"},
        {"ALTER STREAM trades DROP ts", "ts", SQLSTATE_DEPENDENTS, "watermark"},
        {"ALTER STREAM trades ADD x int NOT NULL", "x", SQLSTATE_NOT_NULL, "DEFAULT"},
        {"ALTER STREAM trades SET (agent = a1)", "agent", SQLSTATE_UNSUPPORTED,
         "cannot be changed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(try_run(cases[i].sql), err, cases[i].code, cases[i].message);
        assert_int_equal(err.position, strstr(cases[i].sql, cases[i].at) - cases[i].sql + 1);
    }
}

static void a_condition_that_leaves_nothing_to_do_keeps_the_version(void **state)
{
    static const char *const statements[] = {
        "CREATE STREAM IF NOT EXISTS trades (a int)",
        "DROP STREAM IF EXISTS nope",
        "DROP INDEX IF EXISTS nope",
        "ALTER TABLE IF EXISTS nope ADD a int",
        "ALTER TABLE symbols ADD IF NOT EXISTS sector int, DROP IF EXISTS nope",
    };
    uint64_t version = cluster->version;
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        run(statements[i]);
        assert_int_equal(cluster->version, version);
        assert_non_null(strstr(buffer_string(&notice), "skipping"));
    }
}

static void a_view_goes_with_its_first_input(void **state)
{
    run("CREATE STREAM big AS SELECT size, sector FROM trades JOIN symbols USING (symbol) -- c");
    run("CREATE MATERIALIZED VIEW up AS SELECT count(*) FROM weir.rejected");
    assert_string_equal(find("big")->partition, "a2");
    assert_string_equal(find("up")->partition, "a1");
    assert_null(strstr(find("big")->query, "--"));
}

static void drop_names_the_dependants_and_cascades_only_when_told(void **state)
{
    run("CREATE STREAM v AS SELECT size FROM trades");
    run("CREATE STREAM w AS SELECT size FROM v");
    uint64_t last_id = find("w")->id;
    assert_fails(try_run("DROP STREAM trades"), err, SQLSTATE_DEPENDENTS, "\"v\", \"w\"");
    run("DROP STREAM trades CASCADE");
    assert_string_equal(buffer_string(&notice), "drop cascades to \"v\", \"w\"");
    assert_int_equal(show("SHOW STREAMS")->rows, 0);
    run("CREATE STREAM trades (a int)");
    assert_true(find("trades")->id > last_id);
}

static void a_column_can_be_dropped_unless_a_view_reads_it(void **state)
{
    run("CREATE STREAM v AS SELECT size FROM trades t JOIN symbols s ON s.sector = t.symbol");
    run("ALTER STREAM trades RENAME size TO shares, RENAME TO deals");
    assert_fails(try_run("ALTER STREAM deals DROP shares"), err, SQLSTATE_DEPENDENTS, "\"v\"");
    assert_fails(try_run("ALTER TABLE symbols DROP sector"), err, SQLSTATE_DEPENDENTS, "\"v\"");
    run("ALTER STREAM deals DROP note, ADD note int, RESET (retention)");
    const relation *deals = find("deals");
    assert_int_equal(deals->schema.fields[3].id, 5);
    assert_int_equal(deals->schema_version, 3);
    assert_int_equal(deals->options.retention_us, 7 * DAY_US);
}

static void indexes_get_free_names_and_go_with_their_columns(void **state)
{
    run("CREATE INDEX ON symbols (sector)");
    run("CREATE INDEX ON symbols (sector)");
    run("DROP INDEX symbols_sector_idx");
    assert_string_equal(batch_to_text(show("SHOW INDEXES"), memory),
                        "symbols_sector_idx1, symbols, sector");
    run("ALTER TABLE symbols DROP sector");
    assert_int_equal(find("symbols")->indexes.count, 0);
    assert_string_equal(batch_to_text(show("DESCRIBE symbols"), memory),
                        "symbol, text, f, NULL, key; Lot, integer, t, NULL, NULL");
}

static const char *show_create(const char *name)
{
    const batch *rows = show(arena_printf(memory, "SHOW CREATE %s", name));
    slice text = string_slice(&rows->columns[0].strings[0]);
    return arena_strndup(memory, text.data, text.size);
}

static void show_create_gives_statements_that_make_the_same_again(void **state)
{
    static const char *const names[] = {"trades", "symbols", "last", "volume"};
    run("CREATE INDEX ON symbols (\"Lot\", sector)");
    run("CREATE CTABLE last (s) PRIMARY KEY (s) AS SELECT symbol, size FROM trades SINCE NOW");
    run("CREATE CTABLE volume AS SELECT symbol, sum(size) FROM trades GROUP BY symbol");
    const char *before[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        before[i] = show_create(names[i]);
    assert_non_null(strstr(before[0], "retention = '02:00:00', retention_bytes = '67108864'"));
    assert_non_null(strstr(before[2], "last (s, size) PRIMARY KEY (s) WITH"));
    assert_non_null(strstr(before[3], "volume WITH"));
    run("DROP STREAM trades CASCADE");
    run("DROP TABLE symbols");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (const char *rest = before[i]; *rest; rest += sql_statement_size(slice_of(rest)))
            run(arena_strndup(memory, rest, sql_statement_size(slice_of(rest))));
        assert_string_equal(show_create(names[i]), before[i]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, defining_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(definitions_hold_what_was_written),
        TEST(faults_are_named_and_located),
        TEST(a_condition_that_leaves_nothing_to_do_keeps_the_version),
        TEST(a_view_goes_with_its_first_input),
        TEST(drop_names_the_dependants_and_cascades_only_when_told),
        TEST(a_column_can_be_dropped_unless_a_view_reads_it),
        TEST(indexes_get_free_names_and_go_with_their_columns),
        TEST(show_create_gives_statements_that_make_the_same_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

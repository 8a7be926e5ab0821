/* The SQL of sources, mirrors and sinks, with the replication agent's part played here. */
#include "tests/support/base/rows.h"
#include "tests/support/sql/defining.h"

static const char *shown(const char *sql)
{
    return batch_to_text(show(sql), memory);
}

static void prepare_connector(const char *name, const char *address)
{
    relation *prepared = relation_copy(find(name));
    prepared->outside.address = address;
    assert_ok(ddl_complete(cluster, prepared->id, prepared, &notice, &err), err);
    relation_release(&prepared);
}

/* `ids` has a digit for each column. */
static relation *reshaped(const char *columns, const char *ids, const char *key)
{
    relation *changed = relation_copy(find("orders"));
    changed->schema = *schema_from_text(columns, changed->memory);
    for (uint32_t i = 0; i < changed->schema.count; i++)
        changed->schema.fields[i].id = (uint32_t)(ids[i] - '0');
    changed->key = column_list_from_text(&changed->schema, key, changed->memory);
    return changed;
}

static bool redefine(const char *columns, const char *ids, const char *key)
{
    relation *changed = reshaped(columns, ids, key);
    const bool ok = adopt(ddl_redefine(changed, cluster, &notice, &err));
    relation_release(&changed);
    return ok;
}

static int set_up(void **state)
{
    defining_begin();
    run("CREATE SOURCE shop FROM POSTGRES 'host=h password=x' WITH (agent = a2, slot = 's')");
    prepare_connector("shop", "host=h");
    run("CREATE CTABLE orders FROM SOURCE shop TABLE \"Sales\".order WITH (retention = '1 day')");
    relation *prepared = reshaped("id int, total int, note text", "123", "id");
    assert_ok(ddl_complete(cluster, prepared->id, prepared, &notice, &err), err);
    relation_release(&prepared);
    return 0;
}

static void show_gives_the_definitions_without_the_secret(void **state)
{
    run("CREATE SINK k FROM orders INTO POSTGRES 'password=y' TABLE t WITH (n = 1) SINCE NOW");
    prepare_connector("k", "port=1");
    run("ALTER CTABLE orders RESYNC");
    assert_string_equal(find("shop")->outside.secret, "host=h password=x");
    assert_string_equal(shown("SHOW SOURCES"), "shop, a2, postgres, host=h");
    assert_string_equal(shown("SHOW SINKS"), "k, a2, postgres, port=1, t, orders");
    assert_string_equal(shown("SHOW CREATE SOURCE shop"),
                        "'CREATE SOURCE shop FROM POSTGRES ''host=h'' "
                        "WITH (agent = ''a2'', slot = ''s'');'");
    assert_string_equal(shown("SHOW CREATE orders"),
                        "'CREATE CTABLE orders FROM SOURCE shop TABLE \"Sales\".\"order\" "
                        "WITH (agent = ''a2'', retention = ''1 day'');'");
    assert_string_equal(shown("SHOW CREATE k"),
                        "'CREATE SINK k FROM orders INTO POSTGRES ''port=1'' TABLE t "
                        "WITH (agent = ''a2'', n = ''1'') SINCE NOW;'");
}

static void faults_are_named(void **state)
{
    static const struct {
        const char *sql, *code, *fragment;
    } faults[] = {
        {"CREATE SOURCE s FROM POSTGRES host", SQLSTATE_SYNTAX, "in single quotes"},
        {"CREATE SOURCE orders FROM POSTGRES ''", SQLSTATE_DUPLICATE_RELATION, "already exists"},
        {"CREATE SOURCE s FROM x '' WITH (a = 1, a = 2)", SQLSTATE_BAD_PARAMETER, "twice"},
        {"CREATE STREAM t FROM SOURCE shop TABLE t", SQLSTATE_SYNTAX, "only a CTable"},
        {"CREATE CTABLE t (a int) FROM SOURCE shop TABLE t", SQLSTATE_SYNTAX, "leave them out"},
        {"CREATE CTABLE t FROM SOURCE shoq TABLE t", SQLSTATE_NO_RELATION, "mean \"shop\""},
        {"CREATE CTABLE t FROM SOURCE orders TABLE t", SQLSTATE_WRONG_KIND, "not a source"},
        {"CREATE CTABLE t FROM SOURCE shop TABLE t WITH (agent = a1)", SQLSTATE_BAD_PARAMETER,
         "stays with its source"},
        {"CREATE SINK k FROM orders INTO FILES 'd' WITH (agent = a1)", SQLSTATE_BAD_PARAMETER,
         "stays with its input"},
        {"CREATE SINK k FROM shop INTO FILES 'd'", SQLSTATE_WRONG_KIND, "is a source"},
        {"CREATE SINK k FROM weir.views INTO FILES 'd'", SQLSTATE_WRONG_KIND, "system table"},
        {"CREATE CTABLE v AS SELECT * FROM shop", SQLSTATE_WRONG_KIND, "weir.sources"},
        {"CREATE INDEX ON shop (a)", SQLSTATE_WRONG_KIND, "is a source"},
        {"ALTER CTABLE orders ADD COLUMN a int", SQLSTATE_READ_ONLY, "alter that table"},
        {"ALTER CTABLE orders RENAME note TO n", SQLSTATE_READ_ONLY, "alter that table"},
        {"ALTER CTABLE orders SET (ttl = '1 hour')", SQLSTATE_READ_ONLY, "a view of it"},
        {"ALTER SOURCE shop SET (slot = 'b')", SQLSTATE_SYNTAX, "CONNECTION or RENAME TO"},
        {"DROP CTABLE shop", SQLSTATE_WRONG_KIND, "is a source"},
        {"DROP SOURCE shop FORCE", SQLSTATE_DEPENDENTS, "mirrors depend on it"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_fails(try_run(faults[i].sql), err, faults[i].code, faults[i].fragment);
}

static void a_syntax_error_quotes_no_part_of_a_password(void **state)
{
    static const char *const statements[] = {
        "CREATE SOURCE s FROM 'host=h password=hunter2'",
        "CREATE SOURCE s FROM 'postgres://u:hunter2@h/d'",
        "CREATE SOURCE s FROM POSTGRES 'password=it'hunter2 a=''",
        "CREATE SOURCE s FROM POSTGRES 'password=it'9hunter2 a=''",
        "CREATE SOURCE s FROM POSTGRES \"PASSWORD = hunter2\"",
        ("CREATE SOURCE s FROM POSTGRES \"password=hunter2 "
         "host=a.name.that.makes.it.longer.than.any.name.may.be\""),
        "CREATE CTABLE t FROM SOURCE $$password=hunter2$$",
        "ALTER SINK k 'password=hunter2'",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        assert_null(try_parse(statements[i]));
        if (strstr(err.message, "hunter2") || !err.position)
            fail_test("%s: %s", statements[i], err.message);
    }
    assert_fails(try_parse("CREATE SORCE s FROM x 'password=a'"), err, SQLSTATE_SYNTAX,
                 "\"SORCE\"");
}

static void drop_cascades_through_mirrors_and_views_to_sinks(void **state)
{
    run("CREATE CTABLE big AS SELECT * FROM orders WHERE total > 9");
    run("CREATE SINK k FROM big INTO FILES 'd'");
    assert_null(find("k")->inputs.items[0]->query);
    assert_fails(try_run("DROP VIEW big"), err, SQLSTATE_DEPENDENTS, "sinks depend on it");
    run("DROP SOURCE shop CASCADE FORCE");
    assert_string_equal(buffer_string(&notice), "drop cascades to \"orders\", \"big\", \"k\"");
}

static void resync_counts_and_is_only_for_mirrors(void **state)
{
    assert_null(relation_outside_option(find("orders"), OPTION_RESYNC));
    run("ALTER CTABLE orders RESYNC");
    run("ALTER TABLE orders RESYNC");
    assert_string_equal(relation_outside_option(find("orders"), OPTION_RESYNC), "2");
    run("CREATE CTABLE t (id int PRIMARY KEY)");
    assert_fails(try_run("ALTER CTABLE t RESYNC"), err, SQLSTATE_WRONG_KIND, "not a mirror");
}

static void a_mirror_follows_its_table_unless_a_reader_needs_what_would_go(void **state)
{
    run("CREATE INDEX ON orders (note)");
    run("CREATE CTABLE totals AS SELECT id, total FROM orders");
    assert_ok(redefine("id int, sum int, note bytea", "124", "id"), err);
    assert_int_equal(find("orders")->schema_version, 2);
    assert_int_equal(find("orders")->indexes.count, 0);
    assert_fails(redefine("id int, note bytea", "14", "id"), err, SQLSTATE_DEPENDENTS, "totals");
    assert_fails(redefine("id int, sum int, note bytea", "124", "id, sum"), err,
                 SQLSTATE_DEPENDENTS, "key of \"orders\"");
    run("CREATE SINK k FROM orders INTO FILES 'd'");
    assert_fails(redefine("id int, sum int", "12", "id"), err, SQLSTATE_DEPENDENTS, "sink \"k\"");
}

static void a_redefinition_that_would_mislead_readers_is_refused(void **state)
{
    assert_fails(redefine("id int, total text", "12", "id"), err, SQLSTATE_BAD_DEFINITION,
                 "new id");
    assert_fails(redefine("id int, _op text", "14", "id"), err, SQLSTATE_DUPLICATE_COLUMN,
                 "reserved");
    relation *stale = reshaped("id int", "1", "id");
    assert_ok(redefine("id int, total int", "12", "id"), err);
    assert_fails(ddl_redefine(stale, cluster, &notice, &err), err, SQLSTATE_UNAVAILABLE,
                 "meanwhile");
    relation_release(&stale);
    assert_fails(redefine("id int, note text", "13", "id"), err, SQLSTATE_BAD_DEFINITION, "new id");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, defining_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(show_gives_the_definitions_without_the_secret),
        TEST(faults_are_named),
        TEST(a_syntax_error_quotes_no_part_of_a_password),
        TEST(drop_cascades_through_mirrors_and_views_to_sinks),
        TEST(resync_counts_and_is_only_for_mirrors),
        TEST(a_mirror_follows_its_table_unless_a_reader_needs_what_would_go),
        TEST(a_redefinition_that_would_mislead_readers_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

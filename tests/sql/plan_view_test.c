/* What a view's definition takes from its query. */
#include "tests/support/sql/planning.h"

static void a_ctable_takes_its_key_from_its_query(void **state)
{
    static const char *const cases[][2] = {
        {"PRIMARY KEY (symbol) AS SELECT price, symbol FROM trades", "symbol"},
        {"AS SELECT sum(size), symbol AS s FROM trades GROUP BY symbol", "s"},
        {"AS SELECT count(*) FROM trades", ""},
        {"AS SELECT sum(size) FROM trades GROUP BY symbol", "(bag)"},
        {"AS SELECT DISTINCT symbol, size FROM trades", "symbol size"},
        {"AS SELECT DISTINCT ON (symbol) * FROM trades ORDER BY symbol, ts DESC", "symbol"},
        {"AS SELECT symbol, window_end FROM TUMBLE(trades, ts, '1 hour') GROUP BY 1, window_start",
         "symbol window_end"},
        {"AS SELECT * FROM symbols WHERE lot > 1", "symbol"},
        {"AS SELECT sector FROM symbols", "(bag)"},
        {"AS SELECT account, s.symbol, lot FROM symbols s JOIN holdings USING (symbol)",
         "account symbol"},
        {"AS SELECT symbol, region FROM symbols LEFT JOIN sectors USING (sector)", "symbol"},
        {"AS SELECT symbol, account FROM symbols LEFT JOIN holdings USING (symbol)", "(bag)"},
        {"AS SELECT symbol, c.sector FROM symbols, sectors c", "symbol sector"},
        {"(a, b) PRIMARY KEY (b, a) AS SELECT symbol, lot FROM symbols", "b a"},
    };
    market *self = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const relation *view = market_define(
            self, arena_printf(self->memory, "CREATE CTABLE v%zu %s", i, cases[i][0]));
        const char *key = view->is_bag ? "(bag)" : "";
        for (uint32_t k = 0; k < view->key.count; k++)
            key = arena_printf(self->memory, "%s%s%s", key, k ? " " : "",
                               view->schema.fields[view->key.ids[k] - 1].name);
        if (strcmp(key, cases[i][1]) != 0)
            fail_test("%s has the key \"%s\"", cases[i][0], key);
    }
}

static void event_time_passes_through_views_so_that_windows_stack(void **state)
{
    const relation *view = market_define(
        *state, "CREATE STREAM big AS SELECT ts AS at, ts + '1 hour' AS later, sector "
                "FROM symbols JOIN trades USING (symbol)");
    assert_true(view->schema.fields[0].is_event_time);
    assert_false(view->schema.fields[1].is_event_time);

    view = market_define(*state, "CREATE STREAM bars AS SELECT window_start, window_end, count(*) "
                                 "FROM HOP(big, at, '1 minute', '5 minutes') GROUP BY 1, 2");
    assert_true(view->schema.fields[0].is_event_time && view->schema.fields[1].is_event_time);
    assert_int_equal(view->schema.fields[0].time_lag_us, 4 * MINUTE_US);
    assert_int_equal(view->schema.fields[1].time_lag_us, -MINUTE_US);

    const plan *hours = market_plan(*state, "SELECT window_start, window_end, max(count) FROM "
                                            "TUMBLE(bars, window_start, '1 hour') GROUP BY 1, 2");
    assert_int_equal(hours->root->aggregate.emit, EMIT_CLOSED);
    assert_int_equal(hours->root->aggregate.window.time_lag_us, 4 * MINUTE_US);
}

static void a_view_goes_with_the_stream_that_drives_it(void **state)
{
    const relation *view = market_define(
        *state,
        "CREATE STREAM v AS SELECT bid, lot FROM symbols JOIN quotes USING (symbol) SINCE NOW");
    assert_int_equal(view->inputs.count, 2);
    assert_string_equal(view->inputs.items[0]->name, "quotes");
    assert_true(view->since_now);
    assert_false(view->options.durable);
    assert_int_equal(view->schema.fields[1].id, 2);
    assert_int_equal(view->next_column_id, 3);
    assert_null(view->schema.fields[1].default_text);
}

static void a_view_keeps_its_meaning_when_its_inputs_are_altered(void **state)
{
    market *self = *state;
    market_define(self, "CREATE CTABLE v AS SELECT * FROM symbols");
    market_define(self, "ALTER TABLE symbols ADD COLUMN note text");
    market_define(self, "ALTER TABLE symbols RENAME TO listings");
    const plan *rows = plan_view(catalog_find(self->relations, "v"), self->memory, &self->err);
    assert_ok(rows, self->err);
    assert_int_equal(rows->root->schema.count, 3);
    assert_int_equal(rows->inputs.items[0].relation->id,
                     catalog_find(self->relations, "listings")->id);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MARKET_TEST(a_ctable_takes_its_key_from_its_query),
        MARKET_TEST(event_time_passes_through_views_so_that_windows_stack),
        MARKET_TEST(a_view_goes_with_the_stream_that_drives_it),
        MARKET_TEST(a_view_keeps_its_meaning_when_its_inputs_are_altered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Which statements keep their plans, and for how long. */
#include "agent/gateway/plans/plan_cache.h"
#include "tests/support/sql/planning.h"

#define BY_KEY "SELECT shares FROM holdings WHERE account = $1 AND symbol = $2"

static const sql_type types[] = {{.id = TYPE_BIGINT}, {.id = TYPE_TEXT}, {.id = TYPE_TIMESTAMPTZ}};
static plan_cache *cache;
static arena *run;
static value values[COUNT_OF(types)];

static int set_up(void **state)
{
    market_set_up(state);
    market *self = *state;
    cache = plan_cache_new(200);
    run = arena_new();
    values[0] = (value){.as_int = 7};
    values[1] = (value){.as_string = string_borrow("A%", 2)};
    values[2] = (value){.as_int = SECOND_US};
    self->given = (parameters){
        .types = types, .values = values, .count = COUNT_OF(types), .now_us = 2 * SECOND_US};
    market_define(self, "CREATE CTABLE rates (id bigint PRIMARY KEY, rate int) "
                        "WITH (history = true)");
    return 0;
}

static int tear_down(void **state)
{
    plan_cache_destroy(&cache);
    arena_destroy(&run);
    return market_tear_down(state);
}

/* The run before it has ended. */
static cached_statement borrow(const market *self, const char *sql)
{
    arena_reset(run);
    return plan_cache_borrow(cache, slice_of(sql), self->relations, self->given, run);
}

static cached_statement borrow_twice(const market *self, const char *sql)
{
    borrow(self, sql);
    return borrow(self, sql);
}

static const batch *accept_lookup(const plan *lookup, void *context)
{
    (void)lookup;
    return context;
}

static bool is_lookup(const market *self, const char *sql)
{
    borrow_twice(self, sql);
    return plan_cache_with_lookup(cache, slice_of(sql), self->relations, self->given, accept_lookup,
                                  &(batch){0});
}

static void a_statement_is_kept_from_its_second_run(void **state)
{
    assert_null(borrow(*state, BY_KEY).tree);
    const plan *kept = borrow(*state, BY_KEY).query;
    assert_non_null(kept);
    assert_ptr_equal(borrow(*state, BY_KEY).query, kept);
}

static void queries_and_writes_keep_plans_that_any_values_suit(void **state)
{
    static const char *const statements[] = {
        "SELECT sum(shares * $1) FROM holdings JOIN symbols USING (symbol) WHERE sector = $2",
        "SELECT symbol FROM holdings WHERE shares > (SELECT min(lot) + $1 FROM symbols)",
        "INSERT INTO holdings VALUES ($1, $2, 1, now())",
        "UPDATE holdings SET shares = shares + 1 WHERE account = $1 AND symbol = $2",
        "DELETE FROM symbols WHERE symbol = $2",
    };
    for (size_t at = 0; at < COUNT_OF(statements); at++) {
        const cached_statement kept = borrow_twice(*state, statements[at]);
        if (!kept.query && !kept.write)
            fail_test("not kept: %s", statements[at]);
    }
}

static void a_plan_that_depends_on_values_or_the_time_is_made_each_time(void **state)
{
    static const char *const statements[] = {
        "SELECT symbol FROM holdings LIMIT $1",
        "SELECT lot FROM symbols WHERE symbol IN ($2, 'B')",
        "SELECT lot FROM symbols WHERE symbol LIKE $2",
        "SELECT symbol FROM holdings LIMIT extract(second FROM now())",
        "SELECT count(*) FROM rates FOR SYSTEM_TIME AS OF $3",
        "UPDATE rates SET rate = 1 WHERE id = $1",
        "INSERT INTO rates VALUES ($1, 1)",
        "SELECT size FROM trades WHERE symbol = $2",
        "SELECT nothing FROM symbols",
    };
    for (size_t at = 0; at < COUNT_OF(statements); at++) {
        const cached_statement kept = borrow_twice(*state, statements[at]);
        if (!kept.tree || kept.query || kept.write)
            fail_test("more or less than its tree is kept: %s", statements[at]);
    }
}

static void only_a_whole_key_makes_a_point_lookup(void **state)
{
    assert_true(is_lookup(*state, BY_KEY));
    assert_true(is_lookup(*state, "SELECT lot + $1 FROM symbols WHERE symbol = upper($2) AND "
                                  "lot > 5 ORDER BY sector LIMIT 1"));
    assert_true(is_lookup(*state, "SELECT rate FROM rates WHERE id = $1"));
    assert_true(is_lookup(*state, "SELECT rate FROM rates FOR SYSTEM_TIME AS OF $3 WHERE id = $1"));
    assert_true(is_lookup(*state, "SELECT rate FROM rates FOR VALID_TIME AS OF $3 WHERE id = $1"));
    assert_false(is_lookup(*state, "SELECT rate FROM rates FOR VALID_TIME ALL WHERE id = $1"));
    assert_false(is_lookup(*state, "SELECT shares FROM holdings WHERE account = $1"));
    assert_false(is_lookup(*state, "SELECT lot FROM symbols WHERE sector = $2"));
    assert_false(is_lookup(*state, "SELECT count(*) FROM symbols WHERE symbol = $2"));
    assert_false(is_lookup(*state, "SELECT lot FROM symbols WHERE symbol = $2 OFFSET 1"));
}

static void a_plan_serves_one_run_at_a_time(void **state)
{
    const market *self = *state;
    assert_non_null(borrow_twice(self, BY_KEY).query);
    const cached_statement second =
        plan_cache_borrow(cache, slice_of(BY_KEY), self->relations, self->given, self->memory);
    assert_non_null(second.tree);
    assert_null(second.query);
    assert_non_null(borrow(self, BY_KEY).query);
}

static void a_change_to_the_catalog_makes_new_plans_and_spares_those_that_run(void **state)
{
    static const char all[] = "SELECT * FROM sectors";
    market *self = *state;
    const plan *before = borrow_twice(self, all).query;
    market_define(self, "ALTER TABLE sectors ADD COLUMN weight int");
    const plan *after =
        plan_cache_borrow(cache, slice_of(all), self->relations, self->given, self->memory).query;
    assert_int_equal(after->root->schema.count, 3);
    assert_int_equal(before->root->schema.count, 2);
}

static void the_statement_that_was_used_longest_ago_makes_room(void **state)
{
    market *self = *state;
    const char *stale = "SELECT 'stale'";
    borrow(self, BY_KEY);
    borrow(self, stale);
    /* These hold on to their trees, so that no other gets the same address. */
    const statement *kept[2];
    for (int at = 0; at < 2; at++)
        kept[at] = plan_cache_borrow(cache, slice_of(at ? stale : BY_KEY), self->relations,
                                     self->given, self->memory)
                       .tree;
    for (int number = 0; number < MAX_CACHED_STATEMENTS; number++) {
        borrow_twice(self, arena_printf(self->memory, "SELECT %d", number));
        assert_ptr_equal(borrow(self, BY_KEY).tree, kept[0]);
    }
    assert_ptr_not_equal(borrow_twice(self, stale).tree, kept[1]);
}

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CACHE_TEST(a_statement_is_kept_from_its_second_run),
        CACHE_TEST(queries_and_writes_keep_plans_that_any_values_suit),
        CACHE_TEST(a_plan_that_depends_on_values_or_the_time_is_made_each_time),
        CACHE_TEST(only_a_whole_key_makes_a_point_lookup),
        CACHE_TEST(a_plan_serves_one_run_at_a_time),
        CACHE_TEST(a_change_to_the_catalog_makes_new_plans_and_spares_those_that_run),
        CACHE_TEST(the_statement_that_was_used_longest_ago_makes_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "cli/pub/sorter.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static void equal_rows_keep_their_order_and_nulls_come_last(void **state)
{
    arena *memory = arena_new();
    const schema *fields = schema_from_text("name text, n int", memory);
    sorter *sorting = sorter_new(fields, 0, SIZE_MAX);
    error err;
    assert_ok(sorter_add(sorting, batch_from_text(fields, "b, 1; NULL, 2; a, 3", memory), &err),
              err);
    assert_ok(sorter_add(sorting, batch_from_text(fields, "- a, NULL; b, 5", memory), &err), err);
    assert_string_equal(batch_to_text(sorter_next(sorting, memory), memory),
                        "a, 3; - a, NULL; b, 1; b, 5; NULL, 2");
    assert_null(sorter_next(sorting, memory));
    sorter_destroy(&sorting);
    arena_destroy(&memory);
}

static void many_batches_come_out_in_order(void **state)
{
    enum { BATCHES = 10, ROWS = 1000 };
    arena *memory = arena_new();
    const schema *fields = schema_from_text("key bigint, arrival bigint", memory);
    sorter *sorting = sorter_new(fields, 0, SIZE_MAX);
    batch *rows = batch_new(fields, ROWS, memory);
    rng random = {3};
    error err;
    for (int64_t arrival = 0; arrival < BATCHES * ROWS; arrival++) {
        rows->columns[0].ints[arrival % ROWS] = rng_between(&random, -50, 50);
        rows->columns[1].ints[arrival % ROWS] = arrival;
        if (arrival % ROWS == ROWS - 1)
            assert_ok(sorter_add(sorting, rows, &err), err);
    }
    int64_t last = INT64_MIN, count = 0;
    while ((rows = sorter_next(sorting, memory))) {
        for (uint32_t row = 0; row < rows->rows; row++, count++) {
            int64_t rank = rows->columns[0].ints[row] * BATCHES * ROWS + rows->columns[1].ints[row];
            assert_true(rank > last);
            last = rank;
        }
    }
    assert_int_equal(count, BATCHES * ROWS);
    sorter_destroy(&sorting);
    arena_destroy(&memory);
}

static void memory_limit_names_its_option(void **state)
{
    arena *memory = arena_new();
    const schema *fields = schema_from_text("n int", memory);
    const batch *rows = batch_from_text(fields, "1", memory);
    sorter *sorting = sorter_new(fields, 0, 1);
    error err;
    bool ok = true;
    for (int i = 0; ok && i < 2; i++)
        ok = sorter_add(sorting, rows, &err);
    assert_fails(ok, err, SQLSTATE_LIMIT, "--sort-memory");
    sorter_destroy(&sorting);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_rows_keep_their_order_and_nulls_come_last),
        cmocka_unit_test(many_batches_come_out_in_order),
        cmocka_unit_test(memory_limit_names_its_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

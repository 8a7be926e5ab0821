#include "base/sharding.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static const char *shards_as_text(const char *columns, const char *rows, arena *memory)
{
    const batch *keys = batch_from_text(schema_from_text(columns, memory), rows, memory);
    const uint32_t *shard_of =
        shards_of_keys(keys->columns, keys->schema->count, keys->rows, MAX_SHARDS, memory);
    const char *text = "";
    for (uint32_t row = 0; row < keys->rows; row++)
        text = arena_printf(memory, "%s%s%u", text, row ? " " : "", shard_of[row]);
    return text;
}

/* If this fails, stored rows would be looked for in the wrong shard. */
static void keys_have_the_shards_that_stored_data_relies_on(void **state)
{
    static const struct {
        const char *columns, *rows, *shards;
    } cases[] = {
        {"k bigint", "0; 1; -1; 9223372036854775807; NULL", "52 53 58 31 15"},
        {"k boolean", "t; f", "53 52"},
        {"k float8", "0.5; -1e300; NaN", "16 34 1"},
        {"k numeric", "1.5; 1e30; NaN", "15 19 12"},
        {"k text", "''; a; twelve bytes; a text that is not inline", "52 54 45 59"},
        {"k uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "53"},
        {"k interval", "1 day; 1 mon", "53 54"},
        {"a int, b text", "1, x; 1, NULL; NULL, x", "53 61 49"},
    };
    arena *memory = arena_new();
    for (size_t at = 0; at < COUNT_OF(cases); at++)
        assert_string_equal(shards_as_text(cases[at].columns, cases[at].rows, memory),
                            cases[at].shards);
    arena_destroy(&memory);
}

static void equal_values_meet_however_they_are_written(void **state)
{
    arena *memory = arena_new();
    assert_string_equal(shards_as_text("a smallint, b numeric, c float8, d interval",
                                       "7, 1.5, 0, 24 hours; -3, 0, 2, 30 days", memory),
                        shards_as_text("a bigint, b numeric, c float8, d interval",
                                       "7, 1.500, -0, 1 day; -3, 0.00, 2, 1 mon", memory));
    arena_destroy(&memory);
}

static void regular_keys_fill_shards_evenly_and_keep_their_order(void **state)
{
    enum { ROWS = 60000, SHARDS = 6 };
    arena *memory = arena_new();
    column keys = column_new(TYPE_BIGINT, ROWS, memory);
    for (int64_t stride = 1; stride <= INT64_C(1) << 40; stride *= 32) {
        for (uint32_t row = 0; row < ROWS; row++)
            keys.ints[row] = row * stride;
        const uint32_t *shard_of = shards_of_keys(&keys, 1, ROWS, SHARDS, memory);
        const shard_rows *lists = shards_list_rows(shard_of, ROWS, SHARDS, memory);
        for (uint32_t shard = 0; shard < SHARDS; shard++) {
            assert_in_range(lists[shard].count, ROWS / SHARDS * 95 / 100,
                            ROWS / SHARDS * 105 / 100);
            for (uint32_t at = 1; at < lists[shard].count; at++)
                assert_true(shard_of[lists[shard].rows[at]] == shard &&
                            lists[shard].rows[at - 1] < lists[shard].rows[at]);
        }
    }
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_have_the_shards_that_stored_data_relies_on),
        cmocka_unit_test(equal_values_meet_however_they_are_written),
        cmocka_unit_test(regular_keys_fill_shards_evenly_and_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/batch.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static void take_slice_and_copy_agree_with_reading_each_value(void **state)
{
    enum { ROWS = 200 };
    arena *memory = arena_new();
    const batch *pool =
        batch_from_text(schema_from_text("a bool, b int, c numeric, d text, e interval", memory),
                        "t, 1, 2.5, a text that is not inline, 1 day; f, 2, 3, x, 1 mon; NULL, "
                        "NULL, NULL, NULL, NULL",
                        memory);
    rng chance = {1};
    for (int round = 0; round < 200; round++) {
        const column *source = &pool->columns[round % 5];
        uint32_t rows[ROWS], first = rng_below(&chance, ROWS),
                             count = rng_below(&chance, ROWS - first + 1);
        for (int i = 0; i < ROWS; i++)
            rows[i] = round % 2 && rng_chance(&chance, 10) ? ROW_NONE : rng_below(&chance, 3);
        column taken = (round % 2 ? column_take_or_null : column_take)(source, rows, ROWS, memory);
        column part = column_slice(&taken, first, count, memory);
        column copy = column_copy(&part, count, memory);
        for (uint32_t i = 0; i < count; i++)
            assert_true(column_equal_at(&copy, i, source, MIN(rows[first + i], 2)));
        if (part.nulls && count % 64 != 0)
            assert_int_equal(part.nulls[count / 64] >> count % 64, 0);
    }
    arena_destroy(&memory);
}

static void values_sort_as_in_postgresql_and_equal_ones_hash_alike(void **state)
{
    /* In rising order, in equal pairs. */
    static const char *cases[][2] = {
        {"a float8", "-1; -1; -0; 0; Infinity; Infinity; NaN; NaN; NULL; NULL"},
        {"a numeric", "0; 0.00; 2.5; 2.50; 25; 25.0; NaN; NaN; NULL; NULL"},
        {"a interval", "1 day; 24:00:00; 1 mon; 30 days"},
        {"a text",
         "''; ''; abcd; abcd; abcdefghijklm; abcdefghijklm; abcdefghijkln; abcdefghijkln; é; é"}};
    arena *memory = arena_new();
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        const batch *rows =
            batch_from_text(schema_from_text(cases[c][0], memory), cases[c][1], memory);
        uint64_t hashes[10];
        columns_hash(rows->columns, 1, rows->rows, hashes);
        for (uint32_t i = 0; i < rows->rows; i++) {
            for (uint32_t j = 0; j <= i; j++) {
                assert_int_equal(column_compare_at(rows->columns, i, rows->columns, j) > 0,
                                 i / 2 > j / 2);
                assert_int_equal(column_equal_at(rows->columns, i, rows->columns, j),
                                 i / 2 == j / 2);
                assert_int_equal(hashes[i] == hashes[j], i / 2 == j / 2);
            }
        }
    }
    arena_destroy(&memory);
}

static void regular_keys_spread_over_every_byte_of_the_hash(void **state)
{
    enum { ROWS = 16384 };
    static int64_t keys[ROWS];
    static uint64_t hashes[ROWS];
    for (int shift = 0; shift <= 48; shift += 8) {
        for (int64_t i = 0; i < ROWS; i++)
            keys[i] = i << shift;
        columns_hash(&(column){.type = TYPE_BIGINT, .ints = keys}, 1, ROWS, hashes);
        for (int byte = 0; byte < 8; byte++) {
            int counts[256] = {0};
            for (int i = 0; i < ROWS; i++)
                assert_true(++counts[hashes[i] >> 8 * byte & 255] < 2 * ROWS / 256);
        }
    }
}

static void half_of_an_update_becomes_a_plain_change(void **state)
{
    arena *memory = arena_new();
    batch *rows =
        batch_from_text(schema_from_text("a int", memory), "< 1; > 2; < 3; > 4; 5", memory);
    assert_string_equal(
        batch_to_text(batch_take(rows, (uint32_t[]){0, 3, 2, 3}, 4, memory), memory),
        "- 1; 4; < 3; > 4");
    assert_string_equal(batch_to_text(batch_slice(rows, 1, 2, memory), memory), "2; - 3");
    rows->header.seq = 10;
    const batch *rest = batch_skip_events(rows, 1, memory);
    assert_string_equal(batch_to_text(rest, memory), "< 3; > 4; 5");
    assert_true(rest->header.seq == 11 && rest->header.events == 2);
    arena_destroy(&memory);
}

static void conformed_copy_has_defaults_and_outlives_its_source(void **state)
{
    arena *memory = arena_new(), *source = arena_new();
    batch *rows =
        batch_from_text(schema_from_text("a text", source), "not an inline string", source);
    rows->header.producer = slice_of(arena_strdup(source, "a producer's long name"));
    schema *wider =
        schema_from_text("b text, c int default 7, d timestamptz default now(), p text", memory);
    wider->fields[3] = field_producer;
    const batch *copy = batch_copy(batch_conform(rows, wider, source), memory);
    arena_destroy(&source);
    buffer out = {0};
    batch_format_json(copy, 0, &out);
    assert_string_equal(buffer_string(&out), "{\"b\":\"not an inline string\",\"c\":7,\"d\":null,"
                                             "\"_producer\":\"a producer's long name\"}");
    buffer_free(&out);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(take_slice_and_copy_agree_with_reading_each_value),
        cmocka_unit_test(values_sort_as_in_postgresql_and_equal_ones_hash_alike),
        cmocka_unit_test(regular_keys_spread_over_every_byte_of_the_hash),
        cmocka_unit_test(half_of_an_update_becomes_a_plain_change),
        cmocka_unit_test(conformed_copy_has_defaults_and_outlives_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/array.h"

#include "base/value_text.h"
#include "tests/support/base/unit.h"

/* Each list rises, and ends with NULL. */
static const struct {
    type_id element;
    const char *texts[9];
} rising[] = {
    {TYPE_BOOLEAN, {"f", "t"}},
    {TYPE_BIGINT, {"-9223372036854775808", "-1", "0", "255", "256", "9223372036854775807"}},
    {TYPE_DOUBLE, {"-Infinity", "-2", "-1e-300", "0", "5e-324", "Infinity", "NaN"}},
    {TYPE_NUMERIC, {"-Infinity", "-10", "-9.99", "0.00", "0.001", "9.5", "10", "NaN"}},
    {TYPE_BYTEA, {"\\x", "\\x00", "\\x0000", "\\x0001", "\\x01", "\\x02", "\\xff"}},
    {TYPE_INTERVAL, {"-1 days", "00:00:00", "29 days", "1 mon", "31 days"}},
};

/* An array of two elements. A NULL text is a NULL. */
static string pair_of(type_id element, const char *first, const char *second, arena *memory)
{
    const char *texts[] = {first, second};
    buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        value item = VALUE_NULL;
        error err;
        assert_true(!texts[i] ||
                    value_parse(TYPE(element), slice_of(texts[i]), memory, &item, &err));
        array_append(&out, element, &item);
    }
    string array = string_copy(out.data, out.size, memory);
    buffer_free(&out);
    return array;
}

static void bytes_sort_by_the_first_element_whatever_follows(void **state)
{
    (void)state;
    arena *memory = arena_new();
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        for (const char *const *text = rising[i].texts; *text; text++) {
            string lesser = pair_of(rising[i].element, text[0], NULL, memory);
            string greater = pair_of(rising[i].element, text[1], rising[i].texts[0], memory);
            assert_true(string_compare(&lesser, &greater) < 0);
        }
    }
    arena_destroy(&memory);
}

static void bytes_that_are_cut_short_give_only_whole_elements(void **state)
{
    (void)state;
    arena *memory = arena_new();
    buffer printed = {0};
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        for (const char *const *text = rising[i].texts; *text; text++) {
            string array = pair_of(rising[i].element, *text, *text, memory);
            for (size_t size = 0; size <= array.size; size++) {
                array_reader items = {rising[i].element, {string_slice(&array).data, size}};
                size_t count = 0;
                for (value item; array_next(&items, &item, memory); count++, printed.size = 0) {
                    value_format(rising[i].element, &item, &printed);
                    assert_string_equal(buffer_string(&printed), *text);
                }
                assert_int_equal(count, 2 * size / array.size);
            }
        }
    }
    buffer_free(&printed);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_sort_by_the_first_element_whatever_follows),
        cmocka_unit_test(bytes_that_are_cut_short_give_only_whole_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/span_set.h"

#include "tests/support/base/unit.h"

#define NUMBERS 64

static uint64_t bits_of(span numbers)
{
    uint64_t bits = 0;
    for (int64_t at = numbers.from; at < numbers.to; at++)
        bits |= UINT64_C(1) << at;
    return bits;
}

static span next_span(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    const int64_t from = (int64_t)(*seed >> 58), length = (int64_t)(*seed >> 50 & 7) + 1;
    return (span){from, MIN(from + length, NUMBERS)};
}

static void set_agrees_with_a_bitmap_and_keeps_its_spans_apart(void **state)
{
    span_set set = {0};
    uint64_t model = 0, seed = 1;
    for (int step = 0; step < 5000; step++) {
        const span changed = next_span(&seed), asked = next_span(&seed);
        (step % 2 ? span_set_remove : span_set_add)(&set, changed);
        model = step % 2 ? model & ~bits_of(changed) : model | bits_of(changed);
        uint64_t held = 0;
        for (size_t at = 0; at < set.count; at++) {
            assert_true(at == 0 || set.items[at - 1].to < set.items[at].from);
            held |= bits_of(set.items[at]);
        }
        assert_int_equal(held, model);
        assert_int_equal(span_set_size(&set), __builtin_popcountll(model));
        assert_int_equal(span_set_overlaps(&set, asked), (model & bits_of(asked)) != 0);
    }
    VECTOR_FREE(set);
}

static void seam_overlaps_only_what_lies_on_both_sides(void **state)
{
    span_set set = {0};
    span_set_add(&set, (span){5, 5});
    assert_true(span_set_overlaps(&set, (span){4, 6}));
    assert_false(span_set_overlaps(&set, (span){4, 5}));
    assert_false(span_set_overlaps(&set, (span){5, 6}));
    VECTOR_FREE(set);
}

static void coarsening_fills_the_smallest_gaps_first(void **state)
{
    const span spans[] = {{INT64_MIN, INT64_MIN + 1}, {0, 1}, {3, 4}, {INT64_MAX - 1, INT64_MAX}};
    span_set set = {0};
    for (size_t at = 0; at < COUNT_OF(spans); at++)
        span_set_add(&set, spans[at]);
    span_set_coarsen(&set, 3);
    assert_int_equal(span_set_size(&set), 6);
    span_set_coarsen(&set, 1);
    assert_int_equal(span_set_size(&set), UINT64_MAX);
    VECTOR_FREE(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(set_agrees_with_a_bitmap_and_keeps_its_spans_apart),
        cmocka_unit_test(seam_overlaps_only_what_lies_on_both_sides),
        cmocka_unit_test(coarsening_fills_the_smallest_gaps_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/support/base/unit.h"

static void arena_blocks_are_aligned_and_never_overlap(void **state)
{
    arena *memory = arena_new();
    rng chance = {1};
    for (int round = 0; round < 20; round++) {
        slice blocks[100];
        for (int i = 0; i < 100; i++) {
            size_t size = rng_below(&chance, rng_chance(&chance, 5) ? 40000 : 100);
            blocks[i] = (slice){memset(arena_alloc(memory, size), i, size), size};
            assert_int_equal((uintptr_t)blocks[i].data % 16, 0);
        }
        for (int i = 0; i < 100; i++)
            for (size_t at = 0; at < blocks[i].size; at++)
                assert_int_equal(blocks[i].data[at], i);
        arena_reset(memory);
        assert_int_equal(arena_bytes(memory), 0);
    }
    arena_destroy(&memory);
}

static void what_is_not_text_is_found_at_any_offset(void **state)
{
    static const slice faults[] = {{"", 1},         {"\x80", 1},         {"\xc0\xaf", 2},
                                   {"\xe2\x82", 2}, {"\xed\xa0\x80", 3}, {"\xf4\x90\x80\x80", 4}};
    for (size_t size = 4; size < 30; size++) {
        for (size_t at = 0; at + 4 <= size; at++) {
            char text[30];
            for (size_t i = 0; i < COUNT_OF(faults); i++) {
                memset(text, 'a', size);
                memcpy(text + at + 4 - faults[i].size, faults[i].data, faults[i].size);
                assert_false(slice_is_text((slice){text, size}));
            }
            memcpy(text + at, "\xf0\x9f\x9a\x8c", sizeof(uint32_t));
            assert_true(slice_is_text((slice){text, size}));
        }
    }
}

static void messages_are_cut_between_characters(void **state)
{
    arena *memory = arena_new();
    assert_string_equal(slice_printable(slice_of("a\xff"
                                                 "éé"),
                                        5, memory),
                        "a\\xffé...");
    buffer text = {0};
    for (int i = 0; i < 400; i++)
        buffer_printf(&text, "%s", "é");
    error err;
    error_fill(&err, SQLSTATE_DATA, "%s", buffer_string(&text));
    assert_true(slice_is_text(slice_of(err.message)));
    error_prepend(&err, "row %d", 12);
    assert_true(slice_is_text(slice_of(err.message)));
    assert_memory_equal(err.message, "row 12: é", strlen("row 12: é"));
    buffer_free(&text);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arena_blocks_are_aligned_and_never_overlap),
        cmocka_unit_test(what_is_not_text_is_found_at_any_offset),
        cmocka_unit_test(messages_are_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

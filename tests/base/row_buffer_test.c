#include "base/row_buffer.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

#define COLUMNS "n int, name text, price numeric(8,2), flag boolean"

static const char *text_of(const row_buffer *rows, arena *memory)
{
    return batch_to_text(batch_slice(&rows->all, 0, rows->all.rows, memory), memory);
}

static void append_text(row_buffer *to, const char *text)
{
    arena *memory = arena_new();
    const batch *rows = batch_from_text(to->all.schema, text, memory);
    row_buffer_append(to, rows, 0, rows->rows);
    arena_destroy(&memory);
}

static void it_owns_its_long_strings(void **state)
{
    arena *memory = arena_new();
    row_buffer rows = row_buffer_make(schema_from_text("name text", memory));
    char name[] = "a name too long to lie inline";
    batch *given = batch_new(rows.all.schema, 1, memory);
    given->columns[0].strings[0] = string_borrow(name, strlen(name));
    row_buffer_append(&rows, given, 0, 1);
    const char *before = text_of(&rows, memory);
    memset(name, 'x', strlen(name));
    assert_string_equal(text_of(&rows, memory), before);
    row_buffer_free(&rows);
    arena_destroy(&memory);
}

static void rows_that_are_cut_off_leave_no_null_or_sign_behind(void **state)
{
    arena *memory = arena_new();
    row_buffer rows = row_buffer_make(schema_from_text("n int, name text", memory));
    append_text(&rows, "1, a");
    append_text(&rows, "- NULL, b; < 3, NULL; > 3, c");
    assert_string_equal(text_of(&rows, memory), "1, a; - NULL, b; < 3, NULL; > 3, c");
    row_buffer_truncate(&rows, 1);
    append_text(&rows, "2, b; 3, c");
    assert_string_equal(text_of(&rows, memory), "1, a; 2, b; 3, c");
    row_buffer_free(&rows);
    arena_destroy(&memory);
}

static void any_appends_and_cuts_leave_the_rows_that_a_list_would_have(void **state)
{
    enum { MAX_ROWS = 1000 };
    arena *memory = arena_new();
    const schema *fields = schema_from_text(COLUMNS, memory);
    const batch *samples[] = {
        batch_from_text(fields, "1, a, 1.50, t; 2, a text too long to lie inline, 2, f", memory),
        batch_from_text(fields, "NULL, b, NULL, t; - 4, NULL, 4, NULL; 5, '', 5, f", memory)};
    row_buffer rows = row_buffer_make(fields);
    const char *list[MAX_ROWS + 3] = {0};
    rng chance = {1};
    for (uint32_t count = 0; count < MAX_ROWS;) {
        const batch *from = samples[rng_below(&chance, 2)];
        const uint32_t first = (uint32_t)rng_below(&chance, from->rows);
        row_buffer_append(&rows, from, first, from->rows - first);
        for (uint32_t row = first; row < from->rows; row++)
            list[count++] = batch_to_text(batch_slice(from, row, 1, memory), memory);
        if (rng_chance(&chance, 10))
            row_buffer_truncate(&rows, count -= (uint32_t)rng_below(&chance, MIN(count, 20)));
        assert_int_equal(rows.all.rows, count);
    }
    for (uint32_t row = 0; row < rows.all.rows; row++)
        assert_string_equal(batch_to_text(batch_slice(&rows.all, row, 1, memory), memory),
                            list[row]);
    row_buffer_free(&rows);
    arena_destroy(&memory);
}

static void a_large_buffer_gives_its_room_back_when_it_is_emptied(void **state)
{
    arena *memory = arena_new();
    row_buffer rows = row_buffer_make(schema_from_text("n int", memory));
    const batch *one = batch_from_text(rows.all.schema, "NULL", memory);
    for (int count = 0; count < 100000; count++)
        row_buffer_append(&rows, one, 0, 1);
    assert_true(row_buffer_bytes(&rows) >= 100000 * sizeof(int32_t));
    row_buffer_truncate(&rows, 0);
    assert_int_equal(rows.capacity, 0);
    append_text(&rows, "7");
    assert_string_equal(text_of(&rows, memory), "7");
    row_buffer_free(&rows);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_owns_its_long_strings),
        cmocka_unit_test(rows_that_are_cut_off_leave_no_null_or_sign_behind),
        cmocka_unit_test(any_appends_and_cuts_leave_the_rows_that_a_list_would_have),
        cmocka_unit_test(a_large_buffer_gives_its_room_back_when_it_is_emptied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

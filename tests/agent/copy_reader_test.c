/* What the formats mean is judged by PostgreSQL, in tests/system/test_copy.py. */
#include "agent/gateway/session/copy_reader.h"

#include <inttypes.h>

#include "base/big_endian.h"
#include "tests/support/base/unit.h"

#define COLUMNS 2
#define ROUNDS 5000

/* Appends all that the reader says of the data, which it gets in pieces of up to `max_piece`
 * bytes. True if it reaches the end. */
static bool transcribe(const ast_copy *how, slice data, size_t max_piece, rng *random, buffer *out)
{
    copy_reader *reader = copy_reader_new(how, COLUMNS, 1 << 10);
    arena *memory = arena_new();
    copy_progress progress;
    copy_row row;
    error err;
    while ((progress = copy_reader_next(reader, memory, &row, &err)) < COPY_END) {
        if (progress == COPY_ROW) {
            buffer_printf(out, "\n%" PRIu64 ":", copy_reader_line(reader));
            for (uint32_t at = 0; at < row.count; at++)
                buffer_printf(out, "%d[%s]", row.cells[at].is_null,
                              slice_printable(row.cells[at].bytes, SIZE_MAX, memory));
        } else if (data.size == 0) {
            copy_reader_end(reader);
        } else {
            const size_t wanted = 1 + rng_below(random, max_piece), size = MIN(wanted, data.size);
            copy_reader_feed(reader, (slice){data.data, size});
            data = (slice){data.data + size, data.size - size};
        }
    }
    if (progress == COPY_FAILED)
        buffer_printf(out, "\n%" PRIu64 ": %s", copy_reader_line(reader), err.message);
    arena_destroy(&memory);
    copy_reader_destroy(&reader);
    return progress == COPY_END;
}

static void make_lines(rng *random, buffer *out)
{
    static const char *const pieces[] = {"a", "é",  ",",   ",",    "\"", "\"\"", "\\", "\\N",
                                         "7", "\n", "\\.", "\r\n", "\n", "\r",   "x4"};
    for (uint64_t count = rng_below(random, 12); count > 0; count--)
        buffer_append_string(out, pieces[rng_below(random, COUNT_OF(pieces))]);
}

static void make_tuples(rng *random, buffer *out)
{
    buffer_append(out, COPY_SIGNATURE, sizeof COPY_SIGNATURE);
    big_endian_append(out, 8, 0);
    for (uint64_t cell = 0, count = COLUMNS * rng_below(random, 4); cell < count; cell++) {
        const int64_t size = rng_between(random, -1, 3);
        if (cell % COLUMNS == 0)
            big_endian_append(out, 2, COLUMNS);
        big_endian_append(out, 4, size);
        buffer_append(out, "abc", (size_t)MAX(size, 0));
    }
    big_endian_append(out, 2, -1);
    if (rng_chance(random, 50))
        out->data[rng_below(random, out->size)] = (char)rng_next(random);
}

static void check_format(ast_copy how, void (*make)(rng *, buffer *))
{
    rng random = {1};
    buffer data = {0}, whole = {0}, cut = {0};
    int ended = 0;
    for (int round = 0; round < ROUNDS; round++) {
        data.size = whole.size = cut.size = 0;
        make(&random, &data);
        ended += transcribe(&how, buffer_slice(&data), UINT32_MAX, &random, &whole);
        transcribe(&how, buffer_slice(&data), 3, &random, &cut);
        assert_string_equal(buffer_string(&cut), buffer_string(&whole));
    }
    assert_in_range(ended, ROUNDS / 10, ROUNDS - ROUNDS / 10);
    buffer_free(&data);
    buffer_free(&whole);
    buffer_free(&cut);
}

static void where_the_data_is_cut_changes_no_row_line_or_error(void **state)
{
    ast_copy how = {.format = COPY_TEXT, .delimiter = ',', .null_text = slice_of("\\N")};
    check_format(how, make_lines);
    how.format = COPY_CSV;
    how.quote = how.escape = '"';
    check_format(how, make_lines);
    how.escape = '\\';
    check_format(how, make_lines);
    how.format = COPY_BINARY;
    check_format(how, make_tuples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_the_data_is_cut_changes_no_row_line_or_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

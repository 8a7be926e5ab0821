/* The quick paths of the CSV reader, against libcsv and value_parse(). */
#include <csv.h>

#include "base/value_text.h"
#include "tests/support/base/unit.h"
#include "topics/input/csv_convert.h"
#include "topics/input/source.h"

static slice padded(buffer *text)
{
    memset(buffer_reserve(text, SOURCE_PADDING), 0, SOURCE_PADDING);
    return buffer_slice(text);
}

static void append_random_cell(rng *random, buffer *out)
{
    bool quoted = rng_chance(random, 40);
    const char *alphabet = quoted ? "ab,\"\n\r " : "abcdef1\"";
    buffer_append_string(out, quoted ? "\"" : rng_chance(random, 80) ? "x" : "");
    bool empty = out->size == 0 || strchr(",\r\n", out->data[out->size - 1]);
    for (uint64_t left = empty ? 0 : rng_below(random, rng_chance(random, 5) ? 200 : 8); left > 0;
         left--) {
        char c = alphabet[rng_below(random, strlen(alphabet))];
        buffer_append(out, (char[]){c, c}, 1 + (quoted && c == '"'));
    }
    buffer_append_string(out, quoted ? "\"" : "");
}

static void note_cell(void *data, size_t size, void *out)
{
    buffer_printf(out, "<%.*s>", (int)size, size ? (char *)data : "");
}

static void note_row(int terminator, void *out)
{
    buffer_append_char(out, '|');
}

/* As the reader does, in a window that grows by chance. */
static void split_in_pieces(slice text, rng *random, buffer *out)
{
    arena *memory = arena_new();
    csv_cells cells = {0};
    buffer window = {0};
    for (size_t start = 0, end = 0; start < text.size; start += cells.size_bytes) {
        end += rng_below(random, 300);
        end = MIN(end, text.size);
        window.size = 0;
        buffer_append(&window, text.data + start, end - start);
        csv_split(&cells, padded(&window), ',', end == text.size,
                  1 + (uint32_t)rng_below(random, 9));
        assert_false(cells.text_follows_quote);
        VECTOR_EACH (row, cells.rows) {
            for (uint32_t i = 0; i < row->cells; i++) {
                slice cell = csv_span(&cells, row->first + i, 1);
                csv_unquote(&cell, memory);
                note_cell((void *)cell.data, cell.size, out);
            }
            note_row(0, out);
        }
    }
    buffer_free(&window);
    csv_cells_free(&cells);
    arena_destroy(&memory);
}

static void splitter_agrees_with_libcsv(void **state)
{
    static const char *const ends[] = {",", ",", ",", ",", "\n", "\r\n", "\r", "\n\n"};
    for (uint64_t seed = 0; seed < 500; seed++) {
        rng random = {seed};
        buffer text = {0}, ours = {0}, theirs = {0};
        for (uint64_t left = 1 + rng_below(&random, 200); left > 0; left--) {
            append_random_cell(&random, &text);
            buffer_append_string(
                &text, left > 1 || seed % 2 ? ends[rng_below(&random, COUNT_OF(ends))] : "");
        }
        struct csv_parser oracle;
        csv_init(&oracle, 0);
        csv_parse(&oracle, text.data, text.size, note_cell, note_row, &theirs);
        csv_fini(&oracle, note_cell, note_row, &theirs);
        csv_free(&oracle);
        split_in_pieces(buffer_slice(&text), &random, &ours);
        assert_string_equal(buffer_string(&ours), buffer_string(&theirs));
        buffer_free(&text);
        buffer_free(&ours);
        buffer_free(&theirs);
    }
}

/* A # is any digit, and a * up to 11 of them. Now and then a byte is spoilt. */
static void append_like(const char *pattern, rng *random, buffer *out)
{
    for (; *pattern; pattern++) {
        if (rng_chance(random, 2))
            buffer_append_char(out, "09:-./ +xZ\xb0"[rng_below(random, 11)]);
        else if (*pattern != '#' && *pattern != '*')
            buffer_append_char(out, *pattern);
        else
            for (uint64_t left = *pattern == '#' ? 1 : rng_below(random, 12); left > 0; left--)
                buffer_append_char(out, (char)('0' + rng_below(random, 10)));
    }
}

static void check_converter(sql_type type, const char *pattern)
{
    enum { ROWS = 3000 };
    arena *memory = arena_new();
    rng random = {type.id};
    /* A point after the cell must not be taken for part of it. */
    char delimiter = strchr(pattern, '.') ? ',' : '.';
    buffer text = {0};
    for (int row = 0; row < ROWS; row++) {
        append_like(pattern, &random, &text);
        buffer_printf(&text, "%c1\n", delimiter);
    }
    csv_cells cells = {0};
    csv_split(&cells, padded(&text), delimiter, true, ROWS);
    column values = column_new(type.id, ROWS, memory);
    uint32_t quick = 0;
    for (uint32_t row = 0; row < cells.rows.count; row++) {
        for (uint32_t end = csv_convert(&cells, 0, type, DECIMAL_MARK_POINT, row, &values);
             row < end; row++, quick++) {
            slice cell = csv_span(&cells, cells.rows.items[row].first, 1);
            value expected;
            error err;
            assert_ok(value_parse(type, cell, memory, &expected, &err), err);
            if (memcmp(&expected, (char *)values.values + row * type_width(type.id),
                       type_width(type.id)) != 0)
                fail_test("\"%.*s\" is misread", SLICE_ARGS(cell));
        }
    }
    assert_true(quick > ROWS / 20);
    csv_cells_free(&cells);
    buffer_free(&text);
    arena_destroy(&memory);
}

static void quick_conversions_agree_with_value_parse(void **state)
{
    check_converter(TYPE(TYPE_SMALLINT), "-*");
    check_converter(TYPE(TYPE_BIGINT), "**");
    check_converter(TYPE(TYPE_DOUBLE), "-*.*");
    check_converter(TYPE(TYPE_REAL), "#.*");
    check_converter(TYPE(TYPE_NUMERIC), "*.*");
    check_converter((sql_type){TYPE_NUMERIC, 12, 4}, "-*.*");
    check_converter(TYPE(TYPE_TEXT), "**");
    check_converter((sql_type){TYPE_VARCHAR, 5, 0}, "*");
    check_converter(TYPE(TYPE_DATE), "####-0#-2#");
    check_converter(TYPE(TYPE_TIMESTAMP), "2024-02-29T2#:##:##+0#");
    check_converter(TYPE(TYPE_TIMESTAMPTZ), "19##-1#-0# 1#:3#:4#");
    check_converter(TYPE(TYPE_TIMESTAMPTZ), "2024-03-0#T1#:3#:4#.*-1#:3#");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splitter_agrees_with_libcsv),
        cmocka_unit_test(quick_conversions_agree_with_value_parse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

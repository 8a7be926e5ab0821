#include "topics/frame.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "topics/column_codec.h"
#include "topics/message.h"
#include "topics/packed_ints.h"

#define ALL_COLUMNS                                                                                \
    "a boolean, b smallint, c bigint, d real, e double precision, f numeric, g numeric(8,2), "     \
    "h text, i varchar(5), j bytea, k uuid, l date, m time, n timestamptz, o interval, p jsonb"
#define ALL_ROWS                                                                                   \
    "t, -32768, -9223372036854775808, 1.5, NaN, 1e30, 12.50, 'more than twelve bytes', é, "       \
    "\\x00ff,"                                                                                     \
    "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11, infinity, 24:00, 2024-03-01 10:00, 1 mon -2 days, [1];" \
    "< NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL;"           \
    "> f, 7, 9223372036854775807, -0, 1e300, NaN, -3, twelve_bytes, '', '',"                       \
    "00000000-0000-0000-0000-000000000000, 1999-01-01, 00:00:01, 2024-03-01 12:00, 0, {}"
#define MAX_BYTES (1 << 20)

static arena *memory;
static error err;

static slice keep(buffer *bytes)
{
    slice kept = {arena_copy(memory, bytes->data, bytes->size), bytes->size};
    buffer_free(bytes);
    return kept;
}

static slice encode(const batch *rows, bool compress)
{
    buffer out = {0};
    frame_encode(rows, compress, &out);
    return keep(&out);
}

static batch *decode(slice bytes, const schema *fields, frame_origin origin)
{
    frame opened;
    return frame_open(bytes, &opened, &err)
               ? frame_decode(&opened, fields, origin, MAX_BYTES, memory, &err)
               : NULL;
}

static batch *rows_of(const char *columns, const char *rows)
{
    return batch_from_text(schema_from_text(columns, memory), rows, memory);
}

static batch *sample(rng *chance, uint32_t count)
{
    uint32_t *picked = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t row = 0; row < count; row++)
        picked[row] = rng_below(chance, 3);
    return batch_take(rows_of(ALL_COLUMNS, ALL_ROWS), picked, count, memory);
}

static void every_type_and_the_header_survive(void **state)
{
    batch *rows = rows_of(ALL_COLUMNS, ALL_ROWS);
    rows->header = (batch_header){UINT64_MAX,       2, 3, 4, 5, 2, 7, -8, 9, true, ATOMIC_CONTINUES,
                                  slice_of("bus 7")};
    rows->behind = (int64_t[]){WATERMARK_NONE, 5, 6};
    const batch *back = decode(encode(rows, false), rows->schema, FRAME_FOREIGN);
    assert_ok(back, err);
    assert_string_equal(batch_to_text(back, memory), batch_to_text(rows, memory));
    assert_memory_equal(back->behind, rows->behind, 3 * sizeof(int64_t));
    assert_slice_is(back->header.producer, "bus 7");
    const batch_header *h = &back->header;
    assert_true(h->topic_id == UINT64_MAX && h->shard == 2 && h->schema_version == 3 &&
                h->epoch == 4 && h->seq == 5 && h->events == 2 && h->commit == 7 &&
                h->commit_time_us == -8 && h->watermark_us == 9 && h->end_of_commit &&
                h->atomic == ATOMIC_CONTINUES);
}

static void batches_of_any_length_survive_with_and_without_lz4(void **state)
{
    rng chance = {1};
    for (uint32_t count = 0; count < 140; count++) {
        const batch *rows = sample(&chance, count);
        slice plain = encode(rows, false), packed = encode(rows, true);
        assert_true(count < 50 || packed.size < plain.size);
        assert_ok(message_parse(plain, memory, &err), err);
        const batch *back = decode(count % 2 ? plain : packed, rows->schema, FRAME_FOREIGN);
        assert_ok(back, err);
        assert_string_equal(batch_to_text(back, memory), batch_to_text(rows, memory));
    }
}

static void strings_of_every_short_size_are_padded_with_zeros(void **state)
{
    batch *rows = batch_new(schema_from_text("s text", memory), 60, memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        rows->columns[0].strings[row] = string_borrow("abcdefghijklmnopqrst", row % 20);
    const batch *back = decode(encode(rows, false), rows->schema, FRAME_FOREIGN);
    assert_ok(back, err);
    for (uint32_t row = 0; row < rows->rows; row++)
        assert_true(string_equal(&back->columns[0].strings[row], &rows->columns[0].strings[row]));
}

static void short_strings_that_repeat_take_a_byte_a_row(void **state)
{
    batch *rows = batch_new(schema_from_text("s text", memory), 4096, memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        rows->columns[0].strings[row] = string_borrow(&"abcdefghijklmnopqrst"[row % 7], row % 13);
    column_set(&rows->columns[0], 5, &VALUE_NULL, rows->rows, memory);
    const slice bytes = encode(rows, false);
    assert_in_range(bytes.size, 4096, 4096 + 4096 / 8 + 1000);
    const batch *back = decode(bytes, rows->schema, FRAME_FOREIGN);
    assert_ok(back, err);
    assert_string_equal(batch_to_text(back, memory), batch_to_text(rows, memory));
}

static void a_dictionary_with_a_wrong_byte_stays_within_its_words(void **state)
{
    enum { ROWS = 70 };
    column words = batch_new(schema_from_text("s text", memory), ROWS, memory)->columns[0];
    int64_t scratch[ROWS];
    for (uint32_t row = 0; row < ROWS; row++)
        words.strings[row] = string_borrow("abcdefghijkl", row % 13);
    buffer out = {0};
    assert_int_equal(column_encode(&words, ROWS, scratch, &out), ENCODING_DICTIONARY);
    size_t refused = 0;
    for (size_t bit = 0; bit < out.size * 8; bit++) {
        out.data[bit / 8] ^= (char)(1 << bit % 8);
        const bool ok =
            column_decode(&words, ROWS, ENCODING_DICTIONARY, buffer_slice(&out), scratch);
        for (uint32_t row = 0; ok && row < ROWS; row++)
            assert_in_range(words.strings[row].size, 0, STRING_INLINE);
        refused += !ok;
        out.data[bit / 8] ^= (char)(1 << bit % 8);
    }
    assert_true(refused > ROWS);
    buffer_free(&out);
}

static void integers_survive_at_every_width_and_unit(void **state)
{
    static const uint64_t steps[] = {1, 8, 64, 125, 1000, 15625, 1000000};
    rng chance = {2};
    buffer out = {0};
    for (int round = 0; round < 20000; round++) {
        int64_t values[40] = {0}, back[40];
        size_t count = 1 + rng_below(&chance, COUNT_OF(values));
        uint64_t base = rng_next(&chance), step = steps[rng_below(&chance, COUNT_OF(steps))];
        uint64_t mask = UINT64_MAX >> rng_below(&chance, 64);
        for (size_t i = 0; i < count; i++)
            values[i] = (int64_t)(base + (rng_next(&chance) & mask) * step);
        if (rng_chance(&chance, 30))
            values[0] = (int64_t)((uint64_t)values[0] + steps[rng_below(&chance, COUNT_OF(steps))]);
        out.size = 0;
        ints_pack(values, count, true, &out);
        slice input = buffer_slice(&out);
        assert_true(ints_unpack(&input, count, back));
        assert_int_equal(input.size, 0);
        assert_memory_equal(back, values, count * sizeof *values);
    }
    buffer_free(&out);
}

static void whole_seconds_take_two_bytes_even_beside_nulls(void **state)
{
    batch *rows = batch_new(schema_from_text("at timestamptz", memory), 4096, memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        rows->columns[0].ints[row] = 20000 * DAY_US + row * 10 * SECOND_US;
    column_set(&rows->columns[0], 0, &VALUE_NULL, rows->rows, memory);
    assert_in_range(encode(rows, false).size, 2 * 4096, 2 * 4096 + 4096 / 8 + 100);
}

static void columns_are_matched_by_id_and_missing_ones_get_defaults(void **state)
{
    slice bytes = encode(rows_of("a int, b text", "1, x; 2, y"), false);
    schema *later = schema_from_text("a int, b text, c int default 9", memory);
    later->fields[0] = later->fields[2];
    later->count = 2;
    const batch *back = decode(bytes, later, FRAME_TRUSTED);
    assert_ok(back, err);
    assert_string_equal(batch_to_text(back, memory), "9, x; 9, y");
    assert_fails(decode(bytes, schema_from_text("a bigint", memory), FRAME_TRUSTED), err,
                 SQLSTATE_TYPE_MISMATCH, "integer where bigint is expected");
}

static void foreign_values_that_their_type_cannot_hold_are_refused(void **state)
{
    static const struct {
        const char *sent, *value, *expected, *fragment;
    } cases[] = {
        {"a bigint", "40000", "a smallint", "out of range"},
        {"a bigint", "-1", "a time", "out of range"},
        {"a numeric", "1.5", "a numeric(4,2)", "scale"},
        {"a numeric", "100.00", "a numeric(4,2)", "overflow"},
        {"a text", "abcd", "a varchar(3)", "too long"},
        {"a bytea", "\\x61ff", "a text", "UTF-8"},
        {"a bytea", "\\x610062", "a text", "zero byte"},
        {"a bytea", "\\x6100", "a text", "zero byte"},
        {"a text", "short", "a uuid", "uuid"},
        {"a text", "'{\"a\":1}'", "a jsonb", "canonical"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        batch *rows = rows_of(cases[i].sent, cases[i].value);
        rows->schema = schema_from_text(cases[i].expected, memory);
        assert_ok(decode(encode(rows, false), rows->schema, FRAME_TRUSTED), err);
        assert_null(decode(encode(rows, false), rows->schema, FRAME_FOREIGN));
        if (!strstr(err.message, cases[i].fragment))
            fail_test("%s as %s: %s", cases[i].value, cases[i].expected, err.message);
    }
}

static void claimed_sizes_are_checked_before_memory_is_reserved(void **state)
{
    buffer body = {0};
    pack_array(&body, 4);
    pack_uint(&body, INT32_MAX);
    pack_bytes(&body, slice_of(""));
    pack_bytes(&body, slice_of(""));
    pack_array(&body, 0);
    frame claim = {.body = keep(&body)};
    assert_fails(frame_decode(&claim, &(schema){0}, FRAME_TRUSTED, MAX_BYTES, memory, &err), err,
                 SQLSTATE_LIMIT, "max_frame_bytes");
    claim.compressed = true;
    claim.plain_bytes = 1 << 30;
    assert_fails(frame_schema(&claim, MAX_BYTES, memory, &err), err, SQLSTATE_LIMIT, "expands");
    assert_fails(frame_schema(&claim, FRAME_NO_LIMIT, memory, &err), err, SQLSTATE_DAMAGED,
                 "compression");
}

static void any_changed_bit_fails_the_checksum(void **state)
{
    slice bytes = encode(rows_of("a int", "1; 2"), false);
    for (size_t bit = 0; bit < bytes.size * 8; bit++) {
        uint8_t *copy = arena_copy(memory, bytes.data, bytes.size);
        copy[bit / 8] ^= 1 << bit % 8;
        frame opened;
        assert_fails(frame_open((slice){(char *)copy, bytes.size}, &opened, &err), err,
                     SQLSTATE_DAMAGED, "checksum");
    }
}

/* The body is on the heap at its exact size, so that the sanitizer sees any read past it. */
static void mutated_bodies_give_valid_rows_or_an_error(void **state)
{
    rng chance = {3};
    arena *round_memory = arena_new();
    size_t accepted = 0;
    for (int variant = 0; variant < 20; variant++) {
        const batch *rows = sample(&chance, 1 + rng_below(&chance, 20));
        frame whole;
        assert_ok(frame_open(encode(rows, variant % 2), &whole, &err), err);
        for (int round = 0; round < 1000; round++) {
            frame changed = whole;
            changed.body.size -= rng_chance(&chance, 5) ? rng_below(&chance, whole.body.size) : 0;
            char *body =
                memcpy(memory_alloc(changed.body.size), whole.body.data, changed.body.size);
            for (uint64_t edits = 1 + rng_below(&chance, 3); edits > 0; edits--)
                body[rng_below(&chance, changed.body.size)] = (char)rng_next(&chance);
            changed.body.data = body;
            frame_schema(&changed, MAX_BYTES, round_memory, &err);
            const batch *back =
                frame_decode(&changed, rows->schema, FRAME_FOREIGN, MAX_BYTES, round_memory, &err);
            buffer text = {0};
            for (uint32_t row = 0; back && row < back->rows; row++)
                batch_format_json(back, row, &text);
            assert_true(slice_is_text(slice_of(buffer_string(&text))));
            accepted += back != NULL;
            buffer_free(&text);
            free(body);
            arena_reset(round_memory);
        }
    }
    assert_in_range(accepted, 1000, 19000);
    arena_destroy(&round_memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_and_the_header_survive),
        cmocka_unit_test(batches_of_any_length_survive_with_and_without_lz4),
        cmocka_unit_test(strings_of_every_short_size_are_padded_with_zeros),
        cmocka_unit_test(short_strings_that_repeat_take_a_byte_a_row),
        cmocka_unit_test(a_dictionary_with_a_wrong_byte_stays_within_its_words),
        cmocka_unit_test(integers_survive_at_every_width_and_unit),
        cmocka_unit_test(whole_seconds_take_two_bytes_even_beside_nulls),
        cmocka_unit_test(columns_are_matched_by_id_and_missing_ones_get_defaults),
        cmocka_unit_test(foreign_values_that_their_type_cannot_hold_are_refused),
        cmocka_unit_test(claimed_sizes_are_checked_before_memory_is_reserved),
        cmocka_unit_test(any_changed_bit_fails_the_checksum),
        cmocka_unit_test(mutated_bodies_give_valid_rows_or_an_error),
    };
    memory = arena_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_destroy(&memory);
    return failures;
}

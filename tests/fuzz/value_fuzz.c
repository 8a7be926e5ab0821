/* The text and binary forms of each type. What is read is written in forms that read the same. */
#include "base/pg_types.h"
#include "base/time_text.h"
#include "base/value_text.h"
#include "tests/support/fuzz/fuzz.h"

static const char *const spellings[] = {
    " +1_000.50e-2 ",
    "0x1F",
    "{1,NULL,\"3\"}",
    "1 2",
    "yes",
    "a\\001\\\\b",
    "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}",
    "Fri, 1 Mar 2024 4:05:06.7 PM America/Chicago",
    "01/02/2024",
    "20240301T080000Z",
    "J2451187",
    "@ 1.5 weeks -3 hours 2 mins ago",
    "1-2 3 100:05:06",
    "P0001-02-03T04:05:06",
};

void fuzz_make_seeds(arena *memory)
{
    const batch *rows = fuzz_rows(memory);
    for (uint32_t at = 0; at < rows->schema->count; at++)
        for (uint32_t row = 0; row < 2; row++) {
            const value item = column_get(&rows->columns[at], row);
            buffer text = {0};
            value_format(rows->columns[at].type, &item, &text);
            fuzz_seed(buffer_slice(&text));
            text.size = 0;
            pg_binary_format(rows->columns[at].type, &item, &text);
            fuzz_seed(buffer_slice(&text));
            buffer_free(&text);
        }
    for (size_t at = 0; at < COUNT_OF(spellings); at++)
        fuzz_seed(slice_of(spellings[at]));
    fuzz_seed(FUZZ_BYTES("\0\0\0\1\0\0\0\0\0\0\0\x17\0\0\0\1\0\0\0\1\0\0\0\4\0\0\0\7"));
}

static void check_forms(sql_type type, const value *item, arena *memory)
{
    error err;
    value again;
    buffer text = {0}, bytes = {0};
    value_format(type.id, item, &text);
    ASSERT(value_parse(type, (slice){buffer_string(&text), text.size}, memory, &again, &err));
    ASSERT(value_compare(type.id, item, &again) == 0);
    pg_binary_format(type.id, item, &bytes);
    ASSERT(pg_binary_parse(type, (slice){buffer_string(&bytes), bytes.size}, memory, &again, &err));
    ASSERT(value_compare(type.id, item, &again) == 0);
    value_format_json(type.id, item, &text);
    ASSERT(slice_is_text(buffer_slice(&text)));
    buffer_free(&text);
    buffer_free(&bytes);
}

static void read_as(sql_type type, slice input, arena *memory)
{
    for (int is_binary = 0; is_binary < 2; is_binary++) {
        error err;
        value item;
        if ((is_binary ? pg_binary_parse : value_parse)(type, input, memory, &item, &err))
            check_forms(type, &item, memory);
        else
            ASSERT(slice_is_text(slice_of(err.message)));
    }
}

void fuzz_one(slice input, arena *memory)
{
    for (type_id id = TYPE_BOOLEAN; id < TYPE_COUNT; id++)
        read_as(TYPE(id), input, memory);
    read_as((sql_type){TYPE_NUMERIC, 8, 2}, input, memory);
    read_as((sql_type){TYPE_VARCHAR, 4, 0}, input, memory);
    for (date_order order = DATE_ORDER_UNKNOWN; order <= DATE_ORDER_YMD; order++)
        datetime_parse(TYPE_TIMESTAMPTZ, input, order, &(int64_t){0}, &(error){0});
}

#include "base/csv_text.h"

#include "base/number_text.h"
#include "base/value_text.h"

typedef char byte_lanes __attribute__((vector_size(16)));
typedef uint64_t word_lanes __attribute__((vector_size(16)));

static inline byte_lanes find_special(const void *sixteen_bytes)
{
    byte_lanes lanes;
    memcpy(&lanes, sixteen_bytes, sizeof lanes);
    return (lanes == ',') | (lanes == '"') | (lanes == '\r') | (lanes == '\n');
}

/* Quotes go around what would otherwise read as NULL, as more than one cell, or as the line that
 * ends the data. */
static inline bool needs_quotes(slice text, bool is_alone)
{
    byte_lanes found = {0};
    if (text.size >= sizeof found) {
        for (size_t at = 0; at + sizeof found < text.size; at += sizeof found)
            found |= find_special(text.data + at);
        found |= find_special(text.data + text.size - sizeof found);
        return ((word_lanes)found)[0] | ((word_lanes)found)[1];
    }
    bool has_special = false;
    for (size_t at = 0; at < text.size; at++) {
        const char c = text.data[at];
        has_special |= c <= ',' && (c == ',' || c == '"' || c == '\r' || c == '\n');
    }
    return has_special || text.size == 0 || (is_alone && slice_is(text, "\\."));
}

/* Quotes, in place, what `out` has from `start` on. */
static void quote_tail(buffer *out, size_t start)
{
    size_t added = 2;
    for (size_t at = start; at < out->size; at++)
        added += out->data[at] == '"';
    char *from = buffer_reserve(out, added), *to = from + added;
    *--to = '"';
    while (from > out->data + start) {
        *--to = *--from;
        if (*from == '"')
            *--to = '"';
    }
    *--to = '"';
    out->size += added;
}

static inline void append_text(slice text, bool is_alone, buffer *out)
{
    buffer_append(out, text.data, text.size);
    if (needs_quotes(text, is_alone))
        quote_tail(out, out->size - text.size);
}

void csv_format_header(const schema *fields, buffer *out)
{
    for (uint32_t i = 0; i < fields->count; i++) {
        if (i > 0)
            buffer_append_char(out, ',');
        append_text(slice_of(fields->fields[i].name), fields->count == 1, out);
    }
    buffer_append_char(out, '\n');
}

static inline void append_cell(const column *from, uint32_t row, bool is_alone, buffer *out)
{
    switch (from->type) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        integer_format(from->ints[row], out);
        break;
    case TYPE_UNKNOWN:
    case TYPE_TEXT:
    case TYPE_VARCHAR:
    case TYPE_NAME:
    case TYPE_CHAR:
    case TYPE_BPCHAR:
    case TYPE_JSONB:
        append_text(string_slice(&from->strings[row]), is_alone, out);
        break;
    default: { /* of the rest, only an array's text may need quotes */
        const value item = column_get(from, row);
        const size_t start = out->size;
        value_format(from->type, &item, out);
        if (type_is_array(from->type) &&
            needs_quotes((slice){out->data + start, out->size - start}, is_alone))
            quote_tail(out, start);
    }
    }
}

void csv_format_row(const batch *rows, uint32_t row, buffer *out)
{
    const uint32_t count = rows->schema->count;
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            buffer_append_char(out, ',');
        if (!column_is_null(&rows->columns[i], row))
            append_cell(&rows->columns[i], row, count == 1, out);
    }
    buffer_append_char(out, '\n');
}

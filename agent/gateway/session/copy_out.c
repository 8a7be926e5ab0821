#include "agent/gateway/session/copy_out.h"

#include "agent/gateway/session/copy_columns.h"
#include "agent/gateway/session/copy_reader.h"
#include "base/big_endian.h"
#include "base/pg_types.h"

struct copy_out {
    arena *memory;
    const session *owner;
    const ast_copy *how;
    const schema *fields;
    const bool *forces_quotes;
    bool is_special[256]; /* needs an escape, or in CSV quotes */
    bool has_signed;
    buffer cell;
};

static const char controls[] = "\b\f\n\r\t\v", control_letters[] = "bfnrtv";

copy_out *copy_out_new(const session *owner, const ast_copy *how, const schema *fields, error *err)
{
    arena *memory = arena_new();
    copy_out *self = ARENA_NEW(memory, copy_out);
    *self = (copy_out){memory, owner, how, fields, .has_signed = false};
    const bool is_csv = how->format == COPY_CSV;
    for (const char *c = is_csv ? "\r\n" : controls; *c; c++)
        self->is_special[(uint8_t)*c] = true;
    self->is_special[(uint8_t)how->delimiter] = true;
    self->is_special[(uint8_t)(is_csv ? how->quote : '\\')] = true;
    self->forces_quotes = copy_columns_mark(how->force_quote, "FORCE_QUOTE", fields, memory, err);
    if (!self->forces_quotes)
        copy_out_destroy(&self);
    return self;
}

void copy_out_destroy(copy_out **self)
{
    if (!*self)
        return;
    arena *memory = (*self)->memory;
    buffer_free(&(*self)->cell);
    arena_destroy(&memory);
    *self = NULL;
}

static void append_escaped(const copy_out *self, slice text, buffer *out)
{
    char *to = buffer_reserve(out, 2 * text.size);
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        if (self->is_special[(uint8_t)c]) {
            const char *control = strchr(controls, c);
            c = control ? control_letters[control - controls] : c;
            *to++ = '\\';
        }
        *to++ = c;
    }
    out->size = (size_t)(to - out->data);
}

static void append_quoted(const ast_copy *how, slice text, buffer *out)
{
    char *to = buffer_reserve(out, 2 * text.size + 2);
    *to++ = how->quote;
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] == how->quote || text.data[at] == how->escape)
            *to++ = how->escape;
        *to++ = text.data[at];
    }
    *to++ = how->quote;
    out->size = (size_t)(to - out->data);
}

/* Makes the text that `out` has from `start` on read back as that one value. Most needs nothing. */
static void protect(copy_out *self, bool forces_quotes, size_t start, buffer *out)
{
    const ast_copy *how = self->how;
    const slice text = {out->data + start, out->size - start};
    bool needs_care = false;
    for (size_t at = 0; at < text.size; at++)
        needs_care |= self->is_special[(uint8_t)text.data[at]];
    if (how->format == COPY_CSV)
        needs_care = needs_care || forces_quotes || slice_equal(text, how->null_text) ||
                     (self->fields->count == 1 && slice_is(text, "\\."));
    if (!needs_care)
        return;
    self->cell.size = 0;
    buffer_append(&self->cell, text.data, text.size);
    out->size = start;
    if (how->format == COPY_CSV)
        append_quoted(how, buffer_slice(&self->cell), out);
    else
        append_escaped(self, buffer_slice(&self->cell), out);
}

void copy_out_header(copy_out *self, buffer *out)
{
    if (self->how->header == COPY_NO_HEADER)
        return;
    for (uint32_t at = 0; at < self->fields->count; at++) {
        if (at > 0)
            buffer_append_char(out, self->how->delimiter);
        const size_t start = out->size;
        buffer_append_string(out, self->fields->fields[at].name);
        protect(self, false, start, out);
    }
    buffer_append_char(out, '\n');
}

static void append_line(copy_out *self, const batch *rows, uint32_t row, buffer *out)
{
    for (uint32_t at = 0; at < self->fields->count; at++) {
        if (at > 0)
            buffer_append_char(out, self->how->delimiter);
        const value item = column_get(&rows->columns[at], row);
        const size_t start = out->size;
        if (item.is_null) {
            buffer_append(out, self->how->null_text.data, self->how->null_text.size);
        } else {
            session_format(self->owner, self->fields->fields[at].type, &item, out);
            protect(self, self->forces_quotes[at], start, out);
        }
    }
    buffer_append_char(out, '\n');
}

/* The signature shares a message with what follows it, as psycopg reads a row from each. */
static void begin_tuple(copy_out *self, int64_t fields, buffer *out)
{
    static const char no_flags_or_extension[8];
    if (!self->has_signed) {
        buffer_append(out, COPY_SIGNATURE, sizeof COPY_SIGNATURE);
        buffer_append(out, no_flags_or_extension, sizeof no_flags_or_extension);
        self->has_signed = true;
    }
    big_endian_append(out, sizeof(int16_t), fields);
}

static void append_tuple(copy_out *self, const batch *rows, uint32_t row, buffer *out)
{
    begin_tuple(self, self->fields->count, out);
    for (uint32_t at = 0; at < self->fields->count; at++) {
        const value item = column_get(&rows->columns[at], row);
        big_endian_append(out, sizeof(int32_t), -1);
        if (item.is_null)
            continue;
        const size_t start = out->size;
        pg_binary_format(self->fields->fields[at].type.id, &item, out);
        big_endian_put(out->data + start - sizeof(int32_t), sizeof(int32_t),
                       (int64_t)(out->size - start));
    }
}

void copy_out_row(copy_out *self, const batch *rows, uint32_t row, buffer *out)
{
    (self->how->format == COPY_BINARY ? append_tuple : append_line)(self, rows, row, out);
}

void copy_out_trailer(copy_out *self, buffer *out)
{
    if (self->how->format == COPY_BINARY)
        begin_tuple(self, -1, out);
}

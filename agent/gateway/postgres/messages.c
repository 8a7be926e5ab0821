#include "agent/gateway/postgres/messages.h"

#include "agent/gateway/session/session.h"
#include "base/pg_types.h"

slice body_bytes(message_body *self, size_t size)
{
    if (self->is_short || size > self->rest.size) {
        self->is_short = true;
        return slice_of("");
    }
    const slice taken = {self->rest.data, size};
    self->rest = (slice){self->rest.data + size, self->rest.size - size};
    return taken;
}

static uint64_t body_number(message_body *self, size_t width)
{
    const slice bytes = body_bytes(self, width);
    return big_endian_get(bytes.data, bytes.size);
}

char body_char(message_body *self)
{
    return (char)body_number(self, 1);
}

uint16_t body_uint16(message_body *self)
{
    return (uint16_t)body_number(self, 2);
}

int32_t body_int32(message_body *self)
{
    return (int32_t)body_number(self, 4);
}

slice body_string(message_body *self)
{
    const slice taken = body_bytes(self, strnlen(self->rest.data, self->rest.size) + 1);
    return (slice){taken.data, MAX(taken.size, 1) - 1};
}

bool body_finish(const message_body *self, error *err)
{
    if (self->is_short)
        return error_set(err, SQLSTATE_PROTOCOL, "insufficient data left in message");
    return self->rest.size == 0 ||
           error_set(err, SQLSTATE_PROTOCOL, "invalid message format: %zu bytes are left over",
                     self->rest.size);
}

bool check_encoding(slice text, error *err)
{
    return slice_is_text(text) ||
           error_set(err, SQLSTATE_BAD_ENCODING,
                     "invalid byte sequence for encoding \"UTF8\"; text must be UTF-8 with no "
                     "zero byte");
}

size_t message_begin_value(buffer *out)
{
    big_endian_append(out, LENGTH_BYTES, 0);
    return out->size - LENGTH_BYTES;
}

void message_end_value(buffer *out, size_t start)
{
    big_endian_put(out->data + start, LENGTH_BYTES, (int64_t)(out->size - start - LENGTH_BYTES));
}

size_t message_begin(buffer *out, server_message type)
{
    buffer_append_char(out, (char)type);
    return message_begin_value(out);
}

void message_end(buffer *out, size_t start)
{
    big_endian_put(out->data + start, LENGTH_BYTES, (int64_t)(out->size - start));
}

void message_add_string(buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

void put_bare_message(buffer *out, server_message type)
{
    message_end(out, message_begin(out, type));
}

static void add_report_field(buffer *out, char letter, const char *text)
{
    buffer_append_char(out, letter);
    message_add_string(out, text);
}

void put_report(buffer *out, server_message type, const char *severity, const error *cause,
                size_t position)
{
    arena *memory = arena_new();
    const size_t start = message_begin(out, type);
    add_report_field(out, 'S', severity);
    add_report_field(out, 'V', severity);
    add_report_field(out, 'C', cause->code);
    /* A driver that cannot decode the message would hide the error behind one of its own. */
    add_report_field(out, 'M',
                     slice_printable(slice_of(cause->message), sizeof cause->message, memory));
    if (position > 0)
        add_report_field(out, 'P', arena_printf(memory, "%zu", position));
    /* pgJDBC and asyncpg prepare the statement again only if this routine is named. */
    if (strcmp(cause->message, STALE_STATEMENT) == 0)
        add_report_field(out, 'R', "RevalidateCachedQuery");
    buffer_append_char(out, '\0');
    message_end(out, start);
    arena_destroy(&memory);
}

void put_row_description(buffer *out, const schema *fields, const bool *is_binary)
{
    const size_t start = message_begin(out, SERVER_ROW_DESCRIPTION);
    big_endian_append(out, 2, fields->count);
    for (uint32_t i = 0; i < fields->count; i++) {
        const sql_type type = fields->fields[i].type;
        const pg_type *known = pg_type_of(type.id == TYPE_UNKNOWN ? TYPE_TEXT : type.id);
        message_add_string(out, fields->fields[i].name);
        /* No table and no column, so that psqlODBC does not query the catalog for each result. */
        big_endian_append(out, 4, 0);
        big_endian_append(out, 2, 0);
        big_endian_append(out, 4, known->oid);
        big_endian_append(out, 2, known->length);
        big_endian_append(out, 4, pg_type_modifier(type));
        big_endian_append(out, 2, is_binary && is_binary[i]);
    }
    message_end(out, start);
}

void put_copy_response(buffer *out, server_message type, bool is_binary, uint32_t columns)
{
    const size_t start = message_begin(out, type);
    big_endian_append(out, 1, is_binary);
    big_endian_append(out, 2, columns);
    for (uint32_t i = 0; i < columns; i++)
        big_endian_append(out, 2, is_binary);
    message_end(out, start);
}

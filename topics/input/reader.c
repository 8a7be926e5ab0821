#include "topics/input/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/scan.h"
#include "topics/input/names.h"

/* How much of a rejected event is kept. */
#define RAW_BYTES 8192

reader reader_fork(reader *self)
{
    return (reader){.options = self->options,
                    .name = self->name,
                    .source = source_fork(self->source),
                    .format = self->format,
                    .memory = arena_new(),
                    .noticed = UINT32_MAX};
}

void reader_free(reader *self)
{
    if (self->state)
        self->format->finish(self->state);
    if (self->from_windows_1252 && (intptr_t)self->from_windows_1252 != -1)
        iconv_close(self->from_windows_1252);
    source_close(&self->source);
    arena_destroy(&self->memory);
}

static void skip_rest_of_line(reader *self)
{
    slice window = source_window(self->source);
    size_t size = 0;
    while (size < window.size && window.data[size] != '\n' && window.data[size] != '\r')
        size++;
    source_consume(self->source, size);
    self->skipping_line = size == window.size && !source_ended(self->source);
}

bool reader_read(reader *self, int64_t now_us, bool *is_starved, error *err)
{
    arena_reset(self->memory);
    self->part =
        (input_part){.rows = batch_new(self->options->fields, 0, self->memory), .now_us = now_us};
    const size_t before = source_window(self->source).size;
    if (self->skipping_line)
        skip_rest_of_line(self);
    if (!self->skipping_line && !self->format->read(self->state, err))
        return false;
    *is_starved = source_window(self->source).size == before;
    return true;
}

void reader_notice(reader *self, notice_kind kind, const char *format, ...)
{
    if (self->noticed >> kind & 1 || !self->options->notice)
        return;
    self->noticed |= 1U << kind;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    self->options->notice(self->options->context,
                          arena_printf(self->memory, "%s: %s", self->name, text));
}

void reader_reject(reader *self, uint32_t index, slice raw, const char *cause)
{
    if (self->survey)
        return;
    uint64_t line =
        source_line_at(self->source, (size_t)(raw.data - source_window(self->source).data));
    const char *reason =
        arena_printf(self->memory, "%s, line %" PRIu64 ": %s", self->name, line, cause);
    ARENA_PUSH(self->memory, self->part.rejected,
               (rejection){index, reason, slice_printable(raw, RAW_BYTES, self->memory)});
}

const char *reader_too_large(reader *self)
{
    return arena_printf(self->memory,
                        "the row is over max_event_bytes (%zu); raise it with --max-event-bytes%s",
                        self->options->max_event_bytes,
                        self->options->is_from_query ? " on the agent" : ", here and on the agent");
}

bool reader_gives_up(const reader *self, size_t bytes)
{
    return bytes > LOOK_AHEAD_EVENTS * MAX(self->options->max_event_bytes, (size_t)1 << 16);
}

static bool is_within_line(char c)
{
    return c != '\n' && c != '\r';
}

void reader_reject_line(reader *self, const char *cause)
{
    slice window = source_window(self->source);
    scanner in = {window.data, window.data + window.size};
    scan_while(&in, is_space);
    slice line = scan_while(&in, is_within_line);
    if (scan_done(&in) && !source_ended(self->source) && !reader_gives_up(self, window.size))
        return;
    reader_reject(self, 0, line, cause);
    source_consume(self->source, (size_t)(in.at - window.data));
    self->skipping_line = scan_done(&in);
}

slice reader_decode_windows_1252(reader *self, slice text)
{
    if (!self->from_windows_1252)
        self->from_windows_1252 = iconv_open("UTF-8", "WINDOWS-1252");
    if ((intptr_t)self->from_windows_1252 == -1)
        return text;
    size_t left = text.size, room = 3 * text.size;
    char *from = (char *)text.data, *decoded = arena_alloc(self->memory, room), *to = decoded;
    iconv(self->from_windows_1252, &from, &left, &to, &room);
    return left == 0 ? (slice){decoded, (size_t)(to - decoded)} : text;
}

static int find_made_name(const schema *fields, slice name)
{
    const int found = schema_find(fields, name_with_checksum(name).text);
    return found >= 0 ? found : schema_find(fields, name_plain(name).text);
}

int reader_find_target(const reader *self, slice name)
{
    const schema *fields = self->options->fields;
    int found = TARGET_NONE, alike = 0;
    for (uint32_t i = 0; i < fields->count; i++)
        if (slice_is(name, fields->fields[i].name))
            return (int)i;
    if (self->options->allow_deletes && slice_is_word(slice_trim(name), "_op"))
        return TARGET_OP;
    const uint32_t own = schema_own_count(fields);
    for (uint32_t i = own; i < fields->count; i++)
        if (slice_is_word(slice_trim(name), fields->fields[i].name))
            return (int)i;
    const int made = find_made_name(fields, name);
    if (made >= 0)
        return made;
    for (uint32_t i = 0; i < own; i++) {
        if (names_are_alike(name, slice_of(fields->fields[i].name))) {
            found = (int)i;
            alike++;
        }
    }
    /* Without its underscore, a period's name goes first to a column of the table's own. */
    for (uint32_t i = own; i < fields->count; i++)
        if (alike == 0 && names_are_alike(name, slice_of(fields->fields[i].name)))
            return (int)i;
    return alike == 1 ? found : TARGET_NONE;
}

bool reader_parse_op(slice text, uint8_t *row_sign, error *err)
{
    slice word = slice_trim(text);
    *row_sign = slice_is_word(word, "delete") ? SIGN_DELETE : SIGN_INSERT;
    return *row_sign == SIGN_DELETE || word.size == 0 || slice_is_word(word, "insert") ||
           slice_is_word(word, "update") || slice_is_word(word, "upsert") ||
           error_quoting(err, SQLSTATE_BAD_TEXT, "", text, " is not insert, update or delete");
}

const char *reader_check_nulls(reader *self, const batch *rows, uint32_t row)
{
    const schema *fields = rows->schema;
    for (uint32_t i = 0; i < fields->count && !batch_deletes(rows, row); i++)
        if (fields->fields[i].not_null && column_is_null(&rows->columns[i], row))
            return arena_printf(self->memory, "column \"%s\": it has no value, but is NOT NULL",
                                fields->fields[i].name);
    return NULL;
}

#include "agent/gateway/session/copy_reader.h"

#include <ctype.h>

#include "base/big_endian.h"
#include "base/scan.h"

/* How much longer than its event a row may be: escapes take several bytes for one. */
#define MAX_EXPANSION 8

typedef enum { LINE_END_UNKNOWN, LINE_END_LF, LINE_END_CR, LINE_END_CRLF } line_end;

struct copy_reader {
    const ast_copy *how;
    uint32_t columns;
    size_t max_event_bytes;
    copy_cell *cells;

    buffer data;
    size_t consumed;
    bool has_ended, has_met_marker, has_met_signature;
    uint64_t line, next_line;
    line_end ends; /* the first line settles it */

    /* How far the search for the row's end has come, so that no byte is searched twice. */
    size_t searched;
    bool is_in_quotes;
    bool stops_search[256];
};

copy_reader *copy_reader_new(const ast_copy *how, uint32_t columns, size_t max_event_bytes)
{
    copy_reader *self = NEW(copy_reader);
    *self = (copy_reader){how, columns, max_event_bytes, .line = 1, .next_line = 1};
    self->cells = memory_alloc(sizeof *self->cells * (columns + 1));
    const bool is_csv = how->format == COPY_CSV;
    self->stops_search['\n'] = self->stops_search['\r'] = true;
    self->stops_search[(uint8_t)(is_csv ? how->quote : '\\')] = true;
    self->stops_search[(uint8_t)(is_csv ? how->escape : '\\')] = true;
    buffer_reserve(&self->data, 1);
    return self;
}

void copy_reader_destroy(copy_reader **self)
{
    buffer_free(&(*self)->data);
    free((*self)->cells);
    free(*self);
    *self = NULL;
}

static slice window(const copy_reader *self)
{
    return (slice){self->data.data + self->consumed, self->data.size - self->consumed};
}

void copy_reader_feed(copy_reader *self, slice data)
{
    if (self->consumed > 0) {
        const slice rest = window(self);
        memmove(self->data.data, rest.data, rest.size);
        self->data.size = rest.size;
        self->consumed = 0;
    }
    buffer_append(&self->data, data.data, data.size);
}

void copy_reader_end(copy_reader *self)
{
    self->has_ended = true;
}

uint64_t copy_reader_line(const copy_reader *self)
{
    return self->line;
}

static copy_progress fail(error *err, const char *message)
{
    error_fill(err, SQLSTATE_BAD_COPY, "%s", message);
    return COPY_FAILED;
}

static bool check_size(const copy_reader *self, size_t bytes, error *err)
{
    return bytes / MAX_EXPANSION <= self->max_event_bytes ||
           error_set(err, SQLSTATE_LIMIT, "the row is over max_event_bytes (%zu)%s",
                     self->max_event_bytes, self->is_in_quotes ? "; is a quote left open?" : "");
}

/* Moves `searched` to the first line end that is no part of a value. False if none has come. */
static bool search_line_end(copy_reader *self, slice text)
{
    const ast_copy *how = self->how;
    for (size_t at = self->searched;; at++) {
        while (at < text.size && !self->stops_search[(uint8_t)text.data[at]])
            at++;
        self->searched = MIN(at, text.size);
        /* But for a line feed, what these bytes mean depends on the next. */
        if (at >= text.size || (at + 1 == text.size && text.data[at] != '\n' && !self->has_ended))
            return false;
        const char c = text.data[at], next = at + 1 < text.size ? text.data[at + 1] : '\0';
        if (c == '\n' || c == '\r') {
            if (!self->is_in_quotes)
                return true;
            self->next_line += c == '\n' || next != '\n';
        } else if (how->format == COPY_TEXT ||
                   (self->is_in_quotes && c == how->escape && (next == how->quote || next == c))) {
            at++;
        } else if (c == how->quote) {
            self->is_in_quotes = !self->is_in_quotes;
        }
    }
}

static copy_progress take_line(copy_reader *self, slice *line, error *err)
{
    const slice text = window(self);
    const bool is_whole = search_line_end(self, text);
    *line = (slice){text.data, self->searched};
    if (!check_size(self, line->size, err))
        return COPY_FAILED;
    if (!is_whole && !self->has_ended)
        return COPY_STARVED;
    if (self->is_in_quotes)
        return fail(err, "unterminated CSV quoted field");
    if (text.size == 0)
        return COPY_END;
    if (is_whole) {
        const char *end = text.data + line->size;
        const bool has_both = line->size + 1 < text.size && end[0] == '\r' && end[1] == '\n';
        const line_end found = has_both ? LINE_END_CRLF : *end == '\r' ? LINE_END_CR : LINE_END_LF;
        if (self->ends != LINE_END_UNKNOWN && found != self->ends)
            return fail(err, self->how->format == COPY_CSV
                                 ? "the line ends unlike the first; a value with a carriage "
                                   "return or a newline needs quotes"
                                 : "the line ends unlike the first; in a value, write \\r for a "
                                   "carriage return and \\n for a newline");
        self->ends = found;
        self->consumed += 1 + has_both;
    }
    self->consumed += line->size;
    self->searched = 0;
    self->next_line++;
    return COPY_ROW;
}

/* Reads up to so many digits of the base, which is 8 or 16. */
static char take_code(scanner *text, int base, int max_digits)
{
    int code = 0;
    for (; max_digits > 0 && isxdigit((unsigned char)scan_peek(text, 0)); max_digits--) {
        const int digit = is_digit(*text->at) ? *text->at - '0' : (*text->at | 0x20) - 'a' + 10;
        if (digit >= base)
            break;
        code = code * base + digit;
        text->at++;
    }
    return (char)code;
}

/* What follows a backslash. */
static char take_escape(scanner *text)
{
    static const char letters[] = "bfnrtv", meanings[] = "\b\f\n\r\t\v";
    if (*text->at >= '0' && *text->at <= '7')
        return take_code(text, 8, 3);
    const char c = *text->at++;
    if (c == 'x' && isxdigit((unsigned char)scan_peek(text, 0)))
        return take_code(text, 16, 2);
    const char *letter = strchr(letters, c);
    return letter ? meanings[letter - letters] : c;
}

static bool check_encoding(slice text, error *err)
{
    return slice_is_text(text) ||
           error_quoting(err, SQLSTATE_BAD_ENCODING, "invalid byte sequence for encoding UTF8 in ",
                         text, "; weir pub also reads UTF-16 and Windows-1252");
}

/* Each of these two copies a cell to `out`, and stops at the delimiter or the line's end. */
static bool take_text_cell(const ast_copy *how, scanner *line, char *out, slice *cell, error *err)
{
    char *to = out;
    bool has_escapes = false;
    while (!scan_done(line) && *line->at != how->delimiter) {
        const char c = *line->at++;
        if (c != '\\') {
            *to++ = c;
        } else if (scan_peek(line, 0) == '.') {
            return error_set(err, SQLSTATE_BAD_COPY, "the end marker \\. is not alone on its line");
        } else if (!scan_done(line)) {
            *to++ = take_escape(line);
            has_escapes = true;
        }
    }
    *cell = (slice){out, (size_t)(to - out)};
    return !has_escapes || check_encoding(*cell, err);
}

static void take_csv_cell(const ast_copy *how, scanner *line, char *out, slice *cell)
{
    const char delimiter = how->delimiter, quote = how->quote, escape = how->escape;
    char *to = out;
    for (bool is_in_quotes = false; !scan_done(line) && (is_in_quotes || *line->at != delimiter);) {
        const char c = *line->at++;
        if (is_in_quotes && c == escape && !scan_done(line) &&
            (*line->at == quote || *line->at == escape))
            *to++ = *line->at++;
        else if (c == quote)
            is_in_quotes = !is_in_quotes;
        else
            *to++ = c;
    }
    *cell = (slice){out, (size_t)(to - out)};
}

static bool split_line(copy_reader *self, slice line, arena *memory, copy_row *out, error *err)
{
    const ast_copy *how = self->how;
    scanner rest = {line.data, line.data + line.size};
    char *room = arena_alloc(memory, line.size);
    do {
        const char *start = rest.at;
        copy_cell *cell = &out->cells[out->count++];
        if (how->format == COPY_CSV)
            take_csv_cell(how, &rest, room, &cell->bytes);
        else if (!take_text_cell(how, &rest, room, &cell->bytes, err))
            return false;
        room += cell->bytes.size;
        /* As it is written: quotes or an escape make the same letters a value. */
        cell->is_null = slice_equal((slice){start, (size_t)(rest.at - start)}, how->null_text);
    } while (out->count <= self->columns && scan_take(&rest, how->delimiter));
    return true;
}

static copy_progress next_line(copy_reader *self, arena *memory, copy_row *out, error *err)
{
    slice line;
    const size_t start = self->consumed;
    const copy_progress progress = take_line(self, &line, err);
    if (progress != COPY_ROW)
        return progress;
    /* In CSV these letters may be a value, and are one unless a line end follows. */
    const bool has_line_end = self->consumed > start + line.size;
    if (slice_is(line, "\\.") && (has_line_end || self->how->format == COPY_TEXT)) {
        self->has_met_marker = true;
        return copy_reader_next(self, memory, out, err);
    }
    return check_encoding(line, err) && split_line(self, line, memory, out, err) ? COPY_ROW
                                                                                 : COPY_FAILED;
}

/* These two are false if the bytes have not all come. */
static bool skip(scanner *data, size_t bytes)
{
    const bool has_come = (size_t)(data->end - data->at) >= bytes;
    data->at += has_come ? bytes : 0;
    return has_come;
}

static bool take_number(scanner *data, size_t bytes, int32_t *out)
{
    if (!skip(data, bytes))
        return false;
    *out = (int32_t)big_endian_get_signed(data->at - bytes, bytes);
    return true;
}

static copy_progress take_signature(const copy_reader *self, scanner *data, error *err)
{
    const char *start = data->at;
    int32_t flags, extension;
    if (memcmp(start, COPY_SIGNATURE, MIN((size_t)(data->end - start), sizeof COPY_SIGNATURE)) != 0)
        return fail(err, "the data does not start with the signature of the binary format");
    if (!skip(data, sizeof COPY_SIGNATURE) || !take_number(data, 4, &flags) ||
        !take_number(data, 4, &extension))
        return COPY_STARVED;
    /* The upper half of the flags changes what the data means. */
    if ((uint32_t)flags >> 16 || extension < 0 || (size_t)extension > self->max_event_bytes)
        return fail(err, "the header of the binary format has unknown flags or a bad length");
    return skip(data, (size_t)extension) ? COPY_ROW : COPY_STARVED;
}

static copy_progress take_tuple(copy_reader *self, scanner *data, copy_row *out, error *err)
{
    int32_t count, size;
    if (!take_number(data, 2, &count))
        return COPY_STARVED;
    self->has_met_marker = count == -1;
    if (self->has_met_marker)
        return COPY_ROW;
    if ((uint32_t)count != self->columns) {
        error_fill(err, SQLSTATE_BAD_COPY, "the row has %d fields, not %u", count, self->columns);
        return COPY_FAILED;
    }
    for (size_t total = 0; out->count < self->columns;) {
        if (!take_number(data, 4, &size))
            return COPY_STARVED;
        if (size < -1)
            return fail(err, "a field has a negative size");
        const slice bytes = {data->at, (size_t)MAX(size, 0)};
        total += bytes.size;
        if (!check_size(self, total, err))
            return COPY_FAILED;
        if (!skip(data, bytes.size))
            return COPY_STARVED;
        out->cells[out->count++] = (copy_cell){bytes, size == -1};
    }
    return COPY_ROW;
}

static copy_progress next_tuple(copy_reader *self, arena *memory, copy_row *out, error *err)
{
    const slice rest = window(self);
    const bool is_first = !self->has_met_signature;
    if (rest.size == 0 && self->has_ended && !is_first)
        return COPY_END;
    scanner data = {rest.data, rest.data + rest.size};
    const copy_progress progress =
        is_first ? take_signature(self, &data, err) : take_tuple(self, &data, out, err);
    if (progress == COPY_STARVED && self->has_ended)
        return fail(err, is_first ? "the data ends inside the header of the binary format"
                                  : "the data ends inside a row");
    if (progress != COPY_ROW)
        return progress;
    self->consumed += (size_t)(data.at - rest.data);
    self->has_met_signature = true;
    if (is_first || self->has_met_marker)
        return copy_reader_next(self, memory, out, err);
    for (copy_cell *cell = out->cells; cell < out->cells + out->count; cell++)
        cell->bytes.data = arena_copy(memory, cell->bytes.data, cell->bytes.size);
    self->next_line++;
    return COPY_ROW;
}

copy_progress copy_reader_next(copy_reader *self, arena *memory, copy_row *out, error *err)
{
    const bool is_binary = self->how->format == COPY_BINARY;
    *out = (copy_row){self->cells, 0};
    if (self->searched == 0)
        self->line = self->next_line;
    if (!self->has_met_marker)
        return (is_binary ? next_tuple : next_line)(self, memory, out, err);
    if (is_binary && window(self).size > 0)
        return fail(err, "there is data after the end marker");
    self->consumed = self->data.size;
    return self->has_ended ? COPY_END : COPY_STARVED;
}

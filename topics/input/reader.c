#include "topics/input/reader.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/number_text.h"
#include "base/scan.h"
#include "base/value_text.h"

/* How much of a rejected event is kept. */
#define RAW_BYTES 8192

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

static bool is_punctuation(char c)
{
    return !is_letter(c) && !is_digit(c) && !(c & 0x80);
}

static bool names_are_alike(slice a, slice b)
{
    scanner x = scan_start(a), y = scan_start(b);
    for (bool empty = true;; x.at++, y.at++, empty = false) {
        scan_while(&x, is_punctuation);
        scan_while(&y, is_punctuation);
        if (scan_done(&x) || scan_done(&y))
            return scan_done(&x) && scan_done(&y) && !empty;
        if (strncasecmp(x.at, y.at, 1) != 0)
            return false;
    }
}

int reader_find_target(const reader *self, slice name)
{
    const schema *fields = self->options->fields;
    int found = TARGET_NONE, alike = 0;
    for (uint32_t i = 0; i < fields->count; i++)
        if (slice_is(name, fields->fields[i].name))
            return (int)i;
    if (slice_is_word(slice_trim(name), "_op"))
        return self->options->allow_deletes ? TARGET_OP : TARGET_NONE;
    const uint32_t own = schema_own_count(fields);
    for (uint32_t i = 0; i < own; i++) {
        if (names_are_alike(name, slice_of(fields->fields[i].name))) {
            found = (int)i;
            alike++;
        }
    }
    /* Without its underscore, a period's name goes first to a column of the table's own. */
    for (uint32_t i = own; i < fields->count; i++)
        if (slice_is_word(slice_trim(name), fields->fields[i].name) ||
            (alike == 0 && names_are_alike(name, slice_of(fields->fields[i].name))))
            return (int)i;
    return alike == 1 ? found : TARGET_NONE;
}

/* The number times 10^shift, cut to an integer. `exact` says whether that lost nothing. */
static bool numeral_to_integer(const numeral *number, int shift, int64_t *out, bool *exact)
{
    int64_t count = (int64_t)(number->whole.size + number->fraction.size);
    int64_t point = (int64_t)number->whole.size + number->exponent + shift;
    *out = 0;
    *exact = true;
    for (int64_t at = 0; at < count || (at < point && *out != 0); at++) {
        int digit = numeral_digit(number, (size_t)at) - '0';
        if (at >= point)
            *exact &= digit == 0;
        else if (__builtin_mul_overflow(*out, 10, out) ||
                 __builtin_add_overflow(*out, number->negative ? -digit : digit, out))
            return false;
    }
    return true;
}

static bool parse_number(sql_type type, slice text, arena *memory, value *out, error *err)
{
    if (value_parse(type, text, memory, out, err))
        return true;
    if (memchr(text.data, ',', text.size))
        return error_quoting(err, SQLSTATE_BAD_TEXT, "the number ", text,
                             " has a comma; write it with a decimal point and no digit groups");
    numeral number;
    bool exact;
    if (type_layout(type.id) != LAYOUT_INT || !numeral_parse(text, &number) ||
        !numeral_to_integer(&number, 0, &out->as_int, &exact) || !exact)
        return false;
    if (number.fraction.size == 3 && number.whole.size <= 3 && number.exponent == 0 && out->as_int)
        return error_quoting(err, SQLSTATE_BAD_TEXT, "the point in ", text,
                             " may mark decimals or thousands; write the integer without it");
    return value_fit(type, out, err);
}

static bool parse_epoch(int64_t unit_ns, sql_type type, slice text, const numeral *number,
                        value *out, error *err)
{
    if (unit_ns == 0)
        return error_quoting(err, SQLSTATE_BAD_DATETIME, "the time ", text,
                             " is a bare number; give its unit with --epoch s|ms|us|ns");
    int shift = -3;
    for (; unit_ns > 1; unit_ns /= 10)
        shift++;
    bool exact;
    if (!numeral_to_integer(number, shift, &out->as_int, &exact) || out->as_int == TIME_MAX ||
        out->as_int == TIME_MIN)
        return error_quoting(err, SQLSTATE_DATETIME_RANGE, "the time ", text,
                             " is out of range; check the unit of --epoch");
    if (type.id == TYPE_DATE)
        out->as_int = out->as_int / DAY_US - (out->as_int % DAY_US < 0);
    return value_fit(type, out, err);
}

static bool parse_time(const input_options *options, sql_type type, slice text, value *out,
                       error *err)
{
    memset(out, 0, sizeof *out);
    numeral number;
    if (numeral_parse(text, &number)) {
        bool packed_date =
            type.id == TYPE_DATE && !options->epoch_unit_ns && number.whole.size == 8;
        if (!packed_date)
            return parse_epoch(options->epoch_unit_ns, type, text, &number, out, err);
    }
    if (datetime_parse(type.id, text, options->date_order, &out->as_int, err))
        return true;
    return error_is(err, SQLSTATE_AMBIGUOUS_DATE) &&
           error_quoting(
               err, SQLSTATE_BAD_DATETIME, "the date ", text,
               " can be read in more than one way; settle it with --date-order mdy|dmy|ymd");
}

bool reader_parse_value(reader *self, sql_type type, slice text, value *out, error *err)
{
    if (type.id >= TYPE_SMALLINT && type.id <= TYPE_NUMERIC)
        return parse_number(type, text, self->memory, out, err);
    if (type.id >= TYPE_DATE && type.id <= TYPE_TIMESTAMPTZ)
        return parse_time(self->options, type, text, out, err);
    return value_parse(type, type.id == TYPE_UUID ? slice_trim(text) : text, self->memory, out,
                       err);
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

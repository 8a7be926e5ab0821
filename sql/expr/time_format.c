/* to_char for timestamps and intervals. */
#include <stdio.h>

#include "base/calendar.h"
#include "base/number_text.h"
#include "base/scan.h"
#include "sql/expr/function.h"
#include "sql/expr/time_unit.h"
#include "sql/expr/zoned.h"

typedef enum {
    SHOW_FIELD,       /* the unit's number */
    SHOW_LAST_DIGITS, /* the last `width` digits of it */
    SHOW_HOUR_OF_12,
    SHOW_FRACTION,
    SHOW_SECOND_OF_DAY,
    SHOW_WEEKDAY_FROM_1,
    SHOW_WEEKS_BEGUN, /* the unit is a day, of the month or of the year */
    SHOW_OFFSET_MINUTES,
    /* Words. */
    SHOW_NAME,
    SHOW_MERIDIEM,
    SHOW_ERA,
    SHOW_ZONE,
    SHOW_OFFSET,
    SHOW_UNSUPPORTED,
} style;

typedef struct {
    const char *name;
    style style;
    time_unit unit;
    int width;
} pattern;

/* A pattern stands before those that are a prefix of it. */
static const pattern patterns[] = {
    {"HH24", SHOW_FIELD, UNIT_HOUR, 2},
    {"HH12", SHOW_HOUR_OF_12, UNIT_HOUR, 2},
    {"HH", SHOW_HOUR_OF_12, UNIT_HOUR, 2},
    {"MI", SHOW_FIELD, UNIT_MINUTE, 2},
    {"SSSSS", SHOW_SECOND_OF_DAY, UNIT_SECOND, 0},
    {"SSSS", SHOW_SECOND_OF_DAY, UNIT_SECOND, 0},
    {"SS", SHOW_FIELD, UNIT_SECOND, 2},
    {"MS", SHOW_FRACTION, UNIT_SECOND, 3},
    {"US", SHOW_FRACTION, UNIT_SECOND, 6},
    {"FF1", SHOW_FRACTION, UNIT_SECOND, 1},
    {"FF2", SHOW_FRACTION, UNIT_SECOND, 2},
    {"FF3", SHOW_FRACTION, UNIT_SECOND, 3},
    {"FF4", SHOW_FRACTION, UNIT_SECOND, 4},
    {"FF5", SHOW_FRACTION, UNIT_SECOND, 5},
    {"FF6", SHOW_FRACTION, UNIT_SECOND, 6},
    {"AM", SHOW_MERIDIEM, UNIT_HOUR, 2},
    {"PM", SHOW_MERIDIEM, UNIT_HOUR, 2},
    {"A.M.", SHOW_MERIDIEM, UNIT_HOUR, 4},
    {"P.M.", SHOW_MERIDIEM, UNIT_HOUR, 4},
    {"AD", SHOW_ERA, UNIT_YEAR, 2},
    {"BC", SHOW_ERA, UNIT_YEAR, 2},
    {"A.D.", SHOW_ERA, UNIT_YEAR, 4},
    {"B.C.", SHOW_ERA, UNIT_YEAR, 4},
    {"Y,YYY", SHOW_UNSUPPORTED, UNIT_YEAR, 0},
    {"YYYY", SHOW_FIELD, UNIT_YEAR, 4},
    {"YYY", SHOW_LAST_DIGITS, UNIT_YEAR, 3},
    {"YY", SHOW_LAST_DIGITS, UNIT_YEAR, 2},
    {"Y", SHOW_LAST_DIGITS, UNIT_YEAR, 1},
    {"IYYY", SHOW_FIELD, UNIT_ISOYEAR, 4},
    {"IYY", SHOW_LAST_DIGITS, UNIT_ISOYEAR, 3},
    {"IY", SHOW_LAST_DIGITS, UNIT_ISOYEAR, 2},
    {"IDDD", SHOW_UNSUPPORTED, UNIT_DOY, 0},
    {"ID", SHOW_FIELD, UNIT_ISODOW, 1},
    {"IW", SHOW_FIELD, UNIT_WEEK, 2},
    {"I", SHOW_LAST_DIGITS, UNIT_ISOYEAR, 1},
    {"MONTH", SHOW_NAME, UNIT_MONTH, 9},
    {"MON", SHOW_NAME, UNIT_MONTH, 3},
    {"MM", SHOW_FIELD, UNIT_MONTH, 2},
    {"RM", SHOW_UNSUPPORTED, UNIT_MONTH, 0},
    {"DAY", SHOW_NAME, UNIT_DOW, 9},
    {"DY", SHOW_NAME, UNIT_DOW, 3},
    {"DDD", SHOW_FIELD, UNIT_DOY, 3},
    {"DD", SHOW_FIELD, UNIT_DAY, 2},
    {"D", SHOW_WEEKDAY_FROM_1, UNIT_DOW, 1},
    {"WW", SHOW_WEEKS_BEGUN, UNIT_DOY, 2},
    {"W", SHOW_WEEKS_BEGUN, UNIT_DAY, 1},
    {"Q", SHOW_FIELD, UNIT_QUARTER, 1},
    {"CC", SHOW_FIELD, UNIT_CENTURY, 2},
    {"J", SHOW_FIELD, UNIT_JULIAN, 1},
    {"TZH", SHOW_OFFSET, UNIT_TIMEZONE, 3},
    {"TZM", SHOW_OFFSET_MINUTES, UNIT_TIMEZONE, 2},
    {"TZ", SHOW_ZONE, UNIT_TIMEZONE, 6},
    {"OF", SHOW_OFFSET, UNIT_TIMEZONE, 6},
};

static const char *const month_names[] = {"January",   "February", "March",    "April",
                                          "May",       "June",     "July",     "August",
                                          "September", "October",  "November", "December"};
static const char *const day_names[] = {"Sunday",   "Monday", "Tuesday", "Wednesday",
                                        "Thursday", "Friday", "Saturday"};

/* A timestamp is its days from 1970 and its time of day. */
typedef struct {
    type_id type;
    interval parts;
    const char *zone_name; /* such as CEST; NULL if it goes by its offset */
    int offset_minutes;
    char offset[sizeof "+05:30"];
} moment;

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static char with_case(char c, bool upper)
{
    return !is_letter(c) ? c : upper ? c & ~0x20 : c | 0x20;
}

/* Takes the word if it is next in capitals, in small letters or, if allowed, capitalised. */
static bool take_word(scanner *in, const char *word, bool may_be_capitalised)
{
    size_t size = strlen(word);
    bool upper = is_upper(scan_peek(in, 0));
    for (size_t at = 0; at < size; at++) {
        if (at == 1 && may_be_capitalised)
            upper = upper && is_upper(scan_peek(in, 1));
        if (scan_peek(in, at) != with_case(word[at], upper))
            return false;
    }
    in->at += size;
    return true;
}

static const pattern *take_pattern(scanner *in)
{
    char initial = with_case(scan_peek(in, 0), true);
    for (size_t i = 0; is_letter(initial) && i < COUNT_OF(patterns); i++)
        if (patterns[i].name[0] == initial &&
            take_word(in, patterns[i].name, patterns[i].style == SHOW_NAME))
            return &patterns[i];
    return NULL;
}

static int64_t field_of(const moment *self, time_unit unit)
{
    interval parts = self->parts;
    if (unit <= UNIT_HOUR)
        return unit == UNIT_HOUR ? parts.micros / HOUR_US : parts.micros / time_unit_us(unit) % 60;
    if (self->type == INTERVAL)
        return unit == UNIT_DAY     ? parts.days
               : unit == UNIT_MONTH ? parts.months % 12
                                    : parts.months / 12;
    return date_field(parts.days, unit);
}

static int64_t number_for(const pattern *self, const moment *time)
{
    int64_t number = field_of(time, self->unit);
    if (time->type != INTERVAL && (self->unit == UNIT_YEAR || self->unit == UNIT_ISOYEAR))
        number = llabs(number);
    switch (self->style) {
    case SHOW_LAST_DIGITS:
        return number % (int64_t)exact_powers_of_ten[self->width];
    case SHOW_HOUR_OF_12:
        return number % 12 ? number % 12 : 12;
    case SHOW_FRACTION:
        return time->parts.micros % SECOND_US / (int64_t)exact_powers_of_ten[6 - self->width];
    case SHOW_SECOND_OF_DAY:
        return time->parts.micros / SECOND_US;
    case SHOW_WEEKDAY_FROM_1:
        return number + 1;
    case SHOW_OFFSET_MINUTES:
        return abs(time->offset_minutes) % 60;
    case SHOW_WEEKS_BEGUN:
        return (number + 6) / 7;
    default:
        return number;
    }
}

static const char *word_for(const pattern *self, const moment *time)
{
    int64_t number = field_of(time, self->unit);
    bool dotted = self->width == 4;
    switch (self->style) {
    case SHOW_NAME:
        return self->unit == UNIT_MONTH ? month_names[number - 1] : day_names[number];
    case SHOW_MERIDIEM:
        return number % 24 >= 12 ? (dotted ? "P.M." : "PM") : (dotted ? "A.M." : "AM");
    case SHOW_ERA:
        return number < 0 ? (dotted ? "B.C." : "BC") : (dotted ? "A.D." : "AD");
    case SHOW_ZONE:
        return time->type != TIMESTAMPTZ ? "" : time->zone_name ? time->zone_name : time->offset;
    default:
        return time->offset;
    }
}

/* The word takes the letter case in which the pattern was `typed`. */
static void append_word(const pattern *self, const moment *time, const char *typed, bool padded,
                        buffer *out)
{
    const char *word = word_for(self, time);
    bool is_name = self->style == SHOW_NAME;
    int at = 0;
    for (; word[at] && at < self->width; at++)
        buffer_append_char(out, with_case(word[at], is_upper(typed[is_name && at > 0])));
    for (; is_name && padded && at < self->width; at++)
        buffer_append_char(out, ' ');
}

static void append_number(const pattern *self, const moment *time, scanner *in, bool padded,
                          buffer *out)
{
    int64_t number = number_for(self, time), magnitude = llabs(number);
    if (number < 0)
        buffer_append_char(out, '-');
    digits_format(magnitude, padded || self->style == SHOW_FRACTION ? self->width : 1, out);
    bool upper = is_upper(scan_peek(in, 0));
    if (take_word(in, "TH", false)) {
        static const char endings[][3] = {"th", "st", "nd", "rd"};
        int64_t last = magnitude % 100 / 10 == 1 || magnitude % 10 > 3 ? 0 : magnitude % 10;
        buffer_append_char(out, with_case(endings[last][0], upper));
        buffer_append_char(out, with_case(endings[last][1], upper));
    }
}

/* One character, or a run in double quotes. */
static void append_literal(scanner *in, buffer *out)
{
    if (!scan_take(in, '"')) {
        in->at += scan_peek(in, 0) == '\\' && scan_peek(in, 1) == '"';
        buffer_append_char(out, *in->at++);
        return;
    }
    while (!scan_done(in) && !scan_take(in, '"')) {
        in->at += scan_peek(in, 0) == '\\' && scan_peek(in, 1);
        buffer_append_char(out, *in->at++);
    }
}

static bool suits_interval(const pattern *self)
{
    return self->unit <= UNIT_DAY ||
           (self->style < SHOW_NAME && (self->unit == UNIT_MONTH || self->unit == UNIT_YEAR));
}

static bool format_moment(const moment *time, slice format, buffer *out, error *err)
{
    scanner in = {format.data, format.data + format.size};
    while (!scan_done(&in)) {
        bool padded = !take_word(&in, "FM", false);
        const char *typed = in.at;
        const pattern *next = take_pattern(&in);
        if (!next) {
            if (!scan_done(&in))
                append_literal(&in, out);
        } else if (next->style == SHOW_UNSUPPORTED) {
            return error_set(err, SQLSTATE_UNSUPPORTED,
                             "to_char does not support the pattern %s; put text in double quotes",
                             next->name);
        } else if (time->type == INTERVAL && !suits_interval(next)) {
            return error_set(err, SQLSTATE_BAD_DATETIME,
                             "invalid format specification for an interval value: %s", next->name);
        } else if (next->style >= SHOW_NAME) {
            append_word(next, time, typed, padded, out);
        } else {
            append_number(next, time, &in, padded, out);
        }
    }
    return true;
}

static void note_zone(moment *time, const time_zone *zone, int64_t utc_us)
{
    time->zone_name = time_zone_abbreviation(zone, utc_us);
    time->offset_minutes = (int)((time_zone_to_local(zone, utc_us) - utc_us) / MINUTE_US);
    const unsigned minutes = (unsigned)abs(time->offset_minutes);
    snprintf(time->offset, sizeof time->offset, "%c%02u:%02u", time->offset_minutes < 0 ? '-' : '+',
             minutes / 60 % 100, minutes % 60);
    if (minutes % 60 == 0)
        time->offset[strlen("+00")] = '\0';
}

ROW_KERNEL(to_char)
{
    moment time = {.type = self->node->args[0]->type.id, .zone_name = "UTC", .offset = "+00"};
    slice format = arg_text(self, 1, row);
    if (format.size == 0 || (time.type != INTERVAL && time_is_infinite(arg_int(self, 0, row))))
        return put_null(self, row);
    if (time.type == INTERVAL) {
        time.parts = arg_interval(self, 0, row);
    } else {
        const int64_t local_us = local_time(self, time.type, arg_int(self, 0, row));
        time.parts.days = floor_divide(local_us, DAY_US);
        time.parts.micros = floor_modulo(local_us, DAY_US);
        if (self->node->zone)
            note_zone(&time, self->node->zone, arg_int(self, 0, row));
    }
    return format_moment(&time, format, call_scratch(self), self->err) && put_scratch(self, row);
}

/* The span within which a constant format gives the same text. Literal text may be taken for a
 * pattern, which can only make the span shorter. */
static bool prepare_span(expr *node, arena *memory, error *err)
{
    (void)err;
    const value *constant = constant_argument(node, 1);
    if (!constant)
        return true;
    slice format = string_slice(&constant->as_string);
    int64_t span_us = DAY_US;
    for (size_t at = 0; at < format.size; at++) {
        const pattern *found =
            take_pattern(&(scanner){format.data + at, format.data + format.size});
        if (found && found->unit <= UNIT_HOUR)
            span_us = MIN(span_us, found->style == SHOW_FRACTION ? 1 : time_unit_us(found->unit));
    }
    node->prepared = arena_copy(memory, &span_us, sizeof span_us);
    return true;
}

/* Events come roughly in time order, so a row mostly has the text of the one before. */
static void timestamps_to_char(call *self)
{
    if (!self->node->prepared || self->node->zone || self->out.nulls || !self->args[0].mask) {
        to_char(self);
        return;
    }
    const int64_t span_us = *(const int64_t *)self->node->prepared;
    const int64_t *times = self->args[0].data.ints;
    string *out = self->out.strings, text = {0};
    uint64_t start_us = 0, known_us = 0;
    for (uint32_t row = 0, rows = self->rows; row < rows; row++) {
        if ((uint64_t)times[row] - start_us < known_us) {
            out[row] = text;
            continue;
        }
        if (!to_char_row(self, row))
            call_fail(self, row);
        text = out[row];
        start_us = (uint64_t)times[row] - (uint64_t)floor_modulo(times[row], span_us);
        known_us = column_is_null(&self->out, row) ? 0 : (uint64_t)span_us;
    }
}

const function time_format_functions[] = {
    {"to_char", TEXT, {TIMESTAMP, TEXT}, .run = timestamps_to_char, .prepare = prepare_span},
    {"to_char", TEXT, {TIMESTAMPTZ, TEXT}, .run = timestamps_to_char, .prepare = prepare_span},
    {"to_char", TEXT, {INTERVAL, TEXT}, .run = to_char},
    {0},
};

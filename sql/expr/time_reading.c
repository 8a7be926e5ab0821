/* to_date and to_timestamp with a format. */
#include "base/calendar.h"
#include "base/number_text.h"
#include "base/scan.h"
#include "sql/expr/function.h"
#include "sql/expr/zoned.h"

typedef enum {
    READ_YEAR,
    READ_MONTH,
    READ_DAY,
    READ_DAY_OF_YEAR,
    READ_HOUR,
    READ_MINUTE,
    READ_SECOND,
    READ_MICROS,
    READ_ZONE_HOUR,
    READ_ZONE_MINUTE,
    READ_MERIDIEM,
    READ_WEEKDAY,
    READ_UNSUPPORTED,
} part;

static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                     "june",     "july",     "august", "september", "october",
                                     "november", "december", NULL};
static const char *const weekdays[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                       "thursday", "friday", "saturday", NULL};
static const char *const meridiems[] = {"am", "pm", NULL};

typedef struct {
    const char *name;
    part part;
    size_t width;             /* in digits or letters; 0 for a whole word */
    const char *const *words; /* NULL for a number */
} pattern;

/* A pattern stands before those that are a prefix of it. */
/* clang-format off */
static const pattern patterns[] = {
    {"YYYY", READ_YEAR, .width = 4}, {"YYY", .part = READ_UNSUPPORTED}, {"YY", READ_YEAR, .width = 2},
    {"MONTH", READ_MONTH, .words = months}, {"MON", READ_MONTH, 3, months},
    {"MM", READ_MONTH, .width = 2}, {"DDD", READ_DAY_OF_YEAR, .width = 3},
    {"DD", READ_DAY, .width = 2}, {"DAY", READ_WEEKDAY, .words = weekdays},
    {"DY", READ_WEEKDAY, 3, weekdays}, {"HH24", READ_HOUR, .width = 2},
    {"HH12", READ_HOUR, .width = 2}, {"HH", READ_HOUR, .width = 2}, {"MI", READ_MINUTE, .width = 2},
    {"SSSS", .part = READ_UNSUPPORTED}, {"SS", READ_SECOND, .width = 2},
    {"MS", READ_MICROS, .width = 3}, {"US", READ_MICROS, .width = 6},
    {"FF3", READ_MICROS, .width = 3}, {"FF6", READ_MICROS, .width = 6},
    {"AM", READ_MERIDIEM, .words = meridiems}, {"PM", READ_MERIDIEM, .words = meridiems},
    {"TZH", READ_ZONE_HOUR, .width = 2}, {"TZM", READ_ZONE_MINUTE, .width = 2},
};
/* clang-format on */

/* What the patterns that only to_char has begin with. */
static const char *const unsupported[] = {"Y",  "I",  "D",  "W",  "Q",  "J",  "CC",   "FF",   "FX",
                                          "RM", "TZ", "OF", "AD", "BC", "A.", "B.C.", "P.M.", "TH"};

typedef struct {
    scanner text, format;
    int64_t parts[READ_UNSUPPORTED];
    bool twelve_hours, has_zone, zone_is_west;
    error *err;
} reader;

static bool take_word(scanner *in, const char *word, size_t size)
{
    bool found = (size_t)(in->end - in->at) >= size && strncasecmp(in->at, word, size) == 0;
    in->at += found ? size : 0;
    return found;
}

static const pattern *take_pattern(scanner *format)
{
    static const pattern refused = {.part = READ_UNSUPPORTED};
    take_word(format, "FM", 2);
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (take_word(format, patterns[i].name, strlen(patterns[i].name)))
            return &patterns[i];
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (take_word(format, unsupported[i], strlen(unsupported[i])))
            return &refused;
    return NULL;
}

static bool fail_value(const reader *self, const pattern *field)
{
    return error_quoting(self->err, SQLSTATE_BAD_DATETIME, "invalid value ",
                         (slice){self->text.at, self->text.end - self->text.at}, "") ||
           error_context(self->err, "for %s", field->name);
}

static bool read_word(reader *self, const pattern *field)
{
    for (int i = 0; field->words[i]; i++) {
        const char *word = field->words[i];
        if (take_word(&self->text, word, field->width ? field->width : strlen(word))) {
            self->parts[field->part] = i + 1;
            return true;
        }
    }
    return fail_value(self, field);
}

/* A number takes all the digits that there are, unless another number follows at once. */
static bool read_number(reader *self, const pattern *field)
{
    self->has_zone |= field->part == READ_ZONE_HOUR || field->part == READ_ZONE_MINUTE;
    if (field->part == READ_ZONE_HOUR)
        self->zone_is_west = scan_minus(&self->text);
    scanner ahead = self->format, in = self->text;
    const pattern *next = take_pattern(&ahead);
    if (next && !next->words)
        in.end = in.at + MIN((size_t)(in.end - in.at), field->width);
    slice digits = scan_while(&in, is_digit);
    if (digits.size == 0)
        return fail_value(self, field);
    self->text.at = in.at;
    int64_t number = MIN(digits_value(digits), INT32_MAX);
    if (field->part == READ_MICROS)
        number *= (int64_t)exact_powers_of_ten[6 - MIN(digits.size, field->width)];
    if (field->part == READ_YEAR && field->width == 2 && digits.size < 4 && number < 100)
        number += number < 70 ? 2000 : 1900;
    self->twelve_hours |= field->part == READ_HOUR && strcmp(field->name, "HH24") != 0;
    self->parts[field->part] = number;
    return true;
}

/* Quoted text and letters skip as many bytes. A separator skips one, if there is one. */
static void skip_literal(reader *self)
{
    scanner *text = &self->text, *format = &self->format;
    if (scan_take(format, '"')) {
        for (; !scan_done(format) && !scan_take(format, '"'); format->at++)
            text->at += !scan_done(text);
        return;
    }
    char wanted = *format->at++, given = scan_peek(text, 0);
    scanner ahead = *format;
    bool is_zone_sign = given == '-' && take_word(&ahead, "TZH", 3);
    if (is_letter(wanted) || is_digit(wanted) ||
        (!is_letter(given) && !is_digit(given) && !is_zone_sign))
        text->at++;
}

static bool read_parts(reader *self)
{
    while (!scan_done(&self->format) && !scan_done(&self->text)) {
        const char *start = self->format.at;
        const pattern *field = take_pattern(&self->format);
        if (!field) {
            if (!scan_done(&self->format))
                skip_literal(self);
            continue;
        }
        if (field->part == READ_UNSUPPORTED)
            return error_set(self->err, SQLSTATE_UNSUPPORTED,
                             "the pattern %.*s cannot be read; put text in double quotes",
                             (int)(self->format.at - start), start);
        scan_while(&self->text, is_space);
        if (!(field->words ? read_word : read_number)(self, field))
            return false;
        scan_while(&self->text, is_space);
    }
    return true;
}

static bool make_days(const int64_t *parts, int64_t *days)
{
    int32_t year = (int32_t)parts[READ_YEAR];
    if (parts[READ_DAY_OF_YEAR] && !parts[READ_MONTH]) {
        *days = days_from_civil((civil_date){year, 1, 1}) + parts[READ_DAY_OF_YEAR] - 1;
        return parts[READ_DAY_OF_YEAR] <= 366 && civil_from_days(*days).year == year;
    }
    civil_date date = {year, (int32_t)MAX(parts[READ_MONTH], 1), (int32_t)MAX(parts[READ_DAY], 1)};
    if (date.month > 12 || date.day > days_in_month(year, date.month))
        return false;
    *days = days_from_civil(date);
    return true;
}

ROW_KERNEL(read_formatted)
{
    slice text = arg_text(self, 0, row), format = arg_text(self, 1, row);
    reader in = {.text = scan_start(text), .format = scan_start(format), .err = self->err};
    if (!read_parts(&in))
        return false;
    const int64_t *parts = in.parts;
    int64_t hour = parts[READ_HOUR], days;
    if (in.twelve_hours || parts[READ_MERIDIEM]) {
        if (hour > 12)
            return error_set(self->err, SQLSTATE_BAD_DATETIME,
                             "hour \"%d\" is invalid for the 12-hour clock; use HH24", (int)hour);
        hour = hour % 12 + (parts[READ_MERIDIEM] == 2 ? 12 : 0);
    }
    if (hour > 23 || parts[READ_MINUTE] > 59 || parts[READ_SECOND] > 59 ||
        parts[READ_MICROS] >= SECOND_US || parts[READ_ZONE_HOUR] > 15 ||
        parts[READ_ZONE_MINUTE] > 59 || parts[READ_YEAR] > INT32_MAX / 366 ||
        !make_days(parts, &days))
        return error_quoting(self->err, SQLSTATE_DATETIME_RANGE,
                             "date/time field value out of range: ", text, "");
    if (self->out.type == DATE)
        return put_checked_int(self, row, days);
    int64_t east_us = parts[READ_ZONE_HOUR] * HOUR_US + parts[READ_ZONE_MINUTE] * MINUTE_US;
    int64_t time_us = hour * HOUR_US + parts[READ_MINUTE] * MINUTE_US +
                      parts[READ_SECOND] * SECOND_US + parts[READ_MICROS];
    return put_checked_int(self, row,
                           (int128)days * DAY_US + time_us -
                               (in.zone_is_west ? -east_us : east_us)) &&
           (in.has_zone ||
            put_checked_int(self, row, from_local_time(self, TIMESTAMPTZ, self->out.ints[row])));
}

const function time_reading_functions[] = {
    {"to_date", DATE, {TEXT, TEXT}, .run = read_formatted},
    {"to_timestamp", TIMESTAMPTZ, {TEXT, TEXT}, .run = read_formatted},
    {0},
};

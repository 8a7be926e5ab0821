#include <math.h>

#include "base/calendar.h"
#include "base/number_text.h"
#include "base/scan.h"
#include "base/time_text.h"

#define MAX_YEAR 5874897
#define MAX_OFFSET_HOURS 15

typedef enum { READ_OK, READ_SYNTAX, READ_RANGE, READ_AMBIGUOUS, READ_OFFSET, READ_ZONE } outcome;

/* What the text says, before it is checked against the calendar. */
typedef struct {
    slice numbers[3]; /* of the date, as written */
    int number_count;
    int named_month; /* from 1; 0 if there is none */
    bool packed;     /* as in 20240301 */
    bool before_christ;
    bool has_time, has_offset;
    int64_t hour, minute, second, micros;
    char meridiem; /* 'a', 'p' or 0 */
    int64_t offset_us;
    const time_zone *zone;
} parts;

static const char *const months[] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};
static const char *const weekdays[] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};

/* From 1, by the name or three or more of its first letters. */
static int find_name(slice word, const char *const *names, int count)
{
    for (int i = 0; word.size >= 3 && i < count; i++)
        if (strncasecmp(word.data, names[i], word.size) == 0)
            return i + 1;
    return 0;
}

static slice cut(slice text, size_t first, size_t size)
{
    return (slice){text.data + first, size};
}

static bool has_date(const parts *self)
{
    return self->number_count + (self->named_month > 0) == 3;
}

/* H:M[:S], HHMM or HHMMSS, and a fraction of a second. */
static outcome read_time(parts *self, scanner *in, slice first)
{
    slice fields[3] = {first, {0}, {0}};
    int count = 1;
    for (; count < 3 && scan_take(in, ':'); count++)
        if ((fields[count] = scan_while(in, is_digit)).size == 0)
            return READ_SYNTAX;
    if (count == 1 && (first.size == 4 || first.size == 6))
        for (count = 0; count < (int)first.size / 2; count++)
            fields[count] = cut(first, 2 * (size_t)count, 2);
    if (self->has_time || count == 1)
        return READ_SYNTAX;
    bool no_hours = count == 2 && scan_peek(in, 0) == '.';
    self->has_time = true;
    self->hour = no_hours ? 0 : digits_value(fields[0]);
    self->minute = digits_value(fields[1 - no_hours]);
    self->second = digits_value(fields[2 - no_hours]);
    self->micros = llrint(scan_fraction(in) * SECOND_US);
    return READ_OK;
}

static outcome read_number(parts *self, scanner *in, bool time_only)
{
    slice digits = scan_while(in, is_digit);
    bool first = self->number_count == 0 && !self->named_month;
    char next = scan_peek(in, 0);
    bool starts_date = next == '-' || next == '/' || digits.size == 8;
    if (next == ':' || has_date(self) || (time_only && first && !starts_date))
        return read_time(self, in, digits);
    if (first && (digits.size == 8 || digits.size == 6) && next != '-') {
        self->numbers[0] = cut(digits, 0, digits.size - 4);
        self->numbers[1] = cut(digits, digits.size - 4, 2);
        self->numbers[2] = cut(digits, digits.size - 2, 2);
        self->number_count = 3;
        self->packed = true;
        return READ_OK;
    }
    self->numbers[self->number_count++] = digits;
    if (!has_date(self) && (next == '-' || next == '/' || next == '.'))
        in->at++;
    /* In 2024-03-01-08, the last part is as likely an hour as an offset. */
    return has_date(self) && next == '-' ? READ_SYNTAX : READ_OK;
}

static outcome read_offset(parts *self, scanner *in)
{
    bool west = scan_minus(in);
    scan_while(in, is_space);
    slice hours = scan_while(in, is_digit), minutes = {0}, seconds = {0};
    if (hours.size == 0 || self->has_offset || self->zone)
        return READ_SYNTAX;
    if (scan_take(in, ':')) {
        minutes = scan_while(in, is_digit);
        if (scan_take(in, ':'))
            seconds = scan_while(in, is_digit);
    } else if (hours.size > 2) {
        hours.size -= 2;
        minutes = cut(hours, hours.size, 2);
    }
    if (digits_value(hours) > MAX_OFFSET_HOURS || digits_value(minutes) > 59 ||
        digits_value(seconds) > 59)
        return READ_OFFSET;
    self->has_offset = true;
    self->offset_us =
        (west ? -1 : 1) * (digits_value(hours) * HOUR_US + digits_value(minutes) * MINUTE_US +
                           digits_value(seconds) * SECOND_US);
    return READ_OK;
}

static bool is_zone_character(char c)
{
    return is_letter(c) || is_digit(c) || c == '/' || c == '_' || c == '-' || c == '+' || c == ':';
}

static outcome read_word(parts *self, scanner *in, error *err)
{
    slice word = scan_while(in, is_letter);
    int month = find_name(word, months, 12);
    if (month) {
        if (self->named_month || self->number_count == 3)
            return READ_SYNTAX;
        self->named_month = month;
        char next = scan_peek(in, 0);
        in->at += !has_date(self) && (next == '-' || next == '/' || next == '.');
    } else if (slice_is_word(word, "am") || slice_is_word(word, "pm")) {
        if (self->meridiem || !self->has_time)
            return READ_SYNTAX;
        self->meridiem = (char)(word.data[0] | 0x20);
    } else if (slice_is_word(word, "bc")) {
        self->before_christ = true;
    } else if (slice_is_word(word, "t")) {
        return is_digit(scan_peek(in, 0)) ? READ_OK : READ_SYNTAX;
    } else if (!slice_is_word(word, "ad") && !slice_is_word(word, "at") &&
               !find_name(word, weekdays, 7)) {
        if (self->zone || self->has_offset)
            return READ_SYNTAX;
        word.size += scan_while(in, is_zone_character).size;
        if (!(self->zone = time_zone_find(word, err)))
            return self->has_time && memchr(word.data, '/', word.size) ? READ_ZONE : READ_SYNTAX;
    }
    return READ_OK;
}

static outcome read_parts(parts *self, slice text, bool time_only, error *err)
{
    outcome result = READ_OK;
    for (scanner in = scan_start(text); result == READ_OK && !scan_done(&in);) {
        char c = *in.at;
        if (is_digit(c))
            result = read_number(self, &in, time_only);
        else if (is_letter(c))
            result = read_word(self, &in, err);
        else if (c == '+' || c == '-')
            result = read_offset(self, &in);
        else if (is_space(c) || c == ',')
            in.at++;
        else
            result = READ_SYNTAX;
    }
    return result;
}

/* Says which of the numbers are the year, the month and the day. */
static outcome settle_order(const parts *self, date_order *order)
{
    const slice *numbers = self->numbers;
    if (self->packed || numbers[0].size > 2) {
        bool two_digit_year = numbers[0].size <= 2 && *order == DATE_ORDER_UNKNOWN;
        *order = DATE_ORDER_YMD;
        return two_digit_year ? READ_AMBIGUOUS : READ_OK;
    }
    if (*order == DATE_ORDER_YMD && numbers[self->number_count - 1].size > 2)
        *order = DATE_ORDER_UNKNOWN;
    if (*order != DATE_ORDER_UNKNOWN)
        return READ_OK;
    if (numbers[self->number_count - 1].size <= 2)
        return READ_AMBIGUOUS;
    int64_t first = digits_value(numbers[0]), second = digits_value(numbers[1]);
    *order = first > 12 ? DATE_ORDER_DMY : DATE_ORDER_MDY;
    return first > 12 || second > 12 || first == second ? READ_OK : READ_AMBIGUOUS;
}

static outcome resolve_date(const parts *self, date_order order, int64_t *days)
{
    outcome result = has_date(self) ? settle_order(self, &order) : READ_SYNTAX;
    if (result != READ_OK)
        return result;
    int last = self->number_count - 1;
    slice year_digits = self->numbers[order == DATE_ORDER_YMD ? 0 : last];
    int64_t year = digits_value(year_digits), month = self->named_month;
    int day_at = order == DATE_ORDER_YMD ? last : order == DATE_ORDER_MDY && !month;
    int64_t day = digits_value(self->numbers[day_at]);
    if (!month)
        month = digits_value(self->numbers[order != DATE_ORDER_MDY]);

    if (year_digits.size <= 2 && !self->before_christ)
        year += year < 70 ? 2000 : 1900;
    if (year < 1 || year > MAX_YEAR || month < 1 || month > 12 || day < 1)
        return READ_RANGE;
    if (self->before_christ)
        year = 1 - year;
    if (day > days_in_month((int32_t)year, (int32_t)month))
        return READ_RANGE;
    *days = days_from_civil((civil_date){(int32_t)year, (int32_t)month, (int32_t)day});
    return READ_OK;
}

static outcome resolve_time(const parts *self, int64_t *micros)
{
    if (self->hour > (self->meridiem ? 12 : 24) || self->minute > 59 || self->second > 60)
        return READ_RANGE;
    int64_t hour = self->meridiem ? self->hour % 12 + 12 * (self->meridiem == 'p') : self->hour;
    *micros = hour * HOUR_US + self->minute * MINUTE_US + self->second * SECOND_US + self->micros;
    return *micros > DAY_US ? READ_RANGE : READ_OK;
}

static outcome resolve(type_id id, const parts *self, date_order order, int64_t *out)
{
    int64_t days = 0, micros = 0;
    outcome result = READ_OK;
    if (id != TYPE_TIME || self->number_count > 0 || self->named_month)
        result = resolve_date(self, order, &days);
    if (result == READ_OK)
        result = id == TYPE_TIME && !self->has_time ? READ_SYNTAX : resolve_time(self, &micros);
    if (result != READ_OK)
        return result;

    int128 time = id == TYPE_DATE   ? days
                  : id == TYPE_TIME ? micros
                                    : (int128)days * DAY_US + micros;
    const time_zone *zone = self->zone || self->has_offset ? self->zone : time_zone_in_use();
    if (id == TYPE_TIMESTAMPTZ && time < TIME_MAX && time > TIME_MIN)
        time = zone ? time_zone_to_utc(zone, (int64_t)time) : time - self->offset_us;
    *out = (int64_t)time;
    return time < type_table[id].min || time > type_table[id].max ? READ_RANGE : READ_OK;
}

static bool parse_special(type_id id, slice word, int64_t *out)
{
    if (slice_is_word(word, id == TYPE_TIME ? "allballs" : "epoch"))
        *out = 0;
    else if (id != TYPE_TIME &&
             (slice_is_word(word, "infinity") || slice_is_word(word, "+infinity")))
        *out = TIME_MAX;
    else if (id != TYPE_TIME && slice_is_word(word, "-infinity"))
        *out = TIME_MIN;
    else
        return false;
    return true;
}

bool datetime_parse(type_id id, slice text, date_order order, int64_t *out, error *err)
{
    static const char *const moving[] = {"now", "today", "tomorrow", "yesterday"};
    slice trimmed = slice_trim(text);
    if (parse_special(id, trimmed, out))
        return true;
    for (size_t i = 0; i < COUNT_OF(moving); i++)
        if (slice_is_word(trimmed, moving[i]))
            return error_quoting(err, SQLSTATE_UNSUPPORTED, "the time ", text,
                                 " is not supported as text; use now() or current_date");

    parts found = {0};
    outcome result = read_parts(&found, trimmed, id == TYPE_TIME, err);
    switch (result == READ_OK ? resolve(id, &found, order, out) : result) {
    case READ_OK:
        return true;
    case READ_ZONE:
        return false;
    case READ_RANGE:
        return error_quoting(err, SQLSTATE_DATETIME_RANGE,
                             "date/time field value out of range: ", text, "");
    case READ_OFFSET:
        return error_quoting(err, "22009", "time zone displacement out of range: ", text, "");
    case READ_AMBIGUOUS:
        return error_quoting(err, SQLSTATE_AMBIGUOUS_DATE, "the date ", text,
                             " can be read in more than one way");
    default:
        return error_syntax(err, SQLSTATE_BAD_DATETIME,
                            id == TYPE_TIME        ? "time"
                            : id == TYPE_TIMESTAMP ? "timestamp"
                                                   : type_table[id].name,
                            text);
    }
}

static void two_digits(char before, uint64_t number, buffer *out)
{
    char text[] = {before, (char)('0' + number / 10), (char)('0' + number % 10)};
    buffer_append(out, text, sizeof text);
}

void clock_format(uint64_t micros, buffer *out)
{
    digits_format(micros / HOUR_US, 2, out);
    two_digits(':', micros / MINUTE_US % 60, out);
    two_digits(':', micros / SECOND_US % 60, out);
    if (micros % SECOND_US == 0)
        return;
    buffer_append_char(out, '.');
    digits_format(micros % SECOND_US, 6, out);
    while (out->data[out->size - 1] == '0')
        out->size--;
}

static void offset_format(int64_t offset_us, bool iso, buffer *out)
{
    const uint64_t seconds = (uint64_t)llabs(offset_us) / SECOND_US;
    two_digits(offset_us < 0 ? '-' : '+', seconds / 3600, out);
    if (iso || seconds % 3600)
        two_digits(':', seconds / 60 % 60, out);
    if (seconds % 60)
        two_digits(':', seconds % 60, out);
}

void datetime_format(type_id id, int64_t time, bool iso, buffer *out)
{
    if (id == TYPE_TIME) {
        clock_format((uint64_t)time, out);
        return;
    }
    if (time == TIME_MAX || time == TIME_MIN) {
        buffer_append_string(out, time == TIME_MAX ? "infinity" : "-infinity");
        return;
    }
    const time_zone *zone = id == TYPE_TIMESTAMPTZ ? time_zone_in_use() : NULL;
    const int64_t local = zone ? time_zone_to_local(zone, time) : time;
    /* The last hours that can be counted have no local time. */
    const int64_t offset_us = local == TIME_MAX ? 0 : local - time;
    time += offset_us;
    civil_date date = civil_from_days(id == TYPE_DATE ? time : floor_divide(time, DAY_US));
    digits_format((uint64_t)(date.year > 0 ? date.year : 1 - (int64_t)date.year), 4, out);
    two_digits('-', (uint64_t)date.month, out);
    two_digits('-', (uint64_t)date.day, out);
    if (id != TYPE_DATE) {
        buffer_append_char(out, iso ? 'T' : ' ');
        clock_format((uint64_t)((time % DAY_US + DAY_US) % DAY_US), out);
    }
    if (id == TYPE_TIMESTAMPTZ)
        offset_format(offset_us, iso, out);
    if (date.year <= 0)
        buffer_append_string(out, " BC");
}

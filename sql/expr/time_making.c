/* Dates and times from their fields, from the epoch and from the clock. */
#include <math.h>

#include "base/calendar.h"
#include "base/scan.h"
#include "base/value_text.h"
#include "sql/expr/function.h"
#include "sql/expr/zoned.h"

/* From the first three arguments. Year -1 is 1 BC. */
static bool read_date(call *self, uint32_t row, int64_t *days)
{
    int32_t year = arg_int(self, 0, row), month = arg_int(self, 1, row);
    civil_date date = {year + (year < 0), month, arg_int(self, 2, row)};
    if (year == 0 || month < 1 || month > 12 || date.day < 1 ||
        date.day > days_in_month(date.year, month))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE,
                         "date field value out of range: %d-%02d-%02d", year, month, date.day);
    *days = days_from_civil(date);
    return true;
}

/* From three arguments, starting at `first`. */
static bool read_time(call *self, uint32_t first, uint32_t row, int64_t *micros)
{
    int32_t hour = arg_int(self, first, row), minute = arg_int(self, first + 1, row);
    double second = arg_float(self, first + 2, row);
    if (hour >= 0 && hour <= 24 && minute >= 0 && minute < 60 && second >= 0 && second <= 60) {
        *micros = hour * HOUR_US + minute * MINUTE_US + llrint(second * SECOND_US);
        if (*micros <= DAY_US)
            return true;
    }
    return error_set(self->err, SQLSTATE_DATETIME_RANGE,
                     "time field value out of range: %d:%02d:%02g", hour, minute, second);
}

ROW_KERNEL(make_date)
{
    int64_t days;
    return read_date(self, row, &days) && put_checked_int(self, row, days);
}

ROW_KERNEL(make_time)
{
    return read_time(self, 0, row, &self->out.ints[row]);
}

ROW_KERNEL(make_timestamp)
{
    int64_t days, micros;
    if (!read_date(self, row, &days) || !read_time(self, 3, row, &micros) ||
        !put_checked_int(self, row, (int128)days * DAY_US + micros))
        return false;
    if (!has_arg(self, 6))
        return put_checked_int(self, row,
                               from_local_time(self, self->out.type, self->out.ints[row]));
    slice name = slice_trim(arg_text(self, 6, row));
    const time_zone *zone = time_zone_find(name, self->err);
    if (!zone)
        return false;
    /* Here alone a bare "+02" is east of Greenwich, as in ISO 8601 rather than POSIX. */
    bool is_offset = name.data[0] == '+' || name.data[0] == '-';
    return put_checked_int(
        self, row, (is_offset ? time_zone_to_local : time_zone_to_utc)(zone, self->out.ints[row]));
}

static int64_t int_or_zero(const call *self, uint32_t index, uint32_t row)
{
    return has_arg(self, index) ? arg_int(self, index, row) : 0;
}

ROW_KERNEL(make_interval)
{
    int64_t months = int_or_zero(self, 0, row) * 12 + int_or_zero(self, 1, row);
    int64_t days = int_or_zero(self, 2, row) * 7 + int_or_zero(self, 3, row);
    int64_t micros = int_or_zero(self, 4, row) * HOUR_US + int_or_zero(self, 5, row) * MINUTE_US;
    double rest_us = has_arg(self, 6) ? rint(arg_float(self, 6, row) * SECOND_US) : 0;
    if (months != (int32_t)months || days != (int32_t)days || !(fabs(rest_us) < 0x1p63) ||
        __builtin_add_overflow(micros, (int64_t)rest_us, &micros))
        return fail_out_of_range(INTERVAL, self->err);
    return put_interval(self, row, (interval){micros, (int32_t)days, (int32_t)months});
}

ROW_KERNEL(from_epoch)
{
    /* PostgreSQL counts from 2000, and rounds there. */
    const int64_t year_2000_s = 946684800;
    double seconds = arg_float(self, 0, row);
    if (isnan(seconds))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "timestamp cannot be NaN");
    if (isinf(seconds))
        return put_int(self, row, seconds > 0 ? TIME_MAX : TIME_MIN);
    double micros = rint((seconds - (double)year_2000_s) * SECOND_US);
    if (fabs(micros) >= 0x1p63)
        return fail_out_of_range(TIMESTAMP, self->err);
    return put_checked_int(self, row, (int128)(int64_t)micros + year_2000_s * SECOND_US);
}

ROW_KERNEL(read_clock)
{
    int64_t now_us = self->shared->context->now_us;
    if (self->out.type != TIMESTAMPTZ)
        now_us = local_time(self, TIMESTAMPTZ, now_us);
    return put_int(self, row,
                   self->out.type == DATE   ? floor_divide(now_us, DAY_US)
                   : self->out.type == TIME ? floor_modulo(now_us, DAY_US)
                                            : now_us);
}

/* clang-format off */
/* Halves go away from zero, which for a timestamp is where PostgreSQL has it: the year 2000. */
ROW_KERNEL(round_seconds)
{
    const int64_t year_2000_us = 10957 * DAY_US;
    int64_t unit_us = SECOND_US;
    for (int64_t digit = 0; digit < arg_int(self, 1, row) && unit_us > 1; digit++)
        unit_us /= 10;
    bool is_interval = self->out.type == INTERVAL;
    value time = arg_value(self, 0, row);
    int64_t *micros = is_interval ? &time.as_interval.micros : &time.as_int;
    if (!is_interval && time_is_infinite(*micros))
        return put_value(self, row, &time);
    int64_t zero_us = is_interval || self->out.type == TIME ? 0 : year_2000_us;
    int64_t over = floor_modulo(*micros, unit_us);
    bool goes_up = 2 * over + (*micros >= zero_us) > unit_us;
    if (__builtin_add_overflow(*micros, goes_up ? unit_us - over : -over, micros))
        return fail_out_of_range(self->out.type, self->err);
    return value_fit(TYPE(self->out.type), &time, self->err) && put_value(self, row, &time);
}

const function time_making_functions[] = {
    {"round seconds", TIME, {TIME, INT4}, .run = round_seconds},
    {"round seconds", TIMESTAMP, {TIMESTAMP, INT4}, .run = round_seconds},
    {"round seconds", TIMESTAMPTZ, {TIMESTAMPTZ, INT4}, .run = round_seconds},
    {"round seconds", INTERVAL, {INTERVAL, INT4}, .run = round_seconds},
    {"make_date", DATE, {INT4, INT4, INT4}, .run = make_date},
    {"make_time", TIME, {INT4, INT4, FLOAT8}, .run = make_time},
    {"make_timestamp", TIMESTAMP, {INT4, INT4, INT4, INT4, INT4, FLOAT8}, .run = make_timestamp},
    {"make_timestamptz", TIMESTAMPTZ, {INT4, INT4, INT4, INT4, INT4, FLOAT8, TEXT},
     .run = make_timestamp, .optional = 1},
    {"make_interval", INTERVAL, {INT4, INT4, INT4, INT4, INT4, INT4, FLOAT8},
     .run = make_interval, .optional = 7},
    {"to_timestamp", TIMESTAMPTZ, {FLOAT8}, .run = from_epoch},
    {"now", TIMESTAMPTZ, {0}, .run = read_clock, .is_volatile = true},
    {"current_timestamp", TIMESTAMPTZ, {0}, .run = read_clock, .is_volatile = true},
    {"transaction_timestamp", TIMESTAMPTZ, {0}, .run = read_clock, .is_volatile = true},
    {"statement_timestamp", TIMESTAMPTZ, {0}, .run = read_clock, .is_volatile = true},
    {"localtimestamp", TIMESTAMP, {0}, .run = read_clock, .is_volatile = true},
    {"localtime", TIME, {0}, .run = read_clock, .is_volatile = true},
    {"current_date", DATE, {0}, .run = read_clock, .is_volatile = true},
    {0},
};
/* clang-format on */

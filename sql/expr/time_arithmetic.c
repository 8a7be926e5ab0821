/* Sums and differences of dates, times and intervals. */
#include <math.h>

#include "base/calendar.h"
#include "sql/expr/function.h"
#include "sql/expr/zoned.h"

#define MONTH_DAYS 30

/* As a variant: subtract rather than add; take the arguments in the other order. */
enum { MINUS = 1, FLIPPED = 2 };

static uint32_t first(const call *self)
{
    return self->variant & FLIPPED ? 1 : 0;
}

static int sign_of(const call *self)
{
    return self->variant & MINUS ? -1 : 1;
}

static bool make_span(int64_t months, int64_t days, int128 micros, interval *out, error *err)
{
    if (months != (int32_t)months || days != (int32_t)days || micros != (int64_t)micros)
        return fail_out_of_range(INTERVAL, err);
    *out = (interval){.micros = (int64_t)micros, .days = (int32_t)days, .months = (int32_t)months};
    return true;
}

static bool put_span(call *self, uint32_t row, int64_t months, int64_t days, int128 micros)
{
    return make_span(months, days, micros, &self->out.intervals[row], self->err);
}

ROW_KERNEL(date_plus_days)
{
    int64_t date = arg_int(self, first(self), row), days = arg_int(self, 1 - first(self), row);
    return time_is_infinite(date) ? put_int(self, row, date)
                                  : put_checked_int(self, row, date + sign_of(self) * days);
}

ROW_KERNEL(date_minus_date)
{
    int64_t a = arg_int(self, 0, row), b = arg_int(self, 1, row);
    if (time_is_infinite(a) || time_is_infinite(b))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "cannot subtract infinite dates");
    return put_checked_int(self, row, a - b);
}

ROW_KERNEL(date_plus_time)
{
    int64_t date = arg_int(self, first(self), row), time = arg_int(self, 1 - first(self), row);
    return time_is_infinite(date) ? put_int(self, row, date)
                                  : put_checked_int(self, row, (int128)date * DAY_US + time);
}

ROW_KERNEL(timestamp_plus_span_checked)
{
    int64_t time = arg_int(self, first(self), row);
    interval span = arg_interval(self, 1 - first(self), row);
    if (time_is_infinite(time))
        return put_int(self, row, time);
    if (self->variant & MINUS && !make_span(-(int64_t)span.months, -(int64_t)span.days,
                                            -(int128)span.micros, &span, self->err))
        return false;
    if (self->node->args[first(self)]->type.id == DATE) {
        if (!put_checked_int(self, row, (int128)time * DAY_US))
            return false;
        time *= DAY_US;
    }
    return timestamp_add_in(self->node->zone, time, span, &self->out.ints[row], self->err);
}

/* In UTC a constant interval without months is a constant number of microseconds. */
VECTORISED static void timestamp_plus_span(call *self)
{
    const operand *times = &self->args[first(self)], *spans = &self->args[1 - first(self)];
    int128 length = interval_length_us(spans->data.intervals[0]) * sign_of(self);
    if (self->node->zone || spans->mask || spans->data.intervals[0].months != 0 ||
        length > INT64_MAX / 2 || length < INT64_MIN / 2) {
        timestamp_plus_span_checked(self);
        return;
    }
    const int64_t *in = times->data.ints, shift = (int64_t)length;
    const int64_t least = type_table[TIMESTAMP].min - MIN(shift, 0);
    const int64_t greatest = type_table[TIMESTAMP].max - MAX(shift, 0);
    int64_t *restrict out = self->out.ints, suspect = 0;
    for (size_t row = 0, rows = self->rows; row < rows; row++) {
        suspect |= (in[row] < least) | (in[row] > greatest);
        out[row] = (int64_t)((uint64_t)in[row] + shift);
    }
    if (suspect)
        timestamp_plus_span_checked(self);
}

ROW_KERNEL(timestamp_minus_timestamp)
{
    int64_t a = arg_int(self, 0, row), b = arg_int(self, 1, row), micros;
    if (time_is_infinite(a) || time_is_infinite(b))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "cannot subtract infinite timestamps");
    if (__builtin_sub_overflow(a, b, &micros))
        return fail_out_of_range(INTERVAL, self->err);
    return put_span(self, row, 0, micros / DAY_US, micros % DAY_US);
}

ROW_KERNEL(time_plus_span)
{
    int64_t micros = arg_interval(self, 1 - first(self), row).micros % DAY_US * sign_of(self);
    return put_int(self, row, floor_modulo(arg_int(self, first(self), row) + micros, DAY_US));
}

ROW_KERNEL(time_minus_time)
{
    return put_span(self, row, 0, 0, arg_int(self, 0, row) - arg_int(self, 1, row));
}

ROW_KERNEL(span_plus_span)
{
    interval a = arg_interval(self, 0, row), b = arg_interval(self, 1, row);
    int64_t direction = sign_of(self);
    return put_span(self, row, a.months + direction * b.months, a.days + direction * b.days,
                    a.micros + (int128)direction * b.micros);
}

ROW_KERNEL(negate_span)
{
    interval span = arg_interval(self, 0, row);
    return put_span(self, row, -(int64_t)span.months, -(int64_t)span.days, -(int128)span.micros);
}

static double round_to_millionths(double number)
{
    return rint(number * 1e6) / 1e6;
}

/* Fractions of a month spill into days, and those of a day into the time, rounded at the same
 * steps as in PostgreSQL. */
static bool put_fractional_span(call *self, uint32_t row, double months, double days, double micros)
{
    const double day_s = 86400;
    if (!(fabs(months) < 0x1p31 && fabs(days) < 0x1p31))
        return fail_out_of_range(INTERVAL, self->err);
    double spilled_days = round_to_millionths((months - trunc(months)) * MONTH_DAYS);
    double spilled_s =
        round_to_millionths((days - trunc(days) + spilled_days - trunc(spilled_days)) * day_s);
    double carried_days = trunc(spilled_s / day_s);
    micros = rint(micros + (spilled_s - carried_days * day_s) * 1e6);
    if (!(fabs(micros) < 0x1p63))
        return fail_out_of_range(INTERVAL, self->err);
    return put_span(self, row, (int64_t)months,
                    (int64_t)days + (int64_t)spilled_days + (int64_t)carried_days, (int64_t)micros);
}

ROW_KERNEL(span_times_number)
{
    interval span = arg_interval(self, first(self), row);
    double factor = arg_float(self, 1 - first(self), row);
    return put_fractional_span(self, row, span.months * factor, span.days * factor,
                               (double)span.micros * factor);
}

ROW_KERNEL(span_over_number)
{
    interval span = arg_interval(self, 0, row);
    double divisor = arg_float(self, 1, row);
    if (divisor == 0)
        return fail_division_by_zero(self->err);
    return put_fractional_span(self, row, span.months / divisor, span.days / divisor,
                               (double)span.micros / divisor);
}

/* Carries whole units up, then borrows one back if the two parts differ in sign. */
static void carry(int64_t *units, int64_t *parts, int64_t parts_per_unit)
{
    *units += *parts / parts_per_unit;
    *parts %= parts_per_unit;
    int borrowed = (*units > 0 && *parts < 0) - (*units < 0 && *parts > 0);
    *units -= borrowed;
    *parts += borrowed * parts_per_unit;
}

enum { CARRY_HOURS = 1, CARRY_DAYS = 2 };

ROW_KERNEL(justify)
{
    interval span = arg_interval(self, 0, row);
    int64_t months = span.months, days = span.days, micros = span.micros;
    if (self->variant == (CARRY_HOURS | CARRY_DAYS)) {
        days += months * MONTH_DAYS;
        months = 0;
    }
    if (self->variant & CARRY_HOURS)
        carry(&days, &micros, DAY_US);
    if (self->variant & CARRY_DAYS)
        carry(&months, &days, MONTH_DAYS);
    return put_span(self, row, months, days, micros);
}

/* Field by field, borrowing a month at the length of the earlier time's month. */
ROW_KERNEL(age)
{
    int64_t today =
        floor_divide(local_time(self, TIMESTAMPTZ, self->shared->context->now_us), DAY_US) * DAY_US;
    const type_id type = self->node->args[0]->type.id;
    int64_t a = has_arg(self, 1) ? local_time(self, type, arg_int(self, 0, row)) : today;
    int64_t b = local_time(self, type, arg_int(self, self->node->arg_count - 1, row));
    if (time_is_infinite(a) || time_is_infinite(b))
        return fail_out_of_range(TIMESTAMP, self->err);
    civil_date from = civil_from_days(floor_divide(MIN(a, b), DAY_US));
    civil_date to = civil_from_days(floor_divide(MAX(a, b), DAY_US));
    int64_t micros = floor_modulo(MAX(a, b), DAY_US) - floor_modulo(MIN(a, b), DAY_US);
    int64_t days = to.day - from.day - (micros < 0);
    int64_t months = (to.year - from.year) * 12 + to.month - from.month - (days < 0);
    micros += micros < 0 ? DAY_US : 0;
    days += days < 0 ? days_in_month(from.year, from.month) : 0;
    int direction = a < b ? -1 : 1;
    return put_span(self, row, months * direction, days * direction, micros * direction);
}

ROW_KERNEL(is_finite)
{
    return put_bool(self, row,
                    self->node->args[0]->type.id == INTERVAL ||
                        !time_is_infinite(arg_int(self, 0, row)));
}

/* clang-format off */
#define PLUS_AND_MINUS(RESULT, A, B, kernel)                                                       \
    {"+", RESULT, {A, B}, .run = (kernel)},                                                        \
    {"+", RESULT, {B, A}, .run = (kernel), .variant = FLIPPED},                                    \
    {"-", RESULT, {A, B}, .run = (kernel), .variant = MINUS}
/* clang-format on */

const function time_arithmetic_functions[] = {
    PLUS_AND_MINUS(DATE, DATE, INT4, date_plus_days),
    PLUS_AND_MINUS(TIMESTAMP, DATE, INTERVAL, timestamp_plus_span_checked),
    PLUS_AND_MINUS(TIMESTAMP, TIMESTAMP, INTERVAL, timestamp_plus_span),
    PLUS_AND_MINUS(TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL, timestamp_plus_span),
    PLUS_AND_MINUS(TIME, TIME, INTERVAL, time_plus_span),
    {"+", TIMESTAMP, {DATE, TIME}, .run = date_plus_time},
    {"+", TIMESTAMP, {TIME, DATE}, .run = date_plus_time, .variant = FLIPPED},
    {"-", INT4, {DATE, DATE}, .run = date_minus_date},
    {"-", INTERVAL, {TIME, TIME}, .run = time_minus_time},
    {"-", INTERVAL, {TIMESTAMP, TIMESTAMP}, .run = timestamp_minus_timestamp},
    {"-", INTERVAL, {TIMESTAMPTZ, TIMESTAMPTZ}, .run = timestamp_minus_timestamp},
    {"+", INTERVAL, {INTERVAL, INTERVAL}, .run = span_plus_span},
    {"-", INTERVAL, {INTERVAL, INTERVAL}, .run = span_plus_span, .variant = MINUS},
    {"-", INTERVAL, {INTERVAL}, .run = negate_span},
    {"*", INTERVAL, {INTERVAL, FLOAT8}, .run = span_times_number},
    {"*", INTERVAL, {FLOAT8, INTERVAL}, .run = span_times_number, .variant = FLIPPED},
    {"/", INTERVAL, {INTERVAL, FLOAT8}, .run = span_over_number},
    {"justify_hours", INTERVAL, {INTERVAL}, .run = justify, .variant = CARRY_HOURS},
    {"justify_days", INTERVAL, {INTERVAL}, .run = justify, .variant = CARRY_DAYS},
    {"justify_interval", INTERVAL, {INTERVAL}, .run = justify, .variant = CARRY_HOURS | CARRY_DAYS},
    {"age", INTERVAL, {TIMESTAMP, TIMESTAMP}, .run = age},
    {"age", INTERVAL, {TIMESTAMPTZ, TIMESTAMPTZ}, .run = age},
    {"age", INTERVAL, {TIMESTAMP}, .run = age, .is_volatile = true},
    {"age", INTERVAL, {TIMESTAMPTZ}, .run = age, .is_volatile = true},
    {"isfinite", BOOL, {DATE}, .run = is_finite},
    {"isfinite", BOOL, {TIMESTAMP}, .run = is_finite},
    {"isfinite", BOOL, {TIMESTAMPTZ}, .run = is_finite},
    {"isfinite", BOOL, {INTERVAL}, .run = is_finite},
    {0},
};

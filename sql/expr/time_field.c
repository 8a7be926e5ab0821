/* Taking times apart and rounding them down: extract, date_part, date_trunc, date_bin, and the
 * change of zone that they go with. */
#include "base/calendar.h"
#include "base/decimal.h"
#include "base/scan.h"
#include "sql/expr/function.h"
#include "sql/expr/time_unit.h"
#include "sql/expr/zoned.h"

enum { EXTRACTING, TRUNCATING };

/* Those of a call's unit and zone that are constant. */
typedef struct {
    bool has_unit;
    time_unit unit;
    const time_zone *zone;
} constants;

static bool unit_applies(time_unit unit, type_id type, int purpose)
{
    if (purpose == TRUNCATING)
        return unit <= UNIT_MILLENNIUM && !(type == INTERVAL && unit == UNIT_WEEK);
    switch (type) {
    case DATE:
        return unit >= UNIT_DAY && unit != UNIT_TIMEZONE;
    case TIME:
        return unit <= UNIT_HOUR || unit == UNIT_EPOCH;
    case INTERVAL:
        return (unit <= UNIT_MILLENNIUM && unit != UNIT_WEEK) || unit == UNIT_EPOCH;
    default:
        return unit != UNIT_TIMEZONE || type == TIMESTAMPTZ;
    }
}

static bool read_unit(const expr *node, slice name, arena *memory, time_unit *unit, error *err)
{
    type_id type = node->args[1]->type.id;
    int purpose = node->function->variant;
    bool known = time_unit_find(name, unit);
    if (known && unit_applies(*unit, type, purpose))
        return true;
    known = known && (purpose == EXTRACTING || *unit <= UNIT_MILLENNIUM || *unit == UNIT_TIMEZONE);
    return error_set(err, known ? SQLSTATE_UNSUPPORTED : SQLSTATE_BAD_PARAMETER,
                     "unit \"%s\" not %s for type %s", slice_printable(name, 64, memory),
                     known ? "supported" : "recognized", type_table[type].name);
}

static bool prepare_unit(expr *node, arena *memory, error *err)
{
    const value *unit = constant_argument(node, 0);
    const value *zone = node->arg_count > 2 ? constant_argument(node, 2) : NULL;
    constants *found = ARENA_NEW(memory, constants);
    found->has_unit = unit != NULL;
    if (unit && !read_unit(node, string_slice(&unit->as_string), memory, &found->unit, err))
        return false;
    found->zone = zone ? time_zone_find(string_slice(&zone->as_string), err) : NULL;
    if (zone && !found->zone)
        return false;
    node->prepared = found;
    return true;
}

static inline bool arg_unit(call *self, uint32_t row, time_unit *unit)
{
    const constants *found = self->node->prepared;
    if (!found || !found->has_unit)
        return read_unit(self->node, arg_text(self, 0, row), self->memory, unit, self->err);
    *unit = found->unit;
    return true;
}

static inline const time_zone *arg_zone(call *self, uint32_t index, uint32_t row)
{
    const constants *found = self->node->prepared;
    return found && found->zone ? found->zone
                                : time_zone_find(arg_text(self, index, row), self->err);
}

/* As a numeric for extract, and as a double for date_part. */
static inline bool put_field(call *self, uint32_t row, decimal field)
{
    return self->out.type == NUMERIC ? put_decimal(self, row, field)
                                     : put_float(self, row, decimal_to_float(field));
}

static inline decimal clock_field(int64_t micros, time_unit unit)
{
    if (unit == UNIT_HOUR)
        return decimal_from_int(micros / HOUR_US);
    if (unit == UNIT_MINUTE)
        return decimal_from_int(micros % HOUR_US / MINUTE_US);
    return (decimal){micros % MINUTE_US, .scale = unit == UNIT_SECOND        ? 6
                                                  : unit == UNIT_MILLISECOND ? 3
                                                                             : 0};
}

/* Fields that only grow are infinite too; those that go round have no value. */
static bool put_infinite_field(call *self, uint32_t row, int64_t time, time_unit unit)
{
    if (unit < UNIT_YEAR || unit > UNIT_EPOCH)
        return put_null(self, row);
    return put_field(self, row,
                     (decimal){.kind = time > 0 ? DECIMAL_INFINITY : DECIMAL_MINUS_INFINITY});
}

ROW_KERNEL(field_of_date)
{
    time_unit unit;
    int64_t days = arg_int(self, 1, row);
    if (!arg_unit(self, row, &unit))
        return false;
    return time_is_infinite(days) ? put_infinite_field(self, row, days, unit)
                                  : put_field(self, row, decimal_from_int(date_field(days, unit)));
}

ROW_KERNEL(field_of_time)
{
    time_unit unit;
    int64_t time = arg_int(self, 1, row);
    return arg_unit(self, row, &unit) &&
           put_field(self, row,
                     unit == UNIT_EPOCH ? (decimal){time, .scale = 6} : clock_field(time, unit));
}

static decimal offset_field(slice name, int64_t offset_us)
{
    return decimal_from_int(slice_is_word(name, "timezone_hour")     ? offset_us / HOUR_US
                            : slice_is_word(name, "timezone_minute") ? offset_us / MINUTE_US % 60
                                                                     : offset_us / SECOND_US);
}

ROW_KERNEL(field_of_timestamp)
{
    time_unit unit;
    int64_t time = arg_int(self, 1, row);
    if (!arg_unit(self, row, &unit))
        return false;
    if (time_is_infinite(time))
        return put_infinite_field(self, row, time, unit);
    if (unit == UNIT_EPOCH)
        return put_field(self, row, (decimal){time, .scale = 6});
    const int64_t offset_us = local_time(self, self->node->args[1]->type.id, time) - time;
    if (unit == UNIT_TIMEZONE)
        return put_field(self, row, offset_field(arg_text(self, 0, row), offset_us));
    time += offset_us;
    if (unit <= UNIT_HOUR)
        return put_field(self, row, clock_field(floor_modulo(time, DAY_US), unit));
    decimal field = decimal_from_int(date_field(floor_divide(time, DAY_US), unit)), fraction;
    if (unit == UNIT_JULIAN && !(decimal_divide(decimal_from_int(floor_modulo(time, DAY_US)),
                                                decimal_from_int(DAY_US), &fraction, self->err) &&
                                 decimal_add(field, fraction, &field, self->err)))
        return false;
    return put_field(self, row, field);
}

/* For units from UNIT_MONTH to UNIT_MILLENNIUM. */
static int months_in(time_unit unit)
{
    static const int months[] = {1, 3, 12, 120, 1200, 12000};
    ASSERT(unit >= UNIT_MONTH && unit <= UNIT_MILLENNIUM);
    return months[unit - UNIT_MONTH];
}

static decimal interval_field(interval span, time_unit unit)
{
    if (unit <= UNIT_HOUR)
        return clock_field(span.micros, unit);
    if (unit == UNIT_EPOCH) {
        /* Each whole year has five and a quarter days more than its twelve months. */
        int128 extra_us = (int128)(span.months / 12) * (21 * DAY_US / 4);
        return (decimal){interval_length_us(span) + extra_us, .scale = 6};
    }
    return decimal_from_int(unit == UNIT_DAY       ? span.days
                            : unit == UNIT_MONTH   ? span.months % 12
                            : unit == UNIT_QUARTER ? span.months % 12 / 3 + 1
                                                   : span.months / months_in(unit));
}

ROW_KERNEL(field_of_interval)
{
    time_unit unit;
    return arg_unit(self, row, &unit) &&
           put_field(self, row, interval_field(arg_interval(self, 1, row), unit));
}

ROW_KERNEL(truncate_timestamp)
{
    time_unit unit;
    const time_zone *zone = has_arg(self, 2) ? arg_zone(self, 2, row) : self->node->zone;
    if ((has_arg(self, 2) && !zone) || !arg_unit(self, row, &unit))
        return false;
    int64_t time = arg_int(self, 1, row);
    if (time_is_infinite(time))
        return put_int(self, row, time);
    int64_t local = zone ? time_zone_to_local(zone, time) : time;
    /* Within a day the offset stays, so that an hour which comes twice is two hours. */
    if (unit < UNIT_DAY)
        return put_checked_int(self, row, time - floor_modulo(local, time_unit_us(unit)));
    int64_t midnight = date_truncate(floor_divide(local, DAY_US), unit) * DAY_US;
    return put_checked_int(self, row, zone ? time_zone_to_utc(zone, midnight) : midnight);
}

ROW_KERNEL(truncate_interval)
{
    time_unit unit;
    if (!arg_unit(self, row, &unit))
        return false;
    interval span = arg_interval(self, 1, row);
    span.micros -= unit < UNIT_DAY ? span.micros % time_unit_us(unit) : span.micros;
    if (unit > UNIT_DAY)
        span = (interval){.months = span.months - span.months % months_in(unit)};
    return put_interval(self, row, span);
}

static inline bool bin_one(call *self, uint32_t row)
{
    interval stride = arg_interval(self, 0, row);
    int64_t time = arg_int(self, 1, row), origin = arg_int(self, 2, row), distance;
    int128 stride_us = interval_length_us(stride);
    if (time_is_infinite(time))
        return put_int(self, row, time);
    if (time_is_infinite(origin))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "origin out of range");
    if (stride.months != 0)
        return error_set(self->err, SQLSTATE_UNSUPPORTED,
                         "timestamps cannot be binned into intervals containing months or years");
    if (stride_us <= 0)
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "stride must be greater than zero");
    if (stride_us > INT64_MAX || __builtin_sub_overflow(time, origin, &distance))
        return fail_out_of_range(INTERVAL, self->err);
    return put_checked_int(self, row,
                           origin + floor_divide(distance, (int64_t)stride_us) * stride_us);
}

/* Times mostly come in order, so with one stride and origin a row's bin is often the last row's. */
static void bin_timestamp(call *self)
{
    if (self->args[0].mask || !self->args[1].mask || self->args[2].mask || self->out.nulls) {
        each_row(self, bin_one);
        return;
    }
    const int128 stride_us = interval_length_us(arg_interval(self, 0, 0));
    const int64_t *times = self->args[1].data.ints, origin = arg_int(self, 2, 0);
    int64_t *bins = self->out.ints, start = 0, end = 0, distance;
    for (uint32_t row = 0; row < self->rows; row++) {
        if (times[row] >= start && times[row] < end) {
            bins[row] = start;
        } else if (!bin_one(self, row)) {
            call_fail(self, row);
        } else if (!time_is_infinite(times[row])) {
            start = bins[row];
            if (__builtin_add_overflow(start, stride_us, &end) ||
                __builtin_sub_overflow(end, origin, &distance))
                end = start;
        }
    }
}

static bool prepare_zone(expr *node, arena *memory, error *err)
{
    const value *name = constant_argument(node, 0);
    if (!name)
        return true;
    constants *found = ARENA_NEW(memory, constants);
    node->prepared = found;
    found->zone = time_zone_find(string_slice(&name->as_string), err);
    return found->zone != NULL;
}

ROW_KERNEL(at_named_zone)
{
    int64_t time = arg_int(self, 1, row);
    if (time_is_infinite(time))
        return put_int(self, row, time);
    const time_zone *zone = arg_zone(self, 0, row);
    return zone && put_checked_int(self, row,
                                   self->out.type == TIMESTAMP ? time_zone_to_local(zone, time)
                                                               : time_zone_to_utc(zone, time));
}

ROW_KERNEL(at_offset)
{
    interval offset = arg_interval(self, 0, row);
    int64_t time = arg_int(self, 1, row);
    if (time_is_infinite(time))
        return put_int(self, row, time);
    if (offset.months != 0 || offset.days != 0)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER,
                         "interval time zone must not include months or days");
    int128 shift = offset.micros / SECOND_US * SECOND_US;
    return put_checked_int(self, row, self->out.type == TIMESTAMP ? time + shift : time - shift);
}

/* clang-format off */
#define WITH_UNIT(name, RESULT, SOURCE, kernel, purpose)                                           \
    {name, RESULT, {TEXT, SOURCE}, .run = (kernel), .variant = (purpose), .prepare = prepare_unit}

const function time_field_functions[] = {
    WITH_UNIT("extract", NUMERIC, DATE, field_of_date, EXTRACTING),
    WITH_UNIT("extract", NUMERIC, TIME, field_of_time, EXTRACTING),
    WITH_UNIT("extract", NUMERIC, TIMESTAMP, field_of_timestamp, EXTRACTING),
    WITH_UNIT("extract", NUMERIC, TIMESTAMPTZ, field_of_timestamp, EXTRACTING),
    WITH_UNIT("extract", NUMERIC, INTERVAL, field_of_interval, EXTRACTING),
    WITH_UNIT("date_part", FLOAT8, TIME, field_of_time, EXTRACTING),
    WITH_UNIT("date_part", FLOAT8, TIMESTAMP, field_of_timestamp, EXTRACTING),
    WITH_UNIT("date_part", FLOAT8, TIMESTAMPTZ, field_of_timestamp, EXTRACTING),
    WITH_UNIT("date_part", FLOAT8, INTERVAL, field_of_interval, EXTRACTING),
    WITH_UNIT("date_trunc", TIMESTAMP, TIMESTAMP, truncate_timestamp, TRUNCATING),
    WITH_UNIT("date_trunc", INTERVAL, INTERVAL, truncate_interval, TRUNCATING),
    {"date_trunc", TIMESTAMPTZ, {TEXT, TIMESTAMPTZ, TEXT}, .run = truncate_timestamp,
     .variant = TRUNCATING, .optional = 1, .prepare = prepare_unit},
    {"date_bin", TIMESTAMP, {INTERVAL, TIMESTAMP, TIMESTAMP}, .run = bin_timestamp},
    {"date_bin", TIMESTAMPTZ, {INTERVAL, TIMESTAMPTZ, TIMESTAMPTZ}, .run = bin_timestamp},
    {"timezone", TIMESTAMP, {TEXT, TIMESTAMPTZ}, .run = at_named_zone, .prepare = prepare_zone},
    {"timezone", TIMESTAMPTZ, {TEXT, TIMESTAMP}, .run = at_named_zone, .prepare = prepare_zone},
    {"timezone", TIMESTAMP, {INTERVAL, TIMESTAMPTZ}, .run = at_offset},
    {"timezone", TIMESTAMPTZ, {INTERVAL, TIMESTAMP}, .run = at_offset},
    {0},
};
/* clang-format on */

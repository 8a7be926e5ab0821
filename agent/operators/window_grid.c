#include "agent/operators/window_grid.h"

#include <math.h>

#include "base/decimal.h"
#include "base/value_text.h"

/* Windows that come every hour or more often keep their length when the clocks change, and are
 * aligned by the offset that their zone had at the start of 2025. */
#define OFFSET_SAMPLE_US (INT64_C(1735689600) * SECOND_US)
/* Room at the ends of the range for a zone's offset, and for looking a day back. */
#define CALENDAR_MARGIN_US (4 * DAY_US)
/* Up to here a double holds every whole number. */
#define EXACT_DOUBLE (INT64_C(1) << 53)

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

static int64_t saturate(int128 number)
{
    return (int64_t)MAX(MIN(number, INT64_MAX), INT64_MIN);
}

static ruler ruler_new(const window_spec *spec, int64_t length_us, int64_t months, int64_t slide_us)
{
    ruler made = {.length_us = length_us,
                  .origin_us = spec->closing == CLOSE_BY_COUNT,
                  .months = (int32_t)months,
                  .zone = spec->zone};
    if (spec->zone && slide_us <= RULER_STEADY_US) {
        made.origin_us = OFFSET_SAMPLE_US - time_zone_to_local(spec->zone, OFFSET_SAMPLE_US);
        made.zone = NULL;
    }
    return made;
}

window_grid window_grid_new(const window_spec *spec, type_id time_type)
{
    ASSERT(spec->size_us >= spec->slide_us && spec->slide_us > 0);
    int64_t pane_us = greatest_common_divisor(spec->size_us, spec->slide_us);
    int64_t pane_months =
        spec->slide_months ? greatest_common_divisor(spec->size_months, spec->slide_months) : 0;
    int64_t least = -EXACT_DOUBLE, greatest = EXACT_DOUBLE;
    if (type_layout(time_type) != LAYOUT_FLOAT) {
        const type_info *range = &type_table[time_type == TYPE_NUMERIC ? TYPE_BIGINT : time_type];
        least = range->min;
        greatest = range->max;
    }
    int64_t reach_us = spec->size_us + (window_follows_calendar(spec) ? CALENDAR_MARGIN_US : 0);
    return (window_grid){.spec = spec,
                         .panes = ruler_new(spec, pane_us, pane_months, spec->slide_us),
                         .periods =
                             ruler_new(spec, spec->size_us, spec->size_months, spec->size_us),
                         .slide_panes = spec->slide_us / pane_us,
                         .size_panes = spec->size_us / pane_us,
                         /* INT64_MIN and INT64_MAX are not the numbers of windows. */
                         .earliest_us = MAX(least, INT64_MIN + 2) + reach_us,
                         .latest_us = MIN(greatest, INT64_MAX - 2) - reach_us};
}

static bool cumulates(const window_grid *self)
{
    return self->spec->shape == WINDOW_CUMULATE;
}

/* The first pane of the period that holds a pane, or of one that many periods later. */
static int64_t period_pane(const window_grid *self, int64_t pane, int64_t later)
{
    int64_t period = ruler_number(&self->periods, ruler_mark(&self->panes, pane)) + later;
    return ruler_number(&self->panes, ruler_mark(&self->periods, period) - 1) + 1;
}

int64_t window_grid_first_window(const window_grid *self, int64_t pane)
{
    if (cumulates(self) || self->size_panes == 1)
        return pane;
    int64_t first = floor_divide(pane - self->size_panes, self->slide_panes) + 1;
    return self->spec->closing == CLOSE_BY_COUNT ? MAX(first, 0) : first;
}

int64_t window_grid_first_pane(const window_grid *self, int64_t window)
{
    return cumulates(self) ? period_pane(self, window, 0) : window * self->slide_panes;
}

int64_t window_grid_end_pane(const window_grid *self, int64_t window)
{
    return cumulates(self) ? window + 1 : window * self->slide_panes + self->size_panes;
}

int64_t window_grid_start(const window_grid *self, int64_t window)
{
    return ruler_mark(&self->panes, window_grid_first_pane(self, window));
}

int64_t window_grid_end(const window_grid *self, int64_t window)
{
    return ruler_mark(&self->panes, window_grid_end_pane(self, window));
}

pane_position window_grid_locate(window_grid *self, int64_t time_us)
{
    for (const pane_position *each = self->recent; each < self->recent + RECENT_PANES; each++)
        if (time_us >= each->start_us && time_us < each->end_us)
            return *each;
    int64_t pane = ruler_number(&self->panes, time_us);
    return self->recent[self->next_recent++ % RECENT_PANES] = (pane_position){
               .pane = pane,
               .start_us = ruler_mark(&self->panes, pane),
               .end_us = ruler_mark(&self->panes, pane + 1),
               .first_window = window_grid_first_window(self, pane),
               .last_window = cumulates(self) ? period_pane(self, pane, 1) - 1
                                              : floor_divide(pane, self->slide_panes)};
}

int64_t window_grid_first_open(window_grid *self, int64_t watermark_us, int64_t delay_us)
{
    int128 time_us = (int128)watermark_us - delay_us;
    if (watermark_us == WATERMARK_NONE)
        return INT64_MIN;
    if (watermark_us == TIME_MAX || time_us > self->latest_us)
        return INT64_MAX;
    return time_us < self->earliest_us ? INT64_MIN
                                       : window_grid_locate(self, (int64_t)time_us).first_window;
}

int64_t window_grid_watermark(const window_grid *self, int64_t first_open)
{
    if (first_open == INT64_MIN)
        return WATERMARK_NONE;
    return first_open == INT64_MAX ? TIME_MAX : window_grid_end(self, first_open - 1);
}

/* The nearest that the type has to the decimal, so that a 0.3 lies in the window from 0.3. */
static double float_of(double units, double per_one, type_id type)
{
    return type == TYPE_REAL ? (float)(units / per_one) : units / per_one;
}

static int64_t units_of_float(double number, double per_one, type_id type)
{
    double units = floor(number * per_one);
    if (!(fabs(units) < (double)EXACT_DOUBLE))
        return TIME_MAX;
    return (int64_t)units + (float_of(units + 1, per_one, type) <= number) -
           (float_of(units, per_one, type) > number);
}

static int64_t units_of_decimal(decimal number, int32_t scale)
{
    error ignored;
    if (number.kind != DECIMAL_FINITE ||
        !decimal_round(number, scale, ROUND_DOWN, &number, &ignored))
        return TIME_MAX;
    return saturate(number.coefficient);
}

column window_times_of(const window_spec *spec, const column *values, uint32_t rows, arena *memory)
{
    if (type_layout(values->type) == LAYOUT_INT)
        return *values;
    column times = column_new(TYPE_BIGINT, rows, memory);
    times.nulls = values->nulls;
    double per_one = pow(10, spec->scale);
    for (uint32_t row = 0; row < rows; row++)
        times.ints[row] = values->type == TYPE_NUMERIC
                              ? units_of_decimal(values->decimals[row], spec->scale)
                              : units_of_float(values->floats[row], per_one, values->type);
    return times;
}

column window_values_of(const window_spec *spec, type_id type, int64_t *times, uint32_t rows,
                        arena *memory)
{
    if (type_layout(type) == LAYOUT_INT)
        return (column){.type = type, .ints = times};
    column values = column_new(type, rows, memory);
    double per_one = pow(10, spec->scale);
    for (uint32_t row = 0; row < rows; row++) {
        if (type == TYPE_NUMERIC)
            values.decimals[row] = (decimal){times[row], spec->scale, DECIMAL_FINITE};
        else
            values.floats[row] = float_of((double)times[row], per_one, type);
    }
    return values;
}

int64_t window_delay(const plan_node *aggregate)
{
    bool grows = aggregate->aggregate.emit == EMIT_CHANGES;
    return saturate((int128)aggregate->aggregate.window.time_lag_us +
                    (grows ? aggregate->aggregate.allowed_lateness_us : 0));
}

static bool follows_watermark(const plan_node *aggregate)
{
    const window_spec *spec = &aggregate->aggregate.window;
    return aggregate->aggregate.emit != EMIT_AT_END && spec->closing == CLOSE_BY_WATERMARK &&
           aggregate->input->schema.fields[spec->time_column].is_event_time;
}

int64_t window_progress(const plan_node *aggregate, const batch *rows)
{
    if (aggregate->aggregate.window.closing == CLOSE_BY_ARRIVAL &&
        aggregate->aggregate.emit != EMIT_AT_END)
        return rows->header.commit_time_us;
    return follows_watermark(aggregate) ? rows->header.watermark_us : WATERMARK_NONE;
}

const int64_t *window_marks(const plan_node *aggregate, const batch *rows)
{
    return follows_watermark(aggregate) ? rows->behind : NULL;
}

void window_reject_timeless(stage *owner, const batch *rows, uint32_t row, uint32_t time_column)
{
    if (!stage_is_continuous(owner) || batch_deletes(rows, row))
        return;
    const column *times = &rows->columns[time_column];
    const char *fault = "too near the end of its type's range";
    if (column_is_null(times, row))
        fault = "NULL";
    else if (type_layout(times->type) != LAYOUT_INT)
        fault = "too large, or not a number";
    else if (type_is_timestamp(times->type) &&
             (times->ints[row] == TIME_MIN || times->ints[row] == TIME_MAX))
        fault = "infinite";
    owner->context->statistics.failed_events++;
    stage_reject(owner, rows, row,
                 arena_printf(stage_memory(owner), "the row is in no window, because %s is %s",
                              rows->schema->fields[time_column].name, fault));
}

void window_reject_late(stage *owner, const batch *rows, uint32_t row, const char *cause,
                        int64_t end_us)
{
    if (!owner->context->host.reject)
        return;
    const window_spec *spec = &owner->node->aggregate.window;
    type_id type = rows->schema->fields[spec->time_column].type.id;
    column ends = window_values_of(spec, type, &end_us, 1, stage_memory(owner));
    value end = column_get(&ends, 0);
    buffer reason = {0};
    buffer_printf(&reason, "the row is late: %s, ", cause);
    value_format(type, &end, &reason);
    stage_reject(owner, rows, row, buffer_string(&reason));
    buffer_free(&reason);
}

#include "agent/operators/window_grid.h"

#include "base/calendar.h"

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

static int64_t saturate(int128 number)
{
    return (int64_t)MAX(MIN(number, INT64_MAX), INT64_MIN);
}

window_grid window_grid_new(const window_spec *spec, type_id time_type)
{
    ASSERT(spec->size_us > 0 && spec->slide_us > 0);
    const type_info *range = &type_table[time_type];
    int64_t reach_us = MAX(spec->size_us, spec->slide_us);
    return (window_grid){.size_us = spec->size_us,
                         .slide_us = spec->slide_us,
                         .pane_us = greatest_common_divisor(spec->size_us, spec->slide_us),
                         .earliest_us = saturate((int128)range->min + reach_us),
                         .latest_us = saturate((int128)range->max - reach_us)};
}

pane_position window_grid_locate(const window_grid *self, int64_t time_us)
{
    int64_t pane = floor_divide(time_us, self->pane_us);
    pane_position result = {pane, pane * self->pane_us, pane, pane};
    if (self->size_us != self->slide_us) {
        result.first_window = floor_divide(time_us - self->size_us, self->slide_us) + 1;
        result.last_window = floor_divide(time_us, self->slide_us);
    }
    return result;
}

int64_t window_grid_first_open(const window_grid *self, int64_t watermark_us, int64_t delay_us)
{
    if (watermark_us == TIME_MAX)
        return INT64_MAX;
    int64_t latest_start_us = saturate((int128)watermark_us - delay_us - self->size_us);
    if (watermark_us == WATERMARK_NONE || latest_start_us == INT64_MIN)
        return INT64_MIN;
    return saturate((int128)floor_divide(latest_start_us, self->slide_us) + 1);
}

int64_t window_grid_end(const window_grid *self, int64_t window)
{
    return saturate((int128)window * self->slide_us + self->size_us);
}

void window_reject_timeless(stage *owner, const batch *rows, uint32_t row, uint32_t time_column)
{
    if (!stage_is_continuous(owner) || batch_deletes(rows, row))
        return;
    const column *times = &rows->columns[time_column];
    const char *fault = "too near the end of its type's range";
    if (column_is_null(times, row))
        fault = "NULL";
    else if (times->ints[row] == TIME_MIN || times->ints[row] == TIME_MAX)
        fault = "infinite";
    owner->context->statistics.failed_events++;
    stage_reject(owner, rows, row,
                 arena_printf(stage_memory(owner), "the row is in no window, because %s is %s",
                              rows->schema->fields[time_column].name, fault));
}

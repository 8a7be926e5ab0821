#include "agent/runtime/rhythm/extent.h"

#include "agent/runtime/edits.h"

schema extent_fields(arena *memory)
{
    const field ends[] = {field_valid_from, field_valid_to};
    return (schema){arena_copy(memory, ends, sizeof ends), COUNT_OF(ends)};
}

/* `last` is the interval that was added last, which the next time is likely to be in too. */
static void add_edge(extent *self, const ruler *marks, int64_t time_us, period *last)
{
    if (period_contains(*last, time_us) || !rhythm_reaches(time_us))
        return;
    const int64_t number = ruler_number(marks, time_us);
    *last = rhythm_interval(marks, number);
    span_set_add(&self->edges, (span){number, number + 1});
}

void extent_add(extent *self, const rhythm *beat, const ruler *marks, const batch *versions)
{
    const period_columns periods = edits_periods(versions);
    period last_start = {0}, last_end = {0};
    for (uint32_t row = 0; row < versions->rows; row++) {
        const period valid = edits_period(periods, row, TIME_MIN);
        const bool is_open = valid.to_us > 0 && !rhythm_reaches(valid.to_us);
        if (batch_deletes(versions, row)) {
            self->open_versions -= is_open;
            continue;
        }
        self->open_versions += is_open;
        add_edge(self, marks, valid.from_us, &last_start);
        if (!is_open)
            add_edge(self, marks, valid.to_us - 1, &last_end);
    }
    span_set_bridge(&self->edges, (uint64_t)rhythm_max_gap(beat));
}

void extent_complete(extent *self, const rhythm *beat, const ruler *marks, int64_t present_us)
{
    const int64_t present = ruler_number(marks, present_us);
    if (self->open_versions > 0)
        span_set_add(&self->edges, (span){present, present + 1});
    span_set_bridge(&self->edges, (uint64_t)rhythm_max_gap(beat));
}

#include "agent/operators/joins/admission.h"

#include "base/value_text.h"
#include "sql/plan/special/stream_join.h"

/* One pushed batch. */
typedef struct {
    stage *join;
    const stream_join *plan;
    input_side side;
    const batch *rows;
    const batch *shown; /* the same without operands that repeat a column or have no name */
    int64_t bound_us;
} admission;

static const batch *to_show(const batch *rows, uint32_t operands, arena *memory)
{
    const schema *all = rows->schema;
    schema *fields = ARENA_NEW(memory, schema);
    fields->fields = ARENA_ARRAY(memory, field, all->count);
    batch *shown = arena_copy(memory, rows, sizeof *rows);
    shown->schema = fields;
    shown->columns = ARENA_ARRAY(memory, column, all->count);
    for (uint32_t i = 0; i < all->count; i++) {
        const char *name = all->fields[i].name;
        const schema later = {all->fields + i + 1, all->count - i - 1};
        if (i < operands && (name[0] == '?' || schema_find(&later, name) >= 0))
            continue;
        shown->columns[fields->count] = rows->columns[i];
        fields->fields[fields->count++] = all->fields[i];
    }
    return shown;
}

/* Why a row that is not late has no place, or NULL. */
static const char *find_fault(const admission *self, uint32_t row)
{
    const column *columns = self->rows->columns;
    if (column_is_null(columns, row))
        return "NULL";
    const int64_t time_us = columns->ints[row];
    if (time_us == TIME_MIN || time_us == TIME_MAX)
        return "infinite";
    VECTOR_EACH (each, self->plan->assumed[self->side]) {
        const column *other = &columns[each->operand];
        if (!column_is_null(other, row) &&
            (other->ints[row] < time_add(time_us, each->gap.least_us) ||
             other->ints[row] > time_add(time_us, each->gap.most_us)))
            return arena_printf(stage_memory(self->join),
                                "further from %s than the view's windows are long; bound the "
                                "other side's time by one of the two alone",
                                self->rows->schema->fields[each->operand].name);
    }
    return NULL;
}

static bool admits(const admission *self, uint32_t row)
{
    pipeline_stats *statistics = &self->join->context->statistics;
    const column *times = self->rows->columns;
    const char *name = self->rows->schema->fields[0].name;
    if (column_is_null(times, row) && !join_keeps_side(self->plan->kind, self->side))
        return false;
    const char *fault = find_fault(self, row);
    int64_t bound_us = self->bound_us;
    if (self->rows->behind)
        bound_us =
            MAX(bound_us, time_add(self->rows->behind[row], -self->plan->lag_us[self->side]));
    if (!fault && times->ints[row] >= bound_us)
        return true;

    buffer reason = {0};
    if (fault) {
        statistics->failed_events++;
        buffer_printf(&reason, "the row has no place in the join, because %s is %s", name, fault);
    } else {
        statistics->late_events++;
        buffer_printf(&reason, "the row is late: the watermark had closed the join to %s before ",
                      name);
        value_format(times->type, &(value){.as_int = bound_us}, &reason);
    }
    stage_reject(self->join, self->shown, row, buffer_string(&reason));
    buffer_free(&reason);
    return false;
}

VECTORISED static bool all_finite_from(const int64_t *times, uint32_t count, int64_t least_us)
{
    uint64_t outside = 0;
    for (uint32_t i = 0; i < count; i++)
        outside |= (uint64_t)(times[i] < least_us) | (uint64_t)(times[i] == TIME_MAX);
    return outside == 0;
}

const batch *join_admit(stage *join, input_side side, const batch *rows, int64_t bound_us)
{
    const stream_join *settings = join->node->special.settings;
    if (!rows->behind && !rows->columns[0].nulls && settings->assumed[side].count == 0 &&
        all_finite_from(rows->columns[0].ints, rows->rows, MAX(bound_us, TIME_MIN + 1)))
        return rows;
    arena *memory = stage_memory(join);
    const batch *shown = to_show(rows, join->node->special.sides[side].operands, memory);
    const admission self = {join, settings, side, rows, shown, bound_us};
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++)
        if (admits(&self, row))
            kept[count++] = row;
    return count == rows->rows ? rows : batch_take(rows, kept, count, memory);
}

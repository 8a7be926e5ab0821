/* PLAN_AGGREGATE under EMIT_EACH_BATCH: sums up each batch by itself, and keeps nothing.
 *
 * Where windows follow, a row that they may reject stays a group of its own, with its `behind`. So
 * what is late or has no time is still counted and reported row by row. */
#include "agent/operators/aggregation.h"

typedef struct {
    stage base;
    aggregation work;
    int time_key;     /* or -1 */
    group_spec alone; /* the same calls, by the row's number */
} partial_aggregate;

static void partial_init(stage *base)
{
    static field number = {.id = 1, .name = "", .type = {.id = TYPE_BIGINT}};
    partial_aggregate *self = (partial_aggregate *)base;
    aggregation_init(&self->work, base);
    self->alone = self->work.spec;
    self->alone.keys = (schema){&number, 1};
    const int last = (int)self->work.spec.keys.count - 1;
    self->time_key = last >= 0 && base->node->schema.fields[last].is_event_time ? last : -1;
}

static bool emit_together(partial_aggregate *self, const batch *evaluated,
                          const batch_header *header)
{
    group_set *groups = group_set_new(&self->work.spec);
    group_set_add(groups, evaluated, stage_memory(&self->base));
    const bool ok =
        aggregation_emit_groups(&self->work, groups, 0, group_set_count(groups), NULL, header);
    group_set_destroy(&groups);
    return ok;
}

static bool emit_each_alone(partial_aggregate *self, const batch *evaluated)
{
    stage *base = &self->base;
    arena *memory = stage_memory(base);
    batch *numbers = batch_new(&self->alone.keys, evaluated->rows, memory);
    for (uint32_t row = 0; row < evaluated->rows; row++)
        numbers->columns[0].ints[row] = row;
    group_set *groups = group_set_new(&self->alone);
    const uint32_t *own = group_set_resolve(groups, numbers, memory);
    group_set_accumulate(groups, evaluated, own, memory);

    const uint32_t keys = self->work.spec.keys.count;
    evaluation outcome = stage_evaluation(base);
    batch *result = stage_output_for(base, evaluated, NULL, evaluated->rows);
    memcpy(result->columns, evaluated->columns, keys * sizeof(column));
    group_set_results(groups, own, evaluated->rows, result->columns + keys, &outcome);
    group_set_destroy(&groups);
    return stage_emit_checked(base, result, &outcome);
}

static bool is_doubtful(const batch *rows, const column *times, uint32_t row)
{
    return (rows->behind && rows->behind[row] != WATERMARK_NONE) || column_is_null(times, row) ||
           times->ints[row] == TIME_MIN || times->ints[row] == TIME_MAX;
}

static bool partial_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    partial_aggregate *self = (partial_aggregate *)base;
    arena *memory = stage_memory(base);
    const batch *found = rows->rows > 0 ? aggregation_evaluate(&self->work, &rows) : rows;
    if (!found || found->rows == 0)
        return found && stage_emit_nothing(base, &rows->header);
    if (self->time_key < 0)
        return emit_together(self, found, &rows->header);

    batch evaluated = *found;
    evaluated.behind = rows->behind;
    const column *times = &evaluated.columns[self->time_key];
    uint32_t doubtful = 0;
    for (uint32_t row = 0; row < rows->rows; row++)
        doubtful += is_doubtful(rows, times, row);
    if (doubtful == 0)
        return emit_together(self, &evaluated, &rows->header);

    const uint32_t sound = rows->rows - doubtful;
    uint32_t *order = ARENA_ARRAY(memory, uint32_t, rows->rows), next[] = {0, sound};
    for (uint32_t row = 0; row < rows->rows; row++)
        order[next[is_doubtful(rows, times, row)]++] = row;
    batch_header before = rows->header;
    before.watermark_us = base->watermark_us;
    return (sound == 0 ||
            emit_together(self, batch_take(&evaluated, order, sound, memory), &before)) &&
           emit_each_alone(self, batch_take(&evaluated, order + sound, doubtful, memory));
}

const operator_kind partial_aggregate_operator = {
    .size = sizeof(partial_aggregate), .init = partial_init, .push = partial_push};

/* PLAN_AGGREGATE under EMIT_EACH_BATCH: sums up each batch by itself, and keeps nothing.
 *
 * Where windows follow, a row that they may reject stays a group of its own, with its `behind`. So
 * what is late or has no time is still counted and reported row by row. */
#include "agent/operators/aggregation.h"
#include "agent/operators/cells.h"

/* A batch whose rows fall into more runs of one pane is grouped by pane like any other key. */
#define MAX_PANE_RUNS 4

typedef struct {
    stage base;
    aggregation work;
    int time_key;       /* or -1 */
    group_spec alone;   /* the same calls, by the row's number */
    group_spec in_pane; /* and by the keys other than the time, which is quicker to look up */
    uint32_t last_groups;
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
    self->in_pane = self->work.spec;
    self->in_pane.keys.count -= self->time_key >= 0;
}

static group_set *group(partial_aggregate *self, const group_spec *spec, const batch *evaluated)
{
    group_set *groups = group_set_new(spec);
    key_table_expect(&groups->table, MIN(self->last_groups, evaluated->rows));
    group_set_add(groups, evaluated, stage_memory(&self->base));
    self->last_groups = group_set_count(groups);
    return groups;
}

static bool emit_together(partial_aggregate *self, const batch *evaluated,
                          const batch_header *header)
{
    group_set *groups = group(self, &self->work.spec, evaluated);
    const bool ok =
        aggregation_emit_groups(&self->work, groups, 0, group_set_count(groups), NULL, header);
    group_set_destroy(&groups);
    return ok;
}

static bool emit_pane(partial_aggregate *self, const batch *evaluated, const batch_header *header)
{
    stage *base = &self->base;
    group_set *groups = group(self, &self->in_pane, evaluated);
    const uint32_t count = group_set_count(groups), time_key = (uint32_t)self->time_key;
    evaluation outcome = stage_evaluation(base);
    batch *result = stage_output(base, header, count);
    const uint32_t *all = row_numbers(0, count, outcome.memory);
    row_store_take(&groups->table.keys, all, count, result->columns, outcome.memory);
    const column *times = &evaluated->columns[time_key];
    const value pane = column_get(times, 0);
    result->columns[time_key] = column_repeat(times->type, &pane, count, outcome.memory);
    group_set_results(groups, all, count, result->columns + time_key + 1, &outcome);
    const bool ok = stage_emit_checked(base, result, &outcome);
    group_set_destroy(&groups);
    return ok;
}

/* All the rows have a time. */
static bool emit_by_panes(partial_aggregate *self, const batch *evaluated,
                          const batch_header *header)
{
    const int64_t *panes = evaluated->columns[self->time_key].ints;
    uint32_t starts[MAX_PANE_RUNS + 1] = {0}, runs = 1;
    for (uint32_t row = 1; row < evaluated->rows; row++) {
        if (panes[row] == panes[row - 1])
            continue;
        if (runs == MAX_PANE_RUNS)
            return emit_together(self, evaluated, header);
        starts[runs++] = row;
    }
    starts[runs] = evaluated->rows;
    batch_header before = *header;
    before.watermark_us = self->base.watermark_us;
    for (uint32_t run = 0; run < runs; run++)
        if (!emit_pane(self,
                       batch_slice(evaluated, starts[run], starts[run + 1] - starts[run],
                                   stage_memory(&self->base)),
                       run + 1 < runs ? &before : header))
            return false;
    return true;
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
        return emit_by_panes(self, &evaluated, &rows->header);

    const uint32_t sound = rows->rows - doubtful;
    uint32_t *order = ARENA_ARRAY(memory, uint32_t, rows->rows), next[] = {0, sound};
    for (uint32_t row = 0; row < rows->rows; row++)
        order[next[is_doubtful(rows, times, row)]++] = row;
    batch_header before = rows->header;
    before.watermark_us = base->watermark_us;
    return (sound == 0 ||
            emit_by_panes(self, batch_take(&evaluated, order, sound, memory), &before)) &&
           emit_each_alone(self, batch_take(&evaluated, order + sound, doubtful, memory));
}

const operator_kind partial_aggregate_operator = {
    .size = sizeof(partial_aggregate), .init = partial_init, .push = partial_push};

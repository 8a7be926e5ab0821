/* PLAN_AGGREGATE without windows: one set of groups. */
#include "agent/operators/aggregation.h"

typedef struct {
    stage base;
    aggregation work;
    group_set *groups;
    uint32_t next_group;
} aggregate_stage;

static const batch_header no_header = {.watermark_us = WATERMARK_NONE};

static void aggregate_init(stage *base)
{
    aggregate_stage *self = (aggregate_stage *)base;
    aggregation_init(&self->work, base);
    self->groups = group_set_new(&self->work.spec);
}

static void aggregate_release(stage *base)
{
    group_set_destroy(&((aggregate_stage *)base)->groups);
}

static bool aggregate_start(stage *base)
{
    aggregate_stage *self = (aggregate_stage *)base;
    if (!self->work.spec.keeps_empty)
        return true;
    key_table_resolve(&self->groups->table, NULL, 1, stage_memory(base));
    return base->node->aggregate.emit != EMIT_CHANGES ||
           aggregation_emit_groups(&self->work, self->groups, 0, 1, NULL, &no_header);
}

static bool aggregate_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    aggregate_stage *self = (aggregate_stage *)base;
    if (rows->rows == 0)
        return true;
    const batch *evaluated = aggregation_evaluate(&self->work, &rows);
    if (!evaluated)
        return false;
    if (base->node->aggregate.emit == EMIT_CHANGES)
        return aggregation_emit_changes(&self->work, self->groups, evaluated, NULL);
    group_set_add(self->groups, evaluated, stage_memory(base));
    return true;
}

static void aggregate_finish(stage *self)
{
    self->pending = self->node->aggregate.emit != EMIT_CHANGES;
}

static bool aggregate_resume(stage *base)
{
    aggregate_stage *self = (aggregate_stage *)base;
    uint32_t first = self->next_group, total = group_set_count(self->groups);
    uint32_t count = MIN(total - first, BATCH_ROWS);
    self->next_group += count;
    base->pending = self->next_group < total;
    return aggregation_emit_groups(&self->work, self->groups, first, count, NULL, &no_header);
}

static void aggregate_save(const stage *base, state_writer *out)
{
    group_set_save(((const aggregate_stage *)base)->groups, out);
}

static void aggregate_load(stage *base, state_reader *in)
{
    group_set_load(((aggregate_stage *)base)->groups, in);
}

const operator_kind aggregate_operator = {.size = sizeof(aggregate_stage),
                                          .init = aggregate_init,
                                          .release = aggregate_release,
                                          .start = aggregate_start,
                                          .push = aggregate_push,
                                          .finish = aggregate_finish,
                                          .resume = aggregate_resume,
                                          .save = aggregate_save,
                                          .load = aggregate_load};

/* PLAN_LIMIT. */
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    int64_t skipped;
} limit_stage;

static uint64_t rows_wanted(const stage *self)
{
    int64_t count = self->node->limit.count;
    return count < 0 ? UINT64_MAX : (uint64_t)count - self->rows_given;
}

static bool limit_start(stage *self)
{
    self->ended = rows_wanted(self) == 0;
    return true;
}

static bool limit_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    limit_stage *self = (limit_stage *)base;
    uint32_t first = (uint32_t)MIN(base->node->limit.offset - self->skipped, rows->rows);
    uint32_t count = (uint32_t)MIN(rows_wanted(base), rows->rows - first);
    self->skipped += first;
    base->ended = count == rows_wanted(base);

    batch *result = batch_slice(rows, first, count, stage_memory(base));
    result->schema = &base->node->schema;
    return stage_emit(base, result);
}

static void limit_save(const stage *base, state_writer *out)
{
    state_write_int(out, ((const limit_stage *)base)->skipped);
}

static void limit_load(stage *base, state_reader *in)
{
    ((limit_stage *)base)->skipped = state_read_int(in);
}

const operator_kind limit_operator = {.size = sizeof(limit_stage),
                                      .start = limit_start,
                                      .push = limit_push,
                                      .save = limit_save,
                                      .load = limit_load};

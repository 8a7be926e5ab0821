/* The two operators of sql/plan/special/recursion.h. The pipeline resumes the working rows only
 * when nothing above them is pending, so a queue that is empty then stays empty. */
#include "sql/plan/special/recursion.h"

#include "agent/operators/key_table.h"
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    key_table seen; /* every row so far, if repeats are dropped */
    /* The queue is the rows of this round from `next_row` on, and then those of the next. */
    row_store this_round, next_round;
    uint32_t next_row;
} recursion_stage;

static void recursion_init(stage *base)
{
    recursion_stage *self = (recursion_stage *)base;
    key_table_init(&self->seen, &base->node->schema, stage_meter(base));
    row_store_init(&self->this_round, &base->node->schema, stage_meter(base));
    row_store_init(&self->next_round, &base->node->schema, stage_meter(base));
}

static void recursion_release(stage *base)
{
    recursion_stage *self = (recursion_stage *)base;
    key_table_release(&self->seen);
    row_store_release(&self->this_round);
    row_store_release(&self->next_round);
}

/* Groups are numbered as they first come, so a row is new if it has the next number. */
static const batch *without_repeats(recursion_stage *self, const batch *rows)
{
    arena *memory = stage_memory(&self->base);
    uint32_t known = key_table_count(&self->seen), count = 0;
    const uint32_t *groups = key_table_resolve(&self->seen, rows->columns, rows->rows, memory);
    uint32_t *fresh = ARENA_ARRAY(memory, uint32_t, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++)
        if (groups[row] == known + count)
            fresh[count++] = row;
    return batch_take(rows, fresh, count, memory);
}

static bool recursion_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    recursion_stage *self = (recursion_stage *)base;
    error *err = base->context->call.err;
    if (!row_store_check_room(&self->seen.keys, rows->rows, err) ||
        !row_store_check_room(&self->next_round, rows->rows, err))
        return false;
    if (rows->rows > 0 && recursion_drops_repeats(base->node->special.settings))
        rows = without_repeats(self, rows);
    if (rows->rows == 0)
        return true;
    row_store_append_rows(&self->next_round, rows->columns, NULL, rows->rows);
    batch *result = stage_output(base, &rows->header, rows->rows);
    result->columns = rows->columns;
    return stage_emit(base, result);
}

const operator_kind recursion_operator = {.size = sizeof(recursion_stage),
                                          .init = recursion_init,
                                          .release = recursion_release,
                                          .push = recursion_push};

static void start_next_round(recursion_stage *self)
{
    row_store_release(&self->this_round);
    self->this_round = self->next_round;
    self->next_row = 0;
    row_store_init(&self->next_round, &self->base.node->schema, stage_meter(&self->base));
}

/* Its input is one row of no columns, whose end sets it going. */
static bool working_rows_push(stage *self, input_side side, const batch *rows)
{
    (void)self, (void)side, (void)rows;
    return true;
}

static void working_rows_finish(stage *self)
{
    self->pending = true;
}

static bool working_rows_resume(stage *self)
{
    stage *above = self->parent;
    while (above->kind != &recursion_operator)
        above = above->parent;
    recursion_stage *loop = (recursion_stage *)above;
    if (loop->next_row == loop->this_round.count)
        start_next_round(loop);
    uint32_t count = MIN(loop->this_round.count - loop->next_row, BATCH_ROWS);
    self->pending = count > 0;
    if (count == 0)
        return true;
    uint32_t *rows = ARENA_ARRAY(stage_memory(self), uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = loop->next_row++;
    batch *result = stage_output(self, &(batch_header){.watermark_us = WATERMARK_NONE}, count);
    row_store_take(&loop->this_round, rows, count, result->columns, stage_memory(self));
    return stage_emit(self, result);
}

const operator_kind working_rows_operator = {.size = sizeof(stage),
                                             .push = working_rows_push,
                                             .finish = working_rows_finish,
                                             .resume = working_rows_resume};

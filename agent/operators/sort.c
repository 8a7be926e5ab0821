/* PLAN_SORT. Under a limit it now and then throws away all but the rows that can still be wanted,
 * and from then on admits only those that sort before the last of them. */
#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/operator.h"
#include "agent/operators/row_store.h"

typedef struct {
    stage base;
    row_store rows; /* equal ones lie in the order they came */
    bool trimmed;   /* the first `keep` rows are sorted, and no row after the last can be wanted */
    uint32_t *sorted; /* the row numbers in order, or NULL */
    uint32_t next_row;
} sort_stage;

static void sort_init(stage *base)
{
    row_store_init(&((sort_stage *)base)->rows, &base->node->input->schema, stage_meter(base));
}

static void sort_release(stage *base)
{
    sort_stage *self = (sort_stage *)base;
    if (self->sorted)
        metered_free(stage_meter(base), self->sorted, self->rows.count * sizeof *self->sorted);
    self->sorted = NULL;
    row_store_release(&self->rows);
}

static int compare_rows(const void *a, const void *b, void *context)
{
    const sort_stage *self = context;
    const column *columns = self->rows.columns;
    uint32_t row_a = *(const uint32_t *)a, row_b = *(const uint32_t *)b;
    int order = rows_order(&self->base.node->sort.order, columns, row_a, columns, row_b);
    return order != 0 ? order : (row_a > row_b) - (row_a < row_b);
}

static void sort_rows(sort_stage *self)
{
    self->sorted =
        metered_zeroed(stage_meter(&self->base), self->rows.count * sizeof *self->sorted);
    for (uint32_t row = 0; row < self->rows.count; row++)
        self->sorted[row] = row;
    qsort_r(self->sorted, self->rows.count, sizeof *self->sorted, compare_rows, self);
}

static void trim(sort_stage *self, uint32_t keep)
{
    sort_rows(self);
    row_store kept;
    row_store_init(&kept, &self->base.node->input->schema, stage_meter(&self->base));
    row_store_append_rows(&kept, self->rows.columns, self->sorted, keep);
    sort_release(&self->base);
    self->rows = kept;
    self->trimmed = true;
}

static bool sort_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    sort_stage *self = (sort_stage *)base;
    int64_t keep = base->node->sort.keep;
    if (keep == 0)
        return true;
    if (!row_store_check_room(&self->rows, rows->rows, base->context->call.err))
        return false;

    uint32_t *admitted = NULL, count = rows->rows;
    if (self->trimmed) {
        admitted = ARENA_ARRAY(stage_memory(base), uint32_t, rows->rows);
        count = 0;
        for (uint32_t row = 0; row < rows->rows; row++) {
            admitted[count] = row;
            count += rows_order(&base->node->sort.order, rows->columns, row, self->rows.columns,
                                (uint32_t)keep - 1) < 0;
        }
    }
    row_store_append_rows(&self->rows, rows->columns, admitted, count);
    if (keep > 0 && self->rows.count / 2 >= MAX(keep, BATCH_ROWS / 2))
        trim(self, (uint32_t)keep);
    return true;
}

static void sort_finish(stage *base)
{
    sort_stage *self = (sort_stage *)base;
    base->pending = self->rows.count > 0;
    if (base->pending)
        sort_rows(self);
}

static bool sort_resume(stage *base)
{
    sort_stage *self = (sort_stage *)base;
    int64_t keep = base->node->sort.keep;
    uint32_t total = keep < 0 ? self->rows.count : (uint32_t)MIN(keep, self->rows.count);
    uint32_t count = MIN(total - self->next_row, BATCH_ROWS);
    batch *result = stage_output(base, &(batch_header){.watermark_us = WATERMARK_NONE}, count);
    row_store_take(&self->rows, self->sorted + self->next_row, count, result->columns,
                   stage_memory(base));
    self->next_row += count;
    base->pending = self->next_row < total;
    return stage_emit(base, result);
}

const operator_kind sort_operator = {.size = sizeof(sort_stage),
                                     .init = sort_init,
                                     .release = sort_release,
                                     .push = sort_push,
                                     .finish = sort_finish,
                                     .resume = sort_resume};

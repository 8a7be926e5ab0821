/* PLAN_UPDATE. */
#include "agent/operators/changes.h"
#include "agent/operators/operator.h"

static bool update_push(stage *self, input_side side, const batch *rows)
{
    (void)side;
    uint32_t width = self->node->schema.count;
    const column *is_update = &rows->columns[2 * width];
    change_list changes = change_list_new(rows->rows, stage_memory(self));
    for (uint32_t row = 0; row < rows->rows; row++)
        change_list_add(&changes, row, is_update->bools[row] && !column_is_null(is_update, row),
                        true);

    batch *result = stage_output(self, &rows->header, 0);
    change_list_fill(&changes, rows->columns, rows->columns + width, result, stage_memory(self));
    return stage_emit(self, result);
}

const operator_kind update_operator = {.size = sizeof(stage), .push = update_push};

/* PLAN_VALUES. */
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    uint32_t next_row;
} values_stage;

static bool values_start(stage *self)
{
    self->pending = self->finishing = true;
    return true;
}

static value evaluate_cell(const expr *cell, uint32_t row, evaluation *outcome)
{
    if (cell->kind == EXPR_CONSTANT)
        return cell->constant;
    static const schema no_fields;
    size_t earlier = outcome->failures.count;
    column result = expr_evaluate(cell, &(batch){.schema = &no_fields, .rows = 1}, outcome);
    for (size_t i = earlier; i < outcome->failures.count; i++)
        outcome->failures.items[i].row = row;
    return outcome->failures.count > earlier ? VALUE_NULL : column_get(&result, 0);
}

static bool values_resume(stage *base)
{
    values_stage *self = (values_stage *)base;
    const plan_node *node = base->node;
    uint32_t width = node->schema.count;
    uint32_t count = MIN(node->values.rows - self->next_row, BATCH_ROWS);
    batch *result = batch_new(&node->schema, count, stage_memory(base));
    evaluation outcome = stage_evaluation(base);
    for (uint32_t row = 0; row < count; row++, self->next_row++) {
        for (uint32_t i = 0; i < width; i++) {
            const expr *cell = node->values.cells.items[(size_t)self->next_row * width + i];
            value item = evaluate_cell(cell, row, &outcome);
            column_set(&result->columns[i], row, &item, count, stage_memory(base));
        }
    }
    base->pending = self->next_row < node->values.rows;
    return stage_emit_checked(base, result, &outcome);
}

const operator_kind values_operator = {
    .size = sizeof(values_stage), .start = values_start, .resume = values_resume};

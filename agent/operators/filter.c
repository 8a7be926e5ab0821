/* PLAN_FILTER. */
#include "agent/operators/operator.h"

static bool filter_push(stage *self, input_side side, const batch *rows)
{
    (void)side;
    if (rows->rows == 0)
        return stage_emit_nothing(self, &rows->header);
    evaluation outcome = stage_evaluation(self);
    uint32_t *selected;
    uint32_t count = expr_select(self->node->filter.condition, rows, &outcome, &selected);
    if (outcome.failures.count > 0 && !stage_fail_rows(self, rows, &outcome, NULL, NULL))
        return false;
    return stage_emit_selected(self, rows, selected, count);
}

const operator_kind filter_operator = {.size = sizeof(stage), .push = filter_push};

/* GROUP BY a period: aggregates as a step function of time.
 *
 * For each key it gives a row for each longest stretch in which some row's period holds and the
 * calls keep their values. Its operands are the keys, the start and the end of each row's period,
 * and the calls' arguments. It adds the keys, the start and the end of the step, and the calls. */
#pragma once

#include "sql/plan/periods/periods.h"

typedef struct {
    uint32_t keys;
    aggregate_call *calls; /* with no filter, and an operand for an argument */
    uint32_t call_count;
    const char *description;
} step_settings;

extern const special_kind steps_kind;

/* Takes an entry of GROUP BY that is a period. Its ends become keys, which stand for the step's. */
bool steps_group_by(planner *self, grouping *groups, const ast_from *from, const ast_expr *entry);
/* The node that gives the columns of such an aggregate. */
plan_node *steps_node(planner *self, const bound_period *span, const plan_node *aggregate);

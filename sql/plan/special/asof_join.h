/* ASOF JOIN in a finite plan: joins each left row to the nearest right row that has its keys and
 * meets an inequality. Of right rows that are equally near, the last to come joins.
 *
 * The first operand of each side is what the inequality compares, and the keys follow. A continuous
 * plan has a stream join in its place. */
#pragma once

#include "sql/plan/plan.h"

typedef struct {
    join_kind kind; /* inner or left */
    uint32_t key_count;
    bool looks_ahead; /* for the least greater value, and not the greatest lesser one */
    bool takes_equal;
} asof_join;

extern const special_kind asof_join_kind;

/* From a PLAN_JOIN as it is bound. The last equality of USING stands for `>=`. */
plan_node *bind_asof_join(planner *self, const plan_node *join, bool is_using);

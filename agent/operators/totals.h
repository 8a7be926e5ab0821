/* A PLAN_AGGREGATE without keys, over rows that are all at hand: one call, and no state between
 * calls. */
#pragma once

#include "sql/plan/plan.h"

typedef struct totals totals;

/* NULL if the node has keys, windows or DISTINCT. It lives in the arena. */
totals *totals_new(const plan_node *node, arena *lasting);
/* A column of one row for each call. They mean nothing if the evaluation has a failure. */
void totals_compute(totals *self, const batch *rows, column *results, evaluation *context);

/* The aggregate functions: their names, and the types that they take and give. */
#pragma once

#include "sql/expr/operands.h"
#include "sql/plan/planning.h"

/* Also true for those of PostgreSQL's that are not available, so that they are refused by name. */
bool aggregate_is_known(const char *name);
const char *aggregate_name(aggregate_kind kind);

bool aggregate_calls_equal(const aggregate_call *a, const aggregate_call *b);

/* Fills in all but `distinct` and `filter` of a call to a known aggregate. `args` are all of
 * syntax->args, bound. Where a row brings more than one value, they are packed into one. */
bool aggregate_resolve(planner *self, const ast_expr *syntax, expr_list args, aggregate_call *call);
/* The argument with the FILTER made part of it: it is NULL for the rows that are left out. */
const expr *aggregate_filtered_argument(const aggregate_call *call, arena *memory);
/* A call of array_agg. It has no argument, and the error is filled, if there is no such array. */
aggregate_call aggregate_into_array(planner *self, const expr *item, const operand_order *order,
                                    uint32_t order_count);

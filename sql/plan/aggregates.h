/* The aggregate functions: their names, and the types that they take and give. */
#pragma once

#include "sql/plan/planning.h"

/* Also true for those of PostgreSQL's that are not available, so that they are refused by name. */
bool aggregate_is_known(const char *name);
const char *aggregate_name(aggregate_kind kind);

/* Fills in the kind, argument and type of a call to a known aggregate. */
bool aggregate_resolve(planner *self, const ast_expr *syntax, expr_list args, aggregate_call *call);

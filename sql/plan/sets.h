/* UNION, INTERSECT and EXCEPT. */
#pragma once

#include "sql/plan/planning.h"

/* The columns have the names of the first operand's, and the types common to both. */
plan_node *bind_set(planner *self, const ast_set *set);

/* Finds the inequalities by which a join can search its sides, so that it need not try every pair
 * of a key. Any two will do: those of a period predicate, of a band, or unrelated ones. */
#pragma once

#include "sql/plan/planning.h"

/* Whether a finite join should probe the table's key or a declared index; see lookups.h for the
 * arguments. An index gives each left row all the rows of its value, so it loses to two such
 * inequalities, or one of times, unless there is only one left row. */
bool join_prefers_index(planner *self, const plan_node *left, const plan_node *table,
                        expr_list terms);
/* Gives each join of a finished tree its `ranges`. */
void choose_join_ranges(planner *self, plan_node *node);

/* Finds the inequalities by which a join can search its sides, so that it need not try every pair
 * of a key. Any two will do: those of a period predicate, of a band, or unrelated ones. */
#pragma once

#include "sql/plan/planning.h"

/* Whether the terms, which read a left row of `left_width` columns and then a right row, have two
 * such inequalities, or one of times. */
bool join_has_band(planner *self, expr_list terms, uint32_t left_width);
/* Gives each join of a finished tree its `ranges`. */
void choose_join_ranges(planner *self, plan_node *node);

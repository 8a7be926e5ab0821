/* Numbers the rows of each partition from 1, in the order in which they come, for windows over a
 * count of rows. The operands are the partition's columns, and the one added column is the number.
 */
#pragma once

#include "sql/plan/plan.h"

extern const special_kind window_numbers_special;

plan_node *window_numbers_node(planner *self, plan_node *input, expr_list partition, int position);

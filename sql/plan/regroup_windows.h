/* An aggregate that groups closed windows by their window_start or window_end has all of a group's
 * rows once the watermark passes that time, so it too can give each group once. */
#pragma once

#include "sql/plan/planning.h"

/* For an aggregate whose input is continuous: such an aggregate, under a projection that gives the
 * same columns. NULL, with no error, if the node is not one or is to follow changes. */
plan_node *regroup_windows(planner *self, const plan_node *aggregate);

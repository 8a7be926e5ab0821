/* The passes that turn a bound tree into a plan, in the order that they run. Each may change the
 * tree in place, and returns its new root, or NULL with an error. */
#pragma once

#include "sql/plan/planning.h"

/* Lets each aggregate that groups by window_start or window_end take its windows over. */
plan_node *fuse_windows(planner *self, plan_node *node);
/* For make_continuous(), once the node's input is continuous: gives a window or a windowed
 * aggregate the lag that its time has turned out to have, or refuses it. Other nodes are left
 * alone. */
bool retime_windows(planner *self, plan_node *node);

/* Chooses when each operator of a continuous plan emits, and refuses what needs an end. */
plan_node *make_continuous(planner *self, plan_node *node);

/* Applies `terms` to the node's rows, moving them and the tree's own filters as far down as they
 * can go. Plans the joins on the way. The result has the node's columns. */
plan_node *push_filters(planner *self, plan_node *node, expr_list terms);
/* That, for a join: orders it with the inner joins next to it, and chooses how each is done. */
plan_node *plan_joins(planner *self, plan_node *join, expr_list terms);

/* Drops the columns that nothing reads, and the projections that only rename or reorder. */
plan_node *prune_columns(planner *self, plan_node *root);

/* Refuses a continuous tree that could not keep its answer right, or that changes rows where only
 * inserts are wanted. */
bool check_continuous(planner *self, const plan_node *root);

/* The position of the column that SINCE goes by, or -1 if it goes by arrival. */
int event_time_column(const relation *stream);

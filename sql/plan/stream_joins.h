/* Joins in a continuous plan. Those of two streams are settled before the others are ordered,
 * because what stands above them needs to know which of their columns are event times. */
#pragma once

#include "sql/plan/planning.h"

/* Before a node's inputs are made continuous: gives each join of two streams beneath it the
 * terms that relate its sides, wherever they were written. */
void gather_join_terms(planner *self, plan_node *node);

/* Once both inputs are continuous: the node that stands for a bound PLAN_JOIN, with its columns. */
plan_node *continue_join(planner *self, plan_node *join);

/* The same for an ASOF join whose sides are streams, and whose condition has one inequality. */
plan_node *join_streams_as_of(planner *self, const plan_node *join);

/* Once a node's input is continuous, if it has windows: a join of streams beneath it changes the
 * lag of their time from what binding saw, or leaves that time unbounded. */
bool retime_joined_windows(planner *self, plan_node *node);
/* Whether the node, or one beneath it, is a join of two streams. */
bool has_stream_join(const plan_node *node);

/* Whether a join with these inputs keeps both, and follows changes to either. Otherwise a stream
 * only looks its partner up. */
bool join_follows_both(const planner *self, const plan_node *left, const plan_node *right);

/* Which argument of an equality reads only the left row, while the other reads only the right; or
 * -1 if the term is no such equality. */
int join_left_argument(const expr *term, uint32_t left_width);

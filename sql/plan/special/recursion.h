/* WITH RECURSIVE name AS (seed UNION [ALL] step), in finite plans.
 *
 * The recursion has the seed as its right input and the step as its left, with all their columns as
 * operands. It gives each row that they give, and queues it for the working rows: the node at the
 * bottom left of the step, which stands for `name`. Everything between those two takes one row at a
 * time, so the step runs just once and its joins build their right sides once. It ends when the
 * queue is empty. */
#pragma once

#include "sql/plan/bind.h"

/* The settings of both nodes. */
typedef struct recursion {
    const ast_with *query;
    const struct enclosure *subquery; /* the one that it is written in, or NULL */
    const schema *columns;            /* the seed's, once that is bound */
    bool is_used;                     /* the step has named it */
} recursion;

extern const special_kind recursion_kind, working_rows_kind;

static inline bool recursion_drops_repeats(const recursion *self)
{
    return !self->query->query->set->all;
}

/* Notes the seed's columns, before the step is bound. */
void recursion_set_seed(planner *self, recursion *loop, const plan_node *seed);
/* What the query's own name means within it. */
plan_node *recursion_bind_name(planner *self, recursion *loop, int position);
/* `step_columns` are over the step. */
plan_node *recursion_make(planner *self, recursion *loop, plan_node *seed, plan_node *step,
                          expr_list step_columns);

/* Whether the tree holds the working rows of a recursion above it. */
bool recursion_feeds(const plan_node *node);
/* Once joins are planned: refuses a step that cannot take the working rows one at a time. */
bool recursion_check(planner *self, const plan_node *root);

/* Subqueries in expressions, as the rest of the planner sees them.
 *
 * Binding leaves a stand-in for each, whose arguments are the outer values that it reads. So it can
 * be grouped, moved and compared like any call. plan_subqueries() then joins each subquery to the
 * input of the node that holds its stand-in. */
#pragma once

#include "sql/plan/bind.h"

const expr *subquery_bind(planner *self, const clause *within, const ast_expr *syntax);
/* Whether a column, or an aggregate call, belongs to a query around the one being bound. */
bool subquery_is_outer(const planner *self, const clause *within, const ast_expr *syntax);
/* Binds it there, and gives what stands for its value here. */
const expr *subquery_bind_outer(planner *self, const ast_expr *syntax);

/* A pass, between fuse_windows() and make_continuous(). */
plan_node *plan_subqueries(planner *self, plan_node *root);

typedef VECTOR(const expr **) expr_places;

/* Where a node keeps the expressions that read its input, or its joined row. */
expr_places node_expressions(planner *self, plan_node *node);

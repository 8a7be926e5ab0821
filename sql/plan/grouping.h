/* GROUP BY and aggregate calls.
 *
 * The select list, HAVING and ORDER BY are first bound over the rows of FROM, with the result of
 * each aggregate call as a further column after those. If the query turns out to be grouped, they
 * are then rewritten to read the aggregate's output. */
#pragma once

#include "sql/plan/periods/periods.h"

typedef struct {
    const scope_column *column;
    int position;
} column_use;

typedef struct windowing windowing; /* see special/bind_over.h */

struct grouping {
    windowing *windows; /* takes the calls with OVER; NULL where there may be none */
    plan_node *input;
    const scope *names;
    expr_list keys;
    const bound_period *steps; /* the period in GROUP BY, whose ends are keys; or NULL */
    VECTOR(aggregate_call) calls;
    VECTOR(column_use) uses; /* outside aggregate calls, for messages */
    int position;            /* of the first key or call */
};

const expr *grouping_bind_call(planner *self, const clause *within, const ast_expr *syntax);
void grouping_note_column(planner *self, grouping *groups, const scope_column *used, int position);
bool grouping_add_key(planner *self, grouping *groups, const expr *key, int position);

/* Makes the aggregate, and rewrites each of `results` in place to read from it. */
plan_node *grouping_finish(planner *self, grouping *groups, expr_list results);

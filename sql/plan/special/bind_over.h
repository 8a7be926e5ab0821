/* Binds the window functions of one SELECT.
 *
 * A call's result is a slot until the query is grouped. Its operands are grouped along with the
 * select list; then the windows are laid over the groups, and the slots become their columns. */
#pragma once

#include "sql/plan/grouping.h"

/* Checks the WINDOW clause. The result goes in grouping.windows. */
windowing *windowing_new(planner *self, const ast_select *select);

/* Whether a function of that name needs OVER. */
bool windowing_knows(const char *name);
const expr *windowing_bind_call(planner *self, const clause *within, const ast_expr *syntax);

/* Takes no more calls, and appends their operands to `columns`. */
windowing *windowing_close(planner *self, grouping *groups, expr_list *columns);
/* Takes the operands back, and rewrites `columns` to read from the node that it returns. NULL gives
 * NULL. */
plan_node *windowing_finish(planner *self, const windowing *windows, const grouping *groups,
                            plan_node *input, expr_list *columns);

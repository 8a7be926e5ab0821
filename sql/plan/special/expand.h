/* Gives each row once for each row of a set-returning function, whose columns it adds. Several
 * functions go in step, and NULLs fill up the shorter sets. Its operands are the functions'.
 * It keeps no state: a delete expands just as its insert did. */
#pragma once

#include "sql/expr/set_function.h"
#include "sql/plan/bind.h"

/* In a continuous plan, a row whose set is larger is rejected. */
#define MAX_ROWS_PER_SET 100000

#define MAX_SETS_IN_STEP 64

typedef struct {
    const char *name;
    VECTOR(set_call)
    sets;              /* whose `operands` the input gives */
    bool numbers_rows; /* WITH ORDINALITY */
    bool keeps_empty;  /* a row whose set is empty comes once, with NULLs */
} expand_settings;

extern const special_kind expand_kind;

/* Whether an item of FROM is such a function, or a join that lets one read the items before it. */
bool from_expands(const ast_from *from);
/* Binds one of those, with its aliases. */
plan_node *bind_expansion(planner *self, const ast_from *from, scope *names);

/* Expands the input by the functions in the select list, if there are any, and adds their results
 * to the names. NULL gives NULL. */
plan_node *bind_listed_set(planner *self, const ast_select *select, plan_node *input, scope *names);
/* That result, for a call of a set-returning function in an expression. */
const expr *bind_set_result(planner *self, const clause *within, const ast_expr *syntax);

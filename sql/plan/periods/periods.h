/* Periods in expressions. A period is never a value: it is bound to its two ends, and a predicate
 * to comparisons of those, so the rest of the planner sees what a user could have written out. */
#pragma once

#include "sql/plan/bind.h"

typedef struct {
    const expr *written[2]; /* the start and the end, NULL where they are open */
    const expr *ends[2];    /* the same in one type, with the infinities where they are open */
    bool of_version;        /* a row that an outer join pads has none, and its start is NULL */
} bound_period;

/* Whether it is PERIOD(a, b), or VALID_TIME or SYSTEM_TIME where no column has that name. */
bool is_period(const scope *names, const ast_expr *syntax);
/* "PERIOD", "VALID_TIME" or "SYSTEM_TIME". */
const char *period_name(const ast_expr *syntax);
bool bind_period(planner *self, const clause *within, const ast_expr *syntax, bound_period *out);
/* Narrows the `ends` of a VALID_TIME to the FOR clause of its table, which lies within `from`: what
 * is read says nothing sure about other times. *bounded says whether there is such a clause. */
bool period_clip(planner *self, const ast_from *from, const ast_expr *syntax, bound_period *span,
                 bool *bounded);

/* Whether bind_period_use() is to take it: a predicate, or a period where a value should be. */
bool uses_period(const scope *names, const ast_expr *syntax);
const expr *bind_period_use(planner *self, const clause *within, const ast_expr *syntax);

/* Finds, in the terms over a timeline, which of its versions need to be read. */
#pragma once

#include "sql/plan/planning.h"

/* Narrows the version_bounds of a scan, and returns the terms that those do not answer. */
expr_list bounds_narrow(planner *self, const plan_node *scan, expr_list terms);

/* Two terms which say that a version is valid at an instant. */
typedef struct {
    const expr *instant; /* NULL if there are none */
    const expr *starts, *ends;
} valid_at;

/* The terms read a left row of `left_width` columns, and then the timeline's. So may the instant
 * read the first. */
valid_at bounds_find_instant(const relation *timeline, uint32_t left_width, expr_list terms);
/* Whether the plan can probe that timeline, which only pays on its owner. */
bool bounds_can_probe(const planner *self, const plan_input *input);

/* Whether it reads nothing but the clock. */
bool bounds_is_fixed(const expr *item);
/* The value of such an expression at the statement's time. */
bool bounds_evaluate(planner *self, const expr *item, value *out, error *err);

/* Appends them as FOR clauses, for EXPLAIN. */
void bounds_format(const plan_input *input, buffer *out);

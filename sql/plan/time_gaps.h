/* Works out how far apart two times can be, from a condition or from how a plan makes them. */
#pragma once

#include "sql/plan/planning.h"
#include "sql/plan/special/stream_join.h"

#define ANY_GAP ((time_range){TIME_MIN, TIME_MAX})

/* Column `to` less column `from` is within `gap`. */
typedef struct {
    uint32_t from, to; /* `from` is the lower */
    time_range gap;
    bool says_all; /* the term holds whenever that does */
} time_comparison;

/* Whether the term can hold only if two columns are not NULL and within such a gap. */
bool term_compares_times(planner *self, const expr *term, time_comparison *out);

/* What column `to` less column `from` can be, in a tree whose joins with CTables are not planned.
 */
time_range node_time_gap(const plan_node *node, uint32_t from, uint32_t to);

/* The node that makes a column which `node` only hands on, with its number there. */
const plan_node *node_column_origin(const plan_node *node, uint32_t *index);

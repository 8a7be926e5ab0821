/* Reaches a CTable's rows through its key or an index instead of reading them all. */
#pragma once

#include "sql/plan/planning.h"

/* From worst to best. */
typedef enum {
    LOOKUP_IMPOSSIBLE, /* more than a filtered CTable, or a history without key and instant */
    LOOKUP_ALL_ROWS,   /* no column is equated */
    LOOKUP_NEW_INDEX,  /* the runtime has to build an index */
    LOOKUP_INDEX,
    LOOKUP_KEY,
} lookup_quality;

/* Whether the node is a timeline under filters and projections. */
bool lookup_is_of_history(planner *self, const plan_node *table);

/* In these, `table` is a node that no pass has planned yet, and `terms` read a left row of
 * `left_width` columns followed by the node's. */
lookup_quality lookup_rate(planner *self, uint32_t left_width, const plan_node *table,
                           expr_list terms);
/* The join, with all the columns of both sides; or NULL, with no error, if it cannot be done. */
plan_node *lookup_join(planner *self, join_kind kind, plan_node *left, const plan_node *table,
                       expr_list terms);
/* In a finite plan, the rows that pass `terms` if those give a key or index its values; or NULL. */
plan_node *lookup_point(planner *self, const plan_node *table, expr_list terms);

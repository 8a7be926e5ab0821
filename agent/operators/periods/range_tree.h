/* The rows of one side of a continuous join, in trees that can be searched by its ranges.
 *
 * A kept row has the side's columns and then its value for each range. A tree is ordered by the
 * first range, and each subtree knows the row that reaches furthest in the second: an interval
 * tree, where the two are a period's ends. With no ranges, a search gives every row. */
#pragma once

#include "agent/operators/periods/range_values.h"
#include "agent/operators/row_tree.h"

typedef struct {
    row_shape shape;
    range_order orders[MAX_JOIN_RANGES];
    uint32_t range_count;
} range_side;

void range_side_init(range_side *self, stage *join, input_side side);

/* Some rows of the other side: `first` + i for each bit i of `live`. */
typedef struct {
    const column *values;
    uint32_t first, live;
} range_probes;

/* Appends, in order, the nodes that meet the ranges with any of the probes. */
void range_tree_search(const range_side *self, row_node *root, range_probes probes,
                       row_node_list *out, arena *memory);

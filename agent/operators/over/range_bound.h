/* Where rows lie against a bound of a RANGE frame. */
#pragma once

#include "agent/operators/over/packed_row.h"
#include "sql/plan/special/over.h"

/* Negative if `row` sorts before the bound of the frame of `current`, zero if it is on it, and
 * positive after it. For BOUND_PEERS and BOUND_RANGE. */
int range_bound_compare(const packing *shape, const frame_bound *bound, const packed_row *row,
                        const packed_row *current);

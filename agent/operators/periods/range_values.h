/* What the rows of one side of a join have for its `ranges`.
 *
 * Ranges only narrow down the pairs that the join's condition is tried on. So a value that cannot
 * be worked out is no failure here. It is kept as NULL, which reaches every value, and the
 * condition then fails or not just as it would without ranges. */
#pragma once

#include "agent/operators/cells.h"
#include "agent/operators/operator.h"

/* How the kept rows of a side lie for one range: those that reach the most come first. */
typedef struct {
    sort_key key;
    bool strict;
} range_order;

range_order range_order_of(const join_range *range, input_side kept, uint32_t column_index);

/* Whether a kept value meets the range with a value of the other side. */
static inline bool range_reaches(const range_order *self, const column *kept, uint32_t kept_row,
                                 const column *other, uint32_t other_row)
{
    return column_is_null(kept, kept_row) || column_is_null(other, other_row) ||
           cells_order(&self->key, kept, kept_row, other, other_row) < !self->strict;
}

/* The types of a side's values. */
schema range_fields(const plan_node *join, input_side side, arena *memory);
/* Fills `out` with a column for each range. Returns a bitmap of the rows that can match nothing,
 * because a value is NULL and that is no open end. */
const uint64_t *range_values(stage *join, input_side side, const batch *rows, column *out);

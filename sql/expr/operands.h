/* Functions that only the planner calls. They let every aggregate have one operand a row. */
#pragma once

#include "sql/expr/expr.h"

typedef struct {
    const expr *key;
    bool descending, nulls_first;
} operand_order;

/* Which NULL makes the whole operand NULL, so that the row is left out. */
typedef enum { SKIP_NULL_VALUE, SKIP_NULL_KEY } operand_nulls;

/* A bytea that holds a value and a separator, which may be NULL. Its bytes sort by the keys and
 * then by the value. They are stored in checkpoints. */
const expr *operand_ordered(const expr *item, const expr *separator, const operand_order *order,
                            uint32_t order_count, operand_nulls nulls, arena *memory);

typedef struct {
    bool is_null;
    slice bytes; /* a string's; of any other value, as it lies in a column */
    slice separator;
} ordered_parts;

ordered_parts operand_parts(slice ordered);

/* A bigint that is the same for equal values, on every machine and in every version. */
const expr *operand_hash(const expr *item, arena *memory);

/* low + (high - low) * share, by SQL's arithmetic on intervals. */
bool operand_interpolate(interval low, interval high, double share, interval *out, arena *memory,
                         error *err);

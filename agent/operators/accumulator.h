/* The running state of one aggregate call, as an array with a fixed-size state for each group.
 *
 * A state starts as zeros and may be moved in memory. Adding never fails: sums are kept wider than
 * their results, and only a result can be out of range. To add an aggregate, write an
 * accumulator_kind and give it a row in accumulator.c. */
#pragma once

#include "agent/operators/key_table.h"
#include "agent/operators/row_tree.h"

typedef struct accumulator accumulator;

/* Row i goes to `groups[i]`. No value is NULL. */
typedef struct {
    const uint32_t *groups;
    column values;
    const uint8_t *signs; /* NULL when every row is an insert */
    uint32_t rows;
} accumulator_input;

/* Keeps the groups and signs of the listed rows, and leaves the values to the caller. */
void accumulator_input_narrow(accumulator_input *input, const uint32_t *rows, uint32_t count,
                              arena *memory);
/* For values that have NULLs. Returns the rows that are left. */
uint32_t *accumulator_input_drop_nulls(accumulator_input *input, arena *memory);

/* 1 for an insert and -1 for a delete. */
static inline int64_t input_weight(const accumulator_input *self, uint32_t row)
{
    return self->signs && self->signs[row] & SIGN_DELETE ? -1 : 1;
}

typedef enum { RESULT_VALUE, RESULT_NULL, RESULT_FAILED } result_status;

/* Where one group's result goes. */
typedef struct {
    void *cell; /* in the layout of the call's type */
    arena *memory;
    error *err;
} result_target;

typedef struct {
    size_t state_bytes;
    void (*add)(accumulator *self, void *states, const accumulator_input *input);
    /* Adds state i of `from` to state `groups[i]`. Only used where the input does not retract, and
     * under DISTINCT only if the accumulator ignores repeats. */
    void (*merge)(accumulator *self, void *states, const uint32_t *groups, const void *from,
                  uint32_t count);
    result_status (*result)(accumulator *self, const void *state, const result_target *out);
    /* These three are NULL for a state that is only 64-bit words. */
    void (*release)(accumulator *self, void *state);
    void (*save)(accumulator *self, const void *states, uint32_t count, state_writer *out,
                 arena *memory);
    void (*load)(accumulator *self, void *states, uint32_t count, state_reader *in, arena *memory);
} accumulator_kind;

struct accumulator {
    const accumulator_kind *kind;
    const aggregate_call *call;
    bool retracts;
    bool ignores_repeats; /* under DISTINCT, the caller need not leave them out */
    size_t *meter;
    row_shape shape; /* one operand, with the wanted extreme first */
};

void accumulator_init(accumulator *self, const aggregate_call *call, bool retracts, arena *lasting,
                      size_t *meter);

/* The results of the listed groups, borrowing nothing. One that fails is NULL, and is noted in
 * `outcome` under its place in the list. */
column accumulator_results(accumulator *self, const void *states, const uint32_t *groups,
                           uint32_t count, evaluation *outcome);

extern const accumulator_kind count_accumulator, boolean_accumulator, integer_sum_accumulator,
    interval_sum_accumulator, float_sum_accumulator, decimal_sum_accumulator,
    integer_extreme_accumulator, extreme_accumulator, multiset_accumulator, variance_accumulator,
    distinct_count_accumulator, sketch_accumulator, percentile_accumulator, joined_accumulator,
    end_accumulator, retracting_end_accumulator;
/* joined_accumulator without its tree, for one group whose rows come in one add() and stay. */
extern const accumulator_kind joined_at_once_accumulator;

/* count, bool_and and bool_or. */
#include "agent/operators/accumulator.h"

static void count_add(accumulator *self, void *states, const accumulator_input *input)
{
    (void)self;
    int64_t *restrict counts = states;
    const uint32_t *groups = input->groups;
    if (input->signs) {
        for (uint32_t row = 0; row < input->rows; row++)
            counts[groups[row]] += input_weight(input, row);
        return;
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < input->rows; row++)
        counts[groups[row]]++;
}

static void count_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                        uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++)
        ((int64_t *)states)[groups[i]] += ((const int64_t *)from)[i];
}

static result_status count_result(accumulator *self, const void *state, const result_target *out)
{
    (void)self;
    *(int64_t *)out->cell = *(const int64_t *)state;
    return RESULT_VALUE;
}

const accumulator_kind count_accumulator = {
    .state_bytes = sizeof(int64_t), .add = count_add, .merge = count_merge, .result = count_result};

typedef struct {
    int64_t counts[2]; /* of false and of true */
} tally;

static void boolean_add(accumulator *self, void *states, const accumulator_input *input)
{
    (void)self;
    tally *restrict tallies = states;
    for (uint32_t row = 0; row < input->rows; row++)
        tallies[input->groups[row]].counts[input->values.bools[row]] += input_weight(input, row);
}

static void boolean_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                          uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++)
        for (int truth = 0; truth < 2; truth++)
            ((tally *)states)[groups[i]].counts[truth] += ((const tally *)from)[i].counts[truth];
}

static result_status boolean_result(accumulator *self, const void *state, const result_target *out)
{
    const int64_t *counts = ((const tally *)state)->counts;
    *(uint8_t *)out->cell =
        self->call->kind == AGGREGATE_BOOL_AND ? counts[false] <= 0 : counts[true] > 0;
    return counts[false] > 0 || counts[true] > 0 ? RESULT_VALUE : RESULT_NULL;
}

const accumulator_kind boolean_accumulator = {.state_bytes = sizeof(tally),
                                              .add = boolean_add,
                                              .merge = boolean_merge,
                                              .result = boolean_result};

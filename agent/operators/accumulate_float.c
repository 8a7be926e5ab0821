/* sum and avg of floating-point numbers.
 *
 * Values are summed apart by class, so that none leaves a mark once it is deleted. NaN and the
 * infinities are only counted, and huge values are scaled down so that their sum stays finite.
 * Where the input retracts, rounding errors are carried too (Neumaier's summation), so that
 * deleting a large value brings back the small ones that it hid. Otherwise ordinary values are
 * simply added in order, which gives PostgreSQL's answer to the last bit. */
#include <math.h>

#include "agent/operators/accumulator.h"

#define HUGE_FROM 0x1p900
#define HUGE_SCALE 0x1p128

typedef struct {
    double sum, lost;
    int64_t count;
} partial_sum;

typedef struct {
    partial_sum ordinary, huge;
    int64_t nans, infinities, minus_infinities;
} float_sum;

static inline void partial_add(partial_sum *self, double number, int64_t weight)
{
    double term = number * (double)weight, sum = self->sum + term;
    self->lost += fabs(self->sum) >= fabs(term) ? self->sum - sum + term : term - sum + self->sum;
    self->sum = sum;
    self->count += weight;
    if (self->count == 0)
        *self = (partial_sum){0};
}

static void add_unusual(float_sum *self, double number, int64_t weight)
{
    if (isnan(number))
        self->nans += weight;
    else if (isinf(number))
        *(number > 0 ? &self->infinities : &self->minus_infinities) += weight;
    else
        partial_add(&self->huge, number / HUGE_SCALE, weight);
}

static void float_add(accumulator *self, void *states, const accumulator_input *input)
{
    float_sum *restrict sums = states;
    for (uint32_t row = 0; row < input->rows; row++) {
        float_sum *state = &sums[input->groups[row]];
        double number = input->values.floats[row];
        if (!isless(fabs(number), HUGE_FROM)) {
            add_unusual(state, number, input_weight(input, row));
        } else if (self->retracts) {
            partial_add(&state->ordinary, number, input_weight(input, row));
        } else {
            state->ordinary.sum += number;
            state->ordinary.count++;
        }
    }
}

static void partial_merge(partial_sum *self, const partial_sum *other)
{
    self->sum += other->sum;
    self->lost += other->lost;
    self->count += other->count;
}

static void float_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                        uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++) {
        float_sum *state = (float_sum *)states + groups[i];
        const float_sum *other = (const float_sum *)from + i;
        partial_merge(&state->ordinary, &other->ordinary);
        partial_merge(&state->huge, &other->huge);
        state->nans += other->nans;
        state->infinities += other->infinities;
        state->minus_infinities += other->minus_infinities;
    }
}

static result_status float_result(accumulator *self, const void *state, const result_target *out)
{
    const float_sum *total = state;
    double *result = out->cell;
    if (total->nans > 0 || (total->infinities > 0 && total->minus_infinities > 0)) {
        *result = NAN;
        return RESULT_VALUE;
    }
    if (total->infinities > 0 || total->minus_infinities > 0) {
        *result = total->infinities > 0 ? INFINITY : -INFINITY;
        return RESULT_VALUE;
    }
    int64_t count = total->ordinary.count + total->huge.count;
    if (count <= 0)
        return RESULT_NULL;
    double divisor = self->call->kind == AGGREGATE_AVG ? (double)count : 1;
    *result = (total->ordinary.sum + total->ordinary.lost) / divisor +
              (total->huge.sum + total->huge.lost) / divisor * HUGE_SCALE;
    if (self->call->type.id == TYPE_REAL)
        *result = (float)*result;
    if (isfinite(*result))
        return RESULT_VALUE;
    error_fill(out->err, SQLSTATE_OUT_OF_RANGE, "the sum is out of range for %s",
               type_table[self->call->type.id].name);
    return RESULT_FAILED;
}

const accumulator_kind float_sum_accumulator = {.state_bytes = sizeof(float_sum),
                                                .add = float_add,
                                                .merge = float_merge,
                                                .result = float_result};

/* sum and avg of integers and intervals, exact in 128 bits. */
#include "agent/operators/accumulator.h"
#include "base/decimal.h"

/* As two words, so that the saved form does not depend on how a machine lays out an int128. */
typedef struct {
    uint64_t low;
    int64_t high;
} wide_sum;

static inline void wide_add(wide_sum *self, uint64_t low, int64_t high)
{
    bool carry = __builtin_add_overflow(self->low, low, &self->low);
    self->high += high + carry;
}

static inline void wide_add_weighted(wide_sum *self, int64_t number, int64_t weight)
{
    int128 term = (int128)number * weight;
    wide_add(self, (uint64_t)term, (int64_t)(term >> 64));
}

static int128 wide_value(wide_sum self)
{
    return self.high * ((int128)1 << 64) + self.low;
}

static result_status out_of_range(const result_target *out, const char *code, const char *type)
{
    error_fill(out->err, code, "the sum is out of range for %s", type);
    return RESULT_FAILED;
}

typedef struct {
    wide_sum sum;
    int64_t count;
} integer_sum;

static void integer_add(accumulator *self, void *states, const accumulator_input *input)
{
    (void)self;
    integer_sum *restrict sums = states;
    const uint32_t *groups = input->groups;
    const int64_t *numbers = input->values.ints;
    if (input->signs) {
        for (uint32_t row = 0; row < input->rows; row++) {
            wide_add_weighted(&sums[groups[row]].sum, numbers[row], input_weight(input, row));
            sums[groups[row]].count += input_weight(input, row);
        }
        return;
    }
    size_t rows = input->rows;
#pragma GCC unroll 2
    for (size_t row = 0; row < rows; row++) {
        integer_sum *state = &sums[groups[row]];
        wide_add(&state->sum, (uint64_t)numbers[row], numbers[row] >> 63);
        state->count++;
    }
}

static void integer_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                          uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++) {
        integer_sum *state = (integer_sum *)states + groups[i];
        const integer_sum *part = (const integer_sum *)from + i;
        wide_add(&state->sum, part->sum.low, part->sum.high);
        state->count += part->count;
    }
}

static result_status integer_result(accumulator *self, const void *state, const result_target *out)
{
    const integer_sum *total = state;
    if (total->count <= 0)
        return RESULT_NULL;
    /* To pass 38 digits takes more rows than a count can hold. */
    decimal sum = {.coefficient = wide_value(total->sum)};
    if (self->call->kind == AGGREGATE_AVG)
        return decimal_divide(sum, decimal_from_int(total->count), out->cell, out->err)
                   ? RESULT_VALUE
                   : RESULT_FAILED;
    if (self->call->type.id == TYPE_NUMERIC)
        *(decimal *)out->cell = sum;
    else if (sum.coefficient == (int64_t)sum.coefficient)
        *(int64_t *)out->cell = (int64_t)sum.coefficient;
    else
        return out_of_range(out, SQLSTATE_OUT_OF_RANGE, "bigint");
    return RESULT_VALUE;
}

const accumulator_kind integer_sum_accumulator = {.state_bytes = sizeof(integer_sum),
                                                  .add = integer_add,
                                                  .merge = integer_merge,
                                                  .result = integer_result};

enum { MONTHS, DAYS, MICROS, INTERVAL_PARTS };

typedef struct {
    wide_sum parts[INTERVAL_PARTS];
    int64_t count;
} interval_sum;

static void interval_add(accumulator *self, void *states, const accumulator_input *input)
{
    (void)self;
    for (uint32_t row = 0; row < input->rows; row++) {
        interval_sum *state = (interval_sum *)states + input->groups[row];
        const interval *span = &input->values.intervals[row];
        int64_t weight = input_weight(input, row);
        wide_add_weighted(&state->parts[MONTHS], span->months, weight);
        wide_add_weighted(&state->parts[DAYS], span->days, weight);
        wide_add_weighted(&state->parts[MICROS], span->micros, weight);
        state->count += weight;
    }
}

static void interval_merge(accumulator *self, void *states, const uint32_t *groups,
                           const void *from, uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++) {
        interval_sum *state = (interval_sum *)states + groups[i];
        const interval_sum *other = (const interval_sum *)from + i;
        for (int part = 0; part < INTERVAL_PARTS; part++)
            wide_add(&state->parts[part], other->parts[part].low, other->parts[part].high);
        state->count += other->count;
    }
}

/* To the nearest, and halves to the even neighbour. */
static int128 divide_rounded(int128 number, int64_t divisor)
{
    int128 quotient = number / divisor, rest = number % divisor;
    int128 twice = 2 * (rest < 0 ? -rest : rest);
    bool away = twice > divisor || (twice == divisor && quotient % 2 != 0);
    return away ? quotient + (number < 0 ? -1 : 1) : quotient;
}

/* As in PostgreSQL, what a division leaves of the months becomes days, and of the days, time. */
static result_status interval_result(accumulator *self, const void *state, const result_target *out)
{
    const interval_sum *total = state;
    if (total->count <= 0)
        return RESULT_NULL;
    int64_t divisor = self->call->kind == AGGREGATE_AVG ? total->count : 1;
    int128 months = wide_value(total->parts[MONTHS]), days = wide_value(total->parts[DAYS]);
    int128 month_days = months % divisor * 30;
    int128 spare_days = days % divisor + month_days % divisor;
    int128 micros =
        divide_rounded(wide_value(total->parts[MICROS]) + spare_days % divisor * DAY_US, divisor);
    days = days / divisor + month_days / divisor + spare_days / divisor;
    months /= divisor;
    if (months != (int32_t)months || days != (int32_t)days || micros != (int64_t)micros)
        return out_of_range(out, SQLSTATE_DATETIME_RANGE, "interval");
    *(interval *)out->cell = (interval){(int64_t)micros, (int32_t)days, (int32_t)months};
    return RESULT_VALUE;
}

const accumulator_kind interval_sum_accumulator = {.state_bytes = sizeof(interval_sum),
                                                   .add = interval_add,
                                                   .merge = interval_merge,
                                                   .result = interval_result};

/* sum and avg of numeric. Values of each scale are summed apart, exactly, in 192 bits. So a delete
 * undoes its insert, and the result has the greatest scale among the values that are left. */
#include "agent/operators/accumulator.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"
#include "base/decimal.h"

__extension__ typedef unsigned __int128 uint128;

#define LIMBS 3

typedef struct {
    int64_t scale; /* or, for values that are not finite, their decimal_kind negated */
    int64_t count;
    uint64_t limbs[LIMBS]; /* two's complement, least first */
} term;

#define TERM_WORDS (sizeof(term) / sizeof(int64_t))

typedef struct {
    term *terms; /* by rising scale; nearly always one */
    size_t count;
} decimal_sum;

static inline void limbs_add(uint64_t *limbs, const uint64_t *other)
{
    uint128 carry = 0;
    for (int i = 0; i < LIMBS; i++, carry >>= 64) {
        carry += (uint128)limbs[i] + other[i];
        limbs[i] = (uint64_t)carry;
    }
}

static void resize_terms(accumulator *self, decimal_sum *sum, size_t count)
{
    sum->terms =
        metered_resize(self->meter, sum->terms, sum->count * sizeof(term), count * sizeof(term));
    sum->count = count;
}

static inline void add_term(accumulator *self, decimal_sum *sum, const term *added)
{
    size_t at = 0;
    while (at < sum->count && sum->terms[at].scale < added->scale)
        at++;
    if (at == sum->count || sum->terms[at].scale != added->scale) {
        resize_terms(self, sum, sum->count + 1);
        memmove(&sum->terms[at + 1], &sum->terms[at], (sum->count - at - 1) * sizeof(term));
        sum->terms[at] = *added;
        return;
    }
    limbs_add(sum->terms[at].limbs, added->limbs);
    sum->terms[at].count += added->count;
    if (sum->terms[at].count == 0) {
        memmove(&sum->terms[at], &sum->terms[at + 1], (sum->count - at - 1) * sizeof(term));
        resize_terms(self, sum, sum->count - 1);
    }
}

static void decimal_sum_add(accumulator *self, void *states, const accumulator_input *input)
{
    for (uint32_t row = 0; row < input->rows; row++) {
        const decimal *number = &input->values.decimals[row];
        int64_t weight = input_weight(input, row);
        int128 digits = weight < 0 ? -number->coefficient : number->coefficient;
        term added = {number->kind == DECIMAL_FINITE ? number->scale : -number->kind,
                      weight,
                      {(uint64_t)digits, (uint64_t)(digits >> 64), digits < 0 ? UINT64_MAX : 0}};
        add_term(self, (decimal_sum *)states + input->groups[row], &added);
    }
}

static void decimal_sum_merge(accumulator *self, void *states, const uint32_t *groups,
                              const void *from, uint32_t count)
{
    const decimal_sum *others = from;
    for (uint32_t i = 0; i < count; i++)
        for (size_t at = 0; at < others[i].count; at++)
            add_term(self, (decimal_sum *)states + groups[i], &others[i].terms[at]);
}

/* Returns the digit that it drops. */
static unsigned limbs_drop_digit(uint64_t *limbs)
{
    uint128 rest = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        rest = rest << 64 | limbs[i];
        limbs[i] = (uint64_t)(rest / 10);
        rest %= 10;
    }
    return (unsigned)rest;
}

/* Gives up digits after the point if there are too many, as all arithmetic on numeric does. */
static bool term_value(term self, decimal *out, error *err)
{
    static const uint64_t one[LIMBS] = {1};
    const uint128 limit = (uint128)UINT64_C(10000000000000000000) * UINT64_C(10000000000000000000);
    if (self.scale < 0) {
        *out = (decimal){.kind = (int32_t)-self.scale};
        return true;
    }
    bool negative = self.limbs[LIMBS - 1] >> 63;
    if (negative) {
        for (int i = 0; i < LIMBS; i++)
            self.limbs[i] = ~self.limbs[i];
        limbs_add(self.limbs, one);
    }
    for (bool round_up = false; self.scale >= 0; self.scale--) {
        uint128 digits = (uint128)self.limbs[1] << 64 | self.limbs[0];
        if (self.limbs[2] == 0 && digits < limit - round_up) {
            int128 magnitude = (int128)(digits + round_up);
            *out =
                (decimal){negative ? -magnitude : magnitude, (int32_t)self.scale, DECIMAL_FINITE};
            return true;
        }
        round_up = limbs_drop_digit(self.limbs) >= 5;
    }
    return error_set(err, SQLSTATE_OUT_OF_RANGE, "the sum is out of range for numeric (%d digits)",
                     DECIMAL_DIGITS);
}

static result_status decimal_sum_result(accumulator *self, const void *state,
                                        const result_target *out)
{
    const decimal_sum *sum = state;
    decimal *total = out->cell;
    int64_t count = 0;
    for (size_t at = 0; at < sum->count; at++) {
        decimal part;
        if (!term_value(sum->terms[at], at == 0 ? total : &part, out->err) ||
            (at > 0 && !decimal_add(*total, part, total, out->err)))
            return RESULT_FAILED;
        count += sum->terms[at].count;
    }
    if (count <= 0)
        return RESULT_NULL;
    if (self->call->kind == AGGREGATE_AVG &&
        !decimal_divide(*total, decimal_from_int(count), total, out->err))
        return RESULT_FAILED;
    return RESULT_VALUE;
}

static void decimal_sum_release(accumulator *self, void *state)
{
    resize_terms(self, state, 0);
}

/* Each term is saved as its group and then its words. */
static void decimal_sum_save(accumulator *self, const void *states, uint32_t count,
                             state_writer *out, arena *memory)
{
    (void)self;
    const decimal_sum *sums = states;
    uint32_t rows = 0;
    for (uint32_t group = 0; group < count; group++)
        rows += (uint32_t)sums[group].count;
    column columns[1 + TERM_WORDS];
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        columns[i] = column_new(TYPE_BIGINT, rows, memory);
    for (uint32_t group = 0, row = 0; group < count; group++) {
        for (size_t at = 0; at < sums[group].count; at++, row++) {
            int64_t words[1 + TERM_WORDS] = {group};
            memcpy(words + 1, &sums[group].terms[at], sizeof(term));
            for (size_t i = 0; i < COUNT_OF(columns); i++)
                columns[i].ints[row] = words[i];
        }
    }
    columns_save(columns, COUNT_OF(columns), rows, out);
}

static void decimal_sum_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                             arena *memory)
{
    column columns[1 + TERM_WORDS];
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        columns[i].type = TYPE_BIGINT;
    uint32_t rows = columns_load(columns, COUNT_OF(columns), in, memory);
    for (uint32_t row = 0; row < rows; row++) {
        int64_t words[1 + TERM_WORDS];
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            words[i] = columns[i].ints[row];
        if (words[0] < 0 || words[0] >= count) {
            state_reader_fail(in, "an operator's state has a sum that belongs to no group");
            return;
        }
        term loaded;
        memcpy(&loaded, words + 1, sizeof loaded);
        add_term(self, (decimal_sum *)states + words[0], &loaded);
    }
}

const accumulator_kind decimal_sum_accumulator = {.state_bytes = sizeof(decimal_sum),
                                                  .add = decimal_sum_add,
                                                  .merge = decimal_sum_merge,
                                                  .result = decimal_sum_result,
                                                  .release = decimal_sum_release,
                                                  .save = decimal_sum_save,
                                                  .load = decimal_sum_load};

/* Variance and standard deviation, from exact sums of the values and of their squares.
 *
 * A value is an integer of under 128 bits times a power of a base: ten for exact types, and 2^32
 * for floating point. Values of each power are summed apart, and brought together only for a
 * result. So nothing cancels, a delete undoes its insert, and the order of rows has no effect. */
#include <math.h>

#include "agent/operators/accumulate_words.h"
#include "agent/operators/accumulator.h"
#include "agent/operators/metered.h"
#include "base/decimal_digits.h"

#define SUM_LIMBS 3
#define SQUARE_LIMBS 5
#define FLOAT_STEP_BITS 32
#define FLOAT_BIAS 1075 /* of a double's exponent, with its significand as an integer */
#define NOT_FINITE (-1)
#define MAX_FLOAT_SCALE (2047 / FLOAT_STEP_BITS)
/* PostgreSQL gives a quotient at least this many significant digits, and at most that scale. */
#define QUOTIENT_DIGITS 16
#define QUOTIENT_MAX_SCALE 1000

/* Limbs are two's complement, least first. */
typedef struct {
    int64_t scale; /* how often the base divides the integer; or NOT_FINITE */
    int64_t count;
    uint64_t sum[SUM_LIMBS], squares[SQUARE_LIMBS];
} term;

typedef struct {
    term *terms; /* by rising scale */
    size_t count;
} moments;

static inline void limbs_add(uint64_t *self, const uint64_t *other, size_t size)
{
    uint128 carry = 0;
    for (size_t i = 0; i < size; i++, carry >>= 64) {
        carry += (uint128)self[i] + other[i];
        self[i] = (uint64_t)carry;
    }
}

static inline void limbs_negate(uint64_t *self, size_t size)
{
    bool carry = true;
    for (size_t i = 0; i < size; i++) {
        self[i] = ~self[i] + carry;
        carry &= self[i] == 0;
    }
}

/* `out` starts as zeros, and is as long as `number`. */
static inline void limbs_square(uint64_t *out, const uint64_t *number, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint128 carry = 0;
        for (size_t j = 0; number[i] && i + j < size; j++, carry >>= 64) {
            carry += (uint128)number[i] * number[j] + out[i + j];
            out[i + j] = (uint64_t)carry;
        }
    }
}

static void resize_terms(accumulator *self, moments *state, size_t count)
{
    state->terms = metered_resize(self->meter, state->terms, state->count * sizeof(term),
                                  count * sizeof(term));
    state->count = count;
}

static inline void add_term(accumulator *self, moments *state, const term *added)
{
    size_t at = 0;
    while (at < state->count && state->terms[at].scale < added->scale)
        at++;
    size_t after = state->count - at;
    if (after == 0 || state->terms[at].scale != added->scale) {
        resize_terms(self, state, state->count + 1);
        memmove(&state->terms[at + 1], &state->terms[at], after * sizeof(term));
        state->terms[at] = *added;
        return;
    }
    term *held = &state->terms[at];
    limbs_add(held->sum, added->sum, SUM_LIMBS);
    limbs_add(held->squares, added->squares, SQUARE_LIMBS);
    held->count += added->count;
    if (held->count == 0) {
        memmove(held, held + 1, (after - 1) * sizeof(term));
        resize_terms(self, state, state->count - 1);
    }
}

static decimal split_float(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    int exponent = (int)(bits >> 52 & 2047);
    uint128 digits = (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(exponent > 0) << 52;
    /* Zero goes with the numbers near one, where it is least likely to widen the sums. */
    exponent = number == 0 ? 1023 : MAX(exponent, 1);
    decimal parts = decimal_make(number < 0, digits << exponent % FLOAT_STEP_BITS,
                                 MAX_FLOAT_SCALE - exponent / FLOAT_STEP_BITS);
    return isfinite(number) ? parts : (decimal){.kind = DECIMAL_NAN};
}

static void moments_add(accumulator *self, void *states, const accumulator_input *input)
{
    const column *values = &input->values;
    layout given = type_layout(values->type);
    for (uint32_t row = 0; row < input->rows; row++) {
        decimal number = given == LAYOUT_INT     ? decimal_from_int(values->ints[row])
                         : given == LAYOUT_FLOAT ? split_float(values->floats[row])
                                                 : values->decimals[row];
        uint128 size = decimal_magnitude(number);
        term added = {.scale = number.kind == DECIMAL_FINITE ? number.scale : NOT_FINITE,
                      .count = input_weight(input, row),
                      .sum = {(uint64_t)size, (uint64_t)(size >> 64)}};
        limbs_square(added.squares, (uint64_t[4]){added.sum[0], added.sum[1]}, 4);
        if ((number.coefficient < 0) != (added.count < 0))
            limbs_negate(added.sum, SUM_LIMBS);
        if (added.count < 0)
            limbs_negate(added.squares, SQUARE_LIMBS);
        add_term(self, (moments *)states + input->groups[row], &added);
    }
}

static void moments_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                          uint32_t count)
{
    const moments *others = from;
    for (uint32_t i = 0; i < count; i++)
        for (size_t at = 0; at < others[i].count; at++)
            add_term(self, (moments *)states + groups[i], &others[i].terms[at]);
}

/* An integer with room enough for all that is done to it. */
typedef struct {
    uint64_t *limbs;
    size_t size;
} big;

/* With the sign of `from`, which has `count` limbs. */
static big big_new(size_t size, const uint64_t *from, size_t count, arena *memory)
{
    big self = {ARENA_ARRAY(memory, uint64_t, size), size};
    uint64_t fill = count > 0 && from[count - 1] >> 63 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        self.limbs[i] = i < count ? from[i] : fill;
    return self;
}

static void big_multiply_add(big self, uint64_t factor, uint64_t added)
{
    uint128 carry = added;
    for (size_t i = 0; i < self.size; i++, carry >>= 64) {
        carry += (uint128)self.limbs[i] * factor;
        self.limbs[i] = (uint64_t)carry;
    }
}

/* The rest are for numbers that are not negative. */
static size_t big_length(big self)
{
    while (self.size > 0 && self.limbs[self.size - 1] == 0)
        self.size--;
    return self.size;
}

static uint64_t big_divide(big self, uint64_t divisor)
{
    uint128 rest = 0;
    for (size_t i = big_length(self); i-- > 0; rest %= divisor) {
        rest = rest << 64 | self.limbs[i];
        self.limbs[i] = (uint64_t)(rest / divisor);
    }
    return (uint64_t)rest;
}

static void big_shift_digits(big self, int64_t digits)
{
    for (int64_t step; digits != 0; digits -= step) {
        step = MAX(MIN(digits, 19), -19);
        if (step > 0)
            big_multiply_add(self, (uint64_t)power_of_ten((int)step), 0);
        else
            big_divide(self, (uint64_t)power_of_ten((int)-step));
    }
}

/* Rounded down; two bits of the number give one of the root. */
static big big_root(big self, arena *memory)
{
    size_t length = big_length(self), size = length / 2 + 2;
    big root = big_new(size, NULL, 0, memory), rest = big_new(size, NULL, 0, memory);
    big trial = big_new(size, NULL, 0, memory);
    for (size_t bit = length * 64; bit > 0; bit -= 2) {
        big_multiply_add(rest, 4, self.limbs[(bit - 2) / 64] >> (bit - 2) % 64 & 3);
        memcpy(trial.limbs, root.limbs, size * sizeof(uint64_t));
        big_multiply_add(trial, 4, 1);
        limbs_negate(trial.limbs, size);
        limbs_add(trial.limbs, rest.limbs, size);
        bool fits = !(trial.limbs[size - 1] >> 63);
        if (fits)
            memcpy(rest.limbs, trial.limbs, size * sizeof(uint64_t));
        big_multiply_add(root, 2, fits);
    }
    return root;
}

/* From twice a number, rounded down, to the nearest integer. */
static void big_halve(big self)
{
    big_multiply_add(self, 1, 1);
    big_divide(self, 2);
}

/* Drops digits from the right until a numeric holds the rest. */
static uint128 big_leading(big self, int *dropped, bool *rounds_up)
{
    for (*dropped = 0, *rounds_up = false;; ++*dropped) {
        uint128 low = (uint128)self.limbs[1] << 64 | self.limbs[0];
        if (big_length(self) <= 2 && low < power_of_ten(DECIMAL_DIGITS) - *rounds_up)
            return low;
        *rounds_up = big_divide(self, 10) >= 5;
    }
}

/* count * (sum of squares) - sum^2, at twice the last term's scale. */
static big spread_of(const moments *state, int64_t count, bool is_float, arena *memory)
{
    const term *first = state->terms, *last = first + state->count - 1;
    size_t size = SQUARE_LIMBS + 2 + (size_t)(last->scale - first->scale) / (is_float ? 1 : 9);
    big sum = big_new(size, NULL, 0, memory), squares = big_new(size, NULL, 0, memory);
    for (const term *each = first; each <= last; each++) {
        for (int64_t step = each > first ? each[-1].scale : each->scale; step < each->scale;
             step++) {
            uint64_t base = is_float ? UINT64_C(1) << FLOAT_STEP_BITS : 10;
            big_multiply_add(sum, base, 0);
            big_multiply_add(squares, base, 0);
            big_multiply_add(squares, base, 0);
        }
        limbs_add(sum.limbs, big_new(size, each->sum, SUM_LIMBS, memory).limbs, size);
        limbs_add(squares.limbs, big_new(size, each->squares, SQUARE_LIMBS, memory).limbs, size);
    }
    big spread = big_new(size, NULL, 0, memory);
    limbs_square(spread.limbs, sum.limbs, size);
    limbs_negate(spread.limbs, size);
    big_multiply_add(squares, (uint64_t)count, 0);
    limbs_add(spread.limbs, squares.limbs, size);
    return spread;
}

/* The variance is spread / base^scale / count / freedom. */
typedef struct {
    big spread;
    int scale;
    uint64_t count, freedom;
    bool takes_root;
} quotient;

static result_status give_float(const quotient *self, const result_target *out)
{
    size_t length = big_length(self->spread), skipped = length > 2 ? length - 2 : 0;
    const uint64_t *top = self->spread.limbs + skipped;
    int exponent =
        (int)skipped * 64 + (2 * MAX_FLOAT_SCALE - self->scale) * FLOAT_STEP_BITS - 2 * FLOAT_BIAS;
    long double ratio = (ldexpl(top[1], 64) + top[0]) / self->count / self->freedom;
    double *result = out->cell;
    *result =
        (double)(self->takes_root ? ldexpl(sqrtl(ratio), exponent / 2) : ldexpl(ratio, exponent));
    if (isfinite(*result))
        return RESULT_VALUE;
    error_fill(out->err, SQLSTATE_OUT_OF_RANGE,
               "the variance is out of range for double precision");
    return RESULT_FAILED;
}

/* The place and value of the leading digit in base 10,000, by which PostgreSQL sizes a quotient. */
static int leading_group(uint128 digits, int scale, int *group)
{
    int exponent = count_digits(digits) - scale - 1;
    int weight = exponent >= 0 ? exponent / 4 : (exponent - 3) / 4, below = weight * 4 + scale;
    *group = (int)(below >= 0 ? digits / power_of_ten(below) : digits * power_of_ten(-below));
    return weight;
}

static int result_scale(const quotient *self, arena *memory)
{
    big copy = big_new(self->spread.size, self->spread.limbs, self->spread.size, memory);
    int dropped, above, below;
    uint128 digits = big_leading(copy, &dropped, &(bool){false});
    int weight = leading_group(digits, self->scale - dropped, &above) -
                 leading_group((uint128)self->count * self->freedom, 0, &below);
    int scale = QUOTIENT_DIGITS - 4 * (weight - (above <= below));
    return MIN(MAX(scale, self->scale), QUOTIENT_MAX_SCALE);
}

/* As in PostgreSQL, the root is that of the rounded variance. */
static result_status give_decimal(const quotient *self, const result_target *out)
{
    *(decimal *)out->cell = decimal_from_int(0);
    if (big_length(self->spread) == 0)
        return RESULT_VALUE;
    int scale = result_scale(self, out->memory), dropped;
    big result = big_new(self->spread.size + (size_t)scale / 9 + 2, self->spread.limbs,
                         self->spread.size, out->memory);
    big_multiply_add(result, 2, 0);
    big_shift_digits(result, scale - self->scale);
    big_divide(result, self->count);
    big_divide(result, self->freedom);
    big_halve(result);
    if (self->takes_root) {
        big_shift_digits(result, scale);
        big_multiply_add(result, 4, 0);
        result = big_root(result, out->memory);
        big_halve(result);
    }
    bool rounds_up;
    uint128 digits = big_leading(result, &dropped, &rounds_up);
    *(decimal *)out->cell = decimal_make(false, digits + rounds_up, scale - dropped);
    return dropped <= scale || decimal_overflow(out->err) ? RESULT_VALUE : RESULT_FAILED;
}

static result_status moments_result(accumulator *self, const void *state, const result_target *out)
{
    const moments *held = state;
    aggregate_kind kind = self->call->kind;
    bool is_float = self->call->type.id == TYPE_DOUBLE;
    int64_t count = 0;
    for (size_t at = 0; at < held->count; at++)
        count += held->terms[at].count;
    int64_t freedom = count - (kind == AGGREGATE_VAR_SAMP || kind == AGGREGATE_STDDEV_SAMP);
    if (freedom <= 0)
        return RESULT_NULL;
    if (held->terms[0].scale == NOT_FINITE) {
        if (is_float)
            *(double *)out->cell = NAN;
        else
            *(decimal *)out->cell = (decimal){.kind = DECIMAL_NAN};
        return RESULT_VALUE;
    }
    quotient variance = {spread_of(held, count, is_float, out->memory),
                         2 * (int)held->terms[held->count - 1].scale, (uint64_t)count,
                         (uint64_t)freedom,
                         kind == AGGREGATE_STDDEV_SAMP || kind == AGGREGATE_STDDEV_POP};
    return is_float ? give_float(&variance, out) : give_decimal(&variance, out);
}

static void moments_release(accumulator *self, void *state)
{
    resize_terms(self, state, 0);
}

static void moments_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                         arena *memory)
{
    (void)self;
    word_list words = {0};
    for (uint32_t group = 0; group < count; group++) {
        const moments *state = (const moments *)states + group;
        ARENA_PUSH(memory, words, (int64_t)state->count);
        for (size_t at = 0; at < state->count; at++)
            words_append(&words, &state->terms[at], sizeof(term), memory);
    }
    words_save(&words, out);
}

static void moments_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                         arena *memory)
{
    word_reader words = words_load(in, memory);
    int64_t terms;
    for (uint32_t group = 0; group < count && words_take(&words, &terms, sizeof terms); group++) {
        for (term loaded; terms > 0 && words_take(&words, &loaded, sizeof loaded); terms--) {
            if (loaded.scale < NOT_FINITE || loaded.scale > DECIMAL_MAX_SCALE) {
                state_reader_fail(in, "an operator's state has a sum of an impossible scale");
                return;
            }
            add_term(self, (moments *)states + group, &loaded);
        }
    }
}

const accumulator_kind variance_accumulator = {.state_bytes = sizeof(moments),
                                               .add = moments_add,
                                               .merge = moments_merge,
                                               .result = moments_result,
                                               .release = moments_release,
                                               .save = moments_save,
                                               .load = moments_load};

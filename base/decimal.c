#include "base/decimal.h"

#include "base/decimal_digits.h"

#define E19 ((uint128)UINT64_C(10000000000000000000))
#define THREE_POWERS(first) (first), (first)*10, (first)*100
#define NINE_POWERS(first)                                                                         \
    THREE_POWERS(first), THREE_POWERS((first)*1000), THREE_POWERS((first)*1000000)

static const uint128 powers[DECIMAL_DIGITS + 1] = {
    NINE_POWERS((uint128)1), NINE_POWERS((uint128)1000000000), NINE_POWERS(E19 / 10),
    NINE_POWERS(E19 * 100000000), THREE_POWERS(E19 *(E19 / 100))};

#define COEFFICIENT_LIMIT (E19 * E19)
#define WIDE_DIGITS (2 * DECIMAL_DIGITS)

/* PostgreSQL gives a quotient at least this many significant digits, and at most that scale. */
#define QUOTIENT_DIGITS 16
#define QUOTIENT_MAX_SCALE 1000

uint128 power_of_ten(int exponent)
{
    return powers[exponent];
}

int count_digits(uint128 number)
{
    uint64_t high = (uint64_t)(number >> 64);
    int bits = high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t)number | 1);
    int estimate = bits * 1233 >> 12; /* times log10(2) */
    return estimate + (number >= powers[estimate]);
}

/* Holds a product of two coefficients. */
typedef struct {
    uint128 high, low;
} wide;

static wide wide_multiply(uint128 a, uint128 b)
{
    uint128 a0 = (uint64_t)a, a1 = a >> 64, b0 = (uint64_t)b, b1 = b >> 64;
    uint128 middle = (a0 * b0 >> 64) + (uint64_t)(a0 * b1) + (uint64_t)(a1 * b0);
    return (wide){a1 * b1 + (a0 * b1 >> 64) + (a1 * b0 >> 64) + (middle >> 64), a * b};
}

/* The result must have at most WIDE_DIGITS digits. */
static wide wide_scaled(uint128 number, int exponent)
{
    int first = MAX(exponent - DECIMAL_DIGITS, 0);
    return wide_multiply(number * powers[first], powers[exponent - first]);
}

/* Returns the remainder. The divisor is under 2^127. */
static uint128 wide_divide(wide *self, uint128 divisor)
{
    if (self->high == 0) {
        uint128 remainder = self->low % divisor;
        self->low /= divisor;
        return remainder;
    }
    uint128 remainder = self->high % divisor, quotient = 0;
    self->high /= divisor;
    int step = divisor >> 64 ? 1 : 64;
    for (int done = 0; done < 128; done += step) {
        remainder = remainder << step | self->low << done >> (128 - step);
        uint128 part = step == 1 ? remainder >= divisor : remainder / divisor;
        quotient = quotient << step | part;
        remainder -= part * divisor;
    }
    self->low = quotient;
    return remainder;
}

/* Rounds away digits after the point until the number fits. */
static bool narrow(bool negative, wide number, int scale, decimal *out, error *err)
{
    bool up = false;
    while (number.high || number.low >= COEFFICIENT_LIMIT - up || scale > DECIMAL_MAX_SCALE) {
        if (scale-- == 0)
            return decimal_overflow(err);
        up = wide_divide(&number, 10) >= 5;
    }
    *out = decimal_make(negative, number.low + up, scale);
    return true;
}

static int sign_of(decimal self)
{
    if (self.kind != DECIMAL_FINITE)
        return self.kind == DECIMAL_MINUS_INFINITY ? -1 : 1;
    return (self.coefficient > 0) - (self.coefficient < 0);
}

static bool special(decimal_kind kind, decimal *out)
{
    *out = (decimal){.kind = kind};
    return true;
}

static decimal_kind infinity_with_sign(int sign)
{
    return sign > 0 ? DECIMAL_INFINITY : sign < 0 ? DECIMAL_MINUS_INFINITY : DECIMAL_NAN;
}

static int compare_magnitudes(decimal a, decimal b)
{
    uint128 x = decimal_magnitude(a), y = decimal_magnitude(b);
    int longer = (count_digits(x) - a.scale) - (count_digits(y) - b.scale);
    if (longer != 0)
        return longer > 0 ? 1 : -1;
    x *= powers[MAX(b.scale - a.scale, 0)];
    y *= powers[MAX(a.scale - b.scale, 0)];
    return (x > y) - (x < y);
}

int decimal_compare(decimal a, decimal b)
{
    static const int rank[] = {[DECIMAL_MINUS_INFINITY] = -1,
                               [DECIMAL_FINITE] = 0,
                               [DECIMAL_INFINITY] = 1,
                               [DECIMAL_NAN] = 2};
    if (a.kind || b.kind)
        return (rank[a.kind] > rank[b.kind]) - (rank[a.kind] < rank[b.kind]);
    if (a.scale == b.scale || sign_of(a) * sign_of(b) <= 0)
        return (a.coefficient > b.coefficient) - (a.coefficient < b.coefficient);
    return sign_of(a) * compare_magnitudes(a, b);
}

decimal decimal_normalise(decimal self)
{
    if (self.kind || self.coefficient == 0)
        return (decimal){.kind = self.kind};
    while (self.scale > 0 && !(self.coefficient & 1) && self.coefficient % 10 == 0) {
        self.coefficient /= 10;
        self.scale--;
    }
    return self;
}

decimal decimal_negate(decimal self)
{
    if (self.kind == DECIMAL_INFINITY || self.kind == DECIMAL_MINUS_INFINITY)
        self.kind = infinity_with_sign(-sign_of(self));
    self.coefficient = -self.coefficient;
    return self;
}

/* `coarse` has the lesser scale, and is not zero. */
static bool add_wide(decimal coarse, decimal fine, decimal *out, error *err)
{
    uint128 x = decimal_magnitude(coarse), y = decimal_magnitude(fine);
    int shift = MIN(fine.scale - coarse.scale, WIDE_DIGITS - count_digits(x));
    /* Digits that even a wide number cannot hold lie far below the last one that is kept. */
    int dropped = fine.scale - coarse.scale - shift;
    if (dropped > 0)
        y = dropped > DECIMAL_DIGITS ? 0 : y / powers[dropped];

    wide sum = wide_scaled(x, shift);
    bool negative = coarse.coefficient < 0;
    if (negative == (fine.coefficient < 0)) {
        sum.high += __builtin_add_overflow(sum.low, y, &sum.low);
    } else if (sum.high || sum.low >= y) {
        sum.high -= __builtin_sub_overflow(sum.low, y, &sum.low);
    } else {
        sum.low = y - sum.low;
        negative = !negative;
    }
    return narrow(negative, sum, coarse.scale + shift, out, err);
}

bool decimal_add(decimal a, decimal b, decimal *out, error *err)
{
    if (a.kind || b.kind)
        return special(a.kind && b.kind && a.kind != b.kind ? DECIMAL_NAN : MAX(a.kind, b.kind),
                       out);
    int128 sum;
    if (a.scale == b.scale && !__builtin_add_overflow(a.coefficient, b.coefficient, &sum) &&
        sum < (int128)COEFFICIENT_LIMIT && sum > -(int128)COEFFICIENT_LIMIT) {
        *out = (decimal){.coefficient = sum, .scale = a.scale};
        return true;
    }
    decimal coarse = a.scale < b.scale ? a : b, fine = a.scale < b.scale ? b : a;
    if (coarse.coefficient != 0)
        return add_wide(coarse, fine, out, err);
    *out = fine;
    return true;
}

bool decimal_subtract(decimal a, decimal b, decimal *out, error *err)
{
    return decimal_add(a, decimal_negate(b), out, err);
}

bool decimal_multiply(decimal a, decimal b, decimal *out, error *err)
{
    if (a.kind == DECIMAL_NAN || b.kind == DECIMAL_NAN)
        return special(DECIMAL_NAN, out);
    if (a.kind || b.kind)
        return special(infinity_with_sign(sign_of(a) * sign_of(b)), out);
    return narrow((a.coefficient < 0) != (b.coefficient < 0),
                  wide_multiply(decimal_magnitude(a), decimal_magnitude(b)), a.scale + b.scale, out,
                  err);
}

/* The place and value of the leading digit in base 10,000, by which PostgreSQL sizes a quotient. */
static int leading_group(decimal self, int *group)
{
    uint128 magnitude = decimal_magnitude(self);
    *group = 0;
    if (magnitude == 0)
        return 0;
    int exponent = count_digits(magnitude) - self.scale - 1;
    int weight = exponent >= 0 ? exponent / 4 : (exponent - 3) / 4;
    int below = weight * 4 + self.scale;
    *group = (int)(below >= 0 ? magnitude / powers[below] : magnitude * powers[-below]);
    return weight;
}

static int quotient_scale(decimal a, decimal b)
{
    int group_a, group_b;
    int weight = leading_group(a, &group_a) - leading_group(b, &group_b);
    int scale = QUOTIENT_DIGITS - 4 * (weight - (group_a <= group_b));
    return MIN(MAX(scale, MAX(a.scale, b.scale)), QUOTIENT_MAX_SCALE);
}

static bool division_by_zero(error *err)
{
    return error_set(err, SQLSTATE_DIVISION_BY_ZERO, "division by zero");
}

bool decimal_divide(decimal a, decimal b, decimal *out, error *err)
{
    if (a.kind == DECIMAL_NAN || b.kind == DECIMAL_NAN || (a.kind && b.kind))
        return special(DECIMAL_NAN, out);
    if (sign_of(b) == 0)
        return division_by_zero(err);
    if (a.kind || b.kind)
        return special(a.kind ? infinity_with_sign(sign_of(a) * sign_of(b)) : DECIMAL_FINITE, out);

    bool negative = (a.coefficient < 0) != (b.coefficient < 0);
    uint128 x = decimal_magnitude(a), y = decimal_magnitude(b);
    int scale = quotient_scale(a, b);
    if (x == 0 || scale - a.scale + b.scale < -DECIMAL_DIGITS)
        return narrow(false, (wide){0, 0}, scale, out, err);
    int most_shift = DECIMAL_DIGITS + count_digits(y) - count_digits(x);
    for (scale = MIN(scale, most_shift + a.scale - b.scale); scale >= 0; scale--) {
        int shift = scale - a.scale + b.scale;
        wide quotient = wide_scaled(x, MAX(shift, 0));
        uint128 last = y, remainder = wide_divide(&quotient, y);
        if (shift < 0)
            remainder = wide_divide(&quotient, last = powers[-shift]);
        bool up = remainder >= last - remainder;
        if (!quotient.high && quotient.low < COEFFICIENT_LIMIT - up) {
            *out = decimal_make(negative, quotient.low + up, scale);
            return true;
        }
    }
    return decimal_overflow(err);
}

bool decimal_modulo(decimal a, decimal b, decimal *out, error *err)
{
    if (a.kind == DECIMAL_NAN || b.kind == DECIMAL_NAN)
        return special(DECIMAL_NAN, out);
    if (sign_of(b) == 0)
        return division_by_zero(err);
    if (a.kind)
        return special(DECIMAL_NAN, out);
    if (b.kind || a.coefficient == 0 || compare_magnitudes(a, b) < 0)
        return decimal_round(a, b.kind ? a.scale : MAX(a.scale, b.scale), ROUND_NEAREST, out, err);

    /* The divisor is the smaller, so it fits at the dividend's scale. */
    uint128 y = decimal_magnitude(b) * powers[MAX(a.scale - b.scale, 0)];
    uint128 remainder = decimal_magnitude(a) % y;
    for (int shift = b.scale - a.scale; shift > 0; shift -= DECIMAL_DIGITS) {
        wide scaled = wide_scaled(remainder, MIN(shift, DECIMAL_DIGITS));
        remainder = wide_divide(&scaled, y);
    }
    *out = decimal_make(a.coefficient < 0, remainder, MAX(a.scale, b.scale));
    return true;
}

bool decimal_round(decimal self, int scale, rounding mode, decimal *out, error *err)
{
    if (self.kind)
        return special(self.kind, out);
    bool negative = self.coefficient < 0;
    uint128 magnitude = decimal_magnitude(self);
    scale = MAX(MIN(scale, DECIMAL_MAX_SCALE), -DECIMAL_MAX_SCALE);
    if (scale >= self.scale) {
        int added = MIN(scale - self.scale, DECIMAL_DIGITS - count_digits(magnitude));
        *out = decimal_make(negative, magnitude * powers[added],
                            magnitude ? self.scale + added : scale);
        return true;
    }

    int dropped = self.scale - scale;
    bool all = dropped > DECIMAL_DIGITS;
    uint128 kept = all ? 0 : magnitude / powers[dropped];
    uint128 rest = all ? magnitude : magnitude - kept * powers[dropped];
    if (mode == ROUND_NEAREST)
        kept += !all && rest >= powers[dropped] / 2;
    else if (mode == (negative ? ROUND_DOWN : ROUND_UP))
        kept += rest != 0;
    if (scale < 0 && kept != 0) {
        if (-scale >= DECIMAL_DIGITS || kept >= powers[DECIMAL_DIGITS + scale])
            return decimal_overflow(err);
        kept *= powers[-scale];
    }
    *out = decimal_make(negative, kept, MAX(scale, 0));
    return true;
}

bool decimal_to_int(decimal self, int64_t *out, error *err)
{
    if (self.kind)
        return error_set(err, SQLSTATE_UNSUPPORTED, "cannot convert %s to an integer",
                         self.kind == DECIMAL_NAN ? "NaN" : "infinity");
    if (!decimal_round(self, 0, ROUND_NEAREST, &self, err))
        return false;
    if (self.coefficient > INT64_MAX || self.coefficient < INT64_MIN)
        return error_set(err, SQLSTATE_OUT_OF_RANGE, "bigint out of range");
    *out = (int64_t)self.coefficient;
    return true;
}

/* Roots, powers and logarithms of numerics, at the scale that PostgreSQL 15 chooses. Whole powers
 * are computed in decimal; the rest in long double, and so are right to about 18 digits. */
#include <math.h>
#include <stdio.h>

#include "base/decimal.h"
#include "base/decimal_digits.h"
#include "sql/expr/function.h"

#define SIGNIFICANT_DIGITS 16
#define MAX_RESULT_SCALE 1000

static long double widen(decimal number)
{
    if (number.kind != DECIMAL_FINITE)
        return decimal_to_float(number);
    return (long double)number.coefficient / powl(10, number.scale);
}

/* `may_be_infinite` says whether the arguments account for an infinite result. */
static bool put_rounded(call *self, uint32_t row, long double result, int weight, int least_scale,
                        bool may_be_infinite)
{
    decimal *out = &self->out.decimals[row];
    if (isnan(result) || (isinf(result) && may_be_infinite))
        return decimal_from_float((double)result, SIGNIFICANT_DIGITS, out, self->err);
    if (fabsl(result) >= 1e38L)
        return decimal_overflow(self->err);
    int scale = MIN(MAX(SIGNIFICANT_DIGITS - weight, least_scale), MAX_RESULT_SCALE);
    char text[48];
    snprintf(text, sizeof text, "%.21Le", result);
    return decimal_parse(slice_of(text), out, self->err) &&
           decimal_round(*out, may_be_infinite ? 0 : scale, ROUND_NEAREST, out, self->err);
}

/* The power of ten of a number whose natural logarithm is given. */
static int weight_from_logarithm(long double logarithm)
{
    return isfinite(logarithm) ? (int)fmaxl(-2000, fminl(logarithm / M_LN10, 2000)) : 0;
}

ROW_KERNEL(square_root)
{
    decimal number = arg_decimal(self, 0, row);
    long double x = widen(number);
    if (x < 0)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "cannot take square root of a negative number");
    /* PostgreSQL counts digits in groups of four. */
    int digits = count_digits(decimal_magnitude(number)) - number.scale;
    int groups = x == 0 ? 1 : (int)ceil(digits / 4.0);
    return put_rounded(self, row, sqrtl(x), groups * 2 - 1, number.scale, isinf(x));
}

ROW_KERNEL(exponential)
{
    decimal number = arg_decimal(self, 0, row);
    long double x = widen(number);
    return put_rounded(self, row, expl(x), weight_from_logarithm(x), number.scale, isinf(x));
}

static bool natural_logarithm(decimal number, long double *result, int *weight, error *err)
{
    long double x = widen(number);
    if (x <= 0)
        return error_set(err, SQLSTATE_BAD_LOGARITHM, "cannot take logarithm of %s",
                         x == 0 ? "zero" : "a negative number");
    decimal excess;
    if (x >= 0.9L && x <= 1.1L && decimal_subtract(number, decimal_from_int(1), &excess, err)) {
        *result = log1pl(widen(excess));
        *weight = x == 1 ? 0 : count_digits(decimal_magnitude(excess)) - excess.scale - 1;
    } else {
        *result = logl(x);
        *weight = weight_from_logarithm(logl(fabsl(*result)));
    }
    return true;
}

/* To the base in the first of two arguments; or else to base `variant`, where 0 stands for e. */
ROW_KERNEL(logarithm)
{
    decimal number = arg_decimal(self, self->node->arg_count - 1, row);
    decimal base = has_arg(self, 1) ? arg_decimal(self, 0, row) : decimal_from_int(self->variant);
    long double of_number, of_base = 1;
    int weight, base_weight = 0;
    if (!natural_logarithm(number, &of_number, &weight, self->err) ||
        (self->variant && !natural_logarithm(base, &of_base, &base_weight, self->err)))
        return false;
    if (of_base == 0)
        return fail_division_by_zero(self->err);
    return put_rounded(self, row, of_number / of_base, weight - base_weight,
                       MAX(number.scale, base.scale), isinf(of_number) || isinf(of_base));
}

static bool whole_power(decimal base, uint32_t exponent, decimal *out, error *err)
{
    for (*out = decimal_from_int(1); exponent > 0; exponent /= 2)
        if ((exponent % 2 && !decimal_multiply(*out, base, out, err)) ||
            (exponent > 1 && !decimal_multiply(base, base, &base, err)))
            return false;
    return true;
}

ROW_KERNEL(power)
{
    decimal base = arg_decimal(self, 0, row), exponent = arg_decimal(self, 1, row);
    long double x = widen(base), y = widen(exponent);
    if (x == 0 && y < 0)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "zero raised to a negative power is undefined");
    if (x < 0 && !isnan(y) && floorl(y) != y)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "a negative number raised to a non-integer power yields a complex result");
    bool whole = floorl(y) == y && fabsl(y) <= INT32_MAX, finite = isfinite(x) && isfinite(y);
    if (finite && whole && y >= 0) {
        decimal *out = &self->out.decimals[row];
        return whole_power(base, (uint32_t)y, out, self->err) &&
               decimal_round(*out, MAX(SIGNIFICANT_DIGITS, base.scale), ROUND_NEAREST, out,
                             self->err);
    }
    return put_rounded(self, row, powl(x, y), whole ? 0 : weight_from_logarithm(y * logl(fabsl(x))),
                       whole ? base.scale : MAX(base.scale, exponent.scale), !finite);
}

const function numeric_math_functions[] = {
    {"sqrt", NUMERIC, {NUMERIC}, .run = square_root},
    {"exp", NUMERIC, {NUMERIC}, .run = exponential},
    {"ln", NUMERIC, {NUMERIC}, .run = logarithm},
    {"log", NUMERIC, {NUMERIC}, .run = logarithm, .variant = 10},
    {"log10", NUMERIC, {NUMERIC}, .run = logarithm, .variant = 10},
    {"log", NUMERIC, {NUMERIC, NUMERIC}, .run = logarithm, .variant = 10},
    {"^", NUMERIC, {NUMERIC, NUMERIC}, .run = power},
    {"power", NUMERIC, {NUMERIC, NUMERIC}, .run = power},
    {"pow", NUMERIC, {NUMERIC, NUMERIC}, .run = power},
    {0},
};

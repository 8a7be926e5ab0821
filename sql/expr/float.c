/* Arithmetic and mathematical functions on real and double precision. */
#include <float.h>
#include <math.h>

#include "sql/expr/function.h"

#define RADIANS_PER_DEGREE (M_PI / 180)
/* The mean radius of the WGS 84 ellipsoid. */
#define EARTH_RADIUS_M 6371008.8

/* Infinity and zero are errors unless the arguments account for them. */
static bool put_checked_float(call *self, uint32_t row, double result, bool may_be_infinite,
                              bool may_be_zero)
{
    if (self->out.type == FLOAT4)
        result = (float)result;
    if (isinf(result) && !may_be_infinite)
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE, "value out of range: overflow");
    if (result == 0 && !may_be_zero)
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE, "value out of range: underflow");
    return put_float(self, row, result);
}

/* A double is wide enough that rounding its result to a real is the same as computing in reals. */
ROW_KERNEL(arithmetic_checked)
{
    double a = arg_float(self, 0, row), b = arg_float(self, 1, row);
    bool infinite = isinf(a) || isinf(b);
    switch (self->variant) {
    case '+':
        return put_checked_float(self, row, a + b, infinite, true);
    case '-':
        return put_checked_float(self, row, a - b, infinite, true);
    case '*':
        return put_checked_float(self, row, a * b, infinite, a == 0 || b == 0);
    default:
        if (b == 0 && !isnan(a))
            return fail_division_by_zero(self->err);
        return put_checked_float(self, row, a / b, isinf(a), a == 0 || isinf(b));
    }
}

static inline int64_t not_finite(double number)
{
    return !(fabs(number) <= DBL_MAX);
}

VECTORISED static void arithmetic(call *self)
{
    double *restrict out = self->out.floats;
    int64_t suspect = 0;
    switch (self->variant) {
    case '+':
        EACH_PAIR(self, double, suspect |= not_finite(out[row] = a + b));
        break;
    case '-':
        EACH_PAIR(self, double, suspect |= not_finite(out[row] = a - b));
        break;
    case '*':
        EACH_PAIR(self, double, {
            double product = out[row] = a * b;
            suspect |= not_finite(product) | ((product == 0) & (a != 0) & (b != 0));
        });
        break;
    default:
        EACH_PAIR(self, double, {
            double quotient = out[row] = a / b;
            suspect |= not_finite(quotient) | ((quotient == 0) & (a != 0));
        });
    }
    if (suspect)
        arithmetic_checked(self);
}

/* A kernel that gives `formula` of x and cannot fail. */
#define TOTAL_KERNEL(name, formula)                                                                \
    VECTORISED static void name(call *self)                                                        \
    {                                                                                              \
        const double *in = self->args[0].data.floats;                                              \
        double *restrict out = self->out.floats;                                                   \
        for (size_t row = 0, rows = self->rows; row < rows; row++) {                               \
            double x = in[row];                                                                    \
            out[row] = (formula);                                                                  \
        }                                                                                          \
    }

TOTAL_KERNEL(negate, -x)
TOTAL_KERNEL(absolute, fabs(x))
TOTAL_KERNEL(round_to_even, rint(x))
TOTAL_KERNEL(round_toward_zero, trunc(x))
TOTAL_KERNEL(round_down, floor(x))
TOTAL_KERNEL(round_up, ceil(x))
TOTAL_KERNEL(signum, (x > 0) - (x < 0))
TOTAL_KERNEL(cube_root, cbrt(x))
TOTAL_KERNEL(arc_tangent, atan(x))
TOTAL_KERNEL(hyperbolic_sine, sinh(x))
TOTAL_KERNEL(hyperbolic_cosine, cosh(x))
TOTAL_KERNEL(hyperbolic_tangent, tanh(x))

/* A kernel that gives `formula` of x, and refuses an x beyond `limit` either side of zero. */
#define BOUNDED_KERNEL(name, formula, limit)                                                       \
    ROW_KERNEL(name)                                                                               \
    {                                                                                              \
        double x = arg_float(self, 0, row);                                                        \
        if (fabs(x) > (limit))                                                                     \
            return error_set(self->err, SQLSTATE_OUT_OF_RANGE, "input is out of range");           \
        return put_float(self, row, formula);                                                      \
    }

BOUNDED_KERNEL(sine, sin(x), DBL_MAX)
BOUNDED_KERNEL(cosine, cos(x), DBL_MAX)
BOUNDED_KERNEL(tangent, tan(x), DBL_MAX)
BOUNDED_KERNEL(cotangent, 1 / tan(x), DBL_MAX)
BOUNDED_KERNEL(arc_sine, asin(x), 1)
BOUNDED_KERNEL(arc_cosine, acos(x), 1)

ROW_KERNEL(arc_tangent_of_ratio)
{
    return put_float(self, row, atan2(arg_float(self, 0, row), arg_float(self, 1, row)));
}

ROW_KERNEL(to_radians)
{
    double x = arg_float(self, 0, row);
    return put_checked_float(self, row, x * RADIANS_PER_DEGREE, true, x == 0);
}

ROW_KERNEL(to_degrees)
{
    double x = arg_float(self, 0, row);
    return put_checked_float(self, row, x / RADIANS_PER_DEGREE, isinf(x), true);
}

ROW_KERNEL(pi)
{
    return put_float(self, row, M_PI);
}

ROW_KERNEL(square_root)
{
    double x = arg_float(self, 0, row);
    if (x < 0)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "cannot take square root of a negative number");
    return put_float(self, row, sqrt(x));
}

ROW_KERNEL(exponential)
{
    double x = arg_float(self, 0, row);
    return put_checked_float(self, row, exp(x), isinf(x), isinf(x));
}

ROW_KERNEL(logarithm)
{
    double x = arg_float(self, 0, row);
    if (x <= 0)
        return error_set(self->err, SQLSTATE_BAD_LOGARITHM, "cannot take logarithm of %s",
                         x == 0 ? "zero" : "a negative number");
    return put_float(self, row, self->variant == 10 ? log10(x) : log(x));
}

ROW_KERNEL(power)
{
    double base = arg_float(self, 0, row), exponent = arg_float(self, 1, row);
    if (base == 0 && exponent < 0)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "zero raised to a negative power is undefined");
    if (base < 0 && !isnan(exponent) && floor(exponent) != exponent)
        return error_set(self->err, SQLSTATE_BAD_POWER,
                         "a negative number raised to a non-integer power yields a complex result");
    bool infinite = isinf(base) || isinf(exponent);
    return put_checked_float(self, row, pow(base, exponent), infinite, infinite || base == 0);
}

/* The haversine formula, which stays accurate over a few metres. */
ROW_KERNEL(distance_m)
{
    double lat1 = arg_float(self, 0, row), lon1 = arg_float(self, 1, row);
    double lat2 = arg_float(self, 2, row), lon2 = arg_float(self, 3, row);
    if (fabs(lat1) > 90 || fabs(lat2) > 90)
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE,
                         "latitude %g is not between -90 and 90; distance_m takes "
                         "(lat1, lon1, lat2, lon2) in degrees",
                         fabs(lat1) > 90 ? lat1 : lat2);
    double north = sin((lat2 - lat1) * RADIANS_PER_DEGREE / 2);
    double east = sin((lon2 - lon1) * RADIANS_PER_DEGREE / 2);
    double haversine = north * north + cos(lat1 * RADIANS_PER_DEGREE) *
                                           cos(lat2 * RADIANS_PER_DEGREE) * east * east;
    return put_float(self, row, 2 * EARTH_RADIUS_M * asin(sqrt(haversine > 1 ? 1 : haversine)));
}

/* clang-format off */
#define ARITHMETIC(RESULT, A, B, kernel)                                                           \
    {"+", RESULT, {A, B}, .run = (kernel), .variant = '+'},                                        \
    {"-", RESULT, {A, B}, .run = (kernel), .variant = '-'},                                        \
    {"*", RESULT, {A, B}, .run = (kernel), .variant = '*'},                                        \
    {"/", RESULT, {A, B}, .run = (kernel), .variant = '/'}

#define SIGNS(T)                                                                                   \
    {"+", T, {T}, .run = NULL},                                                                    \
    {"-", T, {T}, .run = negate},                                                                  \
    {"@", T, {T}, .run = absolute},                                                                \
    {"abs", T, {T}, .run = absolute}
/* clang-format on */

const function float_functions[] = {
    ARITHMETIC(FLOAT4, FLOAT4, FLOAT4, arithmetic_checked),
    ARITHMETIC(FLOAT8, FLOAT8, FLOAT8, arithmetic),
    /* The mixed forms are what makes real + integer a double. */
    ARITHMETIC(FLOAT8, FLOAT4, FLOAT8, arithmetic),
    ARITHMETIC(FLOAT8, FLOAT8, FLOAT4, arithmetic),
    SIGNS(FLOAT4),
    SIGNS(FLOAT8),
    {"round", FLOAT8, {FLOAT8}, .run = round_to_even},
    {"trunc", FLOAT8, {FLOAT8}, .run = round_toward_zero},
    {"floor", FLOAT8, {FLOAT8}, .run = round_down},
    {"ceil", FLOAT8, {FLOAT8}, .run = round_up},
    {"ceiling", FLOAT8, {FLOAT8}, .run = round_up},
    {"sign", FLOAT8, {FLOAT8}, .run = signum},
    {"^", FLOAT8, {FLOAT8, FLOAT8}, .run = power},
    {"power", FLOAT8, {FLOAT8, FLOAT8}, .run = power},
    {"pow", FLOAT8, {FLOAT8, FLOAT8}, .run = power},
    {"sqrt", FLOAT8, {FLOAT8}, .run = square_root},
    {"|/", FLOAT8, {FLOAT8}, .run = square_root},
    {"cbrt", FLOAT8, {FLOAT8}, .run = cube_root},
    {"||/", FLOAT8, {FLOAT8}, .run = cube_root},
    {"exp", FLOAT8, {FLOAT8}, .run = exponential},
    {"ln", FLOAT8, {FLOAT8}, .run = logarithm},
    {"log", FLOAT8, {FLOAT8}, .run = logarithm, .variant = 10},
    {"log10", FLOAT8, {FLOAT8}, .run = logarithm, .variant = 10},
    {"sin", FLOAT8, {FLOAT8}, .run = sine},
    {"cos", FLOAT8, {FLOAT8}, .run = cosine},
    {"tan", FLOAT8, {FLOAT8}, .run = tangent},
    {"cot", FLOAT8, {FLOAT8}, .run = cotangent},
    {"asin", FLOAT8, {FLOAT8}, .run = arc_sine},
    {"acos", FLOAT8, {FLOAT8}, .run = arc_cosine},
    {"atan", FLOAT8, {FLOAT8}, .run = arc_tangent},
    {"atan2", FLOAT8, {FLOAT8, FLOAT8}, .run = arc_tangent_of_ratio},
    {"sinh", FLOAT8, {FLOAT8}, .run = hyperbolic_sine},
    {"cosh", FLOAT8, {FLOAT8}, .run = hyperbolic_cosine},
    {"tanh", FLOAT8, {FLOAT8}, .run = hyperbolic_tangent},
    {"radians", FLOAT8, {FLOAT8}, .run = to_radians},
    {"degrees", FLOAT8, {FLOAT8}, .run = to_degrees},
    {"pi", FLOAT8, {0}, .run = pi},
    {"distance_m", FLOAT8, {FLOAT8, FLOAT8, FLOAT8, FLOAT8}, .run = distance_m},
    {0},
};

/* The six comparisons for every type. Each is "equal" or "less", perhaps swapped or negated. */
#include <math.h>

#include "base/calendar.h"
#include "base/decimal.h"
#include "sql/expr/function.h"

enum { EQUAL = 0, LESS = 1, SWAPPED = 2, NEGATED = 4 };

/* NaN equals itself and is greater than every number. */
static inline bool floats_equal(double a, double b)
{
    return (a == b) | ((isnan(a) != 0) & (isnan(b) != 0));
}

static inline bool floats_less(double a, double b)
{
    return !(a >= b) & !isnan(a);
}

static inline int decimals_order(decimal a, decimal b)
{
    static const int64_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    int128 x = a.coefficient, y = b.coefficient;
    int finer = a.scale - b.scale;
    if (a.kind != DECIMAL_FINITE || b.kind != DECIMAL_FINITE)
        return decimal_compare(a, b);
    if (finer > 0 && finer < (int)COUNT_OF(powers) && y == (int64_t)y)
        y = (int128)(int64_t)y * powers[finer];
    else if (finer < 0 && -finer < (int)COUNT_OF(powers) && x == (int64_t)x)
        x = (int128)(int64_t)x * powers[-finer];
    else if (finer != 0)
        return decimal_compare(a, b);
    return (x > y) - (x < y);
}

/* A kernel, from the two tests of `a` and `b`. */
#define COMPARISON_KERNEL(name, type, equal, less)                                                 \
    VECTORISED static void name(call *self)                                                        \
    {                                                                                              \
        const int first = self->variant & SWAPPED ? 1 : 0;                                         \
        const operand args[] = {self->args[first], self->args[1 - first]};                         \
        const call ordered = {.args = args, .rows = self->rows};                                   \
        const uint8_t negated = self->variant & NEGATED ? 1 : 0;                                   \
        uint8_t *restrict out = self->out.bools;                                                   \
        if (self->variant & LESS)                                                                  \
            EACH_PAIR(&ordered, type, out[row] = (less) ^ negated);                                \
        else                                                                                       \
            EACH_PAIR(&ordered, type, out[row] = (equal) ^ negated);                               \
    }

COMPARISON_KERNEL(compare_bools, uint8_t, a == b, a < b)
COMPARISON_KERNEL(compare_ints, int64_t, a == b, a < b)
COMPARISON_KERNEL(compare_floats, double, floats_equal(a, b), floats_less(a, b))
COMPARISON_KERNEL(compare_decimals, decimal, decimals_order(a, b) == 0, decimals_order(a, b) < 0)
COMPARISON_KERNEL(compare_strings, string, string_equal(&a, &b), string_compare(&a, &b) < 0)
COMPARISON_KERNEL(compare_intervals, interval, interval_length_us(a) == interval_length_us(b),
                  interval_length_us(a) < interval_length_us(b))

/* clang-format off */
#define COMPARISONS(A, B, kernel)                                                                  \
    {"=", BOOL, {A, B}, .run = (kernel), .variant = EQUAL},                                        \
    {"<>", BOOL, {A, B}, .run = (kernel), .variant = NEGATED},                                     \
    {"<", BOOL, {A, B}, .run = (kernel), .variant = LESS},                                         \
    {">", BOOL, {A, B}, .run = (kernel), .variant = LESS | SWAPPED},                               \
    {">=", BOOL, {A, B}, .run = (kernel), .variant = LESS | NEGATED},                              \
    {"<=", BOOL, {A, B}, .run = (kernel), .variant = LESS | SWAPPED | NEGATED}
/* clang-format on */

const function comparison_functions[] = {
    COMPARISONS(BOOL, BOOL, compare_bools),
    COMPARISONS(INT2, INT2, compare_ints),
    COMPARISONS(INT4, INT4, compare_ints),
    COMPARISONS(INT8, INT8, compare_ints),
    COMPARISONS(TYPE_OID, TYPE_OID, compare_ints),
    COMPARISONS(FLOAT4, FLOAT4, compare_floats),
    COMPARISONS(FLOAT4, FLOAT8, compare_floats),
    COMPARISONS(FLOAT8, FLOAT4, compare_floats),
    COMPARISONS(FLOAT8, FLOAT8, compare_floats),
    COMPARISONS(NUMERIC, NUMERIC, compare_decimals),
    COMPARISONS(TEXT, TEXT, compare_strings),
    COMPARISONS(BYTEA, BYTEA, compare_strings),
    COMPARISONS(TYPE_UUID, TYPE_UUID, compare_strings),
    COMPARISONS(TYPE_JSONB, TYPE_JSONB, compare_strings),
    COMPARISONS(DATE, DATE, compare_ints),
    COMPARISONS(TIME, TIME, compare_ints),
    COMPARISONS(TIMESTAMP, TIMESTAMP, compare_ints),
    COMPARISONS(TIMESTAMPTZ, TIMESTAMPTZ, compare_ints),
    COMPARISONS(INTERVAL, INTERVAL, compare_intervals),
    COMPARISONS(ANY_ARRAY, ANY_ARRAY, compare_strings),
    {0},
};

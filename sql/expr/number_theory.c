/* Divisors, whole quotients and histogram buckets. */
#include <math.h>

#include "base/decimal.h"
#include "sql/expr/function.h"

#define SQLSTATE_BAD_BUCKETS "2201G"

enum { DIVISOR, MULTIPLE };

ROW_KERNEL(common_of_integers)
{
    int128 a = arg_int(self, 0, row), b = arg_int(self, 1, row);
    a = a < 0 ? -a : a, b = b < 0 ? -b : b;
    uint64_t divisor = (uint64_t)a;
    for (uint64_t rest = (uint64_t)b, next; rest != 0; divisor = rest, rest = next)
        next = divisor % rest;
    return put_checked_int(self, row,
                           self->variant == DIVISOR || divisor == 0 ? divisor : a / divisor * b);
}

/* Exact, since the remainder is taken away before dividing. */
static bool whole_quotient(decimal a, decimal b, decimal *out, error *err)
{
    decimal rest = {0};
    if (!a.kind && !(decimal_modulo(a, b, &rest, err) && decimal_subtract(a, rest, &a, err)))
        return false;
    return decimal_divide(a, b, out, err) && decimal_round(*out, 0, ROUND_NEAREST, out, err);
}

ROW_KERNEL(divide_whole)
{
    return whole_quotient(arg_decimal(self, 0, row), arg_decimal(self, 1, row),
                          &self->out.decimals[row], self->err);
}

ROW_KERNEL(scale_of)
{
    decimal number = arg_decimal(self, 0, row);
    return number.kind ? put_null(self, row) : put_int(self, row, number.scale);
}

ROW_KERNEL(trim_scale)
{
    return put_decimal(self, row, decimal_normalise(arg_decimal(self, 0, row)));
}

/* For a value that lies between the bounds: how many buckets come before its own. */
static bool buckets_before(call *self, uint32_t row, int64_t count, int64_t *before)
{
    if (self->node->args[0]->type.id == FLOAT8) {
        /* Halves, so that no difference overflows. */
        double low = arg_float(self, 1, row) / 2, offset = arg_float(self, 0, row) / 2 - low;
        double span = arg_float(self, 2, row) / 2 - low, scaled = (double)count * offset;
        double place = isinf(scaled) ? offset / span * (double)count : scaled / span;
        *before = place < (double)count ? (int64_t)place : count - 1;
        return true;
    }
    decimal offset, span, low = arg_decimal(self, 1, row);
    return decimal_subtract(arg_decimal(self, 0, row), low, &offset, self->err) &&
           decimal_subtract(arg_decimal(self, 2, row), low, &span, self->err) &&
           decimal_multiply(offset, decimal_from_int(count), &offset, self->err) &&
           whole_quotient(offset, span, &offset, self->err) &&
           decimal_to_int(offset, before, self->err);
}

ROW_KERNEL(width_bucket)
{
    type_id type = self->node->args[0]->type.id;
    value given[3];
    for (uint32_t i = 0; i < COUNT_OF(given); i++) {
        given[i] = arg_value(self, i, row);
        double number = type == FLOAT8 ? given[i].as_float : decimal_to_float(given[i].as_decimal);
        if (isnan(number) || (i > 0 && isinf(number)))
            return error_set(self->err, SQLSTATE_BAD_BUCKETS,
                             "width_bucket needs finite bounds, and no argument may be NaN");
    }
    int64_t count = arg_int(self, 3, row), before;
    int order = value_compare(type, &given[2], &given[1]), direction = order > 0 ? 1 : -1;
    if (count <= 0 || order == 0)
        return error_set(self->err, SQLSTATE_BAD_BUCKETS,
                         "width_bucket needs bounds that differ, and a count over zero");
    if (value_compare(type, &given[0], &given[1]) * direction < 0)
        return put_int(self, row, 0);
    if (value_compare(type, &given[0], &given[2]) * direction >= 0)
        return put_checked_int(self, row, count + 1);
    return buckets_before(self, row, count, &before) && put_int(self, row, before + 1);
}

const function number_theory_functions[] = {
    {"gcd", INT4, {INT4, INT4}, .run = common_of_integers, .variant = DIVISOR},
    {"gcd", INT8, {INT8, INT8}, .run = common_of_integers, .variant = DIVISOR},
    {"lcm", INT4, {INT4, INT4}, .run = common_of_integers, .variant = MULTIPLE},
    {"lcm", INT8, {INT8, INT8}, .run = common_of_integers, .variant = MULTIPLE},
    {"div", NUMERIC, {NUMERIC, NUMERIC}, .run = divide_whole},
    {"scale", INT4, {NUMERIC}, .run = scale_of},
    {"trim_scale", NUMERIC, {NUMERIC}, .run = trim_scale},
    {"width_bucket", INT4, {FLOAT8, FLOAT8, FLOAT8, INT4}, .run = width_bucket},
    {"width_bucket", INT4, {NUMERIC, NUMERIC, NUMERIC, INT4}, .run = width_bucket},
    {0},
};

/* Arithmetic on numeric. Everyday values have coefficients of at most 64 bits, whose sums and
 * products always fit in 38 digits; they are computed in line, and the rest by base/decimal. */
#include "base/decimal.h"
#include "sql/expr/function.h"

static inline bool is_small(decimal number)
{
    return number.kind == DECIMAL_FINITE && number.coefficient == (int64_t)number.coefficient &&
           number.scale <= DECIMAL_DIGITS / 2;
}

static inline decimal small_product(int64_t a, int64_t b, int32_t scale)
{
    return (decimal){.coefficient = (int128)a * b, .scale = scale};
}

ROW_KERNEL(add)
{
    decimal a = arg_decimal(self, 0, row), b = arg_decimal(self, 1, row);
    if (is_small(a) && is_small(b) && a.scale == b.scale)
        return put_decimal(self, row, (decimal){a.coefficient + b.coefficient, .scale = a.scale});
    return decimal_add(a, b, &self->out.decimals[row], self->err);
}

ROW_KERNEL(subtract)
{
    decimal a = arg_decimal(self, 0, row), b = arg_decimal(self, 1, row);
    if (is_small(a) && is_small(b) && a.scale == b.scale)
        return put_decimal(self, row, (decimal){a.coefficient - b.coefficient, .scale = a.scale});
    return decimal_subtract(a, b, &self->out.decimals[row], self->err);
}

ROW_KERNEL(multiply)
{
    decimal a = arg_decimal(self, 0, row), b = arg_decimal(self, 1, row);
    if (is_small(a) && is_small(b))
        return put_decimal(self, row,
                           small_product(a.coefficient, b.coefficient, a.scale + b.scale));
    return decimal_multiply(a, b, &self->out.decimals[row], self->err);
}

/* An integer, at argument `variant`, times a small constant. */
static void scale_integer(call *self)
{
    const int64_t *in = self->args[self->variant].data.ints;
    const decimal factor = arg_decimal(self, 1 - self->variant, 0);
    decimal *restrict out = self->out.decimals;
    for (size_t row = 0, rows = self->rows; row < rows; row++)
        decimal_store(&out[row], small_product(in[row], factor.coefficient, factor.scale));
}

static bool is_widened_integer(const expr *node)
{
    return node->kind == EXPR_CALL && strcmp(expr_call_name(node), "cast") == 0 &&
           type_layout(node->args[0]->type.id) == LAYOUT_INT;
}

/* `price * 0.908` skips the column of numerics that the cast would make. */
static bool prepare_product(expr *node, arena *memory, error *err)
{
    (void)memory, (void)err;
    static const function fused[] = {
        {"*", NUMERIC, {INT8, NUMERIC}, .run = scale_integer, .variant = 0},
        {"*", NUMERIC, {NUMERIC, INT8}, .run = scale_integer, .variant = 1},
    };
    for (uint32_t side = 0; side < 2; side++) {
        const value *factor = constant_argument(node, 1 - side);
        if (factor && is_small(factor->as_decimal) && is_widened_integer(node->args[side])) {
            node->args[side] = node->args[side]->args[0];
            node->function = &fused[side];
            break;
        }
    }
    return true;
}

ROW_KERNEL(divide)
{
    return decimal_divide(arg_decimal(self, 0, row), arg_decimal(self, 1, row),
                          &self->out.decimals[row], self->err);
}

ROW_KERNEL(modulo)
{
    return decimal_modulo(arg_decimal(self, 0, row), arg_decimal(self, 1, row),
                          &self->out.decimals[row], self->err);
}

ROW_KERNEL(negate)
{
    return put_decimal(self, row, decimal_negate(arg_decimal(self, 0, row)));
}

ROW_KERNEL(absolute)
{
    decimal number = arg_decimal(self, 0, row);
    bool negative = decimal_compare(number, decimal_from_int(0)) < 0;
    return put_decimal(self, row, negative ? decimal_negate(number) : number);
}

ROW_KERNEL(signum)
{
    decimal number = arg_decimal(self, 0, row);
    if (number.kind == DECIMAL_NAN)
        return put_decimal(self, row, number);
    int order = decimal_compare(number, decimal_from_int(0));
    return put_decimal(self, row, decimal_from_int((order > 0) - (order < 0)));
}

ROW_KERNEL(round_to_scale)
{
    enum { FARTHEST_SCALE = 2000 }; /* PostgreSQL's */
    int64_t scale = has_arg(self, 1) ? arg_int(self, 1, row) : 0;
    return decimal_round(arg_decimal(self, 0, row),
                         MAX(-FARTHEST_SCALE, MIN(scale, FARTHEST_SCALE)), (rounding)self->variant,
                         &self->out.decimals[row], self->err);
}

const function numeric_functions[] = {
    {"+", NUMERIC, {NUMERIC, NUMERIC}, .run = add},
    {"-", NUMERIC, {NUMERIC, NUMERIC}, .run = subtract},
    {"*", NUMERIC, {NUMERIC, NUMERIC}, .run = multiply, .prepare = prepare_product},
    {"/", NUMERIC, {NUMERIC, NUMERIC}, .run = divide},
    {"%", NUMERIC, {NUMERIC, NUMERIC}, .run = modulo},
    {"mod", NUMERIC, {NUMERIC, NUMERIC}, .run = modulo},
    {"+", NUMERIC, {NUMERIC}, .run = NULL},
    {"-", NUMERIC, {NUMERIC}, .run = negate},
    {"@", NUMERIC, {NUMERIC}, .run = absolute},
    {"abs", NUMERIC, {NUMERIC}, .run = absolute},
    {"sign", NUMERIC, {NUMERIC}, .run = signum},
    {"round", NUMERIC, {NUMERIC, INT4}, .run = round_to_scale, ROUND_NEAREST, .optional = 1},
    {"trunc", NUMERIC, {NUMERIC, INT4}, .run = round_to_scale, ROUND_TOWARD_ZERO, .optional = 1},
    {"floor", NUMERIC, {NUMERIC}, .run = round_to_scale, .variant = ROUND_DOWN},
    {"ceil", NUMERIC, {NUMERIC}, .run = round_to_scale, .variant = ROUND_UP},
    {"ceiling", NUMERIC, {NUMERIC}, .run = round_to_scale, .variant = ROUND_UP},
    {0},
};

/* Arithmetic on smallint, integer and bigint. All three are int64_t in memory. */
#include "sql/expr/function.h"

/* The ranges are powers of two wide, so the OR of all results' distances from the minimum shows
 * whether any is outside. */
static bool offsets_fit(const call *self, uint64_t offsets)
{
    const type_info *type = &type_table[self->out.type];
    return offsets <= (uint64_t)type->max - (uint64_t)type->min;
}

ROW_KERNEL(add_checked)
{
    return put_checked_int(self, row, (int128)arg_int(self, 0, row) + arg_int(self, 1, row));
}

VECTORISED static void add(call *self)
{
    int64_t *restrict out = self->out.ints;
    uint64_t min = type_table[self->out.type].min, offsets = 0, wrapped = 0;
    EACH_PAIR(self, uint64_t, {
        uint64_t sum = a + b;
        wrapped |= (a ^ sum) & (b ^ sum);
        offsets |= sum - min;
        out[row] = sum;
    });
    if (wrapped >> 63 || !offsets_fit(self, offsets))
        add_checked(self);
}

ROW_KERNEL(subtract_checked)
{
    return put_checked_int(self, row, (int128)arg_int(self, 0, row) - arg_int(self, 1, row));
}

VECTORISED static void subtract(call *self)
{
    int64_t *restrict out = self->out.ints;
    uint64_t min = type_table[self->out.type].min, offsets = 0, wrapped = 0;
    EACH_PAIR(self, uint64_t, {
        uint64_t difference = a - b;
        wrapped |= (a ^ b) & (a ^ difference);
        offsets |= difference - min;
        out[row] = difference;
    });
    if (wrapped >> 63 || !offsets_fit(self, offsets))
        subtract_checked(self);
}

ROW_KERNEL(multiply_checked)
{
    return put_checked_int(self, row, (int128)arg_int(self, 0, row) * arg_int(self, 1, row));
}

static int bits_in(uint64_t magnitude)
{
    return magnitude ? 64 - __builtin_clzll(magnitude) : 0;
}

/* Vector units cannot tell that a product wrapped, but the sizes of the factors can rule it out. */
VECTORISED static void multiply(call *self)
{
    int64_t *restrict out = self->out.ints;
    uint64_t min = type_table[self->out.type].min, offsets = 0, left_bits = 0, right_bits = 0;
    EACH_PAIR(self, uint64_t, {
        uint64_t product = a * b;
        left_bits |= a ^ -(a >> 63);
        right_bits |= b ^ -(b >> 63);
        offsets |= product - min;
        out[row] = product;
    });
    if (bits_in(left_bits) + bits_in(right_bits) > 62 || !offsets_fit(self, offsets))
        multiply_checked(self);
}

/* Division by an invariant integer, after Granlund and Montgomery (1994), figure 5.2. */
typedef struct {
    int64_t multiplier;
    int shift;
    uint64_t magnitude;
    uint64_t sign; /* all ones for a negative divisor */
} reciprocal;

static bool prepare_divisor(expr *node, arena *memory, error *err)
{
    (void)err;
    const value *constant = constant_argument(node, 1);
    if (!constant || (constant->as_int >= -1 && constant->as_int <= 1))
        return true;
    reciprocal *divisor = ARENA_NEW(memory, reciprocal);
    divisor->sign = constant->as_int < 0 ? UINT64_MAX : 0;
    divisor->magnitude = ((uint64_t)constant->as_int ^ divisor->sign) - divisor->sign;
    divisor->shift = bits_in(divisor->magnitude - 1) - 1;
    divisor->multiplier = (int64_t)(((int128)1 << (64 + divisor->shift)) / divisor->magnitude + 1);
    node->prepared = divisor;
    return true;
}

/* The quotient by the divisor's magnitude, rounded toward zero. */
static inline uint64_t reciprocal_divide(reciprocal self, int64_t number)
{
    int64_t high = (int64_t)((int128)self.multiplier * number >> 64) + number;
    return (high >> self.shift) - (number >> 63);
}

#define SMALL_BITS 50

typedef union {
    uint64_t bits;
    double number;
} double_bits;

/* Vector units have no high multiply, but doubles divide small naturals exactly: (n + 1/2) / d is
 * at least 1/(2d) from a whole number, and two roundings move it by under 1/(4d). Adding `bias`
 * rounds a double to an integer in its low bits. False if the numbers are not all small. */
static ALWAYS_INLINE bool divide_small(call *self, reciprocal divisor, bool wants_remainder)
{
    const int64_t *in = self->args[0].data.ints;
    int64_t *restrict out = self->out.ints;
    uint64_t seen = divisor.sign | divisor.magnitude | in[0];
    if (seen >> SMALL_BITS)
        return false;
    const double_bits bias = {.number = 0x1.8p52};
    const double d = (double)divisor.magnitude, inverse = 1 / d, centre = (1 - d) / 2;
    for (size_t row = 0, rows = self->rows; row < rows; row++) {
        seen |= in[row];
        double n = (double_bits){.bits = bias.bits | in[row]}.number;
        double quotient = (n - bias.number + centre) * inverse + bias.number;
        double result = wants_remainder ? n - (quotient - bias.number) * d : quotient;
        out[row] = (double_bits){.number = result}.bits - bias.bits;
    }
    return !(seen >> SMALL_BITS);
}

ROW_KERNEL(divide_checked)
{
    int64_t a = arg_int(self, 0, row), b = arg_int(self, 1, row);
    if (b == 0)
        return fail_division_by_zero(self->err);
    return b == -1 ? put_checked_int(self, row, -(int128)a) : put_int(self, row, a / b);
}

VECTORISED static void divide(call *self)
{
    if (!self->node->prepared) {
        divide_checked(self);
        return;
    }
    const reciprocal divisor = *(const reciprocal *)self->node->prepared;
    if (divide_small(self, divisor, false))
        return;
    const int64_t *in = self->args[0].data.ints;
    int64_t *restrict out = self->out.ints;
    for (size_t row = 0, rows = self->rows; row < rows; row++)
        out[row] = (reciprocal_divide(divisor, in[row]) ^ divisor.sign) - divisor.sign;
}

ROW_KERNEL(modulo_checked)
{
    int64_t a = arg_int(self, 0, row), b = arg_int(self, 1, row);
    if (b == 0)
        return fail_division_by_zero(self->err);
    return put_int(self, row, b == -1 ? 0 : a % b);
}

VECTORISED static void modulo(call *self)
{
    if (!self->node->prepared) {
        modulo_checked(self);
        return;
    }
    const reciprocal divisor = *(const reciprocal *)self->node->prepared;
    if (divide_small(self, divisor, true))
        return;
    const int64_t *in = self->args[0].data.ints;
    int64_t *restrict out = self->out.ints;
    for (size_t row = 0, rows = self->rows; row < rows; row++)
        out[row] = in[row] - reciprocal_divide(divisor, in[row]) * divisor.magnitude;
}

ROW_KERNEL(negate)
{
    return put_checked_int(self, row, -(int128)arg_int(self, 0, row));
}

ROW_KERNEL(absolute)
{
    int64_t number = arg_int(self, 0, row);
    return number < 0 ? put_checked_int(self, row, -(int128)number) : put_int(self, row, number);
}

VECTORISED static void bitwise(call *self)
{
    int64_t *restrict out = self->out.ints;
    /* OR is AND and XOR together. */
    int64_t with_and = self->variant == '#' ? 0 : -1, with_xor = self->variant == '&' ? 0 : -1;
    EACH_PAIR(self, int64_t, out[row] = (a & b & with_and) | ((a ^ b) & with_xor));
}

ROW_KERNEL(complement)
{
    return put_int(self, row, ~arg_int(self, 0, row));
}

/* As in PostgreSQL, the distance wraps at the machine word and bits that leave are lost. */
ROW_KERNEL(shift)
{
    type_id type = self->out.type;
    int64_t number = arg_int(self, 0, row);
    int distance = arg_int(self, 1, row) & (type == INT8 ? 63 : 31);
    number = self->variant == '>' ? number >> distance : (int64_t)((uint64_t)number << distance);
    return put_int(self, row,
                   type == INT2   ? (int16_t)number
                   : type == INT4 ? (int32_t)number
                                  : number);
}

/* clang-format off */
#define INTEGER_FUNCTIONS(T)                                                                       \
    {"+", T, {T, T}, .run = add},                                                                  \
    {"-", T, {T, T}, .run = subtract},                                                             \
    {"*", T, {T, T}, .run = multiply},                                                             \
    {"/", T, {T, T}, .run = divide, .prepare = prepare_divisor},                                   \
    {"%", T, {T, T}, .run = modulo, .prepare = prepare_divisor},                                   \
    {"mod", T, {T, T}, .run = modulo, .prepare = prepare_divisor},                                 \
    {"+", T, {T}, .run = NULL},                                                                    \
    {"-", T, {T}, .run = negate},                                                                  \
    {"@", T, {T}, .run = absolute},                                                                \
    {"abs", T, {T}, .run = absolute},                                                              \
    {"&", T, {T, T}, .run = bitwise, .variant = '&'},                                              \
    {"|", T, {T, T}, .run = bitwise, .variant = '|'},                                              \
    {"#", T, {T, T}, .run = bitwise, .variant = '#'},                                              \
    {"~", T, {T}, .run = complement},                                                              \
    {"<<", T, {T, INT4}, .run = shift, .variant = '<'},                                            \
    {">>", T, {T, INT4}, .run = shift, .variant = '>'}
/* clang-format on */

const function integer_functions[] = {
    INTEGER_FUNCTIONS(INT2),
    INTEGER_FUNCTIONS(INT4),
    INTEGER_FUNCTIONS(INT8),
    {0},
};

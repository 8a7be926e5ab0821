/* An ordered operand is: each key in its sortable form; the value's, unless it is a string, which
 * sorts as it is; the value's bytes; a zero; the separator; and a trailer. */
#include "sql/expr/operands.h"

#include <math.h>
#include <xxhash.h>

#include "base/decimal_digits.h"
#include "base/sortable.h"
#include "sql/expr/function.h"

#define DAYS_IN_MONTH 30

enum { ARG_VALUE, ARG_SEPARATOR, ARG_FIRST_KEY };
enum { MARK_NULL_FIRST, MARK_VALUE, MARK_NULL_LAST };
enum { ORDER_DESCENDING = 1, ORDER_NULLS_FIRST = 2 };

typedef struct {
    uint32_t value_bytes, separator_bytes;
} trailer;

#define NULL_BYTES UINT32_MAX

static void append_wide(buffer *out, uint128 number)
{
    sortable_append_word(out, (uint64_t)(number >> 64));
    sortable_append_word(out, (uint64_t)number);
}

static void invert_from(buffer *out, size_t start)
{
    for (size_t at = start; at < out->size; at++)
        out->data[at] = (char)~out->data[at];
}

/* A class, the place of the first digit, and the digits from the left. */
static void append_decimal(buffer *out, decimal number)
{
    enum { MINUS_INFINITY, NEGATIVE, ZERO, POSITIVE, PLUS_INFINITY, NOT_A_NUMBER };
    static const char classes[] = {[DECIMAL_FINITE] = ZERO,
                                   [DECIMAL_NAN] = NOT_A_NUMBER,
                                   [DECIMAL_INFINITY] = PLUS_INFINITY,
                                   [DECIMAL_MINUS_INFINITY] = MINUS_INFINITY};
    if (number.kind != DECIMAL_FINITE || number.coefficient == 0) {
        buffer_append_char(out, classes[number.kind]);
        return;
    }
    buffer_append_char(out, number.coefficient < 0 ? NEGATIVE : POSITIVE);
    size_t start = out->size;
    uint128 magnitude = decimal_magnitude(number);
    int digits = count_digits(magnitude);
    sortable_append_word(out, (uint64_t)(int64_t)(digits - number.scale) ^ SIGN_BIT);
    append_wide(out, magnitude * power_of_ten(DECIMAL_DIGITS - digits));
    if (number.coefficient < 0)
        invert_from(out, start);
}

/* Two zeros end it, so a zero inside is followed by a one. */
static void append_string(buffer *out, slice text)
{
    char *to = buffer_reserve(out, 2 * text.size + 2);
    for (size_t at = 0; at < text.size; at++) {
        *to++ = text.data[at];
        if (text.data[at] == 0)
            *to++ = 1;
    }
    to[0] = to[1] = 0;
    out->size = to + 2 - out->data;
}

/* Equal values give equal bytes, and no value's bytes begin another's. */
static void append_sortable(const call *self, uint32_t index, uint32_t row, buffer *out)
{
    switch (type_layout(self->node->args[index]->type.id)) {
    case LAYOUT_BOOL:
        buffer_append_char(out, (char)arg_bool(self, index, row));
        break;
    case LAYOUT_INT:
        sortable_append_word(out, (uint64_t)arg_int(self, index, row) ^ SIGN_BIT);
        break;
    case LAYOUT_FLOAT:
        sortable_append_float(out, arg_float(self, index, row));
        break;
    case LAYOUT_DECIMAL:
        append_decimal(out, arg_decimal(self, index, row));
        break;
    case LAYOUT_STRING:
        append_string(out, arg_text(self, index, row));
        break;
    case LAYOUT_INTERVAL: {
        interval span = arg_interval(self, index, row);
        int128 micros = ((int128)span.months * DAYS_IN_MONTH + span.days) * DAY_US + span.micros;
        append_wide(out, (uint128)micros ^ (uint128)SIGN_BIT << 64);
    }
    }
}

static void append_key(const call *self, uint32_t index, uint32_t row, int64_t order, buffer *out)
{
    if (arg_is_null(self, index, row)) {
        buffer_append_char(out, order & ORDER_NULLS_FIRST ? MARK_NULL_FIRST : MARK_NULL_LAST);
        return;
    }
    buffer_append_char(out, MARK_VALUE);
    size_t start = out->size;
    append_sortable(self, index, row, out);
    if (order & ORDER_DESCENDING)
        invert_from(out, start);
}

/* Returns the size of the value's own bytes. */
static uint32_t append_value(const call *self, uint32_t row, buffer *out)
{
    const operand *item = &self->args[ARG_VALUE];
    if (arg_is_null(self, ARG_VALUE, row)) {
        buffer_append_char(out, MARK_NULL_LAST);
        return NULL_BYTES;
    }
    slice bytes;
    buffer_append_char(out, MARK_VALUE);
    if (type_layout(item->data.type) == LAYOUT_STRING) {
        bytes = arg_text(self, ARG_VALUE, row);
    } else {
        append_sortable(self, ARG_VALUE, row, out);
        size_t width = type_width(item->data.type);
        bytes = (slice){(const char *)item->data.values + (row & item->mask) * width, width};
    }
    buffer_append(out, bytes.data, bytes.size);
    return (uint32_t)bytes.size;
}

/* Each key is followed by its order. */
ROW_KERNEL(pack)
{
    if (arg_is_null(self, self->variant == SKIP_NULL_KEY ? ARG_FIRST_KEY : ARG_VALUE, row))
        return put_null(self, row);
    buffer *out = call_scratch(self);
    for (uint32_t i = ARG_FIRST_KEY; has_arg(self, i); i += 2)
        append_key(self, i, row, arg_int(self, i + 1, row), out);
    trailer sizes = {.value_bytes = append_value(self, row, out)};
    buffer_append_char(out, 0);
    if (!arg_is_null(self, ARG_SEPARATOR, row)) {
        slice separator = arg_text(self, ARG_SEPARATOR, row);
        buffer_append(out, separator.data, separator.size);
        sizes.separator_bytes = (uint32_t)separator.size;
    }
    buffer_append(out, &sizes, sizeof sizes);
    return put_scratch(self, row);
}

ordered_parts operand_parts(slice ordered)
{
    trailer sizes;
    const char *end = ordered.data + ordered.size - sizeof sizes;
    memcpy(&sizes, end, sizeof sizes);
    ordered_parts parts = {.is_null = sizes.value_bytes == NULL_BYTES,
                           .separator = {end - sizes.separator_bytes, sizes.separator_bytes}};
    if (!parts.is_null)
        parts.bytes = (slice){parts.separator.data - 1 - sizes.value_bytes, sizes.value_bytes};
    return parts;
}

const expr *operand_ordered(const expr *item, const expr *separator, const operand_order *order,
                            uint32_t order_count, operand_nulls nulls, arena *memory)
{
    static const function packers[] = {
        {"ordered", BYTEA, {ANY}, .run = pack, .variant = SKIP_NULL_VALUE, .sees_nulls = true},
        {"ordered", BYTEA, {ANY}, .run = pack, .variant = SKIP_NULL_KEY, .sees_nulls = true},
    };
    uint32_t count = ARG_FIRST_KEY;
    const expr **args = ARENA_ARRAY(memory, const expr *, count + 2 * (size_t)order_count);
    args[ARG_VALUE] = item;
    args[ARG_SEPARATOR] = separator ? separator : expr_constant(TYPE(TEXT), VALUE_NULL, memory);
    for (const operand_order *each = order; each < order + order_count; each++) {
        value flags = {.as_int = (each->descending ? ORDER_DESCENDING : 0) |
                                 (each->nulls_first ? ORDER_NULLS_FIRST : 0)};
        args[count++] = each->key;
        args[count++] = expr_constant(TYPE(INT4), flags, memory);
    }
    return expr_apply(&packers[nulls], TYPE(BYTEA), args, count, memory, NULL);
}

ROW_KERNEL(hash_sortable)
{
    buffer *out = call_scratch(self);
    append_sortable(self, 0, row, out);
    return put_int(self, row, (int64_t)XXH3_64bits(out->data, out->size));
}

ROW_KERNEL(hash_string)
{
    slice text = arg_text(self, 0, row);
    return put_int(self, row, (int64_t)XXH3_64bits(text.data, text.size));
}

const expr *operand_hash(const expr *item, arena *memory)
{
    static const function hashers[] = {{"hash", INT8, {ANY}, .run = hash_sortable},
                                       {"hash", INT8, {ANY}, .run = hash_string}};
    return expr_apply(&hashers[type_layout(item->type.id) == LAYOUT_STRING], TYPE(INT8), &item, 1,
                      memory, NULL);
}

bool operand_interpolate(interval low, interval high, double share, interval *out, arena *memory,
                         error *err)
{
    const expr *start = expr_constant(TYPE(INTERVAL), (value){.as_interval = low}, memory);
    const expr *result = expr_constant(TYPE(INTERVAL), (value){.as_interval = high}, memory);
    const expr *factor = expr_constant(TYPE(FLOAT8), (value){.as_float = share}, memory);
    result = expr_call("-", (const expr *[]){result, start}, 2, memory, err);
    result = expr_call("*", (const expr *[]){result, factor}, 2, memory, err);
    result = expr_call("+", (const expr *[]){result, start}, 2, memory, err);
    *out = result->constant.as_interval;
    return result->kind == EXPR_CONSTANT || fail_out_of_range(INTERVAL, err);
}

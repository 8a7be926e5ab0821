/* Each layout has a quick test that nearly all columns pass as a whole. Only the others are looked
 * at value by value. */
#include "base/array.h"
#include "base/value_text.h"
#include "topics/column_codec.h"
#include "topics/packed_ints.h"

/* The most digits after the point that PostgreSQL's numeric has. */
#define MAX_SCALE 16383
#define UUID_BYTES 16

static bool fail_at(uint32_t row, const char *code, const char *fault, error *err)
{
    return error_set(err, code, "row %u %s", row + 1, fault);
}

static bool check_bools(const column *self, uint32_t rows, error *err)
{
    uint8_t bits = 0;
    for (size_t row = 0; row < rows; row++)
        bits |= self->bools[row];
    return bits <= 1 || error_set(err, SQLSTATE_DATA, "a boolean is neither 0 nor 1");
}

static bool check_ints(const column *self, uint32_t rows, error *err)
{
    const type_info *info = &type_table[self->type];
    if (self->type == TYPE_BIGINT)
        return true;
    int_range range = ints_range(self->ints, rows);
    if (range.min >= info->min && range.max <= info->max)
        return true;

    bool has_infinities =
        self->type == TYPE_DATE || self->type == TYPE_TIMESTAMP || self->type == TYPE_TIMESTAMPTZ;
    for (uint32_t row = 0; row < rows; row++) {
        int64_t number = self->ints[row];
        bool is_infinite = has_infinities && (number == TIME_MIN || number == TIME_MAX);
        if ((number < info->min || number > info->max) && !is_infinite)
            return error_set(err, SQLSTATE_OUT_OF_RANGE, "row %u is out of range for type %s",
                             row + 1, info->name);
    }
    return true;
}

static int128 power_of_ten(int digits)
{
    int128 power = 1;
    for (int i = 0; i < digits; i++)
        power *= 10;
    return power;
}

static bool check_decimal(const column *self, uint32_t row, sql_type type, error *err)
{
    decimal number = self->decimals[row];
    int128 limit = power_of_ten(DECIMAL_DIGITS);
    bool is_special = number.kind > DECIMAL_FINITE && number.kind <= DECIMAL_MINUS_INFINITY;
    if ((number.kind != DECIMAL_FINITE && !is_special) || number.scale < 0 ||
        number.scale > MAX_SCALE || number.coefficient >= limit || number.coefficient <= -limit ||
        (is_special && number.coefficient != 0))
        return fail_at(row, SQLSTATE_DATA, "is no numeric value", err);
    if (column_is_null(self, row))
        return true;

    value fitted = {.as_decimal = number};
    if (!value_fit(type, &fitted, err))
        return error_context(err, "row %u", row + 1);
    return (fitted.as_decimal.scale == number.scale &&
            fitted.as_decimal.coefficient == number.coefficient) ||
           fail_at(row, SQLSTATE_DATA, "does not have the column's scale", err);
}

static bool check_decimals(const column *self, uint32_t rows, sql_type type, error *err)
{
    bool is_declared = type.precision > 0;
    int128 limit = power_of_ten(is_declared ? MIN(type.precision, DECIMAL_DIGITS) : DECIMAL_DIGITS);
    int32_t min_scale = is_declared ? MAX(type.scale, 0) : 0;
    int32_t max_scale = is_declared ? type.scale : DECIMAL_DIGITS;
    for (uint32_t row = 0; row < rows; row++) {
        const decimal *number = &self->decimals[row];
        bool is_usual = number->kind == DECIMAL_FINITE && number->scale >= min_scale &&
                        number->scale <= max_scale && number->coefficient < limit &&
                        number->coefficient > -limit;
        if (!is_usual && !check_decimal(self, row, type, err))
            return false;
    }
    return true;
}

/* Whether all strings are short, no longer than `max_size`, and ASCII with no zero byte. Adding
 * 0x7f to an ASCII byte sets its top bit unless it is zero, so those bits count the size. */
VECTORISED static bool are_short_ascii(const string *strings, size_t rows, uint64_t max_size)
{
    const uint64_t ones = UINT64_C(0x0101010101010101), tops = ones << 7, lows = tops - ones;
    uint64_t faults = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t size = strings[row].words[0] & UINT32_MAX;
        uint64_t head = strings[row].words[0] >> 32, tail = strings[row].words[1];
        uint64_t filled = ((head + lows) >> 7 & ones) + ((tail + lows) >> 7 & ones);
        filled += filled >> 32;
        filled += filled >> 16;
        filled += filled >> 8;
        faults |= ((head | tail | (max_size - size)) & tops) | ((filled & 0xff) ^ size);
    }
    return faults == 0;
}

static bool check_string(const column *self, uint32_t row, sql_type type, arena *memory, error *err)
{
    slice text = string_slice(&self->strings[row]);
    if (type.id == TYPE_UUID)
        return text.size == UUID_BYTES || column_is_null(self, row) ||
               fail_at(row, SQLSTATE_DATA, "is not the 16 bytes of a uuid", err);
    if (!slice_is_text(text))
        return fail_at(row, SQLSTATE_BAD_ENCODING, "is not UTF-8 text, or has a zero byte", err);
    bool may_be_too_long = type.precision > 0 && text.size > (size_t)type.precision;
    if (column_is_null(self, row) || (type.id != TYPE_JSONB && !may_be_too_long))
        return true;

    value parsed;
    if (!value_parse(type, text, memory, &parsed, err))
        return error_context(err, "row %u", row + 1);
    return string_equal(&parsed.as_string, &self->strings[row]) ||
           fail_at(row, SQLSTATE_DATA, "is not in its type's canonical form", err);
}

static bool check_strings(const column *self, uint32_t rows, sql_type type, arena *memory,
                          error *err)
{
    uint64_t max_size = type.precision > 0 ? MIN(type.precision, STRING_INLINE) : STRING_INLINE;
    bool is_plain_text = type.id != TYPE_UUID && type.id != TYPE_JSONB;
    if (type.id == TYPE_BYTEA || (is_plain_text && are_short_ascii(self->strings, rows, max_size)))
        return true;
    for (uint32_t row = 0; row < rows; row++)
        if (!check_string(self, row, type, memory, err))
            return false;
    return true;
}

static bool check_arrays(const column *self, uint32_t rows, arena *memory, error *err)
{
    for (uint32_t row = 0; row < rows; row++) {
        array_shape shape = array_measure(self->type, string_slice(&self->strings[row]));
        column elements = array_elements(self->type, shape, memory);
        if (shape.count > 0 &&
            !column_check(&elements, (uint32_t)shape.count, TYPE(elements.type), memory, err))
            return error_context(err, "the array of row %u", row + 1);
    }
    return true;
}

bool column_check(const column *self, uint32_t rows, sql_type type, arena *memory, error *err)
{
    switch (type_layout(self->type)) {
    case LAYOUT_BOOL:
        return check_bools(self, rows, err);
    case LAYOUT_INT:
        return check_ints(self, rows, err);
    case LAYOUT_DECIMAL:
        return check_decimals(self, rows, type, err);
    case LAYOUT_STRING:
        return type_is_array(self->type) ? check_arrays(self, rows, memory, err)
                                         : check_strings(self, rows, type, memory, err);
    case LAYOUT_FLOAT:
    case LAYOUT_INTERVAL:
        return true;
    }
    UNREACHABLE();
}

#include "base/pg_types.h"

#include "base/array.h"
#include "base/big_endian.h"
#include "base/decimal_digits.h"
#include "base/value_text.h"

/* PostgreSQL counts from 2000-01-01. */
#define EPOCH_DAYS INT64_C(10957)
#define JSONB_VERSION 1
#define INT_BYTES 4
#define NULL_LENGTH (-1)

/* A numeric is four words, and then groups of four digits that line up with the point. The words
 * are the count of groups, the power of 10,000 of the first, the sign and the scale. */
#define WORD_BYTES ((size_t)2)
#define NUMERIC_HEAD_BYTES (4 * WORD_BYTES)
#define GROUP_DIGITS 4
#define GROUP_BASE 10000
#define MAX_GROUPS (DECIMAL_DIGITS / GROUP_DIGITS + 2)
#define SIGN_MINUS 0x4000

static const uint16_t special_signs[] = {
    [DECIMAL_NAN] = 0xc000, [DECIMAL_INFINITY] = 0xd000, [DECIMAL_MINUS_INFINITY] = 0xf000};

static bool malformed(type_id id, const char *fault, error *err)
{
    return error_set(err, SQLSTATE_BAD_BINARY, "incorrect binary data format for type %s: %s",
                     type_table[id].name, fault);
}

static void format_numeric(decimal number, buffer *out)
{
    uint16_t groups[MAX_GROUPS]; /* the least significant first */
    int count = 0, first = 0;
    const int padding = (GROUP_DIGITS - number.scale % GROUP_DIGITS) % GROUP_DIGITS;
    unsigned factor = (unsigned)power_of_ten(padding);
    for (uint128 rest = number.kind ? 0 : decimal_magnitude(number); rest > 0; factor = 1) {
        groups[count++] = (uint16_t)(rest % (GROUP_BASE / factor) * factor);
        rest /= GROUP_BASE / factor;
    }
    while (first < count && groups[first] == 0)
        first++;

    const int finite_sign = number.coefficient < 0 ? SIGN_MINUS : 0;
    big_endian_append(out, WORD_BYTES, count - first);
    big_endian_append(out, WORD_BYTES,
                      count ? count - 1 - (number.scale + padding) / GROUP_DIGITS : 0);
    big_endian_append(out, WORD_BYTES, number.kind ? special_signs[number.kind] : finite_sign);
    big_endian_append(out, WORD_BYTES, number.kind ? 0 : number.scale);
    while (count > first)
        big_endian_append(out, WORD_BYTES, groups[--count]);
}

/* Writes the digits down to the scale, and no further, as a numeral with an exponent. */
static void spell_groups(slice groups, int64_t weight, int64_t scale, buffer *out)
{
    static const unsigned places[GROUP_DIGITS] = {1000, 100, 10, 1};
    /* Enough to round by, however many zeros the weight and the scale stand for. */
    const int64_t given = (int64_t)(groups.size / WORD_BYTES) * GROUP_DIGITS;
    const int64_t whole = (weight + 1) * GROUP_DIGITS;
    const int64_t count = MAX(MIN(whole + scale, given + DECIMAL_DIGITS), 0);
    buffer_append_char(out, '0');
    for (int64_t i = 0; i < count; i++) {
        const uint64_t group =
            i < given ? big_endian_get(groups.data + i / GROUP_DIGITS * WORD_BYTES, WORD_BYTES) : 0;
        buffer_append_char(out, (char)('0' + group / places[i % GROUP_DIGITS] % 10));
    }
    const bool is_zero = strspn(buffer_string(out), "-0") == out->size;
    buffer_printf(out, "e%d", (int)(is_zero ? -scale : whole - count));
}

/* By way of text, so that both forms round and overflow alike. */
static bool parse_numeric(slice bytes, decimal *out, error *err)
{
    if (bytes.size < NUMERIC_HEAD_BYTES ||
        bytes.size != NUMERIC_HEAD_BYTES + WORD_BYTES * big_endian_get(bytes.data, WORD_BYTES))
        return malformed(TYPE_NUMERIC, "its length does not match its digits", err);
    const int64_t weight = big_endian_get_signed(bytes.data + WORD_BYTES, WORD_BYTES);
    const uint64_t sign = big_endian_get(bytes.data + 2 * WORD_BYTES, WORD_BYTES);
    const uint64_t scale = big_endian_get(bytes.data + 3 * WORD_BYTES, WORD_BYTES);
    const slice groups = {bytes.data + NUMERIC_HEAD_BYTES, bytes.size - NUMERIC_HEAD_BYTES};
    for (int32_t kind = DECIMAL_NAN; kind <= DECIMAL_MINUS_INFINITY; kind++) {
        if (sign == special_signs[kind]) {
            *out = (decimal){.kind = kind};
            return true;
        }
    }
    if ((sign != 0 && sign != SIGN_MINUS) || scale > DECIMAL_MAX_SCALE)
        return malformed(TYPE_NUMERIC, "invalid sign or scale", err);
    for (size_t at = 0; at < groups.size; at += WORD_BYTES)
        if (big_endian_get(groups.data + at, WORD_BYTES) >= GROUP_BASE)
            return malformed(TYPE_NUMERIC, "invalid digit", err);

    buffer text = {0};
    if (sign == SIGN_MINUS)
        buffer_append_char(&text, '-');
    spell_groups(groups, weight, (int64_t)scale, &text);
    const bool ok = decimal_parse(buffer_slice(&text), out, err);
    buffer_free(&text);
    return ok;
}

/* What PostgreSQL's zero is on our scale. The types that have one also have infinities, which are
 * the ends of the integer's range. */
static int64_t epoch_of(type_id id)
{
    if (id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ)
        return EPOCH_DAYS * DAY_US;
    return id == TYPE_DATE ? EPOCH_DAYS : 0;
}

static int64_t greatest_of_width(size_t width)
{
    return INT64_MAX >> (64 - 8 * width);
}

static void format_integer(type_id id, int64_t number, buffer *out)
{
    const size_t width = (size_t)pg_type_of(id)->length;
    const int64_t epoch = epoch_of(id), greatest = greatest_of_width(width);
    if (epoch && (number == TIME_MAX || number == TIME_MIN))
        big_endian_append(out, width, number == TIME_MAX ? greatest : -greatest - 1);
    else
        big_endian_append(out, width, number - epoch);
}

static bool parse_integer(type_id id, slice bytes, int64_t *out, error *err)
{
    const int64_t epoch = epoch_of(id), greatest = greatest_of_width(bytes.size);
    const int64_t number = type_table[id].min < 0 ? big_endian_get_signed(bytes.data, bytes.size)
                                                  : (int64_t)big_endian_get(bytes.data, bytes.size);
    if (epoch && (number == greatest || number == -greatest - 1))
        *out = number > 0 ? TIME_MAX : TIME_MIN;
    else if (epoch && number > type_table[id].max - epoch)
        return error_set(err, SQLSTATE_DATETIME_RANGE, "%s out of range",
                         id == TYPE_DATE ? "date" : "timestamp");
    else
        *out = number + epoch;
    return true;
}

typedef union {
    float as_real;
    double as_double;
    int32_t real_bits;
    int64_t double_bits;
} float_bits;

static void format_float(type_id id, double number, buffer *out)
{
    if (id == TYPE_REAL)
        big_endian_append(out, sizeof(float), (float_bits){.as_real = (float)number}.real_bits);
    else
        big_endian_append(out, sizeof(double), (float_bits){.as_double = number}.double_bits);
}

static double parse_float(slice bytes)
{
    const int64_t bits = big_endian_get_signed(bytes.data, bytes.size);
    return bytes.size == sizeof(float) ? (float_bits){.real_bits = (int32_t)bits}.as_real
                                       : (float_bits){.double_bits = bits}.as_double;
}

/* An array is a count of dimensions, whether it has NULLs, and its elements' oid; then each
 * dimension's size and first subscript; then each element's length and bytes. */
static void format_array(type_id id, slice bytes, buffer *out)
{
    const array_shape shape = array_measure(id, bytes);
    const bool has_dimension = shape.count > 0 || type_is_vector(id);
    big_endian_append(out, INT_BYTES, has_dimension);
    const size_t has_nulls_at = out->size;
    big_endian_append(out, INT_BYTES, false);
    big_endian_append(out, INT_BYTES, pg_type_of(type_element(id))->oid);
    if (has_dimension) {
        big_endian_append(out, INT_BYTES, shape.count);
        big_endian_append(out, INT_BYTES, type_is_vector(id) ? 0 : shape.first);
    }
    arena *memory = arena_new();
    array_reader items = array_open(id, bytes);
    for (value item; array_next(&items, &item, memory);) {
        big_endian_append(out, INT_BYTES, NULL_LENGTH);
        const size_t start = out->size;
        if (item.is_null) {
            big_endian_put(out->data + has_nulls_at, INT_BYTES, true);
            continue;
        }
        pg_binary_format(items.element, &item, out);
        big_endian_put(out->data + start - INT_BYTES, INT_BYTES, (int64_t)(out->size - start));
    }
    arena_destroy(&memory);
}

static bool take_bytes(type_id id, slice *rest, int64_t size, slice *out, error *err)
{
    if (size < 0 || (size_t)size > rest->size)
        return malformed(id, "it ends early", err);
    *out = (slice){rest->data, (size_t)size};
    *rest = (slice){rest->data + size, rest->size - (size_t)size};
    return true;
}

static bool take_int(type_id id, slice *rest, int64_t *out, error *err)
{
    slice bytes = {0};
    if (!take_bytes(id, rest, INT_BYTES, &bytes, err))
        return false;
    *out = big_endian_get_signed(bytes.data, INT_BYTES);
    return true;
}

static bool parse_array_head(type_id id, slice *rest, array_shape *out, error *err)
{
    int64_t dimensions, has_nulls, oid;
    if (!take_int(id, rest, &dimensions, err) || !take_int(id, rest, &has_nulls, err) ||
        !take_int(id, rest, &oid, err))
        return false;
    if (dimensions < 0 || dimensions > 1)
        return error_set(err, SQLSTATE_UNSUPPORTED, "only arrays of one dimension are supported");
    type_id element;
    if (!pg_type_find((uint32_t)oid, &element) || element != type_element(id))
        return error_set(err, SQLSTATE_TYPE_MISMATCH,
                         "binary data for type %s has elements of the type with OID %u",
                         type_table[id].name, (uint32_t)oid);
    *out = (array_shape){.first = 1};
    if (dimensions == 0)
        return true;
    if (!take_int(id, rest, &out->count, err) || !take_int(id, rest, &out->first, err))
        return false;
    return (out->count >= 0 && out->first + out->count <= INT32_MAX) ||
           malformed(id, "invalid bounds", err);
}

static bool parse_element(sql_type type, slice *rest, arena *memory, buffer *array, error *err)
{
    const sql_type element = {type_element(type.id), type.precision, type.scale};
    int64_t size;
    slice bytes;
    value item = VALUE_NULL;
    if (!take_int(type.id, rest, &size, err))
        return false;
    if (size == NULL_LENGTH && type_is_vector(type.id))
        return malformed(type.id, "it has a NULL", err);
    if (size != NULL_LENGTH && (!take_bytes(type.id, rest, size, &bytes, err) ||
                                !pg_binary_parse(element, bytes, memory, &item, err)))
        return false;
    array_append(array, element.id, &item);
    return true;
}

static bool parse_array(sql_type type, slice rest, arena *memory, string *out, error *err)
{
    array_shape shape = {0};
    buffer array = {0};
    bool ok = parse_array_head(type.id, &rest, &shape, err);
    for (int64_t i = 0; ok && i < shape.count; i++)
        ok = parse_element(type, &rest, memory, &array, err);
    ok = ok && (rest.size == 0 || malformed(type.id, "bytes follow its last element", err));
    if (ok && shape.count > 0)
        array_end(&array, type_is_vector(type.id) ? 0 : (int32_t)shape.first);
    if (ok)
        *out = string_copy(array.data, array.size, memory);
    buffer_free(&array);
    return ok;
}

static void format_string(type_id id, slice bytes, buffer *out)
{
    if (id == TYPE_JSONB)
        buffer_append_char(out, JSONB_VERSION);
    if (id == TYPE_CHAR && bytes.size == 0)
        buffer_append_char(out, '\0');
    if (type_is_array(id))
        format_array(id, bytes, out);
    else
        buffer_append(out, bytes.data, bytes.size);
}

static bool parse_string(sql_type type, slice bytes, arena *memory, value *out, error *err)
{
    if (type_is_array(type.id))
        return parse_array(type, bytes, memory, &out->as_string, err);
    if (type.id == TYPE_CHAR && bytes.data[0] == '\0')
        bytes.size = 0;
    if (type.id == TYPE_BYTEA || type.id == TYPE_UUID) {
        out->as_string = string_borrow(bytes.data, bytes.size);
        return true;
    }
    /* The form of json, for which jsonb stands in, lacks the version. No JSON starts with it. */
    if (type.id == TYPE_JSONB && bytes.size > 0 && bytes.data[0] == JSONB_VERSION)
        bytes = (slice){bytes.data + 1, bytes.size - 1};
    return value_parse(type, bytes, memory, out, err);
}

void pg_binary_format(type_id id, const value *item, buffer *out)
{
    switch (type_layout(id)) {
    case LAYOUT_BOOL:
        buffer_append_char(out, (char)item->as_bool);
        break;
    case LAYOUT_INT:
        format_integer(id, item->as_int, out);
        break;
    case LAYOUT_FLOAT:
        format_float(id, item->as_float, out);
        break;
    case LAYOUT_DECIMAL:
        format_numeric(item->as_decimal, out);
        break;
    case LAYOUT_STRING:
        format_string(id, string_slice(&item->as_string), out);
        break;
    case LAYOUT_INTERVAL:
        big_endian_append(out, 8, item->as_interval.micros);
        big_endian_append(out, 4, item->as_interval.days);
        big_endian_append(out, 4, item->as_interval.months);
        break;
    }
}

bool pg_binary_parse(sql_type type, slice bytes, arena *memory, value *out, error *err)
{
    memset(out, 0, sizeof *out);
    const int length = pg_type_of(type.id)->length;
    /* A name is stored with padding, and sent without. */
    if (length > 0 && type.id != TYPE_NAME && bytes.size != (size_t)length)
        return error_set(err, SQLSTATE_BAD_BINARY,
                         "incorrect binary data format for type %s: it takes %d bytes, not %zu",
                         type_table[type.id].name, length, bytes.size);
    switch (type_layout(type.id)) {
    case LAYOUT_BOOL:
        out->as_bool = bytes.data[0] != 0;
        return true;
    case LAYOUT_INT:
        return parse_integer(type.id, bytes, &out->as_int, err) && value_fit(type, out, err);
    case LAYOUT_FLOAT:
        out->as_float = parse_float(bytes);
        return true;
    case LAYOUT_DECIMAL:
        return parse_numeric(bytes, &out->as_decimal, err) && value_fit(type, out, err);
    case LAYOUT_STRING:
        return parse_string(type, bytes, memory, out, err);
    case LAYOUT_INTERVAL:
        out->as_interval = (interval){.micros = big_endian_get_signed(bytes.data, 8),
                                      .days = (int32_t)big_endian_get_signed(bytes.data + 8, 4),
                                      .months = (int32_t)big_endian_get_signed(bytes.data + 12, 4)};
        return true;
    }
    UNREACHABLE();
}

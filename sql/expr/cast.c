/* Casts: which exist, where they apply unasked, and their kernels. In UTC a timestamp and a
 * timestamptz are the same number. */
#include <math.h>

#include "base/calendar.h"
#include "base/decimal.h"
#include "base/value_text.h"
#include "sql/expr/function.h"
#include "sql/expr/utf8.h"
#include "sql/expr/zoned.h"

ROW_KERNEL(narrow_int_checked)
{
    return put_checked_int(self, row, arg_int(self, 0, row));
}

VECTORISED static void narrow_int(call *self)
{
    const int64_t *in = self->args[0].data.ints;
    const uint64_t min = type_table[self->out.type].min, max = type_table[self->out.type].max;
    uint64_t offsets = 0;
    for (size_t row = 0; row < self->rows; row++)
        offsets |= in[row] - min;
    if (offsets > max - min)
        narrow_int_checked(self);
    else
        memcpy(self->out.ints, in, self->rows * sizeof *in);
}

static void int_to_float(call *self)
{
    const int64_t *in = self->args[0].data.ints;
    double *out = self->out.floats;
    if (self->out.type == FLOAT4)
        for (size_t row = 0; row < self->rows; row++)
            out[row] = (float)in[row];
    else
        for (size_t row = 0; row < self->rows; row++)
            out[row] = (double)in[row];
}

static void int_to_numeric(call *self)
{
    const int64_t *in = self->args[0].data.ints;
    decimal *out = self->out.decimals;
    for (size_t row = 0, rows = self->rows; row < rows; row++)
        decimal_store(&out[row], decimal_from_int(in[row]));
}

ROW_KERNEL(int_to_bool)
{
    return put_bool(self, row, arg_int(self, 0, row) != 0);
}

ROW_KERNEL(bool_to_int)
{
    return put_int(self, row, arg_bool(self, 0, row));
}

ROW_KERNEL(float_to_int)
{
    double whole = rint(arg_float(self, 0, row));
    if (!(whole >= -0x1p63 && whole < 0x1p63))
        return fail_out_of_range(self->out.type, self->err);
    return put_checked_int(self, row, (int64_t)whole);
}

static bool put_real(call *self, uint32_t row, double number)
{
    float result = (float)number;
    if ((isinf(result) && !isinf(number)) || (result == 0 && number != 0))
        return error_set(self->err, SQLSTATE_OUT_OF_RANGE, "value out of range: %s",
                         result == 0 ? "underflow" : "overflow");
    return put_float(self, row, result);
}

ROW_KERNEL(double_to_real)
{
    return put_real(self, row, arg_float(self, 0, row));
}

ROW_KERNEL(float_to_numeric)
{
    int digits = self->node->args[0]->type.id == FLOAT4 ? 6 : 15;
    return decimal_from_float(arg_float(self, 0, row), digits, &self->out.decimals[row], self->err);
}

static bool put_number(call *self, uint32_t row, decimal number)
{
    type_id type = self->out.type;
    if (type == NUMERIC)
        return put_decimal(self, row, number);
    if (type == FLOAT8)
        return put_float(self, row, decimal_to_float(number));
    if (type == FLOAT4)
        return put_real(self, row, decimal_to_float(number));
    if (number.kind != DECIMAL_FINITE)
        return error_set(self->err, SQLSTATE_UNSUPPORTED, "cannot convert %s to %s",
                         number.kind == DECIMAL_NAN ? "NaN" : "infinity", type_table[type].name);
    int64_t whole;
    if (!decimal_to_int(number, &whole, self->err))
        return fail_out_of_range(type, self->err);
    return put_checked_int(self, row, whole);
}

ROW_KERNEL(from_numeric)
{
    return put_number(self, row, arg_decimal(self, 0, row));
}

ROW_KERNEL(from_jsonb)
{
    slice json = arg_text(self, 0, row);
    char first = json.data[0];
    const char *kind = first == '{'                   ? "object"
                       : first == '['                 ? "array"
                       : first == '"'                 ? "string"
                       : first == 'n'                 ? "null"
                       : first == 't' || first == 'f' ? "boolean"
                                                      : "numeric";
    if (strcmp(kind, self->out.type == BOOL ? "boolean" : "numeric") != 0)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "cannot cast jsonb %s to type %s", kind,
                         type_table[self->out.type].name);
    if (self->out.type == BOOL)
        return put_bool(self, row, first == 't');
    decimal number;
    return decimal_parse(json, &number, self->err) && put_number(self, row, number);
}

ROW_KERNEL(date_to_timestamp)
{
    int64_t days = arg_int(self, 0, row);
    if (time_is_infinite(days))
        return put_int(self, row, days);
    if (!put_checked_int(self, row, (int128)days * DAY_US))
        return error_set(self->err, SQLSTATE_DATETIME_RANGE, "date out of range for timestamp");
    return put_checked_int(self, row, from_local_time(self, self->out.type, days * DAY_US));
}

ROW_KERNEL(timestamp_to_date)
{
    int64_t time = local_time(self, self->node->args[0]->type.id, arg_int(self, 0, row));
    return put_int(self, row, time_is_infinite(time) ? time : floor_divide(time, DAY_US));
}

ROW_KERNEL(timestamp_to_time)
{
    int64_t time = local_time(self, self->node->args[0]->type.id, arg_int(self, 0, row));
    if (time_is_infinite(time))
        return put_null(self, row);
    return put_int(self, row, floor_modulo(time, DAY_US));
}

ROW_KERNEL(time_to_interval)
{
    return put_interval(self, row, (interval){.micros = arg_int(self, 0, row)});
}

ROW_KERNEL(interval_to_time)
{
    return put_int(self, row, floor_modulo(arg_interval(self, 0, row).micros, DAY_US));
}

ROW_KERNEL(to_text)
{
    type_id type = self->node->args[0]->type.id;
    value item = arg_value(self, 0, row);
    if (type == BOOL)
        return put_slice(self, row, slice_of(item.as_bool ? "true" : "false"));
    value_format(type, &item, call_scratch(self));
    if (!put_scratch(self, row))
        return false;
    value text = {.as_string = self->out.strings[row]};
    return value_fit(TYPE(self->out.type), &text, self->err) && put_value(self, row, &text);
}

ROW_KERNEL(from_text)
{
    value item;
    return value_parse(TYPE(self->out.type), arg_text(self, 0, row), self->memory, &item,
                       self->err) &&
           put_value(self, row, &item);
}

ROW_KERNEL(fit_modifiers)
{
    value item = arg_value(self, 0, row);
    return value_fit(self->node->type, &item, self->err) && put_value(self, row, &item);
}

ROW_KERNEL(cut_to_length)
{
    slice text = arg_text(self, 0, row);
    return put_slice(self, row, (slice){text.data, utf8_offset(text, self->node->type.precision)});
}

ROW_KERNEL(pad_to_length)
{
    slice text = arg_text(self, 0, row);
    size_t length = (size_t)self->node->type.precision;
    text.size = utf8_offset(text, (int64_t)length);
    buffer *out = call_scratch(self);
    buffer_append(out, text.data, text.size);
    buffer_printf(out, "%*s", (int)(length - utf8_length(text)), "");
    return put_scratch(self, row);
}

ROW_KERNEL(drop_padding)
{
    slice text = arg_text(self, 0, row);
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    value item = {.as_string = string_borrow(text.data, text.size)};
    return value_fit(TYPE(self->out.type), &item, self->err) && put_value(self, row, &item);
}

/* Between an integer and an oid, the 32 bits stay as they are. */
ROW_KERNEL(change_sign)
{
    int64_t number = arg_int(self, 0, row);
    return put_int(self, row, self->out.type == INT4 ? (int64_t)(int32_t)number : (uint32_t)number);
}

/* `variant` is the weakest context in which the cast applies. */
#define CAST(from, to, context, kernel)                                                            \
    {                                                                                              \
        "cast", to, {from}, .run = (kernel), .variant = (context)                                  \
    }

static const function casts[] = {
    CAST(INT2, INT4, CAST_IMPLICIT, NULL),
    CAST(INT2, INT8, CAST_IMPLICIT, NULL),
    CAST(INT4, INT8, CAST_IMPLICIT, NULL),
    CAST(INT4, INT2, CAST_ASSIGNMENT, narrow_int),
    CAST(INT8, INT2, CAST_ASSIGNMENT, narrow_int),
    CAST(INT8, INT4, CAST_ASSIGNMENT, narrow_int),
    CAST(INT2, FLOAT4, CAST_IMPLICIT, int_to_float),
    CAST(INT4, FLOAT4, CAST_IMPLICIT, int_to_float),
    CAST(INT8, FLOAT4, CAST_IMPLICIT, int_to_float),
    CAST(INT2, FLOAT8, CAST_IMPLICIT, int_to_float),
    CAST(INT4, FLOAT8, CAST_IMPLICIT, int_to_float),
    CAST(INT8, FLOAT8, CAST_IMPLICIT, int_to_float),
    CAST(INT2, NUMERIC, CAST_IMPLICIT, int_to_numeric),
    CAST(INT4, NUMERIC, CAST_IMPLICIT, int_to_numeric),
    CAST(INT8, NUMERIC, CAST_IMPLICIT, int_to_numeric),
    CAST(INT4, BOOL, CAST_EXPLICIT, int_to_bool),
    CAST(BOOL, INT4, CAST_EXPLICIT, bool_to_int),
    CAST(FLOAT4, INT2, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT4, INT4, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT4, INT8, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT4, FLOAT8, CAST_IMPLICIT, NULL),
    CAST(FLOAT4, NUMERIC, CAST_ASSIGNMENT, float_to_numeric),
    CAST(FLOAT8, INT2, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT8, INT4, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT8, INT8, CAST_ASSIGNMENT, float_to_int),
    CAST(FLOAT8, FLOAT4, CAST_ASSIGNMENT, double_to_real),
    CAST(FLOAT8, NUMERIC, CAST_ASSIGNMENT, float_to_numeric),
    CAST(NUMERIC, INT2, CAST_ASSIGNMENT, from_numeric),
    CAST(NUMERIC, INT4, CAST_ASSIGNMENT, from_numeric),
    CAST(NUMERIC, INT8, CAST_ASSIGNMENT, from_numeric),
    CAST(NUMERIC, FLOAT4, CAST_IMPLICIT, from_numeric),
    CAST(NUMERIC, FLOAT8, CAST_IMPLICIT, from_numeric),
    CAST(TEXT, TYPE_VARCHAR, CAST_IMPLICIT, NULL),
    CAST(TYPE_VARCHAR, TEXT, CAST_IMPLICIT, NULL),
    CAST(TEXT, TYPE_NAME, CAST_IMPLICIT, from_text),
    CAST(TEXT, TYPE_CHAR, CAST_ASSIGNMENT, from_text),
    CAST(TEXT, TYPE_BPCHAR, CAST_ASSIGNMENT, NULL),
    CAST(TYPE_VARCHAR, TYPE_NAME, CAST_IMPLICIT, from_text),
    CAST(TYPE_NAME, TEXT, CAST_IMPLICIT, NULL),
    CAST(TYPE_NAME, TYPE_VARCHAR, CAST_ASSIGNMENT, NULL),
    CAST(TYPE_CHAR, TEXT, CAST_IMPLICIT, NULL),
    CAST(TYPE_BPCHAR, TEXT, CAST_IMPLICIT, drop_padding),
    CAST(TYPE_BPCHAR, TYPE_VARCHAR, CAST_IMPLICIT, drop_padding),
    CAST(TYPE_BPCHAR, TYPE_NAME, CAST_IMPLICIT, drop_padding),
    CAST(INT2, TYPE_OID, CAST_IMPLICIT, change_sign),
    CAST(INT4, TYPE_OID, CAST_IMPLICIT, change_sign),
    CAST(INT8, TYPE_OID, CAST_IMPLICIT, narrow_int),
    CAST(TYPE_OID, INT4, CAST_ASSIGNMENT, change_sign),
    CAST(TYPE_OID, INT8, CAST_ASSIGNMENT, NULL),
    CAST(DATE, TIMESTAMP, CAST_IMPLICIT, date_to_timestamp),
    CAST(DATE, TIMESTAMPTZ, CAST_IMPLICIT, date_to_timestamp),
    CAST(TIME, INTERVAL, CAST_IMPLICIT, time_to_interval),
    CAST(TIMESTAMP, DATE, CAST_ASSIGNMENT, timestamp_to_date),
    CAST(TIMESTAMP, TIME, CAST_ASSIGNMENT, timestamp_to_time),
    CAST(TIMESTAMP, TIMESTAMPTZ, CAST_IMPLICIT, NULL),
    CAST(TIMESTAMPTZ, DATE, CAST_ASSIGNMENT, timestamp_to_date),
    CAST(TIMESTAMPTZ, TIME, CAST_ASSIGNMENT, timestamp_to_time),
    CAST(TIMESTAMPTZ, TIMESTAMP, CAST_ASSIGNMENT, NULL),
    CAST(INTERVAL, TIME, CAST_ASSIGNMENT, interval_to_time),
    CAST(TYPE_JSONB, BOOL, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, INT2, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, INT4, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, INT8, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, FLOAT4, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, FLOAT8, CAST_EXPLICIT, from_jsonb),
    CAST(TYPE_JSONB, NUMERIC, CAST_EXPLICIT, from_jsonb),
};

static const function relabel_cast = CAST(ANY, ANY, CAST_IMPLICIT, NULL);
static const function literal_cast = CAST(ANY, ANY, CAST_IMPLICIT, from_text);
static const function input_cast = CAST(TEXT, ANY, CAST_EXPLICIT, from_text);
static const function output_cast = CAST(ANY, TEXT, CAST_ASSIGNMENT, to_text);
static const function fitting_cast = CAST(ANY, ANY, CAST_IMPLICIT, fit_modifiers);
static const function cutting_cast = CAST(TYPE_VARCHAR, ANY, CAST_EXPLICIT, cut_to_length);

static const function padding_cast = CAST(TYPE_BPCHAR, ANY, CAST_EXPLICIT, pad_to_length);

/* An object reference is cast as the oid that it is. */
static type_id as_cast(type_id id)
{
    return type_is_object_reference(id) ? TYPE_OID : id;
}

static bool casts_by_element(type_id from, type_id to)
{
    return type_is_array(from) && type_is_array(to) && !type_is_vector(to);
}

static const function *find_cast(type_id from, type_id to)
{
    if (from == to || (from == TYPE_OID && as_cast(to) == from) ||
        (to == TYPE_OID && as_cast(from) == to))
        return &relabel_cast;
    if (from == TYPE_UNKNOWN)
        return &literal_cast;
    if (casts_by_element(from, to))
        return find_cast(type_element(from), type_element(to));
    for (size_t i = 0; i < COUNT_OF(casts); i++)
        if (casts[i].parameters[0] == as_cast(from) && casts[i].result == as_cast(to))
            return &casts[i];
    if (type_is_text(to))
        return &output_cast;
    return type_is_text(from) ? &input_cast : NULL;
}

bool cast_is_implicit(type_id from, type_id to)
{
    const function *cast = find_cast(from, to);
    return cast && cast->variant == CAST_IMPLICIT;
}

/* To the type without its modifiers. */
static const expr *convert(const expr *self, type_id to, cast_context context, arena *memory,
                           error *err)
{
    type_id from = self->type.id;
    if (from == to)
        return self;
    if (from == TYPE_UNKNOWN && self->kind == EXPR_CONSTANT && self->prepared)
        return stand_in_cast(self, to, memory);
    /* A literal that is not of the type is a mistake in the statement, whichever branch it is in.
     */
    if (from == TYPE_UNKNOWN && self->kind == EXPR_CONSTANT) {
        value item = VALUE_NULL;
        if (!self->constant.is_null &&
            !value_parse(TYPE(to), string_slice(&self->constant.as_string), memory, &item, err))
            return NULL;
        return expr_constant(TYPE(to), item, memory);
    }
    const function *cast = find_cast(from, to);
    if (cast && cast->variant <= (int)context && time_zone_in_use() &&
        ((from == TIMESTAMP && to == TIMESTAMPTZ) || (from == TIMESTAMPTZ && to == TIMESTAMP)))
        cast = &zone_cast;
    if (cast && cast->variant <= (int)context)
        return casts_by_element(from, to) ? array_cast(self, TYPE(to), context, memory, err)
                                          : expr_apply(cast, TYPE(to), &self, 1, memory, err);
    if (context == CAST_EXPLICIT)
        error_fill(err, SQLSTATE_CANNOT_CAST, "cannot cast type %s to %s", type_table[from].name,
                   type_table[to].name);
    else
        error_fill(err, SQLSTATE_TYPE_MISMATCH, "expected type %s but expression is of type %s%s",
                   type_table[to].name, type_table[from].name,
                   cast ? "; add an explicit cast" : "");
    return NULL;
}

const expr *expr_cast(const expr *self, sql_type type, cast_context context, arena *memory,
                      error *err)
{
    self = convert(self, type.id, context, memory, err);
    if (!self || type_equal(self->type, type))
        return self;
    if (type.precision == 0)
        return context == CAST_EXPLICIT ? expr_apply(&relabel_cast, type, &self, 1, memory, err)
                                        : self;
    if (type_is_array(type.id))
        return array_cast(self, type, context, memory, err);
    if (type.id == TYPE_BPCHAR)
        return expr_apply(&padding_cast, type, &self, 1, memory, err);
    bool cuts = type.id == TYPE_VARCHAR && context == CAST_EXPLICIT;
    return expr_apply(cuts ? &cutting_cast : &fitting_cast, type, &self, 1, memory, err);
}

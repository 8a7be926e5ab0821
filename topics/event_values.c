/* Single values between their SQL types and msgpack. */
#include <inttypes.h>
#include <math.h>

#include "base/value_text.h"
#include "topics/events.h"

#define UUID_BYTES 16

static bool is_timestamp(type_id type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

static bool is_text(type_id type)
{
    return type == TYPE_TEXT || type == TYPE_VARCHAR || type == TYPE_UNKNOWN;
}

static bool is_integer(type_id type)
{
    return type == TYPE_SMALLINT || type == TYPE_INTEGER || type == TYPE_BIGINT || type == TYPE_OID;
}

/* Formats the value where it will stay, and then puts the shortest str header before it. */
static void pack_formatted(buffer *out, type_id type, const value *item)
{
    size_t start = out->size;
    value_format(type, item, out);
    size_t size = out->size - start;
    /* With this room, packing from the buffer into itself moves nothing. */
    buffer_reserve(out, size + 5);
    pack_text(out, (slice){out->data + start, size});
    out->size -= size;
    memmove(out->data + start, out->data + start + size, out->size - start);
}

void pack_value(buffer *out, type_id type, const value *item)
{
    if (item->is_null)
        pack_nil(out);
    else if (type == TYPE_BOOLEAN)
        pack_bool(out, item->as_bool);
    else if (is_integer(type))
        pack_int(out, item->as_int);
    else if (type_layout(type) == LAYOUT_FLOAT)
        pack_float(out, item->as_float);
    else if (is_text(type) || type == TYPE_JSONB)
        pack_text(out, string_slice(&item->as_string));
    else if (type == TYPE_BYTEA)
        pack_bytes(out, string_slice(&item->as_string));
    else if (is_timestamp(type) && item->as_int != TIME_MIN && item->as_int != TIME_MAX)
        pack_time(out, item->as_int);
    else
        pack_formatted(out, type, item);
}

/* The SQL value that a scalar is by itself. False for what is none. */
static bool natural_value(const msgpack_object *object, type_id *type, value *out)
{
    *out = (value){0};
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        *type = TYPE_BOOLEAN;
        out->as_bool = object->via.boolean;
        return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        if (object->type == MSGPACK_OBJECT_POSITIVE_INTEGER && object->via.u64 > INT64_MAX) {
            *type = TYPE_NUMERIC;
            out->as_decimal.coefficient = object->via.u64;
        } else {
            *type = TYPE_BIGINT;
            out->as_int = object->via.i64;
        }
        return true;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        *type = object->type == MSGPACK_OBJECT_FLOAT32 ? TYPE_REAL : TYPE_DOUBLE;
        out->as_float = object->via.f64;
        return true;
    case MSGPACK_OBJECT_BIN:
        *type = TYPE_BYTEA;
        out->as_string = string_borrow(object->via.bin.ptr, object->via.bin.size);
        return true;
    case MSGPACK_OBJECT_EXT:
        *type = TYPE_TIMESTAMPTZ;
        return object_time(object, &out->as_int) && out->as_int >= type_table[*type].min &&
               out->as_int <= type_table[*type].max;
    default:
        return false;
    }
}

static bool format_json_text(slice text, arena *memory, buffer *out)
{
    bool is_exact = slice_is_text(text);
    if (!is_exact)
        text = slice_of(slice_printable(text, MAX_RAW_BYTES, memory));
    value_format_json(TYPE_TEXT, &(value){.as_string = string_borrow(text.data, text.size)}, out);
    return is_exact;
}

static bool format_json_key(const msgpack_object *key, arena *memory, buffer *out)
{
    if (key->type == MSGPACK_OBJECT_STR)
        return object_format_json(key, memory, out);
    if (key->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        buffer_printf(out, "\"%" PRIu64 "\"", key->via.u64);
    else if (key->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        buffer_printf(out, "\"%" PRId64 "\"", key->via.i64);
    else
        buffer_printf(out, "\"(%s)\"", object_kind_name(key));
    return key->type == MSGPACK_OBJECT_POSITIVE_INTEGER ||
           key->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
}

bool object_format_json(const msgpack_object *object, arena *memory, buffer *out)
{
    bool is_exact = true;
    type_id type;
    value item;
    if (object->type == MSGPACK_OBJECT_NIL) {
        buffer_append_string(out, "null");
    } else if (object->type == MSGPACK_OBJECT_STR) {
        is_exact =
            format_json_text((slice){object->via.str.ptr, object->via.str.size}, memory, out);
    } else if (object->type == MSGPACK_OBJECT_ARRAY) {
        buffer_append_char(out, '[');
        for (uint32_t i = 0; i < object->via.array.size; i++) {
            buffer_append_string(out, i > 0 ? "," : "");
            is_exact &= object_format_json(&object->via.array.ptr[i], memory, out);
        }
        buffer_append_char(out, ']');
    } else if (object->type == MSGPACK_OBJECT_MAP) {
        buffer_append_char(out, '{');
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            buffer_append_string(out, i > 0 ? "," : "");
            is_exact &= format_json_key(&object->via.map.ptr[i].key, memory, out);
            buffer_append_char(out, ':');
            is_exact &= object_format_json(&object->via.map.ptr[i].val, memory, out);
        }
        buffer_append_char(out, '}');
    } else if (natural_value(object, &type, &item)) {
        value_format_json(type, &item, out);
    } else {
        buffer_printf(out, "\"(%s)\"", object_kind_name(object));
        is_exact = false;
    }
    return is_exact;
}

static bool unpack_text(slice text, sql_type type, arena *memory, value *out, error *err)
{
    if (!slice_is_text(text))
        return error_set(err, SQLSTATE_BAD_ENCODING, "\"%s\" is not UTF-8 text, or has a zero byte",
                         slice_printable(text, 64, memory));
    return value_parse(type, text, memory, out, err);
}

/* Parses the text, which the result may borrow, and frees the buffer. */
static bool unpack_buffer(buffer *text, sql_type type, arena *memory, value *out, error *err)
{
    slice kept = {arena_copy(memory, text->data, text->size), text->size};
    buffer_free(text);
    return value_parse(type, kept, memory, out, err);
}

static bool unpack_json(const msgpack_object *object, arena *memory, value *out, error *err)
{
    buffer text = {0};
    if (object_format_json(object, memory, &text))
        return unpack_buffer(&text, TYPE(TYPE_JSONB), memory, out, err);
    buffer_free(&text);
    return error_set(err, SQLSTATE_BAD_TEXT,
                     "jsonb cannot hold an extension value, a string that is not UTF-8 text, or a "
                     "key that is no string");
}

/* From 2^53 on, a float no longer tells neighbouring integers apart. */
static bool is_whole(double number)
{
    return number == trunc(number) && fabs(number) <= 0x1p53;
}

static bool unpack_whole_float(double number, sql_type type, value *out, error *err)
{
    if (!is_whole(number))
        return error_set(err, SQLSTATE_BAD_TEXT,
                         "the float %.17g is not exactly a value of type %s", number,
                         type_table[type.id].name);
    *out = (value){.as_int = (int64_t)number};
    return value_fit(type, out, err);
}

static bool fail_as_mismatch(const msgpack_object *object, sql_type type, error *err)
{
    return error_set(err, SQLSTATE_TYPE_MISMATCH, "%s is no value of type %s; send %sits text form",
                     object_kind_name(object), type_table[type.id].name,
                     is_timestamp(type.id) ? "the timestamp extension or " : "");
}

/* Whether a value of type `from` is one of type `to` as it lies. */
static bool is_same_kind(type_id from, type_id to, const value *item)
{
    return from == to || (from == TYPE_BIGINT && is_integer(to)) ||
           (type_layout(from) == LAYOUT_FLOAT && type_layout(to) == LAYOUT_FLOAT) ||
           (is_timestamp(from) && is_timestamp(to)) ||
           (from == TYPE_BYTEA && to == TYPE_UUID && item->as_string.size == UUID_BYTES);
}

/* Whether the text form of type `from` means the same to type `to`, if it can be read at all. */
static bool is_same_in_text(type_id from, type_id to)
{
    bool is_number =
        from == TYPE_BIGINT || from == TYPE_NUMERIC || type_layout(from) == LAYOUT_FLOAT;
    return is_text(to) || (is_number && (to == TYPE_NUMERIC || to == TYPE_BOOLEAN ||
                                         is_integer(to) || type_layout(to) == LAYOUT_FLOAT));
}

bool unpack_value(const msgpack_object *object, sql_type type, arena *memory, value *out,
                  error *err)
{
    if (object->type == MSGPACK_OBJECT_NIL) {
        *out = VALUE_NULL;
        return true;
    }
    if (object->type == MSGPACK_OBJECT_STR)
        return unpack_text((slice){object->via.str.ptr, object->via.str.size}, type, memory, out,
                           err);
    if (object->type == MSGPACK_OBJECT_BIN && is_text(type.id))
        return unpack_text((slice){object->via.bin.ptr, object->via.bin.size}, type, memory, out,
                           err);
    if (type.id == TYPE_JSONB)
        return unpack_json(object, memory, out, err);

    type_id from;
    if (!natural_value(object, &from, out))
        return object_time(object, &out->as_int)
                   ? error_set(err, SQLSTATE_DATETIME_RANGE, "timestamp out of range")
                   : fail_as_mismatch(object, type, err);
    if (is_same_kind(from, type.id, out))
        return value_fit(type, out, err);
    if (from == TYPE_BIGINT && type.id == TYPE_DOUBLE) {
        out->as_float = (double)out->as_int;
        return true;
    }
    if (type_layout(from) == LAYOUT_FLOAT && is_integer(type.id))
        return unpack_whole_float(out->as_float, type, out, err);
    if (is_timestamp(from) && type.id == TYPE_DATE && out->as_int % DAY_US == 0) {
        out->as_int /= DAY_US;
        return true;
    }
    if (!is_same_in_text(from, type.id))
        return fail_as_mismatch(object, type, err);

    /* A real's shortest text would round a large whole number. */
    if (from == TYPE_REAL && is_whole(out->as_float))
        from = TYPE_DOUBLE;
    buffer text = {0};
    if (from == TYPE_BOOLEAN)
        buffer_append_string(&text, out->as_bool ? "true" : "false");
    else
        value_format(from, out, &text);
    return unpack_buffer(&text, type, memory, out, err);
}

bool unpack_parameter(const msgpack_object *object, arena *memory, sql_type *type, value *out,
                      error *err)
{
    type_id id = TYPE_UNKNOWN;
    if (object->type == MSGPACK_OBJECT_ARRAY || object->type == MSGPACK_OBJECT_MAP)
        id = TYPE_JSONB;
    else if (natural_value(object, &id, out) && id == TYPE_BIGINT &&
             out->as_int == (int32_t)out->as_int)
        id = TYPE_INTEGER; /* as the same digits would be in the statement */
    *type = TYPE(id);
    return unpack_value(object, id == TYPE_UNKNOWN ? TYPE(TYPE_TEXT) : *type, memory, out, err);
}

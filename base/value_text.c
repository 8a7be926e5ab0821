#include "base/value_text.h"

#include <math.h>

#include "base/array.h"
#include "base/decimal_digits.h"
#include "base/json.h"
#include "base/number_text.h"
#include "base/scan.h"
#include "base/schema.h"
#include "base/time_text.h"

#define UUID_BYTES 16

static bool parse_boolean(slice text, uint8_t *out, error *err)
{
    static const struct {
        const char *word;
        size_t shortest;
        bool truth;
    } words[] = {{"true", 1, true}, {"false", 1, false}, {"yes", 1, true}, {"no", 1, false},
                 {"on", 2, true},   {"off", 2, false},   {"1", 1, true},   {"0", 1, false}};
    slice word = slice_trim(text);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (word.size >= words[i].shortest && word.size <= strlen(words[i].word) &&
            strncasecmp(word.data, words[i].word, word.size) == 0) {
            *out = words[i].truth;
            return true;
        }
    }
    return error_syntax(err, SQLSTATE_BAD_TEXT, "boolean", text);
}

/* Without a branch between digits and letters, which come at random. */
static inline int hex_digit(char c)
{
    const bool is_hex = is_digit(c) | ((unsigned char)((c | 0x20) - 'a') < 6);
    return ((c & 15) + 9 * (c >> 6 & 1)) | -(int)!is_hex;
}

static inline bool scan_hex_byte(scanner *in, char *out)
{
    int high = hex_digit(scan_peek(in, 0)), low = hex_digit(scan_peek(in, 1));
    if (high < 0 || low < 0)
        return false;
    *out = (char)(high << 4 | low);
    in->at += 2;
    return true;
}

/* A byte as it is, two backslashes, or a backslash and three octal digits. */
static bool scan_escaped_byte(scanner *in, char *out)
{
    *out = *in->at++;
    if (*out != '\\' || scan_take(in, '\\'))
        return true;
    int byte = 0;
    for (int i = 0; i < 3; i++) {
        char c = scan_peek(in, 0);
        if (c < '0' || c > (i == 0 ? '3' : '7'))
            return false;
        byte = byte * 8 + *in->at++ - '0';
    }
    *out = (char)byte;
    return true;
}

static bool parse_bytea(slice text, arena *memory, string *out, error *err)
{
    char *bytes = arena_alloc(memory, text.size);
    size_t size = 0;
    scanner in = {text.data, text.data + text.size};
    if (scan_peek(&in, 0) == '\\' && scan_peek(&in, 1) == 'x') {
        for (in.at += 2; scan_while(&in, is_space), !scan_done(&in);)
            if (!scan_hex_byte(&in, &bytes[size++]))
                return error_quoting(err, SQLSTATE_BAD_PARAMETER,
                                     "invalid hexadecimal data: ", text, " is not pairs of digits");
    }
    while (!scan_done(&in))
        if (!scan_escaped_byte(&in, &bytes[size++]))
            return error_syntax(err, SQLSTATE_BAD_TEXT, "bytea", text);
    *out = string_borrow(bytes, size);
    return true;
}

static bool parse_uuid(slice text, arena *memory, string *out, error *err)
{
    char *bytes = arena_alloc(memory, UUID_BYTES);
    scanner in = {text.data, text.data + text.size};
    bool braces = scan_take(&in, '{'), ok = true;
    for (int i = 0; ok && i < UUID_BYTES; i++) {
        if (i > 0 && i % 2 == 0)
            scan_take(&in, '-');
        ok = scan_hex_byte(&in, &bytes[i]);
    }
    if (!ok || (braces && !scan_take(&in, '}')) || !scan_done(&in))
        return error_syntax(err, SQLSTATE_BAD_TEXT, "uuid", text);
    *out = string_borrow(bytes, UUID_BYTES);
    return true;
}

static bool parse_jsonb(slice text, arena *memory, string *out, error *err)
{
    const json_node *tree = json_parse(text, memory, err);
    buffer canonical = {0};
    bool ok = tree && json_format(tree, &canonical, err);
    if (ok)
        *out = string_copy(canonical.data, canonical.size, memory);
    buffer_free(&canonical);
    return ok;
}

/* The first bytes of the text, less a character that does not fit whole. */
static string cut_to_bytes(slice text, size_t most)
{
    size_t kept = MIN(text.size, most);
    while (kept > 0 && kept < text.size && (text.data[kept] & 0xc0) == 0x80)
        kept--;
    return string_borrow(text.data, kept);
}

bool value_parse(sql_type type, slice text, arena *memory, value *out, error *err)
{
    memset(out, 0, sizeof *out);
    if (text.size == 0)
        text.data = "";
    if (type_is_array(type.id))
        return array_parse(type.id, text, memory, &out->as_string, err);
    switch (type_is_object_reference(type.id) ? TYPE_OID : type.id) {
    case TYPE_BOOLEAN:
        return parse_boolean(text, &out->as_bool, err);
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
    case TYPE_OID:
        return integer_parse(type.id, text, &out->as_int, err);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return float_parse(type.id, text, &out->as_float, err);
    case TYPE_NUMERIC:
        return decimal_parse(text, &out->as_decimal, err) && value_fit(type, out, err);
    case TYPE_BYTEA:
        return parse_bytea(text, memory, &out->as_string, err);
    case TYPE_UUID:
        return parse_uuid(text, memory, &out->as_string, err);
    case TYPE_DATE:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return datetime_parse(type.id, text, DATE_ORDER_MDY, &out->as_int, err);
    case TYPE_INTERVAL:
        return interval_parse(text, &out->as_interval, err);
    case TYPE_JSONB:
        return parse_jsonb(text, memory, &out->as_string, err);
    default:
        if (!slice_is_text(text))
            return error_quoting(err, SQLSTATE_BAD_ENCODING,
                                 "invalid byte sequence for encoding \"UTF8\" in ", text, "");
        out->as_string = string_borrow(text.data, text.size);
        return value_fit(type, out, err);
    }
}

static void format_hex(slice bytes, bool as_uuid, buffer *out)
{
    static const char digits[] = "0123456789abcdef";
    char *at = buffer_reserve(out, 2 * bytes.size + 4);
    for (size_t i = 0; i < bytes.size; i++) {
        if (as_uuid && i >= 4 && i <= 10 && i % 2 == 0)
            *at++ = '-';
        *at++ = digits[(uint8_t)bytes.data[i] >> 4];
        *at++ = digits[bytes.data[i] & 15];
    }
    out->size = (size_t)(at - out->data);
}

static bool is_datetime(type_id id)
{
    return id >= TYPE_DATE && id <= TYPE_TIMESTAMPTZ;
}

static void format_string(type_id id, slice bytes, buffer *out)
{
    if (id == TYPE_BYTEA)
        buffer_append_string(out, "\\x");
    if (id == TYPE_BYTEA || id == TYPE_UUID)
        format_hex(bytes, id == TYPE_UUID, out);
    else if (type_is_array(id))
        array_format(id, bytes, out);
    else
        buffer_append(out, bytes.data, bytes.size);
}

void value_format(type_id id, const value *self, buffer *out)
{
    switch (type_layout(id)) {
    case LAYOUT_BOOL:
        buffer_append_char(out, self->as_bool ? 't' : 'f');
        break;
    case LAYOUT_INT:
        if (is_datetime(id))
            datetime_format(id, self->as_int, false, out);
        else
            integer_format(self->as_int, out);
        break;
    case LAYOUT_FLOAT:
        float_format(id, self->as_float, out);
        break;
    case LAYOUT_DECIMAL:
        decimal_format(self->as_decimal, out);
        break;
    case LAYOUT_STRING:
        format_string(id, string_slice(&self->as_string), out);
        break;
    case LAYOUT_INTERVAL:
        interval_format(self->as_interval, out);
        break;
    }
}

static bool is_bare_in_json(type_id id, const value *self)
{
    switch (type_layout(id)) {
    case LAYOUT_INT:
        return !is_datetime(id);
    case LAYOUT_FLOAT:
        return isfinite(self->as_float);
    case LAYOUT_DECIMAL:
        return self->as_decimal.kind == DECIMAL_FINITE;
    default:
        return id == TYPE_JSONB;
    }
}

void value_format_json(type_id id, const value *self, buffer *out)
{
    if (self->is_null) {
        buffer_append_string(out, "null");
    } else if (id == TYPE_BOOLEAN) {
        buffer_append_string(out, self->as_bool ? "true" : "false");
    } else if (type_is_text(id) || id == TYPE_UNKNOWN) {
        json_quote(string_slice(&self->as_string), out);
    } else if (type_is_array(id)) {
        array_format_json(id, string_slice(&self->as_string), out);
    } else if (is_bare_in_json(id, self)) {
        value_format(id, self, out);
    } else {
        buffer_append_string(out, id == TYPE_BYTEA ? "\"\\" : "\"");
        if (is_datetime(id))
            datetime_format(id, self->as_int, true, out);
        else
            value_format(id, self, out);
        buffer_append_char(out, '"');
    }
}

static bool fit_integer(type_id id, int64_t number, error *err)
{
    bool infinite =
        is_datetime(id) && id != TYPE_TIME && (number == TIME_MAX || number == TIME_MIN);
    if (infinite || (number >= type_table[id].min && number <= type_table[id].max))
        return true;
    bool timestamp = id == TYPE_TIMESTAMP || id == TYPE_TIMESTAMPTZ;
    return error_set(err, is_datetime(id) ? SQLSTATE_DATETIME_RANGE : SQLSTATE_OUT_OF_RANGE,
                     "%s out of range", timestamp ? "timestamp" : type_table[id].name);
}

static bool fit_real(double *number, error *err)
{
    float rounded = (float)*number;
    if ((isinf(rounded) && !isinf(*number)) || (rounded == 0 && *number != 0))
        return error_set(err, SQLSTATE_OUT_OF_RANGE, "value out of range: %s",
                         rounded == 0 ? "underflow" : "overflow");
    *number = rounded;
    return true;
}

static bool fit_numeric(sql_type type, decimal *number, error *err)
{
    if (type.precision == 0 || number->kind == DECIMAL_NAN)
        return true;
    if (!decimal_round(*number, type.scale, ROUND_NEAREST, number, err))
        return false;
    int whole_digits = count_digits(decimal_magnitude(*number)) - number->scale;
    if (!number->kind && (number->coefficient == 0 || whole_digits <= type.precision - type.scale))
        return true;
    return error_set(err, SQLSTATE_OUT_OF_RANGE,
                     "numeric field overflow: a field with precision %d, scale %d must round to an "
                     "absolute value less than 10^%d",
                     type.precision, type.scale, type.precision - type.scale);
}

/* Only spaces may be cut off. */
static bool fit_varchar(int32_t characters, string *text, error *err)
{
    slice bytes = string_slice(text);
    if (characters == 0 || bytes.size <= (size_t)characters)
        return true;
    size_t kept = 0;
    for (int32_t seen = 0; kept < bytes.size; kept++)
        if ((bytes.data[kept] & 0xc0) != 0x80 && seen++ == characters)
            break;
    for (size_t i = kept; i < bytes.size; i++)
        if (bytes.data[i] != ' ')
            return error_set(err, SQLSTATE_TOO_LONG,
                             "value too long for type character varying(%d)", characters);
    *text = string_borrow(bytes.data, kept);
    return true;
}

bool value_fit(sql_type type, value *self, error *err)
{
    if (self->is_null)
        return true;
    switch (type.id) {
    case TYPE_REAL:
        return fit_real(&self->as_float, err);
    case TYPE_NUMERIC:
        return fit_numeric(type, &self->as_decimal, err);
    case TYPE_VARCHAR:
        return fit_varchar(type.precision, &self->as_string, err);
    case TYPE_NAME:
    case TYPE_CHAR:
        self->as_string =
            cut_to_bytes(string_slice(&self->as_string), type.id == TYPE_NAME ? MAX_NAME_BYTES : 1);
        return true;
    default:
        return type_layout(type.id) != LAYOUT_INT || fit_integer(type.id, self->as_int, err);
    }
}

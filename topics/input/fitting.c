#include "topics/input/fitting.h"

#include <math.h>

#include "base/decimal.h"
#include "base/scan.h"
#include "base/value_text.h"

#define MAX_EXACT_IN_DOUBLE (INT64_C(1) << 53)
#define UUID_CHARACTERS 36
#define TIME_TYPES (TYPE_BIT(TYPE_DATE) | TYPE_BIT(TYPE_TIMESTAMP) | TYPE_BIT(TYPE_TIMESTAMPTZ))

static fitting either_way(uint32_t types)
{
    return (fitting){{types, types}, 0};
}

static void widen(fitting *self, fitting other)
{
    self->types[0] |= other.types[0];
    self->types[1] |= other.types[1];
    self->marks |= other.marks;
}

static bool has(slice text, char c)
{
    return text.size > 0 && memchr(text.data, c, text.size);
}

/* For a number as SQL writes it. */
static uint32_t number_types(slice plain)
{
    numeral number;
    decimal exact;
    int64_t whole;
    error ignored;
    if (!numeral_parse(plain, &number) || !decimal_parse(plain, &exact, &ignored) ||
        exact.scale < (int64_t)number.fraction.size - number.exponent) /* it was rounded */
        return 0;
    return TYPE_BIT(TYPE_NUMERIC) |
           (integer_parse(TYPE_BIGINT, plain, &whole, &ignored) ? TYPE_BIT(TYPE_BIGINT) : 0);
}

/* Codes that only look like numbers: 007, +15550100, 555 010 999, 12e3, 1-, (1) and (1,2). */
static bool is_code(slice text)
{
    scanner in = scan_start(text);
    if (scan_take(&in, '('))
        return !has(text, '.');
    scan_take(&in, '-');
    const slice head = scan_while(&in, is_digit);
    const bool has_mark = has(text, '.') || has(text, ',');
    const char next = scan_peek(&in, 0);
    const bool has_exponent = (next | 0x20) == 'e' && is_digit(scan_peek(&in, 1));
    return (head.size > 1 && *head.data == '0') ||
           (!has_mark && (next == '+' || next == ' ' || next == '-' || has_exponent));
}

static fitting as_number(slice text, decimal_mark given, arena *scratch)
{
    fitting result = {0};
    if (slice_is(text, "NaN") || slice_is(text, "Infinity") || slice_is(text, "-Infinity"))
        return either_way(TYPE_BIT(TYPE_NUMERIC));
    if (is_code(text))
        return result;
    slice plain[2];
    for (int i = 0; i < 2; i++)
        if (spelling_of_number(text, given ? given : (decimal_mark)(i + 1), scratch, &plain[i]))
            result.types[i] = number_types(plain[i]);
    if (result.types[0] && result.types[1] && !slice_equal(plain[0], plain[1]))
        result.marks |= FITTING_DIFFERS;
    result.marks |=
        (has(text, ',') ? FITTING_HAS_COMMA : 0) | (has(text, '.') ? FITTING_HAS_POINT : 0);
    return result;
}

static fitting as_boolean(slice text)
{
    fitting result = either_way(TYPE_BIT(TYPE_BOOLEAN));
    if (slice_is_word(text, "t") || slice_is_word(text, "yes"))
        result.marks = FITTING_SAYS_YES;
    else if (slice_is_word(text, "f") || slice_is_word(text, "no"))
        result.marks = FITTING_SAYS_NO;
    else if (slice_is_word(text, "true") || slice_is_word(text, "false"))
        result.marks = FITTING_SAYS_YES | FITTING_SAYS_NO;
    else
        return (fitting){0};
    return result;
}

static bool is_part_of_clock(char c)
{
    return is_digit(c) || c == ':';
}

static bool is_zero(char c)
{
    return c == '0';
}

/* Passes over a time of day. False if it is finer than microseconds. */
static bool skip_clock(scanner *in)
{
    scan_while(in, is_part_of_clock);
    if (!scan_take(in, '.'))
        return true;
    const slice digits = scan_while(in, is_digit);
    scanner excess = {digits.data + MIN(digits.size, 6), in->at};
    scan_while(&excess, is_zero);
    return scan_done(&excess);
}

/* The types for a text that reads as that instant. A timestamp would drop a zone, and a timestamptz
 * would make one up. */
static uint32_t instant_types(slice text, int64_t time_us)
{
    const char *colon = memchr(text.data, ':', text.size);
    if (!colon)
        return time_us % DAY_US == 0 && !has(text, 'Z')
                   ? TYPE_BIT(TYPE_DATE) | TYPE_BIT(TYPE_TIMESTAMP)
                   : 0;
    scanner in = {colon, text.data + text.size};
    if (!skip_clock(&in))
        return 0;
    const slice rest = slice_trim((slice){in.at, (size_t)(in.end - in.at)});
    const bool is_local = rest.size == 0 || slice_is_word(rest, "am") || slice_is_word(rest, "pm");
    return TYPE_BIT(is_local ? TYPE_TIMESTAMP : TYPE_TIMESTAMPTZ);
}

/* Without a digit it is a word such as "today", and with only digits a number. */
static bool may_be_instant(slice text)
{
    numeral ignored;
    size_t digits = 0;
    for (size_t i = 0; i < text.size; i++)
        digits += is_digit(text.data[i]);
    return digits >= 3 && !numeral_parse(text, &ignored) &&
           !(is_digit(text.data[0]) && is_digit(text.data[1]) && is_digit(text.data[2]) &&
             (text.size < 4 || !is_digit(text.data[3]) || *text.data == '0'));
}

static fitting as_instant(slice text, date_order given)
{
    fitting result = {0};
    int64_t times_us[2];
    error err;
    if (!may_be_instant(text))
        return result;
    const readings possible = given ? 0 : spelling_of_date(text);
    if (!possible) {
        if (datetime_parse(TYPE_TIMESTAMPTZ, text, given, &times_us[0], &err))
            return either_way(instant_types(text, times_us[0]));
        result.marks = error_is(&err, SQLSTATE_AMBIGUOUS_DATE) ? FITTING_NEEDS_ORDER : 0;
        return result;
    }
    for (int i = 0; i < 2; i++)
        if (datetime_parse(TYPE_TIMESTAMPTZ, text, (date_order)(i + 1), &times_us[i], &err))
            result.types[i] = instant_types(text, times_us[i]);
    if (result.types[0] && result.types[1] && times_us[0] != times_us[1])
        result.marks = FITTING_DIFFERS;
    return result;
}

static uint32_t if_it_parses(type_id id, slice text, arena *scratch)
{
    value item;
    error ignored;
    return value_parse(TYPE(id), text, scratch, &item, &ignored) ? TYPE_BIT(id) : 0;
}

/* H:MM:SS only, since 3:45 may as well be minutes and seconds, or a score. */
static uint32_t clock_types(slice text, arena *scratch)
{
    scanner in = scan_start(text), whole = in;
    const bool has_shape = scan_while(&in, is_digit).size > 0 && scan_take(&in, ':') &&
                           scan_while(&in, is_digit).size == 2 && scan_take(&in, ':') &&
                           scan_while(&in, is_digit).size == 2;
    if (!has_shape || !skip_clock(&whole) || !scan_done(&whole))
        return 0;
    return if_it_parses(TYPE_TIME, text, scratch) | if_it_parses(TYPE_INTERVAL, text, scratch);
}

/* What JSON and msgpack have no form of their own for. */
static fitting as_string(slice text, date_order given, arena *scratch)
{
    fitting result = as_instant(text, given);
    uint32_t types = TYPE_BIT(TYPE_TEXT) | clock_types(text, scratch);
    if (text.size == UUID_CHARACTERS && text.data[8] == '-')
        types |= if_it_parses(TYPE_UUID, text, scratch);
    widen(&result, either_way(types));
    return result;
}

fitting fitting_of_cell(slice text, const input_options *options, arena *scratch)
{
    text = slice_trim(text);
    fitting result = as_number(text, options->decimal, scratch);
    if (result.types[0] || result.types[1]) {
        widen(&result, either_way(TYPE_BIT(TYPE_TEXT)));
        return result;
    }
    result = as_string(spelling_of_time(text, scratch), options->date_order, scratch);
    widen(&result, as_boolean(text));
    return result;
}

fitting fitting_of_json(const json_node *node, const input_options *options, arena *scratch)
{
    fitting result = either_way(TYPE_BIT(TYPE_JSONB));
    if (node->kind == JSON_BOOLEAN)
        widen(&result, either_way(TYPE_BIT(TYPE_BOOLEAN)));
    else if (node->kind == JSON_NUMBER)
        widen(&result, either_way(number_types(node->text)));
    else if (node->kind == JSON_STRING)
        widen(&result,
              as_string(spelling_of_time(node->text, scratch), options->date_order, scratch));
    return result;
}

static uint32_t msgpack_integer_types(const msgpack_object *object)
{
    const bool is_bigint =
        object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER || object->via.u64 <= INT64_MAX;
    const bool is_double = is_bigint && object->via.i64 >= -MAX_EXACT_IN_DOUBLE &&
                           object->via.i64 <= MAX_EXACT_IN_DOUBLE;
    return TYPE_BIT(TYPE_NUMERIC) | TYPE_BIT(TYPE_JSONB) | (is_bigint ? TYPE_BIT(TYPE_BIGINT) : 0) |
           (is_double ? TYPE_BIT(TYPE_DOUBLE) : 0);
}

/* Its strings are read as PostgreSQL reads them, which is safe only if the year comes first. */
static fitting of_msgpack_string(slice text, arena *scratch)
{
    scanner in = {text.data, text.data + text.size};
    fitting result = as_string(text, DATE_ORDER_UNKNOWN, scratch);
    if (scan_while(&in, is_digit).size != 4)
        result = either_way(result.types[0] & ~TIME_TYPES);
    return result;
}

fitting fitting_of_msgpack(const msgpack_object *object, arena *scratch)
{
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return either_way(TYPE_BIT(TYPE_BOOLEAN) | TYPE_BIT(TYPE_JSONB));
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return either_way(msgpack_integer_types(object));
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return either_way(TYPE_BIT(TYPE_DOUBLE) |
                          (isfinite(object->via.f64) ? TYPE_BIT(TYPE_JSONB) : 0));
    case MSGPACK_OBJECT_STR:
        return of_msgpack_string((slice){object->via.str.ptr, object->via.str.size}, scratch);
    case MSGPACK_OBJECT_BIN:
        return either_way(TYPE_BIT(TYPE_BYTEA));
    case MSGPACK_OBJECT_EXT:
        return either_way(TYPE_BIT(TYPE_TIMESTAMPTZ));
    default:
        return either_way(TYPE_BIT(TYPE_JSONB));
    }
}

/* to_char for numbers, as PostgreSQL does it in the C locale. */
#include <float.h>

#include "base/decimal.h"
#include "base/scan.h"
#include "sql/expr/function.h"

typedef enum {
    MARK_TEXT,
    MARK_DIGIT,
    MARK_ZERO,
    MARK_POINT,
    MARK_COMMA,
    MARK_SIGN,
    MARK_MINUS,
    MARK_FILL,
    MARK_UNSUPPORTED,
} mark;

static const struct {
    const char *name;
    mark mark;
} marks[] = {
    {"9", MARK_DIGIT},        {"0", MARK_ZERO},         {".", MARK_POINT},
    {"D", MARK_POINT},        {",", MARK_COMMA},        {"G", MARK_COMMA},
    {"FM", MARK_FILL},        {"MI", MARK_MINUS},       {"SG", MARK_UNSUPPORTED},
    {"S", MARK_SIGN},         {"PR", MARK_UNSUPPORTED}, {"PL", MARK_UNSUPPORTED},
    {"RN", MARK_UNSUPPORTED}, {"TH", MARK_UNSUPPORTED}, {"EEEE", MARK_UNSUPPORTED},
    {"V", MARK_UNSUPPORTED},  {"L", MARK_UNSUPPORTED},
};

static mark take_mark(scanner *in, slice *text)
{
    size_t left = in->end - in->at;
    if (scan_take(in, '"')) {
        const char *end = memchr(in->at, '"', left - 1);
        *text = (slice){in->at, (end ? end : in->end) - in->at};
        in->at = end ? end + 1 : in->end;
        return MARK_TEXT;
    }
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        *text = (slice){in->at, MIN(strlen(marks[i].name), left)};
        if (slice_is_word(*text, marks[i].name)) {
            in->at += text->size;
            return marks[i].mark;
        }
    }
    *text = (slice){in->at++, 1};
    return MARK_TEXT;
}

/* Digits are counted from the left of the format. */
typedef struct {
    int whole_digits, digits;
    int first_zero, last_zero; /* or -1 */
    bool has_point, is_padded;
    mark sign;          /* MARK_TEXT if there is none */
    bool sign_is_after; /* the digits */
} picture;

static bool read_picture(slice format, picture *out, error *err)
{
    *out = (picture){.first_zero = -1, .last_zero = -1, .is_padded = true};
    for (scanner in = {format.data, format.data + format.size}; !scan_done(&in);) {
        slice text;
        mark next = take_mark(&in, &text);
        if (next == MARK_UNSUPPORTED)
            return error_set(err, SQLSTATE_UNSUPPORTED,
                             "to_char does not support the pattern %.*s; put text in double quotes",
                             SLICE_ARGS(text));
        bool is_sign = next == MARK_SIGN || next == MARK_MINUS;
        if ((next == MARK_POINT && out->has_point) || (is_sign && out->sign))
            return error_set(err, SQLSTATE_SYNTAX, "a format can have one point and one sign");
        if (next == MARK_ZERO) {
            out->first_zero = out->first_zero < 0 ? out->digits : out->first_zero;
            out->last_zero = out->digits;
        }
        if (is_sign) {
            out->sign = next;
            out->sign_is_after = out->digits > 0;
        }
        out->digits += next == MARK_DIGIT || next == MARK_ZERO;
        out->has_point |= next == MARK_POINT;
        out->whole_digits = out->has_point ? out->whole_digits : out->digits;
        out->is_padded &= next != MARK_FILL;
    }
    return true;
}

/* A character for each digit of the picture: a space where a leading zero is left out, and a zero
 * byte where a trailing one is. */
static char *lay_out(const picture *self, slice number, arena *memory)
{
    char *digits = arena_alloc(memory, self->digits);
    for (int at = 0; at < self->digits; at++)
        digits[at] = '0';
    scanner in = {number.data, number.data + number.size};
    scan_minus(&in);
    bool is_finite = is_digit(scan_peek(&in, 0));
    scan_take(&in, '0');
    slice whole = scan_while(&in, is_digit);
    int start = self->whole_digits - (int)whole.size, end = self->digits;
    if (start < 0 || !is_finite)
        return memset(digits, '#', self->digits);
    memcpy(digits + start, whole.data, whole.size);
    if (scan_take(&in, '.'))
        memcpy(digits + self->whole_digits, in.at, in.end - in.at);
    for (; !self->is_padded && end > MAX(self->whole_digits, self->last_zero + 1) &&
           digits[end - 1] == '0';
         end--)
        digits[end - 1] = '\0';
    if (whole.size == 0 && end == self->whole_digits)
        start = MAX(start - 1, 0);
    memset(digits, ' ', self->first_zero < 0 ? start : MIN(start, self->first_zero));
    return digits;
}

static void write_number(const picture *self, slice format, const char *digits, bool negative,
                         buffer *out)
{
    const char *blank = self->is_padded ? " " : "";
    const char *sign = negative ? "-" : self->sign == MARK_SIGN ? "+" : blank;
    bool sign_floats = !self->sign || (self->sign == MARK_SIGN && !self->sign_is_after);
    bool started = false;
    for (scanner in = {format.data, format.data + format.size}; !scan_done(&in);) {
        slice text;
        mark next = take_mark(&in, &text);
        bool is_place = next == MARK_DIGIT || next == MARK_ZERO;
        if (!started && (next == MARK_POINT || (is_place && *digits != ' '))) {
            buffer_append_string(out, sign_floats ? sign : "");
            started = true;
        }
        if (is_place) {
            buffer_append(out, digits, started ? *digits != '\0' : self->is_padded);
            digits++;
        } else if (next == MARK_POINT || next == MARK_COMMA) {
            buffer_append_string(out, next == MARK_POINT ? "." : started ? "," : blank);
        } else if (next == MARK_TEXT) {
            buffer_append(out, text.data, text.size);
        } else if (next != MARK_FILL && !sign_floats) {
            buffer_append_string(out, sign);
        }
    }
}

ROW_KERNEL(number_to_char)
{
    slice format = arg_text(self, 1, row);
    type_id type = self->node->args[0]->type.id;
    picture shape;
    decimal number = type == NUMERIC ? arg_decimal(self, 0, row)
                                     : decimal_from_int(type == FLOAT8 ? 0 : arg_int(self, 0, row));
    if (!read_picture(format, &shape, self->err) ||
        (type == FLOAT8 &&
         !decimal_from_float(arg_float(self, 0, row), DBL_DIG, &number, self->err)) ||
        !decimal_round(number, shape.digits - shape.whole_digits, ROUND_NEAREST, &number,
                       self->err))
        return false;
    buffer *out = call_scratch(self);
    decimal_format(number, out);
    if (number.kind == DECIMAL_NAN)
        return put_scratch(self, row);
    bool negative = out->data[0] == '-';
    const char *digits = lay_out(&shape, buffer_slice(out), self->memory);
    write_number(&shape, format, digits, negative, call_scratch(self));
    return put_scratch(self, row);
}

const function number_format_functions[] = {
    {"to_char", TEXT, {INT4, TEXT}, .run = number_to_char},
    {"to_char", TEXT, {INT8, TEXT}, .run = number_to_char},
    {"to_char", TEXT, {NUMERIC, TEXT}, .run = number_to_char},
    {"to_char", TEXT, {FLOAT8, TEXT}, .run = number_to_char},
    {0},
};

#include "base/number_text.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/scan.h"

#define MAX_EXPONENT 1000000000

const double exact_powers_of_ten[EXACT_POWERS] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool out_of_range(type_id id, const char *before, slice text, error *err)
{
    char after[64];
    snprintf(after, sizeof after, " is out of range for type %s", type_table[id].name);
    return error_quoting(err, SQLSTATE_OUT_OF_RANGE, before, text, after);
}

bool integer_parse(type_id id, slice text, int64_t *out, error *err)
{
    scanner in = scan_start(text);
    bool negative = scan_minus(&in);
    slice digits = scan_while(&in, is_digit);
    if (digits.size == 0 || !scan_done(&in))
        return error_syntax(err, SQLSTATE_BAD_TEXT, type_table[id].name, text);
    int64_t number = 0;
    for (size_t i = 0; i < digits.size; i++) {
        int digit = digits.data[i] - '0';
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, negative ? -digit : digit, &number))
            return out_of_range(id, "value ", text, err);
    }
    if (number < type_table[id].min || number > type_table[id].max)
        return out_of_range(id, "value ", text, err);
    *out = number;
    return true;
}

/* Writes backwards from `end`, and returns the first digit. */
static char *write_digits(uint64_t number, char *end)
{
    do
        *--end = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return end;
}

void digits_format(uint64_t number, int width, buffer *out)
{
    char text[20];
    char *end = text + sizeof text, *first = write_digits(number, end);
    while (end - first < width && first > text)
        *--first = '0';
    buffer_append(out, first, (size_t)(end - first));
}

void integer_format(int64_t number, buffer *out)
{
    if (number < 0)
        buffer_append_char(out, '-');
    digits_format(number < 0 ? -(uint64_t)number : (uint64_t)number, 1, out);
}

bool numeral_parse(slice text, numeral *out)
{
    scanner in = scan_start(text);
    *out = (numeral){.negative = scan_minus(&in)};
    out->whole = scan_while(&in, is_digit);
    if (scan_take(&in, '.'))
        out->fraction = scan_while(&in, is_digit);
    if (scan_take(&in, 'e') || scan_take(&in, 'E')) {
        bool negative = scan_minus(&in);
        slice digits = scan_while(&in, is_digit);
        if (digits.size == 0)
            return false;
        out->exponent = MIN(digits_value(digits), MAX_EXPONENT) * (negative ? -1 : 1);
    }
    return scan_done(&in) && out->whole.size + out->fraction.size > 0;
}

/* Weir never sets LC_NUMERIC, so the C library reads and writes a point. */
static double read_float(type_id id, const char *text, char **end)
{
    return id == TYPE_REAL ? strtof(text, end) : strtod(text, end);
}

bool float_parse(type_id id, slice text, double *out, error *err)
{
    slice trimmed = slice_trim(text);
    if (trimmed.size == 0)
        return error_syntax(err, SQLSTATE_BAD_TEXT, type_table[id].name, text);
    char small[64], *end;
    char *copy = trimmed.size < sizeof small ? small : memory_alloc(trimmed.size + 1);
    memcpy(copy, trimmed.data, trimmed.size);
    copy[trimmed.size] = '\0';
    errno = 0;
    *out = read_float(id, copy, &end);
    bool whole = end == copy + trimmed.size, lost = errno == ERANGE && (*out == 0 || isinf(*out));
    if (copy != small)
        free(copy);
    if (!whole)
        return error_syntax(err, SQLSTATE_BAD_TEXT, type_table[id].name, text);
    return !lost || out_of_range(id, "", text, err);
}

/* digits times 10^exponent. */
typedef struct {
    uint64_t digits;
    int exponent;
} scientific;

/* Most data was once short decimal text, which one exact division recognises. */
static bool find_short_form(type_id id, double number, scientific *out)
{
    int sure_digits = id == TYPE_REAL ? FLT_DIG : DBL_DIG;
    int scale = sure_digits - 1 - (int)floor(log10(number));
    if (scale < 0 || scale >= (id == TYPE_REAL ? 11 : EXACT_POWERS))
        return false;
    double digits = nearbyint(number * exact_powers_of_ten[scale]);
    double back = digits / exact_powers_of_ten[scale];
    *out = (scientific){(uint64_t)digits, -scale};
    return digits <= exact_powers_of_ten[sure_digits] &&
           (id == TYPE_REAL ? (float)back : back) == number;
}

/* As in PostgreSQL, text that lies just halfway to the next float does not count. */
static bool reads_back(type_id id, scientific form, double number)
{
    char text[48];
    snprintf(text, sizeof text, "%llue%d", (unsigned long long)form.digits, form.exponent);
    if (read_float(id, text, NULL) != number)
        return false;
    if (form.exponent < 0)
        return true;
    /* Digits far down tip a tie, to either side. */
    snprintf(text, sizeof text, "%llu.00000000000000000001e%d", (unsigned long long)form.digits,
             form.exponent);
    if (read_float(id, text, NULL) != number)
        return false;
    snprintf(text, sizeof text, "%llu.99999999999999999999e%d", (unsigned long long)form.digits - 1,
             form.exponent);
    return read_float(id, text, NULL) == number;
}

static scientific round_to_digits(double number, int count)
{
    char text[40];
    snprintf(text, sizeof text, "%.*e", count - 1, number);
    scientific form = {0, 1 - count};
    const char *at = text;
    for (; *at != 'e'; at++)
        if (is_digit(*at))
            form.digits = form.digits * 10 + (uint64_t)(*at - '0');
    form.exponent += (int)strtol(at + 1, NULL, 10);
    return form;
}

/* The number is positive and finite. */
static scientific shortest_form(type_id id, double number)
{
    scientific form;
    if (find_short_form(id, number, &form))
        return form;
    bool real = id == TYPE_REAL;
    int count = number < (real ? FLT_MIN : DBL_MIN) ? 1 : real ? FLT_DIG : DBL_DIG, unused;
    bool power_of_two = frexp(number, &unused) == 0.5;
    for (; count < (real ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG); count++) {
        form = round_to_digits(number, count);
        if (reads_back(id, form, number))
            return form;
        /* Floats lie twice as far apart above a power of two as below it. */
        form.digits++;
        if (power_of_two && reads_back(id, form, number))
            return form;
    }
    return round_to_digits(number, count);
}

void float_format(type_id id, double number, buffer *out)
{
    if (signbit(number) && !isnan(number))
        buffer_append_char(out, '-');
    if (!isfinite(number) || number == 0) {
        buffer_append_string(out, isnan(number) ? "NaN" : number == 0 ? "0" : "Infinity");
        return;
    }
    scientific form = shortest_form(id, fabs(number));
    for (; form.digits % 10 == 0; form.digits /= 10)
        form.exponent++;
    char text[20];
    const char *digits = write_digits(form.digits, text + sizeof text);
    int count = (int)(text + sizeof text - digits), leading = form.exponent + count - 1;

    bool plain = leading >= -4 && leading < (id == TYPE_REAL ? FLT_DIG : DBL_DIG);
    int whole = plain ? leading + 1 : 1;
    if (whole <= 0) {
        buffer_append(out, "0.000", (size_t)(2 - whole));
        buffer_append(out, digits, (size_t)count);
    } else if (whole >= count) {
        buffer_append(out, digits, (size_t)count);
        buffer_append(out, "00000000000000", (size_t)(whole - count));
    } else {
        buffer_append(out, digits, (size_t)whole);
        buffer_append_char(out, '.');
        buffer_append(out, digits + whole, (size_t)(count - whole));
    }
    if (!plain)
        buffer_printf(out, "e%+03d", leading);
}

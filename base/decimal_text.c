#include <math.h>
#include <stdio.h>

#include "base/decimal_digits.h"
#include "base/number_text.h"
#include "base/scan.h"

static bool parse_special(slice text, decimal *out, error *err)
{
    scanner in = scan_start(text);
    bool negative = scan_minus(&in);
    slice word = {in.at, (size_t)(in.end - in.at)};
    if (slice_is_word(slice_trim(text), "nan"))
        *out = (decimal){.kind = DECIMAL_NAN};
    else if (slice_is_word(word, "infinity") || slice_is_word(word, "inf"))
        *out = (decimal){.kind = negative ? DECIMAL_MINUS_INFINITY : DECIMAL_INFINITY};
    else
        return error_syntax(err, SQLSTATE_BAD_TEXT, "numeric", text);
    return true;
}

bool decimal_parse(slice text, decimal *out, error *err)
{
    numeral parts;
    if (!numeral_parse(text, &parts))
        return parse_special(text, out, err);

    size_t count = parts.whole.size + parts.fraction.size, at = 0;
    uint128 magnitude = 0, full = power_of_ten(DECIMAL_DIGITS - 1);
    for (; at < count && magnitude < full; at++)
        magnitude = magnitude * 10 + (unsigned)(numeral_digit(&parts, at) - '0');
    int64_t scale = (int64_t)at - (int64_t)parts.whole.size - parts.exponent;
    if (numeral_digit(&parts, at) >= '5' && ++magnitude == full * 10) {
        magnitude = full;
        scale--;
    }

    if (scale > DECIMAL_MAX_SCALE)
        return error_quoting(err, SQLSTATE_OUT_OF_RANGE, "", text,
                             " has too many digits after the point for type numeric");
    if (scale < 0 && magnitude != 0) {
        if (count_digits(magnitude) - scale > DECIMAL_DIGITS)
            return decimal_overflow(err);
        magnitude *= power_of_ten((int)-scale);
    }
    *out = decimal_make(parts.negative, magnitude, (int)MAX(scale, 0));
    return true;
}

/* Writes backwards from `end`, and returns the first digit. Zero has none. */
static char *write_magnitude(uint128 magnitude, char *end)
{
    for (; magnitude >> 64; magnitude /= 10)
        *--end = (char)('0' + (int)(magnitude % 10));
    for (uint64_t rest = (uint64_t)magnitude; rest > 0; rest /= 10)
        *--end = (char)('0' + rest % 10);
    return end;
}

void decimal_format(decimal self, buffer *out)
{
    static const char *const specials[] = {[DECIMAL_NAN] = "NaN",
                                           [DECIMAL_INFINITY] = "Infinity",
                                           [DECIMAL_MINUS_INFINITY] = "-Infinity"};
    if (self.kind) {
        buffer_append_string(out, specials[self.kind]);
        return;
    }
    char text[DECIMAL_DIGITS + 1];
    const char *digits = write_magnitude(decimal_magnitude(self), text + sizeof text);
    int count = (int)(text + sizeof text - digits), whole = MAX(count - self.scale, 0);
    if (self.coefficient < 0)
        buffer_append_char(out, '-');
    buffer_append(out, whole > 0 ? digits : "0", (size_t)MAX(whole, 1));
    if (self.scale > 0)
        buffer_append_char(out, '.');
    for (int i = count; i < self.scale; i++)
        buffer_append_char(out, '0');
    buffer_append(out, digits + whole, (size_t)(count - whole));
}

bool decimal_from_float(double number, int digits, decimal *out, error *err)
{
    char text[64];
    snprintf(text, sizeof text, "%.*g", digits, isnan(number) ? NAN : number);
    return decimal_parse(slice_of(text), out, err);
}

double decimal_to_float(decimal self)
{
    if (self.kind)
        return self.kind == DECIMAL_NAN        ? NAN
               : self.kind == DECIMAL_INFINITY ? INFINITY
                                               : -INFINITY;
    uint128 magnitude = decimal_magnitude(self);
    if (magnitude >> 53 == 0 && self.scale < EXACT_POWERS)
        return (double)(int64_t)self.coefficient / exact_powers_of_ten[self.scale];
    char text[DECIMAL_DIGITS + 16], *end = text + DECIMAL_DIGITS + 1;
    snprintf(end, (size_t)(text + sizeof text - end), "e-%d", self.scale);
    double number = magnitude ? strtod(write_magnitude(magnitude, end), NULL) : 0;
    return self.coefficient < 0 ? -number : number;
}

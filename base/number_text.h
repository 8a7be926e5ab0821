/* Integers and floats to and from text. */
#pragma once

#include "base/type.h"

/* Those that a double holds exactly. An integer under 2^53 divided by one is correctly rounded. */
#define EXACT_POWERS 23
extern const double exact_powers_of_ten[EXACT_POWERS];

/* For smallint, integer and bigint. */
bool integer_parse(type_id id, slice text, int64_t *out, error *err);
void integer_format(int64_t number, buffer *out);
/* With zeros in front, to at least `width` digits. */
void digits_format(uint64_t number, int width, buffer *out);

/* For real and double precision. */
bool float_parse(type_id id, slice text, double *out, error *err);
/* The fewest digits that read back as the same number. */
void float_format(type_id id, double number, buffer *out);

/* A number in decimal notation, of any length, taken apart. */
typedef struct {
    bool negative;
    slice whole, fraction; /* the digits before and after the point */
    int64_t exponent;      /* held within a billion either way */
} numeral;

/* Allows surrounding spaces. */
bool numeral_parse(slice text, numeral *out);

/* The digits are counted through the point, and zeros follow them. */
static inline char numeral_digit(const numeral *self, size_t at)
{
    if (at < self->whole.size)
        return self->whole.data[at];
    at -= self->whole.size;
    return at < self->fraction.size ? self->fraction.data[at] : '0';
}

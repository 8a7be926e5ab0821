/* Exact arithmetic on `numeric`, with PostgreSQL's choice of result scale. A result that needs more
 * than 38 digits gives up digits after the point, by rounding, and fails if that is not enough. */
#pragma once

#include "base/type.h"

static inline decimal decimal_from_int(int64_t number)
{
    return (decimal){.coefficient = number};
}

bool decimal_parse(slice text, decimal *out, error *err);
void decimal_format(decimal self, buffer *out);

/* Keeps `digits` significant digits, as PostgreSQL does: 15 for a double and 6 for a real. */
bool decimal_from_float(double number, int digits, decimal *out, error *err);
double decimal_to_float(decimal self);
/* Rounds half away from zero. */
bool decimal_to_int(decimal self, int64_t *out, error *err);

int decimal_compare(decimal a, decimal b);
/* Without trailing zeros, so that equal values have equal bytes. */
decimal decimal_normalise(decimal self);
decimal decimal_negate(decimal self);

bool decimal_add(decimal a, decimal b, decimal *out, error *err);
bool decimal_subtract(decimal a, decimal b, decimal *out, error *err);
bool decimal_multiply(decimal a, decimal b, decimal *out, error *err);
bool decimal_divide(decimal a, decimal b, decimal *out, error *err);
bool decimal_modulo(decimal a, decimal b, decimal *out, error *err);

typedef enum { ROUND_NEAREST, ROUND_TOWARD_ZERO, ROUND_DOWN, ROUND_UP } rounding;

/* To `scale` digits after the point; a negative scale rounds before it. */
bool decimal_round(decimal self, int scale, rounding mode, decimal *out, error *err);

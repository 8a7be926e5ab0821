/* What decimal arithmetic and decimal text share. */
#pragma once

#include "base/decimal.h"

__extension__ typedef unsigned __int128 uint128;

/* PostgreSQL's limit on digits after the point. */
#define DECIMAL_MAX_SCALE 16383

/* For exponents from 0 to DECIMAL_DIGITS. */
uint128 power_of_ten(int exponent);
/* Zero has none. */
int count_digits(uint128 number);

static inline uint128 decimal_magnitude(decimal self)
{
    return self.coefficient < 0 ? -(uint128)self.coefficient : (uint128)self.coefficient;
}

static inline decimal decimal_make(bool negative, uint128 magnitude, int scale)
{
    return (decimal){.coefficient = negative ? -(int128)magnitude : (int128)magnitude,
                     .scale = scale};
}

static inline bool decimal_overflow(error *err)
{
    return error_set(err, SQLSTATE_OUT_OF_RANGE,
                     "value overflows numeric format: it holds %d digits before the point; "
                     "use double precision for more",
                     DECIMAL_DIGITS);
}

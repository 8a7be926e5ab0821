/* The numbers and dates that people write in two ways: 1,234 and 01/02/2024. */
#pragma once

#include "base/number_text.h"
#include "topics/input/options.h"

/* A set of decimal marks, or of the date orders MDY and DMY, each of which is one bit. */
typedef uint8_t readings;
enum { BOTH_READINGS = 3 };
_Static_assert((DECIMAL_MARK_POINT | DECIMAL_MARK_COMMA) == BOTH_READINGS &&
                   (DATE_ORDER_MDY | DATE_ORDER_DMY) == BOTH_READINGS,
               "a reading is a bit");

/* Whether the text is a number under that mark, with any digit groups in their right places.
 * `plain` is then the number as SQL writes it. */
bool spelling_of_number(slice text, decimal_mark mark, arena *memory, slice *plain);

/* The text with a point before any fraction of a second, and with only plain spaces. */
slice spelling_of_time(slice text, arena *memory);

/* For a date that starts as 13/02/2024 does, the orders that give a month. Otherwise none. */
readings spelling_of_date(slice text);

/* The number times 10^shift, cut to an integer. `exact` says whether that lost nothing. */
bool numeral_to_integer(const numeral *number, int shift, int64_t *out, bool *exact);

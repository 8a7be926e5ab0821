/* Values as people write them: value_parse(), and more forms, but with no guess at what is
 * ambiguous.
 *
 * A value with two readings gets the one that the rest of its column shows. To learn that, a
 * *survey* runs the same reader over what is still to come, and throws the rows away. */
#pragma once

#include "topics/input/reader.h"

/* For the field at `target`. */
bool values_parse(reader *from, uint32_t target, slice text, value *out, error *err);
/* For a JSON number, whose point is surely a decimal point. */
bool values_parse_plain_number(reader *from, uint32_t target, slice text, value *out, error *err);

/* The mark by which that field's numbers can be read with no more thought, if there is one yet. */
decimal_mark values_decimal_mark(const reader *from, uint32_t target);
/* Whether a far survey has met a value whose column has not yet shown how to read it. */
bool values_are_in_doubt(const reader *from);

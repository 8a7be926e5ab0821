/* Integers as a base and narrow offsets, which most encodings of a column are made of. See
 * docs/formats.md. */
#pragma once

#include "base/buffer.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "columns are copied as they lie");

typedef struct {
    int64_t min, max;
} int_range;

/* `count` is at least 1. */
int_range ints_range(const int64_t *values, size_t count);

/* `count` is at least 1. For times, whole seconds or milliseconds are counted as such. */
void ints_pack(const int64_t *values, size_t count, bool are_times, buffer *out);
/* Takes one block from the front of `input`. False if it is malformed or cut short. */
bool ints_unpack(slice *input, size_t count, int64_t *values);

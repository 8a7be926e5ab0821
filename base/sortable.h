/* Numbers as bytes that sort as the numbers do. These forms are stored. */
#pragma once

#include <endian.h>
#include <math.h>

#include "base/buffer.h"

#define SIGN_BIT (UINT64_C(1) << 63)

static inline void sortable_append_word(buffer *out, uint64_t word)
{
    word = htobe64(word);
    memcpy(buffer_reserve(out, sizeof word), &word, sizeof word);
    out->size += sizeof word;
}

/* Both zeros have one form, and so have all NaNs, which come last. */
static inline void sortable_append_float(buffer *out, double number)
{
    uint64_t bits;
    number = isnan(number) ? NAN : number == 0 ? 0 : number;
    memcpy(&bits, &number, sizeof bits);
    sortable_append_word(out, bits & SIGN_BIT ? ~bits : bits | SIGN_BIT);
}

/* Counting characters in text that is known to be UTF-8. */
#pragma once

#include "base/buffer.h"

static inline bool utf8_continues(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static inline size_t utf8_length(slice text)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    size_t length = text.size, at = 0;
    for (uint64_t bytes; at + sizeof bytes <= text.size; at += sizeof bytes) {
        memcpy(&bytes, text.data + at, sizeof bytes);
        /* The product sums the marks of the continuing bytes in its top byte. */
        if (bytes & each_byte << 7)
            length -= (bytes >> 7 & ~bytes >> 6 & each_byte) * each_byte >> 56;
    }
    for (; at < text.size; at++)
        length -= utf8_continues(text.data[at]);
    return length;
}

/* Where the character after the one at byte `at` starts. */
static inline size_t utf8_next(slice text, size_t at)
{
    do
        at++;
    while (at < text.size && utf8_continues(text.data[at]));
    return at;
}

/* How many bytes the first `characters` take: none if that is negative, all if there are fewer. */
static inline size_t utf8_offset(slice text, int64_t characters)
{
    size_t at = 0;
    for (; characters > 0 && at < text.size; characters--)
        at = utf8_next(text, at);
    return at;
}

/* Appends the text with each character mapped to one case, by Unicode's simple mappings. */
void utf8_append_cased(slice text, bool upper, buffer *out);

/* Integers with the most significant byte first, as PostgreSQL sends them. */
#pragma once

#include "base/buffer.h"

/* Each takes a width of 1 to 8 bytes. */
static inline uint64_t big_endian_get(const char *bytes, size_t width)
{
    uint64_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

static inline int64_t big_endian_get_signed(const char *bytes, size_t width)
{
    const size_t spare_bits = 64 - 8 * width;
    return (int64_t)(big_endian_get(bytes, width) << spare_bits) >> spare_bits;
}

static inline void big_endian_put(char *bytes, size_t width, int64_t number)
{
    for (size_t i = 0; i < width; i++)
        bytes[i] = (char)((uint64_t)number >> 8 * (width - 1 - i));
}

static inline void big_endian_append(buffer *out, size_t width, int64_t number)
{
    big_endian_put(buffer_reserve(out, width), width, number);
    out->size += width;
}

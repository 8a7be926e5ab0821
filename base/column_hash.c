/* Hashes of rows. The seed is fixed: tables are walked in hash order, and a replay must walk them
 * as the first run did. */
#include "base/column.h"

#include <math.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/calendar.h"
#include "base/decimal.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Digits of pi, and of the golden ratio. */
#define SEED UINT64_C(0x243f6a8885a308d3)
#define NULL_WORD UINT64_C(0x13198a2e03707344)
#define MULTIPLIER_A UINT64_C(0xa4093822299f31d1)
#define MULTIPLIER_B UINT64_C(0x9e3779b97f4a7c15)

/* Both halves of the product, so that high bits reach low ones. */
ALWAYS_INLINE uint64_t fold(uint64_t a, uint64_t b)
{
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

ALWAYS_INLINE uint64_t mix(uint64_t hash, uint64_t first, uint64_t second)
{
    return fold(fold(hash ^ first, second ^ MULTIPLIER_A), MULTIPLIER_B);
}

ALWAYS_INLINE uint64_t float_word(double number)
{
    /* Adding zero turns -0 into 0. */
    double canonical = isnan(number) ? (double)NAN : number + 0.0;
    uint64_t word;
    memcpy(&word, &canonical, sizeof word);
    return word;
}

static __attribute__((noinline)) uint64_t long_string_word(const string *text)
{
    return XXH3_64bits(text->pointer, text->size);
}

static uint64_t mix_decimal(uint64_t hash, decimal number)
{
    if (number.kind != DECIMAL_FINITE)
        return mix(hash, NULL_WORD, (uint64_t)number.kind);
    number = decimal_normalise(number);
    return mix(hash, (uint64_t)number.coefficient,
               (uint64_t)(number.coefficient >> 64) + ((uint64_t)number.scale << 32));
}

ALWAYS_INLINE uint64_t mix_value(uint64_t hash, layout shape, column from, size_t row)
{
    switch (shape) {
    case LAYOUT_BOOL:
        return mix(hash, from.bools[row], 0);
    case LAYOUT_INT:
        return mix(hash, (uint64_t)from.ints[row], 0);
    case LAYOUT_FLOAT:
        return mix(hash, float_word(from.floats[row]), 0);
    case LAYOUT_DECIMAL:
        return mix_decimal(hash, from.decimals[row]);
    case LAYOUT_STRING: {
        const string *text = &from.strings[row];
        return mix(hash, text->words[0],
                   text->size > STRING_INLINE ? long_string_word(text) : text->words[1]);
    }
    case LAYOUT_INTERVAL: {
        int128 length = interval_length_us(from.intervals[row]);
        return mix(hash, (uint64_t)length, (uint64_t)(length >> 64));
    }
    }
    UNREACHABLE();
}

/* Inlined with a constant `shape`, so that each layout gets its own loops. */
ALWAYS_INLINE void mix_column(layout shape, column from, bool is_first, uint32_t rows,
                              uint64_t *restrict hashes)
{
    if (from.nulls) {
        for (size_t i = 0; i < rows; i++) {
            uint64_t hash = is_first ? SEED : hashes[i];
            hashes[i] = bitmap_get(from.nulls, i) ? mix(hash, NULL_WORD, 0)
                                                  : mix_value(hash, shape, from, i);
        }
    } else if (is_first) {
        for (size_t i = 0; i < rows; i++)
            hashes[i] = mix_value(SEED, shape, from, i);
    } else {
        for (size_t i = 0; i < rows; i++)
            hashes[i] = mix_value(hashes[i], shape, from, i);
    }
}

VECTORISED void columns_hash(const column *columns, uint32_t count, uint32_t rows, uint64_t *hashes)
{
    if (count == 0)
        for (size_t i = 0; i < rows; i++)
            hashes[i] = SEED;

#define MIX_AS(shape)                                                                              \
    case shape:                                                                                    \
        mix_column(shape, columns[i], i == 0, rows, hashes);                                       \
        break;
    for (uint32_t i = 0; i < count; i++) {
        switch (type_layout(columns[i].type)) {
            MIX_AS(LAYOUT_BOOL)
            MIX_AS(LAYOUT_INT)
            MIX_AS(LAYOUT_FLOAT)
            MIX_AS(LAYOUT_DECIMAL)
            MIX_AS(LAYOUT_STRING)
            MIX_AS(LAYOUT_INTERVAL)
        }
    }
}

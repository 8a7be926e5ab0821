/* Searches of short strings, where the C library spends longer setting up than searching. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/buffer.h"

#define SEARCH_BLOCK 64
/* A longer word is left to memmem(), whose time is linear whatever the bytes are. */
#define MAX_SHORT_WORD 32

/* A bit for each of the first SEARCH_BLOCK of `count` bytes, set if it is the one wanted. */
static inline uint64_t places_of(char wanted, const char *bytes, size_t count)
{
    uint64_t places = 0;
    count = MIN(count, SEARCH_BLOCK);
#ifdef __SSE2__
    if (count >= sizeof(__m128i)) {
#pragma GCC unroll 4
        for (size_t at = 0; at < SEARCH_BLOCK; at += sizeof(__m128i)) {
            size_t from = MIN(at, count - sizeof(__m128i));
            __m128i loaded = _mm_loadu_si128((const void *)(bytes + from));
            __m128i found = _mm_cmpeq_epi8(loaded, _mm_set1_epi8(wanted));
            places |= (uint64_t)_mm_movemask_epi8(found) << from;
        }
        return places;
    }
#endif
    for (size_t at = 0; at < count; at++)
        places |= (uint64_t)(bytes[at] == wanted) << at;
    return places;
}

/* The first occurrence, or NULL. Only places with the word's first and last bytes are compared. */
static inline const char *bytes_find(slice text, slice word)
{
    if (word.size < 2 || word.size > MAX_SHORT_WORD || word.size > text.size)
        return memmem(text.data, text.size, word.data, word.size);
    size_t last = word.size - 1, starts = text.size - last;
    for (size_t block = 0; block < starts; block += SEARCH_BLOCK) {
        const char *from = text.data + block;
        uint64_t places = places_of(word.data[0], from, starts - block);
        for (; places; places &= places - 1) {
            const char *start = from + __builtin_ctzll(places);
            if (start[last] == word.data[last] && memcmp(start, word.data, last) == 0)
                return start;
        }
    }
    return NULL;
}

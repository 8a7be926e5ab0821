#include "cached_table/history/segments/predicted_ints.h"

#include "base/column.h"
#include "topics/packed_ints.h"

/* A wider offset could straddle nine bytes, so it takes all 64 bits. */
enum { MAX_PACKED_BITS = 56 };

typedef struct __attribute__((packed)) {
    uint8_t bits;
    int64_t base;
    uint64_t unit;
} bits_head;

typedef uint64_t loose_word __attribute__((aligned(1), may_alias));

static uint8_t bits_for(uint64_t span)
{
    int bits = span ? 64 - __builtin_clzll(span) : 0;
    return bits > MAX_PACKED_BITS ? 64 : (uint8_t)bits;
}

static uint64_t common_unit(const int64_t *values, uint32_t count, uint64_t base)
{
    uint64_t unit = 0;
    for (uint32_t i = 0; i < count && unit != 1; i++) {
        for (uint64_t other = (uint64_t)values[i] - base; unit != 0 ? other %= unit : other;) {
            uint64_t larger = unit;
            unit = other;
            other = larger;
        }
    }
    return MAX(unit, 1);
}

static void pack_bits(const int64_t *values, uint32_t count, buffer *out)
{
    int_range range = count ? ints_range(values, count) : (int_range){0, 0};
    uint64_t base = (uint64_t)range.min, span = (uint64_t)range.max - base;
    uint64_t unit = span ? common_unit(values, count, base) : 1;
    bits_head head = {bits_for(span / unit), range.min, unit};
    buffer_append(out, &head, sizeof head);

    size_t bytes = ((size_t)count * head.bits + 7) / 8;
    char *at = buffer_reserve(out, bytes + sizeof(uint64_t));
    out->size += bytes;
    uint64_t pending = 0;
    for (uint32_t i = 0, pending_bits = 0; head.bits > 0 && i < count; i++) {
        uint64_t offset = (uint64_t)values[i] - base;
        pending |= (unit == 1 ? offset : offset / unit) << pending_bits;
        *(loose_word *)at = pending;
        pending_bits += head.bits;
        at += pending_bits / 8;
        pending = pending_bits == 64 ? 0 : pending >> (pending_bits & ~7U);
        pending_bits %= 8;
    }
}

typedef uint64_t four_words __attribute__((vector_size(32), aligned(1), may_alias));

/* Eight offsets take `bits` bytes, so each eight lie alike. One load serves `sharing` of them. It
 * is inlined with that and `has_unit` constant, and returns how many values it has done. */
static inline __attribute__((always_inline)) size_t unpack_eights(const char *packed,
                                                                  bits_head head, size_t count,
                                                                  size_t sharing, bool has_unit,
                                                                  int64_t *restrict values)
{
    const size_t bits = head.bits;
    const uint64_t mask = UINT64_MAX >> (64 - bits), base = (uint64_t)head.base;
    size_t starts[8];
    four_words shifts[2];
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
        starts[i] = i / sharing * sharing * bits / 8;
        shifts[i / 4][i % 4] = i * bits - starts[i] * 8;
    }
    for (size_t done = 0; done + 8 <= count; done += 8, packed += bits) {
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
#define WORD(i) *(const loose_word *)(packed + starts[4 * half + (i) / sharing * sharing])
            four_words offsets =
                (four_words){WORD(0), WORD(1), WORD(2), WORD(3)} >> shifts[half] & mask;
#undef WORD
            if (has_unit)
                offsets *= head.unit;
            *(four_words *)&values[done + 4 * half] = base + offsets;
        }
    }
    return count / 8 * 8;
}

VECTORISED static bool unpack_bits(slice bytes, uint32_t count, int64_t *restrict values)
{
    bits_head head;
    if (bytes.size < sizeof head)
        return false;
    memcpy(&head, bytes.data, sizeof head);
    if ((head.bits > MAX_PACKED_BITS && head.bits != 64) ||
        bytes.size - sizeof head != ((size_t)count * head.bits + 7) / 8)
        return false;
    const char *packed = bytes.data + sizeof head;
    const size_t bits = head.bits;
    const uint64_t base = (uint64_t)head.base, unit = head.unit;
    if (bits == 0) {
        for (size_t i = 0; i < count; i++)
            values[i] = (int64_t)base;
        return true;
    }
    const uint64_t mask = UINT64_MAX >> (64 - bits);
    size_t i = 0;
    if (bits <= MAX_PACKED_BITS / 4)
        i = unit == 1 ? unpack_eights(packed, head, count, 4, false, values)
                      : unpack_eights(packed, head, count, 4, true, values);
    else if (bits <= MAX_PACKED_BITS / 2)
        i = unit == 1 ? unpack_eights(packed, head, count, 2, false, values)
                      : unpack_eights(packed, head, count, 2, true, values);
    for (; i < count; i++) {
        uint64_t offset = *(const loose_word *)(packed + i * bits / 8) >> i * bits % 8 & mask;
        values[i] = (int64_t)(base + offset * unit);
    }
    return true;
}

static bool has_misses(prediction how)
{
    return how != PREDICT_NOTHING && how != PREDICT_NEAR;
}

/* Returns the values that have to be stored, and marks their rows if `misses` is given. */
VECTORISED static const int64_t *find_rest(const int64_t *values, uint32_t *count, prediction how,
                                           const int64_t *reference, int64_t *restrict rest,
                                           uint8_t *restrict misses)
{
    const size_t rows = *count;
    if (how == PREDICT_NOTHING)
        return values;
    if (how == PREDICT_NEAR) {
        for (size_t i = 0; i < rows; i++)
            rest[i] = (int64_t)((uint64_t)values[i] - (uint64_t)reference[i]);
        return rest;
    }
    const int64_t *guesses = how == PREDICT_REPEAT ? values : reference;
    const size_t lag = how != PREDICT_SAME;
    size_t kept = 0;
    for (size_t i = 0; i < rows; i++) {
        bool is_miss = i < lag || values[i] != guesses[i - lag];
        rest[kept] = values[i];
        kept += is_miss;
        misses[i / 8] |= (uint8_t)(is_miss << i % 8);
    }
    *count = (uint32_t)kept;
    return rest;
}

VECTORISED static size_t count_misses(const int64_t *values, const int64_t *guesses, size_t count)
{
    size_t misses = 0;
    for (size_t i = 0; i < count; i++)
        misses += values[i] != guesses[i];
    return misses;
}

size_t ints_predicted_bits(const int64_t *values, uint32_t count, prediction how,
                           const int64_t *reference, int64_t *scratch)
{
    size_t stored = count, lag = how != PREDICT_SAME;
    if (has_misses(how))
        stored = lag + count_misses(values + lag, how == PREDICT_REPEAT ? values : reference,
                                    count - lag);
    else
        values = find_rest(values, &count, how, reference, scratch, NULL);
    int_range range = stored ? ints_range(values, count) : (int_range){0, 0};
    return stored * bits_for((uint64_t)range.max - (uint64_t)range.min) +
           (has_misses(how) ? count : 0);
}

void ints_predict(const int64_t *values, uint32_t count, prediction how, const int64_t *reference,
                  int64_t *scratch, buffer *out)
{
    size_t map_bytes = has_misses(how) ? bitmap_words(count) * sizeof(uint64_t) : 0;
    uint8_t *misses = memset(buffer_reserve(out, map_bytes + 1), 0, map_bytes);
    out->size += map_bytes;
    const int64_t *rest = find_rest(values, &count, how, reference, scratch, misses);
    pack_bits(rest, count, out);
}

bool ints_are_reference(slice bytes, prediction how)
{
    bits_head head;
    if (how != PREDICT_NEAR || bytes.size != sizeof head)
        return false;
    memcpy(&head, bytes.data, sizeof head);
    return head.bits == 0 && head.base == 0;
}

VECTORISED static void add_reference(int64_t *restrict values, const int64_t *reference,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)((uint64_t)values[i] + (uint64_t)reference[i]);
}

/* For the 4 KB of a block's column this measures faster than memcpy(). */
static inline void copy_ints(int64_t *values, const int64_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        *(four_words *)&values[i] = *(const four_words *)&from[i];
    for (; i < count; i++)
        values[i] = from[i];
}

/* The first row is a miss. */
static inline void restore_repeats(const loose_word *misses, const int64_t *stored, size_t count,
                                   int64_t *restrict values)
{
    size_t taken = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t bits = misses[first / 64];
        const size_t end = MIN(count, first + 64);
        if (bits <= 1) {
            const int64_t repeated = stored[(taken += bits) - 1];
            for (size_t i = first; i < end; i++)
                values[i] = repeated;
            continue;
        }
#pragma GCC unroll 4
        for (size_t i = first; i < end; i++, bits >>= 1)
            values[i] = stored[(taken += bits & 1) - 1];
    }
}

VECTORISED bool ints_restore(slice bytes, uint32_t count, prediction how, const int64_t *reference,
                             int64_t *scratch, int64_t *values)
{
    if (!has_misses(how)) {
        bool ok = unpack_bits(bytes, count, values);
        if (ok && how == PREDICT_NEAR)
            add_reference(values, reference, count);
        return ok;
    }
    const loose_word *misses = (const loose_word *)bytes.data;
    const size_t words = bitmap_words(count), lag = how != PREDICT_SAME;
    if (bytes.size < words * sizeof *misses || (lag && !(misses[0] & 1)) ||
        (count % 64 != 0 && misses[words - 1] >> count % 64 != 0))
        return false;
    uint32_t missed = 0;
    for (size_t word = 0; word < words; word++)
        missed += (uint32_t)__builtin_popcountll(misses[word]);
    slice packed = {bytes.data + words * sizeof *misses, bytes.size - words * sizeof *misses};
    if (!unpack_bits(packed, missed, scratch))
        return false;

    if (how == PREDICT_REPEAT) {
        restore_repeats(misses, scratch, count, values);
        return true;
    }
    copy_ints(values + lag, reference, count - lag);
    size_t taken = 0;
    for (size_t word = 0; word < words; word++)
        for (uint64_t bits = misses[word]; bits; bits &= bits - 1)
            values[word * 64 + (size_t)__builtin_ctzll(bits)] = scratch[taken++];
    return true;
}

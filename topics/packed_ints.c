#include "topics/packed_ints.h"

typedef struct __attribute__((packed)) {
    uint8_t width; /* of an offset in bytes; 0 when all values are the base */
    uint8_t unit;  /* an index into `units` */
    int64_t base;
} block_head;

/* A multiple of `size` is divided by it exactly with a shift and a multiplication, since the odd
 * part of `size` has an inverse modulo 2^64. */
typedef struct {
    uint32_t size;
    uint32_t shift;
    uint64_t inverse;
} offset_unit;

#define INVERSE_OF_125 UINT64_C(0x1cac083126e978d5)
_Static_assert(INVERSE_OF_125 * 125 == 1, "an inverse modulo 2^64");

static const offset_unit units[] = {
    {1, 0, 1},
    {1000, 3, INVERSE_OF_125},
    {1000000, 6, (INVERSE_OF_125 * INVERSE_OF_125)},
};

typedef uint16_t loose_uint16 __attribute__((aligned(1), may_alias));
typedef uint32_t loose_uint32 __attribute__((aligned(1), may_alias));
typedef uint64_t loose_uint64 __attribute__((aligned(1), may_alias));

VECTORISED static int_range find_range(const int64_t *values, size_t count)
{
    int64_t min = values[0], max = values[0];
    for (size_t i = 0; i < count; i++) {
        min = MIN(min, values[i]);
        max = MAX(max, values[i]);
    }
    return (int_range){min, max};
}

int_range ints_range(const int64_t *values, size_t count)
{
    return find_range(values, count);
}

/* Both loops for one width. Narrowing says whether every offset was a whole number of units: if one
 * is not, it has low bits set or its product is too large for the width. */
#define DEFINE_WIDTH(name, type)                                                                   \
    VECTORISED static bool narrow_##name(const int64_t *restrict values, size_t count,             \
                                         uint64_t base, offset_unit unit, void *restrict out)      \
    {                                                                                              \
        if (unit.size == 1) {                                                                      \
            for (size_t i = 0; i < count; i++)                                                     \
                ((type *)out)[i] = (type)((uint64_t)values[i] - base);                             \
            return true;                                                                           \
        }                                                                                          \
        uint64_t offset_bits = 0, quotient_bits = 0;                                               \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint64_t offset = (uint64_t)values[i] - base;                                          \
            uint64_t quotient = (offset >> unit.shift) * unit.inverse;                             \
            offset_bits |= offset;                                                                 \
            quotient_bits |= quotient;                                                             \
            ((type *)out)[i] = (type)quotient;                                                     \
        }                                                                                          \
        return offset_bits % (1U << unit.shift) == 0 && quotient_bits == (type)quotient_bits;      \
    }                                                                                              \
                                                                                                   \
    VECTORISED static void widen_##name(const void *restrict in, size_t count, uint64_t base,      \
                                        uint32_t unit, int64_t *restrict values)                   \
    {                                                                                              \
        if (unit == 1)                                                                             \
            for (size_t i = 0; i < count; i++)                                                     \
                values[i] = (int64_t)(base + ((const type *)in)[i]);                               \
        else                                                                                       \
            for (size_t i = 0; i < count; i++)                                                     \
                values[i] = (int64_t)(base + (uint64_t)((const type *)in)[i] * unit);              \
    }

DEFINE_WIDTH(1, uint8_t)
DEFINE_WIDTH(2, loose_uint16)
DEFINE_WIDTH(4, loose_uint32)
DEFINE_WIDTH(8, loose_uint64)

static uint8_t width_for(uint64_t span)
{
    return span == 0            ? 0
           : span <= UINT8_MAX  ? 1
           : span <= UINT16_MAX ? 2
           : span <= UINT32_MAX ? 4
                                : 8;
}

static bool narrow(const int64_t *values, size_t count, block_head head, char *out)
{
    uint64_t base = (uint64_t)head.base;
    switch (head.width) {
    case 1:
        return narrow_1(values, count, base, units[head.unit], out);
    case 2:
        return narrow_2(values, count, base, units[head.unit], out);
    case 4:
        return narrow_4(values, count, base, units[head.unit], out);
    case 8:
        return narrow_8(values, count, base, units[head.unit], out);
    default:
        return true;
    }
}

void ints_pack(const int64_t *values, size_t count, bool are_times, buffer *out)
{
    int_range range = count == 1 ? (int_range){*values, *values} : find_range(values, count);
    uint64_t span = (uint64_t)range.max - (uint64_t)range.min;
    block_head head = {.base = range.min};
    char *start = buffer_reserve(out, sizeof head + count * width_for(span));

    /* The coarsest unit that makes the offsets narrower is tried first; the last always works. */
    for (head.unit = are_times && span > 0 ? COUNT_OF(units) - 1 : 0;; head.unit--) {
        uint32_t size = units[head.unit].size;
        head.width = width_for(span / size);
        bool may_pay = head.unit == 0 || (span % size == 0 && head.width < width_for(span));
        if (may_pay && narrow(values, count, head, start + sizeof head))
            break;
    }
    memcpy(start, &head, sizeof head);
    out->size += sizeof head + count * head.width;
}

VECTORISED static void repeat(int64_t number, size_t count, int64_t *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = number;
}

bool ints_unpack(slice *input, size_t count, int64_t *values)
{
    block_head head;
    if (input->size < sizeof head)
        return false;
    memcpy(&head, input->data, sizeof head);
    size_t bytes = sizeof head + count * head.width;
    if (head.unit >= COUNT_OF(units) || bytes > input->size)
        return false;

    const char *offsets = input->data + sizeof head;
    uint64_t base = (uint64_t)head.base;
    uint32_t unit = units[head.unit].size;
    switch (head.width) {
    case 0:
        repeat(head.base, count, values);
        break;
    case 1:
        widen_1(offsets, count, base, unit, values);
        break;
    case 2:
        widen_2(offsets, count, base, unit, values);
        break;
    case 4:
        widen_4(offsets, count, base, unit, values);
        break;
    case 8:
        widen_8(offsets, count, base, unit, values);
        break;
    default:
        return false;
    }
    *input = (slice){input->data + bytes, input->size - bytes};
    return true;
}

/* random() and gen_random_uuid(). Recovery draws the same numbers again, so the sequence is part of
 * the log's format: see docs/formats.md. */
#include "sql/expr/random.h"

#include <endian.h>
#include <xxhash.h>

#include "sql/expr/function.h"

static _Thread_local uint64_t next_number;

uint64_t random_use(uint64_t seed)
{
    const uint64_t before = next_number;
    next_number = seed;
    return before;
}

static uint64_t draw(void)
{
    const uint64_t number = htole64(next_number++);
    return XXH3_64bits(&number, sizeof number);
}

ROW_KERNEL(draw_fraction)
{
    return put_float(self, row, (double)(draw() >> 11) * 0x1p-53);
}

ROW_KERNEL(draw_uuid)
{
    enum { VERSION_BYTE = 6, VARIANT_BYTE = 8 };
    uint64_t *words = ARENA_ARRAY(self->memory, uint64_t, 2);
    words[0] = htole64(draw());
    words[1] = htole64(draw());
    uint8_t *bytes = (uint8_t *)words;
    bytes[VERSION_BYTE] = (bytes[VERSION_BYTE] & 0x0f) | 0x40;
    bytes[VARIANT_BYTE] = (bytes[VARIANT_BYTE] & 0x3f) | 0x80;
    return put_slice(self, row, (slice){(const char *)bytes, 2 * sizeof *words});
}

const function random_functions[] = {
    {"random", FLOAT8, {0}, .run = draw_fraction, .is_volatile = true, .is_random = true},
    {"gen_random_uuid", TYPE_UUID, {0}, .run = draw_uuid, .is_volatile = true, .is_random = true},
    {0},
};

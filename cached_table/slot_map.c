#include "cached_table/slot_map.h"

enum {
    FIRST_CAPACITY = 16,
    PART_COUNT = 1 << (32 - SLOT_MAP_PART_SHIFT),
    /* A map that outgrows this many entries is cut into parts. */
    MAX_WHOLE_CAPACITY = 1 << 18,
};

static slot_map_part part_new(uint32_t capacity)
{
    slot_entry *entries = memory_alloc(capacity * sizeof *entries);
    memset(entries, 0xff, capacity * sizeof *entries);
    return (slot_map_part){.entries = entries, .mask = capacity - 1};
}

slot_map slot_map_new(void)
{
    slot_map result = {.parts = NEW(slot_map_part)};
    result.parts[0] = part_new(FIRST_CAPACITY);
    return result;
}

void slot_map_free(slot_map *self)
{
    for (uint32_t i = 0; i <= self->part_mask; i++)
        free(self->parts[i].entries);
    free(self->parts);
    self->parts = NULL;
}

size_t slot_map_bytes(const slot_map *self)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i <= self->part_mask; i++)
        bytes += sizeof(slot_map_part) + (self->parts[i].mask + (size_t)1) * sizeof(slot_entry);
    return bytes;
}

static void place(slot_map *self, slot_entry entry)
{
    slot_map_part *part = slot_map_part_of(self, entry.tag);
    uint32_t at = entry.tag & part->mask;
    while (part->entries[at].slot != SLOT_NONE)
        at = (at + 1) & part->mask;
    part->entries[at] = entry;
    part->count++;
}

static void grow(slot_map *self, slot_map_part *part)
{
    slot_map_part old = *part;
    uint32_t capacity = 2 * (old.mask + 1);
    if (self->part_mask == 0 && capacity > MAX_WHOLE_CAPACITY) {
        self->parts = memory_resize(self->parts, PART_COUNT * sizeof *self->parts);
        self->part_mask = PART_COUNT - 1;
        for (uint32_t i = 0; i < PART_COUNT; i++)
            self->parts[i] = part_new(capacity / PART_COUNT);
    } else {
        *part = part_new(capacity);
    }
    for (uint32_t i = 0; i <= old.mask; i++)
        if (old.entries[i].slot != SLOT_NONE)
            place(self, old.entries[i]);
    free(old.entries);
}

void slot_map_add(slot_map *self, uint32_t tag, uint32_t slot)
{
    /* The first part grows when it is half full, and the last at three quarters. */
    slot_map_part *part = slot_map_part_of(self, tag);
    uint64_t capacity = part->mask + UINT64_C(1), number = (uint64_t)(part - self->parts);
    if (part->count >= capacity / 2 + capacity / 4 * number / PART_COUNT)
        grow(self, part);
    place(self, (slot_entry){tag, slot});
}

void slot_map_remove(slot_map *self, uint32_t tag, uint32_t slot)
{
    slot_map_part *part = slot_map_part_of(self, tag);
    slot_entry *entries = part->entries;
    uint32_t mask = part->mask, hole = tag & mask;
    for (; entries[hole].slot != slot; hole = (hole + 1) & mask)
        ASSERT(entries[hole].slot != SLOT_NONE);

    /* Later entries close the hole, so that there are no tombstones to slow searches down. One may
     * move back only as far as its own first choice. */
    for (uint32_t at = (hole + 1) & mask; entries[at].slot != SLOT_NONE; at = (at + 1) & mask) {
        if (((at - entries[at].tag) & mask) >= ((at - hole) & mask)) {
            entries[hole] = entries[at];
            hole = at;
        }
    }
    entries[hole] = (slot_entry){SLOT_NONE, SLOT_NONE};
    part->count--;
}

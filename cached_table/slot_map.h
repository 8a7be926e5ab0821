/* A hash table from 32-bit tags to slots, with linear probing. It does not know the keys: several
 * entries may have one tag, and the caller tells them apart.
 *
 * A large map is cut into parts by the top bits of the tag. The parts grow one by one, at different
 * loads, so that no insert waits for more than a small share of the entries to move. */
#pragma once

#include "cached_table/pool.h"

typedef struct {
    uint32_t tag;
    uint32_t slot; /* SLOT_NONE in an empty entry */
} slot_entry;

typedef struct {
    slot_entry *entries;
    uint32_t mask;
    uint32_t count;
} slot_map_part;

typedef struct {
    slot_map_part *parts;
    uint32_t part_mask;
} slot_map;

#define SLOT_MAP_PART_SHIFT 24

slot_map slot_map_new(void);
void slot_map_free(slot_map *self);
size_t slot_map_bytes(const slot_map *self);

void slot_map_add(slot_map *self, uint32_t tag, uint32_t slot);
/* The entry must be there. */
void slot_map_remove(slot_map *self, uint32_t tag, uint32_t slot);

static inline slot_map_part *slot_map_part_of(const slot_map *self, uint32_t tag)
{
    return &self->parts[tag >> SLOT_MAP_PART_SHIFT & self->part_mask];
}

static inline void slot_map_prefetch(const slot_map *self, uint32_t tag)
{
    const slot_map_part *part = slot_map_part_of(self, tag);
    __builtin_prefetch(&part->entries[tag & part->mask]);
}

/* The entries with one tag. Adding or removing an entry ends a search. */
typedef struct {
    slot_entry *entries;
    uint32_t mask, at, tag;
} slot_search;

static inline slot_search slot_map_search(const slot_map *self, uint32_t tag)
{
    const slot_map_part *part = slot_map_part_of(self, tag);
    return (slot_search){part->entries, part->mask, tag, tag};
}

/* SLOT_NONE after the last. */
static inline uint32_t slot_search_next(slot_search *self)
{
    for (;;) {
        slot_entry entry = self->entries[self->at++ & self->mask];
        if (entry.tag == self->tag || entry.slot == SLOT_NONE)
            return entry.slot;
    }
}

/* Changes the slot that the search has just given. */
static inline void slot_search_replace(slot_search *self, uint32_t slot)
{
    self->entries[(self->at - 1) & self->mask].slot = slot;
}

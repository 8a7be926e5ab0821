/* Numbered items of one size that never move. A pool grows by a chunk at a time, so growth copies
 * nothing and wastes little. */
#pragma once

#include "base/memory.h"

#define SLOT_NONE UINT32_MAX

typedef VECTOR(uint32_t) slot_list;

typedef struct {
    VECTOR(char *) chunks;
    uint32_t item_bytes;
    uint32_t chunk_shift; /* a chunk has 2^chunk_shift items */
    uint32_t end;         /* no slot from here on has been given out */
    slot_list vacant;
} slot_pool;

slot_pool slot_pool_of(uint32_t item_bytes);
void slot_pool_free(slot_pool *self);
size_t slot_pool_bytes(const slot_pool *self);

/* Raises `end`, for a pool whose slots another pool numbers. New items are not initialised. */
void slot_pool_extend(slot_pool *self, uint32_t end);
/* If every slot is vacant, starts again from slot 0 and gives back most of the memory. */
void slot_pool_trim(slot_pool *self);

static inline void *slot_pool_at(const slot_pool *self, uint32_t slot)
{
    size_t within = slot & ((UINT32_C(1) << self->chunk_shift) - 1);
    return self->chunks.items[slot >> self->chunk_shift] + within * self->item_bytes;
}

static inline uint32_t slot_pool_take(slot_pool *self)
{
    if (self->vacant.count > 0)
        return self->vacant.items[--self->vacant.count];
    if (self->end >> self->chunk_shift < self->chunks.count)
        return self->end++;
    slot_pool_extend(self, self->end + 1);
    return self->end - 1;
}

/* VECTOR_PUSH without a call while there is room. */
static inline void slot_list_push(slot_list *self, uint32_t slot)
{
    if (self->count == self->capacity)
        VECTOR_RESERVE(*self, self->count + 1);
    self->items[self->count++] = slot;
}

/* Empties the list, and frees it if one large job made it grow. */
void slot_list_clear(slot_list *self);

/* The item keeps its contents. */
static inline void slot_pool_give(slot_pool *self, uint32_t slot)
{
    slot_list_push(&self->vacant, slot);
}

#include "cached_table/pool.h"

enum {
    CHUNK_BYTES = 64 << 10,
    /* What an empty pool or list keeps, so that steady work does not call malloc. */
    KEPT_CHUNKS = 8,
    KEPT_SLOTS = 32 << 10,
};

slot_pool slot_pool_of(uint32_t item_bytes)
{
    slot_pool result = {.item_bytes = item_bytes};
    while ((size_t)item_bytes << (result.chunk_shift + 1) <= CHUNK_BYTES)
        result.chunk_shift++;
    return result;
}

void slot_pool_free(slot_pool *self)
{
    VECTOR_EACH (chunk, self->chunks)
        free(*chunk);
    VECTOR_FREE(self->chunks);
    VECTOR_FREE(self->vacant);
    self->end = 0;
}

size_t slot_pool_bytes(const slot_pool *self)
{
    return (self->chunks.count * self->item_bytes << self->chunk_shift) +
           self->chunks.capacity * sizeof(char *) + self->vacant.capacity * sizeof(uint32_t);
}

void slot_pool_extend(slot_pool *self, uint32_t end)
{
    ASSERT(end < SLOT_NONE);
    while (self->chunks.count << self->chunk_shift < end) {
        char *chunk = memory_alloc((size_t)self->item_bytes << self->chunk_shift);
        VECTOR_PUSH(self->chunks, chunk);
    }
    self->end = MAX(self->end, end);
}

void slot_pool_trim(slot_pool *self)
{
    if (self->vacant.count < self->end)
        return;
    while (self->chunks.count > KEPT_CHUNKS)
        free(self->chunks.items[--self->chunks.count]);
    slot_list_clear(&self->vacant);
    self->end = 0;
}

void slot_list_clear(slot_list *self)
{
    if (self->capacity > KEPT_SLOTS)
        VECTOR_FREE(*self);
    self->count = 0;
}

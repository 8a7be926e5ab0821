#include "cached_table/history/key_list.h"

#include "cached_table/slot_map.h"

struct key_list {
    arena *memory;
    VECTOR(key_ref) keys;
    slot_map map;
    uint64_t first;
    uint32_t references;
};

key_ref key_copy(key_ref self, arena *memory)
{
    column *columns = ARENA_ARRAY(memory, column, self.count);
    for (uint32_t i = 0; i < self.count; i++) {
        column one = column_slice(&self.columns[i], self.row, 1, memory);
        columns[i] = column_copy(&one, 1, memory);
    }
    return (key_ref){columns, self.count, 0};
}

uint32_t *key_tags(key_ref self, uint32_t rows, arena *memory)
{
    uint64_t *hashes = ARENA_ARRAY(memory, uint64_t, rows);
    uint32_t *tags = ARENA_ARRAY(memory, uint32_t, rows);
    columns_hash(self.columns, self.count, rows, hashes);
    for (uint32_t i = 0; i < rows; i++)
        tags[i] = (uint32_t)hashes[i];
    return tags;
}

key_list *key_list_new(uint64_t first)
{
    key_list *self = NEW(key_list);
    *self =
        (key_list){.memory = arena_new(), .map = slot_map_new(), .first = first, .references = 1};
    return self;
}

key_list *key_list_retain(key_list *self)
{
    self->references++;
    return self;
}

void key_list_release(key_list **released)
{
    key_list *self = *released;
    *released = NULL;
    if (!self || --self->references > 0)
        return;
    arena_destroy(&self->memory);
    VECTOR_FREE(self->keys);
    slot_map_free(&self->map);
    free(self);
}

size_t key_list_bytes(const key_list *self)
{
    return arena_bytes(self->memory) + self->keys.capacity * sizeof(key_ref) +
           slot_map_bytes(&self->map);
}

void key_list_add(key_list *self, key_ref key, uint32_t tag)
{
    slot_map_add(&self->map, tag, (uint32_t)self->keys.count);
    VECTOR_PUSH(self->keys, key_copy(key, self->memory));
}

uint64_t key_list_first(const key_list *self)
{
    return self->first;
}

uint64_t key_list_end(const key_list *self)
{
    return self->first + self->keys.count;
}

key_ref key_list_at(const key_list *self, uint64_t number)
{
    return self->keys.items[number - self->first];
}

bool key_list_has(const key_list *self, key_ref key, uint32_t tag, uint64_t first, uint64_t end)
{
    slot_search search = slot_map_search(&self->map, tag);
    for (uint32_t at; (at = slot_search_next(&search)) != SLOT_NONE;)
        if (self->first + at >= first && self->first + at < end &&
            key_compare(self->keys.items[at], key) == 0)
            return true;
    return false;
}

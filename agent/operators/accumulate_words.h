/* Saves states of varying size as one run of 64-bit words. */
#pragma once

#include "agent/operators/saved_columns.h"

typedef VECTOR(int64_t) word_list;

static inline void words_append(word_list *self, const void *data, size_t bytes, arena *memory)
{
    size_t count = self->count + bytes / sizeof(int64_t);
    self->items = arena_vector_grow(memory, self->items, &self->capacity, count, sizeof(int64_t));
    memcpy(self->items + self->count, data, bytes);
    self->count = count;
}

static inline void words_save(const word_list *self, state_writer *out)
{
    columns_save(&(column){.type = TYPE_BIGINT, .ints = self->items}, 1, (uint32_t)self->count,
                 out);
}

typedef struct {
    state_reader *in;
    const int64_t *next;
    size_t left;
} word_reader;

static inline word_reader words_load(state_reader *in, arena *memory)
{
    column words = {.type = TYPE_BIGINT};
    uint32_t count = columns_load(&words, 1, in, memory);
    return (word_reader){in, words.ints, count};
}

/* If there are too few, the file's reader fails too. */
static inline bool words_take(word_reader *self, void *data, size_t bytes)
{
    if (self->left < bytes / sizeof(int64_t)) {
        state_reader_fail(self->in, "an operator's state does not have a value for each group");
        return false;
    }
    memcpy(data, self->next, bytes);
    self->next += bytes / sizeof(int64_t);
    self->left -= bytes / sizeof(int64_t);
    return true;
}

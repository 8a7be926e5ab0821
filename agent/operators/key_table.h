/* Gives each distinct key a group number, a batch at a time.
 *
 * Numbers are dense, and rise in the order in which keys first come, until a group is removed. The
 * table also keeps arrays of fixed-size states, indexed by group, in step with them. NULL equals
 * NULL. With no key columns there is at most one group. */
#pragma once

#include "agent/operators/row_store.h"
#include "topics/state_file.h"

typedef struct {
    uint64_t code; /* the hash; of a lone integer key it is one-to-one, so keys need no comparing */
    uint32_t group_plus_one;
} key_slot;

typedef struct {
    void *states;
    size_t state_bytes;
} state_array;

typedef struct {
    row_store keys; /* row g is group g's key */
    key_slot *slots;
    uint32_t slot_count; /* a power of two, at least twice the groups */
    bool lone_integer;
    uint32_t null_group; /* of a lone integer key, which takes no slot; or ROW_NONE */
    state_array *arrays;
    uint32_t array_count;
    uint32_t capacity; /* of each array */
} key_table;

void key_table_init(key_table *self, const schema *key_fields, size_t *meter);
/* Frees the arrays, but nothing that their states point to. */
void key_table_release(key_table *self);

static inline uint32_t key_table_count(const key_table *self)
{
    return self->keys.count;
}

/* Spares an empty table growing, step by step, to hold so many. */
void key_table_expect(key_table *self, uint32_t groups);

/* Adds an array of states, which are zero for a new group. Returns its number. */
uint32_t key_table_attach(key_table *self, size_t state_bytes);

/* Valid until a group is added or removed. */
static inline void *key_table_states(const key_table *self, uint32_t array)
{
    return self->arrays[array].states;
}

/* Each row's group, made if it is new. */
uint32_t *key_table_resolve(key_table *self, const column *keys, uint32_t rows, arena *memory);
/* Each row's group, or ROW_NONE. */
uint32_t *key_table_find(const key_table *self, const column *keys, uint32_t rows, arena *memory);

/* The distinct members of `groups`, in the order of their first appearance. */
uint32_t *key_table_touched(key_table *self, const uint32_t *groups, uint32_t rows, uint32_t *count,
                            arena *memory);

/* Removes distinct groups, and reorders the list. The last groups take their numbers. */
void key_table_remove(key_table *self, uint32_t *groups, uint32_t count);

/* Only the keys. Loaded into an empty table, they have the same numbers. */
void key_table_save(const key_table *self, state_writer *out);
void key_table_load(key_table *self, state_reader *in, arena *memory);

/* An array whose states are 64-bit words and nothing else. */
void key_table_save_words(const key_table *self, uint32_t array, state_writer *out, arena *memory);
void key_table_load_words(key_table *self, uint32_t array, state_reader *in, arena *memory);

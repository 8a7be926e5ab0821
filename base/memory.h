/* The heap, growable arrays and arenas.
 *
 * Allocation does not fail: the process stops with a message, and recovers from its log. Sizes
 * that come from outside are checked against limits before they reach these functions. */
#pragma once

#include <sanitizer/asan_interface.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define NEVER_NULL __attribute__((returns_nonnull))

/* Release with free(). */
NEVER_NULL void *memory_alloc(size_t bytes);
NEVER_NULL void *memory_zeroed(size_t bytes);
NEVER_NULL void *memory_resize(void *block, size_t bytes);
NEVER_NULL char *memory_strdup(const char *string);
NEVER_NULL PRINTF_LIKE(1) char *memory_printf(const char *format, ...);

/* For a program, not a library. Batches come and go all the time, and by default their memory goes
 * back to the kernel each time, to be faulted in again for the next. */
void memory_tune_for_batches(void);
/* Returns to the system what is free, such as the holes that a burst has left in the heap. */
void memory_give_back(void);

#define NEW(type) ((type *)memory_zeroed(sizeof(type)))

/* A growable array on the heap. All zeros is empty. */
#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Returns `items` with room for `needed` of them, at least doubling when it grows. */
NEVER_NULL void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes);

#define VECTOR_RESERVE(v, needed)                                                                  \
    ((v).items = vector_grow((v).items, &(v).capacity, needed, sizeof *(v).items))
#define VECTOR_PUSH(v, ...) (VECTOR_RESERVE(v, (v).count + 1), (v).items[(v).count++] = __VA_ARGS__)
/* Keeps the order of the rest. */
#define VECTOR_REMOVE(v, at)                                                                       \
    ((v).count--,                                                                                  \
     memmove(&(v).items[at], &(v).items[(at) + 1], ((v).count - (at)) * sizeof *(v).items))
#define VECTOR_FREE(v) (free((v).items), (v).items = NULL, (v).count = (v).capacity = 0)
/* `item` points at each element in turn. The vector must not change size meanwhile. */
#define VECTOR_EACH(item, v)                                                                       \
    for (__typeof__(*(v).items) *(item) = (v).items; (item) && (item) < (v).items + (v).count;     \
         (item)++)

/* Memory that is released all at once: for a statement, a plan or a batch on its way. */
typedef struct arena arena;

NEVER_NULL arena *arena_new(void);
void arena_destroy(arena **self);
/* Releases every block, but keeps some memory so that steady work does not call malloc. */
void arena_reset(arena *self);
/* Calls `release` at the next reset or at the end, before the blocks go; the latest first. */
void arena_on_release(arena *self, void (*release)(void *resource), void *resource);
/* How much has been handed out since the last reset. */
size_t arena_bytes(const arena *self);
/* How much it has taken from the heap. */
size_t arena_footprint_bytes(const arena *self);

/* An arena starts with this, so that arena_alloc() can be inline. */
typedef struct {
    char *next;
    size_t room_bytes; /* at `next` */
    size_t used_bytes;
} arena_front;
NEVER_NULL char *arena_take_from_new_chunk(arena *self, size_t bytes);

/* Blocks are aligned, and ARENA_SLACK bytes past their end may be read. */
#define ARENA_ALIGNMENT 16
#define ARENA_SLACK 32
NEVER_NULL static inline void *arena_alloc(arena *self, size_t bytes)
{
    arena_front *front = (arena_front *)self;
    const size_t rounded = (MAX(bytes, 1) + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    char *block = front->next;
    ASSERT(bytes <= SIZE_MAX / 2);
    if (rounded <= front->room_bytes) {
        front->next += rounded;
        front->room_bytes -= rounded;
    } else {
        block = arena_take_from_new_chunk(self, rounded);
    }
    front->used_bytes += rounded;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes + ARENA_SLACK);
    return block;
}
NEVER_NULL void *arena_zeroed(arena *self, size_t bytes);
NEVER_NULL void *arena_copy(arena *self, const void *data, size_t bytes);
NEVER_NULL char *arena_strdup(arena *self, const char *string);
NEVER_NULL char *arena_strndup(arena *self, const char *data, size_t size);
NEVER_NULL PRINTF_LIKE(2) char *arena_printf(arena *self, const char *format, ...);

#define ARENA_NEW(self, type) ((type *)arena_zeroed(self, sizeof(type)))
#define ARENA_ARRAY(self, type, count) ((type *)arena_alloc(self, sizeof(type) * (count)))

/* VECTOR_PUSH for a vector that lives in an arena, and is never freed. */
NEVER_NULL void *arena_vector_grow(arena *self, void *items, size_t *capacity, size_t needed,
                                   size_t item_bytes);
#define ARENA_PUSH(self, v, ...)                                                                   \
    ((v).items =                                                                                   \
         arena_vector_grow(self, (v).items, &(v).capacity, (v).count + 1, sizeof *(v).items),      \
     (v).items[(v).count++] = __VA_ARGS__)

/* Compiles a loop twice, for AVX2 and for any CPU, and picks one when the program starts. */
#if defined(__x86_64__) && !defined(WEIR_PORTABLE) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

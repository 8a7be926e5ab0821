/* Row numbers in a binary heap: by time, and then by number. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t time_us;
    uint32_t row;
} timed_row;

/* Start with {.meter = ...}. The least is items[0]. */
typedef struct {
    timed_row *items;
    uint32_t count, capacity;
    size_t *meter;
} time_heap;

/* Frees its memory, and leaves it ready for use. */
void time_heap_clear(time_heap *self);
void time_heap_push(time_heap *self, timed_row item);
void time_heap_pop(time_heap *self);

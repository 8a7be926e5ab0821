/* The partitions that wait for WITHIN to run out, earliest first. */
#pragma once

#include "agent/operators/key_table.h"

typedef struct {
    int64_t time_us;
    int64_t number; /* settles ties */
    uint32_t group;
} deadline;

typedef struct {
    key_table *groups;
    uint32_t array; /* for each group, one past its place in the heap, or 0 */
    deadline *heap;
    uint32_t count, capacity;
    size_t *meter;
} deadline_queue;

void deadline_queue_init(deadline_queue *self, key_table *groups, size_t *meter);
void deadline_queue_release(deadline_queue *self);

/* NULL if there is none. */
static inline const deadline *deadline_queue_first(const deadline_queue *self)
{
    return self->count > 0 ? self->heap : NULL;
}

/* In the place of any that the group has. */
void deadline_queue_set(deadline_queue *self, deadline wanted);
void deadline_queue_clear(deadline_queue *self, uint32_t group);
/* Follows a group that the key table has given this number. */
void deadline_queue_renumber(deadline_queue *self, uint32_t group);

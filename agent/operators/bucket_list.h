/* Sets of groups, in the order of the numbers of their windows or panes. Adding at the end and
 * dropping from the front take constant time. */
#pragma once

#include "agent/operators/group_set.h"

typedef struct {
    uint32_t first, count;
} row_run;

typedef struct {
    int64_t number;
    group_set *groups;
    VECTOR(row_run) arrivals; /* during a push, the rows that are bound here; in its arena */
} bucket;

typedef struct {
    const group_spec *spec;
    bucket **items; /* those from `first` to `end` are in use */
    size_t first, end, capacity;
} bucket_list;

void bucket_list_release(bucket_list *self);

/* NULL if the list is empty. */
static inline bucket *bucket_list_front(const bucket_list *self)
{
    return self->first < self->end ? self->items[self->first] : NULL;
}

/* Makes it if it is not there. It stays at its address until it is removed. */
bucket *bucket_list_require(bucket_list *self, int64_t number);
void bucket_list_remove(bucket_list *self, int64_t number);
/* Removes the buckets with lower numbers. */
void bucket_list_drop_before(bucket_list *self, int64_t number);

void bucket_list_save(const bucket_list *self, state_writer *out);
void bucket_list_load(bucket_list *self, state_reader *in);

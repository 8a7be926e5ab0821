/* The rows of each partition of a window, in order. Under top-N over inserts alone, only the rows
 * that are among the first. */
#pragma once

#include "agent/operators/over/over_io.h"
#include "agent/operators/over/row_list.h"

typedef struct {
    row_list rows;
    /* No row can enter whose prefix, with its bits flipped, is less. */
    uint64_t bar;
} held_partition;

typedef struct {
    stage *owner;
    const over_settings *settings;
    packing shape;
    key_table keys;
    uint32_t partitions_array, counts_array;
    bool prunes;
    int64_t arrivals;
    int64_t watermark_us;
    int64_t next_close_us; /* no partition closes sooner */
} partition_set;

void partition_set_init(partition_set *self, stage *owner, bool with_results);
void partition_set_release(partition_set *self);

/* Valid until a partition is added or removed. */
static inline held_partition *partition_set_at(const partition_set *self, uint32_t group)
{
    return (held_partition *)key_table_states(&self->keys, self->partitions_array) + group;
}

/* A pushed batch, by partition. It lives in the call's arena. */
typedef struct {
    const batch *rows; /* without those that were late */
    packed_source source;
    int64_t first_tag, tag_step;
    uint32_t *groups; /* the partitions that it can change */
    uint32_t count;
    uint32_t *members; /* the rows of groups[i] lie from starts[i] to starts[i + 1] */
    uint32_t *starts;
    /* For each member, once its partition is applied: a row with its contents, or NULL. */
    packed_row **packed;
    /* For each row, unless the set prunes: the row that it added or took out, or NULL. */
    packed_row **effects;
    packed_rows gone; /* out of their partitions, but not yet freed */
} routed_batch;

routed_batch partition_set_route(partition_set *self, const batch *rows);
/* Adds the rows of groups[at] at the end of their partition, which is then not in order. */
void partition_set_append(partition_set *self, routed_batch *routed, uint32_t at);
/* Applies them in order. Returns the rows that came or went, in order, but for pruning. */
packed_rows partition_set_apply(partition_set *self, routed_batch *routed, uint32_t at);
/* Frees the rows that are gone, and removes the partitions that are empty. */
void partition_set_settle(partition_set *self, routed_batch *routed);

/* How many of a partition's rows top-N gives or skips. */
uint32_t partition_set_top(const partition_set *self, const row_list *rows);

/* Takes a watermark, and lists the partitions that it closes: by time, and then by their keys. */
uint32_t *partition_set_close(partition_set *self, int64_t watermark_us, uint32_t *count);
/* Frees those partitions. Reorders the list, and renumbers others. */
void partition_set_remove(partition_set *self, uint32_t *groups, uint32_t count);
/* Both, for results that have been given already. */
void partition_set_forget(partition_set *self, int64_t watermark_us);

void partition_set_save(const partition_set *self, state_writer *out);
void partition_set_load(partition_set *self, state_reader *in);

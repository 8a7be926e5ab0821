/* Reads an owned topic's retained batches. */
#pragma once

#include "agent/runtime/partition.h"

typedef struct {
    topic_position position;
    bool has_gap; /* some events that were asked for are gone */
    uint64_t missed_events;
    error gap;
} read_start;

/* Where a reader that asks for `start`, which is no snapshot, must begin. */
bool read_locate(partition *self, const topic *source, topic_start start, read_start *found,
                 error *err);

/* The frame that holds event `seq`, which is retained. Damage stops the partition (promise 8). */
bool read_batch(partition *self, const topic *source, uint64_t seq, log_record *found, error *err);

/* Appends an empty frame with the topic's next number and its watermark. */
void read_head(const partition *self, const topic *source, buffer *out);

/* Indexes some of the events that are older than the stream's indexes. False if there are none. */
bool read_into_index(partition *self, const topic *source);

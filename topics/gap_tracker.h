/* Decides what a frame means to a reader that wants each event once and in order. Does no I/O. */
#pragma once

#include "topics/subscriber.h"

typedef struct {
    topic_position next;
    int64_t watermark_us; /* as last delivered */
} gap_tracker;

typedef enum {
    GAP_DELIVER, /* new events, or a new watermark */
    GAP_NOTHING_NEW,
    GAP_FETCH, /* something lies between: read from the owner's log */
} gap_action;

/* On GAP_DELIVER the tracker moves past the frame, of which `*skip` events were had before. */
gap_action gap_tracker_step(gap_tracker *self, const batch_header *header, uint32_t *skip);

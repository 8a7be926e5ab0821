/* Sends one topic's frames to its group, in order and at the group's rate. It never waits: what is
 * over the rate queues, and a queue that grows too long is dropped and counted. Subscribers see
 * that as a hole, which they fill from the log. */
#pragma once

#include "base/platform.h"
#include "topics/multicast/piece.h"

/* How far multicast may fall behind, at the full rate. */
#define MULTICAST_BACKLOG_SECONDS 2

typedef struct multicast_sender multicast_sender;

/* Bytes of frames, but for `sent_bytes`, which are of pieces. */
typedef struct {
    int64_t sent_bytes, queued_bytes, skipped_bytes;
} multicast_totals;

/* Adds to `totals`, which must outlast it. */
multicast_sender *multicast_sender_new(const platform *host, uint64_t topic_id,
                                       const net_group *group, multicast_totals *totals,
                                       error *err);
void multicast_sender_destroy(multicast_sender **self);

/* Copies the frame. Nothing leaves before the next step. */
void multicast_sender_add(multicast_sender *self, slice frame);
/* Returns its next deadline. */
int64_t multicast_sender_step(multicast_sender *self);

const piece_sealer *multicast_sender_keys(const multicast_sender *self);
/* All that leaves from now on has new keys. */
void multicast_sender_change_keys(multicast_sender *self);

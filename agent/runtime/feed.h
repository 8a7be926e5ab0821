/* A topic's batches in order, wherever the topic lives: from this partition's log and tables, or
 * through a subscriber from its owner. A feed works only when it is asked, and holds nobody up. */
#pragma once

#include "agent/runtime/event_index.h"
#include "agent/runtime/peers.h"

typedef struct feed feed;

/* `finite` ends it with a table's snapshot, or at a stream's present head. A sharded relation gives
 * all its shards, and has no position or head. */
feed *feed_new(partition *home, const peers *cluster, const relation *source, topic_start start,
               bool finite, error *err);
/* Through the owner's port, even if that is this partition's. */
feed *feed_new_remote(partition *home, const peers *cluster, const relation *source,
                      topic_start start, bool finite, error *err);
void feed_destroy(feed **self);

/* Lets it skip batches of this partition's stream that have no such event. Borrows the wish. */
void feed_wish(feed *self, const event_wish *wish);

/* Narrows the snapshot of a timeline of this partition: see table_scan_bound(). */
bool feed_bound(feed *self, version_bounds bounds, error *err);

/* Whether the start is fixed, so that nothing written from now on can change where it is. */
bool feed_settle(feed *self);

/* As subscriber_next(). The rows of a local snapshot come with no frame, only by feed_rows(). */
delivery feed_next(feed *self, error *err);
/* The rows of the last delivery, which borrow nothing from the feed. A local snapshot may turn out
 * to have no more: then they are none. */
batch *feed_rows(feed *self, const delivery *last, const schema *fields, arena *memory, error *err);

int64_t feed_deadline(const feed *self);
topic_position feed_position(const feed *self);
/* The number of the topic's next event, as far as is known. */
uint64_t feed_head(const feed *self);
int64_t feed_silence_us(const feed *self);
/* The partition that has been silent for so long. */
const char *feed_partition(const feed *self);
/* All that arrived before this time has been delivered. At most `now_us`. */
int64_t feed_complete_until(const feed *self, int64_t now_us);

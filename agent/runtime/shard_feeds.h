/* All the shards of a relation as one feed, for a query that does not go to them. See feed.h.
 *
 * The shards' snapshots make one snapshot, though each is of its own partition's commit. Commits
 * come whole, and the watermark is the least of the shards'. */
#pragma once

#include "agent/runtime/feed.h"

typedef struct shard_feeds shard_feeds;

shard_feeds *shard_feeds_new(partition *home, const peers *cluster, const relation *whole,
                             topic_start start, bool finite, error *err);
void shard_feeds_destroy(shard_feeds **self);

bool shard_feeds_settle(shard_feeds *self);
delivery shard_feeds_next(shard_feeds *self, error *err);
batch *shard_feeds_rows(shard_feeds *self, const delivery *last, const schema *fields,
                        arena *memory, error *err);

int64_t shard_feeds_deadline(const shard_feeds *self);
/* The shard that has been silent longest while it was awaited. */
const feed *shard_feeds_quietest(const shard_feeds *self);
int64_t shard_feeds_complete_until(const shard_feeds *self, int64_t now_us);

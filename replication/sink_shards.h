/* What a sink tells and asks the owners of its input's shards, beside following them: how much
 * retention must keep for it, and for FLUSH, where their heads are. An input that is not sharded is
 * its own only shard. */
#pragma once

#include "replication/connector.h"
#include "topics/subscriber_set.h"

typedef struct sink_shards sink_shards;

/* The input must be in the connector's catalog, now and at each call that looks there. */
sink_shards *sink_shards_new(connector *owner, uint64_t input_id, error *err);
void sink_shards_destroy(sink_shards **self);
uint32_t sink_shards_count(const sink_shards *self);
const relation *sink_shards_relation(const sink_shards *self, uint32_t shard);
/* After the catalog has changed. */
bool sink_shards_follow_moves(sink_shards *self, error *err);

/* Asks for all heads anew; or with false, forgets them. */
void sink_shards_want_heads(sink_shards *self, bool is_wanted);
/* Whether all heads have been heard, and `reached` is at or past each. */
bool sink_shards_are_reached(const sink_shards *self, const position_set *reached);
/* Whether a hold is out of date. */
bool sink_shards_lag(const sink_shards *self, const position_set *committed);

/* Sends what is due, takes the replies, and returns its next deadline. */
int64_t sink_shards_step(sink_shards *self, const position_set *committed);

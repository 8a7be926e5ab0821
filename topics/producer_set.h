/* A producer for each shard of a topic, which take the parts of each shipment together. A shard
 * that is slow or away falls behind by a bounded amount, and then holds the others back. */
#pragma once

#include "topics/producer.h"

typedef struct producer_set producer_set;

/* `options` has an entry for each shard. */
producer_set *producer_set_new(const platform *host, const producer_options *options,
                               uint32_t count, error *err);
void producer_set_destroy(producer_set **self);
void producer_set_start_at(producer_set *self, uint64_t seq);
producer *producer_set_member(const producer_set *self, uint32_t shard);

bool producer_set_has_room(const producer_set *self);
/* Takes over the shipment, unless it has to wait. */
bool producer_set_offer(producer_set *self, shipment *item);
/* As producer_step(). */
int64_t producer_set_step(producer_set *self);

/* How many batches await an answer, from all shards together; and from the busiest of those that
 * are answering. */
size_t producer_set_unanswered(const producer_set *self);
size_t producer_set_backlog(const producer_set *self);
producer_totals producer_set_totals(const producer_set *self);
/* How many of the first events are acknowledged by all shards. */
uint64_t producer_set_acknowledged(const producer_set *self);
/* The shard that has failed; or else the one that has been stalled for longest. */
uint32_t producer_set_worst(const producer_set *self);

/* Follows all shards of a topic as one. Each shard's batches keep their order, and the shards take
 * turns. A CTable has one snapshot: the rows of all shards come between its beginning and its end,
 * and if one shard needs a new one, all begin again. */
#pragma once

#include "base/sharding.h"
#include "topics/subscriber.h"

typedef struct subscriber_set subscriber_set;

/* The next event that is wanted of each shard. */
typedef struct {
    uint32_t count;
    topic_position shards[MAX_SHARDS];
} position_set;

/* As text, the epoch and the number of each shard in turn, with hyphens between. */
void position_set_format(const position_set *self, buffer *out);
bool position_set_parse(const char *text, position_set *out);
/* Whether it says where to go on in any shard. */
bool position_set_is_known(const position_set *self);

/* `options` has an entry for each shard; if one starts with a snapshot, all do. With
 * `keeps_commits`, nothing comes between the batches of one commit. */
subscriber_set *subscriber_set_new(const platform *host, const subscriber_options *options,
                                   uint32_t count, bool keeps_commits, error *err);
void subscriber_set_destroy(subscriber_set **self);
subscriber *subscriber_set_member(const subscriber_set *self, uint32_t shard);

typedef enum { SETTLING, SETTLED, SETTLING_FAILED } settlement;

/* Asks each shard where its start is, and delivers nothing. While SETTLING, wait as for
 * DELIVERY_NONE. Need not be called. */
settlement subscriber_set_settle(subscriber_set *self, error *err);

/* As subscriber_next() and subscriber_deadline(). */
delivery subscriber_set_next(subscriber_set *self, error *err);
int64_t subscriber_set_deadline(const subscriber_set *self);
/* Of the last delivery. */
uint32_t subscriber_set_shard(const subscriber_set *self);
/* After all that was delivered. Each `seq` is 0 until that start is known, and during a snapshot.
 */
const position_set *subscriber_set_positions(const subscriber_set *self);
/* For how long a shard had been silent when it last had its turn; and the one for which that is
 * longest. */
int64_t subscriber_set_silence_us(const subscriber_set *self, uint32_t shard);
uint32_t subscriber_set_quietest(const subscriber_set *self);

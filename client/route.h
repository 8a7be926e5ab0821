/* Finds the agents that own a topic's shards, and finds them again when one falls silent. */
#pragma once

#include "client/session.h"

typedef struct {
    uint64_t topic_id;
    char owner_name[MAX_NAME_BYTES + sizeof "agent "];
    endpoints owner;
    bool is_local; /* the owner said so itself */
} shard_route;

/* A topic that is not sharded is its own only shard. */
typedef struct {
    relation *topic;
    shard_route *shards;
    uint32_t count;
    uint64_t version; /* of the catalog that says this */
} route;

bool route_find(weir_client *client, const char *topic, route *out);
void route_free(route *self);
/* Sends the client's request, which must be safe to repeat, to that shard until it is served. */
const msgpack_object *route_ask(const route *self, uint32_t shard, weir_client *client,
                                int64_t give_up_us);
/* For messages: "trades" in quotes, or shard 2 of that. Release with free(). */
char *route_name_shard(const route *self, uint32_t shard);

/* The same search without blocking, on a net of the caller's. */
typedef struct locator locator;

/* Borrows the URLs. */
locator *locator_new(const platform *host, const url_list *urls, const relation *topic);
void locator_destroy(locator **self);
/* Asks all the URLs while an owner is silent, and lowers `*deadline_us` to when it wants
 * to run again. Gives where the shards are, until its next step, if it has just heard that; else
 * NULL. */
const shard_route *locator_step(locator *self, int64_t silence_us, int64_t *deadline_us);
/* Fails once it has heard that the topic is dropped. A shard cannot say so itself, as its partition
 * may have gone with it. */
bool locator_check(const locator *self, error *err);

/* Finds the agent that owns a topic, and finds it again when it falls silent. */
#pragma once

#include "client/session.h"

typedef struct {
    relation *topic;
    char owner_name[MAX_NAME_BYTES + sizeof "agent "];
    endpoints owner;
} route;

bool route_find(weir_client *client, const char *topic, route *out);
void route_free(route *self);
/* Sends the client's request, which must be safe to repeat, to the owner until it is served. */
const msgpack_object *route_ask(const route *self, weir_client *client, int64_t give_up_us);

/* The same search without blocking, on a net of the caller's. */
typedef struct locator locator;

/* Borrows the URLs, and the topic's name. */
locator *locator_new(const platform *host, const url_list *urls, const relation *topic);
void locator_destroy(locator **self);
/* Asks one URL after another while the owner is silent, and lowers `*deadline_us` to when it wants
 * to run again. True when it has just heard where the owner is. */
bool locator_step(locator *self, int64_t silence_us, endpoints *owner, int64_t *deadline_us);

/* An agent's link to its broker: it says that the agent is up, and brings the catalog's changes. */
#pragma once

#include "agent/follower.h"
#include "agent/house/holdings.h"

typedef struct membership membership;

membership *membership_new(holdings *store, const member *me, const char *broker_url, error *err);
void membership_destroy(membership **self);

/* Each returns a deadline. The first gives `store` what the broker has sent. */
int64_t membership_receive(membership *self);
/* `taken` is the catalog's version that all the agent's partitions have on disk. `add_fields` is
 * called only if a join is sent. */
int64_t membership_ask(membership *self, uint64_t taken,
                       void (*add_fields)(void *context, map_writer *join), void *context);

broker_contact membership_contact(const membership *self);
bool membership_has_joined(const membership *self);
/* Why the broker will not have this agent, or NULL. */
const error *membership_refusal(const membership *self);

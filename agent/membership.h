/* An agent's link to its broker: it says that the agent is up, and brings the catalog's changes. */
#pragma once

#include "agent/runtime/partition.h"
#include "topics/channel.h"

typedef struct membership membership;

membership *membership_new(partition *home, const member *me, channel *broker);
void membership_destroy(membership **self);

/* After a flush, since the version that it reports must be on disk. Returns a deadline. */
int64_t membership_step(membership *self);

bool membership_has_joined(const membership *self);
/* Why the broker will not have this agent, or NULL. */
const error *membership_refusal(const membership *self);

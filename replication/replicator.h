/* The replication agent. It has no port and no disk: it asks the broker what there is to do, and
 * does each thing in a thread of its own. Those go on while the broker is down. */
#pragma once

#include "replication/connector.h"

typedef struct replicator replicator;

typedef struct {
    const char *name;
    const char *broker_url;
    const connector_kind *const *kinds; /* ends with NULL */
} replicator_options;

/* The host's net is ZeroMQ's. It and the options' texts must outlast the result. */
replicator *replicator_new(const platform *host, const replicator_options *options, error *err);
/* Stops the threads, and waits for them. */
void replicator_destroy(replicator **self);

/* Does what there is to do, without waiting, and returns its next deadline. */
int64_t replicator_step(replicator *self);

bool replicator_has_joined(const replicator *self);
/* Why the broker will not have it, or NULL. */
const error *replicator_refusal(const replicator *self);

/* The loops that drive a broker, an agent and a replication agent, as a process or as a CZMQ actor.
 */
#pragma once

#include <czmq.h>

#include "cli/roles/settings.h"

/* What an actor sends on its pipe. After ROLE_ENDED comes a frame with the cause of its failure,
 * which is empty if there was none. */
#define ROLE_READY "ready"
#define ROLE_ENDED "ended"
/* Starts the line that a process prints in place of "ready" when it cannot read its own data. */
#define ROLE_DAMAGED "damaged"
/* Starts its last line if it is an agent that has been dropped from the cluster. */
#define ROLE_DROPPED "dropped"

typedef struct {
    const command *command;
    const char *title; /* for messages, before its name if it has one */
    /* Serves until it is told to stop: through `pipe` if there is one, and else by a signal. */
    bool (*serve)(const role_settings *settings, const platform *host, zsock_t *pipe, error *err);
} role;

extern const role role_broker, role_agent, role_replicator;

/* On a platform of its own. */
bool role_serve(const role *self, const role_settings *settings, zsock_t *pipe, error *err);

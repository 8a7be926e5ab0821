/* The seam between a house and what runs its partitions: a thread for each, or a simulation. */
#pragma once

#include "agent/agent.h"

typedef struct driver driver;
typedef struct driven driven;

struct driver {
    /* Opens a partition and steps it, without waiting for either. Both arguments last until it has
     * ended, and until then are the partition's alone to use. */
    driven *(*start)(driver *self, const agent_options *options, const berth *place);
    /* Has it end soon: cleanly, as by agent_stop(), or as by a crash. */
    void (*stop)(driver *self, driven *running, bool is_clean);
    /* If it has ended, which `waits` waits for, sets `*running` to NULL. False if it ended in a
     * failure to open or to stop cleanly. An end wakes the house's net. */
    bool (*reap)(driver *self, driven **running, bool waits, error *err);
    void (*destroy)(driver *self);
};

/* Gives each a thread and a net of its own. For the thread that has `host`, whose net is ZeroMQ's.
 */
driver *thread_driver_new(const platform *host);

/* Keeps an agent's replicas of the partitions that others own. See docs/failover.md.
 *
 * It needs no broker. For each replica in the agent's catalog it follows the owner with the highest
 * epoch that it has heard of, and refuses all earlier ones. That fences an owner which has been
 * replaced. */
#pragma once

#include "agent/house/holdings.h"

typedef struct keeper keeper;

/* Binds the endpoint once it has a replica to keep. */
keeper *keeper_new(const holdings *store, const char *endpoint);
/* Without keeper_stop() this is as good as a crash. */
void keeper_destroy(keeper **self);
/* Saves what spares the next start from reading the files. */
void keeper_stop(keeper *self);

/* Does a bounded amount of work, and returns its next deadline. By then it has let go of the
 * directories that the catalog no longer gives the agent. */
int64_t keeper_step(keeper *self);
/* Whether it has followed that partition's owner, and has heard nothing for the whole of a lease.
 */
bool keeper_has_lost_owner(const keeper *self, const char *partition);

typedef enum {
    KEEPER_DONE,
    KEEPER_WAITS,
    KEEPER_FAILED,
} keeper_progress;

/* Before the agent runs a partition that the catalog has given it. Waits until the earlier owner
 * can no longer answer reads, and lets go of the directory. Fails if the copy is not whole, and
 * with SQLSTATE_WRONG_AGENT if the catalog is out of date. */
keeper_progress keeper_release(keeper *self, const partition_entry *given, error *err);
/* When to ask again for those that wait, if no step has given cause before. */
int64_t keeper_release_deadline(const keeper *self);

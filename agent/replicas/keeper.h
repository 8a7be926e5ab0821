/* Keeps an agent's replicas of the partitions that others own. See docs/failover.md.
 *
 * It needs no broker. It follows whichever owner has the highest epoch that it has heard of, and
 * refuses all earlier ones, which is what fences an owner that has been replaced. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"

typedef struct keeper keeper;

typedef struct {
    const char *name;      /* the agent's */
    const char *directory; /* has a folder for each partition */
    uint64_t disk_id;
    const char *endpoint; /* to bind */
} keeper_options;

keeper *keeper_new(const platform *host, const keeper_options *options, error *err);
/* Without keeper_stop() this is as good as a crash. */
void keeper_destroy(keeper **self);
/* Saves what spares the next start from reading the files. */
void keeper_stop(keeper *self);

/* Does a bounded amount of work, and returns its next deadline. The catalog is the one on the
 * agent's disk. */
int64_t keeper_step(keeper *self, const catalog *known);
/* Whether it has followed that partition's owner, and has heard nothing for the whole of a lease.
 */
bool keeper_has_lost_owner(const keeper *self, const char *partition);

typedef enum {
    KEEPER_DONE,
    KEEPER_WAITS, /* step it, and then ask again */
    KEEPER_FAILED,
} keeper_progress;

/* Before the agent runs a partition that the catalog has given it. Fences the earlier owner, waits
 * until that can no longer answer reads, and lets go of the directory. Fails if the catalog is out
 * of date, or the copy is not whole. */
keeper_progress keeper_release(keeper *self, const partition_entry *given, error *err);
/* Removes a partition's directory, which that version of the catalog does not give to this agent;
 * unless an owner with a later version has sent a copy since. The partition must not be running. */
bool keeper_discard(keeper *self, const char *partition, uint64_t catalog_version, error *err);

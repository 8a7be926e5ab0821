/* An owner's link to one replica. It opens a session, catches the replica up, and from then on
 * sends each change as it is made; after any trouble it starts again. */
#pragma once

#include "agent/replicas/inventory.h"
#include "base/catalog.h"
#include "base/platform.h"

typedef struct replica_link replica_link;

/* What the links of one owner share. */
typedef struct {
    const platform *host;
    const char *partition;
    uint64_t partition_id, epoch; /* the first is that of its stream of rejected rows */
    uint64_t catalog_version;
    uint64_t block_bytes;
    /* How far the log is known to be on all the disks that count; at first, how far it was found.
     */
    uint64_t confirmed;
    inventory *files;
} link_source;

replica_link *replica_link_new(const link_source *source, const member *keeper, error *err);
void replica_link_destroy(replica_link **self);
/* Whether it is to that agent, on its present disk and endpoint. */
bool replica_link_leads_to(const replica_link *self, const member *keeper);

/* Before the inventory notes it. If too much is in flight, this and later changes are not sent as
 * they come, but read back from the files, so that a large commit costs no memory. */
void replica_link_prepare(replica_link *self, const file_change *coming);
/* After the inventory has noted it. A sync is sent at once, with all that came before. */
void replica_link_note(replica_link *self, const file_change *made);
/* For when the files have changed in ways that are not known. */
void replica_link_restart(replica_link *self);
/* Gives the lease back, if the message gets through. `time_us` is the latest that the owner has
 * shown. After this the link only waits for the answer. */
void replica_link_leave(replica_link *self, int64_t time_us);

bool replica_link_has_left(const replica_link *self);

/* With `is_needed`, the replica's copy stays whole at all times. Returns a deadline. */
int64_t replica_link_step(replica_link *self, bool is_needed);

typedef struct {
    bool has_caught_up;   /* and gets each change as it is made */
    bool has_all_syncs;   /* on its disk, and is not far behind with the rest */
    bool knows_catalog;   /* its agent has the owner's, or a later one */
    uint64_t taken_bytes; /* of changes, in all sessions */
    int64_t leased_until_us;
    /* Since when it has owed progress, and since when any answer; or DEADLINE_NEVER. */
    int64_t idle_since_us, silent_since_us;
    int64_t failing_since_us; /* since when it has only refused or been out of reach; likewise */
    const error *trouble;     /* the last, until it has caught up again; or NULL */
    bool is_final; /* that trouble: there is a later owner, or this one's files are damaged */
} link_standing;

link_standing replica_link_standing(const replica_link *self);

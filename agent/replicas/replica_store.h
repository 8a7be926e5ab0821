/* The files of a partition that another agent owns.
 *
 * It repeats the owner's changes in their order, syncs included, so whatever a crash leaves here is
 * something that a crash could have left there. Catching up keeps that true: what differs is staged
 * beside the files, and then installed by a plan that is on disk first, and that is carried out
 * again after a crash. */
#pragma once

#include "agent/replicas/fence.h"
#include "agent/replicas/inventory.h"

typedef struct replica_store replica_store;

/* Makes and locks the directory, and finishes an install that was cut short. */
replica_store *replica_store_open(disk *storage, const char *directory, error *err);
/* As good as a crash, unless the inventory was saved. */
void replica_store_destroy(replica_store **self);

inventory *replica_store_files(const replica_store *self);
const fence *replica_store_fence(const replica_store *self);
bool replica_store_set_fence(replica_store *self, const fence *next, error *err);

/* After a failure it must be opened again. */
bool replica_store_apply(replica_store *self, const file_change *change, error *err);
bool replica_store_drop_pieces(replica_store *self, error *err);

/* The broker's catalog, and how far it has been stored.
 *
 * In a directory, a commit is durable when it returns. A write that fails may still have reached
 * the disk. So the version and the ids that it used are never used again, and the store is
 * unsettled until it has put the catalog that stands back in the file, under a later version.
 *
 * With etcd, a commit is accepted at once and stored later, so that the broker never waits. The
 * broker decides on the current catalog, and tells others only of the durable one. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"

typedef struct catalog_store catalog_store;

/* Locks the directory and reads the catalog, or founds a cluster if there is none. */
catalog_store *catalog_store_open(const platform *host, const char *directory, error *err);
void catalog_store_destroy(catalog_store **self);

/* Both are valid until the next commit, settle or confirm. */
const catalog *catalog_store_current(const catalog_store *self);
const catalog *catalog_store_durable(const catalog_store *self);
/* A copy to change, whose version and next id are past all that were ever used. */
catalog *catalog_store_draft(const catalog_store *self);
/* Takes a draft whose version was raised, and makes it current if it can be written. */
bool catalog_store_commit(catalog_store *self, catalog **changed, error *err);

bool catalog_store_is_settled(const catalog_store *self);
/* Tries to settle, and returns whether it has. */
bool catalog_store_settle(catalog_store *self);

/* A store that another writes out. It starts from a catalog that is durable. */
catalog_store *catalog_store_deferred(const catalog *stored);
/* Says that a catalog which was current is durable now. */
void catalog_store_confirm(catalog_store *self, const catalog *stored);
/* Has commits refused for this cause, or accepted again for NULL. */
void catalog_store_obstruct(catalog_store *self, const error *cause);
/* That cause, or NULL. */
const error *catalog_store_obstacle(const catalog_store *self);

/* The first catalog of a new cluster. */
catalog *catalog_found_cluster(clock_source *chance);

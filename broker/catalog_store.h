/* The broker's catalog and the file that holds it.
 *
 * A write that fails may still have reached the disk. So the version and the ids that it used are
 * never used again, and the store is unsettled until it has put the catalog that stands back in the
 * file, under a later version. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"

typedef struct catalog_store catalog_store;

/* Locks the directory and reads the catalog, or founds a cluster if there is none. */
catalog_store *catalog_store_open(const platform *host, const char *directory, error *err);
void catalog_store_destroy(catalog_store **self);

/* Always durable. Valid until the next commit or settle. */
const catalog *catalog_store_current(const catalog_store *self);
/* A copy to change, whose version and next id are past all that were ever used. */
catalog *catalog_store_draft(const catalog_store *self);
/* Takes a draft whose version was raised, and makes it current if it can be written. */
bool catalog_store_commit(catalog_store *self, catalog **changed, error *err);

bool catalog_store_is_settled(const catalog_store *self);
/* Tries to settle, and returns whether it has. */
bool catalog_store_settle(catalog_store *self);

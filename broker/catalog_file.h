/* A catalog, with its secrets, as a state file: in a broker's directory, or in a backup. */
#pragma once

#include "base/catalog.h"
#include "base/disk.h"

/* In a broker's directory. The second is there once the catalog lives in etcd. */
#define CATALOG_FILE "catalog"
#define ETCD_MARK_FILE "in-etcd"

bool catalog_file_write(disk *storage, const char *path, const catalog *contents, error *err);
/* SQLSTATE_NO_FILE if there is none. */
catalog *catalog_file_read(disk *storage, const char *path, error *err);

/* The mark names the cluster, so that neither an etcd that has lost the catalog nor a start without
 * etcd founds another in its place. A mark that is missing reads as 0. */
bool etcd_mark_write(disk *storage, const char *directory, uint64_t cluster_id, error *err);
bool etcd_mark_read(disk *storage, const char *directory, uint64_t *cluster_id, error *err);

/* An agent's data directory: who the agent is, the last catalog that it heard of, and a directory
 * for each partition that it owns or keeps a copy of. See docs/formats.md. */
#pragma once

#include "base/partitions.h"
#include "base/platform.h"
#include "topics/message.h"

typedef VECTOR(char *) owned_names;

/* The fields are for others to read. */
typedef struct {
    const platform *host;
    char *name, *directory;
    disk_file *lock;
    uint64_t disk_id; /* drawn when the directory was first used */
    catalog *catalog; /* always on disk; version 0 until the agent has joined */
    /* Partitions that have left the catalog, and whose directories may still be there. A new one of
     * the same name must not find those. */
    owned_names stale;
} holdings;

/* Locks the directory. With no `name`, it is that of whichever agent has used it. */
holdings *holdings_open(const platform *host, const char *name, const char *directory, error *err);
/* Makes an unused directory that of an agent which the catalog already has. */
holdings *holdings_found(const platform *host, const char *name, const char *directory,
                         const catalog *cluster, error *err);
void holdings_destroy(holdings **self);

/* Applies the changes that the broker sent, and stores the result. */
bool holdings_adopt(holdings *self, const msgpack_object *changes, error *err);

/* Whether the catalog has this agent, with this disk, run the partition. */
bool holdings_own(const holdings *self, const partition_entry *entry);
bool holdings_is_stale(const holdings *self, const char *partition);
/* Where a partition's files are, or a lobby's. Release with free(). */
char *holdings_path(const holdings *self, const char *partition);

/* Removes a few files of the partitions that are no longer this agent's to keep,
 * unless `is_in_use` says so of their name. Sets *has_more if it should be called again. */
bool holdings_sweep(holdings *self, bool (*is_in_use)(void *context, const char *partition),
                    void *context, bool *has_more, error *err);
/* Removes all of one's files. */
bool holdings_erase(holdings *self, const char *partition, error *err);

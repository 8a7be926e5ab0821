#include "broker/etcd/lodging.h"

#include <inttypes.h>

#include "broker/catalog_file.h"
#include "broker/catalog_store.h"

struct lodging {
    const platform *host;
    char *directory, *path;
    disk_file *lock;
    uint64_t marked;  /* the cluster's id, or 0 */
    catalog *to_move; /* or NULL */
};

static bool load(lodging *self, error *err)
{
    disk *storage = self->host->disk;
    if (!storage->make_directory(storage, self->directory, err))
        return false;
    self->lock = storage->lock(storage, self->directory, err);
    if (!self->lock || !etcd_mark_read(storage, self->directory, &self->marked, err))
        return false;
    self->to_move = catalog_file_read(storage, self->path, err);
    return self->to_move || error_is(err, SQLSTATE_NO_FILE);
}

lodging *lodging_open(const platform *host, const char *directory, error *err)
{
    lodging *self = NEW(lodging);
    self->host = host;
    self->directory = memory_strdup(directory);
    self->path = memory_printf("%s/" CATALOG_FILE, directory);
    if (!load(self, err))
        lodging_destroy(&self);
    return self;
}

void lodging_destroy(lodging **self)
{
    lodging *it = *self;
    if (!it)
        return;
    if (it->lock)
        it->host->disk->close(it->host->disk, &it->lock);
    catalog_destroy(&it->to_move);
    free(it->directory);
    free(it->path);
    free(it);
    *self = NULL;
}

bool lodging_has_used_etcd(const lodging *self)
{
    return self->marked != 0;
}

static bool mark(lodging *self, uint64_t cluster_id, error *err)
{
    if (self->marked != cluster_id &&
        !etcd_mark_write(self->host->disk, self->directory, cluster_id, err))
        return false;
    self->marked = cluster_id;
    return true;
}

static bool put_aside(lodging *self, error *err)
{
    disk *storage = self->host->disk;
    char *aside = memory_printf("%s.moved", self->path);
    const bool ok = storage->rename(storage, self->path, aside, err) &&
                    storage->sync_directory(storage, self->directory, err);
    if (ok)
        platform_report(self->host, "broker",
                        "the catalog has moved into etcd; %s is no longer needed", aside);
    catalog_destroy(&self->to_move);
    free(aside);
    return ok;
}

bool lodging_accept(lodging *self, const journal_head *head, error *err)
{
    const uint64_t own = self->to_move ? self->to_move->cluster_id : self->marked;
    if (!head->cluster_id)
        return !self->marked || self->to_move ||
               error_set(err, SQLSTATE_WRONG_STATE,
                         "there is none, although %s has used one; check --etcd and --etcd-prefix, "
                         "or restore a backup",
                         self->directory);
    if (own && own != head->cluster_id)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "it is of another cluster than %s; give each cluster its own "
                         "--etcd-prefix, or the broker an empty directory",
                         self->directory);
    if (self->to_move && self->to_move->version > head->version)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "it has version %" PRIu64 ", and %s has the later %" PRIu64
                         "; a catalog moves only to an unused --etcd-prefix",
                         head->version, self->path, self->to_move->version);
    return mark(self, head->cluster_id, err) && (!self->to_move || put_aside(self, err));
}

catalog *lodging_first_catalog(lodging *self, error *err)
{
    if (!self->to_move)
        return catalog_found_cluster(self->host->clock);
    /* First, or after a crash the catalog could go on both in etcd and in the file. */
    return mark(self, self->to_move->cluster_id, err) ? catalog_copy(self->to_move) : NULL;
}

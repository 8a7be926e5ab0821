#include "broker/catalog_store.h"

#include "broker/catalog_file.h"

struct catalog_store {
    catalog *current;
    uint64_t used_version, next_id; /* counting failed writes */

    disk *storage;
    disk_file *lock;
    char *path;

    catalog *confirmed; /* NULL unless it is deferred */
    bool is_obstructed;
    error obstacle;
};

static bool replace(catalog_store *self, catalog **changed, error *err)
{
    self->used_version = (*changed)->version;
    self->next_id = (*changed)->next_id;
    bool ok = self->confirmed || catalog_file_write(self->storage, self->path, *changed, err);
    if (ok) {
        catalog *old = self->current;
        self->current = *changed;
        *changed = old;
    }
    catalog_destroy(changed);
    return ok;
}

static void start_from(catalog_store *self, catalog *stored)
{
    catalog_destroy(&self->current);
    self->current = stored;
    self->used_version = stored->version;
    self->next_id = stored->next_id;
}

catalog *catalog_found_cluster(clock_source *chance)
{
    catalog *first = catalog_new();
    first->version = 1;
    while (!first->cluster_id)
        first->cluster_id = clock_random(chance);
    return first;
}

static bool load(catalog_store *self, const platform *host, const char *directory, error *err)
{
    if (!self->storage->make_directory(self->storage, directory, err))
        return false;
    self->lock = self->storage->lock(self->storage, directory, err);
    /* The last broker may have died between renaming the file and syncing its name. */
    if (!self->lock || !self->storage->sync_directory(self->storage, directory, err))
        return false;
    uint64_t marked;
    if (!etcd_mark_read(self->storage, directory, &marked, err))
        return false;
    if (marked)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "the catalog of %s lives in etcd; start the broker with --etcd",
                         directory);
    catalog *loaded = catalog_file_read(self->storage, self->path, err);
    if (loaded) {
        start_from(self, loaded);
        return true;
    }
    if (!error_is(err, SQLSTATE_NO_FILE))
        return false;
    catalog *first = catalog_found_cluster(host->clock);
    return replace(self, &first, err);
}

catalog_store *catalog_store_open(const platform *host, const char *directory, error *err)
{
    catalog_store *self = NEW(catalog_store);
    self->storage = host->disk;
    self->path = memory_printf("%s/" CATALOG_FILE, directory);
    self->current = catalog_new();
    if (!load(self, host, directory, err))
        catalog_store_destroy(&self);
    return self;
}

void catalog_store_destroy(catalog_store **self)
{
    catalog_store *store = *self;
    if (!store)
        return;
    if (store->lock)
        store->storage->close(store->storage, &store->lock);
    catalog_destroy(&store->current);
    catalog_destroy(&store->confirmed);
    free(store->path);
    free(store);
    *self = NULL;
}

const catalog *catalog_store_current(const catalog_store *self)
{
    return self->current;
}

const catalog *catalog_store_durable(const catalog_store *self)
{
    return self->confirmed ? self->confirmed : self->current;
}

catalog *catalog_store_draft(const catalog_store *self)
{
    catalog *draft = catalog_copy(self->current);
    draft->version = self->used_version;
    draft->next_id = self->next_id;
    return draft;
}

bool catalog_store_commit(catalog_store *self, catalog **changed, error *err)
{
    ASSERT((*changed)->version > self->used_version);
    if (self->is_obstructed) {
        catalog_destroy(changed);
        return error_set(err, self->obstacle.code,
                         "the broker cannot store its catalog, so nothing changed: %s",
                         self->obstacle.message);
    }
    if (replace(self, changed, err))
        return true;
    if (catalog_store_settle(self))
        return error_context(err, "the broker could not write its catalog, so nothing changed");
    return error_context(err, "the broker could not write its catalog; if it restarts before its "
                              "disk works again, check whether the change was made");
}

bool catalog_store_is_settled(const catalog_store *self)
{
    return self->used_version == self->current->version;
}

bool catalog_store_settle(catalog_store *self)
{
    if (catalog_store_is_settled(self))
        return true;
    catalog *same = catalog_store_draft(self);
    same->version++;
    error reported_already;
    return replace(self, &same, &reported_already);
}

catalog_store *catalog_store_deferred(const catalog *stored)
{
    catalog_store *self = NEW(catalog_store);
    start_from(self, catalog_copy(stored));
    self->confirmed = catalog_copy(stored);
    return self;
}

void catalog_store_confirm(catalog_store *self, const catalog *stored)
{
    catalog_destroy(&self->confirmed);
    self->confirmed = catalog_copy(stored);
}

void catalog_store_obstruct(catalog_store *self, const error *cause)
{
    self->is_obstructed = cause != NULL;
    if (cause)
        self->obstacle = *cause;
}

const error *catalog_store_obstacle(const catalog_store *self)
{
    return self->is_obstructed ? &self->obstacle : NULL;
}

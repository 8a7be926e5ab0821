#include "broker/catalog_store.h"

#include "topics/directory.h"
#include "topics/state_file.h"

#define FILE_KIND "catalog"
#define FILE_VERSION 1

struct catalog_store {
    disk *storage;
    disk_file *lock;
    char *path;
    catalog *current;
    uint64_t used_version, next_id; /* counting failed writes */
};

static bool write_file(catalog_store *self, const catalog *contents, error *err)
{
    self->used_version = contents->version;
    self->next_id = contents->next_id;
    state_writer *file = state_writer_new(self->storage, self->path, FILE_KIND, FILE_VERSION, err);
    if (!file)
        return false;
    buffer packed = {0};
    pack_catalog_with_secrets(&packed, contents, 0);
    state_write_bytes(file, buffer_slice(&packed));
    bool ok = state_writer_commit(file, err);
    state_writer_destroy(&file);
    buffer_free(&packed);
    return ok;
}

static bool replace(catalog_store *self, catalog **changed, error *err)
{
    bool ok = write_file(self, *changed, err);
    if (ok) {
        catalog *old = self->current;
        self->current = *changed;
        *changed = old;
    }
    catalog_destroy(changed);
    return ok;
}

static bool read_file(catalog_store *self, state_reader *file, error *err)
{
    slice packed = state_read_bytes(file);
    if (!state_reader_check(file, err))
        return false;
    arena *scratch = arena_new();
    error cause;
    const msgpack_object *object = message_parse(packed, scratch, &cause);
    catalog *loaded = object ? unpack_catalog(object, self->current, &cause) : NULL;
    arena_destroy(&scratch);
    if (!loaded) {
        state_reader_fail(file, cause.message);
        return state_reader_check(file, err);
    }
    catalog_destroy(&self->current);
    self->current = loaded;
    self->used_version = loaded->version;
    self->next_id = loaded->next_id;
    return true;
}

static bool found_cluster(catalog_store *self, clock_source *chance, error *err)
{
    catalog *first = catalog_new();
    first->version = 1;
    while (!first->cluster_id)
        first->cluster_id = clock_random(chance);
    return replace(self, &first, err);
}

static bool load(catalog_store *self, const platform *host, const char *directory, error *err)
{
    if (!self->storage->make_directory(self->storage, directory, err))
        return false;
    self->lock = self->storage->lock(self->storage, directory, err);
    /* The last broker may have died between renaming the file and syncing its name. */
    if (!self->lock || !self->storage->sync_directory(self->storage, directory, err))
        return false;
    state_reader *file = state_reader_new(self->storage, self->path, FILE_KIND, FILE_VERSION, err);
    if (!file)
        return error_is(err, SQLSTATE_NO_FILE) && found_cluster(self, host->clock, err);
    bool ok = read_file(self, file, err);
    state_reader_destroy(&file);
    return ok;
}

catalog_store *catalog_store_open(const platform *host, const char *directory, error *err)
{
    catalog_store *self = NEW(catalog_store);
    self->storage = host->disk;
    self->path = memory_printf("%s/catalog", directory);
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
    free(store->path);
    free(store);
    *self = NULL;
}

const catalog *catalog_store_current(const catalog_store *self)
{
    return self->current;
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

#include "agent/house/holdings.h"

#include "topics/directory.h"
#include "topics/state_file.h"

#define FILE_KIND "agent"
#define FILE_VERSION 1
#define REMOVALS_PER_SWEEP 16

static bool save(const holdings *self, const catalog *contents, error *err)
{
    char *path = memory_printf("%s/agent", self->directory);
    state_writer *out = state_writer_new(self->host->disk, path, FILE_KIND, FILE_VERSION, err);
    free(path);
    if (!out)
        return false;
    buffer packed = {0};
    pack_catalog(&packed, contents, 0);
    state_write_bytes(out, slice_of(self->name));
    state_write_int(out, (int64_t)self->disk_id);
    state_write_bytes(out, buffer_slice(&packed));
    state_write_int(out, (int64_t)self->stale.count);
    VECTOR_EACH (each, self->stale)
        state_write_bytes(out, slice_of(*each));
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    buffer_free(&packed);
    return ok;
}

static bool load(holdings *self, state_reader *in, arena *memory, error *err)
{
    const slice name = state_read_bytes(in);
    if (!state_reader_check(in, err))
        return false;
    if (!self->name)
        self->name = memory_printf("%.*s", SLICE_ARGS(name));
    if (!slice_is(name, self->name))
        return error_set(err, SQLSTATE_WRONG_STATE, "%s is the directory of agent %.*s, not %s",
                         self->directory, SLICE_ARGS(name), self->name);
    self->disk_id = (uint64_t)state_read_int(in);
    error cause;
    const msgpack_object *packed = message_parse(state_read_bytes(in), memory, &cause);
    catalog *loaded = packed ? unpack_catalog(packed, self->catalog, &cause) : NULL;
    if (loaded) {
        catalog_destroy(&self->catalog);
        self->catalog = loaded;
    } else {
        state_reader_fail(in, cause.message);
    }
    for (int64_t count = state_read_int(in); count > 0 && state_reader_check(in, err); count--) {
        const slice stale = state_read_bytes(in);
        VECTOR_PUSH(self->stale, memory_printf("%.*s", SLICE_ARGS(stale)));
    }
    return state_reader_check(in, err);
}

static bool list_partitions(const holdings *self, arena *memory, name_list *names, error *err)
{
    disk *storage = self->host->disk;
    return storage->list(storage, arena_printf(memory, "%s/partitions", self->directory), memory,
                         names, err);
}

/* With a new identity, the agent would take what is there for leftovers. */
static bool begin(holdings *self, arena *memory, error *err)
{
    name_list names;
    if (!list_partitions(self, memory, &names, err))
        return false;
    if (names.count > 0)
        return error_set(err, SQLSTATE_DAMAGED,
                         "%s/agent is missing, though the directory has partitions; put it back, "
                         "or start on an empty directory",
                         self->directory);
    self->disk_id = clock_random(self->host->clock) >> 1 | 1;
    return save(self, self->catalog, err);
}

static bool open_directory(holdings *self, arena *memory, error *err)
{
    disk *storage = self->host->disk;
    const char *directory = self->directory;
    if (!storage->make_directory(storage, directory, err))
        return false;
    self->lock = storage->lock(storage, directory, err);
    /* The last run may have died between renaming the file and syncing its name. */
    if (!self->lock || !storage->sync_directory(storage, directory, err) ||
        !storage->make_directory(storage, arena_printf(memory, "%s/partitions", directory), err))
        return false;
    state_reader *in = state_reader_new(storage, arena_printf(memory, "%s/agent", directory),
                                        FILE_KIND, FILE_VERSION, err);
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE) && self->name && begin(self, memory, err);
    const bool ok = load(self, in, memory, err);
    state_reader_destroy(&in);
    return ok;
}

holdings *holdings_open(const platform *host, const char *name, const char *directory, error *err)
{
    holdings *self = NEW(holdings);
    *self = (holdings){.host = host,
                       .name = name ? memory_strdup(name) : NULL,
                       .directory = memory_strdup(directory),
                       .catalog = catalog_new()};
    arena *memory = arena_new();
    if (!open_directory(self, memory, err))
        holdings_destroy(&self);
    arena_destroy(&memory);
    return self;
}

holdings *holdings_found(const platform *host, const char *name, const char *directory,
                         const catalog *cluster, error *err)
{
    holdings *self = holdings_open(host, name, directory, err);
    if (!self)
        return NULL;
    self->disk_id = catalog_find_member(cluster, name)->disk_id;
    catalog_destroy(&self->catalog);
    self->catalog = catalog_copy(cluster);
    if (!save(self, self->catalog, err))
        holdings_destroy(&self);
    return self;
}

static void forget_stale(holdings *self, size_t at)
{
    free(self->stale.items[at]);
    VECTOR_REMOVE(self->stale, at);
}

void holdings_destroy(holdings **self)
{
    holdings *it = *self;
    if (!it)
        return;
    if (it->lock)
        it->host->disk->close(it->host->disk, &it->lock);
    catalog_destroy(&it->catalog);
    while (it->stale.count > 0)
        forget_stale(it, 0);
    VECTOR_FREE(it->stale);
    free(it->name);
    free(it->directory);
    free(it);
    *self = NULL;
}

bool holdings_own(const holdings *self, const partition_entry *entry)
{
    return entry && strcmp(entry->agent, self->name) == 0 && entry->disk_id == self->disk_id;
}

static bool keeps(const holdings *self, const partition_entry *entry)
{
    return entry && (holdings_own(self, entry) || partition_find_replica(entry, self->name));
}

bool holdings_is_stale(const holdings *self, const char *partition)
{
    VECTOR_EACH (each, self->stale)
        if (strcmp(*each, partition) == 0)
            return true;
    return false;
}

bool holdings_adopt(holdings *self, const msgpack_object *changes, error *err)
{
    catalog *next = unpack_catalog(changes, self->catalog, err);
    if (!next)
        return false;
    const size_t were_stale = self->stale.count;
    VECTOR_EACH (before, self->catalog->partitions) {
        const partition_entry *after = catalog_find_partition(next, before->name);
        if ((!after || after->rejected_id != before->rejected_id) &&
            !holdings_is_stale(self, before->name))
            VECTOR_PUSH(self->stale, memory_strdup(before->name));
    }
    if (!save(self, next, err)) {
        while (self->stale.count > were_stale)
            forget_stale(self, were_stale);
        catalog_destroy(&next);
        return false;
    }
    catalog_destroy(&self->catalog);
    self->catalog = next;
    return true;
}

char *holdings_path(const holdings *self, const char *partition)
{
    return partition_is_lobby(partition)
               ? memory_printf("%s/lobby", self->directory)
               : memory_printf("%s/partitions/%s", self->directory, partition);
}

/* Removes what a directory holds, durably, until `*budget` is used up. */
static bool empty_directory(disk *storage, const char *path, name_list names, size_t *budget,
                            arena *memory, error *err)
{
    VECTOR_EACH (name, names) {
        const char *inner = arena_printf(memory, "%s/%s", path, *name);
        name_list below;
        const bool is_full = storage->list(storage, inner, memory, &below, err) && below.count > 0;
        if (is_full && !empty_directory(storage, inner, below, budget, memory, err))
            return false;
        if (*budget == 0)
            break;
        --*budget;
        if (!storage->remove(storage, inner, err))
            return false;
    }
    return storage->sync_directory(storage, path, err);
}

/* It is gone if some of the budget is left. */
static bool erase_some(holdings *self, const char *partition, size_t *budget, error *err)
{
    disk *storage = self->host->disk;
    arena *memory = arena_new();
    char *path = holdings_path(self, partition), *parent = disk_parent(path);
    name_list names;
    bool ok = storage->list(storage, path, memory, &names, err);
    if (!ok)
        ok = error_is(err, SQLSTATE_NO_FILE);
    else if ((ok = empty_directory(storage, path, names, budget, memory, err)) && *budget > 0)
        ok = storage->remove(storage, path, err) && storage->sync_directory(storage, parent, err);
    free(parent);
    free(path);
    arena_destroy(&memory);
    return ok;
}

bool holdings_erase(holdings *self, const char *partition, error *err)
{
    return erase_some(self, partition, &(size_t){SIZE_MAX}, err);
}

/* A name stays stale until it is stored that it is not, or a restart would erase its successor. */
static bool sweep_stale(holdings *self, size_t at, size_t *budget, error *err)
{
    char *name = self->stale.items[at];
    if (!erase_some(self, name, budget, err))
        return false;
    if (*budget == 0)
        return true;
    VECTOR_REMOVE(self->stale, at);
    if (!save(self, self->catalog, err)) {
        VECTOR_PUSH(self->stale, name);
        return false;
    }
    free(name);
    return true;
}

bool holdings_sweep(holdings *self, bool (*is_in_use)(void *context, const char *partition),
                    void *context, bool *has_more, error *err)
{
    arena *memory = arena_new();
    size_t budget = REMOVALS_PER_SWEEP;
    name_list names = {0};
    bool ok = true;
    for (size_t at = self->stale.count; ok && budget > 0 && at-- > 0;)
        ok = is_in_use(context, self->stale.items[at]) || sweep_stale(self, at, &budget, err);
    ok = ok && list_partitions(self, memory, &names, err);
    VECTOR_EACH (name, names) {
        /* What the catalog has never heard of is not Weir's to remove. */
        const partition_entry *entry = catalog_find_partition(self->catalog, *name);
        if (ok && budget > 0 && entry && !keeps(self, entry) && !is_in_use(context, *name))
            ok = erase_some(self, *name, &budget, err);
    }
    *has_more = budget == 0;
    arena_destroy(&memory);
    return ok;
}

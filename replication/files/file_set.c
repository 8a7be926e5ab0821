#include "replication/files/file_set.h"

#include <inttypes.h>

#include "topics/state_file.h"

#define STATE_NAME "position"
#define STATE_KIND "file sink"
#define STATE_VERSION 1

struct file_set {
    disk *storage;
    disk_file *lock;
    const char *directory, *identity, *extension, *staging, *state_path;
    position_set position;
    /* The files of one commit: the first one's number, and the folder of each. */
    uint64_t first_number;
    name_list folders;
    arena *memory, *commit_memory;
};

static char *staged_path(const file_set *self, uint64_t number)
{
    return memory_printf("%s/%" PRIu64, self->staging, number);
}

static bool load_state(file_set *self, error *err)
{
    state_reader *in =
        state_reader_new(self->storage, self->state_path, STATE_KIND, STATE_VERSION, err);
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE);
    const uint64_t shards = (uint64_t)state_read_int(in);
    self->position.count = (uint32_t)MIN(shards, MAX_SHARDS);
    for (uint32_t shard = 0; shard < self->position.count; shard++) {
        self->position.shards[shard].epoch = (uint32_t)state_read_int(in);
        self->position.shards[shard].seq = (uint64_t)state_read_int(in);
    }
    self->first_number = (uint64_t)state_read_int(in);
    for (int64_t left = state_read_int(in); left > 0 && state_reader_check(in, err); left--) {
        const slice folder = state_read_bytes(in);
        file_set_add(
            self, arena_strndup(self->commit_memory, folder.size ? folder.data : "", folder.size));
    }
    const bool ok = state_reader_check(in, err);
    state_reader_destroy(&in);
    return ok;
}

static bool save_state(const file_set *self, const position_set *next, error *err)
{
    state_writer *out =
        state_writer_new(self->storage, self->state_path, STATE_KIND, STATE_VERSION, err);
    if (!out)
        return false;
    state_write_int(out, next->count);
    for (uint32_t shard = 0; shard < next->count; shard++) {
        state_write_int(out, next->shards[shard].epoch);
        state_write_int(out, (int64_t)next->shards[shard].seq);
    }
    state_write_int(out, (int64_t)self->first_number);
    state_write_int(out, (int64_t)self->folders.count);
    VECTOR_EACH (folder, self->folders)
        state_write_bytes(out, slice_of(*folder));
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    return ok;
}

/* A file that is no longer staged was put in place before a crash, and its readers may have removed
 * it since, folder and all. */
static bool publish_file(file_set *self, uint64_t number, const char *folder, error *err)
{
    disk *storage = self->storage;
    char *from = staged_path(self, number);
    const char *to = arena_printf(self->commit_memory, "%s/part-%s-%012" PRIu64 ".%s", folder,
                                  self->identity, number, self->extension);
    disk_file *staged = storage->open(storage, from, DISK_READ, err);
    const bool ok = staged ? storage->make_directory(storage, folder, err) &&
                                 storage->rename(storage, from, to, err)
                           : error_is(err, SQLSTATE_NO_FILE);
    if (staged)
        storage->close(storage, &staged);
    free(from);
    return ok;
}

/* The new names must be durable before the next commit replaces the list. */
static bool publish(file_set *self, error *err)
{
    for (size_t i = 0; i < self->folders.count; i++) {
        const char **folder = &self->folders.items[i];
        *folder = arena_printf(self->commit_memory, "%s%s", self->directory, *folder);
        if (!publish_file(self, self->first_number + i, *folder, err))
            return false;
    }
    name_list_sort(&self->folders);
    for (size_t i = 0; i < self->folders.count; i++) {
        const char *folder = self->folders.items[i];
        if ((i == 0 || strcmp(folder, self->folders.items[i - 1]) != 0) &&
            !self->storage->sync_directory(self->storage, folder, err) &&
            !error_is(err, SQLSTATE_NO_FILE))
            return false;
    }
    self->first_number += self->folders.count;
    self->folders = (name_list){0};
    arena_reset(self->commit_memory);
    return true;
}

static bool remove_uncommitted(file_set *self, error *err)
{
    disk *storage = self->storage;
    name_list names;
    if (!storage->list(storage, self->staging, self->commit_memory, &names, err))
        return false;
    VECTOR_EACH (name, names)
        if (strcmp(*name, STATE_NAME) != 0 &&
            !storage->remove(storage,
                             arena_printf(self->commit_memory, "%s/%s", self->staging, *name), err))
            return false;
    return true;
}

static bool take_lock(file_set *self, error *err)
{
    self->lock = self->storage->lock(self->storage, self->staging, err);
    if (!self->lock && error_is(err, SQLSTATE_WRONG_STATE))
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "another process still writes this sink's files in %s; stop it",
                   self->directory);
    return self->lock != NULL;
}

file_set *file_set_open(disk *storage, const char *directory, const char *identity,
                        const char *extension, error *err)
{
    arena *memory = arena_new();
    file_set *self = ARENA_NEW(memory, file_set);
    *self = (file_set){.storage = storage,
                       .directory = arena_strdup(memory, directory),
                       .identity = arena_strdup(memory, identity),
                       .extension = arena_strdup(memory, extension),
                       .staging = arena_printf(memory, "%s/.weir-%s", directory, identity),
                       .first_number = 1,
                       .memory = memory,
                       .commit_memory = arena_new()};
    self->state_path = arena_printf(memory, "%s/" STATE_NAME, self->staging);
    /* The last writer may have died between storing a commit and syncing it. */
    if (!storage->make_directory(storage, self->staging, err) || !take_lock(self, err) ||
        !storage->sync_directory(storage, self->staging, err) || !load_state(self, err) ||
        !publish(self, err) || !remove_uncommitted(self, err))
        file_set_close(&self);
    return self;
}

void file_set_close(file_set **self)
{
    if (!*self)
        return;
    if ((*self)->lock)
        (*self)->storage->close((*self)->storage, &(*self)->lock);
    arena_destroy(&(*self)->commit_memory);
    arena *memory = (*self)->memory;
    arena_destroy(&memory);
    *self = NULL;
}

const position_set *file_set_position(const file_set *self)
{
    return &self->position;
}

staged_file file_set_add(file_set *self, const char *folder)
{
    ARENA_PUSH(self->commit_memory, self->folders, arena_strdup(self->commit_memory, folder));
    return (staged_file){.number = self->first_number + self->folders.count - 1};
}

bool file_set_append(file_set *self, staged_file *file, slice bytes, bool is_last, error *err)
{
    disk *storage = self->storage;
    char *path = staged_path(self, file->number);
    disk_file *opened = storage->open(storage, path, file->bytes ? DISK_UPDATE : DISK_CREATE, err);
    const bool ok = opened && storage->write(storage, opened, file->bytes, bytes, err) &&
                    (!is_last || storage->sync(storage, opened, err));
    file->bytes += bytes.size;
    if (opened)
        storage->close(storage, &opened);
    free(path);
    return ok;
}

bool file_set_commit(file_set *self, const position_set *next, error *err)
{
    if (!self->storage->sync_directory(self->storage, self->staging, err) ||
        !save_state(self, next, err))
        return false;
    self->position = *next;
    return publish(self, err);
}

#include "agent/replicas/inventory.h"

#include <xxhash.h>

#include "agent/replicas/layout.h"
#include "base/clock.h"
#include "topics/state_file.h"

#define SAVED_PATH REPLICA_FOLDER "/digests"
#define SAVED_KIND "digests"
#define SAVED_VERSION 1
#define LOOK_EVERY_US SECOND_US
#define BLOCKS_AT_A_TIME 32

/* Valid until the next. */
static const char *full_path(inventory *self, const char *path)
{
    arena_reset(self->scratch);
    return partition_path(self->directory, path, self->scratch);
}

/* Where the path is, or belongs. */
static size_t place_of(const inventory *self, const char *path)
{
    size_t low = 0, high = self->files.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(self->files.items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

listed_file *inventory_find(const inventory *self, const char *path)
{
    const size_t at = place_of(self, path);
    return at < self->files.count && strcmp(self->files.items[at].path, path) == 0
               ? &self->files.items[at]
               : NULL;
}

static listed_file *find_or_add(inventory *self, const char *path)
{
    listed_file *file = inventory_find(self, path);
    if (file)
        return file;
    const size_t at = place_of(self, path);
    VECTOR_PUSH(self->files, (listed_file){0});
    file = &self->files.items[at];
    memmove(file + 1, file, (self->files.count - 1 - at) * sizeof *file);
    *file = (listed_file){.path = memory_strdup(path)};
    return file;
}

static void forget(inventory *self, const char *path)
{
    listed_file *file = inventory_find(self, path);
    if (!file)
        return;
    const size_t at = file - self->files.items;
    free(file->path);
    VECTOR_FREE(file->digests);
    VECTOR_REMOVE(self->files, at);
}

static bool measure(inventory *self, const char *path, error *err)
{
    disk *storage = self->storage;
    disk_file *file = storage->open(storage, full_path(self, path), DISK_READ, err);
    if (file)
        forget(self, path);
    const bool ok = file && storage->size(storage, file, &find_or_add(self, path)->bytes, err);
    storage->close(storage, &file);
    return ok;
}

static bool list_files(inventory *self, arena *memory, error *err)
{
    name_list paths;
    if (!partition_files_list(self->storage, self->directory, memory, &paths, err))
        return false;
    VECTOR_EACH (path, paths)
        if (!measure(self, *path, err))
            return false;
    return true;
}

static uint64_t count_blocks(const inventory *self, const listed_file *file)
{
    return (file->bytes + self->block_bytes - 1) / self->block_bytes;
}

static void adopt_digests(inventory *self, const file_listing *saved)
{
    listed_file *file = inventory_find(self, saved->path);
    const size_t count = saved->digests.size / sizeof(uint64_t);
    if (!file || file->bytes != saved->bytes || count > count_blocks(self, file))
        return;
    file->is_synced = true;
    file->digests.count = count;
    if (count > 0)
        memcpy(VECTOR_RESERVE(file->digests, count), saved->digests.data, count * sizeof(uint64_t));
}

/* They only save time, so what cannot be read is done without. */
static void read_saved(inventory *self, arena *memory)
{
    error ignored;
    state_reader *in = state_reader_new(self->storage, full_path(self, SAVED_PATH), SAVED_KIND,
                                        SAVED_VERSION, &ignored);
    if (!in)
        return;
    const int64_t block_bytes = state_read_int(in);
    const msgpack_object *list = message_parse(state_read_bytes(in), memory, &ignored);
    if (list && list->type == MSGPACK_OBJECT_ARRAY && block_bytes > 0 &&
        block_bytes <= MAX_BLOCK_BYTES) {
        self->block_bytes = (uint64_t)block_bytes;
        file_listing saved;
        for (uint32_t at = 0; at < list->via.array.size; at++)
            if (unpack_file_listing(&list->via.array.ptr[at], memory, &saved, &ignored))
                adopt_digests(self, &saved);
    }
    state_reader_destroy(&in);
}

/* Durably, or they could come back after a crash, when they are no longer true. */
static bool remove_saved(inventory *self, error *err)
{
    disk *storage = self->storage;
    return (storage->remove(storage, full_path(self, SAVED_PATH), err) ||
            error_is(err, SQLSTATE_NO_FILE)) &&
           storage->sync_directory(storage, full_path(self, REPLICA_FOLDER), err);
}

inventory *inventory_open(disk *storage, const char *directory, error *err)
{
    inventory *self = NEW(inventory);
    *self = (inventory){.storage = storage,
                        .directory = directory,
                        .block_bytes = MAX_BLOCK_BYTES,
                        .scratch = arena_new()};
    arena *memory = arena_new();
    const bool ok = storage->make_directory(storage, full_path(self, REPLICA_FOLDER), err) &&
                    list_files(self, memory, err);
    if (ok)
        read_saved(self, memory);
    arena_destroy(&memory);
    if (!ok || !remove_saved(self, err))
        inventory_destroy(&self);
    return self;
}

bool inventory_save(inventory *self, error *err)
{
    state_writer *out = inventory_sync(self, err)
                            ? state_writer_new(self->storage, full_path(self, SAVED_PATH),
                                               SAVED_KIND, SAVED_VERSION, err)
                            : NULL;
    if (!out)
        return false;
    self->block.size = 0;
    inventory_pack(self, &self->block);
    state_write_int(out, (int64_t)self->block_bytes);
    state_write_bytes(out, buffer_slice(&self->block));
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    return ok;
}

void inventory_destroy(inventory **self)
{
    inventory *it = *self;
    if (!it)
        return;
    VECTOR_EACH (file, it->files) {
        free(file->path);
        VECTOR_FREE(file->digests);
    }
    VECTOR_FREE(it->files);
    buffer_free(&it->block);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

void inventory_set_block_bytes(inventory *self, uint64_t block_bytes)
{
    if (block_bytes != self->block_bytes)
        VECTOR_EACH (file, self->files)
            file->digests.count = 0;
    self->block_bytes = block_bytes;
}

static void touch(inventory *self, listed_file *file, uint64_t from, uint64_t new_bytes)
{
    file->digests.count = MIN(file->digests.count, MIN(from, file->bytes) / self->block_bytes);
    file->bytes = new_bytes;
    file->is_synced = false;
    file->is_busy = true;
}

static void note_rename(inventory *self, const char *path, const char *new_path)
{
    listed_file *file = find_or_add(self, path);
    listed_file moved = *file;
    *file = (listed_file){.path = file->path};
    forget(self, path);
    file = find_or_add(self, new_path);
    VECTOR_FREE(file->digests);
    moved.path = file->path;
    *file = moved;
}

void inventory_note(inventory *self, const file_change *made)
{
    listed_file *file;
    switch (made->kind) {
    case CHANGE_CREATE:
    case CHANGE_TRUNCATE:
        touch(self, find_or_add(self, made->path), made->offset, made->offset);
        break;
    case CHANGE_WRITE:
        file = find_or_add(self, made->path);
        touch(self, file, made->offset, MAX(file->bytes, made->offset + made->data.size));
        break;
    case CHANGE_SYNC:
        find_or_add(self, made->path)->is_synced = true;
        break;
    case CHANGE_RENAME:
        note_rename(self, made->path, made->new_path);
        break;
    case CHANGE_REMOVE:
        forget(self, made->path);
        break;
    default:
        break;
    }
}

static bool measure_again(inventory *self, const char *path, bool may_be_gone, error *err)
{
    if (!is_partition_file(path) || measure(self, path, err))
        return true;
    if (!error_is(err, SQLSTATE_NO_FILE) || (!may_be_gone && inventory_find(self, path)))
        return false;
    forget(self, path);
    return true;
}

bool inventory_note_failure(inventory *self, const file_change *tried, error *err)
{
    const bool is_rename = tried->kind == CHANGE_RENAME;
    return measure_again(self, tried->path, is_rename || tried->kind == CHANGE_REMOVE, err) &&
           (!is_rename || measure_again(self, tried->new_path, false, err));
}

bool inventory_sync(inventory *self, error *err)
{
    disk *storage = self->storage;
    VECTOR_EACH (each, self->files) {
        if (each->is_synced)
            continue;
        disk_file *file = storage->open(storage, full_path(self, each->path), DISK_UPDATE, err);
        each->is_synced = file && storage->sync(storage, file, err);
        storage->close(storage, &file);
        if (!each->is_synced)
            return false;
    }
    arena *memory = arena_new();
    name_list folders;
    bool ok = partition_folders_list(storage, self->directory, memory, &folders, err);
    VECTOR_EACH (folder, folders)
        ok = ok && storage->sync_directory(storage, full_path(self, *folder), err);
    arena_destroy(&memory);
    return ok;
}

bool inventory_read(inventory *self, const char *path, uint64_t offset, size_t size, slice *out,
                    error *err)
{
    disk *storage = self->storage;
    self->block.size = 0;
    char *room = buffer_reserve(&self->block, size);
    disk_file *file = storage->open(storage, full_path(self, path), DISK_READ, err);
    const bool ok = file && storage->read(storage, file, offset, room, size, err);
    storage->close(storage, &file);
    *out = (slice){room, size};
    return ok;
}

static size_t block_size(const inventory *self, const listed_file *file, uint64_t block)
{
    return MIN(self->block_bytes, file->bytes - block * self->block_bytes);
}

bool inventory_digest(inventory *self, listed_file *file, uint64_t block, size_t size,
                      uint64_t *digest, uint64_t *read_bytes, error *err)
{
    const bool is_whole = size == block_size(self, file, block);
    if (is_whole && block < file->digests.count) {
        *digest = file->digests.items[block];
        return true;
    }
    slice bytes;
    if (!inventory_read(self, file->path, block * self->block_bytes, size, &bytes, err))
        return false;
    *read_bytes += size;
    *digest = XXH3_64bits(bytes.data, bytes.size);
    if (is_whole && block == file->digests.count)
        VECTOR_PUSH(file->digests, *digest);
    return true;
}

static bool lacks_digests(const inventory *self, const listed_file *file)
{
    return file->digests.count < count_blocks(self, file);
}

static bool add_digest(inventory *self, listed_file *file, uint64_t *read_bytes, error *err)
{
    const uint64_t block = file->digests.count;
    return inventory_digest(self, file, block, block_size(self, file, block), &(uint64_t){0},
                            read_bytes, err);
}

bool inventory_complete(inventory *self, bool *is_complete, error *err)
{
    uint64_t read_bytes = 0;
    *is_complete = false;
    VECTOR_EACH (file, self->files) {
        while (lacks_digests(self, file)) {
            if (read_bytes >= BLOCKS_AT_A_TIME * self->block_bytes)
                return true;
            if (!add_digest(self, file, &read_bytes, err))
                return false;
        }
    }
    *is_complete = true;
    return true;
}

/* Whether it found one. */
static bool digest_quiet_block(inventory *self)
{
    error ignored; /* whoever needs the digest will meet it again */
    VECTOR_EACH (file, self->files)
        if (!file->is_busy && lacks_digests(self, file) &&
            add_digest(self, file, &(uint64_t){0}, &ignored))
            return true;
    return false;
}

bool inventory_step(inventory *self, int64_t now_us, int64_t *deadline_us, error *err)
{
    if (now_us >= self->next_look_us && !digest_quiet_block(self)) {
        if (!has_replica_folder(self->storage, self->directory))
            return error_set(err, SQLSTATE_NO_FILE, "%s has been removed", self->directory);
        VECTOR_EACH (file, self->files)
            file->is_busy = false;
        self->next_look_us = now_us + LOOK_EVERY_US;
    }
    *deadline_us = MIN(*deadline_us, self->next_look_us);
    return true;
}

void inventory_pack(const inventory *self, buffer *out)
{
    pack_array(out, self->files.count);
    VECTOR_EACH (file, self->files) {
        map_writer fields = map_begin(out);
        pack_string(map_key(&fields, "path"), file->path);
        pack_uint(map_key(&fields, "bytes"), file->bytes);
        pack_bytes(map_key(&fields, "digests"), (slice){(const char *)file->digests.items,
                                                        file->digests.count * sizeof(uint64_t)});
    }
}

bool unpack_file_listing(const msgpack_object *item, arena *memory, file_listing *out, error *err)
{
    map_reader fields = map_read(item, memory, err);
    *out = (file_listing){map_string(&fields, "path"), map_uint(&fields, "bytes"),
                          map_bytes(&fields, "digests")};
    return !fields.failed;
}

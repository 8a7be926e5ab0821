#include "cli/backup/manifest.h"

#include <inttypes.h>
#include <xxhash.h>

#include "agent/replicas/layout.h"
#include "broker/catalog_file.h"
#include "cli/unfinished.h"
#include "topics/state_file.h"

#define MANIFEST_KIND "manifest"
#define MANIFEST_VERSION 1
#define CHUNK_BYTES (1 << 20)

bool manifest_write(const manifest *self, const char *directory, error *err)
{
    char *path = memory_printf("%s/" MANIFEST_FILE, directory);
    state_writer *out = state_writer_new(disk_system(), path, MANIFEST_KIND, MANIFEST_VERSION, err);
    free(path);
    if (!out)
        return false;
    state_write_int(out, (int64_t)self->id);
    state_write_int(out, self->taken_at_us);
    state_write_int(out, (int64_t)self->files.count);
    VECTOR_EACH (each, self->files) {
        state_write_bytes(out, slice_of(each->path));
        state_write_int(out, (int64_t)each->bytes);
        state_write_int(out, (int64_t)each->checksum);
    }
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    return ok;
}

bool is_folder_name(slice name)
{
    return name.size > 0 && !memchr(name.data, '/', name.size) && !slice_is(name, ".") &&
           !slice_is(name, "..");
}

static bool is_backup_path(const char *path)
{
    if (strncmp(path, BACKUP_PARTITIONS "/", sizeof BACKUP_PARTITIONS) != 0)
        return strcmp(path, CATALOG_FILE) == 0;
    const slice name = {path + sizeof BACKUP_PARTITIONS,
                        strcspn(path + sizeof BACKUP_PARTITIONS, "/")};
    return is_folder_name(name) && name.data[name.size] &&
           is_partition_file(name.data + name.size + 1);
}

bool manifest_read(const char *directory, arena *memory, manifest *out, error *err)
{
    *out = (manifest){0};
    if (!directory_check_finished(directory, err))
        return false;
    state_reader *in =
        state_reader_new(disk_system(), arena_printf(memory, "%s/" MANIFEST_FILE, directory),
                         MANIFEST_KIND, MANIFEST_VERSION, err);
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE) && error_context(err, "%s is no backup", directory);
    out->id = (uint64_t)state_read_int(in);
    out->taken_at_us = state_read_int(in);
    for (int64_t left = state_read_int(in); left > 0 && state_reader_check(in, err); left--) {
        const slice path = state_read_bytes(in);
        backup_file next = {.path = arena_strndup(memory, path.data, path.size)};
        next.bytes = (uint64_t)state_read_int(in);
        next.checksum = (uint64_t)state_read_int(in);
        if (!is_backup_path(next.path))
            state_reader_fail(in, "it names a file that no backup has");
        ARENA_PUSH(memory, out->files, next);
    }
    const bool ok = state_reader_check(in, err);
    state_reader_destroy(&in);
    return ok;
}

/* `copy` may be NULL. */
static bool digest_file(const char *path, disk_file *copy, backup_file *found, error *err)
{
    disk *storage = disk_system();
    disk_file *file = storage->open(storage, path, DISK_READ, err);
    bool ok = file && storage->size(storage, file, &found->bytes, err);
    char *chunk = memory_alloc(CHUNK_BYTES);
    XXH3_state_t *digest = XXH3_createState();
    XXH3_64bits_reset(digest);
    for (uint64_t offset = 0; ok && offset < found->bytes; offset += CHUNK_BYTES) {
        const slice part = {chunk, MIN(found->bytes - offset, CHUNK_BYTES)};
        ok = storage->read(storage, file, offset, chunk, part.size, err) &&
             (!copy || storage->write(storage, copy, offset, part, err));
        if (ok)
            XXH3_64bits_update(digest, part.data, part.size);
    }
    found->checksum = XXH3_64bits_digest(digest);
    XXH3_freeState(digest);
    free(chunk);
    storage->close(storage, &file);
    return ok;
}

bool backup_file_measure(backup_file *self, const char *directory, error *err)
{
    char *path = memory_printf("%s/%s", directory, self->path);
    const bool ok = digest_file(path, NULL, self, err);
    free(path);
    return ok;
}

static bool compare(const backup_file *self, const char *path, disk_file *copy, error *err)
{
    backup_file found;
    if (!digest_file(path, copy, &found, err))
        return error_is(err, SQLSTATE_NO_FILE) &&
               error_set(err, SQLSTATE_DAMAGED, "%s is missing", path);
    if (found.bytes != self->bytes)
        return error_set(err, SQLSTATE_DAMAGED,
                         "%s is damaged at offset %" PRIu64
                         ": its size is not what the manifest says",
                         path, MIN(found.bytes, self->bytes));
    return found.checksum == self->checksum ||
           error_set(err, SQLSTATE_DAMAGED, "%s is damaged: its checksum is not the manifest's",
                     path);
}

bool backup_file_read(const backup_file *self, const char *directory, const char *copy_path,
                      error *err)
{
    disk *storage = disk_system();
    char *path = memory_printf("%s/%s", directory, self->path);
    char *folder = copy_path ? disk_parent(copy_path) : NULL;
    disk_file *copy = folder && storage->make_directory(storage, folder, err)
                          ? storage->open(storage, copy_path, DISK_CREATE, err)
                          : NULL;
    const bool ok = !copy_path ? compare(self, path, NULL, err)
                               : copy && compare(self, path, copy, err) &&
                                     storage->sync(storage, copy, err) &&
                                     storage->sync_directory(storage, folder, err);
    storage->close(storage, &copy);
    free(folder);
    free(path);
    return ok;
}

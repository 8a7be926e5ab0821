#include "agent/replicas/watched_disk.h"

#include "agent/replicas/layout.h"

/* One of the partition's files that is open for writing, under the name that it has now. */
typedef struct {
    disk_file *file;
    char *path;
} named_file;

typedef struct {
    disk face;
    disk *inner;
    const char *directory;
    disk_watcher watcher;
    VECTOR(named_file) writable;
} watched_disk;

static disk *inner_of(disk *face)
{
    return ((watched_disk *)face)->inner;
}

/* As layout.h has it, or "" for a path outside the directory. */
static const char *relative(const watched_disk *self, const char *path)
{
    const size_t size = strlen(self->directory);
    if (strncmp(path, self->directory, size) != 0)
        return "";
    path += size + strspn(path + size, "/");
    return *path ? path : ".";
}

static const char *path_of(const watched_disk *self, const disk_file *file)
{
    VECTOR_EACH (each, self->writable)
        if (each->file == file)
            return each->path;
    return NULL;
}

/* By handle, or else by path. */
static void forget(watched_disk *self, const disk_file *file, const char *path)
{
    for (size_t at = self->writable.count; at-- > 0;) {
        named_file *each = &self->writable.items[at];
        if (path ? strcmp(each->path, path) == 0 : each->file == file) {
            free(each->path);
            VECTOR_REMOVE(self->writable, at);
        }
    }
}

static bool tell(watched_disk *self, bool ok, file_change change)
{
    if (change.path && ok)
        self->watcher.on_change(self->watcher.context, &change);
    else if (change.path)
        self->watcher.on_failure(self->watcher.context, &change);
    return ok;
}

static disk_file *open_file(disk *face, const char *path, disk_mode mode, error *err)
{
    watched_disk *self = (watched_disk *)face;
    disk_file *file = self->inner->open(self->inner, path, mode, err);
    if (mode == DISK_READ || !is_partition_file(relative(self, path)))
        return file;
    if (file)
        VECTOR_PUSH(self->writable, (named_file){file, memory_strdup(relative(self, path))});
    if (mode == DISK_CREATE)
        tell(self, file != NULL, (file_change){CHANGE_CREATE, .path = relative(self, path)});
    return file;
}

static void close_file(disk *face, disk_file **file)
{
    forget((watched_disk *)face, *file, NULL);
    inner_of(face)->close(inner_of(face), file);
}

static bool write_file(disk *face, disk_file *file, uint64_t offset, slice data, error *err)
{
    watched_disk *self = (watched_disk *)face;
    const char *path = data.size > 0 ? path_of(self, file) : NULL;
    return tell(self, self->inner->write(self->inner, file, offset, data, err),
                (file_change){CHANGE_WRITE, .path = path, .offset = offset, .data = data});
}

static bool truncate_file(disk *face, disk_file *file, uint64_t bytes, error *err)
{
    watched_disk *self = (watched_disk *)face;
    return tell(self, self->inner->truncate(self->inner, file, bytes, err),
                (file_change){CHANGE_TRUNCATE, .path = path_of(self, file), .offset = bytes});
}

static bool sync_file(disk *face, disk_file *file, error *err)
{
    watched_disk *self = (watched_disk *)face;
    const file_change change = {CHANGE_SYNC, .path = path_of(self, file)};
    tell(self, true, change);
    return self->inner->sync(self->inner, file, err) || tell(self, false, change);
}

static bool rename_file(disk *face, const char *from, const char *to, error *err)
{
    watched_disk *self = (watched_disk *)face;
    const bool ok = self->inner->rename(self->inner, from, to, err);
    from = relative(self, from);
    to = relative(self, to);
    ASSERT(is_partition_file(from) == is_partition_file(to));
    if (!is_partition_file(from))
        return ok;
    if (ok)
        forget(self, NULL, to);
    VECTOR_EACH (each, self->writable) {
        if (ok && strcmp(each->path, from) == 0) {
            free(each->path);
            each->path = memory_strdup(to);
        }
    }
    return tell(self, ok, (file_change){CHANGE_RENAME, .path = from, .new_path = to});
}

static bool remove_file(disk *face, const char *path, error *err)
{
    watched_disk *self = (watched_disk *)face;
    const bool ok = self->inner->remove(self->inner, path, err);
    path = relative(self, path);
    if ((!ok && error_is(err, SQLSTATE_NO_FILE)) ||
        !(is_partition_file(path) || is_partition_folder(path)))
        return ok;
    if (ok)
        forget(self, NULL, path);
    return tell(self, ok, (file_change){CHANGE_REMOVE, .path = path});
}

static bool sync_directory(disk *face, const char *path, error *err)
{
    watched_disk *self = (watched_disk *)face;
    if (is_partition_folder(relative(self, path)))
        tell(self, true, (file_change){CHANGE_SYNC_FOLDER, .path = relative(self, path)});
    return self->inner->sync_directory(self->inner, path, err);
}

static bool measure_file(disk *face, disk_file *file, uint64_t *bytes, error *err)
{
    return inner_of(face)->size(inner_of(face), file, bytes, err);
}

static bool read_file(disk *face, disk_file *file, uint64_t offset, void *data, size_t size,
                      error *err)
{
    return inner_of(face)->read(inner_of(face), file, offset, data, size, err);
}

static bool make_directory(disk *face, const char *path, error *err)
{
    return inner_of(face)->make_directory(inner_of(face), path, err);
}

static bool list_directory(disk *face, const char *path, arena *memory, name_list *names,
                           error *err)
{
    return inner_of(face)->list(inner_of(face), path, memory, names, err);
}

static disk_file *lock_directory(disk *face, const char *directory, error *err)
{
    return inner_of(face)->lock(inner_of(face), directory, err);
}

disk *watched_disk_new(disk *inner, const char *directory, disk_watcher watcher)
{
    watched_disk *self = NEW(watched_disk);
    self->face = (disk){open_file,      close_file,     measure_file,  read_file,   write_file,
                        truncate_file,  sync_file,      rename_file,   remove_file, make_directory,
                        sync_directory, list_directory, lock_directory};
    self->inner = inner;
    self->directory = directory;
    self->watcher = watcher;
    return &self->face;
}

void watched_disk_destroy(disk **face)
{
    watched_disk *self = (watched_disk *)*face;
    if (!self)
        return;
    ASSERT(self->writable.count == 0);
    VECTOR_FREE(self->writable);
    free(self);
    *face = NULL;
}

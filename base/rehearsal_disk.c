#include "base/rehearsal_disk.h"

#include <inttypes.h>

typedef struct {
    char *path; /* NULL once it has been removed */
    buffer bytes;
    size_t opened;
} made_file;

/* A lock has neither. */
typedef struct {
    disk_file *real;
    made_file *made;
} handle;

typedef struct {
    disk face;
    disk *real;
    VECTOR(made_file *) made;
    VECTOR(char *) removed;
} rehearsal;

static made_file *find_made(const rehearsal *self, const char *path)
{
    VECTOR_EACH (each, self->made)
        if ((*each)->path && strcmp((*each)->path, path) == 0)
            return *each;
    return NULL;
}

static void free_if_gone(made_file *file)
{
    if (!file->path && !file->opened)
        buffer_free(&file->bytes);
}

static void unlink_made(rehearsal *self, const char *path)
{
    made_file *file = find_made(self, path);
    if (!file)
        return;
    free(file->path);
    file->path = NULL;
    free_if_gone(file);
}

static disk_file *open_file(disk *face, const char *path, disk_mode mode, error *err)
{
    rehearsal *self = (rehearsal *)face;
    if (mode == DISK_CREATE) {
        unlink_made(self, path);
        made_file *added = NEW(made_file);
        added->path = memory_strdup(path);
        VECTOR_PUSH(self->made, added);
    }
    handle opened = {.made = find_made(self, path)};
    if (opened.made)
        opened.made->opened++;
    else if (!(opened.real = self->real->open(self->real, path, DISK_READ, err)))
        return NULL;
    handle *kept = NEW(handle);
    *kept = opened;
    return (disk_file *)kept;
}

static void close_file(disk *face, disk_file **file)
{
    disk *real = ((rehearsal *)face)->real;
    handle *closed = (handle *)*file;
    if (closed && closed->real)
        real->close(real, &closed->real);
    if (closed && closed->made) {
        closed->made->opened--;
        free_if_gone(closed->made);
    }
    free(closed);
    *file = NULL;
}

static bool measure(disk *face, disk_file *file, uint64_t *bytes, error *err)
{
    disk *real = ((rehearsal *)face)->real;
    const handle *opened = (handle *)file;
    if (opened->real)
        return real->size(real, opened->real, bytes, err);
    *bytes = opened->made->bytes.size;
    return true;
}

static bool read_file(disk *face, disk_file *file, uint64_t offset, void *data, size_t size,
                      error *err)
{
    disk *real = ((rehearsal *)face)->real;
    const handle *opened = (handle *)file;
    if (opened->real)
        return real->read(real, opened->real, offset, data, size, err);
    if (offset + size > opened->made->bytes.size)
        return error_set(err, SQLSTATE_IO, "a file in memory ends before offset %" PRIu64,
                         offset + size);
    if (size > 0)
        memcpy(data, opened->made->bytes.data + offset, size);
    return true;
}

static bool resize(disk *face, disk_file *file, uint64_t bytes, error *err)
{
    (void)face, (void)err;
    made_file *made = ((handle *)file)->made;
    if (made && bytes > made->bytes.size)
        memset(buffer_reserve(&made->bytes, bytes - made->bytes.size), 0, bytes - made->bytes.size);
    if (made)
        made->bytes.size = bytes;
    return true;
}

static bool write_file(disk *face, disk_file *file, uint64_t offset, slice data, error *err)
{
    made_file *made = ((handle *)file)->made;
    if (!made || data.size == 0)
        return true;
    resize(face, file, MAX(made->bytes.size, offset + data.size), err);
    memcpy(made->bytes.data + offset, data.data, data.size);
    return true;
}

static bool skip_sync(disk *face, disk_file *file, error *err)
{
    (void)face, (void)file, (void)err;
    return true;
}

static bool skip_directory(disk *face, const char *path, error *err)
{
    (void)face, (void)path, (void)err;
    return true;
}

static bool rename_file(disk *face, const char *from, const char *to, error *err)
{
    (void)err;
    rehearsal *self = (rehearsal *)face;
    made_file *made = find_made(self, from);
    if (made) {
        unlink_made(self, to);
        free(made->path);
        made->path = memory_strdup(to);
    }
    return true;
}

static bool remove_file(disk *face, const char *path, error *err)
{
    (void)err;
    rehearsal *self = (rehearsal *)face;
    unlink_made(self, path);
    VECTOR_PUSH(self->removed, memory_strdup(path));
    return true;
}

/* A directory that is missing may be one that was made here. */
static bool list(disk *face, const char *path, arena *memory, name_list *names, error *err)
{
    disk *real = ((rehearsal *)face)->real;
    return real->list(real, path, memory, names, err) || error_is(err, SQLSTATE_NO_FILE);
}

static disk_file *skip_lock(disk *face, const char *directory, error *err)
{
    (void)face, (void)directory, (void)err;
    return (disk_file *)NEW(handle);
}

disk *rehearsal_disk_new(disk *real)
{
    rehearsal *self = NEW(rehearsal);
    self->face = (disk){.open = open_file,
                        .close = close_file,
                        .size = measure,
                        .read = read_file,
                        .write = write_file,
                        .truncate = resize,
                        .sync = skip_sync,
                        .rename = rename_file,
                        .remove = remove_file,
                        .make_directory = skip_directory,
                        .sync_directory = skip_directory,
                        .list = list,
                        .lock = skip_lock};
    self->real = real;
    return &self->face;
}

void rehearsal_disk_destroy(disk **face)
{
    rehearsal *self = (rehearsal *)*face;
    VECTOR_EACH (each, self->made) {
        free((*each)->path);
        buffer_free(&(*each)->bytes);
        free(*each);
    }
    VECTOR_EACH (each, self->removed)
        free(*each);
    VECTOR_FREE(self->made);
    VECTOR_FREE(self->removed);
    free(self);
    *face = NULL;
}

bool rehearsal_disk_removed(const disk *face, const char *path)
{
    VECTOR_EACH (each, ((const rehearsal *)face)->removed)
        if (strcmp(*each, path) == 0)
            return true;
    return false;
}

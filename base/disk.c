#include "base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct disk_file {
    int descriptor;
    char *path;
};

static bool fail(const char *action, const char *path, error *err)
{
    int cause = errno;
    const char *code = cause == ENOENT                      ? SQLSTATE_NO_FILE
                       : cause == ENOSPC || cause == EDQUOT ? SQLSTATE_DISK_FULL
                                                            : SQLSTATE_IO;
    char text[128];
    return error_set(err, code, "cannot %s %s: %s", action, path,
                     strerror_r(cause, text, sizeof text));
}

static mode_t permissions(const disk *self)
{
    return self == disk_shared() ? 0777 : 0700;
}

static disk_file *open_with(const disk *self, const char *path, int flags, error *err)
{
    int descriptor = open(path, flags | O_CLOEXEC, permissions(self) & 0666);
    if (descriptor < 0) {
        fail("open", path, err);
        return NULL;
    }
    disk_file *file = NEW(disk_file);
    *file = (disk_file){descriptor, memory_strdup(path)};
    return file;
}

static disk_file *system_open(disk *self, const char *path, disk_mode mode, error *err)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_UPDATE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC};
    return open_with(self, path, flags[mode], err);
}

static void system_close(disk *self, disk_file **file)
{
    (void)self;
    if (!*file)
        return;
    close((*file)->descriptor);
    free((*file)->path);
    free(*file);
    *file = NULL;
}

static bool system_size(disk *self, disk_file *file, uint64_t *bytes, error *err)
{
    (void)self;
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        return fail("measure", file->path, err);
    *bytes = (uint64_t)status.st_size;
    return true;
}

static bool system_read(disk *self, disk_file *file, uint64_t offset, void *data, size_t size,
                        error *err)
{
    (void)self;
    for (size_t done = 0; done < size;) {
        ssize_t moved = pread(file->descriptor, (char *)data + done, size - done, offset + done);
        if (moved == 0)
            return error_set(err, SQLSTATE_IO, "cannot read %s: it ends before offset %" PRIu64,
                             file->path, offset + size);
        if (moved < 0 && errno != EINTR)
            return fail("read", file->path, err);
        done += MAX(moved, 0);
    }
    return true;
}

static bool system_write(disk *self, disk_file *file, uint64_t offset, slice data, error *err)
{
    (void)self;
    for (size_t done = 0; done < data.size;) {
        ssize_t moved = pwrite(file->descriptor, data.data + done, data.size - done, offset + done);
        if (moved < 0 && errno != EINTR)
            return fail("write", file->path, err);
        done += MAX(moved, 0);
    }
    return true;
}

static bool system_truncate(disk *self, disk_file *file, uint64_t bytes, error *err)
{
    (void)self;
    return ftruncate(file->descriptor, (off_t)bytes) == 0 || fail("truncate", file->path, err);
}

static bool system_sync(disk *self, disk_file *file, error *err)
{
    (void)self;
    return fdatasync(file->descriptor) == 0 || fail("sync", file->path, err);
}

static bool system_rename(disk *self, const char *from, const char *to, error *err)
{
    (void)self;
    return rename(from, to) == 0 || fail("rename", from, err);
}

static bool system_remove(disk *self, const char *path, error *err)
{
    (void)self;
    return remove(path) == 0 || fail("remove", path, err);
}

static bool system_sync_directory(disk *self, const char *path, error *err)
{
    disk_file *directory = open_with(self, path, O_RDONLY | O_DIRECTORY, err);
    bool ok = directory && (fsync(directory->descriptor) == 0 || fail("sync", path, err));
    system_close(self, &directory);
    return ok;
}

char *disk_parent(const char *path)
{
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size > 0 && path[size - 1] != '/')
        size--;
    return size == 0 ? memory_strdup(".") : memory_printf("%.*s", (int)MAX(size - 1, 1), path);
}

static bool system_make_directory(disk *self, const char *path, error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode))
        return error_set(err, SQLSTATE_IO, "cannot make directory %s: a file has that name", path);
    if (!exists && (errno != ENOENT || !*path))
        return fail("make directory", path, err);

    char *parent = disk_parent(path);
    bool ok = true;
    if (exists) {
        /* Its maker may have died before syncing. The parent need not be ours to open. */
        system_sync_directory(self, parent, &(error){0});
    } else {
        ok = system_make_directory(self, parent, err) &&
             (mkdir(path, permissions(self)) == 0 || errno == EEXIST ||
              fail("make directory", path, err)) &&
             system_sync_directory(self, parent, err);
    }
    free(parent);
    return ok;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void name_list_sort(name_list *names)
{
    if (names->count > 1)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

static bool system_list(disk *self, const char *path, arena *memory, name_list *names, error *err)
{
    (void)self;
    *names = (name_list){0};
    DIR *directory = opendir(path);
    if (!directory)
        return fail("list", path, err);
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ARENA_PUSH(memory, *names, arena_strdup(memory, entry->d_name));
    bool ok = errno == 0 || fail("list", path, err);
    closedir(directory);
    name_list_sort(names);
    return ok;
}

static disk_file *system_lock(disk *self, const char *directory, error *err)
{
    disk_file *file = open_with(self, directory, O_RDONLY | O_DIRECTORY, err);
    if (!file || flock(file->descriptor, LOCK_EX | LOCK_NB) == 0)
        return file;
    if (errno == EWOULDBLOCK)
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "%s is in use by another process; stop it, or choose another --dir", directory);
    else
        fail("lock", directory, err);
    system_close(self, &file);
    return NULL;
}

#define SYSTEM_DISK                                                                                \
    {                                                                                              \
        system_open, system_close, system_size, system_read, system_write, system_truncate,        \
            system_sync, system_rename, system_remove, system_make_directory,                      \
            system_sync_directory, system_list, system_lock                                        \
    }

disk *disk_system(void)
{
    static disk machine = SYSTEM_DISK;
    return &machine;
}

disk *disk_shared(void)
{
    static disk machine = SYSTEM_DISK;
    return &machine;
}

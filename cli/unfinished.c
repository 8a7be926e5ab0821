#include "cli/unfinished.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED_FILE "unfinished"

bool directory_check_unused(const char *directory, error *err)
{
    arena *memory = arena_new();
    name_list names;
    bool ok = disk_system()->list(disk_system(), directory, memory, &names, err) ||
              error_is(err, SQLSTATE_NO_FILE);
    /* The root of a file system of its own has this one. */
    VECTOR_EACH (name, names)
        if (ok && strcmp(*name, "lost+found") != 0)
            ok = error_set(err, SQLSTATE_WRONG_STATE,
                           "%s is not empty, and nothing is overwritten; name a new directory",
                           directory);
    arena_destroy(&memory);
    return ok;
}

static bool leave_mark(const char *directory, const char *text, error *err)
{
    disk *storage = disk_system();
    if (chmod(directory, S_IRWXU) != 0)
        return error_set(err, SQLSTATE_IO, "cannot make %s private: %s", directory,
                         strerror(errno));
    char *path = memory_printf("%s/" UNFINISHED_FILE, directory);
    disk_file *mark = storage->open(storage, path, DISK_CREATE, err);
    const bool ok = mark && storage->write(storage, mark, 0, slice_of(text), err) &&
                    storage->sync_directory(storage, directory, err);
    storage->close(storage, &mark);
    free(path);
    return ok;
}

disk_file *unfinished_begin(const char *directory, const char *text, error *err)
{
    disk *storage = disk_system();
    disk_file *lock =
        storage->make_directory(storage, directory, err) && directory_check_unused(directory, err)
            ? storage->lock(storage, directory, err)
            : NULL;
    if (lock && !leave_mark(directory, text, err))
        storage->close(storage, &lock);
    return lock;
}

bool unfinished_end(const char *directory, error *err)
{
    disk *storage = disk_system();
    char *path = memory_printf("%s/" UNFINISHED_FILE, directory);
    const bool ok =
        storage->remove(storage, path, err) && storage->sync_directory(storage, directory, err);
    free(path);
    return ok;
}

bool directory_check_finished(const char *directory, error *err)
{
    char *path = memory_printf("%s/" UNFINISHED_FILE, directory);
    const bool is_marked = access(path, F_OK) == 0;
    free(path);
    return !is_marked ||
           error_set(
               err, SQLSTATE_WRONG_STATE,
               "%s is a backup or a restore that was never finished; remove it, and make it again",
               directory);
}

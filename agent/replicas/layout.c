#include "agent/replicas/layout.h"

#define DIGITS "0123456789"

/* What follows `start`, or NULL. */
static const char *after(const char *path, const char *start)
{
    return strncmp(path, start, strlen(start)) == 0 ? path + strlen(start) : NULL;
}

static const char *after_history_folder(const char *path)
{
    const char *id = after(path, "history/");
    return id && strspn(id, DIGITS) > 0 ? id + strspn(id, DIGITS) : NULL;
}

static bool is_numbered(const char *name, const char *suffix)
{
    return name && strspn(name, DIGITS) > 0 && strcmp(name + strspn(name, DIGITS), suffix) == 0;
}

bool is_partition_file(const char *path)
{
    const char *in_log = after(path, "log/"), *in_history = after_history_folder(path);
    return is_numbered(in_log, ".log") || is_numbered(in_log, ".log.new") ||
           (in_history && is_numbered(after(in_history, "/"), ".segment")) ||
           strcmp(path, "checkpoint") == 0 || strcmp(path, "checkpoint.new") == 0;
}

bool is_partition_folder(const char *path)
{
    const char *in_history = after_history_folder(path);
    return in_history
               ? !*in_history
               : strcmp(path, ".") == 0 || strcmp(path, "log") == 0 || strcmp(path, "history") == 0;
}

const char *partition_path(const char *directory, const char *path, arena *memory)
{
    return strcmp(path, ".") == 0 ? directory : arena_printf(memory, "%s/%s", directory, path);
}

typedef struct {
    disk *storage;
    const char *directory;
    arena *memory;
    name_list files, folders;
} survey;

static bool walk(survey *self, const char *folder, error *err)
{
    name_list names;
    if (!self->storage->list(self->storage, partition_path(self->directory, folder, self->memory),
                             self->memory, &names, err))
        return error_is(err, SQLSTATE_NO_FILE);
    VECTOR_EACH (name, names) {
        const char *path =
            strcmp(folder, ".") == 0 ? *name : arena_printf(self->memory, "%s/%s", folder, *name);
        if (is_partition_file(path))
            ARENA_PUSH(self->memory, self->files, path);
        else if (is_partition_folder(path) && !walk(self, path, err))
            return false;
    }
    ARENA_PUSH(self->memory, self->folders, folder);
    return true;
}

bool partition_files_list(disk *storage, const char *directory, arena *memory, name_list *paths,
                          error *err)
{
    survey found = {.storage = storage, .directory = directory, .memory = memory};
    const bool ok = walk(&found, ".", err);
    name_list_sort(&found.files);
    *paths = found.files;
    return ok;
}

bool partition_folders_list(disk *storage, const char *directory, arena *memory, name_list *paths,
                            error *err)
{
    survey found = {.storage = storage, .directory = directory, .memory = memory};
    const bool ok = walk(&found, ".", err);
    *paths = found.folders;
    return ok;
}

bool has_replica_folder(disk *storage, const char *directory)
{
    arena *memory = arena_new();
    const char *path = partition_path(directory, REPLICA_FOLDER, memory);
    error err;
    const bool is_missing = !storage->list(storage, path, memory, &(name_list){0}, &err) &&
                            error_is(&err, SQLSTATE_NO_FILE);
    arena_destroy(&memory);
    return !is_missing;
}

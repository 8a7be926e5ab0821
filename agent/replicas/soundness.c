#include "agent/replicas/soundness.h"

#include "agent/replicas/layout.h"
#include "cached_table/history/segments/check.h"
#include "topics/log_check.h"

static bool has_suffix(const char *path, const char *suffix)
{
    const char *dot = strchr(path, '.');
    return dot && strcmp(dot, suffix) == 0;
}

static bool check_log(const inventory *files, const char *path, arena *memory, error *err)
{
    name_list segments = {0};
    size_t place = 0;
    VECTOR_EACH (each, files->files) {
        if (strcmp(each->path, path) == 0)
            place = segments.count;
        if (has_suffix(each->path, SEGMENT_SUFFIX))
            ARENA_PUSH(memory, segments, partition_path(files->directory, each->path, memory));
    }
    return log_check_segment(files->storage, segments, place, &(torn_tail){0}, err);
}

static bool check_history(disk *storage, const char *full_path, error *err)
{
    bool is_finished;
    disk_file *file = storage->open(storage, full_path, DISK_READ, err);
    bool ok = file && segment_file_is_finished(storage, file, &is_finished, err);
    storage->close(storage, &file);
    char *folder = disk_parent(full_path);
    const int64_t number = strtoll(strrchr(full_path, '/') + 1, NULL, 10);
    ok = ok && (!is_finished || segment_file_check(storage, folder, number, err));
    free(folder);
    return ok;
}

bool soundness_check(const inventory *files, const char *path, error *err)
{
    arena *memory = arena_new();
    bool ok = true;
    if (has_suffix(path, SEGMENT_SUFFIX))
        ok = check_log(files, path, memory, err);
    else if (has_suffix(path, ".segment"))
        ok = check_history(files->storage, partition_path(files->directory, path, memory), err);
    arena_destroy(&memory);
    return ok;
}

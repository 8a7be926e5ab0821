#include "agent/replicas/fence.h"

#include "agent/replicas/layout.h"
#include "topics/state_file.h"

#define FENCE_KIND "fence"
#define FENCE_VERSION 1

static char *fence_path(const char *directory)
{
    return memory_printf("%s/%s/fence", directory, REPLICA_FOLDER);
}

bool fence_load(disk *storage, const char *directory, fence *out, error *err)
{
    char *path = fence_path(directory);
    state_reader *in = state_reader_new(storage, path, FENCE_KIND, FENCE_VERSION, err);
    free(path);
    *out = (fence){0};
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE);
    out->epoch = (uint64_t)state_read_int(in);
    out->is_partial = state_read_int(in);
    out->promised_us = state_read_int(in);
    out->vouched_before = (uint64_t)state_read_int(in);
    const bool ok = state_reader_check(in, err);
    state_reader_destroy(&in);
    return ok;
}

bool fence_store(disk *storage, const char *directory, const fence *self, error *err)
{
    char *path = fence_path(directory);
    state_writer *out = state_writer_new(storage, path, FENCE_KIND, FENCE_VERSION, err);
    free(path);
    if (!out)
        return false;
    state_write_int(out, (int64_t)self->epoch);
    state_write_int(out, self->is_partial);
    state_write_int(out, self->promised_us);
    state_write_int(out, (int64_t)self->vouched_before);
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    return ok;
}

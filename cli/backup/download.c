#include "cli/backup/download.h"

/* What a partition reads between two of its steps. */
#define READ_BYTES (1 << 20)

typedef struct {
    cut_partition *from;
    size_t file; /* that is being copied */
    disk_file *copy;
    const char *folder;
    uint64_t offset;
    bool is_asking;
} download;

static const backup_file *present_file(const download *self)
{
    return self->file < self->from->files.count ? &self->from->files.items[self->file] : NULL;
}

static uint64_t next_bytes(const download *self)
{
    return MIN(present_file(self)->bytes - self->offset, READ_BYTES);
}

static bool begin_file(download *self, const char *directory, arena *memory, error *err)
{
    disk *storage = disk_system();
    const char *path = arena_printf(memory, "%s/" BACKUP_PARTITIONS "/%s/%s", directory,
                                    self->from->name, present_file(self)->path);
    self->folder = arena_strndup(memory, path, (size_t)(strrchr(path, '/') - path));
    self->offset = 0;
    if (storage->make_directory(storage, self->folder, err))
        self->copy = storage->open(storage, path, DISK_CREATE, err);
    return self->copy != NULL;
}

static bool take_data(download *self, error *err)
{
    disk *storage = disk_system();
    self->is_asking = false;
    if (!cut_check_answer(self->from, err))
        return false;
    map_reader fields = map_read(self->from->answer.map, NULL, err);
    const slice data = map_bytes(&fields, "data");
    if (data.size != next_bytes(self))
        return error_set(err, SQLSTATE_PROTOCOL,
                         "partition %s sent other bytes than were asked for", self->from->name);
    if (!storage->write(storage, self->copy, self->offset, data, err))
        return false;
    self->offset += data.size;
    if (self->offset < present_file(self)->bytes)
        return true;
    const bool ok = storage->sync(storage, self->copy, err) &&
                    storage->sync_directory(storage, self->folder, err);
    storage->close(storage, &self->copy);
    self->file++;
    return ok;
}

static bool step(download *self, cut *source, const char *directory, error *err)
{
    if (self->is_asking && self->from->answer.is_done && !take_data(self, err))
        return false;
    if (self->is_asking || !present_file(self))
        return true;
    if (!self->copy && !begin_file(self, directory, source->memory, err))
        return false;
    buffer request = {0};
    map_writer fields = cut_request(source, &request, "backup_read");
    pack_uint(map_key(&fields, "file"), self->file);
    pack_uint(map_key(&fields, "offset"), self->offset);
    pack_uint(map_key(&fields, "bytes"), next_bytes(self));
    cut_send(self->from, &request);
    self->is_asking = true;
    return true;
}

bool cut_download(cut *source, const char *directory, error *err)
{
    VECTOR(download) all = {0};
    VECTOR_EACH (each, source->partitions)
        VECTOR_PUSH(all, (download){.from = each});
    bool ok = true;
    for (bool is_waiting = true; ok && is_waiting;) {
        is_waiting = false;
        VECTOR_EACH (each, all) {
            ok = ok && step(each, source, directory, err);
            is_waiting |= each->is_asking;
        }
        ok = ok && (!is_waiting || cut_advance(source, err));
    }
    VECTOR_EACH (each, all)
        disk_system()->close(disk_system(), &each->copy);
    VECTOR_FREE(all);
    return ok;
}

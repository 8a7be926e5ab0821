#include "agent/gateway/backups.h"

#include <inttypes.h>

#include "agent/replicas/layout.h"
#include "cached_table/history/segments/check.h"

/* The longest that views wait for a client that has gone, or for a partition that is slow. */
#define PAUSE_US (2 * SECOND_US)
#define IDLE_US MINUTE_US
#define BROKER_TIMEOUTS ((call_timeouts){2 * SECOND_US, 30 * SECOND_US})
#define MAX_BACKUPS 8
#define MAX_READ_BYTES (4 << 20)

/* Files are only appended to, replaced or removed, so what is open stays as it was up to `bytes`.
 */
typedef struct {
    const char *path;
    disk_file *file;
    uint64_t bytes;
} pinned_file;

struct backup {
    uint64_t id;
    int64_t paused_until_us, used_at_us;
    VECTOR(pinned_file) files;
    arena *memory; /* holds the backup itself */
};

static int64_t now_us(const gateway *door)
{
    return clock_steady_us(door->host->clock);
}

static void settle_pause(gateway *door)
{
    int64_t until_us = DEADLINE_NOW;
    VECTOR_EACH (each, door->backups)
        until_us = MAX(until_us, (*each)->paused_until_us);
    door->home->intake_paused_until_us = until_us;
}

static void end_backup(gateway *door, size_t at)
{
    disk *storage = door->host->disk;
    arena *memory = door->backups.items[at]->memory;
    VECTOR_EACH (each, door->backups.items[at]->files)
        storage->close(storage, &each->file);
    arena_destroy(&memory);
    VECTOR_REMOVE(door->backups, at);
    settle_pause(door);
}

void backups_expire(gateway *door, bool all)
{
    for (size_t at = door->backups.count; at-- > 0;) {
        const backup *each = door->backups.items[at];
        const bool has_lapsed = each->paused_until_us && now_us(door) >= each->paused_until_us;
        if (all || has_lapsed || now_us(door) - each->used_at_us >= IDLE_US)
            end_backup(door, at);
    }
    if (all)
        VECTOR_FREE(door->backups);
}

static backup *find_backup(request *asked)
{
    gateway *door = asked->door;
    const uint64_t id = map_uint(&asked->fields, "backup");
    if (asked->fields.failed)
        return NULL;
    backups_expire(door, false);
    VECTOR_EACH (each, door->backups) {
        if ((*each)->id == id) {
            (*each)->used_at_us = now_us(door);
            return *each;
        }
    }
    error_fill(&asked->err, SQLSTATE_UNAVAILABLE,
               "partition %s has restarted, moved or waited too long since the backup began",
               door->home->name);
    return NULL;
}

bool handle_backup_pause(request *asked)
{
    gateway *door = asked->door;
    const uint64_t id = map_uint(&asked->fields, "backup");
    const uint64_t cluster_id = map_uint(&asked->fields, "cluster_id");
    const char *name = map_string(&asked->fields, "partition");
    if (asked->fields.failed)
        return false;
    if (cluster_id != door->home->catalog->cluster_id || strcmp(name, door->home->name) != 0)
        return error_set(&asked->err, SQLSTATE_WRONG_AGENT, "another partition is at its address");
    if (door->backups.count == MAX_BACKUPS)
        return error_set(&asked->err, SQLSTATE_LIMIT, "%d backups are under way already",
                         MAX_BACKUPS);
    arena *memory = arena_new();
    backup *begun = ARENA_NEW(memory, backup);
    *begun = (backup){.id = id,
                      .paused_until_us = now_us(door) + PAUSE_US,
                      .used_at_us = now_us(door),
                      .memory = memory};
    VECTOR_PUSH(door->backups, begun);
    settle_pause(door);
    request_reply(asked);
    return true;
}

static bool has_suffix(const char *path, const char *suffix)
{
    return strcmp(strrchr(path, '.') ? strrchr(path, '.') : "", suffix) == 0;
}

/* Leaves out what is still being written, which no checkpoint names. */
static bool pin_file(backup *self, const partition *home, const char *path, error *err)
{
    disk *storage = home->host->disk;
    if (has_suffix(path, ".new"))
        return true;
    pinned_file pinned = {.path = path};
    pinned.file =
        storage->open(storage, partition_path(home->directory, path, self->memory), DISK_READ, err);
    bool is_finished = true;
    const bool ok = pinned.file && storage->size(storage, pinned.file, &pinned.bytes, err) &&
                    (!has_suffix(path, ".segment") ||
                     segment_file_is_finished(storage, pinned.file, &is_finished, err));
    if (ok && is_finished)
        ARENA_PUSH(self->memory, self->files, pinned);
    else if (pinned.file)
        storage->close(storage, &pinned.file);
    return ok;
}

bool handle_backup_pin(request *asked)
{
    partition *home = asked->door->home;
    backup *self = find_backup(asked);
    name_list paths;
    if (!self)
        return false;
    if (!self->paused_until_us || self->files.count > 0)
        return error_set(&asked->err, SQLSTATE_PROTOCOL, "a backup pins once, while it is paused");
    if (!commit_log_flush(home->log, false, &asked->err) ||
        !partition_files_list(home->host->disk, home->directory, self->memory, &paths, &asked->err))
        return false;
    VECTOR_EACH (path, paths)
        if (!pin_file(self, home, *path, &asked->err))
            return false;
    map_writer answer = request_reply(asked);
    buffer *out = map_key(&answer, "files");
    pack_array(out, self->files.count);
    VECTOR_EACH (each, self->files) {
        map_writer entry = map_begin(out);
        pack_string(map_key(&entry, "path"), each->path);
        pack_uint(map_key(&entry, "bytes"), each->bytes);
    }
    return true;
}

bool handle_backup_resume(request *asked)
{
    backup *self = find_backup(asked);
    if (!self)
        return false;
    self->paused_until_us = 0;
    settle_pause(asked->door);
    request_reply(asked);
    return true;
}

bool handle_backup_read(request *asked)
{
    disk *storage = asked->door->host->disk;
    const uint64_t number = map_uint(&asked->fields, "file");
    const uint64_t offset = map_uint(&asked->fields, "offset");
    const uint64_t bytes = map_uint(&asked->fields, "bytes");
    const backup *self = find_backup(asked);
    if (!self)
        return false;
    const pinned_file *source = number < self->files.count ? &self->files.items[number] : NULL;
    if (!source || bytes > MAX_READ_BYTES || offset > source->bytes ||
        bytes > source->bytes - offset)
        return error_set(&asked->err, SQLSTATE_PROTOCOL,
                         "backup_read takes up to %d bytes within a file that was pinned",
                         MAX_READ_BYTES);
    char *data = arena_alloc(asked->memory, bytes);
    if (!storage->read(storage, source->file, offset, data, bytes, &asked->err))
        return false;
    map_writer answer = request_reply(asked);
    pack_bytes(map_key(&answer, "data"), (slice){data, bytes});
    return true;
}

bool handle_backup_end(request *asked)
{
    gateway *door = asked->door;
    const uint64_t id = map_uint(&asked->fields, "backup");
    if (asked->fields.failed)
        return false;
    for (size_t at = door->backups.count; at-- > 0;)
        if (door->backups.items[at]->id == id)
            end_backup(door, at);
    request_reply(asked);
    return true;
}

static void on_catalog(void *context, const reply *answer)
{
    request *asked = context;
    if (!answer->failure) {
        request_relay(asked, answer->bytes);
        return;
    }
    error_fill(&asked->err, SQLSTATE_UNAVAILABLE, "a backup needs the broker: %s",
               answer->failure->message);
    request_fail(asked, &asked->err);
}

static bool await_catalog(request *asked, void *state)
{
    (void)asked, (void)state;
    return true;
}

/* Only the broker's has the connection strings. */
bool handle_backup_catalog(request *asked)
{
    if (!request_defer(asked, await_catalog, NULL, NULL))
        return false;
    buffer question = {0};
    map_writer fields = request_begin(&question, "backup_catalog");
    /* So that a broker which has lost the lead does not answer with an older one. */
    pack_uint(map_key(&fields, "version"), asked->door->home->catalog->version);
    channel_call(asked->door->broker, buffer_slice(&question), BROKER_TIMEOUTS, on_catalog, asked);
    buffer_free(&question);
    return true;
}

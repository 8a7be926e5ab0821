#include "agent/replicas/replica_store.h"

#include <inttypes.h>

#include "agent/replicas/layout.h"
#include "topics/state_file.h"

#define PLAN_PATH REPLICA_FOLDER "/plan"
#define PLAN_KIND "install plan"
#define PLAN_VERSION 1
#define PIECE_SUFFIX ".piece"
/* The thread that waits for a sync also renews the agent's lease, so none may take long. */
#define MAX_UNSYNCED_BYTES (16 << 20)

struct replica_store {
    disk *storage;
    char *directory;
    disk_file *lock;
    fence guard;
    inventory *files;
    disk_file *file; /* the last that was written, or NULL */
    char *file_path;
    arena *scratch; /* for one change */
};

static const char *full_path(replica_store *self, const char *path)
{
    return partition_path(self->directory, path, self->scratch);
}

static const char *piece_path(replica_store *self, uint64_t piece)
{
    return arena_printf(self->scratch, "%s/%" PRIu64 PIECE_SUFFIX, REPLICA_FOLDER, piece);
}

static void close_file(replica_store *self)
{
    self->storage->close(self->storage, &self->file);
    free(self->file_path);
    self->file_path = NULL;
}

/* The owner's folders are made here only once they are to hold something. */
static bool make_parent(replica_store *self, const char *path, error *err)
{
    char *parent = disk_parent(full_path(self, path));
    const bool ok = self->storage->make_directory(self->storage, parent, err);
    free(parent);
    return ok;
}

static bool open_file(replica_store *self, const char *path, disk_mode mode, error *err)
{
    disk *storage = self->storage;
    if (mode == DISK_UPDATE && self->file && strcmp(path, self->file_path) == 0)
        return true;
    close_file(self);
    self->file = storage->open(storage, full_path(self, path), mode, err);
    if (!self->file && mode == DISK_CREATE && error_is(err, SQLSTATE_NO_FILE) &&
        make_parent(self, path, err))
        self->file = storage->open(storage, full_path(self, path), mode, err);
    self->file_path = memory_strdup(path);
    return self->file != NULL;
}

static bool is_done_or_missing(bool ok, const error *err)
{
    return ok || error_is(err, SQLSTATE_NO_FILE);
}

static bool remove_path(replica_store *self, const char *path, error *err)
{
    close_file(self);
    return is_done_or_missing(self->storage->remove(self->storage, full_path(self, path), err),
                              err);
}

static bool sync_folder(replica_store *self, const char *path, error *err)
{
    return is_done_or_missing(
        self->storage->sync_directory(self->storage, full_path(self, path), err), err);
}

static bool write_file(replica_store *self, uint64_t offset, slice data, error *err)
{
    disk *storage = self->storage;
    if (!storage->write(storage, self->file, offset, data, err))
        return false;
    /* By where it ends, as writes to several files take turns. */
    return offset / MAX_UNSYNCED_BYTES == (offset + data.size) / MAX_UNSYNCED_BYTES ||
           storage->sync(storage, self->file, err);
}

static bool make_change(replica_store *self, const file_change *change, error *err)
{
    disk *storage = self->storage;
    const char *path = change->path;
    switch (change->kind) {
    case CHANGE_CREATE:
        return open_file(self, path, DISK_CREATE, err);
    case CHANGE_WRITE:
        return open_file(self, path, DISK_UPDATE, err) &&
               write_file(self, change->offset, change->data, err);
    case CHANGE_TRUNCATE:
        return open_file(self, path, DISK_UPDATE, err) &&
               storage->truncate(storage, self->file, change->offset, err);
    case CHANGE_SYNC:
        return open_file(self, path, DISK_UPDATE, err) && storage->sync(storage, self->file, err);
    case CHANGE_RENAME:
        close_file(self);
        return storage->rename(storage, full_path(self, path), full_path(self, change->new_path),
                               err);
    case CHANGE_REMOVE:
        return remove_path(self, path, err);
    case CHANGE_SYNC_FOLDER:
        return sync_folder(self, path, err);
    default:
        UNREACHABLE();
    }
}

static bool repeat(replica_store *self, file_change change, error *err)
{
    if (!make_change(self, &change, err))
        return false;
    inventory_note(self->files, &change);
    return true;
}

static bool stage(replica_store *self, const file_change *change, error *err)
{
    return open_file(self, piece_path(self, change->piece),
                     change->offset ? DISK_UPDATE : DISK_CREATE, err) &&
           write_file(self, change->offset, change->data, err);
}

/* A piece that is missing was moved before a crash. */
static bool move_piece(replica_store *self, const planned_file *file, error *err)
{
    disk *storage = self->storage;
    close_file(self);
    if (!make_parent(self, file->path, err) ||
        !is_done_or_missing(storage->rename(storage, full_path(self, piece_path(self, file->piece)),
                                            full_path(self, file->path), err),
                            err))
        return false;
    inventory_note(self->files, &(file_change){CHANGE_CREATE, .path = file->path});
    inventory_note(self->files, &(file_change){CHANGE_TRUNCATE, .path = file->path,
                                               .offset = file->piece_bytes});
    return true;
}

static bool append_piece(replica_store *self, const planned_file *file, error *err)
{
    const char *piece = piece_path(self, file->piece);
    file_change write = {CHANGE_WRITE, .path = file->path};
    for (uint64_t done = 0; done < file->piece_bytes; done += write.data.size) {
        write.offset = file->kept_bytes + done;
        if (!inventory_read(self->files, piece, done,
                            MIN(file->piece_bytes - done, MAX_BLOCK_BYTES), &write.data, err) ||
            !repeat(self, write, err))
            return false;
    }
    return true;
}

static bool install_file(replica_store *self, const planned_file *file, error *err)
{
    if (file->kept_bytes == 0)
        return file->piece ? move_piece(self, file, err)
                           : repeat(self, (file_change){CHANGE_CREATE, .path = file->path}, err);
    const listed_file *present = inventory_find(self->files, file->path);
    const file_change cut = {CHANGE_TRUNCATE, .path = file->path, .offset = file->kept_bytes};
    return ((present && present->bytes == file->kept_bytes) || repeat(self, cut, err)) &&
           append_piece(self, file, err);
}

static bool remove_unplanned(replica_store *self, const install_plan *plan, error *err)
{
    for (size_t at = self->files->files.count; at-- > 0;) {
        const char *path = arena_strdup(self->scratch, self->files->files.items[at].path);
        if (!plan_has_file(plan, path) &&
            !repeat(self, (file_change){CHANGE_REMOVE, .path = path}, err))
            return false;
    }
    return true;
}

/* Gives the same files however much of it was done before. */
static bool carry_out(replica_store *self, const install_plan *plan, error *err)
{
    VECTOR_EACH (file, plan->files)
        if (!install_file(self, file, err))
            return false;
    fence next = self->guard;
    next.is_partial = !plan->is_whole;
    return remove_unplanned(self, plan, err) && inventory_sync(self->files, err) &&
           (next.is_partial == self->guard.is_partial ||
            replica_store_set_fence(self, &next, err)) &&
           remove_path(self, PLAN_PATH, err) && sync_folder(self, REPLICA_FOLDER, err) &&
           replica_store_drop_pieces(self, err);
}

static bool prepare_file(replica_store *self, const planned_file *file, error *err)
{
    disk *storage = self->storage;
    const listed_file *present = inventory_find(self->files, file->path);
    uint64_t staged_bytes = 0;
    if (file->piece && (!open_file(self, piece_path(self, file->piece), DISK_UPDATE, err) ||
                        !storage->size(storage, self->file, &staged_bytes, err)))
        return false;
    if (file->kept_bytes > (present ? present->bytes : 0) || file->piece_bytes > staged_bytes)
        return error_set(err, SQLSTATE_PROTOCOL, "the plan needs more of %s than there is",
                         full_path(self, file->path));
    return !file->piece || (storage->truncate(storage, self->file, file->piece_bytes, err) &&
                            storage->sync(storage, self->file, err));
}

static bool store_plan(replica_store *self, slice packed, error *err)
{
    state_writer *out =
        state_writer_new(self->storage, full_path(self, PLAN_PATH), PLAN_KIND, PLAN_VERSION, err);
    if (!out)
        return false;
    state_write_bytes(out, packed);
    const bool ok = state_writer_commit(out, err);
    state_writer_destroy(&out);
    return ok;
}

/* All that the plan is made of is durable before the plan is. */
static bool install(replica_store *self, slice packed, error *err)
{
    install_plan plan;
    if (!unpack_plan(packed, self->scratch, &plan, err))
        return false;
    VECTOR_EACH (file, plan.files)
        if (!prepare_file(self, file, err))
            return false;
    return sync_folder(self, REPLICA_FOLDER, err) && inventory_sync(self->files, err) &&
           store_plan(self, packed, err) && carry_out(self, &plan, err);
}

static bool resume_install(replica_store *self, error *err)
{
    state_reader *in =
        state_reader_new(self->storage, full_path(self, PLAN_PATH), PLAN_KIND, PLAN_VERSION, err);
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE);
    const slice packed = state_read_bytes(in);
    install_plan plan;
    const bool ok = state_reader_check(in, err) && unpack_plan(packed, self->scratch, &plan, err) &&
                    carry_out(self, &plan, err);
    state_reader_destroy(&in);
    return ok;
}

bool replica_store_apply(replica_store *self, const file_change *change, error *err)
{
    arena_reset(self->scratch);
    return change->kind == CHANGE_STAGE     ? stage(self, change, err)
           : change->kind == CHANGE_INSTALL ? install(self, change->data, err)
                                            : repeat(self, *change, err);
}

bool replica_store_drop_pieces(replica_store *self, error *err)
{
    name_list names;
    if (!self->storage->list(self->storage, full_path(self, REPLICA_FOLDER), self->scratch, &names,
                             err))
        return false;
    VECTOR_EACH (name, names)
        if (strcmp(*name + strcspn(*name, "."), PIECE_SUFFIX) == 0 &&
            !remove_path(self, arena_printf(self->scratch, "%s/%s", REPLICA_FOLDER, *name), err))
            return false;
    return true;
}

replica_store *replica_store_open(disk *storage, const char *directory, error *err)
{
    replica_store *self = NEW(replica_store);
    *self = (replica_store){
        .storage = storage, .directory = memory_strdup(directory), .scratch = arena_new()};
    if (storage->make_directory(storage, directory, err))
        self->lock = storage->lock(storage, directory, err);
    /* This syncs the folder that has the fence and the plan, in case their writer died first. */
    if (self->lock)
        self->files = inventory_open(storage, self->directory, err);
    if (!self->files || !fence_load(storage, directory, &self->guard, err) ||
        !resume_install(self, err))
        replica_store_destroy(&self);
    return self;
}

void replica_store_destroy(replica_store **self)
{
    replica_store *it = *self;
    if (!it)
        return;
    close_file(it);
    inventory_destroy(&it->files);
    it->storage->close(it->storage, &it->lock);
    arena_destroy(&it->scratch);
    free(it->directory);
    free(it);
    *self = NULL;
}

inventory *replica_store_files(const replica_store *self)
{
    return self->files;
}

const fence *replica_store_fence(const replica_store *self)
{
    return &self->guard;
}

bool replica_store_set_fence(replica_store *self, const fence *next, error *err)
{
    if (!fence_store(self->storage, self->directory, next, err))
        return false;
    self->guard = *next;
    return true;
}

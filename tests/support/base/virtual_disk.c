#include "tests/support/base/virtual_disk.h"

#include "tests/support/base/unit.h"

#define SECTOR_BYTES 512
#define NO_FAULT UINT64_MAX

typedef struct {
    bool is_locked;
    buffer cached, durable;
    size_t clean_bytes; /* the two agree up to here */
    unsigned references;
} inode;

typedef struct {
    const char *path;
    inode *node;
} entry;

typedef VECTOR(entry) name_table;

/* One atomic change to a directory. Either part may be absent. */
typedef struct {
    const char *removed;
    entry added;
} name_change;

struct disk_file {
    entry opened;
    bool is_writable, holds_lock;
    uint64_t boot;
};

typedef struct {
    disk face;
    rng chance;
    arena *paths;
    name_table cached, durable;
    VECTOR(name_change) unsynced;
    uint64_t boot, operations, syncs, bytes_read;
    uint64_t fault_at;
    bool fault_lasts;
} virtual_disk;

static inode *retain(inode *node)
{
    if (node)
        node->references++;
    return node;
}

static void release(inode *node)
{
    if (!node || --node->references > 0)
        return;
    buffer_free(&node->cached);
    buffer_free(&node->durable);
    free(node);
}

static inode *look_up(const name_table *names, const char *path)
{
    VECTOR_EACH (each, *names)
        if (strcmp(each->path, path) == 0)
            return each->node;
    return NULL;
}

static void unlink_name(name_table *names, const char *path)
{
    for (size_t i = 0; path && i < names->count; i++) {
        if (strcmp(names->items[i].path, path) == 0) {
            release(names->items[i].node);
            VECTOR_REMOVE(*names, i);
            return;
        }
    }
}

static void apply(name_table *names, name_change change)
{
    retain(change.added.node);
    unlink_name(names, change.removed);
    unlink_name(names, change.added.path);
    if (change.added.node)
        VECTOR_PUSH(*names, change.added);
}

static void change_name(virtual_disk *self, const char *removed, const char *added, inode *node)
{
    name_change change = {removed ? arena_strdup(self->paths, removed) : NULL,
                          {added ? arena_strdup(self->paths, added) : NULL, retain(node)}};
    apply(&self->cached, change);
    VECTOR_PUSH(self->unsynced, change);
}

static bool is_in(const char *path, const char *directory)
{
    char *parent = disk_parent(path);
    bool matches = strcmp(parent, directory) == 0;
    free(parent);
    return matches;
}

static bool is_root(const char *path)
{
    return strcmp(path, ".") == 0 || strcmp(path, "/") == 0;
}

static bool require(virtual_disk *self, const char *path, error *err)
{
    return is_root(path) || look_up(&self->cached, path) ||
           error_set(err, SQLSTATE_NO_FILE, "cannot open %s: No such file or directory", path);
}

static bool may_change(virtual_disk *self, const char *path, error *err)
{
    uint64_t number = self->operations++;
    if (number == self->fault_at || (number > self->fault_at && self->fault_lasts))
        return error_set(err, SQLSTATE_DISK_FULL, "cannot write %s: No space left on device", path);
    return true;
}

static bool is_alive(virtual_disk *self, const disk_file *file, error *err)
{
    return file->boot == self->boot ||
           error_set(err, SQLSTATE_IO, "%s was opened before the crash", file->opened.path);
}

static void resize(buffer *bytes, size_t size)
{
    if (size > bytes->size)
        memset(buffer_reserve(bytes, size - bytes->size), 0, size - bytes->size);
    bytes->size = size;
}

static void set_size(inode *node, size_t size)
{
    node->clean_bytes = MIN(node->clean_bytes, size);
    resize(&node->cached, size);
}

static disk_file *open_file(disk *face, const char *path, disk_mode mode, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (mode == DISK_CREATE) {
        char *parent = disk_parent(path);
        bool ok = require(self, parent, err) && may_change(self, path, err);
        free(parent);
        if (!ok)
            return NULL;
        if (!look_up(&self->cached, path))
            change_name(self, NULL, path, NEW(inode));
        set_size(look_up(&self->cached, path), 0);
    }
    if (!require(self, path, err))
        return NULL;
    disk_file *file = NEW(disk_file);
    file->opened = (entry){memory_strdup(path), retain(look_up(&self->cached, path))};
    file->is_writable = mode != DISK_READ;
    file->boot = self->boot;
    return file;
}

static void close_file(disk *face, disk_file **file)
{
    if (!*file)
        return;
    if ((*file)->holds_lock && (*file)->boot == ((virtual_disk *)face)->boot)
        (*file)->opened.node->is_locked = false;
    release((*file)->opened.node);
    free((char *)(*file)->opened.path);
    free(*file);
    *file = NULL;
}

static bool measure(disk *face, disk_file *file, uint64_t *bytes, error *err)
{
    *bytes = file->opened.node->cached.size;
    return is_alive((virtual_disk *)face, file, err);
}

static bool read_file(disk *face, disk_file *file, uint64_t offset, void *data, size_t size,
                      error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    const buffer *bytes = &file->opened.node->cached;
    if (offset > bytes->size || size > bytes->size - offset)
        return error_set(err, SQLSTATE_IO, "cannot read %s: it ends too soon", file->opened.path);
    if (size > 0)
        memcpy(data, bytes->data + offset, size);
    self->bytes_read += size;
    return is_alive(self, file, err);
}

static bool write_file(disk *face, disk_file *file, uint64_t offset, slice data, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    ASSERT(file->is_writable);
    if (!is_alive(self, file, err))
        return false;
    bool is_first_fault = self->operations == self->fault_at;
    bool ok = may_change(self, file->opened.path, err);
    if (!ok)
        data.size = is_first_fault ? rng_below(&self->chance, data.size + 1) : 0;
    if (data.size > 0) {
        inode *node = file->opened.node;
        set_size(node, MAX(node->cached.size, offset + data.size));
        node->clean_bytes = MIN(node->clean_bytes, offset);
        memcpy(node->cached.data + offset, data.data, data.size);
    }
    return ok;
}

static bool truncate_file(disk *face, disk_file *file, uint64_t bytes, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    ASSERT(file->is_writable);
    if (!is_alive(self, file, err) || !may_change(self, file->opened.path, err))
        return false;
    set_size(file->opened.node, bytes);
    return true;
}

static void reconcile(inode *node, const buffer *from, buffer *to)
{
    to->size = node->clean_bytes;
    if (from->size > to->size)
        buffer_append(to, from->data + to->size, from->size - to->size);
    node->clean_bytes = from->size;
}

static bool sync_file(disk *face, disk_file *file, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (!is_alive(self, file, err) || !may_change(self, file->opened.path, err))
        return false;
    self->syncs++;
    reconcile(file->opened.node, &file->opened.node->cached, &file->opened.node->durable);
    return true;
}

static bool rename_file(disk *face, const char *from, const char *to, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (!require(self, from, err) || !may_change(self, from, err))
        return false;
    change_name(self, from, to, look_up(&self->cached, from));
    return true;
}

static bool remove_file(disk *face, const char *path, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (!require(self, path, err) || !may_change(self, path, err))
        return false;
    change_name(self, path, NULL, NULL);
    return true;
}

static bool make_directory(disk *face, const char *path, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (is_root(path) || look_up(&self->cached, path))
        return true;
    char *parent = disk_parent(path);
    bool ok = make_directory(face, parent, err) && may_change(self, path, err);
    free(parent);
    if (ok) {
        name_change change = {.added = {arena_strdup(self->paths, path), NEW(inode)}};
        apply(&self->cached, change);
        apply(&self->durable, change);
    }
    return ok;
}

static bool sync_directory(disk *face, const char *path, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    if (!require(self, path, err) || !may_change(self, path, err))
        return false;
    size_t kept = 0;
    VECTOR_EACH (change, self->unsynced) {
        if (is_in(change->added.path ? change->added.path : change->removed, path)) {
            apply(&self->durable, *change);
            release(change->added.node);
        } else {
            self->unsynced.items[kept++] = *change;
        }
    }
    self->unsynced.count = kept;
    return true;
}

static bool list(disk *face, const char *path, arena *memory, name_list *names, error *err)
{
    virtual_disk *self = (virtual_disk *)face;
    *names = (name_list){0};
    VECTOR_EACH (each, self->cached) {
        const char *slash = strrchr(each->path, '/');
        if (is_in(each->path, path))
            ARENA_PUSH(memory, *names, arena_strdup(memory, slash ? slash + 1 : each->path));
    }
    name_list_sort(names);
    return require(self, path, err);
}

static disk_file *lock(disk *face, const char *directory, error *err)
{
    disk_file *file = open_file(face, directory, DISK_READ, err);
    ASSERT(!file || file->opened.node); /* the root is never locked */
    if (file && file->opened.node->is_locked) {
        error_fill(err, SQLSTATE_WRONG_STATE, "%s is in use by another process", directory);
        close_file(face, &file);
    } else if (file) {
        file->holds_lock = file->opened.node->is_locked = true;
    }
    return file;
}

disk *virtual_disk_new(uint64_t seed)
{
    virtual_disk *self = NEW(virtual_disk);
    self->face = (disk){open_file,      close_file, measure,     read_file,   write_file,
                        truncate_file,  sync_file,  rename_file, remove_file, make_directory,
                        sync_directory, list,       lock};
    self->chance = (rng){seed};
    self->paths = arena_new();
    self->fault_at = NO_FAULT;
    return &self->face;
}

static void clear_names(name_table *names)
{
    VECTOR_EACH (each, *names)
        release(each->node);
    VECTOR_FREE(*names);
}

void virtual_disk_destroy(disk **face)
{
    virtual_disk *self = (virtual_disk *)*face;
    if (!self)
        return;
    virtual_disk_crash(*face, CRASH_POWER);
    clear_names(&self->cached);
    clear_names(&self->durable);
    VECTOR_FREE(self->unsynced);
    arena_destroy(&self->paths);
    free(self);
    *face = NULL;
}

static void tear(virtual_disk *self, inode *node)
{
    size_t old_size = node->durable.size, new_size = node->cached.size;
    size_t size =
        rng_chance(&self->chance, 50)
            ? new_size
            : (size_t)rng_between(&self->chance, MIN(old_size, new_size), MAX(old_size, new_size));
    resize(&node->durable, size);
    unsigned landed_percent = rng_chance(&self->chance, 50) ? 95 : 50;
    for (size_t at = node->clean_bytes, end; at < MIN(size, new_size); at = end) {
        end = MIN((at / SECTOR_BYTES + 1) * SECTOR_BYTES, MIN(size, new_size));
        if (rng_chance(&self->chance, landed_percent))
            memcpy(node->durable.data + at, node->cached.data + at, end - at);
    }
}

static void cut_power(virtual_disk *self, bool is_torn)
{
    size_t landed = is_torn ? rng_below(&self->chance, self->unsynced.count + 1) : 0;
    for (size_t i = 0; i < self->unsynced.count; i++) {
        if (i < landed)
            apply(&self->durable, self->unsynced.items[i]);
        release(self->unsynced.items[i].added.node);
    }
    self->unsynced.count = 0;
    clear_names(&self->cached);
    VECTOR_EACH (each, self->durable) {
        if (is_torn)
            tear(self, each->node);
        reconcile(each->node, &each->node->durable, &each->node->cached);
        apply(&self->cached, (name_change){.added = *each});
    }
}

void virtual_disk_crash(disk *face, crash_kind kind)
{
    virtual_disk *self = (virtual_disk *)face;
    self->boot++;
    self->fault_at = NO_FAULT;
    if (kind != CRASH_PROCESS)
        cut_power(self, kind == CRASH_POWER_TORN);
    VECTOR_EACH (each, self->cached)
        each->node->is_locked = false;
}

uint64_t virtual_disk_operations(const disk *self)
{
    return ((const virtual_disk *)self)->operations;
}

uint64_t virtual_disk_syncs(const disk *self)
{
    return ((const virtual_disk *)self)->syncs;
}

uint64_t virtual_disk_bytes_read(const disk *self)
{
    return ((const virtual_disk *)self)->bytes_read;
}

uint64_t virtual_disk_bytes_stored(const disk *self)
{
    uint64_t bytes = 0;
    VECTOR_EACH (each, ((const virtual_disk *)self)->cached)
        bytes += each->node->cached.size;
    return bytes;
}

void virtual_disk_fail_after(disk *face, uint64_t operations)
{
    virtual_disk *self = (virtual_disk *)face;
    self->fault_at = self->operations + operations;
    self->fault_lasts = false;
}

void virtual_disk_stop_after(disk *self, uint64_t operations)
{
    virtual_disk_fail_after(self, operations);
    ((virtual_disk *)self)->fault_lasts = true;
}

bool virtual_disk_has_failed(const disk *self)
{
    return virtual_disk_operations(self) > ((const virtual_disk *)self)->fault_at;
}

void virtual_disk_flip_byte(disk *self, const char *path, uint64_t offset)
{
    inode *node = look_up(&((virtual_disk *)self)->cached, path);
    ASSERT(node && offset < node->cached.size);
    node->cached.data[offset] ^= 0x55;
    if (offset < node->durable.size)
        node->durable.data[offset] ^= 0x55;
}

slice virtual_disk_contents(disk *self, const char *path)
{
    inode *node = look_up(&((virtual_disk *)self)->cached, path);
    ASSERT(node);
    return buffer_slice(&node->cached);
}

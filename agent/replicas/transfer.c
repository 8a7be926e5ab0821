#include "agent/replicas/transfer.h"

#define COMPARED_BLOCKS_AT_A_TIME 8
#define BLOCKS_BETWEEN_INSTALLS 64

/* The replica's file of that name is right up to `kept`, and its piece from there up to `sent`. */
typedef struct {
    char *path;
    uint64_t bytes, kept, sent;
    uint64_t piece;          /* 0 until something is staged */
    uint64_t their_bytes;    /* 0 once the comparison is over */
    uint64_t *their_digests; /* one for each block of those */
} passage;

struct transfer {
    inventory *ours;
    file_check *check;
    VECTOR(passage) files;
    uint64_t last_piece, staged_bytes;
    buffer plan;
};

static void add(transfer *self, const char *path, uint64_t bytes)
{
    VECTOR_PUSH(self->files, (passage){.path = memory_strdup(path), .bytes = bytes});
}

/* From the end, where the files are that change. */
static passage *find(const transfer *self, const char *path)
{
    for (size_t at = self->files.count; at-- > 0;)
        if (strcmp(self->files.items[at].path, path) == 0)
            return &self->files.items[at];
    return NULL;
}

static void drop(transfer *self, const char *path)
{
    passage *file = find(self, path);
    if (!file)
        return;
    const size_t at = file - self->files.items;
    free(file->path);
    free(file->their_digests);
    VECTOR_REMOVE(self->files, at);
}

static transfer *transfer_of_all(inventory *ours)
{
    transfer *self = NEW(transfer);
    self->ours = ours;
    VECTOR_EACH (file, ours->files)
        add(self, file->path, file->bytes);
    return self;
}

static void take_listing(transfer *self, const file_listing *theirs)
{
    const listed_file *ours = inventory_find(self->ours, theirs->path);
    const uint64_t blocks = theirs->digests.size / sizeof(uint64_t);
    if (!ours || blocks == 0)
        return;
    passage *file = &self->files.items[ours - self->ours->files.items];
    file->their_bytes = MIN(theirs->bytes, blocks * self->ours->block_bytes);
    file->their_digests = memory_resize(file->their_digests, theirs->digests.size);
    memcpy(file->their_digests, theirs->digests.data, theirs->digests.size);
}

transfer *transfer_new(inventory *ours, msgpack_object_array theirs, file_check *check,
                       arena *memory, error *err)
{
    transfer *self = transfer_of_all(ours);
    self->check = check;
    for (uint32_t at = 0; self && at < theirs.size; at++) {
        file_listing listed;
        if (unpack_file_listing(&theirs.ptr[at], memory, &listed, err))
            take_listing(self, &listed);
        else
            transfer_destroy(&self);
    }
    return self;
}

transfer *transfer_from_now(inventory *ours)
{
    transfer *self = transfer_of_all(ours);
    VECTOR_EACH (file, self->files)
        file->kept = file->sent = file->bytes;
    return self;
}

void transfer_destroy(transfer **self)
{
    transfer *it = *self;
    if (!it)
        return;
    VECTOR_EACH (file, it->files) {
        free(file->path);
        free(file->their_digests);
    }
    VECTOR_FREE(it->files);
    buffer_free(&it->plan);
    free(it);
    *self = NULL;
}

static void keep_only(passage *file, uint64_t bytes)
{
    file->kept = file->sent = bytes;
    file->piece = file->their_bytes = 0;
}

static void note_rewrite(transfer *self, const file_change *made)
{
    if (!find(self, made->path))
        add(self, made->path, 0);
    passage *file = find(self, made->path);
    if (made->offset < file->kept)
        keep_only(file, made->offset);
    file->sent = MIN(file->sent, made->offset);
    file->bytes = inventory_find(self->ours, made->path)->bytes;
}

/* A piece can be installed under any name, but what is kept has to be there already. */
static void note_rename(transfer *self, const file_change *made)
{
    drop(self, made->new_path);
    passage *file = find(self, made->path);
    ASSERT(file);
    free(file->path);
    file->path = memory_strdup(made->new_path);
    if (file->kept > 0 || file->their_bytes > 0)
        keep_only(file, 0);
}

void transfer_note(transfer *self, const file_change *made)
{
    if (made->kind == CHANGE_CREATE || made->kind == CHANGE_WRITE || made->kind == CHANGE_TRUNCATE)
        note_rewrite(self, made);
    else if (made->kind == CHANGE_RENAME)
        note_rename(self, made);
    else if (made->kind == CHANGE_REMOVE)
        drop(self, made->path);
}

static bool compare_block(transfer *self, passage *file, uint64_t *read_bytes, error *err)
{
    const uint64_t block = file->kept / self->ours->block_bytes;
    const size_t size = MIN(self->ours->block_bytes, file->their_bytes - file->kept);
    uint64_t digest = ~file->their_digests[block];
    if (file->kept + size <= file->bytes &&
        !inventory_digest(self->ours, inventory_find(self->ours, file->path), block, size, &digest,
                          read_bytes, err))
        return false;
    if (digest == file->their_digests[block])
        file->sent = file->kept += size;
    else if (file->their_bytes == file->bytes && !self->check(self->ours, file->path, err))
        return false;
    if (digest != file->their_digests[block] || file->kept == file->their_bytes)
        file->their_bytes = 0;
    return true;
}

static bool compare(transfer *self, bool *is_done, error *err)
{
    uint64_t read_bytes = 0;
    *is_done = false;
    VECTOR_EACH (file, self->files) {
        while (file->their_bytes > 0) {
            if (read_bytes >= COMPARED_BLOCKS_AT_A_TIME * self->ours->block_bytes)
                return true;
            if (!compare_block(self, file, &read_bytes, err))
                return false;
        }
    }
    *is_done = true;
    return true;
}

static bool stage(transfer *self, passage *file, file_change *out, error *err)
{
    if (file->sent == file->kept)
        file->piece = ++self->last_piece;
    *out = (file_change){CHANGE_STAGE, .piece = file->piece, .offset = file->sent - file->kept};
    const size_t size = MIN(self->ours->block_bytes, file->bytes - file->sent);
    if (!inventory_read(self->ours, file->path, file->sent, size, &out->data, err))
        return false;
    file->sent += size;
    self->staged_bytes += size;
    return true;
}

static file_change install(transfer *self, bool is_whole)
{
    install_plan plan = {.is_whole = is_whole};
    VECTOR_EACH (file, self->files) {
        const uint64_t staged_bytes = file->sent - file->kept;
        if (is_whole || file->sent > 0)
            VECTOR_PUSH(plan.files, (planned_file){file->path, file->kept,
                                                   staged_bytes ? file->piece : 0, staged_bytes});
        keep_only(file, file->sent);
    }
    self->staged_bytes = self->plan.size = 0;
    pack_plan(&self->plan, &plan);
    VECTOR_FREE(plan.files);
    return (file_change){CHANGE_INSTALL, .data = buffer_slice(&self->plan)};
}

transfer_progress transfer_next(transfer *self, bool may_break, file_change *out, error *err)
{
    bool is_compared;
    if (!compare(self, &is_compared, err))
        return TRANSFER_FAILED;
    if (!is_compared)
        return TRANSFER_COMPARING;
    VECTOR_EACH (file, self->files) {
        if (file->sent == file->bytes)
            continue;
        if (!may_break || self->staged_bytes < BLOCKS_BETWEEN_INSTALLS * self->ours->block_bytes)
            return stage(self, file, out, err) ? TRANSFER_SENDING : TRANSFER_FAILED;
        *out = install(self, false);
        return TRANSFER_SENDING;
    }
    *out = install(self, true);
    return TRANSFER_DONE;
}

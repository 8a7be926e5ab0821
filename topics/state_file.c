#include "topics/state_file.h"

#include <inttypes.h>
#include <xxhash.h>

#include "topics/frame.h"

#define MAGIC "WEIRSTAT"
#define FORMAT_VERSION 1
#define BLOCK_BYTES (256 << 10) /* a block ends with the item that reaches this */

typedef struct {
    char magic[8];
    uint32_t format_version, version;
    char kind[32];
    uint64_t file_bytes;
    uint64_t checksum;
} file_header;

typedef struct {
    uint64_t bytes;
    uint64_t checksum; /* seeded with the block's offset */
} block_header;

/* An item is its tag and a number, which for the last two is the size of the bytes that follow. */
typedef enum { ITEM_INT = 'i', ITEM_BYTES = 's', ITEM_BATCH = 'b' } item_tag;

#define ITEM_HEAD_BYTES (1 + sizeof(int64_t))

struct state_writer {
    disk *storage;
    disk_file *file;
    char *path, *draft_path;
    file_header header;
    buffer block; /* starts with room for its header */
    bool has_failed, is_committed;
    error failure;
};

struct state_reader {
    disk *storage;
    disk_file *file;
    char *path;
    file_header header;
    buffer block;
    size_t consumed_bytes;
    uint64_t block_offset, next_block_offset;
    bool has_failed;
    error failure;
};

static uint64_t header_checksum(const file_header *header)
{
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

state_writer *state_writer_new(disk *storage, const char *path, const char *kind, uint32_t version,
                               error *err)
{
    state_writer *self = NEW(state_writer);
    self->storage = storage;
    self->path = memory_strdup(path);
    self->draft_path = memory_printf("%s.new", path);
    self->header = (file_header){.magic = MAGIC,
                                 .format_version = FORMAT_VERSION,
                                 .version = version,
                                 .file_bytes = sizeof(file_header)};
    ASSERT(strlen(kind) < sizeof self->header.kind);
    memcpy(self->header.kind, kind, strlen(kind) + 1);
    buffer_append(&self->block, &(block_header){0}, sizeof(block_header));
    self->file = storage->open(storage, self->draft_path, DISK_CREATE, err);
    if (!self->file)
        state_writer_destroy(&self);
    return self;
}

static void write_block(state_writer *self)
{
    uint64_t offset = self->header.file_bytes;
    block_header header = {.bytes = self->block.size - sizeof header};
    header.checksum = XXH3_64bits_withSeed(self->block.data + sizeof header, header.bytes, offset);
    memcpy(self->block.data, &header, sizeof header);
    self->has_failed =
        self->has_failed || !self->storage->write(self->storage, self->file, offset,
                                                  buffer_slice(&self->block), &self->failure);
    self->header.file_bytes += self->block.size;
    self->block.size = sizeof header;
}

static void begin_item(state_writer *self, item_tag tag, int64_t number)
{
    ASSERT(!self->is_committed);
    if (self->block.size >= BLOCK_BYTES)
        write_block(self);
    buffer_append_char(&self->block, (char)tag);
    buffer_append(&self->block, &number, sizeof number);
}

void state_write_int(state_writer *self, int64_t number)
{
    begin_item(self, ITEM_INT, number);
}

void state_write_bytes(state_writer *self, slice bytes)
{
    begin_item(self, ITEM_BYTES, (int64_t)bytes.size);
    buffer_append(&self->block, bytes.data, bytes.size);
}

void state_write_batch(state_writer *self, const batch *rows)
{
    if (self->has_failed)
        return;
    begin_item(self, ITEM_BATCH, 0);
    size_t start = self->block.size;
    frame_encode(rows, true, &self->block);
    uint64_t size = self->block.size - start;
    memcpy(self->block.data + start - sizeof size, &size, sizeof size);
}

uint64_t state_writer_bytes(const state_writer *self)
{
    return self->header.file_bytes + (self->is_committed ? 0 : self->block.size);
}

bool state_writer_commit(state_writer *self, error *err)
{
    disk *storage = self->storage;
    write_block(self);
    self->header.checksum = header_checksum(&self->header);
    slice header = {(const char *)&self->header, sizeof self->header};
    self->is_committed = !self->has_failed &&
                         storage->write(storage, self->file, 0, header, &self->failure) &&
                         storage->sync(storage, self->file, &self->failure) &&
                         storage->rename(storage, self->draft_path, self->path, &self->failure);
    char *directory = disk_parent(self->path);
    self->has_failed =
        !self->is_committed || !storage->sync_directory(storage, directory, &self->failure);
    free(directory);
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

void state_writer_destroy(state_writer **destroyed)
{
    state_writer *self = *destroyed;
    if (!self)
        return;
    if (self->file) {
        self->storage->close(self->storage, &self->file);
        if (!self->is_committed)
            self->storage->remove(self->storage, self->draft_path, &self->failure);
    }
    buffer_free(&self->block);
    free(self->path);
    free(self->draft_path);
    free(self);
    *destroyed = NULL;
}

static bool damaged(state_reader *self, const char *reason)
{
    if (!self->has_failed)
        error_fill(&self->failure, SQLSTATE_DAMAGED,
                   "%s is damaged at offset %" PRIu64 ": %s; restore it from a copy", self->path,
                   self->block_offset + self->consumed_bytes, reason);
    self->has_failed = true;
    return false;
}

void state_reader_fail(state_reader *self, const char *reason)
{
    damaged(self, reason);
}

static bool read_at(state_reader *self, uint64_t offset, void *data, size_t size)
{
    self->has_failed =
        !self->storage->read(self->storage, self->file, offset, data, size, &self->failure);
    return !self->has_failed;
}

static bool read_header(state_reader *self, const char *kind, uint32_t max_version)
{
    file_header *header = &self->header;
    uint64_t file_bytes;
    if (!self->storage->size(self->storage, self->file, &file_bytes, &self->failure))
        return false;
    if (file_bytes < sizeof *header)
        return damaged(self, "it ends too soon");
    if (!read_at(self, 0, header, sizeof *header))
        return false;
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0 ||
        header->checksum != header_checksum(header))
        return damaged(self, "its header is not that of a state file");
    if (kind && strncmp(header->kind, kind, sizeof header->kind) != 0)
        return error_set(&self->failure, SQLSTATE_DAMAGED, "%s holds a %.*s, not a %s", self->path,
                         (int)sizeof header->kind, header->kind, kind);
    if (header->format_version != FORMAT_VERSION || header->version > max_version)
        return error_set(&self->failure, SQLSTATE_UNSUPPORTED,
                         "%s is too new: it has format version %u.%u, and this Weir reads up to "
                         "%d.%u; upgrade Weir",
                         self->path, header->format_version, header->version, FORMAT_VERSION,
                         max_version);
    if (header->file_bytes != file_bytes) {
        self->block_offset = MIN(header->file_bytes, file_bytes);
        return damaged(self, "its size is not what its header says");
    }
    self->next_block_offset = sizeof *header;
    return true;
}

state_reader *state_reader_new(disk *storage, const char *path, const char *kind,
                               uint32_t max_version, error *err)
{
    state_reader *self = NEW(state_reader);
    self->storage = storage;
    self->path = memory_strdup(path);
    self->file = storage->open(storage, path, DISK_READ, &self->failure);
    if (!self->file || !read_header(self, kind, max_version)) {
        *err = self->failure;
        state_reader_destroy(&self);
    }
    return self;
}

uint32_t state_reader_version(const state_reader *self)
{
    return self->header.version;
}

static bool read_block(state_reader *self)
{
    block_header header;
    uint64_t offset = self->block_offset = self->next_block_offset;
    uint64_t left_bytes = self->header.file_bytes - offset;
    self->consumed_bytes = self->block.size = 0;
    if (left_bytes < sizeof header)
        return damaged(self, "it ends too soon");
    if (!read_at(self, offset, &header, sizeof header))
        return false;
    if (header.bytes > left_bytes - sizeof header)
        return damaged(self, "a block passes the end of the file");
    char *room = buffer_reserve(&self->block, header.bytes);
    if (!read_at(self, offset + sizeof header, room, header.bytes))
        return false;
    if (header.checksum != XXH3_64bits_withSeed(room, header.bytes, offset))
        return damaged(self, "a block's checksum is wrong");
    self->block.size = header.bytes;
    self->block_offset += sizeof header;
    self->next_block_offset = self->block_offset + header.bytes;
    return true;
}

static bool read_item(state_reader *self, item_tag tag, int64_t *number)
{
    if (self->has_failed || (self->consumed_bytes == self->block.size && !read_block(self)))
        return false;
    const char *item = self->block.data + self->consumed_bytes;
    if (self->block.size - self->consumed_bytes < ITEM_HEAD_BYTES || *item != (char)tag)
        return damaged(self, "an item is not of the expected kind");
    memcpy(number, item + 1, sizeof *number);
    self->consumed_bytes += ITEM_HEAD_BYTES;
    return true;
}

static slice read_sized_item(state_reader *self, item_tag tag)
{
    int64_t size = 0;
    if (read_item(self, tag, &size) && (uint64_t)size > self->block.size - self->consumed_bytes)
        damaged(self, "an item passes the end of its block");
    if (self->has_failed)
        return slice_of("");
    slice bytes = {self->block.data + self->consumed_bytes, (size_t)size};
    self->consumed_bytes += bytes.size;
    return bytes;
}

int64_t state_read_int(state_reader *self)
{
    int64_t number = 0;
    read_item(self, ITEM_INT, &number);
    return number;
}

slice state_read_bytes(state_reader *self)
{
    return read_sized_item(self, ITEM_BYTES);
}

batch *state_read_batch(state_reader *self, const schema *fields, arena *memory)
{
    slice bytes = read_sized_item(self, ITEM_BATCH);
    if (self->has_failed)
        return batch_new(fields, 0, memory);
    /* The batch borrows from the frame, and outlives the block. */
    bytes.data = arena_copy(memory, bytes.data, bytes.size);
    frame opened;
    error err;
    batch *rows = frame_open(bytes, &opened, &err)
                      ? frame_decode(&opened, fields, FRAME_TRUSTED, FRAME_NO_LIMIT, memory, &err)
                      : NULL;
    if (rows)
        return rows;
    damaged(self, err.message);
    return batch_new(fields, 0, memory);
}

bool state_reader_check(const state_reader *self, error *err)
{
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

void state_reader_destroy(state_reader **self)
{
    if (!*self)
        return;
    if ((*self)->file)
        (*self)->storage->close((*self)->storage, &(*self)->file);
    buffer_free(&(*self)->block);
    free((*self)->path);
    free(*self);
    *self = NULL;
}

bool state_file_check(disk *storage, const char *path, error *err)
{
    state_reader *file = state_reader_new(storage, path, NULL, UINT32_MAX, err);
    while (file && file->next_block_offset < file->header.file_bytes && read_block(file))
        continue;
    const bool ok = file && state_reader_check(file, err);
    state_reader_destroy(&file);
    return ok;
}

#include "base/spool.h"

#include <endian.h>
#include <inttypes.h>

#define READ_AHEAD_BYTES (256 << 10)

spool spool_make(disk *storage, const char *directory, size_t memory_bytes)
{
    return (spool){.storage = storage, .directory = directory, .memory_bytes = memory_bytes};
}

void spool_clear(spool *self)
{
    if (self->file)
        self->storage->close(self->storage, &self->file);
    if (self->written_bytes > 0)
        buffer_free(&self->tail);
    buffer_free(&self->window);
    self->tail.size = 0;
    self->written_bytes = 0;
    self->has_failed = false;
}

void spool_free(spool *self)
{
    spool_clear(self);
    buffer_free(&self->tail);
}

uint64_t spool_size(const spool *self)
{
    return self->written_bytes + self->tail.size;
}

/* A crash between the two steps leaves an empty file, which the next spool takes over. */
static bool open_file(spool *self, error *err)
{
    char *path = memory_printf("%s/spool", self->directory);
    self->file = self->storage->open(self->storage, path, DISK_CREATE, err);
    const bool ok = self->file && self->storage->remove(self->storage, path, err);
    free(path);
    return ok;
}

void spool_settle(spool *self)
{
    if (self->tail.size < self->memory_bytes)
        return;
    self->has_failed = self->has_failed || (!self->file && !open_file(self, &self->failure)) ||
                       !self->storage->write(self->storage, self->file, self->written_bytes,
                                             buffer_slice(&self->tail), &self->failure);
    self->written_bytes += self->tail.size;
    self->tail.size = 0;
}

bool spool_check(const spool *self, error *err)
{
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

static bool move_window(spool *self, uint64_t offset, size_t size, error *err)
{
    const size_t stored = MIN(MAX(size, READ_AHEAD_BYTES), self->written_bytes - offset);
    self->window.size = 0;
    self->window_offset = offset;
    char *room = buffer_reserve(&self->window, MAX(size, stored));
    if (!self->storage->read(self->storage, self->file, offset, room, stored, err))
        return false;
    self->window.size = stored;
    if (size > stored)
        buffer_append(&self->window, self->tail.data, size - stored);
    return true;
}

bool spool_read(spool *self, uint64_t offset, size_t size, slice *out, error *err)
{
    ASSERT(offset + size <= spool_size(self));
    if (!spool_check(self, err))
        return false;
    if (size == 0 || offset >= self->written_bytes) {
        *out = (slice){size ? self->tail.data + (offset - self->written_bytes) : "", size};
        return true;
    }
    if ((offset < self->window_offset || offset + size > self->window_offset + self->window.size) &&
        !move_window(self, offset, size, err))
        return false;
    *out = (slice){self->window.data + (offset - self->window_offset), size};
    return true;
}

size_t spool_record_begin(buffer *out)
{
    buffer_append(out, &(uint32_t){0}, sizeof(uint32_t));
    return out->size;
}

void spool_record_end(buffer *out, size_t start)
{
    ASSERT(out->size - start <= UINT32_MAX);
    const uint32_t size = htole32((uint32_t)(out->size - start));
    memcpy(out->data + start - sizeof size, &size, sizeof size);
}

bool spool_read_record(spool *self, uint64_t *offset, size_t max_bytes, slice *out, error *err)
{
    const uint64_t left = spool_size(self) - *offset;
    uint32_t size;
    if (left < sizeof size)
        return error_set(err, SQLSTATE_PROTOCOL, "the last record is cut short");
    if (!spool_read(self, *offset, sizeof size, out, err))
        return false;
    memcpy(&size, out->data, sizeof size);
    size = le32toh(size);
    if (size > left - sizeof size)
        return error_set(err, SQLSTATE_PROTOCOL, "the last record is cut short");
    if (size > max_bytes)
        return error_set(err, SQLSTATE_LIMIT, "a record has %" PRIu32 " bytes, and at most %zu fit",
                         size, max_bytes);
    *offset += sizeof size + size;
    return spool_read(self, *offset - size, size, out, err);
}

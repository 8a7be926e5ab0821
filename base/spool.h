/* Bytes that are appended and then read back: in memory while they are few, and otherwise in a file
 * that has no name, so that a crash leaves nothing behind. */
#pragma once

#include "base/disk.h"

typedef struct {
    buffer tail; /* append to this, and then call spool_settle() */

    disk *storage;
    const char *directory;
    size_t memory_bytes;
    disk_file *file;
    uint64_t written_bytes;
    buffer window; /* what was read last */
    uint64_t window_offset;
    bool has_failed;
    error failure;
} spool;

/* Borrows the directory's path. Only one thread may keep spools there. */
spool spool_make(disk *storage, const char *directory, size_t memory_bytes);
void spool_free(spool *self);
/* Empties it, and forgets any failure. */
void spool_clear(spool *self);

uint64_t spool_size(const spool *self);
/* Moves the tail to the file once it has `memory_bytes`. After a failure the contents are lost, and
 * every read fails. */
void spool_settle(spool *self);
bool spool_check(const spool *self, error *err);
/* The result is valid until the next call, or the next append. */
bool spool_read(spool *self, uint64_t offset, size_t size, slice *out, error *err);

/* The same for records, each of which is a four-byte size, little-endian, and that many bytes. */
size_t spool_record_begin(buffer *out);
void spool_record_end(buffer *out, size_t start);
/* Moves `*offset` past the record. Sizes are checked, since they may have come from outside. */
bool spool_read_record(spool *self, uint64_t *offset, size_t max_bytes, slice *out, error *err);

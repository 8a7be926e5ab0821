/* A partition's files as they are now, with a digest of each block, so that two copies can be
 * compared without sending either. Digests are worked out in idle moments, and are handed from one
 * user of the directory to the next, so that a takeover has little to read. */
#pragma once

#include "agent/replicas/change.h"
#include "base/disk.h"

typedef struct {
    char *path;
    uint64_t bytes;
    VECTOR(uint64_t) digests; /* of its first blocks; a file's last block may be short */
    bool is_synced;
    bool is_busy; /* it has changed since the last look */
} listed_file;

/* The fields are for others to read. */
typedef struct {
    disk *storage;
    const char *directory;
    uint64_t block_bytes;
    VECTOR(listed_file) files; /* by path */
    int64_t next_look_us;
    buffer block;
    arena *scratch;
} inventory;

/* Needs the directory's lock. Borrows `directory`, and uses up what was saved. */
inventory *inventory_open(disk *storage, const char *directory, error *err);
/* Syncs the files, and leaves the digests for the next user. Nothing may change afterwards. */
bool inventory_save(inventory *self, error *err);
void inventory_destroy(inventory **self);

/* Forgets the digests, if they are of another size. */
void inventory_set_block_bytes(inventory *self, uint64_t block_bytes);

/* NULL if there is none. Valid until the next change. */
listed_file *inventory_find(const inventory *self, const char *path);
/* After the change was made. */
void inventory_note(inventory *self, const file_change *made);
/* After it failed, and may have been made in part. Fails if a file is missing that should not be.
 */
bool inventory_note_failure(inventory *self, const file_change *tried, error *err);
/* Makes every file and name durable. */
bool inventory_sync(inventory *self, error *err);

/* The result is valid until the next read. At most a block. */
bool inventory_read(inventory *self, const char *path, uint64_t offset, size_t size, slice *out,
                    error *err);
/* Of the first `size` bytes of a block. Adds what it had to read to `*read_bytes`. */
bool inventory_digest(inventory *self, listed_file *file, uint64_t block, size_t size,
                      uint64_t *digest, uint64_t *read_bytes, error *err);
/* Works out a bounded number of the digests that are missing. */
bool inventory_complete(inventory *self, bool *is_complete, error *err);
/* The same for a block of a file that has been left alone lately. Lowers the deadline. Fails if
 * the directory has been removed, which writes to open files do not show. */
bool inventory_step(inventory *self, int64_t now_us, int64_t *deadline_us, error *err);

/* A file as another inventory lists it. */
typedef struct {
    const char *path;
    uint64_t bytes;
    slice digests; /* eight bytes each */
} file_listing;

/* An array, with the digests that are known. */
void inventory_pack(const inventory *self, buffer *out);
bool unpack_file_listing(const msgpack_object *item, arena *memory, file_listing *out, error *err);

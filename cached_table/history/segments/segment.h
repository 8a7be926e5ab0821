/* A file of records in the order of their keys, which never changes, and the folder of such files.
 * A folder's open files and its caches have fixed sizes, however many segments there are. */
#pragma once

#include "base/disk.h"
#include "cached_table/history/segments/block.h"
#include "cached_table/slot_map.h"

typedef struct segment_folder segment_folder;

/* What a checkpoint says of a segment, as it is stored there. */
typedef struct {
    int64_t number, bytes, blocks, records, versions;
    int64_t kind;       /* a record_kind */
    int64_t level;      /* how many merges lie behind it */
    int64_t is_settled; /* it takes no part in further merges */
    record_bounds bounds;
    /* Where most of its records, or of those that it was sifted from, end: in valid time if they
     * are believed, and else in system time. */
    period core;
    /* How many records retention can drop, and the first and last horizon that lets one go. */
    int64_t expiring, first_expiry_us, last_expiry_us;
    int64_t erased_through; /* it has nothing that an erasure with a lower number wants gone */
} segment_facts;
_Static_assert(sizeof(segment_facts) == 22 * sizeof(int64_t), "checkpoints store it as it is");

/* A record that a write has taken back to memory. Readers with a lower stamp still read it here. */
typedef struct {
    uint64_t stamp;
    uint32_t row;
} moved_record;

typedef struct {
    segment_facts facts;
    VECTOR(moved_record) moved;
    slot_map moved_map;
    int64_t moved_versions;

    segment_folder *folder;
    uint32_t references;
    bool is_synced, is_replaced;
    bool is_overdue;     /* history_erase_expired() wants it written again */
    bool is_unlinked;    /* its file has no name, and stays open */
    uint64_t saved_in;   /* the last save that named it, while a checkpoint may; or 0 */
    struct merge *merge; /* that is reading it */

    disk_file *file;
    uint64_t used_at;
    /* From the file's header, once that has been read. */
    schema fields; /* the times, the key, and the other columns */
    uint64_t root_offset, root_bytes, cache_base;
} segment;

/* Copies the path. `key` has the types of the key's columns. */
segment_folder *segment_folder_new(disk *storage, const char *directory, const schema *key);
/* After all its segments have gone. */
void segment_folder_destroy(segment_folder **self);
size_t segment_folder_bytes(const segment_folder *self);
/* From now on a segment that is released leaves its file. */
void segment_folder_keep_files(segment_folder *self);
/* Removes the files of all other segments. */
bool segment_folder_keep_only(segment_folder *self, segment *const *kept, size_t count, error *err);
/* Durably removes the files of replaced segments that this save does not name. Those that are still
 * held can be read until they are released. */
bool segment_folder_scrub(segment_folder *self, uint64_t save, error *err);
/* Makes these files and their names last. A file whose sync fails counts as damaged. */
bool segment_folder_sync(segment_folder *self, segment *const *named, size_t count, error *err);

/* With one reference. The file is removed with the last. */
segment *segment_in_folder(segment_folder *folder, const segment_facts *facts);
segment *segment_retain(segment *self);
void segment_release(segment **self);
size_t segment_memory_bytes(const segment *self);
/* Checks the file's size and header, and learns its columns. Reading does this when it must. */
bool segment_open(segment *self, error *err);

void segment_move(segment *self, uint32_t row, uint64_t stamp);
/* The place of the row in `moved`, or SLOT_NONE. */
uint32_t segment_find_moved(const segment *self, uint32_t row);

/* What an index says of a block of records, or of a page of such entries. */
typedef struct {
    record_bounds bounds;
    int64_t offset, bytes, first_row;
} block_entry;

/* Walks the blocks that may hold a version within the window. Start with the rest zeroed. */
typedef struct {
    segment *source;
    version_box window;
    const key_ref *key; /* or NULL for all */
    uint32_t page, next;
} segment_cursor;

/* After the last, the entry has no bytes. */
bool segment_next(segment_cursor *self, block_entry *entry, error *err);
bool segment_read(segment *self, const block_entry *entry, arena *memory, block *out, error *err);
/* The same through the folder's cache. The block lasts until the next such call. */
block *segment_read_cached(segment *self, const block_entry *entry, error *err);
/* Fails if a column that was decoded made no sense. */
bool segment_check(const segment *self, const block_entry *entry, const block *read, error *err);
/* The rows of a block of records that have the key: from `*first`, and below the result. */
uint32_t block_find_key(block *self, key_ref key, uint32_t *first);

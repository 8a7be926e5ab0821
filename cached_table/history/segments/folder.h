/* What the reader and the writer of segments share. See docs/formats.md. */
#pragma once

#include "cached_table/history/segments/segment.h"

#define SEGMENT_MAGIC "WEIRHIST"
#define SEGMENT_VERSION 1

/* An id and a type follow for each of the table's columns, as four bytes each. */
typedef struct {
    char magic[8];
    uint64_t checksum; /* of the rest and of the columns, seeded with the segment's number */
    uint32_t version, column_count;
    uint64_t root_offset, root_bytes;
} segment_header;

/* An index is a block of these many integers, then each entry's first key, then its last. */
#define ENTRY_COLUMNS ((uint32_t)(sizeof(block_entry) / sizeof(int64_t)))

enum {
    MAX_OPEN_FILES = 128,
    CACHED_INDEXES = 512,
    CACHED_INDEX_BYTES = 16 << 20,
    CACHED_BLOCKS = 32
};

typedef struct {
    int64_t number, offset; /* segments are numbered from 1 */
    arena *memory;
    size_t bytes;
    uint32_t count;
    block_entry *entries;
    key_ref first_keys, last_keys;
} cached_index;

typedef struct {
    int64_t number, offset;
    arena *memory;
    block contents;
} cached_block;

struct segment_folder {
    disk *storage;
    char *directory;
    bool is_made, keeps_files;
    int64_t last_number;
    uint32_t key_count;
    schema index_fields;

    segment *open[MAX_OPEN_FILES];
    VECTOR(segment *) all;
    VECTOR(int64_t) unremoved; /* the numbers of files that could not be removed */
    uint64_t uses, next_cache_base;
    cached_index *indexes; /* both made by the first read */
    cached_block *blocks;
    size_t index_bytes;
    arena *scratch;
};

void segment_folder_evict(segment_folder *self, cached_index *index);
/* Release with free(). */
char *segment_path(const segment_folder *folder, int64_t number);
uint64_t segment_header_checksum(slice header, int64_t number);
void segment_describe_damage(const segment *self, uint64_t offset, const char *reason, error *err);
#define segment_fail(...) (segment_describe_damage(__VA_ARGS__), error_failed())

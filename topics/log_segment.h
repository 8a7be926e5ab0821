/* One file of a commit log: a header, then checksummed entries. See docs/formats.md. */
#pragma once

#include "topics/commit_log.h"

#define SEGMENT_SUFFIX ".log"
#define SEGMENT_DRAFT_SUFFIX ".log.new"
#define SEGMENT_HEADER_BYTES 32

typedef struct {
    char *path;
    log_position first, end;
    uint64_t end_offset;  /* of its records */
    uint64_t event_bytes; /* of its records with events */
    uint64_t live_bytes;  /* of those that are retained */
    bool is_compacted;    /* holds only what was retained, so it cannot be replayed */
} log_segment;

/* These numbers are stored. */
typedef enum {
    ENTRY_RECORD = 1,
    ENTRY_LAST_RECORD = 2, /* of its commit */
    ENTRY_SYNCED = 3,      /* written once all before it had been synced */
    ENTRY_INDEX = 4,
    ENTRY_SEAL = 5, /* ends a full segment; `seq` is the index's offset */
} entry_type;

typedef struct {
    uint32_t checksum; /* of the fields below, and of where the entry lies */
    uint32_t payload_bytes;
    uint64_t payload_checksum;
    uint64_t topic_id;
    uint64_t seq;
    int64_t time_us;
    uint32_t events;
    uint8_t kind;
    uint8_t type;
    uint16_t reserved;
} log_entry;

static inline uint64_t entry_bytes(const log_entry *self)
{
    return sizeof *self + self->payload_bytes;
}

static inline bool entry_is_record(const log_entry *self)
{
    return self->type == ENTRY_RECORD || self->type == ENTRY_LAST_RECORD;
}

log_record entry_record(const log_entry *self, slice payload);

log_segment *log_segment_new(const char *directory, log_position first);
void log_segment_destroy(log_segment **self);
/* Fills *err with SQLSTATE_DAMAGED, and returns false. */
bool log_segment_damaged(const log_segment *self, uint64_t offset, const char *reason, error *err);

/* Gathers entries, and writes them at the end of a file. */
typedef struct {
    disk *storage;
    disk_file *file;
    log_segment *segment;
    uint64_t written_bytes;
    buffer unwritten;
    size_t last_entry_at; /* in `unwritten` */
} segment_writer;

#define SEGMENT_WRITE_BYTES (1 << 20)

static inline uint64_t segment_writer_offset(const segment_writer *self)
{
    return self->written_bytes + self->unwritten.size;
}

/* Starts a draft beside the segment's path. */
bool segment_writer_create(segment_writer *self, disk *storage, log_segment *segment, error *err);
/* Writes and syncs the draft, and renames it. The directory is left to sync. */
bool segment_writer_install(segment_writer *self, error *err);
/* Removes the draft, if it can. */
void segment_writer_discard(segment_writer *self);
void segment_writer_close(segment_writer *self);

/* Returns the entry as it is stored. */
log_entry segment_writer_append(segment_writer *self, entry_type type, const log_record *record);
/* Makes the entry just added, which is still unwritten, the last of its commit. */
void segment_writer_end_commit(segment_writer *self);
void segment_writer_add_synced(segment_writer *self);
void segment_writer_add_seal(segment_writer *self, slice index);
bool segment_writer_write(segment_writer *self, error *err);
/* Writes first. */
bool segment_writer_sync(segment_writer *self, error *err);

/* Reads entries through a window, so that a run of small ones costs one system call. Start with
 * {.storage = ...}. An entry that is bad or passes `limit` is SQLSTATE_DAMAGED. */
typedef struct {
    disk *storage;
    disk_file *file;
    const log_segment *segment;
    uint64_t limit;
    uint64_t window_offset;
    buffer window;
} segment_reader;

bool segment_reader_open(segment_reader *self, const log_segment *segment, uint64_t limit,
                         error *err);
/* Opens a segment found on disk, up to the end of its file, and reads its header into it. */
bool segment_reader_inspect(segment_reader *self, log_segment *segment, error *err);
/* Closes the file. The last payload stays valid. */
void segment_reader_detach(segment_reader *self);
void segment_reader_close(segment_reader *self);

bool segment_read_entry(segment_reader *self, uint64_t offset, log_entry *entry, error *err);
/* The result is valid until the next read. */
bool segment_read_payload(segment_reader *self, uint64_t offset, const log_entry *entry,
                          slice *payload, error *err);
/* Searches for an ENTRY_SYNCED after `offset`, without trusting the bytes between. */
bool segment_find_synced(segment_reader *self, uint64_t offset, bool *found, error *err);

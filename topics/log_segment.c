#include "topics/log_segment.h"

#include <inttypes.h>
#include <xxhash.h>

#define MAGIC "WEIR LOG"
#define FORMAT_VERSION 1
#define FLAG_COMPACTED 1
#define READ_AHEAD_BYTES (32 << 10)
/* In the `topic_id` of an ENTRY_SYNCED, so that a search can find it. Spells "*SYNCED*". */
#define SYNCED_TAG UINT64_C(0x2a4445434e59532a)

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t flags;
    log_position first;
    uint64_t checksum;
} file_header;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "structures are stored as they lie");
_Static_assert(sizeof(file_header) == SEGMENT_HEADER_BYTES && sizeof(log_entry) == 48, "padding");

static uint64_t header_checksum(const file_header *header)
{
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

/* The seed keeps an entry from being valid anywhere but where it was written. */
static uint32_t entry_checksum(const log_entry *entry, const log_segment *segment, uint64_t offset)
{
    size_t skipped = sizeof entry->checksum;
    return (uint32_t)XXH3_64bits_withSeed((const char *)entry + skipped, sizeof *entry - skipped,
                                          (segment->first << 32) + offset);
}

log_record entry_record(const log_entry *self, slice payload)
{
    return (log_record){self->kind,   self->topic_id, self->seq,
                        self->events, self->time_us,  payload};
}

log_segment *log_segment_new(const char *directory, log_position first)
{
    log_segment *self = NEW(log_segment);
    self->path = memory_printf("%s/%020" PRIu64 SEGMENT_SUFFIX, directory, first);
    self->first = self->end = first;
    self->end_offset = SEGMENT_HEADER_BYTES;
    return self;
}

void log_segment_destroy(log_segment **self)
{
    if (!*self)
        return;
    free((*self)->path);
    free(*self);
    *self = NULL;
}

bool log_segment_damaged(const log_segment *self, uint64_t offset, const char *reason, error *err)
{
    return error_set(err, SQLSTATE_DAMAGED,
                     "%s is damaged at offset %" PRIu64 ": %s; restore it from a copy", self->path,
                     offset, reason);
}

static char *draft_path(const log_segment *segment)
{
    int stem_bytes = (int)(strlen(segment->path) - strlen(SEGMENT_SUFFIX));
    return memory_printf("%.*s" SEGMENT_DRAFT_SUFFIX, stem_bytes, segment->path);
}

bool segment_writer_create(segment_writer *self, disk *storage, log_segment *segment, error *err)
{
    char *path = draft_path(segment);
    *self = (segment_writer){.storage = storage,
                             .file = storage->open(storage, path, DISK_CREATE, err),
                             .segment = segment};
    free(path);
    file_header header = {.magic = MAGIC,
                          .version = FORMAT_VERSION,
                          .flags = segment->is_compacted ? FLAG_COMPACTED : 0,
                          .first = segment->first};
    header.checksum = header_checksum(&header);
    buffer_append(&self->unwritten, &header, sizeof header);
    return self->file != NULL;
}

bool segment_writer_install(segment_writer *self, error *err)
{
    char *path = draft_path(self->segment);
    bool ok = segment_writer_sync(self, err) &&
              self->storage->rename(self->storage, path, self->segment->path, err);
    free(path);
    return ok;
}

void segment_writer_discard(segment_writer *self)
{
    char *path = draft_path(self->segment);
    self->storage->remove(self->storage, path, &(error){0});
    free(path);
}

void segment_writer_close(segment_writer *self)
{
    if (self->file)
        self->storage->close(self->storage, &self->file);
    buffer_free(&self->unwritten);
}

log_entry segment_writer_append(segment_writer *self, entry_type type, const log_record *record)
{
    ASSERT(record->payload.size <= UINT32_MAX);
    log_entry entry = {.payload_bytes = (uint32_t)record->payload.size,
                       .payload_checksum = XXH3_64bits(record->payload.data, record->payload.size),
                       .topic_id = record->topic_id,
                       .seq = record->seq,
                       .time_us = record->time_us,
                       .events = record->events,
                       .kind = record->kind,
                       .type = type};
    entry.checksum = entry_checksum(&entry, self->segment, segment_writer_offset(self));
    self->last_entry_at = self->unwritten.size;
    buffer_append(&self->unwritten, &entry, sizeof entry);
    buffer_append(&self->unwritten, record->payload.data, record->payload.size);
    return entry;
}

void segment_writer_end_commit(segment_writer *self)
{
    log_entry entry;
    ASSERT(self->last_entry_at + sizeof entry <= self->unwritten.size);
    char *stored = self->unwritten.data + self->last_entry_at;
    memcpy(&entry, stored, sizeof entry);
    entry.type = ENTRY_LAST_RECORD;
    entry.checksum =
        entry_checksum(&entry, self->segment, self->written_bytes + self->last_entry_at);
    memcpy(stored, &entry, sizeof entry);
}

void segment_writer_add_synced(segment_writer *self)
{
    segment_writer_append(self, ENTRY_SYNCED, &(log_record){.topic_id = SYNCED_TAG});
}

void segment_writer_add_seal(segment_writer *self, slice index)
{
    uint64_t index_offset = segment_writer_offset(self);
    segment_writer_append(self, ENTRY_INDEX,
                          &(log_record){.seq = self->segment->end, .payload = index});
    segment_writer_append(self, ENTRY_SEAL, &(log_record){.seq = index_offset});
}

bool segment_writer_write(segment_writer *self, error *err)
{
    slice bytes = buffer_slice(&self->unwritten);
    bool ok = bytes.size == 0 ||
              self->storage->write(self->storage, self->file, self->written_bytes, bytes, err);
    self->written_bytes += bytes.size;
    self->unwritten.size = 0;
    if (self->unwritten.capacity > 4 * SEGMENT_WRITE_BYTES)
        buffer_free(&self->unwritten);
    return ok;
}

bool segment_writer_sync(segment_writer *self, error *err)
{
    return segment_writer_write(self, err) && self->storage->sync(self->storage, self->file, err);
}

void segment_reader_detach(segment_reader *self)
{
    if (self->file)
        self->storage->close(self->storage, &self->file);
    self->segment = NULL;
    self->window.size = 0;
}

void segment_reader_close(segment_reader *self)
{
    segment_reader_detach(self);
    buffer_free(&self->window);
}

bool segment_reader_open(segment_reader *self, const log_segment *segment, uint64_t limit,
                         error *err)
{
    self->limit = limit;
    if (self->file && self->segment == segment)
        return true;
    segment_reader_detach(self);
    self->segment = segment;
    self->file = self->storage->open(self->storage, segment->path, DISK_READ, err);
    if (!self->file && error_is(err, SQLSTATE_NO_FILE))
        log_segment_damaged(segment, 0, "the file is missing", err);
    return self->file != NULL;
}

static const char *read_window(segment_reader *self, uint64_t offset, size_t size,
                               size_t ahead_bytes, error *err)
{
    if (offset > self->limit || size > self->limit - offset) {
        log_segment_damaged(self->segment, MIN(offset, self->limit), "it ends too soon", err);
        return NULL;
    }
    if (offset < self->window_offset || offset + size > self->window_offset + self->window.size) {
        size_t bytes = MIN(MAX(size, ahead_bytes), self->limit - offset);
        self->window.size = 0;
        if (self->window.capacity > 4 * MAX(bytes, SEGMENT_WRITE_BYTES))
            buffer_free(&self->window);
        char *room = buffer_reserve(&self->window, bytes);
        if (!self->storage->read(self->storage, self->file, offset, room, bytes, err))
            return NULL;
        self->window_offset = offset;
        self->window.size = bytes;
    }
    return self->window.data + (offset - self->window_offset);
}

bool segment_reader_inspect(segment_reader *self, log_segment *segment, error *err)
{
    if (!segment_reader_open(self, segment, 0, err) ||
        !self->storage->size(self->storage, self->file, &self->limit, err))
        return false;
    file_header header;
    const char *bytes = read_window(self, 0, sizeof header, 0, err);
    if (!bytes)
        return false;
    memcpy(&header, bytes, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 ||
        header.checksum != header_checksum(&header))
        return log_segment_damaged(segment, 0, "its header is not that of a log segment", err);
    if (header.version != FORMAT_VERSION)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "%s has format version %u, and this Weir reads version %d; upgrade Weir",
                         segment->path, header.version, FORMAT_VERSION);
    if (header.first != segment->first)
        return log_segment_damaged(segment, 0, "its name does not match its header", err);
    segment->is_compacted = header.flags & FLAG_COMPACTED;
    return true;
}

bool segment_read_entry(segment_reader *self, uint64_t offset, log_entry *entry, error *err)
{
    const char *bytes = read_window(self, offset, sizeof *entry, READ_AHEAD_BYTES, err);
    if (!bytes)
        return false;
    memcpy(entry, bytes, sizeof *entry);
    return entry->checksum == entry_checksum(entry, self->segment, offset) ||
           log_segment_damaged(self->segment, offset, "an entry's checksum is wrong", err);
}

bool segment_read_payload(segment_reader *self, uint64_t offset, const log_entry *entry,
                          slice *payload, error *err)
{
    const char *bytes = read_window(self, offset, entry_bytes(entry), READ_AHEAD_BYTES, err);
    if (!bytes)
        return false;
    *payload = (slice){bytes + sizeof *entry, entry->payload_bytes};
    return entry->payload_checksum == XXH3_64bits(payload->data, payload->size) ||
           log_segment_damaged(self->segment, offset, "a record's checksum is wrong", err);
}

bool segment_find_synced(segment_reader *self, uint64_t offset, bool *found, error *err)
{
    const uint64_t tag = SYNCED_TAG;
    *found = false;
    for (uint64_t at = offset + 1; !*found && at + sizeof(log_entry) <= self->limit; at++) {
        const char *bytes = read_window(self, at, sizeof(log_entry), SEGMENT_WRITE_BYTES, err);
        if (!bytes)
            return false;
        if (memcmp(bytes + offsetof(log_entry, topic_id), &tag, sizeof tag) == 0) {
            log_entry entry;
            memcpy(&entry, bytes, sizeof entry);
            *found = entry.type == ENTRY_SYNCED &&
                     entry.checksum == entry_checksum(&entry, self->segment, at);
        }
    }
    return true;
}

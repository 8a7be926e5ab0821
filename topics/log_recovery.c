/* Opening a log. Everything is checked before anything is changed. */
#include "topics/log_state.h"

#define POSITION_DIGITS 20

/* What a scan keeps of a segment that has no seal. */
typedef struct {
    log_segment *segment;
    log_index index;
    uint64_t file_bytes;
    bool ends_synced; /* no record follows the last ENTRY_SYNCED */
} scan_result;

static bool has_form(const char *name, const char *suffix)
{
    return strspn(name, "0123456789") == POSITION_DIGITS &&
           strcmp(name + POSITION_DIGITS, suffix) == 0;
}

static bool read_index(segment_reader *reader, log_segment *segment, log_index *index, error *err)
{
    log_entry seal, entry;
    slice payload;
    uint64_t seal_offset = MAX(reader->limit, sizeof seal) - sizeof seal;
    if (!segment_read_entry(reader, seal_offset, &seal, err))
        return false;
    if (seal.type != ENTRY_SEAL)
        return log_segment_damaged(segment, seal_offset, "its end is missing", err);
    if (!segment_read_entry(reader, seal.seq, &entry, err) ||
        !segment_read_payload(reader, seal.seq, &entry, &payload, err))
        return false;
    segment->end = entry.seq;
    segment->end_offset = seal.seq;
    return (entry.type == ENTRY_INDEX && log_index_decode(index, segment, payload)) ||
           log_segment_damaged(segment, seal.seq, "its index makes no sense", err);
}

/* A bad entry is a torn tail unless a later entry says that it had been synced. */
static bool is_torn_tail(segment_reader *reader, uint64_t offset, error *err)
{
    bool was_synced;
    return error_is(err, SQLSTATE_DAMAGED) &&
           segment_find_synced(reader, offset, &was_synced, err) && !was_synced;
}

/* Takes whole commits, up to a torn tail or an index. */
static bool scan(segment_reader *reader, scan_result *result, bool *has_index, error *err)
{
    log_segment *segment = result->segment;
    VECTOR(unflushed_record) commit = {0};
    log_position position = segment->end = segment->first;
    uint64_t offset = segment->end_offset = SEGMENT_HEADER_BYTES;
    result->file_bytes = reader->limit;
    result->ends_synced = true;

    bool ok = true;
    for (log_entry entry; offset < reader->limit; offset += entry_bytes(&entry)) {
        slice payload;
        if (!segment_read_entry(reader, offset, &entry, err) ||
            !segment_read_payload(reader, offset, &entry, &payload, err)) {
            ok = is_torn_tail(reader, offset, err);
            break;
        }
        *has_index = entry.type == ENTRY_INDEX;
        if (*has_index)
            break;
        position += entry_is_record(&entry);
        if (entry.events > 0)
            VECTOR_PUSH(commit, (unflushed_record){.topic_id = entry.topic_id,
                                                   .span = span_of_entry(segment, offset, &entry)});
        if (entry.type == ENTRY_RECORD)
            continue;
        VECTOR_EACH (record, commit) {
            log_index_add(&result->index, record->topic_id, record->span);
            segment->event_bytes += record->span.bytes;
        }
        commit.count = 0;
        segment->end = position;
        segment->end_offset = offset + entry_bytes(&entry);
        result->ends_synced = entry.type == ENTRY_SYNCED;
    }
    VECTOR_FREE(commit);
    return ok;
}

static bool scan_last(commit_log *self, scan_result *last, error *err)
{
    bool has_index = false;
    if (!segment_reader_inspect(&self->seeker, last->segment, err) ||
        !scan(&self->seeker, last, &has_index, err))
        return false;
    if (has_index || last->segment->is_compacted)
        return error_set(err, SQLSTATE_DAMAGED,
                         "the log segment after %s is missing; restore it from a copy",
                         last->segment->path);
    return true;
}

/* If `unsealed` is given, a crash may have interrupted the sealing, and the records are scanned. */
static bool load_sealed(commit_log *self, log_segment *segment, log_position next_first,
                        scan_result *unsealed, error *err)
{
    if (!segment_reader_inspect(&self->seeker, segment, err))
        return false;
    log_index index = {0};
    bool ok = read_index(&self->seeker, segment, &index, err);
    if (ok) {
        log_index_add_all(&self->retained, &index);
    } else if (unsealed && !segment->is_compacted && error_is(err, SQLSTATE_DAMAGED)) {
        unsealed->segment = segment;
        segment->event_bytes = 0;
        ok = scan(&self->seeker, unsealed, &(bool){false}, err) &&
             (segment->end == next_first ||
              log_segment_damaged(segment, segment->end_offset, "its last records are missing",
                                  err));
        log_index_add_all(&self->retained, &unsealed->index);
    }
    log_index_clear(&index);
    return ok && (segment->end <= next_first ||
                  log_segment_damaged(segment, 0, "it overlaps the next segment", err));
}

/* Opens the segment for writing after its last whole commit. */
static bool resume(commit_log *self, const scan_result *found, segment_writer *writer, error *err)
{
    disk *storage = self->storage;
    log_segment *segment = found->segment;
    *writer = (segment_writer){.storage = storage,
                               .file = storage->open(storage, segment->path, DISK_UPDATE, err),
                               .segment = segment,
                               .written_bytes = segment->end_offset};
    return writer->file &&
           (found->file_bytes == segment->end_offset ||
            storage->truncate(storage, writer->file, segment->end_offset, err)) &&
           storage->sync(storage, writer->file, err);
}

/* A process that died may have left the seal unwritten, or written but unsynced. */
static bool finish_seal(commit_log *self, const scan_result *unsealed, error *err)
{
    disk *storage = self->storage;
    segment_writer writer = {.storage = storage};
    bool ok;
    if (unsealed->segment) {
        ok = resume(self, unsealed, &writer, err);
        log_seal(&writer, &unsealed->index);
    } else {
        const char *path = self->segments.items[self->segments.count - 2]->path;
        writer.file = storage->open(storage, path, DISK_UPDATE, err);
        ok = writer.file != NULL;
    }
    ok = ok && segment_writer_sync(&writer, err);
    segment_writer_close(&writer);
    return ok;
}

static bool recover_segments(commit_log *self, error *err)
{
    log_segment **segments = self->segments.items;
    size_t count = self->segments.count;
    scan_result last = {.segment = segments[count - 1]}, unsealed = {0};
    bool ok = scan_last(self, &last, err);
    bool may_be_rolling = count > 1 && last.file_bytes == SEGMENT_HEADER_BYTES;
    for (size_t i = 0; ok && i + 1 < count; i++)
        ok = load_sealed(self, segments[i], segments[i + 1]->first,
                         may_be_rolling && i + 2 == count ? &unsealed : NULL, err);
    segment_reader_close(&self->seeker);

    ok = ok && self->storage->sync_directory(self->storage, self->directory, err) &&
         (!may_be_rolling || finish_seal(self, &unsealed, err)) &&
         resume(self, &last, &self->writer, err);
    if (ok && !last.ends_synced) {
        segment_writer_add_synced(&self->writer);
        ok = segment_writer_write(&self->writer, err);
    }
    self->torn_bytes = last.file_bytes - last.segment->end_offset;
    self->end = self->synced_end = last.segment->end;
    self->unsealed = last.index;
    log_index_add_all(&self->retained, &self->unsealed);
    log_index_clear(&unsealed.index);
    return ok;
}

bool log_recover(commit_log *self, error *err)
{
    disk *storage = self->storage;
    arena *memory = arena_new();
    name_list names = {0};
    bool ok = storage->list(storage, self->directory, memory, &names, err);
    VECTOR_EACH (name, names)
        if (has_form(*name, SEGMENT_SUFFIX))
            VECTOR_PUSH(self->segments,
                        log_segment_new(self->directory, strtoull(*name, NULL, 10)));
    ok = ok && (self->segments.count == 0 || recover_segments(self, err));
    VECTOR_EACH (name, names)
        if (ok && has_form(*name, SEGMENT_DRAFT_SUFFIX))
            ok = storage->remove(storage, arena_printf(memory, "%s/%s", self->directory, *name),
                                 err);
    arena_destroy(&memory);
    return ok && (self->segments.count > 0 || log_add_segment(self, &self->writer, err));
}

/* Writing the log. */
#include "topics/log_state.h"

commit_log *commit_log_open(disk *storage, const char *directory, uint64_t segment_bytes,
                            error *err)
{
    commit_log *self = NEW(commit_log);
    self->storage = self->reader.storage = self->seeker.storage = storage;
    self->directory = memory_strdup(directory);
    self->segment_bytes = segment_bytes;
    self->retained.counts_live_bytes = true;
    if (!storage->make_directory(storage, directory, err) || !log_recover(self, err))
        commit_log_destroy(&self);
    return self;
}

void commit_log_destroy(commit_log **destroyed)
{
    commit_log *self = *destroyed;
    if (!self)
        return;
    segment_writer_close(&self->writer);
    segment_reader_close(&self->reader);
    segment_reader_close(&self->seeker);
    log_index_clear(&self->retained);
    log_index_clear(&self->unsealed);
    VECTOR_EACH (segment, self->segments)
        log_segment_destroy(segment);
    VECTOR_FREE(self->segments);
    VECTOR_FREE(self->unflushed);
    free(self->directory);
    free(self);
    *destroyed = NULL;
}

uint64_t commit_log_torn_bytes(const commit_log *self)
{
    return self->torn_bytes;
}

log_position commit_log_end(const commit_log *self)
{
    return self->end;
}

void commit_log_append(commit_log *self, const log_record *record)
{
    self->end++;
    self->is_in_commit = true;
    /* Writing before the record, not after it, leaves it where the commit's end can mark it. */
    if (!self->has_failed && self->writer.unwritten.size >= SEGMENT_WRITE_BYTES)
        self->has_failed = !segment_writer_write(&self->writer, &self->failure);
    if (self->has_failed)
        return;

    uint64_t offset = segment_writer_offset(&self->writer);
    log_entry entry = segment_writer_append(&self->writer, ENTRY_RECORD, record);
    if (record->events > 0)
        VECTOR_PUSH(self->unflushed, (unflushed_record){.topic_id = record->topic_id,
                                                        .span = span_of_entry(self->writer.segment,
                                                                              offset, &entry)});
}

void commit_log_end_commit(commit_log *self)
{
    if (self->is_in_commit && !self->has_failed)
        segment_writer_end_commit(&self->writer);
    self->is_in_commit = false;
}

void commit_log_fail(commit_log *self, const error *cause)
{
    self->has_failed = true;
    self->failure = *cause;
    self->is_in_commit = false;
}

static void show_to_readers(commit_log *self)
{
    log_segment *segment = self->writer.segment;
    segment->end = self->end;
    segment->end_offset = self->writer.written_bytes;
    VECTOR_EACH (record, self->unflushed) {
        segment->event_bytes += record->span.bytes;
        log_index_add(&self->unsealed, record->topic_id, record->span);
        if (!record->is_released)
            log_index_add(&self->retained, record->topic_id, record->span);
        *log_hint_slot(self, record->topic_id, record->span.seq) =
            (log_hint){record->topic_id, record->span.seq, segment, record->span.offset};
    }
    self->unflushed.count = 0;
}

static bool write_out(commit_log *self, bool sync, error *err)
{
    if (!segment_writer_write(&self->writer, err))
        return false;
    if (sync && self->synced_end < self->end) {
        if (!segment_writer_sync(&self->writer, err))
            return false;
        self->synced_end = self->end;
        /* The mark needs no sync of its own: if it is there at all, it is true. */
        segment_writer_add_synced(&self->writer);
        if (!segment_writer_write(&self->writer, err))
            return false;
    }
    show_to_readers(self);
    return true;
}

bool log_add_segment(commit_log *self, segment_writer *writer, error *err)
{
    disk *storage = self->storage;
    log_segment *segment = log_segment_new(self->directory, self->end);
    bool ok = segment_writer_create(writer, storage, segment, err) &&
              segment_writer_install(writer, err) &&
              storage->sync_directory(storage, self->directory, err);
    if (ok) {
        /* Under its new name, for the sake of error messages. */
        storage->close(storage, &writer->file);
        writer->file = storage->open(storage, segment->path, DISK_UPDATE, err);
        ok = writer->file != NULL;
    }
    if (ok) {
        VECTOR_PUSH(self->segments, segment);
    } else {
        segment_writer_close(writer);
        log_segment_destroy(&segment);
    }
    return ok;
}

void log_seal(segment_writer *writer, const log_index *index)
{
    buffer encoded = {0};
    log_index_encode(index, &encoded);
    segment_writer_add_seal(writer, buffer_slice(&encoded));
    buffer_free(&encoded);
}

/* The next segment comes before the seal, so that a seal with nothing after it proves a loss. */
static bool roll(commit_log *self, error *err)
{
    segment_writer next;
    if (!write_out(self, true, err) || !log_add_segment(self, &next, err))
        return false;
    log_seal(&self->writer, &self->unsealed);
    bool ok = segment_writer_sync(&self->writer, err);
    segment_writer_close(&self->writer);
    log_index_clear(&self->unsealed);
    self->writer = next;
    return ok;
}

static bool flush_and_roll(commit_log *self, bool sync, uint64_t roll_at_bytes, error *err)
{
    ASSERT(!self->is_in_commit);
    if (!self->has_failed) {
        bool is_full = self->end > self->writer.segment->first &&
                       segment_writer_offset(&self->writer) >= roll_at_bytes;
        self->has_failed =
            !(is_full ? roll(self, &self->failure) : write_out(self, sync, &self->failure));
    }
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

bool commit_log_flush(commit_log *self, bool sync, error *err)
{
    return flush_and_roll(self, sync, self->segment_bytes, err);
}

bool commit_log_roll(commit_log *self, error *err)
{
    return flush_and_roll(self, true, 0, err);
}

/* Giving back the space of dead records. */
#include "topics/log_state.h"

static bool is_collectable(const commit_log *self, const log_segment *segment,
                           log_position checkpoint)
{
    return segment != self->writer.segment && segment->end <= checkpoint;
}

/* Each rewrite at least halves a segment, so all of them together copy less than it first held. */
static bool is_mostly_dead(const log_segment *segment)
{
    return segment->live_bytes * 2 < segment->end_offset - SEGMENT_HEADER_BYTES;
}

uint64_t commit_log_pinned_bytes(const commit_log *self, log_position checkpoint)
{
    uint64_t bytes = 0;
    VECTOR_EACH (segment, self->segments)
        if (!is_collectable(self, *segment, checkpoint))
            bytes += (*segment)->event_bytes - (*segment)->live_bytes;
    return bytes;
}

static void forget_offsets(commit_log *self)
{
    segment_reader_detach(&self->reader);
    segment_reader_detach(&self->seeker);
    memset(self->hints, 0, sizeof self->hints);
}

static bool is_retained(const commit_log *self, const log_segment *segment, uint64_t offset,
                        const log_entry *entry)
{
    const log_topic *topic = log_index_find(&self->retained, entry->topic_id);
    const log_span *span =
        topic && entry->events > 0 ? log_topic_find_seq(topic, entry->seq) : NULL;
    return span && span->segment == segment && offset >= span->offset && offset < span->end_offset;
}

static bool copy_retained(commit_log *self, log_segment *segment, segment_writer *writer,
                          log_index *index, error *err)
{
    segment_reader *reader = &self->seeker;
    if (!segment_reader_open(reader, segment, segment->end_offset, err))
        return false;
    log_entry entry;
    for (uint64_t at = SEGMENT_HEADER_BYTES; at < segment->end_offset; at += entry_bytes(&entry)) {
        if (!segment_read_entry(reader, at, &entry, err))
            return false;
        if (!is_retained(self, segment, at, &entry))
            continue;
        log_record record = entry_record(&entry, (slice){0});
        if (!segment_read_payload(reader, at, &entry, &record.payload, err))
            return false;
        log_index_add(index, entry.topic_id,
                      span_of_entry(segment, segment_writer_offset(writer), &entry));
        segment_writer_append(writer, ENTRY_RECORD, &record);
        if (writer->unwritten.size >= SEGMENT_WRITE_BYTES && !segment_writer_write(writer, err))
            return false;
    }
    return true;
}

/* The copy takes the segment's name, so a crash leaves one or the other. */
static bool rewrite(commit_log *self, log_segment *segment, error *err)
{
    log_segment compacted = *segment;
    compacted.is_compacted = true;
    compacted.event_bytes = segment->live_bytes;
    segment_writer writer;
    log_index index = {0};
    bool ok = segment_writer_create(&writer, self->storage, &compacted, err) &&
              copy_retained(self, segment, &writer, &index, err);
    if (ok) {
        compacted.end_offset = segment_writer_offset(&writer);
        log_seal(&writer, &index);
        ok = segment_writer_install(&writer, err);
    }
    if (ok) {
        *segment = compacted;
        log_index_replace(&self->retained, &index);
        forget_offsets(self);
    } else {
        segment_writer_discard(&writer);
    }
    segment_writer_close(&writer);
    log_index_clear(&index);
    return ok;
}

static bool remove_segment(commit_log *self, size_t at, error *err)
{
    forget_offsets(self);
    if (!self->storage->remove(self->storage, self->segments.items[at]->path, err) &&
        !error_is(err, SQLSTATE_NO_FILE))
        return false;
    log_segment_destroy(&self->segments.items[at]);
    VECTOR_REMOVE(self->segments, at);
    return true;
}

bool commit_log_collect(commit_log *self, log_position checkpoint, bool *more, error *err)
{
    *more = false;
    if (self->has_failed) {
        *err = self->failure;
        return false;
    }
    log_segment *sparse = NULL;
    size_t count_before = self->segments.count;
    for (size_t i = 0; is_collectable(self, self->segments.items[i], checkpoint);) {
        log_segment *segment = self->segments.items[i];
        if (segment->live_bytes == 0) {
            if (!remove_segment(self, i, err))
                return false;
            continue;
        }
        if (is_mostly_dead(segment)) {
            *more = sparse != NULL;
            sparse = sparse ? sparse : segment;
        }
        i++;
    }
    if (!sparse && self->segments.count == count_before)
        return true;
    return (!sparse || rewrite(self, sparse, err)) &&
           self->storage->sync_directory(self->storage, self->directory, err);
}

bool commit_log_scrub(commit_log *self, log_position *position, log_position checkpoint, error *err)
{
    size_t at = 0;
    while (self->segments.items[at] != self->writer.segment &&
           self->segments.items[at]->end <= *position)
        at++;
    log_segment *segment = self->segments.items[at];
    if (!is_collectable(self, segment, checkpoint)) {
        *position = checkpoint;
        return true;
    }
    *position = segment->end;
    if (segment->is_compacted && segment->live_bytes == segment->event_bytes)
        return true;
    return (segment->live_bytes ? rewrite(self, segment, err) : remove_segment(self, at, err)) &&
           self->storage->sync_directory(self->storage, self->directory, err);
}

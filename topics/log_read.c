/* Reading the log: all records for recovery, or one topic's by number, time or size. */
#include <inttypes.h>

#include "topics/log_state.h"

static bool replay_segment(segment_reader *reader, const log_segment *segment, log_position from,
                           log_position end, log_visitor *visit, void *context, error *err)
{
    if (!segment_reader_open(reader, segment, segment->end_offset, err))
        return false;
    uint64_t offset = SEGMENT_HEADER_BYTES;
    log_entry entry;
    for (log_position at = segment->first; at < end; offset += entry_bytes(&entry)) {
        if (!segment_read_entry(reader, offset, &entry, err))
            return false;
        if (!entry_is_record(&entry) || at++ < from)
            continue;
        log_record record = entry_record(&entry, (slice){0});
        if (!segment_read_payload(reader, offset, &entry, &record.payload, err) ||
            !visit(context, &record, err))
            return false;
    }
    return true;
}

static bool records_are_missing(const commit_log *self, log_position first, log_position end,
                                error *err)
{
    return error_set(err, SQLSTATE_DAMAGED,
                     "the log in %s is missing the segment with records %" PRIu64 " to %" PRIu64
                     ", which recovery needs; restore it from a copy",
                     self->directory, first, end - 1);
}

static bool check_complete(const commit_log *self, log_position from, error *err)
{
    log_position reached = from;
    VECTOR_EACH (each, self->segments) {
        const log_segment *segment = *each;
        if (segment->first > reached)
            return records_are_missing(self, reached, segment->first, err);
        if (segment->end > reached && segment->is_compacted)
            return records_are_missing(self, reached, segment->end, err);
        reached = MAX(reached, segment->end);
    }
    return from <= self->end || records_are_missing(self, self->end, from, err);
}

bool commit_log_replay(commit_log *self, log_position from, log_visitor *visit, void *context,
                       error *err)
{
    /* The visitor may itself use the log. */
    segment_reader reader = {.storage = self->storage};
    log_position end = self->writer.segment->end;
    bool ok = check_complete(self, from, err);
    for (size_t i = 0; ok && i < self->segments.count; i++) {
        const log_segment *segment = self->segments.items[i];
        if (segment->end > from)
            ok =
                replay_segment(&reader, segment, from, MIN(segment->end, end), visit, context, err);
    }
    segment_reader_close(&reader);
    return ok;
}

/* A search through a span, for the first of a topic's records that meets all three bounds. */
typedef struct {
    uint64_t topic_id;
    uint64_t seq;        /* it has an event at or after this */
    int64_t time_us;     /* its time is at least this */
    uint64_t skip_bytes; /* so much of the topic lies before it in the span */
    uint64_t offset;     /* where to start, and then where it is */
    log_entry entry;     /* no events if there is none */
    uint64_t passed_bytes;
} search;

static bool search_span(segment_reader *reader, const log_span *span, search *self, error *err)
{
    if (!segment_reader_open(reader, span->segment, span->end_offset, err))
        return false;
    log_entry *entry = &self->entry;
    self->offset = MAX(self->offset, span->offset);
    for (; self->offset < span->end_offset; self->offset += entry_bytes(entry)) {
        if (!segment_read_entry(reader, self->offset, entry, err))
            return false;
        if (entry->events == 0 || entry->topic_id != self->topic_id)
            continue;
        if (entry->seq + entry->events > self->seq && entry->time_us >= self->time_us &&
            self->passed_bytes >= self->skip_bytes)
            return true;
        self->passed_bytes += entry_bytes(entry);
    }
    /* The index promises a match by number or time, but not by size. */
    entry->events = 0;
    return self->skip_bytes > 0 || log_segment_damaged(span->segment, span->offset,
                                                       "its index and its records disagree", err);
}

bool commit_log_read(commit_log *self, uint64_t topic_id, uint64_t seq, log_record *out, error *err)
{
    *out = (log_record){0};
    const log_topic *topic = log_index_find(&self->retained, topic_id);
    const log_span *span = topic ? log_topic_find_seq(topic, seq) : NULL;
    if (!span)
        return true;

    search found = {.topic_id = topic_id, .seq = seq, .time_us = INT64_MIN};
    const log_hint *hint = log_hint_slot(self, topic_id, seq);
    if (hint->topic_id == topic_id && hint->seq == seq && hint->segment == span->segment &&
        hint->offset < span->end_offset)
        found.offset = hint->offset;
    slice payload;
    if (!search_span(&self->reader, span, &found, err) ||
        !segment_read_payload(&self->reader, found.offset, &found.entry, &payload, err))
        return false;

    *out = entry_record(&found.entry, payload);
    uint64_t next_seq = out->seq + out->events;
    *log_hint_slot(self, topic_id, next_seq) =
        (log_hint){topic_id, next_seq, span->segment, found.offset + entry_bytes(&found.entry)};
    return true;
}

log_extent commit_log_extent(const commit_log *self, uint64_t topic_id)
{
    const log_topic *topic = log_index_find(&self->retained, topic_id);
    return topic ? (log_extent){topic->spans.items[topic->first].seq, topic->bytes}
                 : (log_extent){0};
}

bool commit_log_seek_time(commit_log *self, uint64_t topic_id, int64_t time_us, uint64_t *seq,
                          error *err)
{
    const log_topic *topic = log_index_find(&self->retained, topic_id);
    const log_span *span = topic ? log_topic_find_time(topic, time_us) : NULL;
    *seq = span ? span->seq : UINT64_MAX;
    if (!span || span->first_time_us >= time_us)
        return true;
    search found = {.topic_id = topic_id, .time_us = time_us};
    if (!search_span(&self->seeker, span, &found, err))
        return false;
    *seq = found.entry.seq;
    return true;
}

bool commit_log_seek_size(commit_log *self, uint64_t topic_id, uint64_t bytes, uint64_t *seq,
                          error *err)
{
    *seq = UINT64_MAX;
    const log_topic *topic = log_index_find(&self->retained, topic_id);
    if (!topic)
        return true;
    uint64_t excess_bytes = topic->bytes - MIN(bytes, topic->bytes);
    const log_span *span = &topic->spans.items[topic->first];
    const log_span *end = topic->spans.items + topic->spans.count;
    for (; span < end && span->bytes <= excess_bytes; span++)
        excess_bytes -= span->bytes;

    if (span < end && excess_bytes > 0) {
        /* The record that holds the last excess byte goes too, and may be its span's last. */
        search found = {.topic_id = topic_id, .time_us = INT64_MIN, .skip_bytes = excess_bytes};
        if (!search_span(&self->seeker, span, &found, err))
            return false;
        if (found.entry.events > 0) {
            *seq = found.entry.seq;
            return true;
        }
        span++;
    }
    if (span < end)
        *seq = span->seq;
    return true;
}

bool commit_log_release(commit_log *self, uint64_t topic_id, uint64_t seq, error *err)
{
    VECTOR_EACH (record, self->unflushed)
        record->is_released |= record->topic_id == topic_id && record->span.end_seq <= seq;
    log_index_release(&self->retained, topic_id, seq);
    log_topic *topic = log_index_find(&self->retained, topic_id);
    if (!topic || topic->spans.items[topic->first].seq >= seq)
        return true;

    search found = {.topic_id = topic_id, .seq = seq, .time_us = INT64_MIN};
    if (!search_span(&self->seeker, &topic->spans.items[topic->first], &found, err))
        return false;
    log_index_trim(topic, found.offset, &found.entry, found.passed_bytes);
    return true;
}

void commit_log_release_unknown(commit_log *self,
                                bool (*is_known)(void *context, uint64_t topic_id), void *context)
{
    VECTOR_EACH (record, self->unflushed)
        record->is_released |= !is_known(context, record->topic_id);
    for (size_t i = self->retained.topics.count; i-- > 0;) {
        uint64_t topic_id = self->retained.topics.items[i].id;
        if (!is_known(context, topic_id))
            log_index_release(&self->retained, topic_id, UINT64_MAX);
    }
}

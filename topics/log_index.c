#include "topics/log_index.h"

typedef struct {
    uint64_t topic_id, offset, end_offset, seq, end_seq;
    int64_t first_time_us, last_time_us;
    uint64_t bytes;
} stored_span;

log_span span_of_entry(log_segment *segment, uint64_t offset, const log_entry *entry)
{
    return (log_span){.segment = segment,
                      .offset = offset,
                      .end_offset = offset + entry_bytes(entry),
                      .seq = entry->seq,
                      .end_seq = entry->seq + entry->events,
                      .first_time_us = entry->time_us,
                      .last_time_us = entry->time_us,
                      .bytes = entry_bytes(entry)};
}

void log_index_clear(log_index *self)
{
    VECTOR_EACH (topic, self->topics)
        VECTOR_FREE(topic->spans);
    VECTOR_FREE(self->topics);
}

static size_t topic_place(const log_index *self, uint64_t topic_id)
{
    size_t low = 0, high = self->topics.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (self->topics.items[middle].id < topic_id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

log_topic *log_index_find(const log_index *self, uint64_t topic_id)
{
    size_t at = topic_place(self, topic_id);
    bool is_there = at < self->topics.count && self->topics.items[at].id == topic_id;
    return is_there ? &self->topics.items[at] : NULL;
}

static log_topic *insert_topic(log_index *self, uint64_t topic_id)
{
    size_t at = topic_place(self, topic_id);
    VECTOR_RESERVE(self->topics, self->topics.count + 1);
    log_topic *topic = &self->topics.items[at];
    memmove(topic + 1, topic, (self->topics.count++ - at) * sizeof *topic);
    *topic = (log_topic){.id = topic_id};
    return topic;
}

void log_index_add(log_index *self, uint64_t topic_id, log_span span)
{
    log_topic *topic = log_index_find(self, topic_id);
    log_span *last = topic ? &topic->spans.items[topic->spans.count - 1] : NULL;
    /* Numbers start again only after a topic was forgotten, which the files do not record. */
    if (last && span.seq < last->end_seq) {
        log_index_release(self, topic_id, UINT64_MAX);
        last = NULL;
    }
    if (!last)
        topic = insert_topic(self, topic_id);

    if (last && last->segment == span.segment && span.end_offset - last->offset <= SPAN_BYTES) {
        last->end_offset = span.end_offset;
        last->end_seq = span.end_seq;
        last->last_time_us = span.last_time_us;
        last->bytes += span.bytes;
    } else {
        VECTOR_PUSH(topic->spans, span);
    }
    topic->bytes += span.bytes;
    if (self->counts_live_bytes)
        span.segment->live_bytes += span.bytes;
}

void log_index_add_all(log_index *self, const log_index *later)
{
    VECTOR_EACH (topic, later->topics)
        for (size_t i = topic->first; i < topic->spans.count; i++)
            log_index_add(self, topic->id, topic->spans.items[i]);
}

/* Puts room for `added` spans in the place of `removed` ones. */
static void splice(log_topic *self, size_t at, size_t removed, size_t added)
{
    VECTOR_RESERVE(self->spans, self->spans.count - removed + added);
    memmove(&self->spans.items[at + added], &self->spans.items[at + removed],
            (self->spans.count - at - removed) * sizeof(log_span));
    self->spans.count = self->spans.count - removed + added;
}

void log_index_release(log_index *self, uint64_t topic_id, uint64_t seq)
{
    log_topic *topic = log_index_find(self, topic_id);
    if (!topic)
        return;
    while (topic->first < topic->spans.count && topic->spans.items[topic->first].end_seq <= seq) {
        const log_span *span = &topic->spans.items[topic->first++];
        topic->bytes -= span->bytes;
        if (self->counts_live_bytes)
            span->segment->live_bytes -= span->bytes;
    }
    if (topic->first == topic->spans.count) {
        size_t at = topic - self->topics.items;
        VECTOR_FREE(topic->spans);
        VECTOR_REMOVE(self->topics, at);
    } else if (topic->first > topic->spans.count / 2) {
        splice(topic, 0, topic->first, 0);
        topic->first = 0;
    }
}

void log_index_trim(log_topic *topic, uint64_t offset, const log_entry *entry, uint64_t bytes)
{
    log_span *span = &topic->spans.items[topic->first];
    span->offset = offset;
    span->seq = entry->seq;
    span->first_time_us = entry->time_us;
    span->bytes -= bytes;
    span->segment->live_bytes -= bytes;
    topic->bytes -= bytes;
}

void log_index_replace(log_index *self, const log_index *rewritten)
{
    VECTOR_EACH (fresh, rewritten->topics) {
        const log_span *spans = fresh->spans.items;
        log_topic *topic = log_index_find(self, fresh->id);
        ASSERT(topic);
        size_t at = log_topic_find_seq(topic, spans->seq) - topic->spans.items, end = at;
        while (end < topic->spans.count && topic->spans.items[end].segment == spans->segment)
            end++;
        splice(topic, at, end - at, fresh->spans.count);
        memcpy(&topic->spans.items[at], spans, fresh->spans.count * sizeof *spans);
    }
}

static const log_span *first_reaching(const log_topic *self, uint64_t seq, int64_t time_us)
{
    size_t low = self->first, high = self->spans.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const log_span *span = &self->spans.items[middle];
        if (span->end_seq <= seq || span->last_time_us < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low < self->spans.count ? &self->spans.items[low] : NULL;
}

const log_span *log_topic_find_seq(const log_topic *self, uint64_t seq)
{
    return first_reaching(self, seq, INT64_MIN);
}

const log_span *log_topic_find_time(const log_topic *self, int64_t time_us)
{
    return first_reaching(self, 0, time_us);
}

void log_index_encode(const log_index *self, buffer *out)
{
    VECTOR_EACH (topic, self->topics) {
        VECTOR_EACH (span, topic->spans) {
            stored_span stored = {topic->id,          span->offset,  span->end_offset,
                                  span->seq,          span->end_seq, span->first_time_us,
                                  span->last_time_us, span->bytes};
            buffer_append(out, &stored, sizeof stored);
        }
    }
}

bool log_index_decode(log_index *self, log_segment *segment, slice bytes)
{
    stored_span stored;
    if (bytes.size % sizeof stored != 0)
        return false;
    for (size_t at = 0; at < bytes.size; at += sizeof stored) {
        memcpy(&stored, bytes.data + at, sizeof stored);
        if (stored.offset >= stored.end_offset || stored.end_offset > segment->end_offset ||
            stored.seq >= stored.end_seq)
            return false;
        log_index_add(self, stored.topic_id,
                      (log_span){segment, stored.offset, stored.end_offset, stored.seq,
                                 stored.end_seq, stored.first_time_us, stored.last_time_us,
                                 stored.bytes});
        segment->event_bytes += stored.bytes;
    }
    return true;
}

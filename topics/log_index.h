/* Where each topic's records lie in a commit log. It is sparse: one span stands for all of a
 * topic's records within a stretch of SPAN_BYTES. Does no I/O. */
#pragma once

#include "topics/log_segment.h"

#define SPAN_BYTES (64 << 10)

typedef struct {
    log_segment *segment;
    uint64_t offset, end_offset; /* other topics' records may lie between */
    uint64_t seq, end_seq;
    int64_t first_time_us, last_time_us;
    uint64_t bytes; /* of this topic's entries */
} log_span;

typedef struct {
    uint64_t id;
    uint64_t bytes;
    VECTOR(log_span) spans;
    size_t first; /* the spans before it are released; at least one is not */
} log_topic;

/* All zeros is empty. */
typedef struct {
    VECTOR(log_topic) topics; /* by rising id */
    bool counts_live_bytes;   /* keeps that field of the segments up to date */
} log_index;

log_span span_of_entry(log_segment *segment, uint64_t offset, const log_entry *entry);

void log_index_clear(log_index *self);
/* Valid until the index changes. NULL if it has nothing of the topic. */
log_topic *log_index_find(const log_index *self, uint64_t topic_id);
/* Spans come in the order of the log. */
void log_index_add(log_index *self, uint64_t topic_id, log_span span);
void log_index_add_all(log_index *self, const log_index *later);
/* Drops the spans that end at or before `seq`, and the topic with its last span. */
void log_index_release(log_index *self, uint64_t topic_id, uint64_t seq);
/* Makes the topic's first span start at one of its later records, `bytes` further on. */
void log_index_trim(log_topic *topic, uint64_t offset, const log_entry *entry, uint64_t bytes);
/* Takes the spans of a rewritten segment, which holds the same retained records as before. */
void log_index_replace(log_index *self, const log_index *rewritten);

/* The first span that has an event at or after `seq`, or a record at or after `time_us`; or NULL.
 */
const log_span *log_topic_find_seq(const log_topic *self, uint64_t seq);
const log_span *log_topic_find_time(const log_topic *self, int64_t time_us);

/* For an index of one segment. */
void log_index_encode(const log_index *self, buffer *out);
bool log_index_decode(log_index *self, log_segment *segment, slice bytes);

/* What the files that make up the commit log share. */
#pragma once

#include "topics/log_index.h"

#define LOG_HINTS 1024

/* The topic's record at `seq` lies at this offset or later. Hints spare the readers of recent
 * records, and those who read in order, the search through a span. */
typedef struct {
    uint64_t topic_id, seq;
    const log_segment *segment;
    uint64_t offset;
} log_hint;

typedef struct {
    uint64_t topic_id;
    log_span span;
    bool is_released;
} unflushed_record;

struct commit_log {
    disk *storage;
    char *directory;
    uint64_t segment_bytes, torn_bytes;
    VECTOR(log_segment *) segments; /* in order; the last is being written */
    log_index retained;

    segment_writer writer;
    log_index unsealed; /* of the last segment, released records included */
    VECTOR(unflushed_record) unflushed;
    log_position end, synced_end;
    bool is_in_commit, has_failed;
    error failure;

    segment_reader reader;
    segment_reader seeker; /* apart, so that a seek leaves the last payload valid */
    log_hint hints[LOG_HINTS];
};

static inline log_hint *log_hint_slot(commit_log *self, uint64_t topic_id, uint64_t seq)
{
    uint64_t mixed = (seq + (topic_id << 40)) * UINT64_C(0x9e3779b97f4a7c15);
    return &self->hints[mixed / (UINT64_MAX / LOG_HINTS + 1)];
}

/* Finds the segments, and leaves the writer at the end of the last one. */
bool log_recover(commit_log *self, error *err);
/* Durably adds an empty segment at the log's end, and gives a writer for it. */
bool log_add_segment(commit_log *self, segment_writer *writer, error *err);
/* Adds the index and the seal to what the writer holds. */
void log_seal(segment_writer *writer, const log_index *index);

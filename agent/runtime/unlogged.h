/* A topic's latest frames that are in no log, because recovery can derive them again. They serve
 * the readers who would else go to the log. */
#pragma once

#include "topics/commit_log.h"
#include "topics/state_file.h"

typedef struct {
    VECTOR(log_record) records; /* from `first` on; each owns its payload */
    size_t first;
    size_t bytes;
} unlogged;

void unlogged_free(unlogged *self);
/* Copies the payload. */
void unlogged_add(unlogged *self, log_record record);
/* The record that has event `seq`, or NULL. It lasts until it is released. */
const log_record *unlogged_find(const unlogged *self, uint64_t seq);

/* The first event that is from `time_us` or later, or UINT64_MAX. */
uint64_t unlogged_seek_time(const unlogged *self, int64_t time_us);
/* The first event from which the rest take at most `bytes`. */
uint64_t unlogged_seek_size(const unlogged *self, size_t bytes);
/* Lets go of the records whose events all come before `seq`. */
void unlogged_release(unlogged *self, uint64_t seq);

/* Saves only the records that unlogged_release() would keep for `seq`. */
void unlogged_save(const unlogged *self, uint64_t seq, state_writer *out);
/* Returns the number after the last event that was left out, or 0. */
uint64_t unlogged_load(unlogged *self, uint64_t topic_id, state_reader *in);

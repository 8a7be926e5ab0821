/* Gathers the parts of an input into requests that do not cut a run of a stream's batch_column, so
 * that no other publisher's events come into the middle of one. */
#pragma once

#include "base/row_buffer.h"
#include "topics/input/input.h"

/* A longer run is sent in pieces, as a request has to stay well under max_frame_bytes. */
#define MAX_RUN_BYTES (8 << 20)

typedef struct {
    uint32_t column;
    row_buffer rows;
    rejection_list rejected;
    arena *memory; /* of the rejections */
} run_holder;

run_holder run_holder_make(const schema *fields, uint32_t column);
void run_holder_free(run_holder *self);

/* How many of the events come before their last run, which the next part may continue. */
uint32_t run_holder_find_last(const run_holder *self, const input_part *events);
/* Whether the events start with another value than the one that is held. */
bool run_holder_ends_at(const run_holder *self, const input_part *events);
bool run_holder_is_full(const run_holder *self);

void run_holder_add(run_holder *self, const input_part *events);
/* All that is held, until run_holder_clear(). */
input_part run_holder_events(const run_holder *self, arena *scratch);
void run_holder_clear(run_holder *self);

/* Lets a query skip the retained events of a stream that cannot match.
 *
 * Events are summed up in zones of whole batches. A zone has the range of its event times and, for
 * each index that was asked for, a Bloom filter of the indexed columns. A zone that is older than
 * an index gets its filter later, from the log, and until then is read. */
#pragma once

#include "base/relation.h"
#include "sql/plan/plan.h"
#include "topics/state_file.h"

typedef struct event_index event_index;

event_index *event_index_new(const relation *stream);
void event_index_destroy(event_index **self);
/* Follows added and dropped indexes. */
void event_index_redefine(event_index *self, const relation *stream);
size_t event_index_bytes(const event_index *self);

/* Takes the stream's next batch. */
void event_index_add(event_index *self, const batch *rows, arena *memory);
/* Forgets the events before `seq`. */
void event_index_release(event_index *self, uint64_t seq);

/* Whether some zone lacks a filter. If so, give event_index_fill() each retained batch from `first`
 * up to `end`, and call event_index_filled(). */
bool event_index_find_unfilled(event_index *self, uint64_t *first_seq, uint64_t *end_seq);
void event_index_fill(event_index *self, const batch *rows, arena *memory);
void event_index_filled(event_index *self);

/* What a plan's filters ask of every event of one input. */
typedef struct {
    int64_t earliest_us, latest_us;
    schema equal_fields;
    column *equal_values; /* of one row each */
} event_wish;

event_wish event_wish_of(const plan *source, uint32_t input, int64_t now_us, arena *memory);

/* The first event at or after `seq`, which starts a batch, that may be wanted. */
uint64_t event_index_skip(const event_index *self, const event_wish *wish, uint64_t seq);

void event_index_save(const event_index *self, state_writer *out);
void event_index_load(event_index *self, state_reader *in);

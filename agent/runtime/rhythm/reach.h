/* Which valid times of which inputs each interval of a RHYTHM view reads. Does no I/O.
 *
 * The answer is in the interval's plan, so it is exact for any bounds that a query can have, and
 * they need not rise with the interval. To spare the planning, it keeps the exact reads of recent
 * intervals, and for each block of intervals the hull of theirs. */
#pragma once

#include "base/span_set.h"
#include "sql/plan/plan.h"
#include "topics/state_file.h"

typedef struct reach reach;

/* Borrows the view. Inputs are numbered by their place in `input_ids`, which it copies. */
reach *reach_new(const relation *view, ruler marks, const uint64_t *input_ids, size_t input_count);
void reach_destroy(reach **self);

/* From a plan that has been made anyway. One that is NULL, as planning failed, reads nothing. */
void reach_learn(reach *self, int64_t number, const plan *query);
/* Adds to `found` the first of the `intervals` whose reads overlap `touched`, which has a set for
 * each input. Does a bounded amount of work, and returns the first interval that it has left. */
int64_t reach_find(reach *self, span intervals, const span_set *touched, span_set *found);

size_t reach_bytes(const reach *self);
void reach_save(const reach *self, state_writer *out);
void reach_load(reach *self, state_reader *in);

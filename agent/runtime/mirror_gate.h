/* Promise 7: a join at an event's own time waits until the mirror has reached that time.
 *
 * A gate stands before one stream input of a plan. What it admits depends only on the batch and on
 * how far the mirrors are, which is logged, so a replay turns back the same batches. */
#pragma once

#include "agent/runtime/partition.h"

/* NULL if the input is joined to no mirror's history. Lives in `memory`, and borrows the plan. */
mirror_gate *mirror_gate_new(const partition *home, const plan *source, uint32_t input,
                             arena *memory);

/* Whether the batch, in any schema of its stream, may go in now. NULL admits all. */
bool mirror_gate_admits(mirror_gate *self, const batch *rows, arena *scratch);

/* The mirror for which the last batch was turned back, while it is still short of `*time_us`; or
 * NULL. This is not stored, so it may spare an attempt but must decide nothing that is logged. */
const topic *mirror_gate_awaited(const mirror_gate *self, int64_t *time_us);
/* The same for any input of a view. */
const topic *view_awaited_mirror(const view *reader, int64_t *time_us);
/* "mirror m to reach T". */
void mirror_gate_describe(const topic *mirror, int64_t time_us, buffer *out);

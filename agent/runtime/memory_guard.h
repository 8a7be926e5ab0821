/* Keeps the tables and views of an agent's partitions within max_memory_bytes. Each counts its own,
 * and hears of the others' with a short delay.
 *
 * Past the limit, the largest view that is still growing is paused: it stops taking events, which
 * wait for it in the log. The rest may then use a tenth more before the next is paused, so that one
 * runaway does not stop its neighbours. Tables that cannot be given room refuse new rows. Paused
 * views go on by themselves once there is room again. */
#pragma once

#include "agent/runtime/partition.h"

/* Between commits: measures, and pauses or resumes views. */
void memory_guard_step(partition *self);

/* Whether rows may be added to this table or cached copy. Streams always take events. */
bool memory_has_room(const partition *self, const topic *target, error *err);

/* Whether a query may go on with that much state. A tenth of the limit is always allowed. */
bool memory_fits_query(const partition *self, size_t state_bytes, error *err);
/* The same for the writes that all open transactions have buffered. */
bool memory_fits_transactions(const partition *self, error *err);

/* What the view holds, with its table if it has one. */
size_t memory_of_view(const view *subject);
/* Says why the view is paused. */
void memory_explain_pause(const view *paused, error *err);

/* Lets go of a topic's old events, but never of those that a view has yet to log, or a sink to
 * commit (promise 4). */
#pragma once

#include "agent/runtime/partition.h"

/* Between commits. */
void retention_apply(partition *self, topic *target);

/* The same for the frames that are only in memory, of which a topic keeps a few megabytes. */
void retention_trim_unlogged(partition *self, topic *target);
/* Whether events may be written to the topic now. They may not while it, or a view of it in this
 * partition, is over its retention_bytes because another view or a sink lags, or is a
 * CTable whose trigger is too far behind. */
bool retention_has_room(partition *self, topic *target, error *err);
/* The first event that some view or sink has yet to take; or the head. */
uint64_t retention_first_needed(const partition *self, const topic *target);

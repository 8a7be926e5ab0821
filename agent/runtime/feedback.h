/* How the topics of a partition lead to each other, and where that makes batching matter. */
#pragma once

#include "agent/runtime/partition.h"

typedef VECTOR(topic *) topic_list;

/* Adds the topic and all in this partition whose batches lead to its batches, through views. */
void feedback_add_ancestors(const partition *self, topic *from, topic_list *found);

/* Where a stream is joined to a table that the same events also write, or reaches an operator such
 * as a union by both sides, the result would depend on the batch that an event came in. So it would
 * where a trigger and a view each take the events, and one reads what the other writes. This marks
 * such streams `row_at_a_time` (promise 5). */
void feedback_mark(partition *self);

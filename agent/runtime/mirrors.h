/* What a partition knows of its sources, and of whether their mirrors may be read. */
#pragma once

#include "agent/runtime/partition.h"

bool topic_is_own_mirror(const topic *self);

/* Empty before the source's first commit. */
slice source_position(const partition *self, uint64_t source_id);
void source_set_position(partition *self, uint64_t source_id, slice position);
/* Its live mirrors have all changes up to that time. */
void source_reach(partition *self, uint64_t source_id, int64_t time_us);
/* Forgets the sources that have left the catalog; all of them, if there is none. */
void sources_forget_dropped(partition *self);
void sources_save(const partition *self, state_writer *out);
void sources_load(partition *self, state_reader *in);
/* After a flush. Copies of a source's mirrors move together, so each must hear at once that a
 * commit had nothing for it, and not only from the next heartbeat. */
void sources_publish_heads(partition *self);

/* The mirror that is not live and keeps this table from being read: itself, or one that its view
 * needs before it can start. The copy of a mirror counts until it is loaded. NULL if there is none.
 */
const topic *mirror_in_the_way(const partition *self, const topic *table);
/* Fails with the reason if the topic is a mirror that has stopped. */
bool mirror_check_not_stopped(const topic *self, error *err);

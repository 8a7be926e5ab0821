/* A query's own copy, in memory, of the versions that it probes in another agent's history. */
#pragma once

#include "agent/runtime/feed.h"
#include "cached_table/history/history.h"

typedef struct history_copy history_copy;

history_copy *history_copy_new(const partition *home, const relation *timeline);
void history_copy_destroy(history_copy **self);

/* Takes the feed's last delivery: part of a snapshot with all the timeline's columns, or revisions.
 */
bool history_copy_take(history_copy *self, feed *source, const delivery *next, arena *memory,
                       error *err);
/* Whether it has the snapshot, and whole commits after it. */
bool history_copy_is_whole(const history_copy *self);
/* The same from the time it is first whole. */
history *history_copy_versions(const history_copy *self);

/* A query's own copy, in memory, of the versions that it probes in another agent's history. */
#pragma once

#include "agent/runtime/feed.h"

typedef struct history_copy history_copy;

history_copy *history_copy_new(const partition *home, const relation *timeline);
void history_copy_destroy(history_copy **self);

/* Takes the feed's last delivery: part of a snapshot, with all the timeline's columns. */
bool history_copy_take(history_copy *self, feed *source, const delivery *next, arena *memory,
                       error *err);
/* To be probed once the snapshot has ended. */
history *history_copy_versions(const history_copy *self);

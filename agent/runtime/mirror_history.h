/* Turns a source's steps for a mirror with history into edits, each valid from its time upstream.
 *
 * Two rules bend that time. It is after all that the mirror had reached, so what a join has read
 * stands. And it is not after the commit, so the rows that are valid now are the source's. */
#pragma once

#include "agent/runtime/partition.h"

/* One mirror, for the length of one commit. */
typedef struct {
    partition *home;
    topic *mirror;
    int64_t latest_us; /* no further change is valid before it */
    bool is_replacing;
    int64_t replaced_at_us; /* as the source gave it */
} mirror_history;

mirror_history mirror_history_begin(partition *home, topic *mirror);
/* `rows` are those of the step, and like `unchanged` are not in the scratch arena. */
bool mirror_history_write(mirror_history *self, const mirror_step *step, const batch *rows,
                          const bool *unchanged, error *err);
void mirror_history_replace(mirror_history *self, const mirror_step *step);
void mirror_history_end(mirror_history *self);

/* Copies segments into new ones, a slice at a time, without what has been moved or erased or has
 * expired. Until it is done the history goes on with the old ones. */
#pragma once

#include "cached_table/history/history.h"
#include "cached_table/history/segments/segment.h"

#define MERGE_INPUTS 4

typedef struct merge merge;

typedef struct {
    segment *inputs[MERGE_INPUTS];
    uint32_t count;
    segment_facts result; /* its kind, level, core and whether it is settled */
    /* Records that lie within this, on the axis of `core`, go to a settled segment of their own.
     * It is empty if none do. */
    period near;
} merge_plan;

merge *merge_new(history *owner, const merge_plan *plan);
/* An unfinished merge leaves no trace. */
void merge_destroy(merge **self);
int64_t merge_level(const merge *self);
/* The last step puts the results in the place of the inputs. */
bool merge_step(merge *self, bool *is_done, error *err);
/* A write has taken this believed record from an input, perhaps after it was copied. */
void merge_note_move(merge *self, key_ref key, const record_times *times);

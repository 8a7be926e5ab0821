/* A transaction's own version of the keys that it has written in one CTable.
 *
 * A key is *covered* before its first write, by copying what the snapshot has of it. From then on
 * the shadow speaks for that key, and the stored table for all the others. So a write meets the
 * same rules here as it would there, and costs no more than the rows that it touches. */
#pragma once

#include "agent/runtime/transaction/pin.h"
#include "agent/runtime/writes.h"

typedef struct shadow shadow;

shadow *shadow_new(const partition *home, const topic *table);
void shadow_destroy(shadow **self);
size_t shadow_bytes(const shadow *self);

/* What undoes a write. */
typedef struct {
    const batch *keys;     /* all that it touches, each once */
    const batch *new_keys; /* those that it covered */
    batch_list before;     /* what the shadow had of the others */
} shadow_mark;

/* Covers the keys of some rows. `stored` is of the timeline if the table has one. A history's
 * present is at `time_us`, here and below. The mark lives in `memory`, and is valid even after a
 * failure. */
bool shadow_cover(shadow *self, const pin *stored, const batch *rows, int64_t time_us,
                  arena *memory, shadow_mark *mark, error *err);
/* Marks are undone from the newest back. */
void shadow_undo(shadow *self, const shadow_mark *mark, int64_t time_us);

/* Writes rows, or a history's edits, whose keys are covered. `*changes` is what changed, or the
 * revisions; it may be NULL. */
bool shadow_write(shadow *self, const batch *rows, edit_rules rules, int64_t time_us, arena *memory,
                  const batch **changes, uint64_t *written, error *err);
/* The present rows with the keys of these, in their order. */
batch *shadow_rows_of(const shadow *self, const batch *rows, arena *memory);

/* The shadow as it is now. It does not see later writes, and may outlive the shadow. */
typedef struct {
    relation *table;
    ctable_index *key_index;
    ctable_snapshot *keys;
    pin content; /* has no references, definition or position */
} shadow_view;

shadow_view shadow_view_open(shadow *self);
void shadow_view_close(shadow_view *self);
/* Lists the rows, which have the table's key, that the shadow does not cover. */
uint32_t shadow_view_uncovered(const shadow_view *self, const batch *rows, arena *memory,
                               uint32_t **uncovered);

/* Turns the versions that scans, look-ups and edits find into batches. */
#pragma once

#include "cached_table/history/store.h"

/* What a version must overlap. Later ends of belief are hidden from a snapshot, so for it all later
 * system times are its own. */
version_box window_of(const history_snapshot *from, period valid, period system);

/* Versions that are on their way into a batch. */
typedef struct {
    const tuple **tuples;
    version_box *boxes;
    uint32_t count;
} version_list;

version_list version_list_of(size_t room, arena *memory);
/* A belief that ends after `as_of_us` is given as open. */
batch *history_unpack(const history *self, const version_list *versions, const schema *fields,
                      int64_t as_of_us, arena *memory);

version_box box_of_hit(const block_hits *hits, uint32_t at);
/* Appends all but the columns of the periods, which fill_periods() makes from the boxes. */
bool gather_hits(gather *out, version_box *boxes, const segment *source, const block_hits *hits,
                 arena *scratch, error *err);
void fill_periods(batch *rows, const version_box *boxes, int64_t as_of_us, arena *memory);

/* The key's version at a point of both axes, as one row or none. NULL on failure. */
batch *history_look_up(const history_snapshot *from, key_ref key, uint32_t tag, version_box point,
                       const schema *fields, arena *memory, error *err);

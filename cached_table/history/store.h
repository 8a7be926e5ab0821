/* What the files of a history share. A record is in exactly one place for each reader: in memory or
 * in one segment. Which versions a snapshot sees follows from system time alone, so records may
 * move between those places at any moment, even in an open commit. */
#pragma once

#include "cached_table/history/history.h"
#include "cached_table/history/key_list.h"
#include "cached_table/history/recent.h"

typedef struct {
    uint32_t slot;
    record_times times;
} undo_entry;

struct history {
    relation *timeline;
    schema columns, key_columns; /* the table's; the second owns its array */
    size_t recent_limit_bytes;
    uint32_t references;
    arena *scratch;

    recent *recent;
    VECTOR(uint64_t) snapshot_stamps; /* rising */
    int64_t system_time_us, horizon_us;

    /* The open commit. */
    bool is_open, has_changed, is_settled;
    int64_t now_us;
    VECTOR(undo_entry) undo;
    key_list *kept_keys; /* since history_mark() */
    history_filter sweep_filter;
    history_scan *sweep;

    /* The answer of history_next_change() for any time in here is its end. */
    period quiet;
};

struct history_snapshot {
    history *owner;
    uint32_t references;
    uint64_t stamp;
    int64_t system_time_us, horizon_us;
};

/* The newest state, the open commit's too. It holds nothing, so it lasts until the next change. */
history_snapshot history_newest(history *self);
/* The same as a real snapshot. */
history_snapshot *history_snapshot_newest(history *self);
/* The stamp of the newest snapshot, or 0. */
uint64_t history_needed_stamp(const history *self);
/* The key columns among those of a batch. */
key_ref history_keys_of(const history *self, const batch *rows, arena *memory);
void history_end_sweep(history *self);

/* Versions that are on their way into a batch. */
typedef struct {
    const tuple **tuples;
    version_box *boxes;
    uint32_t count;
} version_list;

batch *history_unpack(const history *self, const version_list *versions, const schema *fields,
                      int64_t as_of_us, arena *memory);

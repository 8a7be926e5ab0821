/* What the files of a history share. A record is in exactly one place for each reader: in memory or
 * in one segment. Which versions a snapshot sees follows from system time alone, so records may
 * move between those places at any moment, even in an open commit. */
#pragma once

#include "cached_table/history/history.h"
#include "cached_table/history/key_list.h"
#include "cached_table/history/merge.h"
#include "cached_table/history/recent.h"
#include "cached_table/history/segments/writer.h"

#define MAX_LEVELS 32

/* The segments of one moment. It does not change once it is shared. */
typedef struct {
    uint32_t references;
    VECTOR(segment *) segments;
    version_box believed; /* holds every version in them that is still believed */
} shelf;

typedef struct {
    segment *source;
    uint32_t row, slot;
    record_times times;
} recalled_record;

typedef struct {
    uint32_t slot;
    record_times times;
} undo_entry;

struct history {
    relation *timeline;
    schema columns, key_columns; /* the table's; the second owns its array */
    size_t recent_limit_bytes;
    uint32_t flush_records; /* in a full flush; the sizes of blocks and merges follow from it */
    bool expires_all_past;
    uint32_t references;
    arena *scratch, *block_memory;

    recent *recent;
    segment_folder *folder;
    shelf *shelf;
    key_list *erased;                 /* keys that a segment may still hold */
    VECTOR(uint64_t) snapshot_stamps; /* rising */
    int64_t system_time_us, horizon_us;

    /* The open commit. */
    bool is_open, has_changed, is_settled;
    int64_t now_us;
    VECTOR(undo_entry) undo;
    key_list *kept_keys; /* since history_mark() */
    history_filter sweep_filter;
    history_scan *sweep;
    VECTOR(recalled_record) recalled; /* for the edit in hand */
    size_t retired_before_recall, retired_bytes_before_recall;

    /* Upkeep and checkpoints. */
    VECTOR(merge *) merges; /* the last is worked on */
    int64_t expired_through_us;
    uint32_t expiry_slot;
    VECTOR(segment *) saved; /* that a checkpoint may name */
    uint64_t saves;

    /* The answer of history_next_change() for any time in here is its end. */
    period quiet;
};

struct history_snapshot {
    history *owner;
    uint32_t references;
    uint64_t stamp;
    int64_t system_time_us, horizon_us;
    shelf *shelf;
    key_list *erased;
    uint64_t erased_end;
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

shelf *shelf_new(void);
shelf *shelf_retain(shelf *self);
void shelf_release(shelf **self);
void shelf_add(shelf *self, segment *added);
/* Makes a new shelf, without the segments that are replaced and with those that are not NULL. */
void history_reshelve(history *self, segment *const *added, size_t count);

/* The versions of one block that a reader wants and sees: each is the first or last of a record. */
typedef struct {
    block_entry entry;
    block *read; /* with its times decoded if there are any hits */
    uint32_t count;
    uint32_t rows[2 * BLOCK_MAX_ROWS];
    bool is_last[2 * BLOCK_MAX_ROWS];
} block_hits;

/* Reads the cursor's next block into `memory`, or through the cache if that is NULL. After the
 * last, `read` is NULL. */
bool history_next_hits(const history_snapshot *from, segment_cursor *cursor, arena *memory,
                       block_hits *hits, error *err);
/* One of the table's columns, or its default if the block is older than it. */
column block_field(block *self, const field *wanted, arena *memory);

/* Whether a segment may hold a believed version in that period. */
static inline bool history_may_recall(const history *self, period valid)
{
    return !period_is_empty(valid) && period_overlaps(self->shelf->believed.valid, valid);
}

/* Copies the key's believed records that overlap the period to memory, until history_end_recall().
 * They stay there if the edit has changed anything. */
bool history_recall(history *self, key_ref key, uint32_t tag, period valid, uint32_t *key_slot,
                    error *err);
void history_end_recall(history *self, key_ref key, bool has_changed);
/* Ends the period at the first start after `after_us` of one of the key's versions in segments. */
bool history_find_next_start(history *self, key_ref key, int64_t after_us, period *within,
                             error *err);

/* For a segment with the table's columns as they are now. */
segment_plan history_plan_segment(const history *self, arena *memory);
bool history_flush(history *self, error *err);
void history_drop_merges(history *self);

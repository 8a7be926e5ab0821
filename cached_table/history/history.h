/* Every version of a CTable's rows, with when it was valid and when it was believed.
 *
 * At any system time a key's versions do not overlap in valid time. A write never changes a
 * version: it ends the belief in those it touches, and adds what is left of them and what is new.
 * These steps are the revisions: rows of the timeline (base/relation.h), with signs.
 *
 * Recent versions and current ones are in memory, and the rest in segment files that never change.
 * A history is as durable as its partition: history_save() goes into the checkpoint, the revisions
 * go into the log, and files that the checkpoint does not name are removed on loading.
 *
 * It belongs to one thread. Batches that come out borrow nothing from it. A function fails, unless
 * it says more, only if a file cannot be read or written; damage is SQLSTATE_DAMAGED. */
#pragma once

#include "base/period.h"
#include "cached_table/ctable.h"
#include "topics/state_file.h"

typedef struct history history;
typedef struct history_snapshot history_snapshot;
typedef struct history_scan history_scan;

typedef struct {
    disk *storage;
    const char *directory; /* its own; made when it is first needed */
    size_t recent_bytes;   /* of versions in memory, past which they go to a segment */
    /* Retention drops versions that are no longer believed, and those that a write without a period
     * replaced. With this, for a mirror, it also drops any other whose valid time has passed. */
    bool expires_all_past;
} history_options;

/* Empty, and touches no file. Retains the timeline's definition, whose options it follows.
 * Snapshots and scans keep a destroyed history alive until they go. */
history *history_new(const relation *timeline, const history_options *options);
void history_destroy(history **self);
/* Between commits. Rewrites nothing: older versions have an added column's default. */
void history_alter(history *self, const relation *timeline);

typedef struct {
    uint64_t versions, segments, disk_bytes;
    size_t memory_bytes;
} history_stats;

/* Walks the segments and the caches. */
history_stats history_statistics(const history *self);
/* Of the last commit that changed it, or TIME_MIN. */
int64_t history_system_time(const history *self);
/* Answers as of an earlier system time may lack versions. */
int64_t history_horizon(const history *self);

/* Starts a commit, at a system time after that of every earlier change. A version that one commit
 * both adds and ends leaves no trace. */
void history_begin(history *self, int64_t system_time_us);

typedef struct {
    /* CONFLICT_FAIL and CONFLICT_SKIP hold where the key has any version within the period. */
    conflict_rule on_conflict;
    /* For each of the table's columns, whether each version within the period keeps its value. */
    const bool *unchanged;
    /* An open end of an insert stops where the key's next later version starts. */
    bool ends_at_next;
} edit_rules;

typedef struct {
    batch *revisions;         /* NULL if nothing changed */
    uint32_t written;         /* edits that were not skipped, and deletes that found a version */
    uint32_t replaced_recent; /* inserts that replaced all of a version of `recent_since_us` on */
} edit_result;

/* Applies edits in order: rows of the timeline's schema, whose _system_from is ignored. An insert
 * replaces its key's period and keeps the rest; a delete needs only the key, and clears the period.
 * A NULL _valid_from is the system time; a period that is then empty does nothing. An insert whose
 * values the key has throughout its period changes nothing. In the revisions, a version that gives
 * way to one with the same start is an update. After a failure the commit must be rolled back. */
bool history_edit(history *self, const batch *edits, edit_rules rules, int64_t recent_since_us,
                  arena *memory, edit_result *result, error *err);
/* Repeats revisions that history_edit() gave, for recovery. An insert keeps an earlier
 * _system_from, so that a copy can be filled. */
bool history_apply(history *self, const batch *revisions, error *err);
void history_commit(history *self);
/* Only before history_settle(). */
void history_rollback(history *self);
/* Says that the open commit will not be rolled back, so that a large one may go to disk. */
bool history_settle(history *self, error *err);

/* "Replace all contents" within a period, in the open commit: after history_mark(), edit every key
 * that is to stay, then call history_sweep() until its revisions are NULL. */
void history_mark(history *self, period valid);
bool history_sweep(history *self, arena *memory, batch **revisions, error *err);

/* The first valid time after `after_us` at which a believed version starts or ends, or TIME_MAX.
 * Cheap when it is asked again. */
bool history_next_change(history *self, int64_t after_us, int64_t *time_us, error *err);

/* The versions as of the last history_commit(). Cheap, and holds up neither writes nor upkeep. */
history_snapshot *history_snapshot_new(history *self);
void history_snapshot_destroy(history_snapshot **self);

typedef struct {
    period valid, system; /* a version must overlap both */
    bool is_latest;       /* in place of `system`: only what is still believed */
    const column *key;    /* one row of each of the table's key columns; or NULL for all keys */
    /* Only the believed versions that start or end within `valid`. */
    bool only_edges;
} history_filter;

/* Gives exactly the versions that pass, in no set order, with the columns that `fields` names by
 * id: any of the timeline's, and _system_to. Borrows its arguments. */
history_scan *history_scan_new(history_snapshot *from, const history_filter *filter,
                               const schema *fields);
void history_scan_destroy(history_scan **self);
/* Does a bounded amount of work, so a batch may be empty. `*rows` is NULL after the last. */
bool history_scan_next(history_scan *self, arena *memory, batch **rows, error *err);

/* For each row of the keys, the version that is valid at that row's time, if there is one: by key
 * row. `from` is NULL for the newest versions, the open commit's too. `system_time_us` is TIME_MAX
 * for what is still believed. A NULL in a key or a time matches nothing. */
bool history_probe(history *self, const history_snapshot *from, int64_t system_time_us,
                   const column *keys, const column *valid_times, uint32_t key_rows,
                   const schema *fields, arena *memory, ctable_matches *out, error *err);
/* The same for the newest versions of the keys of some rows, at one valid time. As in an edit, a
 * NULL in a key equals NULL. */
bool history_find(history *self, const batch *rows, int64_t time_us, const schema *fields,
                  arena *memory, ctable_matches *out, error *err);

/* Between commits: all versions of these keys are gone for new readers at once, whatever the system
 * time. They leave the files in history_maintain(). */
void history_erase(history *self, const column *keys, uint32_t key_rows);
/* The same for what retention has let go, which no reader can find in order to erase it. */
void history_erase_expired(history *self);
/* Whether a file that the next checkpoint would name still holds something erased. */
bool history_is_erasing(const history *self);

/* Between commits, a few milliseconds of upkeep: writing out, merging, erasing, and dropping what
 * history_retention lets go. `*is_busy` says that there is more. */
bool history_maintain(history *self, int64_t now_us, bool *is_busy, error *err);
/* The bytes of files that only a new checkpoint can free. */
uint64_t history_waste_bytes(const history *self);

/* Between commits: writes all that a checkpoint needs, and syncs the files that it names. */
bool history_save(history *self, state_writer *out, error *err);
/* That checkpoint has replaced the last one, whose files may now go. */
void history_saved(history *self);
/* Before the next save: makes sure that those files are gone, even if snapshots still read them. */
bool history_scrub(history *self, error *err);
/* Into a new history. With `in` NULL there is no checkpoint, and only stray files are removed. */
bool history_load(history *self, state_reader *in, error *err);

/* One commit: something enters the partition, flows through its views, and is logged with all that
 * it caused.
 *
 * Batches go through a queue. Each in turn is applied to its topic, recorded, and pushed to the
 * views that read the topic, whose output joins the queue. Recovery does the same in the order of
 * the records, but throws the views' output away, because the log has that too: so state is rebuilt
 * and what was published stands. */
#pragma once

#include "agent/runtime/partition.h"

/* These numbers are stored. See docs/formats.md. */
typedef enum {
    RECORD_COMMIT = 1, /* starts a commit: `seq` is its number, and `time_us` its time */
    RECORD_BATCH = 2,  /* a frame of an owned topic */
    /* The rest are notes (notes.h). */
    RECORD_OPEN = 3,
    RECORD_CATALOG = 4,
    RECORD_START = 5,
    RECORD_SEEK = 6,
    RECORD_INPUT = 7,
    RECORD_COPY_ROWS = 8,
    RECORD_COPY_STATE = 9,
    RECORD_PUBLISHED = 10,
    RECORD_BOOKMARK = 11,
    RECORD_RELEASE = 12,
    RECORD_TICK = 13,
    RECORD_IDLE = 14,
    RECORD_PAUSE = 15,
    RECORD_CLOSE_WINDOWS = 16,
    RECORD_SOURCE_POSITION = 17,
    RECORD_STANDING = 18,
    RECORD_SYSTEM_TIME = 19,
    RECORD_CURRENT = 20,
    RECORD_RHYTHM = 21,
    RECORD_ERASED_KEYS = 22,
    RECORD_ERASING = 23,
    RECORD_PROGRESS = 24,
    RECORD_DERIVED = 25,
    RECORD_RESTORED = 26,
    RECORD_KIND_COUNT
} record_kind;

open_commit *open_commit_new(const partition *home);
void open_commit_destroy(open_commit **self);

/* The commit's time is after the last one's, and not before the clock or `not_before_us`. */
void commit_begin(partition *self, int64_t not_before_us);
/* After this the commit takes only notes that write no table. */
void commit_finish_writes(partition *self);
/* Hands the records to the log. A commit that recorded nothing leaves no trace. */
void commit_end(partition *self);
/* Undoes the writes to commit_table_on_trial(), in a commit that has recorded nothing. */
void commit_abandon(partition *self);

/* The topic's table, ready for writes. See ctable_begin() for `count_replaced_since`. */
ctable *commit_table(partition *self, topic *target, uint64_t count_replaced_since);
/* The same for writes that may be abandoned, which costs a copy of each row that they change. */
ctable *commit_table_on_trial(partition *self, topic *target);

/* For timeline_open(). */
void commit_begin_history(partition *self, topic *timeline, int64_t system_time_us);
/* Undoes the edits to a history, none of which has been appended. The commit goes on. */
void commit_undo_history(partition *self, topic *timeline);

/* Adds a stream's rows, or changes that are already in the table, to an owned topic, and sends them
 * through the views. `encoded`, unless NULL, has a body with exactly these rows. */
void commit_append(partition *self, topic *target, const batch *rows, const frame *encoded);

/* The events that are appended from now on are one atomic batch in each stream, or else each its
 * own. A commit starts as one. */
void commit_group_events(partition *self, bool is_atomic);
/* The batches that are appended to this topic, until it is NULL again, stay out of the log. */
void commit_keep_unlogged(partition *self, const topic *target);
/* Between a writer's units: has the triggers catch up, if a stream that goes a row at a time has
 * had events since they last did. commit_finish_writes() does too. */
void commit_let_triggers_run(partition *self);
/* They have. */
void commit_rest_triggers(partition *self);

/* Keeps a row in weir.rejected. */
void commit_reject(partition *self, const topic *source, const char *reason, slice raw);
void commit_reject_row(partition *self, const topic *source, const batch *rows, uint32_t row,
                       const char *reason);

/* For views: queues output, which may live in the partition's scratch arena. For a table with
 * history these are writes (timeline.h), and for a timeline edits. */
void commit_queue(partition *self, topic *target, const batch *rows);
/* Queues changes to the rows that a table with history has now. */
void commit_queue_current(partition *self, topic *target, batch *rows);
void commit_queue_watermark(partition *self, topic *target, int64_t watermark_us);
/* Works through the queue, and resets the scratch arena. Within itself it does nothing. */
void commit_drain(partition *self);

/* For notes and recovery. */
void commit_record(partition *self, record_kind kind, slice payload, bool durable);
/* Pushes a batch to the views that are ready for it. */
void commit_dispatch(topic *source, uint32_t epoch, const batch *rows);
/* Ends the table writes of the present commit. */
void commit_close_tables(partition *self);
/* Ends a commit that was replayed. */
void commit_end_replayed(partition *self);

/* Sends the batches of the commits that have become durable. */
void commit_publish(partition *self);

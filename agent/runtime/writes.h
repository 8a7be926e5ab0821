/* The ways in which clients write to an owned topic. Each is one commit. */
#pragma once

#include "agent/runtime/partition.h"
#include "sql/plan/planner.h"
#include "topics/events.h"

/* Events that came together: those that could be read, and those that could not. For a table with
 * history the rows are in its timeline's schema. */
typedef struct {
    batch *rows;
    const frame *encoded;      /* the same rows as a plain body, or NULL */
    rejection_list unreadable; /* by rising index, which counts the rows too */
    /* For a shard: how many numbers are used up, and a bit for each that is one of these events'.
     * 0 and NULL if each number is; NULL also if there are no events. */
    uint32_t span;
    const uint8_t *own;
} event_group;

static inline uint64_t event_group_span(const event_group *self)
{
    return self->span ? self->span : self->rows->rows + self->unreadable.count;
}

typedef struct {
    const char *producer; /* may be NULL */
    uint64_t seq;         /* of the first event; 0 if they are not numbered */
    const uint64_t *digest;
    const int64_t *system_time_us; /* for a table with history; NULL for the commit's time */
    bool is_atomic;                /* one bad event fails all */
    bool is_one_batch;             /* for triggers; else each event is an atomic batch */
    event_group *groups;
    size_t group_count;
} publication;

typedef struct {
    uint64_t accepted, duplicates, behind, overwritten;
    rejection_list invalid; /* what broke the topic's rules; by rising index */
    int64_t commit_time_us;
} publication_result;

/* Drops what the topic already holds, and refuses a gap (promise 2). */
bool write_publication(partition *self, topic *target, const publication *events, arena *memory,
                       publication_result *result, error *err);

/* Fails if the events, as part of a transaction, would make that fail now. Writes nothing. */
bool write_check_part(partition *self, topic *target, const publication *events, arena *memory,
                      error *err);

typedef VECTOR(batch *) batch_list;

/* The rows of a statement's plan, all or none. */
bool write_statement(partition *self, topic *target, const write_plan *how, batch_list rows,
                     arena *memory, uint64_t *count, error *err);

/* The same for a table with history, whose rows are edits. Only those of an INSERT or an UPSERT
 * take their periods from the table's options. */
bool write_edits(partition *self, topic *target, const write_plan *how, bool is_insert,
                 batch_list rows, arena *memory, uint64_t *count, error *err);

/* Whether retention and max_memory_bytes let the topic be written now. */
bool write_has_room(partition *self, topic *target, bool only_deletes, error *err);
/* In an open commit: adds events to a stream. Returns how many were behind the watermark. */
uint32_t write_append_events(partition *self, topic *target, batch rows, const frame *encoded);
/* Gives the rows of a plan the topic's schema, and their signs. */
void write_dress(batch *rows, const topic *target, const write_plan *how, arena *memory);
conflict_rule write_conflict_rule(const write_plan *how);
/* So that an UPDATE may give one row of a history the key that it takes from another. */
batch_list write_put_deletes_first(batch_list edits, arena *memory);

/* Makes these the table's only rows. Subscribers see just the differences. */
void write_contents(partition *self, topic *target, const batch *rows, arena *memory);

void write_watermark(partition *self, topic *target, int64_t watermark_us);
/* Closes the windows that hold the stream's events: by its watermark, if it has one, and in this
 * partition's views also those that go by slack, count or arrival. Fails, and does nothing, if such
 * a view has yet to take some of the events. The newest event is that of any shard, or TIME_MIN. */
bool write_close_windows(partition *self, topic *source, int64_t newest_event_us, arena *memory,
                         error *err);

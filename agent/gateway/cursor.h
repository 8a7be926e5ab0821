/* Open cursors: each gives the rows of a query, of a ready answer or of a table's snapshot, or
 * stands for a cursor on another agent. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/suppose/supposition.h"
#include "agent/runtime/table_scan.h"

struct cursor {
    gateway *door;
    uint64_t id; /* random, so that one from before a restart is not taken for another */
    arena *memory;
    slice peer; /* the connection whose limit it counts against; empty for none */
    uint64_t user_id;
    VECTOR(uint64_t) read_ids; /* the relations that the user must still be able to read */
    uint64_t checked_version;  /* of the catalog in which that was so */
    int64_t used_at_us;
    bool is_fetching;
    bool is_opening_elsewhere; /* it has yet to learn its id, and only that reply may close it */

    /* One of these four. */
    query *query;
    const batch *answer;
    table_scan *snapshot;
    const char *remote_agent;

    const schema *fields;
    bool is_endless, emits_changes;
    bool follows_census;
    int64_t rows_left; /* or -1 */

    /* Of a snapshot. `set_id` is 0 unless it waits for a request to claim it: see snapshots.c. */
    relation *table;
    slice head;
    uint64_t set_id;
    uint32_t set_place;

    arena *scratch;
    const batch *current;
    uint32_t next_row;
    bool has_failed;
    error failure;
};

/* Fails if the request's connection has max_cursors open. */
bool cursor_check_room(request *asked);
/* Takes the arena. Fails if the request's connection has too many; the arena is gone then too. */
cursor *cursor_open(request *asked, arena *memory);
/* Makes the cursor fail once its user may no longer read that relation. */
void cursor_note_read(cursor *self, uint64_t relation_id);
void cursor_close(cursor *self);
void cursor_renumber(cursor *self, uint64_t id);
cursor *cursor_find(const gateway *door, uint64_t id);
void cursors_expire(gateway *door);

/* The columns that a cursor of the plan has. */
const schema *cursor_fields_of(const plan *source, arena *memory);
/* Has the cursor give a plan's rows. Takes the query, and fails if that is NULL. */
bool cursor_run(cursor *self, const plan *source, query *running);

/* With QUERY_READY, between 1 and `max_rows` rows, valid until the next call. A `max_rows` of 0
 * only asks whether there are any. A failure stays. */
query_status cursor_next(cursor *self, uint32_t max_rows, const batch **rows, error *err);
int64_t cursor_deadline(const cursor *self);

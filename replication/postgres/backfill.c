/* The other tables go on with the stream while a copy is read, but the slot is held back. Then the
 * stream is opened again at the copy's snapshot. Only the copied tables take what comes a second
 * time, and they go live when the stream is back where the others are. So the server's log holds
 * their changes meanwhile, and the new stream is sure to know that they are published, which one
 * that was open at the time is not, in releases before May 2025.
 *
 * A mirror that has been read cannot change piece by piece, nor fall behind the others. Its copy
 * starts with the session, and nothing is committed until it is live. */
#include "replication/postgres/session.h"

#define COPY_PAUSE_US SECOND_US
/* Copied rows count toward a commit by their size. */
#define BYTES_A_CHANGE 128

static void move_tables(pg_session *self, pg_table_state from, pg_table_state to)
{
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == from)
            (*table)->state = to;
}

static bool start_copy(pg_session *self, bool makes_slot, error *err)
{
    pg_tables chosen = {0};
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_WAITING && (*table)->has_been_read == self->holds_commits)
            VECTOR_PUSH(chosen, *table);
    bool ok = true;
    for (size_t i = 0; ok && i < chosen.count; i++)
        ok = review_table(self, chosen.items[i], err);
    if (ok)
        self->copy = pg_copy_start(self->source, &self->names, &chosen, makes_slot, err);
    for (size_t i = 0; self->copy && i < chosen.count; i++)
        chosen.items[i]->state = TABLE_COPYING;
    VECTOR_FREE(chosen);
    self->is_busy = true;
    return self->is_backfilling = self->copy != NULL;
}

bool backfill_begin(pg_session *self, bool is_adrift, error *err)
{
    VECTOR_EACH (table, self->tables)
        self->holds_commits |= (*table)->state == TABLE_WAITING && (*table)->has_been_read;
    if (!is_adrift && !self->holds_commits)
        return follow_from(self, self->reached.lsn, err);
    return start_copy(self, is_adrift && self->names.owns_slot, err);
}

/* A copy that fails beside the stream, say for want of a free slot, does not hold up the others. */
static bool survive(pg_session *self, const error *err)
{
    if (!self->stream || error_is(err, SQLSTATE_START_AGAIN) || error_is(err, SQLSTATE_CANCELED))
        return false;
    pg_copy_destroy(&self->copy);
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_COPYING)
            pg_table_reset(*table, (*table)->mirror);
    move_tables(self, TABLE_COPYING, TABLE_WAITING);
    self->is_backfilling = false;
    self->has_copy_failed = true;
    self->copy_failure = *err;
    error_prepend(&self->copy_failure, "cannot copy a table");
    self->copy_again_at_us = session_now_us(self) + COPY_PAUSE_US;
    return true;
}

static bool read_copy(pg_session *self, error *err)
{
    size_t bytes;
    if (!pg_copy_step(self->copy, &bytes, &self->is_busy, err))
        return survive(self, err);
    self->gathered += bytes / BYTES_A_CHANGE;
    const pg_lsn snapshot = pg_copy_position(self->copy);
    self->has_copy_failed &= snapshot == 0;
    if (self->reached.lsn == 0)
        self->reached.lsn = snapshot;
    /* Nobody waits for these rows, so they go in large commits. */
    self->is_behind |= !self->stream;
    if (self->stream || !pg_copy_is_done(self->copy) || self->reached.lsn >= snapshot)
        return true;
    return follow_from(self, self->reached.lsn, err);
}

static bool rewind_to_snapshot(pg_session *self, error *err)
{
    const pg_lsn snapshot = pg_copy_position(self->copy);
    pg_copy_destroy(&self->copy);
    move_tables(self, TABLE_COPYING, TABLE_CATCHING_UP);
    /* A table that was truncated or rewritten after the snapshot looks empty in it. */
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_CATCHING_UP && !review_table(self, *table, err))
            return false;
    return follow_from(self, snapshot, err);
}

static bool go_live(pg_session *self, error *err)
{
    self->is_backfilling = self->holds_commits = false;
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_CATCHING_UP && !review_mark_live(self, *table, err))
            return false;
    self->is_busy = true;
    return follow_commit(self, err);
}

bool backfill_is_due(const pg_session *self)
{
    if (!self->is_backfilling)
        return false;
    if (self->copy)
        return pg_copy_is_done(self->copy) && self->reached.lsn >= pg_copy_position(self->copy);
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_CATCHING_UP && self->cursor < (*table)->settles_at)
            return false;
    return self->cursor >= self->reached.lsn;
}

bool backfill_step(pg_session *self, error *err)
{
    if (!self->is_backfilling && session_has_table(self, TABLE_WAITING) &&
        session_now_us(self) >= self->copy_again_at_us && !start_copy(self, false, err))
        return survive(self, err);
    if (self->copy && !read_copy(self, err))
        return false;
    if (self->in_transaction || !backfill_is_due(self))
        return true;
    return self->copy ? rewind_to_snapshot(self, err) : go_live(self, err);
}

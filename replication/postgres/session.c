#include "replication/postgres/session.h"

#include "replication/postgres/describe.h"

#define TICK_US SECOND_US
/* Each tick asks a question, so a server that hangs is noticed in this time. */
#define PATIENCE_US (30 * SECOND_US)
/* The stream waits while a table is inspected, and does so for at most one part in this many. */
#define INSPECTION_SHARE 200
/* Timers here are for chores, and no change waits for one. */
#define LONGEST_SLEEP_US (250 * MILLISECOND_US)

bool session_has_table(const pg_session *self, pg_table_state state)
{
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == state)
            return true;
    return false;
}

/* Why the slot cannot continue from the stored position, or NULL if it can. */
static const char *find_break(const pg_position *stored, const pg_survey *found)
{
    if (stored->identity.system_id != found->identity.system_id ||
        stored->identity.database_oid != found->identity.database_oid)
        return "this is another database than before";
    if (!found->is_slot_usable)
        return found->has_slot ? "its replication slot has been invalidated"
                               : "its replication slot is gone";
    if (found->confirmed > stored->lsn)
        return "its replication slot has been advanced or made again";
    if (found->flushed < stored->lsn)
        return "the database has gone back to an earlier state";
    if (stored->identity.publication_oid != found->identity.publication_oid)
        return "its publication has been dropped";
    return NULL;
}

static bool start(pg_session *self, error *err)
{
    connector_update(self->source);
    if (!pg_names_of(self->source, &self->names, err) ||
        !(self->control = pg_connect(self->source, PG_ORDINARY, err)))
        return false;
    pg_set_patience(self->control, PATIENCE_US);
    pg_survey found;
    if (!pg_survey_take(self->control, &self->names, &found, err) ||
        !(self->writer = mirror_writer_open(self->source, err)) ||
        !pg_publication_ensure(self->control, &self->names, &found, err) ||
        !pg_describe_prepare(self->control, err))
        return false;
    self->log_end = found.flushed;
    self->reached = position_unpack(mirror_writer_start(self->writer));
    self->committed = self->durable = self->reached.lsn;

    const char *cause = self->reached.lsn ? find_break(&self->reached, &found) : NULL;
    if (cause)
        platform_report(connector_host(self->source), "replication",
                        "source %s has lost its place: %s",
                        connector_definition(self->source)->name, cause);
    const bool is_adrift = cause || !self->reached.lsn;
    if (is_adrift)
        self->reached = (pg_position){.identity = found.identity};
    /* Stored first, so that after a crash a new slot is not taken for the old one. */
    return (!cause || follow_commit_and_wait(self, err)) &&
           pg_slots_drop(self->source, self->control, &self->names, is_adrift, err) &&
           review_mirrors(self, is_adrift, err) && backfill_begin(self, is_adrift, err);
}

static bool is_inspected(const pg_table *table)
{
    return table->state == TABLE_LIVE || table->state == TABLE_STOPPED;
}

/* One table at a time, and each about once a tick. */
static bool inspect(pg_session *self, error *err)
{
    const int64_t start_us = session_now_us(self);
    if (start_us < self->inspect_at_us || self->tables.count == 0)
        return true;
    pg_table *table = self->tables.items[self->next_inspected++ % self->tables.count];
    if (is_inspected(table) && !review_table(self, table, err))
        return false;
    const int64_t pause_us = MIN((session_now_us(self) - start_us) * INSPECTION_SHARE, TICK_US);
    self->inspect_at_us = start_us + MAX(pause_us, TICK_US / (int64_t)self->tables.count);
    return true;
}

static bool tick(pg_session *self, error *err)
{
    if (session_now_us(self) < self->tick_at_us)
        return true;
    self->tick_at_us = session_now_us(self) + TICK_US;
    self->is_busy = true;
    return pg_log_flushed(self->control, &self->log_end, err) &&
           (self->is_publication_tidy || review_publication(self, err));
}

static bool settle(pg_session *self, error *err)
{
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_LIVE && (*table)->earlier &&
            self->reached.lsn >= (*table)->settles_at && !review_mark_live(self, *table, err))
            return false;
    return true;
}

static bool begin_flush(pg_session *self, error *err)
{
    self->is_busy = true;
    pg_lsn log_end;
    if (!pg_log_now(self->control, &self->flush.time_us, &log_end, err) ||
        !pg_log_barrier(self->control, &self->flush.barrier, err))
        return false;
    self->log_end = MAX(self->log_end, self->flush.barrier);
    VECTOR_EACH (table, self->tables)
        if (is_inspected(*table) && !review_table(self, *table, err))
            return false;
    return true;
}

static bool serve_flush(pg_session *self, error *err)
{
    uint64_t *ticket = &self->agenda->flush_ticket;
    if (!*ticket && !(*ticket = connector_take_flush(self->source)))
        return true;
    if (self->has_copy_failed && !self->copy) {
        *err = self->copy_failure;
        return false;
    }
    if (!self->flush.barrier && !begin_flush(self, err))
        return false;
    if (!self->flush.commit) {
        if (self->in_transaction || self->reached.lsn < self->flush.barrier ||
            self->is_backfilling || session_has_table(self, TABLE_WAITING))
            return true;
        self->reached.time_us = MAX(self->reached.time_us, self->flush.time_us);
        if (!follow_commit(self, err))
            return false;
        self->flush.commit = self->commits;
    }
    if (self->commits - mirror_writer_pending(self->writer) >= self->flush.commit) {
        connector_answer_flush(self->source, *ticket);
        *ticket = self->flush.barrier = self->flush.commit = 0;
        self->is_busy = true;
    }
    return true;
}

static void report(pg_session *self)
{
    const bool is_copying = self->is_backfilling || session_has_table(self, TABLE_WAITING);
    const pg_lsn end = MAX(self->log_end, self->reached.lsn);
    connector_report(self->source, is_copying ? CONNECTOR_COPYING : CONNECTOR_RUNNING,
                     self->durable ? (int64_t)(end - MIN(self->durable, end)) : -1,
                     self->has_copy_failed ? self->copy_failure.message : self->trouble);
}

static bool rest(pg_session *self, error *err)
{
    struct pollfd descriptors[2];
    size_t count = 0;
    const bool lets_pile_up = self->stream && self->is_flooded && !self->is_busy;
    if (self->stream && !lets_pile_up)
        descriptors[count++] = pg_stream_descriptor(self->stream);
    if (self->copy && !pg_copy_is_done(self->copy))
        descriptors[count++] = pg_copy_descriptor(self->copy);
    int64_t deadline_us =
        session_now_us(self) + (lets_pile_up
                                    ? pg_stream_next_pause_us(self->stream, self->commit_time_us)
                                    : LONGEST_SLEEP_US);
    deadline_us = MIN(deadline_us, self->progress.due_at_us);
    if (self->tables.count > 0)
        deadline_us = MIN(deadline_us, self->inspect_at_us);
    return connector_wait(self->source, descriptors, count,
                          self->is_busy ? DEADLINE_NOW : deadline_us, err);
}

static bool step(pg_session *self, error *err)
{
    self->is_busy = false;
    if ((connector_update(self->source) && !review_catalog(self, err)) ||
        (self->stream && !follow_stream(self, err)) || !backfill_step(self, err) ||
        !progress_step(self, err))
        return false;
    if (!self->in_transaction && !(settle(self, err) && follow_consider_commit(self, err)))
        return false;
    if (!follow_confirm(self, err))
        return false;
    report(self);
    return serve_flush(self, err) && inspect(self, err) && tick(self, err) && rest(self, err);
}

static void keep_findings(const pg_session *self)
{
    VECTOR_EACH (table, self->tables) {
        const pg_finding *found = &(*table)->finding;
        if (!found->needs_copy && !found->must_stop)
            continue;
        for (size_t i = self->agenda->findings.count; i-- > 0;)
            if (self->agenda->findings.items[i].mirror_id == found->mirror_id)
                VECTOR_REMOVE(self->agenda->findings, i);
        VECTOR_PUSH(self->agenda->findings, *found);
    }
}

bool pg_session_run(connector *source, pg_agenda *agenda, error *err)
{
    pg_session self = {.source = source, .agenda = agenda};
    for (bool ok = start(&self, err); ok;)
        ok = step(&self, err);

    keep_findings(&self);
    pg_copy_destroy(&self.copy);
    pg_stream_close(&self.stream);
    pg_disconnect(&self.control);
    VECTOR_EACH (table, self.tables)
        pg_table_destroy(table);
    VECTOR_FREE(self.tables);
    VECTOR_FREE(self.routes);
    mirror_writer_destroy(&self.writer);
    free(self.trouble);
    return false;
}

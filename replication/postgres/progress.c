/* The log says nothing of the time while no mirrored table is written. So the server is asked for
 * its clock and then for the end of its log: once the stream is there, it has reached that time. */
#include "replication/postgres/session.h"

/* Each answer costs a commit, and adds to the delay of a join that waits for it. */
#define JOINED_PERIOD_US (100 * MILLISECOND_US)
#define UNJOINED_PERIOD_US SECOND_US

/* 0 if no mirror has history. */
static int64_t period_of(const pg_session *self)
{
    int64_t period_us = 0;
    VECTOR_EACH (table, self->tables) {
        if (!(*table)->mirror->options.history)
            continue;
        period_us = UNJOINED_PERIOD_US;
        VECTOR_EACH (each, connector_catalog(self->source)->relations)
            if ((*each)->kind != RELATION_PLAIN_VIEW &&
                relation_reads(*each, (*table)->mirror->id + 1))
                return JOINED_PERIOD_US;
    }
    return period_us;
}

static void take_if_reached(pg_session *self)
{
    if (!self->progress.lsn || self->in_transaction || self->reached.lsn < self->progress.lsn)
        return;
    self->reached.time_us = MAX(self->reached.time_us, self->progress.time_us);
    self->progress.lsn = 0;
    self->must_commit = true;
}

bool progress_step(pg_session *self, error *err)
{
    take_if_reached(self);
    if (session_now_us(self) < self->progress.due_at_us)
        return true;
    const int64_t period_us = period_of(self);
    self->progress.due_at_us = session_now_us(self) + (period_us ? period_us : UNJOINED_PERIOD_US);
    if (!period_us || !self->stream || self->holds_commits || self->is_behind)
        return true;
    self->is_busy = true;
    if (!self->progress.lsn)
        return pg_log_now(self->control, &self->progress.time_us, &self->progress.lsn, err);
    /* That end of the log may be in the server's memory, from where it is not sent. */
    pg_lsn barrier;
    return pg_log_barrier(self->control, &barrier, err);
}

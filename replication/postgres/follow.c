#include <endian.h>

#include "replication/postgres/session.h"

#define STEP_MESSAGES 2048
/* So many changes are committed even while earlier commits are pending. */
#define COMMIT_CHANGES 32768
/* A change that is sent so long after its commit has others right behind it. */
#define BEHIND_US (100 * MILLISECOND_US)
/* How often a position that moved without any change of a mirror is stored, so that the slot can
 * follow it. Nothing is confirmed that is not stored, so a slot beyond it was moved by another. */
#define IDLE_COMMIT_US SECOND_US
#define CONFIRM_US (50 * MILLISECOND_US)
#define HEARTBEAT_US SECOND_US

#define POSITION_WORDS 4

static void position_pack(pg_position self, uint64_t words[POSITION_WORDS])
{
    words[0] = htobe64(self.identity.system_id);
    words[1] = htobe64((uint64_t)self.identity.database_oid << 32 | self.identity.publication_oid);
    words[2] = htobe64(self.lsn);
    words[3] = htobe64((uint64_t)self.time_us);
}

pg_position position_unpack(slice bytes)
{
    uint64_t words[POSITION_WORDS] = {0};
    if (bytes.size == sizeof words)
        memcpy(words, bytes.data, sizeof words);
    const uint64_t oids = be64toh(words[1]);
    return (pg_position){.identity = {be64toh(words[0]), (uint32_t)(oids >> 32), (uint32_t)oids},
                         .lsn = be64toh(words[2]),
                         .time_us = (int64_t)be64toh(words[3])};
}

static int compare_routes(const void *left, const void *right)
{
    const pg_route *a = left, *b = right;
    return (a->oid > b->oid) - (a->oid < b->oid);
}

bool follow_from(pg_session *self, pg_lsn from, error *err)
{
    pg_stream_close(&self->stream);
    self->routes.count = 0;
    VECTOR_EACH (table, self->tables)
        if ((*table)->state == TABLE_LIVE || (*table)->state == TABLE_CATCHING_UP)
            VECTOR_PUSH(self->routes, (pg_route){(*table)->latest->oid, *table});
    if (self->routes.count > 1)
        qsort(self->routes.items, self->routes.count, sizeof(pg_route), compare_routes);
    self->cursor = from;
    self->repeated_us = 0;
    self->is_busy = true;
    self->confirmed_at_us = 0;

    /* The server passes over what a slot has confirmed without a word. Only now that the slot is
     * ours can nobody else move it. */
    pg_survey found;
    if (!(self->stream = pg_stream_open(self->source, &self->names, from, err)) ||
        !pg_survey_take(self->control, &self->names, &found, err))
        return false;
    return found.confirmed <= from || pg_start_again(err);
}

bool follow_commit(pg_session *self, error *err)
{
    VECTOR_EACH (table, self->tables)
        if (!pg_table_flush(*table, err))
            return false;
    uint64_t words[POSITION_WORDS];
    position_pack(self->reached, words);
    self->gathered = 0;
    self->must_commit = false;
    self->committed = self->reached.lsn;
    self->committed_at_us = session_now_us(self);
    self->commits++;
    return mirror_commit(self->writer, (slice){(const char *)words, sizeof words},
                         self->reached.time_us, err);
}

static bool take_durable(pg_session *self, error *err)
{
    slice position;
    if (!mirror_writer_durable(self->writer, &position, err))
        return false;
    self->durable = position_unpack(position).lsn;
    return true;
}

bool follow_commit_and_wait(pg_session *self, error *err)
{
    bool ok = follow_commit(self, err);
    while (ok && mirror_writer_pending(self->writer) > 0)
        ok = connector_wait(self->source, NULL, 0, DEADLINE_NEVER, err) && take_durable(self, err);
    return ok;
}

bool follow_consider_commit(pg_session *self, error *err)
{
    if (self->holds_commits ||
        (self->gathered == 0 && self->reached.lsn == self->committed && !self->must_commit))
        return true;
    if (self->gathered >= COMMIT_CHANGES)
        return follow_commit(self, err);
    if (mirror_writer_pending(self->writer) > 0)
        return true;
    const bool is_due = self->must_commit || (self->gathered > 0 && !self->is_behind) ||
                        session_now_us(self) - self->committed_at_us >= IDLE_COMMIT_US;
    return !is_due || follow_commit(self, err);
}

static bool confirm(pg_session *self, bool wants_reply, error *err)
{
    /* A table that is being copied will need the changes from its snapshot on. */
    if (!self->is_backfilling)
        self->confirmed = self->durable;
    self->confirmed_at_us = session_now_us(self);
    return pg_stream_confirm(self->stream, self->cursor, self->confirmed, wants_reply, err);
}

bool follow_confirm(pg_session *self, error *err)
{
    if (!take_durable(self, err))
        return false;
    if (!self->stream)
        return true;
    const int64_t silence_us = session_now_us(self) - self->confirmed_at_us;
    const bool has_news = self->durable > self->confirmed && !self->is_backfilling;
    return silence_us < (has_news ? CONFIRM_US : HEARTBEAT_US) ||
           confirm(self, silence_us >= HEARTBEAT_US, err);
}

static bool give(pg_session *self, pg_table *table, const pgoutput_message *message, error *err)
{
    if (message->kind == PGOUTPUT_RELATION) {
        pg_table_announce(table, &message->columns);
        return true;
    }
    if (self->is_repeat && table->state == TABLE_LIVE)
        return true;
    self->gathered++;
    /* The server announces a table again after any DDL on it, even if the columns look the same. */
    if (!table->is_bound && !(review_table(self, table, err) && pg_table_bind(table, err)))
        return false;
    return message->kind == PGOUTPUT_TRUNCATE
               ? pg_table_replace(table, self->valid_from_us, false, err)
               : pg_table_apply(table, message, self->valid_from_us, err);
}

/* A table may have several mirrors, or none. */
static bool route(pg_session *self, uint32_t oid, const pgoutput_message *message, error *err)
{
    size_t at = 0;
    for (size_t end = self->routes.count; at < end;) {
        const size_t middle = (at + end) / 2;
        if (self->routes.items[middle].oid < oid)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < self->routes.count && self->routes.items[at].oid == oid; at++)
        if (!give(self, self->routes.items[at].table, message, err))
            return false;
    return true;
}

static bool advance(pg_session *self, pg_lsn lsn, error *err)
{
    self->cursor = MAX(self->cursor, lsn);
    self->reached.lsn = MAX(self->reached.lsn, lsn);
    return follow_consider_commit(self, err);
}

static bool take_keepalive(pg_session *self, const pgoutput_message *message, error *err)
{
    /* The server sends one when it has nothing more. One that is shutting down asks for replies
     * until all that it has sent is confirmed. */
    if (!self->in_transaction) {
        self->is_behind = false;
        self->must_commit |= message->wants_reply && message->lsn > self->committed;
        if (!advance(self, message->lsn, err))
            return false;
    }
    return !message->wants_reply || confirm(self, false, err);
}

static int64_t *last_time(pg_session *self)
{
    return self->is_repeat ? &self->repeated_us : &self->reached.time_us;
}

static bool take(pg_session *self, const pgoutput_message *message, error *err)
{
    if (message->kind == PGOUTPUT_KEEPALIVE)
        return take_keepalive(self, message, err);
    if (self->in_transaction == (message->kind == PGOUTPUT_BEGIN))
        return error_set(err, SQLSTATE_PROTOCOL,
                         "PostgreSQL sent the messages of a transaction out of order");
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        self->in_transaction = true;
        self->is_repeat = message->lsn < self->reached.lsn;
        self->commit_time_us = message->commit_time_us;
        /* The server reads its clock before a commit takes its place in the log. */
        self->valid_from_us = MAX(message->commit_time_us, *last_time(self) + 1);
        return true;
    case PGOUTPUT_COMMIT:
        self->in_transaction = false;
        *last_time(self) = self->valid_from_us;
        return advance(self, message->lsn, err);
    case PGOUTPUT_TRUNCATE:
        VECTOR_EACH (oid, message->truncated)
            if (!route(self, *oid, message, err))
                return false;
        return true;
    case PGOUTPUT_OTHER:
        return true;
    default:
        return route(self, message->table_oid, message, err);
    }
}

bool follow_stream(pg_session *self, error *err)
{
    self->is_flooded = false;
    /* A long step ends between transactions if it can, where the rest of the session has work. */
    for (size_t taken = 0; taken < (self->in_transaction ? 2 : 1) * STEP_MESSAGES; taken++) {
        const pgoutput_message *message;
        if (!pg_stream_next(self->stream, &message, err))
            return false;
        if (!message)
            return true;
        if (!take(self, message, err))
            return false;
        if (message->kind != PGOUTPUT_KEEPALIVE)
            self->is_behind = message->sent_us - self->commit_time_us > BEHIND_US;
        self->is_flooded = self->is_behind;
        if (!self->in_transaction && backfill_is_due(self))
            break;
    }
    self->is_busy = true;
    return true;
}

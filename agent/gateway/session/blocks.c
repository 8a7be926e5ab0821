/* The session's side of transactions. The gateway keeps their writes; here are the settings and the
 * portals, which end with a transaction or return to a savepoint too. */
#include "agent/gateway/session/state.h"
#include "sql/parse/ast_ddl.h"

static transaction_phase phase_of(const session *self)
{
    return transaction_phase_of(self->door, self->peer);
}

session_phase session_phase_of(const session *self)
{
    const transaction_phase phase = phase_of(self);
    return phase == TRANSACTION_OPEN     ? SESSION_IN_BLOCK
           : phase == TRANSACTION_FAILED ? SESSION_FAILED
                                         : SESSION_IDLE;
}

bool statement_is_write(const statement *tree)
{
    return tree->kind == STATEMENT_INSERT || tree->kind == STATEMENT_UPSERT ||
           tree->kind == STATEMENT_UPDATE || tree->kind == STATEMENT_DELETE ||
           tree->kind == STATEMENT_ERASE;
}

bool block_admits(const session *self, const statement *tree, error *err)
{
    if (!tree || phase_of(self) != TRANSACTION_FAILED)
        return true;
    if (tree->kind == STATEMENT_TRANSACTION &&
        (tree->transaction->verb == VERB_COMMIT || tree->transaction->verb == VERB_ROLLBACK ||
         tree->transaction->verb == VERB_ROLLBACK_TO))
        return true;
    return error_set(err, "25P02",
                     "current transaction is aborted, commands ignored until end of transaction "
                     "block");
}

static transaction_modes default_modes(const session *self)
{
    const settings *config = &self->config;
    return (transaction_modes){config->default_isolation ? config->default_isolation
                                                         : ISOLATION_SERIALIZABLE,
                               config->is_read_only ? ACCESS_READ_ONLY : ACCESS_READ_WRITE};
}

void session_begin_implicit(session *self)
{
    if (phase_of(self) != TRANSACTION_NONE)
        return;
    transaction_begin_implicit(self->door, self->peer);
    transaction_default_modes(self->door, self->peer, default_modes(self));
}

/* A view outlives the session, so it cannot have the zone that its maker may count on. */
static void tell_of_utc(const session *self, const statement *tree)
{
    if (!self->config.zone || tree->kind != STATEMENT_DDL || !tree->ddl->query.name ||
        tree->ddl->object == OBJECT_VIEW)
        return;
    error notice;
    error_fill(&notice, "00000",
               "this view computes in UTC, not in the session's time zone; for another, write AT "
               "TIME ZONE");
    session_notify(self, "NOTICE", &notice);
}

bool block_enter(session *self, const portal *next, error *err)
{
    const statement *tree = next->tree;
    const bool writes = statement_is_write(tree) || next->source->found.calls_writer;
    const bool changes =
        writes || tree->kind == STATEMENT_DDL || tree->kind == STATEMENT_ADVANCE_WATERMARK;
    self->statements_run++;
    if (changes && self->config.is_read_only && phase_of(self) == TRANSACTION_NONE)
        return error_set(err, "25006",
                         "cannot write in a read-only transaction: default_transaction_read_only "
                         "is on");
    tell_of_utc(self, tree);
    /* Under READ COMMITTED, what is read before the first write needs no transaction. */
    const bool reads = tree->kind == STATEMENT_SELECT || tree->kind == STATEMENT_CALL;
    const bool needs_one =
        writes || (reads && default_modes(self).isolation != ISOLATION_READ_COMMITTED);
    if (needs_one && !next->is_last)
        session_begin_implicit(self);
    return true;
}

static void keep_savepoints(session *self, size_t count)
{
    while (self->savepoints.count > count)
        free(self->savepoints.items[--self->savepoints.count].name);
    if (count == 0)
        VECTOR_FREE(self->savepoints);
}

static bool is_unheld(const portal *each)
{
    return !each->is_held;
}

static void commit(session *self)
{
    keep_savepoints(self, 0);
    settings_commit(&self->config);
    VECTOR_EACH (each, self->portals)
        (*each)->is_committed = (*each)->is_held;
}

static void roll_back(session *self)
{
    keep_savepoints(self, 0);
    settings_roll_back(&self->config, 0);
    VECTOR_EACH (each, self->portals)
        (*each)->is_held = (*each)->is_committed;
}

/* The gateway has accepted the name, so it is there. */
static size_t find_savepoint(const session *self, const char *name)
{
    size_t at = self->savepoints.count;
    do
        ASSERT(at-- > 0);
    while (strcmp(self->savepoints.items[at].name, name) != 0);
    return at;
}

static void follow_savepoint(session *self, const ast_transaction *asked)
{
    if (asked->verb == VERB_SAVEPOINT) {
        VECTOR_PUSH(self->savepoints,
                    (savepoint_mark){memory_strdup(asked->savepoint.name),
                                     settings_mark(&self->config), self->last_serial});
        return;
    }
    const size_t at = find_savepoint(self, asked->savepoint.name);
    const savepoint_mark *marks = self->savepoints.items;
    if (asked->verb == VERB_RELEASE) {
        settings_release(&self->config, at > 0 ? marks[at - 1].settings_mark : 0);
    } else {
        settings_roll_back(&self->config, marks[at].settings_mark);
        portals_close(self, marks[at].last_serial, NULL);
    }
    keep_savepoints(self, at + (asked->verb == VERB_ROLLBACK_TO));
}

void block_follow(portal *ended, bool has_succeeded)
{
    session *self = ended->owner;
    const ast_transaction *asked = ended->tree->transaction;
    if (asked->verb == VERB_COMMIT || asked->verb == VERB_ROLLBACK) {
        if (!has_succeeded && session_phase_of(self) != SESSION_IDLE)
            return;
        if (has_succeeded && asked->verb == VERB_COMMIT &&
            ended->phase_before != TRANSACTION_FAILED)
            commit(self);
        else
            roll_back(self);
        portals_close(self, 0, is_unheld);
    } else if (has_succeeded && asked->verb == VERB_BEGIN) {
        if (ended->phase_before == TRANSACTION_NONE)
            transaction_default_modes(self->door, self->peer, default_modes(self));
    } else if (has_succeeded && asked->verb != VERB_SET_TRANSACTION) {
        follow_savepoint(self, asked);
    }
}

/* Portals stay until the sync, since the caller may still point at one. */
void session_fail(session *self)
{
    if (self->running) {
        command_abandon(self->running);
        portal_end(self->running, QUERY_FAILED);
        self->running = NULL;
    }
    transaction_fail(self->door, self->peer);
    if (phase_of(self) == TRANSACTION_NONE)
        roll_back(self);
}

static query_status commit_implicit(session *self, error *err)
{
    if (!self->ending.has_started) {
        buffer body = {0};
        map_writer fields = request_begin(&body, "exec");
        pack_string(map_key(&fields, "sql"), "COMMIT");
        execution_start(&self->ending, self, buffer_slice(&body), NULL);
        buffer_free(&body);
    }
    const query_status status = execution_settle(&self->ending, err);
    if (status != QUERY_WAITING)
        execution_end(&self->ending);
    return status == QUERY_READY ? QUERY_DONE : status;
}

query_status session_sync(session *self, error *err)
{
    self->running = NULL;
    self->statements_run = 0;
    self->deadline_us = DEADLINE_NEVER;
    const query_status status = self->ending.has_started || phase_of(self) == TRANSACTION_IMPLICIT
                                    ? commit_implicit(self, err)
                                    : QUERY_DONE;
    if (status == QUERY_WAITING || session_phase_of(self) != SESSION_IDLE)
        return status;
    if (status == QUERY_DONE)
        commit(self);
    else
        roll_back(self);
    portals_close(self, 0, is_unheld);
    return status;
}

void block_forget(session *self)
{
    execution_end(&self->ending);
    keep_savepoints(self, 0);
}

/* What it means for each kind of statement to be in a transaction, and on which agent it runs. */
#include "agent/gateway/handlers.h"
#include "agent/gateway/transactions/client_transaction.h"
#include "agent/gateway/transactions/requests.h"
#include "sql/parse/ast_ddl.h"

#define SQLSTATE_IN_USE "55006"

/* The request's, unless the request stands apart from it. */
static client_transaction *joined(const request *asked)
{
    return asked->is_in_transaction ? client_transaction_open(asked) : NULL;
}

transaction *transaction_of(const request *asked)
{
    const client_transaction *self = joined(asked);
    return self ? self->state.part : NULL;
}

bool transaction_has_branches(const request *asked)
{
    const client_transaction *self = joined(asked);
    return self && !client_transaction_is_branch(self);
}

void transaction_pack_branch(request *asked, const char *agent, buffer *out)
{
    branch_pack(asked->transaction, agent, out);
}

/* Returns the time of the statement's snapshot on this agent. */
static int64_t start_statement(request *asked, client_transaction *self)
{
    transaction_state *state = &self->state;
    if (!state->part)
        state->part =
            transaction_new(asked->door->home, asked->door->cluster,
                            state->modes.isolation == ISOLATION_READ_COMMITTED ? SNAPSHOT_FOR_EACH
                                                                               : SNAPSHOT_FOR_ALL,
                            state->now_us);
    state->statement += !client_transaction_is_branch(self);
    state->settled_statement = state->writes.last_statement;
    asked->is_in_transaction = true;
    const int64_t snapshot_us = transaction_start_statement(state->part, state->statement);
    if (!state->now_us)
        state->now_us = snapshot_us;
    return snapshot_us;
}

static bool has_written(const transaction_state *state, uint64_t relation_id)
{
    for (size_t at = 0; at < state->writes.relation_count; at++)
        if (state->written.items[at] == relation_id)
            return true;
    return false;
}

static bool check_writable(request *asked, const transaction_state *state)
{
    return state->modes.access != ACCESS_READ_ONLY ||
           error_set(&asked->err, SQLSTATE_READ_ONLY_TRANSACTION,
                     "cannot write or change a definition in a read-only transaction");
}

static bool check_unwritten(request *asked, const transaction_state *state, identifier name)
{
    const relation *named = name.name ? catalog_find(asked->door->home->catalog, name.name) : NULL;
    if (!named || !has_written(state, named->id))
        return true;
    error_fill(&asked->err, SQLSTATE_IN_USE,
               "this statement takes effect at once, and the transaction has writes to %s that are "
               "not committed yet; COMMIT first",
               named->name);
    asked->err.position = name.position;
    return false;
}

/* An index or a view takes the writes when they are committed, so those may be made meanwhile. */
static bool check_subjects(request *asked, const transaction_state *state, const statement *tree)
{
    if (tree->kind == STATEMENT_ERASE)
        return check_unwritten(asked, state, tree->write->target);
    if (tree->kind == STATEMENT_ADVANCE_WATERMARK)
        return check_unwritten(asked, state, tree->advance.stream);
    if (tree->ddl->kind == DDL_ALTER)
        return check_unwritten(asked, state, tree->ddl->name);
    VECTOR_EACH (name, tree->ddl->dropped)
        if (!check_unwritten(asked, state, *name))
            return false;
    return true;
}

static bool check_no_writes(request *asked, const transaction_state *state, const char *what)
{
    return !state->writer || error_set(&asked->err, SQLSTATE_ACTIVE_TRANSACTION,
                                       "%s cannot see the writes of an open transaction; COMMIT "
                                       "first",
                                       what);
}

/* DDL, ERASE, ADVANCE WATERMARK and FLUSH take effect at once, apart from the transaction. */
static statement_entry enter_at_once(request *asked, transaction_state *state,
                                     const statement *tree)
{
    const bool is_flush = tree->kind == STATEMENT_FLUSH;
    if (!is_flush && !check_writable(asked, state))
        return ENTRY_REFUSED;
    if (state->is_implicit && state->writer)
        return transaction_commit_then(asked, handle_exec) ? ENTRY_PUT_OFF : ENTRY_REFUSED;
    if (!(is_flush ? check_no_writes(asked, state, "FLUSH") : check_subjects(asked, state, tree)))
        return ENTRY_REFUSED;
    state->is_taking_effect = !is_flush && !state->is_implicit;
    /* The statements that follow are to see what this one does or waits for. */
    if (tree->kind != STATEMENT_DDL || state->is_implicit) {
        state->flushes++;
        if (state->part)
            transaction_renew_snapshot(state->part);
    }
    return ENTRY_GRANTED;
}

static bool is_supposed(const statement *tree)
{
    if (tree->kind == STATEMENT_EXPLAIN)
        return tree->explain.analyze && tree->explain.subject && is_supposed(tree->explain.subject);
    return tree->supposed.count > 0;
}

statement_entry transaction_enter_statement(request *asked, invocation *call)
{
    client_transaction *self = client_transaction_open(asked);
    if (call->tree->kind == STATEMENT_TRANSACTION)
        return ENTRY_GRANTED;
    if (!client_transaction_check_sound(asked))
        return ENTRY_REFUSED;
    if (!self)
        return ENTRY_GRANTED;
    switch (call->tree->kind) {
    case STATEMENT_DDL:
    case STATEMENT_ERASE:
    case STATEMENT_ADVANCE_WATERMARK:
    case STATEMENT_FLUSH:
        return enter_at_once(asked, &self->state, call->tree);
    case STATEMENT_SHOW:
        return ENTRY_GRANTED;
    default:
        break;
    }
    if (is_supposed(call->tree)) {
        if (self->state.is_implicit && self->state.writer)
            return transaction_commit_then(asked, call->wants_cursor ? handle_open : handle_exec)
                       ? ENTRY_PUT_OFF
                       : ENTRY_REFUSED;
        return check_no_writes(asked, &self->state, "SUPPOSE") ? ENTRY_GRANTED : ENTRY_REFUSED;
    }
    const int64_t snapshot_us = start_statement(asked, self);
    if (!asked->first_now_us)
        call->given.now_us = snapshot_us;
    return ENTRY_GRANTED;
}

static bool note_write(request *asked, transaction_state *state, const relation *target)
{
    if (!check_writable(asked, state))
        return false;
    if (state->writer && strcmp(state->writer, target->partition) != 0)
        return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                         "a transaction writes on one agent: it has written on %s, and %s is on "
                         "%s; COMMIT first, or create both relations WITH (agent = '%s')",
                         state->writer, target->name, target->partition, state->writer);
    if (!state->writer)
        state->writer = memory_strdup(target->partition);
    state->writes.last_statement = state->statement;
    if (!has_written(state, target->id)) {
        state->written.count = state->writes.relation_count++;
        VECTOR_PUSH(state->written, target->id);
    }
    return true;
}

static bool reads_from(const plan *source, const char *agent)
{
    VECTOR_EACH (input, source->inputs)
        if (input->relation->partition && strcmp(input->relation->partition, agent) == 0)
            return true;
    return false;
}

static bool check_here(request *asked, const relation *target)
{
    const partition *home = asked->door->home;
    return !target || partition_owns(home, target) ||
           error_set(&asked->err, SQLSTATE_WRONG_AGENT, "%s is on agent %s, and this is %s",
                     target->name, catalog_agent_of(home->catalog, target), home->name);
}

bool transaction_place(request *asked, const plan *source, const relation *target,
                       const char **agent)
{
    /* A push query follows what is committed, for as long as it is open. */
    if (source->continuous)
        asked->is_in_transaction = false;
    client_transaction *self = joined(asked);
    if (!self)
        return true;
    if (client_transaction_is_branch(self)) {
        *agent = asked->door->home->name;
        return check_here(asked, target);
    }
    if (target && !target->query)
        return note_write(asked, &self->state, target);
    if (!target && self->state.writer && reads_from(source, self->state.writer))
        *agent = self->state.writer;
    return true;
}

bool transaction_enter_publication(request *asked, const relation *target)
{
    client_transaction *self = client_transaction_open(asked);
    if (!client_transaction_check_sound(asked))
        return false;
    if (!self)
        return true;
    start_statement(asked, self);
    return client_transaction_is_branch(self) ? check_here(asked, target)
                                              : note_write(asked, &self->state, target);
}

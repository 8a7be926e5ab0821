/* What it means for each kind of statement to be in a transaction, and on which agent it runs. */
#include "agent/gateway/handlers.h"
#include "agent/gateway/scatter.h"
#include "agent/gateway/transactions/client_transaction.h"
#include "agent/gateway/transactions/requests.h"
#include "base/sharding.h"
#include "sql/parse/ast_ddl.h"
#include "sql/plan/shards/stages.h"

#define SQLSTATE_IN_USE "55006"

client_transaction *client_transaction_joined(const request *asked)
{
    return asked->is_in_transaction ? client_transaction_open(asked) : NULL;
}

transaction *transaction_of(const request *asked)
{
    const client_transaction *self = client_transaction_joined(asked);
    return self ? self->state.part : NULL;
}

bool transaction_has_branches(const request *asked)
{
    const client_transaction *self = client_transaction_joined(asked);
    return self && !client_transaction_is_branch(self);
}

void transaction_pack_branch(request *asked, const char *agent, buffer *out)
{
    branch_pack(asked->transaction, agent, false, out);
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

static bool check_writable(const transaction_state *state, error *err)
{
    return state->modes.access != ACCESS_READ_ONLY ||
           error_set(err, SQLSTATE_READ_ONLY_TRANSACTION,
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
    return state->writers.count == 0 ||
           error_set(&asked->err, SQLSTATE_ACTIVE_TRANSACTION,
                     "%s cannot see the writes of an open transaction; COMMIT "
                     "first",
                     what);
}

/* DDL, ERASE, ADVANCE WATERMARK and FLUSH take effect at once, apart from the transaction. */
static statement_entry enter_at_once(request *asked, transaction_state *state,
                                     const statement *tree)
{
    const bool is_flush = tree->kind == STATEMENT_FLUSH;
    if (!is_flush && !check_writable(state, &asked->err))
        return ENTRY_REFUSED;
    if (state->is_implicit && state->writers.count > 0)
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
        if (self->state.is_implicit && self->state.writers.count > 0)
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

bool client_transaction_may_spread(const client_transaction *self, error *err)
{
    return client_transaction_is_branch(self)
               ? error_set(err, SQLSTATE_PROTOCOL, "a branch writes only its own shard")
               : check_writable(&self->state, err);
}

static const char *describe_writer(const writer_entry *writer, arena *memory)
{
    return writer->shard_count
               ? arena_printf(memory, "in shard %u of %u", writer->shard, writer->shard_count)
               : arena_printf(memory, "unsharded relations on %s", writer->partition);
}

static bool refuse_writer(const writer_entry *first, const writer_entry *second, const char *name,
                          error *err)
{
    if (!first->shard_count && !second->shard_count)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "a transaction writes on one agent: it has written on %s, and %s is on "
                         "%s; COMMIT first, or create both relations WITH (agent = '%s')",
                         first->partition, name, second->partition, first->partition);
    arena *memory = arena_new();
    error_fill(err, SQLSTATE_UNSUPPORTED,
               "a transaction stays in one shard, or on one agent: it writes %s, and for %s it "
               "would also write %s; keep it to one value of the shard key, or write outside "
               "BEGIN and COMMIT",
               describe_writer(first, memory), name, describe_writer(second, memory));
    arena_destroy(&memory);
    return false;
}

static bool add_writer(transaction_state *state, const relation *target, error *err)
{
    writer_entry added = {(char *)target->partition, target->sharding.number,
                          target->sharding.count};
    VECTOR_EACH (each, state->writers)
        if (!state->is_implicit || (!each->shard_count && !added.shard_count))
            return refuse_writer(each, &added, target->name, err);
    added.partition = memory_strdup(added.partition);
    VECTOR_PUSH(state->writers, added);
    return true;
}

static void add_written(transaction_state *state, uint64_t relation_id)
{
    if (relation_id && !has_written(state, relation_id)) {
        state->written.count = state->writes.relation_count++;
        VECTOR_PUSH(state->written, relation_id);
    }
}

bool client_transaction_note_write(client_transaction *self, const relation *target, error *err)
{
    transaction_state *state = &self->state;
    if (!check_writable(state, err) ||
        (!transaction_writes_in(state, target->partition) && !add_writer(state, target, err)))
        return false;
    state->writes.last_statement = state->statement;
    add_written(state, target->id);
    add_written(state, target->sharding.whole_id);
    return true;
}

/* A partition with writes that the plan reads from, or NULL. */
static const char *writer_read_by(const transaction_state *state, const plan *source)
{
    VECTOR_EACH (input, source->inputs) {
        const relation *read = input->relation;
        if (read->partition && !relation_is_sharded(read) &&
            transaction_writes_in(state, read->partition))
            return read->partition;
    }
    return NULL;
}

/* An input with writes that a plan would not see if it ran in that partition, or NULL. */
static const relation *find_unseen(const transaction_state *state, const plan *source,
                                   const char *partition_name)
{
    VECTOR_EACH (input, source->inputs) {
        const relation *read = input->relation;
        if (has_written(state, read->timeline_of ? read->timeline_of : read->id) &&
            (relation_is_sharded(read) || !partition_name ||
             strcmp(read->partition, partition_name) != 0))
            return read;
    }
    return NULL;
}

static bool check_for_update(request *asked, const invocation *call, const plan *source)
{
    VECTOR_EACH (input, source->inputs)
        if (call->tree->is_for_update && relation_is_sharded(input->relation))
            return error_set(
                &asked->err, SQLSTATE_UNSUPPORTED,
                "FOR UPDATE cannot hold for all the shards of %s where they are joined to a "
                "history or to what the transaction has written; give the shard key",
                input->relation->name);
    return true;
}

bool transaction_scatters(const request *asked, const plan *source)
{
    return transaction_has_branches(asked) && scatter_applies(source) &&
           !writer_read_by(&asked->transaction->state, source);
}

statement_entry transaction_enter_plan(request *asked, const invocation *call, const plan *source,
                                       const char *partition_name)
{
    const client_transaction *self = client_transaction_joined(asked);
    if (!self || client_transaction_is_branch(self))
        return ENTRY_GRANTED;
    const bool is_query =
        call->tree->kind == STATEMENT_SELECT || call->tree->kind == STATEMENT_EXPLAIN;
    /* The stages run in the shards' branches. What the last one probes itself is left to check. */
    if (is_query && transaction_scatters(asked, source) &&
        strcmp(partition_name, asked->door->home->name) == 0)
        source = plan_scatter(source, call->memory).last;
    if (!check_for_update(asked, call, source))
        return ENTRY_REFUSED;
    const relation *unseen = find_unseen(&self->state, source, partition_name);
    if (!unseen)
        return ENTRY_GRANTED;
    if (self->state.is_implicit)
        return transaction_commit_then(asked, call->wants_cursor ? handle_open : handle_exec)
                   ? ENTRY_PUT_OFF
                   : ENTRY_REFUSED;
    error_fill(&asked->err, SQLSTATE_ACTIVE_TRANSACTION,
               "this statement reaches beyond one shard, where it cannot see the transaction's "
               "writes to %s; give the shard key, or COMMIT first",
               unseen->name);
    return ENTRY_REFUSED;
}

static bool check_here(request *asked, const relation *target)
{
    const partition *home = asked->door->home;
    return !target || partition_owns(home, target) ||
           error_set(&asked->err, SQLSTATE_WRONG_AGENT, "%s is on agent %s, and this is %s",
                     target->name, catalog_agent_of(home->catalog, target), home->agent);
}

bool transaction_place(request *asked, const plan *source, const relation *target,
                       const char **agent)
{
    /* A push query follows what is committed, for as long as it is open. */
    if (source->continuous)
        asked->is_in_transaction = false;
    client_transaction *self = client_transaction_joined(asked);
    if (!self)
        return true;
    if (client_transaction_is_branch(self)) {
        *agent = asked->door->home->name;
        return check_here(asked, target);
    }
    if (target && !target->query)
        return client_transaction_note_write(self, target, &asked->err);
    const char *writer = target ? NULL : writer_read_by(&self->state, source);
    *agent = writer ? writer : *agent;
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
    return client_transaction_is_branch(self)
               ? check_here(asked, target)
               : client_transaction_note_write(self, target, &asked->err);
}

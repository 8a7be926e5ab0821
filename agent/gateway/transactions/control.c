/* BEGIN, COMMIT, ROLLBACK, SET TRANSACTION and the savepoint statements. */
#include "agent/gateway/transactions/joint_commit.h"
#include "agent/gateway/transactions/receipts.h"
#include "agent/gateway/transactions/requests.h"
#include "base/sharding.h"

#define MAX_SAVEPOINTS 65536
#define SQLSTATE_WARNING "01000"

typedef struct {
    const char *code, *message;
} warning;

static const warning no_warning = {0};
static const warning none_open = {SQLSTATE_NO_TRANSACTION, "there is no transaction in progress"};
static const warning effects_stay = {
    SQLSTATE_WARNING,
    "the rollback did not undo DDL, ERASE or ADVANCE WATERMARK, which take effect "
    "at once"};

static map_writer answer_control(request *asked, warning remark)
{
    const client_transaction *self = client_transaction_open(asked);
    const uint64_t id = self ? self->state.id : 0;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "count"), 0);
    pack_uint(map_key(&answer, "transaction"), id);
    if (remark.code) {
        pack_string(map_key(&answer, "notice"), remark.message);
        pack_string(map_key(&answer, "notice_code"), remark.code);
    }
    return answer;
}

static bool succeed(request *asked, warning remark)
{
    answer_control(asked, remark);
    return true;
}

/* A COMMIT that fails has ended its transaction all the same, and says so. */
static bool fail_commit(request *asked)
{
    map_writer answer = request_reply(asked);
    pack_error_fields(map_key(&answer, "error"), &asked->err);
    pack_uint(map_key(&answer, "transaction"), 0);
    return true;
}

static bool set_modes(request *asked, transaction_state *state, transaction_modes wanted)
{
    const isolation_level level =
        state->modes.isolation ? state->modes.isolation : ISOLATION_SERIALIZABLE;
    const bool is_late = state->part || state->savepoints.count > 0;
    if (is_late && wanted.isolation && wanted.isolation != level)
        return error_set(&asked->err, SQLSTATE_ACTIVE_TRANSACTION,
                         "the isolation level must be set before any query or savepoint");
    if (is_late && wanted.access == ACCESS_READ_WRITE && state->modes.access == ACCESS_READ_ONLY)
        return error_set(&asked->err, SQLSTATE_ACTIVE_TRANSACTION,
                         "READ WRITE must be set before any query or savepoint");
    if (wanted.isolation)
        state->modes.isolation = wanted.isolation;
    if (wanted.access)
        state->modes.access = wanted.access;
    return true;
}

/* A transaction reaches shards through its branches, which could not see its writes here. */
static bool check_has_no_shards(request *asked)
{
    const partition *home = asked->door->home;
    VECTOR_EACH (each, home->topics)
        if ((*each)->owned && relation_is_shard((*each)->definition))
            return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                             "a transaction begins at an agent's own port, and this is %s",
                             home->name);
    return true;
}

static bool run_begin(request *asked, const ast_transaction *control)
{
    static const warning already_open = {SQLSTATE_ACTIVE_TRANSACTION,
                                         "there is already a transaction in progress"};
    client_transaction *self = client_transaction_open(asked);
    if (!self || self->state.has_expired) {
        self = check_has_no_shards(asked) ? client_transaction_for(asked) : NULL;
        if (self)
            client_transaction_begin(self, control->modes);
        return self && succeed(asked, no_warning);
    }
    if (!client_transaction_check_sound(asked) || !set_modes(asked, &self->state, control->modes))
        return false;
    if (self->state.writers.count > 1)
        return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                         "the statements before BEGIN have written in several shards, which a "
                         "transaction block cannot; send them by themselves");
    const bool was_implicit = self->state.is_implicit;
    self->state.is_implicit = false;
    return succeed(asked, was_implicit ? no_warning : already_open);
}

static bool run_set(request *asked, const ast_transaction *control)
{
    static const warning outside = {SQLSTATE_NO_TRANSACTION,
                                    "SET TRANSACTION means nothing outside a transaction block"};
    client_transaction *self = client_transaction_open(asked);
    return client_transaction_check_sound(asked) &&
           (!self || set_modes(asked, &self->state, control->modes)) &&
           succeed(asked, self ? no_warning : outside);
}

static bool refuse_outside_block(request *asked, const char *what)
{
    return error_set(&asked->err, SQLSTATE_NO_TRANSACTION,
                     "%s can only be used in transaction blocks", what);
}

static client_transaction *block_of(const request *asked)
{
    client_transaction *self = client_transaction_open(asked);
    return self && !self->state.is_implicit ? self : NULL;
}

static void end(client_transaction *self, bool chains)
{
    const transaction_modes modes = self->state.modes;
    client_transaction_end(self);
    if (chains)
        client_transaction_begin(self, modes);
}

static bool run_rollback(request *asked, const ast_transaction *control)
{
    client_transaction *self = client_transaction_open(asked);
    if (control->chains && !block_of(asked))
        return refuse_outside_block(asked, "AND CHAIN");
    if (!self)
        return succeed(asked, asked->transaction_id ? no_warning : none_open);
    const warning remark = self->state.lasting_effects > 0 ? effects_stay : no_warning;
    end(self, control->chains);
    return succeed(asked, remark);
}

typedef struct {
    request_handler *proceed; /* NULL for a COMMIT statement */
    bool chains;
    joint_commit *joint; /* if other partitions have writes */
    int64_t system_time_us;
} committing;

static bool conclude(request *asked, const committing *self, query_status status)
{
    if (status == QUERY_WAITING)
        return true;
    const transaction_modes modes = asked->transaction->state.modes;
    end(asked->transaction, status == QUERY_DONE && self->chains);
    if (status == QUERY_FAILED)
        return fail_commit(asked);
    if (self->proceed) {
        client_transaction_begin(asked->transaction, modes);
        asked->transaction->state.is_implicit = true;
        asked->has_taken_effect = asked->is_in_transaction = false;
        return self->proceed(asked);
    }
    map_writer answer = answer_control(asked, no_warning);
    if (self->system_time_us)
        pack_time(map_key(&answer, "system_time"), self->system_time_us);
    return true;
}

static bool step_commit(request *asked, void *state)
{
    committing *self = state;
    transaction *part = asked->transaction->state.part;
    const query_status status = part ? transaction_commit(part, &asked->err) : QUERY_DONE;
    if (part && transaction_writes_history(part))
        self->system_time_us = asked->door->home->commit_time_us;
    asked->deadline_us = DEADLINE_NOW;
    return conclude(asked, self, status);
}

static bool step_joint_commit(request *asked, void *state)
{
    committing *self = state;
    const outcome_list *outcomes = joint_commit_step(self->joint);
    return !outcomes ||
           conclude(asked, self,
                    outcomes_check(outcomes, &self->system_time_us, &asked->err) ? QUERY_DONE
                                                                                 : QUERY_FAILED);
}

static bool step_check(request *asked, void *state)
{
    (void)state;
    transaction *part = asked->transaction->state.part;
    const query_status status = part ? transaction_check(part, &asked->err) : QUERY_DONE;
    asked->deadline_us = DEADLINE_NOW;
    return status == QUERY_DONE ? succeed(asked, no_warning) : status == QUERY_WAITING;
}

static bool start_commit(request *asked, committing wanted)
{
    committing *self = arena_copy(asked->memory, &wanted, sizeof wanted);
    client_transaction *ending = asked->transaction;
    if (client_transaction_is_branch(ending) && map_flag(&asked->fields, "check"))
        return request_defer(asked, step_check, NULL, self);
    if (client_transaction_is_branch(ending) && !receipt_take(asked, ending->state.part))
        return false;
    if (ending->state.writers.count ==
        transaction_writes_in(&ending->state, asked->door->home->name))
        return request_defer(asked, step_commit, NULL, self);
    if (!request_defer(asked, step_joint_commit, NULL, self))
        return false;
    self->joint = joint_commit_new(asked, ending, true);
    return true;
}

bool transaction_commit_then(request *asked, request_handler *proceed)
{
    request_keep(asked);
    return start_commit(asked, (committing){.proceed = proceed});
}

static bool run_commit(request *asked, const ast_transaction *control)
{
    static const warning rolled_back = {
        SQLSTATE_FAILED_TRANSACTION,
        "the transaction was rolled back, as a statement in it failed"};
    client_transaction *self = client_transaction_open(asked);
    if (client_transaction_check_sound(asked)) {
        if (control->chains && !block_of(asked))
            return refuse_outside_block(asked, "AND CHAIN");
        return self ? start_commit(asked, (committing){.chains = control->chains})
                    : succeed(asked, none_open);
    }
    /* Only a client that has been told of an error can know that its COMMIT is a ROLLBACK. */
    const bool was_told = error_is(&asked->err, SQLSTATE_FAILED_TRANSACTION);
    if (self)
        end(self, was_told && control->chains);
    return was_told ? succeed(asked, asked->on_reply ? no_warning : rolled_back)
                    : fail_commit(asked);
}

static bool run_savepoint(request *asked, const ast_transaction *control)
{
    client_transaction *self = block_of(asked);
    if (!client_transaction_check_sound(asked))
        return false;
    if (!self)
        return refuse_outside_block(asked, "SAVEPOINT");
    transaction_state *state = &self->state;
    if (state->savepoints.count == MAX_SAVEPOINTS)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "a transaction can have %d savepoints; RELEASE some", MAX_SAVEPOINTS);
    VECTOR_PUSH(state->savepoints,
                (savepoint){memory_strdup(control->savepoint.name), state->writes,
                            state->modes.access, state->lasting_effects});
    return succeed(asked, no_warning);
}

/* The latest of that name. */
static bool find_savepoint(request *asked, const char *what, identifier name, size_t *at)
{
    const client_transaction *self = block_of(asked);
    if (!self)
        return refuse_outside_block(asked, what);
    for (*at = self->state.savepoints.count; (*at)-- > 0;)
        if (strcmp(self->state.savepoints.items[*at].name, name.name) == 0)
            return true;
    return error_set(&asked->err, SQLSTATE_NO_SAVEPOINT, "savepoint \"%s\" does not exist",
                     name.name);
}

static bool run_release(request *asked, const ast_transaction *control)
{
    size_t at;
    if (!client_transaction_check_sound(asked) ||
        !find_savepoint(asked, "RELEASE SAVEPOINT", control->savepoint, &at))
        return false;
    client_transaction_drop_savepoints(asked->transaction, at);
    return succeed(asked, no_warning);
}

static bool run_rollback_to(request *asked, const ast_transaction *control)
{
    size_t at;
    if ((!client_transaction_check_sound(asked) &&
         !error_is(&asked->err, SQLSTATE_FAILED_TRANSACTION)) ||
        !find_savepoint(asked, "ROLLBACK TO SAVEPOINT", control->savepoint, &at))
        return false;
    transaction_state *state = &asked->transaction->state;
    const savepoint *target = &state->savepoints.items[at];
    client_transaction_drop_savepoints(asked->transaction, at + 1);
    state->has_failed = false;
    state->modes.access = target->access;
    state->writes = target->writes;
    if (state->part)
        transaction_undo_after(state->part, target->writes.last_statement);
    if (!target->writes.last_statement)
        client_transaction_drop_writers(asked->transaction);
    return succeed(asked,
                   state->lasting_effects > target->lasting_effects ? effects_stay : no_warning);
}

bool run_transaction(request *asked, invocation call)
{
    static bool (*const verbs[])(request * asked, const ast_transaction *control) = {
        [VERB_BEGIN] = run_begin,
        [VERB_SET_TRANSACTION] = run_set,
        [VERB_COMMIT] = run_commit,
        [VERB_ROLLBACK] = run_rollback,
        [VERB_SAVEPOINT] = run_savepoint,
        [VERB_RELEASE] = run_release,
        [VERB_ROLLBACK_TO] = run_rollback_to,
    };
    const bool ok = verbs[call.tree->transaction->verb](asked, call.tree->transaction);
    arena_destroy(&call.memory);
    return ok;
}

/* What the client's agent and the branches of its transaction tell each other. Each request says
 * all that a branch must know, so savepoints need no messages. */
#include "agent/gateway/transactions/client_transaction.h"

#define BRANCH_CONNECT_US (2 * SECOND_US)

static char **find_branch(const client_transaction *self, const char *agent)
{
    VECTOR_EACH (each, self->state.branches)
        if (strcmp(*each, agent) == 0)
            return each;
    return NULL;
}

void branch_pack(client_transaction *self, const char *agent, bool goes_on, buffer *out)
{
    const transaction_state *state = &self->state;
    map_writer fields = map_begin(out);
    pack_uint(map_key(&fields, "id"), state->id);
    if (!find_branch(self, agent)) {
        VECTOR_PUSH(self->state.branches, memory_strdup(agent));
        pack_bool(map_key(&fields, "new"), true);
    }
    pack_uint(map_key(&fields, "isolation"), state->modes.isolation);
    pack_int(map_key(&fields, "now"), state->now_us);
    pack_uint(map_key(&fields, "statement"), state->statement);
    pack_uint(map_key(&fields, "flushes"), state->flushes);
    const uint64_t settled = transaction_writes_in(state, agent) ? state->settled_statement : 0;
    pack_uint(map_key(&fields, "keep"), goes_on ? state->statement : settled);
}

bool branch_follow(client_transaction *self, request *asked)
{
    transaction_state *state = &self->state;
    if (!state->id)
        return error_set(&asked->err, SQLSTATE_LOST_TRANSACTION, "the transaction has ended");
    map_reader fields = map_read(map_find(asked->fields.map, "branch"), asked->memory, &asked->err);
    const uint64_t isolation = map_uint(&fields, "isolation"), keep = map_uint(&fields, "keep");
    const uint64_t flushes = map_uint(&fields, "flushes");
    state->now_us = map_int(&fields, "now");
    state->statement = map_uint(&fields, "statement");
    if (fields.failed)
        return false;
    state->modes.isolation =
        isolation == ISOLATION_READ_COMMITTED ? ISOLATION_READ_COMMITTED : ISOLATION_SERIALIZABLE;
    if (state->part)
        transaction_undo_after(state->part, keep);
    if (state->part && flushes != state->flushes)
        transaction_renew_snapshot(state->part);
    state->flushes = flushes;
    return true;
}

static map_writer pack_end(client_transaction *self, const char *agent, const char *sql,
                           buffer *out)
{
    map_writer fields = request_begin(out, "exec");
    pack_string(map_key(&fields, "sql"), sql);
    pack_bool(map_key(&fields, "forwarded"), true);
    branch_pack(self, agent, false, map_key(&fields, "branch"));
    return fields;
}

map_writer branch_pack_commit(client_transaction *self, const char *agent, bool only_checks,
                              buffer *out)
{
    transaction_state *state = &self->state;
    state->settled_statement = state->writes.last_statement;
    map_writer fields = pack_end(self, agent, "COMMIT", out);
    if (only_checks) {
        pack_bool(map_key(&fields, "check"), true);
        return fields;
    }
    char **branch = find_branch(self, agent);
    free(*branch);
    VECTOR_REMOVE(state->branches, (size_t)(branch - state->branches.items));
    return fields;
}

void branches_roll_back(client_transaction *self)
{
    VECTOR_EACH (agent, self->state.branches) {
        buffer body = {0};
        pack_end(self, *agent, "ROLLBACK", &body);
        error ignored; /* a branch that does not hear of it expires */
        peers_call(self->door->cluster, *agent, buffer_slice(&body),
                   (call_timeouts){BRANCH_CONNECT_US, 0}, NULL, self->door, &ignored);
        buffer_free(&body);
    }
    VECTOR_EACH (agent, self->state.branches)
        free(*agent);
    VECTOR_FREE(self->state.branches);
}

void branches_renew(client_transaction *self)
{
    VECTOR_EACH (agent, self->state.branches) {
        buffer body = {0};
        map_writer fields = request_begin(&body, "renew");
        pack_uint(map_key(&fields, "id"), self->state.id);
        error ignored; /* the next statement finds out */
        peers_call(self->door->cluster, *agent, buffer_slice(&body),
                   (call_timeouts){BRANCH_CONNECT_US, BRANCH_CONNECT_US}, NULL, self->door,
                   &ignored);
        buffer_free(&body);
    }
}

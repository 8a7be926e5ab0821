/* Finds each request's transaction, runs its requests in turn, and ends those that are left. */
#include <inttypes.h>

#include "agent/gateway/cursor.h"
#include "agent/gateway/transactions/client_transaction.h"
#include "agent/gateway/transactions/receipts.h"
#include "agent/gateway/transactions/requests.h"

/* Of ZeroMQ's clients and of other agents. max_connections bounds the rest. */
#define MAX_UNWATCHED_TRANSACTIONS 16384
/* Ids fit a double, for the sake of clients in JavaScript. */
#define TRANSACTION_ID_BITS 53

static int64_t steady_now_us(const gateway *door)
{
    return clock_steady_us(door->host->clock);
}

static client_transaction *find_by_peer(const gateway *door, slice peer)
{
    VECTOR_EACH (each, door->transactions)
        if (peer.size > 0 && slice_equal(buffer_slice(&(*each)->peer), peer))
            return *each;
    return NULL;
}

static client_transaction *find_by_id(const gateway *door, uint64_t id, bool is_branch)
{
    VECTOR_EACH (each, door->transactions)
        if (id && (*each)->state.id == id && client_transaction_is_branch(*each) == is_branch &&
            !(*each)->is_watched)
            return *each;
    return NULL;
}

static client_transaction *enlist(gateway *door, slice peer, bool is_watched)
{
    client_transaction *self = NEW(client_transaction);
    *self = (client_transaction){
        .door = door, .is_watched = is_watched, .used_at_us = steady_now_us(door)};
    buffer_append(&self->peer, peer.data, peer.size);
    VECTOR_PUSH(door->transactions, self);
    return self;
}

static void delist_if_unused(client_transaction *self)
{
    if (self->state.id || self->queue.count > 0)
        return;
    gateway *door = self->door;
    size_t at = door->transactions.count - 1;
    while (door->transactions.items[at] != self)
        at--;
    VECTOR_REMOVE(door->transactions, at);
    VECTOR_FREE(self->queue);
    buffer_free(&self->peer);
    free(self);
}

void client_transaction_begin(client_transaction *self, transaction_modes modes)
{
    const uint64_t id = clock_random(self->door->host->clock) >> (64 - TRANSACTION_ID_BITS) | 1;
    self->state = (transaction_state){.id = id, .modes = modes};
    self->renewed_at_us = steady_now_us(self->door);
}

void client_transaction_drop_savepoints(client_transaction *self, size_t kept)
{
    while (self->state.savepoints.count > kept)
        free(self->state.savepoints.items[--self->state.savepoints.count].name);
}

void client_transaction_drop_writers(client_transaction *self)
{
    VECTOR_EACH (each, self->state.writers)
        free(each->partition);
    VECTOR_FREE(self->state.writers);
}

void client_transaction_end(client_transaction *self)
{
    branches_roll_back(self);
    transaction_destroy(&self->state.part);
    client_transaction_drop_savepoints(self, 0);
    VECTOR_FREE(self->state.savepoints);
    VECTOR_FREE(self->state.written);
    client_transaction_drop_writers(self);
    self->state = (transaction_state){0};
}

static void discard(client_transaction *self)
{
    client_transaction_end(self);
    delist_if_unused(self);
}

/* The oldest of those that have expired gives way. */
static bool make_room(request *asked)
{
    gateway *door = asked->door;
    client_transaction *expired = NULL;
    size_t count = 0;
    VECTOR_EACH (each, door->transactions) {
        count += !(*each)->is_watched;
        if (!expired && (*each)->state.has_expired && (*each)->queue.count == 0)
            expired = *each;
    }
    if (count < MAX_UNWATCHED_TRANSACTIONS)
        return true;
    if (expired)
        discard(expired);
    return expired ||
           error_set(&asked->err, SQLSTATE_UNAVAILABLE, "agent %s has %d transactions open already",
                     door->home->agent, MAX_UNWATCHED_TRANSACTIONS);
}

static void join(client_transaction *self, request *asked)
{
    asked->transaction = self;
    self->used_at_us = steady_now_us(self->door);
    VECTOR_PUSH(self->queue, asked);
}

client_transaction *client_transaction_for(request *asked)
{
    const bool is_watched = asked->on_reply != NULL;
    if (!asked->transaction && (is_watched || make_room(asked)))
        join(enlist(asked->door, asked->peer, is_watched), asked);
    return asked->transaction;
}

client_transaction *client_transaction_open(const request *asked)
{
    return asked->transaction && asked->transaction->state.id ? asked->transaction : NULL;
}

bool client_transaction_check_sound(request *asked)
{
    const client_transaction *self = client_transaction_open(asked);
    error *err = &asked->err;
    if (asked->transaction_id && (!self || self->state.id != asked->transaction_id))
        return error_set(err, SQLSTATE_LOST_TRANSACTION,
                         "agent %s has no such transaction: it has ended, or the agent has "
                         "restarted; send ROLLBACK and run it again",
                         asked->door->home->agent);
    if (!self)
        return true;
    if (self->state.has_expired)
        return error_set(err, SQLSTATE_LOST_TRANSACTION,
                         "the transaction was rolled back, as it was idle for "
                         "transaction_idle_seconds (%" PRId64 "); send ROLLBACK and run it again",
                         self->door->limits->transaction_idle_seconds);
    return !self->state.has_failed ||
           error_set(err, SQLSTATE_FAILED_TRANSACTION,
                     "current transaction is aborted, commands ignored until end of transaction "
                     "block");
}

static bool join_branch(request *asked)
{
    gateway *door = asked->door;
    map_reader fields = map_read(map_find(asked->fields.map, "branch"), asked->memory, &asked->err);
    const uint64_t id = map_uint(&fields, "id");
    const bool is_new = map_flag(&fields, "new");
    client_transaction *self = find_by_id(door, id, true);
    if (fields.failed || (!self && !receipt_answer(asked)))
        return false;
    if (asked->is_answered)
        return true;
    if (!self && (!is_new || id == 0))
        return error_set(&asked->err, SQLSTATE_SERIALIZATION,
                         "agent %s has lost its part of the transaction, as it restarted or was "
                         "out of touch; run the transaction again",
                         door->home->agent);
    if (!self && !make_room(asked))
        return false;
    if (!self) {
        self = enlist(door, slice_of(""), false);
        self->state.id = id;
    }
    join(self, asked);
    return true;
}

/* A client that names its transaction may have come back on a new connection. */
static bool join_own(request *asked)
{
    asked->transaction_id =
        map_has(&asked->fields, "transaction") ? map_uint(&asked->fields, "transaction") : 0;
    if (asked->fields.failed)
        return false;
    client_transaction *self = find_by_peer(asked->door, asked->peer);
    if (!self && asked->peer.size > 0 &&
        (self = find_by_id(asked->door, asked->transaction_id, false))) {
        self->peer.size = 0;
        buffer_append(&self->peer, asked->peer.data, asked->peer.size);
    }
    if (self)
        join(self, asked);
    return true;
}

static bool take_turn(request *asked, request_handler *handle)
{
    client_transaction *self = asked->transaction;
    return (!self || !client_transaction_is_branch(self) || branch_follow(self, asked)) &&
           handle(asked);
}

typedef struct {
    request_handler *handle;
} turn_wait;

static bool await_turn(request *asked, void *state)
{
    const turn_wait *self = state;
    return asked->transaction->queue.items[0] != asked || take_turn(asked, self->handle);
}

bool transaction_admit(request *asked, request_handler *handle)
{
    const bool is_forwarded = map_has(&asked->fields, "forwarded");
    if (is_forwarded ? map_has(&asked->fields, "branch") && !join_branch(asked) : !join_own(asked))
        return false;
    if (asked->is_answered)
        return true;
    if (!asked->transaction || asked->transaction->queue.count == 1)
        return take_turn(asked, handle);
    turn_wait *wait = ARENA_NEW(asked->memory, turn_wait);
    wait->handle = handle;
    request_keep(asked);
    return request_defer(asked, await_turn, NULL, wait);
}

void transaction_leave(request *asked, bool has_failed)
{
    client_transaction *self = asked->transaction;
    if (!self)
        return;
    asked->transaction = NULL;
    size_t at = 0;
    while (self->queue.items[at] != asked)
        at++;
    VECTOR_REMOVE(self->queue, at);
    if (at == 0) {
        self->state.lasting_effects += self->state.is_taking_effect && !has_failed;
        self->state.is_taking_effect = false;
        if (self->state.part)
            transaction_end_statement(self->state.part);
    }
    self->used_at_us = steady_now_us(self->door);
    /* Whether a branch's statement is undone is for the client's agent to say. */
    if (has_failed && self->state.id && !client_transaction_is_branch(self))
        self->state.has_failed = true;
    if (self->queue.count > 0)
        self->door->late_deadline_us = DEADLINE_NOW;
    delist_if_unused(self);
}

bool handle_renew(request *asked)
{
    client_transaction *self = find_by_id(asked->door, map_uint(&asked->fields, "id"), true);
    if (asked->fields.failed)
        return false;
    if (self)
        self->used_at_us = steady_now_us(asked->door);
    request_reply(asked);
    return true;
}

/* To fetch from a cursor is to use the connection's transaction. */
static bool is_abandoned(client_transaction *self, int64_t idle_since_us)
{
    if (self->is_watched || self->queue.count > 0 || self->used_at_us > idle_since_us)
        return false;
    VECTOR_EACH (each, self->door->cursors)
        if (self->peer.size > 0 && slice_equal((*each)->peer, buffer_slice(&self->peer)))
            self->used_at_us =
                MAX(self->used_at_us,
                    (*each)->is_fetching ? steady_now_us(self->door) : (*each)->used_at_us);
    return self->used_at_us <= idle_since_us;
}

/* Its name stays, so that the client's next statement is refused, and not committed by itself. */
static void expire(client_transaction *self)
{
    const uint64_t id = self->state.id;
    client_transaction_end(self);
    self->state = (transaction_state){.id = id, .has_failed = true, .has_expired = true};
}

void transactions_tick(gateway *door)
{
    const int64_t now_us = steady_now_us(door);
    const int64_t idle_us = door->limits->transaction_idle_seconds * SECOND_US;
    for (size_t at = door->transactions.count; at-- > 0;) {
        client_transaction *self = door->transactions.items[at];
        if (self->state.has_expired)
            continue;
        if (self->state.part)
            transaction_trim(self->state.part);
        if (is_abandoned(self, now_us - idle_us)) {
            (client_transaction_is_branch(self) ? discard : expire)(self);
        } else if (now_us - self->renewed_at_us >= idle_us / 4) {
            self->renewed_at_us = now_us;
            branches_renew(self);
        }
    }
}

void transactions_destroy(gateway *door)
{
    while (door->transactions.count > 0)
        discard(door->transactions.items[door->transactions.count - 1]);
    VECTOR_FREE(door->transactions);
    VECTOR_FREE(door->receipts.are_held);
}

transaction_phase transaction_phase_of(const gateway *door, slice peer)
{
    const client_transaction *self = find_by_peer(door, peer);
    if (!self || !self->state.id)
        return TRANSACTION_NONE;
    return self->state.is_implicit  ? TRANSACTION_IMPLICIT
           : self->state.has_failed ? TRANSACTION_FAILED
                                    : TRANSACTION_OPEN;
}

void transaction_begin_implicit(gateway *door, slice peer)
{
    client_transaction *self = find_by_peer(door, peer);
    if (!self)
        self = enlist(door, peer, true);
    if (self->state.id)
        return;
    client_transaction_begin(self, (transaction_modes){0});
    self->state.is_implicit = true;
}

void transaction_fail(gateway *door, slice peer)
{
    client_transaction *self = find_by_peer(door, peer);
    if (self && self->state.is_implicit)
        transaction_forget(door, peer);
    else if (self && self->state.id)
        self->state.has_failed = true;
}

void transaction_forget(gateway *door, slice peer)
{
    client_transaction *self = find_by_peer(door, peer);
    if (!self)
        return;
    /* None of its requests may go on outside it. */
    while (self->queue.count > 0) {
        request *asked = self->queue.items[--self->queue.count];
        asked->transaction = NULL;
        /* One that another agent is running ends there, and its reply may name a cursor to close.
         */
        if (asked->is_forwarding)
            continue;
        error_fill(&asked->err, SQLSTATE_CANCELED, "the transaction was rolled back");
        request_fail(asked, &asked->err);
    }
    discard(self);
}

void transaction_default_modes(gateway *door, slice peer, transaction_modes defaults)
{
    client_transaction *self = find_by_peer(door, peer);
    if (!self || !self->state.id)
        return;
    transaction_modes *modes = &self->state.modes;
    if (modes->isolation == ISOLATION_UNSTATED && !self->state.part)
        modes->isolation = defaults.isolation;
    if (modes->access == ACCESS_UNSTATED)
        modes->access = defaults.access;
}

transaction_modes transaction_modes_of(const gateway *door, slice peer)
{
    const client_transaction *self = find_by_peer(door, peer);
    if (!self || !self->state.id)
        return (transaction_modes){0};
    const transaction_modes modes = self->state.modes;
    return (transaction_modes){modes.isolation ? modes.isolation : ISOLATION_SERIALIZABLE,
                               modes.access ? modes.access : ACCESS_READ_WRITE};
}

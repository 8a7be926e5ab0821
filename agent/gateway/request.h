/* One request, from its arrival to its reply. */
#pragma once

#include "agent/gateway/gateway.h"

/* Handlers fail by returning false with `err` filled, and the error becomes the reply. */
typedef bool request_handler(request *self);
/* The same for a deferred request. If it has not answered, it may lower `deadline_us`. */
typedef bool request_stepper(request *self, void *state);

/* What a procedure has said with RAISE, for the reply. */
typedef struct {
    const char *level, *code, *message;
} request_notice;

struct request {
    gateway *door;
    arena *memory; /* holds the request itself */
    slice label, peer;
    slice key;        /* of a user's connection; else empty */
    uint64_t user_id; /* see access.h */
    /* `body`, and what `fields` reads without copying, last only until the handler returns. */
    slice body;
    map_reader fields;
    error err;
    VECTOR(request_notice) notices;
    bool is_answered;

    /* Of a request from inside the agent, whose reply does not go to the outbox. */
    reply_handler *on_reply;
    void *context;
    buffer local_reply;

    client_transaction *transaction; /* of its connection, until it is answered; or NULL */
    uint64_t transaction_id;         /* that it says it belongs to, or 0 */
    bool is_in_transaction;          /* it reads and writes through that */
    bool is_forwarding;
    uint64_t ticket;       /* by which both agents know a request that is forwarded, or 0 */
    bool has_taken_effect; /* so it is too late to withdraw it */

    request_stepper *step;
    void (*release)(void *state);
    void *state;
    uint64_t cursor_id; /* that it is about, if any */
    bool has_census;
    int64_t first_now_us; /* of a statement that waits for a system time, or 0 */
    int64_t deadline_us;
};

/* Starts the reply, which must be complete before any other is started. */
map_writer request_reply(request *self);
/* Replies with a map that is already packed. */
void request_relay(request *self, slice packed);
void request_fail(request *self, const error *cause);

/* Has `step` called at every step until the request is answered, and then `release`, unless it is
 * NULL. A deferred request may be deferred again, to other functions. */
bool request_defer(request *self, request_stepper *step, void (*release)(void *state), void *state);

/* Makes `body` and `fields` last as long as the request. */
void request_keep(request *self);

/* Has the agent of that name answer. `observe`, unless NULL, sees its reply first. */
bool request_forward(request *self, const char *agent, reply_handler *observe);

/* Makes a deferred query or write fail with 57014, here or where it was forwarded to, unless it has
 * taken effect. Its reply tells which. */
void request_withdraw(request *self);

/* The relation that the request names by `topic` or by `topic_id`. */
const relation *request_relation(request *self);
/* The same, where this agent must own it. */
topic *request_owned_topic(request *self);

/* For the gateway. */
request *request_new(gateway *door, const net_message *message);
/* Ends a request that is answered. A local one's handler hears the reply. */
void request_finish(request **self);
void request_destroy(request **self);

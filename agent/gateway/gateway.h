/* An agent's door for ZeroMQ requests (docs/protocol.md).
 *
 * A request is answered at once, or is deferred and then asked at every step whether it can be.
 * Either way its reply waits in an outbox until the partition has flushed, so no reply shows what
 * is not durable. */
#pragma once

#include "agent/gateway/multicast.h"
#include "agent/runtime/intake.h"

typedef struct gateway gateway;
typedef struct request request;
typedef struct cursor cursor;
typedef struct client_transaction client_transaction;
typedef struct backup backup;
typedef struct census census;
typedef struct eraser eraser;
typedef struct staging staging;
typedef struct plan_cache plan_cache;
typedef struct mirror_session mirror_session;

struct gateway {
    const platform *host;
    partition *home;
    peers *cluster;
    const intake *inputs;
    channel *broker;
    const limits *limits;
    /* The default_transaction_isolation with which PostgreSQL clients start; or NULL for its own.
     */
    const char *default_isolation;

    bool is_exposed; /* it has keys, and listens beyond loopback */

    net_socket *socket;
    VECTOR(request *) deferred; /* with NULL for each that has ended since the last step */
    multicaster multicast;
    int64_t late_deadline_us; /* of those deferred since then */
    uint64_t local_peers;     /* how many have been named */
    buffer outbox;
    VECTOR(size_t) outbox_cuts; /* where each label and each body starts */
    arena *spare_memory;

    VECTOR(cursor *)
    cursors; /* by rising id, since each waiting fetch finds its own at every step */
    VECTOR(client_transaction *) transactions;
    struct {
        uint64_t series, issued;
        VECTOR(bool) are_held;
    } receipts; /* see transactions/receipts.h */
    census *census;
    staging *staging;
    plan_cache *plans;
    VECTOR(mirror_session *) mirror_sessions;
    VECTOR(eraser *) erasers;
    VECTOR(backup *) backups;
};

gateway *gateway_new(partition *home, peers *cluster, const intake *inputs, channel *broker,
                     error *err);
void gateway_destroy(gateway **self);
bool gateway_bind(gateway *self, const char *endpoint, error *err);
/* Fails if the agent has stopped, lacks its replicas, or has no catalog yet. */
bool gateway_check_serving(const gateway *self, error *err);

/* Takes a new request, and answers or defers it. */
void gateway_serve(gateway *self, request *asked);

/* Each does a bounded amount of work, and returns a deadline. */
int64_t gateway_receive(gateway *self);
int64_t gateway_continue(gateway *self);
/* A few times a second: lets go of what clients have abandoned, and refreshes system tables. */
void gateway_tick(gateway *self);

/* Ends all cursors, transactions and loads, whose clients may have missed a reply. No request may
 * be waiting. */
void gateway_forget_clients(gateway *self);

/* After a flush. If that failed, every waiting reply becomes the partition's error. */
void gateway_send_replies(gateway *self);

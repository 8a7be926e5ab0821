/* The inside of a connection's transaction, for the files of this folder.
 *
 * The agent that the client talks to keeps its phase and its savepoints. Each other agent that runs
 * one of its statements keeps a *branch*, with a snapshot of its own. Only one agent has writes, so
 * a commit is that agent's alone. */
#pragma once

#include "agent/gateway/transactions.h"
#include "agent/runtime/transaction/transaction.h"

#define SQLSTATE_ACTIVE_TRANSACTION "25001"
#define SQLSTATE_READ_ONLY_TRANSACTION "25006"
#define SQLSTATE_NO_TRANSACTION "25P01"
#define SQLSTATE_FAILED_TRANSACTION "25P02"
#define SQLSTATE_LOST_TRANSACTION "25P03"
#define SQLSTATE_NO_SAVEPOINT "3B001"

/* How far the writes have come. Statements are numbered from 1. */
typedef struct {
    uint64_t last_statement; /* that wrote; or 0 */
    size_t relation_count;   /* of `written` */
} write_progress;

typedef struct {
    char *name;
    write_progress writes;
    access_mode access;
    uint64_t lasting_effects;
} savepoint;

/* What a transaction has. All is zero between transactions. */
typedef struct {
    uint64_t id;
    bool is_implicit, has_failed, has_expired;
    transaction_modes modes;
    int64_t now_us;           /* 0 until the first statement */
    uint64_t statement;       /* the number of the latest */
    uint64_t flushes;         /* each of which asks for new snapshots */
    uint64_t lasting_effects; /* how many statements have run that no rollback undoes */
    bool is_taking_effect;    /* the statement that is running is one of those, if it succeeds */
    transaction *part;        /* on this agent; NULL until the first statement */

    VECTOR(char *) branches; /* the names of their agents */
    char *writer;            /* the agent that has the writes, if there are any */
    VECTOR(uint64_t) written;
    write_progress writes;
    uint64_t settled_statement; /* the last that wrote, before the one that is running */
    VECTOR(savepoint) savepoints;
} transaction_state;

struct client_transaction {
    gateway *door;
    buffer peer;     /* empty for a branch */
    bool is_watched; /* transaction_forget() tells when its connection has gone */
    int64_t used_at_us, renewed_at_us;
    /* The first is running. It outlasts a COMMIT while requests wait, to keep their order. */
    VECTOR(request *) queue;
    transaction_state state;
};

static inline bool client_transaction_is_branch(const client_transaction *self)
{
    return self->peer.size == 0;
}

/* connections.c */

/* Makes it the request's, with no transaction begun. */
client_transaction *client_transaction_for(request *asked);
void client_transaction_begin(client_transaction *self, transaction_modes modes);
/* Drops what is not committed, here and in the branches. */
void client_transaction_end(client_transaction *self);
void client_transaction_drop_savepoints(client_transaction *self, size_t kept);
/* The request's, if one has begun. */
client_transaction *client_transaction_open(const request *asked);
/* Fails if an earlier statement has, or if the request names a transaction that is no more. */
bool client_transaction_check_sound(request *asked);

/* branches.c */

/* The `branch` field of a request to that agent, which has a branch from then on. */
void branch_pack(client_transaction *self, const char *agent, buffer *out);
/* Brings a branch up to what that field of its request says. */
bool branch_follow(client_transaction *self, request *asked);
/* Has the branch that has the writes commit them, and forgets it. */
bool branch_commit(request *asked, reply_handler *on_reply);
void branches_roll_back(client_transaction *self);
/* Tells them that their client is still there. */
void branches_renew(client_transaction *self);

/* control.c */

/* Commits, and then has `proceed` handle the request. */
bool transaction_commit_then(request *asked, request_handler *proceed);

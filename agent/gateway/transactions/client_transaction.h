/* The inside of a connection's transaction, for the files of this folder and of ../shards.
 *
 * The agent that the client talks to keeps its phase and its savepoints. Each other agent that runs
 * one of its statements keeps a *branch*, with a snapshot of its own. After BEGIN only one
 * partition has writes, so a commit is that one's alone. An implicit transaction may also write in
 * any shards.
 */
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

/* A partition that has writes. */
typedef struct {
    char *partition;
    uint32_t shard, shard_count; /* zero unless it holds shards */
} writer_entry;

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
    VECTOR(writer_entry) writers;
    VECTOR(uint64_t) written; /* with each shard, its whole */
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

static inline bool transaction_writes_in(const transaction_state *state, const char *partition_name)
{
    VECTOR_EACH (each, state->writers)
        if (strcmp(each->partition, partition_name) == 0)
            return true;
    return false;
}

/* connections.c */

/* Makes it the request's, with no transaction begun. */
client_transaction *client_transaction_for(request *asked);
void client_transaction_begin(client_transaction *self, transaction_modes modes);
/* Drops what is not committed, here and in the branches. */
void client_transaction_end(client_transaction *self);
void client_transaction_drop_savepoints(client_transaction *self, size_t kept);
void client_transaction_drop_writers(client_transaction *self);
/* The request's, if one has begun. */
client_transaction *client_transaction_open(const request *asked);
/* Fails if an earlier statement has, or if the request names a transaction that is no more. */
bool client_transaction_check_sound(request *asked);

/* branches.c */

/* The `branch` field of a request to that agent, which has a branch from then on. With `goes_on`
 * the request adds to what its statement has written there. */
void branch_pack(client_transaction *self, const char *agent, bool goes_on, buffer *out);
/* Brings a branch up to what that field of its request says. */
bool branch_follow(client_transaction *self, request *asked);
/* The request that has a branch commit its writes, which is then forgotten; or only check them. */
map_writer branch_pack_commit(client_transaction *self, const char *agent, bool only_checks,
                              buffer *out);
void branches_roll_back(client_transaction *self);
/* Tells them that their client is still there. */
void branches_renew(client_transaction *self);

/* statements.c */

/* The request's, unless the request stands apart from it. */
client_transaction *client_transaction_joined(const request *asked);
/* Whether it can have branches write shards. */
bool client_transaction_may_spread(const client_transaction *self, error *err);
/* The statement that is running writes that relation, which is no whole. */
bool client_transaction_note_write(client_transaction *self, const relation *target, error *err);

/* control.c */

/* Commits, and then has `proceed` handle the request. */
bool transaction_commit_then(request *asked, request_handler *proceed);

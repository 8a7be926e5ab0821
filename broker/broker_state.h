/* The inside of a broker, for the files that serve its requests. Functions that return an int64_t
 * are duties of a step, and give their deadline. */
#pragma once

#include "broker/broker.h"
#include "broker/failover.h"
#include "broker/open_ddl.h"

#define DOWN_AFTER_US (3 * SECOND_US)

/* What is known of a member since the broker started. */
typedef struct {
    int64_t up_until_us;
    uint64_t version;  /* on its disk */
    uint64_t taken;    /* the version that all its partitions have */
    uint64_t recorded; /* the version that describes it, which its join waits for */
    bool parked;       /* a join awaits its reply */
    buffer label;
    int64_t parked_until_us;
} presence;

/* A statement that is in the catalog, and whose reply waits for the store and the agents. */
typedef struct {
    buffer label, notice;
    uint64_t version;
    int64_t give_up_us;
    bool has_placed_replicas;
    bool is_placement;
} waiting_ddl;

struct broker {
    platform host;
    limits limits;
    catalog_store *store;
    net_socket *socket;
    bool is_elected;         /* and borrows those two */
    VECTOR(presence) agents; /* one for each member, in the catalog's order */
    leases *leases;
    uint64_t reviewed_version;
    int64_t review_at_us; /* DEADLINE_NEVER while no partition has replicas or moves */
    /* Moves wait for the reply to the statement that asks for them, whose door they may close. */
    int64_t move_at_us;
    replicators *crew;
    VECTOR(open_ddl) open;
    VECTOR(waiting_ddl) waiting;
    int64_t settle_at_us;
    arena *scratch;
    buffer reply;
};

static inline int64_t broker_now_us(const broker *self)
{
    return clock_steady_us(self->host.clock);
}

/* Sends `reply`, and empties it. */
bool broker_send_reply(broker *self, slice label);
void broker_send_error(broker *self, slice label, const error *failure);
review broker_begin_review(const broker *self);
/* Commits the draft if it has changed, and takes it. */
bool broker_end_review(broker *self, review *done, error *err);

bool joins_take(broker *self, map_reader *request, slice label);
int64_t joins_answer(broker *self);
/* Its join is answered, so that it asks again and is refused. */
void joins_forget_agent(broker *self, size_t at);
/* An agent that is up and lacks that version, or NULL. */
const presence *joins_find_laggard(const broker *self, uint64_t version);

bool statements_take(broker *self, map_reader *request, slice label);
bool statements_take_redefinition(broker *self, map_reader *request, slice label);
int64_t statements_resume(broker *self);
int64_t statements_answer(broker *self);
/* Answers all at once, and those that have yet to be applied with `cause`. */
void statements_dismiss(broker *self, const error *cause);
void statements_free(broker *self);

/* The replication agents as the broker sees them. One is active: it runs every source and sink, and
 * the errands that statements wait for. The others stand by, and take over when it falls silent. */
#pragma once

#include "base/catalog.h"
#include "base/platform.h"
#include "topics/message.h"

typedef struct replicators replicators;

typedef enum { ERRAND_PREPARE, ERRAND_RELEASE } errand_kind;

typedef struct {
    uint64_t id;
    errand_kind kind;
    relation *subject;
    int64_t give_up_us;

    bool is_done, has_failed;
    error failure;
    buffer notice;
    relation *prepared;
} errand;

/* Answers through the broker's socket. */
replicators *replicators_new(const platform *host, net_socket *socket);
/* After all errands have been withdrawn. */
void replicators_destroy(replicators **self);

/* The request `replicate`, which a later replicators_answer() answers. */
bool replicators_take_poll(replicators *self, const catalog *current, map_reader *request,
                           slice label);
/* Chooses the active one, and fails the errands that cannot be done. Both return a deadline. */
int64_t replicators_step(replicators *self);
int64_t replicators_answer(replicators *self, const catalog *current);
/* Answers the polls that wait with this error. */
void replicators_dismiss(replicators *self, const error *cause);

/* A connector does not run for as long as an errand to release it is posted, done or not. */
errand *replicators_post(replicators *self, errand_kind kind, const relation *subject);
void replicators_withdraw(replicators *self, errand **posted);

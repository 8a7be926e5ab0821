/* The owner's side of docs/protocol.md for one topic, on any net, with faults that a test sets.
 * The topic has one bigint column. */
#pragma once

#include "tests/support/base/unit.h"
#include "topics/publisher.h"

#define SCRIPTED_TOPIC_ID 100

typedef struct {
    /* What outlasts a restart. Event `seq` has the value `values[seq - 1]`. */
    relation *topic;
    VECTOR(int64_t) values;
    VECTOR(uint64_t) batch_ends; /* the number after each batch's last event */
    uint32_t epoch;
    int64_t watermark_us;
    char producer[64]; /* the latest */
    uint64_t producer_seq;

    uint64_t first_retained;
    size_t batches_per_read;
    uint64_t holder;     /* the user that `listen` comes from; the test adds the station */
    const char *refusal; /* a SQLSTATE for `refuse_percent` of requests */
    unsigned refuse_percent;
    bool is_mute; /* takes requests, and answers none */
    rng chance;

    size_t batches_read;
    size_t requests, reads, open_cursors;
    uint64_t cursor, snapshot_next, snapshot_end;
    VECTOR(int64_t) staged;
    uint64_t staged_seq; /* 0 with no transaction open */

    net *network;
    net_socket *server;
    publisher *outlet;
    arena *memory;
} scripted_owner;

scripted_owner *scripted_owner_new(uint64_t seed);
void scripted_owner_destroy(scripted_owner **self);
/* Takes over the net. Stopping destroys it, and forgets cursors and staged batches. */
void scripted_owner_start(scripted_owner *self, net *network, const char *requests,
                          const char *live);
void scripted_owner_stop(scripted_owner *self);

/* Answers all that waits. It refuses published values under zero. */
void scripted_owner_step(scripted_owner *self);
/* Commits a batch whose values are its events' numbers. */
void scripted_owner_append(scripted_owner *self, uint32_t events);
void scripted_owner_heartbeat(scripted_owner *self);

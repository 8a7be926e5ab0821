/* Holds the batches of transactions that span several publish requests, until their last. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/writes.h"

typedef struct {
    slice peer;
    uint64_t topic_id;
    const char *producer;
    uint64_t first_seq, events;
    uint32_t schema_version;
    VECTOR(event_group) groups;
    arena *memory; /* holds the transaction and its batches */
    int64_t used_at_us;
} staged_transaction;

staging *staging_new(gateway *door);
void staging_destroy(staging **self);

/* The transaction that this producer has open on the topic, over this connection: what still comes
 * from one that it has lost must not mix with what it sends again. */
staged_transaction *staging_find(const staging *self, const request *asked, uint64_t topic_id,
                                 const char *producer);
staged_transaction *staging_begin(staging *self, const request *asked, const relation *target,
                                  const char *producer, uint64_t first_seq);
/* Whether all open transactions together fit max_transaction_bytes. */
bool staging_has_room(const staging *self, error *err);
void staging_end(staging *self, staged_transaction *ended);
void staging_expire(staging *self);

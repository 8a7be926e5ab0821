/* Holds the batches of transactions that span several publish requests, until their last. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/writes.h"

typedef struct {
    slice peer;
    uint64_t topic_id;
    const char *producer;
    uint64_t first_seq, numbers;
    uint32_t schema_version;
    VECTOR(event_group) groups;
    arena *memory; /* holds the transaction and its batches */
    int64_t used_at_us;
} staged_transaction;

staging *staging_new(gateway *door);
void staging_destroy(staging **self);

/* Whether the request is a transaction, or part of one. */
bool staging_takes(request *asked, const relation *target, const publication *part);
/* Keeps the request's events with the earlier ones of its transaction, and answers it unless it is
 * the last. A failure ends the transaction. */
staged_transaction *staging_add(request *asked, const relation *target, const publication *part);
void staging_end(staging *self, staged_transaction *ended);
void staging_expire(staging *self);

/* Publishes to one shard of a topic: every event once and in order, or word of why not.
 *
 * It numbers events, keeps a window of batches in flight, and after a lost connection or a
 * transient error sends again from the first that is not acknowledged. It does all its work inside
 * producer_step(), and never gives up by itself. See docs/protocol.md. */
#pragma once

#include "base/platform.h"
#include "topics/parcel.h"

typedef struct producer producer;

/* How many batches, and how many of their bytes, may await an answer. */
#define PRODUCER_WINDOW 16
#define PRODUCER_WINDOW_BYTES (8 << 20)

/* Compression pays only between hosts. */
bool endpoint_is_remote(const char *endpoint);

/* Hears of an event that the owner refused. If the owner's reply is lost, so is this word, and the
 * event counts as accepted; it is in weir.rejected all the same. */
typedef void rejection_handler(void *context, uint64_t event, const char *reason);

typedef struct {
    uint64_t topic_id;
    /* NULL for an automatic one, which is renewed after an idle day, long before the owner could
     * forget it. */
    const char *name;
    const char *owner_name; /* for messages */
    const char *endpoint;
    rejection_handler *on_reject; /* may be NULL */
    void *context;
} producer_options;

typedef struct {
    uint64_t submitted;
    uint64_t accepted;   /* on the owner's disk */
    uint64_t rejected;   /* by either side; the rest of `submitted` is pending */
    uint64_t duplicates; /* accepted, but held before they were first sent */
    uint64_t behind, overwritten;
    int64_t commit_time_us;
} producer_totals;

producer *producer_new(const platform *host, const producer_options *options, error *err);
void producer_destroy(producer **self);
/* Before the first batch: the number of its first event, which is otherwise 1. */
void producer_start_at(producer *self, uint64_t seq);

/* Whether the window has room. Submitting without room is allowed, and only queues. */
bool producer_has_room(const producer *self);
/* Takes over the parcel. One with no request only makes later events count after its span. */
void producer_submit(producer *self, parcel *item);
/* Sends, receives and retries. Returns its next deadline: DEADLINE_NOW if anything was answered. */
int64_t producer_step(producer *self);

/* How many batches await an answer. Those that an open transaction has staged do not. */
size_t producer_unanswered(const producer *self);
size_t producer_unanswered_bytes(const producer *self);
/* The number of the first event that is not committed. */
uint64_t producer_first_pending(const producer *self);
producer_totals producer_get_totals(const producer *self);
/* NULL, or why it has stopped for good. */
const error *producer_failure(const producer *self);
/* For how long batches have waited with none acknowledged, and the last error since, or NULL. */
int64_t producer_stall_us(const producer *self);
const error *producer_last_trouble(const producer *self);
/* The owner has moved. */
bool producer_redirect(producer *self, const char *endpoint, error *err);

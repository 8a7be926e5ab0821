/* libweir's face for Weir's own programs, which hold rows as batches. None of it is exported.
 * Failures are reported as in weir.h. */
#pragma once

#include "base/sharding.h"
#include "client/weir.h"
#include "topics/events.h"

/* What weir_error_code() and its kin read. */
const error *client_error(void);
/* Takes back a weir_interrupt() that no call has used up. */
void client_forget_interrupt(weir_client *self);

const schema *client_schema(const weir_columns *columns);
/* The same rows, valid as long. An update is one row with SIGN_UPDATE_NEW: the old half is gone. */
const batch *client_batch(const weir_rows *rows);

/* As it was when the publisher or subscriber was opened. */
const relation *client_publisher_topic(const weir_publisher *self);
const relation *client_subscriber_topic(const weir_subscriber *self);

/* What a shard holds from a producer: its share of the events before `next_seq`. */
typedef struct {
    uint64_t next_seq; /* 1 if it holds nothing */
    bool has_digest;
    uint64_t digest; /* of the batch that ended there */
} producer_mark;

typedef struct {
    uint32_t count;
    producer_mark shards[MAX_SHARDS]; /* by rising `next_seq` */
} producer_marks;

/* weir_publisher_resume(), with the digests: the next event published gets the least `next_seq`. */
weir_status client_publisher_resume(weir_publisher *self, producer_marks *out);

typedef struct {
    /* Events that the caller could not read, or NULL. By rising index, which counts them and the
     * rows together. They get numbers and count in the totals, but the reject handler does not
     * hear of them. */
    const rejection_list *rejected;
    bool has_digest;
    uint64_t digest; /* of all input up to the end of this batch */
    /* This batch is one transaction with those that follow, up to the first without `more`, which
     * may be empty. The transaction is kept in memory until it is acknowledged. If any of its
     * events is rejected, none is written and the publisher fails. */
    bool more;
    const int64_t *system_time_us; /* of a transaction for a CTable with history; or NULL */
    /* Another batch or a flush follows at once, so a shard's rows may wait to fill a request. */
    bool expects_more;
} publish_options;

/* Encodes the rows, whose columns have the topic's ids and types, and queues them as one request,
 * or as one for each shard.
 * `rows` may be NULL for none, and `options` for the defaults. Waits while the queue is full; after
 * WEIR_INTERRUPTED nothing was queued. */
weir_status client_publish_batch(weir_publisher *self, const batch *rows,
                                 const publish_options *options);

/* weir_subscriber_save() that waits for no shard that is away, and then gives WEIR_TIMEOUT. */
weir_status client_subscriber_try_save(weir_subscriber *self, size_t rows_done);

/* The number that the next event gets, as the reject handler would hear it. */
uint64_t client_publisher_next_seq(weir_publisher *self);

/* As weir_total describes them. */
typedef struct {
    int64_t accepted, duplicates, rejected, behind, overwritten, commit_time_us, pending;
} publish_totals;

publish_totals client_publisher_totals(weir_publisher *self);

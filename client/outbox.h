/* Carries a publisher's events to the owners of its topic's shards, on a thread of its own.
 *
 * One mutex guards all that the two threads share. The application adds events to an open batch;
 * the sender takes that batch whenever few are in flight, so a batch holds whatever came during a
 * round trip. Each side raises the other's eventfd only if that one has said that it sleeps.
 *
 * The functions here are the application's, and report as weir.h does. */
#pragma once

#include "client/route.h"
#include "topics/producer.h"

typedef struct outbox outbox;

/* Borrows the route. `name` may be NULL. */
outbox *outbox_new(weir_client *client, const route *path, const char *name);
/* Drops what is not acknowledged. */
void outbox_destroy(outbox **self);

void outbox_set_give_up(outbox *self, int64_t give_up_us);
/* Before the first event. */
void outbox_start_at(outbox *self, uint64_t seq);

/* These three wait while the outbox is full. The first takes one value for each column. */
weir_status outbox_add_event(outbox *self, const value *const *values, sign row_sign);
weir_status outbox_add_rejected(outbox *self, const char *reason, const char *raw);
/* With `expects_more`, a shard's rows may wait for the next call or a flush to fill their batch. */
weir_status outbox_add_batch(outbox *self, const batch *rows, const parcel_options *options,
                             bool expects_more);
/* The events that are added between these two are one transaction. Both may wait as those do. */
weir_status outbox_begin_atomic(outbox *self);
weir_status outbox_end_atomic(outbox *self);
/* Does not wait for a transaction that has not ended. */
weir_status outbox_flush(outbox *self, int64_t deadline_us);

/* `submitted` counts all that was added. */
producer_totals outbox_totals(outbox *self);
/* Passes on, and forgets, what the owner has refused so far. Cheap when that is nothing. */
void outbox_report_rejections(outbox *self, rejection_handler *handle, void *context);

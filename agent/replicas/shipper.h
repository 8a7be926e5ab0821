/* The owner's side of a partition's replicas. See docs/failover.md.
 *
 * It stands between the partition and its disk, and sends each change of the files to the replicas.
 * The owner may show its state only while the shipper confirms it: every replica that the broker
 * may count as in sync has all that was synced, and has promised not to take over yet.
 *
 * Only the broker changes who is in sync. The shipper asks it to. It waits for a replica from
 * before it asks to have it added, and until the catalog says that it was dropped. */
#pragma once

#include "base/catalog.h"
#include "topics/channel.h"

typedef struct shipper shipper;

typedef struct {
    const char *partition, *directory; /* both borrowed */
    const partition_entry *entry; /* by which it is the owner; NULL to take the first that comes */
    uint64_t segment_bytes;
} shipper_options;

/* Needs the directory's lock, until it is destroyed. */
shipper *shipper_new(const platform *host, const shipper_options *options, error *err);
void shipper_destroy(shipper **self);
/* The host, with the disk that the partition is to use. */
const platform *shipper_host(const shipper *self);
/* An earlier owner may have said that no commit is to come at or before this time. */
int64_t shipper_promised_us(const shipper *self);

/* The catalog must be on this disk. */
void shipper_follow(shipper *self, const catalog *stored);
/* Sends, receives, and asks the broker for changes. Returns a deadline. */
int64_t shipper_step(shipper *self, channel *broker);

bool shipper_confirms(const shipper *self);
/* The log is synced up to this position, here and on the replicas; or it has just been opened. */
void shipper_note_confirmed(shipper *self, uint64_t position);
/* Whether no other agent can have taken over, so that what was confirmed earlier is still current.
 */
bool shipper_has_lease(const shipper *self);
/* Changes for as long as any replica takes changes. */
uint64_t shipper_shipped_bytes(const shipper *self);
/* Why it does not confirm. */
void shipper_explain(const shipper *self, error *out);
/* NULL; or why it will never confirm again. SQLSTATE_WRONG_AGENT if there is a later owner. */
const error *shipper_failure(const shipper *self);

/* Ends this owner's service, and tells the replicas, so that a successor need not wait for the
 * lease to end. `time_us` is the latest that it has shown. If the files are sound, destroying the
 * shipper then saves what spares the directory's next user from reading them. */
void shipper_leave(shipper *self, int64_t time_us, bool is_sound);
/* Whether, after some steps, the replicas have heard of that. */
bool shipper_has_left(const shipper *self);

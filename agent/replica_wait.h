/* What an agent's partition does while its replicas have not confirmed what it flushed.
 *
 * At first it only waits, as it would for its own disk, and takes no input. If the replicas get
 * nowhere for some seconds, or there is a later owner, it refuses all requests, so that clients
 * hear why and go elsewhere. It serves again as soon as they confirm. */
#pragma once

#include "agent/gateway/gateway.h"

/* All zeros while the partition is not waiting. */
typedef struct {
    bool is_waiting;
    uint64_t shipped_bytes;
    int64_t refuse_at_us;
} replica_wait;

/* After each flush. Sets or clears the partition's `is_withheld`, and returns a deadline. */
int64_t replica_wait_step(replica_wait *self, gateway *door);
/* Once all that were waiting for replies have been told. */
void replica_wait_refused(gateway *door);

/* For a partition that is about to end, on a thread of its own. Blocks for a moment, so that the
 * replicas get its last changes, and its successor need not wait for its lease to end. */
void replica_wait_leave(gateway *door);

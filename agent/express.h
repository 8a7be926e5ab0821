/* Keeps look-ups by key from waiting for the rest of an agent's work.
 *
 * A front door answers a look-up at once if no commit since the last flush has a bearing on it.
 * That needs no step of the agent, so it is done in place of sleeping between steps, while another
 * thread waits for the disk, and at the partition's pauses in long work. All of it happens on the
 * agent's own thread, and none of it unless look-ups have come lately. */
#pragma once

#include "agent/gateway/front_door.h"

typedef struct express express;

/* After an answer it looks for the next request for up to `spin_us` before it sleeps. */
express *express_new(const platform *host, int64_t spin_us, error *err);
void express_destroy(express **self);

/* The host, with the disk that the partition is to use. */
const platform *express_host(const express *self);
void express_open(express *self, partition *home, front_door *door);
/* Before the door or the partition goes. */
void express_close(express *self);

/* Serves look-ups until the deadline, or until the net or one of the descriptors, among which is
 * the door's, has work for a step. */
void express_wait(express *self, const struct pollfd *descriptors, size_t count,
                  int64_t deadline_us);
/* The same while the agent takes no requests, so that only the net can have work for a step. */
void express_wait_for_net(express *self, int64_t deadline_us);

/* A request that another one sends to a partition on its way. It lives as long as that one does,
 * which must be deferred, and looks at it in each step. */
#pragma once

#include "agent/gateway/request.h"

typedef struct {
    arena *memory;
    bool is_waiting;
    /* Then one of these. One that was never sent fails with SQLSTATE_UNAVAILABLE.
     */
    const msgpack_object *reply;
    const error *failure;
} errand;

errand *errand_send(request *asked, const char *partition_name, slice body);
/* Sends the statement that was asked, for its user, as an `exec` with the fields that `begun` has
 * and then the request's own, which request_keep() must have kept. Frees the buffer. */
errand *errand_pass_on(request *asked, const char *partition_name, map_writer *begun);
/* Starts such a map. */
map_writer errand_begin(buffer *out);

/* For one whose effects are dropped if it fails: the failure, with a code that leaves no doubt. */
const error *errand_failure_without_effect(const errand *self);

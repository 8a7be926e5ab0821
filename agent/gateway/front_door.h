/* A door that serves another protocol than ZeroMQ's on the agent's own thread, so that a query
 * takes no hop. It turns what it hears into local requests (local_request.h). */
#pragma once

#include "agent/gateway/gateway.h"

typedef struct front_door front_door;

typedef struct {
    bool has_answered;
    bool needs_step; /* it has put something aside, which no longer makes its descriptor readable */
} express_outcome;

struct front_door {
    int descriptor; /* readable when step() has work */
    /* Reads, and runs what it can, within a bound. It sends only what express() might.
     * Returns a deadline. */
    int64_t (*step)(front_door *self);
    /* After a flush: sends what step() has prepared. If the flush failed, and the partition has
     * stopped, it sends that error instead. Returns a deadline. */
    int64_t (*send)(front_door *self);
    /* May be NULL. Answers the look-ups that depend on nothing unflushed, and leaves all else to
     * step(). It may be called from within any work of the partition; see agent/express.h. */
    express_outcome (*express)(front_door *self);
    void (*destroy)(front_door *self);
};

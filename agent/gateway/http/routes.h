/* What each path does. A new one is a row in routes.c. */
#pragma once

#include "agent/gateway/http/exchange.h"

typedef struct {
    const char *method; /* GET also serves HEAD */
    const char *path;
    bool has_subject; /* the path goes on with a name */
    /* Once the body is whole. Returns the route's state; or NULL, having completed the reply. */
    void *(*start)(http_exchange *asked);
    /* Does a bounded amount of work, and returns a deadline. It is called at every step of the
     * agent until the reply is complete, but not while the client is behind with reading. */
    int64_t (*step)(void *state);
    void (*release)(void *state);
    bool is_for_probes; /* without a login it gives a status, and no body */
} http_route;

extern const http_route sql_route, topics_route;

/* Sets the exchange's subject. NULL if no route has that path. */
const http_route *http_route_find(http_exchange *asked, const char *path);

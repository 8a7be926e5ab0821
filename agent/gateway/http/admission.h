/* Decides from a request's head whether its body is worth reading. */
#pragma once

#include "agent/gateway/http/guard.h"
#include "agent/gateway/http/login.h"
#include "agent/gateway/http/routes.h"

typedef struct {
    const http_route *route;    /* NULL if the reply is complete already */
    const char *allowed_method; /* of the path, where the request has another */
    const char *shared_with;    /* see guard_admit() */
} admission;

admission admit_request(const http_guard *guard, login_cache *logins, http_exchange *asked,
                        const char *method, const char *path);

/* False once it has refused a body of that size. */
bool admit_body(http_exchange *asked, uint64_t bytes);

/* Keeps web pages elsewhere from using an agent that their reader's browser can reach.
 *
 * Such a page can have the browser send a request here, which then names the page in Origin. Or it
 * can point its own host name at this address, which then shows in Host. */
#pragma once

#include "agent/gateway/http/exchange.h"

typedef struct {
    VECTOR(const char *) hosts, origins;
} http_guard;

/* Each takes a list with commas, or NULL. */
bool guard_allow_hosts(http_guard *self, const char *list, arena *memory, error *err);
bool guard_allow_origins(http_guard *self, const char *list, arena *memory, error *err);

/* False once it has refused the request. If that is from one of the allowed pages, `*shared_with`
 * becomes its origin, in the setting's own words. */
bool guard_admit(const http_guard *self, http_exchange *asked, bool is_read_only,
                 const char **shared_with);

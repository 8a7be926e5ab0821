/* Holds queries back until the mirrors that they read are live (promise 7). */
#pragma once

#include "agent/gateway/request.h"

/* Sets `*awaited` to the loading mirror that keeps this table from being read, if there is one.
 * Fails if one has stopped; and for a query, which should not wait in vain, if its source is down.
 */
bool mirror_check_readable(request *asked, const topic *table, bool is_query,
                           const topic **awaited);

/* Defers the request, and calls `proceed` once the table can be read. */
bool mirror_then(request *asked, const topic *table, request_handler *proceed);

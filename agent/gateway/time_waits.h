/* A read as of a system time waits until no commit can still fall at or before it, so that its
 * answer never changes. */
#pragma once

#include "agent/gateway/request.h"

/* Fails for a time that is further ahead than the clocks of two machines should be apart. */
bool time_check_near(request *asked, int64_t time_us);
/* Calls `proceed` once the time is past. */
bool time_then(request *asked, int64_t time_us, request_handler *proceed);

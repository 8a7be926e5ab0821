/* One agent's rows of the system tables, for a census. */
#pragma once

#include "agent/gateway/request.h"

/* Adds an array of rows under each table's name: the agent's own figures; or, for one that does not
 * answer, what the catalog knows. */
void report_pack(map_writer *report, const gateway *door, const char *agent, bool is_own);
/* The part of that for weir.triggers. */
void report_pack_triggers(map_writer *report, const gateway *door, const char *agent, bool is_own);
/* The part for weir.multicast and weir.listeners, of which the catalog knows nothing. */
void report_pack_multicast(map_writer *report, const gateway *door);

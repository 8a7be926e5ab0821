/* Runs SUPPOSE (write; ...) SELECT. The writes go to overlays that only this query sees
 * (situation.h), by the same code as real ones, and the views that it reads then follow them. */
#pragma once

#include "agent/runtime/query.h"
#include "sql/plan/history/suppose.h"

/* Like query_new(), in the same turn as the planning. A write that fails does so in query_next().
 */
query *supposed_query_new(partition *home, const peers *cluster, const supposed_plan *source,
                          error *err);

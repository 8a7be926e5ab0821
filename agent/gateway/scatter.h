/* A finite query that reads shards: each shard runs the early stages of its plan, and the agent
 * that was asked gathers their rows and does the rest.
 *
 * A plan is not sent. Each shard gets the statement, plans it alike, and opens a cursor on its
 * stage; a digest shows that both have the same plan. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/query.h"

/* Whether the plan is one to scatter. It must be made for this run, and not be a cached one. */
bool scatter_applies(const plan *source);

/* Opens the stages' cursors at the shards. `last` is what plan_scatter() gave. */
query *scatter_query_new(request *asked, const plan *last, int64_t now_us);

/* Whether the request asks for one shard's stage of a query. */
bool scatter_is_stage(const request *asked);
/* The time at which that query was asked. */
int64_t scatter_stage_time(request *asked);
/* That stage of the plan, the shard that it is to run with, and its company or NULL. */
const plan *scatter_stage_of(request *asked, const plan *source, arena *memory,
                             const relation **shard, const query_company **company);

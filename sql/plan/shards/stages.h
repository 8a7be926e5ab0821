/* The stages of queries and views that read shards, and the plan that each runs in one shard. */
#pragma once

#include "base/sharding.h"
#include "sql/plan/shards/exchange.h"

/* For a finite plan: all its exchanges gather into the last stage. */
staged_plan plan_scatter(const plan *source, arena *memory);
/* An exchange's origin, reading that shard of the catalog's relations. */
const plan *plan_scattered_to(const exchange *gather, uint32_t shard, const catalog *relations,
                              arena *memory);

/* Whether a view has or reads shards. */
bool view_needs_stages(const relation *view);

/* Completes the `sharding` of a view that is otherwise defined. Unless `is_placed`, it takes the
 * shards that its rows come to be in; and it takes their key if it has been given none. */
bool plan_shard_view(relation *view, bool is_placed, error *err);

/* A view's exchanges have the ids just before its own: by stage, then by writer, then by route. */
bool plan_view_stages(const relation *view, arena *memory, staged_plan *out, error *err);
uint64_t staged_topic_count(const staged_plan *self);
uint64_t staged_topic_id(const staged_plan *self, const relation *view, const exchange *of,
                         uint32_t writer, uint32_t route);

/* What a shard or an exchange of a view runs; or a view that is in stages, and has no shards. */
const plan *plan_view_part(const relation *part, const catalog *relations, arena *memory,
                           error *err);
/* Whether that node of a part stands for an exchange. */
bool staged_unites_writers(const plan_node *node);
/* What one copy of a stage runs; stage 0 is the last. All its inputs are topics. */
const plan *staged_part(const staged_plan *self, const relation *view, uint32_t stage,
                        uint32_t shard, arena *memory);

/* Finds the inputs of a plan that need only one shard, and has the plan read that one. These work
 * on a plan that is about to run, so late parameters have their values. */
#pragma once

#include "base/sharding.h"
#include "sql/plan/plan.h"

/* Whether any input is a sharded relation as a whole. */
bool plan_reads_shards(const plan *source);

/* Whether constants or parameters give all of that input's shard key; and if so, its shard. */
bool plan_pins_input(const plan *source, uint32_t input, arena *memory, uint32_t *shard);

/* A copy whose inputs can be changed, as to a shard of the same relation. It shares the nodes. */
plan *plan_copy_inputs(const plan *source, arena *memory);

/* The plan itself, or a copy in which each pinned input is the catalog's shard. */
const plan *plan_narrow(const plan *source, const catalog *relations, arena *memory);

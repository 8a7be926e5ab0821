/* What planning a write needs where its target is sharded. */
#pragma once

#include "sql/plan/bind.h"

/* As write_bind_rows(). But for ON CONFLICT DO UPDATE on a sharded relation those rows become the
 * result's `proposed`, and this gives the batch in which a shard gets its own. */
plan_node *bind_proposed(planner *self, const ast_write *write, const relation *target,
                         uint32_t unlisted, bool *given, write_plan *result);

/* Refuses a SET of the target's column `at` that could move a row to another shard. */
bool check_shard_key_stays(planner *self, const ast_write *write, uint32_t at, const expr *old,
                           const expr *assigned);

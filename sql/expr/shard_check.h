/* Keeps a procedure that runs in one shard from looking there for another shard's rows. */
#pragma once

#include "base/relation.h"
#include "sql/expr/expr.h"

/* Fails if the one row of the shard key's columns belongs to another shard. A NULL equals no row's
 * key, and so belongs anywhere. */
bool shard_check_key(const relation *shard, const column *key, arena *memory, error *err);

/* Gives `item`, and fails for each row in which `key`, with an expression for each column of the
 * shard key, does not pass that check. It borrows the relation. */
const expr *expr_within_shard(const expr *item, const expr *const *key, const relation *shard,
                              arena *memory);

/* A source's transaction becomes one commit, across all its mirrors and with its position.
 *
 * The steps (topics/mirror_steps.h) are read twice, one at a time: to check them, and then to apply
 * them. So nothing is ever undone, and a transaction of any size takes the memory of one step. */
#pragma once

#include "agent/runtime/partition.h"
#include "base/spool.h"

typedef enum {
    SOURCE_COMMITTED,
    SOURCE_MUST_WAIT, /* for the catalog, or for room; the error says which */
    SOURCE_REFUSED,
} source_outcome;

/* `reached_us` is the time upstream that it reaches. `memory` is reset after each step. */
source_outcome source_commit(partition *self, const relation *source, spool *steps, slice position,
                             int64_t reached_us, arena *memory, error *err);

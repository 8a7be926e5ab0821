/* Runs a plan that finds one row by its key, with no query, snapshot or pipeline: the key is worked
 * out, the row is fetched, and the plan's filters and projections are applied to it.
 *
 * It only ever takes a short cut. Whatever is out of the ordinary, every error included, is left to
 * a query, which finds the same and knows what to say. */
#pragma once

#include "agent/runtime/partition.h"

/* Whether the plan is a look-up of one key of a CTable, or of one key at a time in a history. */
bool plan_is_point_lookup(const plan *source);

typedef enum {
    /* The answer is of the last commit, and must not leave the process before the next flush. */
    LOOK_AT_ALL,
    /* Only an answer that no commit since the last flush has a bearing on. It may leave at once.
     * It may be asked for while the partition is interrupted. */
    LOOK_AT_FLUSHED,
} lookup_reach;

/* One row or none, in the root's schema; or NULL if a query must answer. The plan is of the
 * partition's present catalog. The row may borrow from the plan and from its parameters. */
const batch *point_lookup_run(const plan *source, partition *home, lookup_reach reach,
                              arena *memory);

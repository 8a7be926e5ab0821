/* Knows when each row of a CTable with a `ttl` was last written, and deletes those that are due.
 *
 * The times are a second table, of the keys and a coarse time with an index on it. It follows the
 * first table's changes, live and in replay alike, and is checkpointed beside it. */
#pragma once

#include "agent/runtime/topic.h"

typedef struct partition partition;

/* Rows go at most this much later than their ttl. */
#define EXPIRY_STEP_US (250 * MILLISECOND_US)

struct expiry {
    relation *definition;
    ctable *times;
    ctable_index *by_step;
    uint64_t commit;   /* of `times`, which counts its own */
    int64_t next_step; /* no row was written in an earlier one */
};

/* For a table whose present rows count as written at `now_us`. */
expiry *expiry_new(const topic *owner, int64_t now_us);
void expiry_destroy(expiry **self);

/* Takes a batch of the table's changes. */
void expiry_follow(expiry *self, const topic *owner, const batch *changes, arena *memory);

/* Between commits: deletes some of the rows that are due, and says whether there may be more. */
bool expiry_step(partition *home, topic *owner);

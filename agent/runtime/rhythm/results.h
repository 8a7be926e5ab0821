/* Makes a RHYTHM view's intervals hold their new results. Only what differs becomes a version. */
#pragma once

#include "agent/runtime/writes.h"
#include "base/ruler.h"

typedef struct {
    int64_t number;
    batch_list rows;     /* in the view's schema */
    const char *trouble; /* NULL unless it failed, and then it has no rows */
} interval_result;

/* In an open commit, for intervals with consecutive numbers. A file that cannot be read stops the
 * partition. */
void results_write(partition *home, topic *output, const ruler *marks,
                   const interval_result *results, size_t count);

/* What a copy of a partition remembers of its owners. See docs/formats.md. */
#pragma once

#include "base/disk.h"

/* All zeros for a directory that has had nothing to do with replicas. */
typedef struct {
    uint64_t epoch;      /* no owner of an earlier one may change the files */
    bool is_partial;     /* the files are only the start of a copy */
    int64_t promised_us; /* an earlier owner may have said that no commit is to come by then */
    /* One more than the last revision at which this agent, as the owner, asked the broker to count
     * another replica as in sync. */
    uint64_t vouched_before;
} fence;

bool fence_load(disk *storage, const char *directory, fence *out, error *err);
bool fence_store(disk *storage, const char *directory, const fence *self, error *err);

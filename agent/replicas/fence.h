/* What a copy of a partition remembers of its owners. See docs/formats.md. */
#pragma once

#include "base/catalog.h"
#include "base/disk.h"

/* One owner's time with a partition. A partition that is made again under its name has a higher id.
 */
typedef struct {
    uint64_t partition_id, epoch;
} tenure;

static inline tenure tenure_of(const partition_entry *entry)
{
    return (tenure){entry->rejected_id, entry->epoch};
}

static inline bool tenure_is_before(tenure a, tenure b)
{
    return a.partition_id != b.partition_id ? a.partition_id < b.partition_id : a.epoch < b.epoch;
}

/* All zeros for a directory that has never been a replica. */
typedef struct {
    tenure latest;            /* no earlier owner may change the files */
    uint64_t catalog_version; /* the latest that is known to give this agent the copy */
    bool is_partial;          /* the files are only the start of a copy */
    int64_t promised_us;      /* an earlier owner may have said that no commit is to come by then */
    /* One more than the last revision at which this agent, as the owner, asked the broker to count
     * another replica as in sync. */
    uint64_t vouched_before;
} fence;

bool fence_load(disk *storage, const char *directory, fence *out, error *err);
bool fence_store(disk *storage, const char *directory, const fence *self, error *err);

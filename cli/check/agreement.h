/* Whether the partitions of one cluster agree: no view or cached copy has read further than its
 * source goes, and no view needs what its source has let go. */
#pragma once

#include "cli/check/findings.h"
#include "topics/subscriber.h"

typedef struct partition partition;

typedef struct {
    uint64_t topic_id;
    uint32_t epoch;
    uint64_t first_seq, end_seq;
} topic_extent;

typedef struct {
    uint64_t topic_id;
    topic_position at;
    const char *reader, *source;
    bool needs_events; /* and cannot start again from a snapshot */
} reader_place;

/* All zeros is empty. It lives in the findings' arena. */
typedef struct {
    VECTOR(topic_extent) topics;
    VECTOR(reader_place) readers;
} agreement;

void agreement_add(agreement *self, const partition *recovered, arena *memory);
void agreement_judge(const agreement *self, findings *found);

/* Asks a running cluster what is wrong with it. */
#pragma once

#include "client/weir.h"
#include "deploy/host/report.h"

typedef struct {
    char **agents; /* those that matter */
    size_t agent_count;
    bool needs_copies; /* in sync, and not only partitions that are served */
} health_goal;

/* Whether the trouble keeps the cluster from the goal. */
bool health_is_short_of(const health_goal *goal, const trouble *found);

/* Asks until the goal is reached or the time is up, and gives all troubles of the last answer. It
 * fails if there was none. */
bool health_await(weir_client *client, const health_goal *goal, int64_t timeout_us, arena *memory,
                  trouble_list *out, error *err);

/* Commits a transaction in the partitions that have its writes. Each commits by itself, so one can
 * fail where others do not; having all check first leaves little time for that. One that does not
 * answer is asked again, and tells by its receipt whether it has committed. */
#pragma once

#include "agent/gateway/transactions/client_transaction.h"

/* How long a commit waits for one of several writers to come back: time enough for a failover. */
#define COMMIT_PATIENCE_US (10 * SECOND_US)

typedef struct joint_commit joint_commit;

/* What became of one partition's writes. */
typedef struct {
    writer_entry writer;
    const error *failure;   /* NULL if they are committed */
    int64_t system_time_us; /* if they were to a history; else 0 */
} commit_outcome;

typedef VECTOR(commit_outcome) outcome_list;

/* Lives as long as the request, which must be deferred, and which it keeps from being withdrawn
 * once a partition may have committed. */
joint_commit *joint_commit_new(request *asked, client_transaction *ending, bool checks_first);
/* NULL until each writer has its outcome. May lower the request's deadline. */
const outcome_list *joint_commit_step(joint_commit *self);

/* Fails unless all were committed. If some were, or may have been, and others not, the error is
 * SQLSTATE_PARTLY_WRITTEN, and says which. Gives the latest system time, or 0. */
bool outcomes_check(const outcome_list *outcomes, int64_t *system_time_us, error *err);

/* A thread that does one task on one connector. All that passes between it and the replication
 * agent goes through a pipe. */
#pragma once

#include "replication/replicator.h"

typedef struct worker worker;

typedef enum { TASK_RUN, TASK_PREPARE, TASK_RELEASE } worker_task;

/* Copies the catalog and the subject. The host's net wakes when the thread has ended. */
worker *worker_start(const platform *host, const replicator_options *options, worker_task task,
                     const catalog *relations, const relation *subject, error *err);
/* Stops the thread, and waits for it. */
void worker_destroy(worker **self);

/* None of these waits. */
void worker_offer_catalog(worker *self, const catalog *relations);
void worker_stop(worker *self);
/* True, and only once, when the thread has ended. Its outcome, a map, is then appended. */
bool worker_take_outcome(worker *self, buffer *outcome);

/* The outcome of a task that has failed. */
void worker_pack_failure(buffer *outcome, const error *cause);

/* Runs a partition's triggers and procedures, one transaction at a time.
 *
 * Triggers run in slices, after the step's other commits and before its sync. The oldest item of
 * any inbox starts a wave, and all that follows from it runs, in the graph's order, before the next
 * one starts. So the outcome is that of taking the events one by one, however they came.
 *
 * A slice is one commit. With strong recovery it logs what the transactions wrote, and how far each
 * trigger has come. With weak recovery it logs which triggers ran, and recovery runs them again. */
#pragma once

#include "agent/procedures/interpreter.h"
#include "sql/procedure/library.h"

dataflows *dataflows_new(partition *home);
void dataflows_destroy(dataflows **self);

/* Before the partition's topics change, and once they and its views have. */
void dataflows_unwire(dataflows *self);
void dataflows_wire(dataflows *self);
/* For the present catalog. */
library *dataflows_library(const dataflows *self);

/* Between commits: runs a slice. If that commits, there may be more to do. */
void dataflows_step(dataflows *self);
/* In an open commit, between its writer's units: runs what there is, so that triggers and views
 * which depend on each other take the events in step. */
void dataflows_keep_up(dataflows *self);
bool dataflows_are_running(const dataflows *self);

/* For recovery: RECORD_PROGRESS and RECORD_DERIVED. */
bool dataflows_apply_progress(dataflows *self, map_reader *note);
bool dataflows_derive(dataflows *self, map_reader *note);

typedef struct {
    transaction *within; /* the client's; or NULL to commit at once */
    notice_handler *on_notice;
    void *context;
} call_options;

/* Between commits: runs a client's CALL or DO. `*result` is in `memory`, if the call has one. After
 * a failure nothing is written, here or in the transaction. */
bool dataflows_call(dataflows *self, routine *call, call_options options, arena *memory,
                    const batch **result, error *err);

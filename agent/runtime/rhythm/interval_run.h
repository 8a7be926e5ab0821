/* Runs a RHYTHM view's query for one interval, a slice at a time. It stores nothing. */
#pragma once

#include "agent/runtime/query.h"
#include "agent/runtime/writes.h"

typedef struct interval_run interval_run;

/* For a plan from plan_view_interval(). The view and the plan must outlive it. */
interval_run *interval_run_new(partition *home, const peers *cluster, const relation *view,
                               const plan *source, error *err);
void interval_run_destroy(interval_run **self);

/* Adds what has come of the result to `rows`, in the view's schema and in `memory`. It fails if two
 * rows share the view's key, or if `memory` has grown beyond what a query may have. */
query_status interval_run_step(interval_run *self, batch_list *rows, arena *memory, error *err);
/* After QUERY_WAITING. */
int64_t interval_run_deadline(const interval_run *self);

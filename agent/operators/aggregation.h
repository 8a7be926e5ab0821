/* What a PLAN_AGGREGATE computes for any one set of groups, and how it gives the results. Operators
 * decide only which set a row goes to, and when a set is given. */
#pragma once

#include "agent/operators/group_set.h"
#include "agent/operators/operator.h"

typedef struct {
    stage *owner;
    group_spec spec;
    expr_list inputs; /* the keys, then the calls' arguments */
    schema input_fields;
} aggregation;

/* The window of a set of groups, for the columns that follow the keys. */
typedef struct {
    int64_t start_us, end_us;
} window_bounds;

void aggregation_init(aggregation *self, stage *owner);

/* The keys and arguments of *rows, as group_set_add() takes them. Rows that fail are rejected, and
 * are left out of both. NULL if that stops the pipeline. */
const batch *aggregation_evaluate(aggregation *self, const batch **rows);

/* Emits `count` groups from `first` on, as inserts. `window` is NULL if there is none. */
bool aggregation_emit_groups(aggregation *self, group_set *groups, uint32_t first, uint32_t count,
                             const window_bounds *window, const batch_header *header);
/* Adds evaluated rows to the set, and emits what that changes. */
bool aggregation_emit_changes(aggregation *self, group_set *groups, const batch *evaluated,
                              const window_bounds *window);

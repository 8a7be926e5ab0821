/* Runs the plan of a procedure's statement to its end, on what the transaction sees. */
#pragma once

#include "agent/procedures/store.h"

typedef struct {
    const plan_input *wanted;
    topic *source;       /* NULL for a batch */
    ctable_index *index; /* of its look-up; for a scan, once it is needed, on no columns */
} bound_input;

/* A plan, with what it reads found and its indexes held. */
typedef struct {
    const plan *rows;
    bound_input *inputs;
    draft *target;                  /* of a write */
    const struct brief_node *brief; /* see brief.h; NULL if it takes a pipeline */
} bound_plan;

/* It lasts as long as `memory`, which must not outlast the store. `target` may be NULL. */
bound_plan *reading_bind(store *data, const plan *rows, const relation *target, arena *memory);

/* The rows, in `memory`; it may stop once it has `enough`. They may borrow from the variables. */
bool reading_run(store *data, bound_plan *bound, uint64_t enough, arena *memory, batch_list *rows,
                 error *err);

/* For a scan in place: the next rows, in the order of their keys, or false after the last. `search`
 * starts as zeros. */
bool reading_scan_in_order(bound_input *input, ctable_probe *search, arena *memory, batch **rows);

/* The inside of a query, for the files that open it, run it and check it against the catalog. */
#pragma once

#include "agent/runtime/feed.h"
#include "agent/runtime/history_copy.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/query.h"

typedef struct {
    const plan_input *wanted;
    relation *source;
    feed *batches; /* NULL for a look-up in a table of this partition */
    event_wish wish;
    mirror_gate *gate;
    const batch *held; /* that the gate has turned back */
    arena *held_memory;
    snapshot_set set;
    uint64_t snapshot_commit; /* of the owner; 0 until the snapshot has ended */
    /* For a look-up: the table, or the query's own copy of another agent's. */
    ctable *copy;
    ctable_snapshot *snapshot;
    history_copy *copied_versions; /* the same two for a timeline */
    history_snapshot *versions;
    uint64_t copy_commit;
    bool is_writing_copy;
    bool has_begun, is_loaded, has_ended;
} query_input;

struct query {
    partition *home;
    const plan *plan;
    query_supplier *supplier; /* or NULL */
    query_company company;    /* of just itself, unless it was given one */
    int64_t opened_at_us;
    uint64_t catalog_version; /* that the plan is known to fit */
    query_input *inputs;
    input_binding *bindings;
    pipeline *pipeline;
    uint32_t next_input;
    int64_t deadline_us;

    arena *memory, *scratch;
    VECTOR(batch) results;
    size_t results_taken;

    /* EMIT CHANGES starts with the rows as they are, not with the steps that led to them. */
    ctable *first_rows;
    ctable_snapshot *first_rows_left;
};

static inline bool query_is_supplied(const query *self, uint32_t number)
{
    return self->supplier && self->supplier->supplies(self->supplier, number);
}

static inline bool query_is_loading(const query *self)
{
    for (size_t at = 0; at < self->plan->inputs.count; at++)
        if (self->inputs[at].wanted->mode == INPUT_ROWS && !self->inputs[at].is_loaded)
            return true;
    return false;
}

/* Fails an endless query once something that it reads has been dropped. */
bool query_follow_catalog(query *self, error *err);

/* Carries out one step of a supposition, a piece at a time. */
#pragma once

#include "agent/runtime/rhythm/extent.h"
#include "agent/runtime/suppose/situation.h"
#include "agent/runtime/writes.h"
#include "sql/plan/history/suppose.h"

typedef struct step_work step_work;

/* Does one piece. QUERY_READY if there is more to do, and QUERY_DONE once the step is. */
typedef query_status step_stage(step_work *self, error *err);

struct step_work {
    situation *within;
    const supposed_step *step;
    step_stage *stage;
    overlay *target;
    int64_t deadline_us; /* after QUERY_WAITING */

    query *running;
    situation_scan *scan;
    batch_list rows; /* that `running` has given */
    arena *memory;   /* until the step is done, or a rhythm's interval */
    arena *scratch;  /* for one piece */

    /* A write to a history first copies the versions of the keys that are new to its overlay. */
    uint32_t first_new_key;
    VECTOR(const column *) keys_to_copy; /* a NULL stands for a scan of all */

    /* A rhythm finds which intervals it has, with and without the writes. */
    ruler marks;
    size_t surveyed;
    extent stored, supposed; /* the second's edges become the intervals that are left to do */
    bool has_results;        /* any that are stored */
    period interval;
};

/* The first stage of each kind of step. */
step_stage step_write, step_view, step_rhythm;

/* Runs a plan, once `running` is set, and keeps its rows as rows of `fields`. */
query_status step_collect(step_work *self, const schema *fields, error *err);
/* The next rows of `scan`, which is destroyed after the last. */
query_status step_scan(step_work *self, const batch **rows, error *err);

/* Goes on with another stage, unless what comes before it has not succeeded. */
static inline query_status step_then(step_work *self, bool has_succeeded, step_stage *next)
{
    self->stage = next;
    return has_succeeded ? QUERY_READY : QUERY_FAILED;
}

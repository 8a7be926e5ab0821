#include "agent/runtime/rhythm/interval_run.h"

#include "agent/runtime/memory_guard.h"
#include "sql/plan/planner.h"

struct interval_run {
    partition *home;
    const relation *view;
    query *running;
    bool is_settled;
    ctable *seen; /* the rows so far; only if the plan does not prove that their keys differ */
    arena *scratch;
};

interval_run *interval_run_new(partition *home, const peers *cluster, const relation *view,
                               const plan *source, error *err)
{
    query *running = query_new(home, cluster, source, err);
    if (!running)
        return NULL;
    interval_run *self = NEW(interval_run);
    *self = (interval_run){.home = home, .view = view, .running = running, .scratch = arena_new()};
    if (!plan_proves_key(source, view, self->scratch)) {
        self->seen = ctable_new(view);
        ctable_begin(self->seen, 1, 1);
    }
    return self;
}

void interval_run_destroy(interval_run **self)
{
    interval_run *it = *self;
    if (!it)
        return;
    query_destroy(&it->running);
    if (it->seen) {
        ctable_rollback(it->seen);
        ctable_destroy(&it->seen);
    }
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

static bool check_keys(interval_run *self, const batch *rows, error *err)
{
    write_result ignored;
    arena_reset(self->scratch);
    return !self->seen ||
           ctable_write(self->seen, rows, (write_rules){.on_conflict = CONFLICT_FAIL},
                        self->scratch, &ignored, err) ||
           error_context(err, "the query gives two rows for one PRIMARY KEY");
}

query_status interval_run_step(interval_run *self, batch_list *rows, arena *memory, error *err)
{
    query_status status = self->is_settled ? QUERY_READY : query_settle(self->running, err);
    self->is_settled = status == QUERY_READY;
    const batch *next = NULL;
    if (self->is_settled)
        status = query_next(self->running, &next, err);
    if (status != QUERY_READY)
        return status;
    batch *kept = batch_copy(next, memory);
    kept->schema = &self->view->schema;
    ARENA_PUSH(memory, *rows, kept);
    return check_keys(self, kept, err) && memory_fits_query(self->home, arena_bytes(memory), err)
               ? QUERY_READY
               : QUERY_FAILED;
}

int64_t interval_run_deadline(const interval_run *self)
{
    return query_deadline(self->running);
}

/* A client's CALL or DO. */
#include "agent/procedures/state.h"
#include "agent/runtime/commit.h"
#include "agent/runtime/timeline.h"

static bool run(dataflows *self, routine *call, transaction *within, error *err)
{
    const partition *home = self->home;
    const int64_t default_us = home->options.limits.procedure_timeout_ms * MILLISECOND_US;
    store_begin(
        self->data,
        (store_rules){.within = within,
                      .now_us = within ? transaction_now(within) : home->commit_time_us,
                      .started_us = clock_steady_us(home->host->clock),
                      .time_limit_us = call->time_limit_us ? call->time_limit_us : default_us});
    if (interpreter_run(&self->running, call)) {
        store_settle(self->data, NULL, NULL);
        return true;
    }
    store_undo(self->data, 0);
    const char *site = interpreter_describe_site(&self->running, self->scratch);
    if (site && !self->running.site.was_raised)
        error_fill(err, self->failure.code, "%s (%s)", self->failure.message, site);
    else
        *err = self->failure;
    arena_reset(self->scratch);
    return false;
}

static bool run_in_place(dataflows *self, routine *call, error *err)
{
    partition *home = self->home;
    VECTOR_EACH (use, call->uses)
        if (use->is_written &&
            !write_has_room(home, partition_topic(home, use->subject->id), false, err))
            return false;
    timelines_now(home);
    commit_begin(home, 0);
    const bool ok = run(self, call, NULL, err);
    store_flush(self->data, true);
    commit_end(home);
    return ok;
}

static bool run_within_own(dataflows *self, routine *call, error *err)
{
    transaction *own = transaction_new(self->home, NULL, SNAPSHOT_FOR_EACH, 0);
    transaction_start_statement(own, 1);
    const bool ok = run(self, call, own, err) && transaction_commit_whole(own, err);
    transaction_destroy(&own);
    return ok;
}

bool dataflows_call(dataflows *self, routine *call, call_options options, arena *memory,
                    const batch **result, error *err)
{
    const schema *fields = call->result ? schema_copy(call->result, memory) : NULL;
    row_buffer rows = fields ? row_buffer_make(fields) : (row_buffer){0};
    self->running.result = &rows;
    self->running.on_notice = options.on_notice;
    self->running.context = options.context;
    const bool ok = options.within         ? run(self, call, options.within, err)
                    : call->needs_snapshot ? run_within_own(self, call, err)
                                           : run_in_place(self, call, err);
    *result =
        ok && fields ? batch_copy(batch_slice(&rows.all, 0, rows.all.rows, memory), memory) : NULL;
    self->running.result = NULL;
    interpreter_rest(&self->running);
    row_buffer_free(&rows);
    return ok;
}

#include "agent/runtime/query.h"

#include "agent/runtime/memory_guard.h"
#include "agent/runtime/query_state.h"

#define BATCHES_PER_SLICE 8
/* How long another agent may be silent before a query that needs it fails. An endless query that
 * has begun waits instead. */
#define PATIENCE_US (3 * SECOND_US)

static query_status wait_for(query *self, const query_input *input, bool is_patient, error *err)
{
    if (!is_patient && feed_silence_us(input->batches) > PATIENCE_US) {
        error_fill(err, SQLSTATE_UNAVAILABLE, "agent %s, which has %s, does not answer",
                   catalog_owner_of(self->home->catalog, feed_partition(input->batches)),
                   input->source->name);
        return QUERY_FAILED;
    }
    self->deadline_us = MIN(self->deadline_us, feed_deadline(input->batches));
    return QUERY_WAITING;
}

query_status query_settle(query *self, error *err)
{
    query_supplier *supplier = self->supplier;
    query_status status =
        supplier && supplier->settle ? supplier->settle(supplier, err) : QUERY_READY;
    self->deadline_us = DEADLINE_NEVER;
    for (query_input *input = self->inputs; input->source && status != QUERY_FAILED; input++)
        if (input->batches && !feed_settle(input->batches))
            status = wait_for(self, input, false, err);
    return status;
}

static bool emit(void *context, const batch *rows, error *err)
{
    (void)err;
    query *self = context;
    if (self->first_rows) {
        ctable_apply(self->first_rows, rows);
        return true;
    }
    batch kept = *rows;
    kept.columns = arena_copy(self->scratch, rows->columns, sizeof(column) * rows->schema->count);
    VECTOR_PUSH(self->results, kept);
    return true;
}

static pipeline_call call_for(const query *self, error *err)
{
    const int64_t now_us =
        self->plan->continuous ? clock_wall_us(self->home->host->clock) : self->opened_at_us;
    return (pipeline_call){self->scratch, now_us, err};
}

static bool copy_rows(query *self, query_input *input, const delivery *next, error *err)
{
    const bool is_change = next->kind == DELIVERY_BATCH;
    if (is_change && next->frame.header.events == 0)
        return true;
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN && input->is_writing_copy) {
        ctable_rollback(input->copy);
        input->is_writing_copy = false;
    }
    if (!input->is_writing_copy) {
        input->copy_commit++;
        ctable_begin(input->copy, input->copy_commit, input->copy_commit);
        input->is_writing_copy = true;
    }
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN) {
        ctable_mark(input->copy);
    } else if (next->kind == DELIVERY_SNAPSHOT_END) {
        while (ctable_sweep(input->copy, self->scratch))
            arena_reset(self->scratch);
    } else {
        const batch *rows =
            feed_rows(input->batches, next, &input->source->schema, self->scratch, err);
        if (!rows)
            return false;
        ctable_apply(input->copy, rows);
    }
    if (next->kind == DELIVERY_SNAPSHOT_END || (is_change && next->frame.header.end_of_commit)) {
        ctable_commit(input->copy);
        input->is_writing_copy = false;
        input->is_loaded = true;
    }
    return true;
}

static bool copy_versions(query *self, query_input *input, const delivery *next, error *err)
{
    if (!history_copy_take(input->copied_versions, input->batches, next, self->scratch, err))
        return false;
    history *versions = history_copy_versions(input->copied_versions);
    self->bindings[input - self->inputs].history = versions;
    input->is_loaded = next->kind == DELIVERY_SNAPSHOT_END;
    return memory_fits_query(self->home, history_statistics(versions).memory_bytes, err);
}

static bool push_rows(query *self, query_input *input, const delivery *next, error *err)
{
    if (next->kind == DELIVERY_SNAPSHOT_END) {
        input->is_loaded = true;
        return true;
    }
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN) {
        if (input->has_begun)
            return error_set(err, SQLSTATE_GAP, "the query lost its place in %s; run it again",
                             input->source->name);
        input->has_begun = true;
        return true;
    }
    const batch *rows = feed_rows(input->batches, next, &input->wanted->schema, self->scratch, err);
    if (rows && !mirror_gate_admits(input->gate, rows, self->scratch)) {
        arena_reset(input->held_memory);
        input->held = batch_copy(rows, input->held_memory);
        return true;
    }
    return rows && pipeline_push(self->pipeline, (uint32_t)(input - self->inputs), rows,
                                 call_for(self, err));
}

/* The source's commit brings the next step, so there is no deadline. */
static query_status push_held(query *self, query_input *input, error *err)
{
    int64_t time_us;
    if (mirror_gate_awaited(input->gate, &time_us) ||
        !mirror_gate_admits(input->gate, input->held, self->scratch))
        return QUERY_WAITING;
    const batch *rows = batch_copy(input->held, self->scratch);
    input->held = NULL;
    return pipeline_push(self->pipeline, (uint32_t)(input - self->inputs), rows,
                         call_for(self, err))
               ? QUERY_READY
               : QUERY_FAILED;
}

/* A snapshot that was cut short has begun again, on its own. */
static bool check_same_commit(const query *self, query_input *input, uint64_t commit, error *err)
{
    input->snapshot_commit = commit;
    for (const query_input *other = self->inputs; other->source; other++)
        if (other->set.id == input->set.id && other->snapshot_commit > 0 &&
            other->snapshot_commit != commit)
            return error_set(err, SQLSTATE_SERIALIZATION,
                             "the query lost its snapshot of agent %s; run it again",
                             catalog_agent_of(self->home->catalog, input->source));
    return true;
}

static bool take(query *self, query_input *input, const delivery *next, error *err)
{
    const input_mode mode = input->wanted->mode;
    const uint32_t number = (uint32_t)(input - self->inputs);
    if (next->kind == DELIVERY_FAILED)
        return false;
    if (next->kind == DELIVERY_SNAPSHOT_END && input->set.id &&
        !check_same_commit(self, input, next->frame.header.commit, err))
        return false;
    if (next->kind == DELIVERY_GAP)
        return mode == INPUT_LOOKUP; /* a new snapshot follows */
    if (next->kind == DELIVERY_END) {
        input->is_loaded = input->has_ended = true;
        feed_destroy(&input->batches);
        return mode == INPUT_LOOKUP || mode == INPUT_WATERMARK || self->plan->continuous ||
               pipeline_end_input(self->pipeline, number, call_for(self, err));
    }
    if (mode == INPUT_WATERMARK) {
        self->bindings[number].watermark_us = next->frame.header.watermark_us;
        return true;
    }
    if (input->copied_versions)
        return copy_versions(self, input, next, err);
    return (mode == INPUT_LOOKUP ? copy_rows : push_rows)(self, input, next, err);
}

static query_status advance_supplied(query *self, query_input *input, error *err)
{
    const uint32_t number = (uint32_t)(input - self->inputs);
    const batch *rows;
    const query_status status =
        self->supplier->next(self->supplier, number, &rows, &self->deadline_us, err);
    if (status == QUERY_WAITING || status == QUERY_FAILED)
        return status;
    input->has_ended = status == QUERY_DONE;
    const bool ok = input->has_ended
                        ? pipeline_end_input(self->pipeline, number, call_for(self, err))
                        : pipeline_push(self->pipeline, number, rows, call_for(self, err));
    return ok ? QUERY_READY : QUERY_FAILED;
}

/* QUERY_READY if it took a delivery. */
static query_status advance_input(query *self, query_input *input, error *err)
{
    if (query_is_supplied(self, (uint32_t)(input - self->inputs)))
        return advance_supplied(self, input, err);
    if (input->held)
        return push_held(self, input, err);
    const delivery next = feed_next(input->batches, err);
    if (next.kind == DELIVERY_NONE)
        return wait_for(self, input, self->plan->continuous, err);
    return take(self, input, &next, err) ? QUERY_READY : QUERY_FAILED;
}

/* An input that is not pushed, and that the pipeline cannot run without. */
static query_input *missing_input(query *self)
{
    for (query_input *input = self->inputs; input->source; input++) {
        const input_mode mode = input->wanted->mode;
        if ((mode == INPUT_LOOKUP || mode == INPUT_WATERMARK) &&
            (!input->is_loaded || input->is_writing_copy))
            return input;
    }
    return NULL;
}

static query_status advance_in_order(query *self, error *err)
{
    for (query_input *input = self->inputs; input->source; input++)
        if (!input->has_ended)
            return advance_input(self, input, err);
    return QUERY_DONE;
}

/* For a query that has taken all that there is. */
static query_status tick(query *self, error *err)
{
    clock_source *clock = self->home->host->clock;
    const int64_t wake_us = pipeline_wake_time(self->pipeline), now_us = clock_wall_us(clock);
    int64_t until_us = now_us;
    for (query_input *input = self->inputs; input->source; input++)
        if (input->wanted->mode == INPUT_EVENTS)
            until_us = input->held ? 0 : feed_complete_until(input->batches, until_us);
    if (wake_us <= until_us)
        return pipeline_tick(self->pipeline, until_us, call_for(self, err)) ? QUERY_READY
                                                                            : QUERY_FAILED;
    if (wake_us > now_us) {
        const int64_t due_us = clock_deadline_at(clock, wake_us);
        self->deadline_us = MIN(self->deadline_us, due_us);
    }
    return QUERY_WAITING;
}

static query_status advance_in_turn(query *self, error *err)
{
    const uint32_t count = (uint32_t)self->plan->inputs.count;
    query_status status = QUERY_WAITING;
    for (uint32_t tried = 0; tried < count && status == QUERY_WAITING; tried++) {
        query_input *input = &self->inputs[self->next_input];
        self->next_input = (self->next_input + 1) % count;
        if (!input->has_ended)
            status = advance_input(self, input, err);
    }
    return status == QUERY_WAITING ? tick(self, err) : status;
}

static query_status give_first_rows(query *self)
{
    if (self->first_rows) {
        ctable_commit(self->first_rows);
        self->first_rows_left = ctable_snapshot_new(self->first_rows);
        ctable_destroy(&self->first_rows);
    }
    const batch *rows =
        ctable_snapshot_next(self->first_rows_left, &self->plan->root->schema, self->scratch);
    if (rows)
        VECTOR_PUSH(self->results, *rows);
    else
        ctable_snapshot_destroy(&self->first_rows_left);
    return QUERY_READY;
}

/* Does one piece of work. QUERY_READY if it did. */
static query_status advance(query *self, error *err)
{
    /* Each claims its cursor before any is read, since the query may end without reading all. */
    for (query_input *input = self->inputs; input->source; input++)
        if (input->set.id && input->batches && !feed_settle(input->batches))
            return wait_for(self, input, false, err);
    const query_status preparing =
        self->supplier && self->supplier->prepare
            ? self->supplier->prepare(self->supplier, &self->deadline_us, err)
            : QUERY_DONE;
    if (preparing != QUERY_DONE)
        return preparing;
    query_input *missing = missing_input(self);
    if (missing)
        return advance_input(self, missing, err);
    if (!self->pipeline) {
        self->pipeline =
            pipeline_new(self->plan, self->bindings, (pipeline_host){self, emit, NULL});
        return pipeline_start(self->pipeline, call_for(self, err)) ? QUERY_READY : QUERY_FAILED;
    }
    if (!memory_fits_query(self->home, pipeline_statistics(self->pipeline).state_bytes, err))
        return QUERY_FAILED;
    if (pipeline_is_pending(self->pipeline))
        return pipeline_resume(self->pipeline, call_for(self, err)) ? QUERY_READY : QUERY_FAILED;
    if (self->first_rows_left || (self->first_rows && !query_is_loading(self)))
        return give_first_rows(self);
    if (pipeline_is_done(self->pipeline))
        return QUERY_DONE;
    return self->plan->continuous ? advance_in_turn(self, err) : advance_in_order(self, err);
}

query_status query_next(query *self, const batch **rows, error *err)
{
    for (int work = 0; self->results_taken == self->results.count; work++) {
        self->results.count = self->results_taken = 0;
        arena_reset(self->scratch);
        if (work == BATCHES_PER_SLICE) {
            self->deadline_us = DEADLINE_NOW;
            return QUERY_WAITING;
        }
        self->deadline_us = DEADLINE_NEVER;
        const query_status status =
            query_follow_catalog(self, err) ? advance(self, err) : QUERY_FAILED;
        if (status != QUERY_READY)
            return status;
    }
    *rows = &self->results.items[self->results_taken++];
    return QUERY_READY;
}

int64_t query_deadline(const query *self)
{
    return self->deadline_us;
}

void query_describe_node(const query *self, const plan_node *node, buffer *line)
{
    if (self->pipeline)
        pipeline_describe_node(self->pipeline, node, line);
}

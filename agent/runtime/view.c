#include "agent/runtime/view.h"

#include "agent/procedures/trigger.h"
#include "agent/runtime/commit.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/routes.h"
#include "agent/runtime/table_scan.h"
#include "sql/plan/planner.h"
#include "sql/plan/shards/stages.h"

static bool emit(void *context, const batch *rows, error *err)
{
    (void)err;
    routes_queue(context, rows);
    return true;
}

static void reject(void *context, const batch *rows, uint32_t row, const char *reason)
{
    view *self = context;
    if (self->keeps_rejected)
        commit_reject_row(self->home, self->output, rows, row, reason);
}

static view *view_allocate(partition *home, uint64_t id, const relation *definition, topic *output)
{
    view *self = NEW(view);
    self->id = id;
    self->home = home;
    self->output = output;
    self->definition = relation_retain(definition);
    self->memory = arena_new();
    return self;
}

static void add_input(view *self, topic *source, input_mode mode, const schema *fields)
{
    view_input input = {.owner = self,
                        .number = (uint32_t)self->inputs.count,
                        .source = source,
                        .mode = mode,
                        .fields = fields,
                        .watermark_us = WATERMARK_NONE};
    if (self->plan)
        input.gate = mirror_gate_new(self->home, self->plan, input.number, self->memory);
    const dependant *start = topic_dependant(source, self->id);
    if (start)
        input.position = (topic_position){source->head.epoch, start->start_seq};
    VECTOR_PUSH(self->inputs, input);
}

static void fail(view *self)
{
    self->has_failed = true;
    platform_report(self->home->host, self->home->name, "view %s has stopped: %s",
                    self->output->definition->name, self->failure.message);
}

view *view_new(partition *home, topic *output)
{
    view *self = view_allocate(home, output->definition->id, output->definition, output);
    self->plan = relation_runs_stage(self->definition)
                     ? plan_view_part(self->definition, home->catalog, self->memory, &self->failure)
                     : plan_view(self->definition, self->memory, &self->failure);
    if (!self->plan) {
        fail(self);
        return self;
    }
    input_binding *bindings = ARENA_ARRAY(self->memory, input_binding, self->plan->inputs.count);
    VECTOR_EACH (input, self->plan->inputs) {
        topic *source = partition_topic(home, input->relation->id);
        ASSERT(source);
        bindings[self->inputs.count] =
            (input_binding){.table = source->table, .history = source->history};
        add_input(self, source, input->mode, &input->schema);
    }
    self->pipeline = pipeline_new(self->plan, bindings, (pipeline_host){self, emit, reject});
    return self;
}

view *view_new_forwarder(partition *home, topic *source, topic *output)
{
    view *self = view_allocate(home, source->definition->id, output->definition, output);
    add_input(self, source, INPUT_EVENTS, &self->definition->schema);
    return self;
}

view *view_new_for_trigger(partition *home, const relation *definition)
{
    view *self = view_allocate(home, definition->id, definition, NULL);
    topic *source = partition_topic(home, definition->inputs.items[0]->id);
    add_input(self, source, topic_is_table(source) ? INPUT_ROWS : INPUT_EVENTS, NULL);
    self->trigger = trigger_new(self, source);
    /* No change to a table may go by before the next step. */
    self->started = definition->since_now;
    return self;
}

void view_destroy(view **self)
{
    view *it = *self;
    if (!it)
        return;
    if (it->pipeline)
        pipeline_destroy(&it->pipeline);
    trigger_destroy(&it->trigger);
    arena_destroy(&it->memory);
    relation_release(&it->definition);
    VECTOR_FREE(it->inputs);
    free(it);
    *self = NULL;
}

bool view_has_tables(const view *self)
{
    VECTOR_EACH (input, self->inputs)
        if (topic_is_table(input->source) &&
            (input->source->head.seq == 0 || input->source->is_catching_up ||
             mirror_in_the_way(self->home, input->source)))
            return false;
    return true;
}

bool view_is_running(const view *self)
{
    return self->started && !self->has_failed && !self->is_paused &&
           !(self->trigger && self->trigger->is_full) && view_has_tables(self);
}

bool view_input_is_at(const view_input *self, topic_position place)
{
    /* A topic of this partition shares its log with the view, so a crash cuts both back alike. */
    return self->mode == INPUT_EVENTS && self->position.seq == place.seq &&
           (self->source->owned || self->position.epoch == place.epoch) &&
           view_is_running(self->owner);
}

static pipeline_call call_for(view *self)
{
    return (pipeline_call){self->home->scratch, self->home->commit_time_us, &self->failure};
}

static void after_work(view *self, bool succeeded)
{
    if (succeeded)
        routes_queue_watermark(self, pipeline_watermark(self->pipeline));
    else
        fail(self);
}

/* The stream's owner marked rows by its own watermark, which this input has left behind. */
static void mark_after_idling(view_input *input, batch *rows, arena *memory)
{
    int64_t *marks = ARENA_ARRAY(memory, int64_t, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++)
        marks[row] = rows->behind ? rows->behind[row] : WATERMARK_NONE;
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const field *time = &rows->schema->fields[at];
        for (uint32_t row = 0; time->is_event_time && row < rows->rows; row++)
            if ((int128)rows->columns[at].ints[row] + time->time_lag_us < input->watermark_us)
                marks[row] = MAX(marks[row], input->watermark_us);
    }
    rows->behind = marks;
    input->was_idle = rows->header.watermark_us < input->watermark_us;
    rows->header.watermark_us = MAX(rows->header.watermark_us, input->watermark_us);
}

void view_push(view_input *input, const batch *rows)
{
    view *self = input->owner;
    batch conformed =
        self->trigger ? *rows : *batch_conform(rows, input->fields, self->home->scratch);
    if (input->was_idle)
        mark_after_idling(input, &conformed, self->home->scratch);
    input->position.seq = rows->header.seq + rows->header.events;
    input->watermark_us = MAX(input->watermark_us, rows->header.watermark_us);
    if (rows->rows > 0)
        input->arrival_us = MAX(input->arrival_us, rows->header.commit_time_us);

    if (self->trigger)
        trigger_receive(self->trigger, rows);
    else if (self->pipeline)
        after_work(self, pipeline_push(self->pipeline, input->number, &conformed, call_for(self)));
    else if (rows->rows > 0)
        commit_queue(self->home, self->output, &conformed);
}

int64_t view_wake_time(const view *self)
{
    return self->trigger    ? trigger_wake_time(self->trigger)
           : self->pipeline ? pipeline_wake_time(self->pipeline)
                            : TIME_MAX;
}

void view_tick(view *self, int64_t now_us)
{
    if (self->trigger)
        inbox_close(&self->trigger->waiting);
    else
        after_work(self, pipeline_tick(self->pipeline, now_us, call_for(self)));
}

void view_close_windows(view *self)
{
    if (self->trigger)
        inbox_close(&self->trigger->waiting);
    else
        after_work(self, pipeline_close_windows(self->pipeline, call_for(self)));
}

void view_skip_idle(view_input *input, int64_t watermark_us)
{
    batch *nothing = batch_new(input->fields, 0, input->owner->home->scratch);
    nothing->header.seq = input->position.seq;
    nothing->header.watermark_us = watermark_us;
    view_push(input, nothing);
    input->was_idle = true;
}

static void push_present_rows(view_input *input)
{
    partition *home = input->owner->home;
    table_scan *present = table_scan_new(input->source);
    batch *rows;
    error err;
    bool ok = true;
    while (!input->owner->has_failed &&
           (ok = table_scan_next(present, input->fields, home->scratch, &rows, &err)) && rows) {
        if (rows->rows > 0)
            view_push(input, rows);
        commit_drain(home);
    }
    if (!ok)
        partition_stop(home, &err);
    table_scan_destroy(&present);
}

void view_start(view *self)
{
    self->started = true;
    self->home->reshaped_in_commit = self->home->commit;
    VECTOR_EACH (input, self->inputs)
        input->arrival_us = self->home->commit_time_us;
    if (self->trigger)
        trigger_start(self->trigger);
    if (!self->pipeline)
        return;
    if (!pipeline_start(self->pipeline, call_for(self)))
        fail(self);
    commit_drain(self->home);
    VECTOR_EACH (input, self->inputs)
        if (input->mode == INPUT_ROWS)
            push_present_rows(input);
}

void view_save(const view *self, state_writer *out)
{
    state_write_int(out, self->started);
    if (!self->started)
        return;
    state_write_bytes(out, slice_of(self->has_failed ? self->failure.message : ""));
    state_write_int(out, self->is_paused);
    state_write_int(out, (int64_t)self->missed_events);
    state_write_int(out, (int64_t)self->inputs.count);
    VECTOR_EACH (input, self->inputs) {
        state_write_int(out, input->position.epoch);
        state_write_int(out, (int64_t)input->position.seq);
        state_write_int(out, input->watermark_us);
        state_write_int(out, input->arrival_us);
        state_write_int(out, input->was_idle);
    }
    if (self->pipeline && !self->has_failed)
        pipeline_save(self->pipeline, out);
    if (self->trigger)
        trigger_save(self->trigger, out);
}

void view_load(view *self, state_reader *in)
{
    self->started = state_read_int(in);
    if (!self->started) {
        VECTOR_EACH (input, self->inputs) {
            const dependant *start = topic_dependant(input->source, self->id);
            input->position.seq = start ? start->start_seq : 0;
        }
        return;
    }
    if (self->has_failed) {
        error_prepend(&self->failure, "view %s can no longer be planned", self->definition->name);
        state_reader_fail(in, self->failure.message);
        return;
    }
    const slice failure = state_read_bytes(in);
    if (failure.size > 0) {
        error_fill(&self->failure, SQLSTATE_WRONG_STATE, "%.*s", SLICE_ARGS(failure));
        fail(self);
    }
    self->is_paused = state_read_int(in);
    self->missed_events = (uint64_t)state_read_int(in);
    if (state_read_int(in) != (int64_t)self->inputs.count)
        state_reader_fail(in, "a view has other inputs than its plan");
    VECTOR_EACH (input, self->inputs) {
        input->position.epoch = (uint32_t)state_read_int(in);
        input->position.seq = (uint64_t)state_read_int(in);
        input->watermark_us = state_read_int(in);
        input->arrival_us = state_read_int(in);
        input->was_idle = state_read_int(in);
    }
    if (self->pipeline && !self->has_failed)
        pipeline_load(self->pipeline, in);
    if (self->trigger)
        trigger_load(self->trigger, in);
}

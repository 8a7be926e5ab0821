/* Builds a plan's stages, and decides which of them runs next. */
#include <inttypes.h>

#include "agent/operators/operator.h"

/* A finite plan returns to its caller after this many resumptions even if nothing came out, so that
 * the arena can be reset and the query cancelled. */
#define MAX_STEPS_PER_CALL 8

struct pipeline {
    pipeline_context context;
    VECTOR(stage *) stages; /* parents first */
    stage **scans;          /* for each input; NULL where nothing is pushed */
    VECTOR(stage *) timed;  /* those that go by the clock, parents first */
    uint32_t scan_count;
    bool stopped;
    error stop_cause;
};

static stage *root_of(const pipeline *self)
{
    return self->stages.items[0];
}

static stage *build(pipeline *self, const plan_node *node, stage *parent, input_side side)
{
    pipeline_context *context = &self->context;
    const operator_kind *kind = operator_for(node, context->plan);
    stage *built = arena_zeroed(context->lasting, kind->size);
    *built = (stage){.kind = kind,
                     .node = node,
                     .context = context,
                     .parent = parent,
                     .side = side,
                     .watermark_us = WATERMARK_NONE};
    ARENA_PUSH(context->lasting, self->stages, built);
    if (kind->tick && context->plan->continuous)
        ARENA_PUSH(context->lasting, self->timed, built);
    if (node->kind == PLAN_SCAN) {
        self->scans[node->scan.input] = built;
        self->scan_count++;
    }
    if (node->input)
        built->inputs[SIDE_LEFT] = build(self, node->input, built, SIDE_LEFT);
    if (node->right)
        built->inputs[SIDE_RIGHT] = build(self, node->right, built, SIDE_RIGHT);
    if (kind->init)
        kind->init(built);
    return built;
}

pipeline *pipeline_new(const plan *source, const input_binding *bindings, pipeline_host host)
{
    pipeline *self = NEW(pipeline);
    arena *lasting = arena_new();
    size_t inputs = source->inputs.count;
    input_binding *bound = ARENA_ARRAY(lasting, input_binding, inputs);
    value *slots = ARENA_ARRAY(lasting, value, inputs);
    for (size_t i = 0; i < inputs; i++) {
        bound[i] = bindings[i];
        slots[i] = (value){.as_int = bound[i].watermark_us,
                           .is_null = bound[i].watermark_us == WATERMARK_NONE};
    }
    self->context = (pipeline_context){
        .plan = source, .bindings = bound, .slots = slots, .host = host, .lasting = lasting};
    self->scans = arena_zeroed(lasting, inputs * sizeof *self->scans);
    build(self, source->root, NULL, SIDE_LEFT);
    return self;
}

void pipeline_destroy(pipeline **self)
{
    if (!*self)
        return;
    VECTOR_EACH (each, (*self)->stages) {
        if ((*each)->kind->release)
            (*each)->kind->release(*each);
        if ((*each)->held)
            arena_destroy(&(*each)->held);
    }
    ASSERT((*self)->context.statistics.state_bytes == 0);
    arena_destroy(&(*self)->context.lasting);
    free(*self);
    *self = NULL;
}

/* The stage at or under `from` that can work without a push: it is pending, or its inputs have
 * ended. Parents come first, so nothing is pushed to a pending stage, and in a finite plan the left
 * side of a join waits for the right. */
static stage *next_ready(stage *from)
{
    if (!from || from->ended)
        return NULL;
    if (from->pending)
        return from;
    stage *left = from->inputs[SIDE_LEFT], *right = from->inputs[SIDE_RIGHT];
    if (right && !right->ended) {
        stage *ready = next_ready(right);
        return ready || !stage_is_continuous(from) ? ready : next_ready(left);
    }
    if (left && !left->ended)
        return next_ready(left);
    return left || from->finishing ? from : NULL;
}

/* Passes the end of inputs upward, and resumes what is pending. */
static bool run_ready(pipeline *self, uint64_t rows_before)
{
    stage *root = root_of(self), *ready;
    for (int steps = 0; (ready = next_ready(root));) {
        if (ready->pending) {
            bool enough =
                steps == MAX_STEPS_PER_CALL || root->rows_given - rows_before >= BATCH_ROWS;
            if (enough && !stage_is_continuous(ready))
                break;
            steps++;
            if (!ready->kind->resume(ready))
                return false;
        } else if (ready->finishing) {
            ready->ended = true;
        } else {
            ready->finishing = true;
            if (ready->kind->finish)
                ready->kind->finish(ready);
        }
    }
    return true;
}

static bool enter(pipeline *self, pipeline_call call)
{
    self->context.call = call;
    if (self->stopped)
        *call.err = self->stop_cause;
    return !self->stopped;
}

static bool leave(pipeline *self, bool ok, uint64_t rows_before)
{
    if (ok && run_ready(self, rows_before))
        return true;
    self->stopped = true;
    self->stop_cause = *self->context.call.err;
    return false;
}

bool pipeline_start(pipeline *self, pipeline_call call)
{
    bool ok = enter(self, call);
    VECTOR_EACH (each, self->stages)
        ok = ok && (!(*each)->kind->start || (*each)->kind->start(*each));
    return leave(self, ok, 0);
}

static bool is_wanted(const stage *source)
{
    while (source && !source->ended)
        source = source->parent;
    return !source;
}

int64_t pipeline_wake_time(const pipeline *self)
{
    int64_t wake_us = TIME_MAX;
    VECTOR_EACH (each, self->timed) {
        const int64_t own_us = is_wanted(*each) ? (*each)->kind->wake_time(*each) : TIME_MAX;
        wake_us = MIN(wake_us, own_us);
    }
    return self->stopped ? TIME_MAX : wake_us;
}

/* Inputs before their parents, which may have more to do once those have given their rows. */
static bool tick_stages(pipeline *self, int64_t now_us)
{
    for (size_t at = self->timed.count; at-- > 0;) {
        stage *each = self->timed.items[at];
        if (is_wanted(each) && each->kind->wake_time(each) <= now_us &&
            !(each->kind->tick(each, now_us) && run_ready(self, 0)))
            return false;
    }
    return true;
}

bool pipeline_tick(pipeline *self, int64_t now_us, pipeline_call call)
{
    return leave(self, enter(self, call) && tick_stages(self, now_us), 0);
}

bool pipeline_close_windows(pipeline *self, pipeline_call call)
{
    bool ok = enter(self, call);
    for (size_t at = self->timed.count; ok && at-- > 0;) {
        stage *each = self->timed.items[at];
        if (each->kind->close_windows && is_wanted(each))
            ok = each->kind->close_windows(each) && run_ready(self, 0);
    }
    return leave(self, ok, 0);
}

bool pipeline_push(pipeline *self, uint32_t input, const batch *rows, pipeline_call call)
{
    ASSERT(input < self->context.plan->inputs.count);
    stage *scan = self->scans[input];
    uint64_t rows_before = root_of(self)->rows_given;
    bool ok = enter(self, call);
    if (ok && self->scan_count == 1)
        ok = tick_stages(self, rows->header.commit_time_us);
    if (ok && scan && is_wanted(scan))
        ok = scan->kind->push(scan, SIDE_LEFT, rows);
    return leave(self, ok, rows_before);
}

bool pipeline_end_input(pipeline *self, uint32_t input, pipeline_call call)
{
    ASSERT(input < self->context.plan->inputs.count);
    if (self->scans[input])
        self->scans[input]->ended = true;
    return pipeline_resume(self, call);
}

bool pipeline_is_pending(const pipeline *self)
{
    return !self->stopped && next_ready(root_of(self));
}

bool pipeline_resume(pipeline *self, pipeline_call call)
{
    return leave(self, enter(self, call), root_of(self)->rows_given);
}

bool pipeline_is_done(const pipeline *self)
{
    return root_of(self)->ended;
}

int64_t pipeline_watermark(const pipeline *self)
{
    return root_of(self)->watermark_us;
}

pipeline_stats pipeline_statistics(const pipeline *self)
{
    return self->context.statistics;
}

uint64_t pipeline_node_rows(const pipeline *self, const plan_node *node)
{
    VECTOR_EACH (each, self->stages)
        if ((*each)->node == node)
            return (*each)->rows_given;
    return 0;
}

void pipeline_describe_node(const pipeline *self, const plan_node *node, buffer *line)
{
    VECTOR_EACH (each, self->stages) {
        if ((*each)->node != node)
            continue;
        buffer_printf(line, " (rows=%" PRIu64, (*each)->rows_given);
        if ((*each)->pairs_tried > 0)
            buffer_printf(line, ", pairs tried=%" PRIu64, (*each)->pairs_tried);
        buffer_append_char(line, ')');
    }
}

void pipeline_save(const pipeline *self, state_writer *out)
{
    const pipeline_stats *statistics = &self->context.statistics;
    state_write_int(out, (int64_t)statistics->late_events);
    state_write_int(out, (int64_t)statistics->unmatched_events);
    state_write_int(out, (int64_t)statistics->failed_events);
    state_write_int(out, (int64_t)self->stages.count);
    VECTOR_EACH (each, self->stages) {
        const stage *saved = *each;
        state_write_int(out, saved->node->schema.count);
        state_write_int(out, saved->watermark_us);
        state_write_int(out, (int64_t)saved->rows_given);
        state_write_int(out, saved->ended);
        if (saved->kind->save)
            saved->kind->save(saved, out);
    }
}

void pipeline_load(pipeline *self, state_reader *in)
{
    static const char other_plan[] = "the state is that of another query plan";
    pipeline_stats *statistics = &self->context.statistics;
    statistics->late_events = (uint64_t)state_read_int(in);
    statistics->unmatched_events = (uint64_t)state_read_int(in);
    statistics->failed_events = (uint64_t)state_read_int(in);
    if (state_read_int(in) != (int64_t)self->stages.count)
        state_reader_fail(in, other_plan);
    VECTOR_EACH (each, self->stages) {
        stage *loaded = *each;
        if (state_read_int(in) != loaded->node->schema.count)
            state_reader_fail(in, other_plan);
        loaded->watermark_us = state_read_int(in);
        loaded->rows_given = (uint64_t)state_read_int(in);
        loaded->ended = state_read_int(in) != 0;
        if (loaded->kind->load)
            loaded->kind->load(loaded, in);
    }
}

/* The operator of sql/plan/periods/steps.h: a sweep. The starts and ends of all periods are sorted
 * by key and time. A start adds its row to the accumulators and an end takes it away, so one set of
 * them serves every key in turn. */
#include "sql/plan/periods/steps.h"

#include "agent/operators/cells.h"
#include "agent/operators/group_set.h"
#include "agent/operators/metered.h"
#include "agent/operators/operator.h"

/* A resumption ends once it has used this much memory, as results may be long strings. */
#define MAX_SWEEP_BYTES (16 * (size_t)BATCH_BYTES)

typedef struct {
    int64_t time;
    uint32_t group;
    uint32_t row : 31, starts : 1;
} edge;

/* The columns of a step, which the calls' results follow. */
enum { STEP_GROUP, STEP_START, STEP_END, STEP_RESULTS };

typedef struct {
    stage base;
    const step_settings *settings;
    key_table keys;
    row_store arguments;
    edge *edges; /* two for each of those rows */
    size_t edge_capacity, next_edge;

    group_spec spec;
    group_set *active; /* one group, of the rows whose periods hold where the sweep is */
    row_store steps;   /* those not yet given */
    bool last_is_open; /* the last of them has no end yet */
} steps_stage;

static uint32_t first_argument(const steps_stage *self)
{
    return self->settings->keys + 2;
}

static size_t edge_count(const steps_stage *self)
{
    return 2 * (size_t)self->arguments.count;
}

static void steps_init(stage *base)
{
    steps_stage *self = (steps_stage *)base;
    const step_settings *settings = self->settings = base->node->special.settings;
    arena *lasting = base->context->lasting;
    const schema *input = &base->node->input->schema, *output = &base->node->schema;
    const uint32_t first = first_argument(self);
    key_table_init(&self->keys, &(schema){input->fields, settings->keys}, stage_meter(base));
    row_store_init(&self->arguments, &(schema){input->fields + first, input->count - first},
                   stage_meter(base));

    self->spec = (group_spec){.keys = {input->fields, 0},
                              .calls = ARENA_ARRAY(lasting, group_call, settings->call_count),
                              .call_count = settings->call_count,
                              .retracts = true,
                              .meter = stage_meter(base)};
    for (uint32_t i = 0; i < settings->call_count; i++) {
        const aggregate_call *call = &settings->calls[i];
        group_call_init(&self->spec.calls[i], &self->spec, call,
                        call->argument ? call->argument->index - first : NO_ARGUMENT, lasting);
    }
    self->active = group_set_new(&self->spec);
    key_table_resolve(&self->active->table, NULL, 1, lasting);

    const uint32_t width = STEP_RESULTS + settings->call_count;
    const schema step = {ARENA_ARRAY(lasting, field, width), width};
    step.fields[STEP_GROUP] = (field){.type = TYPE(TYPE_BIGINT)};
    for (uint32_t i = STEP_START; i < width; i++)
        step.fields[i] = output->fields[settings->keys + i - STEP_START];
    row_store_init(&self->steps, &step, stage_meter(base));
}

static void steps_release(stage *base)
{
    steps_stage *self = (steps_stage *)base;
    row_store_release(&self->steps);
    group_set_destroy(&self->active);
    metered_free(stage_meter(base), self->edges, self->edge_capacity * sizeof(edge));
    row_store_release(&self->arguments);
    key_table_release(&self->keys);
}

static bool steps_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    steps_stage *self = (steps_stage *)base;
    if (rows->rows == 0)
        return true;
    if (!row_store_check_room(&self->arguments, rows->rows, base->context->call.err))
        return false;
    arena *memory = stage_memory(base);
    const column *ends = rows->columns + self->settings->keys;
    uint32_t *held = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        held[count] = row;
        count += !row_has_null(ends, 2, row) && ends[0].ints[row] < ends[1].ints[row];
    }
    const uint32_t first = self->arguments.count;
    row_store_append_rows(&self->arguments, rows->columns + first_argument(self), held, count);
    const size_t capacity = 2 * (size_t)self->arguments.capacity;
    self->edges = metered_resize(stage_meter(base), self->edges, self->edge_capacity * sizeof(edge),
                                 capacity * sizeof(edge));
    self->edge_capacity = capacity;

    const uint32_t *groups = key_table_resolve(&self->keys, rows->columns, rows->rows, memory);
    edge *next = self->edges + 2 * (size_t)first;
    for (uint32_t i = 0; i < count; i++)
        for (int end = 0; end < 2; end++)
            *next++ = (edge){ends[end].ints[held[i]], groups[held[i]], first + i, end == 0};
    return true;
}

/* Ends come before starts, so that a sum of floats that empties starts afresh. */
static int compare_edges(const void *first, const void *second)
{
    const edge *a = first, *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->starts != b->starts ? a->starts - b->starts : (a->row > b->row) - (a->row < b->row);
}

static void steps_finish(stage *base)
{
    steps_stage *self = (steps_stage *)base;
    base->pending = edge_count(self) > 0;
    if (base->pending)
        qsort(self->edges, edge_count(self), sizeof(edge), compare_edges);
}

static bool same_moment(const edge *a, const edge *b)
{
    return a->group == b->group && a->time == b->time;
}

/* Passes the edges of one moment, or a batch of them. Returns whether it has passed them all. */
static bool pass_edges(steps_stage *self)
{
    static const uint32_t one_group[BATCH_ROWS];
    arena *memory = stage_memory(&self->base);
    const edge *first = &self->edges[self->next_edge], *end = self->edges + edge_count(self);
    uint32_t count = 1;
    while (count < BATCH_ROWS && first + count < end && same_moment(first, first + count))
        count++;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, count);
    const batch changes = {.rows = count,
                           .columns = ARENA_ARRAY(memory, column, self->arguments.width),
                           .signs = ARENA_ARRAY(memory, uint8_t, count)};
    for (uint32_t i = 0; i < count; i++) {
        rows[i] = first[i].row;
        changes.signs[i] = first[i].starts ? SIGN_INSERT : SIGN_DELETE;
    }
    for (uint32_t i = 0; i < self->arguments.width; i++)
        changes.columns[i] = column_take(&self->arguments.columns[i], rows, count, memory);
    group_set_accumulate(self->active, &changes, one_group, memory);
    self->next_edge += count;
    return first + count == end || !same_moment(first, first + count);
}

/* Ends the open step and starts another, unless the results are as they were. */
static bool note_moment(steps_stage *self, const edge *moment, column *step)
{
    const bool holds_rows = !group_set_is_empty(self->active, 0);
    evaluation outcome = stage_evaluation(&self->base);
    if (holds_rows)
        group_set_results(self->active, &(uint32_t){0}, 1, step + STEP_RESULTS, &outcome);
    if (outcome.failures.count > 0) {
        *self->base.context->call.err = *outcome.failures.items[0].cause;
        return false;
    }
    if (self->last_is_open) {
        const uint32_t last = self->steps.count - 1;
        if (holds_rows && rows_equal(self->steps.columns + STEP_RESULTS, last, step + STEP_RESULTS,
                                     0, self->spec.call_count, false))
            return true;
        self->steps.columns[STEP_END].ints[last] = moment->time;
    }
    self->last_is_open = holds_rows;
    if (holds_rows) {
        step[STEP_GROUP].ints[0] = moment->group;
        step[STEP_START].ints[0] = step[STEP_END].ints[0] = moment->time;
        row_store_append(&self->steps, step, 0);
    }
    return true;
}

static bool give_steps(steps_stage *self)
{
    stage *base = &self->base;
    arena *memory = stage_memory(base);
    row_store *steps = &self->steps;
    const uint32_t count = steps->count - self->last_is_open;
    column *taken = ARENA_ARRAY(memory, column, steps->width);
    row_store_take(steps, row_numbers(0, count, memory), count, taken, memory);
    for (uint32_t row = count; row-- > 0;)
        row_store_remove(steps, row);

    uint32_t *groups = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t row = 0; row < count; row++)
        groups[row] = (uint32_t)taken[STEP_GROUP].ints[row];
    batch *result = stage_output(base, &(batch_header){.watermark_us = WATERMARK_NONE}, count);
    row_store_take(&self->keys.keys, groups, count, result->columns, memory);
    for (uint32_t i = STEP_START; i < steps->width; i++)
        result->columns[self->settings->keys + i - STEP_START] = taken[i];
    return stage_emit(base, result);
}

static bool steps_resume(stage *base)
{
    steps_stage *self = (steps_stage *)base;
    arena *memory = stage_memory(base);
    column *step = ARENA_ARRAY(memory, column, self->steps.width);
    for (uint32_t i = 0; i < STEP_RESULTS; i++)
        step[i] = column_new(self->steps.columns[i].type, 1, memory);
    const size_t end = MIN(self->next_edge + BATCH_ROWS, edge_count(self));
    const size_t most_bytes = arena_bytes(memory) + MAX_SWEEP_BYTES;
    while (self->next_edge < end && arena_bytes(memory) < most_bytes)
        if (pass_edges(self) && !note_moment(self, &self->edges[self->next_edge - 1], step))
            return false;
    base->pending = self->next_edge < edge_count(self);
    return give_steps(self);
}

const operator_kind steps_operator = {.size = sizeof(steps_stage),
                                      .init = steps_init,
                                      .release = steps_release,
                                      .push = steps_push,
                                      .finish = steps_finish,
                                      .resume = steps_resume};

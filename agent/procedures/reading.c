#include "agent/procedures/reading.h"

#include <inttypes.h>

#include "agent/procedures/brief.h"
#include "agent/runtime/memory_guard.h"

static void release_indexes(void *resource)
{
    const bound_plan *self = resource;
    for (size_t at = 0; at < self->rows->inputs.count; at++)
        ctable_index_release(&self->inputs[at].index);
}

static void hold_indexes(bound_plan *self, const plan_node *node)
{
    if (!node)
        return;
    bound_input *input = node->kind == PLAN_LOOKUP ? &self->inputs[node->lookup.input] : NULL;
    if (input && input->source->table)
        input->index = ctable_index_acquire(input->source->table, node->lookup.index);
    hold_indexes(self, node->input);
    hold_indexes(self, node->right);
}

bound_plan *reading_bind(store *data, const plan *rows, const relation *target, arena *memory)
{
    bound_plan *self = ARENA_NEW(memory, bound_plan);
    *self = (bound_plan){
        .rows = rows,
        .inputs = ARENA_ARRAY(memory, bound_input, rows->inputs.count),
        .target = target ? store_draft(data, partition_topic(data->home, target->id)) : NULL,
        .brief = brief_prepare(rows, memory)};
    VECTOR_EACH (wanted, rows->inputs)
        self->inputs[wanted - rows->inputs.items] = (bound_input){
            wanted, wanted->is_batch ? NULL : partition_topic(data->home, wanted->relation->id),
            NULL};
    hold_indexes(self, rows->root);
    arena_on_release(memory, release_indexes, self);
    return self;
}

bool reading_scan_in_order(bound_input *input, ctable_probe *search, arena *memory, batch **rows)
{
    if (!input->index)
        input->index = ctable_index_acquire(input->source->table, (column_list){0});
    ctable_matches found;
    search->key_rows = 1;
    if (!ctable_index_probe(input->index, search, &input->wanted->schema, memory, &found))
        return false;
    *rows = found.rows;
    return true;
}

typedef struct {
    store *data;
    bound_plan *bound;
    uint64_t missing; /* how many more rows would be enough */
    arena *memory, *scratch;
    batch_list *rows;
    pipeline *running;
    error *err;
} reading;

static bool collect(void *context, const batch *rows, error *err)
{
    reading *self = context;
    const int64_t max_bytes = self->data->home->options.limits.max_transaction_bytes;
    ARENA_PUSH(self->memory, *self->rows, batch_copy(rows, self->memory));
    self->missing -= MIN(self->missing, rows->rows);
    if (!self->data->rules.time_limit_us || (int64_t)arena_bytes(self->memory) <= max_bytes)
        return true;
    self->data->is_exhausted = true;
    return error_set(err, SQLSTATE_LIMIT,
                     "the statement's rows are over max_transaction_bytes (%" PRId64 ")",
                     max_bytes);
}

static bool run_within(reading *self)
{
    const store *data = self->data;
    query *running = transaction_query_in_procedure(
        data->rules.within, self->bound->rows, data->fired_by, !data->rules.is_trigger, self->err);
    query_status status = running ? QUERY_WAITING : QUERY_FAILED;
    while (self->missing > 0 && (status == QUERY_WAITING || status == QUERY_READY)) {
        const batch *rows;
        status = query_next(running, &rows, self->err);
        if ((status == QUERY_READY && !collect(self, rows, self->err)) ||
            (status != QUERY_FAILED && !store_check_limits(self->data, self->err)))
            status = QUERY_FAILED;
    }
    query_destroy(&running);
    return status != QUERY_FAILED;
}

static pipeline_call call_for(const reading *self)
{
    return (pipeline_call){self->scratch, self->data->rules.now_us, self->err};
}

static bool wants_more(const reading *self)
{
    return self->missing > 0 && !pipeline_is_done(self->running);
}

static bool check_limits(reading *self)
{
    store *data = self->data;
    data->is_exhausted =
        data->rules.time_limit_us &&
        !memory_fits_query(data->home, pipeline_statistics(self->running).state_bytes, self->err);
    return !data->is_exhausted && store_check_limits(data, self->err);
}

static bool drain(reading *self)
{
    while (self->missing > 0 && pipeline_is_pending(self->running)) {
        arena_reset(self->scratch);
        if (!check_limits(self) || !pipeline_resume(self->running, call_for(self)))
            return false;
    }
    arena_reset(self->scratch);
    return true;
}

static bool push(reading *self, uint32_t number, const batch *rows)
{
    return pipeline_push(self->running, number, rows, call_for(self)) &&
           (rows->rows < BATCH_ROWS / 4 || check_limits(self)) && drain(self);
}

static bool push_batch(reading *self, uint32_t number)
{
    const batch *all = self->data->fired_by;
    for (uint32_t first = 0; first < all->rows && wants_more(self); first += BATCH_ROWS) {
        const batch *part =
            batch_slice(all, first, MIN(BATCH_ROWS, all->rows - first), self->scratch);
        if (!push(self, number,
                  batch_conform(part, &self->bound->inputs[number].wanted->schema, self->scratch)))
            return false;
    }
    return true;
}

/* Where a row lies depends on what was there before it, and so on the last restart. The order of
 * keys does not, but a large table has to be sorted for it. */
static bool push_table(reading *self, uint32_t number)
{
    bound_input *input = &self->bound->inputs[number];
    const ctable *table = input->source->table;
    const bool is_in_order = self->data->rules.is_repeatable || ctable_rows(table) <= BATCH_ROWS ||
                             relation_is_window(input->source->definition);
    ctable_probe search = {0};
    uint32_t place = 0;
    batch *rows;
    while (wants_more(self) &&
           (is_in_order ? reading_scan_in_order(input, &search, self->scratch, &rows)
                        : (rows = ctable_read(table, &place, &input->wanted->schema,
                                              self->scratch)) != NULL))
        if (!push(self, number, rows))
            return false;
    return true;
}

static bool push_inputs(reading *self)
{
    for (uint32_t at = 0; at < self->bound->rows->inputs.count && wants_more(self); at++) {
        const plan_input *wanted = self->bound->inputs[at].wanted;
        if (wanted->mode == INPUT_LOOKUP || wanted->mode == INPUT_WATERMARK)
            continue;
        if (!(wanted->is_batch ? push_batch : push_table)(self, at) ||
            (wants_more(self) && !pipeline_end_input(self->running, at, call_for(self))) ||
            !drain(self))
            return false;
    }
    return true;
}

static bool run_in_place(reading *self)
{
    const plan *rows = self->bound->rows;
    input_binding *bindings = ARENA_ARRAY(self->memory, input_binding, rows->inputs.count);
    for (size_t at = 0; at < rows->inputs.count; at++) {
        const topic *source = self->bound->inputs[at].source;
        bindings[at] = (input_binding){.table = source ? source->table : NULL,
                                       .watermark_us = source ? source->watermark_us : 0};
    }
    self->scratch = self->data->scratch;
    self->running = pipeline_new(rows, bindings, (pipeline_host){self, collect, NULL});
    const bool ok =
        pipeline_start(self->running, call_for(self)) && drain(self) && push_inputs(self);
    pipeline_destroy(&self->running);
    arena_reset(self->scratch);
    return ok;
}

bool reading_run(store *data, bound_plan *bound, uint64_t enough, arena *memory, batch_list *rows,
                 error *err)
{
    *rows = (batch_list){0};
    if (bound->brief && !data->rules.within) {
        batch *all;
        const brief_outcome outcome = brief_run(data, bound, memory, &all, err);
        if (outcome == BRIEF_DONE && all->rows > 0)
            *rows = (batch_list){arena_copy(memory, &all, sizeof all), 1, 1};
        if (outcome != BRIEF_TOO_MUCH)
            return outcome == BRIEF_DONE;
    }
    reading self = {data, bound, enough, memory, .rows = rows, .err = err};
    data->work += BATCH_ROWS / 256;
    return data->rules.within ? run_within(&self) : run_in_place(&self);
}

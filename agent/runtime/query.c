#include "agent/runtime/query.h"

#include "agent/runtime/feed.h"
#include "agent/runtime/history_copy.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/table_scan.h"

#define BATCHES_PER_SLICE 8
/* How long another agent may be silent before a query that needs it fails. An endless query that
 * has begun waits instead. */
#define PATIENCE_US (3 * SECOND_US)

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

static topic_start start_of(const plan *source, const plan_input *input)
{
    static const start_kind since[] = {
        [SINCE_NOW] = FROM_NOW, [SINCE_START] = FROM_START, [SINCE_TIME] = FROM_TIME};
    switch (input->mode) {
    case INPUT_EVENTS:
        return (topic_start){.kind = since[source->since], .time_us = source->since_us};
    case INPUT_RETAINED:
        return (topic_start){.kind = FROM_START};
    case INPUT_WATERMARK:
        return (topic_start){.kind = FROM_NOW};
    default:
        return (topic_start){.kind = FROM_SNAPSHOT};
    }
}

static bool is_supplied(const query *self, uint32_t number)
{
    return self->supplier && self->supplier->supplies(self->supplier, number);
}

static bool is_snapshot_at(const plan_input *input, const char *agent)
{
    const relation *table = input->relation;
    return table->kind == RELATION_CTABLE && table->agent && strcmp(table->agent, agent) == 0;
}

/* A query that ends reads the tables of another agent as of one commit too (promise 6). */
static snapshot_set set_of(const query *self, uint32_t number)
{
    const plan_input *inputs = self->plan->inputs.items;
    const char *agent = inputs[number].relation->agent;
    if (self->plan->continuous || !is_snapshot_at(&inputs[number], agent))
        return (snapshot_set){0};
    uint64_t *ids = ARENA_ARRAY(self->memory, uint64_t, self->plan->inputs.count);
    snapshot_set set = {.topic_ids = ids};
    for (uint32_t at = 0; at < self->plan->inputs.count; at++) {
        if (!is_snapshot_at(&inputs[at], agent) || is_supplied(self, at))
            continue;
        if (at < number)
            set.id = self->inputs[at].set.id;
        set.place += at < number;
        ids[set.count++] = inputs[at].relation->id;
    }
    if (set.count > 1 && set.place == 0)
        set.id = clock_random(self->home->host->clock) >> 1 | 1;
    return set;
}

int64_t query_earliest_time(const plan *source)
{
    int64_t earliest_us = TIME_MIN;
    VECTOR_EACH (input, source->inputs)
        if (input->relation->timeline_of)
            earliest_us = MAX(earliest_us, version_bounds_earliest_read(input->versions));
    return earliest_us;
}

static topic_start remote_start_of(query *self, uint32_t number)
{
    const plan_input *wanted = &self->plan->inputs.items[number];
    topic_start start = start_of(self->plan, wanted);
    start.set = self->inputs[number].set = set_of(self, number);
    start.past_us = MAX(query_earliest_time(self->plan), 0);
    if (wanted->relation->timeline_of) {
        buffer packed = {0};
        const version_bounds probed = {.valid = PERIOD_ALL,
                                       .system = period_at(wanted->versions.system.from_us),
                                       .is_latest = wanted->versions.is_latest};
        const bool is_probed = wanted->mode == INPUT_LOOKUP;
        pack_versions(&packed, wanted->relation, is_probed ? probed : wanted->versions,
                      is_probed ? &wanted->relation->schema : &wanted->schema, self->memory);
        start.versions = (slice){arena_copy(self->memory, packed.data, packed.size), packed.size};
        buffer_free(&packed);
    }
    return start;
}

static bool bind_own(query *self, query_input *input, input_binding *binding, error *err)
{
    const topic *source = partition_topic(self->home, input->source->id);
    binding->table = source->table;
    binding->history = source->history;
    if (!self->plan->continuous && source->history)
        binding->versions = input->versions = history_snapshot_new(source->history);
    else if (!self->plan->continuous)
        binding->snapshot = input->snapshot = ctable_snapshot_new(source->table);
    input->is_loaded = input->has_ended = true;
    return !source->history || version_bounds_check(input->wanted->versions, source, err);
}

static bool bind_copy(query *self, query_input *input, input_binding *binding, error *err)
{
    const plan_input *wanted = input->wanted;
    if (!input->source->timeline_of) {
        binding->table = input->copy = ctable_new(input->source);
        return true;
    }
    if (self->plan->continuous)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "this push query joins a history on agent %s; send it to that agent",
                         input->source->agent);
    input->copied_versions = history_copy_new(self->home, input->source);
    return wanted->versions.is_latest || schema_find_id(&wanted->schema, COLUMN_ID_SYSTEM_TO) < 0 ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "an AS OF join to a history on another agent (%s) has no _system_to; leave "
                     "that column out",
                     input->source->agent);
}

static bool open_input(query *self, const peers *cluster, uint32_t number, error *err)
{
    query_input *input = &self->inputs[number];
    input_binding *binding = &self->bindings[number];
    const plan_input *wanted = input->wanted = &self->plan->inputs.items[number];
    const bool is_local = partition_owns(self->home, wanted->relation);
    input->source = relation_retain(wanted->relation);
    binding->watermark_us = WATERMARK_NONE;
    input->gate = mirror_gate_new(self->home, self->plan, number, self->memory);
    input->held_memory = input->gate ? arena_new() : NULL;

    if (is_supplied(self, number))
        return true;
    if (wanted->mode == INPUT_LOOKUP && is_local)
        return bind_own(self, input, binding, err);
    if (wanted->mode == INPUT_LOOKUP && !bind_copy(self, input, binding, err))
        return false;
    const bool finite = !self->plan->continuous || wanted->mode == INPUT_RETAINED ||
                        wanted->mode == INPUT_WATERMARK || wanted->mode == INPUT_VERSIONS;
    const topic_start start =
        is_local ? start_of(self->plan, wanted) : remote_start_of(self, number);
    input->batches = feed_new(self->home, cluster, input->source, start, finite, err);
    if (input->batches && is_local &&
        (wanted->mode == INPUT_EVENTS || wanted->mode == INPUT_RETAINED)) {
        input->wish = event_wish_of(self->plan, number, self->opened_at_us, self->memory);
        feed_wish(input->batches, &input->wish);
    }
    return input->batches && (!is_local || !input->source->timeline_of ||
                              feed_bound(input->batches, wanted->versions, err));
}

static bool keeps_state(const plan_node *node)
{
    return node &&
           ((node->kind != PLAN_SCAN && node->kind != PLAN_FILTER && node->kind != PLAN_PROJECT) ||
            keeps_state(node->input));
}

static bool is_loading(const query *self)
{
    for (size_t at = 0; at < self->plan->inputs.count; at++)
        if (self->inputs[at].wanted->mode == INPUT_ROWS && !self->inputs[at].is_loaded)
            return true;
    return false;
}

static ctable *bag_new(const schema *fields)
{
    relation *definition = relation_new();
    definition->name = "result";
    definition->kind = RELATION_CTABLE;
    definition->is_bag = true;
    definition->schema = *schema_copy(fields, definition->memory);
    definition->next_column_id = fields->count + 1;
    ctable *bag = ctable_new(definition);
    relation_release(&definition);
    ctable_begin(bag, 1, 1);
    return bag;
}

query *query_new(partition *home, const peers *cluster, const plan *source, error *err)
{
    return query_new_supplied(home, cluster, source, NULL, err);
}

query *query_new_supplied(partition *home, const peers *cluster, const plan *source,
                          query_supplier *supplier, error *err)
{
    query *self = NEW(query);
    self->supplier = supplier;
    self->home = home;
    self->plan = source;
    self->opened_at_us = supplier ? supplier->now_us : home->commit_time_us;
    self->catalog_version = home->catalog->version;
    self->memory = arena_new();
    self->scratch = arena_new();
    self->inputs = memory_zeroed(sizeof *self->inputs * (source->inputs.count + 1));
    self->bindings = memory_zeroed(sizeof *self->bindings * (source->inputs.count + 1));
    for (uint32_t at = 0; at < source->inputs.count; at++) {
        if (!open_input(self, cluster, at, err)) {
            query_destroy(&self);
            return NULL;
        }
    }
    if (source->continuous && is_loading(self) && keeps_state(source->root))
        self->first_rows = bag_new(&source->root->schema);
    return self;
}

void query_destroy(query **self)
{
    query *it = *self;
    if (!it)
        return;
    if (it->pipeline)
        pipeline_destroy(&it->pipeline);
    for (query_input *input = it->inputs; input->source; input++) {
        feed_destroy(&input->batches);
        if (input->snapshot)
            ctable_snapshot_destroy(&input->snapshot);
        if (input->versions)
            history_snapshot_destroy(&input->versions);
        history_copy_destroy(&input->copied_versions);
        if (input->is_writing_copy)
            ctable_commit(input->copy);
        if (input->copy)
            ctable_destroy(&input->copy);
        if (input->held_memory)
            arena_destroy(&input->held_memory);
        relation_release(&input->source);
    }
    if (it->supplier)
        it->supplier->destroy(it->supplier);
    if (it->first_rows) {
        ctable_commit(it->first_rows);
        ctable_destroy(&it->first_rows);
    }
    if (it->first_rows_left)
        ctable_snapshot_destroy(&it->first_rows_left);
    arena_destroy(&it->memory);
    arena_destroy(&it->scratch);
    VECTOR_FREE(it->results);
    free(it->inputs);
    free(it->bindings);
    free(it);
    *self = NULL;
}

static query_status wait_for(query *self, const query_input *input, bool is_patient, error *err)
{
    if (!is_patient && feed_silence_us(input->batches) > PATIENCE_US) {
        error_fill(err, SQLSTATE_UNAVAILABLE, "agent %s, which has %s, does not answer",
                   input->source->agent, input->source->name);
        return QUERY_FAILED;
    }
    self->deadline_us = MIN(self->deadline_us, feed_deadline(input->batches));
    return QUERY_WAITING;
}

query_status query_settle(query *self, error *err)
{
    query_status status = QUERY_READY;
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
                             input->source->agent);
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
    if (is_supplied(self, (uint32_t)(input - self->inputs)))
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
    if (self->first_rows_left || (self->first_rows && !is_loading(self)))
        return give_first_rows(self);
    if (pipeline_is_done(self->pipeline))
        return QUERY_DONE;
    return self->plan->continuous ? advance_in_turn(self, err) : advance_in_order(self, err);
}

static bool check_column(const relation *planned, const relation *present, uint32_t id, error *err)
{
    const int at = schema_find_id(&planned->schema, id);
    if (at >= 0 && schema_find_id(&present->schema, id) < 0)
        return error_set(err, SQLSTATE_NO_COLUMN, "column \"%s\" of %s was dropped",
                         planned->schema.fields[at].name, present->name);
    return true;
}

static bool check_columns(const query *self, uint32_t number, column_list keys, error *err)
{
    const plan_input *input = &self->plan->inputs.items[number];
    const relation *planned = input->relation;
    const relation *present = catalog_find_id(self->home->catalog, planned->id);
    if (!present)
        return error_set(err, SQLSTATE_NO_RELATION, "%s was dropped", planned->name);
    if (!column_list_equal(planned->key, present->key))
        return error_set(err, SQLSTATE_WRONG_STATE, "%s has another key now; run the query again",
                         present->name);
    bool ok = true;
    for (uint32_t at = 0; ok && at < input->schema.count; at++)
        ok = check_column(planned, present, input->schema.fields[at].id, err);
    for (uint32_t at = 0; ok && at < keys.count; at++)
        ok = check_column(planned, present, keys.ids[at], err);
    return ok;
}

/* Whether all that the node reads is still in the catalog. */
static bool check_node(const query *self, const plan_node *node, error *err)
{
    if (!node)
        return true;
    if (node->kind == PLAN_SCAN)
        return check_columns(self, node->scan.input, (column_list){0}, err);
    if (node->kind == PLAN_LOOKUP &&
        !check_columns(self, node->lookup.input, node->lookup.index, err))
        return false;
    return check_node(self, node->input, err) && check_node(self, node->right, err);
}

/* A finite query has its snapshots. An endless one would go on with NULLs, or a dead table. */
static bool follow_catalog(query *self, error *err)
{
    const bool is_done = self->pipeline && pipeline_is_done(self->pipeline);
    if (self->plan->continuous && !is_done &&
        self->catalog_version != self->home->catalog->version &&
        !check_node(self, self->plan->root, err))
        return false;
    self->catalog_version = self->home->catalog->version;
    return true;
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
        const query_status status = follow_catalog(self, err) ? advance(self, err) : QUERY_FAILED;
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

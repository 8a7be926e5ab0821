/* Opens a query's inputs, here or on other agents, and closes them. */
#include "agent/runtime/query_state.h"
#include "agent/runtime/table_scan.h"
#include "base/sharding.h"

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

static bool is_snapshot_at(const plan_input *input, const char *agent)
{
    const relation *table = input->relation;
    return table->kind == RELATION_CTABLE && table->partition && !relation_is_sharded(table) &&
           strcmp(table->partition, agent) == 0;
}

/* A query that ends reads the tables of another agent as of one commit too (promise 6).
 * `*is_shared` says whether others of its company read some of them. */
static snapshot_set set_of(const query *self, uint32_t number, bool *is_shared)
{
    const query_company *company = &self->company;
    const plan_input *wanted = &company->plans.items[company->own]->inputs.items[number];
    const char *agent = wanted->relation->partition;
    *is_shared = false;
    if (self->plan->continuous || !is_snapshot_at(wanted, agent))
        return (snapshot_set){0};
    VECTOR(uint64_t) ids = {0};
    uint32_t place = 0;
    for (size_t member = 0; member < company->plans.count; member++) {
        const plan *reader = company->plans.items[member];
        const bool is_own = member == company->own;
        for (uint32_t at = 0; at < reader->inputs.count; at++) {
            if (!is_snapshot_at(&reader->inputs.items[at], agent) ||
                (is_own && query_is_supplied(self, at)))
                continue;
            place = is_own && at == number ? (uint32_t)ids.count : place;
            *is_shared |= !is_own;
            ARENA_PUSH(self->memory, ids, reader->inputs.items[at].relation->id);
        }
    }
    /* Each partition's set has its own id. */
    const uint64_t id = ids.count > 1 ? (company->id + ids.items[0]) << 2 >> 1 | 1 : 0;
    return (snapshot_set){id, ids.items, (uint32_t)ids.count, place};
}

int64_t query_earliest_time(const plan *source)
{
    int64_t earliest_us = TIME_MIN;
    VECTOR_EACH (input, source->inputs)
        if (input->relation->timeline_of)
            earliest_us = MAX(earliest_us, version_bounds_earliest_read(input->versions));
    return earliest_us;
}

static topic_start remote_start_of(query *self, uint32_t number, snapshot_set set)
{
    const plan_input *wanted = &self->plan->inputs.items[number];
    topic_start start = start_of(self->plan, wanted);
    start.set = self->inputs[number].set = set;
    VECTOR_EACH (each, self->company.plans)
        start.past_us = MAX(start.past_us, query_earliest_time(*each));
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
                         input->source->partition);
    input->copied_versions = history_copy_new(self->home, input->source);
    return wanted->versions.is_latest || schema_find_id(&wanted->schema, COLUMN_ID_SYSTEM_TO) < 0 ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "an AS OF join to a history on another agent (%s) has no _system_to; leave "
                     "that column out",
                     input->source->partition);
}

static bool open_input(query *self, const peers *cluster, uint32_t number, error *err)
{
    query_input *input = &self->inputs[number];
    input_binding *binding = &self->bindings[number];
    const plan_input *wanted = input->wanted = &self->plan->inputs.items[number];
    input->source = relation_retain(wanted->relation);
    binding->watermark_us = WATERMARK_NONE;
    input->gate = mirror_gate_new(self->home, self->plan, number, self->memory);
    input->held_memory = input->gate ? arena_new() : NULL;

    if (query_is_supplied(self, number)) {
        input->is_loaded = input->has_ended = wanted->mode == INPUT_LOOKUP;
        if (wanted->mode == INPUT_LOOKUP)
            *binding = self->supplier->bind(self->supplier, number);
        return true;
    }
    bool is_shared;
    const snapshot_set set = set_of(self, number, &is_shared);
    const bool is_local = partition_owns(self->home, wanted->relation) && !is_shared;
    if (wanted->mode == INPUT_LOOKUP && is_local)
        return bind_own(self, input, binding, err);
    if (wanted->mode == INPUT_LOOKUP && !bind_copy(self, input, binding, err))
        return false;
    const bool finite = !self->plan->continuous || wanted->mode == INPUT_RETAINED ||
                        wanted->mode == INPUT_WATERMARK || wanted->mode == INPUT_VERSIONS;
    const topic_start start =
        is_local ? start_of(self->plan, wanted) : remote_start_of(self, number, set);
    input->batches = (is_shared ? feed_new_remote : feed_new)(self->home, cluster, input->source,
                                                              start, finite, err);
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
    return query_new_among(home, cluster, source, supplier, NULL, err);
}

query *query_new_among(partition *home, const peers *cluster, const plan *source,
                       query_supplier *supplier, const query_company *company, error *err)
{
    query *self = NEW(query);
    self->supplier = supplier;
    self->home = home;
    self->plan = source;
    self->opened_at_us = supplier ? supplier->now_us : home->commit_time_us;
    self->catalog_version = home->catalog->version;
    self->memory = arena_new();
    self->scratch = arena_new();
    if (company) {
        self->company = *company;
    } else {
        self->company.id = source->inputs.count > 1 ? clock_random(home->host->clock) : 0;
        ARENA_PUSH(self->memory, self->company.plans, source);
    }
    self->inputs = memory_zeroed(sizeof *self->inputs * (source->inputs.count + 1));
    self->bindings = memory_zeroed(sizeof *self->bindings * (source->inputs.count + 1));
    for (uint32_t at = 0; at < source->inputs.count; at++) {
        if (!open_input(self, cluster, at, err)) {
            query_destroy(&self);
            return NULL;
        }
    }
    if (source->continuous && query_is_loading(self) && keeps_state(source->root))
        self->first_rows = bag_new(&source->root->schema);
    return self;
}

void query_set_time(query *self, int64_t now_us)
{
    self->opened_at_us = now_us;
}

void query_keep_alive(query *self)
{
    if (self->supplier && self->supplier->keep_alive)
        self->supplier->keep_alive(self->supplier);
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

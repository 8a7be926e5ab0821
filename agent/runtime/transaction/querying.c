/* Gives a plan a reader for each of its inputs that this partition owns. */
#include "agent/runtime/table_scan.h"
#include "agent/runtime/transaction/reader.h"
#include "agent/runtime/transaction/state.h"

typedef struct {
    query_supplier base;
    arena *memory; /* holds the supplier itself */
    arena *scratch;
    const plan *source;
    const batch *fired_by;
    reader *readers; /* one that has nothing `wanted` is left to the query */
} supplier;

static bool supplies(const query_supplier *base, uint32_t input)
{
    return ((const supplier *)base)->readers[input].wanted;
}

static input_binding bind_lookup(query_supplier *base, uint32_t input)
{
    reader *self = &((supplier *)base)->readers[input];
    return (input_binding){.table = self->stored->table,
                           .snapshot = self->stored->rows,
                           .history = self->stored->history,
                           .versions = self->stored->versions,
                           .layer = &self->layer};
}

static query_status supply(query_supplier *base, uint32_t input, const batch **rows,
                           int64_t *deadline_us, error *err)
{
    supplier *self = (supplier *)base;
    *deadline_us = DEADLINE_NOW;
    arena_reset(self->scratch);
    return reader_next(&self->readers[input], self->scratch, rows, err);
}

static void destroy(query_supplier *base)
{
    supplier *self = (supplier *)base;
    for (size_t at = 0; at < self->source->inputs.count; at++)
        reader_release(&self->readers[at]);
    arena_destroy(&self->scratch);
    arena_destroy(&(arena *){self->memory});
}

/* The look-up of that input, or the filter just above its scan; or NULL. */
static const plan_node *find_user(const plan_node *node, uint32_t input)
{
    if (!node || (node->kind == PLAN_LOOKUP && node->lookup.input == input) ||
        (node->kind == PLAN_FILTER && node->input->kind == PLAN_SCAN &&
         node->input->scan.input == input))
        return node;
    const plan_node *left = find_user(node->input, input);
    return left ? left : find_user(node->right, input);
}

static const schema *with_key(const schema *wanted, const relation *table, arena *memory)
{
    schema *all = ARENA_NEW(memory, schema);
    all->fields = ARENA_ARRAY(memory, field, wanted->count + table->key.count);
    for (; all->count < wanted->count; all->count++)
        all->fields[all->count] = wanted->fields[all->count];
    for (uint32_t at = 0; at < table->key.count; at++)
        if (schema_find_id(wanted, table->key.ids[at]) < 0)
            all->fields[all->count++] =
                table->schema.fields[schema_find_id(&table->schema, table->key.ids[at])];
    return all;
}

static bool open_events(supplier *self, const transaction *within, uint32_t input,
                        const write_target *target, error *err)
{
    reader *it = &self->readers[input];
    it->events = feed_new(within->home, within->cluster, it->wanted->relation,
                          (topic_start){.kind = FROM_START}, true, err);
    if (!it->events)
        return false;
    it->wish = event_wish_of(self->source, input, within->now_us, self->memory);
    feed_wish(it->events, &it->wish);
    VECTOR_EACH (each, within->writes) {
        if ((*each)->target != target)
            continue;
        batch rows = *(*each)->rows;
        rows.header.commit_time_us = within->snapshot_us;
        rows.header.watermark_us = WATERMARK_NONE;
        ARENA_PUSH(
            self->memory, it->own_events,
            batch_copy(batch_conform(&rows, &it->wanted->schema, self->scratch), self->memory));
    }
    return true;
}

/* A timeline's key ends with _valid_from, and a read of any version of a key depends on them all.
 */
static void start_reading(supplier *self, uint32_t input, const topic *source)
{
    reader *it = &self->readers[input];
    const plan_node *user = find_user(self->source->root, input);
    const version_bounds *bounds = &it->wanted->versions;
    const column_list key = topic_as_named(source)->definition->key;
    it->filter = (history_filter){.valid = bounds->valid,
                                  .system = bounds->system,
                                  .is_latest = bounds->is_latest,
                                  .key = bounds->key};
    if (it->wanted->mode == INPUT_LOOKUP)
        reader_start_lookups(it, source->history ? key : user->lookup.index);
    else if (it->reads && source->history && bounds->key)
        read_set_add_keys(it->reads, it->stored, key, bounds->key, 1, self->scratch);
    else if (it->reads)
        read_set_add_scan(it->reads, it->stored, &it->wanted->schema,
                          user && !source->history ? user->filter.condition : NULL);
}

static bool open_reader(supplier *self, transaction *within, uint32_t input, bool is_checked,
                        error *err)
{
    const plan_input *wanted = &self->source->inputs.items[input];
    if (wanted->is_batch) {
        reader *it = &self->readers[input];
        *it = (reader){.wanted = wanted, .is_past_stored = true};
        ARENA_PUSH(self->memory, it->own_events,
                   batch_conform(self->fired_by, &wanted->schema, self->memory));
        return true;
    }
    if (wanted->mode == INPUT_WATERMARK || !transaction_covers(within, wanted->relation))
        return true;
    const topic *source = partition_topic(within->home, wanted->relation->id);
    const bool names_system_time = source->history && !wanted->versions.is_latest;
    /* What was believed at a time that is past never changes, so it needs no snapshot. */
    if (names_system_time && wanted->versions.system.to_us - 1 <= within->home->commit_time_us)
        return true;
    const write_target *target =
        names_system_time ? NULL
                          : transaction_target(within, topic_as_named(source)->definition->id);
    if ((source->history && !version_bounds_check(wanted->versions, source, err)) ||
        (target && !transaction_check_target(within, target->definition, err)))
        return false;
    pin *stored = transaction_pin(within, source, err);
    if (!stored)
        return false;

    reader *it = &self->readers[input];
    *it = (reader){.wanted = wanted,
                   .stored = pin_retain(stored),
                   .reads = is_checked ? read_set_retain(within->reads) : NULL,
                   .time_us = within->snapshot_us,
                   .has_own = target && target->own,
                   .stored_fields = &wanted->schema};
    if (it->has_own) {
        it->own = shadow_view_open(target->own);
        it->stored_fields = with_key(&wanted->schema, target->definition, self->memory);
    }
    start_reading(self, input, source);
    return topic_is_table(source) || open_events(self, within, input, target, err);
}

query *transaction_query(transaction *self, const plan *source, bool is_for_update, error *err)
{
    return transaction_query_in_procedure(self, source, NULL,
                                          is_for_update || self->rule == SNAPSHOT_FOR_ALL, err);
}

query *transaction_query_of_proposed(transaction *self, const plan *source, const batch *proposed,
                                     error *err)
{
    return transaction_query_in_procedure(self, source, proposed, self->rule == SNAPSHOT_FOR_ALL,
                                          err);
}

query *transaction_query_in_procedure(transaction *self, const plan *source, const batch *fired_by,
                                      bool is_checked, error *err)
{
    ASSERT(!source->continuous && self->snapshot_us);
    arena *memory = arena_new();
    supplier *inputs = ARENA_NEW(memory, supplier);
    *inputs = (supplier){.base = {.now_us = self->now_us,
                                  .supplies = supplies,
                                  .bind = bind_lookup,
                                  .next = supply,
                                  .destroy = destroy},
                         .memory = memory,
                         .scratch = arena_new(),
                         .source = source,
                         .fired_by = fired_by,
                         .readers = arena_zeroed(memory, sizeof(reader) * source->inputs.count)};
    for (uint32_t at = 0; at < source->inputs.count; at++) {
        if (!open_reader(inputs, self, at, is_checked, err)) {
            destroy(&inputs->base);
            return NULL;
        }
    }
    return query_new_supplied(self->home, self->cluster, source, &inputs->base, err);
}

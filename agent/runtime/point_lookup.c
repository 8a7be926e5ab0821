#include "agent/runtime/point_lookup.h"

#include "agent/runtime/mirrors.h"
#include "agent/runtime/table_scan.h"
#include "agent/runtime/timeline.h"

typedef struct {
    partition *home;
    const plan_input *input;
    const topic *source;
    lookup_reach reach;
    bool lacks_time; /* now() is needed, and cannot be fixed at this point */
    evaluation context;
} attempt;

static bool finds_one_row(const plan_node *node, const relation *table)
{
    switch (node->kind) {
    case PLAN_LOOKUP:
        return node->lookup.kind == JOIN_INNER && !node->lookup.summary && !table->is_bag &&
               column_list_equal(node->lookup.index, table->key) &&
               plan_is_one_empty_row(node->input);
    case PLAN_LIMIT:
        return node->limit.offset == 0 && node->limit.count != 0 &&
               finds_one_row(node->input, table);
    case PLAN_FILTER:
    case PLAN_PROJECT:
    case PLAN_SORT:
        return finds_one_row(node->input, table);
    default:
        return false;
    }
}

bool plan_is_point_lookup(const plan *source)
{
    return !source->continuous && source->inputs.count == 1 &&
           finds_one_row(source->root, source->inputs.items[0].relation);
}

static void check_time_for(attempt *self, const expr *item)
{
    self->lacks_time |= self->context.now_us == 0 && expr_is_volatile(item);
}

static column *evaluate_all(attempt *self, const expr_list *list, const batch *row)
{
    column *columns = ARENA_ARRAY(self->context.memory, column, list->count);
    for (size_t at = 0; at < list->count; at++) {
        check_time_for(self, list->items[at]);
        columns[at] = expr_evaluate(list->items[at], row, &self->context);
    }
    return columns;
}

static bool has_failed(const attempt *self)
{
    return self->context.failures.count > 0 || self->lacks_time;
}

static batch *find_row(attempt *self, const column *key)
{
    uint64_t commit;
    batch *found =
        ctable_find(self->source->table, key, &self->input->schema, self->context.memory, &commit);
    return self->reach == LOOK_AT_ALL || commit <= self->home->flushed_commit ? found : NULL;
}

/* False if a query would wait for that time, or refuse it. */
static bool find_system_time(attempt *self, int64_t *time_us)
{
    version_bounds bounds = self->input->versions;
    if (bounds.system_instant) {
        const column instant =
            expr_evaluate(bounds.system_instant, &batch_of_nothing, &self->context);
        if (has_failed(self) || column_is_null(&instant, 0))
            return false;
        bounds.system = period_at(instant.ints[0]);
    }
    error ignored;
    *time_us = bounds.is_latest ? TIME_MAX : bounds.system.from_us;
    return version_bounds_earliest_read(bounds) <= self->context.now_us &&
           version_bounds_check(bounds, self->source, &ignored);
}

/* The last column of the key is the valid time. */
static batch *find_version(attempt *self, const column *key, size_t key_columns)
{
    const column *valid_time = &key[key_columns - 1];
    int64_t system_time_us;
    ctable_matches found;
    error ignored;
    if (column_is_null(valid_time, 0) || valid_time->ints[0] == TIME_MAX ||
        !find_system_time(self, &system_time_us) ||
        !history_probe(self->source->history, NULL, system_time_us, key, valid_time, 1,
                       &self->input->schema, self->context.memory, &found, &ignored))
        return NULL;
    return found.rows;
}

static void keep_if(attempt *self, const expr *condition, batch *row)
{
    uint32_t *selected;
    if (!condition)
        return;
    check_time_for(self, condition);
    row->rows = expr_select(condition, row, &self->context, &selected);
}

static batch *look_up(attempt *self, const plan_node *node)
{
    const column *key = evaluate_all(self, &node->lookup.keys, &batch_of_nothing);
    if (has_failed(self))
        return NULL;
    batch *row = self->source->history ? find_version(self, key, node->lookup.keys.count)
                                       : find_row(self, key);
    if (!row)
        return NULL;
    keep_if(self, node->lookup.condition, row);
    column *picked = ARENA_ARRAY(self->context.memory, column, node->schema.count);
    for (uint32_t at = 0; at < node->schema.count; at++)
        picked[at] = row->columns[node->lookup.output[at]];
    row->columns = picked;
    return row;
}

/* A sort and a limit leave one row as it is. */
static batch *run(attempt *self, const plan_node *node)
{
    batch *row = node->kind == PLAN_LOOKUP ? look_up(self, node) : run(self, node->input);
    if (!row)
        return NULL;
    if (node->kind == PLAN_FILTER)
        keep_if(self, node->filter.condition, row);
    if (node->kind == PLAN_PROJECT)
        row->columns = evaluate_all(self, &node->project.columns, row);
    row->schema = &node->schema;
    /* A cast that changes no bytes may hand its argument through. */
    for (uint32_t at = 0; at < node->schema.count; at++)
        row->columns[at].type = node->schema.fields[at].type.id;
    return has_failed(self) ? NULL : row;
}

static bool can_read(const partition *home, const topic *source, lookup_reach reach)
{
    if (home->has_stopped || !source || !source->owned || !source->definition->partition ||
        mirror_in_the_way(home, source))
        return false;
    if (reach == LOOK_AT_ALL)
        return true;
    if (home->flushed_commit == 0 || !shipper_has_lease(home->copies))
        return false;
    /* A history knows no commit for each key, and its table changes with the clock. */
    return home->reshaped_in_commit <= home->flushed_commit &&
           (partition_is_at_rest(home) || (!source->history && !source->timeline));
}

const batch *point_lookup_run(const plan *source, partition *home, lookup_reach reach,
                              arena *memory)
{
    const plan_input *input = source->inputs.items;
    attempt self = {.home = home,
                    .input = input,
                    .source = partition_topic(home, input->relation->id),
                    .reach = reach,
                    .context = {.memory = memory}};
    if (!can_read(home, self.source, reach))
        return NULL;
    if (reach == LOOK_AT_ALL)
        self.context.now_us = timelines_now(home);
    else if (partition_is_at_rest(home) && !timelines_try_now(home, &self.context.now_us))
        return NULL;
    return run(&self, source->root);
}

#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/subqueries/subqueries.h"
#include "sql/plan/terms.h"

/* A node after pruning, and where it now has each of the columns that were asked for. */
typedef struct {
    plan_node *node;
    const expr **columns; /* by their old numbers: column references, or NULL */
} pruned;

static pruned prune(planner *self, plan_node *node, const bool *needed);

static bool *no_marks(planner *self, uint32_t count)
{
    return arena_zeroed(self->memory, count);
}

static const expr **no_columns(planner *self, uint32_t count)
{
    return arena_zeroed(self->memory, count * sizeof(const expr *));
}

static void mark(const expr *item, bool *needed)
{
    if (item)
        expr_mark_columns(item, needed);
}

static void mark_all(expr_list items, bool *needed)
{
    VECTOR_EACH (item, items)
        mark(*item, needed);
}

static const expr *moved(planner *self, const expr *item, const expr *const *columns)
{
    return item ? term_replace(self, item, columns) : NULL;
}

static expr_list all_moved(planner *self, expr_list items, const expr *const *columns)
{
    expr_list result = {0};
    VECTOR_EACH (item, items)
        ARENA_PUSH(self->memory, result, moved(self, *item, columns));
    return result;
}

/* Numbers the needed fields from 0, in order. */
static const expr **packed(planner *self, const schema *fields, const bool *needed)
{
    const expr **columns = no_columns(self, fields->count);
    for (uint32_t i = 0, next = 0; i < fields->count; i++)
        if (needed[i])
            columns[i] = expr_column(next++, fields->fields[i].type, self->memory);
    return columns;
}

/* Drops the other fields, and returns where the needed ones went. */
static const expr **keep_fields(planner *self, schema *fields, const bool *needed)
{
    const expr **columns = packed(self, fields, needed);
    schema kept = {ARENA_ARRAY(self->memory, field, fields->count), 0};
    for (uint32_t i = 0; i < fields->count; i++)
        if (needed[i])
            kept.fields[kept.count++] = fields->fields[i];
    *fields = kept;
    return columns;
}

/* Gives just these of the node's columns, in this order, with no new node where it can. */
static plan_node *pick(planner *self, plan_node *node, expr_list columns)
{
    bool is_same = columns.count == node->schema.count, repeats = false;
    bool *seen = no_marks(self, node->schema.count);
    for (size_t i = 0; i < columns.count; i++) {
        uint32_t index = columns.items[i]->index;
        is_same &= index == i;
        repeats |= seen[index];
        seen[index] = true;
    }
    if (is_same)
        return node;
    if (node->kind == PLAN_PROJECT && !repeats) {
        plan_node *merged =
            node_project(self, node->input, all_moved(self, columns, node->project.columns.items));
        for (size_t i = 0; i < columns.count; i++)
            merged->schema.fields[i].name = node->schema.fields[columns.items[i]->index].name;
        return merged;
    }
    if (node->kind != PLAN_JOIN && node->kind != PLAN_LOOKUP)
        return node_project(self, node, columns);
    uint32_t **output = node->kind == PLAN_JOIN ? &node->join.output : &node->lookup.output;
    uint32_t *picked = ARENA_ARRAY(self->memory, uint32_t, columns.count);
    for (size_t i = 0; i < columns.count; i++)
        picked[i] = (*output)[columns.items[i]->index];
    *output = picked;
    node_derive(self, node, columns.count);
    return node;
}

/* Leaves exactly the needed columns, in order: for the root, and for operators that hold rows. */
static pruned prune_exactly(planner *self, plan_node *node, const bool *needed)
{
    schema before = node->schema;
    pruned result = prune(self, node, needed);
    expr_list columns = {0};
    for (uint32_t i = 0; i < before.count; i++)
        if (needed[i])
            ARENA_PUSH(self->memory, columns, result.columns[i]);
    return (pruned){pick(self, result.node, columns), packed(self, &before, needed)};
}

static plan_node *prune_within(planner *self, plan_node *node)
{
    bool *all = no_marks(self, node->schema.count);
    memset(all, true, node->schema.count);
    return prune_exactly(self, node, all).node;
}

static pruned derived(planner *self, plan_node *node, const expr **columns)
{
    node_derive(self, node, 0);
    return (pruned){node, columns};
}

static pruned prune_values(planner *self, plan_node *node, const bool *needed)
{
    size_t kept = 0;
    expr_list *cells = &node->values.cells;
    for (size_t i = 0; i < cells->count; i++)
        if (needed[i % node->schema.count])
            cells->items[kept++] = cells->items[i];
    cells->count = kept;
    return derived(self, node, keep_fields(self, &node->schema, needed));
}

static pruned prune_project(planner *self, plan_node *node, const bool *needed)
{
    expr_list before = node->project.columns, kept = {0};
    bool *below = no_marks(self, node->input->schema.count), computes = false;
    for (size_t i = 0; i < before.count; i++) {
        if (needed[i]) {
            ARENA_PUSH(self->memory, kept, before.items[i]);
            computes |= before.items[i]->kind != EXPR_COLUMN;
        }
    }
    mark_all(kept, below);
    pruned input = prune(self, node->input, below);
    if (!computes) {
        const expr **columns = no_columns(self, before.count);
        for (size_t i = 0; i < before.count; i++)
            if (needed[i])
                columns[i] = input.columns[before.items[i]->index];
        return (pruned){input.node, columns};
    }
    node->input = input.node;
    node->project.columns = all_moved(self, kept, input.columns);
    return derived(self, node, keep_fields(self, &node->schema, needed));
}

/* Ends the pruning of a join or look-up, once both sides are pruned. */
static pruned rejoin(planner *self, plan_node *node, const bool *needed, uint32_t left_width,
                     const expr **left, const expr **right)
{
    uint32_t width = node->schema.count, count = 0;
    const expr **row = no_columns(self, width);
    uint32_t *output = ARENA_ARRAY(self->memory, uint32_t, width);
    for (uint32_t i = 0; i < width; i++) {
        row[i] = i < left_width
                     ? left[i]
                     : term_shift(self, right[i - left_width], node->input->schema.count);
        if (needed[i])
            output[count++] = row[i]->index;
    }
    if (node->kind == PLAN_JOIN) {
        node->join.condition = moved(self, node->join.condition, row);
        node->join.output = output;
    } else {
        node->lookup.condition = moved(self, node->lookup.condition, row);
        node->lookup.output = output;
    }
    const expr **columns = packed(self, &node->schema, needed);
    node_derive(self, node, count);
    return (pruned){node, columns};
}

static pruned prune_lookup(planner *self, plan_node *node, const bool *needed, bool *read)
{
    uint32_t left_width = node->input->schema.count;
    mark(node->lookup.condition, read);
    mark_all(node->lookup.keys, read);
    pruned left = prune(self, node->input, read);
    node->input = left.node;
    node->lookup.keys = all_moved(self, node->lookup.keys, left.columns);
    schema *table = &self->sources.items[node->lookup.input].input.schema;
    return rejoin(self, node, needed, left_width, left.columns,
                  keep_fields(self, table, read + left_width));
}

static pruned prune_summary(planner *self, plan_node *node, const bool *needed)
{
    uint32_t left_width = node->input->schema.count;
    schema *table = &self->sources.items[node->lookup.input].input.schema;
    uint32_t width = left_width + table->count;
    bool *read = memcpy(no_marks(self, width), needed, left_width);
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places)
        mark(**place, read);
    pruned left = prune(self, node->input, read);
    node->input = left.node;
    const expr **right = keep_fields(self, table, read + left_width);
    const expr **row = no_columns(self, width);
    for (uint32_t i = 0; i < width; i++)
        row[i] = i < left_width ? left.columns[i]
                                : term_shift(self, right[i - left_width], left.node->schema.count);
    VECTOR_EACH (place, places)
        **place = moved(self, **place, row);

    /* The condition reads the table's columns, not the results that are given in their place. */
    const expr *condition = node->lookup.condition;
    node->lookup.condition = NULL;
    pruned result = rejoin(self, node, needed, left_width, left.columns,
                           node_columns(self, node->lookup.summary->aggregate).items);
    node->lookup.condition = condition;
    return result;
}

static pruned prune_join(planner *self, plan_node *node, const bool *needed, bool *read)
{
    uint32_t left_width = node->input->schema.count;
    mark(node->join.condition, read);
    mark_all(node->join.left_keys, read);
    mark_all(node->join.right_keys, read + left_width);
    pruned left = prune_exactly(self, node->input, read);
    pruned right = prune_exactly(self, node->right, read + left_width);
    node->input = left.node;
    node->right = right.node;
    node->join.left_keys = all_moved(self, node->join.left_keys, left.columns);
    node->join.right_keys = all_moved(self, node->join.right_keys, right.columns);
    return rejoin(self, node, needed, left_width, left.columns, right.columns);
}

static pruned prune_window(planner *self, plan_node *node, bool *read)
{
    uint32_t width = node->input->schema.count;
    read[node->window.time_column] = true;
    pruned input = prune(self, node->input, read);
    node->input = input.node;
    node->window.time_column = input.columns[node->window.time_column]->index;
    const expr **columns = no_columns(self, width + 2);
    memcpy(columns, input.columns, width * sizeof *columns);
    for (uint32_t i = 0; i < 2; i++)
        columns[width + i] = expr_column(input.node->schema.count + i,
                                         node->schema.fields[width + i].type, self->memory);
    return derived(self, node, columns);
}

static pruned prune_aggregate(planner *self, plan_node *node, bool *given)
{
    size_t first_call = node->schema.count - node->aggregate.calls.count, kept = 0;
    memset(given, true, first_call);
    bool *below = no_marks(self, node->input->schema.count);
    for (size_t i = 0; i < node->aggregate.calls.count; i++) {
        aggregate_call call = node->aggregate.calls.items[i];
        if (given[first_call + i]) {
            node->aggregate.calls.items[kept++] = call;
            mark(call.argument, below);
            mark(call.filter, below);
        }
    }
    node->aggregate.calls.count = kept;
    mark_all(node->aggregate.keys, below);
    uint32_t *time = node->aggregate.windowed ? &node->aggregate.window.time_column : NULL;
    if (time)
        below[*time] = true;

    pruned input = prune(self, node->input, below);
    node->input = input.node;
    node->aggregate.keys = all_moved(self, node->aggregate.keys, input.columns);
    VECTOR_EACH (call, node->aggregate.calls) {
        call->argument = moved(self, call->argument, input.columns);
        call->filter = moved(self, call->filter, input.columns);
    }
    if (time)
        *time = input.columns[*time]->index;
    return derived(self, node, packed(self, &node->schema, given));
}

/* PLAN_SORT and PLAN_FIRST. */
static pruned prune_ordered(planner *self, plan_node *node, bool *read)
{
    bool is_first = node->kind == PLAN_FIRST;
    sort_key_list order = is_first ? node->first.order : node->sort.order;
    size_t key_count = is_first ? node->first.key_columns.count : 0;
    VECTOR_EACH (key, order)
        read[key->column] = true;
    for (size_t i = 0; i < key_count; i++)
        read[node->first.key_columns.items[i]] = true;
    pruned input = prune_exactly(self, node->input, read);
    node->input = input.node;
    VECTOR_EACH (key, order)
        key->column = input.columns[key->column]->index;
    for (size_t i = 0; i < key_count; i++) {
        uint32_t *key = &node->first.key_columns.items[i];
        *key = input.columns[*key]->index;
    }
    return derived(self, node, input.columns);
}

/* PLAN_FILTER and PLAN_LIMIT. */
static pruned prune_selection(planner *self, plan_node *node, bool *read)
{
    if (node->kind == PLAN_FILTER)
        mark(node->filter.condition, read);
    pruned input = prune(self, node->input, read);
    node->input = input.node;
    if (node->kind == PLAN_FILTER)
        node->filter.condition = moved(self, node->filter.condition, input.columns);
    return derived(self, node, input.columns);
}

static pruned prune_special(planner *self, plan_node *node, bool *given)
{
    plan_node **inputs[] = {&node->input, &node->right};
    uint32_t next = 0;
    for (size_t side = 0; side < COUNT_OF(inputs) && *inputs[side]; side++) {
        const uint32_t width = (*inputs[side])->schema.count;
        bool *read = no_marks(self, width);
        if (node->special.overlays)
            next = 0;
        for (uint32_t i = 0; i < width; i++)
            read[i] = i < node->special.sides[side].operands || given[next++];
        *inputs[side] = prune_exactly(self, *inputs[side], read).node;
    }
    if (node->special.kind->drop_unread)
        node->special.kind->drop_unread(self, node, given + next);
    else
        memset(given + next, true, node->special.added.count);
    return derived(self, node, packed(self, &node->schema, given));
}

static pruned prune(planner *self, plan_node *node, const bool *needed)
{
    /* A copy, to which the node adds what it reads itself. */
    bool *read = arena_copy(self->memory, needed, node->schema.count);
    switch (node->kind) {
    case PLAN_SCAN:
        return derived(
            self, node,
            keep_fields(self, &self->sources.items[node->scan.input].input.schema, needed));
    case PLAN_VALUES:
        return prune_values(self, node, needed);
    case PLAN_PROJECT:
        return prune_project(self, node, needed);
    case PLAN_LOOKUP:
        return node->lookup.summary ? prune_summary(self, node, needed)
                                    : prune_lookup(self, node, needed, read);
    case PLAN_JOIN:
        return prune_join(self, node, needed, read);
    case PLAN_WINDOW:
        return prune_window(self, node, read);
    case PLAN_AGGREGATE:
        return prune_aggregate(self, node, read);
    case PLAN_FIRST:
    case PLAN_SORT:
        return prune_ordered(self, node, read);
    case PLAN_FILTER:
    case PLAN_LIMIT:
        return prune_selection(self, node, read);
    case PLAN_SPECIAL:
        return prune_special(self, node, read);
    case PLAN_UPDATE:
        node->input = prune_within(self, node->input);
        return (pruned){node, node_columns(self, node).items};
    }
    UNREACHABLE();
}

plan_node *prune_columns(planner *self, plan_node *root)
{
    return prune_within(self, root);
}

/* Searches, copies and builds the trees of subqueries. */
#include "sql/plan/aggregates.h"
#include "sql/plan/nodes.h"
#include "sql/plan/special/over.h"
#include "sql/plan/subqueries/summary.h"
#include "sql/plan/terms.h"

static void add_place(planner *self, expr_places *places, const expr **place)
{
    if (*place)
        ARENA_PUSH(self->memory, *places, place);
}

static void add_places(planner *self, expr_places *places, expr_list items)
{
    VECTOR_EACH (item, items)
        add_place(self, places, item);
}

static void add_calls(planner *self, expr_places *places, plan_node *aggregate)
{
    VECTOR_EACH (call, aggregate->aggregate.calls) {
        add_place(self, places, &call->argument);
        add_place(self, places, &call->filter);
    }
}

expr_places node_expressions(planner *self, plan_node *node)
{
    expr_places places = {0};
    if (node->kind == PLAN_VALUES) {
        add_places(self, &places, node->values.cells);
    } else if (node->kind == PLAN_FILTER) {
        add_place(self, &places, &node->filter.condition);
    } else if (node->kind == PLAN_PROJECT) {
        add_places(self, &places, node->project.columns);
    } else if (node->kind == PLAN_JOIN) {
        add_place(self, &places, &node->join.condition);
    } else if (node->kind == PLAN_AGGREGATE) {
        add_places(self, &places, node->aggregate.keys);
        add_calls(self, &places, node);
    } else if (node->kind == PLAN_LOOKUP) {
        add_places(self, &places, node->lookup.keys);
        add_place(self, &places, &node->lookup.condition);
        if (node->lookup.summary) {
            add_calls(self, &places, node->lookup.summary->aggregate);
            add_places(self, &places, node->lookup.summary->order_values);
        }
    }
    return places;
}

static bool is_outer(const expr *item)
{
    return item->kind == EXPR_SLOT && item->index >= FIRST_OUTER_SLOT;
}

static bool is_result(const expr *item)
{
    return item->kind == EXPR_SLOT && item->index >= FIRST_RESULT_SLOT && !is_outer(item);
}

static bool holds(const expr *item, bool (*test)(const expr *item))
{
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (holds(item->args[i], test))
            return true;
    return test(item);
}

const summary_result *result_of(const planner *self, const expr *item)
{
    return is_result(item) ? &self->subqueries->results.items[item->index - FIRST_RESULT_SLOT]
                           : NULL;
}

bool has_result(const expr *item)
{
    return holds(item, is_result);
}

bool reads_outer(const expr *item)
{
    return holds(item, is_outer);
}

bool node_reads_outer(planner *self, plan_node *node)
{
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places)
        if (reads_outer(**place))
            return true;
    return false;
}

bool tree_reads_outer(planner *self, plan_node *node)
{
    return node && (node_reads_outer(self, node) || tree_reads_outer(self, node->input) ||
                    tree_reads_outer(self, node->right));
}

bool tree_reads_events(const planner *self, const plan_node *node)
{
    if (node && node->kind == PLAN_SCAN)
        return self->sources.items[node->scan.input].input.mode == INPUT_EVENTS;
    return node && (tree_reads_events(self, node->input) || tree_reads_events(self, node->right));
}

typedef void expr_visitor(const expr *item, void *context);

static void visit(const expr *item, expr_visitor *visitor, void *context)
{
    visitor(item, context);
    for (uint32_t i = 0; i < item->arg_count; i++)
        visit(item->args[i], visitor, context);
}

static void visit_tree(planner *self, plan_node *node, expr_visitor *visitor, void *context)
{
    if (!node)
        return;
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places)
        visit(**place, visitor, context);
    visit_tree(self, node->input, visitor, context);
    visit_tree(self, node->right, visitor, context);
}

static void mark_outer(const expr *item, void *used)
{
    if (is_outer(item))
        ((bool *)used)[item->index - FIRST_OUTER_SLOT] = true;
}

void tree_mark_outer(planner *self, plan_node *node, bool *used)
{
    visit_tree(self, node, mark_outer, used);
}

static void place_subquery(const expr *item, void *self)
{
    if (is_result(item))
        result_of(self, item)->written->is_placed = true;
}

void tree_place_subqueries(planner *self, plan_node *node)
{
    visit_tree(self, node, place_subquery, self);
}

const expr *rebased(planner *self, const expr *item, const expr *const *columns,
                    const expr *const *outer)
{
    if (item->kind == EXPR_COLUMN && columns)
        return columns[item->index];
    if (is_outer(item) && outer)
        return outer[item->index - FIRST_OUTER_SLOT];
    if (item->arg_count == 0)
        return item;
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++)
        copy->args[i] = rebased(self, item->args[i], columns, outer);
    return copy;
}

/* Gives a vector items of its own. */
#define UNSHARE(self, vector)                                                                      \
    do {                                                                                           \
        (vector).capacity = (vector).count;                                                        \
        if ((vector).count)                                                                        \
            (vector).items = arena_copy((self)->memory, (vector).items,                            \
                                        (vector).count * sizeof(__typeof__(*(vector).items)));     \
    } while (0)

static void unshare_lists(planner *self, plan_node *node)
{
    if (node->kind == PLAN_VALUES)
        UNSHARE(self, node->values.cells);
    if (node->kind == PLAN_PROJECT)
        UNSHARE(self, node->project.columns);
    if (node->kind == PLAN_SORT)
        UNSHARE(self, node->sort.order);
    if (node->kind == PLAN_FIRST) {
        UNSHARE(self, node->first.key_columns);
        UNSHARE(self, node->first.order);
    }
}

static void unshare_aggregate(planner *self, plan_node *node)
{
    UNSHARE(self, node->aggregate.keys);
    UNSHARE(self, node->aggregate.calls);
}

static void unshare_lookup(planner *self, plan_node *node)
{
    UNSHARE(self, node->lookup.keys);
    lookup_summary *summary = arena_copy(self->memory, node->lookup.summary, sizeof *summary);
    summary->aggregate = arena_copy(self->memory, summary->aggregate, sizeof *summary->aggregate);
    unshare_aggregate(self, summary->aggregate);
    UNSHARE(self, summary->order_values);
    node->lookup.summary = summary;
}

/* The passes change these settings. Those of other special nodes follow from the input alone. */
static void unshare_over(planner *self, plan_node *node)
{
    over_settings *settings = arena_copy(self->memory, node->special.settings, sizeof *settings);
    UNSHARE(self, settings->order);
    UNSHARE(self, settings->calls);
    node->special.settings = settings;
}

static void copy_source(planner *self, plan_node *node)
{
    uint32_t *number = node->kind == PLAN_SCAN ? &node->scan.input : &node->lookup.input;
    source copy = self->sources.items[*number];
    if (node->kind == PLAN_SCAN && copy.input.mode == INPUT_LOOKUP)
        copy.input.mode = copy.input.relation->timeline_of && !copy.input.versions.is_latest
                              ? INPUT_VERSIONS
                              : INPUT_ROWS;
    ARENA_PUSH(self->memory, self->sources, copy);
    *number = self->sources.count - 1;
}

plan_node *tree_copy(planner *self, const plan_node *node, bool with_new_sources, int position)
{
    if (++self->subqueries->copied_nodes > MAX_COPIED_NODES)
        return refuse(self, position, SQLSTATE_LIMIT,
                      "the subqueries are nested too deeply, and would need over %d operators; "
                      "keep some of their results in a CTable",
                      MAX_COPIED_NODES);
    plan_node *copy = arena_copy(self->memory, node, sizeof *node);
    unshare_lists(self, copy);
    if (node->kind == PLAN_AGGREGATE)
        unshare_aggregate(self, copy);
    if (node->kind == PLAN_LOOKUP)
        unshare_lookup(self, copy);
    if (node->kind == PLAN_SPECIAL && node->special.kind == &over_special)
        unshare_over(self, copy);
    if (with_new_sources && (node->kind == PLAN_SCAN || node->kind == PLAN_LOOKUP))
        copy_source(self, copy);
    plan_node **inputs[] = {&copy->input, &copy->right};
    for (size_t side = 0; side < COUNT_OF(inputs) && *inputs[side]; side++) {
        *inputs[side] = tree_copy(self, *inputs[side], with_new_sources, position);
        if (!*inputs[side])
            return NULL;
    }
    return copy;
}

static const expr *certain(const expr *made)
{
    ASSERT(made);
    return made;
}

const expr *make_boolean(planner *self, bool truth)
{
    return expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = truth}, self->memory);
}

const expr *make_test(planner *self, const char *name, const expr *item)
{
    return certain(expr_call(name, &item, 1, self->memory, self->err));
}

const expr *make_when(planner *self, const expr *condition, const expr *item)
{
    const expr *arms[] = {condition, item, expr_constant(item->type, VALUE_NULL, self->memory)};
    return certain(expr_special(EXPR_CASE, arms, COUNT_OF(arms), self->memory, self->err));
}

const expr *make_default(planner *self, const aggregate_call *call, const expr *result)
{
    if (!strstr(aggregate_name(call->kind), "count"))
        return result;
    const expr *choices[] = {result,
                             expr_constant(result->type, (value){.as_int = 0}, self->memory)};
    return certain(expr_special(EXPR_COALESCE, choices, 2, self->memory, self->err));
}

static uint32_t count_items(const plan_node *node)
{
    bool is_group = node->kind == PLAN_JOIN && node->join.kind == JOIN_INNER;
    return is_group ? count_items(node->input) + count_items(node->right) : 1;
}

plan_node *make_join(planner *self, join_kind kind, plan_node *left, plan_node *right,
                     expr_list terms, int position)
{
    /* A projection keeps a side's own joins from being ordered together with this one. */
    if (count_items(left) + count_items(right) > MAX_FROM_ITEMS) {
        left = node_project(self, left, node_columns(self, left));
        right = node_project(self, right, node_columns(self, right));
    }
    return node_make(self,
                     (plan_node){.kind = PLAN_JOIN,
                                 .input = left,
                                 .right = right,
                                 .position = position,
                                 .join = {.kind = kind, .condition = terms_join(self, terms)}});
}

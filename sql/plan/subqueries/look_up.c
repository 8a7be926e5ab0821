/* Answers a summary of one CTable from its key or an index. */
#include "sql/plan/lookups.h"
#include "sql/plan/nodes.h"
#include "sql/plan/periods/join_ranges.h"
#include "sql/plan/subqueries/summary.h"
#include "sql/plan/terms.h"

/* Rows seen as those of a table. The expressions read the outer row and then the table's. */
typedef struct {
    plan_node *scan;
    expr_list columns;
    bool computes;
    expr_list terms;
    expr_list ties; /* the terms that read the outer row */
    lookup_summary summary;
} table_rows;

static bool flatten_projection(planner *self, const summary_use *use, const plan_node *node,
                               table_rows *found)
{
    expr_list columns = {0};
    bool computes = false;
    VECTOR_EACH (item, node->project.columns) {
        computes |= (*item)->arg_count > 0;
        ARENA_PUSH(self->memory, columns,
                   rebased(self, *item, found->columns.items, use->arguments.items));
    }
    /* Expressions nested in expressions could double in size with each level. */
    if (computes && found->computes)
        return false;
    found->computes |= computes;
    found->columns = columns;
    return true;
}

static void flatten_filter(planner *self, const summary_use *use, const plan_node *node,
                           table_rows *found)
{
    expr_list terms = terms_of(self, node->filter.condition);
    VECTOR_EACH (each, terms) {
        const expr *term = rebased(self, *each, found->columns.items, use->arguments.items);
        ARENA_PUSH(self->memory, found->terms, term);
        if (term_reads(term, 0, use->outer->schema.count))
            ARENA_PUSH(self->memory, found->ties, term);
    }
}

static void flatten_first(planner *self, const plan_node *node, table_rows *found)
{
    lookup_summary *summary = &found->summary;
    summary->first_only = true;
    VECTOR_EACH (each, node->first.order) {
        sort_key key = *each;
        key.column = summary->order.count;
        ARENA_PUSH(self->memory, summary->order, key);
        ARENA_PUSH(self->memory, summary->order_values, found->columns.items[each->column]);
    }
}

static bool flatten(planner *self, const summary_use *use, plan_node *node, table_rows *found)
{
    if (node->kind == PLAN_SCAN) {
        found->scan = node;
        found->columns = terms_columns(self, &node->schema, use->outer->schema.count);
        return true;
    }
    if (!node->input || !flatten(self, use, node->input, found))
        return false;
    if (node->kind == PLAN_PROJECT)
        return flatten_projection(self, use, node, found);
    if (found->summary.first_only)
        return false;
    if (node->kind == PLAN_FILTER)
        flatten_filter(self, use, node, found);
    else if (node->kind == PLAN_FIRST && node->first.key_columns.count == 0)
        flatten_first(self, node, found);
    else
        return false;
    return true;
}

/* What a call gives for just one row; or NULL if that takes an accumulator. */
static const expr *of_one_row(planner *self, const aggregate_call *call)
{
    if (call->filter)
        return NULL;
    if (call->kind == AGGREGATE_COUNT_ROWS)
        return expr_constant(call->type, (value){.as_int = 1}, self->memory);
    bool is_argument = call->kind == AGGREGATE_MIN || call->kind == AGGREGATE_MAX ||
                       call->kind == AGGREGATE_BOOL_OR;
    return is_argument && type_equal(call->argument->type, call->type) ? call->argument : NULL;
}

/* Where the whole key is given, a plain join is enough. NULL if it is not. */
static plan_node *join_by_key(planner *self, const summary_use *use, const table_rows *found)
{
    const relation *table = self->sources.items[found->scan->scan.input].input.relation;
    uint32_t width = use->outer->schema.count;
    /* A history has no other way to be asked, so there constants count too. */
    const expr_list terms = table->timeline_of ? found->terms : found->ties;
    if (table->key.count == 0 || lookup_rate(self, width, found->scan, terms) != LOOKUP_KEY)
        return NULL;
    int at = schema_find_id(&table->schema, table->key.ids[0]);
    const expr *matched = make_test(
        self, "is not null", expr_column(width + at, table->schema.fields[at].type, self->memory));
    join_kind kind = summary_join_kind(use);
    expr_list columns = node_columns(self, use->outer);
    VECTOR_EACH (call, use->summary->aggregate.calls) {
        const expr *item = of_one_row(self, call);
        if (!item)
            return NULL;
        item = rebased(self, item, found->columns.items, use->arguments.items);
        bool is_plain = kind == JOIN_INNER || (item->kind == EXPR_COLUMN && item->index >= width);
        ARENA_PUSH(self->memory, columns, is_plain ? item : make_when(self, matched, item));
    }
    return node_project(
        self, make_join(self, kind, use->outer, found->scan, found->terms, use->position), columns);
}

static plan_node *summarise_matches(planner *self, const summary_use *use, const table_rows *found)
{
    plan_node *aggregate = use->summary;
    expr_places places = node_expressions(self, aggregate);
    VECTOR_EACH (place, places)
        **place = rebased(self, **place, found->columns.items, use->arguments.items);
    lookup_summary *summary = arena_copy(self->memory, &found->summary, sizeof *summary);
    summary->aggregate = aggregate;
    aggregate->input = node_one_row(self);

    plan_node *lookup = lookup_join(self, JOIN_LEFT, use->outer, found->scan, found->terms)->input;
    lookup->lookup.summary = summary;
    node_derive(self, lookup, 0);
    return lookup;
}

bool summary_look_up(planner *self, const summary_use *use, bool of_events, plan_node **node)
{
    table_rows found = {0};
    if (!flatten(self, use, use->summary->input, &found))
        return false;
    lookup_quality quality = lookup_rate(self, use->outer->schema.count, found.scan, found.terms);
    if (quality == LOOKUP_IMPOSSIBLE)
        return false;
    *node = join_by_key(self, use, &found);
    if (lookup_is_of_history(self, found.scan))
        return *node;
    /* Without a tie on the index, grouping the table once costs less than a search for each row. */
    bool is_indexed = self->mode == RUN_ONCE && found.ties.count > 0 &&
                      join_prefers_index(self, use->outer, found.scan, found.ties);
    if (!*node && (of_events || is_indexed))
        *node = summarise_matches(self, use, &found);
    return *node;
}

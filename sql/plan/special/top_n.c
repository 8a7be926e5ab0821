/* Finds the places where only the first rows of each partition are wanted. */
#include "sql/plan/nodes.h"
#include "sql/plan/special/over.h"
#include "sql/plan/terms.h"

/* The window whose only call gives that column as row_number or rank, if leaving rows out of it
 * changes nothing on the way but that they are missing. */
static over_settings *numbering_of(const plan_node *node, int index)
{
    while (index >= 0 && node->input) {
        const plan_node *next = node->input;
        if (node->kind == PLAN_PROJECT) {
            index = term_column(node->project.columns.items[index]);
        } else if (node->kind == PLAN_JOIN) {
            bool is_left = (uint32_t)index < next->schema.count;
            if (node->join.kind != JOIN_INNER && !(is_left && node->join.kind == JOIN_LEFT))
                return NULL;
            index -= is_left ? 0 : (int)next->schema.count;
            next = is_left ? next : node->right;
        } else if (node->kind != PLAN_FILTER && node->kind != PLAN_SORT) {
            break;
        }
        ASSERT(next);
        node = next;
    }
    if (index < 0 || node->kind != PLAN_SPECIAL || node->special.kind != &over_special)
        return NULL;
    over_settings *settings = over_settings_of(node);
    bool numbers = settings->calls.count == 1 && (uint32_t)index == node->schema.count - 1 &&
                   (settings->calls.items[0].function == OVER_ROW_NUMBER ||
                    settings->calls.items[0].function == OVER_RANK);
    return numbers ? settings : NULL;
}

static const struct {
    const char *name;
    uint32_t number_at; /* the argument that is the row's number; the other is a constant */
    int64_t below;      /* how much less than the constant the greatest number is */
} comparisons[] = {{"<=", 0, 0}, {"<", 0, 1}, {"=", 0, 0}, {">=", 1, 0}, {">", 1, 1}, {"=", 1, 0}};

/* Gives a window the limit that the term sets. True if that leaves the term nothing to do. */
static bool apply_limit(const plan_node *over, const expr *term)
{
    for (size_t i = 0; term->kind == EXPR_CALL && term->arg_count == 2 && i < COUNT_OF(comparisons);
         i++) {
        const expr *bound = term->args[1 - comparisons[i].number_at];
        if (strcmp(expr_call_name(term), comparisons[i].name) != 0 ||
            bound->kind != EXPR_CONSTANT || bound->constant.is_null ||
            type_layout(bound->type.id) != LAYOUT_INT)
            continue;
        over_settings *settings =
            numbering_of(over, term_column(term->args[comparisons[i].number_at]));
        if (!settings)
            continue;
        int64_t limit = MIN(MAX(bound->constant.as_int, comparisons[i].below), OVER_MAX_ROWS) -
                        comparisons[i].below;
        if (settings->limit == OVER_NO_LIMIT || limit < settings->limit)
            settings->limit = limit;
        settings->keeps_ties = settings->calls.items[0].function == OVER_RANK;
        return comparisons[i].name[0] != '=' || limit <= 1;
    }
    return false;
}

/* The terms that are still to be checked. */
static expr_list apply_limits(planner *self, const plan_node *over, const expr *condition)
{
    expr_list terms = terms_of(self, condition), rest = {0};
    VECTOR_EACH (term, terms)
        if (!apply_limit(over, *term))
            ARENA_PUSH(self->memory, rest, *term);
    return rest;
}

plan_node *top_of_sort(planner *self, const plan_node *limit)
{
    const plan_node *sort = limit->input;
    over_settings *settings = ARENA_NEW(self->memory, over_settings);
    settings->offset = MIN(limit->limit.offset, OVER_MAX_ROWS);
    settings->limit = limit->limit.count < 0
                          ? OVER_MAX_ROWS
                          : settings->offset + MIN(limit->limit.count, OVER_MAX_ROWS);
    expr_list columns = node_columns(self, sort->input), operands = {0};
    VECTOR_EACH (key, sort->sort.order) {
        ARENA_PUSH(self->memory, settings->order,
                   (sort_key){operands.count, key->descending, key->nulls_first});
        ARENA_PUSH(self->memory, operands, columns.items[key->column]);
    }
    return over_node(self, node_operands(self, sort->input, operands, true), operands.count,
                     settings, limit->position);
}

static plan_node *visit(planner *self, plan_node *node, const plan_node *counts_changes)
{
    if (node->input)
        node->input = visit(self, node->input, counts_changes);
    if (node->right)
        node->right = visit(self, node->right, counts_changes);
    if (!node->input)
        return node;
    if (node->kind == PLAN_FILTER)
        return node_filter(self, node->input,
                           apply_limits(self, node->input, node->filter.condition));
    if (node->kind == PLAN_JOIN && node->join.kind == JOIN_INNER)
        node->join.condition = terms_join(self, apply_limits(self, node, node->join.condition));
    if (node->kind == PLAN_LIMIT && node->input->kind == PLAN_SORT && self->mode == RUN_CHANGES &&
        node != counts_changes)
        return top_of_sort(self, node);
    return node;
}

plan_node *find_top_n(planner *self, plan_node *root)
{
    /* The last LIMIT of a query with EMIT CHANGES counts changes, and not rows. */
    return visit(self, root, self->view ? NULL : root->input);
}

#include "sql/plan/history/bounds.h"
#include "sql/plan/lookups.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/terms.h"

static bool is_copied(const expr *item)
{
    return item->kind == EXPR_COLUMN || item->kind == EXPR_CONSTANT || item->kind == EXPR_PARAMETER;
}

/* For each column of the node, what a filter below it would read instead, or NULL where filtering
 * first would change the answer or compute a value twice. NULL if no filter can pass. */
static const expr **passage(planner *self, const plan_node *node)
{
    const expr **below = arena_zeroed(self->memory, node->schema.count * sizeof *below);
    expr_list same = {0};
    switch (node->kind) {
    case PLAN_PROJECT:
        same = node->project.columns;
        break;
    case PLAN_AGGREGATE:
        /* Without keys there is a row even if the input has none. */
        if (node->aggregate.keys.count == 0)
            return NULL;
        same = node->aggregate.keys;
        break;
    case PLAN_LOOKUP:
    case PLAN_WINDOW:
    case PLAN_SORT:
        same = node_columns(self, node->input);
        break;
    case PLAN_FIRST:
        VECTOR_EACH (key, node->first.key_columns)
            below[*key] = expr_column(*key, node->schema.fields[*key].type, self->memory);
        break;
    default:
        return NULL;
    }
    for (size_t i = 0; i < same.count; i++)
        if (is_copied(same.items[i]))
            below[i] = same.items[i];
    return below;
}

static bool can_pass(const expr *term, const expr *const *below)
{
    if (term->kind == EXPR_COLUMN)
        return below[term->index];
    for (uint32_t i = 0; i < term->arg_count; i++)
        if (!can_pass(term->args[i], below))
            return false;
    return true;
}

static plan_node *push_through_special(planner *self, plan_node *node, expr_list terms)
{
    plan_node **inputs[] = {&node->input, &node->right};
    uint32_t first = 0;
    for (size_t side = 0; side < COUNT_OF(inputs) && *inputs[side]; side++) {
        const special_input *use = &node->special.sides[side];
        const uint32_t end = first + (*inputs[side])->schema.count - use->operands;
        expr_list passing = {0}, staying = {0};
        VECTOR_EACH (term, terms) {
            if (use->passes_filters && !term_reads(*term, 0, first) &&
                !term_reads(*term, end, node->schema.count) && !expr_is_volatile(*term))
                ARENA_PUSH(self->memory, passing,
                           term_shift(self, *term, (int64_t)use->operands - first));
            else
                ARENA_PUSH(self->memory, staying, *term);
        }
        *inputs[side] = push_filters(self, *inputs[side], passing);
        if (!*inputs[side])
            return NULL;
        terms = staying;
        first = end;
    }
    return node_filter(self, node, terms);
}

static plan_node *push_into_both(planner *self, plan_node *node, expr_list terms)
{
    expr_list copy = {0};
    terms_append(self, &copy, terms);
    node->right = push_filters(self, node->right, copy);
    node->input = node->right ? push_filters(self, node->input, terms) : NULL;
    return node->input ? node : NULL;
}

/* A term that draws at random stays where it was written, to draw once for each row there. */
static plan_node *push_through_filter(planner *self, plan_node *node, expr_list terms)
{
    const expr_list own = terms_of(self, node->filter.condition);
    expr_list passing = {0}, staying = {0};
    VECTOR_EACH (term, own) {
        if (expr_is_random(*term))
            ARENA_PUSH(self->memory, staying, *term);
        else
            ARENA_PUSH(self->memory, passing, *term);
    }
    terms_append(self, &passing, terms);
    plan_node *below = push_filters(self, node->input, passing);
    return below ? node_filter(self, below, staying) : NULL;
}

plan_node *push_filters(planner *self, plan_node *node, expr_list terms)
{
    if (node->kind == PLAN_FILTER)
        return push_through_filter(self, node, terms);
    if (node->kind == PLAN_JOIN)
        return plan_joins(self, node, terms);
    if (node->kind == PLAN_SPECIAL && node->special.overlays)
        return push_into_both(self, node, terms);
    if (node->kind == PLAN_SPECIAL)
        return push_through_special(self, node, terms);
    if (!node->input) {
        plan_node *point = lookup_point(self, node, terms);
        if (point)
            return point;
        if (node->kind == PLAN_SCAN &&
            self->sources.items[node->scan.input].input.relation->timeline_of)
            terms = bounds_narrow(self, node, terms);
        return node_filter(self, node, terms);
    }
    const expr **below = passage(self, node);
    bool holds_rows = node->kind == PLAN_AGGREGATE || node->kind == PLAN_FIRST;
    expr_list passing = {0}, staying = {0};
    VECTOR_EACH (term, terms) {
        if (below && can_pass(*term, below) && !(holds_rows && expr_is_volatile(*term)))
            terms_split(self, expr_substitute(*term, below, self->memory), &passing);
        else
            ARENA_PUSH(self->memory, staying, *term);
    }
    node->input = push_filters(self, node->input, passing);
    return node->input ? node_filter(self, node, staying) : NULL;
}

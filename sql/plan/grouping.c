#include "sql/plan/grouping.h"

#include "sql/plan/aggregates.h"
#include "sql/plan/nodes.h"
#include "sql/plan/periods/steps.h"
#include "sql/plan/terms.h"

const expr *grouping_bind_call(planner *self, const clause *within, const ast_expr *syntax)
{
    grouping *groups = within->groups;
    if (!groups)
        return refuse(self, syntax->position, SQLSTATE_GROUPING,
                      "aggregate functions are not allowed in %s", within->clause);
    clause inside = {.names = within->names, .clause = "the argument of another aggregate"};
    expr_list args = {0};
    VECTOR_EACH (each, syntax->args) {
        const expr *argument = bind_expr(self, &inside, *each);
        if (!argument)
            return NULL;
        ARENA_PUSH(self->memory, args, argument);
    }
    aggregate_call call = {.distinct = syntax->distinct};
    if (!aggregate_resolve(self, syntax, args, &call))
        return NULL;
    if (syntax->filter) {
        inside.clause = "FILTER";
        call.filter = bind_condition(self, &inside, syntax->filter);
        if (!call.filter)
            return NULL;
    }
    size_t at = 0;
    while (at < groups->calls.count && !aggregate_calls_equal(&groups->calls.items[at], &call))
        at++;
    if (at == MAX_COLUMNS)
        return refuse(self, syntax->position, SQLSTATE_TOO_MANY_COLUMNS,
                      "a query can have at most %d aggregate calls", MAX_COLUMNS);
    if (at == groups->calls.count)
        ARENA_PUSH(self->memory, groups->calls, call);
    if (!groups->position)
        groups->position = syntax->position;
    return expr_column(groups->input->schema.count + at, call.type, self->memory);
}

void grouping_note_column(planner *self, grouping *groups, const scope_column *used, int position)
{
    ARENA_PUSH(self->memory, groups->uses, (column_use){used, position});
}

static int find_key(const grouping *groups, const expr *item)
{
    for (size_t i = 0; i < groups->keys.count; i++)
        if (expr_equal(groups->keys.items[i], item))
            return (int)i;
    return -1;
}

bool grouping_add_key(planner *self, grouping *groups, const expr *key, int position)
{
    if (term_reads(key, groups->input->schema.count, UINT32_MAX))
        return refuse(self, position, SQLSTATE_GROUPING,
                      "aggregate functions are not allowed in GROUP BY");
    if (groups->keys.count == MAX_COLUMNS)
        return refuse(self, position, SQLSTATE_TOO_MANY_COLUMNS,
                      "GROUP BY can have at most %d entries", MAX_COLUMNS);
    if (groups->keys.count == 0)
        groups->position = position;
    if (find_key(groups, key) < 0)
        ARENA_PUSH(self->memory, groups->keys, key);
    return true;
}

static bool is_key_column(const grouping *groups, uint32_t index)
{
    VECTOR_EACH (key, groups->keys)
        if (term_column(*key) == (int)index)
            return true;
    return false;
}

static bool follows_from_keys(const grouping *groups, uint32_t index)
{
    VECTOR_EACH (each, groups->names->dependencies) {
        bool follows = index >= each->first && index < each->first + each->count;
        VECTOR_EACH (key, each->keys)
            follows = follows && is_key_column(groups, *key);
        if (follows)
            return true;
    }
    return false;
}

static bool refuse_ungrouped(planner *self, const grouping *groups, uint32_t index)
{
    const char *name = groups->input->schema.fields[index].name;
    int position = groups->position;
    VECTOR_EACH (use, groups->uses) {
        if (term_reads(use->column->value, index, index + 1)) {
            name = use->column->name;
            position = use->position;
            break;
        }
    }
    return refuse(self, position, SQLSTATE_GROUPING,
                  "column \"%s\" must appear in the GROUP BY clause or be used in an aggregate "
                  "function",
                  name);
}

/* Checks that a group has one value of `item`. A column that the keys settle joins them. */
static bool cover(planner *self, grouping *groups, const expr *item)
{
    if (find_key(groups, item) >= 0)
        return true;
    if (item->kind == EXPR_COLUMN && item->index < groups->input->schema.count) {
        if (!follows_from_keys(groups, item->index))
            return refuse_ungrouped(self, groups, item->index);
        ARENA_PUSH(self->memory, groups->keys, item);
    }
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (!cover(self, groups, item->args[i]))
            return false;
    return true;
}

static const expr *over_output(planner *self, const grouping *groups, const expr *item)
{
    /* A function may have prepared for an argument that is constant, so it stays one. */
    if (item->kind == EXPR_CONSTANT)
        return item;
    int key = find_key(groups, item);
    if (key >= 0)
        return expr_column(key, item->type, self->memory);
    if (item->kind == EXPR_COLUMN)
        return expr_column(groups->keys.count + item->index - groups->input->schema.count,
                           item->type, self->memory);
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++)
        copy->args[i] = over_output(self, groups, item->args[i]);
    return copy;
}

plan_node *grouping_finish(planner *self, grouping *groups, expr_list results)
{
    VECTOR_EACH (result, results)
        if (!cover(self, groups, *result))
            return NULL;
    VECTOR_EACH (result, results)
        *result = over_output(self, groups, *result);
    plan_node shape = {.kind = PLAN_AGGREGATE,
                       .input = groups->input,
                       .position = groups->position,
                       .aggregate.keys = groups->keys};
    VECTOR_EACH (call, groups->calls)
        ARENA_PUSH(self->memory, shape.aggregate.calls, *call);
    plan_node *aggregate = node_make(self, shape);
    return groups->steps ? steps_node(self, groups->steps, aggregate) : aggregate;
}

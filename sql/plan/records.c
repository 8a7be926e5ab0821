#include "sql/plan/records.h"

#include "sql/expr/set_function.h"

static void add_fields(planner *self, const ast_target *record, ast_select *query)
{
    const ast_expr *call = record->value;
    const char *const *fields =
        call->kind == AST_CALL && !call->field ? set_function_fields(call->text) : NULL;
    for (size_t i = 0; fields && i < SET_MAX_COLUMNS; i++) {
        ast_expr *selected = arena_copy(self->memory, call, sizeof *call);
        selected->field = fields[i];
        const char *name = arena_printf(self->memory, FIELD_COLUMN_FORMAT,
                                        record->alias ? record->alias : call->text, fields[i]);
        ARENA_PUSH(self->memory, query->targets, (ast_target){selected, name});
    }
}

plan_node *bind_derived_table(planner *self, const ast_select *query, scope *names)
{
    ast_select *widened = arena_copy(self->memory, query, sizeof *query);
    memset(&widened->targets, 0, sizeof widened->targets);
    VECTOR_EACH (target, query->targets)
        ARENA_PUSH(self->memory, widened->targets, *target);
    VECTOR_EACH (target, query->targets)
        add_fields(self, target, widened);
    size_t hidden = widened->targets.count - query->targets.count;
    plan_node *node = bind_subquery(self, hidden > 0 ? widened : query, (schema){0});
    if (!node)
        return NULL;
    *names = scope_of(self, &node->schema, NULL);
    for (size_t i = names->columns.count - hidden; i < names->columns.count; i++)
        names->columns.items[i].hidden = true;
    return node;
}

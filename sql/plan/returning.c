/* The RETURNING clause of a write. */
#include "sql/plan/catalogs.h"
#include "sql/plan/writes.h"

typedef struct {
    expr_list columns;
    VECTOR(field) fields;
} outputs;

static bool add_output(planner *self, outputs *list, const expr *item, const char *name,
                       int position)
{
    if (list->columns.count == MAX_COLUMNS)
        return refuse(self, position, SQLSTATE_TOO_MANY_COLUMNS,
                      "RETURNING can have at most %d columns", MAX_COLUMNS);
    ARENA_PUSH(self->memory, list->columns, item);
    ARENA_PUSH(self->memory, list->fields,
               (field){.id = (uint32_t)list->columns.count,
                       .name = arena_strdup(self->memory, name),
                       .type = item->type});
    return true;
}

static bool bind_output(planner *self, const scope *names, const ast_target *target, outputs *list)
{
    const ast_expr *syntax = target->value;
    if (syntax->kind == AST_STAR) {
        if (!scope_check_range(self, names, syntax->qualifier, syntax->position))
            return false;
        VECTOR_EACH (each, names->columns)
            if (scope_star_gives(each, syntax->qualifier) &&
                !add_output(self, list, each->value, each->name, syntax->position))
                return false;
        return true;
    }
    const expr *item = bind_expr(self, &(clause){names, "RETURNING", NULL}, syntax);
    item = bind_settle(self, item, TYPE(TYPE_TEXT), syntax->position);
    if (item && (self->subqueries || self->watermarks.count > 0))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "RETURNING can read only the row that was written");
    return item && catalogs_name_values(self, &item, 1) &&
           add_output(self, list, item, target->alias ? target->alias : bind_output_name(syntax),
                      syntax->position);
}

bool write_bind_returning(const planner *of_write, const ast_write *write, write_plan *result)
{
    planner self = {.memory = of_write->memory,
                    .err = of_write->err,
                    .relations = of_write->relations,
                    .given = of_write->given};
    if (write->portion.kind != AST_TIMES_NOW)
        return refuse(&self, write->returning->position, SQLSTATE_UNSUPPORTED,
                      "RETURNING does not go with FOR PORTION OF; select the versions afterwards");
    scope names = scope_of(&self, &result->target->schema,
                           write->alias ? write->alias : scope_range_of(result->target->name));
    outputs list = {0};
    VECTOR_EACH (target, write->returning->targets)
        if (!bind_output(&self, &names, target, &list))
            return false;
    const schema fields = {list.fields.items, (uint32_t)list.fields.count};
    result->returning = arena_copy(self.memory, &fields, sizeof fields);
    result->returned = list.columns;
    return true;
}

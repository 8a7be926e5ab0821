#include "sql/plan/procedural.h"

#include "sql/plan/nodes.h"
#include "sql/plan/subqueries/subqueries.h"
#include "sql/plan/terms.h"

bool procedural_claims_name(planner *self, const clause *within, const ast_expr *name,
                            const expr **bound)
{
    const variable_names *variables = self->given.variables;
    if (!variables || self->names.view)
        return false;
    const bool is_column = scope_claims(within->names, name->qualifier, name->text) ||
                           subquery_is_outer(self, within, name);
    if (is_column && name->qualifier)
        return false;
    const int found = variables->find(variables->context, name, self->err);
    if (found == VARIABLE_NONE || (found == VARIABLE_MISUSED && is_column))
        return false;
    if (found == VARIABLE_MISUSED)
        *bound = planner_failed_at(self, name->position);
    else if (is_column)
        *bound = refuse(self, name->position, SQLSTATE_AMBIGUOUS_COLUMN,
                        "column reference \"%s\" is ambiguous, as a variable has that name too; "
                        "put the name of the table or of the procedure before it",
                        name->text);
    else
        *bound = bind_given(self, (uint32_t)found);
    return true;
}

const expr *procedural_bind_parameter(planner *self, const ast_expr *syntax)
{
    const variable_names *variables = self->given.variables;
    const int found = variables->find(variables->context, syntax, self->err);
    return found >= 0 ? bind_given(self, (uint32_t)found)
                      : refuse(self, syntax->position, SQLSTATE_NO_PARAMETER,
                               "there is no parameter $%u", syntax->number);
}

/* The rows that are in the window have keys above 0. */
plan_node *procedural_bind_window(planner *self, const relation *window, int position, scope *names)
{
    plan_node *scan = bind_scan(self, window, INPUT_ROWS, position, names);
    const uint32_t shown = relation_shown_columns(window);
    const expr *sides[] = {names->columns.items[shown].value,
                           expr_constant(TYPE(TYPE_BIGINT), (value){.as_int = 0}, self->memory)};
    names->columns.count = shown;
    return node_filter(self, scan,
                       terms_of(self, expr_call(">", sides, 2, self->memory, self->err)));
}

plan_node *procedural_bind_batch(planner *self, const relation *stream, int position, scope *names)
{
    plan_node *scan = bind_scan(self, stream, INPUT_RETAINED, position, names);
    self->sources.items[scan->scan.input].input.is_batch = true;
    return scan;
}

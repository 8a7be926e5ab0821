/* CALL: matches arguments to parameters. */
#include "base/rights.h"
#include "sql/procedure/compiler.h"

static bool fail_to_match(compiler *self, const routine *callee, int position, const char *why)
{
    buffer heading = {0};
    VECTOR_EACH (each, callee->syntax->parameters) {
        const size_t at = (size_t)(each - callee->syntax->parameters.items);
        buffer_printf(&heading, "%s%s%s%s%s", at ? ", " : "",
                      each->passing == PASSED_IN    ? ""
                      : each->passing == PASSED_OUT ? "OUT "
                                                    : "INOUT ",
                      each->name.name ? each->name.name : "", each->name.name ? " " : "",
                      type_format(callee->types.items[at], self->memory));
    }
    error_fill(self->err, SQLSTATE_NO_FUNCTION, "procedure %s(%s) %s", callee->definition->name,
               buffer_string(&heading), why);
    buffer_free(&heading);
    return compiler_failed_at(self, position);
}

static size_t find_parameter(const routine *callee, const char *name)
{
    size_t at = 0;
    while (at < callee->parameter_count && strcmp(callee->variables.items[at].name, name) != 0)
        at++;
    return at;
}

/* Gives each parameter its argument, or NULL. */
static bool match(compiler *self, const ast_step *syntax, const routine *callee, ast_expr **given)
{
    bool has_named = false;
    for (size_t at = 0; at < syntax->values.count; at++) {
        const identifier name = syntax->value_names.items[at];
        if (has_named && !name.name)
            return compiler_fail(self, name.position, SQLSTATE_SYNTAX,
                                 "an argument without a name cannot follow one with a name");
        has_named = name.name != NULL;
        const size_t place = has_named ? find_parameter(callee, name.name) : at;
        if (place >= callee->parameter_count)
            return fail_to_match(self, callee, name.position,
                                 has_named ? "has no parameter of that name"
                                           : "does not take so many arguments");
        if (given[place])
            return fail_to_match(self, callee, name.position, "is given an argument twice");
        given[place] = syntax->values.items[at];
    }
    return true;
}

/* What the callee leaves in an OUT parameter goes to the variable that was its argument. */
static bool take_back(compiler *self, step *made, uint32_t parameter, const ast_expr *argument)
{
    routine *callee = made->callee;
    if (argument->kind != AST_COLUMN && argument->kind != AST_PARAMETER)
        return compiler_fail(self, argument->position, SQLSTATE_SYNTAX,
                             "parameter \"%s\" of %s is an output, so its argument must be a "
                             "variable",
                             callee->variables.items[parameter].name, callee->definition->name);
    ast_variable named = {
        argument->qualifier, {argument->text, argument->position}, argument->number};
    if (!names_find_targets(self, &(ast_into){.variables = {&named, 1, 1}}, NULL, &made->targets))
        return false;
    const expr *left = convert_value(
        self,
        expr_parameter(parameter, callee->types.items[parameter], &callee->late, self->memory),
        self->made->types.items[made->targets.items[made->targets.count - 1]], argument->position);
    ARENA_PUSH(self->memory, made->returned, left);
    return left != NULL;
}

/* Unlike an assignment, a call takes no detour through text. */
static bool check_types(compiler *self, const step *made, ast_expr_list arguments)
{
    const routine *callee = made->callee;
    for (uint32_t at = 0; at < callee->parameter_count; at++) {
        const sql_type type = made->sql->gives->fields[at].type;
        error ignored;
        if (callee->syntax->parameters.items[at].passing != PASSED_OUT &&
            !expr_cast(expr_column(0, type, self->memory), callee->types.items[at], CAST_ASSIGNMENT,
                       self->memory, &ignored))
            return fail_to_match(self, callee, arguments.items[at]->position,
                                 arena_printf(self->memory, "does not take %s as argument %u",
                                              type_table[type.id].name, at + 1));
    }
    return true;
}

static bool compile_arguments(compiler *self, const ast_step *syntax, step *made)
{
    const routine *callee = made->callee;
    const uint32_t count = callee->parameter_count;
    ast_expr **given = arena_zeroed(self->memory, count * sizeof *given);
    if (!match(self, syntax, callee, given))
        return false;
    ast_expr *nothing = ARENA_NEW(self->memory, ast_expr);
    *nothing = (ast_expr){.kind = AST_NULL, .position = syntax->position};
    schema types = {arena_zeroed(self->memory, count * sizeof(field)), count};
    for (uint32_t at = 0; at < count; at++) {
        const ast_declaration *parameter = &callee->syntax->parameters.items[at];
        types.fields[at].type = callee->types.items[at];
        /* Without variables there is nowhere for an output to go, but to the client. */
        if (given[at] && parameter->passing & PASSED_OUT && syntax->line > 0 &&
            !take_back(self, made, at, given[at]))
            return false;
        if (!given[at] && !parameter->initial && parameter->passing != PASSED_OUT)
            return fail_to_match(self, callee, syntax->name.position, "needs more arguments");
        if (!given[at])
            given[at] = parameter->initial ? parameter->initial : nothing;
        else if (parameter->passing == PASSED_OUT && !self->client)
            given[at] = nothing;
    }
    const ast_expr_list arguments = {given, count, count};
    return count == 0 || ((made->sql = compile_values(self, arguments, types, syntax->position)) &&
                          check_types(self, made, arguments));
}

bool compile_call(compiler *self, const ast_step *syntax, step_list *list)
{
    const identifier name = syntax->name;
    const relation *definition =
        catalog_require_routine(self->made->relations, RELATION_PROCEDURE, name.name, self->err);
    step *made = step_add(self, list, STEP_CALL, syntax);
    if (!definition ||
        !rights_check(self->made->relations, self->made->user_id, definition, RIGHT_WRITE,
                      self->err) ||
        !(made->callee = use_routine(self, definition, name.position)))
        return compiler_failed_at(self, name.position);
    if (made->callee->returns_table && !self->client)
        return compiler_fail(self, name.position, SQLSTATE_WRONG_KIND,
                             "procedure %s has RETURNS TABLE, so only a client can call it",
                             name.name);
    if (!compile_arguments(self, syntax, made))
        return false;
    route_by_call(self, made);
    return true;
}

/* Plans the statements of PL/pgSQL. */
#include "sql/procedure/compiler.h"

step *step_add(compiler *self, step_list *list, step_kind kind, const ast_step *syntax)
{
    step *added = ARENA_NEW(self->memory, step);
    *added = (step){.kind = kind, .line = syntax->line, .syntax = syntax};
    ARENA_PUSH(self->memory, *list, added);
    return added;
}

static bool compile_steps(compiler *self, ast_step_list steps, step_list *list)
{
    self->depth++;
    VECTOR_EACH (each, steps)
        if (!compile_step(self, *each, list))
            return false;
    names_leave_steps(self);
    return true;
}

/* The body of a block or a loop, which EXIT can leave. */
static bool compile_within(compiler *self, const step *subject, ast_step_list steps,
                           step_list *list)
{
    const enclosing inner = {self->around, subject, subject->syntax->label};
    self->around = &inner;
    const bool ok = compile_steps(self, steps, list);
    self->around = inner.outer;
    return ok;
}

static bool compile_condition(compiler *self, ast_expr *condition, routine_sql **out)
{
    return !condition || (*out = compile_value(self, condition, TYPE(TYPE_BOOLEAN)));
}

static bool add_assignment(compiler *self, const ast_step *syntax, uint32_t target,
                           routine_sql *source, step_list *list)
{
    step *made = step_add(self, list, STEP_ASSIGN, syntax);
    ARENA_PUSH(self->memory, made->targets, target);
    made->sql = source;
    return source != NULL;
}

/* A variable's first value does not see the variable. */
static bool compile_declaration(compiler *self, const ast_declaration *written, step *block,
                                const declared *outside)
{
    const declared *added = declare_written(self, block->syntax->label, written, outside);
    if (!added || !written->initial)
        return added != NULL;
    self->names = added->outer;
    routine_sql *first =
        compile_value(self, written->initial, self->made->types.items[added->variable]);
    self->names = added;
    return add_assignment(self, block->syntax, added->variable, first, &block->body);
}

static const char *code_of(compiler *self, const ast_condition *written)
{
    const char *code = condition_code(written->text.name);
    if (code && (code == written->text.name) == written->is_code)
        return code;
    if (written->is_code)
        return compiler_fail(self, written->text.position, SQLSTATE_SYNTAX,
                             "an SQLSTATE is five digits or capital letters");
    return compiler_fail(
        self, written->text.position, SQLSTATE_NO_OBJECT,
        "unrecognized exception condition \"%s\"; give its code with SQLSTATE '...'",
        written->text.name);
}

static void declare_error(compiler *self, const char *label)
{
    declare(self, label, "sqlstate")->variable = self->made->parameter_count + VARIABLE_SQLSTATE;
    declare(self, label, "sqlerrm")->variable = self->made->parameter_count + VARIABLE_SQLERRM;
}

static bool compile_handler(compiler *self, const ast_handler *written, step *guarded)
{
    handler made = {0};
    bool takes_all = false;
    VECTOR_EACH (each, written->conditions) {
        if (!each->is_code && strcmp(each->text.name, "others") == 0) {
            takes_all = true;
            continue;
        }
        const char *code = code_of(self, each);
        if (!code)
            return false;
        ARENA_PUSH(self->memory, made.codes, code);
    }
    made.codes.count = takes_all ? 0 : made.codes.count;
    const declared *outside = self->names;
    const bool was_in_handler = self->is_in_handler;
    declare_error(self, NULL);
    declare_error(self, HIDDEN_LABEL);
    self->is_in_handler = true;
    const bool ok = compile_within(self, guarded, written->body, &made.body);
    self->is_in_handler = was_in_handler;
    self->names = outside;
    ARENA_PUSH(self->memory, guarded->handlers, made);
    return ok;
}

/* Its handlers do not take the errors of its declarations, so they go on a block within it. */
static bool compile_block(compiler *self, const ast_step *syntax, step_list *list)
{
    if (syntax->needs_handler && !self->is_in_handler)
        return compiler_fail(self, syntax->position, "0Z002",
                             "GET STACKED DIAGNOSTICS can only stand in an exception handler");
    const declared *outside = self->names;
    step *block = step_add(self, list, STEP_BLOCK, syntax);
    VECTOR_EACH (each, syntax->declarations)
        if (!compile_declaration(self, each, block, outside))
            return false;
    step *inner = syntax->handlers.count ? step_add(self, &block->body, STEP_BLOCK, syntax) : block;
    if (!compile_within(self, inner, syntax->body, &inner->body))
        return false;
    VECTOR_EACH (each, syntax->handlers)
        if (!compile_handler(self, each, inner))
            return false;
    for (; self->names != outside; self->names = self->names->outer) {
        if (!self->names->fields)
            ARENA_PUSH(self->memory, block->targets, self->names->variable);
        else
            VECTOR_EACH (each, self->names->fields->all)
                ARENA_PUSH(self->memory, block->targets, each->variable);
    }
    return true;
}

static bool compile_into(compiler *self, const ast_step *syntax, step *made)
{
    if (!made->sql->gives)
        return compiler_fail(self, syntax->position, SQLSTATE_SYNTAX,
                             "this write gives no rows; add RETURNING");
    return names_find_targets(self, &syntax->into, made->sql->gives, &made->targets) &&
           convert_values(self, made->sql, names_types_of(self, made->targets), syntax->position);
}

static bool compile_record_assignment(compiler *self, const ast_step *syntax, const record *target,
                                      step_list *list)
{
    const ast_expr *source = syntax->values.items[0];
    const ast_expr_list fields = record_fields(self, source);
    if (source->kind == AST_NULL) {
        step *clearing = step_add(self, list, STEP_BLOCK, syntax);
        VECTOR_EACH (each, target->all)
            ARENA_PUSH(self->memory, clearing->targets, each->variable);
        return true;
    }
    if (fields.count == 0)
        return compiler_fail(self, source->position, SQLSTATE_UNSUPPORTED,
                             "a record takes NULL or a record that has fields; fill it with "
                             "SELECT ... INTO");
    step *made = step_add(self, list, STEP_ASSIGN, syntax);
    made->sql = compile_values(self, fields, (schema){0}, source->position);
    return made->sql && compile_into(self, syntax, made);
}

static bool compile_assignment(compiler *self, const ast_step *syntax, step_list *list)
{
    const ast_variable *written = syntax->into.variables.items;
    const record *whole = written->qualifier ? NULL : names_find_record(self, written->name.name);
    if (whole)
        return compile_record_assignment(self, syntax, whole, list);
    variable_list target = {0};
    return names_find_targets(self, &syntax->into, NULL, &target) &&
           add_assignment(self, syntax, target.items[0],
                          compile_value(self, syntax->values.items[0],
                                        self->made->types.items[target.items[0]]),
                          list);
}

static bool compile_statement(compiler *self, const ast_step *syntax, step_list *list)
{
    step *made = step_add(self, list, STEP_SQL, syntax);
    if (!(made->sql = compile_sql(self, syntax->sql, (schema){0}, syntax->position)))
        return false;
    if (syntax->into.variables.count)
        return compile_into(self, syntax, made);
    if (syntax->kind == AST_STEP_PERFORM || !made->sql->gives)
        return true;
    return compiler_fail(self, syntax->position, SQLSTATE_SYNTAX,
                         "query has no destination for result data; add INTO, or use PERFORM or "
                         "RETURN QUERY");
}

static bool compile_subject(compiler *self, const ast_step *syntax, step_list *list)
{
    routine_sql *subject = compile_values(self, syntax->values, (schema){0}, syntax->position);
    return subject && add_assignment(self, syntax,
                                     declare_variable(self, HIDDEN_LABEL, CASE_VARIABLE,
                                                      subject->gives->fields[0].type),
                                     subject, list);
}

static bool compile_if(compiler *self, const ast_step *syntax, step_list *list)
{
    const declared *outside = self->names;
    if (syntax->values.count && !compile_subject(self, syntax, list))
        return false;
    step *made = step_add(self, list, STEP_IF, syntax);
    VECTOR_EACH (written, syntax->branches) {
        branch next = {0};
        if (!compile_condition(self, written->condition, &next.condition) ||
            !compile_steps(self, written->body, &next.body))
            return false;
        ARENA_PUSH(self->memory, made->branches, next);
    }
    self->names = outside;
    return true;
}

static bool compile_loop(compiler *self, const ast_step *syntax, step_list *list)
{
    step *made = step_add(self, list, STEP_LOOP, syntax);
    return compile_condition(self, syntax->condition, &made->sql) &&
           compile_within(self, made, syntax->body, &made->body);
}

static bool compile_for_range(compiler *self, const ast_step *syntax, step_list *list)
{
    static field bounds[] = {{.type = {.id = TYPE_INTEGER}},
                             {.type = {.id = TYPE_INTEGER}},
                             {.type = {.id = TYPE_INTEGER}}};
    step *made = step_add(self, list, STEP_FOR_RANGE, syntax);
    made->sql =
        compile_values(self, syntax->values, (schema){bounds, COUNT_OF(bounds)}, syntax->position);
    if (!made->sql)
        return false;
    const declared *outside = self->names;
    const uint32_t counter = declare_variable(
        self, syntax->label, syntax->into.variables.items[0].name.name, TYPE(TYPE_INTEGER));
    ARENA_PUSH(self->memory, made->targets, counter);
    const bool ok = compile_within(self, made, syntax->body, &made->body);
    self->names = outside;
    return ok;
}

static bool compile_for_query(compiler *self, const ast_step *syntax, step_list *list)
{
    step *made = step_add(self, list, STEP_FOR_QUERY, syntax);
    made->sql = compile_sql(self, syntax->sql, (schema){0}, syntax->position);
    return made->sql && compile_into(self, syntax, made) &&
           compile_within(self, made, syntax->body, &made->body);
}

static bool is_meant(const enclosing *candidate, const char *label)
{
    return label ? candidate->label && strcmp(candidate->label, label) == 0
                 : candidate->subject->kind != STEP_BLOCK;
}

static bool compile_jump(compiler *self, const ast_step *syntax, step_list *list)
{
    const bool exits = syntax->kind == AST_STEP_EXIT;
    const enclosing *meant = self->around;
    while (meant && !is_meant(meant, syntax->name.name))
        meant = meant->outer;
    if (!meant && syntax->name.name)
        return compiler_fail(self, syntax->name.position, SQLSTATE_SYNTAX,
                             "no block or loop around this has the label \"%s\"",
                             syntax->name.name);
    if (!meant || (!exits && meant->subject->kind == STEP_BLOCK))
        return compiler_fail(self, syntax->position, SQLSTATE_SYNTAX, "%s needs a loop",
                             exits ? "EXIT without a label" : "CONTINUE");
    branch taken = {0};
    step_add(self, syntax->condition ? &taken.body : list, exits ? STEP_EXIT : STEP_CONTINUE,
             syntax)
        ->jump = meant->subject;
    if (!syntax->condition)
        return true;
    step *test = step_add(self, list, STEP_IF, syntax);
    const bool ok = compile_condition(self, syntax->condition, &taken.condition);
    ARENA_PUSH(self->memory, test->branches, taken);
    return ok;
}

static bool compile_return(compiler *self, const ast_step *syntax, step_list *list)
{
    step_add(self, list, STEP_RETURN, syntax);
    return true;
}

static bool compile_give(compiler *self, const ast_step *syntax, step_list *list)
{
    const schema *result = self->made->result;
    if (!self->made->returns_table)
        return compiler_fail(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                             "RETURN NEXT and RETURN QUERY need a procedure with RETURNS TABLE");
    step *made = step_add(self, list, STEP_GIVE, syntax);
    if (syntax->kind == AST_STEP_RETURN_NEXT)
        return true;
    if (!(made->sql = compile_sql(self, syntax->sql, *result, syntax->position)))
        return false;
    const uint32_t given = made->sql->gives ? made->sql->gives->count : 0;
    return given == result->count ||
           compiler_fail(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                         "this gives %u columns, and RETURNS TABLE has %u", given, result->count);
}

static bool compile_raise(compiler *self, const ast_step *syntax, step_list *list)
{
    const ast_raise *raise = &syntax->raise;
    step *made = step_add(self, list, STEP_RAISE, syntax);
    if (raise->is_bare && !self->is_in_handler)
        return compiler_fail(self, syntax->position, SQLSTATE_SYNTAX,
                             "RAISE without parameters can only stand in an exception handler");
    if (raise->condition.text.name && !code_of(self, &raise->condition))
        return false;
    ast_expr_list values = {0};
    VECTOR_EACH (each, syntax->values)
        ARENA_PUSH(self->memory, values, record_as_text(self, *each));
    for (size_t at = 0; at < RAISE_OPTIONS; at++)
        if (raise->options[at])
            ARENA_PUSH(self->memory, values, raise->options[at]);
    return values.count == 0 ||
           (made->sql = compile_values(self, values, (schema){0}, syntax->position));
}

bool compile_step(compiler *self, const ast_step *syntax, step_list *list)
{
    static bool (*const by_kind[])(compiler *, const ast_step *, step_list *) = {
        [AST_STEP_BLOCK] = compile_block,
        [AST_STEP_ASSIGN] = compile_assignment,
        [AST_STEP_SQL] = compile_statement,
        [AST_STEP_PERFORM] = compile_statement,
        [AST_STEP_IF] = compile_if,
        [AST_STEP_LOOP] = compile_loop,
        [AST_STEP_FOR_RANGE] = compile_for_range,
        [AST_STEP_FOR_QUERY] = compile_for_query,
        [AST_STEP_EXIT] = compile_jump,
        [AST_STEP_CONTINUE] = compile_jump,
        [AST_STEP_RETURN] = compile_return,
        [AST_STEP_RETURN_NEXT] = compile_give,
        [AST_STEP_RETURN_QUERY] = compile_give,
        [AST_STEP_RAISE] = compile_raise,
        [AST_STEP_CALL] = compile_call,
        [AST_STEP_MERGE] = compile_merge,
    };
    return by_kind[syntax->kind](self, syntax, list);
}

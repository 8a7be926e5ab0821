/* The statements of PL/pgSQL. */
#include "sql/parse/grammar.h"

static const refusal refused_steps[] = {
    {"execute", "dynamic SQL", "a procedure is planned when it is created"},
    {"commit", "COMMIT in a procedure", "a call is one transaction"},
    {"rollback", "ROLLBACK in a procedure", "RAISE EXCEPTION undoes the call"},
    {"open", "a cursor variable", "use FOR ... IN query LOOP"},
    {"fetch", "a cursor variable", "use FOR ... IN query LOOP"},
    {"merge", "MERGE in a procedure", "use UPSERT, or CREATE TRIGGER name AS MERGE"},
    {"erase", "ERASE in a procedure", NULL},
    {"create", "DDL in a procedure", NULL},
    {"alter", "DDL in a procedure", NULL},
    {"drop", "DDL in a procedure", NULL},
    {0},
};

ast_step *step_new(parser *self, ast_step_kind kind, int position)
{
    ast_step *step = ARENA_NEW(self->memory, ast_step);
    *step = (ast_step){.kind = kind, .position = position};
    if (!self->body_start)
        return step;
    for (; self->counted_to < (size_t)position - 1 && !self->failed; self->counted_to++)
        self->line += self->source.data[self->counted_to] == '\n';
    step->line = self->line;
    return step;
}

static ast_variable parse_variable(parser *self)
{
    if (self->current.kind == TOKEN_PARAMETER) {
        const ast_expr *numbered = parse_primary(self);
        return (ast_variable){NULL, {numbered->text, numbered->position}, numbered->number};
    }
    const identifier first = parse_name(self, "the name of a variable");
    if (!parser_accept(self, "."))
        return (ast_variable){.name = first};
    return (ast_variable){first.name, {parse_label(self, "a field").name, first.position}, 0};
}

static void parse_variables(parser *self, ast_into *into)
{
    do {
        const ast_variable next = parse_variable(self);
        ARENA_PUSH(self->memory, into->variables, next);
    } while (parser_accept(self, ","));
}

void parse_into(parser *self)
{
    ast_into *into = self->into;
    if (!into || into->variables.count || !parser_accept(self, "into"))
        return;
    into->is_strict = parser_accept(self, "strict");
    parse_variables(self, into);
}

void parse_call_step(parser *self, ast_step *step)
{
    step->kind = AST_STEP_CALL;
    parser_accept(self, "public .");
    step->name = parse_name(self, "the name of a procedure");
    parser_expect(self, "(");
    if (parser_accept(self, ")"))
        return;
    do {
        const token next = parser_peek(self);
        identifier name = {.position = parser_position(self)};
        if (strcmp(next.spelling, "=>") == 0 || strcmp(next.spelling, ":") == 0) {
            name = parse_name(self, "the name of a parameter");
            parser_expect(self, parser_at(self, ":") ? ": =" : "=>");
        }
        ast_expr *argument = parse_expression(self);
        ARENA_PUSH(self->memory, step->value_names, name);
        ARENA_PUSH(self->memory, step->values, argument);
    } while (parser_accept(self, ","));
    parser_expect(self, ")");
}

static void add_value(parser *self, ast_step *step, ast_expr *value)
{
    ARENA_PUSH(self->memory, step->values, value);
}

/* Each statement has its own share of joins. False if none starts here. */
static bool parse_sql(parser *self, ast_step *step, ast_into *into)
{
    step->sql = ARENA_NEW(self->memory, statement);
    self->joins = 0;
    self->into = into;
    const bool is_there = parse_planned(self, step->sql);
    self->into = NULL;
    return is_there;
}

static void add_branch(parser *self, ast_step *step, ast_expr *condition)
{
    if (condition)
        parser_expect(self, "then");
    const ast_branch branch = {condition, parse_steps(self)};
    ARENA_PUSH(self->memory, step->branches, branch);
}

static void parse_if(parser *self, ast_step *step)
{
    step->kind = AST_STEP_IF;
    do
        add_branch(self, step, parse_expression(self));
    while (parser_accept(self, "elsif") || parser_accept(self, "elseif"));
    if (parser_accept(self, "else"))
        add_branch(self, step, NULL);
    parser_expect(self, "end if");
}

static ast_expr *hidden_variable(parser *self, const char *name)
{
    ast_expr *node = node_new(self, AST_COLUMN, parser_position(self), name);
    node->qualifier = HIDDEN_LABEL;
    return node;
}

static ast_expr *parse_choices(parser *self)
{
    ast_expr *subject = hidden_variable(self, CASE_VARIABLE);
    ast_expr *member = node_operator(self, subject->position, "in", subject, NULL);
    node_add(self, member, parse_expression(self));
    while (parser_accept(self, ","))
        node_add(self, member, parse_expression(self));
    return member;
}

static void add_failing_branch(parser *self, ast_step *step, ast_expr *condition,
                               const char *error_name, const char *message)
{
    ast_branch failing = {.condition = condition};
    ast_step *raising = step_new(self, AST_STEP_RAISE, step->position);
    raising->raise =
        (ast_raise){.condition = {{error_name, step->position}, false}, .format = message};
    ARENA_PUSH(self->memory, failing.body, raising);
    ARENA_PUSH(self->memory, step->branches, failing);
}

static void parse_case(parser *self, ast_step *step)
{
    if (!parser_at(self, "when"))
        add_value(self, step, parse_expression(self));
    step->kind = AST_STEP_IF;
    parser_expect(self, "when");
    do
        add_branch(self, step, step->values.count ? parse_choices(self) : parse_expression(self));
    while (parser_accept(self, "when"));
    if (parser_accept(self, "else"))
        add_branch(self, step, NULL);
    else
        add_failing_branch(self, step, NULL, "case_not_found",
                           "case not found; this CASE has no ELSE");
    parser_expect(self, "end case");
}

static void parse_loop(parser *self, ast_step *step)
{
    step->body = parse_steps(self);
    parser_expect(self, "end loop");
}

static void parse_endless(parser *self, ast_step *step)
{
    step->kind = AST_STEP_LOOP;
    parse_loop(self, step);
}

static void parse_while(parser *self, ast_step *step)
{
    step->condition = parse_expression(self);
    parser_expect(self, "loop");
    parse_endless(self, step);
}

/* A parenthesis may open a query, or the first bound of a range. */
static bool at_enclosed_bound(const parser *self)
{
    if (!parser_at(self, "("))
        return false;
    error ignored;
    parser ahead = *self;
    ahead.err = &ignored;
    parse_expression(&ahead);
    return parser_at(&ahead, "..");
}

static void parse_range(parser *self, ast_step *step)
{
    step->kind = AST_STEP_FOR_RANGE;
    step->is_reversed = parser_accept(self, "reverse");
    add_value(self, step, parse_expression(self));
    parser_expect(self, "..");
    add_value(self, step, parse_expression(self));
    add_value(self, step,
              parser_accept(self, "by") ? parse_expression(self)
                                        : node_new(self, AST_NUMBER, step->position, "1"));
    if (step->into.variables.count > 1 || step->into.variables.items[0].qualifier)
        parser_fail(self, step->position, SQLSTATE_SYNTAX,
                    "a loop over integers has one variable, which it declares itself");
}

static void parse_for(parser *self, ast_step *step)
{
    step->kind = AST_STEP_FOR_QUERY;
    parse_variables(self, &step->into);
    parser_expect(self, "in");
    parser_refuse(self, refused_steps);
    step->sql = ARENA_NEW(self->memory, statement);
    if (at_enclosed_bound(self) || !parse_sql(self, step, NULL))
        parse_range(self, step);
    parser_expect(self, "loop");
    parse_loop(self, step);
}

/* BEGIN CASE array WHEN NULL THEN RAISE ELSE FOR variable IN SELECT unnest(array) LOOP ... */
static void parse_foreach(parser *self, ast_step *block)
{
    ast_step *test = step_new(self, AST_STEP_IF, block->position);
    ast_step *loop = step_new(self, AST_STEP_FOR_QUERY, block->position);
    loop->label = block->label;
    loop->is_over_array = true;
    const ast_variable element = parse_variable(self);
    ARENA_PUSH(self->memory, loop->into.variables, element);
    parser_expect(self, "in array");
    ast_expr *array = hidden_variable(self, CASE_VARIABLE);
    add_value(self, test, parse_expression(self));
    parser_expect(self, "loop");
    parse_loop(self, loop);

    ast_expr *elements = node_new(self, AST_CALL, array->position, "unnest");
    node_add(self, elements, array);
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    query->position = array->position;
    ARENA_PUSH(self->memory, query->targets, (ast_target){.value = elements});
    loop->sql = ARENA_NEW(self->memory, statement);
    *loop->sql = (statement){STATEMENT_SELECT, .select = query};

    add_failing_branch(self, test, node_operator(self, array->position, "is null", array, NULL),
                       "null_value_not_allowed", "FOREACH expression must not be null");
    ast_branch otherwise = {0};
    ARENA_PUSH(self->memory, otherwise.body, loop);
    ARENA_PUSH(self->memory, test->branches, otherwise);
    block->kind = AST_STEP_BLOCK;
    ARENA_PUSH(self->memory, block->body, test);
}

static void parse_jump(parser *self, ast_step *step)
{
    if (parser_at_name(self))
        step->name = parse_name(self, "a label");
    if (parser_accept(self, "when"))
        step->condition = parse_expression(self);
}

static void parse_exit(parser *self, ast_step *step)
{
    step->kind = AST_STEP_EXIT;
    parse_jump(self, step);
}

static void parse_continue(parser *self, ast_step *step)
{
    step->kind = AST_STEP_CONTINUE;
    parse_jump(self, step);
}

static void parse_return(parser *self, ast_step *step)
{
    step->kind = parser_accept(self, "next")    ? AST_STEP_RETURN_NEXT
                 : parser_accept(self, "query") ? AST_STEP_RETURN_QUERY
                                                : AST_STEP_RETURN;
    parser_refuse(self, refused_steps);
    if (step->kind == AST_STEP_RETURN_QUERY && !parse_sql(self, step, NULL))
        parser_expected(self, "a query");
    else if (step->kind != AST_STEP_RETURN_QUERY && !parser_at(self, ";"))
        parser_fail(self, parser_position(self), SQLSTATE_SYNTAX,
                    "RETURN takes no value in a procedure; assign it to an OUT parameter, or to a "
                    "column of RETURNS TABLE");
}

static const char *parse_diagnostic(parser *self, bool is_stacked)
{
    if (!is_stacked) {
        parser_expect(self, "row_count");
        return ROW_COUNT_VARIABLE;
    }
    if (parser_accept(self, "returned_sqlstate"))
        return "sqlstate";
    if (!parser_accept(self, "message_text"))
        parser_expected(self, "RETURNED_SQLSTATE or MESSAGE_TEXT");
    return "sqlerrm";
}

static void parse_diagnostics(parser *self, ast_step *block)
{
    block->kind = AST_STEP_BLOCK;
    block->needs_handler = !parser_accept(self, "current") && parser_accept(self, "stacked");
    parser_expect(self, "diagnostics");
    do {
        ast_step *step = step_new(self, AST_STEP_ASSIGN, parser_position(self));
        const ast_variable target = parse_variable(self);
        ARENA_PUSH(self->memory, step->into.variables, target);
        parser_accept(self, ":");
        parser_expect(self, "=");
        add_value(self, step, hidden_variable(self, parse_diagnostic(self, block->needs_handler)));
        ARENA_PUSH(self->memory, block->body, step);
    } while (parser_accept(self, ","));
}

static void parse_nothing(parser *self, ast_step *step)
{
    (void)self;
    step->kind = AST_STEP_BLOCK;
}

static const struct {
    const char *word;
    void (*parse)(parser *self, ast_step *step);
} step_words[] = {
    {"if", parse_if},           {"case", parse_case},         {"loop", parse_endless},
    {"while", parse_while},     {"for", parse_for},           {"foreach", parse_foreach},
    {"exit", parse_exit},       {"continue", parse_continue}, {"return", parse_return},
    {"raise", parse_raise},     {"assert", parse_assert},     {"call", parse_call_step},
    {"get", parse_diagnostics}, {"null", parse_nothing},
};

static bool at_assignment(const parser *self)
{
    const token next = parser_peek(self);
    return (parser_at_name(self) || self->current.kind == TOKEN_PARAMETER) &&
           strlen(next.spelling) == 1 && strchr(":=.[", next.spelling[0]);
}

static void parse_assignment_step(parser *self, ast_step *step)
{
    const ast_variable target = parse_variable(self);
    step->kind = AST_STEP_ASSIGN;
    ARENA_PUSH(self->memory, step->into.variables, target);
    if (parser_at(self, "["))
        parser_unsupported(self, "assigning to an element",
                           "assign the whole, made with || or jsonb_set()");
    if (!parser_accept(self, "="))
        parser_expect(self, ": =");
    add_value(self, step, parse_expression(self));
}

static void parse_unlabelled(parser *self, ast_step *step)
{
    if (at_assignment(self)) {
        parse_assignment_step(self, step);
        return;
    }
    parser_refuse(self, refused_steps);
    for (size_t at = 0; at < COUNT_OF(step_words); at++) {
        if (parser_accept(self, step_words[at].word)) {
            step_words[at].parse(self, step);
            return;
        }
    }
    if (parser_at(self, "declare") || parser_at(self, "begin")) {
        parse_block(self, step);
    } else if (parser_at(self, "perform")) {
        step->kind = AST_STEP_PERFORM;
        self->perform_position = parser_position(self);
        step->sql = ARENA_NEW(self->memory, statement);
        *step->sql = (statement){STATEMENT_SELECT, .select = parse_query(self)};
    } else if (!parse_sql(self, step, &step->into)) {
        parser_expected(self, "a statement of PL/pgSQL, or END");
    }
}

static bool takes_label(const ast_step *step)
{
    return step->kind == AST_STEP_BLOCK || step->kind == AST_STEP_LOOP ||
           step->kind == AST_STEP_FOR_RANGE || step->kind == AST_STEP_FOR_QUERY;
}

static ast_step *parse_step(parser *self)
{
    const char *label = NULL;
    if (parser_accept(self, "<<")) {
        label = parse_name(self, "a label").name;
        parser_expect(self, ">>");
    }
    ast_step *step = step_new(self, AST_STEP_SQL, parser_position(self));
    step->label = label;
    self->joins = 0;
    parse_unlabelled(self, step);
    if (label && !takes_label(step))
        parser_fail(self, step->position, SQLSTATE_SYNTAX, "only a block or a loop takes a label");
    if (takes_label(step) && parser_at_name(self)) {
        const identifier closing = parse_name(self, "a label");
        if (!label || strcmp(label, closing.name) != 0)
            parser_fail(self, closing.position, SQLSTATE_SYNTAX,
                        "\"%s\" is not the label of what ends here; is a semicolon missing?",
                        closing.name);
    }
    return step;
}

static bool at_end_of_steps(const parser *self)
{
    return self->current.kind == TOKEN_END || parser_at(self, "end") || parser_at(self, "else") ||
           parser_at(self, "when") || parser_at(self, "elsif") || parser_at(self, "elseif") ||
           parser_at(self, "exception when");
}

ast_step_list parse_steps(parser *self)
{
    ast_step_list steps = {0};
    if (!parser_descend(self))
        return steps;
    while (!at_end_of_steps(self)) {
        ast_step *next = parse_step(self);
        ARENA_PUSH(self->memory, steps, next);
        parser_expect(self, ";");
    }
    parser_ascend(self);
    return steps;
}

/* It is read where it stands, so that positions are those in the statement. */
ast_step *parse_body(parser *self)
{
    const token quoted = self->current;
    if (quoted.kind != TOKEN_STRING || self->source.data[quoted.start] != '$') {
        parser_expected(self, "a block in dollar quotes: $$ BEGIN ... END $$");
        return step_new(self, AST_STEP_BLOCK, parser_position(self));
    }
    const size_t tag_size = (quoted.end - quoted.start - strlen(quoted.text)) / 2;
    parser inner = *self;
    inner.source.size = quoted.end - tag_size;
    inner.current.end = inner.counted_to = inner.body_start = quoted.start + tag_size;
    inner.line = 1;
    parser_advance(&inner);
    if (!parser_at(&inner, "<<") && !parser_at(&inner, "declare") && !parser_at(&inner, "begin"))
        parser_expected(&inner, "DECLARE or BEGIN");
    ast_step *block = parse_step(&inner);
    parser_accept(&inner, ";");
    if (inner.current.kind != TOKEN_END)
        parser_expected(&inner, "the end of the block's quotes");
    if (inner.failed)
        parser_stop(self);
    parser_advance(self);
    return block;
}

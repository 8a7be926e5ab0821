/* PL/pgSQL's blocks, with their declarations and handlers, and RAISE. */
#include "sql/parse/grammar.h"

static const refusal refused_declarations[] = {
    {"cursor", "a cursor variable", "use FOR ... IN query LOOP"},
    {"refcursor", "a cursor variable", "use FOR ... IN query LOOP, or RETURNS TABLE"},
    {"alias for", NULL, "name the parameter"},
    {"collate", NULL, "text sorts by bytes"},
    {0},
};

static bool at_borrowed_type(const parser *self)
{
    error ignored;
    parser ahead = *self;
    ahead.err = &ignored;
    do
        parse_label(&ahead, "a name");
    while (parser_accept(&ahead, "."));
    return parser_at(&ahead, "%");
}

void parse_declared_type(parser *self, ast_declaration *declared)
{
    parser_refuse(self, refused_declarations);
    if (parser_accept(self, "record")) {
        declared->kind = DECLARED_RECORD;
        return;
    }
    if (!at_borrowed_type(self)) {
        declared->type = parse_type(self);
        return;
    }
    parser_accept(self, "public .");
    declared->relation = parse_name(self, "the name of a stream or CTable");
    if (parser_accept(self, "% type")) {
        declared->kind = DECLARED_LIKE;
        declared->column = declared->relation;
        declared->relation = (identifier){0};
        return;
    }
    declared->kind = parser_accept(self, ".") ? DECLARED_COLUMN_TYPE : DECLARED_ROW_TYPE;
    if (declared->kind == DECLARED_COLUMN_TYPE)
        declared->column = parse_label(self, "a column name");
    if (!parser_accept(self, declared->column.name ? "% type" : "% rowtype"))
        parser_expected(self, "relation%ROWTYPE or relation.column%TYPE");
}

static ast_declaration parse_declaration(parser *self)
{
    ast_declaration declared = {.name = parse_name(self, "the name of a variable, or BEGIN")};
    declared.is_constant = parser_accept(self, "constant");
    parse_declared_type(self, &declared);
    parser_refuse(self, refused_declarations);
    declared.not_null = parser_accept(self, "not null");
    if (parser_accept(self, ": =") || parser_accept(self, "=") || parser_accept(self, "default"))
        declared.initial = parse_expression(self);
    else if (declared.not_null)
        parser_expected(self, "a first value for a variable that is NOT NULL");
    parser_expect(self, ";");
    return declared;
}

static ast_condition parse_condition(parser *self)
{
    if (!parser_accept(self, "sqlstate"))
        return (ast_condition){parse_label(self, "the name of a condition"), false};
    const ast_condition code = {{self->current.text, parser_position(self)}, true};
    if (self->current.kind != TOKEN_STRING)
        parser_expected(self, "an error code in quotes");
    parser_advance(self);
    return code;
}

static void parse_handlers(parser *self, ast_step *block)
{
    parser_expect(self, "when");
    do {
        ast_handler handler = {0};
        do {
            const ast_condition next = parse_condition(self);
            ARENA_PUSH(self->memory, handler.conditions, next);
        } while (parser_accept(self, "or"));
        parser_expect(self, "then");
        handler.body = parse_steps(self);
        ARENA_PUSH(self->memory, block->handlers, handler);
    } while (parser_accept(self, "when"));
}

void parse_block(parser *self, ast_step *block)
{
    block->kind = AST_STEP_BLOCK;
    while (parser_accept(self, "declare")) {
        while (!self->failed && !parser_at(self, "begin") && !parser_at(self, "declare")) {
            const ast_declaration next = parse_declaration(self);
            ARENA_PUSH(self->memory, block->declarations, next);
        }
    }
    parser_expect(self, "begin");
    block->body = parse_steps(self);
    if (parser_accept(self, "exception"))
        parse_handlers(self, block);
    parser_expect(self, "end");
}

static const char *parse_level(parser *self)
{
    static const struct {
        const char *word, *level;
    } levels[] = {{"debug", "DEBUG"},   {"log", "LOG"},         {"info", "INFO"},
                  {"notice", "NOTICE"}, {"warning", "WARNING"}, {"exception", NULL}};
    for (size_t at = 0; at < COUNT_OF(levels); at++)
        if (parser_accept(self, levels[at].word))
            return levels[at].level;
    return NULL;
}

static size_t count_placeholders(const char *format)
{
    size_t count = 0;
    for (const char *at = format; (at = strchr(at, '%')); at += 1 + (at[1] == '%'))
        count += at[1] != '%';
    return count;
}

static void parse_format(parser *self, ast_step *step)
{
    const int position = parser_position(self);
    step->raise.format = self->current.text;
    parser_advance(self);
    if (parser_accept(self, ","))
        step->values = parse_expression_list(self);
    const size_t wanted = count_placeholders(step->raise.format);
    if (wanted != step->values.count)
        parser_fail(self, position, SQLSTATE_SYNTAX,
                    "too %s parameters specified for RAISE; write %%%% for a percent sign",
                    wanted > step->values.count ? "few" : "many");
}

static void parse_raise_option(parser *self, ast_raise *raise)
{
    static const char *const names[RAISE_OPTIONS] = {[RAISE_ERRCODE] = "errcode",
                                                     [RAISE_MESSAGE] = "message",
                                                     [RAISE_DETAIL] = "detail",
                                                     [RAISE_HINT] = "hint"};
    const int position = parser_position(self);
    for (size_t at = 0; at < RAISE_OPTIONS; at++) {
        if (!parser_accept(self, names[at]))
            continue;
        if (raise->options[at] || (at == RAISE_MESSAGE && raise->format) ||
            (at == RAISE_ERRCODE && raise->condition.text.name))
            parser_fail(self, position, SQLSTATE_SYNTAX, "RAISE is given its %s twice", names[at]);
        parser_accept(self, ":");
        parser_expect(self, "=");
        raise->options[at] = parse_expression(self);
        return;
    }
    parser_expected(self, "ERRCODE, MESSAGE, DETAIL or HINT");
}

void parse_raise(parser *self, ast_step *step)
{
    ast_raise *raise = &step->raise;
    step->kind = AST_STEP_RAISE;
    if ((raise->is_bare = parser_at(self, ";")))
        return;
    raise->level = parse_level(self);
    if (self->current.kind == TOKEN_STRING)
        parse_format(self, step);
    else if (!parser_at(self, "using"))
        raise->condition = parse_condition(self);
    if (!parser_accept(self, "using"))
        return;
    do
        parse_raise_option(self, raise);
    while (parser_accept(self, ","));
}

void parse_assert(parser *self, ast_step *step)
{
    ast_step *raising = step_new(self, AST_STEP_RAISE, step->position);
    ast_expr *holds = node_operator(self, step->position, "is true", parse_expression(self), NULL);
    ast_branch failed = {.condition = node_operator(self, step->position, "not", holds, NULL)};
    raising->raise.condition = (ast_condition){{"assert_failure", step->position}, false};
    ast_expr *message = node_new(self, AST_STRING, step->position, "assertion failed");
    if (parser_accept(self, ",")) {
        ast_expr *given = node_cast(self, step->position, parse_expression(self), TYPE(TYPE_TEXT));
        message = node_operator(self, step->position, "coalesce", given, message);
    }
    raising->raise.options[RAISE_MESSAGE] = message;
    ARENA_PUSH(self->memory, failed.body, raising);
    step->kind = AST_STEP_IF;
    ARENA_PUSH(self->memory, step->branches, failed);
}

/* The operands of expressions: constants, columns, calls, and the forms with their own syntax. */
#include "sql/parse/grammar.h"

#define MAX_PARAMETERS 65535

static ast_expr *special(parser *self, int position, const char *name)
{
    ast_expr *node = node_new(self, AST_OPERATOR, position, name);
    node->label = name;
    return node;
}

static ast_expr *parse_parenthesised(parser *self, int position)
{
    if (parser_at_subquery(self))
        return parse_subquery(self, position, AST_SCALAR, NULL, NULL);
    ast_expr *inner = parse_expression(self);
    if (parser_at(self, ","))
        return parse_row(self, position, inner);
    parser_expect(self, ")");
    return parser_accept(self, ".") ? parse_field(self, inner) : inner;
}

static ast_expr *parse_named_row(parser *self, int position)
{
    return parse_row(self, position, parse_expression(self));
}

static ast_expr *parse_case(parser *self, int position)
{
    ast_expr *node = node_new(self, AST_CASE, position, NULL);
    node->label = "case";
    ast_expr *subject = parser_at(self, "when") ? NULL : parse_expression(self);
    parser_expect(self, "when");
    do {
        ast_expr *test = parse_expression(self);
        if (subject)
            test = node_operator(self, test->position, "=", node_share(self, subject), test);
        node_add(self, node, test);
        parser_expect(self, "then");
        node_add(self, node, parse_expression(self));
    } while (parser_accept(self, "when"));
    node_add(self, node,
             parser_accept(self, "else") ? parse_expression(self)
                                         : node_new(self, AST_NULL, position, NULL));
    parser_expect(self, "end");
    return node;
}

static ast_expr *parse_cast(parser *self, int position)
{
    ast_expr *operand = parse_expression(self);
    parser_expect(self, "as");
    ast_expr *cast = parse_cast_of(self, position, operand);
    parser_expect(self, ")");
    return cast;
}

static ast_expr *parse_extract(parser *self, int position)
{
    ast_expr *node = special(self, position, "extract");
    if (self->current.kind == TOKEN_STRING) {
        node_add(self, node, parse_primary(self));
    } else {
        identifier part = parse_name(self, "a field such as YEAR or EPOCH");
        node_add(self, node, node_new(self, AST_STRING, part.position, part.name));
    }
    parser_expect(self, "from");
    node_add(self, node, parse_expression(self));
    parser_expect(self, ")");
    return node;
}

static ast_expr *parse_position(parser *self, int position)
{
    ast_expr *node = special(self, position, "position");
    ast_expr *sought = parse_operand(self, BINDS_LIKE);
    parser_expect(self, "in");
    node_add(self, node, parse_expression(self));
    node_add(self, node, sought);
    parser_expect(self, ")");
    return node;
}

static ast_expr *parse_substring(parser *self, int position)
{
    ast_expr *node = special(self, position, "substring");
    node_add(self, node, parse_expression(self));
    ast_expr *start = parser_accept(self, "from") ? parse_expression(self) : NULL;
    ast_expr *count = parser_accept(self, "for") ? parse_expression(self) : NULL;
    if (count && !start)
        start = parser_accept(self, "from") ? parse_expression(self)
                                            : node_new(self, AST_NUMBER, position, "1");
    if (start)
        node_add(self, node, start);
    if (count)
        node_add(self, node, count);
    while (!start && parser_accept(self, ","))
        node_add(self, node, parse_expression(self));
    parser_expect(self, ")");
    return node;
}

static ast_expr *parse_overlay(parser *self, int position)
{
    static const char *const words[] = {"placing", "from", "for"};
    ast_expr *node = special(self, position, "overlay");
    node_add(self, node, parse_expression(self));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (parser_accept(self, words[i]) || parser_accept(self, ","))
            node_add(self, node, parse_expression(self));
    parser_expect(self, ")");
    return node;
}

static ast_expr *parse_trim(parser *self, int position)
{
    const char *name = "btrim";
    if (parser_accept(self, "leading"))
        name = "ltrim";
    else if (parser_accept(self, "trailing"))
        name = "rtrim";
    else
        parser_accept(self, "both");
    ast_expr *node = special(self, position, name);
    ast_expr *first = parser_at(self, "from") ? NULL : parse_expression(self);
    if (parser_accept(self, "from"))
        node_add(self, node, parse_expression(self));
    if (first)
        node_add(self, node, first);
    if (parser_accept(self, ","))
        node_add(self, node, parse_expression(self));
    parser_expect(self, ")");
    return node;
}

static const struct {
    const char *phrase;
    ast_expr *(*rule)(parser *self, int position);
} forms[] = {
    {"(", parse_parenthesised},   {"case", parse_case},           {"cast (", parse_cast},
    {"extract (", parse_extract}, {"position (", parse_position}, {"substring (", parse_substring},
    {"trim (", parse_trim},       {"overlay (", parse_overlay},   {"exists (", parse_exists},
    {"array", parse_array},       {"row (", parse_named_row},
};

static const struct {
    const char *word;
    ast_expr_kind kind;
    const char *text;
} keyword_values[] = {
    {"null", AST_NULL, NULL},
    {"true", AST_BOOLEAN, "true"},
    {"false", AST_BOOLEAN, "false"},
    {"current_timestamp", AST_OPERATOR, "now"},
    {"current_date", AST_OPERATOR, "current_date"},
    {"localtimestamp", AST_OPERATOR, "localtimestamp"},
};

static const refusal refused_operands[] = {
    {"current_time", NULL, "use now()::time"},
    {"localtime", NULL, "use now()::time"},
    {0},
};

static void parse_call_order(parser *self, ast_expr *node)
{
    VECTOR(ast_order) keys = {0};
    do {
        ARENA_PUSH(self->memory, keys, parse_order_key(self));
        node_add(self, node, keys.items[keys.count - 1].value);
    } while (parser_accept(self, ","));
    node->order = keys.items;
    node->order_count = (uint32_t)keys.count;
}

/* A type's name, called with one argument, casts it: date(ts). */
static ast_expr *as_cast(parser *self, ast_expr *call)
{
    type_id type;
    if (call->args.count != 1 || call->distinct || call->filter || call->order || call->over ||
        !type_find(call->text, &type))
        return call;
    ast_expr *cast = node_cast(self, call->position, call->args.items[0], TYPE(type));
    cast->label = call->text;
    return cast;
}

/* From just after the opening parenthesis. */
static ast_expr *parse_call(parser *self, identifier name)
{
    ast_expr *node = node_new(self, AST_CALL, name.position, name.name);
    node->star = parser_accept(self, "*");
    if (!node->star && !parser_at(self, ")")) {
        node->distinct = !parser_accept(self, "all") && parser_accept(self, "distinct");
        do
            node_add(self, node, parse_expression(self));
        while (parser_accept(self, ","));
    }
    if (!node->star && parser_accept(self, "order by"))
        parse_call_order(self, node);
    parser_expect(self, ")");
    if (!node->order && !node->distinct && parser_accept(self, "within group")) {
        node->within_group = true;
        parser_expect(self, "( order by");
        parse_call_order(self, node);
        parser_expect(self, ")");
    }
    if (parser_accept(self, "filter (")) {
        parser_expect(self, "where");
        /* It counts toward the node's limits as an argument would. */
        node_add(self, node, parse_expression(self));
        node->filter = node->args.items[--node->args.count];
        parser_expect(self, ")");
    }
    parse_over(self, node);
    return as_cast(self, node);
}

static bool is_schema(const char *name)
{
    return !strcmp(name, "public") || !strcmp(name, "weir") || !strcmp(name, "pg_catalog") ||
           !strcmp(name, "information_schema");
}

static ast_expr *parse_reference(parser *self)
{
    identifier name = parse_label(self, "an expression");
    const char *qualifier = NULL;
    bool star = false;
    for (int dots = 0; dots < 2 && !star && parser_accept(self, "."); dots++) {
        if (qualifier && !is_schema(qualifier))
            parser_fail(self, name.position, SQLSTATE_NO_SCHEMA, "schema \"%s\" does not exist",
                        qualifier);
        qualifier = name.name;
        star = parser_accept(self, "*");
        name.name = star ? NULL : parse_label(self, "a column name").name;
    }
    if (!star && (!qualifier || is_schema(qualifier)) && parser_accept(self, "("))
        return parse_call(self, name);
    ast_expr *node = node_new(self, star ? AST_STAR : AST_COLUMN, name.position, name.name);
    node->qualifier = qualifier;
    return node;
}

static ast_expr *parse_constant(parser *self, ast_expr_kind kind)
{
    ast_expr *node = node_new(self, kind, parser_position(self), self->current.text);
    if (kind == AST_PARAMETER) {
        unsigned long number = strtoul(node->text + 1, NULL, 10);
        if (number < 1 || number > MAX_PARAMETERS)
            parser_fail(self, node->position, SQLSTATE_SYNTAX,
                        "parameters are numbered from $1 to $%d", MAX_PARAMETERS);
        node->number = (uint32_t)number;
        self->parameter_count = MAX(self->parameter_count, node->number);
    }
    parser_advance(self);
    return node;
}

ast_expr *parse_primary(parser *self)
{
    if (self->current.kind == TOKEN_NUMBER)
        return parse_constant(self, AST_NUMBER);
    if (self->current.kind == TOKEN_STRING)
        return parse_constant(self, AST_STRING);
    if (self->current.kind == TOKEN_PARAMETER)
        return parse_constant(self, AST_PARAMETER);

    int position = parser_position(self);
    parser_refuse(self, refused_operands);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (parser_accept(self, forms[i].phrase))
            return forms[i].rule(self, position);
    for (size_t i = 0; i < COUNT_OF(keyword_values); i++) {
        if (!parser_accept(self, keyword_values[i].word))
            continue;
        ast_expr *node = node_new(self, keyword_values[i].kind, position, keyword_values[i].text);
        node->label = node->kind == AST_OPERATOR ? keyword_values[i].word : NULL;
        return strstr(keyword_values[i].word, "timestamp") ? parse_time_precision(self, node)
                                                           : node;
    }
    if (parser_at_typed_literal(self))
        return parse_typed_literal(self);
    if (!parser_at_name(self) && !parser_at(self, "left (") && !parser_at(self, "right ("))
        parser_expected(self, "an expression");
    return parse_reference(self);
}

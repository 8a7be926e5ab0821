/* Expressions with operators, by precedence climbing. */
#include "sql/parse/grammar.h"

typedef struct infix infix;

/* Parses what follows the operator, which was at `position`. */
typedef ast_expr *infix_rule(parser *self, const infix *op, int position, ast_expr *left);

struct infix {
    const char *phrase;
    infix_rule *rule;
    const char *name;
    precedence binds;
    bool negated;
};

static ast_expr *binary(parser *self, const infix *op, int position, ast_expr *left)
{
    ast_expr *quantified = parse_quantified(self, position, op->name, op->negated, left);
    if (quantified)
        return quantified;
    return node_operator(self, position, op->name, left, parse_operand(self, op->binds));
}

static ast_expr *postfix(parser *self, const infix *op, int position, ast_expr *left)
{
    return node_operator(self, position, op->name, left, NULL);
}

/* A run of ANDs or ORs is one node, so that its length is not limited. */
static ast_expr *junction(parser *self, const infix *op, int position, ast_expr *left)
{
    ast_expr *node = node_new(self, op->binds == BINDS_AND ? AST_AND : AST_OR, position, NULL);
    node_add(self, node, left);
    do
        node_add(self, node, parse_operand(self, op->binds));
    while (parser_accept(self, op->phrase));
    return node;
}

static ast_expr *within(parser *self, int position, ast_expr *tested, ast_expr *low, ast_expr *high)
{
    ast_expr *both = node_new(self, AST_AND, position, NULL);
    node_add(self, both, node_operator(self, position, ">=", tested, low));
    node_add(self, both, node_operator(self, position, "<=", node_share(self, tested), high));
    return both;
}

static ast_expr *between(parser *self, const infix *op, int position, ast_expr *left)
{
    bool symmetric = !parser_accept(self, "asymmetric") && parser_accept(self, "symmetric");
    ast_expr *low = parse_operand(self, op->binds);
    parser_expect(self, "and");
    ast_expr *high = parse_operand(self, op->binds);
    ast_expr *rising = within(self, position, left, low, high);
    if (!symmetric)
        return rising;
    ast_expr *either = node_new(self, AST_OR, position, NULL);
    node_add(self, either, rising);
    node_add(self, either,
             within(self, position, node_share(self, left), node_share(self, high),
                    node_share(self, low)));
    return either;
}

static ast_expr *in_list(parser *self, const infix *op, int position, ast_expr *left)
{
    parser_expect(self, "(");
    if (parser_at_subquery(self))
        return parse_subquery(self, position, AST_ANY, "=", left);
    ast_expr *node = node_operator(self, position, op->name, left, NULL);
    do
        node_add(self, node, parse_expression(self));
    while (parser_accept(self, ","));
    parser_expect(self, ")");
    return node;
}

static ast_expr *like(parser *self, const infix *op, int position, ast_expr *left)
{
    ast_expr *quantified = parse_quantified(self, position, op->name, op->negated, left);
    if (quantified)
        return quantified;
    ast_expr *pattern = parse_operand(self, op->binds);
    if (parser_accept(self, "escape"))
        pattern =
            node_operator(self, position, "like_escape", pattern, parse_operand(self, op->binds));
    return node_operator(self, position, op->name, left, pattern);
}

static ast_expr *similar(parser *self, const infix *op, int position, ast_expr *left)
{
    ast_expr *pattern = parse_operand(self, op->binds);
    ast_expr *escape = parser_accept(self, "escape") ? parse_operand(self, op->binds) : NULL;
    return node_operator(self, position, op->name, left,
                         node_operator(self, position, "similar_to_escape", pattern, escape));
}

static ast_expr *at_time_zone(parser *self, const infix *op, int position, ast_expr *left)
{
    ast_expr *node = node_operator(self, position, op->name, parse_operand(self, op->binds), left);
    node->label = op->name;
    return node;
}

static ast_expr *cast(parser *self, const infix *op, int position, ast_expr *left)
{
    (void)op;
    return parse_cast_of(self, position, left);
}

static ast_expr *subscript(parser *self, const infix *op, int position, ast_expr *left)
{
    (void)op;
    return parse_subscript(self, position, left);
}

/* Text sorts by bytes, so the collations that do the same change nothing. */
static ast_expr *collate(parser *self, const infix *op, int position, ast_expr *left)
{
    static const char *const by_bytes[] = {"default", "C", "POSIX", "ucs_basic"};
    (void)op, (void)position;
    parser_accept_catalog(self);
    identifier collation = parse_label(self, "a collation");
    for (size_t i = 0; i < COUNT_OF(by_bytes); i++)
        if (self->failed || strcmp(collation.name, by_bytes[i]) == 0)
            return left;
    parser_fail(self, collation.position, SQLSTATE_UNSUPPORTED,
                "the collation \"%s\" is not supported; text sorts by bytes, as under \"C\"",
                collation.name);
    return left;
}

static infix find_infix(parser *self, const ast_expr *left);

/* OPERATOR(pg_catalog.~) binds as loosely as any operator without a precedence of its own. */
static ast_expr *qualified(parser *self, const infix *op, int position, ast_expr *left)
{
    parser_accept_catalog(self);
    if (self->current.kind != TOKEN_OPERATOR) {
        parser_expected(self, "an operator");
        return left;
    }
    infix named = find_infix(self, left);
    named.binds = op->binds;
    parser_advance(self);
    parser_expect(self, ")");
    ast_expr *node = binary(self, &named, position, left);
    return named.negated ? node_operator(self, position, "not", node, NULL) : node;
}

static ast_expr *period_test(parser *self, const infix *op, int position, ast_expr *left)
{
    return parse_period_predicate(self, position, op->phrase, left);
}

static ast_expr *unknown_test(parser *self, const infix *op, int position, ast_expr *left)
{
    (void)op, (void)position;
    parser_expected(self, "NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM");
    return left;
}

/* The first row that matches is taken. */
static const infix infixes[] = {
    {"or", junction, NULL, BINDS_OR, false},
    {"and", junction, NULL, BINDS_AND, false},
    {"is null", postfix, "is null", BINDS_IS, false},
    {"is not null", postfix, "is not null", BINDS_IS, false},
    {"isnull", postfix, "is null", BINDS_IS, false},
    {"notnull", postfix, "is not null", BINDS_IS, false},
    {"is unknown", postfix, "is null", BINDS_IS, false},
    {"is not unknown", postfix, "is not null", BINDS_IS, false},
    {"is true", postfix, "is true", BINDS_IS, false},
    {"is not true", postfix, "is true", BINDS_IS, true},
    {"is false", postfix, "is false", BINDS_IS, false},
    {"is not false", postfix, "is false", BINDS_IS, true},
    {"is distinct from", binary, "is distinct from", BINDS_IS, false},
    {"is not distinct from", binary, "is distinct from", BINDS_IS, true},
    {"is not", unknown_test, NULL, BINDS_IS, false},
    {"is", unknown_test, NULL, BINDS_IS, false},
    {"=", binary, "=", BINDS_COMPARISON, false},
    {"<>", binary, "<>", BINDS_COMPARISON, false},
    {"!=", binary, "<>", BINDS_COMPARISON, false},
    {"<", binary, "<", BINDS_COMPARISON, false},
    {"<=", binary, "<=", BINDS_COMPARISON, false},
    {">", binary, ">", BINDS_COMPARISON, false},
    {">=", binary, ">=", BINDS_COMPARISON, false},
    {"between", between, NULL, BINDS_LIKE, false},
    {"not between", between, NULL, BINDS_LIKE, true},
    {"in", in_list, "in", BINDS_LIKE, false},
    {"not in", in_list, "in", BINDS_LIKE, true},
    {"like", like, "~~", BINDS_LIKE, false},
    {"not like", like, "~~", BINDS_LIKE, true},
    {"ilike", like, "~~*", BINDS_LIKE, false},
    {"not ilike", like, "~~*", BINDS_LIKE, true},
    {"similar to", similar, "~", BINDS_LIKE, false},
    {"not similar to", similar, "~", BINDS_LIKE, true},
    {"!~~", binary, "~~", BINDS_OTHER, true},
    {"!~~*", binary, "~~*", BINDS_OTHER, true},
    {"!~", binary, "~", BINDS_OTHER, true},
    {"!~*", binary, "~*", BINDS_OTHER, true},
    {"+", binary, "+", BINDS_SUM, false},
    {"-", binary, "-", BINDS_SUM, false},
    {"*", binary, "*", BINDS_PRODUCT, false},
    {"/", binary, "/", BINDS_PRODUCT, false},
    {"%", binary, "%", BINDS_PRODUCT, false},
    {"^", binary, "^", BINDS_POWER, false},
    {"at time zone", at_time_zone, "timezone", BINDS_ZONE, false},
    {"operator (", qualified, NULL, BINDS_OTHER, false},
    {"collate", collate, NULL, BINDS_ZONE, false},
    {"[", subscript, NULL, BINDS_CAST, false},
    {"::", cast, NULL, BINDS_CAST, false},
};

static const refusal refused_infixes[] = {
    {"=>", "a named argument", "give the arguments in order"},
    {0},
};

static infix find_infix(parser *self, const ast_expr *left)
{
    parser_refuse(self, refused_infixes);
    const char *of_periods = parser_period_phrase(self, left);
    if (of_periods)
        return (infix){of_periods, period_test, NULL, BINDS_LIKE, false};
    for (size_t i = 0; i < COUNT_OF(infixes); i++)
        if (parser_at(self, infixes[i].phrase))
            return infixes[i];
    if (self->current.kind != TOKEN_OPERATOR)
        return (infix){.binds = BINDS_NOT_AT_ALL};
    const char *symbol = arena_strdup(self->memory, self->current.spelling);
    return (infix){symbol, binary, symbol, BINDS_OTHER, false};
}

/* The sign is part of a number, so that the least bigint can be written. */
static ast_expr *parse_signed(parser *self, int position, const char *sign)
{
    ast_expr *operand = parse_operand(self, BINDS_SIGN);
    if (operand->kind != AST_NUMBER)
        return node_operator(self, position, sign, operand, NULL);
    const char *digits = operand->text;
    if (*sign == '-')
        digits = *digits == '-' ? digits + 1 : arena_printf(self->memory, "-%s", digits);
    return node_new(self, AST_NUMBER, position, digits);
}

static ast_expr *parse_prefixed(parser *self)
{
    static const char *const prefixes[] = {"~", "@", "|/", "||/"};
    int position = parser_position(self);
    if (parser_accept(self, "not"))
        return node_operator(self, position, "not", parse_operand(self, BINDS_NOT), NULL);
    if (parser_accept(self, "-"))
        return parse_signed(self, position, "-");
    if (parser_accept(self, "+"))
        return parse_signed(self, position, "+");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (parser_accept(self, prefixes[i]))
            return node_operator(self, position, prefixes[i], parse_operand(self, BINDS_OTHER),
                                 NULL);
    return parse_primary(self);
}

ast_expr *parse_operand(parser *self, precedence floor)
{
    if (!parser_descend(self))
        return node_new(self, AST_NULL, 0, NULL);
    ast_expr *left = parse_prefixed(self);
    precedence previous = BINDS_NOT_AT_ALL;
    for (infix op = find_infix(self, left); op.binds > floor; op = find_infix(self, left)) {
        int position = parser_position(self);
        if (op.binds == BINDS_COMPARISON && previous == BINDS_COMPARISON)
            parser_expected(self, "AND or OR between two comparisons");
        parser_accept(self, op.phrase);
        left = op.rule(self, &op, position, left);
        if (op.negated)
            left = node_operator(self, position, "not", left, NULL);
        previous = op.binds;
    }
    parser_ascend(self);
    return left;
}

ast_expr *parse_expression(parser *self)
{
    return parse_operand(self, BINDS_NOT_AT_ALL);
}

ast_expr *parse_expression_or_default(parser *self)
{
    int position = parser_position(self);
    if (parser_accept(self, "default"))
        return node_new(self, AST_DEFAULT, position, NULL);
    return parse_expression(self);
}

ast_expr_list parse_expression_list(parser *self)
{
    ast_expr_list list = {0};
    do {
        ast_expr *item = parse_expression(self);
        ARENA_PUSH(self->memory, list, item);
    } while (parser_accept(self, ","));
    return list;
}

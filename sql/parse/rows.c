/* Row values. They are no values of their own: comparing two is written out column by column. */
#include "sql/parse/grammar.h"

#define DISTINCT "is distinct from"

static ast_expr *joined(parser *self, ast_expr_kind kind, ast_expr *first, ast_expr *second)
{
    ast_expr *node = node_new(self, kind, first->position, NULL);
    node_add(self, node, first);
    node_add(self, node, second);
    return node;
}

static ast_expr *compare_at(parser *self, const char *symbol, const ast_expr *row,
                            ast_expr_list others, size_t at)
{
    return node_operator(self, others.items[at]->position, symbol,
                         node_share(self, row->args.items[at]), node_share(self, others.items[at]));
}

/* The first pair that is not equal decides. */
static ast_expr *compare_in_order(parser *self, const char *symbol, const ast_expr *row,
                                  ast_expr_list others)
{
    ast_expr *rest = compare_at(self, symbol, row, others, others.count - 1);
    for (size_t at = others.count - 1; at-- > 0;)
        rest = joined(self, AST_OR, compare_at(self, *symbol == '<' ? "<" : ">", row, others, at),
                      joined(self, AST_AND, compare_at(self, "=", row, others, at), rest));
    return rest;
}

/* Reads the second row. */
static ast_expr *parse_comparison(parser *self, const char *symbol, ast_expr *row)
{
    int position = parser_position(self);
    parser_accept(self, "row");
    parser_expect(self, "(");
    if (parser_at_subquery(self))
        parser_unsupported(self, "comparing a row with a subquery", "use IN (SELECT ...)");
    ast_expr_list others = parse_expression_list(self);
    parser_expect(self, ")");
    if (others.count != row->args.count)
        parser_fail(self, position, SQLSTATE_SYNTAX,
                    "unequal number of entries in row expressions");
    if (self->failed)
        return row;
    bool is_equality = strcmp(symbol, "=") == 0;
    if (!is_equality && strcmp(symbol, "<>") != 0 && strcmp(symbol, DISTINCT) != 0)
        return compare_in_order(self, symbol, row, others);
    ast_expr *node = node_new(self, is_equality ? AST_AND : AST_OR, position, NULL);
    for (size_t at = 0; at < others.count; at++)
        node_add(self, node, compare_at(self, symbol, row, others, at));
    return others.count == 1 ? node->args.items[0] : node;
}

static ast_expr *parse_membership(parser *self, int position, ast_expr *row)
{
    if (parser_at_subquery(self))
        return parse_subquery(self, position, AST_ANY, "=", row);
    ast_expr *any = node_new(self, AST_OR, position, NULL);
    do
        node_add(self, any, parse_comparison(self, "=", row));
    while (parser_accept(self, ","));
    parser_expect(self, ")");
    return any->args.count == 1 ? any->args.items[0] : any;
}

ast_expr *parse_row(parser *self, int position, ast_expr *first)
{
    static const char *const symbols[][2] = {{"=", "="},   {"<>", "<>"},        {"!=", "<>"},
                                             {"<", "<"},   {"<=", "<="},        {">", ">"},
                                             {">=", ">="}, {DISTINCT, DISTINCT}};
    ast_expr *row = node_operator(self, position, "row", first, NULL);
    while (parser_accept(self, ","))
        node_add(self, row, parse_expression(self));
    parser_expect(self, ")");
    position = parser_position(self);
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (parser_accept(self, symbols[i][0]))
            return parse_comparison(self, symbols[i][1], row);
    if (parser_accept(self, "is not distinct from"))
        return node_operator(self, position, "not", parse_comparison(self, DISTINCT, row), NULL);
    if (parser_accept(self, "in ("))
        return parse_membership(self, position, row);
    if (parser_accept(self, "not in ("))
        return node_operator(self, position, "not", parse_membership(self, position, row), NULL);
    if (!parser_at(self, "overlaps"))
        parser_fail(self, row->position, SQLSTATE_UNSUPPORTED,
                    "a row value can only stand in a comparison, before IN, or on both sides of "
                    "OVERLAPS; write the columns one by one");
    return row;
}

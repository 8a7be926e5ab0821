/* Predicates on periods. Only OVERLAPS is reserved: the other words count just after a period. */
#include "sql/parse/ast_period.h"
#include "sql/parse/grammar.h"

static const period_predicate predicates[] = {
    {"overlaps", {{P_START, "<", Q_END}, {P_END, ">", Q_START}}},
    {"intersects", {{P_START, "<", Q_END}, {P_END, ">", Q_START}}},
    {"contains", {{P_START, "<=", Q_START}, {P_END, ">=", Q_END}}},
    {"during", {{P_START, ">=", Q_START}, {P_END, "<=", Q_END}}},
    {"equals", {{P_START, "=", Q_START}, {P_END, "=", Q_END}}},
    {"precedes", {{P_END, "<=", Q_START}}},
    {"succeeds", {{P_START, ">=", Q_END}}},
    {"immediately precedes", {{P_END, "=", Q_START}}},
    {"immediately succeeds", {{P_START, "=", Q_END}}},
    {"begins during", {{P_START, ">=", Q_START}, {P_START, "<", Q_END}}},
    {"ends during", {{P_END, ">", Q_START}, {P_END, "<=", Q_END}}},
    {"current at begin of", {{P_START, "<=", Q_START}, {P_END, ">", Q_START}}},
    {"current at end of", {{P_START, "<", Q_END}, {P_END, ">=", Q_END}}},
};

const period_predicate *period_predicate_find(const char *phrase)
{
    for (size_t i = 0; i < COUNT_OF(predicates); i++)
        if (strcmp(phrase, predicates[i].phrase) == 0)
            return &predicates[i];
    return NULL;
}

bool ast_may_be_period(const ast_expr *syntax)
{
    if (syntax->kind == AST_CALL)
        return strcmp(syntax->text, "period") == 0;
    return syntax->kind == AST_COLUMN &&
           (strcmp(syntax->text, "valid_time") == 0 || strcmp(syntax->text, "system_time") == 0);
}

/* As in `SELECT valid_time during FROM forecasts`. */
static bool at_alias(const parser *self)
{
    const token next = parser_peek(self);
    return next.kind == TOKEN_END || strcmp(next.spelling, ",") == 0 ||
           strcmp(next.spelling, "from") == 0;
}

const char *parser_period_phrase(const parser *self, const ast_expr *left)
{
    if (parser_at(self, "overlaps"))
        return "overlaps";
    for (size_t i = 0; ast_may_be_period(left) && i < COUNT_OF(predicates); i++)
        if (parser_at(self, predicates[i].phrase) && !at_alias(self))
            return predicates[i].phrase;
    return NULL;
}

/* Each operand is read up to three times. */
static void add_repeated(parser *self, ast_expr *node, ast_expr *operand)
{
    node_add(self, node, operand);
    for (int i = 0; i < 2; i++)
        node->weight += node_share(self, operand)->weight;
}

static ast_expr *parse_rows_overlap(parser *self, int position, const ast_expr *row)
{
    ast_expr *node = node_new(self, AST_OPERATOR, position, ROWS_OVERLAP);
    node->label = "overlaps";
    VECTOR_EACH (end, row->args)
        add_repeated(self, node, *end);
    parser_expect(self, "(");
    const ast_expr_list others = parse_expression_list(self);
    parser_expect(self, ")");
    VECTOR_EACH (end, others)
        add_repeated(self, node, *end);
    if (row->args.count != 2 || others.count != 2)
        parser_fail(self, position, SQLSTATE_SYNTAX,
                    "each side of OVERLAPS is a start and an end, or a start and a length");
    return node;
}

ast_expr *parse_period_predicate(parser *self, int position, const char *phrase, ast_expr *left)
{
    if (left->kind == AST_OPERATOR && strcmp(left->text, "row") == 0)
        return parse_rows_overlap(self, position, left);
    ast_expr *node = node_new(self, AST_OPERATOR, position, phrase);
    add_repeated(self, node, left);
    add_repeated(self, node, parse_operand(self, BINDS_LIKE));
    return node;
}

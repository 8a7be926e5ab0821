/* Queries inside expressions. */
#include "sql/parse/grammar.h"

static bool at_query_clause(const parser *self)
{
    static const char *const words[] = {"union", "intersect", "except", "order",
                                        "limit", "offset",    "fetch"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (parser_at(self, words[i]))
            return true;
    return false;
}

static bool at_query_word(const parser *self)
{
    return parser_at_query(self) && (!parser_at(self, "values") || parser_at(self, "values ("));
}

/* In `((SELECT 1) UNION ...)` and `((SELECT 1) + 2)`, only what follows the inner parenthesis tells
 * a query from an expression. */
static bool skips_to_query_end(parser *ahead)
{
    int depth = 0;
    while (depth <= ahead->max_nesting && parser_accept(ahead, "("))
        depth++;
    if (!at_query_word(ahead))
        return false;
    for (; depth > 0 && ahead->current.kind != TOKEN_END; parser_advance(ahead))
        depth += parser_at(ahead, "(") - parser_at(ahead, ")");
    return parser_at(ahead, ")") || at_query_clause(ahead);
}

bool parser_at_subquery(const parser *self)
{
    if (!parser_at(self, "("))
        return at_query_word(self);
    error reported_when_reached;
    parser ahead = *self;
    ahead.err = &reported_when_reached;
    ahead.memory = arena_new();
    bool is_query = skips_to_query_end(&ahead);
    arena_destroy(&ahead.memory);
    return is_query;
}

static ast_expr *node_subquery(parser *self, int position, ast_subquery_use use, const char *symbol,
                               ast_expr *tested)
{
    ast_expr *node = node_new(self, AST_SUBQUERY, position, symbol);
    node->use = use;
    node->label = use == AST_EXISTS ? "exists" : use == AST_ARRAY ? "array" : NULL;
    if (tested && tested->kind == AST_OPERATOR && strcmp(tested->text, "row") == 0) {
        VECTOR_EACH (member, tested->args)
            node_add(self, node, *member);
    } else if (tested) {
        node_add(self, node, tested);
    }
    /* The rules for NULL read the tested value twice more. */
    for (int i = 0; tested && i < 2; i++)
        node->weight += node_share(self, tested)->weight;
    return node;
}

ast_expr *parse_subquery(parser *self, int position, ast_subquery_use use, const char *symbol,
                         ast_expr *tested)
{
    ast_expr *node = node_subquery(self, position, use, symbol, tested);
    size_t start = self->current.start;
    node->query = parse_query(self);
    node->weight += self->current.start - start;
    parser_expect(self, ")");
    return node;
}

ast_expr *parse_exists(parser *self, int position)
{
    self->exists_position = parser_position(self);
    return parse_subquery(self, position, AST_EXISTS, NULL, NULL);
}

ast_expr *parse_quantified(parser *self, int position, const char *symbol, bool negated,
                           ast_expr *tested)
{
    bool all = parser_accept(self, "all (");
    if (!all && !parser_accept(self, "any (") && !parser_accept(self, "some ("))
        return NULL;
    /* The caller negates the whole, and x NOT LIKE ALL (...) is NOT (x LIKE ANY (...)). */
    all = all != negated;
    if (parser_at_subquery(self))
        return parse_subquery(self, position, all ? AST_ALL : AST_ANY, symbol, tested);
    ast_expr *array = parse_expression(self);
    parser_expect(self, ")");
    /* = ANY (ARRAY(SELECT ...)) is IN, which is a join, and no search of an array for each row. */
    if (array->kind == AST_SUBQUERY && array->use == AST_ARRAY &&
        strcmp(symbol, all ? "<>" : "=") == 0) {
        ast_expr *join = node_subquery(self, position, all ? AST_ALL : AST_ANY, symbol, tested);
        join->query = array->query;
        join->weight += array->weight;
        return join;
    }
    ast_expr *node = node_operator(self, position, all ? "all of" : "any of", tested, array);
    node_add(self, node, node_new(self, AST_STRING, position, symbol));
    return node;
}

/* Builds expression nodes, and keeps trees cheap to walk. Rules that loop, as for a + b + c, make
 * tall trees without nesting, and rules that share an operand make wide ones from little text. */
#include "sql/parse/grammar.h"

/* One level of nesting may hold a few of the tree, as NOT BETWEEN does. */
#define HEIGHT_PER_NESTING 4
/* What sharing may add to a walk, beyond the size of the statement. */
#define MAX_REPEATED_WEIGHT 100000
#define TEXT_BYTES_PER_WEIGHT 64

/* What PostgreSQL calls the column of a cast, where that is not the type's usual name. */
static const char *const cast_labels[TYPE_COUNT] = {
    [TYPE_BOOLEAN] = "bool",        [TYPE_SMALLINT] = "int2",
    [TYPE_INTEGER] = "int4",        [TYPE_BIGINT] = "int8",
    [TYPE_REAL] = "float4",         [TYPE_DOUBLE] = "float8",
    [TYPE_VARCHAR] = "varchar",     [TYPE_TIME] = "time",
    [TYPE_TIMESTAMP] = "timestamp", [TYPE_TIMESTAMPTZ] = "timestamptz",
    [TYPE_CHAR] = "char",           [TYPE_BPCHAR] = "bpchar",
};

ast_expr *node_new(parser *self, ast_expr_kind kind, int position, const char *text)
{
    ast_expr *node = ARENA_NEW(self->memory, ast_expr);
    node->kind = kind;
    node->position = position;
    node->text = text;
    node->weight = 1 + (text ? strlen(text) / TEXT_BYTES_PER_WEIGHT : 0);
    return node;
}

void node_add(parser *self, ast_expr *parent, ast_expr *argument)
{
    ARENA_PUSH(self->memory, parent->args, argument);
    parent->weight += argument->weight;
    parent->height = MAX(parent->height, argument->height + 1);
    if (parent->height > (int64_t)self->max_nesting * HEIGHT_PER_NESTING)
        parser_fail(self, parent->position, SQLSTATE_LIMIT,
                    "the expression chains more operators than max_nesting (%d) allows",
                    self->max_nesting);
}

ast_expr *node_share(parser *self, ast_expr *shared)
{
    self->repeated_weight += shared->weight;
    if (self->repeated_weight > MAX_REPEATED_WEIGHT + self->source.size)
        parser_fail(
            self, shared->position, SQLSTATE_LIMIT,
            "the expression is too complex: BETWEEN, CASE, IN and predicates on periods repeat "
            "their first operand, so compute it in a subquery in FROM");
    return shared;
}

ast_expr *node_operator(parser *self, int position, const char *name, ast_expr *first,
                        ast_expr *second)
{
    ast_expr *node = node_new(self, AST_OPERATOR, position, name);
    node_add(self, node, first);
    if (second)
        node_add(self, node, second);
    return node;
}

/* Whether a column keeps this expression's name through a cast. */
static bool is_named(const ast_expr *node)
{
    if (node->kind == AST_CAST)
        return !node->label;
    return node->kind == AST_COLUMN || node->kind == AST_CALL ||
           (node->kind == AST_SUBQUERY && node->args.count == 0) ||
           (node->kind == AST_OPERATOR && node->label);
}

ast_expr *node_cast(parser *self, int position, ast_expr *operand, sql_type type)
{
    ast_expr *node = node_new(self, AST_CAST, position, NULL);
    node->type = type;
    type_id named =
        type_is_array(type.id) && !type_is_vector(type.id) ? type_element(type.id) : type.id;
    if (!is_named(operand))
        node->label = cast_labels[named] ? cast_labels[named] : type_table[named].name;
    node_add(self, node, node_typed_array(self, operand, type));
    return node;
}

const char *node_name(const ast_expr *node)
{
    if (node->label)
        return node->label;
    if (node->kind == AST_CAST)
        return node_name(node->args.items[0]);
    return node->kind == AST_COLUMN || node->kind == AST_CALL ? node->text : NULL;
}

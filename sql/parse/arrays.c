/* The syntax of arrays and of fields: ARRAY[...], a[i], a[i:j] and (record).field. */
#include "sql/parse/grammar.h"

ast_expr *parse_array(parser *self, int position)
{
    if (parser_accept(self, "("))
        return parse_subquery(self, position, AST_ARRAY, NULL, NULL);
    ast_expr *node = node_new(self, AST_OPERATOR, position, "array");
    node->label = "array";
    parser_expect(self, "[");
    if (parser_at(self, "["))
        parser_unsupported(self, "an array of arrays", "use jsonb");
    if (!parser_at(self, "]")) {
        do
            node_add(self, node, parse_expression(self));
        while (parser_accept(self, ","));
    }
    parser_expect(self, "]");
    return node;
}

ast_expr *node_typed_array(parser *self, ast_expr *operand, sql_type type)
{
    if (!type_is_array(type.id) || operand->kind != AST_OPERATOR ||
        strcmp(operand->text, "array") != 0)
        return operand;
    ast_expr *typed = operand->args.count ? node_new(self, AST_OPERATOR, operand->position, "array")
                                          : node_new(self, AST_STRING, operand->position, "{}");
    typed->label = "array";
    type.id = type_element(type.id);
    VECTOR_EACH (element, operand->args)
        node_add(self, typed, node_cast(self, (*element)->position, *element, type));
    return typed;
}

/* A bound that is left out is one that no subscript passes. */
static ast_expr *parse_bound(parser *self, const char *followed_by, const char *open_bound)
{
    return parser_at(self, followed_by)
               ? node_new(self, AST_NUMBER, parser_position(self), open_bound)
               : parse_expression(self);
}

ast_expr *parse_subscript(parser *self, int position, ast_expr *array)
{
    ast_expr *node = node_operator(self, position, "array subscript", array,
                                   parse_bound(self, ":", "-2147483648"));
    if (parser_accept(self, ":")) {
        node->text = "array slice";
        node_add(self, node, parse_bound(self, "]", "2147483647"));
    }
    node->label = node_name(array);
    parser_expect(self, "]");
    return node;
}

ast_expr *parse_field(parser *self, ast_expr *record)
{
    if ((record->kind != AST_CALL && record->kind != AST_COLUMN) || record->field ||
        parser_at(self, "*"))
        parser_unsupported(self, "this field selection",
                           "only a set-returning function gives fields; name one at a time");
    ast_expr *node = arena_copy(self->memory, record, sizeof *record);
    node->label = node->field = parse_label(self, "the name of a field").name;
    if (node->kind == AST_COLUMN)
        node->text = arena_printf(self->memory, FIELD_COLUMN_FORMAT, node->text, node->field);
    return node;
}

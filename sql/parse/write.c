/* INSERT, UPSERT, UPDATE, DELETE, ERASE and TRUNCATE. */
#include "sql/parse/grammar.h"

static const refusal refused_clauses[] = {
    {"from", "UPDATE ... FROM", "use UPSERT INTO ... SELECT"},
    {"using", "DELETE ... USING", NULL},
    {"where current of", NULL, NULL},
    {"on constraint", NULL, "name the key's columns"},
    {0},
};

static ast_write *parse_target(parser *self)
{
    ast_write *write = ARENA_NEW(self->memory, ast_write);
    parser_accept(self, "only");
    write->target = parse_relation_name(self);
    return write;
}

/* a = 1, or (a, b) = (1, 2). */
static void parse_assignment(parser *self, ast_write *write)
{
    bool is_row = parser_at(self, "(");
    identifier_list names = {0};
    if (is_row) {
        names = parse_column_names(self);
    } else {
        identifier name = parse_name(self, "a column name");
        ARENA_PUSH(self->memory, names, name);
    }
    parser_expect(self, "=");
    if (is_row) {
        parser_accept(self, "row");
        parser_expect(self, "(");
        if (parser_at_subquery(self))
            parser_unsupported(self, "a subquery for several columns", "give each its own");
    }
    VECTOR_EACH (name, names) {
        if (name != names.items)
            parser_expect(self, ",");
        ast_assignment assignment = {*name, parse_expression_or_default(self)};
        ARENA_PUSH(self->memory, write->assignments, assignment);
    }
    if (is_row)
        parser_expect(self, ")");
}

static void parse_where(parser *self, ast_write *write)
{
    parser_refuse(self, refused_clauses);
    if (parser_accept(self, "where"))
        write->where = parse_expression(self);
    parser_refuse(self, refused_clauses);
}

void parse_assignments(parser *self, ast_write *write)
{
    do
        parse_assignment(self, write);
    while (parser_accept(self, ","));
}

static void parse_set(parser *self, ast_write *write)
{
    parser_expect(self, "set");
    parse_assignments(self, write);
    parse_where(self, write);
}

static void parse_on_conflict(parser *self, ast_write *write)
{
    parser_refuse(self, refused_clauses);
    if (parser_at(self, "("))
        write->conflict_columns = parse_column_names(self);
    parser_expect(self, "do");
    if (parser_accept(self, "nothing")) {
        write->on_conflict = AST_DO_NOTHING;
    } else if (parser_accept(self, "update")) {
        write->on_conflict = AST_DO_UPDATE;
        parse_set(self, write);
    } else {
        parser_expected(self, "NOTHING or UPDATE");
    }
}

ast_write *parse_insert(parser *self, bool is_upsert)
{
    parser_expect(self, "into");
    ast_write *write = parse_target(self);
    if (parser_at(self, "as"))
        write->alias = parse_alias(self);
    if (parser_at(self, "(") && !parser_at(self, "( select") && !parser_at(self, "( values (") &&
        !parser_at(self, "( with") && !parser_at(self, "( table") && !parser_at(self, "( ("))
        write->columns = parse_column_names(self);
    if (write->columns.count || !parser_accept(self, "default values"))
        write->rows = parse_query(self);
    if (!is_upsert && parser_accept(self, "on conflict"))
        parse_on_conflict(self, write);
    return write;
}

ast_write *parse_update(parser *self)
{
    ast_write *write = parse_target(self);
    parse_portion(self, write);
    parser_refuse(self, refused_clauses);
    if (!parser_at(self, "set"))
        write->alias = parse_alias(self);
    parse_portion(self, write);
    parse_set(self, write);
    return write;
}

ast_write *parse_delete(parser *self)
{
    parser_expect(self, "from");
    ast_write *write = parse_target(self);
    parse_portion(self, write);
    write->alias = parse_alias(self);
    parse_portion(self, write);
    parse_where(self, write);
    return write;
}

ast_write *parse_erase(parser *self)
{
    static const refusal refused[] = {
        {"for", "ERASE of a part of a key's history", "use DELETE FOR PORTION OF VALID_TIME"}, {0}};
    parser_expect(self, "from");
    ast_write *write = parse_target(self);
    parser_refuse(self, refused);
    write->alias = parse_alias(self);
    parse_where(self, write);
    if (!write->where)
        parser_expected(self, "WHERE (to erase every key, WHERE true)");
    return write;
}

ast_write *parse_truncate(parser *self)
{
    if (!parser_accept(self, "table") && parser_peek(self).kind == TOKEN_WORD)
        parser_accept(self, "ctable");
    ast_write *write = parse_target(self);
    if (parser_at(self, ","))
        parser_unsupported(self, "TRUNCATE of several tables", "use a statement for each");
    write->truncates = true;
    return write;
}

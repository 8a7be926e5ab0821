/* The clauses of sources, mirrors and sinks. */
#include "sql/parse/grammar.h"

identifier parse_address(parser *self)
{
    identifier address = {"", parser_position(self)};
    if (self->current.kind == TOKEN_STRING)
        address.name = self->current.text;
    else
        parser_expected(self, "a connection string or a directory, in single quotes");
    parser_advance(self);
    return address;
}

static void parse_outside_table(parser *self, ast_outside *outside)
{
    outside->table = parse_label(self, "the name of a table");
    if (parser_accept(self, ".")) {
        outside->schema = outside->table;
        outside->table = parse_label(self, "the name of a table");
    }
}

static void parse_with_options(parser *self, ast_ddl *ddl)
{
    if (!ddl->options.count && parser_accept(self, "with"))
        ddl->options = parse_options(self, true);
}

void parse_create_source(parser *self, ast_ddl *ddl)
{
    ddl->kind = DDL_CREATE_SOURCE;
    ddl->name = parse_relation_name(self);
    parser_expect(self, "from");
    ddl->outside.system = parse_name(self, "the kind of source, such as POSTGRES");
    ddl->outside.address = parse_address(self);
    parse_with_options(self, ddl);
}

void parse_create_mirror(parser *self, ast_ddl *ddl)
{
    if (ddl->object != OBJECT_CTABLE)
        parser_fail(self, ddl->name.position, SQLSTATE_SYNTAX,
                    "only a CTable can mirror a table; use CREATE CTABLE");
    if (ddl->columns.count || ddl->column_names.count || ddl->key.count || ddl->watermark)
        parser_fail(self, ddl->name.position, SQLSTATE_SYNTAX,
                    "a mirror takes its columns and key from its table; leave them out");
    ddl->kind = DDL_CREATE_MIRROR;
    ddl->outside.from = parse_relation_name(self);
    parser_expect(self, "table");
    parse_outside_table(self, &ddl->outside);
    parse_with_options(self, ddl);
}

void parse_create_sink(parser *self, ast_ddl *ddl)
{
    ddl->kind = DDL_CREATE_SINK;
    ddl->name = parse_relation_name(self);
    parser_expect(self, "from");
    ddl->outside.from = parse_relation_name(self);
    parser_expect(self, "into");
    ddl->outside.system = parse_name(self, "the kind of sink, such as POSTGRES or FILES");
    ddl->outside.address = parse_address(self);
    if (parser_accept(self, "table"))
        parse_outside_table(self, &ddl->outside);
    parse_with_options(self, ddl);
    ddl->since_now = parse_since_now(self);
}

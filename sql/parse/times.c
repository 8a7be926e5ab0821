/* FOR SYSTEM_TIME, FOR VALID_TIME and FOR PORTION OF. */
#include "sql/parse/grammar.h"

static ast_expr *parse_instant(parser *self)
{
    return parse_operand(self, BINDS_LIKE);
}

static void parse_ends(parser *self, const char *between_them, ast_times *out)
{
    out->from = parse_instant(self);
    parser_expect(self, between_them);
    out->to = parse_instant(self);
}

static void parse_times(parser *self, int position, const char *axis, ast_times *out)
{
    if (out->kind != AST_TIMES_NOW)
        parser_fail(self, position, SQLSTATE_SYNTAX, "FOR %s is given twice", axis);
    out->position = position;
    if (parser_accept(self, "as of")) {
        out->kind = AST_TIMES_AS_OF;
        out->from = parse_instant(self);
    } else if (parser_accept(self, "from")) {
        out->kind = AST_TIMES_FROM_TO;
        parse_ends(self, "to", out);
    } else if (parser_accept(self, "between")) {
        out->kind = AST_TIMES_BETWEEN;
        parse_ends(self, "and", out);
    } else if (parser_accept(self, "all")) {
        out->kind = AST_TIMES_ALL;
    } else {
        parser_expected(self, "AS OF, FROM, BETWEEN or ALL");
    }
}

void parse_time_clauses(parser *self, ast_from *item)
{
    for (;;) {
        const int position = parser_position(self);
        if (parser_accept(self, "for system_time"))
            parse_times(self, position, "SYSTEM_TIME", &item->system_time);
        else if (parser_accept(self, "for valid_time"))
            parse_times(self, position, "VALID_TIME", &item->valid_time);
        else
            return;
        if (item->kind != FROM_RELATION)
            parser_fail(self, position, SQLSTATE_SYNTAX,
                        "FOR SYSTEM_TIME and FOR VALID_TIME follow the name of a CTable");
    }
}

void parse_portion(parser *self, ast_write *write)
{
    const int position = parser_position(self);
    if (!parser_accept(self, "for portion of"))
        return;
    if (write->portion.kind != AST_TIMES_NOW)
        parser_fail(self, position, SQLSTATE_SYNTAX, "FOR PORTION OF is given twice");
    write->portion = (ast_times){.kind = AST_TIMES_FROM_TO, .position = position};
    parser_expect(self, "valid_time");
    parser_expect(self, "from");
    parse_ends(self, "to", &write->portion);
}

/* ALTER PARTITION, ALTER AGENT, DROP AGENT and REBALANCE. */
#include "sql/parse/ast_placement.h"
#include "sql/parse/grammar.h"

/* These names often have hyphens, so they may be strings, as in WITH (agent = 'a1'). */
static identifier parse_place(parser *self, const char *what)
{
    const int position = parser_position(self);
    if (self->current.kind == TOKEN_STRING) {
        const ast_expr *constant = parse_operand(self, BINDS_SIGN);
        if (constant->kind == AST_STRING)
            return (identifier){constant->text, position};
        parser_fail(self, position, SQLSTATE_SYNTAX, "%s is a word or a plain string", what);
    }
    const identifier name = parse_label(self, what);
    if (parser_at(self, "-") || parser_at(self, "."))
        parser_fail(self, position, SQLSTATE_SYNTAX,
                    "a name with a hyphen or a dot needs quotes, as in 'shard-0-of-4'");
    return name;
}

bool parse_placement(parser *self, statement *out)
{
    ast_placement found;
    bool is_conditional = false;
    if (parser_accept(self, "alter partition")) {
        found = (ast_placement){.verb = PLACEMENT_MOVE, .tag = "ALTER PARTITION"};
        found.partition = parse_place(self, "a partition's name");
        parser_expect(self, "move to");
        found.agent = parse_place(self, "an agent's name");
    } else if (parser_accept(self, "alter agent")) {
        found = (ast_placement){.verb = PLACEMENT_DRAIN, .tag = "ALTER AGENT"};
        found.agent = parse_place(self, "an agent's name");
        if (parser_accept(self, "resume"))
            found.verb = PLACEMENT_RESUME;
        else if (!parser_accept(self, "drain"))
            parser_expected(self, "DRAIN or RESUME");
    } else if (parser_accept(self, "drop agent")) {
        found = (ast_placement){.verb = PLACEMENT_DROP_AGENT, .tag = "DROP AGENT"};
        is_conditional = parser_accept(self, "if exists");
        found.agent = parse_place(self, "an agent's name");
    } else if (parser_accept(self, "rebalance")) {
        found = (ast_placement){.verb = PLACEMENT_REBALANCE, .tag = "REBALANCE"};
    } else {
        return false;
    }
    ast_ddl *ddl = ARENA_NEW(self->memory, ast_ddl);
    *ddl = (ast_ddl){.kind = DDL_PLACEMENT,
                     .conditional = is_conditional,
                     .placement = arena_copy(self->memory, &found, sizeof found)};
    *out = (statement){.kind = STATEMENT_DDL, .ddl = ddl};
    return true;
}

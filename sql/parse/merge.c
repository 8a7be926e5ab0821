/* The MERGE that a trigger runs for each event. */
#include "sql/parse/grammar.h"

static void parse_merge_insert(parser *self, ast_write *write)
{
    if (parser_at(self, "("))
        write->columns = parse_column_names(self);
    if (!write->columns.count && parser_accept(self, "default values"))
        return;
    if (!parser_at(self, "values"))
        parser_expected(self, "VALUES");
    write->rows = parse_query(self);
    if (write->rows->values.count != 1)
        parser_fail(self, write->rows->position, SQLSTATE_SYNTAX,
                    "MERGE inserts one row at a time");
}

static ast_merge_clause parse_merge_clause(parser *self)
{
    ast_merge_clause clause = {.position = parser_position(self)};
    clause.is_matched = !parser_accept(self, "not");
    parser_expect(self, "matched");
    if (parser_at(self, "by source"))
        parser_unsupported(self, "NOT MATCHED BY SOURCE", "a stream has no last event");
    if (parser_accept(self, "and"))
        clause.condition = parse_expression(self);
    parser_expect(self, "then");
    if (clause.is_matched && parser_accept(self, "update set")) {
        clause.action = MERGE_UPDATE;
        parse_assignments(self, &clause.write);
    } else if (clause.is_matched && parser_accept(self, "delete")) {
        clause.action = MERGE_DELETE;
    } else if (!clause.is_matched && parser_accept(self, "insert")) {
        clause.action = MERGE_INSERT;
        parse_merge_insert(self, &clause.write);
    } else if (!parser_accept(self, "do nothing")) {
        parser_expected(self, clause.is_matched ? "UPDATE SET, DELETE or DO NOTHING"
                                                : "INSERT or DO NOTHING");
    }
    return clause;
}

ast_merge *parse_merge(parser *self)
{
    ast_merge *merge = ARENA_NEW(self->memory, ast_merge);
    parser_expect(self, "into");
    merge->target = parse_relation_name(self);
    merge->target_alias = parse_alias(self);
    parser_expect(self, "using");
    if (parser_at(self, "("))
        parser_unsupported(self, "MERGE ... USING a subquery",
                           "make it a stream with CREATE STREAM ... AS");
    merge->source = parse_relation_name(self);
    merge->source_alias = parse_alias(self);
    parser_expect(self, "on");
    merge->on = parse_expression(self);
    parser_expect(self, "when");
    bool is_settled[2] = {false, false};
    do {
        const ast_merge_clause clause = parse_merge_clause(self);
        if (is_settled[clause.is_matched])
            parser_fail(self, clause.position, SQLSTATE_SYNTAX,
                        "this WHEN is never reached, as one before it has no condition");
        is_settled[clause.is_matched] = !clause.condition;
        ARENA_PUSH(self->memory, merge->clauses, clause);
    } while (parser_accept(self, "when"));
    return merge;
}

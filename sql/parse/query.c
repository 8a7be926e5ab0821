/* SELECT, VALUES and TABLE. */
#include "sql/parse/grammar.h"

static const refusal refused_groupings[] = {
    {"rollup (", "ROLLUP", NULL},
    {"cube (", "CUBE", NULL},
    {"grouping sets", NULL, NULL},
    {"( )", "an empty grouping set", "leave GROUP BY out"},
    {0},
};

static const refusal refused_clauses[] = {
    {"union", NULL, NULL},
    {"intersect", NULL, NULL},
    {"except", NULL, NULL},
    {"window", "a WINDOW clause", NULL},
    {"into", "SELECT INTO", "use CREATE CTABLE ... AS"},
    {"for update", NULL, NULL},
    {"for no key update", NULL, NULL},
    {"for share", NULL, NULL},
    {"for key share", NULL, NULL},
    {"with ties", NULL, NULL},
    {0},
};

bool parser_at_query(const parser *self)
{
    return parser_at(self, "select") || parser_at(self, "values") || parser_at(self, "table") ||
           parser_at(self, "with");
}

static void add_star(parser *self, ast_select *query, int position)
{
    ast_target star = {.value = node_new(self, AST_STAR, position, NULL)};
    ARENA_PUSH(self->memory, query->targets, star);
}

static void parse_targets(parser *self, ast_select *query)
{
    do {
        int position = parser_position(self);
        if (query->targets.count == MAX_COLUMNS)
            parser_fail(self, position, SQLSTATE_LIMIT, "a query can have at most %d columns",
                        MAX_COLUMNS);
        if (parser_accept(self, "*")) {
            add_star(self, query, position);
            continue;
        }
        ast_target target = {.value = parse_expression(self)};
        if (target.value->kind != AST_STAR)
            target.alias = parse_alias(self);
        ARENA_PUSH(self->memory, query->targets, target);
    } while (parser_accept(self, ","));
}

static void parse_group_by(parser *self, ast_select *query)
{
    parser_expect(self, "by");
    do {
        parser_refuse(self, refused_groupings);
        ast_expr *key = parse_expression(self);
        ARENA_PUSH(self->memory, query->group_by, key);
    } while (parser_accept(self, ","));
}

static void parse_select(parser *self, ast_select *query)
{
    if (parser_accept(self, "distinct on")) {
        parser_expect(self, "(");
        query->distinct_on = parse_expression_list(self);
        parser_expect(self, ")");
    } else if (!parser_accept(self, "all")) {
        query->distinct = parser_accept(self, "distinct");
    }
    parse_targets(self, query);
    if (parser_accept(self, "from"))
        query->from = parse_from(self);
    if (parser_accept(self, "where"))
        query->where = parse_expression(self);
    if (parser_accept(self, "group"))
        parse_group_by(self, query);
    if (parser_accept(self, "having"))
        query->having = parse_expression(self);
}

static void parse_values(parser *self, ast_select *query)
{
    do {
        int position = parser_position(self);
        ast_expr_list row = {0};
        parser_expect(self, "(");
        do {
            ast_expr *cell = parse_expression_or_default(self);
            ARENA_PUSH(self->memory, row, cell);
        } while (parser_accept(self, ","));
        parser_expect(self, ")");
        if (row.count > MAX_COLUMNS)
            parser_fail(self, position, SQLSTATE_LIMIT, "a row can have at most %d columns",
                        MAX_COLUMNS);
        if (query->values.count && row.count != query->values.items[0].count)
            parser_fail(self, position, SQLSTATE_SYNTAX,
                        "VALUES lists must all be the same length: this has %zu, and the first %zu",
                        row.count, query->values.items[0].count);
        ARENA_PUSH(self->memory, query->values, row);
    } while (parser_accept(self, ","));
}

static void parse_table(parser *self, ast_select *query)
{
    identifier name = parse_relation_name(self);
    add_star(self, query, name.position);
    query->from = ARENA_NEW(self->memory, ast_from);
    *query->from = (ast_from){.kind = FROM_RELATION, .position = name.position, .name = name.name};
}

ast_order parse_order_key(parser *self)
{
    ast_order key = {.value = parse_expression(self)};
    key.descending = !parser_accept(self, "asc") && parser_accept(self, "desc");
    key.nulls_first = parser_accept(self, "nulls first") ||
                      (!parser_accept(self, "nulls last") && key.descending);
    return key;
}

static void parse_order_by(parser *self, ast_select *query)
{
    parser_expect(self, "by");
    do
        ARENA_PUSH(self->memory, query->order_by, parse_order_key(self));
    while (parser_accept(self, ","));
}

static void parse_since(parser *self, ast_select *query)
{
    if (parser_accept(self, "start")) {
        query->since = AST_SINCE_START;
    } else if (!parser_at(self, "now (") && parser_accept(self, "now")) {
        query->since = AST_SINCE_NOW;
    } else {
        if (self->current.kind == TOKEN_END)
            parser_expected(self, "START, NOW or a time");
        query->since = AST_SINCE_TIME;
        query->since_time = parse_expression(self);
    }
}

static bool accept_rows(parser *self)
{
    return parser_accept(self, "rows") || parser_accept(self, "row");
}

static void parse_fetch(parser *self, ast_select *query)
{
    if (!parser_accept(self, "next"))
        parser_expect(self, "first");
    if (accept_rows(self)) {
        query->limit = node_new(self, AST_NUMBER, parser_position(self), "1");
    } else {
        query->limit = parse_expression(self);
        if (!accept_rows(self))
            parser_expected(self, "ROWS");
    }
    parser_refuse(self, refused_clauses);
    parser_expect(self, "only");
}

/* These may come in any order, but each only once. */
static bool parse_last_clause(parser *self, ast_select *query)
{
    if (!query->since && parser_accept(self, "since")) {
        parse_since(self, query);
    } else if (!query->emit_changes && parser_accept(self, "emit")) {
        parser_expect(self, "changes");
        query->emit_changes = true;
    } else if (!query->limit && parser_accept(self, "limit")) {
        query->limit = parser_accept(self, "all") ? NULL : parse_expression(self);
    } else if (!query->limit && parser_accept(self, "fetch")) {
        parse_fetch(self, query);
    } else if (!query->offset && parser_accept(self, "offset")) {
        query->offset = parse_expression(self);
        accept_rows(self);
    } else {
        return false;
    }
    return true;
}

ast_select *parse_query(parser *self)
{
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    query->position = parser_position(self);
    if (parser_at(self, "with"))
        parser_unsupported(self, "WITH", "use a subquery in FROM");
    if (!parser_descend(self))
        return query;
    if (parser_accept(self, "select")) {
        parse_select(self, query);
    } else if (parser_accept(self, "values")) {
        parse_values(self, query);
    } else if (parser_accept(self, "table")) {
        parse_table(self, query);
    } else if (parser_accept(self, "(")) {
        query = parse_query(self);
        parser_expect(self, ")");
    } else {
        parser_expected(self, "SELECT, VALUES or TABLE");
    }
    /* As in PostgreSQL, clauses after the parenthesis belong to the query inside it. */
    if (!query->order_by.count && parser_accept(self, "order"))
        parse_order_by(self, query);
    while (parse_last_clause(self, query))
        continue;
    parser_refuse(self, refused_clauses);
    parser_ascend(self);
    return query;
}

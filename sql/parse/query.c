/* SELECT, VALUES and TABLE, the set operations that join them, and WITH. */
#include "sql/parse/grammar.h"

#define MAX_WITH_QUERIES 1000

static const refusal refused_groupings[] = {
    {"rollup (", "ROLLUP", NULL},
    {"cube (", "CUBE", NULL},
    {"grouping sets", NULL, NULL},
    {"( )", "an empty grouping set", "leave GROUP BY out"},
    {0},
};

static const refusal refused_clauses[] = {
    {"into", "SELECT INTO", "use CREATE CTABLE ... AS"},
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

void parse_targets(parser *self, ast_select *query)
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
    parse_into(self);
    const bool only_counts =
        query->position == self->exists_position || query->position == self->perform_position;
    if (only_counts && parser_at(self, "from"))
        ARENA_PUSH(self->memory, query->targets,
                   (ast_target){.value = node_new(self, AST_NUMBER, query->position, "1")});
    else
        parse_targets(self, query);
    parse_into(self);
    if (parser_accept(self, "from"))
        query->from = parse_from(self);
    parse_into(self);
    if (parser_accept(self, "where"))
        query->where = parse_expression(self);
    parse_into(self);
    if (parser_accept(self, "group"))
        parse_group_by(self, query);
    if (parser_accept(self, "having"))
        query->having = parse_expression(self);
    parse_window_clause(self, query);
    parse_into(self);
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

/* Nothing is locked, so there is never a wait or a row to skip. */
static bool parse_locking(parser *self)
{
    if (!parser_accept(self, "for update") && !parser_accept(self, "for no key update") &&
        !parser_accept(self, "for share") && !parser_accept(self, "for key share"))
        return false;
    self->is_for_update = true;
    if (parser_accept(self, "of")) {
        do
            parse_name(self, "the name of a table");
        while (parser_accept(self, ","));
    }
    if (!parser_accept(self, "nowait"))
        parser_accept(self, "skip locked");
    return true;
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

static ast_select *parse_simple_query(parser *self)
{
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    query->position = parser_position(self);
    const bool is_performed = query->position == self->perform_position;
    if (parser_accept(self, is_performed ? "perform" : "select")) {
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
    return query;
}

/* Reads the operator, and leaves the right operand to the caller. Like a join, each makes the tree
 * a level taller. */
static ast_select *parse_set_operator(parser *self, ast_set_kind kind, ast_select *left)
{
    ast_set *set = ARENA_NEW(self->memory, ast_set);
    *set = (ast_set){.kind = kind, .position = parser_position(self), .left = left};
    if (++self->joins > self->max_nesting)
        parser_fail(self, set->position, SQLSTATE_LIMIT,
                    "the statement has more joins and set operations than max_nesting (%d) allows",
                    self->max_nesting);
    parser_advance(self);
    set->all = !parser_accept(self, "distinct") && parser_accept(self, "all");
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    *query = (ast_select){.position = left->position, .set = set};
    return query;
}

static ast_select *parse_intersections(parser *self)
{
    ast_select *query = parse_simple_query(self);
    while (parser_at(self, "intersect")) {
        query = parse_set_operator(self, AST_INTERSECT, query);
        query->set->right = parse_simple_query(self);
    }
    return query;
}

static bool at_set_operator(const parser *self)
{
    return parser_at(self, "union") || parser_at(self, "except") || parser_at(self, "intersect");
}

bool parser_at_whole_query(const parser *self)
{
    error ignored;
    parser ahead = *self;
    ahead.err = &ignored;
    int depth = 0;
    while (depth <= self->max_nesting && parser_accept(&ahead, "("))
        depth++;
    if (!parser_at_query(&ahead))
        return false;
    /* Only what continues a query may follow each of the opening parentheses' partners. */
    for (int open = depth; depth > 0 && ahead.current.kind != TOKEN_END;) {
        open += parser_at(&ahead, "(") - parser_at(&ahead, ")");
        parser_advance(&ahead);
        if (open >= depth)
            continue;
        depth = open;
        if (!at_set_operator(&ahead) && !parser_at(&ahead, ")") && !parser_at(&ahead, "order") &&
            !parser_at(&ahead, "limit") && !parser_at(&ahead, "offset") &&
            !parser_at(&ahead, "fetch"))
            return false;
    }
    return true;
}

static ast_select *parse_unions(parser *self)
{
    ast_select *query = parse_intersections(self);
    while (at_set_operator(self)) {
        query = parse_set_operator(self, parser_at(self, "union") ? AST_UNION : AST_EXCEPT, query);
        query->set->right = parse_intersections(self);
    }
    return query;
}

static ast_with parse_named_query(parser *self)
{
    static const refusal refused_writes[] = {
        {"insert into", "a write inside WITH", NULL},
        {"update", "a write inside WITH", NULL},
        {"delete from", "a write inside WITH", NULL},
        {0},
    };
    ast_with named = {.name = parse_name(self, "a name for the query")};
    if (parser_at(self, "("))
        named.columns = parse_column_names(self);
    parser_expect(self, "as");
    if (!parser_accept(self, "materialized"))
        parser_accept(self, "not materialized");
    const size_t start = self->current.start;
    parser_expect(self, "(");
    parser_refuse(self, refused_writes);
    named.query = parse_query(self);
    parser_expect(self, ")");
    named.bytes = self->failed ? 0 : self->previous_end - start;
    return named;
}

ast_with_list parse_with(parser *self)
{
    ast_with_list queries = {0};
    if (!parser_accept(self, "with") || !parser_descend(self))
        return queries;
    bool may_recur = !parser_at(self, "recursive as") && parser_accept(self, "recursive");
    do {
        ast_with named = parse_named_query(self);
        named.may_recur = may_recur;
        if (queries.count == MAX_WITH_QUERIES)
            parser_fail(self, named.name.position, SQLSTATE_LIMIT,
                        "a WITH can name at most %d queries", MAX_WITH_QUERIES);
        VECTOR_EACH (earlier, queries)
            if (!self->failed && strcmp(earlier->name.name, named.name.name) == 0)
                parser_fail(self, named.name.position, SQLSTATE_DUPLICATE_ALIAS,
                            "WITH query name \"%s\" is given more than once", named.name.name);
        ARENA_PUSH(self->memory, queries, named);
    } while (parser_accept(self, ","));
    parser_ascend(self);
    return queries;
}

ast_select *parse_query_after(parser *self, ast_with_list with)
{
    if (!parser_descend(self))
        return ARENA_NEW(self->memory, ast_select);
    ast_select *query = parse_unions(self);
    /* As in PostgreSQL, clauses around a parenthesis belong to the query inside it. */
    if (with.count && query->with.count)
        parser_fail(self, query->position, SQLSTATE_SYNTAX, "a query can have only one WITH");
    if (with.count)
        query->with = with;
    if (!query->order_by.count && parser_accept(self, "order"))
        parse_order_by(self, query);
    parse_into(self);
    while (parse_last_clause(self, query) || parse_locking(self))
        continue;
    parse_into(self);
    if (at_set_operator(self))
        parser_fail(self, parser_position(self), SQLSTATE_SYNTAX,
                    "ORDER BY, LIMIT, SINCE and EMIT CHANGES come after the last query of a set "
                    "operation; to sort or limit one of its queries, put that in parentheses");
    parser_refuse(self, refused_clauses);
    parser_ascend(self);
    return query;
}

ast_select *parse_query(parser *self)
{
    return parse_query_after(self, parse_with(self));
}

/* The FROM clause. */
#include "sql/parse/grammar.h"

static const refusal refused_items[] = {
    {"lateral (", "a LATERAL subquery", NULL},
    {"table (", "TABLE(...)", "write FROM TUMBLE(stream, column, size) without it"},
    {0},
};

static const refusal refused_after_items[] = {
    {"tablesample", NULL, NULL},
    {0},
};

static const struct {
    const char *phrase;
    ast_join_kind kind;
} join_phrases[] = {
    {"join", AST_INNER},      {"inner", AST_INNER},       {"left outer", AST_LEFT},
    {"left", AST_LEFT},       {"right outer", AST_RIGHT}, {"right", AST_RIGHT},
    {"full outer", AST_FULL}, {"full", AST_FULL},         {"cross", AST_CROSS},
};

static ast_from *parse_joins(parser *self);

static ast_from *from_new(parser *self, ast_from_kind kind)
{
    ast_from *item = ARENA_NEW(self->memory, ast_from);
    item->kind = kind;
    item->position = parser_position(self);
    return item;
}

static void parse_argument(parser *self, ast_from *call)
{
    if (strcmp(parser_peek(self).spelling, "=>") == 0) {
        ast_assignment named = {.name = parse_label(self, "an argument's name")};
        parser_advance(self);
        named.value = parse_expression(self);
        ARENA_PUSH(self->memory, call->named_args, named);
        return;
    }
    if (call->named_args.count)
        parser_expected(self, "a named argument, since one came before");
    ast_expr *argument = parse_expression(self);
    ARENA_PUSH(self->memory, call->args, argument);
}

/* How many of a function's first arguments are relations. Any other function takes only values. */
static const struct {
    const char *name;
    int sources;
} relation_functions[] = {
    {"retained", 1}, {"tumble", 1},   {"hop", 1},       {"cumulate", 1},   {"session", 1},
    {"bsort", 1},    {"resample", 2}, {"on_change", 1}, {"on_silence", 1},
};

static int sources_of(const char *function_name)
{
    for (size_t i = 0; i < COUNT_OF(relation_functions); i++)
        if (strcmp(function_name, relation_functions[i].name) == 0)
            return relation_functions[i].sources;
    return 0;
}

static ast_from *parse_parenthesised(parser *self);
static ast_from *parse_source(parser *self);

/* As in the standard, several expressions to partition by stand in parentheses. */
static ast_from *parse_relation_argument(parser *self)
{
    parser_accept(self, "table");
    ast_from *source = parser_at(self, "(") ? parse_parenthesised(self) : parse_source(self);
    if (parser_accept(self, "as"))
        source->alias = parse_name(self, "an alias").name;
    if (!parser_accept(self, "partition by"))
        return source;
    bool is_list = parser_accept(self, "(");
    do {
        ast_expr *key = parse_expression(self);
        ARENA_PUSH(self->memory, source->partition_by, key);
    } while (is_list && parser_accept(self, ","));
    if (is_list)
        parser_expect(self, ")");
    return source;
}

/* Functions have one namespace, whichever system schema is named. */
static void skip_function_schema(parser *self)
{
    error reported_when_reached;
    parser ahead = *self;
    ahead.err = &reported_when_reached;
    if ((parser_accept_catalog(&ahead) || parser_accept(&ahead, "information_schema .")) &&
        strcmp(parser_peek(&ahead).spelling, "(") == 0) {
        parser_advance(self);
        parser_advance(self);
    }
}

/* A relation or a function. */
static ast_from *parse_source(parser *self)
{
    parser_refuse(self, refused_items);
    /* A function may read the items before it, with or without this word. */
    bool is_lateral = parser_accept(self, "lateral");
    ast_from *item = from_new(self, FROM_RELATION);
    skip_function_schema(self);
    item->name = parse_relation_name(self).name;
    if (is_lateral && !parser_at(self, "("))
        parser_expected(self, "a function's arguments");
    if (!parser_accept(self, "(") || !parser_descend(self)) {
        parse_time_clauses(self, item);
        return item;
    }
    item->kind = FROM_FUNCTION;
    int sources = sources_of(item->name);
    if (sources > 0)
        item->source = parse_relation_argument(self);
    else if (!parser_at(self, ")"))
        parse_argument(self, item);
    if (sources > 1) {
        parser_expect(self, ",");
        item->second_source = parse_relation_argument(self);
    }
    while (parser_accept(self, ","))
        parse_argument(self, item);
    parser_expect(self, ")");
    item->with_ordinality = sources == 0 && parser_accept(self, "with ordinality");
    parser_ascend(self);
    return item;
}

static ast_from *parse_parenthesised(parser *self)
{
    ast_from *item = from_new(self, FROM_SUBQUERY);
    parser_expect(self, "(");
    if (parser_at_whole_query(self))
        item->subquery = parse_query(self);
    else
        item = parse_joins(self);
    parser_expect(self, ")");
    return item;
}

/* The word is not reserved, so only before a join is it no alias. */
static bool at_asof(parser *self)
{
    return parser_at(self, "asof join") || parser_at(self, "asof inner") ||
           parser_at(self, "asof left") || parser_at(self, "asof right") ||
           parser_at(self, "asof full");
}

static ast_from *parse_item_alias(parser *self, ast_from *item)
{
    parse_time_clauses(self, item);
    parser_refuse(self, refused_after_items);
    int position = parser_position(self);
    const char *alias =
        parser_at(self, "match_recognize (") || at_asof(self) ? NULL : parse_alias(self);
    if (!alias)
        return item;
    if (item->kind == FROM_JOIN || item->alias)
        parser_fail(self, position, SQLSTATE_UNSUPPORTED,
                    "an alias for a join is not supported in this version; use a subquery");
    item->alias = alias;
    if (parser_at(self, "("))
        item->column_aliases = parse_column_names(self);
    parse_time_clauses(self, item);
    parser_refuse(self, refused_after_items);
    return item;
}

static ast_from *parse_item(parser *self)
{
    parser_accept(self, "only");
    ast_from *item = parser_at(self, "(") ? parse_parenthesised(self) : parse_source(self);
    ast_from *matches = parse_match_recognize(self, parse_item_alias(self, item));
    return matches == item ? item : parse_item_alias(self, matches);
}

/* Each join makes the tree a level taller, so those of the whole statement are counted. */
static ast_from *join_new(parser *self, int position, ast_join_kind kind, ast_from *left)
{
    if (++self->joins > self->max_nesting)
        parser_fail(self, position, SQLSTATE_LIMIT,
                    "the statement has more joins than max_nesting (%d) allows", self->max_nesting);
    ast_from *join = from_new(self, FROM_JOIN);
    join->position = position;
    join->join = kind;
    join->left = left;
    return join;
}

static bool accept_join(parser *self, ast_join_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(join_phrases); i++) {
        if (!parser_accept(self, join_phrases[i].phrase))
            continue;
        if (strcmp(join_phrases[i].phrase, "join") != 0)
            parser_expect(self, "join");
        *kind = join_phrases[i].kind;
        return true;
    }
    return false;
}

static void parse_join_condition(parser *self, ast_from *join)
{
    if (parser_accept(self, "on"))
        join->on = parse_expression(self);
    else if (parser_accept(self, "using"))
        join->using_columns = parse_column_names(self);
    else
        parser_expected(self, "ON or USING");
}

static ast_from *parse_joins(parser *self)
{
    if (!parser_descend(self))
        return from_new(self, FROM_RELATION);
    ast_from *left = parse_item(self);
    for (;;) {
        int position = parser_position(self);
        bool asof = at_asof(self) && parser_accept(self, "asof");
        bool natural = parser_accept(self, "natural");
        ast_join_kind kind;
        if ((natural && parser_at(self, "cross")) || !accept_join(self, &kind)) {
            if (natural)
                parser_expected(self, "JOIN");
            break;
        }
        left = join_new(self, position, kind, left);
        left->natural = natural;
        left->asof = asof;
        /* In a JOIN b JOIN c ON x ON y, the first condition belongs to the second join. */
        bool has_condition = !natural && kind != AST_CROSS;
        left->right = has_condition ? parse_joins(self) : parse_item(self);
        if (has_condition)
            parse_join_condition(self, left);
    }
    parser_ascend(self);
    return left;
}

ast_from *parse_from(parser *self)
{
    ast_from *left = parse_joins(self);
    while (parser_accept(self, ",")) {
        left = join_new(self, parser_position(self), AST_CROSS, left);
        left->right = parse_joins(self);
    }
    return left;
}

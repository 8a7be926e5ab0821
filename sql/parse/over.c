/* OVER and the WINDOW clause. */
#include "sql/parse/ast_over.h"
#include "sql/parse/grammar.h"

static const refusal refused_in_frames[] = {
    {"groups", "a GROUPS frame", "use ROWS or RANGE"},
    {"exclude", "EXCLUDE in a frame", NULL},
    {0},
};

static ast_window *window_new(parser *self)
{
    ast_window *window = ARENA_NEW(self->memory, ast_window);
    window->position = parser_position(self);
    window->start.kind = AST_UNBOUNDED_PRECEDING;
    window->end.kind = AST_CURRENT_ROW;
    return window;
}

static ast_bound parse_bound(parser *self)
{
    if (parser_accept(self, "unbounded preceding"))
        return (ast_bound){.kind = AST_UNBOUNDED_PRECEDING};
    if (parser_accept(self, "unbounded following"))
        return (ast_bound){.kind = AST_UNBOUNDED_FOLLOWING};
    if (parser_accept(self, "current row"))
        return (ast_bound){.kind = AST_CURRENT_ROW};
    ast_bound bound = {AST_PRECEDING, parse_expression(self)};
    if (parser_accept(self, "following"))
        bound.kind = AST_FOLLOWING;
    else if (!parser_accept(self, "preceding"))
        parser_expected(self, "PRECEDING or FOLLOWING");
    return bound;
}

static void parse_frame(parser *self, ast_window *window)
{
    int position = parser_position(self);
    window->counts_rows = parser_accept(self, "rows");
    window->has_frame = window->counts_rows || parser_accept(self, "range");
    if (!window->has_frame)
        return;
    bool has_end = parser_accept(self, "between");
    window->start = parse_bound(self);
    if (has_end) {
        parser_expect(self, "and");
        window->end = parse_bound(self);
    }
    parser_accept(self, "exclude no others");
    const char *fault = NULL;
    if (window->start.kind == AST_UNBOUNDED_FOLLOWING)
        fault = "a frame cannot start at UNBOUNDED FOLLOWING";
    else if (window->end.kind == AST_UNBOUNDED_PRECEDING)
        fault = "a frame cannot end at UNBOUNDED PRECEDING";
    else if (window->end.kind < window->start.kind)
        fault = "this frame ends before it starts; write the earlier bound first, after BETWEEN";
    if (fault)
        parser_fail(self, position, SQLSTATE_WINDOWING, "%s", fault);
}

static ast_window *parse_definition(parser *self)
{
    ast_window *window = window_new(self);
    parser_expect(self, "(");
    if (parser_at_name(self) && !parser_at(self, "partition") && !parser_at(self, "rows") &&
        !parser_at(self, "range") && !parser_at(self, "groups"))
        window->base = parse_name(self, "a window's name");
    if (parser_accept(self, "partition")) {
        parser_expect(self, "by");
        window->partition_by = parse_expression_list(self);
    }
    if (parser_accept(self, "order")) {
        parser_expect(self, "by");
        do
            ARENA_PUSH(self->memory, window->order_by, parse_order_key(self));
        while (parser_accept(self, ","));
    }
    parse_frame(self, window);
    parser_refuse(self, refused_in_frames);
    parser_expect(self, ")");
    return window;
}

/* The window's expressions count toward the call's limits as arguments would. */
static void weigh(parser *self, ast_expr *call, ast_expr *part)
{
    if (!part)
        return;
    node_add(self, call, part);
    call->args.count--;
}

void parse_over(parser *self, ast_expr *call)
{
    if (!parser_accept(self, "over"))
        return;
    if (!parser_at(self, "(")) {
        call->over = window_new(self);
        call->over->base = parse_name(self, "a window's name, or its definition in parentheses");
        call->over->is_bare = true;
        return;
    }
    call->over = parse_definition(self);
    VECTOR_EACH (key, call->over->partition_by)
        weigh(self, call, *key);
    VECTOR_EACH (key, call->over->order_by)
        weigh(self, call, key->value);
    weigh(self, call, call->over->start.offset);
    weigh(self, call, call->over->end.offset);
}

void parse_window_clause(parser *self, ast_select *query)
{
    if (!parser_accept(self, "window"))
        return;
    do {
        identifier name = parse_name(self, "a window's name");
        if (query->windows.count == MAX_COLUMNS)
            parser_fail(self, name.position, SQLSTATE_LIMIT, "a query can name at most %d windows",
                        MAX_COLUMNS);
        parser_expect(self, "as");
        ast_window *window = parse_definition(self);
        window->name = name;
        ARENA_PUSH(self->memory, query->windows, window);
    } while (parser_accept(self, ","));
}

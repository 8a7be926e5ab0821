#include "sql/plan/special/bind_over.h"

#include "base/suggest.h"
#include "sql/plan/aggregates.h"
#include "sql/plan/nodes.h"
#include "sql/plan/special/over_frames.h"
#include "sql/plan/terms.h"

#define SQLSTATE_BAD_NTILE "22014"
#define SQLSTATE_BAD_NTH_VALUE "22016"

/* Each is a stage that holds every row. */
#define MAX_WINDOWS 64
#define MAX_WINDOW_CALLS MAX_COLUMNS
/* The slot of call c of window w is FIRST_SLOT + w * MAX_WINDOW_CALLS + c. */
#define FIRST_SLOT UINT32_C(0x0ee00000)

typedef struct {
    over_settings *settings;
    expr_list operands;
    int position;
} bound_window;

struct windowing {
    window_list named;
    VECTOR(bound_window) windows;
    size_t calls, operands;
};

/* One call, while it is bound. */
typedef struct {
    const ast_expr *syntax;
    expr_list args;
    over_call call;
    const expr *argument, *fallback;
    bool is_null; /* whatever the rows are */
} call_parts;

typedef enum { READS_FRAME, READS_EARLIER, READS_PARTITION, READS_BEHIND, READS_AHEAD } reach;

typedef struct {
    const char *name;
    over_function function;
    reach reads;
    type_id type; /* TYPE_UNKNOWN for that of the first argument */
    uint32_t least_args, most_args;
    const char *usage;
} window_function;

static const window_function functions[] = {
    {"row_number", OVER_ROW_NUMBER, READS_EARLIER, TYPE_BIGINT, 0, 0, ""},
    {"rank", OVER_RANK, READS_EARLIER, TYPE_BIGINT, 0, 0, ""},
    {"dense_rank", OVER_DENSE_RANK, READS_EARLIER, TYPE_BIGINT, 0, 0, ""},
    {"percent_rank", OVER_PERCENT_RANK, READS_PARTITION, TYPE_DOUBLE, 0, 0, ""},
    {"cume_dist", OVER_CUME_DIST, READS_PARTITION, TYPE_DOUBLE, 0, 0, ""},
    {"ntile", OVER_NTILE, READS_PARTITION, TYPE_INTEGER, 1, 1, "buckets"},
    {"lag", OVER_NTH_VALUE, READS_BEHIND, TYPE_UNKNOWN, 1, 3, "value [, offset [, default]]"},
    {"lead", OVER_NTH_VALUE, READS_AHEAD, TYPE_UNKNOWN, 1, 3, "value [, offset [, default]]"},
    {"first_value", OVER_NTH_VALUE, READS_FRAME, TYPE_UNKNOWN, 1, 1, "value"},
    {"last_value", OVER_LAST_VALUE, READS_FRAME, TYPE_UNKNOWN, 1, 1, "value"},
    {"nth_value", OVER_NTH_VALUE, READS_FRAME, TYPE_UNKNOWN, 2, 2, "value, n"},
};

static const window_function *find_function(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

bool windowing_knows(const char *name)
{
    return find_function(name);
}

windowing *windowing_new(planner *self, const ast_select *select)
{
    windowing *made = ARENA_NEW(self->memory, windowing);
    VECTOR_EACH (syntax, select->windows) {
        ast_window window = **syntax;
        VECTOR_EACH (other, made->named)
            if (strcmp(other->name.name, window.name.name) == 0)
                return refuse(self, window.name.position, SQLSTATE_WINDOWING,
                              "window \"%s\" is already defined", window.name.name);
        if (!window_inherit(self, &made->named, &window))
            return NULL;
        ARENA_PUSH(self->memory, made->named, window);
    }
    return made;
}

/* The offset of lag or lead, or the number of ntile or nth_value. */
static bool bind_number(planner *self, call_parts *parts, size_t at, int64_t *number)
{
    const ast_expr *syntax = parts->syntax->args.items[at];
    const expr *given =
        bind_cast(self, parts->args.items[at], TYPE(TYPE_BIGINT), CAST_IMPLICIT, syntax->position);
    if (!given)
        return false;
    if (given->kind != EXPR_CONSTANT)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "this argument of %s must be a constant", parts->call.name);
    parts->is_null = given->constant.is_null;
    if (!parts->is_null)
        *number = MAX(MIN(given->constant.as_int, OVER_MAX_ROWS), -OVER_MAX_ROWS);
    return true;
}

static bool bind_value(planner *self, call_parts *parts)
{
    int position = parts->syntax->position;
    bool has_fallback = parts->args.count == 3;
    const expr *members[] = {parts->args.items[0], parts->args.items[has_fallback ? 2 : 0]};
    sql_type *type = &parts->call.type;
    if (!expr_common_type(members, COUNT_OF(members), parts->call.name, type, self->err))
        return planner_failed_at(self, position);
    *type = TYPE(type->id == TYPE_UNKNOWN ? TYPE_TEXT : type->id);
    parts->argument = bind_cast(self, members[0], *type, CAST_IMPLICIT, position);
    if (has_fallback && parts->argument)
        parts->fallback = bind_cast(self, members[1], *type, CAST_IMPLICIT,
                                    parts->syntax->args.items[2]->position);
    return parts->argument && (parts->fallback || !has_fallback);
}

static bool bind_function(planner *self, const window_function *kind, call_parts *parts)
{
    const ast_expr *syntax = parts->syntax;
    over_call *call = &parts->call;
    if (syntax->filter)
        return refuse(self, syntax->filter->position, SQLSTATE_UNSUPPORTED,
                      "FILTER is for aggregates, and %s is not one", kind->name);
    if (parts->args.count < kind->least_args || parts->args.count > kind->most_args)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION, "write this call as %s(%s)",
                      kind->name, kind->usage);
    call->name = kind->name;
    call->function = kind->function;
    call->type = TYPE(kind->type);
    if (kind->type == TYPE_UNKNOWN && !bind_value(self, parts))
        return false;
    int64_t number = 1;
    size_t number_at = kind->type == TYPE_UNKNOWN;
    if (parts->args.count > number_at && !bind_number(self, parts, number_at, &number))
        return false;
    if (kind->reads == READS_BEHIND || kind->reads == READS_AHEAD) {
        call->start = call->end = (frame_bound){
            .kind = BOUND_ROWS, .rows = kind->reads == READS_AHEAD ? number : -number};
        number = 1;
    } else if (kind->reads != READS_FRAME) {
        call->start = (frame_bound){.kind = BOUND_NONE};
        call->end = (frame_bound){.kind = kind->reads == READS_EARLIER ? BOUND_ROWS : BOUND_NONE};
    }
    call->number = number;
    return number > 0 ||
           refuse(self, syntax->args.items[number_at]->position,
                  kind->function == OVER_NTILE ? SQLSTATE_BAD_NTILE : SQLSTATE_BAD_NTH_VALUE,
                  "the argument of %s must be greater than zero", kind->name);
}

/* string_agg and jsonb_agg take their rows in the order of the window. */
static void order_as_window(planner *self, const ast_window *window, const expr *const *keys,
                            call_parts *parts)
{
    const char *name = parts->syntax->text;
    if (strcmp(name, "string_agg") != 0 && strcmp(name, "jsonb_agg") != 0)
        return;
    ast_expr *ordered = arena_copy(self->memory, parts->syntax, sizeof *ordered);
    ordered->order = window->order_by.items;
    ordered->order_count = window->order_by.count;
    for (size_t i = 0; i < window->order_by.count; i++)
        ARENA_PUSH(self->memory, parts->args, keys[i]);
    parts->syntax = ordered;
}

static bool bind_aggregate(planner *self, const clause *within, call_parts *parts)
{
    const ast_expr *syntax = parts->syntax;
    over_call *call = &parts->call;
    if (!aggregate_resolve(self, syntax, parts->args, &call->aggregate))
        return false;
    call->name = aggregate_name(call->aggregate.kind);
    call->function = OVER_AGGREGATE;
    call->type = call->aggregate.type;
    parts->argument = call->aggregate.argument;
    if (!syntax->filter)
        return true;
    clause filter = *within;
    filter.clause = "FILTER";
    const expr *taken =
        parts->argument ? parts->argument
                        : expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = true}, self->memory);
    const expr *choice[] = {bind_condition(self, &filter, syntax->filter), taken,
                            expr_constant(taken->type, VALUE_NULL, self->memory)};
    if (!choice[0])
        return false;
    parts->argument = expr_special(EXPR_CASE, choice, COUNT_OF(choice), self->memory, self->err);
    return parts->argument;
}

static bool refuse_function(planner *self, const ast_expr *syntax)
{
    suggestion near = {.typed = syntax->text};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        suggestion_offer(&near, functions[i].name);
    return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                  "OVER is given, but %s is neither a window function nor an aggregate%s",
                  syntax->text, planner_hint(self, near.best));
}

static bool bind_parts(planner *self, const clause *within, const ast_window *window,
                       const expr *const *sort_keys, call_parts *parts)
{
    const ast_expr *syntax = parts->syntax;
    const window_function *kind = find_function(syntax->text);
    if (!kind && !aggregate_is_known(syntax->text))
        return refuse_function(self, syntax);
    if (syntax->distinct || (syntax->order && (kind || !syntax->within_group)))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "a call with OVER cannot have %s among its arguments",
                      syntax->distinct ? "DISTINCT" : "ORDER BY");
    VECTOR_EACH (each, syntax->args) {
        const expr *argument = bind_expr(self, within, *each);
        if (!argument)
            return false;
        ARENA_PUSH(self->memory, parts->args, argument);
    }
    if (kind)
        return bind_function(self, kind, parts);
    order_as_window(self, window, sort_keys, parts);
    return bind_aggregate(self, within, parts);
}

static bool add_key(planner *self, const clause *within, const ast_expr *syntax,
                    bound_window *window)
{
    const expr *key =
        bind_settle(self, bind_expr(self, within, syntax), TYPE(TYPE_TEXT), syntax->position);
    if (key)
        ARENA_PUSH(self->memory, window->operands, key);
    return key;
}

static bool bind_keys(planner *self, const clause *within, const ast_window *syntax,
                      bound_window *window)
{
    over_settings *settings = window->settings = ARENA_NEW(self->memory, over_settings);
    settings->partition_keys = syntax->partition_by.count;
    settings->limit = OVER_NO_LIMIT;
    VECTOR_EACH (key, syntax->partition_by)
        if (!add_key(self, within, *key, window))
            return false;
    VECTOR_EACH (key, syntax->order_by) {
        ARENA_PUSH(self->memory, settings->order,
                   (sort_key){window->operands.count, key->descending, key->nulls_first});
        if (!add_key(self, within, key->value, window))
            return false;
    }
    return true;
}

static bool have_same_keys(const bound_window *a, const bound_window *b)
{
    const sort_key_list *order = &a->settings->order, *other = &b->settings->order;
    if (a->settings->partition_keys != b->settings->partition_keys || order->count != other->count)
        return false;
    for (size_t i = 0; i < order->count; i++)
        if (order->items[i].descending != other->items[i].descending ||
            order->items[i].nulls_first != other->items[i].nulls_first)
            return false;
    /* The new window has no operands but its keys. */
    for (size_t i = 0; i < b->operands.count; i++)
        if (!expr_equal(a->operands.items[i], b->operands.items[i]))
            return false;
    return true;
}

static uint32_t operand_for(planner *self, bound_window *window, const expr *item)
{
    if (!item)
        return OVER_NO_OPERAND;
    for (uint32_t i = 0; i < window->operands.count; i++)
        if (expr_equal(window->operands.items[i], item))
            return i;
    ARENA_PUSH(self->memory, window->operands, item);
    return window->operands.count - 1;
}

static const expr *add_call(planner *self, windowing *all, const bound_window *keys,
                            call_parts *parts)
{
    size_t at = 0;
    while (at < all->windows.count && !have_same_keys(&all->windows.items[at], keys))
        at++;
    if (at == MAX_WINDOWS || all->calls++ == MAX_WINDOW_CALLS || keys->operands.count > MAX_COLUMNS)
        return refuse(self, keys->position, SQLSTATE_TOO_MANY_COLUMNS,
                      "a query can have at most %d window function calls, over %d windows of at "
                      "most %d keys",
                      MAX_WINDOW_CALLS, MAX_WINDOWS, MAX_COLUMNS);
    if (at == all->windows.count)
        ARENA_PUSH(self->memory, all->windows, *keys);
    bound_window *window = &all->windows.items[at];
    parts->call.argument = operand_for(self, window, parts->argument);
    parts->call.fallback = operand_for(self, window, parts->fallback);
    uint32_t slot = FIRST_SLOT + at * MAX_WINDOW_CALLS + window->settings->calls.count;
    ARENA_PUSH(self->memory, window->settings->calls, parts->call);
    return expr_slot(slot, parts->call.type, self->memory);
}

static const expr *bind_windowed(planner *self, windowing *all, const clause *within,
                                 const ast_expr *syntax)
{
    ast_window window = *syntax->over;
    bound_window keys = {.position = syntax->position};
    if (!window_inherit(self, &all->named, &window) || !bind_keys(self, within, &window, &keys))
        return NULL;
    const expr *const *sort_keys =
        window.order_by.count ? keys.operands.items + window.partition_by.count : NULL;
    call_parts parts = {.syntax = syntax};
    if (!window_bind_frame(self, &window, sort_keys ? *sort_keys : NULL, &parts.call) ||
        !bind_parts(self, within, &window, sort_keys, &parts))
        return NULL;
    return parts.is_null ? expr_constant(parts.call.type, VALUE_NULL, self->memory)
                         : add_call(self, all, &keys, &parts);
}

const expr *windowing_bind_call(planner *self, const clause *within, const ast_expr *syntax)
{
    if (!syntax->over)
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                      "the window function %s needs an OVER clause", syntax->text);
    windowing *all = within->groups ? within->groups->windows : NULL;
    if (!all)
        return refuse(self, syntax->position,
                      strstr(within->clause, "aggregate") ? SQLSTATE_GROUPING : SQLSTATE_WINDOWING,
                      "window functions are not allowed in %s; compute it in a subquery in FROM",
                      within->clause);
    clause inside = *within;
    inside.clause = "another window function";
    within->groups->windows = NULL;
    const expr *result = bind_windowed(self, all, &inside, syntax);
    within->groups->windows = all;
    return result;
}

windowing *windowing_close(planner *self, grouping *groups, expr_list *columns)
{
    windowing *all = groups->windows;
    groups->windows = NULL;
    VECTOR_EACH (window, all->windows) {
        terms_append(self, columns, window->operands);
        all->operands += window->operands.count;
    }
    return all;
}

static bool is_result(const expr *item)
{
    return item->kind == EXPR_SLOT && item->index >= FIRST_SLOT &&
           item->index < FIRST_SLOT + MAX_WINDOWS * MAX_WINDOW_CALLS;
}

static bool reads_result(const expr *item)
{
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (reads_result(item->args[i]))
            return true;
    return is_result(item);
}

/* `firsts` has the column of each window's first result. */
static const expr *with_results(planner *self, const expr *item, const uint32_t *firsts)
{
    if (is_result(item)) {
        uint32_t slot = item->index - FIRST_SLOT;
        return expr_column(firsts[slot / MAX_WINDOW_CALLS] + slot % MAX_WINDOW_CALLS, item->type,
                           self->memory);
    }
    if (!reads_result(item))
        return item;
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++)
        copy->args[i] = with_results(self, item->args[i], firsts);
    return copy;
}

plan_node *windowing_finish(planner *self, const windowing *windows, const grouping *groups,
                            plan_node *input, expr_list *columns)
{
    if (!input || windows->windows.count == 0)
        return input;
    VECTOR_EACH (key, groups->keys)
        if (reads_result(*key))
            return refuse(self, groups->position, SQLSTATE_WINDOWING,
                          "window functions are not allowed in GROUP BY");
    columns->count -= windows->operands;
    const expr **next = columns->items + columns->count;
    uint32_t firsts[MAX_WINDOWS] = {0};
    for (size_t i = 0; i < windows->windows.count; i++) {
        const bound_window *window = &windows->windows.items[i];
        expr_list operands = {next, window->operands.count, window->operands.count};
        next += operands.count;
        firsts[i] = input->schema.count;
        input = over_node(self, node_operands(self, input, operands, true), operands.count,
                          window->settings, window->position);
    }
    VECTOR_EACH (item, *columns)
        *item = with_results(self, *item, firsts);
    return input;
}

/* TUMBLE and HOP in FROM. */
#include "base/calendar.h"
#include "base/suggest.h"
#include "sql/plan/bind.h"
#include "sql/plan/nodes.h"

/* Far below the range of timestamps, so that sums of times, sizes and lags do not overflow. */
#define MAX_WINDOW_DAYS 36600

typedef struct {
    const char *name;
    const char *usage;
    uint32_t intervals; /* how many follow the time column; 0 if it is not available */
} window_function;

static const window_function functions[] = {
    {"tumble", "TUMBLE(source, time column, size)", 1},
    {"hop", "HOP(source, time column, slide, size)", 2},
    {"cumulate", "CUMULATE", 0},
    {"session", "SESSION", 0},
};

static const window_function *find_function(planner *self, const ast_from *call)
{
    suggestion near = {.typed = call->name};
    suggestion_offer(&near, "retained");
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, call->name) == 0)
            return &functions[i];
        suggestion_offer(&near, functions[i].name);
    }
    return refuse(self, call->position, SQLSTATE_NO_FUNCTION,
                  "%s() cannot stand in FROM, where the functions are TUMBLE, HOP and retained%s",
                  call->name, planner_hint(self, near.best));
}

static bool check_arguments(planner *self, const ast_from *call, const window_function *kind)
{
    if (kind->intervals == 0)
        return refuse(self, call->position, SQLSTATE_UNSUPPORTED,
                      "%s windows are not available in this version; TUMBLE and HOP are",
                      kind->usage);
    if (call->named_args.count) {
        const identifier *name = &call->named_args.items[0].name;
        if (strcmp(name->name, "zone") == 0)
            return refuse(self, name->position, SQLSTATE_UNSUPPORTED,
                          "windows in a time zone are not available in this version; they are "
                          "aligned to UTC");
        return refuse(self, name->position, SQLSTATE_SYNTAX,
                      "there is no argument \"%s\"; write %s", name->name, kind->usage);
    }
    if (!call->source || call->args.count != 1 + kind->intervals ||
        call->args.items[0]->kind != AST_COLUMN)
        return refuse(self, call->position, SQLSTATE_SYNTAX, "write this window as %s",
                      kind->usage);
    if (call->source->kind == FROM_FUNCTION && strcmp(call->source->name, "retained") != 0)
        return refuse(self, call->source->position, SQLSTATE_UNSUPPORTED,
                      "a window cannot be laid over another; make the inner one a view");
    return true;
}

static bool bind_length(planner *self, const ast_expr *syntax, int64_t *length_us)
{
    value span;
    if (!bind_constant(self, "a window's length", syntax, TYPE(TYPE_INTERVAL), &span))
        return false;
    if (!span.is_null && span.as_interval.months != 0)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "windows of months or years are not available in this version; give the "
                      "length in days");
    int128 length = span.is_null ? 0 : interval_length_us(span.as_interval);
    if (length <= 0 || length > (int128)MAX_WINDOW_DAYS * DAY_US)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "a window's length must be more than zero and at most %d days",
                      MAX_WINDOW_DAYS);
    *length_us = (int64_t)length;
    return true;
}

static bool bind_spec(planner *self, const ast_from *call, const plan_node *input,
                      const scope *names, window_spec *window)
{
    const ast_expr *time = call->args.items[0], *size = call->args.items[call->args.count - 1];
    const expr *bound = bind_expr(self, &(clause){names, "FROM", NULL}, time);
    if (!bound)
        return false;
    if (bound->type.id != TYPE_TIMESTAMP && bound->type.id != TYPE_TIMESTAMPTZ)
        return refuse(self, time->position, SQLSTATE_TYPE_MISMATCH,
                      "a window needs a timestamp or timestamptz column, and \"%s\" is %s",
                      time->text, type_table[bound->type.id].name);
    ASSERT(bound->kind == EXPR_COLUMN);
    window->time_column = bound->index;
    window->time_lag_us = input->schema.fields[bound->index].time_lag_us;
    if (!bind_length(self, call->args.items[1], &window->slide_us) ||
        !bind_length(self, size, &window->size_us))
        return false;
    if (window->slide_us > window->size_us)
        return refuse(self, size->position, SQLSTATE_BAD_PARAMETER,
                      "this HOP slides further than its size, so events between its windows would "
                      "be lost; the order is HOP(source, time column, slide, size)");
    if ((window->size_us - 1) / window->slide_us >= MAX_WINDOWS_PER_ROW)
        return refuse(self, size->position, SQLSTATE_LIMIT,
                      "this HOP puts each row in more than %d windows; use a longer slide",
                      MAX_WINDOWS_PER_ROW);
    return true;
}

/* The new window columns take the place of any that the source has, so that views stack. */
static void name_window(planner *self, const plan_node *window, scope *names)
{
    uint32_t start = window->schema.count - 2;
    const char *range = names->ranges.count ? names->ranges.items[0] : NULL;
    for (uint32_t index = start; index < window->schema.count; index++) {
        const field *added = &window->schema.fields[index];
        for (size_t i = names->columns.count; i-- > 0;)
            if (strcmp(names->columns.items[i].name, added->name) == 0)
                VECTOR_REMOVE(names->columns, i);
        scope_column made = {.range = range,
                             .name = added->name,
                             .value = expr_column(index, added->type, self->memory)};
        ARENA_PUSH(self->memory, names->columns, made);
        dependency either_end = {.first = start, .count = 2};
        ARENA_PUSH(self->memory, either_end.keys, index);
        ARENA_PUSH(self->memory, names->dependencies, either_end);
    }
}

plan_node *bind_window(planner *self, const ast_from *call, scope *names)
{
    const window_function *kind = find_function(self, call);
    if (!kind || !check_arguments(self, call, kind))
        return NULL;
    plan_node shape = {.kind = PLAN_WINDOW, .position = call->position};
    shape.input = bind_from(self, call->source, names);
    if (!shape.input || !bind_spec(self, call, shape.input, names, &shape.window))
        return NULL;
    plan_node *window = node_make(self, shape);
    name_window(self, window, names);
    return window;
}

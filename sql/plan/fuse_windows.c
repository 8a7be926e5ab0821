/* An aggregate that is given its windows keeps each row once, knows when a window is over, and can
 * forget it. So the PLAN_WINDOW beneath is taken out wherever only the grouping reads it. */
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/stream_joins.h"
#include "sql/plan/terms.h"
#include "sql/plan/time_gaps.h"

typedef struct {
    plan_node *window; /* NULL if the column is not a window's, unchanged */
    bool is_end;
} origin;

/* The input that a column is copied from, with its number there; or NULL. */
static plan_node *step_down(const plan_node *node, uint32_t *index)
{
    if (node->kind == PLAN_FILTER)
        return node->input;
    if (node->kind == PLAN_PROJECT && node->project.columns.items[*index]->kind == EXPR_COLUMN) {
        *index = node->project.columns.items[*index]->index;
        return node->input;
    }
    if (node->kind != PLAN_JOIN || node->join.kind == JOIN_FULL)
        return NULL;
    if (*index < node->input->schema.count)
        return node->input;
    *index -= node->input->schema.count;
    return node->join.kind == JOIN_INNER ? node->right : NULL;
}

/* The nearest window that a column is copied from, with its number there; or NULL. */
static plan_node *window_beneath(plan_node *node, uint32_t *index)
{
    while (node && node->kind != PLAN_WINDOW)
        node = step_down(node, index);
    return node;
}

static origin trace(plan_node *node, uint32_t index)
{
    node = window_beneath(node, &index);
    if (!node || index < node->input->schema.count)
        return (origin){0};
    return (origin){node, index == node->schema.count - 1};
}

static origin key_origin(const plan_node *aggregate, const expr *key)
{
    return key->kind == EXPR_COLUMN ? trace(aggregate->input, key->index) : (origin){0};
}

static bool reads_window(const expr *item, plan_node *over, const plan_node *window)
{
    if (!item)
        return false;
    if (item->kind == EXPR_COLUMN)
        return trace(over, item->index).window == window;
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (reads_window(item->args[i], over, window))
            return true;
    return false;
}

static bool computes_from_window(expr_list items, plan_node *over, const plan_node *window)
{
    VECTOR_EACH (item, items)
        if ((*item)->kind != EXPR_COLUMN && reads_window(*item, over, window))
            return true;
    return false;
}

/* Whether anything but the grouping reads the window that column `index` comes from. */
static bool window_is_read(const plan_node *aggregate, uint32_t index, const plan_node *window)
{
    plan_node *node = aggregate->input;
    bool read = computes_from_window(aggregate->aggregate.keys, node, window);
    VECTOR_EACH (call, aggregate->aggregate.calls)
        read |=
            reads_window(call->argument, node, window) || reads_window(call->filter, node, window);
    for (; node && node != window; node = step_down(node, &index)) {
        if (node->kind == PLAN_PROJECT)
            read |= computes_from_window(node->project.columns, node->input, window);
        else
            read |= reads_window(node->kind == PLAN_JOIN ? node->join.condition
                                                         : node->filter.condition,
                                 node, window);
    }
    return read;
}

static bool find_start(plan_node *node, const plan_node *window, uint32_t *index)
{
    for (*index = 0; *index < node->schema.count; ++*index) {
        origin from = trace(node, *index);
        if (from.window == window && !from.is_end)
            return true;
    }
    return false;
}

/* Both window columns now carry the row's own time up to the aggregate. */
static void pass_time_through(planner *self, plan_node *window)
{
    expr_list columns = node_columns(self, window->input);
    const expr *time = columns.items[window->window.time_column];
    ARENA_PUSH(self->memory, columns, time);
    ARENA_PUSH(self->memory, columns, time);
    *window = *node_project(self, window->input, columns);
}

/* The windowed aggregate, under a projection that gives the columns of the plain one. */
static plan_node *windowed_copy(planner *self, const plan_node *plain, const plan_node *window,
                                uint32_t time_column)
{
    plan_node shape = *plain;
    shape.aggregate.keys = (expr_list){0};
    shape.aggregate.windowed = true;
    shape.aggregate.window = window->window;
    shape.aggregate.window.time_column = time_column;
    VECTOR_EACH (key, plain->aggregate.keys)
        if (key_origin(plain, *key).window != window)
            ARENA_PUSH(self->memory, shape.aggregate.keys, *key);
    plan_node *fused = node_make(self, shape);

    expr_list given = node_columns(self, fused), columns = {0};
    size_t start = shape.aggregate.keys.count, next_key = 0;
    VECTOR_EACH (key, plain->aggregate.keys) {
        origin from = key_origin(plain, *key);
        size_t at = from.window == window ? start + from.is_end : next_key++;
        ARENA_PUSH(self->memory, columns, given.items[at]);
    }
    for (size_t i = start + 2; i < given.count; i++)
        ARENA_PUSH(self->memory, columns, given.items[i]);
    return node_project(self, fused, columns);
}

static bool groups_by(const plan_node *aggregate, const plan_node *window, uint32_t wanted)
{
    VECTOR_EACH (key, aggregate->aggregate.keys) {
        uint32_t index = (*key)->index;
        if ((*key)->kind == EXPR_COLUMN && window_beneath(aggregate->input, &index) == window &&
            index == wanted)
            return true;
    }
    return false;
}

/* Whether each group lies in one window, and in one partition. */
static bool groups_by_windows(const plan_node *aggregate, const plan_node *window)
{
    VECTOR_EACH (index, window->window.partition_by)
        if (!groups_by(aggregate, window, *index))
            return false;
    return window_is_named_by(&window->window, false) ||
           groups_by(aggregate, window, window->schema.count - 1);
}

/* Whether it takes make_continuous() to tell which of the node's columns are event times. */
static bool settles_times_later(const plan_node *node)
{
    return node && (node->kind == PLAN_AGGREGATE || node->kind == PLAN_SPECIAL ||
                    settles_times_later(node->input) || settles_times_later(node->right));
}

/* Whether the aggregate gains by taking the windows over: it can close them, or must find them. */
static bool is_worth_fusing(const planner *self, const plan_node *window)
{
    const window_spec *spec = &window->window;
    const field *time = &window->input->schema.fields[spec->time_column];
    if (self->mode == RUN_ONCE)
        return type_is_timestamp(time->type.id);
    if (!node_is_stream(self, window))
        return time->is_event_time;
    if (self->mode == RUN_INSERTS && type_is_timestamp(time->type.id) &&
        settles_times_later(window->input))
        return true;
    return time->is_event_time || spec->closing != CLOSE_BY_WATERMARK ||
           (spec->shape == WINDOW_SESSION && self->mode == RUN_CHANGES);
}

static plan_node *refuse_unbounded(planner *self, const plan_node *node, const window_spec *window)
{
    const char *time = node->input->schema.fields[window->time_column].name;
    if (strcmp(time, field_arrived.name) == 0)
        return refuse(
            self, node->position, SQLSTATE_BAD_DEFINITION,
            "the clock only closes windows over a stream's own _arrived; make this source "
            "a stream view, and lay the windows over that");
    if (window->timeout_us)
        return refuse(self, node->position, SQLSTATE_BAD_DEFINITION,
                      "a time-out alone would never let these windows be forgotten, because \"%s\" "
                      "is not an event-time column; declare a WATERMARK for it, or add slack => n",
                      time);
    if (settles_times_later(node->input))
        return refuse(self, node->position, SQLSTATE_BAD_DEFINITION,
                      "these windows would never close, because \"%s\" is not an event-time column "
                      "of their source; it must come from a WATERMARK, which DISTINCT, UNION "
                      "without ALL, lead() and windows of rows or slack do not pass on",
                      time);
    return refuse(self, node->position, SQLSTATE_BAD_DEFINITION,
                  "these windows would never close, because \"%s\" is not an event-time column; "
                  "declare WATERMARK FOR %s AS %s - INTERVAL '5 seconds' on the stream that it "
                  "comes from, %sor follow the open windows with a CTable or EMIT CHANGES",
                  time, time, time,
                  window->shape == WINDOW_SESSION ? "" : "give the window slack => n, ");
}

static plan_node *fuse(planner *self, plan_node *aggregate)
{
    ASSERT(aggregate->input);
    plan_node *window = NULL;
    uint32_t time_column = 0;
    VECTOR_EACH (key, aggregate->aggregate.keys) {
        window = key_origin(aggregate, *key).window;
        time_column = (*key)->index;
        if (window)
            break;
    }
    if (!window || !groups_by_windows(aggregate, window))
        return aggregate;
    window_spec *spec = &window->window;
    if (spec->closing == CLOSE_BY_WATERMARK &&
        node_gives_arrival(self, window->input, spec->time_column))
        spec->closing = CLOSE_BY_ARRIVAL;
    if (!is_worth_fusing(self, window)) {
        bool must_close =
            (self->mode == RUN_INSERTS || (self->mode == RUN_CHANGES && spec->timeout_us)) &&
            node_is_stream(self, window);
        return must_close ? refuse_unbounded(self, window, spec) : aggregate;
    }
    if (window_is_read(aggregate, time_column, window)) {
        /* The PLAN_WINDOW stays. A tumbling window's start lies in that window and no other, so it
         * can stand for the row's time, though it cannot show which row is the last. */
        if (!window_tumbles(spec) || spec->closing == CLOSE_BY_COUNT ||
            !find_start(aggregate->input, window, &time_column))
            return aggregate;
        plan_node *fused = windowed_copy(self, aggregate, window, time_column);
        spec->slack = spec->timeout_us = 0;
        return fused;
    }
    plan_node *fused = windowed_copy(self, aggregate, window, time_column);
    pass_time_through(self, window);
    return fused;
}

static plan_node *fuse_all(planner *self, plan_node *node)
{
    if (node->input) {
        node->input = fuse_all(self, node->input);
        if (!node->input)
            return NULL;
    }
    if (node->right) {
        node->right = fuse_all(self, node->right);
        if (!node->right)
            return NULL;
    }
    return node->kind == PLAN_AGGREGATE ? fuse(self, node) : node;
}

/* Refuses the windows that only an aggregate can run, where none has taken them over. */
static bool check_unfused(planner *self, const plan_node *node)
{
    if (!node)
        return true;
    const window_spec *spec = node->kind == PLAN_WINDOW ? &node->window : NULL;
    bool continuous = self->mode != RUN_ONCE;
    if (spec && spec->shape == WINDOW_SESSION && continuous && !node_is_stream(self, node))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "in a view or push query, sessions can only be found in a stream");
    if (spec && spec->shape == WINDOW_SESSION)
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "a session is only known once its rows are grouped; GROUP BY window_start "
                      "and window_end, and read them only after that, as in HAVING");
    if (spec && continuous && (spec->slack || spec->timeout_us))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "slack and timeout close the windows of an aggregate over a stream; GROUP BY "
                      "window_start, window_end and any PARTITION BY columns, and read the window "
                      "only after that, as in HAVING");
    return check_unfused(self, node->input) && check_unfused(self, node->right);
}

plan_node *fuse_windows(planner *self, plan_node *node)
{
    node = fuse_all(self, node);
    return node && check_unfused(self, node) ? node : NULL;
}

/* The same tumbling windows beneath, if the time is their start and so stands for their rows. */
static const plan_node *stands_for_rows(const plan_node *node, const window_spec *window)
{
    uint32_t index = window->time_column;
    const plan_node *beneath = node_column_origin(node, &index);
    if (beneath->kind != PLAN_WINDOW || index != beneath->input->schema.count)
        return NULL;
    const window_spec *other = &beneath->window;
    const bool is_same = window_tumbles(window) && window_tumbles(other) &&
                         window->size_us == other->size_us &&
                         window->size_months == other->size_months && window->zone == other->zone;
    return is_same ? beneath : NULL;
}

bool retime_windows(planner *self, plan_node *node)
{
    const bool is_fused = node->kind == PLAN_AGGREGATE && node->aggregate.windowed;
    if (!is_fused && node->kind != PLAN_WINDOW)
        return true;
    window_spec *window = is_fused ? &node->aggregate.window : &node->window;
    if (is_fused && node->input->retracts &&
        (window->shape == WINDOW_SESSION || window_closes_by_rows(window) || window->timeout_us))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "these windows can only be laid over a stream, but the rows of their source "
                      "change; make the source a stream view, and lay the windows over that");
    if (has_stream_join(node->input))
        return retime_joined_windows(self, node);
    if (window->closing != CLOSE_BY_WATERMARK)
        return true;
    const field *time = &node->input->schema.fields[window->time_column];
    const plan_node *same = is_fused ? stands_for_rows(node->input, window) : NULL;
    if (is_fused && !time->is_event_time && self->mode == RUN_INSERTS &&
        node_is_stream(self, node->input))
        return same ? refuse_unbounded(self, same, &same->window)
                    : refuse_unbounded(self, node, window);
    window->time_lag_us = same ? same->window.time_lag_us : time->time_lag_us;
    return true;
}

#include "sql/plan/regroup_windows.h"

#include "sql/plan/nodes.h"
#include "sql/plan/time_gaps.h"

static bool bounds_closed_window(const plan_node *node, uint32_t index)
{
    if (!node->schema.fields[index].is_event_time)
        return false;
    const plan_node *origin = node_column_origin(node, &index);
    const char *name = origin->schema.fields[index].name;
    return origin->kind == PLAN_AGGREGATE ||
           (origin->kind == PLAN_SCAN &&
            (strcmp(name, "window_start") == 0 || strcmp(name, "window_end") == 0));
}

plan_node *regroup_windows(planner *self, const plan_node *aggregate)
{
    const plan_node *input = aggregate->input;
    const expr_list keys = aggregate->aggregate.keys;
    if (self->mode != RUN_INSERTS || aggregate->aggregate.windowed || !node_is_stream(self, input))
        return NULL;
    const expr *time = NULL;
    VECTOR_EACH (key, keys)
        if ((*key)->kind == EXPR_COLUMN && bounds_closed_window(input, (*key)->index) &&
            (!time || input->schema.fields[(*key)->index].time_lag_us <
                          input->schema.fields[time->index].time_lag_us))
            time = *key;
    if (!time)
        return NULL;

    /* Each value of that time is a window of its own. */
    plan_node shape = *aggregate;
    shape.aggregate.windowed = true;
    shape.aggregate.emit = EMIT_CLOSED;
    shape.aggregate.window =
        (window_spec){.time_column = time->index,
                      .time_lag_us = input->schema.fields[time->index].time_lag_us,
                      .size_us = 1,
                      .slide_us = 1};
    int64_t *lags_us = ARENA_ARRAY(self->memory, int64_t, keys.count);
    for (size_t i = 0; i < keys.count; i++)
        lags_us[i] = keys.items[i]->kind == EXPR_COLUMN
                         ? node_time_gap(input, keys.items[i]->index, time->index).most_us
                         : TIME_MAX;
    shape.aggregate.key_lags_us = lags_us;
    plan_node *closed = node_make(self, shape);
    expr_list columns = node_columns(self, closed);
    VECTOR_REMOVE(columns, keys.count + 1);
    VECTOR_REMOVE(columns, keys.count);
    return node_project(self, closed, columns);
}

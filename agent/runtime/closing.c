/* Finds how far a watermark must go to close the windows that hold a stream's events. */
#include "agent/runtime/writes.h"

#include "agent/operators/window_grid.h"

/* The watermark that a node's output must reach, given that of its input. The input's latest
 * event time is taken to be just before that. */
static int64_t after_node(const plan_node *node, int64_t watermark_us)
{
    if (!node)
        return watermark_us;
    watermark_us =
        MAX(after_node(node->input, watermark_us), after_node(node->right, watermark_us));
    if (node->kind == PLAN_SPECIAL && node->special.kind->closing_watermark)
        return node->special.kind->closing_watermark(node, watermark_us);
    if (node->kind != PLAN_AGGREGATE || !node->aggregate.windowed)
        return watermark_us;

    const window_spec *window = &node->aggregate.window;
    if (window->closing != CLOSE_BY_WATERMARK)
        return watermark_us;
    /* A negative lag marks a window_end, which lies on the watermark and not before it. */
    const int64_t latest_us = watermark_us - (window->time_lag_us >= 0);
    window_grid grid = window_grid_new(window, TYPE_TIMESTAMPTZ);
    if (latest_us < grid.earliest_us || latest_us > grid.latest_us)
        return watermark_us;
    const int64_t end_us =
        window->shape == WINDOW_SESSION
            ? latest_us + window->size_us
            : window_grid_end(&grid, window_grid_locate(&grid, latest_us).last_window);
    /* The watermark of uneven windows moves from end to end, so it must not stop just short. */
    const int64_t lag_us = window->time_lag_us == UNEVEN_END_LAG_US ? 0 : window->time_lag_us;
    return MAX(window_due_time(end_us, lag_us), watermark_us);
}

typedef struct {
    uint64_t id;
    int64_t watermark_us;
} needed_watermark;

/* Inputs have lower ids than their views, so one pass plans each view once. */
int64_t closing_watermark(const partition *self, const topic *source, arena *memory)
{
    if (source->newest_event_us == TIME_MIN)
        return WATERMARK_NONE;
    int64_t furthest_us = source->newest_event_us + 1;
    VECTOR(needed_watermark) reached = {0};
    ARENA_PUSH(memory, reached, (needed_watermark){source->definition->id, furthest_us});
    VECTOR_EACH (each, self->catalog->relations) {
        int64_t input_us = WATERMARK_NONE;
        VECTOR_EACH (input, reached)
            if (relation_reads(*each, input->id))
                input_us = MAX(input_us, input->watermark_us);
        error ignored; /* a view that cannot be planned has no windows to close */
        const plan *query = input_us == WATERMARK_NONE ? NULL : plan_view(*each, memory, &ignored);
        if (!query)
            continue;
        const needed_watermark output = {(*each)->id, after_node(query->root, input_us)};
        ARENA_PUSH(memory, reached, output);
        furthest_us = MAX(furthest_us, output.watermark_us);
    }
    return furthest_us;
}

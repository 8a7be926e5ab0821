/* Finds how far a watermark must go to close the windows that hold a stream's events. */
#include "agent/runtime/writes.h"

#include "base/calendar.h"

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
    /* A negative lag marks a window_end, which lies on the watermark and not before it. */
    const int64_t latest_us = watermark_us - (window->time_lag_us >= 0);
    const int128 end_us = (int128)floor_divide(latest_us, window->slide_us) * window->slide_us +
                          window->size_us + window->time_lag_us;
    return (int64_t)MAX(MIN(end_us, TIME_MAX), watermark_us);
}

static int64_t after_views_of(const catalog *relations, uint64_t id, int64_t watermark_us,
                              arena *memory)
{
    int64_t furthest_us = watermark_us;
    VECTOR_EACH (each, relations->relations) {
        error ignored; /* a view that cannot be planned has no windows to close */
        const plan *query = relation_reads(*each, id) ? plan_view(*each, memory, &ignored) : NULL;
        if (!query)
            continue;
        const int64_t needed_us =
            after_views_of(relations, (*each)->id, after_node(query->root, watermark_us), memory);
        furthest_us = MAX(furthest_us, needed_us);
    }
    return furthest_us;
}

int64_t closing_watermark(const partition *self, const topic *source, arena *memory)
{
    if (source->newest_event_us == TIME_MIN)
        return WATERMARK_NONE;
    return after_views_of(self->catalog, source->definition->id, source->newest_event_us + 1,
                          memory);
}

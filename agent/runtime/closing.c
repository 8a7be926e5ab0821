/* ALTER STREAM ... CLOSE WINDOWS. */
#include "agent/runtime/writes.h"

#include "agent/operators/window_grid.h"
#include "agent/procedures/trigger.h"
#include "agent/runtime/notes.h"
#include "base/sharding.h"
#include "sql/plan/special/stream_operators.h"

/* The watermark that a node's output must reach, given that of its input. The input's latest
 * event time is taken to be just before that. */
static int64_t after_node(const plan_node *node, int64_t watermark_us)
{
    if (!node)
        return watermark_us;
    watermark_us =
        MAX(after_node(node->input, watermark_us), after_node(node->right, watermark_us));
    const window_spec *window = node->kind == PLAN_SPECIAL ? node->special.closes : NULL;
    if (node->kind == PLAN_SPECIAL && !window && node->special.kind->closing_watermark)
        return node->special.kind->closing_watermark(node, watermark_us);
    if (node->kind == PLAN_AGGREGATE && node->aggregate.windowed)
        window = &node->aggregate.window;
    if (!window || window->closing != CLOSE_BY_WATERMARK)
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

/* The least watermark at which every view's windows that hold the stream's events are closed.
 * Inputs have lower ids than their views, so one pass plans each view once. */
static int64_t closing_watermark(const partition *self, const topic *source,
                                 int64_t newest_event_us, arena *memory)
{
    if (newest_event_us == TIME_MIN)
        return WATERMARK_NONE;
    int64_t furthest_us = newest_event_us + (newest_event_us < TIME_MAX);
    VECTOR(needed_watermark) reached = {0};
    ARENA_PUSH(
        memory, reached,
        (needed_watermark){catalog_whole(self->catalog, source->definition)->id, furthest_us});
    VECTOR_EACH (each, self->catalog->relations) {
        int64_t input_us = WATERMARK_NONE;
        VECTOR_EACH (input, reached)
            if (relation_reads(*each, input->id))
                input_us = MAX(input_us, input->watermark_us);
        error ignored; /* a view that cannot be planned has no windows to close */
        const plan *query = input_us == WATERMARK_NONE || !(*each)->query
                                ? NULL
                                : plan_view(*each, memory, &ignored);
        if (!query)
            continue;
        const needed_watermark output = {(*each)->id, after_node(query->root, input_us)};
        ARENA_PUSH(memory, reached, output);
        furthest_us = MAX(furthest_us, output.watermark_us);
    }
    return furthest_us;
}

static bool ignores_watermark(const plan_node *node)
{
    if (!node)
        return false;
    if (node->kind == PLAN_AGGREGATE && node->aggregate.emit == EMIT_CLOSED &&
        node->aggregate.window.closing != CLOSE_BY_WATERMARK)
        return true;
    if (node->kind == PLAN_SPECIAL && node->special.kind == &bsort_special)
        return true;
    return ignores_watermark(node->input) || ignores_watermark(node->right);
}

typedef VECTOR(view *) view_list;

typedef struct {
    const topic *fed;
    const view *lagging; /* one on the way to it that has events yet to take; or NULL */
} reached_topic;

/* The running views that the stream's events reach here, and whose windows its watermark does not
 * close, each after its inputs; and those of the triggers that go by a batch_column. */
static bool find_holders(const partition *self, const topic *source, view_list *found,
                         arena *memory, error *err)
{
    VECTOR(reached_topic) reached = {0};
    ARENA_PUSH(memory, reached, (reached_topic){source, NULL});
    VECTOR_EACH (each, self->views) {
        const view *lagging = NULL;
        bool is_reached = false;
        VECTOR_EACH (input, (*each)->inputs) {
            VECTOR_EACH (from, reached) {
                if (input->source != from->fed || input->mode != INPUT_EVENTS)
                    continue;
                is_reached = true;
                if (!lagging)
                    lagging = view_input_is_at(input, from->fed->head) ? from->lagging : *each;
            }
        }
        const trigger *fed = (*each)->trigger;
        if (!is_reached || !((*each)->pipeline || fed) || (*each)->has_failed)
            continue;
        /* Behind an exchange, the events of other shards may still be on their way. */
        if ((*each)->output && !relation_is_exchange((*each)->output->definition))
            ARENA_PUSH(memory, reached, (reached_topic){(*each)->output, lagging});
        if (fed ? fed->waiting.batch_column < 0 : !ignores_watermark((*each)->plan->root))
            continue;
        if (lagging)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "the %s %s has not yet taken all the events; FLUSH first",
                             lagging->trigger ? "trigger" : "view", lagging->definition->name);
        ARENA_PUSH(memory, *found, *each);
    }
    return true;
}

bool write_close_windows(partition *self, topic *source, int64_t newest_event_us, arena *memory,
                         error *err)
{
    view_list holders = {0};
    if (!find_holders(self, source, &holders, memory, err))
        return false;
    if (source->definition->watermark_column)
        write_watermark(self, source, closing_watermark(self, source, newest_event_us, memory));
    VECTOR_EACH (each, holders) {
        commit_begin(self, 0);
        note_close_windows(self, *each);
        commit_end(self);
    }
    return true;
}

/* PLAN_AGGREGATE over TUMBLE, HOP or CUMULATE, where all groups close a window together.
 *
 * Where windows overlap and states can be merged, a row is added once, to its pane, and a window is
 * put together from its panes when it closes. Otherwise it is added to each of its windows. So is a
 * row that is late for some of its windows, which keeps it out of the others whether or not they
 * have been given yet.
 *
 * A closed window's groups come pane by pane, each pane's in the order of their first rows. */
#include "agent/operators/aggregation.h"
#include "agent/operators/bucket_list.h"
#include "agent/operators/window_grid.h"

/* How many times are checked at once for lying in one pane. */
#define RUN_STRIDE 64

typedef struct {
    stage base;
    aggregation work;
    window_grid grid;
    int64_t delay_us; /* how far past a window's end the watermark is when it closes */
    bool shares_panes;
    bucket_list panes, windows;
    int64_t first_open; /* earlier windows take no rows */
    int64_t first_due;  /* earlier windows have been given */

    batch_header header; /* of the last push, with the watermark to give once nothing is due */
    group_set *closing;  /* window `first_due`, while it is being given */
    uint32_t next_group;
} window_aggregate;

/* One push. */
typedef struct {
    window_aggregate *owner;
    const batch *rows;
    const column *times;
    VECTOR(bucket *) reached;
} routing;

static emit_mode mode_of(const window_aggregate *self)
{
    return self->base.node->aggregate.emit;
}

static void window_aggregate_init(stage *base)
{
    window_aggregate *self = (window_aggregate *)base;
    const plan_node *node = base->node;
    const window_spec *spec = &node->aggregate.window;
    aggregation_init(&self->work, base);
    self->grid = window_grid_new(spec, node->input->schema.fields[spec->time_column].type.id);
    self->delay_us = window_delay(node);
    self->shares_panes = spec->size_us > spec->slide_us && mode_of(self) != EMIT_CHANGES &&
                         group_spec_merges(&self->work.spec);
    self->panes.spec = self->windows.spec = &self->work.spec;
    self->first_open = self->first_due = INT64_MIN;
    self->header.watermark_us = WATERMARK_NONE;
}

static void window_aggregate_release(stage *base)
{
    window_aggregate *self = (window_aggregate *)base;
    group_set_destroy(&self->closing);
    bucket_list_release(&self->panes);
    bucket_list_release(&self->windows);
}

static window_bounds bounds_of(const window_aggregate *self, int64_t window)
{
    return (window_bounds){window_grid_start(&self->grid, window),
                           window_grid_end(&self->grid, window)};
}

/* The first row from `row` on, and before `end`, whose time is not within `length_us` of the start.
 */
VECTORISED static uint32_t run_end(const int64_t *times, uint32_t row, uint32_t end,
                                   int64_t start_us, int64_t length_us)
{
    for (; end - row >= RUN_STRIDE; row += RUN_STRIDE) {
        /* One of the two differences is negative for a time outside. */
        const int64_t *stride = times + row;
        uint64_t outside = 0;
        for (size_t i = 0; i < RUN_STRIDE; i++) {
            uint64_t offset_us = (uint64_t)stride[i] - (uint64_t)start_us;
            outside |= offset_us | ((uint64_t)length_us - 1 - offset_us);
        }
        if (outside >> 63)
            break;
    }
    while (row < end && (uint64_t)times[row] - (uint64_t)start_us < (uint64_t)length_us)
        row++;
    return row;
}

static void send_run(routing *self, bucket_list *list, int64_t number, row_run run)
{
    arena *memory = stage_memory(&self->owner->base);
    bucket *target = bucket_list_require(list, number);
    if (target->arrivals.count == 0)
        ARENA_PUSH(memory, self->reached, target);
    ARENA_PUSH(memory, target->arrivals, run);
}

/* Rows of one pane, which by their marks are late for the windows before `first_in_time`. */
static void route_run(routing *self, row_run run, const pane_position *pane, int64_t first_in_time)
{
    window_aggregate *owner = self->owner;
    int64_t first = MAX(pane->first_window, MAX(first_in_time, owner->first_open));
    for (uint32_t row = run.first; first > pane->first_window && row < run.first + run.count;
         row++) {
        owner->base.context->statistics.late_events += !batch_deletes(self->rows, row);
        if (first > pane->last_window)
            window_reject_late(&owner->base, self->rows, row,
                               "the watermark had passed its window's end",
                               window_grid_end(&owner->grid, pane->last_window));
    }
    if (first > pane->last_window)
        return;
    if (owner->shares_panes && first_in_time <= pane->first_window)
        send_run(self, &owner->panes, pane->pane, run);
    else
        for (int64_t window = first; window <= pane->last_window; window++)
            send_run(self, &owner->windows, window, run);
}

/* Routes the run that starts at `row`, and returns its end. */
static uint32_t route_from(routing *self, uint32_t row)
{
    window_aggregate *owner = self->owner;
    window_grid *grid = &owner->grid;
    const int64_t *marks = window_marks(owner->base.node, self->rows);
    pane_position pane = window_grid_locate(grid, self->times->ints[row]);
    int64_t first_in_time =
        marks ? window_grid_first_open(grid, marks[row], owner->delay_us) : INT64_MIN;

    uint32_t end = row + 1;
    int64_t start_us = MAX(pane.start_us, grid->earliest_us);
    int64_t length_us = MIN(pane.end_us - 1, grid->latest_us) - start_us + 1;
    if (!marks && !self->times->nulls) {
        end = run_end(self->times->ints, end, self->rows->rows, start_us, length_us);
    } else if (first_in_time <= pane.first_window) {
        int64_t late_mark_us =
            window_due_time(window_grid_end(grid, pane.first_window), owner->delay_us);
        while (end < self->rows->rows && !column_is_null(self->times, end) &&
               (uint64_t)self->times->ints[end] - (uint64_t)start_us < (uint64_t)length_us &&
               !(marks && marks[end] >= late_mark_us))
            end++;
    }
    route_run(self, (row_run){row, end - row}, &pane, first_in_time);
    return end;
}

static const batch *take_arrivals(const bucket *target, const batch *evaluated, arena *memory)
{
    const row_run *runs = target->arrivals.items;
    if (target->arrivals.count == 1)
        return runs->count == evaluated->rows
                   ? evaluated
                   : batch_slice(evaluated, runs->first, runs->count, memory);
    uint32_t total = 0, count = 0;
    for (size_t i = 0; i < target->arrivals.count; i++)
        total += runs[i].count;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, total);
    for (size_t i = 0; i < target->arrivals.count; i++)
        for (uint32_t n = 0; n < runs[i].count; n++)
            rows[count++] = runs[i].first + n;
    return batch_take(evaluated, rows, count, memory);
}

static bool fill_bucket(window_aggregate *self, bucket *target, const batch *evaluated)
{
    arena *memory = stage_memory(&self->base);
    const batch *arrived = take_arrivals(target, evaluated, memory);
    memset(&target->arrivals, 0, sizeof target->arrivals);
    if (mode_of(self) == EMIT_CHANGES) {
        window_bounds bounds = bounds_of(self, target->number);
        if (!aggregation_emit_changes(&self->work, target->groups, arrived, &bounds))
            return false;
    } else {
        group_set_add(target->groups, arrived, memory);
    }
    /* Only deletes empty a bucket, and with those there are no panes. */
    if (group_set_count(target->groups) == 0)
        bucket_list_remove(&self->windows, target->number);
    return true;
}

static bool take_rows(window_aggregate *self, const batch *rows)
{
    const batch *evaluated = aggregation_evaluate(&self->work, &rows);
    if (!evaluated)
        return false;
    uint32_t time_column = self->base.node->aggregate.window.time_column;
    routing push = {.owner = self, .rows = rows, .times = &rows->columns[time_column]};
    for (uint32_t row = 0; row < rows->rows;) {
        if (window_grid_takes(&self->grid, push.times, row))
            row = route_from(&push, row);
        else
            window_reject_timeless(&self->base, rows, row++, time_column);
    }
    VECTOR_EACH (target, push.reached)
        if (!fill_bucket(self, *target, evaluated))
            return false;
    return true;
}

/* The first window that has rows and has not been given, or INT64_MAX. */
static int64_t next_window(const window_aggregate *self)
{
    const bucket *own = bucket_list_front(&self->windows), *pane = bucket_list_front(&self->panes);
    int64_t result = own ? own->number : INT64_MAX;
    if (pane) {
        int64_t first = window_grid_first_window(&self->grid, pane->number);
        result = MIN(result, MAX(first, self->first_due));
    }
    return result;
}

static void close_before(window_aggregate *self, int64_t first_open, const batch_header *header)
{
    if (first_open <= self->first_open)
        return;
    self->first_open = first_open;
    if (mode_of(self) == EMIT_CHANGES) {
        bucket_list_drop_before(&self->windows, first_open);
        return;
    }
    self->header = *header;
    self->header.watermark_us = window_grid_watermark(&self->grid, first_open);
    self->base.pending = true;
}

static bool window_aggregate_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    window_aggregate *self = (window_aggregate *)base;
    if (rows->rows > 0 && !take_rows(self, rows))
        return false;
    int64_t progress_us = window_progress(base->node, rows);
    close_before(self, window_grid_first_open(&self->grid, progress_us, self->delay_us),
                 &rows->header);
    return true;
}

static int64_t window_aggregate_wake_time(const stage *base)
{
    const window_aggregate *self = (const window_aggregate *)base;
    if (self->grid.spec->closing != CLOSE_BY_ARRIVAL || next_window(self) == INT64_MAX)
        return TIME_MAX;
    return window_due_time(window_grid_end(&self->grid, next_window(self)), self->delay_us);
}

static bool window_aggregate_tick(stage *base, int64_t now_us)
{
    window_aggregate *self = (window_aggregate *)base;
    close_before(self, window_grid_first_open(&self->grid, now_us, self->delay_us),
                 &(batch_header){.commit_time_us = now_us});
    return true;
}

static bool window_aggregate_close(stage *base)
{
    window_aggregate *self = (window_aggregate *)base;
    int64_t now_us = base->context->call.now_us;
    if (mode_of(self) == EMIT_CLOSED && window_aggregate_wake_time(base) != TIME_MAX)
        close_before(self, window_grid_locate(&self->grid, now_us).last_window + 1,
                     &(batch_header){.commit_time_us = now_us});
    return true;
}

static void window_aggregate_finish(stage *base)
{
    window_aggregate *self = (window_aggregate *)base;
    self->first_open = INT64_MAX;
    base->pending = mode_of(self) != EMIT_CHANGES;
}

/* The panes of a CUMULATE that have been given stay together from then on, so that a window is the
 * one before it and one more pane. */
static void fold_panes(window_aggregate *self, int64_t end_pane)
{
    bucket_list *panes = &self->panes;
    while (panes->end - panes->first > 1 && panes->items[panes->first + 1]->number < end_pane) {
        const bucket *next = panes->items[panes->first + 1];
        group_set_merge(panes->items[panes->first]->groups, next->groups,
                        stage_memory(&self->base));
        bucket_list_remove(panes, next->number);
    }
}

/* Takes a window's groups out of the lists, with the panes that no later window needs. */
static group_set *assemble(window_aggregate *self, int64_t window)
{
    arena *memory = stage_memory(&self->base);
    const bucket_list *panes = &self->panes;
    int64_t end_pane = window_grid_end_pane(&self->grid, window);
    int64_t first_kept_pane = window_grid_first_pane(&self->grid, window + 1);
    if (self->grid.spec->shape == WINDOW_CUMULATE)
        fold_panes(self, end_pane);
    group_set *result = NULL;
    for (size_t at = panes->first; at < panes->end && panes->items[at]->number < end_pane; at++) {
        bucket *pane = panes->items[at];
        if (!result && pane->number < first_kept_pane) {
            result = pane->groups;
            pane->groups = NULL;
            continue;
        }
        result = result ? result : group_set_new(&self->work.spec);
        group_set_merge(result, pane->groups, memory);
    }
    bucket *own = bucket_list_front(&self->windows);
    if (own && own->number == window && result) {
        group_set_merge(result, own->groups, memory);
    } else if (own && own->number == window) {
        result = own->groups;
        own->groups = NULL;
    }
    bucket_list_drop_before(&self->panes, first_kept_pane);
    bucket_list_drop_before(&self->windows, window + 1);
    ASSERT(result);
    return result;
}

static bool window_aggregate_resume(stage *base)
{
    window_aggregate *self = (window_aggregate *)base;
    if (!self->closing) {
        int64_t window = next_window(self);
        if (window >= self->first_open) {
            self->first_due = self->first_open;
            base->pending = false;
            return stage_emit_nothing(base, &self->header);
        }
        self->first_due = window;
        self->closing = assemble(self, window);
        self->next_group = 0;
    }
    window_bounds bounds = bounds_of(self, self->first_due);
    uint32_t first = self->next_group, total = group_set_count(self->closing);
    uint32_t count = MIN(total - first, BATCH_ROWS);
    self->next_group += count;

    batch_header header = self->header;
    header.watermark_us =
        self->next_group < total ? base->watermark_us : MIN(header.watermark_us, bounds.end_us);
    bool ok = aggregation_emit_groups(&self->work, self->closing, first, count, &bounds, &header);
    if (self->next_group == total) {
        group_set_destroy(&self->closing);
        self->first_due++;
    }
    return ok;
}

static void window_aggregate_save(const stage *base, state_writer *out)
{
    const window_aggregate *self = (const window_aggregate *)base;
    state_write_int(out, self->first_open);
    bucket_list_save(&self->panes, out);
    bucket_list_save(&self->windows, out);
}

static void window_aggregate_load(stage *base, state_reader *in)
{
    window_aggregate *self = (window_aggregate *)base;
    self->first_open = self->first_due = state_read_int(in);
    bucket_list_load(&self->panes, in);
    bucket_list_load(&self->windows, in);
}

const operator_kind window_aggregate_operator = {.size = sizeof(window_aggregate),
                                                 .init = window_aggregate_init,
                                                 .release = window_aggregate_release,
                                                 .push = window_aggregate_push,
                                                 .finish = window_aggregate_finish,
                                                 .resume = window_aggregate_resume,
                                                 .wake_time = window_aggregate_wake_time,
                                                 .tick = window_aggregate_tick,
                                                 .close_windows = window_aggregate_close,
                                                 .save = window_aggregate_save,
                                                 .load = window_aggregate_load};

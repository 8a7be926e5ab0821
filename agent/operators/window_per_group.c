/* A continuous PLAN_AGGREGATE over TUMBLE, HOP or CUMULATE, where each group closes its own
 * windows: by slack, by count or by time-out.
 *
 * Every open window that holds a row has a slot. One that has timed out keeps it until it would
 * have closed anyway, so that its later rows are known to be late. Where the windows of a HOP are
 * whole slides and close in order, a row is added only to the last of its windows, and a window is
 * put together from its slot and those that follow. */
#include "agent/operators/window_grid.h"
#include "agent/operators/window_pool.h"

typedef struct {
    window_group list;
    int64_t closed;  /* how many windows from INT64_MIN on take no rows, as an unsigned number */
    int64_t counted; /* the sum of its windows' `events`: the rows of which each is the first */
    /* Rows in this stretch are in time for all their windows, and go to one slot. */
    int64_t usual_start_us, usual_end_us;
    uint32_t usual_first, usual_last;
} group_state;

typedef struct {
    stage base;
    window_pool pool;
    window_grid grid;
    const window_spec *spec;
    int64_t delay_us;
    bool shares;
    int64_t first_open; /* by the watermark or the clock, for all groups */
} per_group;

static void per_group_init(stage *base)
{
    per_group *self = (per_group *)base;
    const plan_node *node = base->node;
    const window_spec *spec = self->spec = &node->aggregate.window;
    window_pool_init(&self->pool, base, sizeof(group_state), window_closes_by_rows(spec));
    self->grid = window_grid_new(spec, node->input->schema.fields[spec->time_column].type.id);
    self->delay_us = window_delay(node);
    self->shares = window_closes_by_rows(spec) && spec->shape == WINDOW_HOP &&
                   self->grid.slide_panes == 1 && !self->pool.grows;
    self->first_open = INT64_MIN;
}

static void per_group_release(stage *base)
{
    window_pool_release(&((per_group *)base)->pool);
}

static int64_t first_open_in(const group_state *group)
{
    return group->closed ^ INT64_MIN;
}

static void close_before(group_state *group, int64_t window)
{
    group->closed = MAX(window, first_open_in(group)) ^ INT64_MIN;
}

static void give(per_group *self, uint32_t slot)
{
    const open_window *windows = self->pool.windows;
    if (windows[slot].timed_out)
        return;
    uint32_t parts = 1;
    for (uint32_t next = windows[slot].later;
         self->shares && next && windows[next].start_us < windows[slot].end_us;
         next = windows[next].later)
        parts++;
    window_pool_give(&self->pool, slot, parts);
}

static void close_window(per_group *self, uint32_t slot)
{
    const open_window *window = &self->pool.windows[slot];
    group_state *group = window_pool_group(&self->pool, window->group);
    group->counted -= window->events;
    if (slot == group->usual_first)
        group->usual_end_us = group->usual_start_us;
    give(self, slot);
    window_pool_drop(&self->pool, slot);
}

static uint32_t open_after(per_group *self, uint32_t group, uint32_t earlier, int64_t number)
{
    window_pool *pool = &self->pool;
    int64_t end_us = window_grid_end(&self->grid, number);
    uint32_t slot =
        window_pool_open(pool, group, earlier, window_grid_start(&self->grid, number), end_us);
    pool->windows[slot].number = number;
    if (!window_closes_by_rows(self->spec))
        window_pool_enqueue(pool, &pool->by_end, slot, end_us);
    if (self->spec->timeout_us)
        window_pool_enqueue(pool, &pool->by_timeout, slot,
                            pool->noted.evaluated->header.commit_time_us + self->spec->timeout_us);
    return slot;
}

/* What became of a row. */
typedef struct {
    uint32_t first_slot, last_slot;
    bool taken, timed_out;
} placement;

static placement add_to_windows(per_group *self, uint32_t group, uint32_t row, int64_t first,
                                int64_t last)
{
    window_pool *pool = &self->pool;
    const window_group *list = window_pool_group(pool, group);
    uint32_t slot = list->newest;
    while (slot && pool->windows[slot].number >= first)
        slot = pool->windows[slot].earlier;
    placement done = {0};
    for (int64_t number = first; number <= last; number++) {
        uint32_t next = slot ? pool->windows[slot].later : list->oldest;
        slot = next && pool->windows[next].number == number ? next
                                                            : open_after(self, group, slot, number);
        bool timed_out = pool->windows[slot].timed_out;
        done.timed_out |= timed_out;
        done.taken |= !timed_out;
        if (self->shares ? number == last : !timed_out)
            window_pool_add(pool, slot, row);
        if (number == first)
            done.first_slot = slot;
    }
    done.last_slot = slot;
    return done;
}

static const char *cause_of_lateness(const per_group *self, bool timed_out)
{
    if (timed_out)
        return "a time-out had closed its window before the end";
    return window_closes_by_rows(self->spec) ? "its group had gone past its window's end"
                                             : "the watermark had passed its window's end";
}

static void count_row(per_group *self, group_state *group, uint32_t first_slot)
{
    self->pool.windows[first_slot].events++;
    group->counted++;
}

/* False if the pipeline stops. */
static bool place(per_group *self, const batch *rows, uint32_t row, uint32_t group_number,
                  int64_t time_us)
{
    group_state *group = window_pool_group(&self->pool, group_number);
    pane_position pane = window_grid_locate(&self->grid, time_us);
    int64_t first = MAX(pane.first_window, MAX(first_open_in(group), self->first_open));
    const int64_t *marks = window_marks(self->base.node, rows);
    if (marks)
        first = MAX(first, window_grid_first_open(&self->grid, marks[row], self->delay_us));
    bool missed = first > pane.first_window;
    /* A window that it missed may not have been put together yet. */
    if (missed && self->shares && first <= pane.last_window &&
        !window_pool_settle(&self->pool, &rows->header))
        return false;
    placement done = add_to_windows(self, group_number, row, first, pane.last_window);
    self->base.context->statistics.late_events += missed || done.timed_out;
    if (!done.taken) {
        window_reject_late(&self->base, rows, row, cause_of_lateness(self, done.timed_out),
                           window_grid_end(&self->grid, pane.last_window));
        window_pool_check_group(&self->pool, group_number);
    }
    if (missed)
        return true;
    count_row(self, group, done.first_slot);
    if (!done.timed_out && (self->shares || first == pane.last_window)) {
        group->usual_start_us = pane.start_us;
        group->usual_end_us = pane.end_us;
        group->usual_first = done.first_slot;
        group->usual_last = done.last_slot;
    }
    return true;
}

static void close_by_slack(per_group *self, group_state *group)
{
    const open_window *windows = self->pool.windows;
    if (group->counted <= self->spec->slack)
        return;
    while (group->counted - windows[group->list.oldest].events > self->spec->slack)
        close_window(self, group->list.oldest);
    close_before(group, windows[group->list.oldest].number);
}

static void close_by_count(per_group *self, group_state *group, int64_t row_number)
{
    while (group->list.oldest && self->pool.windows[group->list.oldest].end_us <= row_number + 1)
        close_window(self, group->list.oldest);
}

static bool take_rows(per_group *self, const batch *rows)
{
    window_pool *pool = &self->pool;
    const batch *evaluated = window_pool_evaluate(pool, &rows);
    if (!evaluated)
        return false;
    const uint32_t *groups = window_pool_begin(pool, evaluated);
    const column times =
        window_times_of(self->spec, evaluated->columns, rows->rows, stage_memory(&self->base));
    const int64_t *marks = window_marks(self->base.node, rows);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (!window_grid_takes(&self->grid, &times, row)) {
            window_reject_timeless(&self->base, rows, row, self->spec->time_column);
            window_pool_check_group(pool, groups[row]);
            continue;
        }
        group_state *group = window_pool_group(pool, groups[row]);
        int64_t time_us = times.ints[row];
        if (time_us >= group->usual_start_us && time_us < group->usual_end_us &&
            (!marks || marks[row] == WATERMARK_NONE)) {
            window_pool_add(pool, group->usual_last, row);
            count_row(self, group, group->usual_first);
        } else if (!place(self, rows, row, groups[row], time_us)) {
            return false;
        }
        if (self->spec->closing == CLOSE_BY_SLACK)
            close_by_slack(self, group);
        else if (self->spec->closing == CLOSE_BY_COUNT)
            close_by_count(self, group, time_us);
        if (window_pool_is_full(pool) && !window_pool_settle(pool, &rows->header))
            return false;
    }
    return true;
}

/* Closes the windows of all groups by the watermark, and ends the call. */
static bool close_until(per_group *self, int64_t progress_us, const batch_header *header)
{
    window_pool *pool = &self->pool;
    int64_t first_open = window_grid_first_open(&self->grid, progress_us, self->delay_us);
    if (first_open <= self->first_open)
        return window_pool_end(pool, header);
    self->first_open = first_open;
    batch_header after = *header;
    after.watermark_us = window_grid_watermark(&self->grid, first_open);
    for (uint32_t slot; (slot = window_pool_next_due(pool, &pool->by_end, after.watermark_us));) {
        close_window(self, slot);
        if (window_pool_is_full(pool) && !window_pool_settle(pool, header))
            return false;
    }
    return window_pool_end(pool, header) &&
           (pool->grows || stage_emit_nothing(&self->base, &after));
}

static bool per_group_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    per_group *self = (per_group *)base;
    return (rows->rows == 0 || take_rows(self, rows)) &&
           close_until(self, window_progress(base->node, rows), &rows->header);
}

static int64_t per_group_wake_time(const stage *base)
{
    const per_group *self = (const per_group *)base;
    int64_t wake_us = window_queue_next(&self->pool.by_timeout);
    if (self->spec->closing != CLOSE_BY_ARRIVAL)
        return wake_us;
    return MIN(wake_us, window_due_time(window_queue_next(&self->pool.by_end), self->delay_us));
}

static bool per_group_tick(stage *base, int64_t now_us)
{
    per_group *self = (per_group *)base;
    window_pool *pool = &self->pool;
    const batch_header header = {.commit_time_us = now_us};
    for (uint32_t slot; (slot = window_pool_next_due(pool, &pool->by_timeout, now_us));) {
        give(self, slot);
        pool->windows[slot].timed_out = true;
        group_state *group = window_pool_group(pool, pool->windows[slot].group);
        group->usual_end_us = group->usual_start_us;
        if (window_pool_is_full(pool) && !window_pool_settle(pool, &header))
            return false;
    }
    return close_until(self, self->spec->closing == CLOSE_BY_ARRIVAL ? now_us : WATERMARK_NONE,
                       &header);
}

static bool per_group_close(stage *base)
{
    per_group *self = (per_group *)base;
    window_pool *pool = &self->pool;
    const batch_header header = {.commit_time_us = base->context->call.now_us};
    if (pool->grows || pool->open_count == 0)
        return true;
    if (self->spec->closing == CLOSE_BY_ARRIVAL) {
        int64_t last = window_grid_locate(&self->grid, header.commit_time_us).last_window;
        return close_until(self, window_grid_end(&self->grid, last), &header);
    }
    for (uint32_t at = 0; pool->keeps_groups && at < key_table_count(&pool->groups); at++) {
        group_state *group = window_pool_group(pool, at);
        while (group->list.oldest) {
            close_before(group, pool->windows[group->list.oldest].number + 1);
            close_window(self, group->list.oldest);
            if (window_pool_is_full(pool) && !window_pool_settle(pool, &header))
                return false;
        }
    }
    return window_pool_end(pool, &header);
}

static void per_group_save(const stage *base, state_writer *out)
{
    const per_group *self = (const per_group *)base;
    state_write_int(out, self->first_open);
    window_pool_save(&self->pool, out);
}

static void per_group_load(stage *base, state_reader *in)
{
    per_group *self = (per_group *)base;
    self->first_open = state_read_int(in);
    window_pool_load(&self->pool, in);
}

const operator_kind window_per_group_operator = {.size = sizeof(per_group),
                                                 .init = per_group_init,
                                                 .release = per_group_release,
                                                 .push = per_group_push,
                                                 .wake_time = per_group_wake_time,
                                                 .tick = per_group_tick,
                                                 .close_windows = per_group_close,
                                                 .save = per_group_save,
                                                 .load = per_group_load};

/* PLAN_AGGREGATE over SESSION.
 *
 * A row stands for the stretch from its time to a gap later, and joins the open sessions of its
 * group that this overlaps. A session that the row's own mark shows to be closed takes no part,
 * even if it has not been given yet, so that the result does not depend on where batches end.
 *
 * Sessions are given in the order of their ends. A finite plan has its rows in any order, so it
 * keeps them, and takes them by time at the end. */
#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/window_grid.h"
#include "agent/operators/window_pool.h"

typedef struct {
    int64_t time_us;
    uint32_t row;
} timed_row;

typedef struct {
    stage base;
    window_pool pool;
    window_grid range; /* only for the times that it takes */
    int64_t gap_us, delay_us;
    int64_t closed_us;   /* sessions that end by then take no rows */
    batch_header header; /* of the call that moved that */

    row_store waiting; /* a finite plan's evaluated rows */
    timed_row *order;
    uint32_t next_waiting;
} session_stage;

static void session_init(stage *base)
{
    session_stage *self = (session_stage *)base;
    const plan_node *node = base->node;
    const window_spec *spec = &node->aggregate.window;
    window_pool_init(&self->pool, base, sizeof(window_group), false);
    self->range = window_grid_new(spec, node->input->schema.fields[spec->time_column].type.id);
    self->gap_us = spec->size_us;
    self->delay_us = window_delay(node);
    self->closed_us = WATERMARK_NONE;
    row_store_init(&self->waiting, &self->pool.work.input_fields, stage_meter(base));
}

static void session_release(stage *base)
{
    session_stage *self = (session_stage *)base;
    if (self->order)
        metered_free(stage_meter(base), self->order, self->waiting.count * sizeof(timed_row));
    row_store_release(&self->waiting);
    window_pool_release(&self->pool);
}

static int64_t closed_by(const session_stage *self, int64_t watermark_us)
{
    if (watermark_us == WATERMARK_NONE || watermark_us == TIME_MAX)
        return watermark_us;
    return (int64_t)MAX(MIN((int128)watermark_us - self->delay_us, TIME_MAX), WATERMARK_NONE);
}

/* The session for a row at that time, made, stretched or merged to hold it; NO_SLOT if the row is
 * late. False if the pipeline stops. */
static bool place(session_stage *self, uint32_t group, int64_t time_us, int64_t closed_us,
                  uint32_t *slot)
{
    window_pool *pool = &self->pool;
    open_window *windows = pool->windows;
    int64_t end_us = time_us + self->gap_us;
    uint32_t earlier = ((window_group *)window_pool_group(pool, group))->newest, later = NO_SLOT;
    for (; earlier && windows[earlier].start_us > time_us; earlier = windows[earlier].earlier)
        later = earlier;
    bool joins_earlier = earlier && windows[earlier].end_us > MAX(time_us, closed_us);
    *slot = NO_SLOT;
    if (!joins_earlier && end_us <= closed_us)
        return true;
    bool joins_later = later && windows[later].start_us < end_us;
    if (!joins_earlier && !joins_later) {
        *slot = window_pool_open(pool, group, earlier, time_us, end_us);
        window_pool_enqueue(pool, &pool->by_end, *slot, end_us);
        return true;
    }
    if (joins_earlier && joins_later) {
        if (!window_pool_settle(pool, &pool->noted.evaluated->header))
            return false;
        end_us = windows[later].end_us;
        window_pool_merge(pool, earlier, later);
    }
    *slot = joins_earlier ? earlier : later;
    window_pool_touch(pool, *slot);
    windows[*slot].start_us = MIN(windows[*slot].start_us, time_us);
    windows[*slot].end_us = MAX(windows[*slot].end_us, end_us);
    return true;
}

/* `rows` is what was evaluated, for rejecting some; none is in a finite plan. */
static bool take_rows(session_stage *self, const batch *rows, const batch *evaluated)
{
    stage *base = &self->base;
    window_pool *pool = &self->pool;
    const uint32_t *groups = window_pool_begin(pool, evaluated);
    const window_group *lists = window_pool_group(pool, 0);
    const column times = evaluated->columns[0];
    const int64_t *marks = window_marks(base->node, rows);
    for (uint32_t row = 0; row < evaluated->rows; row++) {
        if (!window_grid_takes(&self->range, &times, row)) {
            window_reject_timeless(base, rows, row, self->range.spec->time_column);
            window_pool_check_group(pool, groups[row]);
            continue;
        }
        int64_t time_us = times.ints[row];
        int64_t closed_us =
            marks ? MAX(closed_by(self, marks[row]), self->closed_us) : self->closed_us;
        uint32_t slot = lists[groups[row]].newest;
        if (slot && time_us >= pool->windows[slot].start_us &&
            MAX(time_us, closed_us) < pool->windows[slot].end_us) {
            window_pool_add(pool, slot, row);
            pool->windows[slot].end_us = MAX(pool->windows[slot].end_us, time_us + self->gap_us);
            continue;
        }
        if (!place(self, groups[row], time_us, closed_us, &slot))
            return false;
        if (slot) {
            window_pool_add(pool, slot, row);
            continue;
        }
        base->context->statistics.late_events++;
        window_reject_late(base, rows, row, "the watermark had passed its session's end",
                           time_us + self->gap_us);
        window_pool_check_group(pool, groups[row]);
    }
    return window_pool_end(pool, &evaluated->header);
}

static void close_until(session_stage *self, int64_t closed_us, const batch_header *header)
{
    if (closed_us <= self->closed_us)
        return;
    self->closed_us = closed_us;
    self->header = *header;
    self->base.pending = true;
}

static bool session_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    session_stage *self = (session_stage *)base;
    if (rows->rows > 0) {
        const batch *evaluated = window_pool_evaluate(&self->pool, &rows);
        if (!evaluated)
            return false;
        if (!stage_is_continuous(base)) {
            if (!row_store_check_room(&self->waiting, evaluated->rows, base->context->call.err))
                return false;
            row_store_append_rows(&self->waiting, evaluated->columns, NULL, evaluated->rows);
        } else if (!take_rows(self, rows, evaluated)) {
            return false;
        }
    }
    close_until(self, closed_by(self, window_progress(base->node, rows)), &rows->header);
    return true;
}

static int by_time(const void *a, const void *b)
{
    const timed_row *left = a, *right = b;
    if (left->time_us != right->time_us)
        return left->time_us < right->time_us ? -1 : 1;
    return (left->row > right->row) - (left->row < right->row);
}

static void session_finish(stage *base)
{
    session_stage *self = (session_stage *)base;
    uint32_t count = self->waiting.count;
    if (count == 0) {
        close_until(self, TIME_MAX, &(batch_header){0});
        return;
    }
    self->order = metered_zeroed(stage_meter(base), count * sizeof(timed_row));
    for (uint32_t row = 0; row < count; row++)
        self->order[row] = (timed_row){self->waiting.columns[0].ints[row], row};
    qsort(self->order, count, sizeof(timed_row), by_time);
    base->pending = true;
}

static bool take_waiting(session_stage *self)
{
    arena *memory = stage_memory(&self->base);
    uint32_t count = MIN(self->waiting.count - self->next_waiting, BATCH_ROWS);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = self->order[self->next_waiting++].row;
    batch evaluated = {.schema = &self->pool.work.input_fields,
                       .rows = count,
                       .columns = ARENA_ARRAY(memory, column, self->waiting.width)};
    row_store_take(&self->waiting, rows, count, evaluated.columns, memory);
    bool ok = take_rows(self, &evaluated, &evaluated);
    if (self->next_waiting == self->waiting.count)
        self->closed_us = TIME_MAX;
    return ok;
}

/* Notes up to a batch of the sessions that end by then. False if there are none. */
static bool note_ended(session_stage *self, int64_t until_us)
{
    window_pool *pool = &self->pool;
    uint32_t count = 0, slot;
    while (count < BATCH_ROWS && (slot = window_pool_next_due(pool, &pool->by_end, until_us))) {
        window_pool_give(pool, slot, 1);
        window_pool_drop(pool, slot);
        count++;
    }
    return count > 0;
}

static bool session_resume(stage *base)
{
    session_stage *self = (session_stage *)base;
    window_pool *pool = &self->pool;
    if (self->next_waiting < self->waiting.count)
        return take_waiting(self);
    if (note_ended(self, self->closed_us))
        return window_pool_end(pool, &self->header);
    base->pending = false;
    self->header.watermark_us = pool->grows ? WATERMARK_NONE : self->closed_us;
    return stage_emit_nothing(base, &self->header);
}

static int64_t session_wake_time(const stage *base)
{
    const session_stage *self = (const session_stage *)base;
    if (self->range.spec->closing != CLOSE_BY_ARRIVAL)
        return TIME_MAX;
    return window_due_time(window_queue_next(&self->pool.by_end), self->delay_us);
}

static bool session_tick(stage *base, int64_t now_us)
{
    session_stage *self = (session_stage *)base;
    close_until(self, closed_by(self, now_us), &(batch_header){.commit_time_us = now_us});
    return true;
}

static bool session_close(stage *base)
{
    session_stage *self = (session_stage *)base;
    if (self->pool.grows || self->range.spec->closing != CLOSE_BY_ARRIVAL)
        return true;
    const batch_header header = {.commit_time_us = base->context->call.now_us};
    while (note_ended(self, TIME_MAX))
        if (!window_pool_end(&self->pool, &header))
            return false;
    return true;
}

static void session_save(const stage *base, state_writer *out)
{
    const session_stage *self = (const session_stage *)base;
    state_write_int(out, self->closed_us);
    window_pool_save(&self->pool, out);
}

static void session_load(stage *base, state_reader *in)
{
    session_stage *self = (session_stage *)base;
    self->closed_us = state_read_int(in);
    window_pool_load(&self->pool, in);
}

const operator_kind window_session_operator = {.size = sizeof(session_stage),
                                               .init = session_init,
                                               .release = session_release,
                                               .push = session_push,
                                               .finish = session_finish,
                                               .resume = session_resume,
                                               .wake_time = session_wake_time,
                                               .tick = session_tick,
                                               .close_windows = session_close,
                                               .save = session_save,
                                               .load = session_load};

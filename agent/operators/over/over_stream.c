/* OVER_BY_TIME and OVER_BY_ARRIVAL: rows join their partitions in order, and each is given once its
 * frames are whole. A partition keeps only the rows that frames can still reach.
 *
 * By time, a row waits until the watermark has passed it, and then joins. If a frame ends by value,
 * the row is settled when time has also passed that end. Joining and settling happen in the order
 * of their times, so the output's order does not depend on the steps of the watermark. */
#include "agent/operators/metered.h"
#include "agent/operators/over/over_io.h"
#include "agent/operators/over/row_list.h"
#include "agent/operators/saved_columns.h"

/* Idle partitions are looked for at most once in so much of the stream's time. */
#define MIN_SWEEP_US SECOND_US

/* Its frame_cursor follows it in memory. */
typedef struct {
    row_list rows;
    int64_t dropped, settled;
    int64_t waiting; /* rows that point here and have not joined */
} running_partition;

typedef struct {
    stage base;
    const over_settings *settings;
    packing shape;
    frame_program program;
    key_table keys;
    uint32_t array; /* of pointers to the partitions */

    bool answers_at_once; /* so only the operands are kept */
    bool settles;
    int64_t rows_ahead, ahead_us;
    int64_t behind_us; /* how far back frames reach, or TIME_MAX if they count rows */

    row_list waiting;   /* in order */
    row_list unsettled; /* in order; these are also in their partitions */
    int64_t arrivals, watermark_us, swept_us;

    /* During a push. */
    const batch *input;
    answers out;
    packed_rows gone; /* dropped, but perhaps still among the answers */
} stream_stage;

static void stream_init(stage *base)
{
    stream_stage *self = (stream_stage *)base;
    const plan_node *node = base->node;
    const over_settings *settings = self->settings = over_settings_of(node);
    self->rows_ahead = over_rows_ahead(settings);
    self->ahead_us = over_time_ahead_us(settings);
    self->behind_us = over_time_behind_us(settings);
    self->answers_at_once = settings->mode == OVER_BY_ARRIVAL && self->rows_ahead == 0;
    VECTOR_EACH (call, settings->calls)
        self->settles |= settings->mode == OVER_BY_TIME && call->end.kind != BOUND_ROWS;
    over_packing_init(
        base, &self->shape,
        self->answers_at_once ? node->special.sides[0].operands : node->input->schema.count, false);
    frame_program_init(&self->program, settings, &self->shape, base->context->lasting);
    over_keys_init(base, &self->keys);
    self->array = key_table_attach(&self->keys, sizeof(running_partition *));
    self->watermark_us = self->swept_us = WATERMARK_NONE;
}

static frame_cursor *cursor_of(running_partition *running)
{
    return (frame_cursor *)(running + 1);
}

static running_partition **all_partitions(const stream_stage *self)
{
    return key_table_states(&self->keys, self->array);
}

static running_partition *require_partition(stream_stage *self, uint32_t group)
{
    running_partition **slot = &all_partitions(self)[group];
    if (!*slot)
        *slot = metered_zeroed(self->shape.meter, sizeof **slot + self->program.cursor_bytes);
    return *slot;
}

static void free_partition(stream_stage *self, running_partition *running)
{
    if (!running)
        return;
    frame_cursor_reset(&self->program, cursor_of(running));
    row_list_clear(&running->rows, &self->shape);
    metered_free(self->shape.meter, running, sizeof *running + self->program.cursor_bytes);
}

static void stream_release(stage *base)
{
    stream_stage *self = (stream_stage *)base;
    row_list_clear(&self->waiting, &self->shape);
    row_list_release(&self->unsettled, &self->shape);
    for (uint32_t group = 0; group < key_table_count(&self->keys); group++)
        free_partition(self, all_partitions(self)[group]);
    key_table_release(&self->keys);
    packing_release(&self->shape);
}

static int64_t time_of(const stream_stage *self, const packed_row *row)
{
    return packed_int(&self->shape, row, self->settings->partition_keys);
}

static void free_gone(stream_stage *self)
{
    VECTOR_EACH (row, self->gone)
        packed_free(&self->shape, *row);
    self->gone.count = 0;
}

static bool emit_answers(stream_stage *self, int64_t watermark_us)
{
    stage *base = &self->base;
    batch *output;
    if (self->answers_at_once) {
        output = stage_output_for(base, self->input, NULL, self->input->rows);
        for (uint32_t i = self->shape.inputs; i < self->input->schema->count; i++)
            output->columns[i - self->shape.inputs] = self->input->columns[i];
    } else {
        output = over_output_of(base, &self->shape, self->out.rows, self->out.count,
                                &self->input->header);
    }
    output->header.watermark_us = watermark_us;
    free_gone(self);
    return answers_emit(&self->out, base, output);
}

static void drop_unreachable(stream_stage *self, running_partition *running)
{
    const int64_t head = self->program.head;
    const int64_t count =
        frame_cursor_reach(&self->program, cursor_of(running)) - head - running->dropped;
    if (count <= 0)
        return;
    for (int64_t i = 0; i < count; i++)
        ARENA_PUSH(stage_memory(&self->base), self->gone, row_list_rows(&running->rows)[head + i]);
    row_list_cut(&running->rows, &self->shape, head, count);
    running->dropped += count;
}

static bool answer_whole_rows(stream_stage *self, running_partition *running)
{
    frame_cursor *cursor = cursor_of(running);
    const ordered_rows rows = {row_list_rows(&running->rows),
                               running->rows.count + running->dropped, self->program.head,
                               running->dropped};
    const int64_t whole = MIN(running->settled, rows.count - self->rows_ahead);
    if (cursor->next >= whole)
        return true;
    while (cursor->next < whole) {
        if (self->out.count == self->out.capacity) {
            if (!emit_answers(self, self->base.watermark_us))
                return false;
            self->out = answers_new(&self->base, BATCH_ROWS);
        }
        answers_add(&self->out, &self->program, cursor, &rows);
    }
    drop_unreachable(self, running);
    return true;
}

static bool join(stream_stage *self, packed_row *row)
{
    running_partition *running = row->owner;
    running->waiting--;
    row_list_append(&running->rows, &self->shape, &row, 1);
    if (self->settles)
        row_list_append(&self->unsettled, &self->shape, &row, 1);
    else
        running->settled++;
    return answer_whole_rows(self, running);
}

/* Settles the rows whose frames end before that time. */
static bool settle_before(stream_stage *self, int64_t time_us)
{
    uint32_t count = 0;
    bool ok = true;
    for (; ok && count < self->unsettled.count; count++) {
        const packed_row *row = row_list_rows(&self->unsettled)[count];
        if (time_plus(time_of(self, row), self->ahead_us) >= time_us)
            break;
        running_partition *running = row->owner;
        running->settled++;
        ok = answer_whole_rows(self, running);
    }
    row_list_cut(&self->unsettled, &self->shape, 0, count);
    return ok;
}

/* No row can come with an earlier time than `horizon_us`. */
static bool advance(stream_stage *self, int64_t horizon_us)
{
    uint32_t count = 0;
    bool ok = true;
    while (ok && count < self->waiting.count) {
        packed_row *row = row_list_rows(&self->waiting)[count];
        if (time_of(self, row) >= horizon_us)
            break;
        ok = !self->settles || settle_before(self, time_of(self, row));
        count += ok;
        ok = ok && join(self, row);
    }
    row_list_cut(&self->waiting, &self->shape, 0, count);
    return ok && settle_before(self, horizon_us);
}

/* Removes the partitions of which no later row can see anything. */
static void sweep(stream_stage *self, int64_t horizon_us)
{
    if (self->behind_us == TIME_MAX ||
        horizon_us <= time_plus(self->swept_us, MAX(self->behind_us, MIN_SWEEP_US)))
        return;
    self->swept_us = horizon_us;
    const uint32_t count = key_table_count(&self->keys);
    uint32_t *idle = ARENA_ARRAY(stage_memory(&self->base), uint32_t, count), idle_count = 0;
    for (uint32_t group = 0; group < count; group++) {
        running_partition *running = all_partitions(self)[group];
        const row_list *rows = &running->rows;
        if (running->waiting > 0 || cursor_of(running)->next < rows->count + running->dropped ||
            time_plus(time_of(self, row_list_rows(rows)[rows->count - 1]), self->behind_us) >=
                horizon_us)
            continue;
        free_partition(self, running);
        idle[idle_count++] = group;
    }
    key_table_remove(&self->keys, idle, idle_count);
}

static packed_rows pack_rows(stream_stage *self, const batch *rows)
{
    arena *memory = stage_memory(&self->base);
    packed_rows made = {ARENA_ARRAY(memory, packed_row *, rows->rows), 0, rows->rows};
    if (rows->rows == 0)
        return made;
    const uint32_t *groups = key_table_resolve(&self->keys, rows->columns, rows->rows, memory);
    const packed_source source = packed_source_of(&self->shape, rows->columns, rows->rows, memory);
    for (uint32_t row = 0; row < rows->rows; row++) {
        running_partition *running = require_partition(self, groups[row]);
        packed_row *packed = packed_new(&self->shape, &source, row, self->arrivals++);
        packed->owner = running;
        running->waiting++;
        made.items[made.count++] = packed;
    }
    return made;
}

static bool take_by_time(stream_stage *self, const batch *rows, int64_t *horizon_us)
{
    const closing_key time = {self->settings->partition_keys, self->settings->time_lag_us + 1};
    packed_rows made =
        pack_rows(self, over_reject_late(&self->base, rows, &time, 1, self->watermark_us));
    packed_sort(&self->shape, made.items, made.count);
    row_list_merge(&self->waiting, &self->shape, made.items, made.count);
    self->watermark_us = MAX(self->watermark_us, rows->header.watermark_us);
    if (self->watermark_us != WATERMARK_NONE)
        *horizon_us = time_plus(self->watermark_us, -self->settings->time_lag_us);
    return advance(self, *horizon_us);
}

static bool take_by_arrival(stream_stage *self, const batch *rows, int64_t *horizon_us)
{
    packed_rows made = pack_rows(self, rows);
    self->watermark_us = MAX(self->watermark_us, rows->header.watermark_us);
    if (made.count > 0 && self->shape.order.count > 0)
        *horizon_us = time_of(self, made.items[made.count - 1]);
    bool ok = true;
    VECTOR_EACH (row, made) {
        if (ok)
            ok = join(self, *row);
        else
            packed_free(&self->shape, *row);
    }
    return ok;
}

static bool stream_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    stream_stage *self = (stream_stage *)base;
    self->input = rows;
    self->out = answers_new(base, self->answers_at_once ? rows->rows : BATCH_ROWS);
    self->gone = (packed_rows){0};
    int64_t horizon_us = TIME_MIN;
    bool ok = self->settings->mode == OVER_BY_TIME ? take_by_time(self, rows, &horizon_us)
                                                   : take_by_arrival(self, rows, &horizon_us);
    ok = ok && emit_answers(self, time_plus(self->watermark_us, -self->ahead_us));
    free_gone(self);
    if (ok)
        sweep(self, horizon_us);
    return ok;
}

enum { SAVED_ROWS, SAVED_DROPPED, SAVED_SETTLED, SAVED_COUNTS };

static void stream_save(const stage *base, state_writer *out)
{
    const stream_stage *self = (const stream_stage *)base;
    arena *memory = arena_new();
    const uint32_t count = key_table_count(&self->keys);
    frame_cursor **cursors = ARENA_ARRAY(memory, frame_cursor *, count);
    column counts[SAVED_COUNTS];
    for (int i = 0; i < SAVED_COUNTS; i++)
        counts[i] = column_new(TYPE_BIGINT, count, memory);
    packed_rows all = {0};
    for (uint32_t group = 0; group < count; group++) {
        running_partition *running = all_partitions(self)[group];
        cursors[group] = cursor_of(running);
        counts[SAVED_ROWS].ints[group] = running->rows.count;
        counts[SAVED_DROPPED].ints[group] = running->dropped;
        counts[SAVED_SETTLED].ints[group] = running->settled;
        for (uint32_t i = 0; i < running->rows.count; i++)
            ARENA_PUSH(memory, all, row_list_rows(&running->rows)[i]);
    }
    state_write_int(out, self->arrivals);
    state_write_int(out, self->watermark_us);
    state_write_int(out, self->swept_us);
    key_table_save(&self->keys, out);
    frame_cursors_save(&self->program, cursors, count, out);
    columns_save(counts, SAVED_COUNTS, count, out);
    packed_rows_save(&self->shape, all, out);
    packed_rows_save(&self->shape,
                     (packed_rows){row_list_rows(&self->waiting), self->waiting.count, 0}, out);
    arena_destroy(&memory);
}

static void load_joined(stream_stage *self, state_reader *in, arena *memory)
{
    const uint32_t count = key_table_count(&self->keys);
    column counts[SAVED_COUNTS];
    for (int i = 0; i < SAVED_COUNTS; i++)
        counts[i] = (column){.type = TYPE_BIGINT};
    bool fits = columns_load(counts, SAVED_COUNTS, in, memory) == count;
    packed_rows all = packed_rows_load(&self->shape, in, memory);
    size_t next = 0;
    for (uint32_t group = 0; fits && group < count; group++) {
        running_partition *running = all_partitions(self)[group];
        const int64_t rows = counts[SAVED_ROWS].ints[group];
        running->dropped = counts[SAVED_DROPPED].ints[group];
        running->settled = counts[SAVED_SETTLED].ints[group];
        fits = (uint64_t)rows <= all.count - next;
        for (int64_t i = 0; fits && i < rows; i++, next++) {
            all.items[next]->owner = running;
            row_list_append(&running->rows, &self->shape, &all.items[next], 1);
            if (i >= running->settled - running->dropped)
                row_list_append(&self->unsettled, &self->shape, &all.items[next], 1);
        }
    }
    if (!fits || next != all.count)
        state_reader_fail(in, "the state of OVER does not have the rows of each partition");
    for (; next < all.count; next++)
        packed_free(&self->shape, all.items[next]);
    packed_sort(&self->shape, row_list_rows(&self->unsettled), self->unsettled.count);
}

static void load_waiting(stream_stage *self, state_reader *in, arena *memory)
{
    packed_rows rows = packed_rows_load(&self->shape, in, memory);
    if (rows.count == 0)
        return;
    row_list_append(&self->waiting, &self->shape, rows.items, rows.count);
    column *keys = ARENA_ARRAY(memory, column, self->settings->partition_keys);
    for (uint32_t i = 0; i < self->settings->partition_keys; i++)
        keys[i] = packed_take(&self->shape, rows.items, rows.count, i, memory);
    const uint32_t *groups = key_table_resolve(&self->keys, keys, rows.count, memory);
    for (size_t i = 0; i < rows.count; i++) {
        running_partition *running = rows.items[i]->owner = require_partition(self, groups[i]);
        running->waiting++;
    }
}

static void stream_load(stage *base, state_reader *in)
{
    stream_stage *self = (stream_stage *)base;
    arena *memory = arena_new();
    self->arrivals = state_read_int(in);
    self->watermark_us = state_read_int(in);
    self->swept_us = state_read_int(in);
    key_table_load(&self->keys, in, memory);
    const uint32_t count = key_table_count(&self->keys);
    frame_cursor **cursors = ARENA_ARRAY(memory, frame_cursor *, count);
    for (uint32_t group = 0; group < count; group++)
        cursors[group] = cursor_of(require_partition(self, group));
    frame_cursors_load(&self->program, cursors, count, in);
    load_joined(self, in, memory);
    load_waiting(self, in, memory);
    arena_destroy(&memory);
}

const operator_kind over_stream_operator = {.size = sizeof(stream_stage),
                                            .init = stream_init,
                                            .release = stream_release,
                                            .push = stream_push,
                                            .save = stream_save,
                                            .load = stream_load};

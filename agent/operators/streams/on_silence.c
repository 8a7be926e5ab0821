/* ON_SILENCE. Rows are taken in the order of their times, and each is kept until the next of its
 * key follows in time or its gap is complete. All gaps are equally long, so they complete in the
 * order of the log, and its first row is the only timer. */
#include "agent/operators/key_table.h"
#include "agent/operators/streams/carried.h"
#include "agent/operators/streams/time_queue.h"

typedef struct {
    stage base;
    const on_silence_settings *settings;
    bool by_clock;
    time_queue waiting; /* unused by the clock, as rows arrive in its order */
    row_log unanswered;
    key_table keys;      /* made anew when the log is compacted, which forgets the silent ones */
    uint32_t last_rows;  /* its array: one more than the number of the key's last row, or 0 */
    int64_t settled_us;  /* every row before this has been taken */
    batch_header header; /* of the push or tick at hand */
} on_silence;

static uint32_t *last_rows(const on_silence *self)
{
    return key_table_states(&self->keys, self->last_rows);
}

static const int64_t *kept_times(const on_silence *self)
{
    return self->unanswered.rows.columns[self->settings->time.column].ints;
}

static void start_keys(on_silence *self)
{
    schema keys = key_fields_of(&self->base, self->settings->key_count);
    key_table_init(&self->keys, &keys, stage_meter(&self->base));
    self->last_rows = key_table_attach(&self->keys, sizeof(uint32_t));
}

/* For a log that has no dropped rows. */
static void rebuild_keys(on_silence *self, arena *memory)
{
    const row_store *rows = &self->unanswered.rows;
    key_table_release(&self->keys);
    start_keys(self);
    const uint32_t *groups = key_table_resolve(&self->keys, rows->columns, rows->count, memory);
    for (uint32_t row = 0; row < rows->count; row++)
        last_rows(self)[groups[row]] = row + 1;
}

static void on_silence_init(stage *base)
{
    on_silence *self = (on_silence *)base;
    const schema *input = &base->node->input->schema;
    const on_silence_settings *settings = self->settings = base->node->special.settings;
    self->by_clock = settings->by_clock && stage_is_continuous(base);
    self->settled_us = TIME_MIN;
    time_queue_init(&self->waiting, base, input, settings->time, settings->gap_us);
    row_log_init(&self->unanswered, input, stage_meter(base));
    start_keys(self);
}

static void on_silence_release(stage *base)
{
    on_silence *self = (on_silence *)base;
    time_queue_release(&self->waiting);
    row_log_release(&self->unanswered);
    key_table_release(&self->keys);
}

/* Takes rows that are in order. Those that are answered within the batch are never copied. */
static bool take_rows(on_silence *self, const column *columns, uint32_t count)
{
    arena *memory = stage_memory(&self->base);
    row_log *log = &self->unanswered;
    if (!row_store_check_room(&log->rows, count, self->base.context->call.err))
        return false;
    const uint32_t *groups = key_table_resolve(&self->keys, columns, count, memory);
    const int64_t *times = columns[self->settings->time.column].ints, *kept = kept_times(self);
    const int64_t gap_us = self->settings->gap_us;
    const uint32_t first = log->rows.count;
    uint32_t *lasts = last_rows(self);
    bool *answered = arena_zeroed(memory, count * sizeof(bool));
    for (uint32_t row = 0; row < count; row++) {
        uint32_t last = lasts[groups[row]];
        if (last > first)
            answered[last - 1 - first] = times[row] < times[last - 1 - first] + gap_us;
        else if (last > 0 && !log->dropped[last - 1] && times[row] < kept[last - 1] + gap_us)
            row_log_drop(log, last - 1);
        lasts[groups[row]] = first + row + 1;
    }
    uint32_t *left = ARENA_ARRAY(memory, uint32_t, count), left_count = 0;
    for (uint32_t row = 0; row < count; row++) {
        if (answered[row])
            continue;
        left[left_count++] = row;
        lasts[groups[row]] = first + left_count;
    }
    row_log_append(log, columns, left, left_count);
    return true;
}

static void move_clock(on_silence *self, const batch_header *header)
{
    self->settled_us = MAX(self->settled_us, header->commit_time_us);
    self->header = *header;
    self->header.watermark_us = self->settled_us;
    self->base.pending = true;
}

/* A row counts from when it gets here, which is later than its `_arrived` if it was held back. */
static bool take_arrivals(on_silence *self, const batch *rows)
{
    arena *memory = stage_memory(&self->base);
    move_clock(self, &rows->header);
    column *columns = arena_copy(memory, rows->columns, rows->schema->count * sizeof(column));
    column *times = &columns[self->settings->time.column];
    *times = column_repeat(times->type, &(value){.as_int = self->settled_us}, rows->rows, memory);
    return take_rows(self, columns, rows->rows);
}

static bool on_silence_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    on_silence *self = (on_silence *)base;
    if (self->by_clock)
        return take_arrivals(self, rows);
    self->header = rows->header;
    base->pending = stage_is_continuous(base);
    return time_queue_add(&self->waiting, rows, rows->columns);
}

static void on_silence_finish(stage *base)
{
    on_silence *self = (on_silence *)base;
    self->header = header_without_push(self->header.commit_time_us, WATERMARK_NONE);
    base->pending = true;
}

/* TIME_MAX if no row is kept. */
static int64_t next_silence(const on_silence *self)
{
    const row_log *log = &self->unanswered;
    return log->kept > 0 ? kept_times(self)[log->first] + self->settings->gap_us : TIME_MAX;
}

static bool is_silence_due(const on_silence *self)
{
    return self->unanswered.kept > 0 && next_silence(self) <= self->settled_us;
}

static bool give_silences(on_silence *self)
{
    stage *base = &self->base;
    arena *memory = stage_memory(base);
    row_log *log = &self->unanswered;
    uint32_t room = MIN(log->kept, BATCH_ROWS), count = 0;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, room);
    batch *result = stage_output(base, &self->header, 0);
    column moments =
        column_new(result->schema->fields[result->schema->count - 1].type.id, room, memory);
    for (; count < room && is_silence_due(self); count++) {
        moments.ints[count] = next_silence(self);
        rows[count] = log->first;
        row_log_drop(log, log->first);
    }
    result->rows = count;
    *carry_columns(base, row_log_take(log, rows, count, memory)->columns, result) = moments;
    return stage_emit_part(base, result, false);
}

static bool on_silence_resume(stage *base)
{
    on_silence *self = (on_silence *)base;
    if (is_silence_due(self))
        return give_silences(self);
    if (row_log_compact(&self->unanswered, stage_memory(base)))
        rebuild_keys(self, stage_memory(base));

    int64_t horizon_us = time_queue_horizon(&self->waiting);
    if (time_queue_has(&self->waiting, horizon_us)) {
        const batch *rows = time_queue_take(&self->waiting, horizon_us);
        self->settled_us = rows->columns[self->settings->time.column].ints[rows->rows - 1];
        return take_rows(self, rows->columns, rows->rows);
    }
    if (self->settled_us < horizon_us) {
        self->settled_us = horizon_us;
        return true;
    }
    base->pending = false;
    return stage_emit_nothing(base, &self->header);
}

static int64_t on_silence_wake_time(const stage *base)
{
    const on_silence *self = (const on_silence *)base;
    return self->by_clock ? next_silence(self) : TIME_MAX;
}

static bool on_silence_tick(stage *base, int64_t now_us)
{
    batch_header header = header_without_push(now_us, WATERMARK_NONE);
    move_clock((on_silence *)base, &header);
    return true;
}

static void on_silence_save(const stage *base, state_writer *out)
{
    const on_silence *self = (const on_silence *)base;
    state_write_int(out, self->settled_us);
    time_queue_save(&self->waiting, out);
    row_log_save(&self->unanswered, out);
}

static void on_silence_load(stage *base, state_reader *in)
{
    on_silence *self = (on_silence *)base;
    self->settled_us = state_read_int(in);
    time_queue_load(&self->waiting, in);
    row_log_load(&self->unanswered, in);
    arena *memory = arena_new();
    rebuild_keys(self, memory);
    arena_destroy(&memory);
}

const operator_kind on_silence_operator = {.size = sizeof(on_silence),
                                           .init = on_silence_init,
                                           .release = on_silence_release,
                                           .push = on_silence_push,
                                           .finish = on_silence_finish,
                                           .resume = on_silence_resume,
                                           .wake_time = on_silence_wake_time,
                                           .tick = on_silence_tick,
                                           .save = on_silence_save,
                                           .load = on_silence_load};

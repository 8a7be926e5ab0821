/* Rows that come in order need no sorting, and only the stragglers go into a heap. A straggler
 * leaves before the row that it came after, so the log's first row is never one: the next to leave
 * is that row or the heap's least. */
#include "agent/operators/streams/time_queue.h"

#include "base/value_text.h"

void time_queue_init(time_queue *self, stage *owner, const schema *fields, time_operand time,
                     int64_t reach_us)
{
    const type_info *range = &type_table[fields->fields[time.column].type.id];
    *self = (time_queue){.owner = owner,
                         .time = time,
                         .earliest_us = range->min,
                         .latest_us = range->max - reach_us,
                         .watermark_us = WATERMARK_NONE,
                         .stragglers.meter = stage_meter(owner),
                         .newest_us = TIME_MIN};
    row_log_init(&self->log, fields, stage_meter(owner));
}

void time_queue_release(time_queue *self)
{
    time_heap_clear(&self->stragglers);
    row_log_release(&self->log);
}

static const int64_t *times_of(const time_queue *self)
{
    return self->log.rows.columns[self->time.column].ints;
}

static void find_stragglers(time_queue *self, uint32_t first)
{
    const int64_t *times = times_of(self);
    for (uint32_t row = first; row < self->log.rows.count; row++) {
        if (times[row] < self->newest_us)
            time_heap_push(&self->stragglers, (timed_row){times[row], row});
        else
            self->newest_us = times[row];
    }
}

/* Without the operands that repeat a column or have no name, which would only confuse. */
static batch shown_columns(const batch *rows, arena *memory)
{
    const schema *all = rows->schema;
    schema *fields = ARENA_NEW(memory, schema);
    fields->fields = ARENA_ARRAY(memory, field, all->count);
    batch shown = *rows;
    shown.schema = fields;
    shown.columns = ARENA_ARRAY(memory, column, all->count);
    for (uint32_t i = 0; i < all->count; i++) {
        const char *name = all->fields[i].name;
        if (strcmp(name, "?column?") == 0 || schema_find(fields, name) >= 0)
            continue;
        shown.columns[fields->count] = rows->columns[i];
        fields->fields[fields->count++] = all->fields[i];
    }
    return shown;
}

static void reject(time_queue *self, const batch *rows, uint32_t row, int64_t horizon_us)
{
    stage *owner = self->owner;
    const column *times = &rows->columns[self->time.column];
    const char *name = rows->schema->fields[self->time.column].name;
    bool is_null = column_is_null(times, row);
    buffer reason = {0};
    if (is_null || times->ints[row] < self->earliest_us || times->ints[row] > self->latest_us) {
        owner->context->statistics.failed_events++;
        buffer_printf(&reason, "the row has no place in time, because %s is %s", name,
                      is_null ? "NULL" : "infinite or too near the end of its type's range");
    } else {
        owner->context->statistics.late_events++;
        buffer_printf(&reason, "the row is late: the watermark of %s had reached ", name);
        value_format(times->type, &(value){.as_int = horizon_us}, &reason);
    }
    batch shown = shown_columns(rows, stage_memory(owner));
    stage_reject(owner, &shown, row, buffer_string(&reason));
    buffer_free(&reason);
}

bool time_queue_add(time_queue *self, const batch *rows, const column *stored)
{
    stage *owner = self->owner;
    if (!row_store_check_room(&self->log.rows, rows->rows, owner->context->call.err))
        return false;
    const bool continuous = stage_is_continuous(owner);
    const column *times = &rows->columns[self->time.column];
    const int64_t *marks = continuous ? rows->behind : NULL;
    const int64_t before_us = time_queue_horizon(self);
    uint32_t *taken = ARENA_ARRAY(stage_memory(owner), uint32_t, rows->rows);
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        int64_t horizon_us =
            marks ? MAX(before_us, time_moved(marks[row], -self->time.lag_us)) : before_us;
        int64_t time_us = times->ints[row];
        if (time_us >= MAX(horizon_us, self->earliest_us) && time_us <= self->latest_us &&
            !column_is_null(times, row))
            taken[count++] = row;
        else if (continuous)
            reject(self, rows, row, horizon_us);
    }
    uint32_t first = self->log.rows.count;
    row_log_append(&self->log, stored, count == rows->rows ? NULL : taken, count);
    find_stragglers(self, first);
    if (continuous)
        self->watermark_us = MAX(self->watermark_us, rows->header.watermark_us);
    return true;
}

static inline timed_row least(const time_queue *self)
{
    timed_row first = {times_of(self)[self->log.first], self->log.first};
    const timed_row *straggler = self->stragglers.items;
    return self->stragglers.count > 0 && straggler->time_us < first.time_us ? *straggler : first;
}

bool time_queue_has(const time_queue *self, int64_t through_us)
{
    return self->log.kept > 0 && least(self).time_us <= through_us;
}

batch *time_queue_take(time_queue *self, int64_t through_us)
{
    arena *memory = stage_memory(self->owner);
    uint32_t room = MIN(self->log.kept, BATCH_ROWS), count = 0;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, room);
    while (count < room) {
        timed_row next = least(self);
        if (next.time_us > through_us)
            break;
        if (next.row != self->log.first)
            time_heap_pop(&self->stragglers);
        row_log_drop(&self->log, next.row);
        rows[count++] = next.row;
    }
    batch *result = row_log_take(&self->log, rows, count, memory);
    if (row_log_compact(&self->log, memory)) {
        time_heap_clear(&self->stragglers);
        self->newest_us = TIME_MIN;
        find_stragglers(self, 0);
    }
    return result;
}

void time_queue_save(const time_queue *self, state_writer *out)
{
    state_write_int(out, self->watermark_us);
    row_log_save(&self->log, out);
}

void time_queue_load(time_queue *self, state_reader *in)
{
    self->watermark_us = state_read_int(in);
    row_log_load(&self->log, in);
    find_stragglers(self, 0);
}

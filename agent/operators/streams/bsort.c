/* BSORT. The held rows lie in one log, where their numbers give their order of arrival. Each key
 * has a heap of those numbers, and a place in a list that goes from the quietest key to the one
 * that was heard last.
 *
 * The output's watermark follows the lesser of the input's and the earliest time that is held. That
 * can fall only when a row arrives behind the input's watermark, and such a row's mark tells where
 * the watermark stood. So looking there, and at the end of each batch, finds every peak, and what
 * is late does not depend on how the batches are cut. */
#include "agent/operators/cells.h"
#include "agent/operators/key_table.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"
#include "agent/operators/streams/carried.h"
#include "agent/operators/streams/row_log.h"
#include "agent/operators/streams/time_heap.h"
#include "sql/plan/special/stream_operators.h"

#define MIN_HEAP_ROWS 4

typedef struct {
    uint32_t *heap; /* NULL for a key that is new, and not yet in the list */
    uint32_t count, capacity;
    uint32_t quieter, busier; /* groups, or ROW_NONE */
    int64_t arrival_us;       /* of its last row */
} sort_group;

typedef struct {
    stage base;
    const bsort_settings *settings;
    row_log held;
    key_table keys;
    uint32_t groups; /* its array of sort_group */
    uint32_t quietest, busiest;
    int64_t clock_us;
    bool draining; /* every key is to be emptied */

    VECTOR(uint32_t) event_times; /* the carried columns that the watermark bounds */
    time_heap limits;             /* of the rows before `limits_end`; some may have left since */
    uint32_t limits_end;
    int64_t input_watermark_us, watermark_us;
} bsort;

/* The rows that are about to be given. */
typedef struct {
    uint32_t *rows;
    int64_t *behind; /* NULL until one is */
    uint32_t count, room;
} departures;

static sort_group *group_at(const bsort *self, uint32_t group)
{
    return (sort_group *)key_table_states(&self->keys, self->groups) + group;
}

static void bsort_init(stage *base)
{
    bsort *self = (bsort *)base;
    const schema *input = &base->node->input->schema;
    self->settings = base->node->special.settings;
    schema keys = key_fields_of(base, self->settings->key_count);
    row_log_init(&self->held, input, stage_meter(base));
    key_table_init(&self->keys, &keys, stage_meter(base));
    self->groups = key_table_attach(&self->keys, sizeof(sort_group));
    self->quietest = self->busiest = ROW_NONE;
    self->limits.meter = stage_meter(base);
    self->clock_us = TIME_MIN;
    self->input_watermark_us = self->watermark_us = WATERMARK_NONE;
    for (uint32_t i = base->node->special.sides[SIDE_LEFT].operands; i < input->count; i++)
        if (input->fields[i].is_event_time && stage_is_continuous(base))
            ARENA_PUSH(base->context->lasting, self->event_times, i);
}

static void resize_heap(bsort *self, sort_group *group, uint32_t capacity)
{
    group->heap = metered_resize(stage_meter(&self->base), group->heap,
                                 group->capacity * sizeof(uint32_t), capacity * sizeof(uint32_t));
    group->capacity = capacity;
}

static void bsort_release(stage *base)
{
    bsort *self = (bsort *)base;
    for (uint32_t group = 0; group < key_table_count(&self->keys); group++)
        resize_heap(self, group_at(self, group), 0);
    key_table_release(&self->keys);
    row_log_release(&self->held);
    time_heap_clear(&self->limits);
}

static inline bool precedes(const bsort *self, uint32_t a, uint32_t b)
{
    const column *values = &self->held.rows.columns[self->settings->key_count];
    int order = cells_order(&(sort_key){.nulls_first = true}, values, a, values, b);
    return order < 0 || (order == 0 && a < b);
}

static void heap_add(bsort *self, sort_group *group, uint32_t row)
{
    if (group->count == group->capacity)
        resize_heap(self, group, MAX(group->capacity * 2, MIN_HEAP_ROWS));
    uint32_t at = group->count++;
    for (; at > 0 && precedes(self, row, group->heap[(at - 1) / 2]); at = (at - 1) / 2)
        group->heap[at] = group->heap[(at - 1) / 2];
    group->heap[at] = row;
}

/* Takes out the least, and puts `row` in. */
static uint32_t heap_exchange(const bsort *self, sort_group *group, uint32_t row)
{
    uint32_t *heap = group->heap, least = heap[0], at = 0;
    for (uint32_t child = 1; child < group->count; at = child, child = 2 * at + 1) {
        child += child + 1 < group->count && precedes(self, heap[child + 1], heap[child]);
        if (!precedes(self, heap[child], row))
            break;
        heap[at] = heap[child];
    }
    heap[at] = row;
    return least;
}

/* Makes two groups neighbours in the list. ROW_NONE stands for its ends. */
static void join_groups(bsort *self, uint32_t quieter, uint32_t busier)
{
    *(quieter == ROW_NONE ? &self->quietest : &group_at(self, quieter)->busier) = busier;
    *(busier == ROW_NONE ? &self->busiest : &group_at(self, busier)->quieter) = quieter;
}

static void note_arrival(bsort *self, uint32_t group, int64_t arrival_us)
{
    sort_group *heard = group_at(self, group);
    if (heard->heap)
        join_groups(self, heard->quieter, heard->busier);
    join_groups(self, self->busiest, group);
    join_groups(self, group, ROW_NONE);
    heard->arrival_us = arrival_us;
}

static void remove_quietest(bsort *self)
{
    uint32_t group = self->quietest;
    resize_heap(self, group_at(self, group), 0);
    join_groups(self, ROW_NONE, group_at(self, group)->busier);
    key_table_remove(&self->keys, (uint32_t[]){group}, 1);
    if (group == key_table_count(&self->keys))
        return;
    const sort_group *renumbered = group_at(self, group);
    join_groups(self, renumbered->quieter, group);
    join_groups(self, group, renumbered->busier);
}

/* The greatest watermark that a row is not behind. */
static inline int64_t limit_of(const bsort *self, uint32_t row)
{
    int64_t limit_us = TIME_MAX;
    VECTOR_EACH (index, self->event_times) {
        const column *times = &self->held.rows.columns[*index];
        int64_t own_us = time_moved(times->ints[row], self->held.fields.fields[*index].time_lag_us);
        if (own_us < limit_us && !column_is_null(times, row))
            limit_us = own_us;
    }
    return limit_us;
}

/* Follows the input's watermark as far as the held rows before `end` allow. */
static void follow_watermark(bsort *self, int64_t input_us, uint32_t end)
{
    time_heap *limits = &self->limits;
    if (input_us <= self->watermark_us)
        return;
    for (; self->event_times.count > 0 && self->limits_end < end; self->limits_end++)
        if (!self->held.dropped[self->limits_end])
            time_heap_push(limits, (timed_row){limit_of(self, self->limits_end), self->limits_end});
    while (limits->count > 0 && self->held.dropped[limits->items[0].row])
        time_heap_pop(limits);
    int64_t allowed_us = limits->count > 0 ? MIN(input_us, limits->items[0].time_us) : input_us;
    self->watermark_us = MAX(self->watermark_us, allowed_us);
}

static departures departures_new(const bsort *self, uint32_t room)
{
    return (departures){.rows = ARENA_ARRAY(stage_memory(&self->base), uint32_t, room),
                        .room = room};
}

/* The watermark stands still while a row that is behind it is held, so it is the same now as when
 * the row arrived. */
static void depart(bsort *self, departures *leaving, uint32_t row)
{
    if (limit_of(self, row) < self->watermark_us) {
        if (!leaving->behind)
            leaving->behind = column_repeat(TYPE_BIGINT, &(value){.as_int = WATERMARK_NONE},
                                            leaving->room, stage_memory(&self->base))
                                  .ints;
        leaving->behind[leaving->count] = self->watermark_us;
    }
    leaving->rows[leaving->count++] = row;
    row_log_drop(&self->held, row);
}

static void compact(bsort *self)
{
    const uint32_t *numbers = row_log_compact(&self->held, stage_memory(&self->base));
    if (!numbers)
        return;
    for (uint32_t group = 0; group < key_table_count(&self->keys); group++) {
        sort_group *each = group_at(self, group);
        for (uint32_t i = 0; i < each->count; i++)
            each->heap[i] = numbers[each->heap[i]];
    }
    time_heap_clear(&self->limits);
    self->limits_end = 0;
}

static bool give(bsort *self, const departures *leaving, const batch_header *header)
{
    stage *base = &self->base;
    batch *result = stage_output(base, header, leaving->count);
    const batch *taken =
        row_log_take(&self->held, leaving->rows, leaving->count, stage_memory(base));
    carry_columns(base, taken->columns, result);
    result->behind = leaving->behind;
    compact(self);
    follow_watermark(self, self->input_watermark_us, self->held.rows.count);
    result->header.watermark_us = self->watermark_us;
    return stage_emit(base, result);
}

static int64_t bsort_wake_time(const stage *base)
{
    const bsort *self = (const bsort *)base;
    if (self->quietest == ROW_NONE || self->settings->timeout_us == 0)
        return TIME_MAX;
    return time_moved(group_at(self, self->quietest)->arrival_us, self->settings->timeout_us);
}

static bool has_key_to_empty(const bsort *self)
{
    const stage *base = &self->base;
    return self->quietest != ROW_NONE &&
           (self->draining ||
            (stage_is_continuous(base) && bsort_wake_time(base) <= self->clock_us));
}

static bool bsort_resume(stage *base)
{
    bsort *self = (bsort *)base;
    departures leaving = departures_new(self, MIN(self->held.kept, BATCH_ROWS));
    while (leaving.count < leaving.room && has_key_to_empty(self)) {
        sort_group *group = group_at(self, self->quietest);
        uint32_t last = group->heap[--group->count];
        depart(self, &leaving, heap_exchange(self, group, last));
        if (group->count == 0)
            remove_quietest(self);
    }
    base->pending = has_key_to_empty(self);
    batch_header header = header_without_push(self->clock_us, WATERMARK_NONE);
    return give(self, &leaving, &header);
}

static bool bsort_tick(stage *base, int64_t now_us)
{
    bsort *self = (bsort *)base;
    self->clock_us = MAX(self->clock_us, now_us);
    while (has_key_to_empty(self))
        if (!bsort_resume(base))
            return false;
    return true;
}

static bool bsort_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    bsort *self = (bsort *)base;
    if (!bsort_tick(base, rows->header.commit_time_us) ||
        !row_store_check_room(&self->held.rows, rows->rows, base->context->call.err))
        return false;
    const uint32_t *groups =
        key_table_resolve(&self->keys, rows->columns, rows->rows, stage_memory(base));
    const int64_t *marks = self->event_times.count > 0 ? rows->behind : NULL;
    const uint32_t first = self->held.rows.count;
    row_log_append(&self->held, rows->columns, NULL, rows->rows);
    departures leaving = departures_new(self, rows->rows);
    for (uint32_t i = 0; i < rows->rows; i++) {
        uint32_t row = first + i;
        if (marks)
            follow_watermark(self, marks[i], row);
        note_arrival(self, groups[i], self->clock_us);
        sort_group *group = group_at(self, groups[i]);
        if (group->count < self->settings->slack)
            heap_add(self, group, row);
        else if (precedes(self, row, group->heap[0]))
            depart(self, &leaving, row);
        else
            depart(self, &leaving, heap_exchange(self, group, row));
    }
    if (stage_is_continuous(base))
        self->input_watermark_us = MAX(self->input_watermark_us, rows->header.watermark_us);
    return give(self, &leaving, &rows->header);
}

static void bsort_finish(stage *base)
{
    bsort *self = (bsort *)base;
    self->draining = true;
    base->pending = has_key_to_empty(self);
}

static bool bsort_close_windows(stage *base)
{
    bsort *self = (bsort *)base;
    self->draining = true;
    bool ok = bsort_tick(base, self->clock_us);
    self->draining = false;
    return ok;
}

/* The rows, and then from the quietest key on, each key with its last arrival. */
static void bsort_save(const stage *base, state_writer *out)
{
    const bsort *self = (const bsort *)base;
    arena *memory = arena_new();
    state_write_int(out, self->clock_us);
    state_write_int(out, self->input_watermark_us);
    row_log_save(&self->held, out);

    uint32_t count = key_table_count(&self->keys), width = self->settings->key_count;
    uint32_t *order = ARENA_ARRAY(memory, uint32_t, count);
    column *columns = ARENA_ARRAY(memory, column, width + 1);
    columns[width] = column_new(TYPE_BIGINT, count, memory);
    for (uint32_t i = 0, group = self->quietest; i < count; i++) {
        order[i] = group;
        columns[width].ints[i] = group_at(self, group)->arrival_us;
        group = group_at(self, group)->busier;
    }
    row_store_take(&self->keys.keys, order, count, columns, memory);
    columns_save(columns, width + 1, count, out);
    arena_destroy(&memory);
}

static bool load_groups(bsort *self, state_reader *in, arena *memory)
{
    uint32_t width = self->settings->key_count;
    column *columns = ARENA_ARRAY(memory, column, width + 1);
    for (uint32_t i = 0; i <= width; i++)
        columns[i].type = i < width ? self->keys.keys.columns[i].type : TYPE_BIGINT;
    uint32_t count = columns_load(columns, width + 1, in, memory);
    const uint32_t *groups = key_table_resolve(&self->keys, columns, count, memory);
    if (key_table_count(&self->keys) != count)
        return false;
    for (uint32_t i = 0; i < count; i++)
        note_arrival(self, groups[i], columns[width].ints[i]);

    const row_store *rows = &self->held.rows;
    groups = key_table_find(&self->keys, rows->columns, rows->count, memory);
    for (uint32_t row = 0; row < rows->count; row++) {
        if (groups[row] == ROW_NONE)
            return false;
        count -= group_at(self, groups[row])->count == 0;
        heap_add(self, group_at(self, groups[row]), row);
    }
    return count == 0;
}

static void bsort_load(stage *base, state_reader *in)
{
    bsort *self = (bsort *)base;
    arena *memory = arena_new();
    self->watermark_us = base->watermark_us;
    self->clock_us = state_read_int(in);
    self->input_watermark_us = state_read_int(in);
    row_log_load(&self->held, in);
    if (!load_groups(self, in, memory))
        state_reader_fail(in, "the keys of a BSORT are not those of its rows");
    arena_destroy(&memory);
}

const operator_kind bsort_operator = {.size = sizeof(bsort),
                                      .init = bsort_init,
                                      .release = bsort_release,
                                      .push = bsort_push,
                                      .finish = bsort_finish,
                                      .resume = bsort_resume,
                                      .wake_time = bsort_wake_time,
                                      .tick = bsort_tick,
                                      .close_windows = bsort_close_windows,
                                      .save = bsort_save,
                                      .load = bsort_load};

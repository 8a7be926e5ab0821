#include "agent/operators/joins/timed_rows.h"

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

#define MIN_TIMELINE 4

void timed_rows_init(timed_rows *self, timed_shape shape)
{
    *self = (timed_rows){.shape = shape};
    self->columns = metered_zeroed(shape.meter, shape.fields->count * sizeof(column));
    for (uint32_t i = 0; i < shape.fields->count; i++)
        self->columns[i].type = shape.fields->fields[i].type.id;
    key_table_init(&self->keys, &(schema){shape.fields->fields + 1, shape.key_count}, shape.meter);
    self->timelines = key_table_attach(&self->keys, sizeof(timeline));
}

/* Leaves the new room untouched, so that it takes no memory until it is used. */
static void *resized(const timed_rows *self, void *block, size_t item_bytes, uint32_t capacity)
{
    if (capacity == 0)
        return metered_resize(self->shape.meter, block, self->capacity * item_bytes, 0);
    *self->shape.meter += (capacity - self->capacity) * item_bytes;
    return memory_resize(block, capacity * item_bytes);
}

static size_t bitmap_bytes(uint32_t bits)
{
    return bitmap_words(bits) * sizeof(uint64_t);
}

static void set_capacity(timed_rows *self, uint32_t capacity)
{
    for (column *each = self->columns; each < self->columns + self->shape.fields->count; each++) {
        if (self->shape.originals[each - self->columns] != each - self->columns)
            continue;
        each->values = resized(self, each->values, type_width(each->type), capacity);
        if (each->nulls)
            each->nulls = metered_resize(self->shape.meter, each->nulls,
                                         bitmap_bytes(self->capacity), bitmap_bytes(capacity));
    }
    self->marks = resized(self, self->marks, sizeof *self->marks, capacity);
    self->queue = resized(self, self->queue, sizeof *self->queue, capacity);
    self->capacity = capacity;
}

void timed_rows_release(timed_rows *self)
{
    set_capacity(self, 0);
    metered_free(self->shape.meter, self->columns, self->shape.fields->count * sizeof(column));
    key_table_release(&self->keys);
    *self->shape.meter -= self->heap_bytes;
    if (self->heap)
        arena_destroy(&self->heap);
}

static void *heap_alloc(timed_rows *self, size_t bytes)
{
    if (!self->heap)
        self->heap = arena_new();
    self->heap_bytes += bytes;
    *self->shape.meter += bytes;
    return arena_alloc(self->heap, bytes);
}

static void own_strings(timed_rows *self, string *strings, uint32_t count)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += strings[i].size > STRING_INLINE ? strings[i].size : 0;
    if (bytes == 0)
        return;
    char *room = heap_alloc(self, bytes);
    for (string *text = strings; text < strings + count; text++) {
        if (text->size > STRING_INLINE) {
            text->pointer = memcpy(room, text->pointer, text->size);
            room += text->size;
        }
    }
}

static void append_column(timed_rows *self, column *target, const column *source, uint32_t count)
{
    memcpy(cell_at(target, self->count), source->values, count * type_width(target->type));
    if (type_layout(target->type) == LAYOUT_STRING)
        own_strings(self, target->strings + self->count, count);
    if (source->nulls && !target->nulls)
        target->nulls = metered_zeroed(self->shape.meter, bitmap_bytes(self->capacity));
    for (uint32_t row = 0; source->nulls && row < count; row++)
        if (column_is_null(source, row))
            bitmap_set(target->nulls, self->count + row);
}

static int by_time(const void *a, const void *b)
{
    const timed_row *left = a, *right = b;
    if (left->time_us != right->time_us)
        return left->time_us < right->time_us ? -1 : 1;
    return (left->row > right->row) - (left->row < right->row);
}

/* Returns the new rows by time. */
static const timed_row *enqueue(timed_rows *self, const int64_t *times, uint32_t count,
                                arena *memory)
{
    timed_row *added = self->queue + self->count;
    bool is_sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        added[i] = (timed_row){times[i], self->count + i};
        is_sorted &= i == 0 || times[i - 1] <= times[i];
    }
    if (!is_sorted)
        qsort(added, count, sizeof *added, by_time);
    if (self->count == 0 || added[-1].time_us <= added[0].time_us)
        return added;

    added = arena_copy(memory, added, count * sizeof *added);
    for (uint32_t end = self->count, left = count; left > 0; left--) {
        const timed_row next = added[left - 1];
        const uint32_t stay = count_before(self->queue, end, next.time_us + 1);
        memmove(self->queue + stay + left, self->queue + stay, (end - stay) * sizeof next);
        self->queue[stay + left - 1] = next;
        end = stay;
    }
    return added;
}

static inline void timeline_add(timed_rows *self, timeline *line, timed_row added)
{
    if (line->count == 0) {
        *line = (timeline){.only = added, .count = 1};
        return;
    }
    if (line->count >= line->capacity) {
        const uint32_t capacity = MAX(2 * line->capacity, MIN_TIMELINE);
        line->items = memcpy(heap_alloc(self, capacity * sizeof added), timeline_items(line),
                             line->count * sizeof added);
        line->capacity = capacity;
    }
    uint32_t at = line->count++;
    if (line->items[at - 1].time_us > added.time_us) {
        const uint32_t end = at;
        at = count_before(line->items, end, added.time_us + 1);
        memmove(line->items + at + 1, line->items + at, (end - at) * sizeof added);
    }
    line->items[at] = added;
}

static void index_rows(timed_rows *self, const column *keys, const timed_row *added, uint32_t count,
                       arena *memory)
{
    const uint32_t *groups = key_table_resolve(&self->keys, keys, count, memory);
    timeline *lines = key_table_states(&self->keys, self->timelines);
    bool has_nulls = false;
    for (uint32_t i = 0; i < self->shape.key_count; i++)
        has_nulls |= keys[i].nulls != NULL;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t row = added[i].row - self->count;
        if (!has_nulls || !row_has_null(keys, self->shape.key_count, row))
            timeline_add(self, &lines[groups[row]], added[i]);
    }
}

void timed_rows_add(timed_rows *self, const column *columns, uint32_t count, arena *memory)
{
    if (count == 0)
        return;
    if (count > self->capacity - self->count)
        set_capacity(self, MAX(self->count + count, 2 * self->capacity));
    for (uint32_t i = 0; i < self->shape.fields->count; i++) {
        if (self->shape.originals[i] == i)
            append_column(self, &self->columns[i], &columns[i], count);
        else
            self->columns[i] = self->columns[self->shape.originals[i]];
    }
    memset(self->marks + self->count, 0, count);
    const timed_row *added = enqueue(self, columns[0].ints, count, memory);
    if (self->shape.is_indexed)
        index_rows(self, columns + 1, added, count, memory);
    self->count += count;
}

/* The listed rows, with their marks as a last column. Long strings are borrowed. */
static column *take_part(const timed_rows *self, const timed_row *listed, uint32_t count,
                         arena *memory)
{
    const uint32_t width = self->shape.fields->count;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = listed[i].row;
    column *part = ARENA_ARRAY(memory, column, width + 1);
    for (uint32_t i = 0; i < width; i++)
        part[i] = column_take(&self->columns[i], rows, count, memory);
    part[width] =
        column_take(&(column){.type = TYPE_BOOLEAN, .bools = self->marks}, rows, count, memory);
    return part;
}

static void add_part(timed_rows *self, const column *part, uint32_t count, arena *memory)
{
    timed_rows_add(self, part, count, memory);
    memcpy(self->marks + self->count - count, part[self->shape.fields->count].bools, count);
}

void timed_rows_keep(timed_rows *self, const timed_row *kept, uint32_t count)
{
    timed_rows fresh;
    timed_rows_init(&fresh, self->shape);
    if (count > 0) {
        arena *memory = arena_new();
        set_capacity(&fresh, 2 * count);
        for (uint32_t first = 0; first < count; first += BATCH_ROWS) {
            const uint32_t rows = MIN(count - first, BATCH_ROWS);
            add_part(&fresh, take_part(self, kept + first, rows, memory), rows, memory);
            arena_reset(memory);
        }
        arena_destroy(&memory);
    }
    timed_rows_release(self);
    *self = fresh;
}

void timed_rows_save(const timed_rows *self, uint32_t first, state_writer *out)
{
    arena *memory = arena_new();
    for (; first < self->count; first += BATCH_ROWS) {
        const uint32_t rows = MIN(self->count - first, BATCH_ROWS);
        columns_save(take_part(self, self->queue + first, rows, memory),
                     self->shape.fields->count + 1, rows, out);
        arena_reset(memory);
    }
    columns_save(NULL, 0, 0, out);
    arena_destroy(&memory);
}

void timed_rows_load(timed_rows *self, state_reader *in)
{
    const uint32_t width = self->shape.fields->count;
    arena *memory = arena_new();
    for (;; arena_reset(memory)) {
        column *part = ARENA_ARRAY(memory, column, width + 1);
        for (uint32_t i = 0; i <= width; i++)
            part[i].type = i < width ? self->columns[i].type : TYPE_BOOLEAN;
        const uint32_t rows = columns_load(part, width + 1, in, memory);
        if (rows == 0)
            break;
        add_part(self, part, rows, memory);
    }
    arena_destroy(&memory);
}

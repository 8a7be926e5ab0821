#include "agent/operators/patterns/waiting_rows.h"

#include "agent/operators/metered.h"

void waiting_rows_init(waiting_rows *self, const schema *fields, sort_key_list order, bool timed,
                       size_t *meter)
{
    *self = (waiting_rows){.fields = fields, .time_column = ROW_NONE, .ties = order};
    if (timed) {
        self->time_column = self->ties.items++->column;
        self->ties.count--;
    }
    row_store_init(&self->rows, fields, meter);
}

static void resize(waiting_rows *self, waiting_list *list, size_t capacity)
{
    list->items =
        metered_resize(self->rows.meter, list->items, list->capacity * sizeof *list->items,
                       capacity * sizeof *list->items);
    list->capacity = capacity;
}

void waiting_rows_release(waiting_rows *self)
{
    resize(self, &self->in_order, 0);
    resize(self, &self->stragglers, 0);
    row_store_release(&self->rows);
}

static inline void append(waiting_rows *self, waiting_list *list, waiting_row added)
{
    if (list->count == list->capacity)
        resize(self, list, MAX(2 * list->capacity, 16));
    list->items[list->count++] = added;
}

static inline bool precedes(const waiting_rows *self, waiting_row a, waiting_row b)
{
    if (a.time_us != b.time_us)
        return a.time_us < b.time_us;
    int order = rows_order(&self->ties, self->rows.columns, a.row, self->rows.columns, b.row);
    return order != 0 ? order < 0 : a.row < b.row;
}

static void add_straggler(waiting_rows *self, waiting_row added)
{
    append(self, &self->stragglers, added);
    waiting_row *heap = self->stragglers.items;
    size_t at = self->stragglers.count - 1;
    for (; at > 0 && precedes(self, added, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
}

static void drop_first_straggler(waiting_rows *self)
{
    waiting_row *heap = self->stragglers.items;
    size_t count = --self->stragglers.count, at = 0;
    waiting_row moved = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(self, heap[child + 1], heap[child]);
        if (!precedes(self, heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

void waiting_rows_add(waiting_rows *self, const column *source, const uint32_t *rows,
                      uint32_t count)
{
    uint32_t first = self->rows.count;
    row_store_append_rows(&self->rows, source, rows, count);
    const int64_t *times =
        self->time_column == ROW_NONE ? NULL : self->rows.columns[self->time_column].ints;
    waiting_list *queue = &self->in_order;
    for (uint32_t row = first; row < first + count; row++) {
        waiting_row added = {times ? times[row] : 0, row};
        if (queue->count == self->next_in_order ||
            precedes(self, queue->items[queue->count - 1], added))
            append(self, queue, added);
        else
            add_straggler(self, added);
    }
}

/* The numbers of the rows that still wait, in the order they came. */
static uint32_t *list_waiting(const waiting_rows *self, arena *memory)
{
    uint64_t *waits = bitmap_new(self->rows.count, memory);
    for (size_t i = self->next_in_order; i < self->in_order.count; i++)
        bitmap_set(waits, self->in_order.items[i].row);
    VECTOR_EACH (each, self->stragglers)
        bitmap_set(waits, each->row);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, waiting_rows_count(self)), count = 0;
    for (size_t word = 0; word < bitmap_words(self->rows.count); word++)
        for (uint64_t bits = waits[word]; bits; bits &= bits - 1)
            rows[count++] = (uint32_t)(word * 64 + __builtin_ctzll(bits));
    return rows;
}

static void compact(waiting_rows *self, arena *memory)
{
    waiting_rows kept = {
        .fields = self->fields, .time_column = self->time_column, .ties = self->ties};
    row_store_init(&kept.rows, self->fields, self->rows.meter);
    waiting_rows_add(&kept, self->rows.columns, list_waiting(self, memory),
                     (uint32_t)waiting_rows_count(self));
    waiting_rows_release(self);
    *self = kept;
}

static inline bool take_first(waiting_rows *self, int64_t until_us, uint32_t *row)
{
    const waiting_row *first = NULL, *straggler = self->stragglers.items;
    if (self->next_in_order < self->in_order.count)
        first = &self->in_order.items[self->next_in_order];
    bool straggles = self->stragglers.count > 0 && (!first || precedes(self, *straggler, *first));
    first = straggles ? straggler : first;
    if (!first || first->time_us > until_us)
        return false;
    *row = first->row;
    if (straggles)
        drop_first_straggler(self);
    else
        self->next_in_order++;
    return true;
}

uint32_t waiting_rows_take(waiting_rows *self, int64_t until_us, column *out, arena *memory)
{
    uint32_t room = (uint32_t)MIN(waiting_rows_count(self), BATCH_ROWS), count = 0;
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, room);
    while (count < room && take_first(self, until_us, &rows[count]))
        count++;
    if (count == 0)
        return 0;
    row_store_take(&self->rows, rows, count, out, memory);
    if (waiting_rows_count(self) <= self->rows.count / 4)
        compact(self, memory);
    return count;
}

void waiting_rows_save(const waiting_rows *self, state_writer *out, arena *memory)
{
    uint32_t count = (uint32_t)waiting_rows_count(self), *rows = list_waiting(self, memory);
    column *columns = ARENA_ARRAY(memory, column, self->rows.width);
    for (uint32_t i = 0; i < self->rows.width; i++)
        columns[i] = column_take(&self->rows.columns[i], rows, count, memory);
    columns_save(columns, self->rows.width, count, out);
}

void waiting_rows_load(waiting_rows *self, state_reader *in, arena *memory)
{
    column *columns = ARENA_ARRAY(memory, column, self->rows.width);
    for (uint32_t i = 0; i < self->rows.width; i++)
        columns[i] = (column){.type = self->rows.columns[i].type};
    waiting_rows_add(self, columns, NULL, columns_load(columns, self->rows.width, in, memory));
}

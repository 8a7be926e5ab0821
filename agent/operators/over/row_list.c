#include "agent/operators/over/row_list.h"

#include "agent/operators/metered.h"

#define MIN_CAPACITY 4
#define INSERTION_SORT_ROWS 12

void row_list_release(row_list *self, const packing *shape)
{
    if (self->capacity)
        metered_free(shape->meter, self->block, self->capacity * sizeof(packed_row *));
    *self = (row_list){0};
}

void row_list_clear(row_list *self, const packing *shape)
{
    for (uint32_t i = 0; i < self->count; i++)
        packed_free(shape, row_list_rows(self)[i]);
    row_list_release(self, shape);
}

static void move_to_block(row_list *self, const packing *shape, uint64_t capacity)
{
    ASSERT(capacity <= UINT32_MAX);
    packed_row **block = memory_alloc(capacity * sizeof(packed_row *));
    memcpy(block, row_list_rows(self), self->count * sizeof(packed_row *));
    packed_row **old_block = self->capacity ? self->block : NULL;
    *shape->meter += (capacity - self->capacity) * sizeof(packed_row *);
    self->block = block;
    self->first = 0;
    self->capacity = capacity;
    free(old_block);
}

static inline void reserve(row_list *self, const packing *shape, uint32_t more)
{
    uint64_t needed = (uint64_t)self->count + more;
    if (self->first + needed <= MAX(self->capacity, 1))
        return;
    if (needed <= self->capacity / 2) {
        memmove(self->block, row_list_rows(self), self->count * sizeof(packed_row *));
        self->first = 0;
    } else {
        move_to_block(self, shape, MAX(needed + self->count, MIN_CAPACITY));
    }
}

static void shrink(row_list *self, const packing *shape)
{
    if (self->count == 0)
        row_list_release(self, shape);
    else if (self->capacity / 8 > MAX(self->count, MIN_CAPACITY))
        move_to_block(self, shape, 2 * (uint64_t)self->count);
}

void row_list_append(row_list *self, const packing *shape, packed_row *const *rows, uint32_t count)
{
    reserve(self, shape, count);
    packed_row **end = row_list_rows(self) + self->count;
    for (uint32_t i = 0; i < count; i++)
        end[i] = rows[i];
    self->count += count;
}

void row_list_cut(row_list *self, const packing *shape, uint32_t at, uint32_t count)
{
    if (count == 0)
        return;
    if (at + count < self->count) {
        packed_row **rows = row_list_rows(self);
        if (at > 0)
            memmove(rows + count, rows, at * sizeof(packed_row *));
        self->first += count;
    }
    self->count -= count;
    shrink(self, shape);
}

void row_list_remove(row_list *self, const packing *shape, const uint32_t *positions,
                     uint32_t count)
{
    packed_row **rows = row_list_rows(self);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t from = positions[i] + 1, end = i + 1 < count ? positions[i + 1] : self->count;
        memmove(rows + from - i - 1, rows + from, (end - from) * sizeof(packed_row *));
    }
    self->count -= count;
    shrink(self, shape);
}

/* Looks near the end first, where most changes are. */
static inline uint32_t search(const packing *shape, packed_row *const *rows, uint32_t end,
                              const packed_row *row, bool after)
{
    uint32_t low = 0;
    for (uint64_t step = 1; step <= end; step *= 4) {
        if (packed_compare(shape, rows[end - step], row) < after) {
            low = end - step + 1;
            break;
        }
        end -= step;
    }
    while (low < end) {
        uint32_t middle = low + (end - low) / 2;
        if (packed_compare(shape, rows[middle], row) < after)
            low = middle + 1;
        else
            end = middle;
    }
    return low;
}

uint32_t row_list_find(const row_list *self, const packing *shape, const packed_row *row,
                       bool after)
{
    return search(shape, row_list_rows(self), self->count, row, after);
}

void row_list_merge(row_list *self, const packing *shape, packed_row *const *sorted, uint32_t count)
{
    if (self->count == 0) {
        row_list_append(self, shape, sorted, count);
        return;
    }
    reserve(self, shape, count);
    packed_row **rows = row_list_rows(self);
    uint32_t end = self->count;
    for (uint32_t i = count; i-- > 0;) {
        uint32_t at = search(shape, rows, end, sorted[i], true);
        if (at < end)
            memmove(rows + at + i + 1, rows + at, (end - at) * sizeof(packed_row *));
        rows[at + i] = sorted[i];
        end = at;
    }
    self->count += count;
}

static void insertion_sort(const packing *shape, packed_row **rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        packed_row *row = rows[i];
        size_t at = i;
        for (; at > 0 && packed_compare(shape, rows[at - 1], row) > 0; at--)
            rows[at] = rows[at - 1];
        rows[at] = row;
    }
}

/* `spare` has room for half of the rows. */
static void merge_sort(const packing *shape, packed_row **rows, size_t count, packed_row **spare)
{
    if (count <= INSERTION_SORT_ROWS) {
        insertion_sort(shape, rows, count);
        return;
    }
    const size_t half = count / 2;
    merge_sort(shape, rows, half, spare);
    merge_sort(shape, rows + half, count - half, spare);
    if (packed_compare(shape, rows[half - 1], rows[half]) <= 0)
        return;
    memcpy(spare, rows, half * sizeof(packed_row *));
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool from_right = right < count && packed_compare(shape, rows[right], spare[left]) < 0;
        rows[to] = from_right ? rows[right++] : spare[left++];
    }
}

void packed_sort(const packing *shape, packed_row **rows, size_t count)
{
    packed_row **spare =
        count > INSERTION_SORT_ROWS ? memory_alloc(count / 2 * sizeof(packed_row *)) : NULL;
    merge_sort(shape, rows, count, spare);
    free(spare);
}

#include "agent/operators/periods/range_index.h"

#include "agent/operators/metered.h"

void range_index_init(range_index *self, stage *join)
{
    *self = (range_index){0};
    const join_range_list *ranges = &join->node->join.ranges;
    for (uint32_t i = 0; i < ranges->count; i++)
        self->orders[i] = range_order_of(&ranges->items[i], SIDE_RIGHT, i);
    const schema fields = range_fields(join->node, SIDE_RIGHT, join->context->lasting);
    row_store_init(&self->values, &fields, stage_meter(join));
}

static size_t winners_bytes(const range_index *self)
{
    return 2 * (size_t)self->leaves * sizeof *self->winners;
}

void range_index_release(range_index *self)
{
    metered_free(self->values.meter, self->entries, self->capacity * sizeof *self->entries);
    metered_free(self->values.meter, self->winners, winners_bytes(self));
    row_store_release(&self->values);
}

void range_index_add(range_index *self, stage *join, const batch *rows, const uint32_t *groups)
{
    ASSERT(!self->winners);
    column values[MAX_JOIN_RANGES];
    const uint64_t *barren = range_values(join, SIDE_RIGHT, rows, values);
    const uint32_t first = self->values.count;
    row_store_append_rows(&self->values, values, NULL, rows->rows);
    self->entries =
        metered_resize(self->values.meter, self->entries, self->capacity * sizeof *self->entries,
                       self->values.capacity * sizeof *self->entries);
    self->capacity = self->values.capacity;
    for (uint32_t row = 0; row < rows->rows; row++)
        if (groups[row] != ROW_NONE && !bitmap_get(barren, row))
            self->entries[self->count++] = (range_entry){groups[row], first + row};
}

static int order_rows(const range_index *self, uint32_t range, uint32_t row_a, uint32_t row_b)
{
    const column *values = &self->values.columns[range];
    return cells_order(&self->orders[range].key, values, row_a, values, row_b);
}

static int compare_entries(const void *first, const void *second, void *index)
{
    const range_entry *a = first, *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    const int order = order_rows(index, 0, a->row, b->row);
    return order != 0 ? order : (a->row > b->row) - (a->row < b->row);
}

/* With one range, that serves as the second too. */
static uint32_t second_range(const range_index *self)
{
    return self->values.width - 1;
}

void range_index_seal(range_index *self)
{
    if (self->winners || self->count == 0)
        return;
    qsort_r(self->entries, self->count, sizeof *self->entries, compare_entries, self);
    for (self->leaves = 1; self->leaves < self->count;)
        self->leaves *= 2;
    uint32_t *winners = self->winners = metered_zeroed(self->values.meter, winners_bytes(self));
    for (uint32_t i = 0; i < self->leaves; i++)
        winners[self->leaves + i] = self->entries[MIN(i, self->count - 1)].row;
    for (size_t node = self->leaves - 1; node > 0; node--) {
        const uint32_t a = winners[2 * node], b = winners[2 * node + 1];
        winners[node] = order_rows(self, second_range(self), a, b) <= 0 ? a : b;
    }
}

static bool reaches(const range_index *self, uint32_t range, uint32_t kept,
                    const range_cursor *cursor)
{
    return range_reaches(&self->orders[range], &self->values.columns[range], kept,
                         &cursor->values[range], cursor->row);
}

/* Where the group's entries begin or, given a cursor, where those that it reaches end. */
static uint32_t bisect(const range_index *self, uint32_t group, const range_cursor *cursor)
{
    uint32_t low = cursor ? cursor->next : 0, high = self->count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const range_entry *entry = &self->entries[middle];
        if (entry->group < group ||
            (cursor && entry->group == group && reaches(self, 0, entry->row, cursor)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

range_cursor range_index_search(const range_index *self, uint32_t group, const column *values,
                                uint32_t row)
{
    range_cursor cursor = {.values = values, .row = row};
    if (group != ROW_NONE) {
        cursor.next = bisect(self, group, NULL);
        cursor.end = bisect(self, group, &cursor);
    }
    return cursor;
}

uint32_t range_index_next(const range_index *self, range_cursor *cursor)
{
    /* `node` is over the `span` entries from the cursor's next. */
    uint32_t node = self->leaves + cursor->next, span = 1;
    while (cursor->next < cursor->end) {
        if (!reaches(self, second_range(self), self->winners[node], cursor)) {
            cursor->next += span;
            for (node++; node % 2 == 0; node /= 2)
                span *= 2;
        } else if (span > 1) {
            node *= 2;
            span /= 2;
        } else {
            return self->entries[cursor->next++].row;
        }
    }
    return ROW_NONE;
}

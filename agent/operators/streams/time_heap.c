#include "agent/operators/streams/time_heap.h"

#include "agent/operators/metered.h"

#define MIN_CAPACITY 16

static void resize(time_heap *self, uint32_t capacity)
{
    self->items = metered_resize(self->meter, self->items, self->capacity * sizeof(timed_row),
                                 capacity * sizeof(timed_row));
    self->capacity = capacity;
}

static inline bool precedes(timed_row a, timed_row b)
{
    return a.time_us < b.time_us || (a.time_us == b.time_us && a.row < b.row);
}

void time_heap_clear(time_heap *self)
{
    resize(self, 0);
    self->count = 0;
}

void time_heap_push(time_heap *self, timed_row item)
{
    if (self->count == self->capacity)
        resize(self, MAX(self->capacity * 2, MIN_CAPACITY));
    uint32_t at = self->count++;
    for (; at > 0 && precedes(item, self->items[(at - 1) / 2]); at = (at - 1) / 2)
        self->items[at] = self->items[(at - 1) / 2];
    self->items[at] = item;
}

void time_heap_pop(time_heap *self)
{
    timed_row *items = self->items, last = items[--self->count];
    uint32_t at = 0;
    for (uint32_t child = 1; child < self->count; at = child, child = 2 * at + 1) {
        child += child + 1 < self->count && precedes(items[child + 1], items[child]);
        if (!precedes(items[child], last))
            break;
        items[at] = items[child];
    }
    items[at] = last;
}

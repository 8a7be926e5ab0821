#include "agent/operators/patterns/deadlines.h"

#include "agent/operators/metered.h"

#define MIN_CAPACITY 16

void deadline_queue_init(deadline_queue *self, key_table *groups, size_t *meter)
{
    *self = (deadline_queue){.groups = groups, .array = key_table_attach(groups, sizeof(uint32_t))};
    self->meter = meter;
}

static void resize(deadline_queue *self, uint32_t capacity)
{
    self->heap = metered_resize(self->meter, self->heap, self->capacity * sizeof(deadline),
                                capacity * sizeof(deadline));
    self->capacity = capacity;
}

void deadline_queue_release(deadline_queue *self)
{
    resize(self, 0);
}

static uint32_t *places(const deadline_queue *self)
{
    return key_table_states(self->groups, self->array);
}

static bool precedes(const deadline *a, const deadline *b)
{
    return a->time_us != b->time_us ? a->time_us < b->time_us : a->number < b->number;
}

static void put(deadline_queue *self, uint32_t at, deadline item)
{
    self->heap[at] = item;
    places(self)[item.group] = at + 1;
}

/* Fills the hole at `at`, moving it up or down to where the item belongs. */
static void settle(deadline_queue *self, uint32_t at, deadline item)
{
    const deadline *heap = self->heap;
    for (; at > 0 && precedes(&item, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        put(self, at, heap[(at - 1) / 2]);
    for (uint32_t child = 2 * at + 1; child < self->count; at = child, child = 2 * at + 1) {
        child += child + 1 < self->count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &item))
            break;
        put(self, at, heap[child]);
    }
    put(self, at, item);
}

void deadline_queue_set(deadline_queue *self, deadline wanted)
{
    uint32_t place = places(self)[wanted.group];
    if (place > 0 && self->heap[place - 1].number == wanted.number)
        return;
    if (place == 0 && self->count == self->capacity)
        resize(self, MAX(2 * self->capacity, MIN_CAPACITY));
    settle(self, place > 0 ? place - 1 : self->count++, wanted);
}

void deadline_queue_clear(deadline_queue *self, uint32_t group)
{
    uint32_t place = places(self)[group];
    if (place == 0)
        return;
    places(self)[group] = 0;
    if (place - 1 < --self->count)
        settle(self, place - 1, self->heap[self->count]);
    if (self->capacity > MIN_CAPACITY && self->count < self->capacity / 4)
        resize(self, self->capacity / 2);
}

void deadline_queue_renumber(deadline_queue *self, uint32_t group)
{
    uint32_t place = places(self)[group];
    if (place > 0)
        self->heap[place - 1].group = group;
}

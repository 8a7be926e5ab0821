#include "agent/operators/window_queue.h"

#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

#define MIN_ENTRIES 16

static void resize(window_queue *self, uint32_t capacity)
{
    self->items = metered_resize(self->meter, self->items, self->capacity * sizeof *self->items,
                                 capacity * sizeof *self->items);
    self->capacity = capacity;
}

void window_queue_release(window_queue *self)
{
    self->count = 0;
    resize(self, 0);
}

static bool precedes(const queued_window *a, const queued_window *b)
{
    return a->due_us != b->due_us ? a->due_us < b->due_us : a->serial < b->serial;
}

static void rise(window_queue *self, size_t at, queued_window entry)
{
    for (; at > 0 && precedes(&entry, &self->items[(at - 1) / 2]); at = (at - 1) / 2)
        self->items[at] = self->items[(at - 1) / 2];
    self->items[at] = entry;
}

void window_queue_push(window_queue *self, queued_window entry)
{
    if (self->count == self->capacity)
        resize(self, MAX(2 * self->capacity, MIN_ENTRIES));
    rise(self, self->count++, entry);
}

bool window_queue_pop(window_queue *self, int64_t until_us, queued_window *out)
{
    if (self->count == 0 || self->items[0].due_us > until_us)
        return false;
    *out = self->items[0];
    /* The last entry is likely to belong at the bottom, so the hole sinks all the way first. */
    size_t at = 0, count = --self->count;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && precedes(&self->items[child + 1], &self->items[child]);
        self->items[at] = self->items[child];
    }
    rise(self, at, self->items[count]);
    if (self->capacity > MIN_ENTRIES && count < self->capacity / 4)
        resize(self, self->capacity / 2);
    return true;
}

void window_queue_purge(window_queue *self, bool (*is_live)(const void *, const queued_window *),
                        const void *context)
{
    uint32_t kept = 0;
    for (uint32_t at = 0; at < self->count; at++)
        if (is_live(context, &self->items[at]))
            rise(self, kept++, self->items[at]);
    self->count = kept;
}

void window_queue_save(const window_queue *self, state_writer *out)
{
    state_write_int(out, self->count);
    for (const queued_window *each = self->items; each && each < self->items + self->count;
         each++) {
        state_write_int(out, each->due_us);
        state_write_int(out, each->serial);
        state_write_int(out, each->slot);
    }
}

void window_queue_load(window_queue *self, uint32_t slots, state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0 && state_is_readable(in); left--) {
        queued_window entry = {.due_us = state_read_int(in)};
        entry.serial = state_read_int(in);
        entry.slot = state_read_int(in);
        if (entry.slot < 0 || entry.slot >= slots)
            state_reader_fail(in, "an operator's state waits for a window that it does not have");
        window_queue_push(self, entry);
    }
}

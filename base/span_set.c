#include "base/span_set.h"

size_t span_set_find(const span_set *self, int64_t number)
{
    size_t low = 0, high = self->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (self->items[middle].to > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Puts `count` spans in the place of those from `first` up to `end`. */
static void splice(span_set *self, size_t first, size_t end, const span *spans, size_t count)
{
    const size_t tail = self->count - end;
    while (self->count < first + count + tail)
        VECTOR_PUSH(*self, (span){0});
    if (end != first + count)
        memmove(self->items + first + count, self->items + end, tail * sizeof(span));
    for (size_t at = 0; at < count; at++)
        self->items[first + at] = spans[at];
    self->count = first + count + tail;
}

void span_set_add(span_set *self, span added)
{
    size_t first = span_set_find(self, added.from);
    first -= first > 0 && self->items[first - 1].to == added.from;
    size_t end = first;
    for (; end < self->count && self->items[end].from <= added.to; end++)
        added = (span){MIN(added.from, self->items[end].from), MAX(added.to, self->items[end].to)};
    splice(self, first, end, &added, 1);
}

void span_set_add_all(span_set *self, const span_set *added)
{
    VECTOR_EACH (each, *added)
        span_set_add(self, *each);
}

void span_set_remove(span_set *self, span removed)
{
    const size_t first = span_set_find(self, removed.from);
    size_t end = first, count = 0;
    while (end < self->count && self->items[end].from < removed.to)
        end++;
    if (end == first || removed.from == removed.to)
        return;
    span left[2];
    if (self->items[first].from < removed.from)
        left[count++] = (span){self->items[first].from, removed.from};
    if (self->items[end - 1].to > removed.to)
        left[count++] = (span){removed.to, self->items[end - 1].to};
    splice(self, first, end, left, count);
}

uint64_t span_set_size(const span_set *self)
{
    uint64_t size = 0;
    VECTOR_EACH (each, *self)
        size += (uint64_t)each->to - (uint64_t)each->from;
    return size;
}

bool span_set_overlaps(const span_set *self, span other)
{
    const size_t at = span_set_find(self, other.from);
    return at < self->count && self->items[at].from < other.to;
}

void span_set_bridge(span_set *self, uint64_t max_gap)
{
    size_t kept = 0;
    VECTOR_EACH (each, *self) {
        if (kept > 0 && (uint64_t)each->from - (uint64_t)self->items[kept - 1].to <= max_gap)
            self->items[kept - 1].to = each->to;
        else
            self->items[kept++] = *each;
    }
    self->count = kept;
}

void span_set_coarsen(span_set *self, size_t max_count)
{
    for (uint64_t max_gap = 1; self->count > max_count; max_gap = max_gap * 2 + 1)
        span_set_bridge(self, max_gap);
}

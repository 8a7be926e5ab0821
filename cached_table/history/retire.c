/* When the records in memory start and end, and which of them can go to disk. */
#include "cached_table/history/recent.h"

static void push_edge(recent *self, int64_t time_us, uint32_t slot)
{
    if (time_us <= self->edges_after_us || time_us == TIME_MAX)
        return;
    VECTOR_RESERVE(self->edges, self->edges.count + 1);
    record_edge *heap = self->edges.items;
    size_t at = self->edges.count++;
    for (; at > 0 && heap[(at - 1) / 2].time_us > time_us; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = (record_edge){time_us, slot};
}

static void pop_edge(recent *self)
{
    record_edge *heap = self->edges.items, moved = heap[--self->edges.count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->edges.count; at = child) {
        child += child + 1 < self->edges.count && heap[child + 1].time_us < heap[child].time_us;
        if (heap[child].time_us >= moved.time_us)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static bool is_believed(const recent *self, const record *each)
{
    return record_is_seen(each, self->stamp) && record_is_believed(&each->times);
}

static bool is_retired(const recent *self, const record *each, record_kind kind)
{
    if (kind == KIND_ENDED)
        return record_is_seen(each, self->stamp) && !record_is_believed(&each->times);
    int64_t end_us = each->times.last.valid.to_us;
    return is_believed(self, each) && end_us <= self->edges_after_us && end_us != TIME_MAX;
}

static void push_edges(recent *self, uint32_t slot)
{
    period valid = recent_at(self, slot)->times.last.valid;
    push_edge(self, valid.from_us, slot);
    push_edge(self, valid.to_us, slot);
}

static size_t string_bytes_of(const recent *self, uint32_t slot)
{
    const tuple *row = record_tuple(recent_at(self, slot));
    return self->format.heap_bytes == 0 || row->is_dead ? 0
                                                        : tuple_string_bytes(&self->format, row);
}

static void retire(recent *self, record_kind kind, uint32_t slot)
{
    if (self->retired[kind].count == 0)
        self->retired_string_bytes[kind] = 0;
    self->retired_string_bytes[kind] += string_bytes_of(self, slot);
    slot_list_push(&self->retired[kind], slot);
}

void recent_schedule(recent *self, uint32_t slot)
{
    const record *each = recent_at(self, slot);
    record_kind kind = record_is_believed(&each->times) ? KIND_BELIEVED : KIND_ENDED;
    if (is_retired(self, each, kind)) {
        retire(self, kind, slot);
    } else if (self->edges.count <= 4 * (size_t)self->records.end) {
        push_edges(self, slot);
    } else {
        self->edges.count = 0; /* most are stale */
        for (uint32_t other = 0; other < self->records.end; other++)
            if (is_believed(self, recent_at(self, other)))
                push_edges(self, other);
    }
}

void recent_advance(recent *self, int64_t time_us)
{
    self->edges_after_us = MAX(self->edges_after_us, time_us);
    for (; self->edges.count > 0 && self->edges.items[0].time_us <= time_us; pop_edge(self)) {
        record_edge edge = self->edges.items[0];
        const record *each = recent_at(self, edge.slot);
        if (is_believed(self, each) && each->times.last.valid.to_us == edge.time_us)
            retire(self, KIND_BELIEVED, edge.slot);
    }
}

int64_t recent_next_edge(recent *self)
{
    for (; self->edges.count > 0; pop_edge(self)) {
        record_edge edge = self->edges.items[0];
        const record *each = recent_at(self, edge.slot);
        period valid = each->times.last.valid;
        if (is_believed(self, each) &&
            (valid.from_us == edge.time_us || valid.to_us == edge.time_us))
            return edge.time_us;
    }
    return TIME_MAX;
}

size_t recent_retired_bytes(const recent *self, record_kind kind)
{
    size_t count = self->retired[kind].count;
    return count ? count * self->records.item_bytes + self->retired_string_bytes[kind] : 0;
}

uint32_t recent_count_oldest(const recent *self, record_kind kind, uint32_t most, size_t most_bytes,
                             size_t *string_bytes)
{
    const slot_list *queue = &self->retired[kind];
    uint32_t count = 0;
    *string_bytes = 0;
    while (count < MIN(most, queue->count) &&
           count * self->records.item_bytes + *string_bytes < most_bytes)
        *string_bytes += string_bytes_of(self, queue->items[count++]);
    return count;
}

uint32_t recent_oldest(recent *self, record_kind kind, uint32_t most, uint32_t *slots)
{
    const slot_list *queue = &self->retired[kind];
    uint32_t count = 0;
    for (size_t i = 0; i < MIN(most, queue->count); i++) {
        if (i + PREFETCH_RECORDS < queue->count)
            recent_prefetch(self, queue->items[i + PREFETCH_RECORDS]);
        uint32_t slot = queue->items[i];
        if (!bitmap_get(self->leaving.items, slot) &&
            is_retired(self, recent_at(self, slot), kind)) {
            slots[count++] = slot;
            bitmap_set(self->leaving.items, slot);
        }
    }
    for (uint32_t i = 0; i < count; i++)
        bitmap_clear(self->leaving.items, slots[i]);
    return count;
}

void recent_drop_oldest(recent *self, record_kind kind, uint32_t count, size_t string_bytes)
{
    slot_list *queue = &self->retired[kind];
    self->retired_string_bytes[kind] -= MIN(string_bytes, self->retired_string_bytes[kind]);
    queue->count -= count;
    if (queue->count > 0)
        memmove(queue->items, queue->items + count, queue->count * sizeof(uint32_t));
}

void recent_prune_retired(recent *self)
{
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        slot_list *queue = &self->retired[kind];
        queue->count = recent_oldest(self, kind, (uint32_t)queue->count, queue->items);
        recent_count_oldest(self, kind, UINT32_MAX, SIZE_MAX, &self->retired_string_bytes[kind]);
    }
}

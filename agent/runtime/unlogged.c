#include "agent/runtime/unlogged.h"

static size_t bytes_of(const log_record *record)
{
    return sizeof *record + record->payload.size;
}

void unlogged_free(unlogged *self)
{
    unlogged_release(self, UINT64_MAX);
    VECTOR_FREE(self->records);
}

void unlogged_add(unlogged *self, log_record record)
{
    const size_t size = record.payload.size;
    record.payload.data = memcpy(memory_alloc(size), record.payload.data, size);
    VECTOR_PUSH(self->records, record);
    self->bytes += bytes_of(&record);
}

const log_record *unlogged_find(const unlogged *self, uint64_t seq)
{
    for (size_t low = self->first, high = self->records.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const log_record *record = &self->records.items[middle];
        if (seq < record->seq)
            high = middle;
        else if (seq >= record->seq + record->events)
            low = middle + 1;
        else
            return record;
    }
    return NULL;
}

uint64_t unlogged_end(const unlogged *self)
{
    if (self->first == self->records.count)
        return 0;
    const log_record *last = &self->records.items[self->records.count - 1];
    return last->seq + last->events;
}

uint64_t unlogged_seek_time(const unlogged *self, int64_t time_us)
{
    for (size_t at = self->first; at < self->records.count; at++)
        if (self->records.items[at].time_us >= time_us)
            return self->records.items[at].seq;
    return UINT64_MAX;
}

uint64_t unlogged_seek_size(const unlogged *self, size_t bytes)
{
    size_t left = self->bytes;
    for (size_t at = self->first; at < self->records.count; at++) {
        if (left <= bytes)
            return self->records.items[at].seq;
        left -= bytes_of(&self->records.items[at]);
    }
    return unlogged_end(self);
}

void unlogged_release(unlogged *self, uint64_t seq)
{
    for (; self->first < self->records.count; self->first++) {
        const log_record *record = &self->records.items[self->first];
        if (record->seq + record->events > seq)
            break;
        self->bytes -= bytes_of(record);
        free((char *)record->payload.data);
    }
    if (self->first <= self->records.count / 2)
        return;
    self->records.count -= self->first;
    memmove(self->records.items, self->records.items + self->first,
            self->records.count * sizeof *self->records.items);
    self->first = 0;
}

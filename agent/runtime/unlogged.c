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

/* The number after the last event of the records before this one, or 0 if there is none. */
static uint64_t end_before(const unlogged *self, size_t place)
{
    if (place == self->first)
        return 0;
    const log_record *last = &self->records.items[place - 1];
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
    return end_before(self, self->records.count);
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

void unlogged_save(const unlogged *self, uint64_t seq, state_writer *out)
{
    size_t at = self->records.count;
    while (end_before(self, at) > seq)
        at--;
    state_write_int(out, (int64_t)end_before(self, at));
    state_write_int(out, (int64_t)(self->records.count - at));
    for (; at < self->records.count; at++) {
        const log_record *record = &self->records.items[at];
        state_write_int(out, (int64_t)record->seq);
        state_write_int(out, record->events);
        state_write_int(out, record->time_us);
        state_write_bytes(out, record->payload);
    }
}

uint64_t unlogged_load(unlogged *self, uint64_t topic_id, state_reader *in)
{
    const uint64_t left_out_end = (uint64_t)state_read_int(in);
    for (int64_t left = state_read_int(in); left > 0; left--) {
        log_record record = {.topic_id = topic_id, .seq = (uint64_t)state_read_int(in)};
        record.events = (uint32_t)state_read_int(in);
        record.time_us = state_read_int(in);
        record.payload = state_read_bytes(in);
        if (record.payload.size > 0)
            unlogged_add(self, record);
    }
    return left_out_end;
}

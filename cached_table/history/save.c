/* A history's part of a checkpoint. See docs/formats.md. */
#include "cached_table/history/store.h"

enum { FORMAT_VERSION = 1 };

static void save_records(history *self, state_writer *out)
{
    const recent *store = self->recent;
    for (uint32_t slot = 0; slot < store->records.end;) {
        arena_reset(self->scratch);
        const tuple **tuples = ARENA_ARRAY(self->scratch, const tuple *, BATCH_ROWS);
        record_times *times = ARENA_ARRAY(self->scratch, record_times, BATCH_ROWS);
        uint32_t count = 0;
        for (size_t bytes = 0;
             slot < store->records.end && count < BATCH_ROWS && bytes < BATCH_BYTES; slot++) {
            const record *each = recent_at(store, slot);
            if (record_is_seen(each, store->stamp) && record_versions(&each->times) > 0) {
                bytes += tuple_string_bytes(&store->format, record_tuple(each));
                times[count] = each->times;
                tuples[count++] = record_tuple(each);
            }
        }
        if (count == 0)
            break;
        state_write_int(out, count);
        state_write_batch(
            out, tuples_unpack(&store->format, tuples, count, &self->columns, self->scratch));
        state_write_bytes(out, (slice){(const char *)times, count * sizeof *times});
    }
    state_write_int(out, 0);
}

static void load_records(history *self, state_reader *in)
{
    recent *store = self->recent;
    while (state_read_int(in) > 0) {
        arena_reset(self->scratch);
        const batch *rows = state_read_batch(in, &self->columns, self->scratch);
        slice bytes = state_read_bytes(in);
        if (bytes.size != rows->rows * sizeof(record_times)) {
            state_reader_fail(in, "a history's times do not match its rows");
            return;
        }
        const record_times *times = arena_copy(self->scratch, bytes.data, bytes.size);
        void *tuples = arena_alloc(self->scratch, (size_t)rows->rows * tuple_bytes(&store->format));
        tuples_pack(&store->format, rows->columns, self->columns.count, 0, rows->rows, tuples);
        key_ref key = history_keys_of(self, rows, self->scratch);
        const uint32_t *tags = key_tags(key, rows->rows, self->scratch);
        for (; key.row < rows->rows; key.row++) {
            uint32_t key_slot = recent_find_key(store, key, tags[key.row]);
            recent_add(store, &key_slot, tags[key.row], tuple_at(&store->format, tuples, key.row),
                       &times[key.row]);
        }
    }
}

bool history_save(history *self, state_writer *out, error *err)
{
    (void)err;
    state_write_int(out, FORMAT_VERSION);
    state_write_int(out, self->system_time_us);
    state_write_int(out, self->horizon_us);
    state_write_int(out, self->recent->edges_after_us);
    save_records(self, out);
    return true;
}

void history_saved(history *self)
{
    (void)self;
}

bool history_load(history *self, state_reader *in, error *err)
{
    if (!in)
        return true;
    state_read_int(in);
    self->system_time_us = state_read_int(in);
    self->horizon_us = state_read_int(in);
    self->recent->edges_after_us = state_read_int(in);
    load_records(self, in);
    return state_reader_check(in, err);
}

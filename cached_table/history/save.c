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
            if (record_is_seen(each, store->stamp) && record_versions(&each->times) > 0 &&
                each->times.last.system.to_us > self->horizon_us) {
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

static void save_erasures(history *self, state_writer *out)
{
    uint64_t end = key_list_end(self->erased), next = end;
    VECTOR_EACH (each, self->shelf->segments)
        next = MIN(next, (uint64_t)(*each)->facts.erased_through);
    state_write_int(out, (int64_t)next);
    state_write_int(out, (int64_t)end);
    while (next < end) {
        arena_reset(self->scratch);
        gather keys = gather_of(&self->key_columns, BATCH_ROWS, self->scratch);
        for (; next < end && keys.rows->rows < keys.room && keys.string_bytes < BATCH_BYTES;
             next++) {
            key_ref key = key_list_at(self->erased, next);
            gather_rows(&keys, &(row_picks){&key.columns, NULL, &key.row, 1});
        }
        state_write_batch(out, keys.rows);
    }
}

static void load_erasures(history *self, state_reader *in)
{
    key_list_release(&self->erased);
    self->erased = key_list_new((uint64_t)state_read_int(in));
    for (uint64_t end = (uint64_t)state_read_int(in); key_list_end(self->erased) < end;) {
        arena_reset(self->scratch);
        const batch *keys = state_read_batch(in, &self->key_columns, self->scratch);
        if (keys->rows == 0) {
            state_reader_fail(in, "a history lacks erased keys");
            return;
        }
        key_ref key = {keys->columns, self->key_columns.count, 0};
        const uint32_t *tags = key_tags(key, keys->rows, self->scratch);
        for (; key.row < keys->rows; key.row++)
            key_list_add(self->erased, key, tags[key.row]);
    }
}

/* From now on the file stays until a checkpoint that does not name it is safe. */
static void pin(history *self, segment *named)
{
    if (named->saved_in == 0)
        VECTOR_PUSH(self->saved, segment_retain(named));
    named->saved_in = self->saves;
}

static void save_segment(history *self, const segment *named, state_writer *out)
{
    arena_reset(self->scratch);
    uint32_t *rows = ARENA_ARRAY(self->scratch, uint32_t, named->moved.count);
    for (size_t i = 0; i < named->moved.count; i++)
        rows[i] = named->moved.items[i].row;
    state_write_bytes(out, (slice){(const char *)&named->facts, sizeof named->facts});
    state_write_int(out, named->moved_versions);
    state_write_bytes(out, (slice){(const char *)rows, named->moved.count * sizeof *rows});
}

static bool load_segment(history *self, state_reader *in)
{
    segment_facts facts = {0};
    slice bytes = state_read_bytes(in);
    if (bytes.size == sizeof facts)
        memcpy(&facts, bytes.data, sizeof facts);
    if (facts.number <= 0 || (uint64_t)facts.kind >= KIND_COUNT ||
        (uint64_t)facts.level >= MAX_LEVELS ||
        (uint64_t)facts.erased_through < key_list_first(self->erased)) {
        state_reader_fail(in, "a segment's description makes no sense");
        return false;
    }
    segment *loaded = segment_in_folder(self->folder, &facts);
    loaded->is_synced = true;
    loaded->moved_versions = state_read_int(in);
    bytes = state_read_bytes(in);
    for (size_t at = 0; at + sizeof(uint32_t) <= bytes.size; at += sizeof(uint32_t)) {
        uint32_t row;
        memcpy(&row, bytes.data + at, sizeof row);
        segment_move(loaded, row, 0);
    }
    shelf_add(self->shelf, loaded);
    pin(self, loaded);
    segment_release(&loaded);
    return true;
}

bool history_save(history *self, state_writer *out, error *err)
{
    ASSERT(!self->is_open);
    const shelf *all = self->shelf;
    if (!segment_folder_sync(self->folder, all->segments.items, all->segments.count, err))
        return false;
    self->saves++;
    state_write_int(out, FORMAT_VERSION);
    state_write_int(out, self->system_time_us);
    state_write_int(out, self->horizon_us);
    state_write_int(out, self->recent->edges_after_us);
    save_erasures(self, out);
    state_write_int(out, (int64_t)all->segments.count);
    VECTOR_EACH (each, all->segments) {
        pin(self, *each);
        save_segment(self, *each, out);
    }
    save_records(self, out);
    return true;
}

void history_saved(history *self)
{
    size_t kept = 0;
    VECTOR_EACH (each, self->saved) {
        if ((*each)->saved_in == self->saves)
            self->saved.items[kept++] = *each;
        else
            segment_release(each);
    }
    self->saved.count = kept;
}

bool history_scrub(history *self, error *err)
{
    return segment_folder_scrub(self->folder, self->saves, err);
}

uint64_t history_waste_bytes(const history *self)
{
    uint64_t bytes = 0;
    VECTOR_EACH (each, self->saved)
        bytes += (*each)->is_replaced ? (uint64_t)(*each)->facts.bytes : 0;
    return bytes;
}

static bool load_state(history *self, state_reader *in, error *err)
{
    if (state_read_int(in) != FORMAT_VERSION)
        return state_reader_check(in, err) &&
               error_set(err, SQLSTATE_UNSUPPORTED,
                         "the checkpoint of %s is too new for this Weir; upgrade Weir",
                         self->timeline->name);
    self->saves++;
    self->system_time_us = state_read_int(in);
    self->horizon_us = state_read_int(in);
    self->recent->edges_after_us = state_read_int(in);
    load_erasures(self, in);
    for (int64_t left = state_read_int(in); left > 0 && load_segment(self, in);)
        left--;
    load_records(self, in);
    return state_reader_check(in, err);
}

bool history_load(history *self, state_reader *in, error *err)
{
    if (in && !load_state(self, in, err))
        return false;
    const shelf *all = self->shelf;
    VECTOR_EACH (each, all->segments)
        if (!segment_open(*each, err))
            return false;
    return segment_folder_keep_only(self->folder, all->segments.items, all->segments.count, err);
}

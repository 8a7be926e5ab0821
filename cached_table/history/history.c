/* A history's life, its commits and its snapshots. */
#include "cached_table/history/store.h"

enum {
    PERIOD_COLUMNS = 3,
    MAX_KEPT_UNDO = 1 << 16,
    /* A flush takes a few milliseconds, and about half of what may wait for one. */
    MAX_FLUSH_RECORDS = 1 << 15,
    LIMIT_BYTES_PER_FLUSHED = 192,
};

static column_list table_key(const relation *timeline)
{
    return (column_list){timeline->key.ids, timeline->key.count - 1};
}

static void define(history *self, const relation *timeline)
{
    relation *old = self->timeline;
    self->timeline = relation_retain(timeline);
    relation_release(&old);
    self->columns = (schema){timeline->schema.fields, timeline->schema.count - PERIOD_COLUMNS};
    column_list key = table_key(timeline);
    self->key_columns.count = key.count;
    self->key_columns.fields =
        memory_resize(self->key_columns.fields, MAX(key.count, 1) * sizeof(field));
    for (uint32_t i = 0; i < key.count; i++)
        self->key_columns.fields[i] =
            self->columns.fields[schema_find_id(&self->columns, key.ids[i])];
}

history *history_new(const relation *timeline, const history_options *options)
{
    history *self = NEW(history);
    define(self, timeline);
    self->recent_limit_bytes = options->recent_bytes;
    self->references = 1;
    self->scratch = arena_new();
    self->recent = recent_new(&self->columns, table_key(timeline));
    self->flush_records =
        (uint32_t)MIN(MAX_FLUSH_RECORDS, 2 + options->recent_bytes / LIMIT_BYTES_PER_FLUSHED);
    self->expires_all_past = options->expires_all_past;
    self->block_memory = arena_new();
    self->folder = segment_folder_new(options->storage, options->directory, &self->key_columns);
    self->shelf = shelf_new();
    self->erased = key_list_new(0);
    self->system_time_us = self->horizon_us = self->expired_through_us = TIME_MIN;
    return self;
}

static void release(history *self)
{
    if (--self->references > 0)
        return;
    shelf_release(&self->shelf);
    VECTOR_EACH (each, self->saved)
        segment_release(each);
    VECTOR_FREE(self->saved);
    segment_folder_destroy(&self->folder);
    key_list_release(&self->erased);
    VECTOR_FREE(self->recalled);
    arena_destroy(&self->block_memory);
    recent_destroy(&self->recent);
    VECTOR_FREE(self->snapshot_stamps);
    VECTOR_FREE(self->undo);
    arena_destroy(&self->scratch);
    free(self->key_columns.fields);
    relation_release(&self->timeline);
    free(self);
}

void history_destroy(history **self)
{
    if (!*self)
        return;
    history_end_sweep(*self);
    history_drop_merges(*self);
    segment_folder_keep_files((*self)->folder);
    release(*self);
    *self = NULL;
}

void history_alter(history *self, const relation *timeline)
{
    ASSERT(!self->is_open && column_list_equal(timeline->key, self->timeline->key));
    define(self, timeline);
    arena_reset(self->scratch);
    recent_alter(self->recent, &self->columns, self->snapshot_stamps.count > 0, self->scratch);
}

int64_t history_system_time(const history *self)
{
    return self->system_time_us;
}

int64_t history_horizon(const history *self)
{
    return self->horizon_us;
}

history_stats history_statistics(const history *self)
{
    history_stats stats = {.versions = self->recent->versions,
                           .memory_bytes = recent_bytes(self->recent) +
                                           self->undo.capacity * sizeof(undo_entry)};
    stats.segments = self->shelf->segments.count;
    stats.memory_bytes += segment_folder_bytes(self->folder) + key_list_bytes(self->erased);
    VECTOR_EACH (each, self->shelf->segments) {
        stats.versions += (uint64_t)((*each)->facts.versions - (*each)->moved_versions);
        stats.disk_bytes += (uint64_t)(*each)->facts.bytes;
        stats.memory_bytes += segment_memory_bytes(*each);
    }
    return stats;
}

key_ref history_keys_of(const history *self, const batch *rows, arena *memory)
{
    return (key_ref){batch_conform(rows, &self->key_columns, memory)->columns,
                     self->key_columns.count, 0};
}

void history_begin(history *self, int64_t system_time_us)
{
    ASSERT(!self->is_open);
    self->is_open = true;
    self->now_us = system_time_us;
}

static void close_commit(history *self)
{
    history_end_sweep(self);
    self->is_open = self->has_changed = self->is_settled = false;
    self->undo.count = 0;
    if (self->undo.capacity > MAX_KEPT_UNDO)
        VECTOR_FREE(self->undo);
}

void history_commit(history *self)
{
    ASSERT(self->is_open);
    if (self->has_changed)
        self->system_time_us = self->now_us;
    close_commit(self);
}

void history_rollback(history *self)
{
    ASSERT(self->is_open && !self->is_settled);
    for (size_t i = self->undo.count; i-- > 0;)
        recent_change(self->recent, self->undo.items[i].slot, &self->undo.items[i].times);
    self->quiet = (period){0};
    close_commit(self);
}

history_snapshot history_newest(history *self)
{
    return (history_snapshot){.owner = self,
                              .references = 1,
                              .stamp = self->recent->stamp,
                              .shelf = self->shelf,
                              .erased = self->erased,
                              .erased_end = key_list_end(self->erased),
                              .system_time_us = SYSTEM_LATEST.from_us,
                              .horizon_us = self->horizon_us};
}

history_snapshot *history_snapshot_newest(history *self)
{
    history_snapshot *snapshot = NEW(history_snapshot);
    *snapshot = history_newest(self);
    shelf_retain(self->shelf);
    key_list_retain(self->erased);
    VECTOR_PUSH(self->snapshot_stamps, self->recent->stamp++);
    self->references++;
    return snapshot;
}

history_snapshot *history_snapshot_new(history *self)
{
    history_snapshot *snapshot = history_snapshot_newest(self);
    snapshot->system_time_us = self->system_time_us;
    return snapshot;
}

void history_snapshot_destroy(history_snapshot **destroyed)
{
    history_snapshot *self = *destroyed;
    *destroyed = NULL;
    if (!self || --self->references > 0)
        return;
    history *owner = self->owner;
    size_t at = 0;
    while (owner->snapshot_stamps.items[at] != self->stamp)
        at++;
    VECTOR_REMOVE(owner->snapshot_stamps, at);
    const slot_list *departed = &owner->recent->departed;
    if (departed->count > 0 &&
        recent_at(owner->recent, departed->items[departed->count - 1])->departed > self->stamp)
        recent_reclaim(owner->recent, owner->snapshot_stamps.items, owner->snapshot_stamps.count);
    shelf_release(&self->shelf);
    key_list_release(&self->erased);
    free(self);
    release(owner);
}

uint64_t history_needed_stamp(const history *self)
{
    size_t count = self->snapshot_stamps.count;
    return count ? self->snapshot_stamps.items[count - 1] : 0;
}

static bool scan_for_change(history *self, int64_t after_us, int64_t *time_us, error *err)
{
    field ends[] = {field_valid_from, field_valid_to};
    schema fields = {ends, COUNT_OF(ends)};
    history_filter filter = {.valid = {after_us + 1, TIME_MAX}, .only_edges = true};
    history_snapshot newest = history_newest(self);
    history_scan *scan = history_scan_new(&newest, &filter, &fields);
    *time_us = TIME_MAX;
    batch *rows;
    bool ok;
    while (arena_reset(self->scratch),
           (ok = history_scan_next(scan, self->scratch, &rows, err)) && rows)
        for (const column *each = rows->columns; each < rows->columns + fields.count; each++)
            for (uint32_t row = 0; row < rows->rows; row++)
                if (!column_is_null(each, row) && each->ints[row] > after_us)
                    *time_us = MIN(*time_us, each->ints[row]);
    history_scan_destroy(&scan);
    return ok;
}

bool history_next_change(history *self, int64_t after_us, int64_t *time_us, error *err)
{
    if (after_us >= self->recent->edges_after_us) {
        recent_advance(self->recent, after_us);
        *time_us = recent_next_edge(self->recent);
    } else if (period_contains(self->quiet, after_us)) {
        *time_us = self->quiet.to_us;
    } else if (scan_for_change(self, after_us, time_us, err)) {
        self->quiet = (period){after_us, *time_us};
    } else {
        return false;
    }
    return true;
}

static void erase_recent(history *self, key_ref key, uint32_t tag)
{
    uint32_t key_slot = recent_find_key(self->recent, key, tag), count = 0;
    if (key_slot == SLOT_NONE)
        return;
    key_entry *entry = recent_key(self->recent, key_slot);
    uint32_t *slots =
        ARENA_ARRAY(self->scratch, uint32_t, entry->believed.count + entry->others.count);
    record_list *lists[] = {&entry->believed, &entry->others};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (uint32_t at = 0; at < lists[i]->count; at++)
            if (recent_at(self->recent, record_list_slots(lists[i])[at])->departed == STAMP_NEVER)
                slots[count++] = record_list_slots(lists[i])[at];
    recent_remove(self->recent, slots, count, history_needed_stamp(self));
}

void history_erase(history *self, const column *keys, uint32_t key_rows)
{
    ASSERT(!self->is_open);
    arena_reset(self->scratch);
    key_ref key = {keys, self->key_columns.count, 0};
    const uint32_t *tags = key_tags(key, key_rows, self->scratch);
    for (; key.row < key_rows; key.row++) {
        erase_recent(self, key, tags[key.row]);
        if (self->shelf->segments.count > 0)
            key_list_add(self->erased, key, tags[key.row]);
    }
    self->quiet = (period){0};
}

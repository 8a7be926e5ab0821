/* Scans: first the records in memory, then those of each segment whose bounds allow any. */
#include "cached_table/history/versions.h"

enum { STEP_RECORDS = 8 * BATCH_ROWS, STEP_BLOCKS = 64 };

struct history_scan {
    history_snapshot *from;
    const schema *fields;
    version_box window;
    period edges; /* empty unless only edges are wanted */
    bool has_key;
    key_ref key;
    uint32_t tag;

    bool has_read_recent;
    uint32_t next_slot;
    size_t next_segment;
    segment_cursor cursor; /* with no source between segments */
};

history_scan *history_scan_new(history_snapshot *from, const history_filter *filter,
                               const schema *fields)
{
    history_scan *self = NEW(history_scan);
    self->from = from;
    from->references++;
    self->fields = fields;
    period valid = filter->valid;
    if (filter->only_edges && !period_is_empty(valid)) {
        self->edges = valid;
        valid.from_us -= valid.from_us > TIME_MIN;
    }
    self->window = window_of(
        from, valid, filter->is_latest || filter->only_edges ? SYSTEM_LATEST : filter->system);
    self->key = (key_ref){filter->key, from->owner->key_columns.count, 0};
    self->has_key = filter->key;
    uint64_t hash = 0;
    if (self->has_key)
        columns_hash(self->key.columns, self->key.count, 1, &hash);
    self->tag = (uint32_t)hash;
    return self;
}

void history_scan_destroy(history_scan **destroyed)
{
    history_scan *self = *destroyed;
    if (!self)
        return;
    history_snapshot_destroy(&self->from);
    free(self);
    *destroyed = NULL;
}

static bool has_wanted_edge(const history_scan *self, period valid)
{
    return period_is_empty(self->edges) || period_contains(self->edges, valid.from_us) ||
           period_contains(self->edges, valid.to_us);
}

static inline void take_record(const history_scan *self, const record *each, version_list *found)
{
    if (each->times.last.valid.from_us >= self->window.valid.to_us ||
        each->times.first_system_from_us >= self->window.system.to_us)
        return;
    const version_box boxes[] = {record_first(&each->times), each->times.last};
    for (size_t i = 0; i < COUNT_OF(boxes); i++) {
        if (version_is_within(boxes[i], self->window) && record_is_seen(each, self->from->stamp) &&
            has_wanted_edge(self, boxes[i].valid)) {
            found->tuples[found->count] = record_tuple(each);
            found->boxes[found->count++] = boxes[i];
        }
    }
}

/* All at once, since a key's lists change between steps. */
static version_list read_recent_key(history_scan *self, arena *memory)
{
    const recent *store = self->from->owner->recent;
    uint32_t key_slot = recent_find_key(store, self->key, self->tag);
    self->has_read_recent = true;
    if (key_slot == SLOT_NONE)
        return (version_list){0};
    key_entry *key = recent_key(store, key_slot);
    version_list found =
        version_list_of(2 * ((size_t)key->believed.count + key->others.count), memory);
    record_list *lists[] = {&key->others, &key->believed};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (uint32_t at = 0; at < lists[i]->count; at++)
            take_record(self, recent_at(store, record_list_slots(lists[i])[at]), &found);
    return found;
}

static void read_group(const history_scan *self, uint32_t first, version_list *found)
{
    recent *store = self->from->owner->recent;
    slot_group *group = &store->groups.items[first / GROUP_SLOTS];
    uint32_t end = MIN(store->records.end, first + GROUP_SLOTS);
    if (group->is_stale) {
        record_bounds bounds = BOUNDS_NONE;
        for (uint32_t slot = first; slot < end; slot++)
            if (!record_tuple(recent_at(store, slot))->is_dead)
                bounds_add(&bounds, &recent_at(store, slot)->times);
        *group = (slot_group){bounds, false};
    }
    if (!bounds_touch(&group->bounds, self->window))
        return;
    for (uint32_t slot = first; slot < end; slot++) {
        __builtin_prefetch(
            recent_at(store, MIN(slot + 2 * PREFETCH_RECORDS, store->records.end - 1)));
        take_record(self, recent_at(store, slot), found);
    }
}

static version_list read_recent(history_scan *self, arena *memory)
{
    const recent *store = self->from->owner->recent;
    uint32_t slot = self->next_slot, end = MIN(store->records.end, slot + STEP_RECORDS);
    version_list found = version_list_of(BATCH_ROWS, memory);
    for (size_t bytes = 0;
         slot < end && found.count + 2 * GROUP_SLOTS <= BATCH_ROWS && bytes < BATCH_BYTES;
         slot += GROUP_SLOTS) {
        uint32_t at = found.count;
        read_group(self, slot, &found);
        for (; store->format.heap_bytes > 0 && at < found.count; at++)
            bytes += tuple_string_bytes(&store->format, found.tuples[at]);
    }
    self->next_slot = slot;
    self->has_read_recent = slot >= store->records.end;
    return found;
}

static void keep_edges(const history_scan *self, block_hits *hits)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < hits->count; i++) {
        if (has_wanted_edge(self, box_of_hit(hits, i).valid)) {
            hits->rows[kept] = hits->rows[i];
            hits->is_last[kept++] = hits->is_last[i];
        }
    }
    hits->count = kept;
}

/* Moves the cursor to a segment that may have something, unless it is in one. */
static bool find_segment(history_scan *self)
{
    const shelf *all = self->from->shelf;
    while (!self->cursor.source && self->next_segment < all->segments.count) {
        segment *next = all->segments.items[self->next_segment++];
        if (bounds_touch(&next->facts.bounds, self->window))
            self->cursor =
                (segment_cursor){next, self->window, self->has_key ? &self->key : NULL, 0, 0};
    }
    return self->cursor.source;
}

/* The version of a key at one point of both axes is the only one. */
static bool wants_one(const history_scan *self)
{
    return self->has_key && period_is_empty(self->edges) && !period_is_empty(self->window.valid) &&
           self->window.valid.to_us - 1 == self->window.valid.from_us &&
           self->window.system.to_us - 1 == self->window.system.from_us;
}

static bool read_segments(history_scan *self, arena *memory, batch **rows, error *err)
{
    arena *scratch = self->from->owner->block_memory;
    gather out = gather_of(self->fields, self->has_key ? 2 * BLOCK_MAX_ROWS : BATCH_ROWS, memory);
    version_box *boxes = ARENA_ARRAY(memory, version_box, out.room);
    block_hits hits;
    for (int step = 0; step < STEP_BLOCKS && out.rows->rows + 2 * BLOCK_MAX_ROWS <= out.room &&
                       out.string_bytes < BATCH_BYTES && find_segment(self);
         step++) {
        arena_reset(scratch);
        if (!history_next_hits(self->from, &self->cursor, self->has_key ? NULL : scratch, &hits,
                               err))
            return false;
        if (!period_is_empty(self->edges))
            keep_edges(self, &hits);
        if (!hits.read)
            self->cursor.source = NULL;
        else if (!gather_hits(&out, boxes, self->cursor.source, &hits, scratch, err))
            return false;
    }
    fill_periods(out.rows, boxes, self->from->system_time_us, memory);
    *rows = out.rows;
    return true;
}

bool history_scan_next(history_scan *self, arena *memory, batch **rows, error *err)
{
    *rows = NULL;
    if (self->has_read_recent)
        return !find_segment(self) || read_segments(self, memory, rows, err);
    if (wants_one(self)) {
        self->has_read_recent = true;
        self->next_segment = self->from->shelf->segments.count;
        *rows = history_look_up(self->from, self->key, self->tag, self->window, self->fields,
                                memory, err);
        return *rows;
    }
    version_list found = self->has_key ? read_recent_key(self, memory) : read_recent(self, memory);
    *rows =
        history_unpack(self->from->owner, &found, self->fields, self->from->system_time_us, memory);
    return true;
}

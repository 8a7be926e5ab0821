/* Reading: scans, and look-ups of keys as of a time. */
#include "cached_table/history/store.h"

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

/* Later ends of belief are hidden from a snapshot, so for it all later system times are its own. */
static version_box window_of(const history_snapshot *from, period valid, period system)
{
    if (period_is_empty(valid) || period_is_empty(system))
        return BOX_NONE;
    return (version_box){valid,
                         {MIN(MAX(system.from_us, from->horizon_us), from->system_time_us),
                          MIN(system.to_us - 1, from->system_time_us) + 1}};
}

/* Where a column of the periods lies in a version_box, as one of its four numbers; or -1. */
static int place_in_box(uint32_t column_id)
{
    bool is_period = column_id >= COLUMN_ID_VALID_FROM && column_id <= COLUMN_ID_SYSTEM_TO;
    return is_period ? (int)(column_id - COLUMN_ID_VALID_FROM) : -1;
}

static column period_column(const version_box *boxes, uint32_t count, int place, int64_t as_of_us,
                            arena *memory)
{
    column result = column_new(TYPE_TIMESTAMPTZ, count, memory);
    for (uint32_t i = 0; i < count; i++)
        memcpy(&result.ints[i], (const char *)&boxes[i] + place * sizeof(int64_t), sizeof(int64_t));
    if (place % 2 == 0)
        return result;
    int64_t latest_us = MIN(place == 1 ? TIME_MAX : as_of_us, TIME_MAX - 1);
    uint64_t *nulls = bitmap_new(count, memory), any = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t is_open = result.ints[i] > latest_us;
        nulls[i / 64] |= is_open << i % 64;
        any |= is_open;
    }
    result.nulls = any ? nulls : NULL;
    return result;
}

static void fill_periods(batch *rows, const version_box *boxes, int64_t as_of_us, arena *memory)
{
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        int place = place_in_box(rows->schema->fields[i].id);
        if (place >= 0)
            rows->columns[i] = period_column(boxes, rows->rows, place, as_of_us, memory);
    }
}

batch *history_unpack(const history *self, const version_list *versions, const schema *fields,
                      int64_t as_of_us, arena *memory)
{
    batch *rows = batch_new(fields, 0, memory);
    rows->rows = versions->count;
    for (uint32_t i = 0; i < fields->count; i++)
        if (place_in_box(fields->fields[i].id) < 0)
            rows->columns[i] = *tuples_unpack(&self->recent->format, versions->tuples, rows->rows,
                                              &(schema){&fields->fields[i], 1}, memory)
                                    ->columns;
    fill_periods(rows, versions->boxes, as_of_us, memory);
    return rows;
}

static version_list version_list_of(size_t room, arena *memory)
{
    return (version_list){ARENA_ARRAY(memory, const tuple *, room),
                          ARENA_ARRAY(memory, version_box, room), 0};
}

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
    group_start *group = &store->groups.items[first / GROUP_SLOTS], start = {TIME_MAX, TIME_MAX};
    if (group->valid_us >= self->window.valid.to_us ||
        group->system_us >= self->window.system.to_us)
        return;
    for (uint32_t slot = first; slot < MIN(store->records.end, first + GROUP_SLOTS); slot++) {
        const record *each = recent_at(store, slot);
        if (!record_tuple(each)->is_dead) {
            take_record(self, each, found);
            start = group_start_with(start, &each->times);
        }
    }
    *group = start;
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

static version_box box_of_hit(const block_hits *hits, uint32_t at)
{
    record_times times = times_at(hits->read->columns, hits->rows[at]);
    return hits->is_last[at] ? times.last : record_first(&times);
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

/* Appends all but the columns of the periods, which are made from the boxes in the end. */
static bool gather_hits(gather *out, version_box *boxes, const segment *source,
                        const block_hits *hits, arena *scratch, error *err)
{
    const schema *fields = out->rows->schema;
    bool has_periods = false;
    for (uint32_t i = 0; hits->count > 0 && i < fields->count; i++) {
        if (place_in_box(fields->fields[i].id) >= 0) {
            has_periods = true;
            continue;
        }
        const column values = block_field(hits->read, &fields->fields[i], scratch),
                     *first = &values;
        gather_column(out, i, &(row_picks){&first, NULL, hits->rows, hits->count}, 0);
    }
    for (uint32_t i = 0; has_periods && i < hits->count; i++)
        boxes[out->rows->rows + i] = box_of_hit(hits, i);
    out->rows->rows += hits->count;
    return segment_check(source, &hits->entry, hits->read, err);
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

/* Look-ups of one version each. Those from memory and those from segments are gathered apart. */
typedef struct {
    const history_snapshot *from;
    version_list in_memory;
    gather on_disk;
    version_box *disk_boxes;
    segment **candidates;
    /* For each version, its number in memory's list, or else with FROM_DISK that in the other. */
    uint32_t *places, count;
} lookup;

#define FROM_DISK (UINT32_C(1) << 31)

static lookup lookup_of(const history_snapshot *from, const schema *fields, uint32_t keys,
                        arena *memory)
{
    size_t segments = from->shelf->segments.count;
    uint32_t disk_room = segments > 0 ? keys : 0;
    return (lookup){.from = from,
                    .in_memory = version_list_of(keys, memory),
                    .on_disk = gather_of(fields, disk_room, memory),
                    .disk_boxes = ARENA_ARRAY(memory, version_box, disk_room),
                    .candidates = ARENA_ARRAY(memory, segment *, segments),
                    .places = ARENA_ARRAY(memory, uint32_t, keys)};
}

static bool take_if_within(lookup *self, const record *each, version_box point)
{
    version_box box =
        version_is_within(each->times.last, point) ? each->times.last : record_first(&each->times);
    if (!version_is_within(box, point) || !record_is_seen(each, self->from->stamp))
        return false;
    self->places[self->count++] = self->in_memory.count;
    self->in_memory.tuples[self->in_memory.count] = record_tuple(each);
    self->in_memory.boxes[self->in_memory.count++] = box;
    return true;
}

static bool look_in_memory(lookup *self, key_ref key, uint32_t tag, version_box point)
{
    const recent *store = self->from->owner->recent;
    uint32_t key_slot = recent_find_key(store, key, tag);
    if (key_slot == SLOT_NONE)
        return false;
    key_entry *entry = recent_key(store, key_slot);
    const uint32_t *believed = record_list_slots(&entry->believed);
    uint32_t at = recent_seek(store, entry, point.valid.from_us);
    if (at < entry->believed.count && take_if_within(self, recent_at(store, believed[at]), point))
        return true;
    if (self->from->stamp == store->stamp && point.system.from_us == SYSTEM_LATEST.from_us)
        return false;
    while (at-- > 0)
        if (take_if_within(self, recent_at(store, believed[at]), point))
            return true;
    for (at = entry->others.count; at-- > 0;)
        if (take_if_within(self, recent_at(store, record_list_slots(&entry->others)[at]), point))
            return true;
    return false;
}

/* Most versions end soon, so the segment whose records end first after the point is the best bet.
 */
static uint64_t distance_to(const segment *source, version_box point)
{
    if (source->facts.kind == KIND_ENDED)
        return UINT64_MAX;
    int64_t end_us = source->facts.core.to_us,
            time_us = MIN(point.valid.from_us, point.system.from_us);
    return end_us >= time_us ? (uint64_t)end_us - (uint64_t)time_us
                             : (uint64_t)time_us - (uint64_t)end_us;
}

static bool look_in_segment(lookup *self, segment_cursor cursor, error *err)
{
    block_hits hits;
    do {
        if (!history_next_hits(self->from, &cursor, NULL, &hits, err))
            return false;
    } while (hits.read && hits.count == 0);
    if (hits.count == 0)
        return true;
    hits.count = 1;
    self->places[self->count++] = FROM_DISK | self->on_disk.rows->rows;
    arena *scratch = self->from->owner->block_memory;
    arena_reset(scratch);
    return gather_hits(&self->on_disk, self->disk_boxes, cursor.source, &hits, scratch, err);
}

/* Raises `count` if the key has a version at the point. */
static bool look_up(lookup *self, key_ref key, uint32_t tag, version_box point, error *err)
{
    if (look_in_memory(self, key, tag, point))
        return true;
    segment **candidates = self->candidates;
    size_t left = 0;
    VECTOR_EACH (each, self->from->shelf->segments)
        if (bounds_touch(&(*each)->facts.bounds, point))
            candidates[left++] = *each;
    for (uint32_t before = self->count; left > 0 && self->count == before;) {
        size_t best = 0;
        for (size_t i = 1; i < left; i++)
            if (distance_to(candidates[i], point) < distance_to(candidates[best], point))
                best = i;
        if (!look_in_segment(self, (segment_cursor){candidates[best], point, &key, 0, 0}, err))
            return false;
        candidates[best] = candidates[--left];
    }
    return true;
}

static batch *lookup_rows(lookup *self, arena *memory)
{
    batch *on_disk = self->on_disk.rows;
    int64_t as_of_us = self->from->system_time_us;
    fill_periods(on_disk, self->disk_boxes, as_of_us, memory);
    if (self->in_memory.count == 0)
        return on_disk;
    batch *in_memory =
        history_unpack(self->from->owner, &self->in_memory, on_disk->schema, as_of_us, memory);
    if (on_disk->rows == 0)
        return in_memory;
    const column *sources[] = {in_memory->columns, on_disk->columns};
    uint8_t *which = arena_alloc(memory, self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        which[i] = self->places[i] >= FROM_DISK;
        self->places[i] &= ~FROM_DISK;
    }
    gather all = gather_of(on_disk->schema, self->count, memory);
    gather_rows(&all, &(row_picks){sources, which, self->places, self->count});
    return all.rows;
}

bool history_scan_next(history_scan *self, arena *memory, batch **rows, error *err)
{
    *rows = NULL;
    if (self->has_read_recent)
        return !find_segment(self) || read_segments(self, memory, rows, err);
    if (wants_one(self)) {
        self->has_read_recent = true;
        self->next_segment = self->from->shelf->segments.count;
        lookup one = lookup_of(self->from, self->fields, 1, memory);
        if (!look_up(&one, self->key, self->tag, self->window, err))
            return false;
        *rows = lookup_rows(&one, memory);
        return true;
    }
    version_list found = self->has_key ? read_recent_key(self, memory) : read_recent(self, memory);
    *rows =
        history_unpack(self->from->owner, &found, self->fields, self->from->system_time_us, memory);
    return true;
}

bool history_probe(history *self, const history_snapshot *from, int64_t system_time_us,
                   const column *keys, const column *valid_times, uint32_t key_rows,
                   const schema *fields, arena *memory, ctable_matches *out, error *err)
{
    history_snapshot view = from ? *from : history_newest(self);
    lookup all = lookup_of(&view, fields, key_rows, memory);
    key_ref key = {keys, self->key_columns.count, 0};
    const uint32_t *tags = key_tags(key, key_rows, memory);
    out->key_rows = ARENA_ARRAY(memory, uint32_t, key_rows);
    for (; key.row < key_rows; key.row++) {
        if (key_has_null(key) || column_is_null(valid_times, key.row))
            continue;
        version_box point =
            window_of(&view, period_at(valid_times->ints[key.row]), period_at(system_time_us));
        out->key_rows[all.count] = key.row;
        if (!look_up(&all, key, tags[key.row], point, err))
            return false;
    }
    out->rows = lookup_rows(&all, memory);
    return true;
}

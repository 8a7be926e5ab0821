/* Reading: scans, and look-ups of keys as of a time. */
#include "cached_table/history/store.h"

enum { STEP_RECORDS = 8 * BATCH_ROWS };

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

static version_list read_recent(history_scan *self, arena *memory)
{
    const recent *store = self->from->owner->recent;
    uint32_t slot = self->next_slot, end = MIN(store->records.end, slot + STEP_RECORDS);
    size_t room = MIN(BATCH_ROWS, 2 * (size_t)(end - slot)), bytes = 0;
    version_list found = version_list_of(room + 1, memory);
    for (; slot < end && found.count < room && bytes < BATCH_BYTES; slot++) {
        uint32_t before = found.count;
        take_record(self, recent_at(store, slot), &found);
        if (store->format.heap_bytes > 0 && found.count > before)
            bytes += tuple_string_bytes(&store->format, found.tuples[before]);
    }
    self->next_slot = slot;
    self->has_read_recent = slot == store->records.end;
    return found;
}

/*DISK*/
bool history_scan_next(history_scan *self, arena *memory, batch **rows, error *err)
{
    *rows = NULL;
    (void)err;
    if (!self->has_read_recent) {
        version_list found =
            self->has_key ? read_recent_key(self, memory) : read_recent(self, memory);
        *rows = history_unpack(self->from->owner, &found, self->fields, self->from->system_time_us,
                               memory);
    }
    return true;
}

bool history_probe(history *self, const history_snapshot *from, int64_t system_time_us,
                   const column *keys, const column *valid_times, uint32_t key_rows,
                   const schema *fields, arena *memory, ctable_matches *out, error *err)
{
    (void)err;
    history_snapshot view = from ? *from : history_newest(self);
    history_scan scan = {.from = &view, .key = {keys, self->key_columns.count, 0}};
    const uint32_t *tags = key_tags(scan.key, key_rows, memory);
    version_list all = version_list_of(key_rows, memory);
    out->key_rows = ARENA_ARRAY(memory, uint32_t, key_rows);
    for (uint32_t row = 0; row < key_rows; row++) {
        scan.key.row = row;
        scan.tag = tags[row];
        if (key_has_null(scan.key) || column_is_null(valid_times, row))
            continue;
        scan.window =
            window_of(&view, period_at(valid_times->ints[row]), period_at(system_time_us));
        version_list found = read_recent_key(&scan, memory);
        if (found.count > 0) {
            out->key_rows[all.count] = row;
            all.tuples[all.count] = found.tuples[0];
            all.boxes[all.count++] = found.boxes[0];
        }
    }
    out->rows = history_unpack(self, &all, fields, view.system_time_us, memory);
    return true;
}

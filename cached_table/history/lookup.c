/* Finds the one version that a key has at a point of both axes. */
#include "cached_table/history/versions.h"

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

batch *history_look_up(const history_snapshot *from, key_ref key, uint32_t tag, version_box point,
                       const schema *fields, arena *memory, error *err)
{
    lookup one = lookup_of(from, fields, 1, memory);
    return look_up(&one, key, tag, point, err) ? lookup_rows(&one, memory) : NULL;
}

/* With no `valid_times`, each key is looked up at `time_us`, even one with a NULL. */
static bool look_up_all(const history_snapshot *from, int64_t system_time_us, key_ref key,
                        uint32_t key_rows, const column *valid_times, int64_t time_us,
                        const schema *fields, arena *memory, ctable_matches *out, error *err)
{
    lookup all = lookup_of(from, fields, key_rows, memory);
    const uint32_t *tags = key_tags(key, key_rows, memory);
    out->key_rows = ARENA_ARRAY(memory, uint32_t, key_rows);
    for (; key.row < key_rows; key.row++) {
        if (valid_times && (key_has_null(key) || column_is_null(valid_times, key.row)))
            continue;
        period valid = period_at(valid_times ? valid_times->ints[key.row] : time_us);
        out->key_rows[all.count] = key.row;
        if (!look_up(&all, key, tags[key.row], window_of(from, valid, period_at(system_time_us)),
                     err))
            return false;
    }
    out->rows = lookup_rows(&all, memory);
    return true;
}

bool history_probe(history *self, const history_snapshot *from, int64_t system_time_us,
                   const column *keys, const column *valid_times, uint32_t key_rows,
                   const schema *fields, arena *memory, ctable_matches *out, error *err)
{
    history_snapshot view = from ? *from : history_newest(self);
    return look_up_all(&view, system_time_us, (key_ref){keys, self->key_columns.count, 0}, key_rows,
                       valid_times, 0, fields, memory, out, err);
}

bool history_find(history *self, const batch *rows, int64_t time_us, const schema *fields,
                  arena *memory, ctable_matches *out, error *err)
{
    history_snapshot newest = history_newest(self);
    return look_up_all(&newest, TIME_MAX, history_keys_of(self, rows, memory), rows->rows, NULL,
                       time_us, fields, memory, out, err);
}

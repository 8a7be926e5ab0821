#include "cached_table/history/recent.h"

static slot_pool pool_for(const tuple_format *format)
{
    return slot_pool_of((sizeof(record) + tuple_bytes(format) + 7) / 8 * 8);
}

recent *recent_new(const schema *columns, column_list key)
{
    recent *self = NEW(recent);
    self->format = tuple_format_of(columns);
    self->column_count = columns->count;
    self->key = tuple_key_new(key, &self->format);
    self->records = pool_for(&self->format);
    self->keys = slot_pool_of(sizeof(key_entry));
    self->map = slot_map_new();
    self->stamp = 1;
    self->edges_after_us = TIME_MIN;
    return self;
}

static void list_free(recent *self, record_list *list)
{
    if (list->capacity)
        free(list->outside);
    self->list_bytes -= list->capacity * sizeof(uint32_t);
    *list = (record_list){0};
}

void recent_destroy(recent **destroyed)
{
    recent *self = *destroyed;
    for (uint32_t slot = 0; slot < self->records.end; slot++)
        tuple_release(&self->format, record_tuple(recent_at(self, slot)));
    for (uint32_t slot = 0; slot < self->keys.end; slot++) {
        list_free(self, &recent_key(self, slot)->believed);
        list_free(self, &recent_key(self, slot)->others);
    }
    slot_pool_free(&self->records);
    slot_pool_free(&self->keys);
    slot_map_free(&self->map);
    tuple_key_free(&self->key);
    tuple_format_free(&self->format);
    VECTOR_FREE(self->departed);
    VECTOR_FREE(self->groups);
    VECTOR_FREE(self->leaving);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VECTOR_FREE(self->retired[kind]);
    VECTOR_FREE(self->edges);
    free(self);
    *destroyed = NULL;
}

static void convert(recent *self, tuple_format *format, tuple *draft, const tuple_cell **sources)
{
    slot_pool converted = pool_for(format);
    slot_pool_extend(&converted, self->records.end);
    for (uint32_t slot = 0; slot < self->records.end; slot++) {
        record *old = recent_at(self, slot), *made = slot_pool_at(&converted, slot);
        memset(made, 0, converted.item_bytes);
        memcpy(made, old, sizeof(record) + sizeof(tuple));
        if (record_tuple(old)->is_dead)
            continue;
        VECTOR_EACH (cell, format->cells)
            if (sources[cell->number])
                tuple_copy_cell(draft, cell, record_tuple(old), sources[cell->number]);
        tuple_assign(format, record_tuple(made), true, draft);
        tuple_release(&self->format, record_tuple(old));
    }
    converted.vacant = self->records.vacant;
    self->records.vacant = (slot_list){0};
    slot_pool_free(&self->records);
    self->records = converted;
}

void recent_alter(recent *self, const schema *columns, bool keeps_dropped, arena *scratch)
{
    schema needed = {ARENA_ARRAY(scratch, field, columns->count + self->format.cells.count), 0};
    for (uint32_t i = 0; i < columns->count; i++)
        needed.fields[needed.count++] = columns->fields[i];
    VECTOR_EACH (cell, self->format.cells)
        if (keeps_dropped && schema_find_id(columns, cell->column_id) < 0)
            needed.fields[needed.count++] =
                (field){.id = cell->column_id, .type = TYPE(cell->type)};

    tuple_format format = tuple_format_of(&needed);
    const batch *defaults = batch_conform(batch_new(&(schema){0}, 1, scratch), &needed, scratch);
    tuple *draft = arena_alloc(scratch, tuple_bytes(&format));
    tuples_pack(&format, defaults->columns, needed.count, 0, 1, draft);
    const tuple_cell **sources = ARENA_ARRAY(scratch, const tuple_cell *, needed.count);
    VECTOR_EACH (cell, format.cells) {
        const tuple_cell *old = tuple_format_find(&self->format, cell->column_id, cell->number);
        cell->has_nulls = old ? old->has_nulls : cell->has_nulls;
        sources[cell->number] = old;
    }
    convert(self, &format, draft, sources);
    tuple_format_free(&self->format);
    self->format = format;
    self->column_count = columns->count;
    tuple_key_bind(&self->key, &self->format);
}

size_t recent_bytes(const recent *self)
{
    size_t slots = self->departed.capacity + self->retired[KIND_BELIEVED].capacity +
                   self->retired[KIND_ENDED].capacity;
    return slot_pool_bytes(&self->records) + slot_pool_bytes(&self->keys) +
           slot_map_bytes(&self->map) + self->format.heap_bytes + self->list_bytes +
           slots * sizeof(uint32_t) + self->edges.capacity * sizeof(record_edge);
}

static void list_insert(recent *self, record_list *list, uint32_t at, uint32_t slot)
{
    if (list->count == MAX(list->capacity, COUNT_OF(list->inside))) {
        record_list grown = {list->count, 3 * list->count, {.outside = NULL}};
        grown.outside = memory_alloc(grown.capacity * sizeof slot);
        memcpy(grown.outside, record_list_slots(list), list->count * sizeof slot);
        list_free(self, list);
        self->list_bytes += grown.capacity * sizeof slot;
        *list = grown;
    }
    uint32_t *slots = record_list_slots(list);
    if (at < list->count)
        memmove(slots + at + 1, slots + at, (list->count - at) * sizeof slot);
    slots[at] = slot;
    list->count++;
}

static void list_remove(record_list *list, uint32_t at)
{
    uint32_t *slots = record_list_slots(list);
    memmove(slots + at, slots + at + 1, (--list->count - at) * sizeof *slots);
}

static bool has_key(const recent *self, const tuple *row, key_ref key)
{
    if (!key_has_null(key))
        return tuple_key_matches(&self->key, row, key.columns, key.row);
    for (uint32_t i = 0; i < key.count; i++) {
        value item = tuple_get(row, self->key.cells[i]);
        uint64_t nulls = item.is_null;
        column stored = {.type = key.columns[i].type, .values = &item, .nulls = &nulls};
        if (!column_equal_at(&stored, 0, &key.columns[i], key.row))
            return false;
    }
    return true;
}

uint32_t recent_find_key(const recent *self, key_ref key, uint32_t tag)
{
    slot_search search = slot_map_search(&self->map, tag);
    for (uint32_t key_slot; (key_slot = slot_search_next(&search)) != SLOT_NONE;) {
        key_entry *entry = recent_key(self, key_slot);
        record_list *list = entry->believed.count ? &entry->believed : &entry->others;
        uint32_t newest = record_list_slots(list)[list->count - 1];
        if (has_key(self, record_tuple(recent_at(self, newest)), key))
            return key_slot;
    }
    return SLOT_NONE;
}

uint32_t recent_seek(const recent *self, key_entry *key, int64_t time_us)
{
    const uint32_t *slots = record_list_slots(&key->believed);
    uint32_t low = 0, high = key->believed.count;
    if (high == 0)
        return 0;
    period last = recent_at(self, slots[high - 1])->times.last.valid;
    if (last.from_us <= time_us)
        return high - (time_us < last.to_us);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (recent_at(self, slots[middle])->times.last.valid.to_us > time_us)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool recent_same_values(const recent *self, const tuple *a, const tuple *b)
{
    if (self->format.cells.count == self->column_count)
        return tuples_identical(&self->format, a, b);
    for (uint32_t i = 0; i < self->column_count; i++) {
        const tuple_cell *cell = &self->format.cells.items[i];
        value in_a = tuple_get(a, cell), in_b = tuple_get(b, cell);
        if (in_a.is_null != in_b.is_null ||
            (cell->kind == CELL_STRING
                 ? !string_equal(&in_a.as_string, &in_b.as_string)
                 : memcmp(a->data + cell->offset, b->data + cell->offset, cell->width) != 0))
            return false;
    }
    return true;
}

static void link_record(recent *self, key_entry *key, uint32_t slot, const record_times *times)
{
    if (record_is_believed(times))
        list_insert(self, &key->believed, recent_seek(self, key, times->last.valid.from_us), slot);
    else
        list_insert(self, &key->others, key->others.count, slot);
}

uint32_t recent_add(recent *self, uint32_t *key_slot, uint32_t tag, const tuple *values,
                    const record_times *times)
{
    if (*key_slot == SLOT_NONE) {
        *key_slot = slot_pool_take(&self->keys);
        *recent_key(self, *key_slot) = (key_entry){.tag = tag};
        slot_map_add(&self->map, tag, *key_slot);
    }
    uint32_t slot = slot_pool_take(&self->records);
    if (slot / 64 == self->leaving.count)
        VECTOR_PUSH(self->leaving, 0);
    if (slot / GROUP_SLOTS == self->groups.count)
        VECTOR_PUSH(self->groups, (slot_group){0});
    self->groups.items[slot / GROUP_SLOTS].is_stale = true;
    const slot_list *vacant = &self->records.vacant;
    if (vacant->count >= PREFETCH_RECORDS)
        recent_prefetch(self, vacant->items[vacant->count - PREFETCH_RECORDS]);
    record *added = recent_at(self, slot);
    *added = (record){*times, STAMP_NEVER};
    *record_tuple(added) = (tuple){.stamp = self->stamp, .older = *key_slot};
    tuple_assign(&self->format, record_tuple(added), true, values);
    self->versions += record_versions(times);
    link_record(self, recent_key(self, *key_slot), slot, times);
    recent_schedule(self, slot);
    return slot;
}

void recent_change(recent *self, uint32_t slot, const record_times *times)
{
    record *changed = recent_at(self, slot);
    key_entry *key = recent_key(self, record_tuple(changed)->older);
    if (record_is_believed(&changed->times) != record_is_believed(times)) {
        if (record_is_believed(times)) {
            uint32_t at = key->others.count - 1;
            while (record_list_slots(&key->others)[at] != slot)
                at--;
            list_remove(&key->others, at);
        } else {
            list_remove(&key->believed, recent_seek(self, key, times->last.valid.from_us));
        }
        link_record(self, key, slot, times);
    }
    self->versions = self->versions - record_versions(&changed->times) + record_versions(times);
    changed->times = *times;
    self->groups.items[slot / GROUP_SLOTS].is_stale = true;
    recent_schedule(self, slot);
}

/* Drops the slots of a list that have just become vacant, and moves the records that have just
 * departed to `others`. */
static void tidy_list(recent *self, record_list *list, record_list *others)
{
    uint32_t *slots = record_list_slots(list), kept = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        bool is_leaving = bitmap_get(self->leaving.items, slots[i]);
        if (is_leaving &&
            (self->departed.count == 0 || record_tuple(recent_at(self, slots[i]))->is_dead))
            continue;
        if (is_leaving && others != list)
            list_insert(self, others, others->count, slots[i]);
        else
            slots[kept++] = slots[i];
    }
    list->count = kept;
    if (kept <= COUNT_OF(list->inside) && (kept == 0 || list->capacity > 32)) {
        record_list small = {.count = kept};
        memcpy(small.inside, slots, kept * sizeof *slots);
        list_free(self, list);
        *list = small;
    }
}

static void tidy_key(recent *self, uint32_t key_slot)
{
    key_entry *key = recent_key(self, key_slot);
    if (key->believed.count + key->others.count == 0)
        return;
    tidy_list(self, &key->others, &key->others);
    tidy_list(self, &key->believed, &key->others);
    if (key->believed.count + key->others.count == 0) {
        slot_map_remove(&self->map, key->tag, key_slot);
        slot_pool_give(&self->keys, key_slot);
    }
}

static void free_record(recent *self, uint32_t slot)
{
    tuple *row = record_tuple(recent_at(self, slot));
    tuple_release(&self->format, row);
    row->is_dead = true;
    self->groups.items[slot / GROUP_SLOTS].is_stale = true;
    slot_pool_give(&self->records, slot);
}

/* Notes that the record is leaving, and its key unless that was the last one noted. */
static void note_leaving(recent *self, uint32_t slot, slot_list *key_slots)
{
    uint32_t key_slot = record_tuple(recent_at(self, slot))->older;
    bitmap_set(self->leaving.items, slot);
    if (key_slots->count == 0 || key_slots->items[key_slots->count - 1] != key_slot)
        slot_list_push(key_slots, key_slot);
}

/* Frees the list. */
static void tidy_keys(recent *self, slot_list *key_slots)
{
    for (size_t i = 0; i < key_slots->count; i++) {
        if (i + PREFETCH_RECORDS < key_slots->count) {
            __builtin_prefetch(recent_key(self, key_slots->items[i + PREFETCH_RECORDS]));
            key_entry *soon = recent_key(self, key_slots->items[i + PREFETCH_RECORDS / 2]);
            __builtin_prefetch(record_list_slots(&soon->believed));
        }
        tidy_key(self, key_slots->items[i]);
    }
    VECTOR_FREE(*key_slots);
}

void recent_remove(recent *self, const uint32_t *slots, uint32_t count, uint64_t needed_stamp)
{
    slot_list key_slots = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (i + PREFETCH_RECORDS < count)
            recent_prefetch(self, slots[i + PREFETCH_RECORDS]);
        record *each = recent_at(self, slots[i]);
        self->versions -= record_versions(&each->times);
        each->departed = self->stamp;
        note_leaving(self, slots[i], &key_slots);
        if (record_tuple(each)->stamp > needed_stamp)
            free_record(self, slots[i]);
        else
            slot_list_push(&self->departed, slots[i]);
    }
    tidy_keys(self, &key_slots);
    for (uint32_t i = 0; i < count; i++)
        bitmap_clear(self->leaving.items, slots[i]);
}

void recent_reclaim(recent *self, const uint64_t *stamps, size_t count)
{
    slot_list key_slots = {0};
    size_t kept = 0;
    VECTOR_EACH (slot, self->departed) {
        bool is_needed = false;
        for (size_t i = 0; i < count && !is_needed; i++)
            is_needed = record_is_seen(recent_at(self, *slot), stamps[i]);
        if (is_needed) {
            self->departed.items[kept++] = *slot;
        } else {
            note_leaving(self, *slot, &key_slots);
            free_record(self, *slot);
        }
    }
    self->departed.count = kept;
    tidy_keys(self, &key_slots);
    memset(self->leaving.items, 0, self->leaving.count * sizeof(uint64_t));
}

/* Hash indexes on the newest version of each live row. */
#include "cached_table/table.h"

enum { GROUP_INLINE = 2 };

/* The rows that share a key. A row is added at the end and leaves a hole when it goes, so both take
 * constant time however few keys there are; a look-up puts the list back in order. */
typedef struct {
    union {
        uint32_t few[GROUP_INLINE];
        uint32_t *many;
    };
    uint32_t capacity;
    uint32_t count; /* with the holes; the last entry is never one */
    uint32_t holes;
    uint32_t sorted; /* the entries before this are in order */
} row_group;

typedef struct {
    uint32_t group, place;
} membership;

static row_group *group_at(const ctable_index *self, uint32_t number)
{
    return slot_pool_at(&self->groups, number);
}

static uint32_t *group_slots(row_group *group)
{
    return group->capacity > GROUP_INLINE ? group->many : group->few;
}

static membership *membership_of(const ctable_index *self, uint32_t slot)
{
    return slot_pool_at(&self->memberships, slot);
}

/* A row that has the key of an entry in the map. */
static const tuple *sample_row(const ctable_index *self, uint32_t entry)
{
    if (self->is_unique)
        return table_row(self->table, entry);
    row_group *group = group_at(self, entry);
    return table_row(self->table, group_slots(group)[group->count - 1]);
}

static uint32_t find_entry(const ctable_index *self, const tuple *like, uint32_t tag)
{
    slot_search search = slot_map_search(&self->map, tag);
    uint32_t entry;
    do
        entry = slot_search_next(&search);
    while (entry != SLOT_NONE && !tuple_key_equal(&self->key, sample_row(self, entry), like));
    return entry;
}

static void group_resize(ctable_index *self, row_group *group, uint32_t capacity)
{
    row_group old = *group;
    if (old.capacity > GROUP_INLINE)
        self->list_bytes -= old.capacity * sizeof(uint32_t);
    group->capacity = MAX(capacity, GROUP_INLINE);
    if (capacity <= GROUP_INLINE) {
        memcpy(group->few, group_slots(&old), sizeof group->few);
        free(old.capacity > GROUP_INLINE ? old.many : NULL);
        return;
    }
    self->list_bytes += capacity * sizeof(uint32_t);
    group->many =
        memory_resize(old.capacity > GROUP_INLINE ? old.many : NULL, capacity * sizeof(uint32_t));
    if (old.capacity == GROUP_INLINE)
        memcpy(group->many, old.few, sizeof old.few);
}

static void group_close_holes(ctable_index *self, row_group *group)
{
    uint32_t *slots = group_slots(group), count = 0, sorted = 0;
    for (uint32_t i = 0; i < group->count; i++) {
        if (slots[i] == SLOT_NONE)
            continue;
        sorted += i < group->sorted;
        if (count != i)
            membership_of(self, slots[i])->place = count;
        slots[count++] = slots[i];
    }
    group->count = count;
    group->sorted = sorted;
    group->holes = 0;
}

typedef struct {
    const ctable *table;
    uint64_t stamp;
} row_order;

static int compare_slots(const void *a, const void *b, void *context)
{
    const row_order *order = context;
    uint32_t slot_a = *(const uint32_t *)a, slot_b = *(const uint32_t *)b;
    int result = tuple_key_compare(&order->table->primary->key,
                                   table_row_as_of(order->table, slot_a, order->stamp),
                                   table_row_as_of(order->table, slot_b, order->stamp));
    return result != 0 ? result : (slot_a > slot_b) - (slot_a < slot_b);
}

void table_sort_slots(const ctable *self, uint64_t stamp, uint32_t *slots, size_t count)
{
    qsort_r(slots, count, sizeof *slots, compare_slots, &(row_order){self, stamp});
}

/* Sorts only what was added since the last time, and merges it in from the end. */
static void group_sort(ctable_index *self, row_group *group)
{
    uint32_t *slots = group_slots(group), old = group->sorted, added = group->count - old;
    uint32_t *tail = memcpy(memory_alloc(added * sizeof *tail), slots + old, added * sizeof *tail);
    row_order order = {self->table, STAMP_NEWEST};
    table_sort_slots(self->table, STAMP_NEWEST, tail, added);
    for (; added > 0; added--) {
        uint32_t low = 0;
        for (uint32_t high = old; low < high;) {
            uint32_t middle = low + (high - low) / 2;
            if (compare_slots(&slots[middle], &tail[added - 1], &order) < 0)
                low = middle + 1;
            else
                high = middle;
        }
        memmove(&slots[low + added], &slots[low], (old - low) * sizeof *slots);
        slots[low + added - 1] = tail[added - 1];
        old = low;
    }
    free(tail);
    for (uint32_t i = old; i < group->count; i++)
        membership_of(self, slots[i])->place = i;
    group->sorted = group->count;
}

void table_index_forget_order(ctable_index *self)
{
    for (uint32_t number = 0; number < self->groups.end; number++)
        group_at(self, number)->sorted = 0;
}

void table_index_link(ctable_index *self, uint32_t slot, uint32_t tag)
{
    if (self->is_unique) {
        slot_map_add(&self->map, tag, slot);
        return;
    }
    uint32_t number = find_entry(self, table_row(self->table, slot), tag);
    if (number == SLOT_NONE) {
        number = slot_pool_take(&self->groups);
        *group_at(self, number) = (row_group){.capacity = GROUP_INLINE, .sorted = 1};
        slot_map_add(&self->map, tag, number);
    }
    row_group *group = group_at(self, number);
    if (group->count == group->capacity)
        group_resize(self, group, group->capacity + group->capacity / 2 + 2);
    if (slot >= self->memberships.end)
        slot_pool_extend(&self->memberships, slot + 1);
    *membership_of(self, slot) = (membership){number, group->count};
    group_slots(group)[group->count++] = slot;
}

void table_index_unlink(ctable_index *self, uint32_t slot)
{
    const tuple *row = table_row(self->table, slot);
    if (self->is_unique) {
        slot_map_remove(&self->map, tuple_key_tag(&self->key, row), slot);
        return;
    }
    membership member = *membership_of(self, slot);
    row_group *group = group_at(self, member.group);
    uint32_t *slots = group_slots(group);
    slots[member.place] = SLOT_NONE;
    group->holes++;
    for (; group->count > 0 && slots[group->count - 1] == SLOT_NONE; group->count--)
        group->holes--;
    group->sorted = MIN(group->sorted, group->count);

    if (group->holes > group->count / 2)
        group_close_holes(self, group);
    if (group->capacity > GROUP_INLINE && group->count <= group->capacity / 4)
        group_resize(self, group, 2 * group->count);
    if (group->count == 0) {
        slot_map_remove(&self->map, tuple_key_tag(&self->key, row), member.group);
        slot_pool_give(&self->groups, member.group);
    }
}

uint32_t table_index_find(const ctable_index *self, const tuple *like, uint32_t tag)
{
    uint32_t entry = find_entry(self, like, tag);
    if (self->is_unique || entry == SLOT_NONE)
        return entry;
    row_group *group = group_at(self, entry);
    const uint32_t *slots = group_slots(group);
    for (uint32_t i = group->count; i-- > 0;)
        if (slots[i] != SLOT_NONE &&
            tuples_identical(&self->table->format, table_row(self->table, slots[i]), like))
            return slots[i];
    return slots[group->count - 1];
}

slot_span table_index_rows(ctable_index *self, const column *keys, uint32_t at, uint32_t tag,
                           uint32_t *one)
{
    slot_search search = slot_map_search(&self->map, tag);
    do
        *one = slot_search_next(&search);
    while (*one != SLOT_NONE && !tuple_key_matches(&self->key, sample_row(self, *one), keys, at));
    if (self->is_unique || *one == SLOT_NONE)
        return (slot_span){one, *one != SLOT_NONE};

    row_group *group = group_at(self, *one);
    if (group->holes > 0)
        group_close_holes(self, group);
    if (group->sorted < group->count)
        group_sort(self, group);
    return (slot_span){group_slots(group), group->count};
}

ctable_index *table_index_on(ctable *self, column_list columns)
{
    VECTOR_EACH (index, self->indexes)
        if (column_list_equal((*index)->key.columns, columns))
            return *index;

    ctable_index *index = NEW(ctable_index);
    index->table = self;
    index->key = tuple_key_new(columns, &self->format);
    index->is_unique = !self->definition->is_bag;
    for (uint32_t i = 0; i < self->definition->key.count; i++)
        index->is_unique &= tuple_key_has(&index->key, self->definition->key.ids[i]);
    index->map = slot_map_new();
    index->groups = slot_pool_of(sizeof(row_group));
    index->memberships = slot_pool_of(sizeof(membership));
    for (uint32_t slot = 0; slot < self->rows.end; slot++)
        if (!table_row(self, slot)->is_dead)
            table_index_link(index, slot, tuple_key_tag(&index->key, table_row(self, slot)));
    VECTOR_PUSH(self->indexes, index);
    return index;
}

void table_index_destroy(ctable_index *self)
{
    for (uint32_t number = 0; number < self->groups.end; number++)
        if (group_at(self, number)->capacity > GROUP_INLINE)
            free(group_at(self, number)->many);
    slot_pool_free(&self->groups);
    slot_pool_free(&self->memberships);
    slot_map_free(&self->map);
    tuple_key_free(&self->key);
    free(self);
}

void table_index_collect(ctable_index *self)
{
    if (self->is_declared || self->holders > 0)
        return;
    ctable *table = self->table;
    size_t at = 0;
    while (table->indexes.items[at] != self)
        at++;
    VECTOR_REMOVE(table->indexes, at);
    table_index_destroy(self);
}

size_t table_index_bytes(const ctable_index *self)
{
    return sizeof *self + slot_map_bytes(&self->map) + slot_pool_bytes(&self->groups) +
           slot_pool_bytes(&self->memberships) + self->list_bytes;
}

ctable_index *ctable_index_acquire(ctable *self, column_list columns)
{
    ctable_index *index = table_index_on(self, columns);
    index->holders++;
    self->references++;
    return index;
}

void ctable_index_release(ctable_index **self)
{
    if (!*self)
        return;
    ctable *table = (*self)->table;
    (*self)->holders--;
    table_index_collect(*self);
    table_release(table);
    *self = NULL;
}

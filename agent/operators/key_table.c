/* Open addressing with linear probing, indexed by the top bits of a key's code. */
#include "agent/operators/key_table.h"

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

#define MIN_SLOTS 8
/* Up to this size a table is kept an eighth full at most, since collisions then cost more, in
 * mispredicted branches, than the cache misses that spreading out brings. */
#define SPARSE_SLOTS (1 << 14)
/* From this size a table outgrows the cache, and a batch's slots are fetched ahead. */
#define PREFETCHED_SLOTS (1 << 15)
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* The arrays that every table has. */
enum { ARRAY_CODES, ARRAY_MARKS };

static uint64_t integer_code(int64_t key)
{
    return (uint64_t)key * GOLDEN_RATIO;
}

static int home_shift(const key_table *self)
{
    return 64 - __builtin_ctz(self->slot_count);
}

static uint32_t max_groups(uint32_t slot_count)
{
    return slot_count < SPARSE_SLOTS ? slot_count / 8 : slot_count / 2;
}

static void place(key_table *self, uint64_t code, uint32_t group)
{
    uint32_t at = (uint32_t)(code >> home_shift(self));
    while (self->slots[at].group_plus_one)
        at = (at + 1) & (self->slot_count - 1);
    self->slots[at] = (key_slot){code, group + 1};
}

static void rebuild_slots(key_table *self, uint32_t slot_count)
{
    metered_free(self->keys.meter, self->slots, self->slot_count * sizeof(key_slot));
    self->slots = metered_zeroed(self->keys.meter, slot_count * sizeof(key_slot));
    self->slot_count = slot_count;
    for (uint32_t group = 0; group < self->keys.count; group++)
        if (group != self->null_group)
            place(self, ((uint64_t *)key_table_states(self, ARRAY_CODES))[group], group);
}

static void resize_arrays(key_table *self, uint32_t capacity)
{
    for (state_array *each = self->arrays; each < self->arrays + self->array_count; each++)
        each->states =
            metered_resize(self->keys.meter, each->states, self->capacity * each->state_bytes,
                           capacity * each->state_bytes);
    self->capacity = capacity;
}

void key_table_init(key_table *self, const schema *key_fields, size_t *meter)
{
    *self = (key_table){.null_group = ROW_NONE};
    self->lone_integer =
        key_fields->count == 1 && type_layout(key_fields->fields[0].type.id) == LAYOUT_INT;
    row_store_init(&self->keys, key_fields, meter);
    self->capacity = self->keys.capacity;
    key_table_attach(self, sizeof(uint64_t));
    key_table_attach(self, sizeof(bool));
    rebuild_slots(self, MIN_SLOTS);
}

void key_table_release(key_table *self)
{
    resize_arrays(self, 0);
    metered_free(self->keys.meter, self->arrays, self->array_count * sizeof(state_array));
    metered_free(self->keys.meter, self->slots, self->slot_count * sizeof(key_slot));
    row_store_release(&self->keys);
}

void key_table_expect(key_table *self, uint32_t groups)
{
    uint32_t slot_count = self->slot_count;
    while (groups > max_groups(slot_count))
        slot_count *= 2;
    if (slot_count != self->slot_count)
        rebuild_slots(self, slot_count);
}

uint32_t key_table_attach(key_table *self, size_t state_bytes)
{
    size_t bytes = self->array_count * sizeof(state_array);
    self->arrays =
        metered_resize(self->keys.meter, self->arrays, bytes, bytes + sizeof(state_array));
    self->arrays[self->array_count] =
        (state_array){metered_zeroed(self->keys.meter, self->capacity * state_bytes), state_bytes};
    return self->array_count++;
}

static uint32_t add_group(key_table *self, const column *keys, uint32_t row, uint64_t code)
{
    uint32_t group = self->keys.count;
    if (group >= max_groups(self->slot_count))
        rebuild_slots(self, self->slot_count * 2);
    row_store_append(&self->keys, keys, row);
    if (self->capacity != self->keys.capacity)
        resize_arrays(self, self->keys.capacity);
    ((uint64_t *)key_table_states(self, ARRAY_CODES))[group] = code;
    if (self->lone_integer && column_is_null(keys, row))
        self->null_group = group;
    else
        place(self, code, group);
    return group;
}

/* The finders start at `row` and stop at the first key that has no group. They return its row, or
 * `rows`. An empty slot's group, less one, is ROW_NONE. */
static inline uint32_t find_integer(const key_slot *slots, uint32_t mask, int shift, int64_t key)
{
    uint64_t code = integer_code(key);
    size_t at = code >> shift;
    while (__builtin_expect(slots[at].code != code, 0) && slots[at].group_plus_one)
        at = (at + 1) & mask;
    return slots[at].group_plus_one - 1;
}

VECTORISED static uint32_t find_integers(const key_table *self, const column *key, uint32_t first,
                                         uint32_t rows, uint32_t *restrict groups)
{
    const key_slot *slots = self->slots;
    const int64_t *keys = key->ints;
    uint32_t mask = self->slot_count - 1;
    int shift = home_shift(self);
    size_t row = first;
    if (key->nulls) {
        for (; row < rows; row++) {
            groups[row] = bitmap_get(key->nulls, row) ? self->null_group
                                                      : find_integer(slots, mask, shift, keys[row]);
            if (groups[row] == ROW_NONE)
                break;
        }
        return (uint32_t)row;
    }
    for (; row < rows; row++) {
        groups[row] = find_integer(slots, mask, shift, keys[row]);
        if (groups[row] == ROW_NONE)
            break;
    }
    return (uint32_t)row;
}

static uint32_t find_hashed(const key_table *self, const column *keys, const uint64_t *codes,
                            uint32_t row, uint32_t rows, uint32_t *restrict groups)
{
    int shift = home_shift(self);
    for (; row < rows; row++) {
        size_t at = codes[row] >> shift;
        uint32_t group;
        while ((group = self->slots[at].group_plus_one - 1) != ROW_NONE &&
               !(self->slots[at].code == codes[row] &&
                 rows_equal(keys, row, self->keys.columns, group, self->keys.width, false)))
            at = (at + 1) & (self->slot_count - 1);
        groups[row] = group;
        if (group == ROW_NONE)
            break;
    }
    return row;
}

/* `growing` is the table again if new keys get groups, or else NULL. */
static uint32_t *look_up(const key_table *self, key_table *growing, const column *keys,
                         uint32_t rows, arena *memory)
{
    uint32_t *groups = ARENA_ARRAY(memory, uint32_t, rows);
    if (self->keys.width == 0 || rows == 0) {
        if (growing && rows > 0 && self->keys.count == 0)
            add_group(growing, keys, 0, 0);
        memset(groups, self->keys.count > 0 ? 0 : 0xff, rows * sizeof *groups);
        return groups;
    }
    uint64_t *codes = NULL;
    if (!self->lone_integer) {
        codes = ARENA_ARRAY(memory, uint64_t, rows);
        columns_hash(keys, self->keys.width, rows, codes);
    }
    for (uint32_t row = 0; self->slot_count >= PREFETCHED_SLOTS && row < rows; row++)
        __builtin_prefetch(
            &self->slots[(codes ? codes[row] : integer_code(keys->ints[row])) >> home_shift(self)]);
    for (uint32_t row = 0; row < rows; row++) {
        row = codes ? find_hashed(self, keys, codes, row, rows, groups)
                    : find_integers(self, keys, row, rows, groups);
        if (row < rows && growing)
            groups[row] =
                add_group(growing, keys, row, codes ? codes[row] : integer_code(keys->ints[row]));
    }
    return groups;
}

uint32_t *key_table_resolve(key_table *self, const column *keys, uint32_t rows, arena *memory)
{
    return look_up(self, self, keys, rows, memory);
}

uint32_t *key_table_find(const key_table *self, const column *keys, uint32_t rows, arena *memory)
{
    return look_up(self, NULL, keys, rows, memory);
}

uint32_t *key_table_touched(key_table *self, const uint32_t *groups, uint32_t rows, uint32_t *count,
                            arena *memory)
{
    bool *marks = key_table_states(self, ARRAY_MARKS);
    uint32_t *touched = ARENA_ARRAY(memory, uint32_t, rows);
    uint32_t found = 0;
    for (uint32_t row = 0; row < rows; row++) {
        touched[found] = groups[row];
        found += !marks[groups[row]];
        marks[groups[row]] = true;
    }
    for (uint32_t i = 0; i < found; i++)
        marks[touched[i]] = false;
    *count = found;
    return touched;
}

static uint32_t slot_of(const key_table *self, uint32_t group)
{
    const uint64_t *codes = key_table_states(self, ARRAY_CODES);
    uint32_t at = (uint32_t)(codes[group] >> home_shift(self));
    while (self->slots[at].group_plus_one != group + 1)
        at = (at + 1) & (self->slot_count - 1);
    return at;
}

/* Moves later members of the run back, so that no probe needs a tombstone. */
static void vacate(key_table *self, uint32_t hole)
{
    uint32_t mask = self->slot_count - 1;
    for (uint32_t at = (hole + 1) & mask; self->slots[at].group_plus_one; at = (at + 1) & mask) {
        uint32_t home = (uint32_t)(self->slots[at].code >> home_shift(self));
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            self->slots[hole] = self->slots[at];
            hole = at;
        }
    }
    self->slots[hole] = (key_slot){0};
}

static void remove_group(key_table *self, uint32_t group)
{
    uint32_t last = self->keys.count - 1;
    if (group == self->null_group)
        self->null_group = ROW_NONE;
    else
        vacate(self, slot_of(self, group));
    if (last == self->null_group)
        self->null_group = group;
    else if (last != group)
        self->slots[slot_of(self, last)].group_plus_one = group + 1;

    for (state_array *each = self->arrays; each < self->arrays + self->array_count; each++) {
        char *states = each->states;
        memmove(states + group * each->state_bytes, states + last * each->state_bytes,
                each->state_bytes);
        memset(states + last * each->state_bytes, 0, each->state_bytes);
    }
    row_store_remove(&self->keys, group);
}

static int descending(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left < right) - (left > right);
}

void key_table_remove(key_table *self, uint32_t *groups, uint32_t count)
{
    if (count == 0)
        return;
    /* From the top down, no group that is still to go gets another number. */
    qsort(groups, count, sizeof *groups, descending);
    for (uint32_t i = 0; i < count; i++)
        remove_group(self, groups[i]);

    if (self->capacity != self->keys.capacity)
        resize_arrays(self, self->keys.capacity);
    uint32_t slot_count = self->slot_count;
    while (slot_count > MIN_SLOTS && self->keys.count <= max_groups(slot_count / 2) / 2)
        slot_count /= 2;
    if (slot_count != self->slot_count)
        rebuild_slots(self, slot_count);
}

void key_table_save(const key_table *self, state_writer *out)
{
    columns_save(self->keys.columns, self->keys.width, self->keys.count, out);
}

void key_table_load(key_table *self, state_reader *in, arena *memory)
{
    uint32_t width = self->keys.width;
    column *keys = ARENA_ARRAY(memory, column, width);
    for (uint32_t i = 0; i < width; i++)
        keys[i].type = self->keys.columns[i].type;
    uint32_t rows = columns_load(keys, width, in, memory);
    key_table_resolve(self, keys, width == 0 ? MIN(rows, 1) : rows, memory);
    if (self->keys.count != rows)
        state_reader_fail(in, "an operator's state has a key twice");
}

void key_table_save_words(const key_table *self, uint32_t array, state_writer *out, arena *memory)
{
    const state_array *source = &self->arrays[array];
    column words = column_new(TYPE_BIGINT, self->keys.count, memory);
    for (size_t offset = 0; offset < source->state_bytes; offset += sizeof(int64_t)) {
        for (uint32_t group = 0; group < self->keys.count; group++)
            memcpy(&words.ints[group],
                   (char *)source->states + group * source->state_bytes + offset, sizeof(int64_t));
        columns_save(&words, 1, self->keys.count, out);
    }
}

void key_table_load_words(key_table *self, uint32_t array, state_reader *in, arena *memory)
{
    const state_array *target = &self->arrays[array];
    for (size_t offset = 0; offset < target->state_bytes; offset += sizeof(int64_t)) {
        column words = {.type = TYPE_BIGINT};
        if (columns_load(&words, 1, in, memory) != self->keys.count) {
            state_reader_fail(in, "an operator's state does not have a value for each group");
            return;
        }
        for (uint32_t group = 0; group < self->keys.count; group++)
            memcpy((char *)target->states + group * target->state_bytes + offset,
                   &words.ints[group], sizeof(int64_t));
    }
}

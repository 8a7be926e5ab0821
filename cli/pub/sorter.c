#include "cli/pub/sorter.h"

typedef struct {
    int64_t key; /* settles most comparisons of integers and times without a look at the row */
    uint32_t batch, row;
} entry;

struct sorter {
    const schema *fields;
    uint32_t key;
    size_t max_bytes;
    arena *memory;
    VECTOR(const batch *) batches;
    VECTOR(entry) entries;
    size_t given; /* entries that have gone out */
};

sorter *sorter_new(const schema *fields, uint32_t key, size_t max_bytes)
{
    sorter *self = NEW(sorter);
    *self = (sorter){.fields = fields, .key = key, .max_bytes = max_bytes, .memory = arena_new()};
    return self;
}

void sorter_destroy(sorter **self)
{
    if (!*self)
        return;
    arena_destroy(&(*self)->memory);
    VECTOR_FREE((*self)->batches);
    VECTOR_FREE((*self)->entries);
    free(*self);
    *self = NULL;
}

bool sorter_add(sorter *self, const batch *rows, error *err)
{
    /* Sorting takes a second copy of the entries. */
    if (arena_bytes(self->memory) + 2 * self->entries.count * sizeof(entry) > self->max_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "the rows to sort take more than %zu bytes; raise --sort-memory, or sort "
                         "the input first",
                         self->max_bytes);
    const column *keys = &rows->columns[self->key];
    bool is_integer = type_layout(keys->type) == LAYOUT_INT;
    for (uint32_t row = 0; row < rows->rows; row++) {
        int64_t key = column_is_null(keys, row) ? INT64_MAX : is_integer ? keys->ints[row] : 0;
        VECTOR_PUSH(self->entries, (entry){key, (uint32_t)self->batches.count, row});
    }
    VECTOR_PUSH(self->batches, batch_copy(rows, self->memory));
    return true;
}

static int compare_entries(const void *left, const void *right, void *context)
{
    const sorter *self = context;
    const entry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    int order = column_compare_at(&self->batches.items[a->batch]->columns[self->key], a->row,
                                  &self->batches.items[b->batch]->columns[self->key], b->row);
    if (order != 0)
        return order;
    return (a->batch != b->batch ? a->batch < b->batch : a->row < b->row) ? -1 : 1;
}

/* Returns the bytes of its strings. */
static size_t copy_row(const batch *from, uint32_t row, batch *to, uint32_t capacity, arena *memory)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < to->schema->count; i++) {
        value item = column_get(&from->columns[i], row);
        column_set(&to->columns[i], to->rows, &item, capacity, memory);
        if (!item.is_null && type_layout(to->columns[i].type) == LAYOUT_STRING)
            bytes += item.as_string.size;
    }
    if (from->signs && !to->signs)
        to->signs = arena_zeroed(memory, capacity);
    if (from->signs)
        to->signs[to->rows] = from->signs[row];
    to->rows++;
    return bytes;
}

batch *sorter_next(sorter *self, arena *memory)
{
    if (self->given == self->entries.count)
        return NULL;
    if (self->given == 0)
        qsort_r(self->entries.items, self->entries.count, sizeof(entry), compare_entries, self);
    uint32_t capacity = (uint32_t)MIN(BATCH_ROWS, self->entries.count - self->given);
    batch *rows = batch_new(self->fields, capacity, memory);
    rows->rows = 0;
    for (size_t bytes = 0; rows->rows < capacity && bytes < BATCH_BYTES;) {
        entry next = self->entries.items[self->given++];
        bytes += copy_row(self->batches.items[next.batch], next.row, rows, capacity, memory);
    }
    return rows;
}

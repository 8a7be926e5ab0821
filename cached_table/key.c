#include "cached_table/key.h"

#include "base/value_text.h"

tuple_key tuple_key_new(column_list columns, const tuple_format *format)
{
    size_t room = MAX(columns.count, 1);
    tuple_key result = {.columns = {memory_alloc(room * sizeof(uint32_t)), columns.count},
                        .cells = memory_alloc(room * sizeof(tuple_cell *)),
                        .values = memory_alloc(room * sizeof(value)),
                        .views = memory_alloc(room * sizeof(column))};
    for (uint32_t i = 0; i < columns.count; i++)
        result.columns.ids[i] = columns.ids[i];
    tuple_key_bind(&result, format);
    return result;
}

void tuple_key_free(tuple_key *self)
{
    free(self->columns.ids);
    free(self->cells);
    free(self->values);
    free(self->views);
    *self = (tuple_key){0};
}

void tuple_key_bind(tuple_key *self, const tuple_format *format)
{
    for (uint32_t i = 0; i < self->columns.count; i++) {
        self->cells[i] = tuple_format_find(format, self->columns.ids[i], i);
        ASSERT(self->cells[i]);
    }
}

bool tuple_key_has(const tuple_key *self, uint32_t column_id)
{
    for (uint32_t i = 0; i < self->columns.count; i++)
        if (self->columns.ids[i] == column_id)
            return true;
    return false;
}

VECTORISED static void fold_hashes(const uint64_t *restrict hashes, uint32_t rows,
                                   uint32_t *restrict tags)
{
    for (uint32_t i = 0; i < rows; i++)
        tags[i] = (uint32_t)hashes[i];
}

uint32_t *tuple_key_tags(const tuple_key *self, const column *keys, uint32_t rows, arena *memory)
{
    if (self->columns.count == 0)
        return arena_zeroed(memory, rows * sizeof(uint32_t));
    uint64_t *hashes = ARENA_ARRAY(memory, uint64_t, rows);
    uint32_t *tags = ARENA_ARRAY(memory, uint32_t, rows);
    columns_hash(keys, self->columns.count, rows, hashes);
    fold_hashes(hashes, rows, tags);
    return tags;
}

uint32_t tuple_key_tag(const tuple_key *self, const tuple *row)
{
    uint64_t hash = 0, one_null = 1;
    for (uint32_t i = 0; i < self->columns.count; i++) {
        tuple_read(row, self->cells[i], &self->values[i]);
        self->views[i] = (column){.type = self->cells[i]->type,
                                  .values = &self->values[i],
                                  .nulls = self->values[i].is_null ? &one_null : NULL};
    }
    if (self->columns.count > 0)
        columns_hash(self->views, self->columns.count, 1, &hash);
    return (uint32_t)hash;
}

static int compare_cells(const tuple_cell *cell, const tuple *a, const tuple *b)
{
    if (cell->kind == CELL_INT64 && !cell->has_nulls) {
        int64_t in_a, in_b;
        memcpy(&in_a, a->data + cell->offset, sizeof in_a);
        memcpy(&in_b, b->data + cell->offset, sizeof in_b);
        return (in_a > in_b) - (in_a < in_b);
    }
    value in_a = tuple_get(a, cell), in_b = tuple_get(b, cell);
    if (in_a.is_null || in_b.is_null)
        return in_a.is_null - in_b.is_null;
    return value_compare(cell->type, &in_a, &in_b);
}

static bool cells_equal(const tuple_cell *cell, const tuple *a, const tuple *b)
{
    if (tuple_is_null(a, cell) != tuple_is_null(b, cell))
        return false;
    const uint8_t *in_a = a->data + cell->offset, *in_b = b->data + cell->offset;
    switch (cell->kind) {
    case CELL_INT64:
        return memcmp(in_a, in_b, sizeof(int64_t)) == 0;
    case CELL_INT32:
    case CELL_DATE:
        return memcmp(in_a, in_b, sizeof(int32_t)) == 0;
    case CELL_STRING: {
        string text_a, text_b;
        memcpy(&text_a, in_a, sizeof text_a);
        memcpy(&text_b, in_b, sizeof text_b);
        return string_equal(&text_a, &text_b);
    }
    default:
        return memcmp(in_a, in_b, cell->width) == 0 || compare_cells(cell, a, b) == 0;
    }
}

bool tuple_key_equal(const tuple_key *self, const tuple *a, const tuple *b)
{
    for (uint32_t i = 0; i < self->columns.count; i++)
        if (!cells_equal(self->cells[i], a, b))
            return false;
    return true;
}

int tuple_key_compare(const tuple_key *self, const tuple *a, const tuple *b)
{
    for (uint32_t i = 0; i < self->columns.count; i++) {
        int order = compare_cells(self->cells[i], a, b);
        if (order != 0)
            return order;
    }
    return 0;
}

/* `kind` is the cell's, given apart so that a loop can be compiled for one kind. */
static inline bool cell_matches(cell_kind kind, const tuple_cell *cell, const tuple *row,
                                const column *key, uint32_t at)
{
    if (cell->has_nulls && tuple_is_null(row, cell))
        return false;
    const uint8_t *stored = row->data + cell->offset;
    switch (kind) {
    case CELL_INT64:
        return memcmp(stored, &key->ints[at], sizeof(int64_t)) == 0;
    case CELL_INT32: {
        int32_t number;
        memcpy(&number, stored, sizeof number);
        return number == key->ints[at];
    }
    case CELL_STRING: {
        string text;
        memcpy(&text, stored, sizeof text);
        return string_equal(&text, &key->strings[at]);
    }
    default: {
        value item = tuple_get(row, cell);
        return column_equal_at(&(column){.type = cell->type, .values = &item}, 0, key, at);
    }
    }
}

bool tuple_key_matches(const tuple_key *self, const tuple *row, const column *keys, uint32_t at)
{
    for (uint32_t i = 0; i < self->columns.count; i++)
        if (!cell_matches(self->cells[i]->kind, self->cells[i], row, &keys[i], at))
            return false;
    return true;
}

static inline uint32_t verify_cell(cell_kind kind, tuple_cell cell, const tuple **tuples,
                                   column key, uint32_t first, uint32_t count)
{
    uint32_t differing = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (tuples[i] && !cell_matches(kind, &cell, tuples[i], &key, first + i)) {
            tuples[i] = NULL;
            differing++;
        }
    }
    return differing;
}

uint32_t tuple_key_verify(const tuple_key *self, const tuple **tuples, const column *keys,
                          uint32_t first, uint32_t count)
{
    uint32_t differing = 0;
    for (uint32_t i = 0; i < self->columns.count; i++) {
        tuple_cell cell = *self->cells[i];
        if (cell.kind == CELL_INT64)
            differing += verify_cell(CELL_INT64, cell, tuples, keys[i], first, count);
        else
            differing += verify_cell(cell.kind, cell, tuples, keys[i], first, count);
    }
    return differing;
}

void tuple_key_describe(const tuple_key *self, const tuple *row, const schema *fields, buffer *out)
{
    buffer_append_char(out, '(');
    for (uint32_t i = 0; i < self->columns.count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "", fields->fields[self->cells[i]->number].name);
    buffer_append_string(out, ")=(");
    for (uint32_t i = 0; i < self->columns.count; i++) {
        value item = tuple_get(row, self->cells[i]);
        buffer_append_string(out, i ? ", " : "");
        if (item.is_null)
            buffer_append_string(out, "null");
        else
            value_format(self->cells[i]->type, &item, out);
    }
    buffer_append_char(out, ')');
}

/* Single values of columns, compared and copied without boxing. The common layouts are inline. */
#pragma once

#include "sql/plan/plan.h"

static inline void *cell_at(const column *self, size_t row)
{
    return (char *)self->values + row * type_width(self->type);
}

/* A long string is borrowed. Leaves the NULL bitmap alone. */
static inline void cell_copy(void *to, const void *from, size_t width)
{
    if (width == sizeof(int64_t))
        memcpy(to, from, sizeof(int64_t));
    else if (width == sizeof(string))
        memcpy(to, from, sizeof(string));
    else
        memcpy(to, from, width);
}

/* column_equal_at(). With `exact`, values that print differently differ: 1.0 and 1.00, 0 and -0. */
static inline bool cells_equal(const column *a, uint32_t row_a, const column *b, uint32_t row_b,
                               bool exact)
{
    bool null_a = column_is_null(a, row_a), null_b = column_is_null(b, row_b);
    if (null_a || null_b)
        return null_a && null_b;
    switch (type_layout(a->type)) {
    case LAYOUT_INT:
        return a->ints[row_a] == b->ints[row_b];
    case LAYOUT_STRING:
        return string_equal(&a->strings[row_a], &b->strings[row_b]);
    default:
        return exact ? memcmp(cell_at(a, row_a), cell_at(b, row_b), type_width(a->type)) == 0
                     : column_equal_at(a, row_a, b, row_b);
    }
}

static inline bool rows_equal(const column *a, uint32_t row_a, const column *b, uint32_t row_b,
                              uint32_t width, bool exact)
{
    for (uint32_t i = 0; i < width; i++)
        if (!cells_equal(&a[i], row_a, &b[i], row_b, exact))
            return false;
    return true;
}

static inline int cells_order(const sort_key *key, const column *a, uint32_t row_a, const column *b,
                              uint32_t row_b)
{
    int null_a = column_is_null(a, row_a), null_b = column_is_null(b, row_b);
    if (null_a || null_b)
        return key->nulls_first ? null_b - null_a : null_a - null_b;
    int order = type_layout(a->type) == LAYOUT_INT
                    ? (a->ints[row_a] > b->ints[row_b]) - (a->ints[row_a] < b->ints[row_b])
                    : column_compare_at(a, row_a, b, row_b);
    return key->descending ? -order : order;
}

/* Negative if row a sorts before row b. */
static inline int rows_order(const sort_key_list *order, const column *a, uint32_t row_a,
                             const column *b, uint32_t row_b)
{
    for (size_t i = 0; i < order->count; i++) {
        const sort_key *key = &order->items[i];
        int result = cells_order(key, &a[key->column], row_a, &b[key->column], row_b);
        if (result != 0)
            return result;
    }
    return 0;
}

static inline bool row_has_null(const column *columns, uint32_t width, uint32_t row)
{
    for (uint32_t i = 0; i < width; i++)
        if (column_is_null(&columns[i], row))
            return true;
    return false;
}

/* first, first + 1, ... */
static inline uint32_t *row_numbers(uint32_t first, uint32_t count, arena *memory)
{
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = first + i;
    return rows;
}

/* Makes a row NULL, in a column of `rows` rows that is being built. */
static inline void cell_set_null(column *self, uint32_t row, uint32_t rows, arena *memory)
{
    if (!self->nulls)
        self->nulls = bitmap_new(rows, memory);
    bitmap_set(self->nulls, row);
    memset(cell_at(self, row), 0, type_width(self->type));
}

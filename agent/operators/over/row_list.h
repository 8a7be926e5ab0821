/* A sequence of packed rows, usually in order. All zeros is empty, and it may be moved in memory.
 * One row takes no block, and rows leave the front without moving the rest. */
#pragma once

#include "agent/operators/over/packed_row.h"

typedef struct {
    union {
        packed_row **block;
        packed_row *only; /* while the capacity is 0 */
    };
    uint32_t first, count, capacity;
} row_list;

/* Valid until the list is changed or moved. */
static inline packed_row **row_list_rows(const row_list *self)
{
    return self->capacity ? self->block + self->first : (packed_row **)&self->only;
}

/* Frees the block, and not the rows. */
void row_list_release(row_list *self, const packing *shape);
/* Frees both. */
void row_list_clear(row_list *self, const packing *shape);

void row_list_append(row_list *self, const packing *shape, packed_row *const *rows, uint32_t count);
/* Takes out `count` rows from `at` on, which is near the front or leaves none after them. */
void row_list_cut(row_list *self, const packing *shape, uint32_t at, uint32_t count);
/* Takes out the rows at these rising positions. */
void row_list_remove(row_list *self, const packing *shape, const uint32_t *positions,
                     uint32_t count);

/* These need a list that is in order. */

/* The position of the first row that sorts after `row`, or else that does not sort before it. */
uint32_t row_list_find(const row_list *self, const packing *shape, const packed_row *row,
                       bool after);
void row_list_merge(row_list *self, const packing *shape, packed_row *const *sorted,
                    uint32_t count);

/* Stable, and quick for rows that are nearly in order. */
void packed_sort(const packing *shape, packed_row **rows, size_t count);

/* Finds the cells of CSV text, 64 bytes at a time.
 *
 * A quote opens a cell only at its start, spaces aside; elsewhere in a plain cell it is text. Rows
 * end at LF, CR or both, and empty lines are passed over. */
#pragma once

#include "base/buffer.h"

typedef struct {
    uint32_t first; /* in `starts` */
    uint32_t cells;
} csv_row;

/* All zeros is empty. It is used again for each piece of text. */
typedef struct {
    const char *text;
    VECTOR(uint32_t) starts; /* cell i runs from starts[i] to one before starts[i + 1] */
    VECTOR(csv_row) rows;
    size_t size_bytes; /* of the whole rows, with their line ends */
    bool is_ascii;     /* if so, the rows have no zero byte either */
    bool has_quotes;
    /* What is wrong with the row after the whole ones, if it was reached. */
    bool quote_is_open, text_follows_quote;
} csv_cells;

/* Takes up to `max_rows` whole rows. With `is_last`, the end of the text ends a row. 64 zero bytes
 * must follow the text. */
void csv_split(csv_cells *self, slice text, char delimiter, bool is_last, uint32_t max_rows);
void csv_cells_free(csv_cells *self);

/* As written, with any quotes. */
static inline slice csv_span(const csv_cells *self, uint32_t first, uint32_t cells)
{
    const uint32_t *starts = self->starts.items + first;
    return (slice){self->text + starts[0], starts[cells] - starts[0] - 1};
}

/* If the cell is in quotes, makes it the text inside them and returns true. */
bool csv_unquote(slice *cell, arena *memory);

/* Rows laid out as records of a fixed size, for state that is read a row at a time. A record owns
 * its long strings, and may be moved in memory. One that is all zeros owns nothing. */
#pragma once

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

typedef struct {
    type_id type;
    uint32_t source; /* the column that it is filled from */
    uint32_t offset, bytes;
    bool is_string;
} record_cell;

typedef struct {
    record_cell *cells;
    uint32_t count;
    uint32_t nulls_offset; /* of a byte for each cell */
    uint32_t bytes;        /* a multiple of 8 */
    bool has_strings;
    size_t *meter;
} record_layout;

/* A cell for each of the listed fields, after `header_bytes` that are the caller's. */
record_layout record_layout_new(const schema *fields, const uint32_t *sources, uint32_t count,
                                size_t header_bytes, size_t *meter, arena *lasting);

static inline bool record_is_null(const record_layout *self, const void *record, uint32_t cell)
{
    return ((const char *)record)[self->nulls_offset + cell];
}

static inline const void *record_at(const record_layout *self, const void *record, uint32_t cell)
{
    return (const char *)record + self->cells[cell].offset;
}

/* A long string is borrowed. */
static inline value record_get(const record_layout *self, const void *record, uint32_t cell)
{
    value result = {.is_null = record_is_null(self, record, cell)};
    cell_copy(&result, record_at(self, record, cell), self->cells[cell].bytes);
    return result;
}

/* The record must own nothing. */
void record_fill(const record_layout *self, void *record, const column *columns, uint32_t row);
void record_release(const record_layout *self, void *record);
/* Copies a cell, with its string, into a column of `rows` rows that is being built. */
void record_copy_out(const record_layout *self, const void *record, uint32_t cell, column *target,
                     uint32_t row, uint32_t rows, arena *memory);

/* The cells of the listed records. */
void records_save(const record_layout *self, void *const *records, uint32_t count,
                  state_writer *out, arena *memory);
/* Columns for record_fill(), and their length in *count. */
column *records_load(const record_layout *self, state_reader *in, uint32_t *count, arena *memory);

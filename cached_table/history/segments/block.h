/* Some rows as columns under one checksum, each column encoded and compressed by itself, so that a
 * reader decodes only those that it needs. Does no I/O. See docs/formats.md. */
#pragma once

#include "cached_table/history/record.h"

#define BLOCK_MAX_ROWS 512

/* The first columns of a block of records. Each is predicted well by one before it. */
enum {
    AT_VALID_TO,
    AT_VALID_FROM,
    AT_SYSTEM_FROM,
    AT_FIRST_SYSTEM_FROM,
    AT_FIRST_VALID_TO,
    AT_SYSTEM_TO,
    TIME_COLUMNS
};

static inline record_times times_at(const column *times, uint32_t row)
{
    return (record_times){{{times[AT_VALID_FROM].ints[row], times[AT_VALID_TO].ints[row]},
                           {times[AT_SYSTEM_FROM].ints[row], times[AT_SYSTEM_TO].ints[row]}},
                          times[AT_FIRST_VALID_TO].ints[row],
                          times[AT_FIRST_SYSTEM_FROM].ints[row]};
}

static inline void times_set(column *times, uint32_t row, const record_times *from)
{
    times[AT_VALID_FROM].ints[row] = from->last.valid.from_us;
    times[AT_VALID_TO].ints[row] = from->last.valid.to_us;
    times[AT_SYSTEM_FROM].ints[row] = from->last.system.from_us;
    times[AT_SYSTEM_TO].ints[row] = from->last.system.to_us;
    times[AT_FIRST_VALID_TO].ints[row] = from->first_valid_to_us;
    times[AT_FIRST_SYSTEM_FROM].ints[row] = from->first_system_from_us;
}

/* Appends a block of at least one row that will lie at that offset of its file. Its first
 * TIME_COLUMNS columns are integers without NULLs. `spare` is for its own use. */
void block_encode(const batch *rows, uint64_t offset, buffer *spare, buffer *out);

typedef struct {
    slice bytes;
    const schema *fields; /* only their ids and types count */
    uint32_t rows;
    column *columns; /* those that are not decoded yet have no values */
    arena *memory;
    bool is_malformed; /* a column made no sense, and was given as zeros */
} block;

/* Borrows all of its arguments; the bytes are in an arena. False if they are damaged. */
bool block_open(block *self, slice bytes, uint64_t offset, const schema *fields, arena *memory);
/* Decodes these columns, unless that has been done. */
const column *block_columns(block *self, uint32_t first, uint32_t count);

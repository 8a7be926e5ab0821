/* The last few rows of each partition, from which PREV() reads. */
#pragma once

#include "agent/operators/key_table.h"
#include "agent/operators/patterns/record_layout.h"
#include "sql/plan/special/recognize.h"

typedef struct {
    const recognition *settings;
    key_table *partitions;
    uint32_t array; /* of rings: how many rows have come, then `depth` records */
    uint32_t depth;
    size_t ring_bytes;
    record_layout layout; /* a cell for each operand that has a lag */
    uint32_t *cells;      /* for each lag */
} previous_rows;

/* Only where there are lags. */
void previous_rows_init(previous_rows *self, const recognition *settings, const schema *operands,
                        key_table *partitions, size_t *meter, arena *lasting);
void previous_rows_release(previous_rows *self);

/* Takes in some rows, in order, and fills `lags` with a column for each lag. */
void previous_rows_shift(previous_rows *self, const column *operands, const uint32_t *groups,
                         uint32_t rows, column *lags, arena *memory);

/* After the keys. */
void previous_rows_save(const previous_rows *self, state_writer *out, arena *memory);
void previous_rows_load(previous_rows *self, state_reader *in, arena *memory);

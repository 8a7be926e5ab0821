/* Rows that gather a few at a time, as columns on the heap. Unlike a batch it owns its values. */
#pragma once

#include "base/batch.h"

typedef struct {
    /* All the rows, until the buffer next changes. A column may have a bitmap and no NULL, so hand
     * on only what batch_slice() makes of it. */
    batch all;
    uint32_t capacity;
    arena *strings;
} row_buffer;

typedef struct {
    uint32_t first, end;
} row_range;

/* Borrows the schema. */
row_buffer row_buffer_make(const schema *fields);
void row_buffer_free(row_buffer *self);

/* Copies `count` rows from `first` on, with their signs. Their columns are the buffer's. */
void row_buffer_append(row_buffer *self, const batch *rows, uint32_t first, uint32_t count);
/* The same for the listed rows, none of which is half of an update. */
void row_buffer_gather(row_buffer *self, const batch *rows, const uint32_t *listed, uint32_t count);
/* Keeps the first rows. The memory of long strings is used again only once none is kept. */
void row_buffer_truncate(row_buffer *self, uint32_t rows);
/* What its rows take, without the room that is spare. */
size_t row_buffer_bytes(const row_buffer *self);

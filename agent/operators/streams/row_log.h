/* Rows in the order in which they were added, any of which may be dropped. A row keeps its number,
 * and can be read even when it is dropped, until the log is compacted. */
#pragma once

#include "agent/operators/row_store.h"
#include "topics/state_file.h"

typedef struct {
    row_store rows;
    schema fields;
    bool *dropped;  /* as long as the store's capacity */
    uint32_t first; /* the first row that is kept, or the count of rows */
    uint32_t kept;
} row_log;

/* Borrows the fields. */
void row_log_init(row_log *self, const schema *fields, size_t *meter);
void row_log_release(row_log *self);

/* The listed rows, or the first `count` if the list is NULL. */
void row_log_append(row_log *self, const column *source, const uint32_t *rows, uint32_t count);

static inline void row_log_drop(row_log *self, uint32_t row)
{
    self->dropped[row] = true;
    self->kept--;
    while (self->first < self->rows.count && self->dropped[self->first])
        self->first++;
}

/* Frees the dropped rows if they have come to outweigh the rest, which makes the cost constant for
 * each row. Returns the new number of each kept row, by its old one, or NULL if nothing moved. */
const uint32_t *row_log_compact(row_log *self, arena *memory);

/* A batch of the listed rows that borrows nothing from the log but its fields. */
batch *row_log_take(const row_log *self, const uint32_t *rows, uint32_t count, arena *memory);

/* Only the kept rows. They are loaded into an empty log. */
void row_log_save(const row_log *self, state_writer *out);
void row_log_load(row_log *self, state_reader *in);

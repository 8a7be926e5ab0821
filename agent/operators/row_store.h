/* Rows that an operator keeps, as growable columns that own their strings. */
#pragma once

#include "base/batch.h"

/* Row numbers have 32 bits, and room for them doubles. */
#define MAX_STORED_ROWS (UINT32_C(1) << 30)

typedef struct {
    column *columns; /* may be read; they move when rows are added or removed */
    uint32_t width;
    uint32_t count, capacity;
    size_t *meter;
} row_store;

void row_store_init(row_store *self, const schema *fields, size_t *meter);
void row_store_release(row_store *self);

void row_store_append(row_store *self, const column *source, uint32_t row);
/* The listed rows, or the first `count` if the list is NULL. */
void row_store_append_rows(row_store *self, const column *source, const uint32_t *rows,
                           uint32_t count);
void row_store_replace(row_store *self, uint32_t at, const column *source, uint32_t row);
/* The last row takes its number. */
void row_store_remove(row_store *self, uint32_t at);

/* Fills `out` with a copy of the listed rows that borrows nothing from the store. */
void row_store_take(const row_store *self, const uint32_t *rows, uint32_t count, column *out,
                    arena *memory);

/* Whether `more` rows fit under MAX_STORED_ROWS. */
bool row_store_check_room(const row_store *self, uint32_t more, error *err);

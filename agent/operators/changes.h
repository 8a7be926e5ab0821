/* Turns rows as they were and as they are into inserts, updates and deletes. */
#pragma once

#include "base/batch.h"

typedef struct {
    uint32_t *rows; /* in the old columns for a delete, and in the new ones for an insert */
    uint8_t *signs;
    uint32_t count;
    bool deletes;
} change_list;

/* With room for that many calls of change_list_add(). */
change_list change_list_new(uint32_t capacity, arena *memory);

/* An update if the row was there and is, a delete or an insert if only one, or else nothing. */
static inline void change_list_add(change_list *self, uint32_t row, bool was, bool is)
{
    if (was) {
        self->rows[self->count] = row;
        self->signs[self->count++] = is ? SIGN_UPDATE_OLD : SIGN_DELETE;
        self->deletes = true;
    }
    if (is) {
        self->rows[self->count] = row;
        self->signs[self->count++] = was ? SIGN_UPDATE_NEW : SIGN_INSERT;
    }
}

/* Sets the rows, signs and columns of `out`. Long strings are borrowed. */
void change_list_fill(const change_list *self, const column *before, const column *after,
                      batch *out, arena *memory);

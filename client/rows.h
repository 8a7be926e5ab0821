/* Columns and rows as applications see them. */
#pragma once

#include "client/batches.h"

/* What one frame from an agent may expand to. */
#define MAX_DECODED_BYTES ((size_t)4 << 30)

struct weir_columns {
    const schema *fields;
    const char **types;
};

/* Borrows the schema. */
weir_columns columns_describe(const schema *fields, arena *memory);

struct weir_rows {
    const batch *rows; /* NULL for none */
    bool with_op;
    arena *memory; /* holds the batch, and the text that was asked for */
    buffer text;
};

weir_rows rows_new(bool with_op);
void rows_free(weir_rows *self);
void rows_clear(weir_rows *self);
/* Shows a batch that lives in `self->memory`, without the old halves of its updates. */
void rows_show(weir_rows *self, const batch *rows);

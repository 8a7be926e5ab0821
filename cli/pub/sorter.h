/* Holds rows in memory, and gives them back in the order of one column. Equal rows keep their
 * order, and NULLs come last. */
#pragma once

#include "base/batch.h"

typedef struct sorter sorter;

/* `key` is a position in the schema. Fails to take more than `max_bytes` of rows. */
sorter *sorter_new(const schema *fields, uint32_t key, size_t max_bytes);
void sorter_destroy(sorter **self);

bool sorter_add(sorter *self, const batch *rows, error *err);
/* After the last rows are added: the next of them, or NULL. Strings stay in the sorter. */
batch *sorter_next(sorter *self, arena *memory);

/* Builds one batch from chosen rows of many short-lived ones. */
#pragma once

#include "base/batch.h"

/* Row `rows[i]` of the columns `sources[which[i]]`. Without `which`, all are of the first. */
typedef struct {
    const column *const *sources;
    const uint8_t *which;
    const uint32_t *rows;
    uint32_t count;
} row_picks;

typedef struct {
    batch *rows;
    uint32_t room;
    size_t string_bytes;
    arena *memory;
} gather;

gather gather_of(const schema *fields, uint32_t room, arena *memory);
/* Puts column `from` of the picks after the rows of column `to`, and copies long strings. The
 * caller raises the number of rows once it has filled every column. */
void gather_column(gather *self, uint32_t to, const row_picks *picks, uint32_t from);
/* Appends whole rows, from sources that have the same columns. */
void gather_rows(gather *self, const row_picks *picks);

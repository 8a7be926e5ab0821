/* Gathers rows that PostgreSQL sends as text into a batch. Does no I/O. */
#pragma once

#include "base/batch.h"
#include "replication/postgres/pgoutput.h"

/* The type that holds values of a type that is no domain: text, unless Weir has its like. Lengths
 * and precisions are left to the database, so that widening them there changes nothing here. */
type_id pg_mirrored_type(uint32_t type_oid, int32_t type_modifier);

/* Whether a value of that type holds this text exactly. */
bool pg_text_fits(type_id type, slice text);

/* Splits a line of COPY's text format, with its line end, into exactly `count` cells. Escapes are
 * undone in place. */
bool pg_split_copy_line(char *line, size_t size, pg_cell *cells, size_t count, error *err);

typedef struct row_builder row_builder;

row_builder *row_builder_new(const schema *fields);
void row_builder_destroy(row_builder **self);

/* Takes a cell for each field, and copies what it needs; an unchanged one becomes NULL. Returns -1,
 * or the field whose type cannot hold its value, after which the builder must be cleared. */
int row_builder_add(row_builder *self, const pg_cell *cells, sign row_sign);
uint32_t row_builder_count(const row_builder *self);
/* Until this is true there is room for both halves of an update. */
bool row_builder_is_full(const row_builder *self);
/* The rows so far, which last until the builder is cleared. */
const batch *row_builder_batch(row_builder *self);
void row_builder_clear(row_builder *self);

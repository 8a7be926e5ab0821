/* Definitions back to SQL, for SHOW. */
#pragma once

#include "base/catalog.h"

/* Appends the statements that make the relation and its indexes. It is no system relation. */
void recreate_relation(const relation *definition, const catalog *relations, buffer *out);

/* Appends a window's ROWS or RANGE clause. */
void recreate_extent(const relation *window, buffer *out);
/* Appends what follows DEFAULT, or nothing if the column has none. */
void recreate_default(const field *source, buffer *out);
/* Appends the columns' names, with commas between them. */
void recreate_columns(const relation *owner, column_list columns, buffer *out);
/* Appends what follows TABLE, or nothing if there is no table. */
void recreate_outside_table(const outside_link *link, buffer *out);

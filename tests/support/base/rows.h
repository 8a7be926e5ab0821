/* Schemas, relations and batches from text, and batches back to it. Bad text fails the test.
 *
 * Rows are parted by ";" or a new line, and values by ",". Values are in PostgreSQL's text forms;
 * NULL is a NULL; single quotes protect anything else, with '' for a quote. A row may start with a
 * sign and a space: "+" insert, "-" delete, "<" and ">" the old and new halves of an update.
 *
 *     "1, ann; - 2, 'b, c'; < 3, NULL; > 3, ''"
 */
#pragma once

#include "base/batch.h"
#include "base/relation.h"

/* "id int not null, price numeric(8,2) default 1.5, at timestamptz default now()", with ids from 1.
 */
schema *schema_from_text(const char *columns, arena *memory);

/* With `header.events` set. */
batch *batch_from_text(const schema *fields, const char *rows, arena *memory);
/* As in the example above. Plain inserts have no sign, and quotes appear only where needed. */
const char *batch_to_text(const batch *rows, arena *memory);
/* The same with the rows sorted as text, for results that have no order. */
const char *batch_to_sorted_text(const batch *rows, arena *memory);

/* Owned by agent "a1". `key` is NULL for a stream, and for a CTable names its key columns: "a, b".
 */
relation *relation_from_text(uint64_t id, const char *name, const char *columns, const char *key);
/* The ids of the columns named in "a, b". */
column_list column_list_from_text(const schema *fields, const char *names, arena *memory);

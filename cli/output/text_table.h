/* Aligned columns for people, on standard output. Rows are held until they are drawn, which may
 * happen many times; columns then widen as they must, and never narrow.
 *
 * On a terminal a value may take several lines, and the rules are Unicode's if the locale has it.
 * Anywhere else a row is one line, and the rules are ASCII. */
#pragma once

#include "base/buffer.h"

typedef struct text_table text_table;

text_table *text_table_new(void);
void text_table_destroy(text_table **self);

/* All columns come before the first cell. */
void text_table_add_column(text_table *self, const char *name, bool align_right);
/* Cells go row by row. Control characters are escaped, so that no value can steer a terminal. */
void text_table_add_cell(text_table *self, slice text);
size_t text_table_held_bytes(const text_table *self);

/* Appends the rows that are held, after the heading if that has not been drawn. */
void text_table_draw(text_table *self, buffer *out);
/* Appends them as records instead, with a line for each column. */
void text_table_draw_records(text_table *self, buffer *out);

/* Some cells of a tuple as a key: hashed, compared with other tuples and with columns. NULL equals
 * NULL and comes last. */
#pragma once

#include "cached_table/tuple.h"

typedef struct {
    column_list columns;
    const tuple_cell **cells;
    /* Room to see one tuple's key as columns. */
    value *values;
    column *views;
} tuple_key;

/* Copies the list. */
tuple_key tuple_key_new(column_list columns, const tuple_format *format);
void tuple_key_free(tuple_key *self);
/* Finds the cells again, in a new format. */
void tuple_key_bind(tuple_key *self, const tuple_format *format);
bool tuple_key_has(const tuple_key *self, uint32_t column_id);

/* Equal keys have equal tags, whether they are in columns or in tuples. */
uint32_t *tuple_key_tags(const tuple_key *self, const column *keys, uint32_t rows, arena *memory);
uint32_t tuple_key_tag(const tuple_key *self, const tuple *row);

bool tuple_key_equal(const tuple_key *self, const tuple *a, const tuple *b);
int tuple_key_compare(const tuple_key *self, const tuple *a, const tuple *b);
/* Whether the tuple has the key that is in row `at` of the columns, none of which is NULL there. */
bool tuple_key_matches(const tuple_key *self, const tuple *row, const column *keys, uint32_t at);
/* Which of `count` tuples have the key in their row of the columns, as above. A tuple may be NULL,
 * and each that differs becomes NULL; returns how many did. */
uint32_t tuple_key_verify(const tuple_key *self, const tuple **tuples, const column *keys,
                          uint32_t first, uint32_t count);

/* Appends "(a, b)=(1, x)". */
void tuple_key_describe(const tuple_key *self, const tuple *row, const schema *fields, buffer *out);

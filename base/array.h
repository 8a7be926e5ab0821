/* One-dimensional arrays. An array lies in a column as a string whose bytes sort as the array
 * should, so that comparing, hashing, grouping and sorting need know nothing of it. The empty
 * string is the empty array. */
#pragma once

#include "base/column.h"

/* Adds an element, which may be NULL, to the array that `out` ends with. */
void array_append(buffer *out, type_id element, const value *item);
/* Ends an array that has elements, and whose first subscript may be other than 1. */
void array_end(buffer *out, int32_t first_subscript);

typedef struct {
    type_id element;
    slice rest;
} array_reader;

static inline array_reader array_open(type_id array_type, slice bytes)
{
    return (array_reader){type_element(array_type), bytes};
}

/* False after the last element, and where the bytes are not an array's. The element may borrow from
 * the array or from `memory`. */
bool array_next(array_reader *self, value *item, arena *memory);

typedef struct {
    int64_t first, count; /* the first subscript, and how many elements there are */
    slice elements;       /* their bytes, which can be appended to another array's */
} array_shape;

array_shape array_measure(type_id array_type, slice bytes);
/* A row for each element. */
column array_elements(type_id array_type, array_shape shape, arena *memory);

/* The text forms, which value_parse() and value_format() call: {1,NULL,"a b"}, or 1 2 3 for a
 * vector. */
bool array_parse(type_id array_type, slice text, arena *memory, string *out, error *err);
void array_format(type_id array_type, slice bytes, buffer *out);
void array_format_json(type_id array_type, slice bytes, buffer *out);

/* The values of one column as bytes, for the body of a frame. See docs/formats.md. */
#pragma once

#include "base/column.h"

/* These numbers are stored and sent. */
typedef enum {
    ENCODING_PLAIN = 0,      /* as they lie in memory */
    ENCODING_INTS = 1,       /* packed integers */
    ENCODING_SINGLES = 2,    /* 32-bit floats */
    ENCODING_DECIMALS = 3,   /* packed coefficients, then packed scales */
    ENCODING_STRINGS = 4,    /* packed lengths, then the bytes */
    ENCODING_INTERVALS = 5,  /* packed microseconds, days and months */
    ENCODING_DICTIONARY = 6, /* distinct short strings, then a packed number for each row */
    ENCODING_COUNT
} column_encoding;

/* Room for one integer a row, which one column after another uses. */
typedef int64_t *column_scratch;

/* Appends the values of at least one row. What lies under a NULL is not kept. */
column_encoding column_encode(const column *self, uint32_t rows, column_scratch scratch,
                              buffer *out);

/* Fills in the values of a column that has its type and room for them. Long strings point into
 * `bytes`. False if the bytes are not exactly that many values in that encoding. */
bool column_decode(column *self, uint32_t rows, column_encoding encoding, slice bytes,
                   column_scratch scratch);

/* Whether each value is one that value_parse() could have given for the type. */
bool column_check(const column *self, uint32_t rows, sql_type type, arena *memory, error *err);

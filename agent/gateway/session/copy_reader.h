/* Cuts the data of COPY FROM into rows of cells. Knows no types, and does no I/O. */
#pragma once

#include "sql/parse/ast_copy.h"

#define SQLSTATE_BAD_COPY "22P04"

/* With its zero byte, the start of the binary format. */
#define COPY_SIGNATURE "PGCOPY\n\377\r\n"

typedef struct {
    slice bytes;  /* without quotes and escapes */
    bool is_null; /* in text and CSV, `bytes` is then the NULL option */
} copy_cell;

typedef struct {
    copy_cell *cells;
    uint32_t count; /* at most one more than the columns */
} copy_row;

typedef enum { COPY_ROW, COPY_STARVED, COPY_END, COPY_FAILED } copy_progress;

typedef struct copy_reader copy_reader;

/* `how` must outlive it. */
copy_reader *copy_reader_new(const ast_copy *how, uint32_t columns, size_t max_event_bytes);
void copy_reader_destroy(copy_reader **self);

void copy_reader_feed(copy_reader *self, slice data);
void copy_reader_end(copy_reader *self);

/* The cells are valid until the next call, and their bytes lie in `memory`. COPY_END comes only
 * after copy_reader_end(). */
copy_progress copy_reader_next(copy_reader *self, arena *memory, copy_row *out, error *err);
/* On which the last row or fault starts, from 1. In the binary format each row counts as a line. */
uint64_t copy_reader_line(const copy_reader *self);

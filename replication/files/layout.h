/* What a file sink's options say, and how its rows then look: their columns and their folders. */
#pragma once

#include "base/batch.h"
#include "base/relation.h"

typedef struct {
    const char *name;                                  /* also the files' extension */
    void (*header)(const schema *fields, buffer *out); /* or NULL */
    void (*row)(const batch *rows, uint32_t row, buffer *out);
} file_format;

typedef struct {
    const relation *input;
    const file_format *format;
    column_list partition_by;
    int64_t roll_bytes, roll_us;
    bool escape_formulas;
    /* A file's columns, which are those not in its folder's name; and those with the others too. */
    schema lean, full;
} file_layout;

/* From the sink's options and its input. Borrows nothing but `memory`. */
const file_layout *file_layout_new(const relation *sink, arena *memory, error *err);

/* The input's rows as they are written: with the columns `full`, and one row for each line. */
batch *file_layout_lines(const file_layout *self, const batch *rows, arena *memory);
/* The line that tells a reader of a CTable's changes to forget all earlier ones. */
batch *file_layout_truncation(const file_layout *self, arena *memory);

/* Appends "/name=value" for each partition column. False if a value was too long to be there whole,
 * so that the file needs the columns `full`. */
bool file_layout_folder(const file_layout *self, const batch *lines, uint32_t row, buffer *out);

/* Rows on standard output, in the formats of `weir sql` and `weir sub`. */
#pragma once

#include "base/batch.h"

/* In the order of PRINT_FORMATS. On a terminal, each escapes control characters. */
typedef enum { PRINT_TABLE, PRINT_CSV, PRINT_JSON, PRINT_RECORDS, PRINT_MSGPACK } print_format;

#define PRINT_TEXT_FORMATS "table|csv|json|records"
#define PRINT_FORMATS PRINT_TEXT_FORMATS "|msgpack"

static inline bool print_format_is_aligned(print_format format)
{
    return format == PRINT_TABLE || format == PRINT_RECORDS;
}

typedef enum {
    OUTPUT_WRITTEN,
    OUTPUT_CLOSED, /* the reader has gone, as `head` does, or has pressed Ctrl-C; no failure */
    OUTPUT_FAILED, /* and has been reported */
} output_status;

/* Writes all of it, and empties the buffer. Only on a terminal does a signal cut that short. */
output_status output_write(buffer *bytes);

/* Whether the reader has gone. No write shows that while a topic is quiet, so whoever waits for
 * events asks this often. */
bool output_is_closed(void);
#define OUTPUT_CHECK_MS 500

typedef struct printer printer;

/* Copies the schema. With `with_op`, each row starts with `_op`. */
printer *printer_new(print_format format, const schema *fields, bool with_op);
/* Drops what is not flushed. */
void printer_destroy(printer **self);

/* Adds the first `count` rows. They may be held back, up to a limit, to be written together. */
output_status printer_add(printer *self, const batch *rows, uint32_t count);
output_status printer_flush(printer *self);

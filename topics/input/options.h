/* How input is read. `weir pub` takes the choices as flags, and HTTP as query parameters. */
#pragma once

#include "base/schema.h"
#include "base/time_text.h"

typedef enum { INPUT_DETECT, INPUT_CSV, INPUT_JSON, INPUT_MSGPACK } input_format;

/* What stands before a number's fraction. The other of the two may group its digits. */
typedef enum { DECIMAL_MARK_UNKNOWN, DECIMAL_MARK_POINT, DECIMAL_MARK_COMMA } decimal_mark;

typedef struct {
    const schema *fields;
    size_t max_event_bytes;
    size_t max_input_bytes; /* max_frame_bytes, for what gzip inflates to; 0 for no limit */
    int stop_descriptor;    /* a wait for input fails once this is readable; -1 for none */
    bool allow_deletes;     /* whether `_op` has a meaning */
    bool is_from_query;     /* messages spell a choice as a query parameter, and not as a flag */
    /* Hears, once a file, of each kind of thing that is left out or taken for granted. */
    void (*notice)(void *context, const char *line);
    void *context;

    /* The choices. Zero leaves each to the input. */
    input_format format;
    char delimiter;
    bool no_header;
    char null_text[32];
    decimal_mark decimal;
    date_order date_order;
    int64_t epoch_unit_ns; /* of a bare number as a time */
} input_options;

/* Each choice's identifier, name, argument (NULL if it is on or off) and help. */
#define INPUT_CHOICES(X)                                                                           \
    X(format, "format", "csv|json|msgpack",                                                        \
      "the input's format (default: by extension, else by content)")                               \
    X(delimiter, "delimiter", "CHAR", "between CSV cells, or \"tab\" (default: from the header)")  \
    X(no_header, "no-header", NULL, "the CSV has no header, and has the topic's columns in order") \
    X(null, "null", "TEXT", "a CSV cell that means NULL unless it is quoted, such as NA")          \
    X(decimal, "decimal", "point|comma", "the decimal mark, which says how to read 1,234")         \
    X(date_order, "date-order", "mdy|dmy|ymd", "how to read 01/02/2024")                           \
    X(epoch, "epoch", "s|ms|us|ns", "the unit of times that are bare numbers")

/* Makes the choice of that name, in which dashes and underscores are alike. NULL or empty text
 * turns on one that takes no argument. */
bool input_options_set(input_options *self, const char *name, const char *text, error *err);

/* For a message: "--date-order mdy|dmy|ymd", or "?date_order=mdy|dmy|ymd". */
const char *input_options_spell(const input_options *self, const char *name, arena *memory);
/* For a message about a CSV cell that fits no type: the remedy if it is one such as NA, else "". */
const char *input_options_hint_null(const input_options *self, slice cell, arena *memory);

/* What the readers of the formats share. */
#pragma once

#include "topics/input/input.h"
#include "topics/input/source.h"

/* A reader looks this many times max_event_bytes ahead for the end of an event, so that it can
 * reject a large one whole. Past that it skips to the next line. */
#define LOOK_AHEAD_EVENTS 8

/* Where a name in the input leads, if not to a field. */
enum { TARGET_NONE = -1, TARGET_OP = -2 };

typedef enum {
    NOTICE_TITLE,
    NOTICE_EXTRA,
    NOTICE_MISSING,
    NOTICE_ENCODING,
    NOTICE_EMPTY_ROW,
    NOTICE_REPEATED_HEADER,
} notice_kind;

typedef struct {
    const input_options *options;
    const char *name;
    source *source;
    arena *memory; /* for one part */
    input_part part;
    uint32_t noticed; /* a bit for each notice_kind */
    bool skipping_line;
} reader;

typedef struct {
    void *(*start)(reader *from);
    /* Puts into the part some of the events that are whole in the window, and consumes them. If it
     * consumes nothing, it is called again with more, unless the source has ended. */
    bool (*read)(void *self, error *err);
    void (*finish)(void *self);
} format_reader;

extern const format_reader csv_reader, json_reader, msgpack_reader;

PRINTF_LIKE(3) void reader_notice(reader *self, notice_kind kind, const char *format, ...);
/* `raw` lies in the window. Calls come in the order of the input. */
void reader_reject(reader *self, uint32_t index, slice raw, const char *cause);
const char *reader_too_large(reader *self);
/* Whether to stop waiting for the end of an event that has so many bytes so far. */
bool reader_gives_up(const reader *self, size_t bytes);
/* Rejects the window's first line, of which the end may be yet to come, as the part's only event.
 */
void reader_reject_line(reader *self, const char *cause);

/* The field of that name, or else the only one that differs in case, spaces or punctuation. */
int reader_find_target(const reader *self, slice name);

/* Reads a value as people write it: value_parse(), but with 36.0 for an integer, and with no guess
 * at what is ambiguous. */
bool reader_parse_value(reader *self, sql_type type, slice text, value *out, error *err);
bool reader_parse_op(slice text, uint8_t *row_sign, error *err);
/* Why the row breaks a NOT NULL, or NULL. A delete needs only its key, which the owner checks. */
const char *reader_check_nulls(reader *self, const batch *rows, uint32_t row);

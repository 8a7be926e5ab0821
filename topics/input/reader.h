/* What the readers of the formats share. */
#pragma once

#include <iconv.h>

#include "topics/input/input.h"
#include "topics/input/source.h"
#include "topics/input/spelling.h"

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
    NOTICE_DECIMAL_MARK,
    NOTICE_DATE_ORDER,
    NOTICE_WAITING,
} notice_kind;

typedef enum { SURVEY_NONE, SURVEY_NEAR, SURVEY_FAR } survey_reach;

/* What is known of how a column's numbers or dates are written. See values.h. */
typedef struct {
    readings shown;   /* by values that have only one */
    readings assumed; /* for values that have both */
    bool has_grouped_integer;
    survey_reach surveyed;
} column_habit;

typedef struct format_reader format_reader;

typedef struct {
    const input_options *options;
    const char *name;
    source *source;
    const format_reader *format; /* NULL until the first bytes are seen */
    void *state;                 /* the format's */
    arena *memory;               /* for one part */
    input_part part;
    column_habit *habits; /* borrowed; one for each field */
    survey_reach survey;  /* if this reader is one */
    profile *profile;     /* if not NULL, it gets the values, and the part stays without rows */
    uint32_t noticed;     /* a bit for each notice_kind */
    bool skipping_line;
    iconv_t from_windows_1252; /* NULL until it is needed */
} reader;

struct format_reader {
    /* For a fork, `origin` is the state of the reader that is in the middle of the same window. */
    void *(*start)(reader *from, const void *origin);
    /* Puts into the part some of the events that are whole in the window, and consumes them. If it
     * consumes nothing, it is called again with more, unless the source has ended. */
    bool (*read)(void *self, error *err);
    void (*finish)(void *self);
};

extern const format_reader csv_reader, json_reader, msgpack_reader;

/* Whether input that starts with those bytes of a window is in that format, and not CSV. */
bool json_is_likely(slice start);
bool msgpack_is_likely(slice start);

/* A silent reader of a fork of the source, with no state yet. */
reader reader_fork(reader *self);
void reader_free(reader *self);
/* Starts a new part, and reads into it from the window. It is starved if that came to nothing. */
bool reader_read(reader *self, int64_t now_us, bool *is_starved, error *err);

PRINTF_LIKE(3) void reader_notice(reader *self, notice_kind kind, const char *format, ...);
/* `raw` lies in the window. Calls come in the order of the input. */
void reader_reject(reader *self, uint32_t index, slice raw, const char *cause);
const char *reader_too_large(reader *self);
/* Whether to stop waiting for the end of an event that has so many bytes so far. */
bool reader_gives_up(const reader *self, size_t bytes);
/* Rejects the window's first line, whose end may be yet to come, as the part's only event. */
void reader_reject_line(reader *self, const char *cause);

/* The text as UTF-8. What is not Windows-1252 either stays as it is, to be rejected. */
slice reader_decode_windows_1252(reader *self, slice text);

/* The field of that name; or else the one that names.h would make for it; or else the only one that
 * differs in case, spaces or punctuation. */
int reader_find_target(const reader *self, slice name);

bool reader_parse_op(slice text, uint8_t *row_sign, error *err);
/* Why the row breaks a NOT NULL, or NULL. A delete needs only its key, which the owner checks. */
const char *reader_check_nulls(reader *self, const batch *rows, uint32_t row);

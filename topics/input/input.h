/* Reads a file or standard input as batches, in flat memory. See docs/input.md. */
#pragma once

#include "base/clock.h"
#include "base/time_text.h"
#include "topics/events.h"

typedef enum { INPUT_DETECT, INPUT_CSV, INPUT_JSON, INPUT_MSGPACK } input_format;

typedef struct {
    const schema *fields;
    bool allow_deletes; /* whether `_op` has a meaning */
    size_t max_event_bytes;
    input_format format;
    char delimiter; /* 0 to detect it */
    bool no_header;
    date_order date_order;
    int64_t epoch_unit_ns; /* of a bare number as a time; 0 to reject one */
    int stop_descriptor;   /* a wait for input fails once this is readable; -1 for none */
    /* Hears, once a file, of each kind of thing that is left out or taken for granted. */
    void (*notice)(void *context, const char *line);
    void *context;
} input_options;

/* The events that came together. A rejection's reason names the file and line, and its index counts
 * the rows and the rejections together. */
typedef struct {
    batch *rows;
    rejection_list rejected;
    int64_t now_us; /* what DEFAULT now() gave */
} input_part;

static inline uint32_t input_part_events(const input_part *self)
{
    return self->rows->rows + (uint32_t)self->rejected.count;
}

typedef struct input input;

/* The path "-" is standard input. The path and the options must outlive the reader. */
input *input_open(const char *path, const input_options *options, error *err);
void input_close(input **self);

/* Gives the events that have arrived, and waits only if there are none. A part with none is the
 * end. It is valid until the next call. Fails if the rest of the input cannot be read. */
bool input_next(input *self, clock_source *clock, input_part *out, error *err);

/* Of the file as it is stored. */
uint64_t input_bytes_read(const input *self);

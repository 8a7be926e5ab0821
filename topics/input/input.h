/* Reads a file, standard input or bytes in memory as batches, in flat memory. See docs/input.md. */
#pragma once

#include "base/clock.h"
#include "topics/events.h"
#include "topics/input/options.h"
#include "topics/input/profile.h"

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
/* Reads from memory, and never waits. The name is for messages. All three must outlive it. */
input *input_open_bytes(slice bytes, const char *name, const input_options *options);
void input_close(input **self);

/* Gives the events that have arrived, and waits only if there are none. A part with none is the
 * end. It is valid until the next call. Fails if the rest of the input cannot be read. */
bool input_next(input *self, clock_source *clock, input_part *out, error *err);

/* Reads one part ahead to settle ambiguous values, which input_next() would do all at once. For a
 * caller that must not stall: before input_next(), call it until it returns false. */
bool input_survey(input *self, clock_source *clock);

/* Shows the values to the profile, and leaves them for input_next(). It comes before that, and
 * needs no `fields` in the options. Of a pipe that goes quiet or is very long, it reads only the
 * start. */
bool input_profile(input *self, profile *into, bool *is_whole, error *err);

/* Of the file as it is stored. */
uint64_t input_bytes_read(const input *self);

/* One run of `weir pub`: sends events through a publisher, and tells the user how it goes. */
#pragma once

#include "client/batches.h"
#include "topics/input/input.h"

typedef struct {
    const char *producer;          /* or NULL */
    const int64_t *system_time_us; /* or NULL; only with `atomic` */
    bool atomic;
    double speed; /* 0 for as fast as it goes */
    uint32_t pace_column;
    bool is_sorted;
    uint64_t input_bytes; /* 0 if unknown */
} load_options;

typedef struct load load;

/* Borrows the publisher, which must not have published. */
load *load_start(weir_publisher *publisher, const load_options *options, error *err);
void load_destroy(load **self);

/* Leaves out what the owner holds from an earlier run, and fails if that was other input. */
bool load_send(load *self, input_part events, error *err);
/* For progress: so many more bytes of input are read. */
void load_advance(load *self, uint64_t bytes);
/* After all of the input: commits an atomic load. */
bool load_complete(load *self, error *err);
/* Waits until all that was sent is acknowledged. */
bool load_flush(load *self, error *err);

/* Prints a line on standard error, clear of the progress line. The first argument is a load, or
 * NULL. */
void load_note(void *context, const char *line);
/* Prints what was published, and returns how many rows were rejected. */
int64_t load_summarise(load *self);

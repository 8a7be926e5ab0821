/* The publishers and subscribers of a simulated world. */
#pragma once

#include "cached_table/ctable.h"
#include "tests/support/simulation/world.h"
#include "topics/producer.h"
#include "topics/subscriber.h"

/* Publishes a list of rows in batches of random sizes, at a random pace. */
typedef struct {
    world *home;
    relation *topic;
    producer *sender;
    const batch *rows;
    uint32_t next_row;
    uint32_t transaction_rows; /* each so many are one transaction of several batches; or 0 */
    int64_t max_pause_us;      /* between batches */
    int64_t next_at_us;
} writer;

/* Hears a topic from its start: a stream as text, and a CTable into a table of its own. */
typedef struct {
    world *home;
    relation *topic;
    subscriber *source;
    buffer heard;
    ctable *table;
    uint64_t commit;
    bool is_in_commit;
    /* Unless NULL, says whether the table is one that a reader may see. */
    bool (*is_sound)(const char *rows);
} listener;

/* NULL if the world has failed. */
relation *world_describe(world *self, const char *name);

writer writer_make(world *home, const char *topic, const char *rows, uint32_t transaction_rows,
                   arena *memory);
void writer_end(writer *self);
int64_t writer_step(writer *self);
bool writer_is_done(const writer *self);

listener listener_make(world *home, const char *topic);
void listener_end(listener *self);
int64_t listener_step(listener *self);
/* A stream's events in order, or a table's rows sorted. */
const char *listener_text(listener *self, arena *memory);
/* Runs the world until the listener has all that the topic has now. */
void listener_catch_up(listener *self);

/* One side of a join of streams: rows that can be reached in the order of their times, and by key
 * and time. Rows of one time keep the order in which they came.
 *
 * The first column is the time, which is never NULL, and the keys follow. Rows are only appended,
 * and are dropped by copying the others, so nothing is allocated or freed for a single row. */
#pragma once

#include "agent/operators/key_table.h"

typedef struct {
    int64_t time_us;
    uint32_t row;
} timed_row;

/* The rows of one key, by time. */
typedef struct {
    union {
        timed_row only; /* while `capacity` is 0 */
        timed_row *items;
    };
    uint32_t count, capacity;
} timeline;

typedef struct {
    const schema *fields;
    const uint32_t *originals; /* for each column, the first that is always equal to it */
    uint32_t key_count;
    bool is_indexed; /* or else it has no keys to find */
    size_t *meter;
} timed_shape;

typedef struct {
    timed_shape shape;
    column *columns;
    uint8_t *marks;   /* the owner's, for each row; 0 at first */
    timed_row *queue; /* every row, by time */
    uint32_t count, capacity;
    key_table keys;
    uint32_t timelines; /* the array of them */
    arena *heap;        /* of long strings and timelines; NULL until there are rows */
    size_t heap_bytes;
} timed_rows;

void timed_rows_init(timed_rows *self, timed_shape shape);
void timed_rows_release(timed_rows *self);

/* The total must stay within MAX_STORED_ROWS. A row with a NULL key is on no timeline. */
void timed_rows_add(timed_rows *self, const column *columns, uint32_t count, arena *memory);
/* Keeps only these members of the queue, which are in its order, and numbers them from 0. */
void timed_rows_keep(timed_rows *self, const timed_row *kept, uint32_t count);

/* The queue from position `first` on, with the marks. */
void timed_rows_save(const timed_rows *self, uint32_t first, state_writer *out);
void timed_rows_load(timed_rows *self, state_reader *in);

static inline const timeline *timed_rows_timelines(const timed_rows *self)
{
    return key_table_states(&self->keys, self->timelines);
}

static inline const timed_row *timeline_items(const timeline *self)
{
    return self->capacity ? self->items : &self->only;
}

/* How many of some rows that are in order have a time before `time_us`. */
static inline uint32_t count_before(const timed_row *rows, uint32_t count, int64_t time_us)
{
    if (count == 0 || rows[0].time_us >= time_us)
        return 0;
    if (rows[count - 1].time_us < time_us)
        return count;
    uint32_t before = 0;
    for (; count > 1; count -= count / 2)
        before += rows[before + count / 2].time_us < time_us ? count / 2 : 0;
    return before + 1;
}

/* Rows that wait to be put in order. Of equal rows, the first to come is the first to leave. */
#pragma once

#include "agent/operators/cells.h"
#include "agent/operators/row_store.h"
#include "agent/operators/saved_columns.h"

typedef struct {
    int64_t time_us; /* 0 unless the rows are timed */
    uint32_t row;
} waiting_row;

typedef struct {
    waiting_row *items;
    size_t count, capacity;
} waiting_list;

typedef struct {
    const schema *fields;
    row_store rows;       /* in the order they came, with some that have left */
    uint32_t time_column; /* or ROW_NONE */
    sort_key_list ties;   /* the keys after the time */
    /* Most rows come in order, and queue from `next_in_order`. The others make a binary heap. */
    waiting_list in_order, stragglers;
    size_t next_in_order;
} waiting_rows;

/* If `timed`, the first key is an ascending time that is never NULL. */
void waiting_rows_init(waiting_rows *self, const schema *fields, sort_key_list order, bool timed,
                       size_t *meter);
void waiting_rows_release(waiting_rows *self);

static inline size_t waiting_rows_count(const waiting_rows *self)
{
    return self->in_order.count - self->next_in_order + self->stragglers.count;
}

/* The listed rows, or the first `count` if the list is NULL. */
void waiting_rows_add(waiting_rows *self, const column *source, const uint32_t *rows,
                      uint32_t count);
/* Moves the first rows into `out`, up to BATCH_ROWS of them and none later than `until_us`, and
 * returns how many. */
uint32_t waiting_rows_take(waiting_rows *self, int64_t until_us, column *out, arena *memory);

void waiting_rows_save(const waiting_rows *self, state_writer *out, arena *memory);
void waiting_rows_load(waiting_rows *self, state_reader *in, arena *memory);

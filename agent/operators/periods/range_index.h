/* The right rows of a finite join with ranges, laid out so that each match costs a logarithm.
 *
 * Rows are sorted by key and then by the first range, so those of a key that meet it are a run,
 * found by bisection. A tournament over that order holds, for each span, the row that reaches
 * furthest in the second range, so a span with no match is passed over whole. */
#pragma once

#include "agent/operators/periods/range_values.h"
#include "agent/operators/row_store.h"

typedef struct {
    uint32_t group, row;
} range_entry;

typedef struct {
    range_order orders[MAX_JOIN_RANGES];
    row_store values;     /* for each right row */
    range_entry *entries; /* for those that can match */
    uint32_t count, capacity;
    uint32_t *winners; /* row numbers; node n has children 2n and 2n + 1; NULL until sealed */
    uint32_t leaves;   /* a power of two */
} range_index;

void range_index_init(range_index *self, stage *join);
void range_index_release(range_index *self);

/* Takes the next right rows. One whose group is ROW_NONE matches nothing. */
void range_index_add(range_index *self, stage *join, const batch *rows, const uint32_t *groups);
/* After the last rows, and before a search. It may be called again. */
void range_index_seal(range_index *self);

/* The matches of one left row. */
typedef struct {
    const column *values;
    uint32_t row;
    uint32_t next, end; /* among the entries */
} range_cursor;

range_cursor range_index_search(const range_index *self, uint32_t group, const column *values,
                                uint32_t row);
/* The next right row, or ROW_NONE. */
uint32_t range_index_next(const range_index *self, range_cursor *cursor);

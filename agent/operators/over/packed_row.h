/* Rows that are kept whole, each in one block with its strings, so that they are ordered and moved
 * as pointers. */
#pragma once

#include "sql/plan/plan.h"
#include "topics/state_file.h"

typedef struct {
    /* Stands for the first sort key: the row with the lesser prefix sorts first. */
    uint64_t prefix;
    int64_t tag; /* settles ties, unless the contents do */
    union {      /* the keeper's, as are the flags */
        void *owner;
        int64_t number;
    };
    uint32_t bytes;
    uint32_t flags;
    uint64_t cells[]; /* the NULL bits, the values, then the long strings */
} packed_row;

typedef struct {
    type_id type;
    layout layout;
    uint32_t width, offset; /* in bytes */
    bool repeats;           /* it shares the cell of an earlier field */
} packed_field;

/* Freed rows without long strings, linked by `owner`, so that steady work does not call malloc. */
typedef struct {
    packed_row *first;
    size_t bytes;
} spare_rows;

/* A row has `inputs` cells that never change, and then results, which start as NULL. */
typedef struct {
    packed_field *fields;
    uint32_t inputs, count;
    uint32_t fixed_bytes;
    /* The inputs that repeat no other: those of one word, strings, and the rest. */
    VECTOR(uint32_t) words, strings, others;
    sort_key_list order; /* the keeper sets these two */
    bool ties_by_contents;
    size_t *meter;
    spare_rows *spares;
} packing;

/* Input i always equals input `sources[i]`, which is no later one. */
void packing_init(packing *self, const schema *inputs, const uint32_t *sources,
                  const schema *results, arena *lasting, size_t *meter);
/* After all its rows are freed. */
void packing_release(packing *self);

/* Columns that rows are made from. */
typedef struct {
    const column *columns;
    const uint64_t *prefixes;
    bool may_be_null;
} packed_source;

packed_source packed_source_of(const packing *self, const column *columns, uint32_t rows,
                               arena *memory);

packed_row *packed_new(const packing *self, const packed_source *source, uint32_t row, int64_t tag);
void packed_free(const packing *self, packed_row *row);

static inline void *packed_cell(const packing *self, const packed_row *row, uint32_t index)
{
    return (char *)row->cells + self->fields[index].offset;
}

static inline bool packed_is_null(const packed_row *row, uint32_t index)
{
    return bitmap_get(row->cells, index);
}

static inline int64_t packed_int(const packing *self, const packed_row *row, uint32_t index)
{
    return *(const int64_t *)packed_cell(self, row, index);
}

/* Whether a cell prints as `item` does. */
bool packed_holds(const packing *self, const packed_row *row, uint32_t index, const value *item);
void packed_set_result(const packing *self, packed_row *row, uint32_t index, const value *item);
/* A copy with results of its own, which borrows the long strings of the inputs. */
packed_row *packed_snapshot(const packing *self, const packed_row *row, arena *memory);

int packed_compare_cells(const packing *self, const packed_row *a, const packed_row *b);
/* Zero only if the inputs print alike. */
int packed_compare_contents(const packing *self, const packed_row *a, const packed_row *b);

/* By the sort keys alone. */
static inline int packed_compare_keys(const packing *self, const packed_row *a, const packed_row *b)
{
    if (a->prefix != b->prefix)
        return a->prefix < b->prefix ? -1 : 1;
    return packed_compare_cells(self, a, b);
}

static inline int packed_compare(const packing *self, const packed_row *a, const packed_row *b)
{
    int order = packed_compare_keys(self, a, b);
    if (order != 0)
        return order;
    return self->ties_by_contents ? packed_compare_contents(self, a, b)
                                  : (a->tag > b->tag) - (a->tag < b->tag);
}

/* One cell of each row, borrowing nothing. */
column packed_take(const packing *self, packed_row *const *rows, uint32_t count, uint32_t index,
                   arena *memory);

typedef VECTOR(packed_row *) packed_rows;

/* With their tags and flags. */
void packed_rows_save(const packing *self, packed_rows rows, state_writer *out);
/* The list is in `memory`. The caller frees the rows, even after a failure. */
packed_rows packed_rows_load(const packing *self, state_reader *in, arena *memory);

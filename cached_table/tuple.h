/* A row as a CTable stores it: a header, a bit for each NULL, and the values side by side, each as
 * narrow as its type allows. So a look-up reads one or two cache lines whatever columns it wants.
 *
 * The cell of a NULL is all zeros. A long string lies on the heap, where the versions of a row
 * share it; a tuple that has just been packed borrows its strings instead. */
#pragma once

#include "base/batch.h"
#include "base/relation.h"
#include "cached_table/pool.h"

typedef struct __attribute__((packed, may_alias)) {
    uint64_t stamp : 63; /* of the commit that wrote this version */
    uint64_t is_dead : 1;
    uint32_t older; /* the version before it, if a snapshot or a rollback can need that */
    uint8_t data[];
} tuple;

typedef enum {
    CELL_BOOL,
    CELL_INT16,
    CELL_INT32,
    CELL_DATE, /* 32 bits, whose extremes stand for the infinities */
    CELL_INT64,
    CELL_FLOAT,
    CELL_DOUBLE,
    CELL_DECIMAL,
    CELL_STRING,
    CELL_UUID,
    CELL_INTERVAL,
} cell_kind;

/* Where a column lies in the tuples' data. */
typedef struct {
    uint32_t column_id;
    type_id type;
    cell_kind kind;
    uint32_t number; /* its place in the format, and its NULL bit */
    uint32_t offset, width;
    bool has_nulls; /* false as long as no tuple has had a NULL here */
} tuple_cell;

typedef struct {
    VECTOR(tuple_cell) cells;
    VECTOR(uint32_t) string_offsets;
    uint32_t data_bytes;
    size_t heap_bytes; /* in long strings */
} tuple_format;

/* Only the ids and types of the fields count. */
tuple_format tuple_format_of(const schema *fields);
void tuple_format_free(tuple_format *self);
/* NULL if there is none. It is found soonest if its number is `guess`. */
const tuple_cell *tuple_format_find(const tuple_format *self, uint32_t column_id, uint32_t guess);

static inline uint32_t tuple_bytes(const tuple_format *format)
{
    return sizeof(tuple) + format->data_bytes;
}

static inline tuple *tuple_at(const tuple_format *format, void *array, size_t at)
{
    return (tuple *)((char *)array + at * tuple_bytes(format));
}

static inline bool tuple_is_null(const tuple *self, const tuple_cell *cell)
{
    return self->data[cell->number / 8] >> cell->number % 8 & 1;
}

/* A long string or a uuid is borrowed from the tuple. */
value tuple_get(const tuple *self, const tuple_cell *cell);
/* The same in place. It sets only the bytes that the type has. */
void tuple_read(const tuple *self, const tuple_cell *cell, value *out);
/* Borrows a long string. The cells may be of different formats. */
void tuple_copy_cell(tuple *self, const tuple_cell *cell, const tuple *from,
                     const tuple_cell *from_cell);

/* An array of tuples from some rows of columns, which are those of the first cells. Any further
 * cell is NULL. */
void tuples_pack(tuple_format *format, const column *columns, uint32_t column_count, uint32_t first,
                 uint32_t count, void *tuples);
/* The columns that `fields` names by id, borrowing nothing. */
batch *tuples_unpack(const tuple_format *format, const tuple *const *tuples, uint32_t count,
                     const schema *fields, arena *memory);

/* Whether the values are the same in every way: 2.5 is not 2.50. */
bool tuples_identical(const tuple_format *format, const tuple *a, const tuple *b);

/* Gives a stored tuple the values of another, which may borrow from it. `is_blank` says that it has
 * none to release. */
void tuple_assign(tuple_format *format, tuple *self, bool is_blank, const tuple *from);
/* Copies a stored tuple with its header, and shares its strings. */
void tuple_share(const tuple_format *format, tuple *self, const tuple *from);
/* Lets go of the strings, which leaves the tuple blank. */
void tuple_release(tuple_format *format, tuple *self);
size_t tuple_string_bytes(const tuple_format *format, const tuple *self);

/* The value of a column that a row was not written with: its constant default, or NULL. */
value tuple_missing_value(const field *wanted, arena *memory);

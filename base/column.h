/* A vector of values of one type. A column owns nothing and does not know its length. Once built
 * it is not written again, so batches share columns freely. */
#pragma once

#include "base/type.h"

typedef struct {
    type_id type;
    union {
        void *values;
        uint8_t *bools;
        int64_t *ints;
        double *floats;
        decimal *decimals;
        string *strings;
        interval *intervals;
    };
    /* A set bit is a NULL; the pointer is NULL when there are none. Under a NULL lies some valid
     * value of the layout, so that kernels need not branch. Bits past the last row are clear. */
    uint64_t *nulls;
} column;

static inline size_t bitmap_words(size_t bits)
{
    return (bits + 63) / 64;
}

static inline bool bitmap_get(const uint64_t *bitmap, size_t at)
{
    return bitmap[at / 64] >> at % 64 & 1;
}

static inline void bitmap_set(uint64_t *bitmap, size_t at)
{
    bitmap[at / 64] |= UINT64_C(1) << at % 64;
}

static inline void bitmap_clear(uint64_t *bitmap, size_t at)
{
    bitmap[at / 64] &= ~(UINT64_C(1) << at % 64);
}

/* All clear. */
uint64_t *bitmap_new(size_t bits, arena *memory);

static inline bool column_is_null(const column *self, size_t row)
{
    return self->nulls && bitmap_get(self->nulls, row);
}

/* Room for `rows` values, not initialised, with no NULLs. */
static inline column column_new(type_id type, uint32_t rows, arena *memory)
{
    return (column){.type = type, .values = arena_alloc(memory, rows * type_width(type))};
}

/* column_init() and column_read() fill a struct where it lies. One that is returned gets copied in
 * wide loads, which wait for the narrow stores that made it: for one row, that is most of the cost.
 */
static inline void column_init(column *self, type_id type, uint32_t rows, arena *memory)
{
    self->type = type;
    self->values = arena_alloc(memory, rows * type_width(type));
    self->nulls = NULL;
}

column column_repeat(type_id type, const value *item, uint32_t rows, arena *memory);

/* For column_get(), which has the commonest width inline. */
value column_get_any(const column *self, uint32_t row);

static inline value column_get(const column *self, uint32_t row)
{
    if (type_width(self->type) != sizeof(int64_t))
        return column_get_any(self, row);
    value result = {.as_decimal = {0}, .is_null = column_is_null(self, row)};
    memcpy(&result.as_int, (const char *)self->values + row * sizeof(int64_t), sizeof(int64_t));
    return result;
}

static inline void column_read(const column *self, uint32_t row, value *out)
{
    if (type_width(self->type) != sizeof(int64_t)) {
        *out = column_get_any(self, row);
        return;
    }
    out->as_decimal = (decimal){0};
    memcpy(&out->as_int, (const char *)self->values + row * sizeof(int64_t), sizeof(int64_t));
    out->is_null = column_is_null(self, row);
}

/* For building a column of `rows` rows. A long string is borrowed, not copied. */
void column_set(column *self, uint32_t row, const value *item, uint32_t rows, arena *memory);

/* In a list of rows to take: a NULL, as an outer join makes. */
#define ROW_NONE UINT32_MAX

/* The listed rows, in that order. Long strings stay where they are. */
column column_take(const column *self, const uint32_t *rows, uint32_t count, arena *memory);
/* The same, where the list may hold ROW_NONE. */
column column_take_or_null(const column *self, const uint32_t *rows, uint32_t count, arena *memory);
/* Shares the values. */
column column_slice(const column *self, uint32_t first, uint32_t count, arena *memory);
/* A copy that borrows nothing. */
column column_copy(const column *self, uint32_t rows, arena *memory);
/* Gives the strings copies of the bytes that they borrow. */
void strings_own(string *strings, uint32_t rows, arena *memory);

/* Both treat NULL as a value: equal to itself and greater than all others. */
bool column_equal_at(const column *a, uint32_t row_a, const column *b, uint32_t row_b);
int column_compare_at(const column *a, uint32_t row_a, const column *b, uint32_t row_b);

/* One hash a row over `count` columns, with all 64 bits mixed. Rows that column_equal_at() finds
 * equal hash alike, whatever the types within a layout. Hashes are never stored. */
void columns_hash(const column *columns, uint32_t count, uint32_t rows, uint64_t *hashes);

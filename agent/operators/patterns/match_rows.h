/* The rows that a partition holds for a match, and the references that read them. */
#pragma once

#include "agent/operators/patterns/record_layout.h"
#include "sql/plan/special/recognize.h"

/* What a reference has gathered from the rows of a match up to one of them. It starts as zeros. */
typedef struct {
    uint32_t count;
    uint32_t row; /* the one that it picks, if `count` says that there is one */
    bool overflowed;
    union {
        decimal exact;
        double approximate;
        interval span;
    };
} tally;

/* The header of a record. The tallies of the conditions follow it, and then the wide row without
 * its keys. */
typedef struct {
    int64_t time_us;
    int64_t number;            /* among the rows of all partitions */
    uint64_t tried;            /* the memos of the branches that have been taken before this row */
    variable_set fits, failed; /* by the terms that read only this row */
    uint8_t variable;          /* that it is mapped to, for now */
    bool reported;
} match_row;

/* Rows from the first of a match. */
typedef struct {
    const recognition *settings;
    const record_layout *layout;
    char *records;
    int64_t match_number;
} match_rows;

static inline match_row *match_row_at(const match_rows *self, uint32_t at)
{
    return (match_row *)(self->records + (size_t)at * self->layout->bytes);
}

static inline tally *match_row_tallies(match_row *self)
{
    return (tally *)(self + 1);
}

static inline bool match_row_is_of(const match_row *self, variable_set variables)
{
    return variables >> self->variable & 1;
}

/* Adds the row `at` to what the reference has gathered from those before it. */
void tally_add(tally *self, const match_reference *reference, const match_rows *rows, uint32_t at);
/* The reference's value, given the tally of all the rows, and with LAST's offset applied. It
 * borrows from the rows. */
bool tally_result(const tally *self, const match_reference *reference, const match_rows *rows,
                  value *out, error *err);
/* A column of the wide row. */
static inline value match_rows_get(const match_rows *self, uint32_t at, uint32_t index)
{
    return record_get(self->layout, match_row_at(self, at), index - self->settings->key_count);
}
/* The value over the first `length` rows. */
bool match_rows_measure(const match_rows *self, const match_reference *reference, uint32_t length,
                        value *out, error *err);

/* Edits: rows of a timeline's schema, and the periods that a table's options give them. */
#pragma once

#include "base/batch.h"
#include "base/period.h"
#include "base/relation.h"

typedef struct {
    const column *from, *to;
} period_columns;

period_columns edits_periods(const batch *edits);

static inline period edits_period(period_columns periods, uint32_t row, int64_t system_time_us)
{
    return (period){column_is_null(periods.from, row) ? system_time_us : periods.from->ints[row],
                    column_is_null(periods.to, row) ? TIME_MAX : periods.to->ints[row]};
}

/* From rows of the table or of its timeline. Where a row has no _valid_from or _valid_to, the
 * options valid_from, valid_to and valid_for give them. */
batch *edits_from_rows(const relation *timeline, const batch *rows, int64_t system_time_us,
                       arena *memory);
/* From rows of the table, all of which get that period. */
batch *edits_during(const relation *timeline, const batch *rows, period valid, arena *memory);
/* For edit_rules. */
bool edits_end_at_next(const relation *timeline);
/* Fails for a period that is empty or runs backwards. */
bool edits_check_period(period valid, error *err);

/* The table's key: as fields, and as columns of rows that have it. */
schema *edits_key_fields(const relation *table, arena *memory);
const column *edits_keys(const relation *table, const batch *rows, arena *memory);
bool edits_share_key(const column *keys, uint32_t key_count, uint32_t row, uint32_t other_row);

/* The rules that a topic has for rows, beyond their types. */
#pragma once

#include "base/batch.h"
#include "base/limits.h"
#include "base/relation.h"

/* NULL if every row may go in. Otherwise there is an entry for each row, which is NULL or says why
 * it may not: a NULL where none is allowed, an event time past max_future, or too many bytes. */
const error **validate_rows(const relation *target, const batch *rows, const limits *bounds,
                            int64_t now_us, arena *memory);
/* Adds to `faults`, which may be NULL, the rows whose period is empty (edits_from_rows()). */
const error **validate_periods(const relation *timeline, const batch *rows, int64_t system_time_us,
                               const error **faults, arena *memory);
/* Whether there is any among these, which may be NULL. The first becomes the error. */
bool first_fault(const error **faults, uint32_t rows, error *err);

/* Finds the valid times at which revisions change what a query can see. Does no I/O. */
#pragma once

#include "base/batch.h"
#include "base/span_set.h"

/* Adds them to `touched`, for a batch in a timeline's schema. A read of some period can give
 * another answer only if that period overlaps the set.
 *
 * A write ends whole versions and puts their remainders back. Unless the query `reads_periods`,
 * those cancel, and leave at most a seam where one row has become two, or two have become one. */
void touches_add(span_set *touched, const batch *revisions, bool reads_periods, arena *memory);

/* Which intervals of a rhythm its facts call for. */
#pragma once

#include "base/batch.h"
#include "base/rhythm.h"
#include "base/span_set.h"

/* What the versions of the inputs say about where intervals lie. */
typedef struct {
    span_set edges;        /* the intervals in which one starts or ends */
    int64_t open_versions; /* how many have no end; in a round, how many more */
} extent;

/* _valid_from and _valid_to. */
schema extent_fields(arena *memory);
/* Takes in the versions of a batch that has those. */
void extent_add(extent *self, const rhythm *beat, const ruler *marks, const batch *versions);
/* Makes the edges all the intervals that a view has at that time: with those between them, and up
 * to the present if a version is open. */
void extent_complete(extent *self, const rhythm *beat, const ruler *marks, int64_t present_us);

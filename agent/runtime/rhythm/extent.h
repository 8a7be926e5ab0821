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

/* Takes in the versions of a batch that has _valid_from and _valid_to. */
void extent_add(extent *self, const rhythm *beat, const ruler *marks, const batch *versions);

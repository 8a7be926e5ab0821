/* Works out which columns tell the rows of a plan apart. */
#pragma once

#include "sql/plan/plan.h"

/* Columns that settle each other, such as the two sides of a join's equality, share a label. No
 * two rows agree in all of the `parts`, though a part may be in no column of the output. */
typedef struct {
    uint32_t *labels; /* for each column */
    uint32_t width;
    bool exists;
    VECTOR(uint32_t) parts; /* labels */
} row_key;

row_key key_of_plan(const plan *source, arena *memory);

/* The first column with that label, among those `allowed` or among all if that is NULL; or -1. */
int key_find_part(const row_key *self, uint32_t label, const bool *allowed);
/* Whether there is a key, and those columns hold all of it. */
bool key_is_within(const row_key *self, const bool *allowed);

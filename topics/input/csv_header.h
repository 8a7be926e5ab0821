/* Finds a CSV file's delimiter and header, and which column each cell belongs to. */
#pragma once

#include "topics/input/csv_split.h"
#include "topics/input/reader.h"

typedef struct {
    char delimiter;
    bool is_spaced;      /* in the header, a space follows each delimiter */
    VECTOR(int) targets; /* for each cell of a row: a field, TARGET_NONE or TARGET_OP */
    buffer header;       /* as written; empty with --no-header */
} csv_layout;

/* Consumes all up to the first row of data. Leaves `out` without targets if that takes more input.
 * `cells` is scratch space. */
bool csv_find_layout(reader *from, csv_cells *cells, csv_layout *out, error *err);

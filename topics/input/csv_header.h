/* Finds a CSV file's delimiter and header, and which column each cell belongs to. */
#pragma once

#include "topics/input/csv_split.h"
#include "topics/input/reader.h"

typedef struct {
    char delimiter;
    bool is_spaced; /* in the header, a space follows each delimiter */
    VECTOR(int)
    targets; /* for each cell of a row: a field, TARGET_NONE or TARGET_OP; or a profile's key */
    buffer header; /* as written; empty with --no-header */
} csv_layout;

/* Consumes all up to the first row of data. Leaves `out` without targets if that takes more input.
 * `cells` is scratch space. */
bool csv_find_layout(reader *from, csv_cells *cells, csv_layout *out, error *err);
/* The same with no columns to look for, by the shape of the rows. Gives the header to the profile.
 */
bool csv_guess_layout(reader *from, csv_cells *cells, csv_layout *out, error *err);

/* What those two share. Offsets are in the window. */

#define MAX_TITLE_ROWS 30
#define USUAL_DELIMITERS ",;\t|"

/* Splits the one row at that offset. False if it is not whole, or is malformed. */
bool csv_split_row(reader *from, csv_cells *cells, size_t at, char delimiter);
/* Where the line after that offset starts, or 0 if it has not come. */
size_t csv_next_line(const reader *from, size_t at);
/* Excel's "sep=;", in quotes or not. Returns where the line after it starts, or 0. */
size_t csv_read_sep_line(const reader *from, char *delimiter);
/* The text of a cell of the row that is split. */
slice csv_cell_name(reader *from, const csv_cells *cells, uint32_t cell);
/* Those of all its cells, but with column_3 for an empty one, and a_2 for a second a. */
slice *csv_distinct_names(reader *from, const csv_cells *cells);
/* Takes the row that is split as the header. */
void csv_keep_header(const csv_cells *cells, csv_layout *out);

/* Turns a column of CSV cells into values, as long as they are written in the usual way. */
#pragma once

#include "base/column.h"
#include "topics/input/csv_split.h"
#include "topics/input/options.h"

/* Converts cell number `cell` of each row, from `row` on. Returns the first row that it leaves to
 * values_parse(), or the number of rows. Both give the same value wherever this gives one. Without
 * a mark, it leaves every number that has a fraction. */
uint32_t csv_convert(const csv_cells *cells, uint32_t cell, sql_type type, decimal_mark mark,
                     uint32_t row, column *out);

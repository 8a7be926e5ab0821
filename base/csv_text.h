/* Rows as lines of CSV, exactly as PostgreSQL's COPY writes and reads them. */
#pragma once

#include "base/batch.h"

/* Both append one line, with its end. */
void csv_format_header(const schema *fields, buffer *out);
void csv_format_row(const batch *rows, uint32_t row, buffer *out);

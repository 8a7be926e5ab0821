/* The syntax tree of COPY. Its options are checked against each other, and have their defaults. */
#pragma once

#include "sql/parse/ast.h"

typedef enum { COPY_TEXT, COPY_CSV, COPY_BINARY } copy_format;
typedef enum { COPY_NO_HEADER, COPY_HEADER, COPY_HEADER_MATCH } copy_header;

/* The columns that an option applies to. */
typedef struct {
    bool all;
    identifier_list names;
} copy_columns;

struct ast_copy {
    identifier target; /* absent in COPY (query) */
    identifier_list columns;
    statement *query; /* the SELECT that gives the rows of COPY TO; NULL for COPY FROM */

    copy_format format;
    copy_header header;
    char delimiter, quote, escape;
    slice null_text;
    copy_columns force_quote, force_not_null, force_null;
};

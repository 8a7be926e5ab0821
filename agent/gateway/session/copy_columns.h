/* Finds the columns that an option of COPY names. */
#pragma once

#include "base/schema.h"
#include "sql/parse/ast_copy.h"

/* For each of the copied fields, whether `chosen` has it. `option` is for the error. */
bool *copy_columns_mark(copy_columns chosen, const char *option, const schema *copied,
                        arena *memory, error *err);

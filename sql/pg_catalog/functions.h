/* The functions that tools call beside the catalogs, such as format_type() and pg_get_indexdef().
 * A call answers from the inventory it was bound to. */
#pragma once

#include "sql/expr/expr.h"
#include "sql/pg_catalog/inventory.h"

bool catalog_function_is_known(const char *name);
const expr *catalog_function_call(inventory *objects, const char *name, const expr *const *args,
                                  uint32_t count, error *err);

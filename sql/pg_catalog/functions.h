/* The functions that tools call beside the catalogs, such as format_type() and pg_get_indexdef(),
 * and the casts between oids and their names. A call answers from the inventory it was bound to. */
#pragma once

#include "sql/expr/expr.h"
#include "sql/pg_catalog/inventory.h"

bool catalog_function_is_known(const char *name);
const expr *catalog_function_call(inventory *objects, const char *name, const expr *const *args,
                                  uint32_t count, error *err);

/* Whether the cast is from text to a type such as regclass, or back. */
bool catalog_cast_applies(type_id from, type_id to);
/* Such a cast. Its result is text, whichever text type is asked for. */
const expr *catalog_cast(inventory *objects, const expr *item, type_id to, error *err);

/* The names of oids: what regclass, regtype, regnamespace, regproc and regrole are written as. */
#pragma once

#include "sql/expr/expr.h"
#include "sql/pg_catalog/inventory.h"

#define SQLSTATE_BAD_NAME "42602"

/* Reads a name as SQL would, or an oid's digits. */
bool reference_parse(inventory *objects, type_id kind, slice text, arena *memory, int64_t *oid,
                     error *err);
/* With its schema if it takes that to be found. An oid that names nothing gives its digits. */
const char *reference_format(inventory *objects, type_id kind, int64_t oid, arena *memory);

/* Whether the cast is from text to a type such as regclass or back, or between arrays of those. */
bool reference_cast_applies(type_id from, type_id to);
/* Such a cast. Names come as text or text[], whichever text type is asked for. */
const expr *reference_cast(inventory *objects, const expr *item, type_id to, error *err);

/* The names of oids: what regclass, regtype, regnamespace, regproc and regrole are written as. */
#pragma once

#include "sql/pg_catalog/inventory.h"

#define SQLSTATE_BAD_NAME "42602"

/* Reads a name as SQL would, or an oid's digits. */
bool reference_parse(inventory *objects, type_id kind, slice text, arena *memory, int64_t *oid,
                     error *err);
/* With its schema if it takes that to be found. An oid that names nothing gives its digits. */
const char *reference_format(inventory *objects, type_id kind, int64_t oid, arena *memory);

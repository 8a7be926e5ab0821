/* The routines of one version of the catalog, each planned when it is first wanted. Does no I/O. */
#pragma once

#include "sql/procedure/routine.h"

typedef struct library library;

/* Keeps a copy of the catalog. Its routines use the first shard of each sharded relation. */
library *library_new(const catalog *relations);
/* The same with the shards that a partition has, if any. */
library *library_new_for(const catalog *relations, const char *partition_name);
void library_destroy(library **self);
const catalog *library_catalog(const library *self);

/* A procedure or a trigger of that catalog, which lasts as long as the library. The position of an
 * error counts within the routine's `statement`. */
routine *library_plan(library *self, const relation *definition, error *err);

/* A client's CALL or DO, as a routine in `memory` that borrows from the library. For CALL its
 * result is the procedure's. */
routine *library_plan_call(library *self, const statement *call, parameters given, arena *memory,
                           error *err);

/* The tree of a routine's `statement`. */
const ast_ddl *routine_parse(const relation *definition, arena *memory, error *err);
/* The dataflow that names the trigger, or NULL. */
const relation *dataflow_of(const catalog *relations, const relation *trigger);

/* Binds a routine's plan to one shard of each sharded relation, so that it cannot miss rows of the
 * others. Every read must give the shard key. Where the variables alone do so, that is a *guard*,
 * which is checked before the statement runs. A join on the shard key needs no check, and any other
 * look-up checks each of its rows. */
#pragma once

#include "sql/procedure/routine.h"

/* Shard `number` of a sharded relation, or its first if it has too few. Any other is itself. */
const relation *confine_relation(const catalog *relations, const relation *subject,
                                 uint32_t number);

/* For a statement that has just been planned. Fails if it could need any shard. */
bool confine_sql(routine_sql *sql, const catalog *relations, uint32_t number, arena *memory,
                 error *err);

/* The shard key of the one row that a plain INSERT or UPSERT adds to a shard, if the variables give
 * it; or else none. */
expr_list confine_inserted_key(const routine_sql *sql, arena *memory);

/* Fails if the variables now lead the statement to another shard. */
bool confine_check_guards(const routine_sql *sql, arena *memory, error *err);

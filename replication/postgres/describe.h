/* Asks the database's catalogs about the table of a mirror. One statement does it, so the answer is
 * of one moment, and it takes no lock on the table. */
#pragma once

#include "replication/postgres/description.h"
#include "replication/postgres/upstream.h"

/* Once for each connection. */
bool pg_describe_prepare(pg_connection *connection, error *err);
/* A table that is missing or unfit has a description too, with a `problem`. */
pg_description *pg_describe(pg_connection *connection, const pg_names *names,
                            const relation *mirror, error *err);

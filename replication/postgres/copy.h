/* Copies some tables as they are in the snapshot of a new slot, a little at a time. The snapshot
 * has exactly the transactions whose commit records start before the slot's position. */
#pragma once

#include "replication/postgres/table.h"
#include "replication/postgres/upstream.h"

typedef struct pg_copy pg_copy;
typedef VECTOR(pg_table *) pg_tables;

/* The tables are borrowed, and each has a recent `latest`, which the copy replaces with that of the
 * snapshot. With `makes_slot` the slot is the source's own; otherwise it is a temporary one. */
pg_copy *pg_copy_start(connector *source, const pg_names *names, const pg_tables *tables,
                       bool makes_slot, error *err);
void pg_copy_destroy(pg_copy **self);

/* Does what can be done without waiting for the server, up to a few milliseconds of it. Gives the
 * size of the rows that it took, and sets `*is_busy` unless there was nothing to do. */
bool pg_copy_step(pg_copy *self, size_t *bytes, bool *is_busy, error *err);
/* Until it is done. */
struct pollfd pg_copy_descriptor(pg_copy *self);

/* 0 until the slot has been made. */
pg_lsn pg_copy_position(const pg_copy *self);
bool pg_copy_is_done(const pg_copy *self);

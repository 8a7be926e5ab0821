/* The table that a sink writes: finding, making and checking it, and the statements that fill it.
 */
#pragma once

#include "replication/postgres/connection.h"

typedef struct {
    const relation *input;
    const char *schema_name;
    const char *name;      /* with its schema, and quoted where needed */
    const char *positions; /* the same for the table of positions beside it */
    const char *oid;
} sink_table;

/* Makes both tables if they are missing, and checks that the input's rows fit. */
bool sink_table_open(pg_connection *link, const relation *sink, arena *memory, sink_table *out,
                     error *err);

/* A stream's rows are copied straight to the table. A CTable's go to a temporary one, each with
 * two more columns: its number, and 1 for an insert or -1 for a delete. The rest is for CTables. */
typedef struct {
    const char *copy;
    const char *set_up; /* once a session */
    /* Lists of statements, ended by NULL, that move the rows on from there. */
    const char *merge[3], *replace[3];
    /* Comes first if a key has a NULL, which a unique index does not match. May be NULL. */
    const char *delete_null_keys;
} sink_statements;

#define SINK_CHANGES "pg_temp.weir_changes"

sink_statements sink_statements_make(const sink_table *table, arena *memory);

bool is_key_column(const relation *table, uint32_t id);
const char *pg_name(const char *name, arena *memory);
/* "a", "b": the key's columns, or all. */
const char *pg_column_names(const relation *input, bool only_key, arena *memory);

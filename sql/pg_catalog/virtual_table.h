/* The tables of pg_catalog and information_schema. Each is a list of columns and a function that
 * makes its rows from an inventory. The planner takes those as it takes the rows of VALUES. */
#pragma once

#include "sql/expr/expr.h"
#include "sql/pg_catalog/inventory.h"

typedef struct table_rows table_rows;

/* As in PostgreSQL, the oids of the views are from here on. Any column of theirs may be NULL. */
#define FIRST_VIEW_OID 12000

struct virtual_table {
    const char *name;
    uint32_t oid;
    /* NULL if it has no rows. */
    void (*fill)(table_rows *rows, inventory *objects);
    /* Like "oid oid, relacl _text?, relreplident char=d", with the names of types that pg_type has.
     * Where a row sets nothing, a column has the value after its "=", or else NULL if it has a "?",
     * or else zero, false or the empty string. */
    const char *columns;
};

/* Each ends with a row that has no name. */
extern const virtual_table relation_tables[], relation_views[], type_tables[], server_tables[],
    empty_tables[], information_schema_tables[];
/* What pg_get_keywords() gives. */
extern const virtual_table keywords_table;

typedef struct {
    uint32_t schema_oid;
    const virtual_table *tables;
} table_family;

/* Ends with a row that has no tables. */
extern const table_family table_families[];

/* By a name as the parser gives it: "pg_class", "information_schema.tables". NULL if it is none. */
const virtual_table *virtual_table_find(const char *name);
/* The name of a table that is in the same schema and near to it, or NULL. */
const char *virtual_table_suggest(const char *name, arena *memory);
bool virtual_table_is_view(const virtual_table *self);
schema virtual_table_fields(const virtual_table *self, arena *memory);

struct table_rows {
    arena *memory;
    schema fields;
    VECTOR(const expr *) cells; /* constants, row after row */
    const expr **unset;         /* for each column */
    const expr **recent;        /* cells that later rows may share, by their hashes */
    uint32_t next_column;
};

table_rows virtual_table_rows(const virtual_table *self, inventory *objects);

/* For `fill`. Columns are found fastest when they are set in their order. */
void row_begin(table_rows *self);
void row_value(table_rows *self, const char *column_name, value item);
void row_int(table_rows *self, const char *column_name, int64_t number);
void row_flag(table_rows *self, const char *column_name, bool flag);
void row_char(table_rows *self, const char *column_name, char letter);
/* The text form of any type, which is copied. With NULL the column stays unset. */
void row_text(table_rows *self, const char *column_name, const char *text);

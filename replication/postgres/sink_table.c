#include "replication/postgres/sink_table.h"

#define POSITIONS_NAME "weir_sink_positions"

#define NUMBERS " int2 int4 int8 numeric float4 float8 "
#define FRACTIONS " numeric float4 float8 "
#define TIMESTAMPS " timestamp timestamptz "

/* The types that can read each type's text form without losing a part of it. Any value fits text,
 * and text fits any type that can read it, such as an enum. */
static const char *const fitting_types[TYPE_COUNT] = {
    [TYPE_BOOLEAN] = " bool ",       [TYPE_SMALLINT] = NUMBERS,
    [TYPE_INTEGER] = NUMBERS,        [TYPE_BIGINT] = NUMBERS,
    [TYPE_REAL] = FRACTIONS,         [TYPE_DOUBLE] = FRACTIONS,
    [TYPE_NUMERIC] = NUMBERS,        [TYPE_BYTEA] = " bytea ",
    [TYPE_UUID] = " uuid ",          [TYPE_DATE] = " date timestamp timestamptz ",
    [TYPE_TIME] = " time timetz ",   [TYPE_TIMESTAMP] = TIMESTAMPS,
    [TYPE_TIMESTAMPTZ] = TIMESTAMPS, [TYPE_INTERVAL] = " interval ",
    [TYPE_JSONB] = " json jsonb ",
};

/* A name without a schema means what it would to the same user in psql. */
static const char FIND_TABLES[] =
    "SELECT s, format('%I.%I', s, $2::text), format('%I." POSITIONS_NAME "', s), c.oid, "
    "c.relkind IN ('r', 'p') AND c.relpersistence = 'p', "
    "to_regclass(format('%I." POSITIONS_NAME "', s)) "
    "FROM coalesce($1::text, (SELECT nspname FROM pg_namespace n JOIN pg_class ON n.oid = "
    "relnamespace WHERE pg_class.oid = to_regclass(quote_ident($2))), current_schema(), 'public') "
    "s "
    "LEFT JOIN pg_class c ON c.oid = to_regclass(format('%I.%I', s, $2::text))";
enum { FOUND_SCHEMA, FOUND_NAME, FOUND_POSITIONS, FOUND_OID, FOUND_IS_PLAIN, FOUND_POSITIONS_OID };

static const char LIST_COLUMNS[] =
    "SELECT attname, format_type(atttypid, atttypmod), ' ' || b.typname || ' ', "
    "b.typcategory = 'S' OR b.typtype = 'd', attgenerated <> '', "
    "attnotnull AND NOT atthasdef AND attidentity = '' AND t.typdefault IS NULL "
    "FROM pg_attribute JOIN pg_type t ON t.oid = atttypid "
    "JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid) "
    "WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
enum { COLUMN_NAME, COLUMN_TYPE, COLUMN_BASE, COLUMN_TAKES_ALL, COLUMN_GENERATED, COLUMN_NEEDED };

static bool is_true(const PGresult *result, int row, int column_number)
{
    return *PQgetvalue(result, row, column_number) == 't';
}

static void clear_result(void *result)
{
    PQclear(result);
}

/* The result lasts as long as `memory`. */
static const PGresult *query(pg_connection *link, const char *sql, const char *const *params,
                             size_t count, arena *memory, error *err)
{
    PGresult *result = pg_query(link, sql, params, count, err);
    arena_on_release(memory, clear_result, result);
    return result;
}

static const char *type_name(sql_type type, arena *memory)
{
    /* Before version 15, PostgreSQL has no such scales. */
    const bool is_odd = type.id == TYPE_NUMERIC && (type.scale < 0 || type.scale > type.precision);
    return type.id == TYPE_UNKNOWN ? "text" : is_odd ? "numeric" : type_format(type, memory);
}

static bool create_table(pg_connection *link, const sink_table *table, arena *memory, error *err)
{
    const relation *input = table->input;
    buffer sql = {0};
    bool key_may_be_null = false;
    buffer_printf(&sql, "CREATE TABLE %s (", table->name);
    for (uint32_t i = 0; i < input->schema.count; i++) {
        const field *each = &input->schema.fields[i];
        key_may_be_null |= !each->not_null && is_key_column(input, each->id);
        buffer_printf(&sql, "%s%s %s", i ? ", " : "", pg_name(each->name, memory),
                      type_name(each->type, memory));
    }
    if (input->key.count > 0)
        buffer_printf(&sql, ", %s (%s)", key_may_be_null ? "UNIQUE" : "PRIMARY KEY",
                      pg_column_names(input, true, memory));
    buffer_append_char(&sql, ')');
    const bool ok = pg_execute(link, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}

static bool create_positions(pg_connection *link, const sink_table *table, arena *memory,
                             error *err)
{
    return pg_execute(link,
                      arena_printf(memory,
                                   "CREATE TABLE %s (id text PRIMARY KEY, sink text NOT NULL, "
                                   "target regclass NOT NULL, writer bigint NOT NULL, "
                                   "next text)",
                                   table->positions),
                      err);
}

static bool check_column(const sink_table *table, const field *wanted, const PGresult *columns,
                         arena *memory, error *err)
{
    int row = 0;
    while (row < PQntuples(columns) &&
           strcmp(PQgetvalue(columns, row, COLUMN_NAME), wanted->name) != 0)
        row++;
    if (row == PQntuples(columns))
        return error_set(err, SQLSTATE_NO_COLUMN,
                         "table %s lacks a column of %s; run ALTER TABLE %s ADD %s %s, or write "
                         "from a view without it",
                         table->name, table->input->name, table->name,
                         pg_name(wanted->name, memory), type_name(wanted->type, memory));
    if (is_true(columns, row, COLUMN_GENERATED))
        return error_set(err, SQLSTATE_BAD_DEFINITION,
                         "column \"%s\" of %s is generated; write from a view without it",
                         wanted->name, table->name);
    const char *fitting = fitting_types[wanted->type.id];
    if (fitting && !is_true(columns, row, COLUMN_TAKES_ALL) &&
        !strstr(fitting, PQgetvalue(columns, row, COLUMN_BASE)))
        return error_set(err, SQLSTATE_TYPE_MISMATCH,
                         "column \"%s\" is %s in %s, but %s in table %s; change its type there, or "
                         "write from a view that casts it",
                         wanted->name, type_format(wanted->type, memory), table->input->name,
                         PQgetvalue(columns, row, COLUMN_TYPE), table->name);
    return true;
}

static bool check_columns(pg_connection *link, const sink_table *table, arena *memory, error *err)
{
    const schema *fields = &table->input->schema;
    const PGresult *columns = query(link, LIST_COLUMNS, &table->oid, 1, memory, err);
    if (!columns)
        return false;
    for (uint32_t i = 0; i < fields->count; i++)
        if (!check_column(table, &fields->fields[i], columns, memory, err))
            return false;
    for (int row = 0; row < PQntuples(columns); row++) {
        const char *name = PQgetvalue(columns, row, COLUMN_NAME);
        if (is_true(columns, row, COLUMN_NEEDED) && schema_find(fields, name) < 0)
            return error_set(err, SQLSTATE_NOT_NULL,
                             "column \"%s\" of table %s is NOT NULL, and %s has no such column; "
                             "give it a default",
                             name, table->name, table->input->name);
    }
    return true;
}

static const PGresult *find_tables(pg_connection *link, const relation *sink, arena *memory,
                                   sink_table *out, error *err)
{
    const char *const names[] = {sink->outside.schema_name, sink->outside.table_name};
    const PGresult *found = query(link, FIND_TABLES, names, COUNT_OF(names), memory, err);
    if (found)
        *out = (sink_table){.input = sink->inputs.items[0],
                            .schema_name = PQgetvalue(found, 0, FOUND_SCHEMA),
                            .name = PQgetvalue(found, 0, FOUND_NAME),
                            .positions = PQgetvalue(found, 0, FOUND_POSITIONS),
                            .oid = PQgetvalue(found, 0, FOUND_OID)};
    return found;
}

bool sink_table_open(pg_connection *link, const relation *sink, arena *memory, sink_table *out,
                     error *err)
{
    const PGresult *found = find_tables(link, sink, memory, out, err);
    if (!found)
        return false;
    if (!*out->oid) {
        if (!create_table(link, out, memory, err))
            return error_context(err, "cannot create table %s", out->name);
        if (!find_tables(link, sink, memory, out, err))
            return false;
    } else if (!is_true(found, 0, FOUND_IS_PLAIN)) {
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "%s is not an ordinary, logged table, so it cannot keep rows together "
                         "with their position; name another",
                         out->name);
    }
    if (PQgetisnull(found, 0, FOUND_POSITIONS_OID) && !create_positions(link, out, memory, err))
        return error_context(err, "cannot create table %s, in which sinks keep their positions",
                             out->positions);
    return check_columns(link, out, memory, err);
}

/* CREATE SINK ... INTO POSTGRES. Each transaction is one COPY, for a CTable a merge, and the new
 * position. */
#include "replication/sink.h"

#include <inttypes.h>

#include "base/csv_text.h"
#include "base/value_text.h"
#include "replication/postgres/sink_table.h"
#include "replication/sink_rules.h"

#define FULL_BYTES (32 << 20)
#define PATIENCE_US SECOND_US
/* Fewer changes are planned well enough without statistics. */
#define ANALYSE_FROM_ROWS 1000

#define PG_NO_UNIQUE_INDEX "42P10"
#define PG_NO_PRIVILEGE "42501"

typedef struct {
    pg_connection *link;
    arena *memory, *scratch;
    relation *sink;
    const char *identity;
    sink_table table;
    sink_statements statements;
    schema change_fields;
    int64_t writer; /* our number in the row of the position, which each new writer raises */
    buffer text;

    /* The open transaction. */
    bool is_open, is_replacing, has_null_key;
    int64_t rows, bytes;
} target;

static void close_target(void *closed)
{
    target *self = closed;
    pg_disconnect(&self->link);
    arena_destroy(&self->memory);
    arena_destroy(&self->scratch);
    relation_release(&self->sink);
    buffer_free(&self->text);
    free(self);
}

static bool is_table(const target *self)
{
    return self->table.input->kind == RELATION_CTABLE;
}

static bool explain_all(target *self, const char *const *statements, error *err)
{
    for (; *statements; statements++)
        if (!pg_execute(self->link, arena_printf(self->scratch, "EXPLAIN %s", *statements), err))
            return false;
    return true;
}

/* Has the server judge indexes and rights, without writing a row. */
static bool try_statements(target *self, error *err)
{
    const char *name = self->table.name, *positions = self->table.positions;
    const char *columns = pg_column_names(self->table.input, false, self->scratch);
    const char *const writes[] = {
        arena_printf(self->scratch,
                     "INSERT INTO %s DEFAULT VALUES ON CONFLICT (id) DO UPDATE SET "
                     "next = excluded.next",
                     positions),
        arena_printf(self->scratch,
                     "INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM "
                     "json_populate_record(NULL::%s, NULL)",
                     name, columns, columns, name),
        NULL};
    if (explain_all(self, writes, err) &&
        (!is_table(self) || (pg_execute(self->link, self->statements.set_up, err) &&
                             explain_all(self, self->statements.merge, err))))
        return true;
    const error cause = *err;
    if (error_is(err, PG_NO_UNIQUE_INDEX))
        error_fill(err, cause.code,
                   "table %s has no unique index on the key of %s; run CREATE UNIQUE INDEX ON %s "
                   "(%s)",
                   name, self->table.input->name, name,
                   pg_column_names(self->table.input, true, self->scratch));
    else if (error_is(err, PG_NO_PRIVILEGE))
        error_fill(err, cause.code, "%s; the role needs %s on %s, and SELECT, INSERT, UPDATE on %s",
                   cause.message,
                   is_table(self) ? "TEMPORARY on the database, SELECT, INSERT, UPDATE, DELETE"
                                  : "INSERT",
                   name, positions);
    return false;
}

/* The table's triggers and operators need the user's search_path. A commit must be on disk before
 * retention lets its events go. The lock is for sinks that would create the same table at once. */
static const char BEGIN_SESSION[] =
    "RESET search_path; SET jit = off; SET default_transaction_isolation = 'read committed'; "
    "SELECT set_config('synchronous_commit', 'local', false) "
    "WHERE current_setting('synchronous_commit') = 'off'";
static const char BEGIN_CHECKS[] =
    "BEGIN; SELECT pg_advisory_xact_lock(hashtext('weir_sink_positions'))";

/* Leaves a transaction open, in which the tables may have been made. */
static target *connect_target(connector *owner, const relation *sink, error *err)
{
    target *self = NEW(target);
    *self = (target){.memory = arena_new(), .scratch = arena_new(), .sink = relation_copy(sink)};
    self->identity = sink_identity(owner, self->memory);
    self->link = pg_connect(owner, PG_ORDINARY, err);
    if (self->link && pg_execute(self->link, BEGIN_SESSION, err) &&
        pg_execute(self->link, BEGIN_CHECKS, err) &&
        sink_table_open(self->link, self->sink, self->memory, &self->table, err)) {
        self->statements = sink_statements_make(&self->table, self->memory);
        if (try_statements(self, err))
            return self;
    }
    close_target(self);
    return NULL;
}

/* An earlier writer that hangs would keep its locks, so its session is ended if that is allowed. */
static bool evict_writers(target *self, error *err)
{
    return pg_execute(self->link,
                      arena_printf(self->scratch,
                                   "SET application_name = 'weir sink %s'; "
                                   "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "
                                   "application_name = current_setting('application_name') AND "
                                   "datname = current_database() AND pid <> pg_backend_pid()",
                                   self->identity),
                      err) ||
           error_is(err, PG_NO_PRIVILEGE);
}

/* Waits for a commit of the last writer that is under way, and makes its later ones fail. A CTable
 * is copied afresh into a table that is not the one it was written to. */
static bool claim_position(target *self, position_set *position, error *err)
{
    const char *const params[] = {self->identity, self->sink->name, self->table.oid,
                                  is_table(self) ? "t" : "f"};
    PGresult *row = pg_query(
        self->link,
        arena_printf(self->scratch,
                     "INSERT INTO %s AS p (id, sink, target, writer) VALUES ($1, $2, $3::oid, 1) "
                     "ON CONFLICT (id) DO UPDATE SET sink = $2, target = excluded.target, writer = "
                     "p.writer + 1, "
                     "next = CASE WHEN $4 AND p.target <> excluded.target THEN NULL ELSE p.next "
                     "END RETURNING writer, next",
                     self->table.positions),
        params, COUNT_OF(params), err);
    if (!row)
        return false;
    self->writer = strtoll(PQgetvalue(row, 0, 0), NULL, 10);
    const bool ok = PQgetisnull(row, 0, 1) || position_set_parse(PQgetvalue(row, 0, 1), position) ||
                    error_set(err, SQLSTATE_DAMAGED,
                              "the sink's row in %s has \"%.100s\" in next, which is no position",
                              self->table.positions, PQgetvalue(row, 0, 1));
    PQclear(row);
    return ok;
}

static void describe_changes(target *self)
{
    const schema *fields = &self->table.input->schema;
    field *all = ARENA_ARRAY(self->memory, field, fields->count + 2);
    memcpy(all, fields->fields, fields->count * sizeof *all);
    all[fields->count] = (field){.name = "n", .type = TYPE(TYPE_BIGINT)};
    all[fields->count + 1] = (field){.name = "weight", .type = TYPE(TYPE_INTEGER)};
    self->change_fields = (schema){all, fields->count + 2};
}

static void *open_target(connector *owner, sink_terms *terms, error *err)
{
    target *self = connect_target(owner, connector_definition(owner), err);
    *terms = (sink_terms){.patience_us = PATIENCE_US, .is_eager = true};
    if (!self)
        return NULL;
    if (!pg_execute(self->link, "COMMIT", err) || !evict_writers(self, err) ||
        !claim_position(self, &terms->position, err)) {
        close_target(self);
        return NULL;
    }
    describe_changes(self);
    return self;
}

/* Says what it means for the sink if the fault is with a row: bad data, a constraint or a trigger.
 */
static bool write_failed(const target *self, error *err)
{
    const error cause = *err;
    if (!strncmp(cause.code, "22", 2) || !strncmp(cause.code, "23", 2) ||
        !strncmp(cause.code, "P0", 2))
        error_fill(err, cause.code,
                   "table %s refuses a row, and the sink waits until it is changed to take it; "
                   "nothing is lost. %s",
                   self->table.name, cause.message);
    return false;
}

static bool begin_copy(target *self, error *err)
{
    if (self->is_open)
        return true;
    self->is_open = true;
    return pg_execute(self->link, arena_printf(self->scratch, "BEGIN; %s", self->statements.copy),
                      err);
}

static bool replace_rows(void *opened, error *err)
{
    (void)err;
    ((target *)opened)->is_replacing = true;
    return true;
}

static void format_changes(target *self, const batch *rows)
{
    const relation *input = self->table.input;
    const uint32_t count = input->schema.count;
    batch changes = {.schema = &self->change_fields, .rows = rows->rows};
    changes.columns = ARENA_ARRAY(self->scratch, column, count + 2);
    for (uint32_t i = 0; i < count; i++) {
        changes.columns[i] = rows->columns[i];
        self->has_null_key |=
            rows->columns[i].nulls && is_key_column(input, input->schema.fields[i].id);
    }
    const column numbers = changes.columns[count] =
        column_new(TYPE_BIGINT, rows->rows, self->scratch);
    const column weights = changes.columns[count + 1] =
        column_new(TYPE_INTEGER, rows->rows, self->scratch);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (input->key.count > 0 && batch_sign(rows, row) == SIGN_UPDATE_OLD &&
            !update_changes(rows, row, input->key))
            continue;
        numbers.ints[row] = self->rows++;
        weights.ints[row] = batch_deletes(rows, row) ? -1 : 1;
        csv_format_row(&changes, row, &self->text);
    }
}

static bool write_rows(void *opened, const batch *rows, error *err)
{
    target *self = opened;
    arena_reset(self->scratch);
    self->text.size = 0;
    if (is_table(self))
        format_changes(self, rows);
    else
        for (uint32_t row = 0; row < rows->rows; row++)
            csv_format_row(rows, row, &self->text);
    self->bytes += (int64_t)self->text.size;
    return (begin_copy(self, err) && pg_copy_put(self->link, buffer_slice(&self->text), err)) ||
           write_failed(self, err);
}

static bool is_full(const void *opened)
{
    return ((const target *)opened)->bytes >= FULL_BYTES;
}

/* Ends with the new position, which takes only if we are still the writer. */
static const char *closing_statements(target *self, const position_set *next)
{
    const sink_statements *known = &self->statements;
    buffer *sql = &self->text;
    sql->size = 0;
    if (self->rows >= ANALYSE_FROM_ROWS)
        buffer_append_string(sql, "ANALYZE " SINK_CHANGES "; ");
    /* No index serves that join, and a wrong guess at the number of NULLs would make it quadratic.
     */
    if (self->has_null_key && !self->is_replacing)
        buffer_printf(sql, "SET LOCAL enable_nestloop = off; %s; RESET enable_nestloop; ",
                      known->delete_null_keys);
    for (const char *const *each = self->is_replacing ? known->replace : known->merge; *each;
         each++)
        buffer_printf(sql, "%s; ", *each);
    buffer_printf(sql, "UPDATE %s SET next = '", self->table.positions);
    position_set_format(next, sql);
    buffer_printf(sql, "' WHERE id = '%s' AND writer = %" PRId64 " AND target = ", self->identity,
                  self->writer);
    pg_quote_text(sql, self->table.name);
    buffer_append_string(sql, "::regclass");
    return buffer_string(sql);
}

static bool commit_rows(void *opened, const position_set *next, error *err)
{
    target *self = opened;
    PGresult *moved = NULL;
    if (begin_copy(self, err) && pg_copy_end(self->link, err))
        moved = pg_query(self->link, closing_statements(self, next), NULL, 0, err);
    if (!moved)
        return write_failed(self, err);
    const bool is_ours = strcmp(PQcmdTuples(moved), "1") == 0;
    PQclear(moved);
    if (!is_ours)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "another writer has taken the sink's position in %s, or table %s was "
                         "replaced",
                         self->table.positions, self->table.name);
    self->is_open = self->is_replacing = self->has_null_key = false;
    self->rows = self->bytes = 0;
    return pg_execute(self->link, "COMMIT", err) || write_failed(self, err);
}

static bool watch(void *opened, struct pollfd *descriptor, error *err)
{
    target *self = opened;
    const bool ok = pg_pump(self->link, err);
    *descriptor = pg_descriptor(self->link);
    return ok;
}

static bool run(connector *owner, error *err)
{
    static const sink_target kind = {open_target, close_target, replace_rows, write_rows,
                                     is_full,     commit_rows,  watch};
    return sink_run(owner, &kind, err);
}

/* A CTable's sink deletes rows that the CTable lacks, so it takes another's only if told to. */
static bool check_no_rows_at_stake(target *self, error *err)
{
    PGresult *found = pg_query(
        self->link,
        arena_printf(self->scratch,
                     "SELECT FROM %s WHERE NOT EXISTS (SELECT FROM %s WHERE id = $1) LIMIT 1",
                     self->table.name, self->table.positions),
        &self->identity, 1, err);
    const bool ok = found && PQntuples(found) == 0;
    if (found && !ok)
        error_fill(err, SQLSTATE_WRONG_STATE,
                   "table %s has rows, and the sink would delete those that %s lacks; empty it, or "
                   "add WITH (replace = true)",
                   self->table.name, self->table.input->name);
    PQclear(found);
    return ok;
}

static bool check_draft(relation *draft, bool *may_replace, error *err)
{
    static const char *const known[] = {"replace", NULL};
    const bool is_stream = draft->inputs.items[0]->kind == RELATION_STREAM;
    const char *replace = relation_outside_option(draft, "replace");
    value given = {0};
    if (!draft->outside.table_name)
        return error_set(err, SQLSTATE_SYNTAX, "INTO POSTGRES needs TABLE and the table's name");
    if (!is_stream && draft->since_now)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "the table is kept equal to the whole CTable, so leave SINCE NOW out");
    if (!sink_check_options(draft, known, err))
        return false;
    if (replace && !value_parse(TYPE(TYPE_BOOLEAN), slice_of(replace), draft->memory, &given, err))
        return error_context(err, "replace");
    if (is_stream && given.as_bool)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "replace is for CTables; a stream's events are appended");
    *may_replace = given.as_bool;
    draft->outside.address = pg_public_address(draft->outside.secret, draft->memory, err);
    return draft->outside.address != NULL;
}

static bool prepare(connector *owner, relation *draft, buffer *notice, error *err)
{
    (void)notice;
    bool may_replace;
    target *self = check_draft(draft, &may_replace, err) ? connect_target(owner, draft, err) : NULL;
    if (!self)
        return false;
    draft->outside.schema_name = arena_strdup(draft->memory, self->table.schema_name);
    const bool ok = (!is_table(self) || may_replace || check_no_rows_at_stake(self, err)) &&
                    pg_execute(self->link, "COMMIT", err);
    close_target(self);
    return ok;
}

/* The position stays, because the sink runs on from it if the statement fails. */
static bool release(connector *owner, buffer *notice, error *err)
{
    (void)owner;
    (void)notice;
    (void)err;
    return true;
}

const connector_kind postgres_sink = {"postgres", RELATION_SINK, prepare, release, run};

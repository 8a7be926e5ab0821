#include "replication/postgres/copy.h"

#include "replication/postgres/describe.h"

#define STEP_BYTES (256 << 10)

/* What the server is working on. The first three can wait long for other sessions. */
typedef enum { PUBLISHING, MAKING_SLOT, STARTING_COPY, SENDING_ROWS, DONE } phase;

struct pg_copy {
    connector *source;
    const pg_names *names;
    pg_connection *connection;
    pg_tables tables;
    char *temporary_slot; /* NULL if it makes the source's own */
    phase phase;
    size_t at; /* among the tables */
    pg_lsn position;
    int64_t time_us; /* of the snapshot, by the server's clock */
    buffer sql;
};

static bool send_sql(pg_copy *self, phase next, error *err)
{
    self->phase = next;
    const bool ok = pg_send(self->connection, buffer_string(&self->sql), err);
    self->sql.size = 0;
    return ok;
}

static bool needs_publishing(const pg_copy *self, size_t at)
{
    const pg_description *table = self->tables.items[at]->latest;
    for (size_t i = 0; i < at; i++)
        if (self->tables.items[i]->latest->oid == table->oid)
            return false;
    return !table->is_published;
}

/* Making a slot waits for all transactions that are open, so those after its snapshot began after
 * the tables were published. One statement a table cannot deadlock with the database's users. */
static bool publish_next(pg_copy *self, error *err)
{
    while (self->at < self->tables.count && !needs_publishing(self, self->at))
        self->at++;
    if (self->at < self->tables.count) {
        buffer_printf(&self->sql, "ALTER PUBLICATION %s ADD TABLE ONLY %s",
                      self->names->quoted_publication,
                      self->tables.items[self->at++]->latest->quoted_name);
        return send_sql(self, PUBLISHING, err);
    }
    buffer_printf(&self->sql, "CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL pgoutput USE_SNAPSHOT",
                  self->temporary_slot ? self->temporary_slot : self->names->slot,
                  self->temporary_slot ? "TEMPORARY" : "");
    return pg_execute(self->connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", err) &&
           send_sql(self, MAKING_SLOT, err);
}

static bool copy_next(pg_copy *self, error *err)
{
    if (self->at == self->tables.count) {
        self->phase = DONE;
        pg_disconnect(&self->connection);
        return true;
    }
    const pg_description *table = self->tables.items[self->at]->latest;
    buffer columns = {0};
    VECTOR_EACH (each, table->columns) {
        buffer_append_string(&columns, columns.size ? ", " : "");
        pg_quote_name(&columns, each->name);
    }
    if (table->is_partitioned || table->sends_generated)
        buffer_printf(&self->sql, "COPY (SELECT %s FROM %s %s) TO STDOUT", buffer_string(&columns),
                      table->is_partitioned ? "" : "ONLY", table->quoted_name);
    else
        buffer_printf(&self->sql, "COPY %s (%s) TO STDOUT", table->quoted_name,
                      buffer_string(&columns));
    buffer_free(&columns);
    return send_sql(self, STARTING_COPY, err);
}

static bool describe_in_snapshot(pg_copy *self, pg_table *table, error *err)
{
    pg_description *found = pg_describe(self->connection, self->names, table->mirror, err);
    if (!found)
        return false;
    pg_description_destroy(&table->latest);
    pg_description_destroy(&table->earlier);
    table->latest = found;
    if (found->problem || !found->is_published)
        return pg_start_again(err);
    relation *changed = pg_description_apply(found, table->mirror, 0).definition;
    const bool fits = changed == NULL;
    relation_release(&changed);
    return fits || pg_start_again(err);
}

static bool take_snapshot(pg_copy *self, const PGresult *slot, error *err)
{
    const int at = PQfnumber(slot, "consistent_point");
    self->position = at >= 0 && PQntuples(slot) == 1 ? pg_lsn_parse(PQgetvalue(slot, 0, at)) : 0;
    if (!self->position)
        return error_set(err, SQLSTATE_PROTOCOL, "PostgreSQL gave no position for a new slot");
    pg_lsn log_end;
    if (!pg_log_now(self->connection, &self->time_us, &log_end, err))
        return false;
    /* The snapshot outlives the slot, and slots are few. */
    if (self->temporary_slot) {
        buffer_printf(&self->sql, "DROP_REPLICATION_SLOT \"%s\"", self->temporary_slot);
        if (!pg_execute(self->connection, buffer_string(&self->sql), err))
            return false;
        self->sql.size = 0;
    }
    VECTOR_EACH (table, self->tables)
        if (!describe_in_snapshot(self, *table, err))
            return false;
    self->at = 0;
    return copy_next(self, err);
}

pg_copy *pg_copy_start(connector *source, const pg_names *names, const pg_tables *tables,
                       bool makes_slot, error *err)
{
    pg_copy *self = NEW(pg_copy);
    self->source = source;
    self->names = names;
    VECTOR_EACH (table, *tables) {
        pg_table_reset(*table, (*table)->mirror);
        VECTOR_PUSH(self->tables, *table);
    }
    self->connection = pg_connect(source, PG_REPLICATION, err);
    if (self->connection && !makes_slot)
        self->temporary_slot =
            memory_printf("%s_%d", names->own, PQbackendPID(pg_raw(self->connection)));
    /* A policy that hides rows then fails the copy. */
    if (!self->connection || !pg_execute(self->connection, "SET row_security = off", err) ||
        !pg_describe_prepare(self->connection, err) || !publish_next(self, err))
        pg_copy_destroy(&self);
    return self;
}

void pg_copy_destroy(pg_copy **self)
{
    if (!*self)
        return;
    pg_disconnect(&(*self)->connection);
    VECTOR_FREE((*self)->tables);
    buffer_free(&(*self)->sql);
    free((*self)->temporary_slot);
    free(*self);
    *self = NULL;
}

static bool take_rows(pg_copy *self, size_t *bytes, bool *is_busy, error *err)
{
    pg_table *table = self->tables.items[self->at];
    for (size_t size; *bytes < STEP_BYTES; *bytes += size) {
        char *line;
        const pg_copy_outcome outcome = pg_copy_get(self->connection, &line, &size, err);
        if (outcome == PG_COPY_LATER || outcome == PG_COPY_FAILED)
            return outcome == PG_COPY_LATER;
        if (outcome == PG_COPY_ENDED) {
            *is_busy = true;
            self->at++;
            return pg_table_flush(table, err) && copy_next(self, err);
        }
        const bool ok = pg_table_add_line(table, line, size, err);
        PQfreemem(line);
        if (!ok)
            return false;
    }
    *is_busy = true;
    return true;
}

bool pg_copy_step(pg_copy *self, size_t *bytes, bool *is_busy, error *err)
{
    *bytes = 0;
    if (self->phase == DONE)
        return true;
    if (self->phase == SENDING_ROWS)
        return take_rows(self, bytes, is_busy, err);
    if (!pg_pump(self->connection, err))
        return false;
    if (PQisBusy(pg_raw(self->connection)))
        return true;

    *is_busy = true;
    PGresult *result = pg_receive(self->connection, err);
    bool ok = result != NULL;
    if (ok && self->phase == PUBLISHING) {
        ok = publish_next(self, err);
    } else if (ok && self->phase == MAKING_SLOT) {
        ok = take_snapshot(self, result, err);
    } else if (ok) {
        self->phase = SENDING_ROWS;
        ok = pg_table_replace(self->tables.items[self->at], self->time_us, true, err);
    }
    PQclear(result);
    return ok;
}

struct pollfd pg_copy_descriptor(pg_copy *self)
{
    return pg_descriptor(self->connection);
}

pg_lsn pg_copy_position(const pg_copy *self)
{
    return self->position;
}

bool pg_copy_is_done(const pg_copy *self)
{
    return self->phase == DONE;
}

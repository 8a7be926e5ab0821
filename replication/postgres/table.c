#include "replication/postgres/table.h"

#include <xxhash.h>

bool pg_start_again(error *err)
{
    return error_set(err, SQLSTATE_START_AGAIN, "a table has changed");
}

pg_table *pg_table_new(const relation *mirror, mirror_writer *writer)
{
    pg_table *self = NEW(pg_table);
    self->mirror = relation_retain(mirror);
    self->writer = writer;
    self->finding.mirror_id = mirror->id;
    pg_table_reset(self, mirror);
    return self;
}

static void release_definition(pg_table *self)
{
    relation_release(&self->mirror);
    row_builder_destroy(&self->rows);
    free(self->old_cells);
    free(self->new_cells);
    free(self->unchanged);
}

void pg_table_destroy(pg_table **self)
{
    pg_table *it = *self;
    if (!it)
        return;
    release_definition(it);
    pg_description_destroy(&it->latest);
    pg_description_destroy(&it->earlier);
    VECTOR_FREE(it->announced);
    VECTOR_FREE(it->sources);
    VECTOR_FREE(it->times_us);
    free(it);
    *self = NULL;
}

void pg_table_reset(pg_table *self, const relation *mirror)
{
    relation *kept = relation_retain(mirror);
    release_definition(self);
    self->mirror = kept;
    self->rows = row_builder_new(&kept->schema);
    self->times_us.count = 0;
    self->old_cells = memory_zeroed(kept->schema.count * sizeof *self->old_cells);
    self->new_cells = memory_zeroed(kept->schema.count * sizeof *self->new_cells);
    self->unchanged = memory_zeroed(kept->schema.count * sizeof *self->unchanged);
    self->is_bound = false;
}

static bool ask_for_copy(pg_table *self, error *err)
{
    self->finding.needs_copy = true;
    return pg_start_again(err);
}

void pg_table_announce(pg_table *self, const pg_sent_columns *columns)
{
    self->announced.count = 0;
    VECTOR_EACH (each, *columns)
        VECTOR_PUSH(self->announced, *each);
    self->is_bound = false;
}

static bool is_announced(const pg_table *self, const pg_description *table)
{
    bool matches = table && table->columns.count == self->announced.count;
    for (size_t i = 0; matches && i < self->announced.count; i++)
        matches = table->columns.items[i].type_oid == self->announced.items[i].type_oid;
    return matches;
}

static bool has_latest_names(const pg_table *self)
{
    for (size_t i = 0; i < self->announced.count; i++) {
        const char *name = self->latest->columns.items[i].name;
        if (XXH3_64bits(name, strlen(name)) != self->announced.items[i].name_digest)
            return false;
    }
    return true;
}

bool pg_table_bind(pg_table *self, error *err)
{
    const pg_description *logged = is_announced(self, self->latest) ? self->latest : self->earlier;
    /* A commit is sent before the catalogs show it, by as long as it waits for a standby. Names
     * that no known change explains are then the only sign that the columns are others. */
    if (!is_announced(self, logged) || (!self->earlier && !has_latest_names(self)))
        return ask_for_copy(self, err);
    self->sources.count = 0;
    VECTOR_EACH (each, self->latest->columns) {
        const int at = pg_description_find(logged, each->number);
        if (each->key_position > 0 && (at < 0 || !self->announced.items[at].is_identity))
            return ask_for_copy(self, err);
        VECTOR_PUSH(self->sources, at);
    }
    self->is_bound = true;
    return true;
}

bool pg_table_flush(pg_table *self, error *err)
{
    if (row_builder_count(self->rows) == 0)
        return true;
    const bool has_unchanged = memchr(self->unchanged, true, self->mirror->schema.count) != NULL;
    const bool ok = mirror_write(self->writer, self->mirror, row_builder_batch(self->rows),
                                 has_unchanged ? self->unchanged : NULL,
                                 self->times_us.count ? self->times_us.items : NULL, err);
    row_builder_clear(self->rows);
    self->times_us.count = 0;
    if (ok || !error_is(err, SQLSTATE_LIMIT))
        return ok;
    self->finding.must_stop = true;
    self->finding.reason = *err;
    return pg_start_again(err);
}

static bool add_row(pg_table *self, const pg_cell *cells, sign row_sign, error *err)
{
    const int misfit = row_builder_add(self->rows, cells, row_sign);
    if (misfit >= 0) {
        self->finding.as_text = self->latest->columns.items[misfit].number;
        return ask_for_copy(self, err);
    }
    return row_sign == SIGN_UPDATE_OLD || !row_builder_is_full(self->rows) ||
           pg_table_flush(self, err);
}

static bool add_change(pg_table *self, const pg_cell *cells, sign row_sign, int64_t time_us,
                       error *err)
{
    if (self->mirror->options.history)
        VECTOR_PUSH(self->times_us, time_us);
    return add_row(self, cells, row_sign, err);
}

bool pg_table_add_line(pg_table *self, char *line, size_t size, error *err)
{
    return pg_split_copy_line(line, size, self->new_cells, self->mirror->schema.count, err) &&
           add_row(self, self->new_cells, SIGN_INSERT, err);
}

bool pg_table_replace(pg_table *self, int64_t time_us, bool is_copy, error *err)
{
    if (!self->mirror->options.history)
        row_builder_clear(self->rows);
    return pg_table_flush(self, err) &&
           mirror_replace(self->writer, self->mirror, time_us, is_copy, err);
}

static bool is_key(const pg_table *self, size_t at)
{
    return self->latest->columns.items[at].key_position > 0;
}

static void take_old_key(pg_table *self, const pg_tuple *old_row)
{
    for (size_t i = 0; i < self->sources.count; i++)
        self->old_cells[i] =
            is_key(self, i) ? old_row->items[self->sources.items[i]] : (pg_cell){.kind = CELL_NULL};
}

/* A value that is stored out of line and did not change is not sent, unless in the old row. */
static void take_new_row(pg_table *self, const pgoutput_message *change)
{
    for (size_t i = 0; i < self->sources.count; i++) {
        const int at = self->sources.items[i];
        pg_cell *cell = &self->new_cells[i];
        if (at < 0) {
            const char *missing = self->mirror->schema.fields[i].default_text;
            *cell = missing ? (pg_cell){missing, (uint32_t)strlen(missing), CELL_TEXT}
                            : (pg_cell){.kind = CELL_NULL};
            continue;
        }
        *cell = change->new_row.items[at];
        if (cell->kind == CELL_UNCHANGED && change->has_old &&
            change->old_row.items[at].kind == CELL_TEXT)
            *cell = change->old_row.items[at];
    }
}

static bool has_whole_key(const pg_table *self, const pg_cell *cells)
{
    for (size_t i = 0; i < self->sources.count; i++)
        if (cells[i].kind != CELL_TEXT && is_key(self, i))
            return false;
    return true;
}

static bool has_new_key(const pg_table *self)
{
    for (size_t i = 0; i < self->sources.count; i++) {
        const pg_cell before = self->old_cells[i], after = self->new_cells[i];
        if (is_key(self, i) &&
            !slice_equal((slice){before.data, before.size}, (slice){after.data, after.size}))
            return true;
    }
    return false;
}

/* A batch's rows all leave the same columns unchanged, so other columns start another batch. */
static bool match_unchanged(pg_table *self, bool *has_any, error *err)
{
    *has_any = false;
    for (size_t i = 0; i < self->sources.count; i++) {
        const bool is_unchanged = self->new_cells[i].kind == CELL_UNCHANGED;
        if (is_unchanged != self->unchanged[i] && !pg_table_flush(self, err))
            return false;
        self->unchanged[i] = is_unchanged;
        *has_any |= is_unchanged;
    }
    return true;
}

bool pg_table_apply(pg_table *self, const pgoutput_message *change, int64_t time_us, error *err)
{
    const bool has_new = change->kind != PGOUTPUT_DELETE;
    if ((change->has_old && change->old_row.count != self->announced.count) ||
        (has_new && change->new_row.count != self->announced.count))
        return error_set(err, SQLSTATE_PROTOCOL,
                         "PostgreSQL sent a row of %s that does not have the columns it announced",
                         self->latest->quoted_name);
    if (change->has_old)
        take_old_key(self, &change->old_row);
    if (has_new)
        take_new_row(self, change);
    if ((change->has_old && !has_whole_key(self, self->old_cells)) ||
        (has_new && !has_whole_key(self, self->new_cells)))
        return ask_for_copy(self, err);
    if (!has_new)
        return add_change(self, self->old_cells, SIGN_DELETE, time_us, err);

    bool has_unchanged;
    if (!match_unchanged(self, &has_unchanged, err))
        return false;
    if (change->has_old && has_new_key(self))
        return add_change(self, self->old_cells, SIGN_UPDATE_OLD, time_us, err) &&
               add_change(self, self->new_cells, SIGN_UPDATE_NEW, time_us, err);
    return add_change(self, self->new_cells, SIGN_INSERT, time_us, err);
}

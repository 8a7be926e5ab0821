#include "agent/runtime/transaction/shadow.h"

#include "agent/operators/key_table.h"
#include "agent/runtime/edits.h"

/* Its commits come after any real time, so that copied versions keep their own _system_from. */
#define FIRST_COMMIT_US (TIME_MAX / 2)

struct shadow {
    relation *table;
    relation *key_definition;
    ctable *keys;       /* a table, so that a query can have a snapshot of which are covered */
    ctable *rows;       /* of a history, those that are valid now */
    relation *timeline; /* NULL without a history */
    history *versions;
    uint64_t commits;
};

static relation *define_keys(const relation *table)
{
    relation *keys = relation_new();
    keys->name = "covered";
    keys->kind = RELATION_CTABLE;
    keys->schema = *schema_copy(edits_key_fields(table, keys->memory), keys->memory);
    keys->key = table->key;
    keys->key.ids = arena_copy(keys->memory, table->key.ids, table->key.count * sizeof(uint32_t));
    keys->next_column_id = table->next_column_id;
    return keys;
}

shadow *shadow_new(const partition *home, const topic *table)
{
    shadow *self = NEW(shadow);
    self->table = relation_retain(table->definition);
    self->key_definition = define_keys(self->table);
    self->keys = ctable_new(self->key_definition);
    self->rows = ctable_new(self->table);
    if (table->timeline) {
        const history_options in_memory = {
            .storage = home->host->disk, .directory = "", .recent_bytes = SIZE_MAX};
        self->timeline = relation_retain(table->timeline->definition);
        self->versions = history_new(self->timeline, &in_memory);
    }
    return self;
}

void shadow_destroy(shadow **self)
{
    shadow *it = *self;
    if (!it)
        return;
    if (it->versions) {
        history_destroy(&it->versions);
        relation_release(&it->timeline);
    }
    ctable_destroy(&it->rows);
    ctable_destroy(&it->keys);
    relation_release(&it->key_definition);
    relation_release(&it->table);
    free(it);
    *self = NULL;
}

size_t shadow_bytes(const shadow *self)
{
    return ctable_bytes(self->keys) + ctable_bytes(self->rows) +
           (self->versions ? history_statistics(self->versions).memory_bytes : 0);
}

static void apply(shadow *self, ctable *table, const batch *rows)
{
    self->commits++;
    ctable_begin(table, self->commits, self->commits);
    ctable_apply(table, rows);
    ctable_commit(table);
}

static void begin_versions(shadow *self)
{
    history_begin(self->versions, FIRST_COMMIT_US + (int64_t)++self->commits);
}

static batch *as_deletes(const batch *rows, arena *memory)
{
    batch *deletes = arena_copy(memory, rows, sizeof *rows);
    deletes->signs = memset(arena_alloc(memory, rows->rows), SIGN_DELETE, rows->rows);
    return deletes;
}

/* A primary index answers in one part. */
static ctable_matches find_rows(ctable_index *primary, const ctable_snapshot *snapshot,
                                const relation *table, const batch *rows, const schema *fields,
                                arena *memory)
{
    ctable_probe probe = {
        .snapshot = snapshot, .keys = edits_keys(table, rows, memory), .key_rows = rows->rows};
    ctable_matches found;
    if (!ctable_index_probe(primary, &probe, fields, memory, &found))
        found = (ctable_matches){.rows = batch_new(fields, 0, memory)};
    return found;
}

static batch *rows_of(const shadow *self, ctable *table, const ctable_snapshot *snapshot,
                      const batch *rows, arena *memory)
{
    ctable_index *primary = ctable_index_acquire(table, self->table->key);
    batch *found =
        find_rows(primary, snapshot, self->table, rows, &self->table->schema, memory).rows;
    ctable_index_release(&primary);
    return found;
}

batch *shadow_rows_of(const shadow *self, const batch *rows, arena *memory)
{
    return rows_of(self, self->rows, NULL, rows, memory);
}

static bool gather_versions(const shadow *self, history_snapshot *from, const batch *keys,
                            arena *memory, batch_list *out, error *err)
{
    bool ok = true;
    for (uint32_t row = 0; ok && row < keys->rows; row++) {
        const history_filter filter = {.valid = PERIOD_ALL,
                                       .is_latest = true,
                                       .key = batch_slice(keys, row, 1, memory)->columns};
        history_scan *scan = history_scan_new(from, &filter, &self->timeline->schema);
        batch *versions;
        while ((ok = history_scan_next(scan, memory, &versions, err)) && versions)
            if (versions->rows > 0)
                ARENA_PUSH(memory, *out, versions);
        history_scan_destroy(&scan);
    }
    return ok;
}

/* All that a table or a history has of some keys. */
static bool gather(const shadow *self, const pin *from, const batch *keys, arena *memory,
                   batch_list *out, error *err)
{
    if (self->versions)
        return gather_versions(self, from->versions, keys, memory, out, err);
    if (keys->rows > 0)
        ARENA_PUSH(memory, *out, rows_of(self, from->table, from->rows, keys, memory));
    return true;
}

/* Makes the rows of these keys those that the history has now. Having no files, it cannot fail. */
static void follow_versions(shadow *self, const batch *keys, int64_t time_us, arena *memory)
{
    ctable_matches present;
    const bool ok = history_find(self->versions, keys, time_us, &self->table->schema, memory,
                                 &present, &(error){0});
    ASSERT(ok);
    apply(self, self->rows, as_deletes(keys, memory));
    apply(self, self->rows, present.rows);
}

/* Puts in what gather() gave of keys that the shadow has nothing of. */
static void load(shadow *self, const batch *keys, batch_list content, int64_t time_us,
                 arena *memory)
{
    if (!self->versions) {
        VECTOR_EACH (rows, content)
            apply(self, self->rows, *rows);
        return;
    }
    begin_versions(self);
    VECTOR_EACH (versions, content) {
        const bool ok = history_apply(self->versions, *versions, &(error){0});
        ASSERT(ok);
    }
    history_commit(self->versions);
    follow_versions(self, keys, time_us, memory);
}

static batch *distinct_keys(const shadow *self, const batch *rows, arena *memory)
{
    batch *keys = batch_conform(rows, &self->key_definition->schema, memory);
    keys->signs = NULL;
    size_t bytes = 0;
    key_table seen;
    key_table_init(&seen, keys->schema, &bytes);
    uint32_t *groups = key_table_resolve(&seen, keys->columns, keys->rows, memory), count = 0;
    for (uint32_t row = 0; row < keys->rows; row++)
        if (groups[row] == count)
            groups[count++] = row;
    key_table_release(&seen);
    return batch_take(keys, groups, count, memory);
}

static uint32_t list_unmatched(ctable_matches found, uint32_t rows, arena *memory, uint32_t **list)
{
    uint32_t count = 0;
    *list = ARENA_ARRAY(memory, uint32_t, rows);
    for (uint32_t row = 0, match = 0; row < rows; row++) {
        if (found.key_rows && match < found.rows->rows && found.key_rows[match] == row)
            match++;
        else
            (*list)[count++] = row;
    }
    return count;
}

bool shadow_cover(shadow *self, const pin *stored, const batch *rows, int64_t time_us,
                  arena *memory, shadow_mark *mark, error *err)
{
    arena *scratch = arena_new();
    const batch *keys = distinct_keys(self, rows, scratch);
    shadow_view own = shadow_view_open(self);
    const ctable_matches covered =
        find_rows(own.key_index, own.keys, self->table, keys, keys->schema, scratch);
    uint32_t *fresh;
    const uint32_t fresh_count = list_unmatched(covered, keys->rows, scratch, &fresh);
    *mark = (shadow_mark){.keys = batch_copy(keys, memory)};
    mark->new_keys =
        fresh_count == keys->rows ? mark->keys : batch_take(mark->keys, fresh, fresh_count, memory);
    batch_list before = {0}, copied = {0};
    const bool ok = gather(self, &own.content, covered.rows, scratch, &before, err) &&
                    gather(self, stored, mark->new_keys, scratch, &copied, err);
    shadow_view_close(&own);
    VECTOR_EACH (each, before)
        ARENA_PUSH(memory, mark->before, batch_copy(*each, memory));
    if (ok) {
        apply(self, self->keys, mark->new_keys);
        load(self, mark->new_keys, copied, time_us, scratch);
    }
    arena_destroy(&scratch);
    return ok;
}

void shadow_undo(shadow *self, const shadow_mark *mark, int64_t time_us)
{
    arena *scratch = arena_new();
    if (self->versions) {
        const batch *edits =
            as_deletes(edits_during(self->timeline, mark->keys, PERIOD_ALL, scratch), scratch);
        begin_versions(self);
        const bool ok =
            history_edit(self->versions, edits, (edit_rules){.on_conflict = CONFLICT_REPLACE},
                         TIME_MAX, scratch, &(edit_result){0}, &(error){0});
        ASSERT(ok);
        history_commit(self->versions);
    }
    apply(self, self->rows, as_deletes(mark->keys, scratch));
    apply(self, self->keys, as_deletes(mark->new_keys, scratch));
    load(self, mark->keys, mark->before, time_us, scratch);
    arena_destroy(&scratch);
}

/* An edit's NULL start would be the time of the shadow's commit. */
static batch *start_at(const batch *edits, int64_t time_us, arena *memory)
{
    batch *started = arena_copy(memory, edits, sizeof *edits);
    started->columns = arena_copy(memory, edits->columns, sizeof(column) * edits->schema->count);
    column *starts = &started->columns[schema_find_id(edits->schema, COLUMN_ID_VALID_FROM)];
    column filled = column_new(TYPE_TIMESTAMPTZ, edits->rows, memory);
    for (uint32_t row = 0; row < edits->rows; row++)
        filled.ints[row] = column_is_null(starts, row) ? time_us : starts->ints[row];
    *starts = filled;
    return started;
}

static bool edit_versions(shadow *self, const batch *edits, edit_rules rules, int64_t time_us,
                          arena *memory, edit_result *result, error *err)
{
    begin_versions(self);
    if (!history_edit(self->versions, start_at(edits, time_us, memory), rules, TIME_MAX, memory,
                      result, err)) {
        history_rollback(self->versions);
        return false;
    }
    history_commit(self->versions);
    follow_versions(self, edits, time_us, memory);
    return true;
}

bool shadow_write(shadow *self, const batch *rows, edit_rules rules, int64_t time_us, arena *memory,
                  const batch **changes, uint64_t *written, error *err)
{
    if (self->versions) {
        edit_result edited = {0};
        const bool ok = edit_versions(self, rows, rules, time_us, memory, &edited, err);
        *changes = edited.revisions;
        *written = edited.written;
        return ok;
    }
    write_result result;
    self->commits++;
    ctable_begin(self->rows, self->commits, self->commits);
    const bool ok =
        ctable_write(self->rows, rows,
                     (write_rules){.on_conflict = rules.on_conflict, .unchanged = rules.unchanged},
                     memory, &result, err);
    (ok ? ctable_commit : ctable_rollback)(self->rows);
    *changes = result.changes;
    *written = result.written;
    return ok;
}

shadow_view shadow_view_open(shadow *self)
{
    return (shadow_view){
        .table = relation_retain(self->table),
        .key_index = ctable_index_acquire(self->keys, self->table->key),
        .keys = ctable_snapshot_new(self->keys),
        .content = {.table = self->rows,
                    .rows = ctable_snapshot_new(self->rows),
                    .history = self->versions,
                    .versions = self->versions ? history_snapshot_new(self->versions) : NULL}};
}

void shadow_view_close(shadow_view *self)
{
    if (self->content.versions)
        history_snapshot_destroy(&self->content.versions);
    ctable_snapshot_destroy(&self->content.rows);
    ctable_snapshot_destroy(&self->keys);
    ctable_index_release(&self->key_index);
    relation_release(&self->table);
}

uint32_t shadow_view_uncovered(const shadow_view *self, const batch *rows, arena *memory,
                               uint32_t **uncovered)
{
    static const schema no_fields = {0};
    return list_unmatched(
        find_rows(self->key_index, self->keys, self->table, rows, &no_fields, memory), rows->rows,
        memory, uncovered);
}

/* Inserts, updates and deletes, and the changes that they make. */
#include "cached_table/table.h"

/* How many rows are packed, and have their memory prefetched, before any of them is written. */
enum { BLOCK_ROWS = 128, MAX_KEY_TEXT_BYTES = 300, PIECE_BYTES = 4 * BATCH_BYTES };

/* Copies of the rows that changed, as they were then: a later write may overwrite the originals. */
typedef struct {
    void *tuples; /* NULL if the changes are not wanted */
    uint8_t *signs;
    uint32_t count;
    size_t string_bytes; /* counted only in a piecewise write */
} change_log;

typedef struct {
    ctable *table;
    write_rules rules;
    change_log changes;
    write_result result;
    error *err;
} writer;

/* A row of the input, packed, with the tag of its primary key. */
typedef struct {
    tuple *row;
    uint32_t tag;
} input_row;

static change_log change_log_new(const ctable *table, size_t most)
{
    return (change_log){.tuples = arena_alloc(table->scratch, most * tuple_bytes(&table->format)),
                        .signs = arena_alloc(table->scratch, most)};
}

static void log_change(writer *self, const tuple *row, sign row_sign)
{
    change_log *log = &self->changes;
    if (!log->tuples)
        return;
    const tuple_format *format = &self->table->format;
    tuple_share(format, tuple_at(format, log->tuples, log->count), row);
    log->signs[log->count++] = row_sign;
    if (self->rules.is_piecewise)
        log->string_bytes += tuple_string_bytes(format, row);
}

static bool is_full(const writer *self)
{
    return self->changes.string_bytes >= PIECE_BYTES;
}

static void release_changes(writer *self)
{
    tuple_format *format = &self->table->format;
    for (uint32_t i = 0; format->heap_bytes > 0 && i < self->changes.count; i++)
        tuple_release(format, tuple_at(format, self->changes.tuples, i));
}

static batch *finish_changes(writer *self, const schema *fields, arena *memory)
{
    tuple_format *format = &self->table->format;
    const change_log *log = &self->changes;
    const tuple **rows = ARENA_ARRAY(self->table->scratch, const tuple *, log->count);
    uint8_t any_sign = SIGN_INSERT;
    for (uint32_t i = 0; i < log->count; i++) {
        rows[i] = tuple_at(format, log->tuples, i);
        any_sign |= log->signs[i];
    }
    batch *result = tuples_unpack(format, rows, log->count, fields, memory);
    result->signs = any_sign ? arena_copy(memory, log->signs, log->count) : NULL;
    release_changes(self);
    return result;
}

static void spare_from_sweep(ctable *table, uint32_t slot)
{
    if (table->marks && slot < table->marked_end)
        bitmap_set(table->marks, slot);
}

/* Keeps the committed version of a row that is about to be written. */
static void preserve(ctable *table, uint32_t slot, tuple *row)
{
    if (row->stamp == table->open_stamp)
        return;
    if (table->is_final && row->older == SLOT_NONE && !table_snapshots_see(table, row->stamp)) {
        row->stamp = table->open_stamp;
        return;
    }
    uint32_t version = slot_pool_take(&table->versions);
    tuple_share(&table->format, table_version(table, version), row);
    *row = (tuple){.stamp = table->open_stamp, .older = version};
    slot_list_push(&table->touched, slot);
}

static void add_row(writer *self, input_row input)
{
    ctable *table = self->table;
    uint32_t slot = slot_pool_take(&table->rows);
    tuple *row = table_row(table, slot);
    *row = (tuple){.stamp = table->open_stamp, .older = SLOT_NONE};
    tuple_assign(&table->format, row, true, input.row);
    VECTOR_EACH (index, table->indexes)
        table_index_link(*index, slot,
                         *index == table->primary ? input.tag : tuple_key_tag(&(*index)->key, row));
    if (!table->is_final)
        slot_list_push(&table->touched, slot);
    spare_from_sweep(table, slot);
    table->row_count++;
    log_change(self, row, SIGN_INSERT);
}

static void remove_row(writer *self, uint32_t slot)
{
    ctable *table = self->table;
    tuple *row = table_row(table, slot);
    log_change(self, row, SIGN_DELETE);
    VECTOR_EACH (index, table->indexes)
        table_index_unlink(*index, slot);
    preserve(table, slot, row);
    tuple_release(&table->format, row);
    row->is_dead = true;
    table->row_count--;
    if (table->is_final && row->older == SLOT_NONE)
        slot_pool_give(&table->rows, slot);
}

/* Dropped columns stay as they are too, so that they never make a write look like a change. */
static void take_unchanged(const writer *self, tuple *input, const tuple *old)
{
    const tuple_format *format = &self->table->format;
    uint32_t defined = self->table->definition->schema.count;
    const bool *unchanged = self->rules.unchanged;
    for (uint32_t i = unchanged ? 0 : defined; i < format->cells.count; i++)
        if (i >= defined || (unchanged && unchanged[i]))
            tuple_copy_cell(input, &format->cells.items[i], old, &format->cells.items[i]);
}

/* The input has the row's primary key. */
static void replace_row(writer *self, uint32_t slot, tuple *input)
{
    ctable *table = self->table;
    tuple *row = table_row(table, slot);
    spare_from_sweep(table, slot);
    take_unchanged(self, input, row);
    if (!table->definition->options.ttl_us && tuples_identical(&table->format, row, input))
        return;

    log_change(self, row, SIGN_UPDATE_OLD);
    VECTOR_EACH (each, table->indexes) {
        ctable_index *index = *each;
        index->is_moving = index != table->primary && !tuple_key_equal(&index->key, row, input);
        if (index->is_moving)
            table_index_unlink(index, slot);
    }
    preserve(table, slot, row);
    tuple_assign(&table->format, row, false, input);
    VECTOR_EACH (index, table->indexes)
        if ((*index)->is_moving)
            table_index_link(*index, slot, tuple_key_tag(&(*index)->key, row));
    log_change(self, row, SIGN_UPDATE_NEW);
}

static bool refuse_duplicate(const writer *self, const tuple *input)
{
    const ctable *table = self->table;
    buffer key = {0};
    tuple_key_describe(&table->primary->key, input, &table->definition->schema, &key);
    error_fill(self->err, SQLSTATE_UNIQUE,
               "duplicate key value violates unique constraint \"%s_pkey\": Key %s already exists",
               table->definition->name,
               slice_printable(buffer_slice(&key), MAX_KEY_TEXT_BYTES, table->scratch));
    buffer_free(&key);
    return false;
}

static uint32_t find_row(const writer *self, input_row input)
{
    return table_index_find(self->table->primary, input.row, input.tag);
}

/* Writes a row under the rule for conflicts, and with it deletes the row in slot `leaving`, if
 * there is one. */
static bool insert(writer *self, input_row input, uint32_t leaving)
{
    ctable *table = self->table;
    uint32_t taken = table->definition->is_bag ? SLOT_NONE : find_row(self, input);
    if (taken != SLOT_NONE && self->rules.on_conflict == CONFLICT_FAIL)
        return refuse_duplicate(self, input.row);
    if (taken != SLOT_NONE && self->rules.on_conflict == CONFLICT_SKIP) {
        spare_from_sweep(table, taken);
        return true;
    }
    if (leaving != SLOT_NONE)
        remove_row(self, leaving);
    self->result.written++;
    if (taken == SLOT_NONE) {
        add_row(self, input);
        return true;
    }
    self->result.replaced++;
    self->result.replaced_recent += table_row(table, taken)->stamp >= table->recent_stamp;
    replace_row(self, taken, input.row);
    return true;
}

/* A row whose key changes comes out as a delete and an insert, since a subscriber who is shown only
 * the new half of an update could not tell which row has gone. */
static bool update(writer *self, input_row before, input_row after)
{
    ctable *table = self->table;
    uint32_t slot = find_row(self, before);
    if (slot == SLOT_NONE)
        return insert(self, after, SLOT_NONE);
    const tuple *row = table_row(table, slot);
    take_unchanged(self, after.row, row);
    if (tuple_key_equal(&table->primary->key, row, after.row)) {
        self->result.written++;
        replace_row(self, slot, after.row);
        return true;
    }
    if (!self->rules.unchanged && table->format.heap_bytes == 0)
        return insert(self, after, slot);

    /* The new half is now complete, but may borrow strings from the row that leaves. The old half
     * has served, so it holds them meanwhile. */
    tuple_share(&table->format, before.row, row);
    const bool *unchanged = self->rules.unchanged;
    self->rules.unchanged = NULL;
    after.tag = tuple_key_tag(&table->primary->key, after.row);
    bool is_written = insert(self, after, slot);
    self->rules.unchanged = unchanged;
    tuple_release(&table->format, before.row);
    return is_written;
}

static void prefetch_rows(const ctable *table, const uint32_t *tags, uint32_t count)
{
    const ctable_index *primary = table->primary;
    for (uint32_t i = 0; primary->is_unique && i < count; i++) {
        slot_search search = slot_map_search(&primary->map, tags[i]);
        uint32_t slot = slot_search_next(&search);
        if (slot != SLOT_NONE) {
            __builtin_prefetch(table_row(table, slot));
            __builtin_prefetch(table_row(table, slot)->data + table->format.data_bytes - 1);
        }
    }
}

static bool starts_update(const batch *rows, uint32_t row)
{
    return batch_sign(rows, row) == SIGN_UPDATE_OLD && row + 1 < rows->rows &&
           batch_sign(rows, row + 1) == SIGN_UPDATE_NEW;
}

static bool write_block(writer *self, const batch *rows, uint32_t first, uint32_t count,
                        const uint32_t *tags, void *packed)
{
    ctable *table = self->table;
    for (uint32_t i = 0; i < count; i++)
        slot_map_prefetch(&table->primary->map, tags[i]);
    tuples_pack(&table->format, rows->columns, rows->schema->count, first, count, packed);
    prefetch_rows(table, tags, count);

    uint32_t i = 0;
    for (; i < count && !is_full(self); i++) {
        input_row input = {tuple_at(&table->format, packed, i), tags[i]};
        if (!batch_deletes(rows, first + i)) {
            if (!insert(self, input, SLOT_NONE))
                return false;
        } else if (starts_update(rows, first + i)) {
            i++;
            if (!update(self, input, (input_row){tuple_at(&table->format, packed, i), tags[i]}))
                return false;
        } else {
            uint32_t slot = find_row(self, input);
            if (slot != SLOT_NONE)
                remove_row(self, slot);
            self->result.written += slot != SLOT_NONE;
        }
    }
    self->result.rows_taken = first + i;
    return true;
}

static const batch *conform(const ctable *table, const batch *rows)
{
    const schema *fields = &table->definition->schema;
    bool is_same = rows->schema->count == fields->count;
    for (uint32_t i = 0; is_same && i < fields->count; i++)
        is_same = rows->schema->fields[i].id == fields->fields[i].id;
    return is_same ? rows : batch_conform(rows, fields, table->scratch);
}

static bool write_rows(writer *self, const batch *rows)
{
    ctable *table = self->table;
    const tuple_key *key = &table->primary->key;
    column *keys = ARENA_ARRAY(table->scratch, column, key->columns.count);
    for (uint32_t i = 0; i < key->columns.count; i++)
        keys[i] = rows->columns[key->cells[i]->number];
    const uint32_t *tags = tuple_key_tags(key, keys, rows->rows, table->scratch);
    void *packed =
        arena_alloc(table->scratch, MIN(rows->rows, BLOCK_ROWS + 1) * tuple_bytes(&table->format));

    for (uint32_t first = 0, count; first < rows->rows && !is_full(self); first += count) {
        if (first > 0 && self->rules.between_blocks.call)
            self->rules.between_blocks.call(self->rules.between_blocks.context);
        count = MIN(BLOCK_ROWS, rows->rows - first);
        count += starts_update(rows, first + count - 1);
        if (!write_block(self, rows, first, count, tags + first, packed))
            return false;
    }
    return true;
}

static batch *changes_of(writer *self, const batch *rows, bool may_borrow, arena *memory)
{
    if (!may_borrow || rows->signs || self->result.replaced > 0 || self->changes.count < rows->rows)
        return finish_changes(self, rows->schema, memory);
    release_changes(self);
    batch *same = arena_copy(memory, rows, sizeof *rows);
    same->behind = NULL;
    return same;
}

bool ctable_write(ctable *self, const batch *rows, write_rules rules, arena *memory,
                  write_result *result, error *err)
{
    ASSERT(self->open_stamp != 0);
    writer writing = {.table = self, .rules = rules, .err = err};
    if (memory)
        writing.changes = change_log_new(self, 2 * (size_t)rows->rows);
    const batch *given = rows;
    rows = conform(self, rows);
    bool is_written = write_rows(&writing, rows);
    if (memory) {
        batch *changes = writing.result.changes =
            changes_of(&writing, rows, rules.is_piecewise && rows == given, memory);
        changes->header = rows->header;
        changes->header.events = batch_count_events(changes);
    }
    *result = writing.result;
    arena_reset(self->scratch);
    return is_written;
}

void ctable_apply(ctable *self, const batch *rows)
{
    write_result result;
    error err;
    ctable_write(self, rows, (write_rules){.on_conflict = CONFLICT_REPLACE}, NULL, &result, &err);
}

void ctable_mark(ctable *self)
{
    ASSERT(self->open_stamp != 0);
    free(self->marks);
    self->marks = memory_zeroed((bitmap_words(self->rows.end) + 1) * sizeof *self->marks);
    self->marked_end = self->rows.end;
    self->sweep_slot = 0;
}

batch *ctable_sweep(ctable *self, arena *memory)
{
    ASSERT(self->marks);
    writer sweeping = {.table = self, .changes = change_log_new(self, BATCH_ROWS)};
    size_t bytes = 0;
    while (self->sweep_slot < self->marked_end && sweeping.changes.count < BATCH_ROWS &&
           bytes < BATCH_BYTES) {
        uint32_t slot = self->sweep_slot++;
        if (!bitmap_get(self->marks, slot) && !table_row(self, slot)->is_dead) {
            bytes += tuple_string_bytes(&self->format, table_row(self, slot));
            remove_row(&sweeping, slot);
        }
    }
    batch *deleted = NULL;
    if (sweeping.changes.count > 0) {
        deleted = finish_changes(&sweeping, &self->definition->schema, memory);
        deleted->header.events = deleted->rows;
    }
    arena_reset(self->scratch);
    return deleted;
}

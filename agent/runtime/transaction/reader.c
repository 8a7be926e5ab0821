#include "agent/runtime/transaction/reader.h"

void reader_release(reader *self)
{
    if (self->versions)
        history_scan_destroy(&self->versions);
    if (self->own_index)
        ctable_index_release(&self->own_index);
    if (self->has_own)
        shadow_view_close(&self->own);
    feed_destroy(&self->events);
    read_set_release(&self->reads);
    pin_release(&self->stored);
}

/* What the transaction has written is believed from the time of its snapshot. */
static void date_beliefs(const reader *self, batch *versions)
{
    const int at = schema_find_id(versions->schema, COLUMN_ID_SYSTEM_FROM);
    for (uint32_t row = 0; at >= 0 && row < versions->rows; row++)
        versions->columns[at].ints[row] = MIN(versions->columns[at].ints[row], self->time_us);
}

/* Leaves only the wanted columns, too. `found->key_rows` may be NULL. */
static void hide_covered(const reader *self, ctable_matches *found, arena *memory)
{
    uint32_t *kept;
    const uint32_t count = shadow_view_uncovered(&self->own, found->rows, memory, &kept);
    for (uint32_t at = 0; found->key_rows && at < count; at++)
        found->key_rows[at] = found->key_rows[kept[at]];
    found->rows = batch_conform(found->rows, &self->wanted->schema, memory);
    if (count < found->rows->rows)
        found->rows = batch_take(found->rows, kept, count, memory);
}

/* Both are by key row, and so is the result. */
static ctable_matches merge(ctable_matches first, ctable_matches second, arena *memory)
{
    const uint32_t first_count = first.rows->rows, count = first_count + second.rows->rows;
    if (first_count == 0 || first_count == count)
        return first_count == 0 ? second : first;
    uint32_t *order = ARENA_ARRAY(memory, uint32_t, count);
    uint32_t *key_rows = ARENA_ARRAY(memory, uint32_t, count);
    for (uint32_t at = 0, a = 0, b = 0; at < count; at++) {
        const bool takes_first =
            b == second.rows->rows || (a < first_count && first.key_rows[a] <= second.key_rows[b]);
        key_rows[at] = takes_first ? first.key_rows[a] : second.key_rows[b];
        order[at] = takes_first ? a++ : first_count + b++;
    }
    batch *const both[] = {first.rows, second.rows};
    const batch *joined = batch_concatenate(first.rows->schema, both, COUNT_OF(both), memory);
    return (ctable_matches){key_rows, batch_take(joined, order, count, memory)};
}

/* A part has the own rows of the keys that the stored table is done with in that part. */
static bool probe_rows(lookup_layer *layer, ctable_index *index, ctable_probe *probe,
                       const schema *fields, arena *memory, ctable_matches *out)
{
    reader *self = (reader *)layer;
    if (self->reads && probe->next_row == 0 && probe->next_match == 0)
        read_set_add_keys(self->reads, self->stored, self->index_columns, probe->keys,
                          probe->key_rows, memory);
    if (!self->has_own)
        return ctable_index_probe(index, probe, fields, memory, out);

    while (probe->next_row < probe->key_rows) {
        ctable_probe own = {
            .snapshot = self->own.content.rows, .keys = probe->keys, .next_row = probe->next_row};
        if (ctable_index_probe(index, probe, self->stored_fields, memory, out))
            hide_covered(self, out, memory);
        else
            *out = (ctable_matches){.rows = batch_new(fields, 0, memory)};
        own.key_rows = probe->next_row;
        for (ctable_matches part; ctable_index_probe(self->own_index, &own, fields, memory, &part);)
            *out = merge(*out, part, memory);
        if (out->rows->rows > 0)
            return true;
    }
    return false;
}

static bool probe_versions(lookup_layer *layer, int64_t system_time_us, const column *keys,
                           const column *valid_times, uint32_t key_rows, arena *memory,
                           ctable_matches *out, error *err)
{
    reader *self = (reader *)layer;
    if (self->reads)
        read_set_add_keys(self->reads, self->stored, self->index_columns, keys, key_rows, memory);
    if (!history_probe(self->stored->history, self->stored->versions, system_time_us, keys,
                       valid_times, key_rows, self->stored_fields, memory, out, err))
        return false;
    if (!self->has_own)
        return true;
    ctable_matches own;
    if (!history_probe(self->own.content.history, self->own.content.versions, TIME_MAX, keys,
                       valid_times, key_rows, &self->wanted->schema, memory, &own, err))
        return false;
    hide_covered(self, out, memory);
    date_beliefs(self, own.rows);
    *out = merge(*out, own, memory);
    return true;
}

void reader_start_lookups(reader *self, column_list index_columns)
{
    self->layer = (lookup_layer){probe_rows, probe_versions};
    self->index_columns = index_columns;
    if (self->has_own && self->stored->table)
        self->own_index = ctable_index_acquire(self->own.content.table, index_columns);
}

/* `*rows` is NULL after the last. */
static bool next_of(reader *self, const pin *layer, const schema *fields, arena *memory,
                    batch **rows, error *err)
{
    if (!self->stored->history) {
        *rows = ctable_snapshot_read(layer->rows, &self->place, fields, memory);
        return true;
    }
    if (!self->versions)
        self->versions = history_scan_new(layer->versions, &self->filter, fields);
    return history_scan_next(self->versions, memory, rows, err);
}

static query_status next_rows(reader *self, arena *memory, const batch **rows, error *err)
{
    ctable_matches found = {0};
    if (!self->is_past_stored) {
        if (!next_of(self, self->stored, self->stored_fields, memory, &found.rows, err))
            return QUERY_FAILED;
        if (found.rows && self->has_own)
            hide_covered(self, &found, memory);
    }
    if (!found.rows && !self->is_past_stored) {
        self->is_past_stored = true;
        self->place = 0;
        if (self->versions)
            history_scan_destroy(&self->versions);
    }
    if (!found.rows && self->has_own) {
        if (!next_of(self, &self->own.content, &self->wanted->schema, memory, &found.rows, err))
            return QUERY_FAILED;
        if (found.rows)
            date_beliefs(self, found.rows);
    }
    *rows = found.rows;
    return found.rows ? QUERY_READY : QUERY_DONE;
}

static query_status next_events(reader *self, arena *memory, const batch **rows, error *err)
{
    if (!self->is_past_stored) {
        const delivery next = feed_next(self->events, err);
        if (next.kind == DELIVERY_FAILED || next.kind == DELIVERY_GAP)
            return QUERY_FAILED;
        self->is_past_stored =
            next.kind == DELIVERY_END || next.frame.header.seq >= self->stored->seq;
        if (!self->is_past_stored) {
            *rows = feed_rows(self->events, &next, &self->wanted->schema, memory, err);
            return *rows ? QUERY_READY : QUERY_FAILED;
        }
    }
    if (self->place == self->own_events.count)
        return QUERY_DONE;
    *rows = self->own_events.items[self->place++];
    return QUERY_READY;
}

query_status reader_next(reader *self, arena *memory, const batch **rows, error *err)
{
    return (self->wanted->mode == INPUT_RETAINED ? next_events : next_rows)(self, memory, rows,
                                                                            err);
}

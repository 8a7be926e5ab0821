/* Takes a key's believed records back from their segments, for an edit that reaches into the past.
 * They count as moved only once the edit has changed something. */
#include "cached_table/history/store.h"

typedef struct {
    history_snapshot newest;
    segment_cursor cursor;
    size_t next_segment;
    block_hits hits;
} believed_search;

static void start_search(believed_search *self, history *owner, const key_ref *key, period valid)
{
    self->newest = history_newest(owner);
    self->cursor = (segment_cursor){.window = {valid, SYSTEM_LATEST}, .key = key};
    self->next_segment = 0;
}

/* Finds the next block that has any. After the last there are no hits. */
static bool search_on(believed_search *self, error *err)
{
    const shelf *all = self->newest.shelf;
    for (self->hits.count = 0; self->hits.count == 0;) {
        if (!self->cursor.source) {
            if (self->next_segment == all->segments.count)
                return true;
            self->cursor.source = all->segments.items[self->next_segment++];
            self->cursor.page = self->cursor.next = 0;
        }
        if (!history_next_hits(&self->newest, &self->cursor, NULL, &self->hits, err))
            return false;
        if (!self->hits.read)
            self->cursor.source = NULL;
    }
    return true;
}

bool history_find_next_start(history *self, key_ref key, int64_t after_us, period *within,
                             error *err)
{
    believed_search search;
    start_search(&search, self, &key, *within);
    while (search_on(&search, err)) {
        if (search.hits.count == 0)
            return true;
        for (uint32_t i = 0; i < search.hits.count; i++) {
            int64_t start_us = search.hits.read->columns[AT_VALID_FROM].ints[search.hits.rows[i]];
            if (start_us > after_us)
                within->to_us = MIN(within->to_us, start_us);
        }
        if (period_is_empty(*within))
            return true;
    }
    return false;
}

static bool recall_hits(history *self, const believed_search *search, uint32_t tag,
                        uint32_t *key_slot, error *err)
{
    const block_hits *hits = &search->hits;
    segment *source = search->cursor.source;
    arena *memory = self->block_memory;
    arena_reset(memory);
    column *columns = ARENA_ARRAY(memory, column, self->columns.count);
    for (uint32_t i = 0; i < self->columns.count; i++)
        columns[i] = block_field(hits->read, &self->columns.fields[i], memory);
    if (!segment_check(source, &hits->entry, hits->read, err))
        return false;
    tuple *draft = arena_alloc(memory, tuple_bytes(&self->recent->format));
    for (uint32_t i = 0; i < hits->count; i++) {
        uint32_t row = hits->rows[i];
        record_times times = times_at(hits->read->columns, row);
        tuples_pack(&self->recent->format, columns, self->columns.count, row, 1, draft);
        uint32_t slot = recent_add(self->recent, key_slot, tag, draft, &times);
        VECTOR_PUSH(self->recalled,
                    (recalled_record){source, (uint32_t)hits->entry.first_row + row, slot, times});
    }
    return true;
}

bool history_recall(history *self, key_ref key, uint32_t tag, period valid, uint32_t *key_slot,
                    error *err)
{
    believed_search search;
    start_search(&search, self, &key, valid);
    self->retired_before_recall = self->recent->retired[KIND_BELIEVED].count;
    self->retired_bytes_before_recall = self->recent->retired_string_bytes[KIND_BELIEVED];
    bool ok;
    do
        ok = search_on(&search, err) &&
             (search.hits.count == 0 || recall_hits(self, &search, tag, key_slot, err));
    while (ok && search.hits.count > 0);
    if (!ok)
        history_end_recall(self, key, false);
    return ok;
}

void history_end_recall(history *self, key_ref key, bool has_changed)
{
    if (has_changed) {
        VECTOR_EACH (each, self->recalled) {
            segment_move(each->source, each->row, self->recent->stamp);
            each->source->moved_versions += record_versions(&each->times);
            if (each->source->merge)
                merge_note_move(each->source->merge, key, &each->times);
        }
    } else {
        arena_reset(self->block_memory);
        uint32_t *slots = ARENA_ARRAY(self->block_memory, uint32_t, self->recalled.count);
        for (size_t i = 0; i < self->recalled.count; i++)
            slots[i] = self->recalled.items[i].slot;
        recent_remove(self->recent, slots, (uint32_t)self->recalled.count,
                      history_needed_stamp(self));
        self->recent->retired[KIND_BELIEVED].count = self->retired_before_recall;
        self->recent->retired_string_bytes[KIND_BELIEVED] = self->retired_bytes_before_recall;
    }
    self->recalled.count = 0;
    if (self->recalled.capacity > BATCH_ROWS)
        VECTOR_FREE(self->recalled);
}

/* Snapshots, and the old versions that are kept for them.
 *
 * An old version belongs to the newest snapshot that sees it. When that one goes, the version
 * passes to the one before if that sees it too, and is freed otherwise. So a snapshot costs at most
 * one version a row, however often the row is written. */
#include "cached_table/table.h"

typedef struct {
    uint32_t slot, version;
} kept_version;

typedef struct {
    uint32_t slot, previous;
} past_link;

/* An index has only the newest rows. This has the rest of what a snapshot sees: the rows that were
 * written since, under the keys they had. It is built at the snapshot's first look-up, so writers
 * do nothing for a snapshot that only scans. */
typedef struct {
    ctable_index *index;
    slot_map chains; /* from a tag to the last link with that tag */
    VECTOR(past_link) links;
    size_t touched_seen; /* how many of the open commit's rows have been considered */
    /* The last key's rows, so that a long list is not gathered again for each of its parts. */
    slot_list answer;
} past_index;

struct ctable_snapshot {
    ctable *table;
    uint64_t stamp;
    uint32_t next_slot;
    VECTOR(kept_version) kept;
    VECTOR(past_index) pasts;
};

ctable_snapshot *ctable_snapshot_new(ctable *self)
{
    ASSERT(!self->is_final);
    ctable_snapshot *snapshot = NEW(ctable_snapshot);
    snapshot->table = self;
    snapshot->stamp = self->committed_stamp;
    self->references++;
    VECTOR_PUSH(self->snapshots, snapshot);
    return snapshot;
}

static size_t place_of(const ctable_snapshot *self)
{
    size_t place = 0;
    while (self->table->snapshots.items[place] != self)
        place++;
    return place;
}

/* For a version that was replaced after the snapshot was taken. */
static bool sees(const ctable_snapshot *self, uint32_t version)
{
    return table_version(self->table, version)->stamp <= self->stamp;
}

void ctable_snapshot_destroy(ctable_snapshot **self)
{
    ctable_snapshot *snapshot = *self;
    if (!snapshot)
        return;
    ctable *table = snapshot->table;
    size_t place = place_of(snapshot);
    ctable_snapshot *before = place > 0 ? table->snapshots.items[place - 1] : NULL;
    VECTOR_REMOVE(table->snapshots, place);
    VECTOR_EACH (kept, snapshot->kept) {
        if (before && sees(before, kept->version))
            VECTOR_PUSH(before->kept, *kept);
        else
            table_forget_version(table, kept->slot, kept->version);
    }
    slot_pool_trim(&table->versions);

    VECTOR_EACH (past, snapshot->pasts) {
        ctable_index_release(&past->index);
        slot_map_free(&past->chains);
        VECTOR_FREE(past->links);
        VECTOR_FREE(past->answer);
    }
    VECTOR_FREE(snapshot->pasts);
    VECTOR_FREE(snapshot->kept);
    free(snapshot);
    table_release(table);
    *self = NULL;
}

bool table_snapshots_see(const ctable *self, uint64_t stamp)
{
    const size_t count = self->snapshots.count;
    return count > 0 && stamp <= self->snapshots.items[count - 1]->stamp;
}

bool table_snapshots_keep(ctable *self, uint32_t slot, uint32_t version)
{
    if (self->snapshots.count == 0)
        return false;
    ctable_snapshot *newest = self->snapshots.items[self->snapshots.count - 1];
    if (!sees(newest, version))
        return false;
    VECTOR_PUSH(newest->kept, (kept_version){slot, version});
    return true;
}

size_t table_snapshot_bytes(const ctable_snapshot *self)
{
    size_t bytes = sizeof *self + self->kept.capacity * sizeof(kept_version);
    VECTOR_EACH (past, self->pasts)
        bytes += slot_map_bytes(&past->chains) + past->links.capacity * sizeof *past->links.items +
                 past->answer.capacity * sizeof(uint32_t);
    return bytes;
}

uint64_t table_snapshot_stamp(const ctable_snapshot *self)
{
    const ctable *table = self->table;
    bool is_current =
        self->stamp == table->committed_stamp && table->touched.count == 0 && !table->is_final;
    return is_current ? STAMP_NEWEST : self->stamp;
}

static batch *read_as_of(const ctable *table, uint64_t stamp, uint32_t *place, const schema *fields,
                         arena *memory)
{
    if (*place >= table->rows.end)
        return NULL;
    uint32_t room = MIN(BATCH_ROWS, table->rows.end - *place), count = 0;
    const tuple **rows = ARENA_ARRAY(memory, const tuple *, room);
    size_t bytes = 0;
    while (count < room && bytes < BATCH_BYTES && *place < table->rows.end) {
        const tuple *row = table_row_as_of(table, (*place)++, stamp);
        if (row) {
            rows[count++] = row;
            bytes += tuple_string_bytes(&table->format, row);
        }
    }
    return count > 0 ? tuples_unpack(&table->format, rows, count, fields, memory) : NULL;
}

batch *ctable_read(const ctable *self, uint32_t *place, const schema *fields, arena *memory)
{
    return read_as_of(self, STAMP_NEWEST, place, fields, memory);
}

batch *ctable_snapshot_read(const ctable_snapshot *self, uint32_t *place, const schema *fields,
                            arena *memory)
{
    return read_as_of(self->table, self->stamp, place, fields, memory);
}

batch *ctable_snapshot_next(ctable_snapshot *self, const schema *fields, arena *memory)
{
    return ctable_snapshot_read(self, &self->next_slot, fields, memory);
}

size_t ctable_snapshot_kept_bytes(const ctable_snapshot *self)
{
    const ctable *table = self->table;
    const size_t tuples = MAX(table->row_count + table->versions.end, 1);
    return self->kept.count * (tuple_bytes(&table->format) + table->format.heap_bytes / tuples);
}

static void past_add(const ctable_snapshot *self, past_index *past, uint32_t slot, uint32_t version)
{
    if (version == SLOT_NONE || !sees(self, version))
        return;
    uint32_t tag = tuple_key_tag(&past->index->key, table_version(self->table, version));
    slot_search search = slot_map_search(&past->chains, tag);
    uint32_t previous = slot_search_next(&search), link = (uint32_t)past->links.count;
    if (previous == SLOT_NONE)
        slot_map_add(&past->chains, tag, link);
    else
        slot_search_replace(&search, link);
    VECTOR_PUSH(past->links, (past_link){slot, previous});
}

static void past_catch_up(const ctable_snapshot *self, past_index *past)
{
    const ctable *table = self->table;
    for (; past->touched_seen < table->touched.count; past->touched_seen++) {
        uint32_t slot = table->touched.items[past->touched_seen];
        past_add(self, past, slot, table_row(table, slot)->older);
    }
}

void table_snapshots_end_commit(ctable *self, bool is_committed)
{
    VECTOR_EACH (snapshot, self->snapshots) {
        VECTOR_EACH (past, (*snapshot)->pasts) {
            if (is_committed)
                past_catch_up(*snapshot, past);
            past->touched_seen = 0;
        }
    }
}

static past_index *past_of(const ctable_snapshot *self, ctable_index *index)
{
    VECTOR_EACH (past, self->pasts)
        if (past->index == index)
            return past;

    ctable *table = self->table;
    past_index past = {.index = ctable_index_acquire(table, index->key.columns),
                       .chains = slot_map_new()};
    size_t place = place_of(self);
    for (size_t i = place; i < table->snapshots.count; i++)
        VECTOR_EACH (kept, table->snapshots.items[i]->kept)
            past_add(self, &past, kept->slot, kept->version);
    ctable_snapshot *owner = table->snapshots.items[place];
    VECTOR_PUSH(owner->pasts, past);
    return &owner->pasts.items[owner->pasts.count - 1];
}

static void gather_answer(const ctable_snapshot *self, past_index *past, const column *keys,
                          uint32_t at, uint32_t tag)
{
    const ctable *table = self->table;
    slot_list *answer = &past->answer;
    uint32_t one;
    slot_span newest = table_index_rows(past->index, keys, at, tag, &one);
    answer->count = 0;
    for (uint32_t i = 0; i < newest.count; i++)
        if (table_row(table, newest.slots[i])->stamp <= self->stamp)
            slot_list_push(answer, newest.slots[i]);

    size_t unwritten = answer->count;
    past_catch_up(self, past);
    slot_search search = slot_map_search(&past->chains, tag);
    for (uint32_t link = slot_search_next(&search); link != SLOT_NONE;
         link = past->links.items[link].previous) {
        uint32_t slot = past->links.items[link].slot;
        if (tuple_key_matches(&past->index->key, table_row_as_of(table, slot, self->stamp), keys,
                              at))
            slot_list_push(answer, slot);
    }
    if (answer->count == unwritten)
        return;

    /* A row whose write was rolled back is found more than once. */
    table_sort_slots(table, self->stamp, answer->items, answer->count);
    size_t distinct = 1;
    for (size_t i = 1; i < answer->count; i++)
        if (answer->items[i] != answer->items[distinct - 1])
            answer->items[distinct++] = answer->items[i];
    answer->count = distinct;
}

slot_span table_snapshot_rows(const ctable_snapshot *self, ctable_index *index, const column *keys,
                              uint32_t at, uint32_t tag)
{
    past_index *past = past_of(self, index);
    const slot_list *answer = &past->answer;
    if (answer->count == 0 ||
        !tuple_key_matches(&index->key, table_row_as_of(self->table, answer->items[0], self->stamp),
                           keys, at))
        gather_answer(self, past, keys, at, tag);
    return (slot_span){answer->items, (uint32_t)answer->count};
}

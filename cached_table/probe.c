/* Look-ups of a batch of keys. All the keys are hashed first, so that the memory which one needs
 * can be fetched while others are dealt with. */
#include "cached_table/table.h"

enum {
    /* How many keys ahead the map is prefetched. */
    PREFETCH_KEYS = 16,
    /* How many keys find their candidate row before any is compared, which gives the rows time to
     * arrive and leaves them in the first-level cache. */
    BLOCK_KEYS = 256,
};

typedef struct {
    uint32_t *key_rows;
    const tuple **tuples;
    uint32_t count;
} match_list;

/* Some rows of the keys, from a multiple of 64 so that the bitmaps can be shared. */
typedef struct {
    uint32_t first, end;
    const uint32_t *tags; /* from `first` */
    uint64_t *nulls;      /* from `first`; NULL if no key has a NULL */
} key_range;

static key_range hash_keys(const ctable_index *self, const ctable_probe *probe, uint32_t most,
                           arena *memory)
{
    key_range range = {.first = probe->next_row / 64 * 64};
    uint32_t rows = MIN(probe->key_rows - range.first, most);
    range.end = range.first + rows;
    column *keys = ARENA_ARRAY(memory, column, self->key.columns.count);
    for (uint32_t i = 0; i < self->key.columns.count; i++) {
        keys[i] = probe->keys[i];
        keys[i].values = (char *)keys[i].values + range.first * type_width(keys[i].type);
        if (!keys[i].nulls)
            continue;
        keys[i].nulls += range.first / 64;
        range.nulls = range.nulls ? range.nulls : bitmap_new(rows, memory);
        for (size_t word = 0; word < bitmap_words(rows); word++)
            range.nulls[word] |= keys[i].nulls[word];
    }
    range.tags = tuple_key_tags(&self->key, keys, rows, memory);
    return range;
}

static bool has_null(const key_range *range, uint32_t row)
{
    return range->nulls && bitmap_get(range->nulls, row - range->first);
}

/* For each key, the first row with its tag, or NULL. It is nearly always the right one. */
static void find_candidates(const ctable_index *self, const key_range *range, uint32_t first,
                            uint32_t count, const tuple **restrict candidates)
{
    const slot_map map = self->map;
    const slot_pool rows = self->table->rows;
    const uint32_t *tags = range->tags + (first - range->first);
    for (uint32_t i = 0; i < count; i++)
        slot_map_prefetch(&map, tags[i]);
    for (uint32_t i = 0; i < count; i++) {
        slot_search search = slot_map_search(&map, tags[i]);
        uint32_t slot = slot_search_next(&search);
        const char *row = slot == SLOT_NONE ? NULL : slot_pool_at(&rows, slot);
        candidates[i] = (const tuple *)row;
        if (row) {
            __builtin_prefetch(row + sizeof(tuple));
            __builtin_prefetch(row + rows.item_bytes - 1);
        }
    }
    for (uint32_t i = 0; range->nulls && i < count; i++)
        if (has_null(range, first + i))
            candidates[i] = NULL;
}

/* The way of most joins: one row at most for each key, from the newest rows. */
static void match_unique(ctable_index *self, ctable_probe *probe, const key_range *range,
                         match_list *found)
{
    uint32_t matched = 0;
    for (uint32_t first = probe->next_row; first < range->end; first += BLOCK_KEYS) {
        uint32_t count = MIN(BLOCK_KEYS, range->end - first);
        const tuple *rows[BLOCK_KEYS];
        find_candidates(self, range, first, count, rows);
        bool tags_collide = tuple_key_verify(&self->key, rows, probe->keys, first, count) > 0;
        for (uint32_t i = 0; tags_collide && i < count; i++) {
            uint32_t at = first + i, slot;
            if (!rows[i] && !has_null(range, at) &&
                table_index_rows(self, probe->keys, at, range->tags[at - range->first], &slot)
                    .count)
                rows[i] = table_row(self->table, slot);
        }
        for (uint32_t i = 0; i < count; i++) {
            found->key_rows[matched] = first + i;
            found->tuples[matched] = rows[i];
            matched += rows[i] != NULL;
        }
    }
    found->count = matched;
    probe->next_row = range->end;
}

static void match_lists(ctable_index *self, ctable_probe *probe, const key_range *range,
                        uint64_t stamp, uint32_t room, match_list *found)
{
    for (; probe->next_row < range->end; probe->next_row++, probe->next_match = 0) {
        uint32_t at = probe->next_row, tag = range->tags[at - range->first], one;
        if (at + PREFETCH_KEYS < range->end)
            slot_map_prefetch(&self->map, range->tags[at + PREFETCH_KEYS - range->first]);
        if (has_null(range, at))
            continue;
        slot_span rows = stamp == STAMP_NEWEST
                             ? table_index_rows(self, probe->keys, at, tag, &one)
                             : table_snapshot_rows(probe->snapshot, self, probe->keys, at, tag);
        for (; probe->next_match < rows.count; probe->next_match++) {
            if (found->count == room)
                return;
            found->key_rows[found->count] = at;
            found->tuples[found->count++] =
                table_row_as_of(self->table, rows.slots[probe->next_match], stamp);
        }
    }
}

bool ctable_index_probe(ctable_index *self, ctable_probe *probe, const schema *fields,
                        arena *memory, ctable_matches *out)
{
    if (probe->next_row >= probe->key_rows)
        return false;
    uint64_t stamp = probe->snapshot ? table_snapshot_stamp(probe->snapshot) : STAMP_NEWEST;
    uint32_t room = self->is_unique ? probe->key_rows : BATCH_ROWS;
    match_list found = {.key_rows = ARENA_ARRAY(memory, uint32_t, room),
                        .tuples = ARENA_ARRAY(memory, const tuple *, room)};
    /* Lists are hashed a block at a time, since a part may end after a few keys. */
    while (found.count < room && probe->next_row < probe->key_rows) {
        key_range range = hash_keys(self, probe, self->is_unique ? room : BLOCK_KEYS, memory);
        if (self->is_unique && stamp == STAMP_NEWEST)
            match_unique(self, probe, &range, &found);
        else
            match_lists(self, probe, &range, stamp, room, &found);
    }
    if (found.count == 0)
        return false;
    out->key_rows = found.key_rows;
    out->rows = tuples_unpack(&self->table->format, found.tuples, found.count, fields, memory);
    return true;
}

batch *ctable_find(ctable *self, const column *key, const schema *fields, arena *memory,
                   uint64_t *commit)
{
    const key_range range =
        hash_keys(self->primary, &(ctable_probe){.keys = key, .key_rows = 1}, 1, memory);
    const tuple *row = NULL;
    uint32_t slot;
    if (!has_null(&range, 0) && table_index_rows(self->primary, key, 0, range.tags[0], &slot).count)
        row = table_row(self, slot);
    /* A row that is gone has left no trace of when it went. */
    const uint64_t stamp = row ? row->stamp : MAX(self->committed_stamp, self->open_stamp);
    *commit = stamp - (stamp > 0);
    return row ? tuples_unpack(&self->format, &row, 1, fields, memory)
               : batch_new(fields, 0, memory);
}

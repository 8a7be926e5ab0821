/* The segments of one moment, and which of their versions a reader sees. */
#include "cached_table/history/store.h"

shelf *shelf_new(void)
{
    shelf *self = NEW(shelf);
    self->references = 1;
    self->believed = BOX_NONE;
    return self;
}

shelf *shelf_retain(shelf *self)
{
    self->references++;
    return self;
}

void shelf_release(shelf **released)
{
    shelf *self = *released;
    *released = NULL;
    if (--self->references > 0)
        return;
    VECTOR_EACH (each, self->segments)
        segment_release(each);
    VECTOR_FREE(self->segments);
    free(self);
}

void shelf_add(shelf *self, segment *added)
{
    VECTOR_PUSH(self->segments, segment_retain(added));
    if (added->facts.kind == KIND_BELIEVED)
        self->believed = box_union(self->believed, added->facts.bounds.last);
}

void history_reshelve(history *self, segment *const *added, size_t count)
{
    shelf *next = shelf_new();
    VECTOR_EACH (each, self->shelf->segments)
        if (!(*each)->is_replaced)
            shelf_add(next, *each);
    for (size_t i = 0; i < count; i++)
        if (added[i])
            shelf_add(next, added[i]);
    shelf_release(&self->shelf);
    self->shelf = next;
}

/* A bit for the first version of each record, and one for the last. */
VECTORISED static void match_times(const column *times, uint32_t first, uint32_t end,
                                   version_box window, uint8_t *restrict matches)
{
    const int64_t *valid_from = times[AT_VALID_FROM].ints, *valid_to = times[AT_VALID_TO].ints;
    const int64_t *system_from = times[AT_SYSTEM_FROM].ints, *system_to = times[AT_SYSTEM_TO].ints;
    const int64_t *first_to = times[AT_FIRST_VALID_TO].ints;
    const int64_t *first_from = times[AT_FIRST_SYSTEM_FROM].ints;
    for (size_t i = first; i < end; i++) {
        version_box older = {{valid_from[i], first_to[i]}, {first_from[i], system_from[i]}};
        version_box newer = {{valid_from[i], valid_to[i]}, {system_from[i], system_to[i]}};
        matches[i] =
            (uint8_t)(version_is_within(older, window) | version_is_within(newer, window) << 1);
    }
}

static void drop_hidden(const history_snapshot *from, const segment *source, block_hits *hits)
{
    uint64_t erased_through = (uint64_t)source->facts.erased_through;
    bool may_be_erased = erased_through < from->erased_end;
    if (hits->count == 0 || (source->moved.count == 0 && !may_be_erased))
        return;
    key_ref key = {NULL, from->owner->key_columns.count, 0};
    uint64_t hashes[BLOCK_MAX_ROWS];
    if (may_be_erased) {
        key.columns = block_columns(hits->read, TIME_COLUMNS, key.count);
        columns_hash(key.columns, key.count, hits->read->rows, hashes);
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; i < hits->count; i++) {
        key.row = hits->rows[i];
        uint32_t moved = segment_find_moved(source, (uint32_t)hits->entry.first_row + key.row);
        if ((moved != SLOT_NONE && source->moved.items[moved].stamp <= from->stamp) ||
            (may_be_erased && key_list_has(from->erased, key, (uint32_t)hashes[key.row],
                                           erased_through, from->erased_end)))
            continue;
        hits->rows[kept] = key.row;
        hits->is_last[kept++] = hits->is_last[i];
    }
    hits->count = kept;
}

/* One bit of each of 64 bytes. */
static uint64_t pick_bits(const uint8_t *matches, unsigned bit)
{
    uint64_t picked = 0;
    for (size_t i = 0; i < 8; i++) {
        uint64_t word;
        memcpy(&word, matches + 8 * i, sizeof word);
        picked |= (word >> bit & UINT64_C(0x0101010101010101)) * UINT64_C(0x0102040810204080) >>
                  56 << 8 * i;
    }
    return picked;
}

static void find_hits(const segment_cursor *cursor, block_hits *hits)
{
    uint32_t first = 0, count = 0;
    uint32_t end =
        cursor->key ? block_find_key(hits->read, *cursor->key, &first) : hits->read->rows;
    if (first == end)
        return;
    uint8_t matches[BLOCK_MAX_ROWS] = {0};
    match_times(block_columns(hits->read, 0, TIME_COLUMNS), first, end, cursor->window, matches);
    const version_box boxes[] = {hits->entry.bounds.first, hits->entry.bounds.last};
    for (unsigned is_last = 0; is_last < COUNT_OF(boxes); is_last++) {
        if (!version_is_within(boxes[is_last], cursor->window))
            continue;
        uint32_t before = count;
        for (uint32_t row = first / 64 * 64; row < end; row += 64)
            for (uint64_t bits = pick_bits(matches + row, is_last); bits; bits &= bits - 1)
                hits->rows[count++] = row + (uint32_t)__builtin_ctzll(bits);
        memset(hits->is_last + before, (int)is_last, count - before);
    }
    hits->count = count;
}

bool history_next_hits(const history_snapshot *from, segment_cursor *cursor, arena *memory,
                       block_hits *hits, error *err)
{
    hits->read = NULL;
    hits->count = 0;
    if (!segment_next(cursor, &hits->entry, err))
        return false;
    if (hits->entry.bytes == 0)
        return true;
    if (memory) {
        hits->read = ARENA_NEW(memory, block);
        if (!segment_read(cursor->source, &hits->entry, memory, hits->read, err))
            return false;
    } else {
        hits->read = segment_read_cached(cursor->source, &hits->entry, err);
        if (!hits->read)
            return false;
    }
    find_hits(cursor, hits);
    drop_hidden(from, cursor->source, hits);
    return segment_check(cursor->source, &hits->entry, hits->read, err);
}

column block_field(block *self, const field *wanted, arena *memory)
{
    int at = schema_find_id(self->fields, wanted->id);
    if (at >= TIME_COLUMNS)
        return *block_columns(self, (uint32_t)at, 1);
    value missing = tuple_missing_value(wanted, memory);
    return column_repeat(wanted->type.id, &missing, self->rows, memory);
}

/* Finds and reads a segment's blocks, through its two levels of index. */
#include "cached_table/history/segments/folder.h"

bool segment_check(const segment *self, const block_entry *entry, const block *read, error *err)
{
    return !read->is_malformed ||
           segment_fail(self, (uint64_t)entry->offset, "a column cannot be decoded", err);
}

static bool read_block(segment *self, const block_entry *entry, const schema *fields, arena *memory,
                       block *out, error *err)
{
    disk *storage = self->folder->storage;
    uint64_t offset = (uint64_t)entry->offset, size = (uint64_t)entry->bytes;
    if (offset > (uint64_t)self->facts.bytes || size > (uint64_t)self->facts.bytes - offset)
        return segment_fail(self, offset, "a block passes the end of the file", err);
    char *bytes = arena_alloc(memory, size);
    return segment_open(self, err) &&
           storage->read(storage, self->file, offset, bytes, size, err) &&
           (block_open(out, (slice){bytes, size}, offset, fields, memory) ||
            segment_fail(self, offset, "a block's checksum is wrong", err));
}

bool segment_read(segment *self, const block_entry *entry, arena *memory, block *out, error *err)
{
    return read_block(self, entry, &self->fields, memory, out, err);
}

block *segment_read_cached(segment *self, const block_entry *entry, error *err)
{
    segment_folder *folder = self->folder;
    if (!folder->blocks)
        folder->blocks = memory_zeroed(CACHED_BLOCKS * sizeof(cached_block));
    uint64_t mixed = (uint64_t)(entry->offset + self->facts.number) * UINT64_C(0x9e3779b97f4a7c15);
    cached_block *cached = &folder->blocks[(mixed >> 32) % CACHED_BLOCKS];
    if (cached->number == self->facts.number && cached->offset == entry->offset)
        return &cached->contents;
    cached->memory = cached->memory ? cached->memory : arena_new();
    arena_reset(cached->memory);
    cached->number = 0;
    if (!segment_read(self, entry, cached->memory, &cached->contents, err)) {
        arena_destroy(&cached->memory);
        return NULL;
    }
    cached->number = self->facts.number;
    cached->offset = entry->offset;
    return &cached->contents;
}

static void fill_index(cached_index *self, const block *read, uint32_t key_count)
{
    self->memory = arena_new();
    self->count = read->rows;
    self->entries = memory_alloc(read->rows * sizeof(block_entry));
    for (uint32_t i = 0; i < ENTRY_COLUMNS; i++)
        for (uint32_t row = 0; row < read->rows; row++)
            memcpy((char *)&self->entries[row] + i * sizeof(int64_t), &read->columns[i].ints[row],
                   sizeof(int64_t));
    column *keys = ARENA_ARRAY(self->memory, column, 2 * (size_t)key_count);
    for (uint32_t i = 0; i < 2 * key_count; i++)
        keys[i] = column_copy(&read->columns[ENTRY_COLUMNS + i], read->rows, self->memory);
    self->first_keys = (key_ref){keys, key_count, 0};
    self->last_keys = (key_ref){keys + key_count, key_count, 0};
    self->bytes = arena_bytes(self->memory) + self->count * sizeof(block_entry);
}

/* Empties the place, and those after it while long keys have the cache over its size. */
static void make_room(segment_folder *folder, size_t at)
{
    do {
        segment_folder_evict(folder, &folder->indexes[at]);
        at = (at + 1) % CACHED_INDEXES;
    } while (folder->index_bytes > CACHED_INDEX_BYTES);
}

/* Place 0 is the root's, and the pages follow. The result lasts until the next call. */
static const cached_index *read_index(segment *self, const block_entry *entry, uint32_t place,
                                      error *err)
{
    segment_folder *folder = self->folder;
    size_t at = (self->cache_base + place) % CACHED_INDEXES;
    cached_index *cached = &folder->indexes[at];
    if (cached->number == self->facts.number && cached->offset == entry->offset)
        return cached;
    block read = {0};
    arena_reset(folder->scratch);
    if (!read_block(self, entry, &folder->index_fields, folder->scratch, &read, err))
        return NULL;
    block_columns(&read, 0, folder->index_fields.count);
    if (!segment_check(self, entry, &read, err))
        return NULL;
    make_room(folder, at);
    fill_index(cached, &read, folder->key_count);
    folder->index_bytes += cached->bytes;
    cached->number = self->facts.number;
    cached->offset = entry->offset;
    return cached;
}

/* A segment's indexes get the next places in the cache, so none is evicted until it is full. */
static const cached_index *read_root(segment *self, error *err)
{
    segment_folder *folder = self->folder;
    if (self->fields.count == 0 && !segment_open(self, err))
        return NULL;
    if (!folder->indexes)
        folder->indexes = memory_zeroed(CACHED_INDEXES * sizeof(cached_index));
    bool is_first = self->cache_base == 0;
    if (is_first)
        self->cache_base = ++folder->next_cache_base;
    block_entry entry = {.offset = (int64_t)self->root_offset, .bytes = (int64_t)self->root_bytes};
    const cached_index *root = read_index(self, &entry, 0, err);
    if (root && is_first)
        folder->next_cache_base += root->count;
    return root;
}

/* The first of some sorted keys that is not below the wanted one. */
static uint32_t lower_bound(key_ref keys, uint32_t low, uint32_t high, key_ref wanted)
{
    while (low < high) {
        keys.row = (low + high) / 2;
        if (key_compare(keys, wanted) < 0)
            low = keys.row + 1;
        else
            high = keys.row;
    }
    return low;
}

/* The first entry from `at` on that the cursor wants, or the count. */
static uint32_t seek(const segment_cursor *self, const cached_index *index, uint32_t at)
{
    if (self->key)
        at = lower_bound(index->last_keys, at, index->count, *self->key);
    while (at < index->count && !bounds_touch(&index->entries[at].bounds, self->window))
        at++;
    bool is_past = self->key && at < index->count &&
                   key_compare(key_at(index->first_keys, at), *self->key) > 0;
    return is_past ? index->count : at;
}

bool segment_next(segment_cursor *self, block_entry *entry, error *err)
{
    entry->bytes = 0;
    if (!bounds_touch(&self->source->facts.bounds, self->window))
        return true;
    for (;; self->page++, self->next = 0) {
        const cached_index *root = read_root(self->source, err);
        if (!root)
            return false;
        self->page = seek(self, root, self->page);
        if (self->page == root->count)
            return true;
        block_entry place = root->entries[self->page];
        const cached_index *page = read_index(self->source, &place, 1 + self->page, err);
        if (!page)
            return false;
        self->next = seek(self, page, self->next);
        if (self->next < page->count) {
            *entry = page->entries[self->next++];
            return true;
        }
    }
}

uint32_t block_find_key(block *self, key_ref key, uint32_t *first)
{
    key_ref keys = {block_columns(self, TIME_COLUMNS, key.count), key.count, 0};
    *first = lower_bound(keys, 0, self->rows, key);
    if (key_compare(key_at(keys, self->rows - 1), key) == 0)
        return self->rows;
    uint32_t end = *first;
    while (end < self->rows && key_compare(key_at(keys, end), key) == 0)
        end++;
    return end;
}

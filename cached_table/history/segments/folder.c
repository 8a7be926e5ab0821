/* Segments as files: their names, their lives and their headers. */
#include "cached_table/history/segments/folder.h"

#include <inttypes.h>
#include <xxhash.h>

#define SUFFIX ".segment"

segment_folder *segment_folder_new(disk *storage, const char *directory, const schema *key)
{
    segment_folder *self = NEW(segment_folder);
    self->storage = storage;
    self->directory = memory_strdup(directory ? directory : "");
    self->key_count = key->count;
    self->scratch = arena_new();
    schema *index = &self->index_fields;
    index->count = ENTRY_COLUMNS + 2 * key->count;
    index->fields = memory_zeroed(index->count * sizeof(field));
    for (uint32_t i = 0; i < ENTRY_COLUMNS; i++)
        index->fields[i].type = TYPE(TYPE_BIGINT);
    for (uint32_t i = 0; i < key->count; i++)
        index->fields[ENTRY_COLUMNS + i].type = index->fields[ENTRY_COLUMNS + key->count + i].type =
            key->fields[i].type;
    return self;
}

void segment_folder_destroy(segment_folder **destroyed)
{
    segment_folder *self = *destroyed;
    VECTOR_FREE(self->all);
    VECTOR_FREE(self->unremoved);
    free(self->indexes);
    free(self->blocks);
    arena_destroy(&self->scratch);
    free(self->index_fields.fields);
    free(self->directory);
    free(self);
    *destroyed = NULL;
}

size_t segment_folder_bytes(const segment_folder *self)
{
    size_t bytes = self->index_bytes;
    for (size_t i = 0; self->blocks && i < CACHED_BLOCKS; i++)
        bytes += self->blocks[i].memory ? arena_bytes(self->blocks[i].memory) : 0;
    return bytes;
}

void segment_folder_keep_files(segment_folder *self)
{
    self->keeps_files = true;
}

char *segment_path(const segment_folder *folder, int64_t number)
{
    return memory_printf("%s/%012" PRId64 SUFFIX, folder->directory, number);
}

static bool remove_file(const segment_folder *self, int64_t number, error *err)
{
    char *path = segment_path(self, number);
    bool ok = self->storage->remove(self->storage, path, err);
    free(path);
    return ok;
}

bool segment_folder_keep_only(segment_folder *self, segment *const *kept, size_t count, error *err)
{
    for (size_t i = 0; i < count; i++)
        self->last_number = MAX(self->last_number, kept[i]->facts.number);
    name_list names;
    arena_reset(self->scratch);
    if (!self->storage->list(self->storage, self->directory, self->scratch, &names, err))
        return error_is(err, SQLSTATE_NO_FILE);
    VECTOR_EACH (name, names) {
        char *suffix;
        int64_t number = strtoll(*name, &suffix, 10);
        size_t at = 0;
        while (at < count && kept[at]->facts.number != number)
            at++;
        if (at == count && number > 0 && strcmp(suffix, SUFFIX) == 0 &&
            !remove_file(self, number, err))
            return false;
    }
    return true;
}

static disk_file *open_file(const segment *self, disk_mode mode, error *err)
{
    char *path = segment_path(self->folder, self->facts.number);
    disk_file *file = self->folder->storage->open(self->folder->storage, path, mode, err);
    free(path);
    return file;
}

/* The kernel may have dropped the pages, and a second sync would then succeed without them. */
static bool fail_as_lost(error *err)
{
    const error cause = *err;
    return error_set(err, SQLSTATE_DAMAGED,
                     "%s; mend the disk and restart the agent, which recovers from its log",
                     cause.message);
}

bool segment_folder_sync(segment_folder *self, segment *const *named, size_t count, error *err)
{
    disk *storage = self->storage;
    bool has_new = false;
    for (size_t i = 0; i < count; i++) {
        if (named[i]->is_synced)
            continue;
        disk_file *file = open_file(named[i], DISK_UPDATE, err);
        if (!file)
            return false;
        bool ok = storage->sync(storage, file, err);
        storage->close(storage, &file);
        if (!ok)
            return fail_as_lost(err);
        has_new = true;
    }
    if (has_new && !storage->sync_directory(storage, self->directory, err))
        return false;
    for (size_t i = 0; i < count; i++)
        named[i]->is_synced = true;
    return true;
}

segment *segment_in_folder(segment_folder *folder, const segment_facts *facts)
{
    segment *self = NEW(segment);
    *self = (segment){.facts = *facts, .folder = folder, .references = 1};
    VECTOR_PUSH(folder->all, self);
    return self;
}

segment *segment_retain(segment *self)
{
    self->references++;
    return self;
}

static void leave_open_files(const segment *self)
{
    for (size_t i = 0; i < MAX_OPEN_FILES; i++)
        if (self->folder->open[i] == self)
            self->folder->open[i] = NULL;
}

static bool ensure_removed(const segment_folder *self, int64_t number, error *err)
{
    return remove_file(self, number, err) || error_is(err, SQLSTATE_NO_FILE);
}

bool segment_folder_scrub(segment_folder *self, uint64_t save, error *err)
{
    for (; self->unremoved.count > 0; self->unremoved.count--)
        if (!ensure_removed(self, self->unremoved.items[self->unremoved.count - 1], err))
            return false;
    VECTOR_EACH (each, self->all) {
        segment *old = *each;
        if (!old->is_replaced || old->is_unlinked || old->saved_in == save)
            continue;
        if (!segment_open(old, err) || !ensure_removed(self, old->facts.number, err))
            return false;
        leave_open_files(old);
        old->is_unlinked = true;
    }
    return self->storage->sync_directory(self->storage, self->directory, err) ||
           error_is(err, SQLSTATE_NO_FILE);
}

static void close_file(segment *self)
{
    segment_folder *folder = self->folder;
    leave_open_files(self);
    if (self->file)
        folder->storage->close(folder->storage, &self->file);
}

void segment_folder_evict(segment_folder *self, cached_index *index)
{
    self->index_bytes -= index->bytes;
    arena_destroy(&index->memory);
    free(index->entries);
    *index = (cached_index){0};
}

static void forget_cached(segment_folder *self, int64_t number)
{
    for (size_t i = 0; self->indexes && i < CACHED_INDEXES; i++)
        if (self->indexes[i].number == number)
            segment_folder_evict(self, &self->indexes[i]);
    for (size_t i = 0; self->blocks && i < CACHED_BLOCKS; i++) {
        if (self->blocks[i].number == number) {
            arena_destroy(&self->blocks[i].memory);
            self->blocks[i].number = 0;
        }
    }
}

void segment_release(segment **released)
{
    segment *self = *released;
    *released = NULL;
    if (!self || --self->references > 0)
        return;
    close_file(self);
    forget_cached(self->folder, self->facts.number);
    segment_folder *folder = self->folder;
    /* A file that stays is removed by the next scrub or load. */
    if (!folder->keeps_files && !ensure_removed(folder, self->facts.number, &(error){0}))
        VECTOR_PUSH(folder->unremoved, self->facts.number);
    for (size_t i = folder->all.count; i-- > 0;)
        if (folder->all.items[i] == self)
            VECTOR_REMOVE(folder->all, i);
    if (self->moved.count > 0)
        slot_map_free(&self->moved_map);
    VECTOR_FREE(self->moved);
    free(self->fields.fields);
    free(self);
}

size_t segment_memory_bytes(const segment *self)
{
    return sizeof *self + self->fields.count * sizeof(field) +
           self->moved.capacity * sizeof(moved_record) +
           (self->moved.count > 0 ? slot_map_bytes(&self->moved_map) : 0);
}

void segment_describe_damage(const segment *self, uint64_t offset, const char *reason, error *err)
{
    char *path = segment_path(self->folder, self->facts.number);
    error_fill(err, SQLSTATE_DAMAGED,
               "%s is damaged at offset %" PRIu64 ": %s; restore it from a copy", path, offset,
               reason);
    free(path);
}

uint64_t segment_header_checksum(slice header, int64_t number)
{
    size_t start = offsetof(segment_header, version);
    return XXH3_64bits_withSeed(header.data + start, header.size - start, (uint64_t)number);
}

static bool take_columns(segment *self, const char *stored, uint32_t count, error *err)
{
    const segment_folder *folder = self->folder;
    field *fields = memory_zeroed((TIME_COLUMNS + count) * sizeof(field));
    bool ok = count >= folder->key_count;
    for (uint32_t i = 0; i < TIME_COLUMNS; i++)
        fields[i].type = TYPE(TYPE_TIMESTAMPTZ);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t pair[2];
        memcpy(pair, stored + i * sizeof pair, sizeof pair);
        fields[TIME_COLUMNS + i] = (field){.id = pair[0], .type = TYPE(pair[1])};
        ok = ok && pair[1] < TYPE_COUNT &&
             (i >= folder->key_count ||
              pair[1] == folder->index_fields.fields[ENTRY_COLUMNS + i].type.id);
    }
    if (!ok) {
        free(fields);
        return segment_fail(self, sizeof(segment_header), "its columns are not the table's", err);
    }
    self->fields = (schema){fields, TIME_COLUMNS + count};
    return true;
}

static bool read_header(segment *self, error *err)
{
    segment_folder *folder = self->folder;
    uint64_t file_bytes;
    segment_header header;
    char bytes[sizeof header + sizeof(uint32_t) * 2 * MAX_COLUMNS];
    if (!folder->storage->size(folder->storage, self->file, &file_bytes, err))
        return false;
    if (file_bytes != (uint64_t)self->facts.bytes || file_bytes < sizeof header)
        return segment_fail(self, MIN(file_bytes, (uint64_t)self->facts.bytes),
                            "its size is not what the checkpoint says", err);
    size_t size = MIN(sizeof bytes, file_bytes);
    if (!folder->storage->read(folder->storage, self->file, 0, bytes, size, err))
        return false;
    memcpy(&header, bytes, sizeof header);
    slice whole = {bytes, sizeof header + sizeof(uint32_t) * 2 * header.column_count};
    if (memcmp(header.magic, SEGMENT_MAGIC, sizeof header.magic) != 0 || whole.size > size ||
        header.checksum != segment_header_checksum(whole, self->facts.number))
        return segment_fail(self, 0, "its header is not that of this segment", err);
    if (header.version != SEGMENT_VERSION)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "a segment in %s is too new: it has format version %u, and this Weir "
                         "reads up to %d; upgrade Weir",
                         folder->directory, header.version, SEGMENT_VERSION);
    self->root_offset = header.root_offset;
    self->root_bytes = header.root_bytes;
    return take_columns(self, bytes + sizeof header, header.column_count, err);
}

/* Closes the file that was used longest ago, if there is no room. */
static segment **find_room(segment_folder *self)
{
    segment **oldest = &self->open[0];
    for (segment **each = self->open; each < self->open + MAX_OPEN_FILES; each++) {
        if (!*each)
            return each;
        if ((*each)->used_at < (*oldest)->used_at)
            oldest = each;
    }
    close_file(*oldest);
    return oldest;
}

bool segment_open(segment *self, error *err)
{
    self->used_at = ++self->folder->uses;
    if (!self->file) {
        segment **room = find_room(self->folder);
        self->file = open_file(self, DISK_READ, err);
        if (!self->file)
            return false;
        *room = self;
    }
    return self->fields.count > 0 || read_header(self, err);
}

static uint32_t tag_of_row(uint32_t row)
{
    return (uint32_t)(row * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

void segment_move(segment *self, uint32_t row, uint64_t stamp)
{
    if (self->moved.count == 0)
        self->moved_map = slot_map_new();
    slot_map_add(&self->moved_map, tag_of_row(row), (uint32_t)self->moved.count);
    VECTOR_PUSH(self->moved, (moved_record){stamp, row});
}

uint32_t segment_find_moved(const segment *self, uint32_t row)
{
    if (self->moved.count == 0)
        return SLOT_NONE;
    slot_search search = slot_map_search(&self->moved_map, tag_of_row(row));
    uint32_t at = slot_search_next(&search);
    while (at != SLOT_NONE && self->moved.items[at].row != row)
        at = slot_search_next(&search);
    return at;
}

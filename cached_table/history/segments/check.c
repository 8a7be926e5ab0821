#include "cached_table/history/segments/check.h"

#include "cached_table/history/segments/folder.h"

/* A block's checksum and count of rows, after which comes the offset at which each column ends. */
#define BLOCK_HEAD_BYTES (sizeof(uint64_t) + sizeof(uint32_t))
#define EVERYTHING ((version_box){{TIME_MIN, TIME_MAX}, {TIME_MIN, TIME_MAX}})

bool segment_file_is_finished(disk *storage, disk_file *file, bool *is_finished, error *err)
{
    static const segment_header blank;
    segment_header header = blank;
    uint64_t bytes;
    const bool ok = storage->size(storage, file, &bytes, err) &&
                    storage->read(storage, file, 0, &header, MIN(bytes, sizeof header), err);
    *is_finished = memcmp(&header, &blank, sizeof header) != 0;
    return ok;
}

static segment *borrow(disk *storage, const char *directory, const schema *key,
                       const segment_facts *facts)
{
    segment_folder *folder = segment_folder_new(storage, directory, key);
    segment_folder_keep_files(folder);
    return segment_in_folder(folder, facts);
}

static void give_back(segment **self)
{
    segment_folder *folder = (*self)->folder;
    segment_release(self);
    segment_folder_destroy(&folder);
}

/* The header does not say how many columns the key has. The root has each of them twice, and its
 * last column ends where it does. */
static bool find_key(segment *self, schema *key, error *err)
{
    disk *storage = self->folder->storage;
    const uint64_t end = self->root_offset + self->root_bytes;
    if (end != (uint64_t)self->facts.bytes)
        return segment_fail(self, MIN(end, (uint64_t)self->facts.bytes),
                            "its size is not what its header says", err);
    *key = (schema){self->fields.fields + TIME_COLUMNS, 0};
    for (; key->count <= self->fields.count - TIME_COLUMNS; key->count++) {
        uint32_t column_end;
        const uint64_t at = self->root_offset + BLOCK_HEAD_BYTES +
                            sizeof column_end * (ENTRY_COLUMNS + 2 * key->count - 1);
        if (at + sizeof column_end > end)
            break;
        if (!storage->read(storage, self->file, at, &column_end, sizeof column_end, err))
            return false;
        if (column_end == self->root_bytes)
            return true;
    }
    return segment_fail(self, self->root_offset, "its index makes no sense", err);
}

static bool read_blocks(segment *self, error *err)
{
    segment_cursor cursor = {.source = self, .window = EVERYTHING};
    arena *memory = arena_new();
    block_entry entry;
    bool ok;
    while ((ok = segment_next(&cursor, &entry, err)) && entry.bytes > 0) {
        block read;
        arena_reset(memory);
        ok = segment_read(self, &entry, memory, &read, err) &&
             block_columns(&read, 0, self->fields.count) && segment_check(self, &entry, &read, err);
        if (!ok)
            break;
    }
    arena_destroy(&memory);
    return ok;
}

static bool measure(segment *self, error *err)
{
    disk *storage = self->folder->storage;
    char *path = segment_path(self->folder, self->facts.number);
    disk_file *file = storage->open(storage, path, DISK_READ, err);
    uint64_t bytes = 0;
    const bool ok = file && storage->size(storage, file, &bytes, err);
    storage->close(storage, &file);
    free(path);
    self->facts.bytes = (int64_t)bytes;
    return ok;
}

bool segment_file_check(disk *storage, const char *directory, int64_t number, error *err)
{
    const segment_facts facts = {.number = number, .bounds = {EVERYTHING, EVERYTHING}};
    schema key = {0};
    segment *keyless = borrow(storage, directory, &key, &facts);
    bool ok = measure(keyless, err) && segment_open(keyless, err) && find_key(keyless, &key, err);
    if (ok) {
        segment *keyed = borrow(storage, directory, &key, &keyless->facts);
        ok = read_blocks(keyed, err);
        give_back(&keyed);
    }
    give_back(&keyless);
    return ok;
}

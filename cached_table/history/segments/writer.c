#include "cached_table/history/segments/writer.h"

#include "cached_table/history/segments/folder.h"

enum {
    BLOCK_BYTES = 96 << 10, /* decoded; a block ends with the row that reaches this */
    WRITE_BYTES = 256 << 10,
    /* The root is one block. Pages double in size before it fills, up to a block's rows. */
    FIRST_PAGE_ENTRIES = 64,
    PAGES_BEFORE_DOUBLING = 64,
};

/* A level of the index, while it is being filled. */
typedef struct {
    gather entries;
    block_entry whole;
} index_level;

struct record_writer {
    segment_folder *folder;
    segment_plan plan;
    segment *made;
    disk_file *file;
    buffer pending, spare;
    uint64_t written_bytes;
    bool has_strings, has_failed;
    error failure;

    gather records;
    index_level page, root;
};

static void restart(gather *self, const schema *fields, uint32_t room)
{
    arena *memory = self->memory ? self->memory : arena_new();
    arena_reset(memory);
    *self = gather_of(fields, room, memory);
}

static void restart_index(const record_writer *self, index_level *level, uint32_t room)
{
    restart(&level->entries, &self->folder->index_fields, room);
    level->whole = (block_entry){.bounds = BOUNDS_NONE};
}

static size_t header_bytes(const schema *fields)
{
    return sizeof(segment_header) + sizeof(uint32_t) * 2 * (fields->count - TIME_COLUMNS);
}

record_writer *record_writer_new(segment_folder *folder, const segment_plan *plan)
{
    record_writer *self = NEW(record_writer);
    self->folder = folder;
    self->plan = *plan;
    segment_facts *facts = &self->plan.facts;
    facts->blocks = facts->records = facts->versions = facts->expiring = 0;
    facts->first_expiry_us = TIME_MAX;
    facts->last_expiry_us = TIME_MIN;

    size_t row_bytes = 0, size = header_bytes(plan->fields);
    for (uint32_t i = 0; i < plan->fields->count; i++) {
        row_bytes += type_width(plan->fields->fields[i].type.id);
        self->has_strings |= type_layout(plan->fields->fields[i].type.id) == LAYOUT_STRING;
    }
    self->plan.block_rows = MIN(plan->block_rows, 1 + BLOCK_BYTES / MAX(row_bytes, 1));
    memset(buffer_reserve(&self->pending, size), 0, size);
    self->pending.size = size;
    restart(&self->records, plan->fields, self->plan.block_rows);
    restart_index(self, &self->page, MIN(FIRST_PAGE_ENTRIES, plan->block_rows));
    restart_index(self, &self->root, BLOCK_MAX_ROWS);
    return self;
}

void record_writer_destroy(record_writer **destroyed)
{
    record_writer *self = *destroyed;
    if (!self)
        return;
    if (self->file)
        self->folder->storage->close(self->folder->storage, &self->file);
    segment_release(&self->made);
    buffer_free(&self->pending);
    buffer_free(&self->spare);
    arena_destroy(&self->records.memory);
    arena_destroy(&self->page.entries.memory);
    arena_destroy(&self->root.entries.memory);
    free(self);
    *destroyed = NULL;
}

static bool create_file(record_writer *self)
{
    segment_folder *folder = self->folder;
    disk *storage = folder->storage;
    if (!folder->is_made && !storage->make_directory(storage, folder->directory, &self->failure))
        return false;
    folder->is_made = true;
    self->plan.facts.number = ++folder->last_number;
    self->made = segment_in_folder(folder, &self->plan.facts);
    char *path = segment_path(folder, self->plan.facts.number);
    self->file = storage->open(storage, path, DISK_CREATE, &self->failure);
    free(path);
    return self->file;
}

static void write_pending(record_writer *self, uint64_t offset)
{
    disk *storage = self->folder->storage;
    self->has_failed =
        self->has_failed || (!self->file && !create_file(self)) ||
        !storage->write(storage, self->file, offset, buffer_slice(&self->pending), &self->failure);
    self->written_bytes = MAX(self->written_bytes, offset + self->pending.size);
    self->pending.size = 0;
}

/* Gives the entry its offset and size. */
static void write_block(record_writer *self, const batch *rows, block_entry *entry)
{
    if (self->pending.size >= WRITE_BYTES)
        write_pending(self, self->written_bytes);
    size_t start = self->pending.size;
    entry->offset = (int64_t)(self->written_bytes + start);
    block_encode(rows, (uint64_t)entry->offset, &self->spare, &self->pending);
    entry->bytes = (int64_t)(self->pending.size - start);
}

/* The entry's keys are those in the first row of one set of columns and the last of another. */
static void add_entry(const record_writer *self, index_level *level, const block_entry *entry,
                      const column *first_keys, const column *last_keys, uint32_t rows)
{
    gather *entries = &level->entries;
    uint32_t key_count = self->folder->key_count, first = 0, last = rows - 1;
    for (uint32_t i = 0; i < key_count; i++) {
        gather_column(entries, ENTRY_COLUMNS + i, &(row_picks){&first_keys, NULL, &first, 1}, i);
        gather_column(entries, ENTRY_COLUMNS + key_count + i,
                      &(row_picks){&last_keys, NULL, &last, 1}, i);
    }
    for (uint32_t i = 0; i < ENTRY_COLUMNS; i++)
        memcpy(&entries->rows->columns[i].ints[entries->rows->rows],
               (const char *)entry + i * sizeof(int64_t), sizeof(int64_t));
    if (entries->rows->rows++ == 0)
        level->whole.first_row = entry->first_row;
    record_bounds *bounds = &level->whole.bounds;
    *bounds = (record_bounds){box_union(bounds->first, entry->bounds.first),
                              box_union(bounds->last, entry->bounds.last)};
}

static void end_page(record_writer *self)
{
    const batch *entries = self->page.entries.rows;
    const column *keys = entries->columns + ENTRY_COLUMNS;
    write_block(self, entries, &self->page.whole);
    if (self->root.entries.rows->rows < self->root.entries.room) {
        add_entry(self, &self->root, &self->page.whole, keys, keys + self->folder->key_count,
                  entries->rows);
    } else {
        error_fill(&self->failure, SQLSTATE_LIMIT,
                   "a segment in %s has too many blocks; drop a wide column that was added",
                   self->folder->directory);
        self->has_failed = true;
    }
    uint32_t room = self->page.entries.room, pages = self->root.entries.rows->rows;
    restart_index(self, &self->page,
                  MIN(BLOCK_MAX_ROWS, pages % PAGES_BEFORE_DOUBLING ? room : 2 * room));
}

static void end_block(record_writer *self)
{
    const batch *rows = self->records.rows;
    segment_facts facts = self->plan.facts;
    block_entry entry = {.first_row = facts.records};
    record_bounds bounds = BOUNDS_NONE;
    for (uint32_t row = 0; row < rows->rows; row++) {
        record_times times = times_at(rows->columns, row);
        bounds_add(&bounds, &times);
        facts.versions += record_versions(&times);
        int64_t expiry_us = record_expiry(&times, self->plan.expires_all_past);
        if (expiry_us != TIME_MAX) {
            facts.expiring++;
            facts.first_expiry_us = MIN(facts.first_expiry_us, expiry_us);
            facts.last_expiry_us = MAX(facts.last_expiry_us, expiry_us);
        }
    }
    facts.blocks++;
    facts.records += rows->rows;
    self->plan.facts = facts;
    entry.bounds = bounds;
    write_block(self, rows, &entry);
    const column *keys = rows->columns + TIME_COLUMNS;
    add_entry(self, &self->page, &entry, keys, keys, rows->rows);
    if (self->page.entries.rows->rows == self->page.entries.room)
        end_page(self);
    restart(&self->records, self->plan.fields, self->plan.block_rows);
}

/* How many of the picks the block takes before its strings fill it. */
static uint32_t count_fitting(const record_writer *self, const row_picks *picks, uint32_t most)
{
    const schema *fields = self->plan.fields;
    size_t bytes = self->records.string_bytes;
    uint32_t count = self->has_strings ? 0 : most;
    for (; count < most && bytes < BLOCK_BYTES; count++) {
        const column *source = picks->sources[picks->which ? picks->which[count] : 0];
        for (uint32_t i = TIME_COLUMNS; i < fields->count; i++)
            if (type_layout(source[i].type) == LAYOUT_STRING)
                bytes += source[i].strings[picks->rows[count]].size;
    }
    return count;
}

void record_writer_add(record_writer *self, row_picks picks)
{
    while (picks.count > 0) {
        gather *records = &self->records;
        row_picks part = picks;
        part.count =
            count_fitting(self, &picks, MIN(picks.count, records->room - records->rows->rows));
        gather_rows(records, &part);
        if (records->rows->rows == records->room || records->string_bytes >= BLOCK_BYTES)
            end_block(self);
        picks.which = picks.which ? picks.which + part.count : NULL;
        picks.rows += part.count;
        picks.count -= part.count;
    }
}

bool record_writer_check(const record_writer *self, error *err)
{
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

static void write_header(record_writer *self)
{
    const schema *fields = self->plan.fields;
    segment_header header = {.magic = SEGMENT_MAGIC,
                             .version = SEGMENT_VERSION,
                             .column_count = fields->count - TIME_COLUMNS,
                             .root_offset = (uint64_t)self->root.whole.offset,
                             .root_bytes = (uint64_t)self->root.whole.bytes};
    buffer_append(&self->pending, &header, sizeof header);
    for (uint32_t i = TIME_COLUMNS; i < fields->count; i++) {
        const uint32_t pair[] = {fields->fields[i].id, fields->fields[i].type.id};
        buffer_append(&self->pending, pair, sizeof pair);
    }
    header.checksum =
        segment_header_checksum(buffer_slice(&self->pending), self->plan.facts.number);
    memcpy(self->pending.data, &header, sizeof header);
    write_pending(self, 0);
}

bool record_writer_finish(record_writer *self, segment **made, error *err)
{
    *made = NULL;
    if (self->records.rows->rows > 0)
        end_block(self);
    if (self->page.entries.rows->rows > 0)
        end_page(self);
    if (self->plan.facts.records == 0)
        return true;
    write_block(self, self->root.entries.rows, &self->root.whole);
    write_pending(self, self->written_bytes);
    write_header(self);
    if (!record_writer_check(self, err))
        return false;
    self->plan.facts.bytes = (int64_t)self->written_bytes;
    self->plan.facts.bounds = self->root.whole.bounds;
    self->made->facts = self->plan.facts;
    *made = segment_retain(self->made);
    return true;
}

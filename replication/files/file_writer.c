#include "replication/files/file_writer.h"

#include <czmq.h>

/* Enough for one write to be cheap, and little enough to stay in the cache. */
#define WRITE_BYTES (256 << 10)
#define MAX_HELD_BYTES (16 << 20)
#define FULL_AT_FILES 1000

/* A folder's present file. */
typedef struct {
    const schema *fields;
    staged_file file; /* `number` is 0 if it has none */
    buffer held;      /* what is not written yet */
    char folder[];
} partition;

struct file_writer {
    const file_layout *layout;
    file_set *files;
    zhashx_t *by_folder;
    VECTOR(partition *) partitions;
    size_t held_bytes;
    bool has_rolled;
    buffer folder;
    arena *scratch;
};

file_writer *file_writer_open(disk *storage, const char *directory, const char *identity,
                              const file_layout *layout, error *err)
{
    file_set *files = file_set_open(storage, directory, identity, layout->format->name, err);
    if (!files)
        return NULL;
    file_writer *self = NEW(file_writer);
    *self = (file_writer){
        .layout = layout, .files = files, .by_folder = zhashx_new(), .scratch = arena_new()};
    return self;
}

static void forget_partitions(file_writer *self)
{
    zhashx_purge(self->by_folder);
    VECTOR_EACH (each, self->partitions) {
        buffer_free(&(*each)->held);
        free(*each);
    }
    VECTOR_FREE(self->partitions);
}

void file_writer_close(file_writer **closed)
{
    file_writer *self = *closed;
    if (!self)
        return;
    forget_partitions(self);
    zhashx_destroy(&self->by_folder);
    file_set_close(&self->files);
    buffer_free(&self->folder);
    arena_destroy(&self->scratch);
    free(self);
    *closed = NULL;
}

const position_set *file_writer_position(const file_writer *self)
{
    return file_set_position(self->files);
}

static partition *find_partition(file_writer *self, const batch *lines, uint32_t row)
{
    self->folder.size = 0;
    const bool is_whole = file_layout_folder(self->layout, lines, row, &self->folder);
    const char *folder = buffer_string(&self->folder);
    partition *found = zhashx_lookup(self->by_folder, folder);
    if (!found) {
        found = memory_zeroed(sizeof *found + self->folder.size + 1);
        found->fields = is_whole ? &self->layout->lean : &self->layout->full;
        memcpy(found->folder, folder, self->folder.size);
        zhashx_insert(self->by_folder, folder, found);
        VECTOR_PUSH(self->partitions, found);
    }
    return found;
}

static bool write_held(file_writer *self, partition *part, bool is_last, error *err)
{
    if (part->file.number == 0 || (part->held.size == 0 && !is_last))
        return true;
    if (!file_set_append(self->files, &part->file, buffer_slice(&part->held), is_last, err))
        return false;
    part->held.size = 0;
    if (is_last)
        part->file = (staged_file){0};
    return true;
}

static bool write_all(file_writer *self, bool is_last, error *err)
{
    VECTOR_EACH (each, self->partitions) {
        if (!write_held(self, *each, is_last, err))
            return false;
        buffer_free(&(*each)->held);
    }
    self->held_bytes = 0;
    return true;
}

/* The rows from `row` to `end`, which are all of this partition. */
static bool add_run(file_writer *self, partition *part, const batch *lines, uint32_t row,
                    uint32_t end, error *err)
{
    const file_format *format = self->layout->format;
    const size_t capacity_before = part->held.capacity;
    batch shown = *lines;
    shown.schema = part->fields;
    for (; row < end; row++) {
        if (part->file.number == 0) {
            part->file = file_set_add(self->files, part->folder);
            if (format->header)
                format->header(part->fields, &part->held);
        }
        format->row(&shown, row, &part->held);
        const bool rolls = part->file.bytes + part->held.size >= (uint64_t)self->layout->roll_bytes;
        self->has_rolled |= rolls;
        if ((rolls || part->held.size >= WRITE_BYTES) && !write_held(self, part, rolls, err))
            return false;
    }
    self->held_bytes += part->held.capacity - capacity_before;
    return self->held_bytes < MAX_HELD_BYTES || write_all(self, false, err);
}

/* Where the rows stop being in the folder of `first`. */
static uint32_t end_of_run(const file_layout *layout, const batch *lines, uint32_t first)
{
    if (layout->partition_by.count == 0)
        return lines->rows;
    for (uint32_t row = first + 1; row < lines->rows; row++)
        for (uint32_t i = layout->lean.count; i < layout->full.count; i++)
            if (!column_equal_at(&lines->columns[i], first, &lines->columns[i], row))
                return row;
    return lines->rows;
}

static bool add_lines(file_writer *self, const batch *lines, error *err)
{
    bool ok = true;
    for (uint32_t row = 0, end; ok && row < lines->rows; row = end) {
        end = end_of_run(self->layout, lines, row);
        ok = add_run(self, find_partition(self, lines, row), lines, row, end, err);
    }
    arena_reset(self->scratch);
    return ok;
}

bool file_writer_add(file_writer *self, const batch *rows, error *err)
{
    return add_lines(self, file_layout_lines(self->layout, rows, self->scratch), err);
}

bool file_writer_truncate(file_writer *self, error *err)
{
    return add_lines(self, file_layout_truncation(self->layout, self->scratch), err) &&
           write_all(self, true, err);
}

bool file_writer_is_full(const file_writer *self)
{
    return self->has_rolled || self->partitions.count >= FULL_AT_FILES;
}

bool file_writer_commit(file_writer *self, const position_set *next, error *err)
{
    if (!write_all(self, true, err) || !file_set_commit(self->files, next, err))
        return false;
    forget_partitions(self);
    self->has_rolled = false;
    return true;
}

/* A segment of a history, read as a query reads it: whole, and by key. */
#include "cached_table/history/segments/folder.h"
#include "cached_table/history/segments/writer.h"
#include "tests/support/base/virtual_disk.h"
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/fuzz/no_checksums.h"

#define DIRECTORY "/history"

enum { RECORDS = 24, BLOCK_ROWS = 8 };

static const version_box everything = {{TIME_MIN, TIME_MAX}, {TIME_MIN, TIME_MAX}};

static const schema *key_fields(arena *memory)
{
    return schema_from_text("k int", memory);
}

/* The times of some updates of each key, and then the sample's columns. */
static batch *make_records(arena *memory)
{
    uint32_t picks[RECORDS];
    for (uint32_t row = 0; row < RECORDS; row++)
        picks[row] = row * 3 / RECORDS;
    const batch *values = batch_take(fuzz_rows(memory), picks, RECORDS, memory);
    schema *fields = ARENA_NEW(memory, schema);
    fields->count = TIME_COLUMNS + values->schema->count;
    fields->fields = ARENA_ARRAY(memory, field, fields->count);
    for (uint32_t at = 0; at < fields->count; at++)
        fields->fields[at] = at < TIME_COLUMNS ? (field){.type = TYPE(TYPE_BIGINT)}
                                               : values->schema->fields[at - TIME_COLUMNS];
    batch *records = batch_new(fields, RECORDS, memory);
    memcpy(records->columns + TIME_COLUMNS, values->columns,
           values->schema->count * sizeof(column));
    for (int64_t row = 0; row < RECORDS; row++) {
        const int64_t from = row * row, to = (row + 1) * (row + 1);
        times_set(records->columns, row,
                  &(record_times){{{from, to}, {to, TIME_MAX}}, TIME_MAX, from});
    }
    return records;
}

void fuzz_make_seeds(arena *memory)
{
    const batch *records = make_records(memory);
    const column *source = records->columns;
    uint32_t rows[RECORDS];
    for (uint32_t row = 0; row < RECORDS; row++)
        rows[row] = row;
    for (uint32_t count = 1; count <= RECORDS; count += RECORDS - 1) {
        error err;
        segment *made;
        disk *storage = virtual_disk_new(1);
        segment_folder *folder = segment_folder_new(storage, DIRECTORY, key_fields(memory));
        record_writer *out = record_writer_new(
            folder, &(segment_plan){.fields = records->schema, .block_rows = BLOCK_ROWS});
        record_writer_add(out, (row_picks){&source, NULL, rows, count});
        ASSERT(record_writer_finish(out, &made, &err));
        char *path = segment_path(folder, made->facts.number);
        fuzz_seed(virtual_disk_contents(storage, path));
        free(path);
        record_writer_destroy(&out);
        segment_release(&made);
        segment_folder_destroy(&folder);
        virtual_disk_destroy(&storage);
    }
}

static void read_blocks(segment *source, const key_ref *key, arena *memory)
{
    error err;
    block_entry entry;
    segment_cursor walk = {source, everything, key, 0, 0};
    while (segment_next(&walk, &entry, &err) && entry.bytes > 0) {
        block *read = segment_read_cached(source, &entry, &err);
        if (!read)
            return;
        if (key)
            block_find_key(read, *key, &(uint32_t){0});
        for (uint32_t at = 0; at < source->fields.count; at++)
            column_copy(block_columns(read, at, 1), read->rows, memory);
        segment_check(source, &entry, read, &err);
        arena_reset(memory);
    }
}

void fuzz_one(slice input, arena *memory)
{
    disk *storage = virtual_disk_new(1);
    segment_folder *folder = segment_folder_new(storage, DIRECTORY, key_fields(memory));
    char *path = segment_path(folder, 1);
    fuzz_write_file(storage, path, input);
    free(path);
    segment *source = segment_in_folder(
        folder, &(segment_facts){
                    .number = 1, .bytes = (int64_t)input.size, .bounds = {everything, everything}});
    const column wanted = {.type = TYPE_INTEGER, .ints = (int64_t[]){2}};
    read_blocks(source, NULL, memory);
    read_blocks(source, &(key_ref){.columns = &wanted, .count = 1}, memory);
    segment_release(&source);
    segment_folder_destroy(&folder);
    virtual_disk_destroy(&storage);
}

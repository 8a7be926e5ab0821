/* What a mirrored PostgreSQL sends: replication messages, and the lines of the first copy. */
#include "base/value_text.h"
#include "replication/postgres/row_builder.h"
#include "tests/support/fuzz/fuzz.h"
#include "tests/support/replication/pgoutput_samples.h"
#include "topics/frame.h"

void fuzz_make_seeds(arena *memory)
{
    const slice samples[] = SAMPLES;
    for (size_t at = 0; at < COUNT_OF(samples); at++)
        fuzz_seed(samples[at]);
    const batch *rows = fuzz_rows(memory);
    buffer line = {0};
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const value item = column_get(&rows->columns[at], 0);
        if (rows->columns[at].type == TYPE_BYTEA)
            buffer_append_char(&line, '\\');
        value_format(rows->columns[at].type, &item, &line);
        buffer_append_char(&line, at + 1 < rows->schema->count ? '\t' : '\n');
    }
    fuzz_seed(buffer_slice(&line));
    buffer_free(&line);
}

/* The cells fill the first columns, and the rest are NULL. */
static void build_row(const pg_cell *given, size_t count, const schema *fields, arena *memory)
{
    pg_cell *cells = ARENA_ARRAY(memory, pg_cell, fields->count);
    for (size_t at = 0; at < fields->count; at++)
        cells[at] = at < count ? given[at] : (pg_cell){.kind = CELL_NULL};
    buffer encoded = {0};
    row_builder *builder = row_builder_new(fields);
    if (row_builder_add(builder, cells, SIGN_INSERT) < 0)
        frame_encode(row_builder_batch(builder), false, &encoded);
    row_builder_destroy(&builder);
    buffer_free(&encoded);
}

void fuzz_one(slice input, arena *memory)
{
    error err;
    const schema *fields = fuzz_fields();
    pgoutput_message message = {0};
    if (pgoutput_parse(input, &message, &err)) {
        build_row(message.old_row.items, message.old_row.count, fields, memory);
        build_row(message.new_row.items, message.new_row.count, fields, memory);
    }
    pgoutput_message_free(&message);

    pg_cell *cells = ARENA_ARRAY(memory, pg_cell, fields->count);
    char *line = arena_copy(memory, input.data, input.size);
    if (pg_split_copy_line(line, input.size, cells, fields->count, &err))
        build_row(cells, fields->count, fields, memory);
}

#include "tests/support/fuzz/fuzz.h"

#include <stdio.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *seed_directory;

/* `TARGET --seeds DIRECTORY` writes the seeds, and does nothing else. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    if (*argc != 3 || strcmp((*argv)[1], "--seeds") != 0)
        return 0;
    seed_directory = (*argv)[2];
    arena *memory = arena_new();
    fuzz_make_seeds(memory);
    arena_destroy(&memory);
    exit(0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    arena *memory = arena_new();
    fuzz_one((slice){(const char *)data, size}, memory);
    arena_destroy(&memory);
    return 0;
}

void fuzz_write_file(disk *storage, const char *path, slice contents)
{
    error err;
    char *directory = disk_parent(path);
    ASSERT(storage->make_directory(storage, directory, &err));
    free(directory);
    disk_file *file = storage->open(storage, path, DISK_CREATE, &err);
    ASSERT(file && (contents.size == 0 || storage->write(storage, file, 0, contents, &err)));
    storage->close(storage, &file);
}

void fuzz_seed(slice input)
{
    static unsigned count;
    buffer path = {0};
    buffer_printf(&path, "%s/%05u", seed_directory, count++);
    fuzz_write_file(disk_system(), buffer_string(&path), input);
    buffer_free(&path);
}

void fuzz_seed_choice(unsigned choice, slice input)
{
    buffer whole = {0};
    buffer_append_char(&whole, (char)choice);
    buffer_append(&whole, input.data, input.size);
    fuzz_seed(buffer_slice(&whole));
    buffer_free(&whole);
}

unsigned fuzz_choose(slice *input, unsigned count)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return (uint8_t)*input->data++ % count;
}

const schema *fuzz_fields(void)
{
    static arena *memory;
    static const schema *fields;
    if (!memory) {
        memory = arena_new();
        fields = schema_from_text("k int, yes boolean, small smallint, big bigint, single real, "
                                  "wide float8, exact numeric, price numeric(8,2), note text, "
                                  "code varchar(4), raw bytea, id uuid, day date, clock time, "
                                  "local timestamp, at timestamptz, span interval, doc jsonb",
                                  memory);
    }
    return fields;
}

batch *fuzz_rows(arena *memory)
{
    return batch_from_text(
        fuzz_fields(),
        "1, true, 2, 3, 1.5, 2.25, 3.125, 9.99, a note that is long, ab, \\x00ff, "
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11, 2024-03-01, 12:30:00.5, 2024-03-01 08:00, "
        "2024-03-01 08:00+02, 1 year 2 days 03:04:05, '{\"a\": [1, 2.5e3, null, \"\\u00e9\"]}';"
        "2, false, -32768, 9223372036854775807, -Infinity, 1e308, "
        "12345678901234567890123456789.5, -0.01, é, ab, '', "
        "00000000-0000-0000-0000-000000000000, infinity, 24:00, 0044-03-15 12:00 BC, "
        "-infinity, P1Y-2M3DT4H, true;"
        "3, NULL, NULL, NULL, NaN, NULL, NaN, NULL, NULL, ab, NULL, NULL, NULL, NULL, NULL, NULL, "
        "NULL, NULL",
        memory);
}

slice fuzz_format(const batch *rows, arena *memory)
{
    buffer text = {0};
    for (uint32_t row = 0; row < rows->rows; row++) {
        buffer_append_char(&text, (char)('0' + batch_sign(rows, row)));
        batch_format_json(rows, row, &text);
    }
    const slice result = {arena_strndup(memory, buffer_string(&text), text.size), text.size};
    buffer_free(&text);
    return result;
}

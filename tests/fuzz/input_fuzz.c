/* Files as people save them, read into known columns and into those that they suggest; and the data
 * of COPY. */
#include "agent/gateway/session/copy_reader.h"
#include "sql/parse/parser.h"
#include "tests/support/base/virtual_clock.h"
#include "tests/support/fuzz/fuzz.h"
#include "topics/frame.h"
#include "topics/input/input.h"

enum { MAX_EVENT_BYTES = 2000, COPY_COLUMNS = 2 };

static const input_options ways[] = {
    {.format = INPUT_DETECT},
    {.format = INPUT_JSON, .allow_deletes = true, .epoch_unit_ns = 1000000},
    {.format = INPUT_MSGPACK},
    {.format = INPUT_CSV,
     .no_header = true,
     .decimal = DECIMAL_MARK_COMMA,
     .date_order = DATE_ORDER_DMY},
};
static const char *const copies[] = {
    "COPY t FROM STDIN",
    "COPY t FROM STDIN (FORMAT csv)",
    "COPY t FROM STDIN (FORMAT csv, ESCAPE '\\', NULL 'x')",
    "COPY t FROM STDIN (FORMAT binary)",
};

void fuzz_make_seeds(arena *memory)
{
    const slice files[] = {
        FUZZ_BYTES("k,yes,note,at,exact\n1,t,\"a\"\"b\nc\",2024-03-01T08:00Z,1e3\n2,no,,,36.0\n"),
        FUZZ_BYTES("\xef\xbb\xbfsep=;\r\nTitle\r\n\r\nK;Price;Day;Span\r\n1;1.234,5;13/02/2024;"
                   "25:00:01\r\n2;2,5;01/02/2024;\r\n"),
        FUZZ_BYTES("\xff\xfek\0\t\0n\0o\0t\0e\0\n\0001\0\t\0=\xd8\0\xde\n\0"),
        FUZZ_BYTES("k|note|local\r1|caf\xe9|1 Mar 2024 4:05 PM\r"),
        FUZZ_BYTES(
            "{\"k\":1,\"doc\":{\"a\":[1.5,null]},\"at\":1700000000}\n{\"_op\":\"delete\"}\n"),
        FUZZ_BYTES("[{\"k\": 1,\n \"note\": \"\\ud83d\\ude00\"},\n {\"big\": 9007199254740993}]"),
        FUZZ_BYTES("\x82\xa1k\x01\xa4note\xa1x\x81\xa2"
                   "at\xd6\xff\0\0\0\1"),
        FUZZ_BYTES("\x1f\x8b\x08\0\0\0\0\0\0\3\xcb\xe6\x32\xe4\2\0\0\0\0\0\4\0\0\0"),
        FUZZ_BYTES("1\ta\\tb\\101\\x41\n\\N\t\n\\.\n"),
        FUZZ_BYTES(COPY_SIGNATURE "\0\0\0\0\0\0\0\0\0\0\2\0\0\0\1a\xff\xff\xff\xff\xff\xff"),
    };
    (void)memory;
    for (unsigned way = 0; way < COUNT_OF(ways) + COUNT_OF(copies); way++)
        for (size_t at = 0; at < COUNT_OF(files); at++)
            fuzz_seed_choice(way, files[at]);
}

static void check_notice(void *context, const char *line)
{
    (void)context;
    ASSERT(slice_is_text(slice_of(line)));
}

static void read_events(slice bytes, const input_options *options, arena *memory)
{
    error err;
    input_part part;
    virtual_clock clock = virtual_clock_make(1);
    input *reader = input_open_bytes(bytes, "file", options);
    while (input_next(reader, &clock.source, &part, &err) && input_part_events(&part) > 0) {
        ASSERT(slice_is_text(fuzz_format(part.rows, memory)));
        VECTOR_EACH (each, part.rejected)
            ASSERT(slice_is_text(slice_of(each->reason)) && slice_is_text(slice_of(each->raw)));
    }
    input_close(&reader);
}

static void read_file(slice bytes, input_options options, arena *memory)
{
    options.max_event_bytes = MAX_EVENT_BYTES;
    options.max_input_bytes = 4 * MAX_EVENT_BYTES;
    options.stop_descriptor = -1;
    options.notice = check_notice;
    profile *seen = profile_new(&options);
    input *reader = input_open_bytes(bytes, "file", &options);
    const bool has_columns = input_profile(reader, seen, &(bool){false}, &(error){0});
    input_close(&reader);

    options.fields = fuzz_fields();
    read_events(bytes, &options, memory);
    if (has_columns) {
        options.fields = profile_columns(seen, &options.decimal);
        if (options.fields->count > 0)
            read_events(bytes, &options, memory);
    }
    profile_destroy(&seen);
}

/* Describes all that the reader gives when it is fed in pieces of that size. */
static void read_copy(slice bytes, const ast_copy *how, size_t piece, arena *memory, buffer *out)
{
    copy_reader *reader = copy_reader_new(how, COPY_COLUMNS, FRAME_NO_LIMIT);
    copy_progress progress;
    copy_row row;
    while ((progress = copy_reader_next(reader, memory, &row, &(error){0})) < COPY_END) {
        const size_t size = MIN(piece, bytes.size);
        if (progress == COPY_ROW) {
            for (const copy_cell *cell = row.cells; cell < row.cells + row.count; cell++)
                pack_bytes(out, cell->is_null ? slice_of("NULL") : cell->bytes);
        } else if (size > 0) {
            copy_reader_feed(reader, (slice){bytes.data, size});
            bytes = (slice){bytes.data + size, bytes.size - size};
        } else {
            copy_reader_end(reader);
        }
    }
    pack_int(out, progress);
    copy_reader_destroy(&reader);
}

void fuzz_one(slice bytes, arena *memory)
{
    const unsigned way = fuzz_choose(&bytes, COUNT_OF(ways) + COUNT_OF(copies));
    if (way < COUNT_OF(ways)) {
        read_file(bytes, ways[way], memory);
        return;
    }
    const statement *tree =
        sql_parse(slice_of(copies[way - COUNT_OF(ways)]), 10, memory, &(error){0});
    buffer whole = {0}, cut = {0};
    read_copy(bytes, tree->copy, SIZE_MAX, memory, &whole);
    read_copy(bytes, tree->copy, 1 + bytes.size % 5, memory, &cut);
    ASSERT(slice_equal(buffer_slice(&whole), buffer_slice(&cut)));
    buffer_free(&whole);
    buffer_free(&cut);
}

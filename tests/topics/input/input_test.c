#include "topics/input/input.h"

#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include "base/json.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "topics/input/digest.h"

#define BYTES(literal) ((slice){literal, sizeof(literal) - 1})

static arena *memory;
static input_options options;
static buffer rows, remarks; /* remarks are notices, rejections and any error, a line each */
static uint64_t digest;

static void remark(void *context, const char *line)
{
    buffer_printf(&remarks, "%s\n", line);
}

static void use_columns(const char *columns)
{
    options = (input_options){.fields = schema_from_text(columns, memory),
                              .max_event_bytes = 1 << 20,
                              .stop_descriptor = -1,
                              .notice = remark};
}

static int set_up(void **state)
{
    memory = arena_new();
    use_columns("id int, full_name text");
    return 0;
}

static int tear_down(void **state)
{
    buffer_free(&rows);
    buffer_free(&remarks);
    arena_destroy(&memory);
    return 0;
}

static void read_path(const char *path)
{
    rows.size = remarks.size = digest = 0;
    error err;
    input *file = input_open(path, &options, &err);
    assert_ok(file, err);
    input_part part;
    bool ok;
    while ((ok = input_next(file, clock_system(), &part, &err)) && input_part_events(&part) > 0) {
        if (part.rows->rows > 0)
            buffer_printf(&rows, "%s%s", rows.size ? "; " : "", batch_to_text(part.rows, memory));
        VECTOR_EACH (item, part.rejected)
            remark(NULL, item->reason);
        digest = digest_events(digest, &part);
    }
    if (!ok)
        buffer_printf(&remarks, "failed: %s\n", err.message);
    input_close(&file);
}

static void read_descriptor(int descriptor)
{
    assert_int_equal(dup2(descriptor, STDIN_FILENO), STDIN_FILENO);
    close(descriptor);
    read_path("-");
}

static void read_whole(slice bytes)
{
    int file = memfd_create("input", 0);
    assert_int_equal(pwrite(file, bytes.data, bytes.size, 0), bytes.size);
    read_descriptor(file);
}

/* Each read of this kind of socket gives one message. */
static void read_in_pieces(slice bytes, size_t piece)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    for (size_t at = 0; at < bytes.size; at += piece)
        assert_true(send(ends[1], bytes.data + at, MIN(piece, bytes.size - at), MSG_DONTWAIT) > 0);
    close(ends[1]);
    read_descriptor(ends[0]);
}

static void assert_remark(const char *fragment)
{
    if (fragment ? !strstr(buffer_string(&remarks), fragment) : remarks.size > 0)
        fail_test("expected \"%s\" but heard: %s", fragment ? fragment : "",
                  buffer_string(&remarks));
}

/* The outcome must not depend on how the bytes arrive. */
static void check_bytes(slice bytes, const char *expected, const char *fragment)
{
    read_whole(bytes);
    assert_remark(fragment);
    assert_string_equal(buffer_string(&rows), expected);
    uint64_t whole_digest = digest;
    for (size_t piece = 1; piece <= 3 && bytes.size < 200; piece++) {
        read_in_pieces(bytes, piece);
        assert_remark(fragment);
        assert_string_equal(buffer_string(&rows), expected);
        assert_int_equal(digest, whole_digest);
    }
}

static void check(const char *text, const char *expected, const char *fragment)
{
    check_bytes(slice_of(text), expected, fragment);
}

static void csv_is_the_same_however_it_is_saved(void **state)
{
    const char *expected = "1, é; 2, b";
    check("id,full_name\n1,é\n2,b\n", expected, NULL);
    check("\xef\xbb\xbf\"Full Name\";ID\r\né;1\r\n\r\nb; 2.0 ", expected, NULL);
    check("id\tfull-name\r1\té\r\"2\"\t \"b\" \r", expected, NULL);
    check("id, full_name\n1, é\n2, \"b\"\n", expected, NULL);
    check("sep=:\nid:full_name\n1:é\n2:b\n", expected, NULL);
    check("id|full_name\n1|\xe9\n2|b\n", expected, "Windows-1252");
    check("Report, \"May\"x\nID,7\n\nid,full_name\n1,é\n2,b\n", expected,
          "skipping 2 rows above the header");
    check("id,age,full_name\n1,5,é\n,,\n2,6,b\n", expected, "the topic lacks: \"age\"");
    check("id,full_name\n1,é\nid,full_name\n2,b\n", expected, "repeat the header");
    options.no_header = true;
    check("1;é\n2;b", expected, NULL);
}

static void utf16_is_decoded(void **state)
{
    use_columns("a text");
    check_bytes(BYTES("\xff\xfe"
                      "a\0\n\0\x3d\xd8\x00\xde\n\0"),
                "😀", NULL);
    check_bytes(BYTES("\0a\0\n\0\xe9"), "é", NULL);
    check_bytes(BYTES("\xff\xfe"
                      "a\0\n\0\x3d\xd8\n\0b\0"),
                "b", "line 2");
}

static void empty_cell_is_null_and_missing_column_is_its_default(void **state)
{
    use_columns("id int not null, name text, size int default 7, at timestamp");
    check("id,name\n1,\n2,\"\"\n,x\n", "1, NULL, 7, NULL; 2, '', 7, NULL",
          "line 4: column \"id\": it has no value");
    assert_remark("the header lacks: \"size\", \"at\"");
}

static void header_must_name_each_column_at_most_once_and_one_at_least(void **state)
{
    check("1,a\n2,b\n", "", "--no-header");
    check("ID,Id,full_name\n1,2,a\n", "", "both name column \"id\"");
    check("ID,id,full_name\n1,2,a\n", "2, a", "lacks: \"ID\"");
    check("", "", NULL);
}

static void bad_rows_are_named_by_line_and_the_rest_go_in(void **state)
{
    check("id,full_name\r\n1,\"a\r\nb\",c\r\nx,b\r\n3\r\n4,5\" pipe\r\n", "4, 5\" pipe",
          "line 2: the row has 3 cells");
    assert_remark("line 4: column \"id\": invalid input syntax for type integer: \"x\"\nstandard "
                  "input, line 5: the row has 1 cell");
    check("id,full_name\n1,é\n2,\xe9\n", "1, é", "line 3: column \"full_name\": invalid byte");
    check_bytes(BYTES("id,full_name\n1,a\0b\n"), "", "invalid byte");
}

static void stray_quote_costs_only_its_line(void **state)
{
    check("id,full_name\n1,\"a\n2,b\n3,c\n", "2, b; 3, c", "line 2: a quote is never closed");
    check("id,full_name\n1,\"a\n2,b\n3,\"c\"\n", "2, b; 3, c",
          "line 2: a quoted cell does not end");
}

static void large_rows_are_rejected_whole(void **state)
{
    options.max_event_bytes = 20;
    check("id,full_name\n1,\"aaaaaaaaaaaaaaaaaa\n9,z\n\"\n2,b\n", "2, b", "max_event_bytes (20)");
    check(arena_printf(memory, "id,full_name\n1,%03000000d\n2,b\n", 0), "2, b",
          "line 2: the row is over");
    check(arena_printf(memory, "{\"id\":\"%03000000d\"}\n{\"id\":2}\n", 0), "2, NULL",
          "line 1: the row is over");
}

static void ambiguous_values_need_an_option(void **state)
{
    check("id,full_name\n\"1,000\",a\n", "", "--decimal point|comma");
    check("id;full_name\n1.000;a\n1e3;c\n", "1000, c", "decimals or thousands");
    use_columns("at timestamp");
    check("at\n01/02/2024\n02/02/2024\n", "2024-02-02 00:00:00", "--date-order");
    check("at\n1709288100\n", "", "--epoch");
    options.date_order = DATE_ORDER_DMY;
    options.epoch_unit_ns = 1000000;
    check("at\n01/02/2024\n1709288100500\n", "2024-02-01 00:00:00; 2024-03-01 10:15:00.5", NULL);
}

static void survey_goes_a_part_at_a_time_and_only_while_in_doubt(void **state)
{
    use_columns("day date");
    for (int is_ambiguous = 0; is_ambiguous < 2; is_ambiguous++) {
        buffer text = {0};
        buffer_append_string(&text, "day\n");
        for (int row = 0; row < 16 * BATCH_ROWS; row++)
            buffer_append_string(&text, is_ambiguous ? "01/02/2024\n" : "2024-02-01\n");
        buffer_append_string(&text, "13/02/2024\n");
        input *file = input_open_bytes(buffer_slice(&text), "text", &options);
        int steps = 0;
        while (input_survey(file, clock_system()))
            steps++;
        assert_true(is_ambiguous ? steps >= 4 : steps == 0);
        input_part part;
        error err;
        assert_ok(input_next(file, clock_system(), &part, &err), err);
        assert_string_equal(batch_to_text(batch_slice(part.rows, 0, 1, memory), memory),
                            "2024-02-01");
        input_close(&file);
        buffer_free(&text);
    }
}

static void json_comes_as_lines_an_array_or_pretty_objects(void **state)
{
    const char *expected = "1, a}\"; 2, NULL";
    check("{\"id\":1,\"full_name\":\"a}\\\"\"}\n{\"id\":\"2\"}", expected, NULL);
    check(" [\n{\"Full Name\":\"a}\\\"\",\"id\":1.000},\n{\"id\":2,\"full_name\":null}\n]\n",
          expected, NULL);
    check("{\n \"id\": 1,\n \"x\":\n{},\n \"full_name\": \"a}\\\"\"\n}\n{\n \"id\": 2\n}\n",
          expected, "such as \"x\"");
    check("[1,\"a}\\\"\"]\n[2,null]\n", expected, NULL);
}

static void damaged_json_costs_only_its_event(void **state)
{
    check("{\"id\":1}\n{\"id\":\n{\"id\":3}\n{\"id\":\"x\noops\n{\"id\":5}\n",
          "1, NULL; 3, NULL; 5, NULL", "line 2: invalid input");
    check("[{\"id\":1},7,{\"who\":1},{\"id\":2}]", "1, NULL; 2, NULL", "no key names a column");
    check("[{\"id\":1},", "1, NULL", "failed: standard input: the array has no closing bracket");
}

static void json_numbers_keep_every_digit(void **state)
{
    use_columns("a bigint, b numeric, c jsonb");
    check("{\"a\":9007199254740993,\"b\":0.12345678901234567890,\"c\":\"x\"}",
          "9007199254740993, 0.12345678901234567890, \"x\"", NULL);
}

static void op_marks_deletes_for_a_ctable(void **state)
{
    use_columns("id int not null, name text not null");
    options.allow_deletes = true;
    check("_op,id,name\nupdate,1,a\ndelete,2,\nerase,3,c\n", "1, a; - 2, NULL",
          "\"erase\" is not insert");
    check("{\"id\":1,\"name\":\"a\"}\n{\"_op\":\"delete\",\"id\":2}\n{\"id\":3}\n",
          "1, a; - 2, NULL", "NOT NULL");
}

static void msgpack_is_a_sequence_of_maps_or_arrays(void **state)
{
    check_bytes(BYTES("\x81\xa2id\xcd\x01\x00\x92\xa1x\xc0\x92\x02\xd9\x01z"), "256, NULL; 2, z",
                "event 2: ");
    check_bytes(BYTES("\x92\x01\xc0\xdd\x10\0\0\0"), "1, NULL",
                "event 2: the input ends in the middle");
}

static void gzip_is_undone_and_checked(void **state)
{
    char packed[200];
    z_stream stream = {.next_out = (Bytef *)packed, .avail_out = sizeof packed};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY),
                     Z_OK);
    char members[][20] = {"id,full_name\n1,a\n", "2,b\n"};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        deflateReset(&stream);
        stream.next_in = (Bytef *)members[i];
        stream.avail_in = (uInt)strlen(members[i]);
        assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    }
    size_t size = sizeof packed - stream.avail_out;
    deflateEnd(&stream);
    check_bytes((slice){packed, size}, "1, a; 2, b", NULL);
    check_bytes((slice){packed, size - 2}, "1, a; 2, b", "cut short");
}

static void pipe_gives_what_has_arrived(void **state)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(dprintf(ends[1], "id,full_name\n1,a\n2,") > 0);
    error err;
    input *file = input_open(arena_printf(memory, "/dev/fd/%d", ends[0]), &options, &err);
    input_part part;
    assert_ok(file && input_next(file, clock_system(), &part, &err), err);
    assert_string_equal(batch_to_text(part.rows, memory), "1, a");
    input_close(&file);
    close(ends[0]);
    close(ends[1]);
}

static void digest_depends_on_values_and_order_alone(void **state)
{
    use_columns("id int, name text, at timestamptz default now()");
    read_whole(slice_of("id,name\n1,a\n2,\n"));
    uint64_t first = digest;
    read_whole(slice_of("{\"name\":\"a\",\"id\":1}{\"id\":2}"));
    assert_int_equal(digest, first);
    read_whole(slice_of("id,name\n2,\n1,a\n"));
    assert_int_not_equal(digest, first);
    read_whole(slice_of("id,name\n1,a\n2,\"\"\n"));
    assert_int_not_equal(digest, first);
}

static glob_t shared_files(const char *pattern)
{
    const char *root = getenv("WEIR_SHARED"), *ci = getenv("CI");
    glob_t found;
    if (glob(arena_printf(memory, "%s/data/formats/%s", root ? root : "../shared", pattern), 0,
             NULL, &found) == 0)
        return found;
    if (ci && strcmp(ci, "true") == 0)
        fail_test("the shared data is missing; set WEIR_SHARED");
    skip();
    return found;
}

static slice file_text(const char *path)
{
    enum { MOST_BYTES = 1 << 16 };
    char *text = arena_alloc(memory, MOST_BYTES);
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_test("cannot open %s", path);
    slice result = {text, fread(text, 1, MOST_BYTES, file)};
    fclose(file);
    return result;
}

static void csv_spectrum_files_equal_their_json(void **state)
{
    glob_t csv = shared_files("csv-spectrum/csvs/*.csv"),
           json = shared_files("csv-spectrum/json/*.json");
    assert_int_equal(csv.gl_pathc, json.gl_pathc);
    for (size_t i = 0; i < csv.gl_pathc; i++) {
        error err;
        const json_node *tree = json_parse(file_text(json.gl_pathv[i]), memory, &err);
        assert_ok(tree, err);
        const char *columns = "";
        for (const json_node *at = tree->first->first; at; at = at->next)
            columns = arena_printf(memory, "%s%.*s text%s", columns, SLICE_ARGS(at->key),
                                   at->next ? ", " : "");
        use_columns(columns);
        read_path(json.gl_pathv[i]);
        const char *expected = arena_strdup(memory, buffer_string(&rows));
        read_path(csv.gl_pathv[i]);
        assert_remark(NULL);
        assert_string_equal(buffer_string(&rows), expected);
    }
    globfree(&csv);
    globfree(&json);
}

static void every_valid_json_document_is_one_value_of_an_event(void **state)
{
    glob_t files = shared_files("json-y/y_*.json");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        slice text = file_text(files.gl_pathv[i]);
        check(arena_printf(memory, "{\"x\":%.*s,\"id\":1}", SLICE_ARGS(text)), "1, NULL",
              "such as \"x\"");
    }
    globfree(&files);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(csv_is_the_same_however_it_is_saved),
        TEST(utf16_is_decoded),
        TEST(empty_cell_is_null_and_missing_column_is_its_default),
        TEST(header_must_name_each_column_at_most_once_and_one_at_least),
        TEST(bad_rows_are_named_by_line_and_the_rest_go_in),
        TEST(stray_quote_costs_only_its_line),
        TEST(large_rows_are_rejected_whole),
        TEST(ambiguous_values_need_an_option),
        TEST(survey_goes_a_part_at_a_time_and_only_while_in_doubt),
        TEST(json_comes_as_lines_an_array_or_pretty_objects),
        TEST(damaged_json_costs_only_its_event),
        TEST(json_numbers_keep_every_digit),
        TEST(op_marks_deletes_for_a_ctable),
        TEST(msgpack_is_a_sequence_of_maps_or_arrays),
        TEST(gzip_is_undone_and_checked),
        TEST(pipe_gives_what_has_arrived),
        TEST(digest_depends_on_values_and_order_alone),
        TEST(csv_spectrum_files_equal_their_json),
        TEST(every_valid_json_document_is_one_value_of_an_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

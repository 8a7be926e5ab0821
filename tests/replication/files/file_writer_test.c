#include "replication/files/file_writer.h"

#include <inttypes.h>

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

typedef struct {
    arena *memory;
    disk *storage;
    relation *sink;
    const file_layout *layout;
    file_writer *writer;
    error err;
} scene;

/* `options` has names and settings in turn, and ends with NULL. */
static scene scene_make(uint64_t seed, const char *columns, const char *key,
                        const char *const *options)
{
    scene self = {.memory = arena_new(), .storage = virtual_disk_new(seed), .sink = relation_new()};
    ARENA_PUSH(self.sink->memory, self.sink->inputs, relation_from_text(100, "t", columns, key));
    for (; *options; options += 2)
        ARENA_PUSH(self.sink->memory, self.sink->outside.options,
                   (outside_option){options[0], options[1]});
    self.layout = file_layout_new(self.sink, self.memory, &self.err);
    assert_ok(self.layout, self.err);
    return self;
}

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void scene_end(scene *self)
{
    file_writer_close(&self->writer);
    relation_release(&self->sink);
    virtual_disk_destroy(&self->storage);
    arena_destroy(&self->memory);
}

static bool reopen(scene *self)
{
    file_writer_close(&self->writer);
    self->writer = file_writer_open(self->storage, "/out", "k", self->layout, &self->err);
    return self->writer != NULL;
}

static bool add(scene *self, const char *rows)
{
    return file_writer_add(self->writer,
                           batch_from_text(&self->layout->input->schema, rows, self->memory),
                           &self->err);
}

static bool commit(scene *self, uint64_t seq)
{
    return file_writer_commit(self->writer, &(position_set){2, {{1, 7}, {1, seq}}}, &self->err);
}

static void find_files(scene *self, const char *folder, name_list *found)
{
    name_list names = {0};
    self->storage->list(self->storage, folder, self->memory, &names, &(error){0});
    VECTOR_EACH (name, names) {
        const char *path = arena_printf(self->memory, "%s/%s", folder, *name);
        if (strchr(*name, '='))
            find_files(self, path, found);
        else if (**name != '.')
            ARENA_PUSH(self->memory, *found, path);
    }
}

/* Each visible file's path, in brackets, and its contents. */
static const char *visible(scene *self)
{
    name_list paths = {0};
    find_files(self, "/out", &paths);
    const char *all = "";
    VECTOR_EACH (path, paths) {
        const slice text = virtual_disk_contents(self->storage, *path);
        all = arena_printf(self->memory, "%s[%s]%.*s", all, *path + 5, SLICE_ARGS(text));
    }
    return all;
}

static void rows_show_only_at_a_commit_and_without_their_partition_columns(void **state)
{
    scene it = scene_make(1, "n int, day date, say text", NULL, OPTIONS("partition_by", "Day"));
    assert_ok(reopen(&it) && add(&it, "1, 2026-01-02, 'a,\"b'; 2, NULL, ''; 3, 2026-01-02, NULL"),
              it.err);
    assert_string_equal(visible(&it), "");
    assert_ok(commit(&it, 4), it.err);
    assert_string_equal(visible(&it),
                        "[day=2026-01-02/part-k-000000000001.csv]n,say\n1,\"a,\"\"b\"\n3,\n"
                        "[day=__HIVE_DEFAULT_PARTITION__/part-k-000000000002.csv]n,say\n2,\"\"\n");
    scene_end(&it);
}

static void no_name_or_value_leaves_its_folder_or_passes_for_null(void **state)
{
    scene it = scene_make(1, "n int, ../p text", NULL,
                          OPTIONS("partition_by", "\"../p\"", "format", "json"));
    assert_ok(reopen(&it) &&
                  add(&it, "1, ../..; 2, ''; 3, __HIVE_DEFAULT_PARTITION__; 4, %2F é; 5, Null") &&
                  commit(&it, 6),
              it.err);
    assert_string_equal(
        visible(&it), "[%2E.%2Fp=/part-k-000000000002.json]{\"n\":2}\n"
                      "[%2E.%2Fp=%252F%20%C3%A9/part-k-000000000004.json]{\"n\":4}\n"
                      "[%2E.%2Fp=%4Eull/part-k-000000000005.json]{\"n\":5}\n"
                      "[%2E.%2Fp=%5F_HIVE_DEFAULT_PARTITION__/part-k-000000000003.json]{\"n\":3}\n"
                      "[%2E.%2Fp=..%2F../part-k-000000000001.json]{\"n\":1}\n");
    scene_end(&it);
}

static void a_value_too_long_for_a_name_is_kept_in_the_file(void **state)
{
    scene it = scene_make(1, "n int, p text", NULL, OPTIONS("partition_by", "p"));
    buffer wide = {0};
    for (int i = 0; i < 200; i++)
        buffer_append_string(&wide, "é");
    const char *text = buffer_string(&wide);
    assert_ok(reopen(&it) && add(&it, arena_printf(it.memory, "1, %sa; 2, %sb", text, text)) &&
                  commit(&it, 3),
              it.err);
    name_list folders;
    assert_ok(it.storage->list(it.storage, "/out", it.memory, &folders, &it.err), it.err);
    assert_int_equal(folders.count, 3);
    assert_in_range(strlen(folders.items[1]), 240, 255);
    assert_non_null(strstr(folders.items[1], "%C3%A9~"));
    assert_non_null(strstr(visible(&it), arena_printf(it.memory, "]n,p\n1,%sa\n", text)));
    buffer_free(&wide);
    scene_end(&it);
}

static void an_update_that_changes_the_key_or_the_folder_is_a_delete_and_an_insert(void **state)
{
    scene it = scene_make(1, "id int, v int, p text", "id", OPTIONS("partition_by", "p"));
    assert_ok(reopen(&it) &&
                  add(&it, "1, 1, a; < 1, 1, a; > 1, 2, a; < 1, 2, a; > 2, 2, a; < 2, 2, a; "
                           "> 2, 2, b; < 2, 2, b; > 2, 3, b; - 2, 3, b") &&
                  commit(&it, 7) && file_writer_truncate(it.writer, &it.err) &&
                  add(&it, "9, 9, NULL") && commit(&it, 9),
              it.err);
    assert_string_equal(
        visible(&it),
        "[p=__HIVE_DEFAULT_PARTITION__/part-k-000000000003.csv]_op,id,v\ntruncate,,\n"
        "[p=__HIVE_DEFAULT_PARTITION__/part-k-000000000004.csv]_op,id,v\ninsert,9,9\n"
        "[p=a/part-k-000000000001.csv]_op,id,v\n"
        "insert,1,1\nupdate,1,2\ndelete,1,2\ninsert,2,2\ndelete,2,2\n"
        "[p=b/part-k-000000000002.csv]_op,id,v\ninsert,2,2\nupdate,2,3\ndelete,2,3\n");
    scene_end(&it);
}

static void a_file_ends_with_the_row_that_reaches_roll_bytes(void **state)
{
    scene it = scene_make(1, "n int", NULL, OPTIONS("roll_bytes", "8"));
    assert_ok(reopen(&it) && add(&it, "10"), it.err);
    assert_false(file_writer_is_full(it.writer));
    assert_ok(add(&it, "11; 12"), it.err);
    assert_true(file_writer_is_full(it.writer));
    assert_ok(commit(&it, 4), it.err);
    assert_false(file_writer_is_full(it.writer));
    assert_string_equal(visible(&it),
                        "[part-k-000000000001.csv]n\n10\n11\n[part-k-000000000002.csv]n\n12\n");
    scene_end(&it);
}

static void text_that_a_spreadsheet_would_run_is_escaped_on_request(void **state)
{
    scene it = scene_make(1, "n int, t text", NULL, OPTIONS("escape_formulas", "true"));
    assert_ok(reopen(&it) && add(&it, "-1, =1+1; 2, @a; 3, a=b; 4, NULL") && commit(&it, 5),
              it.err);
    assert_string_equal(visible(&it), "[part-k-000000000001.csv]n,t\n-1,'=1+1\n2,'@a\n3,a=b\n4,\n");
    scene_end(&it);
}

static void a_second_writer_is_kept_out(void **state)
{
    scene it = scene_make(1, "n int", NULL, OPTIONS("format", "csv"));
    assert_ok(reopen(&it), it.err);
    assert_fails(file_writer_open(it.storage, "/out", "k", it.layout, &it.err), it.err,
                 SQLSTATE_WRONG_STATE, "another process");
    scene_end(&it);
}

enum { EVENTS = 24, EVENTS_A_COMMIT = 8 };

/* Goes on from the stored position, as a sink does. `*promised` follows the commits that return. */
static bool write_events(scene *self, uint64_t *promised)
{
    if (!reopen(self))
        return false;
    const uint64_t stored = MAX(file_writer_position(self->writer)->shards[1].seq, 1);
    assert_true(stored >= *promised);
    for (uint64_t seq = stored; seq <= EVENTS; seq++) {
        if (!add(self, arena_printf(self->memory, "%" PRIu64 ", %" PRIu64, seq, seq % 3)))
            return false;
        if (seq % EVENTS_A_COMMIT == 0 && !commit(self, seq + 1))
            return false;
        *promised = seq % EVENTS_A_COMMIT == 0 ? seq + 1 : *promised;
    }
    return true;
}

/* What is visible must be files of the undisturbed run, each whole. */
static void check_part_of(scene *self, const char *expected)
{
    const char *all = arena_printf(self->memory, "%s[", expected);
    for (const char *at = visible(self); *at;) {
        const int size = (int)strcspn(at + 1, "[") + 1;
        if (!strstr(all, arena_printf(self->memory, "%.*s[", size, at)))
            fail_test("%.*s is not a whole file", size, at);
        at += size;
    }
}

static void every_row_is_there_once_wherever_two_crashes_fall(void **state)
{
    const char *const *options = OPTIONS("partition_by", "p", "roll_bytes", "6");
    scene calm = scene_make(1, "n int, p int", NULL, options);
    assert_ok(write_events(&calm, &(uint64_t){0}), calm.err);
    const char *expected = visible(&calm);
    const uint64_t operations = virtual_disk_operations(calm.storage);
    assert_non_null(strstr(expected, "\n24\n"));

    rng chance = {1};
    for (uint64_t round = 0; round < operations * 30; round++) {
        scene it = scene_make(round, "n int, p int", NULL, options);
        uint64_t promised = 0;
        const uint64_t stops[] = {round % operations, rng_below(&chance, operations / 2)};
        for (size_t i = 0; i < COUNT_OF(stops); i++) {
            virtual_disk_stop_after(it.storage, stops[i]);
            write_events(&it, &promised);
            virtual_disk_crash(it.storage, (crash_kind)rng_below(&chance, 3));
            check_part_of(&it, expected);
        }
        assert_ok(write_events(&it, &promised), it.err);
        virtual_disk_crash(it.storage, CRASH_POWER);
        assert_string_equal(visible(&it), expected);
        scene_end(&it);
    }
    scene_end(&calm);
}

static void files_that_a_reader_has_removed_do_not_come_back(void **state)
{
    scene it = scene_make(1, "n int", NULL, OPTIONS("format", "csv"));
    assert_ok(reopen(&it) && add(&it, "1") && commit(&it, 2) &&
                  it.storage->remove(it.storage, "/out/part-k-000000000001.csv", &it.err) &&
                  reopen(&it) && add(&it, "2") && commit(&it, 3),
              it.err);
    assert_string_equal(visible(&it), "[part-k-000000000002.csv]n\n2\n");
    scene_end(&it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_show_only_at_a_commit_and_without_their_partition_columns),
        cmocka_unit_test(no_name_or_value_leaves_its_folder_or_passes_for_null),
        cmocka_unit_test(a_value_too_long_for_a_name_is_kept_in_the_file),
        cmocka_unit_test(an_update_that_changes_the_key_or_the_folder_is_a_delete_and_an_insert),
        cmocka_unit_test(a_file_ends_with_the_row_that_reaches_roll_bytes),
        cmocka_unit_test(text_that_a_spreadsheet_would_run_is_escaped_on_request),
        cmocka_unit_test(a_second_writer_is_kept_out),
        cmocka_unit_test(every_row_is_there_once_wherever_two_crashes_fall),
        cmocka_unit_test(files_that_a_reader_has_removed_do_not_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

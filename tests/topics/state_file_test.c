#include "topics/state_file.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

#define ROWS "1, a text that is not inline; - 2, NULL; < 3, x; > 3, y"

static bool save(disk *storage, int64_t mark, int count, error *err)
{
    state_writer *writer = state_writer_new(storage, "state", "sample", 2, err);
    if (!writer)
        return false;
    arena *memory = arena_new();
    state_write_batch(writer,
                      batch_from_text(schema_from_text("a int, b text", memory), ROWS, memory));
    state_write_bytes(writer, slice_of("bytes"));
    for (int i = 0; i < count; i++)
        state_write_int(writer, mark);
    bool ok = state_writer_commit(writer, err);
    state_writer_destroy(&writer);
    arena_destroy(&memory);
    return ok;
}

static bool load(disk *storage, int64_t *mark, int count, error *err)
{
    state_reader *reader = state_reader_new(storage, "state", "sample", 2, err);
    if (!reader)
        return false;
    arena *memory = arena_new();
    batch *rows = state_read_batch(reader, schema_from_text("a int, b text", memory), memory);
    bool has_bytes = slice_is(state_read_bytes(reader), "bytes");
    int64_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += state_read_int(reader);
    *mark = sum / count;
    bool ok = state_reader_check(reader, err);
    state_reader_destroy(&reader);
    if (ok) {
        assert_true(has_bytes);
        assert_string_equal(batch_to_text(rows, memory), ROWS);
    }
    arena_destroy(&memory);
    return ok;
}

static void crash_at_any_disk_operation_leaves_the_old_file_or_the_new(void **state)
{
    enum { COUNT = 40000 };
    for (crash_kind kind = CRASH_PROCESS; kind <= CRASH_POWER_TORN; kind++) {
        bool is_saved = false;
        for (uint64_t operations = 0; !is_saved; operations++) {
            disk *storage = virtual_disk_new(operations);
            error err;
            int64_t mark;
            assert_ok(save(storage, 10, COUNT, &err), err);
            virtual_disk_stop_after(storage, operations);
            is_saved = save(storage, 20, COUNT, &err);
            virtual_disk_crash(storage, kind);
            assert_ok(load(storage, &mark, COUNT, &err), err);
            assert_true(mark == 20 || (mark == 10 && !is_saved));
            virtual_disk_destroy(&storage);
        }
    }
}

static void any_flipped_byte_is_named(void **state)
{
    disk *storage = virtual_disk_new(1);
    error err;
    int64_t mark;
    assert_ok(save(storage, 1, 3, &err), err);
    for (size_t at = 0; at < virtual_disk_contents(storage, "state").size; at++) {
        virtual_disk_flip_byte(storage, "state", at);
        assert_fails(load(storage, &mark, 3, &err), err, SQLSTATE_DAMAGED, "state is damaged at");
        assert_fails(state_file_check(storage, "state", &err), err, SQLSTATE_DAMAGED,
                     "state is damaged at");
        virtual_disk_flip_byte(storage, "state", at);
    }
    assert_ok(state_file_check(storage, "state", &err), err);
    virtual_disk_destroy(&storage);
}

static void missing_foreign_newer_and_short_files_are_refused(void **state)
{
    disk *storage = virtual_disk_new(1);
    error err;
    int64_t mark;
    assert_fails(load(storage, &mark, 3, &err), err, SQLSTATE_NO_FILE, "state");
    assert_ok(save(storage, 1, 3, &err), err);
    assert_fails(state_reader_new(storage, "state", "other", 2, &err), err, SQLSTATE_DAMAGED,
                 "sample");
    assert_fails(state_reader_new(storage, "state", "sample", 1, &err), err, SQLSTATE_UNSUPPORTED,
                 "too new");
    assert_fails(load(storage, &mark, 4, &err), err, SQLSTATE_DAMAGED, "ends too soon");
    virtual_disk_destroy(&storage);
}

static void failed_write_leaves_no_draft(void **state)
{
    disk *storage = virtual_disk_new(1);
    error err;
    virtual_disk_fail_after(storage, 1);
    assert_fails(save(storage, 1, 40000, &err), err, SQLSTATE_DISK_FULL, "state.new");
    assert_int_equal(virtual_disk_bytes_stored(storage), 0);
    virtual_disk_destroy(&storage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crash_at_any_disk_operation_leaves_the_old_file_or_the_new),
        cmocka_unit_test(any_flipped_byte_is_named),
        cmocka_unit_test(missing_foreign_newer_and_short_files_are_refused),
        cmocka_unit_test(failed_write_leaves_no_draft),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

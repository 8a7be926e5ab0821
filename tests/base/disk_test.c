#include "base/disk.h"

#include <unistd.h>

#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

static void exercise(disk *d, const char *root)
{
    arena *memory = arena_new();
    const char *folder = arena_printf(memory, "%s/data", root);
    const char *a = arena_printf(memory, "%s/a", folder), *b = arena_printf(memory, "%s/b", folder);
    error err;
    assert_ok(d->make_directory(d, folder, &err), err);
    disk_file *lock = d->lock(d, folder, &err);
    assert_ok(lock, err);
    assert_fails(d->lock(d, folder, &err), err, SQLSTATE_WRONG_STATE, "in use");
    assert_fails(d->open(d, a, DISK_READ, &err), err, SQLSTATE_NO_FILE, a);

    disk_file *file = d->open(d, a, DISK_CREATE, &err);
    char bytes[5];
    assert_ok(file && d->write(d, file, 2, slice_of("xyz"), &err) &&
                  d->truncate(d, file, 4, &err) && d->sync(d, file, &err) &&
                  d->read(d, file, 0, bytes, 4, &err),
              err);
    assert_memory_equal(bytes, "\0\0xy", 4);
    assert_fails(d->read(d, file, 0, bytes, 5, &err), err, SQLSTATE_IO, a);
    d->close(d, &file);
    d->close(d, &lock);

    name_list names;
    assert_ok(d->rename(d, a, b, &err) && d->list(d, folder, memory, &names, &err), err);
    assert_int_equal(names.count, 1);
    assert_string_equal(names.items[0], "b");
    assert_ok(d->remove(d, b, &err) && d->remove(d, folder, &err), err);
    arena_destroy(&memory);
}

static void real_and_virtual_disks_behave_alike(void **state)
{
    char root[] = "/tmp/weir-disk-XXXXXX";
    assert_non_null(mkdtemp(root));
    exercise(disk_system(), root);
    rmdir(root);
    disk *storage = virtual_disk_new(1);
    exercise(storage, root);
    virtual_disk_destroy(&storage);
}

static void power_cut_forgets_what_a_killed_process_would_keep(void **state)
{
    disk *d = virtual_disk_new(1);
    error err;
    disk_file *file = d->open(d, "a", DISK_CREATE, &err);
    assert_ok(d->write(d, file, 0, slice_of("old"), &err) && d->sync(d, file, &err) &&
                  d->sync_directory(d, ".", &err) &&
                  d->write(d, file, 0, slice_of("newer"), &err) && d->rename(d, "a", "b", &err),
              err);
    d->close(d, &file);
    virtual_disk_crash(d, CRASH_PROCESS);
    assert_slice_is(virtual_disk_contents(d, "b"), "newer");
    virtual_disk_crash(d, CRASH_POWER);
    assert_slice_is(virtual_disk_contents(d, "a"), "old");
    virtual_disk_destroy(&d);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_and_virtual_disks_behave_alike),
        cmocka_unit_test(power_cut_forgets_what_a_killed_process_would_keep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

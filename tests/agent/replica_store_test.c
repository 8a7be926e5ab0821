/* Catching a replica's files up with an owner's, with no network between the two. */
#include "agent/replicas/replica_store.h"

#include <inttypes.h>

#include "agent/replicas/layout.h"
#include "agent/replicas/transfer.h"
#include "agent/replicas/watched_disk.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

#define DIRECTORY "/data"
#define BLOCK_BYTES 64

static const char *const paths[] = {"checkpoint", "checkpoint.new",      "log/1.log",
                                    "log/2.log",  "history/7/1.segment", "history/7/2.segment"};

typedef struct {
    rng chance;
    arena *memory;
    disk *owner, *watched, *keeper;
    inventory *files;
    transfer *catch_up;
    replica_store *store;
    uint64_t staged_bytes;
} pair;

static void on_change(void *context, const file_change *made)
{
    pair *self = context;
    inventory_note(self->files, made);
    if (self->catch_up)
        transfer_note(self->catch_up, made);
}

static void on_failure(void *context, const file_change *tried)
{
    fail_test("the owner's disk has no faults");
}

static void reopen(pair *self)
{
    error err;
    replica_store_destroy(&self->store);
    assert_ok(self->store = replica_store_open(self->keeper, DIRECTORY, &err), err);
    inventory_set_block_bytes(replica_store_files(self->store), BLOCK_BYTES);
}

static pair *pair_new(uint64_t seed)
{
    error err;
    pair *self = NEW(pair);
    *self = (pair){{seed}, arena_new(), virtual_disk_new(seed), .keeper = virtual_disk_new(~seed)};
    assert_ok(self->owner->make_directory(self->owner, DIRECTORY "/log", &err) &&
                  self->owner->make_directory(self->owner, DIRECTORY "/history/7", &err),
              err);
    assert_ok(self->files = inventory_open(self->owner, DIRECTORY, &err), err);
    inventory_set_block_bytes(self->files, BLOCK_BYTES);
    self->watched =
        watched_disk_new(self->owner, DIRECTORY, (disk_watcher){self, on_change, on_failure});
    reopen(self);
    return self;
}

static void pair_destroy(pair **self)
{
    pair *it = *self;
    replica_store_destroy(&it->store);
    transfer_destroy(&it->catch_up);
    inventory_destroy(&it->files);
    watched_disk_destroy(&it->watched);
    virtual_disk_destroy(&it->owner);
    virtual_disk_destroy(&it->keeper);
    arena_destroy(&it->memory);
    free(it);
    *self = NULL;
}

static const char *full(pair *self, const char *path)
{
    return partition_path(DIRECTORY, path, self->memory);
}

static uint64_t size_of(const pair *self, const char *path)
{
    const listed_file *file = inventory_find(self->files, path);
    return file ? file->bytes : 0;
}

static void write_at(pair *self, const char *path, uint64_t offset, size_t size)
{
    disk *storage = self->watched;
    error err;
    char *letters = arena_alloc(self->memory, size);
    for (size_t at = 0; at < size; at++)
        letters[at] = (char)('a' + rng_below(&self->chance, 26));
    disk_file *file = storage->open(storage, full(self, path),
                                    size_of(self, path) ? DISK_UPDATE : DISK_CREATE, &err);
    assert_ok(file && storage->write(storage, file, offset, (slice){letters, size}, &err), err);
    storage->close(storage, &file);
}

static void change_at_random(pair *self)
{
    disk *storage = self->watched;
    const char *path = paths[rng_below(&self->chance, COUNT_OF(paths))];
    const char *other = paths[rng_below(&self->chance, COUNT_OF(paths))];
    const uint64_t size = size_of(self, path), choice = size ? rng_below(&self->chance, 10) : 0;
    error err;
    if (choice < 7) {
        write_at(self, path, choice < 6 ? size : rng_below(&self->chance, size),
                 rng_between(&self->chance, 1, 3 * BLOCK_BYTES));
    } else if (choice == 7) {
        disk_file *file = storage->open(storage, full(self, path), DISK_UPDATE, &err);
        assert_ok(storage->truncate(storage, file, rng_below(&self->chance, size), &err), err);
        storage->close(storage, &file);
    } else if (choice == 8 && path != other) {
        assert_ok(storage->rename(storage, full(self, path), full(self, other), &err), err);
    } else {
        assert_ok(storage->remove(storage, full(self, path), &err), err);
    }
}

static void change_often(pair *self)
{
    for (int count = 0; count < 25; count++)
        change_at_random(self);
}

/* Each file's name and contents. */
static const char *describe(pair *self, disk *storage)
{
    name_list found;
    error err;
    const char *text = "";
    assert_ok(partition_files_list(storage, DIRECTORY, self->memory, &found, &err), err);
    VECTOR_EACH (path, found)
        text = arena_printf(self->memory, "%s%s=%.*s\n", text, *path,
                            SLICE_ARGS(virtual_disk_contents(storage, full(self, *path))));
    return text;
}

static bool is_sound(const inventory *files, const char *path, error *err)
{
    return true;
}

static void begin_transfer(pair *self)
{
    inventory *theirs = replica_store_files(self->store);
    buffer listing = {0};
    error err;
    for (bool is_complete = false; !is_complete;)
        assert_ok(inventory_complete(theirs, &is_complete, &err), err);
    assert_ok(replica_store_drop_pieces(self->store, &err), err);
    inventory_pack(theirs, &listing);
    const msgpack_object *files = message_parse(buffer_slice(&listing), self->memory, &err);
    transfer_destroy(&self->catch_up);
    assert_ok(self->catch_up =
                  transfer_new(self->files, files->via.array, is_sound, self->memory, &err),
              err);
    buffer_free(&listing);
    self->staged_bytes = 0;
}

/* By way of the form that is sent. */
static transfer_progress send_next(pair *self, bool may_break)
{
    file_change change;
    error err;
    const transfer_progress progress = transfer_next(self->catch_up, may_break, &change, &err);
    assert_ok(progress != TRANSFER_FAILED, err);
    if (progress == TRANSFER_COMPARING)
        return progress;
    buffer packed = {0};
    pack_change(&packed, &change);
    assert_ok(unpack_change(&(slice){packed.data, packed.size}, self->memory, &change, &err), err);
    self->staged_bytes += change.kind == CHANGE_STAGE ? change.data.size : 0;
    const bool ok = replica_store_apply(self->store, &change, &err);
    buffer_free(&packed);
    assert_ok(ok || virtual_disk_has_failed(self->keeper), err);
    return ok ? progress : TRANSFER_FAILED;
}

static bool finish_transfer(pair *self, bool may_break)
{
    transfer_progress progress;
    while ((progress = send_next(self, may_break)) < TRANSFER_DONE)
        continue;
    transfer_destroy(&self->catch_up);
    return progress == TRANSFER_DONE;
}

static void catch_up(pair *self)
{
    begin_transfer(self);
    assert_true(finish_transfer(self, false));
    assert_string_equal(describe(self, self->keeper), describe(self, self->owner));
}

static void crash(pair *self, crash_kind kind)
{
    virtual_disk_stop_after(self->keeper, 0);
    replica_store_destroy(&self->store);
    virtual_disk_crash(self->keeper, kind);
}

static void a_replica_catches_up_with_files_that_go_on_changing(void **state)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        pair *self = pair_new(seed);
        for (int round = 0; round < 4; round++) {
            change_often(self);
            begin_transfer(self);
            while (send_next(self, seed % 2) != TRANSFER_DONE)
                if (rng_chance(&self->chance, 15))
                    change_at_random(self);
            transfer_destroy(&self->catch_up);
            crash(self, CRASH_POWER);
            reopen(self);
            if (strcmp(describe(self, self->keeper), describe(self, self->owner)) != 0)
                fail_test("seed %" PRIu64 ": the files differ in round %d", seed, round);
        }
        pair_destroy(&self);
    }
}

static void only_what_differs_is_sent(void **state)
{
    pair *self = pair_new(1);
    write_at(self, "log/1.log", 0, 1000);
    write_at(self, "log/2.log", 0, 1000);
    catch_up(self);
    assert_int_equal(self->staged_bytes, 2000);
    write_at(self, "log/2.log", 1000, 30);
    catch_up(self);
    assert_int_equal(self->staged_bytes, 30);

    replica_store_destroy(&self->store);
    virtual_disk_flip_byte(self->keeper, DIRECTORY "/log/1.log", 15 * BLOCK_BYTES + 1);
    reopen(self);
    catch_up(self);
    assert_int_equal(self->staged_bytes, 1000 - 15 * BLOCK_BYTES);
    pair_destroy(&self);
}

/* With a second crash in the recovery from the first. */
static void a_crash_while_catching_up_leaves_the_old_files_or_the_new(void **state)
{
    unsigned old_count = 0, new_count = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        for (uint64_t operations = 0, is_done = false; !is_done; operations++) {
            pair *self = pair_new(seed);
            change_often(self);
            catch_up(self);
            const char *before = describe(self, self->keeper);
            change_often(self);
            begin_transfer(self);
            virtual_disk_stop_after(self->keeper, operations);
            is_done = finish_transfer(self, false);
            crash(self, (crash_kind)((seed + operations) % 3));
            virtual_disk_stop_after(self->keeper, rng_below(&self->chance, 20));
            self->store = replica_store_open(self->keeper, DIRECTORY, &(error){0});
            crash(self, CRASH_POWER_TORN);
            reopen(self);
            const char *after = describe(self, self->keeper);
            const bool is_new = strcmp(after, describe(self, self->owner)) == 0;
            if (!is_new && (is_done || strcmp(after, before) != 0))
                fail_test("seed %" PRIu64 ", after %" PRIu64 " operations", seed, operations);
            old_count += !is_new;
            new_count += is_new && !is_done;
            pair_destroy(&self);
        }
    }
    assert_true(old_count > 100 && new_count > 100);
}

static void a_long_first_copy_goes_on_after_a_crash_and_is_partial_until_its_end(void **state)
{
    const uint64_t bytes = 200 * BLOCK_BYTES;
    pair *self = pair_new(1);
    write_at(self, "log/1.log", 0, bytes);
    begin_transfer(self);
    while (self->staged_bytes < bytes * 3 / 4)
        send_next(self, true);
    crash(self, CRASH_POWER);
    reopen(self);
    assert_true(replica_store_fence(self->store)->is_partial);
    catch_up(self);
    assert_in_range(self->staged_bytes, 1, bytes / 2);
    assert_false(replica_store_fence(self->store)->is_partial);
    pair_destroy(&self);
}

static void saved_digests_spare_the_next_user_from_reading_but_not_the_one_after(void **state)
{
    const uint64_t bytes = 500 * BLOCK_BYTES;
    pair *self = pair_new(1);
    error err;
    write_at(self, "log/1.log", 0, bytes);
    catch_up(self);
    begin_transfer(self);
    assert_ok(inventory_save(replica_store_files(self->store), &err), err);
    for (int user = 0; user < 2; user++) {
        const uint64_t read_before = virtual_disk_bytes_read(self->keeper);
        crash(self, CRASH_POWER);
        reopen(self);
        catch_up(self);
        assert_int_equal(virtual_disk_bytes_read(self->keeper) - read_before >= bytes, user);
    }
    pair_destroy(&self);
}

static void a_change_names_only_a_partitions_own_files(void **state)
{
    static const char *const strange[] = {
        "",      "../checkpoint",  "/checkpoint",   "log/../1.log",           "log/x.log",
        "spool", "log/1.log/more", "replica/fence", "history/7/../1.segment", "history//1.segment"};
    arena *memory = arena_new();
    buffer packed = {0};
    file_change change;
    error err;
    for (size_t at = 0; at < COUNT_OF(strange); at++) {
        packed.size = 0;
        pack_change(&packed, &(file_change){CHANGE_REMOVE, .path = strange[at]});
        pack_change(&packed, &(file_change){CHANGE_RENAME, "checkpoint", .new_path = strange[at]});
        slice input = buffer_slice(&packed);
        while (input.size > 0)
            assert_fails(unpack_change(&input, memory, &change, &err), err, SQLSTATE_PROTOCOL,
                         "has no file");
    }
    buffer_free(&packed);
    arena_destroy(&memory);
}

static void a_plan_that_needs_more_than_the_replica_has_changes_nothing(void **state)
{
    pair *self = pair_new(1);
    write_at(self, "log/1.log", 0, 100);
    catch_up(self);
    planned_file greedy = {"log/1.log", .kept_bytes = 101};
    buffer packed = {0};
    error err;
    pack_plan(&packed, &(install_plan){.files = {&greedy, 1, 1}, .is_whole = true});
    const file_change install = {CHANGE_INSTALL, .data = buffer_slice(&packed)};
    assert_fails(replica_store_apply(self->store, &install, &err), err, SQLSTATE_PROTOCOL,
                 "more of /data/log/1.log");
    reopen(self);
    assert_string_equal(describe(self, self->keeper), describe(self, self->owner));
    buffer_free(&packed);
    pair_destroy(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replica_catches_up_with_files_that_go_on_changing),
        cmocka_unit_test(only_what_differs_is_sent),
        cmocka_unit_test(a_crash_while_catching_up_leaves_the_old_files_or_the_new),
        cmocka_unit_test(a_long_first_copy_goes_on_after_a_crash_and_is_partial_until_its_end),
        cmocka_unit_test(saved_digests_spare_the_next_user_from_reading_but_not_the_one_after),
        cmocka_unit_test(a_change_names_only_a_partitions_own_files),
        cmocka_unit_test(a_plan_that_needs_more_than_the_replica_has_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

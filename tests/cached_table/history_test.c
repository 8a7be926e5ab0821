/* What a history reads, writes and leaves on the disk. history_model_test.c checks its answers. */
#include "cached_table/history/history.h"

#include "cached_table/history/segments/check.h"
#include "cached_table/history/segments/predicted_ints.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

typedef struct {
    disk *storage;
    relation *timeline;
    history_options options;
    history *store;
    arena *memory;
    error err;
} scene;

static scene scene_with_key(const char *key, size_t recent_bytes, int64_t retention_us)
{
    scene self = {.storage = virtual_disk_new(1), .memory = arena_new()};
    relation *table = relation_from_text(1, "t", "k int, v bigint, note text", key);
    table->options.history_retention_us = retention_us;
    self.timeline = relation_timeline(table);
    relation_release(&table);
    self.options = (history_options){
        .storage = self.storage, .directory = "/d/h", .recent_bytes = recent_bytes};
    self.store = history_new(self.timeline, &self.options);
    return self;
}

static scene scene_of(size_t recent_bytes, int64_t retention_us)
{
    return scene_with_key("k", recent_bytes, retention_us);
}

static void scene_free(scene *self)
{
    history_destroy(&self->store);
    relation_release(&self->timeline);
    virtual_disk_destroy(&self->storage);
    arena_destroy(&self->memory);
}

static void rest(scene *self, int64_t now_us)
{
    for (bool is_busy = true; is_busy;)
        assert_ok(history_maintain(self->store, now_us, &is_busy, &self->err), self->err);
}

/* Returns the revisions. */
static batch *commit(scene *self, const batch *edits, int64_t now_us)
{
    edit_result result;
    history_begin(self->store, now_us);
    assert_ok(history_edit(self->store, edits, (edit_rules){.on_conflict = CONFLICT_REPLACE},
                           TIME_MAX, self->memory, &result, &self->err),
              self->err);
    assert_ok(history_settle(self->store, &self->err), self->err);
    history_commit(self->store);
    return result.revisions;
}

/* One row, with a long note that starts with `label`. */
static void write_note(scene *self, int64_t label, size_t bytes, period valid, int64_t now_us)
{
    arena_reset(self->memory);
    batch *edits = batch_from_text(&self->timeline->schema,
                                   "-1, 0, a, 1970-01-01, 1970-01-01, NULL", self->memory);
    edits->columns[2].strings[0] =
        string_borrow(arena_printf(self->memory, "%-*lld", (int)bytes, (long long)label), bytes);
    edits->columns[3].ints[0] = valid.from_us;
    edits->columns[4].ints[0] = valid.to_us;
    commit(self, edits, now_us);
}

/* Updates `keys` keys from 0 on, and one of the next hundred in turn, which thus live long. */
static void update(scene *self, uint32_t keys, int64_t now_us)
{
    arena_reset(self->memory);
    batch *edits = batch_conform(batch_new(&(schema){0}, keys + 1, self->memory),
                                 &self->timeline->schema, self->memory);
    for (uint32_t row = 0; row <= keys; row++) {
        value key = {.as_int = row < keys ? row : keys + now_us % 100};
        column_set(&edits->columns[0], row, &key, edits->rows, self->memory);
        column_set(&edits->columns[1], row, &(value){.as_int = now_us}, edits->rows, self->memory);
    }
    commit(self, edits, now_us);
}

static void update_often(scene *self, uint32_t keys, int64_t first_us, int64_t last_us)
{
    for (int64_t now_us = first_us; now_us <= last_us; now_us++) {
        update(self, keys, now_us);
        rest(self, now_us);
    }
}

/* -1 on failure. */
static int64_t count(scene *self, period valid)
{
    history_snapshot *from = history_snapshot_new(self->store);
    history_filter filter = {.valid = valid, .is_latest = true};
    history_scan *scan = history_scan_new(from, &filter, &self->timeline->schema);
    int64_t found = 0;
    batch *rows;
    bool ok;
    while ((ok = history_scan_next(scan, self->memory, &rows, &self->err)) && rows)
        found += rows->rows;
    history_scan_destroy(&scan);
    history_snapshot_destroy(&from);
    return ok ? found : -1;
}

static void save(scene *self)
{
    state_writer *out = state_writer_new(self->storage, "/d/checkpoint", "test", 1, &self->err);
    assert_ok(out && history_save(self->store, out, &self->err) &&
                  state_writer_commit(out, &self->err),
              self->err);
    state_writer_destroy(&out);
    history_saved(self->store);
}

static bool load(scene *self)
{
    history_destroy(&self->store);
    self->store = history_new(self->timeline, &self->options);
    state_reader *in = state_reader_new(self->storage, "/d/checkpoint", "test", 1, &self->err);
    bool ok = in && history_load(self->store, in, &self->err);
    state_reader_destroy(&in);
    return ok;
}

static name_list files(scene *self)
{
    name_list names;
    assert_ok(self->storage->list(self->storage, "/d/h", self->memory, &names, &self->err),
              self->err);
    VECTOR_EACH (name, names)
        *name = arena_printf(self->memory, "/d/h/%s", *name);
    return names;
}

static void every_flipped_byte_of_a_segment_is_named(void **state)
{
    scene self = scene_of(2000, 0);
    update_often(&self, 8, 1, 5);
    save(&self);
    const char *path = memory_strdup(files(&self).items[0]);
    const int64_t number = strtoll(strrchr(path, '/') + 1, NULL, 10);
    assert_ok(segment_file_check(self.storage, "/d/h", number, &self.err), self.err);
    for (size_t at = 0; at < virtual_disk_contents(self.storage, path).size; at++) {
        virtual_disk_flip_byte(self.storage, path, at);
        assert_fails(segment_file_check(self.storage, "/d/h", number, &self.err), self.err,
                     SQLSTATE_DAMAGED, path);
        assert_fails(load(&self) && count(&self, PERIOD_ALL) >= 0, self.err, SQLSTATE_DAMAGED,
                     path);
        virtual_disk_flip_byte(self.storage, path, at);
    }
    assert_ok(load(&self), self.err);
    assert_int_equal(count(&self, PERIOD_ALL), 45);
    free((char *)path);
    scene_free(&self);
}

static void ordinary_writes_read_nothing(void **state)
{
    scene self = scene_of(20000, 0);
    update_often(&self, 100, 1, 30);
    assert_true(history_statistics(self.store).segments > 0);
    uint64_t before = virtual_disk_bytes_read(self.storage);
    update(&self, 150, 31);
    assert_int_equal(virtual_disk_bytes_read(self.storage), before);
    scene_free(&self);
}

static void a_read_as_of_a_time_skips_most_files_although_some_versions_live_long(void **state)
{
    scene self = scene_of(200000, 0);
    update_often(&self, 200, 1, 600);
    uint64_t before = virtual_disk_bytes_read(self.storage);
    assert_int_equal(count(&self, period_at(300)), 300);
    assert_true(virtual_disk_bytes_read(self.storage) - before <
                history_statistics(self.store).disk_bytes / 8);
    scene_free(&self);
}

static void memory_stays_flat_even_if_upkeep_is_never_asked_for(void **state)
{
    scene self = scene_of(200000, 0);
    size_t early_bytes = 0;
    for (int64_t now_us = 1; now_us <= 1000; now_us++) {
        update(&self, 200, now_us);
        early_bytes = now_us == 100 ? history_statistics(self.store).memory_bytes : early_bytes;
    }
    assert_true(history_statistics(self.store).memory_bytes < early_bytes * 5 / 4);
    assert_int_equal(count(&self, PERIOD_ALL), 201 * 1000);
    scene_free(&self);
}

static void a_wide_row_among_narrow_ones_does_not_pile_up_in_memory(void **state)
{
    scene self = scene_of(200000, 0);
    update(&self, 50000, 1);
    const size_t early_bytes = history_statistics(self.store).memory_bytes;
    for (int64_t now_us = 2; now_us < 300; now_us++) {
        write_note(&self, now_us, 50000, (period){now_us, TIME_MAX}, now_us);
        assert_in_range(history_statistics(self.store).memory_bytes, 0, early_bytes + (3 << 20));
    }
    scene_free(&self);
}

static void the_index_of_long_keys_is_not_all_kept_in_memory(void **state)
{
    enum { KEYS = 600, KEY_BYTES = 100000 };
    scene self = scene_with_key("note", 2000000, 0);
    for (int64_t key = 1; key <= KEYS; key++)
        write_note(&self, key, KEY_BYTES, (period){-2, -1}, key);
    assert_int_equal(count(&self, PERIOD_ALL), KEYS);
    assert_in_range(history_statistics(self.store).memory_bytes, 0, KEYS * KEY_BYTES / 2);
    scene_free(&self);
}

static void a_failed_sync_of_a_segment_is_not_one_to_try_again(void **state)
{
    scene self = scene_of(2000, 0);
    update_often(&self, 8, 1, 5);
    state_writer *out = state_writer_new(self.storage, "/d/checkpoint", "test", 1, &self.err);
    virtual_disk_fail_after(self.storage, 0);
    assert_fails(history_save(self.store, out, &self.err), self.err, SQLSTATE_DAMAGED, "restart");
    state_writer_destroy(&out);
    scene_free(&self);
}

static void recovery_keeps_what_was_written_where_retention_had_made_room(void **state)
{
    for (int64_t label = 1; label <= 2; label++) {
        scene self = scene_of(2000, 20);
        update_often(&self, 8, 1, 5); /* makes the directory */
        write_note(&self, 1, 1, (period){10, TIME_MAX}, 10);
        write_note(&self, 3, 1, (period){20, TIME_MAX}, 20);
        save(&self);
        rest(&self, 100);
        batch *edits = batch_from_text(&self.timeline->schema,
                                       arena_printf(self.memory,
                                                    "-1, 0, %d, 1970-01-01 00:00:00.000012, "
                                                    "1970-01-01 00:00:00.000015, NULL",
                                                    (int)label),
                                       self.memory);
        const batch *revisions = commit(&self, edits, 101);
        rest(&self, 1000);
        const int64_t expected = count(&self, PERIOD_ALL);

        assert_ok(load(&self), self.err);
        history_begin(self.store, 101);
        assert_ok(history_apply(self.store, revisions, &self.err), self.err);
        history_commit(self.store);
        rest(&self, 1000);
        assert_int_equal(count(&self, PERIOD_ALL), expected);
        scene_free(&self);
    }
}

static void retention_bounds_updates_and_keeps_periods_that_were_given(void **state)
{
    scene self = scene_of(20000, 20);
    commit(&self,
           batch_from_text(&self.timeline->schema, "-1, 1, a, 1960-01-01, 1961-01-01, NULL",
                           self.memory),
           1);
    update_often(&self, 100, 2, 400);
    assert_in_range(count(&self, PERIOD_ALL), 20 * 100, 40 * 100);
    rest(&self, 1000);
    assert_int_equal(count(&self, PERIOD_ALL), 201);
    assert_int_equal(history_statistics(self.store).versions, 201);
    scene_free(&self);
}

static bool files_hold(scene *self, const char *text)
{
    name_list names = files(self);
    ARENA_PUSH(self->memory, names, "/d/checkpoint");
    VECTOR_EACH (path, names) {
        slice contents = virtual_disk_contents(self->storage, *path);
        if (memmem(contents.data, contents.size, text, strlen(text)))
            return true;
    }
    return false;
}

static void an_erased_key_leaves_the_files(void **state)
{
    scene self = scene_of(2000, 0);
    const batch *row = batch_from_text(
        &self.timeline->schema, "-1, 1, Qz7-secret, 1960-01-01, 1961-01-01, NULL", self.memory);
    commit(&self, row, 1);
    update_often(&self, 8, 2, 40);
    save(&self);
    assert_true(files_hold(&self, "Qz7-secret"));
    history_erase(self.store, &(column){.type = TYPE_INTEGER, .ints = &(int64_t){-1}}, 1);
    assert_true(history_is_erasing(self.store));
    rest(&self, 41);
    assert_false(history_is_erasing(self.store));
    assert_true(history_waste_bytes(self.store) > 0);
    save(&self);
    assert_false(files_hold(&self, "Qz7-secret"));
    scene_free(&self);
}

static void runs_of_integers_come_back_wherever_they_break(void **state)
{
    enum { ROWS = 200 };
    int64_t values[ROWS], scratch[ROWS], restored[ROWS];
    for (uint32_t length = 1; length <= ROWS; length++) {
        for (uint32_t i = 0; i < ROWS; i++)
            values[i] = 7 + i / length;
        buffer bytes = {0};
        ints_predict(values, ROWS, PREDICT_REPEAT, NULL, scratch, &bytes);
        buffer_reserve(&bytes, PREDICTED_SLACK);
        assert_true(
            ints_restore(buffer_slice(&bytes), ROWS, PREDICT_REPEAT, NULL, scratch, restored));
        assert_memory_equal(restored, values, sizeof values);
        buffer_free(&bytes);
    }
}

static void integers_of_every_width_come_back_under_every_prediction(void **state)
{
    enum { MOST = 150 };
    rng random = {1};
    int64_t values[MOST], reference[MOST], scratch[MOST], restored[MOST];
    for (int round = 0; round < 64 * 20; round++) {
        uint32_t rows = 1 + (uint32_t)rng_below(&random, MOST);
        uint64_t base = rng_next(&random),
                 unit = rng_chance(&random, 50) ? 1 : 1 + rng_below(&random, 1000);
        for (uint32_t i = 0; i < rows; i++) {
            values[i] = (int64_t)(base + (rng_next(&random) >> round % 64) * unit);
            reference[i] = rng_chance(&random, 70) ? values[i] : (int64_t)base;
        }
        for (prediction how = 0; how < PREDICT_COUNT; how++) {
            buffer bytes = {0};
            ints_predict(values, rows, how, reference, scratch, &bytes);
            buffer_reserve(&bytes, PREDICTED_SLACK);
            assert_true(
                ints_restore(buffer_slice(&bytes), rows, how, reference, scratch, restored));
            assert_memory_equal(restored, values, rows * sizeof *values);
            assert_false(ints_restore((slice){bytes.data, bytes.size - 1}, rows, how, reference,
                                      scratch, restored));
            buffer_free(&bytes);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flipped_byte_of_a_segment_is_named),
        cmocka_unit_test(ordinary_writes_read_nothing),
        cmocka_unit_test(a_read_as_of_a_time_skips_most_files_although_some_versions_live_long),
        cmocka_unit_test(memory_stays_flat_even_if_upkeep_is_never_asked_for),
        cmocka_unit_test(a_wide_row_among_narrow_ones_does_not_pile_up_in_memory),
        cmocka_unit_test(the_index_of_long_keys_is_not_all_kept_in_memory),
        cmocka_unit_test(a_failed_sync_of_a_segment_is_not_one_to_try_again),
        cmocka_unit_test(recovery_keeps_what_was_written_where_retention_had_made_room),
        cmocka_unit_test(retention_bounds_updates_and_keeps_periods_that_were_given),
        cmocka_unit_test(an_erased_key_leaves_the_files),
        cmocka_unit_test(runs_of_integers_come_back_wherever_they_break),
        cmocka_unit_test(integers_of_every_width_come_back_under_every_prediction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What the steps of a source's transaction do to its mirrors, and to those who read them. */
#include "tests/support/base/rows.h"
#include "tests/support/simulation/clients.h"
#include "tests/support/simulation/source.h"

#define LONG_TEXT "a text that is too long to lie inline"

typedef struct {
    world *home;
    connector shop;
    const relation *items;
    mirror_writer *writer;
    arena *memory;
    error err;
} scene;

static void write_rows(scene *self, const char *rows, const bool *unchanged)
{
    assert_ok(mirror_write(self->writer, self->items,
                           batch_from_text(&self->items->schema, rows, self->memory), unchanged,
                           NULL, &self->err),
              self->err);
}

static bool try_commit(scene *self, const char *position)
{
    return mirror_commit(self->writer, slice_of(position), TIME_MAX, &self->err) &&
           source_settle(&self->shop, self->writer, &self->err);
}

static void commit(scene *self)
{
    assert_ok(try_commit(self, "somewhere"), self->err);
}

static void go_live(scene *self)
{
    mirror_set_standing(self->writer, self->items, (mirror_standing){.state = MIRROR_LIVE},
                        &self->err);
    commit(self);
}

static void reopen(scene *self)
{
    mirror_writer_destroy(&self->writer);
    self->writer = source_connect(&self->shop);
}

static int set_up(void **state)
{
    scene *self = *state = NEW(scene);
    self->home = world_new(1);
    self->memory = arena_new();
    self->shop = source_make(self->home);
    self->items = source_define_mirror(&self->shop, "items", "id int, n int, body text", "id");
    reopen(self);
    go_live(self);
    return 0;
}

static int tear_down(void **state)
{
    scene *self = *state;
    mirror_writer_destroy(&self->writer);
    source_end(&self->shop);
    world_destroy(&self->home);
    arena_destroy(&self->memory);
    free(self);
    return 0;
}

static int64_t step_listener(void *context)
{
    return listener_step(context);
}

/* The table's rows, and how many changes it has had. */
static const char *contents(scene *self, uint64_t *changes)
{
    listener reader = listener_make(self->home, "items");
    self->home->step_clients = step_listener;
    self->home->context = &reader;
    listener_catch_up(&reader);
    self->home->step_clients = NULL;
    assert_ok(!self->home->has_failed, self->home->failure);
    const char *text = listener_text(&reader, self->memory);
    if (changes)
        *changes = subscriber_head(reader.source) - 1;
    listener_end(&reader);
    return text;
}

static void an_unchanged_column_survives_right_after_its_insert_and_a_new_key(void **state)
{
    static const bool keeps_body[] = {false, false, true};
    scene *self = *state;
    write_rows(self, "1, 1, " LONG_TEXT "; 2, 1, other", NULL);
    write_rows(self, "1, 2, NULL", keeps_body);
    write_rows(self, "< 1, NULL, NULL; > 7, 3, NULL", keeps_body);
    commit(self);
    world_calm(self->home);
    assert_string_equal(contents(self, NULL), "2, 1, other; 7, 3, " LONG_TEXT);
}

static void replacing_gives_subscribers_only_the_differences(void **state)
{
    scene *self = *state;
    uint64_t changes;
    write_rows(self, "1, 1, same; 2, 1, old; 3, 1, gone", NULL);
    commit(self);
    mirror_replace(self->writer, self->items, TIME_MAX, false, &self->err);
    write_rows(self, "1, 1, same; 2, 1, new; 4, 1, added", NULL);
    commit(self);
    assert_string_equal(contents(self, &changes), "1, 1, same; 2, 1, new; 4, 1, added");
    assert_int_equal(changes, 3 + 3);
}

static void a_truncate_also_removes_what_its_transaction_wrote_before(void **state)
{
    scene *self = *state;
    write_rows(self, "1, 1, first", NULL);
    mirror_replace(self->writer, self->items, TIME_MAX, false, &self->err);
    write_rows(self, "2, 1, second", NULL);
    mirror_replace(self->writer, self->items, TIME_MAX, false, &self->err);
    write_rows(self, "3, 1, third", NULL);
    commit(self);
    assert_string_equal(contents(self, NULL), "3, 1, third");
}

static void a_new_writer_fences_the_earlier_one(void **state)
{
    scene *self = *state;
    write_rows(self, "1, 1, late", NULL);
    mirror_writer *newer = source_connect(&self->shop);
    assert_false(try_commit(self, "further"));
    assert_non_null(strstr(self->err.message, "replaced"));
    assert_true(slice_is(mirror_writer_start(newer), "somewhere"));
    mirror_writer_destroy(&newer);
    assert_string_equal(contents(self, NULL), "");
}

static void a_bad_value_fails_its_whole_transaction_and_those_behind_it(void **state)
{
    scene *self = *state;
    write_rows(self, "1, 1, good", NULL);
    write_rows(self, "2, 1, bad", NULL);
    batch *rows = batch_from_text(&self->items->schema, "3, 1, bad", self->memory);
    rows->columns[2].strings[0] = string_borrow("\xff", 1);
    mirror_write(self->writer, self->items, rows, NULL, NULL, &self->err);
    mirror_commit(self->writer, slice_of("bad"), TIME_MAX, &self->err);
    write_rows(self, "4, 1, good", NULL);
    assert_false(try_commit(self, "after"));
    assert_non_null(strstr(self->err.message, "rows for items"));
    reopen(self);
    assert_true(slice_is(mirror_writer_start(self->writer), "somewhere"));
    assert_string_equal(contents(self, NULL), "");
}

static void columns_may_change_in_the_middle_of_a_transaction(void **state)
{
    scene *self = *state;
    write_rows(self, "1, 1, before", NULL);
    self->items = source_define_mirror(&self->shop, "items",
                                       "id int, n int, body text, more int default 5", "id");
    write_rows(self, "2, 1, after, 6", NULL);
    commit(self);
    assert_string_equal(contents(self, NULL), "1, 1, before, 5; 2, 1, after, 6");
}

static void a_mirror_with_a_new_key_starts_empty_and_loading(void **state)
{
    scene *self = *state;
    write_rows(self, "1, 1, old", NULL);
    commit(self);
    self->items = source_define_mirror(&self->shop, "items", "id int, n int, body text", "id, n");
    reopen(self);
    assert_int_equal(mirror_writer_standing(self->writer, self->items->id).state, MIRROR_LOADING);
    write_rows(self, "2, 1, new; 2, 2, new", NULL);
    go_live(self);
    world_calm(self->home);
    assert_string_equal(contents(self, NULL), "2, 1, new; 2, 2, new");
}

static batch *large_rows(scene *self, uint32_t count, size_t bytes)
{
    batch *rows = batch_new(&self->items->schema, count, self->memory);
    const char *body = memset(arena_alloc(self->memory, bytes), 'x', bytes);
    for (uint32_t row = 0; row < count; row++) {
        rows->columns[0].ints[row] = row;
        rows->columns[1].ints[row] = 0;
        rows->columns[2].strings[row] = string_borrow(body, bytes);
    }
    return rows;
}

static void a_row_over_the_limit_is_refused_and_the_writer_goes_on(void **state)
{
    scene *self = *state;
    assert_false(mirror_write(self->writer, self->items,
                              large_rows(self, 1, MIRROR_MAX_ROW_BYTES + 1), NULL, NULL,
                              &self->err));
    assert_true(error_is(&self->err, SQLSTATE_LIMIT));
    write_rows(self, "1, 1, small", NULL);
    commit(self);
    assert_string_equal(contents(self, NULL), "1, 1, small");
}

static void a_few_keys_that_change_many_large_rows_all_take_effect(void **state)
{
    static const bool keeps_body[] = {false, false, true};
    enum { ROWS = 12 };
    scene *self = *state;
    uint64_t changes;
    mirror_write(self->writer, self->items, large_rows(self, ROWS, 1 << 19), NULL, NULL,
                 &self->err);
    batch *updates = large_rows(self, ROWS, 1);
    for (uint32_t row = 0; row < ROWS; row++)
        updates->columns[1].ints[row] = 1;
    mirror_write(self->writer, self->items, updates, keeps_body, NULL, &self->err);
    updates->signs = memset(arena_alloc(self->memory, ROWS), SIGN_DELETE, ROWS);
    mirror_write(self->writer, self->items, updates, NULL, NULL, &self->err);
    commit(self);
    assert_string_equal(contents(self, &changes), "");
    assert_int_equal(changes, 3 * ROWS);
}

/* Each round lets the disk do one more operation of a commit that is spooled both as it comes and
 * as it is logged, and then cuts the power. */
static void a_power_cut_anywhere_in_a_spooled_commit_leaves_all_of_it_or_none(void **state)
{
    enum { ROWS = 100, STEPS = 5 };
    scene *self = *state;
    disk *storage = self->home->machines[MACHINE_A1].host.disk;
    uint64_t cuts = 0, applied = 0;
    for (bool is_done = false; !is_done; cuts++) {
        const char *position = arena_printf(self->memory, "round %d", (int)cuts);
        const uint64_t crashes = self->home->crashes;
        virtual_disk_stop_after(storage, cuts);
        for (uint32_t step = 0; step < STEPS; step++) {
            batch *rows = large_rows(self, ROWS, 50);
            for (uint32_t row = 0; row < ROWS; row++) {
                rows->columns[0].ints[row] += step * ROWS;
                rows->columns[1].ints[row] = (int64_t)cuts;
            }
            mirror_write(self->writer, self->items, rows, NULL, NULL, &self->err);
        }
        is_done = try_commit(self, position);
        assert_true(is_done || self->home->crashes > crashes);
        world_calm(self->home);
        reopen(self);
        const bool is_there = slice_is(mirror_writer_start(self->writer), position);
        assert_true(is_there || !is_done);
        applied += is_there;
        uint64_t changes;
        contents(self, &changes);
        assert_int_equal(changes, applied * ROWS * STEPS);
    }
    assert_true(cuts > 2 * STEPS);
}

#define SCENE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(an_unchanged_column_survives_right_after_its_insert_and_a_new_key),
        SCENE(replacing_gives_subscribers_only_the_differences),
        SCENE(a_truncate_also_removes_what_its_transaction_wrote_before),
        SCENE(a_new_writer_fences_the_earlier_one),
        SCENE(a_bad_value_fails_its_whole_transaction_and_those_behind_it),
        SCENE(columns_may_change_in_the_middle_of_a_transaction),
        SCENE(a_mirror_with_a_new_key_starts_empty_and_loading),
        SCENE(a_row_over_the_limit_is_refused_and_the_writer_goes_on),
        SCENE(a_few_keys_that_change_many_large_rows_all_take_effect),
        SCENE(a_power_cut_anywhere_in_a_spooled_commit_leaves_all_of_it_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

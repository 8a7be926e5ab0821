#include "agent/procedures/inbox.h"

#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"
#include "tests/support/base/virtual_disk.h"

typedef struct {
    arena *memory;
    relation *source;
    inbox waiting;
    uint64_t wave;
} rig;

typedef enum { TABLE_CHANGES, EVENTS, MARKED_BATCHES, BATCHES_BY_N } item_kind;

static rig rig_make(item_kind kind)
{
    rig self = {.memory = arena_new(),
                .source = relation_from_text(9, "s", "n int", kind == TABLE_CHANGES ? "n" : NULL)};
    if (kind == BATCHES_BY_N)
        self.source->options.batch_column = self.source->schema.fields[0].id;
    self.waiting = inbox_make(self.source, kind >= MARKED_BATCHES);
    return self;
}

static void rig_end(rig *self)
{
    inbox_free(&self->waiting);
    relation_release(&self->source);
    arena_destroy(&self->memory);
}

static void add(rig *self, const char *text, atomic_mark mark, bool is_whole)
{
    batch *rows = batch_from_text(&self->source->schema, text, self->memory);
    rows->header.atomic = mark;
    inbox_add(&self->waiting, rows, is_whole, self->wave, self->memory);
    self->wave += rows->rows;
}

static const char *take(rig *self)
{
    const row_range item = inbox_item(&self->waiting);
    const batch *rows =
        batch_slice(&self->waiting.rows.all, item.first, item.end - item.first, self->memory);
    const char *text =
        batch_to_text(batch_conform(rows, &self->source->schema, self->memory), self->memory);
    inbox_take(&self->waiting, self->waiting.next_end);
    return text;
}

/* Each item in brackets. */
static const char *take_all(rig *self)
{
    const char *text = "";
    while (inbox_has_item(&self->waiting))
        text = arena_printf(self->memory, "%s[%s]", text, take(self));
    return text;
}

/* Returns the wave that follows those it has. */
static uint64_t restart(rig *self)
{
    error err;
    disk *storage = virtual_disk_new(1);
    state_writer *out = state_writer_new(storage, "/state", "test", 1, &err);
    assert_ok(out, err);
    inbox_save(&self->waiting, out);
    assert_ok(state_writer_commit(out, &err), err);
    state_writer_destroy(&out);

    const bool takes_batches = self->waiting.takes_batches;
    inbox_free(&self->waiting);
    self->waiting = inbox_make(self->source, takes_batches);
    state_reader *in = state_reader_new(storage, "/state", "test", 1, &err);
    assert_ok(in, err);
    uint64_t next_wave = 0;
    inbox_load(&self->waiting, in, &next_wave);
    assert_ok(state_reader_check(in, &err), err);
    state_reader_destroy(&in);
    virtual_disk_destroy(&storage);
    return next_wave;
}

static void an_update_is_one_item(void **state)
{
    rig it = rig_make(TABLE_CHANGES);
    add(&it, "1; < 1; > 2; - 2", ATOMIC_NONE, false);
    assert_string_equal(take_all(&it), "[1][< 1; > 2][- 2]");
    rig_end(&it);
}

static void a_trigger_for_each_row_does_not_wait_for_the_rest_of_a_batch(void **state)
{
    rig it = rig_make(EVENTS);
    add(&it, "1; 2", ATOMIC_STARTS, false);
    assert_string_equal(take_all(&it), "[1][2]");
    rig_end(&it);
}

static void a_marked_batch_ends_with_its_commit_or_where_the_next_starts(void **state)
{
    rig it = rig_make(MARKED_BATCHES);
    add(&it, "1; 2", ATOMIC_STARTS, false);
    add(&it, "", ATOMIC_NONE, false);
    add(&it, "3", ATOMIC_CONTINUES, false);
    assert_string_equal(take_all(&it), "");
    add(&it, "4", ATOMIC_STARTS, false);
    assert_string_equal(take_all(&it), "[1; 2; 3]");
    add(&it, "5; 6", ATOMIC_NONE, false);
    add(&it, "7; 8", ATOMIC_STARTS, true);
    assert_string_equal(take_all(&it), "[4][5][6][7; 8]");
    rig_end(&it);
}

static void a_batch_grows_while_its_writers_commit_is_open(void **state)
{
    rig it = rig_make(MARKED_BATCHES);
    add(&it, "1", ATOMIC_STARTS, true);
    add(&it, "2", ATOMIC_CONTINUES, true);
    assert_int_equal(inbox_wave(&it.waiting), 1);
    assert_string_equal(take_all(&it), "[1; 2]");
    rig_end(&it);
}

static void a_batch_column_alone_decides_until_the_batch_is_closed(void **state)
{
    rig it = rig_make(BATCHES_BY_N);
    add(&it, "1; 1", ATOMIC_STARTS, true);
    add(&it, "1; NULL; NULL; 2", ATOMIC_STARTS, true);
    assert_string_equal(take_all(&it), "[1; 1; 1][NULL; NULL]");
    inbox_close(&it.waiting);
    add(&it, "2; 2; 3", ATOMIC_NONE, true);
    assert_string_equal(take_all(&it), "[2][2; 2]");
    rig_end(&it);
}

static void a_restart_keeps_the_items_their_waves_and_what_is_due(void **state)
{
    rig it = rig_make(BATCHES_BY_N);
    add(&it, "1; 2; 2; 3; 4", ATOMIC_NONE, true);
    take(&it);
    it.waiting.due = 3;
    assert_int_equal(restart(&it), 5);
    assert_true(inbox_is_due(&it.waiting));
    assert_int_equal(inbox_wave(&it.waiting), 2);
    assert_string_equal(take(&it), "2; 2");
    assert_false(inbox_is_due(&it.waiting));
    add(&it, "4; 5", ATOMIC_NONE, true);
    assert_string_equal(take_all(&it), "[3][4; 4]");
    rig_end(&it);
}

static void a_long_backlog_keeps_its_order_and_lets_go_of_what_is_taken(void **state)
{
    enum { UPDATES = 3 * BATCH_ROWS };
    rig it = rig_make(TABLE_CHANGES);
    add(&it, "0", ATOMIC_NONE, true); /* so that updates lie across the ends of saved batches */
    for (int n = 0; n < UPDATES; n++)
        add(&it, arena_printf(it.memory, "< %d; > %d", n, n + 1), ATOMIC_NONE, true);
    restart(&it);
    const size_t full_bytes = inbox_bytes(&it.waiting);
    assert_string_equal(take(&it), "0");
    for (int n = 0; n < UPDATES - 1; n++) {
        assert_int_equal(inbox_wave(&it.waiting), 2 * n + 2);
        assert_string_equal(take(&it), arena_printf(it.memory, "< %d; > %d", n, n + 1));
    }
    assert_true(it.waiting.rows.all.rows <= 2 * BATCH_ROWS);
    assert_true(inbox_bytes(&it.waiting) < full_bytes / 1000);
    rig_end(&it);
}

static void rows_that_wait_follow_their_sources_columns(void **state)
{
    rig it = rig_make(EVENTS);
    add(&it, "1; 2", ATOMIC_NONE, true);
    take(&it);
    relation_release(&it.source);
    it.source = relation_from_text(9, "s", "n int, name text", NULL);
    inbox_redefine(&it.waiting, it.source);
    add(&it, "3, c", ATOMIC_NONE, true);
    assert_string_equal(take_all(&it), "[2, NULL][3, c]");
    rig_end(&it);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_is_one_item),
        cmocka_unit_test(a_trigger_for_each_row_does_not_wait_for_the_rest_of_a_batch),
        cmocka_unit_test(a_marked_batch_ends_with_its_commit_or_where_the_next_starts),
        cmocka_unit_test(a_batch_grows_while_its_writers_commit_is_open),
        cmocka_unit_test(a_batch_column_alone_decides_until_the_batch_is_closed),
        cmocka_unit_test(a_restart_keeps_the_items_their_waves_and_what_is_due),
        cmocka_unit_test(a_long_backlog_keeps_its_order_and_lets_go_of_what_is_taken),
        cmocka_unit_test(rows_that_wait_follow_their_sources_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
